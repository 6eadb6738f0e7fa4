//! Text for a terminal: wrapped lines and aligned tables.

/// Text for people fits in this many columns.
pub const COLUMNS: usize = 100;
/// Answers and headings. Printing drops it for a pipe, or under `NO_COLOR`.
pub const BOLD: anstyle::Style = anstyle::Style::new().bold();

/// `text` without its colours.
pub fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// The columns that `text` takes, not counting its colours.
pub fn width(text: &str) -> usize {
    plain(text).chars().count()
}

/// `lead` and then `text`, which is broken at spaces and goes on under its own start.
pub fn wrap(lead: &str, text: &str) -> String {
    wrap_to(width(lead), lead, text)
}

/// Lines of code, each after `indent`. A long one goes on further in than any nested line starts.
pub fn code(indent: &str, code: &str) -> String {
    let line = |line: &str| {
        let (spaces, text) = line.split_at(line.len() - line.trim_start().len());
        wrap_to(indent.len() + spaces.len() + 4, &format!("{indent}{spaces}"), text)
    };
    code.lines().map(line).collect()
}

fn wrap_to(margin: usize, lead: &str, text: &str) -> String {
    let (mut out, mut column) = (lead.to_owned(), width(lead));
    for (at, word) in text.split(' ').enumerate() {
        if at > 0 && column + 1 + width(word) > COLUMNS {
            out.truncate(out.trim_end().len());
            out.push('\n');
            out.extend(std::iter::repeat_n(' ', margin));
            column = margin;
        } else if at > 0 {
            out.push(' ');
            column += 1;
        }
        out += word;
        column += width(word);
    }
    out.trim_end().to_owned() + "\n"
}

/// Rows in aligned columns, each after `indent`. The last column wraps.
pub fn table(indent: &str, rows: &[impl AsRef<[String]>]) -> String {
    let cells = |at| rows.iter().filter_map(move |row| row.as_ref().get(at));
    let widths: Vec<usize> =
        (0..).map_while(|at| cells(at).map(|cell| width(cell)).max()).collect();
    let line = |row: &[String]| {
        let (last, others) = row.split_last()?;
        let pad =
            |(cell, room): (&String, &usize)| cell.clone() + &" ".repeat(room - width(cell) + 2);
        let lead: String = others.iter().zip(&widths).map(pad).collect();
        Some(wrap(&format!("{indent}{lead}"), last))
    };
    rows.iter().filter_map(|row| line(row.as_ref())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_aligns_past_colours_and_wraps_its_last_column() {
        let rows = [["\x1b[1mµ\x1b[0m".into(), "word ".repeat(20)], ["abc".into(), "d".into()]];
        let plain = plain(&table("  ", &rows));
        let first = format!("  µ    {}", ["word"; 18].join(" "));
        assert_eq!(plain, format!("{first}\n       word word\n  abc  d\n"));
    }

    #[test]
    fn a_lead_may_be_wider_than_a_format_can_pad() {
        let lead = "x".repeat(1 << 16);
        assert_eq!(wrap(&lead, "a b"), format!("{lead}a\n{}b\n", " ".repeat(lead.len())));
    }
}
