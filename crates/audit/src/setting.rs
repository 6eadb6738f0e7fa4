//! What `-D` and `-U` say of a macro.

use crate::Error;
use crate::text::shown;

/// A macro that is defined before a source is read, or is known not to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MacroSetting {
    pub(crate) name: String,
    /// What would follow `#define`, unless it is undefined.
    pub(crate) definition: Option<String>,
}

impl MacroSetting {
    /// Of what follows `-D`: `NAME`, which means 1, `NAME=VALUE` or `NAME(PARAMETERS)=BODY`.
    pub fn define(text: &str) -> Result<MacroSetting, Error> {
        let (head, value) = text.split_once('=').unwrap_or((text, "1"));
        let name = head.strip_suffix(')').and_then(|head| head.split_once('('));
        let name = name.map_or(head, |(name, _)| name);
        MacroSetting::new(name, Some(format!("{head} {value}")))
            .ok_or_else(|| refuse("-D", text, "NAME or NAME=VALUE"))
    }

    /// Of what follows `-U`.
    pub fn undefine(name: &str) -> Result<MacroSetting, Error> {
        MacroSetting::new(name, None).ok_or_else(|| refuse("-U", name, "NAME alone"))
    }

    fn new(name: &str, definition: Option<String>) -> Option<MacroSetting> {
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        is_name.then(|| MacroSetting { name: name.into(), definition })
    }
}

fn refuse(option: &str, text: &str, form: &str) -> Error {
    Error(format!("`{option}{}` does not name a macro; {option} takes {form}", shown(text)))
}
