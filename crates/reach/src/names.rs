//! The names of functions, and the user's choice among them.

use regex_lite::Regex;

use crate::Error;

/// The name in the source, for a symbol of C++ or Rust. A terminal can print it safely.
pub fn demangle(symbol: &str) -> String {
    // Mach-O puts one more underscore in front, and ELF a version behind.
    let bare = if symbol.starts_with("__Z") { &symbol[1..] } else { symbol };
    let bare = bare.split('@').next().unwrap_or(bare);
    let name = match rustc_demangle::try_demangle(bare) {
        Ok(rust) if bare.starts_with('_') => Some(format!("{rust:#}")),
        _ if bare.starts_with("_Z") => cpp(bare),
        _ => None,
    };
    printable(name.as_deref().unwrap_or(symbol))
}

/// Back references let a short symbol stand for a name of any length.
const LONGEST_NAME_BYTES: usize = 1 << 16;

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0 += text;
        if self.0.len() > LONGEST_NAME_BYTES { Err(std::fmt::Error) } else { Ok(()) }
    }
}

fn cpp(symbol: &str) -> Option<String> {
    let mut name = Bounded(String::new());
    let options = cpp_demangle::DemangleOptions::new();
    cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut name, &options).ok()?;
    Some(name.0)
}

/// `text` without control characters.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Takes the functions whose names hold one of some patterns, or all if there are none.
pub struct Filter(Vec<(String, Option<Regex>)>);

impl Filter {
    pub fn new(patterns: &[String]) -> Filter {
        Filter(patterns.iter().map(|text| (text.clone(), Regex::new(text).ok())).collect())
    }

    /// A pattern is also tried as it stands, since `f(float*)` is a name as well as an expression.
    pub fn takes(&self, symbol: &str) -> bool {
        let holds = |name: &str| {
            self.0.iter().any(|(text, regex)| {
                name.contains(text) || regex.as_ref().is_some_and(|regex| regex.is_match(name))
            })
        };
        self.0.is_empty() || holds(symbol) || holds(&demangle(symbol))
    }

    pub fn found_none(&self, among: usize) -> Error {
        let patterns: Vec<String> = self.0.iter().map(|(text, _)| format!("`{text}`")).collect();
        Error::Input(format!(
            "no function's name matches {}; it has {among}\nhint: --all lists them",
            patterns.join(" or ")
        ))
    }
}
