//! The commands and the kernels in the manual and in `--help`.

use std::fs;

use crate::launchers::open_mpi;
use crate::loops::has_fortran;
use crate::pages::{Page, shell};
use crate::sandbox::{Ran, Sandbox};

/// The commands that compile and time nothing, so that any example of them can be run.
const QUICK: [&str; 4] = ["predict", "explain", "emit", "machine"];
const COLUMNS: usize = 100;

/// The arguments of each call of rhocast in some lines of a shell.
fn calls(lines: &str) -> Vec<Vec<String>> {
    let joined = lines.replace("\\\n", " ").replace("; ", " ; ");
    let words = joined.lines().filter_map(shlex::split);
    let of_line = |words: Vec<String>| -> Vec<Vec<String>> {
        let parts = words.split(|word| ["|", "||", "&&", ";", ">", "<", "--"].contains(&&**word));
        parts.filter_map(|part| part.strip_prefix(&["rhocast".into()])).map(Vec::from).collect()
    };
    words.flat_map(of_line).collect()
}

/// Runs a call that is quick and needs no file or device. Any other must be well formed.
fn fault(sandbox: &Sandbox, words: &[String]) -> Option<String> {
    let is_lacking = |(before, word): (&String, &String)| {
        let is_file = [".moa", ".toml", ".npy", ".safetensors", ".json", ".f90"]
            .iter()
            .any(|end| word.ends_with(end));
        before == "--device" || (is_file && before != "-o" && !sandbox.path(word).exists())
    };
    let can_run = QUICK.contains(&&*words[0]) && !words.iter().zip(&words[1..]).any(is_lacking);
    let mut command = sandbox.command("");
    command.args(words).args((!can_run).then_some("--the-end"));
    let ran = Ran::from(command.output().unwrap());
    let is_good = match can_run {
        // Generated code and tables of values are not for reading in a terminal.
        true if words[0] == "emit"
            || words.iter().any(|word| ["--csv", "--json"].contains(&&**word)) =>
        {
            ran.status == Some(0)
        }
        true => {
            ran.status == Some(0) && ran.stdout.lines().all(|line| line.chars().count() <= COLUMNS)
        }
        false => ran.stderr.contains("unexpected argument '--the-end'"),
    };
    (!is_good).then(|| format!("rhocast {}\n{}{}", words.join(" "), ran.stdout, ran.stderr))
}

#[test]
fn the_kernels_and_the_commands_of_every_page_work() {
    let (mut faults, mut counts) = (Vec::new(), [0, 0]);
    for page in Page::all() {
        let sandbox = page.sandbox();
        for block in &page.blocks {
            block.save(&sandbox);
            let mut found = Vec::new();
            if block.is_whole_kernel() {
                counts[0] += 1;
                sandbox.write("block.moa", &block.text);
                let parsed = rhocast::Kernel::from_file(sandbox.path("block.moa"));
                found.extend(parsed.err().map(|why| why.to_string()));
            } else if block.language == "sh" {
                let calls = calls(&block.text);
                counts[1] += calls.len();
                found.extend(calls.iter().filter_map(|words| fault(&sandbox, words)));
            }
            faults.extend(found.iter().map(|why| format!("{}:{}: {why}", page.name, block.line)));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(counts[0] >= 5 && counts[1] >= 50, "{counts:?}");
}

#[test]
fn the_help_of_every_command_fits_a_terminal_and_has_examples_that_work() {
    let sandbox = Sandbox::new();
    let help = sandbox.text("--help");
    let is_wide = |line: &&str| line.chars().count() > COLUMNS;
    let listed = help.lines().take_while(|line| *line != "Options:");
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split_whitespace().next());
    let mut faults = Vec::from_iter(help.lines().filter(is_wide).map(String::from));
    for name in names {
        let help = sandbox.text(&format!("{name} --help"));
        let examples = calls(help.split_once("\nExample").map_or("", |(_, examples)| examples));
        assert!(examples.iter().any(|words| words[0] == name), "{name} has no example");
        faults.extend(help.lines().filter(is_wide).map(String::from));
        faults.extend(examples.iter().filter_map(|words| fault(&sandbox, words)));
    }
    assert!(help.contains("\n  run ") && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_tutorial_can_be_followed_word_for_word() {
    let page = Page::open("docs/tutorial.md");
    let sandbox = page.sandbox();
    let of = |language: &'static str| page.blocks.iter().filter(move |it| it.language == language);
    // A block of C with no name of its own is the tutorial's dot.c.
    if let Some(block) = of("c").find(|block| block.file.is_none()) {
        sandbox.write("dot.c", &block.text);
    }
    let follow = |setting: &str, is_meant: &dyn Fn(&str) -> bool, expected: &[&str]| {
        let script: String = of("sh").map(|it| &*it.text).filter(|it| is_meant(it)).collect();
        let ran = shell(&sandbox, &(setting.to_owned() + &script));
        assert_eq!(ran.status, Some(0), "{}", ran.stderr);
        for words in expected {
            assert!(ran.stdout.contains(words), "no {words:?} in\n{}", ran.stdout);
        }
    };
    let (needs_fortran, needs_mpi) =
        (|it: &str| it.contains(".f90"), |it: &str| it.contains("mpirun"));
    let expected = ["verified", "register pack", "Wrote serving.html", "it is not admissible"];
    follow("", &|it| !needs_fortran(it) && !needs_mpi(it), &expected);
    let page = String::from_utf8(sandbox.read("serving.html")).unwrap();
    // At 66.8 tokens a second, and 9.39 J for each.
    assert!(page.contains(">4.16<") && page.contains(">2.61<"), "{page}");
    if has_fortran() {
        follow("", &needs_fortran, &["Yours takes", "the same results: T"]);
    }
    if let Some(variables) = open_mpi(&sandbox) {
        let export = |(name, value): &(&str, &str)| format!("export {name}='{value}'\n");
        follow(&String::from_iter(variables.iter().map(export)), &needs_mpi, &["Merged 2 shares"]);
    }
}

#[test]
fn every_link_between_pages_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in Page::all() {
        let (own, prose) = (page.path(), page.prose.split('`').step_by(2).collect::<String>());
        let links = prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { own.clone() } else { own.with_file_name(file) };
            let anchor = |line: &str| {
                let words = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
                Some(
                    words
                        .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
                        .replace(' ', "-"),
                )
            };
            let has = |text: String| text.lines().filter_map(anchor).any(|found| found == heading);
            if !path.exists() || !(heading.is_empty() || fs::read_to_string(path).is_ok_and(has)) {
                broken.push(format!("{}: {link}", page.name));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
