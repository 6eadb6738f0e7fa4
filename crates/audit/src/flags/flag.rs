//! One option of a command, and which options override each other.

use std::borrow::Cow;

use foldhash::HashSet;

use crate::ledger::Hit;
use crate::rules;
use crate::text::{Text, is_hidden};

/// Prefixes that turn an option off, each with the one that turns it on.
const NEGATIONS: [(&str, &str); 6] = [
    ("-fno-", "-f"),
    ("-mno-", "-m"),
    ("-qno-", "-q"),
    ("-no-", "-"),
    ("-Mno", "-M"),
    ("-gpu=no", "-gpu="),
];

/// Options that add up, where others replace the earlier ones of their name.
const REPEATABLE: [&str; 6] =
    ["-mllvm=", "--param=", "-gencode=", "--offload-arch=", "--cuda-gpu-arch=", "-D"];

#[derive(Clone, Debug)]
pub struct Flag {
    /// In the spelling of the table of rules, with `=` before a value.
    pub name: String,
    pub written: Text,
}

impl Flag {
    pub fn new(written: Text) -> Flag {
        Flag { name: written.to_string(), written }
    }

    /// An option whose value is the next word.
    pub fn pair(option: &Text, value: &Text) -> Flag {
        Flag { name: format!("{}={}", &**option, &**value), written: Text::join([option, value]) }
    }

    pub fn value(&self, option: &str) -> Option<&str> {
        self.name.strip_prefix(option)?.strip_prefix('=')
    }

    /// Its name without any value.
    pub fn option(&self) -> &str {
        self.name.split('=').next().unwrap_or("")
    }

    /// By the table. A flag with an unknown part is unresolved if that part could decide its rule.
    pub fn judge(&self, toolchain: &str) -> Option<Hit> {
        let patterns = rules::flags(toolchain);
        let hit = |rule| Hit::new(rule, &self.written, self.written.place());
        patterns.find(&self.name).map(hit).or_else(|| {
            let known = &self.name[..self.name.find(is_hidden)?];
            let open = || Hit::unresolved(&self.written, "A part of this flag is not known.");
            patterns.start_with(known).then(open)
        })
    }

    /// The same for two flags if the later one overrides the earlier.
    fn key(&self) -> Cow<'_, str> {
        let name = &*self.name;
        let name = match name {
            _ if name.starts_with("-O") => "-O",
            _ if REPEATABLE.iter().any(|option| name.starts_with(option)) => name,
            _ if name.starts_with("-gpu=") => name.split(':').next().unwrap_or(name),
            _ => self.option(),
        };
        let on = |(off, on): &(&str, &str)| Some(format!("{on}{}", name.strip_prefix(off)?));
        NEGATIONS.iter().find_map(on).map_or(name.into(), Cow::Owned)
    }
}

/// The flags that no later one overrides, in their order.
pub fn last_of_each<'a>(flags: impl DoubleEndedIterator<Item = &'a Flag>) -> Vec<&'a Flag> {
    let mut seen = HashSet::default();
    let mut last: Vec<&Flag> = flags.rev().filter(|flag| seen.insert(flag.key())).collect();
    last.reverse();
    last
}

pub fn has(flags: &[&Flag], name: &str) -> bool {
    flags.iter().any(|flag| flag.name == name)
}
