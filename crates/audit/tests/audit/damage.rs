//! Damaged and outsized input gives a report or an error.

use rhocast_audit::{Options, Report, Verdict, audit_text};
use rhocast_testkit::fuzz::fuzz;

use crate::cases::cases;

const SEEDS: u64 = 4000;

/// What means something to one of the readers.
const SYNTAX: &str = "(( )) [[ ]] $ $( ${ $(( $$ ` \\\n \n\t ## := += ?= ;; & && | || < << <<< <<- > ! \
    * @ -- .. / /* */ // \u{f724} \u{1b}[ if then else fi for in do done case esac function eval \
    export define endef ifeq endif include $(call $(foreach $(eval $(subst $(word #if #else #endif \
    #define _Pragma R\"( __VA_ARGS__ defined !$omp C$OMP+ lambda def ** reduction() schedule() \
    -Xclang -Xcompiler -Xptxas -Xarch_device -gpu= --mca srun #SBATCH rhocast:allow(";

/// The report, unless the text is refused. It has a place and a plain text for each finding.
fn survive(name: &str, text: &str) -> Option<Report> {
    let name = format!("no/such/folder/{name}");
    let report = audit_text(&name, text, Options::default()).ok()?;
    let lines = 1 + text.matches(['\n', '\r']).count() as u32;
    for finding in report.findings.iter().filter(|finding| finding.file == name) {
        assert!((1..=lines).contains(&finding.line), "{finding:?}");
        assert!(!finding.directive.contains(char::is_control), "{finding:?}");
        assert!(!finding.unresolved || finding.verdict == Verdict::Conditional, "{finding:?}");
    }
    serde_json::from_str::<serde_json::Value>(&report.sarif()).unwrap();
    Some(report)
}

#[test]
fn no_mutant_of_a_case_makes_a_panic() {
    let (names, texts): (Vec<_>, Vec<_>) = cases().into_iter().flat_map(|case| case.files).unzip();
    let mut verdicts = [0; 3];
    fuzz(&texts, SYNTAX, SEEDS, |own, text| {
        // Some go to another language's reader.
        let name = &names[if text.len() % 8 == 0 { (own + text.len()) % names.len() } else { own }];
        survive(name, text).iter().for_each(|report| verdicts[report.verdict as usize] += 1);
    });
    assert!(verdicts.iter().all(|count| *count > SEEDS / 20), "{verdicts:?}");
}

/// Each of these is followed by a directive that must still be found, or be said to be unread.
#[test]
fn deep_and_explosive_texts_end_and_never_pass() {
    const DEEP: usize = 1500;
    let nested = |open: &str, close: &str| open.repeat(DEEP) + &close.repeat(DEEP);
    let chain =
        |line: fn(usize, usize) -> String| (1..64).map(|n| line(n, n - 1)).collect::<String>();
    let (script, recipe) = ("\ngcc -Ofast $A63 -c a.c\n", "\na.o:\n\tgcc -Ofast $(A63) -c a.c\n");
    let (pragma, config) = ("\n#pragma omp simd A63\n", "\nimport triton\ntriton.Config(A63)\n");
    let texts = [
        ("a.sh", nested("$(", ")") + script),
        ("a.sh", nested("if a; then ", "fi; ") + script),
        ("a.sh", nested("\"${a:-", "}\"") + script),
        ("a.sh", "f() { f; f; }; f".to_owned() + script),
        ("a.sh", "X='eval $X; eval $X'; eval $X".to_owned() + script),
        ("a.sh", chain(|n, m| format!("A{n}=\"$A{m} $A{m}\"\n")) + script),
        ("a.sh", chain(|n, m| format!("A{n}=$A{m}; [ $B{n} ] && A{n}=\"$A{m} -g\"\n")) + script),
        ("a.sh", "for a in 1 2 3 4; do ".repeat(20) + ":" + &"; done".repeat(20) + script),
        ("a.sh", "while a; do ".repeat(30) + ":" + &"; done".repeat(30) + script),
        ("a.mk", "A63 = ".to_owned() + &nested("$(strip ", ")") + recipe),
        ("a.mk", nested("ifdef A\n", "endif\n") + recipe),
        ("a.mk", chain(|n, m| format!("A{n} = $(A{m}) $(A{m})\n")) + recipe),
        ("a.mk", "F = $(eval $$(F)) $(eval $$(F))\n$(F)".to_owned() + recipe),
        ("a.c", nested("#if A\n", "#endif\n") + pragma),
        ("a.c", "#if ".to_owned() + &nested("!(", ")") + "\n#endif" + pragma),
        ("a.c", chain(|n, m| format!("#define A{n} A{m} A{m}\n")) + pragma),
        ("a.c", "#define F(x) x x\n#define A63 ".to_owned() + &nested("F(", ")") + pragma),
        ("a.c", nested("__attribute__((", "))") + pragma),
        ("a.f90", "!$omp parallel &\n".repeat(DEEP) + "!$omp simd"),
        ("a.py", "A63 = ".to_owned() + &nested("[", "]") + config),
        ("a.py", chain(|n, m| format!("A{n} = {{**A{m}, **A{m}}}\n")) + config),
        ("compile_commands.json", nested("[", "]")),
    ];
    for (name, text) in texts {
        let verdict = survive(name, &text).map(|report| report.verdict);
        assert_ne!(verdict, Some(Verdict::Admissible), "{}", &text[..40]);
    }
}

/// Work that grew with the square of the lines would run out of fuel before the last of them.
#[test]
fn long_files_are_read_to_their_end() {
    let each = |line: fn(usize) -> String| (0..4000).map(line).collect::<String>();
    let (module, files) = (each(|n| format!("real v{n}\n")), each(|n| format!(" src/file{n}.c")));
    let users = each(|n| format!("subroutine s{n}\nuse m\nuse m, only: v1, v2, v3\nend\n"));
    let targets = each(|n| format!("o{n}.o: F = -DX{n}\no{n}.o:\n\tgcc $(F) -c o{n}.c\n"));
    let texts = [
        ("a.sh", each(|n| format!("V{n}=$(date)\n")) + "F=-Ofast; (F=-O0); gcc $F -c a.c"),
        ("a.mk", targets + "a.o:\n\tgcc -Ofast -c a.c"),
        ("a.mk", format!("A ={files}\na.o:\n\tgcc $(filter-out $(A),$(A) -Ofast) -c a.c")),
        ("a.f90", format!("module m\n{module}end module\n{users}!$omp simd")),
    ];
    for (name, text) in texts {
        let report = audit_text(name, &text, Options::default()).unwrap();
        assert_eq!(report.verdict, Verdict::Excluded, "{}", &text[..40]);
        assert!(report.findings.iter().all(|finding| !finding.unresolved), "{}", &text[..40]);
    }
}
