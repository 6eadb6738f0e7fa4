//! A machine file that is about to be written anew, and what it hands on.

use std::collections::BTreeMap;
use std::path::Path;

use super::read::{self, Contents};
use crate::{Error, Field, Key, Machine};

/// What is put before a line that cannot be read.
const SET_ASIDE: &str = "# not understood: ";

/// The file that a probe or a fit is to replace. It need not hold a whole machine.
pub struct Earlier {
    file: String,
    text: String,
    contents: Contents,
    /// A sentence for each line that has become a comment.
    pub warnings: Vec<String>,
}

impl Earlier {
    /// Reads the file, if there is one with anything in it. A faulty line that holds one field and
    /// no more becomes a comment. Any other fault is an error, since it would take sound entries
    /// with it.
    pub fn load(path: &Path) -> Result<Option<Earlier>, Error> {
        let mut text = if path.is_file() { read::text_of(path)? } else { String::new() };
        if text.trim().is_empty() {
            return Ok(None);
        }
        let (file, mut set_aside) = (path.display().to_string(), Vec::new());
        loop {
            let fault = match read::parse(&text) {
                Ok(contents) => {
                    let warning = |fault| format!("{fault} (that line is now a comment)");
                    let warnings = set_aside.iter().map(warning).collect();
                    return Ok(Some(Earlier { file, text, contents, warnings }));
                }
                Err(fault) => fault,
            };
            let mut lines: Vec<String> = text.split('\n').map(String::from).collect();
            let line = fault.line(&text).and_then(|number| lines.get_mut(number - 1));
            let error = fault.in_file(&text, &file);
            let Some(line) = line.filter(|line| stands_alone(line, &error)) else {
                return Err(set_aside.into_iter().next().unwrap_or(error));
            };
            line.insert_str(0, SET_ASIDE);
            set_aside.push(error);
            text = lines.join("\n");
        }
    }

    /// The name that it gives itself.
    pub fn name(&self) -> Option<&str> {
        self.contents.name.as_deref()
    }

    /// Its machine, if it holds a whole one.
    pub fn machine(&self) -> Option<Machine> {
        self.contents.machine(&self.file).ok()
    }

    /// Gives `machine` the fields that `keeps` chooses, the pins and the measured powers. It
    /// returns the fields that were chosen.
    pub fn hand_on(
        &self,
        machine: &mut Machine,
        keeps: impl Fn(Key, &Field) -> bool,
    ) -> Result<Vec<Key>, Error> {
        let fault = |message: String| Error::File { file: self.file.clone(), line: None, message };
        let kept = self.contents.fields().filter(|(key, field)| keeps(*key, field));
        let kept: BTreeMap<Key, Field> = kept.map(|(key, field)| (key, field.clone())).collect();
        if !kept.is_empty() && self.machine().is_some_and(|old| old.is_gpu() != machine.is_gpu()) {
            let [old, new] = if machine.is_gpu() { ["CPU", "GPU"] } else { ["GPU", "CPU"] };
            return Err(fault(format!("it describes a {old}, whose fields do not suit a {new}")));
        }
        let mut joined = machine.clone();
        joined.fields.extend(kept.clone());
        for (key, field) in self.contents.fields() {
            if matches!(key, Key::Directives | Key::Limits) {
                let own = machine.list(key).iter().cloned();
                joined.fields.insert(key, field.clone().with_entries(own));
            }
        }
        joined.powers.clear();
        for known in self.contents.powers.iter().chain(&machine.powers) {
            joined.powers.retain(|other| other.key != known.key);
            joined.powers.push(known.clone());
        }
        joined.check().map_err(|(_, message)| fault(message))?;
        *machine = joined;
        Ok(kept.into_keys().collect())
    }

    /// Its text, changed so far as it takes to describe `machine`.
    pub fn rewritten(&self, machine: &Machine) -> String {
        machine.to_toml_from(&self.text)
    }
}

/// Whether a line gives one field that is no pin, so that the others mean the same without it.
fn stands_alone(line: &str, error: &Error) -> bool {
    let Some((name, value)) = line.split_once('=') else { return false };
    let name = name.trim().to_ascii_lowercase();
    let is_name = name.chars().all(|c| c.is_alphanumeric() || "._- ".contains(c));
    let is_one_value = match value.matches('{').count() {
        // A pin has the form `subject: field=value`.
        0 => !value.contains('='),
        1 => value.contains("source") || value.replace(' ', "").starts_with("{value="),
        _ => false,
    };
    // Of two values for one field, only the user knows which is meant.
    let is_twice =
        ["given twice", "duplicate key"].iter().any(|why| error.to_string().contains(why));
    let is_vital = ["version", "directives", "limits"].contains(&name.as_str());
    is_name && is_one_value && !value.contains(['[', ']']) && !is_twice && !is_vital
}
