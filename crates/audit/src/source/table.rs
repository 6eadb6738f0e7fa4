//! What each macro may be at one point of a source, whatever the conditions that are not known.
//!
//! Headers have too many conditions to try as worlds. Text that may or may not be read is a *region*:
//! what it defines is certain until it ends, and from then on only possible. An arm of an `#if` is
//! passed over only if it is known to be dead. A recorded command (in a database or a log) shows that
//! no other macro is defined, but only up to the first header that cannot be read, such as `mpi.h`, and
//! never for a name that the compiler or the standard headers may define. A default under `#ifndef`
//! decides nothing, nor does a header that was found only by its name.

use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::lex::Token;
use super::macros::Macro;
use crate::text::among;

/// The first words of the macros that the system's headers define outside the reserved names. They
/// are those of glibc and libstdc++, and a few of macOS.
const SYSTEM_WORDS: &str = "ADJ AT ATOMIC BIG BUS BYTE CHAR CLD CLOCK CLOCKS CLONE CLOSE CPU DBL \
    DECIMAL DEV DL DLFO DN DT EXEC EXIT F FALLOC FD FE FLT FP FPE HUGE ILL ITIMER L LC LDBL LITTLE \
    LM LOCK LONG M MAC MACH MADV MAP MATH MAX MCL MFD MLOCK MOD MREMAP MS NL O ONCE P PAGE PDP PIPE \
    PKEY POLL POSIX PRIO PROT PTHREAD R REG RENAME RLIM RLIMIT RTLD RUSAGE RWF RWH S SA SCHED SEEK \
    SEGV SEM SI SIG SIGEV SPLICE SS STA STATX STDERR STDIN STDOUT SYNC TARGET TEMP TIME TIMER \
    TIMESPEC TIMEVAL TRAP TSS UTIME VM W WAIT WORD X";

/// The last words of the others that have several.
const LIMITS: &str = "MAX MIN WIDTH C";

/// Names of one word that builds define, and the system does not.
const SWITCHES: &str = "DEBUG NDEBUG OMP OPENMP ACC OPENACC MPI CUDA HIP SYCL GPU SIMD";

/// What compilers define outside the names that are reserved for them.
const UNRESERVED: &str = "linux unix i386 sun sparc mips powerpc PPC vector pixel bool WIN32 WIN64 \
    WINNT SYCL_LANGUAGE_VERSION CL_SYCL_LANGUAGE_VERSION";

/// What may have defined macros without being read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unseen {
    Compiler,
    SystemHeaders,
    Anything,
}

#[derive(Default)]
struct History {
    /// From the oldest, each with its region. None after `#undef`.
    settings: Vec<(usize, Option<Macro>)>,
    changes: usize,
}

pub struct Table {
    history: HashMap<Rc<str>, History>,
    /// The regions that have not ended. They are numbered as they start.
    open: Vec<usize>,
    regions: usize,
    unseen: Unseen,
}

impl Table {
    pub fn new(unseen: Unseen) -> Table {
        Table { history: HashMap::default(), open: vec![0], regions: 0, unseen }
    }

    pub fn miss(&mut self, unseen: Unseen) {
        self.unseen = self.unseen.max(unseen);
    }

    /// The number of the regions that are open.
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn open_region(&mut self) {
        self.regions += 1;
        self.open.push(self.regions);
    }

    pub fn close_to(&mut self, depth: usize) {
        self.open.truncate(depth);
    }

    /// The innermost.
    pub fn region(&self) -> usize {
        self.open[self.open.len() - 1]
    }

    pub fn is_open(&self, region: usize) -> bool {
        self.open.binary_search(&region).is_ok()
    }

    pub fn set(&mut self, name: &Rc<str>, definition: Option<Macro>) {
        let region = self.region();
        let history = self.history.entry(name.clone()).or_default();
        // A region with a higher number is inside this one.
        while history.settings.pop_if(|(old, _)| *old >= region).is_some() {}
        history.settings.push((region, definition));
        history.changes += 1;
    }

    /// A digest of how often the names among the tokens, and those in their bodies, have been set.
    pub fn version(&self, tokens: &[Token]) -> u64 {
        let mut waiting: Vec<&Token> = tokens.iter().collect();
        let (mut seen, mut digest) = (HashSet::default(), FixedState::default().build_hasher());
        while let Some(token) = waiting.pop() {
            if let Some(history) =
                self.history.get(&token.text).filter(|_| seen.insert(&token.text))
            {
                (&token.text, history.changes).hash(&mut digest);
                waiting.extend(self.possible(&token.text).flat_map(|one| one.body.iter()));
            }
        }
        digest.finish()
    }

    /// What a name may have been set to, and whether it surely was.
    fn settings(&self, name: &str) -> (&[(usize, Option<Macro>)], bool) {
        let history = self.history.get(name).map_or(&[][..], |history| &history.settings);
        let certain = history.iter().rposition(|(region, _)| self.is_open(*region));
        (&history[certain.unwrap_or(0)..], certain.is_some())
    }

    pub fn possible(&self, name: &str) -> impl Iterator<Item = &Macro> + use<'_> {
        self.settings(name).0.iter().filter_map(|(_, definition)| definition.as_ref())
    }

    pub fn certain(&self, name: &str) -> Option<&Macro> {
        match self.settings(name) {
            ([(_, only)], true) => only.as_ref(),
            _ => None,
        }
    }

    pub fn is_defined(&self, name: &str) -> Option<bool> {
        let (settings, certain) = self.settings(name);
        match settings.iter().filter(|(_, definition)| definition.is_some()).count() {
            0 => (certain || self.starts_undefined(name)).then_some(false),
            count => (certain && count == settings.len()).then_some(true),
        }
    }

    /// Whether nothing that was not read can have defined it.
    fn starts_undefined(&self, name: &str) -> bool {
        let is_free = || !name.starts_with('_') && !among(UNRESERVED, name);
        let is_switch = || match name.split_once('_').zip(name.rsplit_once('_')) {
            _ if name.contains(char::is_lowercase) => false,
            Some(((first, _), (_, last))) => {
                let first = first.split(|c: char| c.is_ascii_digit()).next().unwrap_or(first);
                !among(SYSTEM_WORDS, first) && !among(LIMITS, last)
            }
            None => among(SWITCHES, name),
        };
        match self.unseen {
            Unseen::Compiler => is_free(),
            Unseen::SystemHeaders => is_free() && is_switch(),
            Unseen::Anything => false,
        }
    }
}
