//! `emit`: source text that stands alone.

use std::path::Path;

use rhocast_core::files::{Content, Destination};
use rhocast_core::{Machine, Result, Target};
use rhocast_measure::LOCAL;

use crate::answer::Answer;
use crate::args;

#[derive(serde::Serialize)]
struct Emitted {
    target: &'static str,
    file: Option<String>,
    source: String,
}

pub fn emit(args: &args::Emit) -> Result<Answer> {
    let name = args.problem.target.as_deref().unwrap_or("c");
    let target: Target = name.parse()?;
    let is_stdout = |path: &Path| ["-", "/dev/stdout"].map(Path::new).contains(&path);
    let file = args.output.as_deref().filter(|path| !is_stdout(path));
    let destination = file.map(|path| Destination::check(path, Content::Code)).transpose()?;
    let problem = args::Problem { target: Some(name.into()), ..args.problem.clone() };
    let derivation = problem.derive()?;
    let source = derivation.emit_with(target, args.main, args.autotune)?;
    let text = match destination {
        Some(destination) => destination.write(&source).map(|()| String::new())?,
        None => source.clone(),
    };
    let file = file.map(|path| path.to_string_lossy().into());
    let mut answer = Answer::new(text, Emitted { target: target.name(), file, source });
    let (named, used) = (problem.machine(), derivation.machine().name());
    let is_named = || Ok(named != LOCAL && Machine::open(named)?.name() == used);
    if target.usual_gpu() == Some(used) && !is_named()? {
        answer.warnings.push(format!("--machine names no GPU, so this is derived for {used}"));
    }
    Ok(answer)
}
