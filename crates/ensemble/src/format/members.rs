//! Who takes part in an ensemble, as `--on` or an ensemble file says it.

use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// The version of the ensemble file.
const VERSION: i64 = 1;
/// The most devices in an ensemble.
pub const MOST_DEVICES: usize = 1_000_000;
const KEYS: &str =
    "machine, name, count, threads, realization, target, device, set, site, partition and hosts";

/// Some devices of one kind, in one place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    /// The name or the file of their machine.
    pub machine: String,
    /// What a plan calls them, if not as their machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// How many there are.
    pub count: usize,
    /// The most threads of each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<usize>,
    /// The form of the kernel that they run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub realization: Option<String>,
    /// The language whose code is priced, with its own power and reservation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// Where a worker runs its share, such as `opencl:1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// Changes to the machine, each as `PATH=VALUE`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub set: Vec<String>,
    /// Each site gets launcher scripts of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// Slurm's partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<String>,
    /// The hosts for `mpirun`, over which the devices are spread evenly.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
}

/// What is wrong, and at which byte.
type Fault = (usize, String);
type Item<'a> = Spanned<DeValue<'a>>;

impl Member {
    /// Reads `MACHINE` or `MACHINE:COUNT`.
    pub fn parse(text: &str) -> Result<Member, String> {
        let is_count = |(_, count): &(&str, &str)| !count.contains(['/', '\\']);
        let (machine, count) = text.rsplit_once(':').filter(is_count).unwrap_or((text, "1"));
        if machine.trim().is_empty() {
            return Err(
                "it names no machine; write MACHINE or MACHINE:COUNT, such as h100:4".into()
            );
        }
        Ok(Member {
            machine: machine.trim().into(),
            count: device_count(count)?,
            ..Member::default()
        })
    }

    /// What a plan calls them.
    pub fn label(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.machine)
    }

    /// The host of the device at this position among them, if `hosts` says.
    pub fn host(&self, index: usize) -> Option<&str> {
        self.hosts.get(index * self.hosts.len() / self.count).map(String::as_str)
    }

    /// Refuses a word that could not stand in a launcher's script as it is.
    pub fn check(&self) -> Result<(), String> {
        let named = [("site", &self.site), ("partition", &self.partition)];
        let words = named.into_iter().filter_map(|(key, word)| Some((key, word.as_ref()?)));
        for (key, word) in words.chain(self.hosts.iter().map(|host| ("host", host))) {
            let is_plain = |c: char| {
                c.is_alphanumeric()
                    || "-_.".contains(c)
                    || (c == ',' && key == "partition")
                    || (c == ' ' && key == "site")
            };
            if !word.starts_with(char::is_alphanumeric) || !word.chars().all(is_plain) {
                return Err(format!(
                    "the {key} {word:?} must be letters, digits, `-`, `_` and `.`"
                ));
            }
        }
        if !self.count.is_multiple_of(self.hosts.len().max(1)) {
            let (count, hosts) = (self.count, self.hosts.len());
            return Err(format!("{count} devices cannot be spread evenly over {hosts} hosts"));
        }
        Ok(())
    }
}

fn device_count(text: &str) -> Result<usize, String> {
    match rhocast_machine::parse_count(text).map(usize::try_from) {
        Ok(Ok(count @ 1..=MOST_DEVICES)) => Ok(count),
        _ => Err(format!("the count `{text}` must be a whole number from 1 to {MOST_DEVICES}")),
    }
}

/// Whether a text is meant as an ensemble file, and not as a machine's.
pub fn is_ensemble(text: &str) -> bool {
    let plain = |line: &str| line.replace(char::is_whitespace, "").to_ascii_lowercase();
    text.lines().map(plain).any(|line| {
        ["[[device]]", "[[devices]]", "device=[", "devices=["]
            .iter()
            .any(|start| line.starts_with(start))
    })
}

/// Reads an ensemble file. `file` names it in errors.
pub fn read(text: &str, file: &str) -> Result<Vec<Member>, String> {
    members(text).map_err(|(at, message)| {
        let line = text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1;
        format!("{file}:{line}: {message}")
    })
}

