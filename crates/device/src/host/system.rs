//! The files in which Linux describes a machine. Where they are missing, every answer is `None`.

use std::path::{Path, PathBuf};

/// A file tree with `/proc` and `/sys` in it: the real one, or one that a test built.
pub(super) struct System(PathBuf);

impl System {
    pub(super) fn real() -> System {
        System(PathBuf::from("/"))
    }

    pub(super) fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        let path = path.as_ref();
        let bytes = std::fs::read(self.0.join(path.strip_prefix("/").unwrap_or(path))).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    /// A file that holds one number. `max` and `-1`, which mean no limit, are none.
    pub(super) fn number(&self, path: impl AsRef<Path>) -> Option<u64> {
        self.read(path)?.parse().ok()
    }

    /// A file that lists processors, such as `0-3,8`.
    pub(super) fn list(&self, path: impl AsRef<Path>) -> Option<Vec<usize>> {
        processors(&self.read(path)?)
    }
}

/// The processors of a list such as `0-3,8`.
pub(super) fn processors(list: &str) -> Option<Vec<usize>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(usize::from(first.parse::<u16>().ok()?)..=last.parse::<u16>().ok()?.into())
    };
    let ranges: Option<Vec<_>> = list.split(',').map(range).collect();
    Some(ranges?.into_iter().flatten().collect())
}

/// The number after `name` in a table such as `/proc/meminfo` or `memory.stat`.
pub(super) fn entry(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

#[cfg(test)]
pub(super) fn fake<P: AsRef<str>, T: AsRef<str>>(
    files: impl IntoIterator<Item = (P, T)>,
) -> (System, tempfile::TempDir) {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path.as_ref());
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{}\n", text.as_ref())).unwrap();
    }
    (System(root.path().to_owned()), root)
}
