//! Compiled code, loaded into this process.

use std::ffi::{c_char, c_void};
use std::path::{Path, PathBuf};
use std::time::Duration;

use libloading::os::unix;
use tempfile::TempDir;

use crate::Error;

/// `void f(int32_t phase, int32_t worker, void *const *arrays, const int64_t *integers, char *scratch)`
pub type Entry = unsafe extern "C" fn(i32, i32, *const *mut c_void, *const i64, *mut c_char);

/// A loaded shared object. [`Cache::load`](crate::Cache::load) makes one.
#[derive(Debug)]
pub struct Library {
    handle: unix::Library,
    pub(crate) path: PathBuf,
    pub(crate) compile_time: Option<Duration>,
    pub(crate) warning: Option<String>,
    /// The folder of an object that is not in the cache, which lasts as long as this does.
    pub(crate) folder: Option<TempDir>,
}

impl Library {
    /// Binds every symbol now, so that a missing one is an error here and not a crash in a call.
    pub(crate) fn open(path: &Path) -> Result<Library, Error> {
        // SAFETY: this user's compiler made the file from rhocast's own C, which has no initializers.
        let opened = unsafe { unix::Library::open(Some(path), unix::RTLD_NOW | unix::RTLD_LOCAL) };
        let handle = opened.map_err(|cause| load_error(path, cause))?;
        Ok(Library { handle, path: path.into(), compile_time: None, warning: None, folder: None })
    }

    /// The shared object. Its source lies beside it, with the extension `.c`.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// How long the compiler took, or `None` if the code came from the cache.
    pub fn compile_time(&self) -> Option<Duration> {
        self.compile_time
    }

    /// Why the code could not be kept in the cache, in words for the user.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// The function `name`, which is valid for as long as `self` is.
    pub(crate) fn entry(&self, name: &str) -> Result<Entry, Error> {
        // SAFETY: every function that rhocast's C exports has the type `Entry`.
        let symbol = unsafe { self.handle.get::<Entry>(name.as_bytes()) };
        symbol.map(|entry| *entry).map_err(|cause| load_error(&self.path, cause))
    }
}

fn load_error(path: &Path, cause: libloading::Error) -> Error {
    Error::Load { path: path.into(), cause: cause.to_string() }
}
