//! From a file to a machine, with the line of whatever is wrong.

use std::collections::BTreeMap;
use std::path::Path;

use strum::VariantNames;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{VERSION, powers};
use crate::key::MAX_CACHES;
use crate::psi::no_such_field;
use crate::{Error, Field, Key, Machine, MeasuredPower, Source, Value};

/// A probe writes about 8 KiB, so a file above this size is something else.
const MAX_FILE_BYTES: u64 = 1 << 20;

pub(super) type Item<'a> = Spanned<DeValue<'a>>;

/// What is wrong, and at which byte of the text.
pub(super) struct Fault(Option<usize>, String);

pub(super) fn fault<T>(item: &Item, message: impl Into<String>) -> Result<T, Fault> {
    Err(Fault(Some(item.span().start), message.into()))
}

/// The fields that a file mentions, each with the byte at which it does.
#[derive(Default)]
struct Entries(BTreeMap<Key, (usize, Option<Field>)>);

/// What a file says, which need not be all that a machine needs.
pub(super) struct Contents {
    pub name: Option<String>,
    entries: Entries,
    pub powers: Vec<MeasuredPower>,
}

impl Machine {
    /// Reads a machine file.
    pub fn load(path: &Path) -> Result<Machine, Error> {
        Machine::from_toml(&text_of(path)?, &path.display().to_string())
    }

    /// Reads the text of a machine file. `file` names it in errors, and names a machine that has
    /// no name of its own.
    pub fn from_toml(text: &str, file: &str) -> Result<Machine, Error> {
        let text = rhocast_text::decode(text);
        let machine = parse(&text).and_then(|contents| contents.machine(file));
        machine.map_err(|fault| fault.in_file(&text, file))
    }
}

impl Fault {
    /// Its line, from 1.
    pub fn line(&self, text: &str) -> Option<usize> {
        self.0.map(|at| text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1)
    }

    pub fn in_file(self, text: &str, file: &str) -> Error {
        Error::File { file: file.to_owned(), line: self.line(text), message: self.1 }
    }
}

impl Contents {
    pub fn fields(&self) -> impl Iterator<Item = (Key, &Field)> {
        self.entries.0.iter().filter_map(|(key, (_, field))| Some((*key, field.as_ref()?)))
    }

    pub fn machine(&self, file: &str) -> Result<Machine, Fault> {
        let stem =
            || Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let machine = Machine {
            name: self.name.clone().unwrap_or_else(stem),
            fields: self.fields().map(|(key, field)| (key, field.clone())).collect(),
            powers: self.powers.clone(),
        };
        let place = |key| self.entries.0.get(&key).map(|(at, _)| *at);
        machine.check().map_err(|(key, message)| Fault(place(key), message))?;
        Ok(machine)
    }
}

pub(super) fn text_of(path: &Path) -> Result<String, Error> {
    let error = |message| Error::File { file: path.display().to_string(), line: None, message };
    let bytes = rhocast_text::read_start(path, MAX_FILE_BYTES + 1)
        .map_err(|cause| error(format!("cannot read this machine file: {cause}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(error("this is not a machine file: it is larger than 1 MiB".into()));
    }
    Ok(rhocast_text::decode(bytes))
}

pub(super) fn parse(text: &str) -> Result<Contents, Fault> {
    let root = DeTable::parse(text).map_err(|error| {
        Fault(error.span().map(|span| span.start), format!("invalid TOML: {}", error.message()))
    })?;
    let root = root.get_ref();
    check_version(member(root, "version"))?;
    let name =
        member(root, "name").map(|item| string(item, "name").map(String::from)).transpose()?;
    let mut entries = Entries::default();
    for (key, item) in root {
        if !["version", "name", powers::NAME]
            .iter()
            .any(|name| key.get_ref().eq_ignore_ascii_case(name))
        {
            entries.add(key.get_ref(), item)?;
        }
    }
    let powers = member(root, powers::NAME).map(powers::read).transpose()?.unwrap_or_default();
    Ok(Contents { name, entries, powers })
}

pub(super) fn member<'a, 'i>(table: &'a DeTable<'i>, name: &str) -> Option<&'a Item<'i>> {
    table.iter().find(|(key, _)| key.get_ref().eq_ignore_ascii_case(name)).map(|(_, item)| item)
}

pub(super) fn string<'a>(item: &'a Item, what: &str) -> Result<&'a str, Fault> {
    item.get_ref()
        .as_str()
        .map_or_else(|| fault(item, format!("{what} must be text in quotes")), Ok)
}

