//! What lies in folders beside the files that are wanted.

use std::fs::File;
use std::path::Path;

use rhocast_audit::{Options, Report, Verdict, audit, audit_text};

use crate::{audit_files, write};

const STATIC: &str = "#pragma omp for schedule(static)\n";

/// Each name without its folder, with the cause.
fn skipped(report: &Report) -> Vec<(&str, &str)> {
    report.skipped.iter().map(|one| (one.file.rsplit('/').next().unwrap(), &*one.why)).collect()
}

fn refusal(path: &Path) -> String {
    audit(&[path], Options::default()).unwrap_err().to_string()
}

#[test]
fn a_binary_file_is_skipped_in_a_folder_and_refused_alone() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), &[("a.c", STATIC), ("b.c", "\x7fELF\0\0"), ("b.o", "\0")]);
    let report = audit(&[folder.path()], Options::default()).unwrap();
    assert_eq!((report.verdict, report.files), (Verdict::Admissible, 1));
    assert_eq!(skipped(&report), [("b.c", "it is a binary file")]);
    assert!(refusal(&folder.path().join("b.o")).ends_with("b.o: it is a binary file"));
}

#[test]
fn a_huge_or_damaged_file_does_not_pass() {
    let folder = tempfile::tempdir().unwrap();
    let files = [("a.c", STATIC), ("b.c", &STATIC.repeat(1000)), ("compile_commands.json", "[{")];
    write(folder.path(), &files);
    File::options().write(true).open(folder.path().join("b.c")).unwrap().set_len(1 << 30).unwrap();
    let report = audit(&[folder.path()], Options::default()).unwrap();
    assert_eq!(report.verdict, Verdict::Conditional);
    assert_eq!(report.findings.iter().filter(|finding| finding.unresolved).count(), 2);
    assert_eq!(skipped(&report)[1], ("b.c", "it is larger than 64 MiB"));
    assert!(refusal(&folder.path().join("compile_commands.json")).contains("line 1 column 2"));
}

#[test]
fn a_file_that_is_damaged_late_does_not_pass() {
    let damaged = STATIC.repeat(1000) + "\0\0\0\0";
    let report = audit_files(&[("a.c", STATIC), ("b.c", &damaged)], Options::default());
    assert_eq!(report.verdict, Verdict::Conditional);
}

#[test]
fn text_in_an_old_encoding_is_read() {
    let files = [("a.c", b"/* Andr\xe9 */\n#pragma omp simd\n")];
    assert_eq!(audit_files(&files, Options::default()).verdict, Verdict::Excluded);
}

#[cfg(unix)]
#[test]
fn links_are_followed_once_and_loops_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let link = |target, name| std::os::unix::fs::symlink(target, folder.path().join(name)).unwrap();
    write(folder.path(), &[("src/a.c", STATIC)]);
    link("..", "src/up");
    link("a.c", "src/b.c");
    link("self.c", "self.c");
    link("gone", "dangling.c");
    let report = audit(&[folder.path()], Options::default()).unwrap();
    assert_eq!((report.files, report.findings.len()), (1, 1));
    let causes = [
        ("dangling.c", "no such file or directory"),
        ("self.c", "too many levels of symbolic links"),
        ("up", "it is a loop of symbolic links"),
    ];
    assert_eq!(skipped(&report), causes);
    assert!(refusal(&folder.path().join("self.c")).contains("symbolic links"));
}

#[cfg(unix)]
#[test]
fn a_pipe_in_a_folder_is_not_waited_for() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), &[("a.sh", ". ./b.c\n"), ("a.c", "#include \"b.c\"\n")]);
    let made = std::process::Command::new("mkfifo").arg(folder.path().join("b.c")).status();
    assert!(made.unwrap().success());
    let report = audit(&[folder.path()], Options::default()).unwrap();
    assert_eq!(skipped(&report), [("b.c", "it is not a regular file")]);
}

#[test]
fn the_folders_of_tools_are_left_out() {
    let simd = "#pragma omp simd\n";
    let files = [("a.c", STATIC), (".git/a.c", simd), ("e/pyvenv.cfg", ""), ("e/a.c", simd)];
    assert_eq!(audit_files(&files, Options::default()).files, 1);
}

#[test]
fn headers_that_include_each_other_without_a_guard_end() {
    let header = |n: usize| format!("#include \"{}.h\"\n", (n + 1) % 40).repeat(4);
    let mut files: Vec<_> = (0..40).map(|n| (format!("{n}.h"), header(n))).collect();
    files[39].1 += "#define LANES _Pragma(\"omp simd\")\n";
    files.push(("a.c".into(), header(0) + "LANES\n"));
    let files: Vec<_> = files.iter().map(|(name, text)| (&**name, text)).collect();
    assert_eq!(audit_files(&files, Options::default()).verdict, Verdict::Excluded);
}

#[test]
fn of_the_headers_with_one_name_the_nearest_is_taken() {
    let (simd, plain) = ("#define LANES _Pragma(\"omp simd\")\n", "#define LANES\n");
    for (part, verdict) in
        [("a", Verdict::Admissible), ("b", Verdict::Excluded), ("c", Verdict::Admissible)]
    {
        let source = format!("{part}/src/k.c");
        let files = [
            ("a/include/k/lanes.h", plain),
            ("b/include/k/lanes.h", simd),
            ("c/include/k/lanes.h", plain),
            (&source, "#include <k/lanes.h>\nLANES\n"),
        ];
        assert_eq!(audit_files(&files, Options::default()).verdict, verdict, "{part}");
    }
}

#[test]
fn nothing_to_audit_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), &[("README.md", "gcc -Ofast -c a.c")]);
    assert!(refusal(folder.path()).contains("no source, build file or job script"));
    assert!(refusal(&folder.path().join("a.c")).contains("a.c: no such file"));
}

#[test]
fn nothing_that_is_read_is_run() {
    let folder = tempfile::tempdir().unwrap();
    let touch = format!("touch {}/ran", folder.path().display());
    let files = [
        ("a.sh", format!("{touch}\nX=$({touch})\neval `{touch}`\n")),
        ("Makefile", format!("X := $(shell {touch})\nY != {touch}\nall:\n\t+{touch}\n")),
        ("a.py", format!("import os, triton\nos.system('{touch}')\n")),
    ];
    write(folder.path(), &files);
    assert_eq!(audit(&[folder.path()], Options::default()).unwrap().files, 3);
    assert!(!folder.path().join("ran").exists());
}

#[test]
fn a_text_without_a_name_is_known_by_its_look() {
    for text in [
        "gcc -Ofast -c a.c",
        "#!/usr/bin/env bash\nF=-Ofast\ngcc $F -c a.c",
        "gcc\u{a0}-Ofast\u{a0}-c\u{a0}a.c",
        "#SBATCH --gpu-bind=closest",
        "void f(void) {\n#pragma omp simd\n}",
        "  !$acc kernels",
        "C$OMP SIMD",
        "import triton\ntriton.Config({})",
        "CC = gcc\nF = -Ofast\na.o: a.c\n\t$(CC) $(F) -c a.c",
        r#"[{"directory": ".", "command": "gcc -Ofast -c a.c"}]"#,
    ] {
        let report = audit_text("text", text, Options::default()).unwrap();
        assert_eq!(report.verdict, Verdict::Excluded, "{text}");
    }
}
