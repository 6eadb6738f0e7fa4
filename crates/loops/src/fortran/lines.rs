//! From the files of a Fortran source to one statement on each line, in free form and with no comments.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::error::{Error, Refusal};
use crate::source::{File, Line, Source};
use crate::toolchain::Toolchain;

/// In fixed form, a statement ends at this column, and the column before its first marks a continuation.
const LAST_COLUMN: usize = 72;
const CONTINUATION_COLUMN: usize = 6;
/// The columns after the last, which may hold the number of a punched card.
const CARD_NUMBER_COLUMNS: usize = 8;
/// Files that are included, or that hold modules.
const MOST_FILES: usize = 64;
pub const INTRINSIC_MODULES: [&str; 6] =
    ["iso_fortran_env", "iso_c_binding", "ieee_arithmetic", "omp_lib", "mpi", "mpi_f08"];

/// Whether an extension names fixed form, if it is one of Fortran's.
pub fn is_fixed_form(extension: &str) -> Option<bool> {
    match extension.to_ascii_lowercase().as_str() {
        "f" | "for" | "f77" | "ftn" => Some(true),
        "f90" | "f95" | "f03" | "f08" | "f18" => Some(false),
        _ => None,
    }
}

fn form_of(path: &Path) -> Option<bool> {
    is_fixed_form(path.extension()?.to_str()?)
}

/// The statements of a file, after those of the files that hold the modules which it uses.
pub fn lines(source: &mut Source, file: File, toolchain: &Toolchain) -> Result<Vec<Line>, Error> {
    let is_fixed = form_of(&file.path) == Some(true);
    let mut own = statements(source, file, is_fixed, toolchain)?;
    let (mut before, mut seen) = (Vec::new(), BTreeSet::new());
    let used = own.iter().filter_map(|line| used_module(&line.text));
    for name in used.filter(|name| seen.insert(name.clone())) {
        let is_here = |line: &Line| defines(&line.text, &name);
        if INTRINSIC_MODULES.contains(&name.as_str()) || own.iter().chain(&before).any(is_here) {
            continue;
        }
        let paths = toolchain
            .includes
            .iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let files =
            paths.filter(|path| form_of(path).is_some()).filter_map(|path| File::read(&path).ok());
        let found: Vec<File> =
            files.filter(|file| file.text.lines().any(|line| defines(line, &name))).collect();
        match &found[..] {
            [file] if !source.files.iter().any(|known| known.path == file.path) => {
                before.extend(lines(source, file.clone(), toolchain)?)
            }
            [first, second, ..] => {
                let [first, second] = [first, second].map(|file| file.path.display());
                return Err(Error::Input(format!(
                    "both {first} and {second} define the module `{name}`\nhint: move one of them"
                )));
            }
            _ => {}
        }
    }
    before.append(&mut own);
    Ok(before)
}

fn words(line: &str) -> impl Iterator<Item = String> {
    let code = line.split('!').next().unwrap_or_default();
    code.split(|c: char| c.is_whitespace() || ",:;".contains(c))
        .filter(|word| !word.is_empty())
        .map(str::to_ascii_lowercase)
}

fn used_module(line: &str) -> Option<String> {
    let mut words = words(line);
    words.next().filter(|first| first == "use" && !line.contains("= "))?;
    words.find(|word| !word.ends_with("intrinsic"))
}

fn defines(line: &str, module: &str) -> bool {
    words(line).eq(["module", module].map(String::from))
}

fn statements(
    source: &mut Source,
    file: File,
    is_fixed: bool,
    toolchain: &Toolchain,
) -> Result<Vec<Line>, Error> {
    if source.files.len() > MOST_FILES {
        return Err(Error::Input(format!(
            "{}: more files are included than the limit of {MOST_FILES}",
            file.path.display()
        )));
    }
    let mut done = Vec::new();
    let raw = source.lines_of(file, toolchain)?;
    let refuse = |source: &mut Source, line: &Line, refusal: Refusal| {
        source.lines = vec![line.clone()];
        Error::Input(source.describe(refusal))
    };
    for line in joined(raw, is_fixed).map_err(|(line, refusal)| refuse(source, &line, refusal))? {
        let included = line
            .text
            .trim()
            .split_once(['\'', '"'])
            .filter(|(word, _)| word.trim().eq_ignore_ascii_case("include"));
        let Some(name) = included.map(|(_, rest)| rest.trim_end_matches(['\'', '"'])) else {
            done.push(line);
            continue;
        };
        match toolchain.includes.iter().map(|folder| folder.join(name)).find(|path| path.is_file())
        {
            Some(path) => done.extend(statements(source, File::read(&path)?, is_fixed, toolchain)?),
            None => {
                return Err(refuse(
                    source,
                    &line,
                    Refusal::new(0, "this file was not found").hint("give its folder with -I"),
                ));
            }
        }
    }
    Ok(done)
}

