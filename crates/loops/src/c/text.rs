//! Takes out of a text of C what the parser should not see.

use std::collections::BTreeSet;

use crate::form::Row;
use crate::source::Line;

/// The words of a `typedef` that are not the name which it declares.
const KEYWORDS: &str = "typedef struct union enum const volatile signed unsigned void char short int long float double \
    __attribute__ __extension__";

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
}

/// Of the system's headers, only the `typedef`s that the user's text needs are kept. The rest has
/// extensions that no parser knows all of.
pub fn keep_needed_types(lines: &mut [Line]) {
    let types = take_types(lines);
    let mut needed: BTreeSet<String> =
        lines.iter().flat_map(|line| words(&line.text)).map(String::from).collect();
    for (row, text) in types.into_iter().rev() {
        let declarators = text.rsplit('}').next().unwrap_or_default();
        let mut names =
            words(declarators).filter(|word| !KEYWORDS.split(' ').any(|it| it == *word));
        // The first name of `typedef old new` is not declared here.
        let has_base = !text.contains('}')
            && words(&text).nth(1).is_some_and(|it| !KEYWORDS.split(' ').any(|own| own == it));
        if names.by_ref().skip(has_base.into()).any(|name| needed.contains(name)) {
            needed.extend(words(&text).map(String::from));
            lines[row].text.insert_str(0, &text);
        }
    }
}

/// Empties the lines of the system's headers, and gives each `typedef` in them with its place.
fn take_types(lines: &mut [Line]) -> Vec<(Row, String)> {
    let (mut types, mut declaration, mut depth) = (Vec::new(), String::new(), 0);
    for (row, line) in lines.iter_mut().enumerate().filter(|(_, line)| line.is_system) {
        let text = std::mem::take(&mut line.text);
        for piece in
            text.split_inclusive([';', '{', '}']).filter(|_| !text.trim_start().starts_with('#'))
        {
            declaration.extend([piece, " "]);
            depth += i64::from(piece.ends_with('{')) - i64::from(piece.ends_with('}'));
            let is_type = words(&declaration).take(2).any(|word| word == "typedef");
            if depth <= 0 && (piece.ends_with(';') || (piece.ends_with('}') && !is_type)) {
                let whole = std::mem::take(&mut declaration);
                types.extend(is_type.then_some((row, whole)));
            }
        }
    }
    types
}

/// A file with no directives has not been through the preprocessor, and so still has its comments.
pub fn without_comments(text: &str) -> String {
    let (mut done, mut rest) = (String::new(), text);
    while let Some(at) = rest.find(['/', '"', '\'']) {
        done += &rest[..at];
        rest = &rest[at..];
        let (length, is_comment) = match rest.as_bytes() {
            [b'/', b'/', ..] => (rest.find('\n'), true),
            [b'/', b'*', ..] => (rest[2..].find("*/").map(|end| end + 4), true),
            [b'/', ..] => (Some(1), false),
            bytes => {
                let mut is_escaped = true;
                let closes = |byte: &u8| {
                    let closes = !is_escaped && [bytes[0], b'\n'].contains(byte);
                    is_escaped = !is_escaped && *byte == b'\\';
                    closes
                };
                (bytes.iter().position(closes).map(|end| end + 1), false)
            }
        };
        let (piece, after) = rest.split_at(length.unwrap_or(rest.len()));
        done += &if is_comment {
            format!(" {}", "\n".repeat(piece.matches('\n').count()))
        } else {
            piece.into()
        };
        rest = after;
    }
    done + rest
}
