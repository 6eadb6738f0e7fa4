//! The file of a finished share: a line of JSON, the elements of its arrays, and a SHA-256 of both.

use std::io::{self, BufRead, BufReader, Read};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const FORMAT: &str = "rhocast share";
const VERSION: u64 = 1;
/// No header is longer than this.
const HEADER_BYTES: u64 = 1 << 20;
const CHECKSUM_BYTES: u64 = 32;
const BUFFER_BYTES: usize = 1 << 18;

/// What a worker says of its share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The id of the plan.
    pub plan: String,
    /// The first step of the share.
    pub start: i64,
    /// Its steps.
    pub count: i64,
    /// The name and the bytes of each array that follows. Elements are row-major and little-endian.
    pub arrays: Vec<(String, u64)>,
    /// What it ran on, in words.
    pub ran_on: String,
    /// The measured time of one call, if there is proof that the device made it.
    pub time_s: Option<f64>,
    /// Whether that is the median of warm calls. A long share is run once, and that call is timed.
    pub is_warm: bool,
    /// The measured energy of one call.
    pub energy_j: Option<f64>,
    /// Where and when it ran, if the worker says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metered: Option<Metered>,
    /// `true` if the worker found its elements right, by a check that could have failed.
    #[serde(default)]
    pub verified: Option<bool>,
    /// What the worker warned of.
    pub warnings: Vec<String>,
}

/// A worker's time on a power sensor, which tells who else's draw is in its energy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metered {
    /// A name that all workers on one host's processor, or on one GPU, have in common.
    pub sensor: String,
    /// When its first call began, in seconds since 1970 by the host's clock.
    pub start_s: f64,
    /// When it had made its last.
    pub end_s: f64,
}

/// Why a file gives no record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is certainly not what a worker wrote, for this reason.
    Damaged(String),
    /// Reading it failed, for this reason. It may be sound.
    Unreadable(String),
    /// It has this later version of the format. It may be sound.
    Newer(u64),
}

#[derive(Serialize, Deserialize)]
struct Header<R> {
    format: String,
    version: u64,
    #[serde(flatten)]
    record: R,
}

impl Record {
    /// What stands before and after `arrays` in the file.
    pub fn frame(&self, arrays: &[&[u8]]) -> (Vec<u8>, Vec<u8>) {
        let header = Header { format: FORMAT.into(), version: VERSION, record: self };
        let mut line = serde_json::to_vec(&header).expect("every key is a string");
        line.push(b'\n');
        let hash = arrays.iter().fold(Sha256::new_with_prefix(&line), Sha256::chain_update);
        (line, hash.finalize().to_vec())
    }

    /// Reads a whole file through, and gives its record and the offset of its first array.
    pub fn verify(file: impl Read) -> Result<(Record, u64), Fault> {
        let (mut file, mut line) = (BufReader::with_capacity(BUFFER_BYTES, file), Vec::new());
        let unreadable = |error: io::Error| Fault::Unreadable(error.to_string());
        let damaged = |why: &str| Err(Fault::Damaged(why.into()));
        (&mut file).take(HEADER_BYTES).read_until(b'\n', &mut line).map_err(unreadable)?;
        // Another version may have any other fields.
        let heading = serde_json::from_slice::<Header<IgnoredAny>>(&line).ok();
        let version = heading.filter(|own| own.format == FORMAT).map(|own| own.version);
        let record: Record = match (version, serde_json::from_slice(&line)) {
            (Some(VERSION), Ok(record)) => record,
            (Some(version), _) if version > VERSION => return Err(Fault::Newer(version)),
            _ => return damaged("its header cannot be read"),
        };
        let bytes = record.arrays.iter().fold(0u64, |sum, (_, bytes)| sum.saturating_add(*bytes));
        let (mut hash, mut checksum) = (Sha256::new_with_prefix(&line), Vec::new());
        io::copy(&mut (&mut file).take(bytes), &mut hash).map_err(unreadable)?;
        file.take(CHECKSUM_BYTES + 1).read_to_end(&mut checksum).map_err(unreadable)?;
        match checksum {
            _ if (checksum.len() as u64) < CHECKSUM_BYTES => damaged("it is cut short"),
            _ if checksum[..] != hash.finalize()[..] => damaged("its checksum is wrong"),
            _ => Ok((record, line.len() as u64)),
        }
    }
}