fn check_version(item: Option<&Item>) -> Result<(), Fault> {
    let Some(item) = item else {
        let message = format!("this is not a machine file: it lacks `version = {VERSION}`");
        return Err(Fault(None, message));
    };
    match number_text(item).and_then(|text| crate::parse_count(&text).ok()) {
        Some(1..=VERSION) => Ok(()),
        Some(version) if version > VERSION => fault(
            item,
            format!(
                "version {version} is newer than this rhocast, which reads version {VERSION}; \
                 upgrade it"
            ),
        ),
        _ => fault(item, format!("version must be {VERSION}")),
    }
}

impl Entries {
    /// Takes in a field, or every field of a group.
    fn add(&mut self, path: &str, item: &Item) -> Result<(), Fault> {
        if let Some(key) = Key::at(path) {
            let field = field(key, item)?;
            field
                .iter()
                .try_for_each(|field| key.check(&field.value))
                .or_else(|why| fault(item, why))?;
            return match self.0.insert(key, (item.span().start, field)) {
                Some(_) => fault(item, format!("{} is given twice", key.path())),
                None => Ok(()),
            };
        }
        let prefix = format!("{path}.");
        match item.get_ref() {
            DeValue::Table(table) if Key::is_group(path) => {
                table.iter().try_for_each(|(name, item)| {
                    self.add(&format!("{prefix}{}", name.get_ref()), item)
                })
            }
            _ if super::is_retired(path) => Ok(()),
            _ => fault(item, no_such_field(path, MAX_CACHES)),
        }
    }
}

/// A bare value, or `{ value, source, note }`.
fn field(key: Key, item: &Item) -> Result<Option<Field>, Fault> {
    let DeValue::Table(table) = item.get_ref() else {
        return Ok(value(key, item)?.map(|value| Field::new(value, Source::Declared)));
    };
    let (mut given, mut source, mut note) = (None, Source::Declared, None);
    for (name, part) in table {
        match name.get_ref().to_ascii_lowercase().as_str() {
            "value" => given = Some(value(key, part)?),
            "source" => source = parse_source(part)?,
            "note" => note = Some(string(part, "a note")?.to_owned()),
            other => {
                let path = key.path();
                return fault(
                    part,
                    format!("{path} has a value, a source and a note, not `{other}`"),
                );
            }
        }
    }
    match given {
        Some(value) => Ok(value.map(|value| Field { value, source, note })),
        None => fault(item, format!("{} has no value", key.path())),
    }
}

fn parse_source(item: &Item) -> Result<Source, Fault> {
    let text = string(item, "a source")?.trim();
    let names = || Source::VARIANTS.join(", ");
    text.parse()
        .or_else(|_| fault(item, format!("`{text}` is not one of the sources: {}", names())))
}

fn value(key: Key, item: &Item) -> Result<Option<Value>, Fault> {
    let text = match (item.get_ref(), number_text(item)) {
        (DeValue::Array(items), _) => {
            let names =
                items.iter().map(|name| string(name, "a name in a list").map(str::to_owned));
            return Ok(Some(Value::List(names.collect::<Result<_, _>>()?)));
        }
        (DeValue::String(text), _) => text.to_string(),
        (_, Some(text)) => text,
        (other, None) => {
            return fault(item, format!("{} cannot be a {}", key.path(), other.type_str()));
        }
    };
    key.parse(&text).or_else(|message| fault(item, message))
}

/// A TOML number in decimal.
pub(super) fn number_text(item: &Item) -> Option<String> {
    match item.get_ref() {
        DeValue::Integer(n) if n.radix() == 10 => Some(n.as_str().to_owned()),
        DeValue::Integer(n) => Some(u128::from_str_radix(n.as_str(), n.radix()).ok()?.to_string()),
        DeValue::Float(x) => Some(x.as_str().to_owned()),
        _ => None,
    }
}
