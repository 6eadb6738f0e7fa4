//! The table of a machine's fields, and what holds for every such table.

use std::collections::BTreeMap;

use crate::key::{CacheKey, Key, MAX_CACHES};
use crate::{Cache, Error, Field, PortSets, Shape, Source};

/// A device's shape and rates. Every field is in its range, and those that [`Machine::shape`] and
/// a prediction need are known.
#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    /// For people only.
    pub name: String,
    pub(crate) fields: BTreeMap<Key, Field>,
    pub(crate) powers: Vec<crate::MeasuredPower>,
}

impl Machine {
    /// A machine with these fields. All others are unknown.
    pub fn new(
        name: impl Into<String>,
        fields: impl IntoIterator<Item = (Key, Field)>,
    ) -> Result<Machine, Error> {
        let fields = fields.into_iter().collect();
        let machine = Machine { name: name.into(), fields, powers: Vec::new() };
        machine.check().map_err(|(_, fault)| Error::Field(fault))?;
        Ok(machine)
    }

    /// A field, if it is known.
    pub fn get(&self, key: Key) -> Option<&Field> {
        self.fields.get(&key)
    }

    /// A field, if it is from this source.
    pub fn get_from(&self, key: Key, source: Source) -> Option<&Field> {
        self.get(key).filter(|field| field.source == source)
    }

    /// The value of a field, if it is a known number.
    pub fn number(&self, key: Key) -> Option<f64> {
        self.get(key)?.value.number()
    }

    /// The value of a field, if it is a known whole number.
    pub fn whole(&self, key: Key) -> Option<i64> {
        match self.get(key)?.value {
            crate::Value::Whole(n) => Some(n),
            _ => None,
        }
    }

    /// A rate that no prediction may exceed: one that is stated, or a peak that followed a setting.
    /// A probed rate is only that of one loop, which other code may beat.
    pub fn ceiling(&self, key: Key) -> Option<f64> {
        let binds = |field: &&Field| field.is_stated() || (key.is_peak() && field.is_scaled());
        self.get(key).filter(binds)?.value.number()
    }

    /// The entries of a list, of which an unknown one has none.
    pub fn list(&self, key: Key) -> &[String] {
        match self.get(key).map(|field| &field.value) {
            Some(crate::Value::List(entries)) => entries,
            _ => &[],
        }
    }

    /// Changes one field, or with `None` makes it unknown. On an error nothing changes.
    pub fn put(&mut self, key: Key, field: Option<Field>) -> Result<(), Error> {
        let mut fields = self.fields.clone();
        match (key, field) {
            (_, Some(field)) => drop(fields.insert(key, field)),
            // A cache with no size is no cache.
            (Key::Cache(level, CacheKey::Size), None) => {
                fields.retain(|key, _| !matches!(key, Key::Cache(at, _) if *at == level));
            }
            (_, None) => drop(fields.remove(&key)),
        }
        self.fields = Machine::new("", fields)?.fields;
        Ok(())
    }

    /// Every field that is known or that its kind of machine may have, in the order in which they
    /// are shown.
    pub fn fields(&self) -> impl Iterator<Item = (Key, Option<&Field>)> {
        let fields = Key::all(self.levels()).map(|key| (key, self.get(key)));
        fields.filter(|(key, field)| field.is_some() || key.is_expected(self.is_gpu()))
    }

    /// Whether any of its rates is an emulator's, and so says nothing about real hardware.
    pub fn is_emulated(&self) -> bool {
        self.fields.values().any(|field| field.source == crate::Source::Emulated)
    }

    /// The number of levels of cache.
    pub fn levels(&self) -> usize {
        (0..MAX_CACHES).take_while(|at| self.get(Key::Cache(*at, CacheKey::Size)).is_some()).count()
    }

    /// M_cap · (1 − R): the bytes that a program can have. An unknown reservation takes nothing.
    pub fn usable_memory(&self) -> Option<i64> {
        let capacity = self.whole(Key::Capacity)?;
        let reserved = capacity as f64 * self.number(Key::Reservation).unwrap_or(0.0);
        Some((capacity - reserved.round() as i64).max(0))
    }

    /// What a derivation may read. Where a cache's ways, line or sharing is unknown, it is that of
    /// the level before. What a GPU need not give is as on common ones.
    pub fn shape(&self) -> Shape {
        let required = |key| self.whole(key).expect("a machine has its required fields");
        let mut cache = Cache { size: 0, ways: 4, line: 128, shared_by: 1 };
        let caches = (0..self.levels()).map(|level| {
            let field = |key| self.whole(Key::Cache(level, key));
            cache = Cache {
                size: required(Key::Cache(level, CacheKey::Size)),
                ways: field(CacheKey::Ways).unwrap_or(cache.ways),
                line: field(CacheKey::Line).unwrap_or(cache.line),
                shared_by: field(CacheKey::SharedBy).unwrap_or(cache.shared_by),
            };
            Cache { ways: cache.ways.min(cache.size / cache.line), ..cache }
        });
        Shape {
            cores: required(Key::Cores),
            vector_bytes: required(Key::VectorWidth),
            registers: required(Key::Registers),
            fma_latency: self.whole(Key::FmaLatency).unwrap_or(4),
            fma_ports: self.whole(Key::FmaPorts).unwrap_or(1),
            page_bytes: self.whole(Key::Page).unwrap_or(2 << 20),
            caches: caches.collect(),
        }
    }

    /// The first fault, with the field that has it.
    pub(crate) fn check(&self) -> Result<(), (Key, String)> {
        let mut required = Key::REQUIRED.into_iter().filter(|key| key.is_required(self.is_gpu()));
        if let Some(key) = required.find(|key| self.get(*key).is_none()) {
            return Err((key, format!("{} must be known", key.path())));
        }
        let levels = self.levels();
        for (key, field) in &self.fields {
            key.check(&field.value).map_err(|fault| (*key, fault))?;
            if matches!(key, Key::Cache(level, _) if *level >= levels) {
                let size = Key::Cache(levels, CacheKey::Size);
                return Err((*key, format!("{} needs {}", key.path(), size.path())));
            }
        }
        PortSets::parse(self.list(Key::Ports)).map_err(|fault| (Key::Ports, fault))?;
        match self.shape().caches.iter().position(|cache| cache.size < cache.line) {
            Some(level) => {
                let size = Key::Cache(level, CacheKey::Size);
                Err((size, format!("{} is less than one line of that cache", size.path())))
            }
            None => Ok(()),
        }
    }
}
