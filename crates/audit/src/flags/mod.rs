//! A compiler's command. Each family resolves its flags to those in effect, and the table judges these.

mod arguments;
mod compiler;
mod family;
mod flag;
mod gnu;
mod nvcc;
mod preprocessor;
mod variables;
mod vendors;

use arguments::Arguments;
pub use compiler::{Compiler, Driver};
pub use flag::{Flag, last_of_each};
pub use variables::{FLAG_VARIABLES, judge_variables};

use crate::command::Site;
use crate::facts::Build;
use crate::launch::Environment;
use crate::ledger::{Hit, Ledger};
use crate::text::{Text, among, base_name, is_hidden, is_known};
use crate::{Verdict, files};

/// Targets on which every processor has FMAs.
const FUSING_TARGETS: [&str; 5] = ["aarch64", "arm64", "powerpc", "ppc64", "riscv64"];

/// Variables that choose the compiler behind a wrapper of MPI.
const WRAPPED: [(&str, &str); 3] =
    [("mpicc", "CC"), ("mpicxx mpic++ mpiCC", "CXX"), ("mpif77 mpif90 mpif08 mpifort", "FC")];

/// What a family needs to know of the command, beside its flags.
struct Unit<'a> {
    program: &'a Text,
    driver: Driver,
    links: bool,
    /// Whether the compiler's defaults are to be judged: it is known, and makes code.
    has_defaults: bool,
    /// The conditions under which the command runs.
    guard: Option<&'a str>,
}

/// What is in effect for one tool.
#[derive(Default)]
struct Effect<'a> {
    flags: Vec<&'a Flag>,
    /// Those that the table alone cannot give.
    hits: Vec<Hit>,
    /// Whether contraction is banned.
    unfused: bool,
    /// Whether contraction is forced on, past any pragma.
    fuses_freely: bool,
    vectorizer_off: bool,
    /// A sentence on what might be taken for a ban on contraction.
    doubt: Option<String>,
}

impl<'a> Effect<'a> {
    fn of(flags: Vec<&'a Flag>) -> Effect<'a> {
        Effect { flags, ..Effect::default() }
    }
}

/// The findings on a command, and what it does to contraction in all the code that it makes.
struct Judgement {
    hits: Vec<Hit>,
    unfused: bool,
    fuses_freely: bool,
}

impl Judgement {
    fn new() -> Judgement {
        Judgement { hits: Vec::new(), unfused: true, fuses_freely: false }
    }

    fn add(&mut self, mut effect: Effect, compiler: Compiler) {
        let level = effect.flags.iter().find(|flag| flag.name.starts_with("-O"));
        let unoptimized = level.is_some_and(|flag| matches!(&*flag.name, "-O0" | "-Og"));
        for flag in &effect.flags {
            let Some(hit) = flag.judge(compiler.toolchain()) else { continue };
            let inert = |detail| Hit::of("no-effect", &flag.written).detail(detail);
            self.hits.push(match &*hit.rule.id {
                "level" if !effect.vectorizer_off && !matches!(&*flag.name, "-O" | "-O1") => {
                    Hit::of("vectorizing-level", &flag.written)
                }
                "preferred-width"
                    if effect.vectorizer_off && level.is_some_and(|f| f.name != "-Os") =>
                {
                    inert("The vectorizer that it advises is off.")
                }
                _ if hit.rule.optimizer && unoptimized => {
                    inert("Loops are not optimized at this level.")
                }
                _ if hit.rule.met.is_some() => {
                    hit.met(effect.unfused).unless_met(effect.doubt.clone())
                }
                _ => hit,
            });
        }
        self.hits.append(&mut effect.hits);
        self.unfused &= effect.unfused;
        self.fuses_freely |= effect.fuses_freely;
    }

    fn family(&mut self, compiler: Compiler, flags: &[Flag], unit: &Unit) {
        match compiler {
            Compiler::Gcc => {
                self.add(gnu::resolve(flags, unit, compiler), compiler);
                if let Some(device) = gnu::offloaded(flags) {
                    self.add(gnu::resolve(&device, unit, compiler), compiler);
                }
            }
            Compiler::Clang => {
                let [host, device] = gnu::sides(flags);
                self.add(gnu::resolve(&host, unit, compiler), compiler);
                let offloads = flags.iter().any(|flag| flag.name.starts_with("-X"))
                    || device
                        .iter()
                        .any(|flag| flag.name.starts_with("--") || flag.name.contains("wave"));
                if offloads {
                    self.add(gnu::resolve(&device, unit, compiler), compiler);
                }
                self.device_default(
                    base_name(unit.program).starts_with("hip"),
                    "-ffp-contract=off",
                    unit,
                );
            }
            Compiler::Intel => self.add(vendors::intel(&vendors::unlisted(flags), unit), compiler),
            Compiler::Nvhpc => {
                let flags = vendors::unlisted(flags);
                vendors::nvhpc(&flags).into_iter().for_each(|effect| self.add(effect, compiler));
            }
            Compiler::Nvcc => self.nvcc(flags, unit),
        }
    }

