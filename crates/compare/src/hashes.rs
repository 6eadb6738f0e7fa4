//! SHA-256 of what takes part in a comparison, before and after it.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use serde::Serialize;
use sha2::{Digest, Sha256};

/// One file.
#[derive(Clone, Debug, Serialize)]
pub struct Hashed {
    /// Whose it is: `a` or `b`.
    pub side: &'static str,
    /// `source`, `binary`, or an `argument` of a command.
    pub kind: &'static str,
    pub file: String,
    #[serde(skip)]
    path: PathBuf,
    /// `None` where it could not be read.
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Hashed {
    pub fn new(side: &'static str, kind: &'static str, path: PathBuf) -> Hashed {
        let before = File::open(&path).and_then(sha256).ok();
        Hashed { side, kind, file: path.display().to_string(), path, before, after: None }
    }

    pub fn again(&mut self) {
        self.after = File::open(&self.path).and_then(sha256).ok();
    }

    pub fn has_changed(&self) -> bool {
        self.before != self.after
    }
}

pub fn sha256(mut content: impl Read) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut content, &mut hash)?;
    Ok(format!("{:x}", hash.finalize()))
}
