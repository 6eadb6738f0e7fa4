//! Errors that show their place.

use std::fmt;

use annotate_snippets::{Level, Renderer, Snippet};

/// Characters of a long line that are shown on each side of a fault.
const EXCERPT_MARGIN: usize = 60;

/// Bad input: a kernel's text, an einsum string, or the sizes given for one.
///
/// It displays as plain text: the message, then the place and its line with a caret, then a hint.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq)]
struct Details {
    message: String,
    hint: Option<String>,
    span: Option<Span>,
    place: Option<Place>,
}

#[derive(Clone, Debug, PartialEq)]
struct Place {
    origin: String,
    line: usize,
    column: usize,
    /// The line, shortened if it is long, and the bytes of it that are at fault.
    excerpt: String,
    marked: std::ops::Range<usize>,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A range of bytes in a [`Source`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// From the start of this one to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }
}

/// A text with `\n` for line ends and no byte-order mark, and where it came from.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub origin: String,
    pub text: String,
}

impl Source {
    pub fn new(origin: &str, text: &str) -> Source {
        Source { origin: origin.to_owned(), text: rhocast_text::decode(text) }
    }

    /// The text of `span`, on one line.
    pub fn quote(&self, span: Span) -> String {
        self.text[span.start..span.end].split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Turns the span of an error in this text into a line, a column and an excerpt.
    pub fn locate(&self, mut error: Error) -> Error {
        let Some(span) = error.0.span.take() else { return error };
        let (before, rest) = self.text.split_at(span.start);
        let head = before.rsplit('\n').next().unwrap_or_default();
        let rest = rest.split('\n').next().unwrap_or_default();
        let (marked, tail) = rest.split_at((span.end - span.start).min(rest.len()));
        let column = head.chars().count() + 1;
        let skipped = (column - 1).saturating_sub(EXCERPT_MARGIN);
        let mut excerpt = String::from(if skipped > 0 { "..." } else { "" });
        excerpt.extend(head.chars().skip(skipped).map(printable));
        let start = excerpt.len();
        let mut shown = marked.chars().chain(tail.chars()).map(printable);
        excerpt.extend(shown.by_ref().take(marked.chars().count().min(EXCERPT_MARGIN)));
        let marked = start..excerpt.len();
        excerpt.extend(shown.by_ref().take(EXCERPT_MARGIN));
        excerpt += if shown.next().is_some() { "..." } else { "" };
        let line = before.matches('\n').count() + 1;
        error.0.place = Some(Place { origin: self.origin.clone(), line, column, excerpt, marked });
        error
    }
}

/// Keeps tabs and control characters from moving the caret or the terminal's cursor.
fn printable(c: char) -> char {
    match c {
        '\t' => ' ',
        _ if c.is_control() => '\u{fffd}',
        _ => c,
    }
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Error {
        Error(Box::new(Details { message: message.into(), hint: None, span: None, place: None }))
    }

    pub(crate) fn at(span: Span, message: impl Into<String>) -> Error {
        Error::new(message).or_at(span)
    }

    /// Gives the error a place, unless it has one.
    pub(crate) fn or_at(mut self, span: Span) -> Error {
        self.0.span.get_or_insert(span);
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Error {
        self.0.hint = Some(hint.into());
        self
    }

    /// The cause, in one line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do about it.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The line and the column, both from 1, if the error has a place in a text.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.0.place.as_ref().map(|place| (place.line, place.column))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        let mut margin = 1;
        if let Some(Place { origin, line, column, excerpt, marked }) = &self.0.place {
            margin = line.to_string().len();
            write!(f, "\n{:margin$}--> {origin}:{line}:{column}", "")?;
            // The space gives a caret at the end of the line something to stand under.
            let excerpt = format!("{excerpt} ");
            let caret = Level::Error.span(marked.start..marked.end.max(marked.start + 1));
            let snippet = Snippet::source(&excerpt).line_start(*line).annotation(caret);
            let renderer = Renderer::plain().term_width(8 * EXCERPT_MARGIN);
            let drawing = renderer.render(Level::Error.title("").snippet(snippet)).to_string();
            for row in drawing.lines().skip(1).take(3) {
                write!(f, "\n{}", row.trim_end())?;
            }
        }
        self.hint().map_or(Ok(()), |hint| write!(f, "\n{:margin$} = hint: {hint}", ""))
    }
}

impl std::error::Error for Error {}

/// `count` and a noun in the right number.
pub(crate) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