    fn nvcc(&mut self, flags: &[Flag], unit: &Unit) {
        let (host, ptxas) = (nvcc::for_host(flags), nvcc::for_ptxas(flags));
        self.add(nvcc::device(flags, &ptxas), Compiler::Nvcc);
        self.device_default(true, "--fmad=false", unit);
        let unknown = host.iter().chain(&ptxas).filter(|flag| flag.name.starts_with(is_hidden));
        self.hits
            .extend(unknown.map(|flag| Hit::unresolved(&flag.written, "Its value is not known.")));
        let chosen = flags.iter().rev().find_map(|flag| Driver::named(flag.value("-ccbin")?));
        let driver = chosen.filter(|driver| !driver.families.contains(&Compiler::Nvcc));
        let driver = driver.unwrap_or(Driver::of(Compiler::Gcc));
        self.driver(&host, &Unit { driver, ..*unit });
    }

    fn device_default(&mut self, has_device: bool, ban: &str, unit: &Unit) {
        let judged = self.hits.iter().any(|hit| hit.rule.met.is_some() || hit.rule.id == "fmad");
        if has_device && unit.has_defaults && !self.unfused && !judged {
            self.hits.push(Hit::of("device-default", &unit.program.without(ban)));
        }
    }
}

/// Judges the command of a compiler. Returns whether it makes code.
pub fn judge(ledger: &mut Ledger, words: &[Text], environment: &Environment, site: &Site) -> bool {
    let program = &words[0];
    let driver = driver(ledger, words, environment);
    let of_nvcc = driver.families == [Compiler::Nvcc];
    let added = |name| environment.value(name).filter(|_| of_nvcc).unwrap_or_default();
    let (before, after) = (added("NVCC_PREPEND_FLAGS"), added("NVCC_APPEND_FLAGS"));
    let all: Vec<Text> =
        before.words().chain(words[1..].iter().cloned()).chain(after.words()).collect();
    let arguments = Arguments::read(ledger, all, &site.folder, of_nvcc);
    if arguments.no_code {
        return false;
    }
    let compiles = arguments.builds() && arguments.compiles();
    let (links, guard) = (!arguments.compile_only, site.used.guard.as_deref());
    let unit = Unit { program, driver, links, has_defaults: compiles, guard };
    let mut judgement = Judgement::new();
    judgement.driver(&arguments.flags, &unit);
    if !ledger.facts.builds.is_empty() {
        let build = build(&arguments, &unit, &judgement, site);
        ledger.facts.may_be_parallel |= build.compiler.is_none() || build.openmp || build.openacc;
        for source in &arguments.sources {
            let path = files::absolute(&site.folder.join(&**source));
            ledger.facts.add_build(&path, &build, site.used.command.unwrap_or(program.place()));
        }
    }
    let mut hits = judgement.hits;
    if !arguments.compiles() {
        hits.retain(|hit| hit.rule.met.is_none() && hit.verdict() != Verdict::Admissible);
    }
    let target = arguments.flags.iter().rev().find_map(|flag| flag.value("-target"));
    let target = target.unwrap_or(base_name(program));
    let fusing = FUSING_TARGETS.iter().any(|name| target.starts_with(name));
    if compiles && fusing && !judgement.unfused && hits.iter().all(|hit| hit.rule.met.is_none()) {
        hits.push(Hit::of("baseline-fma", &unit.program.without("-ffp-contract=off")));
    }
    if is_foreign(program) && arguments.builds() {
        hits.push(Hit::unresolved(program, "There are no rules for this compiler."));
    } else if compiles && driver.families.is_empty() {
        hits.push(Hit::of("unknown-compiler", program));
    }
    let fortran = arguments.is_fortran().unwrap_or_else(|| compiler::is_for_fortran(program));
    let hits = hits.into_iter().map(|hit| hit.in_fortran(fortran));
    ledger.add_all(hits.chain(arguments.unresolved), &site.used);
    compiles
}

fn is_foreign(program: &str) -> bool {
    among(compiler::FOREIGN, base_name(program).trim_end_matches(".exe"))
}

/// The compiler that runs, as far as its name, the environment and the user tell.
fn driver(ledger: &Ledger, words: &[Text], environment: &Environment) -> Driver {
    let driver = Driver::named(&words[0]).unwrap_or(Driver::UNKNOWN);
    if driver.families.len() == 1 || is_foreign(&words[0]) {
        return driver;
    }
    let role = WRAPPED.iter().find(|(names, _)| among(names, base_name(&words[0])));
    let variable = |mpi| environment.value(&format!("{mpi}_{}", role?.1));
    let option = |word: &Text| {
        let (option, name) = word.split_once('=')?;
        among("-cc -cxx -fc -f90", option).then(|| word.replaced(name))
    };
    let chosen = words
        .iter()
        .find_map(option)
        .or_else(|| ["OMPI", "MPICH", "I_MPI"].into_iter().find_map(variable));
    let chosen = chosen.and_then(|name| Driver::named(&name)).filter(|d| !d.families.is_empty());
    chosen.or(ledger.options.compiler.map(Driver::of)).unwrap_or(driver)
}

/// Whether any word is a flag that some rule is about.
pub fn any_is_directive(words: &[Text]) -> bool {
    let toolchains = ["gcc", "intel", "nvhpc", "nvcc"].map(crate::rules::flags);
    words.iter().filter(|word| word.starts_with('-')).any(|word| {
        word.strip_prefix("-x").is_some_and(vendors::is_intel_processor)
            || toolchains.iter().any(|patterns| patterns.find(word).is_some())
    })
}

/// Whether the words, after a name that is not known, are those of a compiler.
pub fn look_like_compiling(words: &[Text]) -> bool {
    let source = |word: &Text| crate::Language::of_name(word).is_some_and(|l| l.is_source());
    let builds = words.iter().any(|word| matches!(&**word, "-c" | "-o"));
    match is_known(base_name(&words[0])) {
        true => builds && words.iter().any(source) && any_is_directive(words),
        false => (builds && words.iter().any(source)) || any_is_directive(words),
    }
}

fn build(arguments: &Arguments, unit: &Unit, judgement: &Judgement, site: &Site) -> Build {
    let host = nvcc::for_host(&arguments.flags);
    let last = last_of_each(host.iter());
    let on = |names: &str| last.iter().any(|f| among(names, f.option()));
    let choice = |yes, no| if on(yes) { Some(true) } else { on(no).then_some(false) };
    let compiler = match unit.driver.families {
        [family] if arguments.unresolved.is_empty() => Some(*family),
        [family, _] if arguments.unresolved.is_empty() && judgement.unfused => Some(*family),
        _ => None,
    };
    let openmp = on("-fopenmp -qopenmp -fiopenmp -openmp -mp")
        || last.iter().any(|f| f.name.starts_with("-Xpre"));
    Build {
        compiler,
        recorded: site.recorded,
        openmp,
        openmp_simd: openmp
            || on("-fopenmp-simd")
            || matches!(compiler, Some(Compiler::Intel | Compiler::Nvhpc)),
        openacc: on("-fopenacc -acc -ta"),
        unfused: judgement.unfused && compiler.is_some(),
        ignores_contract_pragma: judgement.fuses_freely,
        preprocessed: choice("-cpp -fpp -Mpreprocess", "-nocpp -nofpp"),
        fixed_form: choice("-ffixed-form -fixed -Mfixed", "-ffree-form -free -Mfree"),
        preamble: preprocessor::preamble(arguments, &host, unit, site, openmp),
    }
}

/// Judges flags that a source gives to GCC, and says whether they ban contraction, if they decide it.
pub fn judge_in_source(words: Vec<Text>) -> (Vec<Hit>, Option<bool>) {
    let flags: Vec<Flag> = words.into_iter().map(Flag::new).collect();
    let driver = Driver::of(Compiler::Gcc);
    let program = &Text::default();
    let unit = Unit { program, driver, links: false, has_defaults: false, guard: None };
    let mut judgement = Judgement::new();
    judgement.driver(&flags, &unit);
    let decides = flags.iter().any(|flag| flag.value("-ffp-contract").is_some());
    (judgement.hits, decides.then_some(judgement.unfused))
}