/// Joins continuation lines to their first, and drops comments. Each statement keeps the place of its start.
fn joined(lines: Vec<Line>, is_fixed: bool) -> Result<Vec<Line>, (Line, Refusal)> {
    let (mut done, mut quote, mut goes_on): (Vec<Line>, _, _) = (Vec::new(), None, false);
    for line in lines {
        let (continues, text) = match is_fixed {
            true => match fixed(&line.text).map_err(|refusal| (line.clone(), refusal))? {
                Some(both) => both,
                None => continue,
            },
            false
                if line.text.trim().is_empty()
                    || line.text.trim_start().starts_with(['!', '#']) =>
            {
                continue;
            }
            false => (
                goes_on,
                line.text
                    .trim_start()
                    .strip_prefix('&')
                    .map_or(format!(" {}", line.text), String::from),
            ),
        };
        quote = quote.filter(|_| continues);
        let is_code = |c: &char| {
            quote = match quote {
                None if "'\"".contains(*c) => Some(*c),
                open => open.filter(|open| open != c),
            };
            quote.is_some() || *c != '!'
        };
        let code: String = text.chars().take_while(is_code).collect();
        let open = code.trim_end().strip_suffix('&').filter(|_| !is_fixed);
        goes_on = open.is_some();
        let code = open.unwrap_or(code.trim_end());
        match done.last_mut().filter(|_| continues) {
            Some(last) => last.text += code,
            None => done.push(Line { text: code.into(), ..line }),
        }
    }
    Ok(done)
}

/// Whether a line of fixed form continues the last, and its label and statement. A comment has none.
fn fixed(line: &str) -> Result<Option<(bool, String)>, Refusal> {
    let first = line.trim_start().chars().next();
    let is_mark = |c| line.chars().position(|own| own == c) == Some(CONTINUATION_COLUMN - 1);
    if first.is_none()
        || line.starts_with(['c', 'C', '*', '#'])
        || (first == Some('!') && !is_mark('!'))
    {
        return Ok(None);
    }
    // A tab stands for the columns up to the statement, and a digit after it marks a continuation.
    let (label, mark, text) =
        match line.split_once('\t').filter(|(label, _)| label.len() < CONTINUATION_COLUMN) {
            Some((label, rest)) if rest.starts_with(|c| ('1'..='9').contains(&c)) => {
                (label.into(), '1', rest[1..].into())
            }
            Some((label, rest)) => (label.into(), ' ', rest.into()),
            None => {
                let mut columns = line.chars();
                let label: String = columns.by_ref().take(CONTINUATION_COLUMN - 1).collect();
                (label, columns.next().unwrap_or(' '), columns.collect::<String>())
            }
        };
    if !label.chars().all(|c| c == ' ' || c.is_ascii_digit()) {
        return Err(Refusal::new(0, "in fixed form, a statement starts in column 7")
            .hint("if the file is in free form, name it .f90"));
    }
    let width = LAST_COLUMN - CONTINUATION_COLUMN;
    let (kept, beyond): (String, String) =
        (text.chars().take(width).collect(), text.chars().skip(width).collect());
    let is_card_number = beyond.trim_end().len() == CARD_NUMBER_COLUMNS
        && beyond.trim_end().ends_with(|c: char| c.is_ascii_digit())
        && beyond.chars().all(|c| c.is_alphanumeric() || c == ' ');
    if !beyond.trim().is_empty()
        && !beyond.trim_start().starts_with('!')
        && !kept.contains('!')
        && !is_card_number
    {
        return Err(Refusal::new(0, format!("this line goes past column {LAST_COLUMN}, where compilers cut it unless they are told otherwise")).hint("continue it on the next line"));
    }
    let continues = !" 0".contains(mark);
    Ok(Some((
        continues,
        if continues {
            kept.trim_start().into()
        } else {
            format!("{} {kept}", label.trim().trim_start_matches('0'))
        },
    )))
}
