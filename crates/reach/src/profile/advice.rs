//! The pipelines that Nsight Compute's advice names. It is all that the default page says of them.

use super::launch::Launch;

/// Adds the pipelines of one paragraph, such as `FMA is the highest-utilized pipeline (42.9%) …`.
///
/// A composite pipeline, such as `Shared`, is the sum of several that serve different units. Its
/// figure goes to the one that dominates it, and is that one's upper bound.
pub fn add(launch: &mut Launch, paragraph: &str) {
    if !paragraph.contains("pipeline") {
        return;
    }
    let advice = paragraph.split_whitespace().collect::<Vec<_>>().join(" ");
    let between = |text: &'_ str, start: &str, end: &str| {
        Some(text.split_once(start)?.1.split_once(end)?.0.to_owned())
    };
    let by_count = " the highest utilized pipeline (";
    let (of_cycles, of_count) = advice.split_once(by_count).unwrap_or((&advice, ""));
    if let Some((before, after)) = of_cycles.split_once(" is the highest-utilized pipeline (")
        && let Some((percent, _)) = after.split_once('%')
    {
        let name = before.rsplit(['.', ':']).next().unwrap_or(before).trim();
        let name = name
            .split_once(' ')
            .filter(|(level, _)| is_level(level))
            .map_or(name, |(_, name)| name);
        let part = between(after, "dominated by its ", " sub-pipeline");
        launch.add(part.as_deref().unwrap_or(name), "%", percent);
    }
    if let Some((percent, _)) = of_count.split_once('%')
        && let Some(name) = between(of_count, "%) is ", ".")
    {
        launch.add(&name, "%", percent);
    }
}

/// Whether a word is one of those that start a paragraph of advice.
pub fn is_level(word: &str) -> bool {
    ["INF", "OPT", "WRN", "OK"].contains(&word)
}
