//! The preprocessing tokens of C and its kin: lines are spliced first, and then comments go.

use std::path::Path;
use std::rc::Rc;

/// Tokens that are searched for a closing bracket, so that many open ones cost little.
pub const LONGEST_GROUP: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub text: Rc<str>,
    pub line: u32,
    /// Whether it is the first of a logical line.
    pub first: bool,
    /// Whether white space comes before it.
    pub spaced: bool,
    /// The macro in whose body it is written, if an expansion made it.
    pub origin: Option<Rc<Origin>>,
    /// The tokens that `#` made this string of.
    pub quoted: Option<Rc<Vec<Token>>>,
}

/// The definition of a macro.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub name: Rc<str>,
    /// The header, unless it is in the source itself.
    pub file: Option<Rc<Path>>,
    pub line: u32,
    /// The condition around it, if that is not known.
    pub guard: Option<Rc<str>>,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        &*self.text == text
    }

    pub fn is_name(&self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && !self.text.ends_with('"')
    }

    /// The tokens of the pragma in a string literal, each from where it is written.
    pub fn pragma(&self) -> Vec<Token> {
        let mut pragma = tokens(&self.string().unwrap_or_default(), self.line);
        for (at, token) in pragma.iter_mut().enumerate() {
            let before = self.quoted.as_ref().and_then(|quoted| quoted.get(at));
            token.origin = before.unwrap_or(self).origin.clone();
        }
        pragma
    }

    /// What a string literal holds, as `_Pragma` reads it.
    pub fn string(&self) -> Option<String> {
        let (_, inner) = self.text.strip_suffix('"')?.split_once('"')?;
        Some(inner.replace("\\\"", "\"").replace("\\\\", "\\"))
    }
}

/// The text without backslashes before the ends of lines, and the offsets at which its lines start.
fn splice(source: &str) -> (String, Vec<usize>) {
    let (mut text, mut starts) = (String::new(), Vec::new());
    for line in source.split_inclusive('\n') {
        starts.push(text.len());
        // GCC and Clang allow blanks after the backslash.
        text += line.trim_end().strip_suffix('\\').unwrap_or(line);
    }
    (text, starts)
}

/// The tokens of a text whose first line has the number `line`. Each comment goes to `comment`.
pub fn lex(source: &str, line: u32, mut comment: impl FnMut(&str, u32)) -> Vec<Token> {
    let (text, starts) = splice(source);
    let (mut tokens, mut at, mut row) = (Vec::new(), 0, 0);
    let (mut first, mut spaced) = (true, false);
    while at < text.len() {
        while starts.get(row + 1).is_some_and(|start| *start <= at) {
            row += 1;
        }
        let (rest, line) = (&text[at..], line + row as u32);
        let piece = &rest[..length(rest)];
        at += piece.len();
        if piece.starts_with("//") || piece.starts_with("/*") {
            comment(piece, line);
        } else if !piece.starts_with(char::is_whitespace) {
            let text = if piece == "%:" { "#" } else { piece };
            tokens.push(Token {
                text: text.into(),
                line,
                first,
                spaced,
                origin: None,
                quoted: None,
            });
            (first, spaced) = (false, false);
            continue;
        }
        (first, spaced) = (first || piece == "\n", true);
    }
    tokens
}

/// Those of one line that has no comment worth keeping.
pub fn tokens(source: &str, line: u32) -> Vec<Token> {
    lex(source, line, |_, _| ())
}

/// That of the token, comment or white space at the start of `rest`.
fn length(rest: &str) -> usize {
    let bytes = rest.as_bytes();
    let span = |from: usize, goes_on: fn(u8) -> bool| {
        from + bytes[from..].iter().take_while(|b| goes_on(**b)).count()
    };
    let word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    match bytes {
        [b' ' | b'\t', ..] => span(0, |byte| byte == b' ' || byte == b'\t'),
        [b'/', b'/', ..] => span(0, |byte| byte != b'\n'),
        [b'/', b'*', ..] => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
        [b'"' | b'\'', ..] => quoted(bytes),
        [b'0'..=b'9', ..] => span(0, |byte| byte.is_ascii_alphanumeric() || b"_.'".contains(&byte)),
        [byte, ..] if word(*byte) => {
            let end = span(0, word);
            let raw = matches!(&rest[..end], "R" | "LR" | "uR" | "UR" | "u8R");
            raw.then(|| raw_string(&rest[end..])).flatten().map_or(end, |length| end + length)
        }
        [b'#', b'#', ..] | [b'%' | b':', b':', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => 2,
        [b'=' | b'!' | b'<' | b'>', b'=', ..] | [b'<', b'<', ..] | [b'>', b'>', ..] => 2,
        [b'.', b'.', b'.', ..] => 3,
        _ => rest.chars().next().map_or(0, char::len_utf8),
    }
}

/// A quote that is not closed on its line, as in the prose of an `#if 0`, stands alone.
fn quoted(bytes: &[u8]) -> usize {
    /// No character constant is longer, so that a line of apostrophes is not read over and over.
    const LONGEST_CHARACTER: usize = 16;
    let mut at = 1;
    while at < bytes.len() && bytes[at] != b'\n' && (bytes[0] == b'"' || at < LONGEST_CHARACTER) {
        if bytes[at] == bytes[0] {
            return at + 1;
        }
        at += 1 + usize::from(bytes[at] == b'\\');
    }
    if bytes[0] == b'"' { at.min(bytes.len()) } else { 1 }
}

fn raw_string(rest: &str) -> Option<usize> {
    /// The standard's limit on the delimiter.
    const LONGEST_DELIMITER: usize = 16;
    let open = rest
        .strip_prefix('"')?
        .bytes()
        .take(LONGEST_DELIMITER + 1)
        .position(|byte| byte == b'(')?;
    let close = format!("){}\"", &rest[1..=open]);
    Some(rest.find(&close).map_or(rest.len(), |end| end + close.len()))
}

/// As they were written, but for comments and the amount of space.
pub fn spell(tokens: &[Token]) -> String {
    let mut text = String::new();
    for token in tokens {
        text += if token.spaced && !text.is_empty() { " " } else { "" };
        text += &token.text;
    }
    text
}

/// What is inside the brackets that open `tokens`, and what follows them.
pub fn group(tokens: &[Token]) -> Option<(&[Token], &[Token])> {
    let mut depth = 0;
    let closes = |token: &Token| {
        depth += nesting(token);
        depth <= 0
    };
    let end = tokens.iter().take(LONGEST_GROUP).position(closes).filter(|end| *end > 0)?;
    Some((&tokens[1..end], &tokens[end + 1..]))
}

/// The arguments in the parentheses that open `tokens`, and what follows them.
pub fn arguments(tokens: &[Token]) -> Option<(&[Token], &[Token])> {
    tokens.first().filter(|first| first.is("(")).and_then(|_| group(tokens))
}

pub fn nesting(token: &Token) -> i32 {
    match &*token.text {
        "(" | "[" => 1,
        ")" | "]" => -1,
        _ => 0,
    }
}

/// The parts between each `mark` that is outside brackets.
pub fn split<'a>(tokens: &'a [Token], mark: &str) -> Vec<&'a [Token]> {
    let mut depth = 0;
    let cuts = |token: &Token| {
        depth += nesting(token);
        depth == 0 && token.is(mark)
    };
    tokens.split(cuts).collect()
}
