//! The words of a compiler's command, sorted into flags, sources and what is not known.

use std::path::Path;

use super::flag::Flag;
use super::{nvcc, vendors};
use crate::Language;
use crate::ledger::{Hit, Ledger};
use crate::text::{Place, Text, among, is_hidden};

/// Options whose next word is a value that decides nothing here.
const SKIPPED: &str = "-o -L -l -x -J -MF -MT -MQ -MJ -include -imacros -isystem \
    -idirafter -isysroot --sysroot -module -Xlinker -Xassembler -Xnvlink -Xfatbin -Xcudafe \
    -framework -rpath -B -T -u -z -e -std --std -odir --output-file";

/// Options whose next word is a folder of the project's headers.
const FOLDERS: &str = "-I -iquote --include-path";

/// The starts of options that may define macros which no `-D` shows.
const HIDING: [&str; 8] =
    ["-include", "-imacros", "--include", "--config", "-specs", "-xcu", "-xhip", "--offload"];

/// Languages whose compilers include the headers of a runtime by themselves.
const DEVICE_LANGUAGES: &str = "cu cuda hip cl";

/// Options whose next word is their value.
const JOINED: &str = "-D -U --define-macro --undefine-macro -mllvm --param -fp-model -qopt-streaming-stores -tp -target -Xclang \
    -Xarch_host -Xarch_device --offload-arch -gpu";

/// Options with which no code is made.
const NO_CODE: &str = "-E -M -MM -fsyntax-only --version --help -help -dumpversion -dumpmachine \
    -### -show --showme";

/// Parameters of GCC that are about checks or its own memory. Distributions set them on all commands.
const INERT_PARAMETERS: [&str; 4] =
    ["--param=ssp-", "--param=asan-", "--param=ggc-", "--param=min-pagesize"];

/// The files of flags that one command may name. It ends a loop of them.
const MOST_FILES: usize = 48;

#[derive(Default)]
pub struct Arguments {
    pub flags: Vec<Flag>,
    pub sources: Vec<Text>,
    pub unresolved: Vec<Hit>,
    pub folders: Vec<String>,
    pub hides_macros: bool,
    objects: bool,
    output: bool,
    /// Whether it stops before linking.
    pub compile_only: bool,
    pub no_code: bool,
}

impl Arguments {
    pub fn read(
        ledger: &mut Ledger,
        mut waiting: Vec<Text>,
        folder: &Path,
        of_nvcc: bool,
    ) -> Arguments {
        let mut arguments = Arguments::default();
        waiting.reverse();
        let mut files = 0;
        while let Some(word) = waiting.pop() {
            let file = match word.strip_prefix('@') {
                Some(file) => Some(word.replaced(file)),
                None => arguments.take(word, &mut waiting, of_nvcc),
            };
            let Some(file) = file else { continue };
            files += 1;
            match read_flags(ledger, &folder.join(&*file)).filter(|_| files <= MOST_FILES) {
                Some(words) => waiting.extend(words.into_iter().rev()),
                None => {
                    let hit = Hit::unresolved(&file, "This file of flags cannot be read.");
                    arguments.unresolved.push(hit);
                }
            }
        }
        arguments
    }

