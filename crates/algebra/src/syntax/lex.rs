//! Text to tokens.

use super::Number;
use crate::error::{Error, Result, Span};
use crate::limits;

/// Longest first, so that `..=` is not read as `..`.
const SYMBOLS: [&str; 34] = [
    "..=", "..", "->", "+=", "-=", "*=", "/=", "//", "<<", ">>", "&", "|", "^", "<=", ">=", "==",
    "!=", "<", ">", "=", "+", "-", "*", "/", "%", ",", ":", "(", ")", "[", "]", "{", "}", "\n",
];
const SUFFIXES: [(&str, i64); 5] =
    [("", 1), ("Ki", 1 << 10), ("Mi", 1 << 20), ("Gi", 1 << 30), ("Ti", 1 << 40)];

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    pub span: Span,
    /// For a `(`: whether a `:` stands directly inside it. This tells `max(i, j: …)` from `max(a, b)`.
    pub has_colon: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Class {
    Word,
    Number(Number),
    /// One of [`SYMBOLS`]. A line end is a symbol only outside `(` and `[`.
    Symbol,
    End,
}

/// The tokens of `text`, with balanced brackets, and [`Class::End`] last.
pub(super) fn tokens(text: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    let mut at = 0;
    while let Some(first) = text[at..].chars().next() {
        if first == '#' {
            at += text[at..].find('\n').unwrap_or(text.len() - at);
        } else if first.is_whitespace() && (first != '\n' || !open.is_empty()) {
            at += first.len_utf8();
        } else {
            let token = token(text, at, first)?;
            at = token.span.end;
            track_brackets(&mut tokens, &mut open, token)?;
            tokens.push(token);
        }
    }
    if let Some(last) = open.last() {
        return Err(unclosed(&tokens[*last]));
    }
    let end = tokens.iter().rfind(|token| token.text != "\n").map_or(0, |token| token.span.end);
    let span = Span { start: end, end };
    tokens.push(Token { class: Class::End, text: "", span, has_colon: false });
    Ok(tokens)
}

fn track_brackets(tokens: &mut [Token], open: &mut Vec<usize>, token: Token) -> Result<()> {
    match (token.text, open.last().map(|at| &mut tokens[*at])) {
        ("(" | "[", _) if open.len() == limits::NESTING => return Err(too_deep(token.span)),
        ("(" | "[", _) => open.push(tokens.len()),
        (":", Some(opener)) => opener.has_colon = true,
        (")", Some(Token { text: "(", .. })) | ("]", Some(Token { text: "[", .. })) => {
            open.pop();
        }
        (")" | "]" | "{" | "}", Some(opener)) => return Err(unclosed(opener)),
        (")" | "]", None) => {
            return Err(Error::at(token.span, format!("this `{}` closes nothing", token.text))
                .with_hint("remove it, or add the bracket that it should close"));
        }
        _ => {}
    }
    Ok(())
}

pub(super) fn too_deep(span: Span) -> Error {
    Error::at(span, format!("nesting is deeper than the limit of {} levels", limits::NESTING))
        .with_hint("name an inner part with `let`")
}

fn unclosed(opener: &Token) -> Error {
    let closer = if opener.text == "(" { ')' } else { ']' };
    Error::at(opener.span, format!("this `{}` is never closed", opener.text))
        .with_hint(format!("add the missing `{closer}`"))
}

fn token(text: &str, start: usize, first: char) -> Result<Token<'_>> {
    let rest = &text[start..];
    let span = |length: usize| Span { start, end: start + length };
    let digit_at = |at: usize| rest.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let (class, length) = if digit_at(0) || (first == '.' && digit_at(1)) {
        let (number, length) = number(rest);
        (Class::Number(number.map_err(|error| error.or_at(span(length)))?), length)
    } else if is_word(first) {
        (Class::Word, word_length(rest))
    } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        (Class::Symbol, symbol.len())
    } else {
        return Err(stray(first).or_at(span(first.len_utf8())));
    };
    if length > limits::NAME_LENGTH && class == Class::Word {
        let message = format!("a name is longer than the limit of {} letters", limits::NAME_LENGTH);
        return Err(Error::at(span(length), message).with_hint("shorten it"));
    }
    Ok(Token { class, text: &rest[..length], span: span(length), has_colon: false })
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_word(c)).unwrap_or(text.len())
}

/// The number that `text` starts with, and its length.
fn number(text: &str) -> (Result<Number>, usize) {
    if let Some(bits) = text[..word_length(text)]
        .strip_prefix("0x")
        .and_then(|digits| u64::from_str_radix(&digits.replace('_', ""), 16).ok())
    {
        return (
            Ok(Number { value: bits.cast_signed() as f64, integer: Some(bits.cast_signed()) }),
            word_length(text),
        );
    }
    let digits = |from: usize| {
        from + text[from..].bytes().take_while(|c| c.is_ascii_digit() || *c == b'_').count()
    };
    let mut end = digits(0);
    let fraction = text[end..].starts_with('.') && !text[end..].starts_with("..");
    if fraction {
        end = digits(end + 1);
    }
    let marker = match text.as_bytes()[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => 1,
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => 2,
        _ => 0,
    };
    if marker > 0 {
        end = digits(end + marker);
    }
    let length = end + word_length(&text[end..]);
    let literal = text[..end].replace('_', "");
    let scale = SUFFIXES.iter().find(|(suffix, _)| *suffix == &text[end..length]);
    let number = match (literal.parse::<f64>(), scale) {
        (Ok(value), Some(&(_, scale))) if (value * scale as f64).is_finite() => {
            let value = value * scale as f64;
            // The cast saturates, and so too large an integer is refused where one is needed.
            let whole = value.fract() == 0.0 && (!fraction || marker > 0 || scale > 1);
            let exact = literal.parse::<i64>().map(|n| n.saturating_mul(scale));
            Ok(Number { value, integer: exact.ok().or(whole.then_some(value as i64)) })
        }
        (Ok(_), Some(_)) => {
            Err(Error::new("this number overflows an f64").with_hint("write `inf` for an infinity"))
        }
        _ if &text[end..length] == "j" => Err(Error::new("this is not a number")
            .with_hint("an imaginary number is written `complex(0, 1)`")),
        _ => Err(Error::new("this is not a number").with_hint(
            "numbers look like `3`, `0.5`, `1e-5` or `4Ki`, and a product needs its `*`",
        )),
    };
    (number, length)
}

fn stray(c: char) -> Error {
    let hint = match c {
        ';' => "write one statement to a line, with no `;`",
        '!' | '~' => {
            "write `not` before a condition, and `x ^ -1` for the complement of an integer"
        }
        '@' => "a product is written `sum(k: A[i,k] * B[k,j])`, or `inner(+, *, A, B)`",
        '\0' => "save the file as UTF-8, not as UTF-16",
        _ if c.is_ascii() => "a comment starts with `#`",
        _ => "outside comments a kernel is ASCII",
    };
    let code = u32::from(c);
    let shown = match c {
        _ if c.is_ascii_graphic() => format!("`{c}`"),
        _ if c.is_control() => format!("U+{code:04X}"),
        _ => format!("`{c}` (U+{code:04X})"),
    };
    Error::new(format!("unexpected character {shown}")).with_hint(hint)
}
