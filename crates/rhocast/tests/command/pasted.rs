//! The output that is pasted in the manual's `console` blocks is what its commands print.
//! In it, `…` stands for any text within a line, or alone for any lines.

use crate::pages::{Block, Page, shell};

/// A command of a `console` block, and the lines under it.
struct Paste {
    line: usize,
    command: String,
    output: String,
}

/// Those of a block, unless it does not start with a command.
fn pastes(block: &Block) -> Option<Vec<Paste>> {
    let mut pastes: Vec<Paste> = Vec::new();
    for (text, line) in block.text.lines().zip(block.line + 1..) {
        if let Some(command) = text.strip_prefix("$ ") {
            pastes.push(Paste { line, command: command.into(), output: String::new() });
            continue;
        }
        let last = pastes.last_mut()?;
        if last.command.ends_with('\\') {
            last.command.extend(["\n", text]);
        } else {
            last.output.extend([text, "\n"]);
        }
    }
    (!pastes.is_empty()).then_some(pastes)
}

fn line_matches(pasted: &str, printed: &str) -> bool {
    let Some((start, rest)) = pasted.split_once('…') else { return pasted == printed };
    let Some(left) = printed.strip_prefix(start) else { return false };
    (0..=left.len()).filter_map(|at| left.get(at..)).any(|end| line_matches(rest, end))
}

fn lines_match(pasted: &[&str], printed: &[&str]) -> bool {
    match (pasted, printed) {
        ([gap, rest @ ..], _) if gap.trim() == "…" => {
            (0..=printed.len()).any(|at| lines_match(rest, &printed[at..]))
        }
        ([one, rest @ ..], [other, left @ ..]) => {
            line_matches(one, other) && lines_match(rest, left)
        }
        _ => pasted.is_empty() && printed.is_empty(),
    }
}

/// Spaces at the end of a line do not count, nor do empty lines at the end.
/// No `…` may hide that the command has failed before it gave any answer.
fn matches(pasted: &str, printed: &str) -> bool {
    let [pasted, printed] = [pasted, printed]
        .map(|text| text.trim_end().lines().map(str::trim_end).collect::<Vec<_>>());
    let is_error = |lines: &[&str]| lines.first().is_some_and(|line| line.starts_with("error"));
    (is_error(&pasted) || !is_error(&printed)) && lines_match(&pasted, &printed)
}

/// Runs the commands of a page in order, in one folder. Gives their number, and the faults.
fn check(page: &Page) -> (usize, Vec<String>) {
    let (sandbox, mut count, mut faults) = (page.sandbox(), 0, Vec::new());
    for block in &page.blocks {
        block.save(&sandbox);
        if block.language != "console" {
            continue;
        }
        let Some(pastes) = pastes(block) else {
            faults.push(format!("{}:{}: the block must start with `$ `", page.name, block.line));
            continue;
        };
        for Paste { line, command, output } in pastes {
            // Both streams, in the order in which a terminal shows them.
            let printed = shell(&sandbox, &format!("exec 2>&1\n{command}")).stdout;
            count += 1;
            if !matches(&output, &printed) {
                let place = format!("{}:{line}: $ {command}", page.name);
                faults.push(format!("{place}\n-- pasted\n{output}-- printed\n{printed}"));
            }
        }
    }
    (count, faults)
}

#[test]
fn every_page_shows_what_its_commands_print() {
    let (counts, faults): (Vec<_>, Vec<_>) = Page::all().iter().map(check).unzip();
    let (count, faults) = (counts.iter().sum::<usize>(), faults.concat());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(count >= 5, "only {count} commands have their output pasted");
}

#[test]
fn only_an_ellipsis_stands_for_other_text() {
    let printed = "ψ takes 12 µs  \n\n  bound by L2\nlast\n\n";
    for pasted in [
        "ψ takes 12 µs\n\n  bound by L2\nlast",
        "ψ takes … µs\n…",
        "… takes …2…\n…\nlast…",
        "…s\n…",
        "…\n  bound by L2\n  …\nlast\n…",
    ] {
        assert!(matches(pasted, printed), "{pasted:?}");
    }
    for pasted in [
        "",
        "ψ takes 13 µs\n…",
        "ψ takes 12\n…",
        "takes 12 µs\n…",
        "ψ takes … ms\n…",
        "ψ takes 12…2 µs\n…",
        "ψ takes … L2\nlast",
        "ψ takes 12 µs\n  bound by L2\nlast",
        "ψ takes 12 µs\n\n  bound by L2",
        "  bound by L2\nlast",
        "…\nbound by L2\n…",
        "…\nlast\n…\n  bound by L2\n…",
        "…\nlast\nmore",
        "ψ takes ...\n...",
    ] {
        assert!(!matches(pasted, printed), "{pasted:?}");
    }
    assert!(matches("", "") && matches("error: …", "error: no") && !matches("…", "error: no"));
    assert!(matches("a finding\n…", "a finding\nerror: the verdict is excluded"));
}

#[test]
fn a_page_whose_output_is_stale_fails_at_its_line() {
    let text = "```toml file=m.toml\nfirst\n```\n\
        ```console\n$ cat m.toml\nfirst\n$ rhocast predict \\\n  dot Q=1\nerror: unknown size `Q`…\n…\n```\n\
        ```toml file=m.toml\nsecond\n```\n\
        ```console\n$ cat m.toml\nsecond\n```\n";
    assert_eq!(check(&Page::parse("page.md", text)), (3, Vec::new()));
    for (right, wrong, place) in
        [("`Q`", "`R`", "page.md:7: "), ("$ cat m.toml\ns", "cat m.toml\ns", "page.md:15: ")]
    {
        let (_, faults) = check(&Page::parse("page.md", &text.replace(right, wrong)));
        assert!(faults.len() == 1 && faults[0].starts_with(place), "{faults:?}");
    }
}
