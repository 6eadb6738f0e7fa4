//! `emit`: source text that stands alone.

use std::path::Path;

use rhocast_core::derivation::Problem;
use rhocast_core::files::{Content, Destination, Header};
use rhocast_core::{Error, Kernel, Machine, Result, Target};
use rhocast_measure::LOCAL;

use crate::answer::Answer;
use crate::args;
use crate::terminal::Terminal;

/// The target that is the kernel itself, and so needs no machine.
const KERNEL_LANGUAGE: &str = "moa";

#[derive(serde::Serialize)]
struct Emitted {
    target: &'static str,
    file: Option<String>,
    source: String,
    header: Option<String>,
    header_file: Option<String>,
}

pub fn emit(args: &args::Emit) -> Result<Answer> {
    let name = args.problem.target.as_deref().unwrap_or("c");

    let is_stdout = |path: &Path| ["-", "/dev/stdout"].map(Path::new).contains(&path);
    let file = args.output.as_deref().filter(|path| !is_stdout(path));
    if name.eq_ignore_ascii_case(KERNEL_LANGUAGE) {
        return kernel(args, file);
    }
    let target: Target = name.parse()?;
    let destination = file.map(|path| Destination::check(path, Content::Code)).transpose()?;
    let problem = args::Problem { target: Some(name.into()), ..args.problem.clone() };
    let derivation = problem.derive()?;
    let source = derivation.emit_with(target, args.main, args.autotune)?;
    let header = (args.header || target.has_header()).then(|| derivation.emit_header(target));
    let header = header.transpose()?;
    let shown = |path: &Path| path.to_string_lossy().into_owned();
    let mut emitted =
        Emitted { target: target.name(), file: None, source, header, header_file: None };
    let (mut text, mut warnings) = (String::new(), Vec::new());
    match (destination, &emitted.header) {
        (None, Some(header)) if args.header => text.clone_from(header),
        (None, _) => text.clone_from(&emitted.source),
        (Some(destination), Some(header)) if args.header => {
            Header::check(destination.path())?.write(header)?;
            emitted.header_file = file.map(shown);
        }
        (Some(destination), header) => {
            destination.write(&emitted.source)?;
            emitted.file = file.map(shown);
            // The source builds alone, so it is of use even where its header cannot be written.
            if let Some((path, header)) = Header::path_beside(&destination).zip(header.as_ref()) {
                match Header::check(&path).and_then(|place| place.write(header)) {
                    Ok(()) => emitted.header_file = Some(shown(&path)),
                    Err(error) => warnings.push(format!(
                        "{}; --header -o FILE puts the header elsewhere",
                        error.headline()
                    )),
                }
            }
        }
    }
    let mut answer = Answer::new(text, emitted);
    answer.warnings.extend(warnings);
    let (named, used) = (problem.machine(), derivation.machine().name());
    let is_named = || Ok(named != LOCAL && Machine::open(named)?.name() == used);
    if target.usual_gpu() == Some(used) && !is_named()? {
        answer.warnings.push(format!("--machine names no GPU, so this is derived for {used}"));
    }
    Ok(answer)
}

/// The kernel that a function or an einsum stands for. A function's sizes may stay open.
fn kernel(args: &args::Emit, file: Option<&Path>) -> Result<Answer> {
    if args.main || args.header || args.autotune {
        return Err(Error::input(
            "a kernel's text has no main program, no header and no autotuner",
        ));
    }
    let destination = file.map(|path| Destination::check(path, Content::Code)).transpose()?;
    let problem = args::Problem { target: None, ..args.problem.clone() };
    let (name, settings) = problem.settings()?;
    let source = if Kernel::is_loop_nest(name) {
        let options = settings.options(&Terminal)?;
        Problem::source(&Kernel::open(name, &options)?, options, &problem.inputs)?
    } else {
        let Problem { kernel, options, instance, .. } = problem.open()?.0;
        kernel.source(&options, Some(&instance))?
    };
    destination.iter().try_for_each(|destination| destination.write(&source))?;
    let (text, file) = (
        if file.is_some() { String::new() } else { source.clone() },
        file.map(|path| path.to_string_lossy().into()),
    );
    Ok(Answer::new(
        text,
        Emitted { target: KERNEL_LANGUAGE, file, source, header: None, header_file: None },
    ))
}
