//! The folders for machines and for compiled kernels.

use std::env;
use std::ffi::OsString;
use std::path::{self, PathBuf};

/// Where what users write is kept: `RHOCAST_HOME`, or else `rhocast` in the platform's data folder.
/// It may not exist yet.
pub fn home() -> PathBuf {
    choose(env::var_os("RHOCAST_HOME"), dirs::data_dir())
}

/// Where what can be made again is kept: `RHOCAST_HOME`, or else `rhocast` in the platform's cache
/// folder. It may not exist yet.
pub fn cache_home() -> PathBuf {
    choose(env::var_os("RHOCAST_HOME"), dirs::cache_dir())
}

fn choose(variable: Option<OsString>, platform: Option<PathBuf>) -> PathBuf {
    let folder = match (variable.filter(|name| !name.is_empty()), platform) {
        (Some(name), _) => name.into(),
        (None, Some(platform)) => platform.join("rhocast"),
        (None, None) => env::temp_dir().join(format!("rhocast-{}", user())),
    };
    path::absolute(&folder).unwrap_or(folder)
}

/// The user that owns the files which this process creates.
pub(crate) fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_wins_unless_it_is_empty() {
        let caches = || Some(PathBuf::from("/caches"));
        assert_eq!(choose(Some("/mine".into()), caches()), PathBuf::from("/mine"));
        assert_eq!(choose(Some("".into()), caches()), PathBuf::from("/caches/rhocast"));
        assert_eq!(choose(None, caches()), PathBuf::from("/caches/rhocast"));
        assert!(choose(None, None).starts_with(env::temp_dir()));
    }
}
