//! Which column of a table holds what. A name makes a column a candidate, and its values decide.

use std::collections::{HashMap, HashSet};

use rhocast_text::{Notation, cell, split_unit};

use super::names::{Name, Role, factor};
use super::table::{Row, Table};
use super::{LogError, amount};

/// A column goes before a later candidate if it has at least this fraction of its sound values.
const NEARLY: f64 = 0.9;
/// What AMD's firmware gives for a power that it does not measure: all ones, in 16 bits or more.
pub(super) const NO_POWER_W: f64 = 65_535.0;

type Amount = Result<Option<f64>, LogError>;

/// A column that has a known name.
#[derive(Clone)]
pub(super) struct Column {
    pub at: usize,
    pub name: Name,
    pub notation: Notation,
}

/// The columns of one device, the best name of each role first.
pub(super) struct Columns(Vec<Column>);

impl Column {
    /// Its cell in a row, unless that stands for no value.
    pub fn text<'a>(&self, row: &'a Row) -> Option<&'a str> {
        Some(row.cells[self.at].as_str()).filter(|text| !cell::is_absent(text))
    }

    /// In watts, in joules or as a fraction. Words are no amount, and neither is a number of
    /// another unit.
    pub fn amount(&self, row: &Row) -> Amount {
        let (number, unit) = split_unit(&row.cells[self.at]);
        let usual = if self.name.role == Role::Load { 0.01 } else { 1.0 };
        let factor = match unit {
            "" => self.name.factor.unwrap_or(usual),
            _ => match factor(self.name.role, unit) {
                Some(factor) => factor,
                None => return Ok(None),
            },
        };
        Ok(amount(number, self.notation, row.line)?.map(|value| value * factor))
    }

    /// How many of its amounts are a value that its role can take.
    fn soundness(&self, amounts: &[Amount]) -> usize {
        // An ambiguous number counts, so that it is refused and not passed over.
        let value = |amount: &Amount| *amount.as_ref().unwrap_or(&Some(1.0));
        let values: Vec<f64> = amounts.iter().filter_map(value).collect();
        let count = |is: fn(f64) -> bool| values.iter().filter(|value| is(**value)).count();
        let if_most = |sound: usize, all: usize| if 2 * sound > all { sound } else { 0 };
        match self.name.role {
            // rocm-smi's `GFX Activity` is a counter.
            Role::Load => if_most(count(|fraction| fraction <= 1.0), values.len()),
            // The energy of each interval falls as often as it rises.
            Role::Counter => {
                let falls = values.windows(2).filter(|pair| pair[1] < pair[0]).count();
                if falls > 1 && 4 * falls > values.len() { 0 } else { values.len() }
            }
            _ => count(|watts| 0.0 < watts && watts < NO_POWER_W),
        }
    }
}

impl Columns {
    /// Those of each device in a row. A header that repeats its names has several side by side.
    pub fn of(table: &Table, rows: &[&Row]) -> Vec<Columns> {
        let column = |(at, name): (usize, &Option<Name>)| {
            let name = name.clone()?;
            let is_numeric = !name.is_id() && ![Role::Host, Role::Model].contains(&name.role);
            let cells = rows.iter().filter(|_| is_numeric).map(|row| &*row.cells[at]);
            Some(Column { at, name, notation: Notation::of(cells) })
        };
        let mut all: Vec<Column> = table.names.iter().enumerate().filter_map(column).collect();
        let is_amount =
            |c: &&Column| c.name.is_figure() || [Role::Load, Role::Limit].contains(&c.name.role);
        let amounts: HashSet<Notation> = all.iter().filter(is_amount).map(|c| c.notation).collect();
        for column in &mut all {
            column.notation = column.notation.among(table.separator, amounts.iter().copied());
        }
        all.sort_by_key(|column| column.name.rank);

        let key = |name: &Name| (name.role as usize, name.rank, name.factor.map(f64::to_bits));
        let mut twins = HashMap::<_, Vec<&Column>>::new();
        all.iter().for_each(|column| twins.entry(key(&column.name)).or_default().push(column));
        let most = |is: fn(&Name) -> bool| {
            twins.values().filter(|twins| is(&twins[0].name)).map(Vec::len).max()
        };
        // A name that is only asked for twice is not a second device.
        let count = most(Name::is_figure).unwrap_or(1);
        let named = most(Name::is_id);
        if named != Some(count) || count == 1 {
            return vec![Columns(all)];
        }
        let group = |group: usize| {
            let own = twins.values().filter_map(|twins| match twins[..] {
                // One time and one host serve all, and one limit may.
                [only] if !only.name.is_figure() => Some(only),
                _ => twins.get(group).copied(),
            });
            let mut own: Vec<Column> = own.cloned().collect();
            own.sort_by_key(|column| (column.name.rank, column.at));
            Columns(own)
        };
        (0..count).map(group).collect()
    }

    pub fn all(&self, role: Role) -> impl Iterator<Item = &Column> {
        self.0.iter().filter(move |column| column.name.role == role)
    }

    /// The candidates for the power, and then those for the energy.
    pub fn figures(&self) -> impl Iterator<Item = &Column> {
        self.all(Role::Power).chain(self.all(Role::Counter))
    }

    /// The amounts in the rows of one device, under the best name among those whose values are
    /// about the soundest.
    pub fn best(&self, role: Role, rows: &[&Row]) -> Result<Vec<Option<f64>>, LogError> {
        let score = |column: &Column| {
            let amounts: Vec<Amount> = rows.iter().map(|row| column.amount(row)).collect();
            (column.soundness(&amounts), amounts)
        };
        let scored: Vec<_> = self.all(role).map(score).collect();
        let most = scored.iter().map(|(sound, _)| *sound).max().unwrap_or(0);
        let is_good = |sound: usize| sound > 0 && sound as f64 >= NEARLY * most as f64;
        match scored.into_iter().find(|(sound, _)| is_good(*sound)) {
            Some((_, amounts)) => amounts.into_iter().collect(),
            None => Ok(vec![None; rows.len()]),
        }
    }
}
