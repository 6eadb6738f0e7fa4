//! What ncu prints by default: a heading for each launch, and under it tables between dashes.

use super::advice;
use super::launch::{Launch, volume};

pub fn launches(lines: &[&str]) -> Vec<Launch> {
    let (mut launches, mut prose) = (Vec::<Launch>::new(), String::new());
    for line in lines.iter().map(|line| line.trim()) {
        let heading = heading(line);
        // Advice is wrapped at any word, and ends where more advice or another launch starts.
        if heading.is_some() || line.split_whitespace().next().is_some_and(advice::is_level) {
            end_paragraph(&mut launches, &mut prose);
        }
        if let Some(launch) = heading {
            launches.push(launch);
        } else if let Some((name, unit, value)) = metric(line) {
            // An excerpt may have lost its heading. Only a metric's own name shows that it is one.
            if launches.is_empty() && name.contains("__") && name.contains('.') && is_of_sm(name) {
                launches.push(Launch::named("(no name)"));
            }
            launches.last_mut().into_iter().for_each(|launch| launch.add(name, unit, value));
        } else if !line.starts_with("--") && !line.starts_with("Section:") && !launches.is_empty() {
            prose += line;
            prose.push(' ');
        }
    }
    end_paragraph(&mut launches, &mut prose);
    launches
}

fn end_paragraph(launches: &mut [Launch], prose: &mut String) {
    launches.last_mut().into_iter().for_each(|launch| advice::add(launch, prose));
    prose.clear();
}

fn is_of_sm(name: &str) -> bool {
    ["sm__", "smsp__", "gpu__"].iter().any(|start| name.starts_with(start))
}

/// `name (8, 1, 1)x(128, 1, 1), Context 1, Stream 7, Device 0, CC 8.0`. Older versions have a date
/// in place of the sizes, and a summary ends with `Invocations 3`.
fn heading(line: &str) -> Option<Launch> {
    let (before, after) = match line.rsplit_once(", Context ") {
        Some((_, after)) if !after.contains(", Stream ") => return None,
        Some(parts) => parts,
        None => {
            let (head, _) = line.rsplit_once(", Invocations ")?;
            head.rsplit_once(", Device ").or(head.split_once(", Block Size ")).unwrap_or((head, ""))
        }
    };
    let mut launch = Launch::default();
    let sizes = before.rfind(")x(").and_then(|at| Some((before[..at].rfind('(')?, at)));
    let name = match sizes {
        Some((start, at)) => {
            launch.blocks = volume(&before[start..=at]);
            launch.block_threads = volume(&before[at + 2..]);
            &before[..start]
        }
        None => before.rsplit_once(", 20").map_or(before, |(name, _date)| name),
    };
    launch.name = name.trim_end_matches([' ', ',']).into();
    if let Some((_, capability)) = after.rsplit_once(", CC ") {
        launch.set_capability(capability);
    }
    Some(launch)
}

/// The name, the unit and the last value of a row. A metric's own name is one word. A label has
/// several, with one space between them.
fn metric(line: &str) -> Option<(&str, &str, &str)> {
    let (first, rest) = line.split_once(char::is_whitespace)?;
    let (name, rest) = if first.contains("__") {
        (first, rest)
    } else {
        line.split_at(["  ", "\t", " %"].iter().filter_map(|gap| line.find(gap)).min()?)
    };
    let rest = rest.trim();
    let (unit, values) = match rest.split_once(char::is_whitespace) {
        Some((unit, values)) if !unit.starts_with(|c: char| c.is_ascii_digit()) => (unit, values),
        _ => ("", rest),
    };
    let value = values.split([' ', '\t']).next_back()?;
    let is_number = rhocast_text::Notation::default().count(value.trim_end_matches('%')).is_ok();
    is_number.then_some((name.trim(), unit, value))
}
