//! Standard error: progress, notes, warnings and errors.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rhocast_core::{Frontend, text};
use rhocast_measure::Progress;

/// The steps of a full progress bar.
const BAR_STEPS: u64 = 1000;

#[derive(Debug)]
pub struct Terminal;

impl Frontend for Terminal {
    fn option(&self, name: &str, value: &str) -> String {
        format!("--{name} {value}")
    }

    fn conversion(&self) -> &str {
        "--cast converts the file"
    }

    /// A bar on a terminal, and elsewhere one line that ends in `wait`.
    fn progress(&self, title: String, wait: &'static str) -> Box<dyn FnMut(Progress)> {
        let mut bar = None;
        Box::new(move |progress| {
            let bar = bar.get_or_insert_with(|| start_bar(title.clone(), wait));
            bar.set_message(progress.activity);
            bar.set_position((progress.fraction * BAR_STEPS as f64) as u64);
        })
    }

    fn note(&self, message: &str) {
        let _ = writeln!(io::stderr(), "{message}");
    }
}

fn start_bar(title: String, wait: &str) -> ProgressBar {
    let bar = ProgressBar::new(BAR_STEPS);
    if bar.is_hidden() {
        Terminal.note(&format!("{title}{wait}"));
    }
    let style = ProgressStyle::with_template("{prefix} [{bar:20}] {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    bar.with_style(style).with_prefix(title).with_finish(ProgressFinish::AndClear)
}

/// Writes to standard error. The first line stays whole, for those who search logs for it.
pub fn tell(label: &str, colour: AnsiColor, message: &str) {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    let line = |line: &str| match line.strip_prefix("hint: ") {
        Some(hint) => text::wrap("  = hint: ", hint),
        None => format!("{line}\n"),
    };
    let message: String = message.lines().map(line).collect();
    let _ = write!(anstream::stderr(), "{style}{label}:{style:#} {message}");
}
