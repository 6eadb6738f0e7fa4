//! `probe --from`: a GPU's rates from tables of timings.

use rhocast_core::Result;
use rhocast_core::text::{self, BOLD};
use rhocast_core::validate::ValidationSummary;
use rhocast_machine::Source;

use crate::answer::Answer;
use crate::machines::Shown;
use crate::{args, validate};

#[derive(serde::Serialize)]
struct Fitted<'a> {
    #[serde(flatten)]
    shown: Shown<'a>,
    file: String,
    fitted: Vec<String>,
    validation: &'a ValidationSummary,
}

pub fn probe(args: &args::Probe) -> Result<Answer> {
    let (base, output) =
        args.machine.as_ref().zip(args.output.as_ref()).expect("--from requires both");
    let (defaults, credit) = (args.rows.defaults()?, args.credit.as_deref());
    let base = args::place(&args.changes, &args.device)?.open_machine(base)?;
    let (machine, validation) = base.fit_with(&args.from, &defaults, credit, output)?;
    let validation = validation.summary(None);

    let fitted =
        machine.0.fields().filter(|(_, field)| field.is_some_and(|f| f.source == Source::Fitted));
    let row = |(key, field)| {
        let [path, value, ..] = rhocast_core::machine::field_row(key, field);
        [path, value, key.about().to_owned()]
    };
    let rows: Vec<[String; 3]> = fitted.map(row).collect();
    let text = format!(
        "{BOLD}{} fitted{BOLD:#}, and kept in {}\n\n{}\nOn the same rows: {}",
        text::count(rows.len(), "value"),
        output.display(),
        text::table("  ", &rows),
        validate::page(&validation),
    );
    let (shown, file) = (Shown::of(&machine.0, "")?, output.to_string_lossy().into());
    let fitted = rows.into_iter().map(|[path, ..]| path).collect();
    Ok(Answer::new(text, Fitted { shown, file, fitted, validation: &validation })
        .warn(&validation.warnings))
}
