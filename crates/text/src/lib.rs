//! Text, tables and numbers: read as people and their tools save them, and written for people.
//! Every reader of a user's file starts here, and nothing here knows what a file is about.

pub mod cell;
pub mod csv;
mod layout;
mod number;
mod words;

use std::io::{self, Read};

pub use layout::*;
pub use number::{Notation, NumberError, split_unit};
pub use words::*;

/// The text of UTF-8, or of UTF-16 with a byte order mark, without that mark and with `\n` for each
/// line end. A byte that is no character becomes U+FFFD, which does no harm in a comment.
pub fn decode(bytes: impl AsRef<[u8]>) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes.as_ref());
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() }
}

/// The first `most` bytes of a file, or all of a shorter one.
pub fn read_start(path: &std::path::Path, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(most).read_to_end(&mut bytes).map(|_| bytes)
}

/// The two sides of `NAME=…`.
pub fn split_name(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    word.split_once('=').filter(|(name, _)| is_name(name))
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn every_way_to_save_a_text_reads_alike() {
        let saved = "\u{feff}5 µs\r\nb\rc\n";
        let wide = |unit: fn(u16) -> [u8; 2]| Vec::from_iter(saved.encode_utf16().flat_map(unit));
        for bytes in [saved.into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
            assert_eq!(decode(bytes), "5 µs\nb\nc\n");
        }
        assert_eq!(decode(b"50 \xb0C"), "50 \u{fffd}C");
    }
}
