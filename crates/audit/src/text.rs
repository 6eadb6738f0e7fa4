//! Text that remembers where each of its pieces was written, and can stand for what is not known.

use std::borrow::Borrow;
use std::ops::{Deref, Range};

/// A line of a file, which the ledger has numbered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub file: u32,
    pub line: u32,
}

/// A flag keeps its place through variables and quotes, so that a finding points at what to change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Text {
    string: String,
    first: Place,
    /// The offsets from which other places hold, in order.
    later: Vec<(usize, Place)>,
}

impl Deref for Text {
    type Target = str;
    fn deref(&self) -> &str {
        &self.string
    }
}

impl Text {
    pub fn new(string: impl Into<String>, place: Place) -> Text {
        Text { string: string.into(), first: place, later: Vec::new() }
    }

    pub fn of_file(content: &str, file: u32) -> Text {
        let starts = content.match_indices('\n').map(|(at, _)| at + 1);
        let later = starts.zip((2..).map(|line| Place { file, line })).collect();
        Text { string: content.into(), first: Place { file, line: 1 }, later }
    }

    /// A value that is not known, such as that of `$CFLAGS`.
    pub fn unknown(written: &str, place: Place) -> Text {
        Text::new(hide(written), place)
    }

    /// Other text, in the same place.
    pub fn replaced(&self, string: impl Into<String>) -> Text {
        Text::new(string, self.first)
    }

    /// The name of a finding on something that this program's command is missing.
    pub fn without(&self, what: &str) -> Text {
        self.replaced(format!("{} without {what}", base_name(self)))
    }

    pub fn place(&self) -> Place {
        self.first
    }

    pub fn place_at(&self, offset: usize) -> Place {
        match self.later.partition_point(|(start, _)| *start <= offset) {
            0 => self.first,
            after => self.later[after - 1].1,
        }
    }

    /// Adds to the last piece.
    pub fn push_str(&mut self, string: &str) {
        self.string += string;
    }

    pub fn push(&mut self, other: &Text) {
        self.push_part(other, 0..other.len());
    }

    pub fn push_part(&mut self, other: &Text, range: Range<usize>) {
        let (offset, from) = (self.len(), other.later.partition_point(|m| m.0 <= range.start));
        let place = if from == 0 { other.first } else { other.later[from - 1].1 };
        if place == Place::default() {
            // Text from nowhere goes with what is before it.
        } else if offset == 0 {
            self.first = place;
        } else if !range.is_empty() && self.later.last().map_or(self.first, |m| m.1) != place {
            self.later.push((offset, place));
        }
        let inside = other.later[from..].iter().take_while(|(start, _)| *start < range.end);
        self.later.extend(inside.map(|(start, place)| (start - range.start + offset, *place)));
        self.string += &other[range];
    }

    pub fn slice(&self, range: Range<usize>) -> Text {
        let mut slice = Text::default();
        slice.push_part(self, range);
        slice
    }

    /// `part`, which is a slice of this text, with its places.
    pub fn part(&self, part: &str) -> Text {
        let start = part.as_ptr() as usize - self.as_ptr() as usize;
        self.slice(start..start + part.len())
    }

    pub fn trimmed(&self) -> Text {
        self.part(self.trim())
    }

    pub fn words(&self) -> impl Iterator<Item = Text> {
        self.split_ascii_whitespace().map(|word| self.part(word))
    }

    /// With a space between each two.
    pub fn join(words: impl IntoIterator<Item = impl Borrow<Text>>) -> Text {
        let mut joined = Text::default();
        for word in words {
            if !joined.is_empty() {
                joined.push_str(" ");
            }
            joined.push(word.borrow());
        }
        joined
    }
}

/// What is not known is kept as it was written, but moved to these 128 characters of private use.
/// No reader takes them for syntax, so they pass through quoting and splitting whole.
const HIDDEN: u32 = 0xF700;

/// Characters that are kept of what is not known: enough to recognize it.
const HIDDEN_LENGTH: usize = 60;

pub fn hide(written: &str) -> String {
    let code = |c: char| if c.is_ascii_graphic() { c as u32 } else { b' '.into() };
    let moved = |c| if is_hidden(c) { Some(c) } else { char::from_u32(HIDDEN + code(c)) };
    written.chars().take(HIDDEN_LENGTH).filter_map(moved).collect()
}

pub fn is_hidden(c: char) -> bool {
    (HIDDEN..HIDDEN + 128).contains(&(c as u32))
}

pub fn is_known(text: &str) -> bool {
    text.is_ascii() || !text.contains(is_hidden)
}

/// For people: what is not known as it was written, and a space for each control character.
pub fn shown(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let plain = |c| if is_hidden(c) { char::from((c as u32 - HIDDEN) as u8) } else { c };
    text.chars().map(plain).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// Whether a word is in a list that spaces separate.
pub fn among(list: &str, word: &str) -> bool {
    // Most words are not, and the search for a substring tells that many times faster.
    list.contains(word)
        && list.as_bytes().split(|byte| *byte == b' ').any(|item| item == word.as_bytes())
}

/// The offset of the bracket that closes the one with which `text` starts.
pub fn closing(text: &str, open: u8, close: u8) -> Option<usize> {
    let mut depth = 0;
    text.bytes().position(|byte| {
        depth += i32::from(byte == open) - i32::from(byte == close);
        depth == 0
    })
}

/// A path without its folders.
pub fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// `$DIR/flags.mk` as `flags.mk`: a folder that is not known is most often that of the file which names it.
pub fn without_unknown_folder(path: &str) -> &str {
    let rest = path.rsplit(is_hidden).next().filter(|_| path.starts_with(is_hidden));
    rest.map_or(path, |rest| rest.trim_start_matches('/'))
}
