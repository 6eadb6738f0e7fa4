//! Two shell commands.

use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use rhocast_core::error::describe;
use rhocast_core::{Comparison, Error, ErrorKind, Result};
use rhocast_measure::paired::{Protocol, Round, Side};

use crate::answer::{Compared, Entry};
use crate::hashes::{Hashed, sha256};

/// The statuses with which a shell says that it cannot run a program, or cannot find it.
const CANNOT_RUN: [i32; 2] = [126, 127];
/// Bytes from the end of a failed command's standard error that the message quotes.
const QUOTED_BYTES: i64 = 1000;

/// What follows the seconds in the output of a command that times itself.
const OWN_TIME: &str = " s a call";

/// A command that has succeeded once.
struct Tried {
    side: &'static str,
    line: String,
    /// The SHA-256 of its standard output.
    output: String,
}

impl Tried {
    /// Runs it, and refuses it if it fails: the time of a failure says nothing.
    fn new(side: &'static str, line: &str) -> Result<Tried> {
        let mut tried = Tried { side, line: line.into(), output: String::new() };
        let mut run = || -> io::Result<(ExitStatus, Vec<u8>)> {
            let (mut errors, mut tail) = (tempfile::tempfile()?, Vec::new());
            let mut child =
                tried.command().stdout(Stdio::piped()).stderr(errors.try_clone()?).spawn()?;
            let output = child.stdout.take().map(sha256).transpose();
            let status = child.wait()?;
            tried.output = output?.unwrap_or_default();
            errors
                .seek(io::SeekFrom::End(-QUOTED_BYTES))
                .or_else(|_| errors.seek(io::SeekFrom::Start(0)))?;
            errors.read_to_end(&mut tail)?;
            Ok((status, tail))
        };
        let (status, errors) = run().map_err(no_shell)?;
        tried.check(status, &String::from_utf8_lossy(&errors)).map(|()| tried)
    }

    fn command(&self) -> Command {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", "--", &self.line])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    }

    fn check(&self, status: ExitStatus, errors: &str) -> Result<()> {
        if status.success() {
            return Ok(());
        }
        let absent = status.code().is_some_and(|code| CANNOT_RUN.contains(&code));
        let message =
            format!("--{}: `{}` failed ({status})\n{}", self.side, self.line, errors.trim_end());
        let error = Error::new(
            if absent { ErrorKind::Input } else { ErrorKind::Check },
            message.trim_end(),
        );
        Err(match absent || self.line.starts_with('-') {
            true => error.hint("with no KERNEL, A and B are shell commands"),
            false => error,
        })
    }

    /// Its program, and each of its words that names a file.
    fn files(&self) -> Vec<Hashed> {
        let words = shlex::split(&self.line).unwrap_or_default();
        let mut words =
            words.iter().skip_while(|word| word.contains('=') && !PathBuf::from(word).is_file());
        let program = words.next().and_then(|word| rhocast_device::locate(word));
        let arguments = words.map(PathBuf::from).filter(|path| path.is_file());
        let program = program.map(|path| Hashed::new(self.side, "binary", path));
        program
            .into_iter()
            .chain(arguments.map(|path| Hashed::new(self.side, "argument", path)))
            .collect()
    }

    fn repeat(&self, calls: u64) -> Result<f64> {
        let start = Instant::now();
        for _ in 0..calls {
            self.check(self.command().status().map_err(no_shell)?, "")?;
        }
        Ok(start.elapsed().as_secs_f64())
    }

    /// Runs it, and gives the last time that it prints as `SECONDS s a call`.
    fn own_time(&self) -> Result<f64> {
        let ran = self.command().stdout(Stdio::piped()).output().map_err(no_shell)?;
        self.check(ran.status, "")?;
        let output = String::from_utf8_lossy(&ran.stdout);
        let word =
            output.rsplit_once(OWN_TIME).and_then(|(before, _)| before.split_whitespace().last());
        let seconds = word.and_then(|word| word.parse().ok());
        seconds.filter(|seconds: &f64| *seconds > 0.0 && seconds.is_finite()).ok_or_else(|| {
            Error::input(format!("--{}: `{}` prints no time", self.side, self.line)).hint(format!(
                "--self-timed reads a line such as `1.5e-05{OWN_TIME}`, which `emit --main` writes"
            ))
        })
    }
}

/// Races two shell commands. `bits_changed` is about their standard outputs.
pub fn commands(lines: [&str; 2], mut protocol: Protocol, self_timed: bool) -> Result<Compared> {
    if lines.iter().any(|line| line.trim().is_empty()) {
        return Err(Error::input("a command is empty"));
    }
    let tried = [Tried::new("a", lines[0])?, Tried::new("b", lines[1])?];
    let (files, [a, b]) = (tried.iter().flat_map(Tried::files).collect(), &tried);
    let raced = if self_timed {
        protocol = Protocol { warm_up_s: 0.0, samples: 1, sample_s: 0.0, ..protocol };
        race_self_timed(&tried, protocol.rounds)?
    } else {
        let rounds =
            protocol.race(|side, calls| if side == Side::A { a } else { b }.repeat(calls))?;
        Comparison::new(rounds, Some(a.output != b.output))
    };
    let entries = [0, 1].map(|at| {
        let (command, output_sha256) = (lines[at].into(), tried[at].output.clone());
        Entry::Command { command, time_s: raced.times_s()[at], output_sha256 }
    });
    let differ = "the two commands print different things; make sure that they do the same work";
    let differ = (raced.bits_changed == Some(true)).then(|| differ.into());
    let mut answer = Compared::of_sides(raced, protocol, entries, None, Some(self_timed));
    answer.warnings.extend(differ);
    Ok(answer.finish(files, None))
}

/// Commands that warm up and time themselves run once in a round.
fn race_self_timed([a, b]: &[Tried; 2], rounds: usize) -> Result<Comparison> {
    let round = |number: usize| {
        let [early, late] = [[a, b], [b, a]][number % 2];
        Ok(Round::new(number.is_multiple_of(2), vec![early.own_time()?], vec![late.own_time()?]))
    };
    Ok(Comparison::new((0..rounds).map(round).collect::<Result<_>>()?, None))
}

fn no_shell(error: io::Error) -> Error {
    Error::new(ErrorKind::Environment, describe(&error)).at("running /bin/sh")
}
