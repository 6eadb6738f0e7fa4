//! The header of a file that stands alone.

use super::comment;

/// How every header starts, by which it is told from one that a user wrote.
pub const HEADER_MARK: &str = "/* Written by rhocast emit, which may replace this file. */";

/// The header for the entry point `name`. Each declaration follows the words that describe it.
pub fn header<'a>(
    name: &str,
    heading: &str,
    declarations: impl Iterator<Item = (&'a str, String)>,
) -> String {
    let heading = heading.trim_end();
    let about =
        format!("{heading}\n\nArrays are dense and row-major, and none may overlap a result.");
    let declared = |(words, declaration): (&str, String)| {
        format!("\n/* {} */\n{declaration};\n", words.replace('\n', "\n   "))
    };
    format!(
        "{HEADER_MARK}\n{}#ifndef RC_HEADER_{name}\n#define RC_HEADER_{name}\n\n\
         #ifdef __cplusplus\nextern \"C\" {{\n#endif\n{}\n#ifdef __cplusplus\n}}\n#endif\n#endif\n",
        comment(&about),
        String::from_iter(declarations.map(declared)),
    )
}