    /// Returns the name of a file of flags, if the word gives one.
    fn take(&mut self, word: Text, waiting: &mut Vec<Text>, of_nvcc: bool) -> Option<Text> {
        if !word.starts_with('-') {
            self.take_operand(word);
            return None;
        }
        if among(FOLDERS, &word) {
            self.folders.extend(waiting.pop().map(|folder| folder.to_string()));
            return None;
        }
        self.folders.extend(word.strip_prefix("-I").map(String::from));
        self.hides_macros |= HIDING.iter().any(|start| word.starts_with(start));
        // These are most of a real command, and no rule is about them.
        if matches!(word.as_bytes(), [_, b'I' | b'L' | b'l' | b'W', _, ..])
            && !word.starts_with("-Wp,")
        {
            return None;
        }
        self.output |= word.starts_with("-o");
        self.compile_only |= among("-c -S -dc -ptx -cubin --compile", &word);
        self.no_code |= among(NO_CODE, &word);
        if among(SKIPPED, &word) {
            let language = waiting.pop().filter(|_| &*word == "-x");
            self.hides_macros |= language.is_some_and(|name| among(DEVICE_LANGUAGES, &name));
            return None;
        }
        // The preprocessor is the compiler proper, so it takes any flag.
        if let Some(list) = word.strip_prefix("-Wp,") {
            let matters =
                |flag: &&str| ["-f", "-m", "-D", "-U"].iter().any(|start| flag.starts_with(start));
            self.hides_macros |= HIDING.iter().any(|start| list.contains(start));
            let flags = list.rsplit(',').filter(matters);
            waiting.extend(flags.map(|flag| word.part(flag)));
            return None;
        }
        if word.starts_with("-{") || (word.starts_with("-f") && word.contains('{')) {
            self.unresolved.push(Hit::unresolved(&word, "Braces are not expanded."));
        }
        let joined = among(JOINED, &word)
            || word.starts_with("-Xopenmp-target")
            || (of_nvcc && nvcc::takes_value(&word));
        let mut flag = match waiting.pop_if(|_| joined) {
            Some(value) => Flag::pair(&word, &value),
            None => Flag::new(word),
        };
        respell(&mut flag.name);
        if of_nvcc {
            nvcc::respell(&mut flag.name);
        }
        if INERT_PARAMETERS.iter().any(|start| flag.name.starts_with(start)) {
            return None;
        }
        let file = flag.value("-optf").map(|file| flag.written.replaced(file));
        self.flags.push(flag);
        file
    }

    fn take_operand(&mut self, word: Text) {
        let tail = word.rsplit(is_hidden).next().unwrap_or("");
        if word.starts_with(is_hidden) && !word.contains('/') && !tail.contains('.') {
            let hit = Hit::unresolved(&word, "Its value is not known, and may hold flags.");
            self.unresolved.push(hit);
        } else if Language::of_name(&word).is_some_and(Language::is_source) {
            self.hides_macros |= among(DEVICE_LANGUAGES, word.rsplit('.').next().unwrap_or(""));
            self.sources.push(word);
        } else {
            self.objects |=
                [".o", ".a", ".so", ".lo", ".obj"].iter().any(|end| word.ends_with(end));
        }
    }

    /// Whether it has anything to work on.
    pub fn builds(&self) -> bool {
        self.compile_only || self.objects || self.output || !self.sources.is_empty()
    }

    /// Whether it makes code, and does not only link. Link-time optimization does make code.
    pub fn compiles(&self) -> bool {
        let optimizes = |flag: &Flag| ["-flto", "-ipo"].iter().any(|o| flag.name.starts_with(o));
        let only_links = self.objects && self.sources.is_empty() && !self.compile_only;
        !only_links || self.flags.iter().any(optimizes)
    }

    /// Whether its sources are in Fortran, if it names any.
    pub fn is_fortran(&self) -> Option<bool> {
        Some(Language::of_name(self.sources.first()?)? != Language::C)
    }
}

/// Gives the spelling of the table to options that have several.
pub fn respell(name: &mut String) {
    const SPELLINGS: [(&str, &str); 11] = [
        ("--fast-math", "-ffast-math"),
        ("--no-fast-math", "-fno-fast-math"),
        ("--unsafe-math", "-funsafe-math"),
        ("--optimize=", "-O"),
        ("-fp-model=", "-ffp-model="),
        ("--target=", "-target="),
        ("-D=", "-D"),
        ("-U=", "-U"),
        ("--define-macro=", "-D"),
        ("--undefine-macro=", "-U"),
        ("-nofma", "-no-fma"),
    ];
    if let Some((other, ours)) = SPELLINGS.iter().find(|(other, _)| name.starts_with(other)) {
        name.replace_range(..other.len(), ours);
    }
    // `-xc++` names a language, and `-xHost` a processor. Most of Sun's options start with `-x` too.
    let Some(rest) = name.strip_prefix("-x") else { return };
    if vendors::is_intel_processor(rest) {
        *name = format!("-x={rest}");
    }
}

/// The words of a response file.
fn read_flags(ledger: &mut Ledger, path: &Path) -> Option<Vec<Text>> {
    let (file, content) = ledger.open(path).ok()?;
    let mut words = Vec::new();
    for (text, line) in content.lines().zip(1..) {
        let split = shlex::split(text.trim_end_matches('\\'))?;
        words.extend(split.into_iter().map(|word| Text::new(word, Place { file, line })));
    }
    Some(words)
}
