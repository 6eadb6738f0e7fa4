//! The code of a kernel, for each set of types, shapes and strides of its arguments.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rhocast_core::memo::{Key, Table};
use rhocast_core::{Compiled, Result};

/// Plans that are found with no lock. A solver has a few for each kernel: its interior, its edges, and
/// inside a parallel region and outside.
const FIRST: usize = 16;

pub struct Plans {
    /// Never replaced, so that the threads of a region write no shared memory to find one.
    first: [OnceLock<(Box<[usize]>, Compiled)>; FIRST],
    /// The later ones. Its lock is held while any plan is made, so that threads do not all make the same.
    rest: Mutex<Table<Compiled>>,
}

impl Plans {
    pub fn new() -> Plans {
        Plans { first: Default::default(), rest: Mutex::new(Table::EMPTY) }
    }

    /// Gives `work` the code for `key`, which `make` supplies the first time.
    pub fn with(
        &self,
        key: &Key,
        make: impl FnOnce() -> Result<Compiled>,
        work: impl FnOnce(&Compiled) -> Result<()>,
    ) -> Result<()> {
        if let Some(compiled) = self.among_first(key) {
            return work(compiled);
        }
        let mut rest = self.rest.lock().unwrap_or_else(PoisonError::into_inner);
        let later;
        let compiled = if let Some(compiled) = self.among_first(key) {
            compiled
        } else if let Some(free) = self.first.iter().find(|place| place.get().is_none()) {
            let made = make()?;
            &free.get_or_init(|| (key.words().into(), made)).1
        } else if let Some(found) = rest.find(key) {
            later = found;
            &later
        } else {
            later = Arc::new(make()?);
            rest.insert(key, later.clone());
            &later
        };
        drop(rest);
        work(compiled)
    }

    fn among_first(&self, key: &Key) -> Option<&Compiled> {
        let mut kept = self.first.iter().map_while(OnceLock::get);
        kept.find(|(words, _)| **words == *key.words()).map(|(_, compiled)| compiled)
    }
}
