//! The words of a shell script: quotes, variables, substitutions and here-documents.

use super::parse::{Parsed, Parser};
use super::syntax::{Kind, Part, Variable, Word};
use crate::text::{Text, closing};

/// What may follow a name in braces. One that starts another comes after it.
const OPERATORS: [&str; 14] =
    [":-", ":=", ":+", ":?", "-", "=", "+", "?", "%%", "%", "##", "#", "//", "/"];

/// Where a run of text is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Inside {
    Command,
    Quotes,
    Braces,
    Document,
}

impl Inside {
    fn ends_at(self, byte: u8) -> bool {
        match self {
            Inside::Command => b" \t\n;&|()<>".contains(&byte),
            Inside::Quotes => byte == b'"',
            Inside::Braces => byte == b'}',
            Inside::Document => false,
        }
    }
}

impl<'a> Parser<'a> {
    /// Empty if there is none here.
    pub(super) fn word(&mut self) -> Parsed<Word> {
        let mut word = Word::new();
        if self.rest().starts_with("<(") || self.rest().starts_with(">(") {
            word.push(self.output(self.at, false)?);
        }
        self.parts(&mut word, Inside::Command).map(|()| word)
    }

    /// The name of a variable that starts here.
    pub(super) fn name(&self) -> &'a str {
        let rest = self.rest();
        let length = rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        &rest[..if rest.starts_with(|c: char| c.is_ascii_digit()) { 0 } else { length.count() }]
    }

    pub(super) fn opaque(&self, start: usize) -> Part {
        Part { quoted: true, text: self.source.slice(start..self.at), kind: Kind::Opaque }
    }

    fn literal(&mut self, word: &mut Word, length: usize, quoted: bool) {
        let range = self.at..self.at + length;
        match word.last_mut() {
            Some(Part { kind: Kind::Literal, quoted: same, text }) if *same == quoted => {
                text.push_part(self.source, range);
            }
            _ => word.push(Part { quoted, text: self.source.slice(range), kind: Kind::Literal }),
        }
        self.at += length;
    }

    fn parts(&mut self, word: &mut Word, inside: Inside) -> Parsed<()> {
        let quoted = matches!(inside, Inside::Quotes | Inside::Document);
        while let Some(byte) = self.peek().filter(|byte| !inside.ends_at(*byte)) {
            match byte {
                b'\\' => self.escape(word, quoted),
                b'\'' if !quoted => self.single_quotes(word)?,
                b'"' if !quoted => {
                    self.at += 1;
                    let before = word.len();
                    self.nested(|parser| parser.parts(word, Inside::Quotes))?;
                    if word.len() == before {
                        self.literal(word, 0, true);
                    }
                    self.close(b'"', "a quote is not closed")?;
                }
                b'$' => self.nested(|parser| parser.dollar(word, quoted))?,
                b'`' => word.push(self.backquotes(quoted)?),
                _ => {
                    let special = |byte: u8| b"\\'\"$`".contains(&byte) || inside.ends_at(byte);
                    let rest = &self.rest().as_bytes()[1..];
                    let length = rest.iter().position(|byte| special(*byte)).unwrap_or(rest.len());
                    self.literal(word, 1 + length, quoted);
                }
            }
        }
        Ok(())
    }

    fn close(&mut self, byte: u8, fault: &'static str) -> Parsed<()> {
        if self.peek() != Some(byte) {
            return self.fault(fault);
        }
        self.at += 1;
        Ok(())
    }

    fn escape(&mut self, word: &mut Word, quoted: bool) {
        match self.rest()[1..].chars().next() {
            Some('\n') => self.at += 2,
            Some(c) if !quoted || "$`\"\\".contains(c) => {
                self.at += 1;
                self.literal(word, c.len_utf8(), true);
            }
            _ => self.literal(word, 1, true),
        }
    }

    fn single_quotes(&mut self, word: &mut Word) -> Parsed<()> {
        self.at += 1;
        self.literal(word, self.rest().find('\'').unwrap_or(self.rest().len()), true);
        self.close(b'\'', "a quote is not closed")
    }

    /// The length of the text here, up to a `mark` that no backslash escapes.
    fn length_before(&self, mark: u8) -> Parsed<usize> {
        let mut escaped = false;
        let ends = |byte| {
            let ends = byte == mark && !escaped;
            escaped = byte == b'\\' && !escaped;
            ends
        };
        self.rest().bytes().position(ends).map_or_else(|| self.fault("a quote is not closed"), Ok)
    }

    fn dollar(&mut self, word: &mut Word, quoted: bool) -> Parsed<()> {
        let start = self.at;
        self.at += 1;
        let name = match self.rest().as_bytes() {
            [b'(', b'(', ..] => return self.arithmetic(start).map(|part| word.push(part)),
            [b'(', ..] => return self.output(start, quoted).map(|part| word.push(part)),
            [b'{', ..] => return self.braces(start, quoted).map(|part| word.push(part)),
            [b'\'', ..] if !quoted => {
                self.at += 1;
                self.literal(word, self.length_before(b'\'')?, true);
                return self.close(b'\'', "a quote is not closed");
            }
            _ => self.parameter(),
        };
        if name.is_empty() {
            self.at = start;
            self.literal(word, 1, quoted);
        } else {
            let variable =
                Variable { name: name.into(), index: None, operator: "", word: Word::new() };
            word.push(self.part(start, quoted, Kind::Variable(Box::new(variable))));
        }
        Ok(())
    }

    fn part(&self, start: usize, quoted: bool, kind: Kind) -> Part {
        Part { quoted, kind, ..self.opaque(start) }
    }

    fn parameter(&mut self) -> &'a str {
        let special =
            self.peek().is_some_and(|byte| byte.is_ascii_digit() || b"@*#?$!-".contains(&byte));
        let name = if special { &self.rest()[..1] } else { self.name() };
        self.at += name.len();
        name
    }

    fn braces(&mut self, start: usize, quoted: bool) -> Parsed<Part> {
        self.at += 1;
        let name = self.parameter().to_owned();
        let index = self.rest().strip_prefix('[').and_then(|rest| rest.split([']', '\n']).next());
        let index = index.filter(|index| self.rest()[1 + index.len()..].starts_with(']'));
        self.at += index.map_or(0, |index| index.len() + 2);
        let operator = OPERATORS.into_iter().find(|sign| self.rest().starts_with(sign));
        self.at += operator.map_or(0, str::len);
        let mut word = Word::new();
        self.parts(&mut word, Inside::Braces)?;
        self.close(b'}', "a brace is not closed")?;
        let kind = match operator.or(word.is_empty().then_some("")) {
            Some(operator) => Kind::Variable(Box::new(Variable {
                name,
                index: index.map(String::from),
                operator,
                word,
            })),
            None => Kind::Opaque,
        };
        Ok(self.part(start, quoted, kind))
    }

    /// From `start` to the parenthesis that closes the first one here.
    pub(super) fn arithmetic(&mut self, start: usize) -> Parsed<Part> {
        self.at += closing(self.rest(), b'(', b')').unwrap_or(self.rest().len());
        self.close(b')', "a parenthesis is not closed").map(|()| self.opaque(start))
    }

    /// The commands in the parentheses after the sign at `start`.
    fn output(&mut self, start: usize, quoted: bool) -> Parsed<Part> {
        self.at = start + 2;
        let statements = self.list_until(")")?;
        Ok(self.part(start, quoted, Kind::Output(statements)))
    }

    fn backquotes(&mut self, quoted: bool) -> Parsed<Part> {
        let start = self.at;
        self.at += 1;
        self.at += self.length_before(b'`')? + 1;
        let inner = self.source.slice(start + 1..self.at - 1);
        let statements = self.inner(&inner).list();
        Ok(self.part(start, quoted, statements.map_or(Kind::Opaque, Kind::Output)))
    }

    fn inner<'b>(&self, text: &'b Text) -> Parser<'b> {
        Parser { depth: self.depth + 1, ..Parser::new(text) }
    }

    /// Reads the here-documents of the line that has just ended.
    pub(super) fn documents(&mut self) {
        for pending in std::mem::take(&mut self.pending) {
            let (start, mut end) = (self.at, self.at);
            for line in self.rest().split_inclusive('\n') {
                self.at += line.len();
                if line.trim_start_matches('\t').trim_end_matches('\n') == pending.end {
                    break;
                }
                end = self.at;
            }
            let (text, mut word) = (self.source.slice(start..end), Word::new());
            if pending.quoted || self.inner(&text).parts(&mut word, Inside::Document).is_err() {
                word = vec![Part { quoted: true, text, kind: Kind::Literal }];
            }
            _ = pending.document.set(word);
        }
    }
}
