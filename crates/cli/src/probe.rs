//! `probe`: measure a device, and keep its machine.

use rhocast_core::device::Kind;
use rhocast_core::files::{Content, Destination};
use rhocast_core::{Device, Error, Frontend, Result, text};
use rhocast_machine::Key;
use rhocast_measure::gpu::Bracketing;
use rhocast_measure::{Effort, Limit, Renewal};

use crate::answer::Answer;
use crate::args;
use crate::machines::Shown;
use crate::terminal::Terminal;

#[derive(serde::Serialize)]
struct Probed<'a> {
    #[serde(flatten)]
    shown: Shown<'a>,
    file: String,
    renewed: bool,
    kept: Vec<String>,
}

pub fn probe(args: &args::Probe) -> Result<Answer> {
    let device: Device = args.device.name.parse()?;
    if args.rows.are_given() || !args.changes.set.is_empty() {
        return Err(Error::input("--realization, --launch and --set go with --from"));
    }
    let check = |path| Destination::check(path, Content::Machine);
    let destination = args.output.as_deref().map(check).transpose()?;
    let limit = args.limit.as_deref().map(limit_bytes).transpose()?;
    let bracket_bar = || Terminal.progress("Bracketing the reservation".into(), "");
    // This comes before the device is opened, since a child could not use it afterwards.
    let (limit, brackets) = match args.reservation.then(|| device.kind()) {
        None => Default::default(),
        Some(Kind::Host) => {
            (Some(Limit::new(limit).map_err(Error::from_measure)?), Default::default())
        }
        Some(Kind::Gpu(api, index)) => {
            (None, Bracketing { limit }.run(api, index, &mut bracket_bar()))
        }
        Some(Kind::Emulated(_)) => {
            return Err(Error::input("an emulator has no memory of its own to bracket")
                .hint("`rhocast probe --reservation` brackets the host's"));
        }
    };
    let store = device.store()?;
    let effort = if args.thorough { Effort::Thorough } else { Effort::Quick };
    let measure = || {
        let (subject, wait) = device.probe_words(args.thorough);
        let mut progress = Terminal.progress(format!("Measuring {subject}"), wait);
        let mut machine = store.probe(effort, &mut progress)?;
        drop(progress);
        if let Some(limit) = limit {
            limit.bracket(&mut machine, &mut bracket_bar())?;
        }
        brackets.put(&mut machine).map(|()| machine)
    };
    let (renewal, path) = match destination {
        Some(destination) => {
            let name = destination.path().file_stem().unwrap_or_default().to_string_lossy();
            let named = || {
                let mut machine = measure()?;
                machine.name = name.into();
                Ok(machine)
            };
            let renewal =
                Renewal::of(destination.path(), args.force, named).map_err(Error::from_measure)?;
            destination.write(&renewal.text)?;
            (renewal, destination.path().to_owned())
        }
        None => {
            (store.renew(args.force, measure).map_err(Error::from_measure)?, store.local_path())
        }
    };
    let Renewal { machine, is_renewed: renewed, kept, warnings, .. } = renewal;
    let (shown, kept) = (Shown::of(&machine, "")?, Vec::from_iter(kept.into_iter().map(Key::path)));
    let what = if renewed { "Kept" } else { "These are the earlier rates, which stay" };
    let mut text = format!("{}\n{what} in {}\n", shown.text, path.display());
    if !kept.is_empty() {
        text += &text::wrap("Left as you wrote them: ", &text::list(&kept));
    }
    let file = path.to_string_lossy().into();
    let mut answer = Answer::new(text, Probed { shown, file, renewed, kept }).warn(&warnings);
    if limit.is_some() && machine.get(Key::SmallestFailure).is_none() {
        let open = "no allocation failed inside the limit, so memory.reservation stays unknown";
        answer.warnings.push(open.into());
    }
    answer.warnings.extend(brackets.warnings);
    Ok(answer)
}

fn limit_bytes(text: &str) -> Result<u64> {
    match rhocast_machine::parse_bytes(text) {
        Ok(bytes @ 1..) => Ok(bytes as u64),
        Ok(_) => Err(Error::input("it must be more than 0")),
        Err(cause) => Err(Error::input(cause)),
    }
    .map_err(|error| error.at(format!("--limit {text}")))
}
