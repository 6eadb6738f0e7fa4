//! The page of `rhocast --help`, which lists the commands by job.

use std::fmt::Write;

use clap::{Command, CommandFactory};

use super::Cli;

const JOBS: [(&str, &[&str]); 5] = [
    ("Make a kernel or a loop nest fast", &["run", "explain", "emit", "compare"]),
    ("Know the cost beforehand", &["predict", "report", "validate"]),
    ("Examine any binary, build or command", &["reach", "audit", "energy"]),
    ("Share a kernel among machines", &["split", "work", "merge", "pack", "replan"]),
    ("Set up", &["probe", "machine", "doctor", "completions"]),
];

/// The parser of the whole command line. clap has only one heading for commands.
pub fn command() -> Command {
    let command = Cli::command();
    let styles = command.get_styles();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let width = command.get_subcommands().map(|it| it.get_name().len()).max().unwrap_or(0);
    let mut page = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (job, names) in JOBS {
        let _ = writeln!(page, "\n{heading}{job}:{heading:#}");
        for name in names {
            let about = command.find_subcommand(name).and_then(Command::get_about);
            let about = about.expect("each name is a documented command's");
            let _ = writeln!(page, "  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    let _ = write!(page, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_under_one_job() {
        let command = command();
        let mut all = Vec::from_iter(command.get_subcommands().map(Command::get_name));
        let mut listed = JOBS.map(|(_, names)| names).concat();
        all.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, all);
    }
}
