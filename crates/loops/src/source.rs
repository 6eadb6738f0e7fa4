//! The text that is parsed, and the file and line from which each of its lines comes.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Refusal};
use crate::form::Row;
use crate::toolchain::Toolchain;

/// Characters of a line that a message shows.
const EXCERPT: usize = 100;
/// Bytes of a file, and of what is parsed of it with its macros expanded.
pub const MOST_BYTES: usize = 1 << 20;
/// Brackets inside one another.
const DEEPEST_BRACKETS: usize = 200;
/// Operators in one statement. The kernel language takes a quarter as many in a chain.
const MOST_OPERATORS: usize = 2048;

#[derive(Clone, Debug)]
pub struct File {
    pub path: PathBuf,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub text: String,
    /// Its file among [`Source::files`], and its number there, from 1.
    pub file: usize,
    pub number: usize,
    /// Whether it is from a header of the system.
    pub is_system: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Source {
    /// The first is the user's own.
    pub files: Vec<File>,
    pub lines: Vec<Line>,
    /// Whether any file went through the preprocessor.
    pub is_preprocessed: bool,
}

impl File {
    pub fn read(path: &Path) -> Result<File, Error> {
        let fault =
            |cause: &dyn std::fmt::Display| Error::Input(format!("{}: {cause}", path.display()));
        let bytes = rhocast_text::read_start(path, MOST_BYTES as u64 + 1)
            .map_err(|it| fault(&it.kind()))?;
        match rhocast_text::decode(&bytes) {
            _ if bytes.len() > MOST_BYTES => {
                Err(fault(&format!("it is longer than the limit for a source, {MOST_BYTES} bytes")))
            }
            text if text.contains('\0') => Err(fault(&"it is binary, and a source is text")),
            text => Ok(File { path: path.into(), text }),
        }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

impl Source {
    /// The lines of a file. If it has directives other than pragmas, the compiler's preprocessor makes them.
    pub fn lines_of(&mut self, file: File, toolchain: &Toolchain) -> Result<Vec<Line>, Error> {
        let is_directive = |line: &str| {
            line.trim_start()
                .strip_prefix('#')
                .is_some_and(|it| !it.trim_start().starts_with("pragma"))
        };
        let own = self.files.len();
        let expanded = (toolchain.has_macros()
            || file.text.lines().any(is_directive)
            || file.text.contains("\\\n"))
        .then(|| toolchain.preprocess(&file))
        .transpose()?;
        self.files.push(file);
        let Some((text, copy)) = expanded else {
            let line = |(number, text): (usize, &str)| Line {
                text: text.into(),
                file: own,
                number,
                is_system: false,
            };
            return Ok((1..).zip(self.files[own].text.lines()).map(line).collect());
        };
        self.is_preprocessed = true;
        let (mut lines, mut system) = (Vec::new(), Vec::new());
        let mut next = Line { text: String::new(), file: own, number: 1, is_system: false };
        for text in text.lines() {
            let Some((number, path, flags)) = marker(text) else {
                lines.push(Line { text: text.into(), ..next.clone() });
                next.number += 1;
                continue;
            };
            // The flag 1 enters a file, and 3 marks it as the system's. Alone, 3 marks a macro from there.
            system.extend(flags.starts_with(" 1 3").then(|| path.clone()));
            (next.number, next.is_system) =
                (number, system.contains(&path) || path.to_string_lossy().starts_with('<'));
            let known = self.files.iter().position(|file| file.path == path);
            next.file = if path == copy || next.is_system {
                own
            } else {
                known.unwrap_or(self.files.len())
            };
            if next.file == self.files.len() {
                let text = fs::metadata(&path)
                    .is_ok_and(|it| it.is_file())
                    .then(|| File::read(&path).ok());
                self.files.push(text.flatten().unwrap_or(File { path, text: String::new() }));
            }
        }
        Ok(lines)
    }

    /// The lines as one text, unless a parser could not cope with it.
    pub fn text(&self) -> Result<String, Refusal> {
        let (mut text, mut depth, mut operators) = (String::new(), 0usize, 0);
        for (row, line) in self.lines.iter().enumerate() {
            for c in line.text.chars() {
                match c {
                    '(' | '[' | '{' => depth += 1,
                    ')' | ']' | '}' => depth = depth.saturating_sub(1),
                    ';' | ',' => operators = 0,
                    _ => operators += usize::from("+-*/%&|^<>?!~".contains(c)),
                }
                if depth > DEEPEST_BRACKETS || operators > MOST_OPERATORS {
                    let limits = format!(
                        "{DEEPEST_BRACKETS} nested brackets and {MOST_OPERATORS} operators"
                    );
                    return Err(Refusal::new(
                        row,
                        format!("this statement is past the limits of {limits}"),
                    ));
                }
            }
            // A statement of Fortran is one line by now, and one of C may go on.
            if !line.text.trim_end().ends_with(|c: char| c.is_ascii_punctuation())
                || line.text.contains(" = ")
            {
                operators = 0;
            }
            text += &line.text;
            text.push('\n');
            if text.len() > 2 * MOST_BYTES {
                return Err(Refusal::new(
                    row,
                    format!(
                        "with its headers, the source is past the limit of {} bytes",
                        2 * MOST_BYTES
                    ),
                ));
            }
        }
        Ok(text)
    }

    /// The file and the number of a line.
    pub fn place(&self, row: Row) -> (&File, usize) {
        let line = self.lines.get(row).or(self.lines.last());
        line.map_or((&self.files[0], 1), |line| (&self.files[line.file], line.number))
    }

    /// The reason with its place, and the line as the user wrote it.
    pub fn describe(&self, Refusal { row, reason, hint }: Refusal) -> String {
        let (file, number) = self.place(row);
        let line = file.text.lines().nth(number.saturating_sub(1)).unwrap_or_default().trim();
        let shown: String =
            line.chars().take(EXCERPT).map(|c| if c.is_control() { ' ' } else { c }).collect();
        let hint = hint.map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
        format!("{}:{number}: {reason}\n  {number} | {shown}{hint}", file.path.display())
    }
}

/// The number, the file and the flags of a line such as `# 12 "a.h" 1 3`.
fn marker(line: &str) -> Option<(usize, PathBuf, &str)> {
    let (number, rest) = line.strip_prefix("# ")?.split_once(" \"")?;
    let (name, flags) = rest.rsplit_once('"')?;
    Some((number.parse().ok()?, name.replace("\\\"", "\"").replace("\\\\", "\\").into(), flags))
}
