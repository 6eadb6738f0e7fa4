//! Directives: numbers that the user pins in place of a rule's. A machine's `directives` keep them
//! under the realization that they were found for, since a setting does not carry over to another.

use std::str::FromStr;

use rhocast_algebra::Instance;
use rhocast_derive::Pins;
use rhocast_machine::Key;

use crate::{ArrayInfo, Error, Machine, Realization, Result};

const FIELDS: &str = "pack=MxV, block=STEPS, rows=ROWS and threads=N";

/// One of [`Pins`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Pack,
    Block,
    Rows,
    Threads,
}

/// A field with a value. Only a pack has the second number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pin(pub Field, pub i64, pub i64);

impl Field {
    pub fn name(self) -> &'static str {
        match self {
            Field::Pack => "pack",
            Field::Block => "block",
            Field::Rows => "rows",
            Field::Threads => "threads",
        }
    }

    /// Reads a value of this field.
    pub fn with(self, text: &str) -> Result<Pin> {
        let count = |text: &str| rhocast_machine::parse_count(text.trim()).map_err(Error::input);
        match (self, text.split_once(['x', 'X', '×'])) {
            (Field::Pack, Some((m, v))) => Ok(Pin(self, count(m)?, count(v)?)),
            (Field::Pack, None) => {
                Err(Error::input(format!("`{text}` is not rows by vectors, such as 6x2")))
            }
            _ => Ok(Pin(self, count(text)?, 0)),
        }
    }
}

impl FromStr for Field {
    type Err = Error;
    fn from_str(name: &str) -> Result<Field> {
        let mut all = [Field::Pack, Field::Block, Field::Rows, Field::Threads].into_iter();
        all.find(|field| name.trim().eq_ignore_ascii_case(field.name()))
            .ok_or_else(|| Error::input(format!("`{name}` cannot be pinned; there are {FIELDS}")))
    }
}

impl Pin {
    fn apply(self, pins: Pins) -> Pins {
        match self {
            Pin(Field::Pack, m, v) => Pins { pack: Some((m, v)), ..pins },
            Pin(Field::Block, steps, _) => Pins { block: Some(steps), ..pins },
            Pin(Field::Rows, rows, _) => Pins { rows: Some(rows), ..pins },
            Pin(Field::Threads, threads, _) => Pins { threads: Some(threads), ..pins },
        }
    }
}

impl FromStr for Pin {
    type Err = Error;
    fn from_str(text: &str) -> Result<Pin> {
        let missing = || Error::input(format!("`{text}` is not FIELD=VALUE; there are {FIELDS}"));
        let (field, value) = text.split_once('=').ok_or_else(missing)?;
        field.parse::<Field>()?.with(value)
    }
}

impl std::fmt::Display for Pin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Pin(Field::Pack, m, v) => write!(f, "pack={m}x{v}"),
            Pin(field, value, _) => write!(f, "{}={value}", field.name()),
        }
    }
}

/// What a directive is for: `matmul M=512 N=512 K=512 f32 derived`.
#[derive(Clone, Debug)]
pub struct Subject {
    name: String,
    sizes: Vec<String>,
    types: String,
    realization: &'static str,
}

impl Subject {
    pub fn new(name: &str, instance: &Instance, realization: &Realization) -> Subject {
        Subject {
            // Commas and spaces separate the entries of a list, and the words of an entry.
            name: name.replace(',', "*").replace(char::is_whitespace, ""),
            sizes: instance
                .sizes
                .iter()
                .map(|size| format!("{}={}", size.name, size.value))
                .collect(),
            types: ArrayInfo::types(&ArrayInfo::all(&instance.dnf)).join("+"),
            realization: realization.name(),
        }
    }

    /// The entry that pins `pin` for this subject.
    pub fn entry(&self, pin: Pin) -> String {
        let sizes: String = self.sizes.iter().map(|size| format!("{size} ")).collect();
        format!("{} {sizes}{} {}: {pin}", self.name, self.types, self.realization)
    }

    /// The pins that the machine has for it, and then `given`, which override those.
    pub fn pins(&self, machine: &Machine, given: &[Pin]) -> Result<Pins> {
        let mut all = Vec::new();
        for entry in machine.0.list(Key::Directives) {
            let at =
                |error: Error| error.at(format!("the directive `{entry}` of {}", machine.name()));
            all.extend(self.read(entry).map_err(at)?);
        }
        all.retain(|Pin(field, ..)| given.iter().all(|Pin(other, ..)| other != field));
        all.extend(given);
        for pin in &all {
            let start = self.entry(*pin) + " ";
            if let Some(cause) =
                machine.0.list(Key::Limits).iter().find_map(|l| l.strip_prefix(&start))
            {
                return Err(Error::input(format!(
                    "{pin} is among this machine's limits: it crashed {cause}"
                )));
            }
            if !machine.0.is_gpu()
                && matches!(pin, Pin(Field::Threads, threads, _) if *threads > machine.0.shape().cores)
            {
                return Err(Error::input(format!(
                    "{pin} is more than cores, {}",
                    machine.0.shape().cores
                )));
            }
        }
        Ok(all.into_iter().fold(Pins::default(), |pins, pin| pin.apply(pins)))
    }

    /// The pin of an entry, if that is for this subject. Sizes that it leaves out may be any.
    fn read(&self, entry: &str) -> Result<Option<Pin>> {
        let (key, pin) = entry.rsplit_once(':').unwrap_or(("", entry));
        let [name, sizes @ .., types, realization] =
            &key.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return Err(Error::input("it must name a kernel, its types and a realization")
                .hint("for example: matmul f32 derived: pack=6x2"));
        };
        let (pin, realization) = (pin.parse()?, realization.parse::<Realization>()?);
        types.split('+').try_for_each(|dtype| dtype.parse::<crate::DType>().map(drop))?;
        let same = name.replace(',', "*") == self.name
            && types.eq_ignore_ascii_case(&self.types)
            && realization.name() == self.realization
            && sizes.iter().all(|size| self.sizes.iter().any(|own| own == size));
        Ok(same.then_some(pin))
    }
}
