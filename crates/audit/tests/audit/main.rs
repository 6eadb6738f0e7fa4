//! The audit, through its two entries.

mod cases;
mod damage;
mod folders;
mod report;
mod table;

use std::fs;
use std::path::Path;

use rhocast_audit::{Options, Report, audit};

/// Writes files, with any folders that their names have.
fn write(folder: &Path, files: &[(&str, impl AsRef<[u8]>)]) {
    for (name, content) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

/// Audits a folder that holds only these files.
fn audit_files(files: &[(&str, impl AsRef<[u8]>)], options: Options) -> Report {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), files);
    audit(&[folder.path()], options).unwrap()
}
