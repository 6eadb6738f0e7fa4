//! SHA-256 of what takes part in a comparison, before and after it.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use rhocast_core::backend::Object;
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
    /// `None` for machine code of our own, whose pages cannot be written.
    #[serde(skip)]
    path: Option<PathBuf>,
    /// `None` where it could not be read.
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Hashed {
    pub fn new(side: &'static str, kind: &'static str, path: PathBuf) -> Hashed {
        let before = File::open(&path).and_then(sha256).ok();
        Hashed {
            side,
            kind,
            file: path.display().to_string(),
            path: Some(path),
            before,
            after: None,
        }
    }

    /// The code that a side runs on the host.
    pub fn binary(side: &'static str, object: Object) -> Hashed {
        match object {
            Object::Shared(path) => Hashed::new(side, "binary", path.into()),
            Object::Own(program) => {
                let (file, hash) = ("machine code in memory".into(), sha256(program.bytes()).ok());
                Hashed { side, kind: "binary", file, path: None, before: hash.clone(), after: hash }
            }
        }
    }

    pub fn again(&mut self) {
        if let Some(path) = &self.path {
            self.after = File::open(path).and_then(sha256).ok();
        }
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
