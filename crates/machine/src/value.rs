//! What a field holds, and where that came from.

use strum::{Display, EnumString, VariantArray, VariantNames};

use crate::key::{Key, Kind};
use crate::quantity::{Unit, format_bytes};

/// A known field.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// What it holds.
    pub value: Value,
    /// Where that came from.
    pub source: Source,
    /// Anything else that a reader should know, such as what a measurement contradicted.
    pub note: Option<String>,
}

/// The value of a field, in bytes, seconds, watts and so on, with no multiples.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Value {
    /// A whole number.
    Whole(i64),
    /// A rate, a time or a fraction.
    Real(f64),
    /// A name.
    Text(String),
    /// Several names.
    List(Vec<String>),
}

/// Where a value came from. It prints as it is spelled in files and in output.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Source {
    /// A probe timed it on the device.
    Measured,
    /// The system or the device reported it.
    Queried,
    /// A vendor or a paper gives it.
    Published,
    /// It was fitted to timings.
    Fitted,
    /// A probe timed it under an emulator.
    Emulated,
    /// Somebody said so.
    Declared,
}

/// Why a probe declares a value that it cannot find out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Assumption {
    /// The system says nothing of a cache.
    Unreported,
    /// A GPU's driver says nothing of it.
    Untold,
    /// An emulator has no such part.
    CommonCore,
    /// An emulator overlaps nothing.
    Serial,
}

impl Assumption {
    /// In stored files, these very words tell a probe's value from a person's.
    fn note(self) -> &'static str {
        match self {
            Assumption::Unreported => "assumed: nothing reports it",
            Assumption::Untold => "assumed, since the driver does not tell",
            Assumption::CommonCore => {
                "as on a common core: the emulator has none, and traffic is modelled"
            }
            Assumption::Serial => "the emulator does one thing at a time",
        }
    }
}

/// How the note starts on a value that followed a change of another field.
const SCALED: &str = "scaled with ";

impl Field {
    /// A field with no note.
    pub fn new(value: Value, source: Source) -> Field {
        Field { value, source, note: None }
    }

    /// A value that a probe declares.
    pub fn assumed(value: Value, why: Assumption) -> Field {
        Field::new(value, Source::Declared).noting(why.note())
    }

    pub(crate) fn scaled(value: Value, leader: Key) -> Field {
        Field::new(value, Source::Declared).noting(format!("{SCALED}{}", leader.path()))
    }

    pub(crate) fn is_scaled(&self) -> bool {
        self.note.as_deref().and_then(|note| Key::at(note.strip_prefix(SCALED)?)).is_some()
    }

    /// Whether a person gave this very value, in a file or with `--set`.
    pub fn was_set(&self) -> bool {
        let is_assumed =
            Assumption::VARIANTS.iter().any(|why| self.note.as_deref() == Some(why.note()));
        self.source == Source::Declared && !is_assumed && !self.is_scaled()
    }

    /// Whether a person gave it, or copied it from a publication. No probe writes such a field.
    pub fn is_stated(&self) -> bool {
        self.was_set() || self.source == Source::Published
    }

    /// The same list, with those of `more` that it lacks.
    pub fn with_entries(mut self, more: impl IntoIterator<Item = String>) -> Field {
        if let Value::List(entries) = &mut self.value {
            let new: Vec<String> = more.into_iter().filter(|new| !entries.contains(new)).collect();
            entries.extend(new);
        }
        self
    }

    /// The same field with a note.
    pub fn noting(self, note: impl Into<String>) -> Field {
        Field { note: Some(note.into()), ..self }
    }
}

impl Value {
    /// The value, if it is a number.
    pub fn number(&self) -> Option<f64> {
        match self {
            Value::Whole(n) => Some(*n as f64),
            Value::Real(x) => Some(*x),
            Value::Text(_) | Value::List(_) => None,
        }
    }
}

impl Key {
    /// A value of this field with its unit, such as `32 KiB`. Nothing is rounded.
    pub fn format(self, value: &Value) -> String {
        let unit = self.unit().unwrap_or(Unit::Count);
        match value {
            Value::Whole(n) if unit == Unit::Bytes => format_bytes(*n),
            Value::Whole(n) => unit.format(*n as f64),
            Value::Real(x) => unit.format(*x),
            Value::Text(text) => text.clone(),
            Value::List(names) => names.join(", "),
        }
    }

    /// Reads a value of this field, or `unknown`. Its range is not yet checked.
    pub(crate) fn parse(self, text: &str) -> Result<Option<Value>, String> {
        let text = text.trim();
        let whole = |unit: Unit| {
            unit.parse(text)?.whole().map(Value::Whole).map_err(|why| format!("`{text}` is {why}"))
        };
        let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
        let value = match self.kind() {
            _ if text.eq_ignore_ascii_case("unknown") => return Ok(None),
            Kind::Text => Ok(Value::Text(text.to_owned())),
            Kind::List => Ok(Value::List(names.map(str::to_owned).collect())),
            Kind::Whole(unit, ..) | Kind::PowerOfTwo(unit, ..) => whole(unit),
            Kind::Real(unit, ..) => unit.parse(text).map(|number| Value::Real(number.real())),
        };
        value.map(Some).map_err(|fault| format!("{}: {fault}", self.path()))
    }

    /// Whether this field may hold `value`.
    pub(crate) fn check(self, value: &Value) -> Result<(), String> {
        let span = |low, high| format!("from {} to {}", self.format(&low), self.format(&high));
        let wanted = match (self.kind(), value) {
            (Kind::Text, Value::Text(_)) | (Kind::List, Value::List(_)) => return Ok(()),
            (Kind::Whole(_, low, high), Value::Whole(n)) if (low..=high).contains(n) => {
                return Ok(());
            }
            (Kind::PowerOfTwo(_, low, high), Value::Whole(n))
                if (low..=high).contains(n) && n.count_ones() == 1 =>
            {
                return Ok(());
            }
            (Kind::Real(_, low, high), Value::Real(x)) if (low..=high).contains(x) => return Ok(()),
            (Kind::Text, _) => "text".to_owned(),
            (Kind::List, _) => "a list of names".to_owned(),
            (Kind::Whole(_, low, high), _) => span(Value::Whole(low), Value::Whole(high)),
            (Kind::PowerOfTwo(_, low, high), _) => {
                format!("a power of two {}", span(Value::Whole(low), Value::Whole(high)))
            }
            (Kind::Real(_, low, high), _) => span(Value::Real(low), Value::Real(high)),
        };
        Err(format!("{} must be {wanted}, not {}", self.path(), self.format(value)))
    }

    /// This key, with the field of the [`Key::nearest`] value.
    pub fn entry(self, number: f64, source: Source) -> (Key, Field) {
        (self, Field::new(self.nearest(number), source))
    }

    /// The value nearest to `number` that this field may hold. A rate keeps four digits, which is
    /// more than any probe repeats.
    pub fn nearest(self, number: f64) -> Value {
        match self.kind() {
            Kind::Whole(_, low, high) => Value::Whole((number.round() as i64).clamp(low, high)),
            Kind::PowerOfTwo(_, low, high) => {
                Value::Whole((number.log2().round().exp2() as i64).clamp(low, high))
            }
            Kind::Real(_, low, high) => {
                Value::Real(format!("{number:.3e}").parse().unwrap_or(low).max(low).min(high))
            }
            Kind::Text => Value::Text(number.to_string()),
            Kind::List => Value::List(vec![number.to_string()]),
        }
    }
}