fn members(text: &str) -> Result<Vec<Member>, Fault> {
    let root = DeTable::parse(text).map_err(|error| {
        (error.span().map_or(0, |span| span.start), format!("invalid TOML: {}", error.message()))
    })?;
    let (mut members, mut has_version) = (Vec::new(), false);
    for (key, item) in root.get_ref() {
        match (&*key.get_ref().to_ascii_lowercase(), item.get_ref()) {
            ("version", _) if word(item)? == VERSION.to_string() => has_version = true,
            ("version", _) => {
                return fault(
                    item,
                    format!("this rhocast reads only version {VERSION} of this file"),
                );
            }
            ("device" | "devices", DeValue::Array(devices)) => {
                devices.iter().try_for_each(|item| member(item).map(|one| members.push(one)))?;
            }
            (key, _) => {
                return fault(
                    item,
                    format!("an ensemble file has `version` and [[device]], and no `{key}`"),
                );
            }
        }
    }
    match (has_version, members.is_empty()) {
        (false, _) => Err((0, format!("an ensemble file starts with `version = {VERSION}`"))),
        (_, true) => Err((0, "it has no [[device]]".into())),
        _ => Ok(members),
    }
}

fn member(entry: &Item) -> Result<Member, Fault> {
    let DeValue::Table(table) = entry.get_ref() else {
        return Member::parse(&word(entry)?).or_else(|why| fault(entry, why));
    };
    let mut member = Member::default();
    for (key, item) in table {
        let count = || device_count(&word(item)?).or_else(|why| fault(item, why));
        match (&*key.get_ref().to_ascii_lowercase(), item.get_ref()) {
            ("machine", _) => member.machine = word(item)?,
            ("name", _) => member.name = Some(word(item)?),
            ("count", _) => member.count = count()?,
            ("threads", _) => member.threads = Some(count()?),
            ("realization", _) => member.realization = Some(word(item)?),
            ("target", _) => member.target = Some(word(item)?),
            ("device", _) => member.device = Some(word(item)?),
            ("site", _) => member.site = Some(word(item)?),
            ("partition", _) => member.partition = Some(word(item)?),
            ("hosts", DeValue::Array(hosts)) => {
                member.hosts = hosts.iter().map(word).collect::<Result<_, _>>()?
            }
            ("hosts" | "host", _) => {
                member.hosts = word(item)?.split(',').map(|host| host.trim().into()).collect()
            }
            ("set", DeValue::Table(_)) => settings("", item, &mut member.set)?,
            ("set", _) => return fault(item, "write set = { power = \"300 W\" }".into()),
            (key, _) => return fault(item, format!("a device has no `{key}`; it has {KEYS}")),
        }
    }
    if member.machine.is_empty() {
        return fault(entry, "this device has no `machine`".into());
    }
    if member.count == 0 {
        member.count = member.hosts.len().max(1);
    }
    member.check().or_else(|why| fault(entry, why))?;
    Ok(member)
}

/// Adds `PATH=VALUE` for each value under `item`.
fn settings(path: &str, item: &Item, all: &mut Vec<String>) -> Result<(), Fault> {
    let DeValue::Table(table) = item.get_ref() else {
        let setting = format!("{}={}", &path[1..], word(item)?);
        all.extend((!rhocast_machine::is_retired(&path[1..])).then_some(setting));
        return Ok(());
    };
    table
        .iter()
        .try_for_each(|(key, item)| settings(&format!("{path}.{}", key.get_ref()), item, all))
}

/// A string or a number, as text.
fn word(item: &Item) -> Result<String, Fault> {
    match item.get_ref() {
        DeValue::String(text) => Ok(text.trim().into()),
        DeValue::Integer(number) => Ok(number.to_string()),
        DeValue::Float(number) => Ok(number.to_string()),
        _ => fault(item, "this must be a number, or text in quotes".into()),
    }
}

fn fault<T>(item: &Item, message: String) -> Result<T, Fault> {
    Err((item.span().start, message))
}
