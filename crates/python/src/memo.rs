//! The table of compiled kernels, shared among Python's threads.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
pub use rhocast_core::memo::Key;
use rhocast_core::memo::Table;

/// A bounded map. Its lock is held only while the GIL is, so `fork` never finds it locked.
pub struct Memo<T>(Mutex<Table<T>>);

impl<T> Memo<T> {
    pub const fn new() -> Memo<T> {
        Memo(Mutex::new(Table::EMPTY))
    }

    /// The entry for `key`, which `make` supplies the first time.
    pub fn get(
        &self,
        py: Python<'_>,
        key: &Key,
        make: impl FnOnce() -> PyResult<T>,
    ) -> PyResult<Arc<T>> {
        if let Some(found) = self.lock(py).find(key) {
            return Ok(found);
        }
        let made = Arc::new(make()?);
        self.lock(py).insert(key, made.clone());
        Ok(made)
    }

    /// The entry that was used last.
    pub fn latest(&self, py: Python<'_>) -> Option<Arc<T>> {
        self.lock(py).latest()
    }

    fn lock(&self, _attached: Python<'_>) -> MutexGuard<'_, Table<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
