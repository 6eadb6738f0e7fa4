//! `machine`: the machines that have names, or the fields of one.

use indexmap::IndexMap;
use rhocast_core::machine::field_row;
use rhocast_core::text::{self, BOLD};
use rhocast_core::{Device, Error, Result};
use rhocast_machine::{Key, Machine, MeasuredPower, Selection};
use rhocast_measure::{LOCAL, Store};
use serde::Serialize;

use crate::answer::Answer;
use crate::{args, summary};

#[derive(Serialize)]
struct Listed {
    machines: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    about: String,
}

/// ψ: the field or the group at a path, or with no path the whole machine.
#[derive(Serialize)]
pub struct Shown<'a> {
    #[serde(flatten)]
    selection: Selection<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    /// What stands in for a field under each realization.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    by_realization: IndexMap<String, Selection<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    measured_power: &'a [MeasuredPower],
    #[serde(skip)]
    pub text: String,
}

pub fn show(args: &args::Machine) -> Result<Answer> {
    let options = args::place(&args.changes, &args.device)?;
    let path = args.path.as_deref().unwrap_or("");
    match &args.machine {
        None if options.is_local() && options.device == Device::default() => Ok(list()),
        Some(file) if crate::ensemble::is_file(file) => crate::ensemble::show(file, path, &options),
        name => {
            let machine = options.open_machine(name.as_deref().unwrap_or(LOCAL))?;
            Shown::of(&machine.0, path).map(|shown| Answer::new(shown.text.clone(), shown))
        }
    }
}

/// The machines that have names. It never probes.
fn list() -> Answer {
    let store = Store::in_home();
    let row = |name: String| {
        let machine =
            if name == LOCAL { store.kept() } else { store.open(&name, &mut drop).map(Some) };
        let about = match machine {
            Ok(Some(machine)) => summary(&machine),
            Ok(None) => "this machine; it is measured on first use, or by `rhocast probe`".into(),
            Err(error) => error.to_string(),
        };
        [name, about]
    };
    let rows: Vec<[String; 2]> = store.names().into_iter().map(row).collect();
    let text = text::table("", &rows);
    let machines = rows.into_iter().map(|[name, about]| Entry { name, about }).collect();
    Answer::new(text, Listed { machines })
}

fn summary(machine: &Machine) -> String {
    let field = |key: Key| machine.get(key).map(|field| key.format(&field.value));
    let cores = text::count(machine.shape().cores as usize, "core");
    let is_gpu = machine.is_gpu();
    let parts = [
        field(Key::Model),
        Some(cores),
        field(Key::Isa),
        field(Key::PeakF32)
            .map(|peak| peak + " in f32" + &summary::artifact(machine.is_emulated())),
        field(Key::Capacity).filter(|_| is_gpu),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

impl<'a> Shown<'a> {
    pub fn of(machine: &'a Machine, path: &str) -> Result<Shown<'a>> {
        let (selection, mut by_realization) =
            (machine.psi(path).map_err(Error::input)?, IndexMap::new());
        let mut text = match selection {
            Selection::Field(general, field) => {
                let mut rows = Vec::new();
                for (key, field) in machine.by_realization(general) {
                    let [path, value, source, _] = field_row(key, Some(field));
                    by_realization.insert(path.clone(), Selection::Field(key, Some(field)));
                    rows.push([path, value, source]);
                }
                let [_, value, source, about] = field_row(general, field);
                let source = if source.is_empty() { source } else { source + "; " };
                text::wrap("", &format!("{BOLD}{value}{BOLD:#} ({source}{about})"))
                    + &text::table("  ", &rows)
            }
            _ if path.is_empty() => {
                let title =
                    text::wrap(&format!("{BOLD}{}{BOLD:#}: ", machine.name), &summary(machine));
                format!("{title}\n{}", field_table("  ", &selection))
            }
            _ => field_table("", &selection),
        };
        let has_power = selection.fields().iter().any(|(key, _)| *key == Key::Power);
        let measured_power = if has_power { machine.measured_powers() } else { &[] };
        if !measured_power.is_empty() {
            let row = |MeasuredPower { key, power_w }: &MeasuredPower| {
                let (power, threads) =
                    (text::watts(*power_w), text::count(key.threads as usize, "thread"));
                [power, key.dtype.clone(), threads, key.realization.clone(), key.kernel.clone()]
            };
            let rows: Vec<_> = measured_power.iter().map(row).collect();
            text += &format!("\nMeasured power\n{}", text::table("  ", &rows));
        }
        let name = path.is_empty().then_some(&*machine.name);
        Ok(Shown { selection, name, by_realization, measured_power, text })
    }
}

/// Numbers stand in a column. Names and lists would widen it, so they follow on lines of their own.
fn field_table(indent: &str, selection: &Selection) -> String {
    let (numbers, words): (Vec<_>, Vec<_>) =
        selection.fields().into_iter().partition(|(key, _)| key.unit().is_some());
    let numbers: Vec<_> = numbers.into_iter().map(|(key, field)| field_row(key, field)).collect();
    let words = words.into_iter().map(|(key, field)| match field_row(key, field) {
        [path, value, source, _] if source.is_empty() => [path, value],
        [path, value, source, _] => [path, format!("{value} ({source})")],
    });
    let tables = [text::table(indent, &numbers), text::table(indent, &words.collect::<Vec<_>>())];
    tables.into_iter().filter(|table| !table.is_empty()).collect::<Vec<_>>().join("\n")
}
