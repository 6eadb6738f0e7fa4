//! Changing a machine's file in place, so that its comments and its order stay.

use toml_edit::{ArrayOfTables, Decor, DocumentMut, Item, Table, TableLike, Value};

use super::powers;
use super::read::{self, Contents};
use super::write::{entry, quote};
use crate::{Field, Key, MAX_CACHES, Machine};

impl Machine {
    /// The text of its file, made from an `earlier` one by changing only the entries that differ.
    /// If that cannot be done, the earlier text follows a new one as a comment.
    pub fn to_toml_from(&self, earlier: &str) -> String {
        let earlier = rhocast_text::decode(earlier);
        let is_same = |text: &String| Machine::from_toml(text, &self.name).as_ref() == Ok(self);
        self.edited(&earlier).filter(is_same).unwrap_or_else(|| {
            let comment: String = earlier.lines().map(|line| format!("# {line}\n")).collect();
            format!("{}\n# This file was once:\n{comment}", self.to_toml())
        })
    }

    fn edited(&self, earlier: &str) -> Option<String> {
        let (old, mut document) =
            (read::parse(earlier).ok()?, earlier.parse::<DocumentMut>().ok()?);
        let root = document.as_table_mut();
        let stem = std::path::Path::new(&self.name).file_stem().and_then(|stem| stem.to_str());
        if old.name.as_deref().or(stem) != Some(&self.name) {
            put(root, "name", quote(&self.name).parse().ok()?, "for people")?;
        }
        for key in Key::all(MAX_CACHES) {
            let before = old.fields().find(|(known, _)| *known == key).map(|(_, field)| field);
            let after = self.get(key);
            if before != after && lengthen(root, key, before.zip(after)).is_none() {
                let value = after.map_or_else(|| quote("unknown"), |field| entry(key, field));
                put(root, &key.path(), value.parse().ok()?, key.about())?;
            }
        }
        if old.powers != self.powers {
            self.put_powers(root, &old)?;
        }
        Some(document.to_string())
    }

    fn put_powers(&self, root: &mut Table, old: &Contents) -> Option<()> {
        let name = spelling(root, powers::NAME);
        let tables = root.remove(&name).and_then(|item| item.into_array_of_tables().ok());
        let earlier: Vec<_> = old.powers.iter().zip(tables.unwrap_or_default()).collect();
        let mut tables = ArrayOfTables::new();
        for power in &self.powers {
            let text = powers::write(std::slice::from_ref(power));
            let new = text.parse::<DocumentMut>().ok()?[powers::NAME][0].as_table()?.clone();
            let mut table = match earlier.iter().rfind(|(known, _)| known.key == power.key) {
                Some((_, table)) => table.clone(),
                None => new.clone(),
            };
            put(&mut table, "power", new["power"].as_value()?.clone(), "")?;
            // They end the file, in the order in which they were measured.
            table.set_position(isize::MAX);
            tables.push(table);
        }
        root.insert(&name, Item::ArrayOfTables(tables));
        Some(())
    }
}

/// Adds the new entries to a list that only grows, among whose entries there may be comments.
fn lengthen(root: &mut Table, key: Key, change: Option<(&Field, &Field)>) -> Option<()> {
    let (before, after) = change.filter(|(a, b)| (a.source, &a.note) == (b.source, &b.note))?;
    let (crate::Value::List(old), crate::Value::List(new)) = (&before.value, &after.value) else {
        return None;
    };
    let (more, item) = (new.strip_prefix(&old[..])?, find(root, &key.path())?);
    let list = if item.is_array() { item } else { find(item.as_table_like_mut()?, "value")? };
    list.as_array_mut()?.extend(more);
    Some(())
}

/// The entry at a path, however the file spells and nests it.
fn find<'a>(table: &'a mut dyn TableLike, path: &str) -> Option<&'a mut Item> {
    table.iter_mut().find_map(|(key, item)| {
        let (start, rest) = path.split_at_checked(key.get().len())?;
        match rest.strip_prefix('.') {
            _ if !start.eq_ignore_ascii_case(key.get()) => None,
            Some(rest) => find(item.as_table_like_mut()?, rest),
            None => rest.is_empty().then_some(item),
        }
    })
}

/// Replaces the entry at a path, or adds it with a comment.
fn put(root: &mut Table, path: &str, mut value: Value, about: &str) -> Option<()> {
    if let Some(item) = find(root, path) {
        *value.decor_mut() = item.as_value()?.decor().clone();
        *item = Item::Value(value);
        return Some(());
    }
    let (groups, name) = path.rsplit_once('.').unwrap_or(("", path));
    let table = groups.split_terminator('.').try_fold(root, group)?;
    table.insert(name, Item::Value(value.decorated(" ", format!("  # {about}"))));
    Some(())
}

/// The table of a group. One that is on a single line gets a heading, under which it can grow.
fn group<'a>(parent: &'a mut Table, name: &str) -> Option<&'a mut Table> {
    let name = spelling(parent, name);
    if let Some((mut key, item)) = parent.get_key_value_mut(&name)
        && let Some(inline) = item.as_inline_table()
    {
        let text = |part: Option<&toml_edit::RawString>| {
            part.and_then(|raw| raw.as_str()).unwrap_or_default().to_owned()
        };
        let (above, beside) = (text(key.leaf_decor().prefix()), text(inline.decor().suffix()));
        let mut table = inline.clone().into_table();
        *table.decor_mut() = Decor::new(format!("\n{above}"), beside);
        key.leaf_decor_mut().clear();
        *item = Item::Table(table);
    }
    let mut new = Table::new();
    new.set_implicit(true);
    parent.entry(&name).or_insert(Item::Table(new)).as_table_mut()
}

/// The name as a table has it already, in any letter case.
fn spelling(table: &Table, name: &str) -> String {
    let mut known = table.iter().map(|(known, _)| known);
    known.find(|known| known.eq_ignore_ascii_case(name)).unwrap_or(name).to_owned()
}
