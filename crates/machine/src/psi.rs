//! ψ on a machine: selecting a field, or a group of them, by its path.

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::key::{Key, MAX_CACHES};
use crate::{Error, Field, Machine};

/// One field or a group of them.
///
/// A field serializes as `{"value", "source"}`, both null if it is unknown, with a `"note"` if it
/// has one. A group serializes as a map from the next part of the path.
#[derive(Clone, Debug, PartialEq)]
pub enum Selection<'a> {
    /// One field, known or not.
    Field(Key, Option<&'a Field>),
    /// The members of a group, each with the next part of its path.
    Group(Vec<(String, Selection<'a>)>),
}

impl Machine {
    /// The field or group at a path such as `cache.L1.size` or `memory`. The empty path selects all.
    pub fn psi(&self, path: &str) -> Result<Selection<'_>, Error> {
        let path = path.trim();
        let prefix = if path.is_empty() { String::new() } else { format!("{path}.") };
        let is_member = |key: &Key| key.is_in(&prefix);
        let mut members: Vec<Key> = self.fields().map(|(key, _)| key).filter(is_member).collect();
        if members.is_empty() {
            members = Key::all(self.levels()).filter(is_member).collect();
        }
        match Key::at(path) {
            Some(key) => Ok(Selection::Field(key, self.get(key))),
            None if members.is_empty() => Err(Error::Field(no_such_field(path, self.levels()))),
            None => Ok(self.group(&members, prefix.matches('.').count())),
        }
    }

    /// Groups keys whose paths agree in their first `depth` parts.
    fn group(&self, keys: &[Key], depth: usize) -> Selection<'_> {
        let part = |key: &Key| key.path().split('.').nth(depth).map(str::to_owned);
        if let [key] = keys
            && part(key).is_none()
        {
            return Selection::Field(*key, self.get(*key));
        }
        let members = keys.chunk_by(|a, b| part(a) == part(b));
        let named =
            |keys: &[Key]| (part(&keys[0]).unwrap_or_default(), self.group(keys, depth + 1));
        Selection::Group(members.map(named).collect())
    }
}

impl Key {
    /// Whether its path starts so, in any letter case.
    pub(crate) fn is_in(self, prefix: &str) -> bool {
        self.path().get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    }
}

/// Says that a path names no field, and which one may have been meant.
pub(crate) fn no_such_field(path: &str, levels: usize) -> String {
    /// A path this far from a field's is taken for a slip of the finger.
    const SLIPS: usize = 2;
    if crate::file::is_retired(path) {
        return format!(
            "the model no longer has `{path}`; `rhocast machine local` lists the fields"
        );
    }
    let wanted = path.to_ascii_lowercase();
    let group = |levels| Key::all(levels).filter(|key| key.is_in(&format!("{path}.")));
    if let Some(key) = group(levels).next() {
        return format!("`{path}` is a group of fields, such as `{}`", key.path());
    }
    if group(MAX_CACHES).next().is_some() {
        return format!("this machine has no `{path}`: its last cache is L{levels}");
    }
    let distance = |known: &String| {
        let known = known.to_ascii_lowercase();
        if known.ends_with(&format!(".{wanted}")) {
            1
        } else {
            strsim::osa_distance(&known, &wanted)
        }
    };
    let nearest = Key::all(levels).map(Key::path).min_by_key(distance);
    match nearest.filter(|known| distance(known) <= SLIPS) {
        Some(known) => format!("a machine has no field `{path}`; did you mean `{known}`?"),
        None => {
            format!("a machine has no field `{path}`; `rhocast machine local` lists the fields")
        }
    }
}

impl<'a> Selection<'a> {
    /// The fields in it, in order.
    pub fn fields(&self) -> Vec<(Key, Option<&'a Field>)> {
        match self {
            Selection::Field(key, field) => vec![(*key, *field)],
            Selection::Group(members) => members.iter().flat_map(|(_, m)| m.fields()).collect(),
        }
    }
}

impl Serialize for Selection<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match self {
            Selection::Field(_, field) => {
                map.serialize_entry("value", &field.map(|field| &field.value))?;
                map.serialize_entry("source", &field.map(|field| field.source))?;
                if let Some(note) = field.and_then(|field| field.note.as_ref()) {
                    map.serialize_entry("note", note)?;
                }
            }
            Selection::Group(members) => {
                members.iter().try_for_each(|(name, member)| map.serialize_entry(name, member))?;
            }
        }
        map.end()
    }
}
