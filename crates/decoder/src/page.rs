//! A job's cost, for people.

use indexmap::{IndexMap, IndexSet};
use rhocast_core::explain::{self, gpu};
use rhocast_core::text::{self, BOLD};
use rhocast_core::{Derivation, Result};
use serde::Serialize;

use crate::program::Pass;
use crate::{Generation, Job, Phase, Size};

/// The names of [`Generation::figures`].
pub const FIGURES: [&str; 5] = ["first token", "later token", "tokens/s", "J/token", "memory"];

/// Three digits, or all those before the point.
pub fn rate(tokens_per_s: f64) -> String {
    match tokens_per_s {
        1000.0.. => text::grouped(tokens_per_s.round() as i64),
        ..0.01 => format!("{tokens_per_s:.2e}"),
        _ => text::digits(tokens_per_s),
    }
}

/// A ceiling alone.
pub fn ceiling(size: Size, most: Option<i64>) -> String {
    match most {
        None => "unknown".into(),
        Some(0) => "none".into(),
        Some(most) if most == size.most() => "any".into(),
        Some(most) => text::grouped(most),
    }
}

/// What some predictions of one model rest on: each clause once, after the machines that it is about.
pub fn notes<'a>(all: impl Iterator<Item = &'a Generation>) -> Vec<[String; 2]> {
    let (mut bases, mut assumed) = (IndexMap::<&str, IndexSet<&str>>::new(), IndexSet::new());
    let mut limit = None;
    for it in all {
        for clause in it
            .predicted
            .basis
            .iter()
            .flat_map(|basis| basis.rsplit(": ").take(1).flat_map(|it| it.split("; ")))
        {
            bases.entry(clause).or_default().insert(it.job.machine.name());
        }
        assumed.extend(it.predicted.assumed.iter().map(String::as_str));
        limit = limit.or(it.context_limit());
    }
    let basis = |(clause, names)| ["basis".into(), format!("{}: {clause}", text::list(names))];
    let assumed = assumed.into_iter().map(|words| ["assumed".into(), words.into()]);
    let limit = limit.map(|words| ["context".into(), words]);
    limit.into_iter().chain(bases.into_iter().map(basis)).chain(assumed).collect()
}

impl Job {
    /// Such as `batch=8 prompt=2048`, without the sizes that vary.
    pub fn sizes_text(&self, varying: &[Size]) -> String {
        let fixed = Size::ALL.into_iter().filter(|size| !varying.contains(size));
        Vec::from_iter(fixed.map(|size| format!("{}={}", size.name(), self.size(size)))).join(" ")
    }
}

impl Generation {
    /// Such as `config.json: llama, 8.03 billion parameters in bf16`.
    pub fn title(&self) -> String {
        let Job { config, dtype, weights, .. } = &self.job;
        let count = match self.parameters as f64 {
            count @ 1e9.. => format!("{} billion", text::digits(count / 1e9)),
            count @ 1e6.. => format!("{} million", text::digits(count / 1e6)),
            count => text::grouped(count as i64),
        };
        let quantized =
            if weights == dtype { String::new() } else { format!(", with {weights} matrices") };
        format!("{}: {}, {count} parameters in {dtype}{quantized}", config.name, config.family)
    }

    /// The answer in one line.
    pub fn headline(&self) -> String {
        let predicted = &self.predicted;
        let energy = predicted.token_j.map(|joules| format!(", {} a token", text::joules(joules)));
        let fit = match predicted.fits {
            Some(true) => "; it fits",
            Some(false) => "; it does not fit in memory",
            None => "",
        };
        let (first, rate) = (text::seconds(predicted.first_token_s), rate(predicted.tokens_per_s));
        format!("{first} to the first token, {rate} tokens/s{}{fit}", energy.unwrap_or_default())
    }

    /// A cell for each of [`FIGURES`].
    pub fn figures(&self) -> [String; 5] {
        let predicted = &self.predicted;
        [
            text::seconds(predicted.first_token_s),
            predicted.token_s.map_or("none".into(), text::seconds),
            rate(predicted.tokens_per_s),
            predicted.token_j.map_or("unknown".into(), text::joules),
            text::bytes(predicted.memory_bytes as f64),
        ]
    }

    /// What binds it, unless it does not fit.
    pub fn verdict(&self) -> String {
        match self.predicted.fits {
            Some(false) => "it does not fit".into(),
            _ => self.predicted.bound.clone(),
        }
    }

    /// What its memory holds.
    pub fn memory_text(&self) -> String {
        let memory = &self.memory;
        let [all, weights, cache, activations] =
            [memory.total(), memory.weights_bytes, memory.cache_bytes, memory.activations_bytes]
                .map(|bytes| text::bytes(bytes as f64));
        let relation =
            if self.predicted.fits == Some(false) { ", more than the" } else { " of the" };
        let room = memory
            .usable_bytes
            .map(|it| format!("{relation} machine's {}", text::bytes(it as f64)));
        let room = room.unwrap_or_default();
        format!("{all}{room}: weights {weights}, KV cache {cache}, activations {activations}")
    }

    /// What the prediction rests on, if that is more than a CPU's probe.
    fn basis_text(&self) -> Option<String> {
        Some(gpu::basis(
            self.predicted.basis.as_ref()?,
            &Vec::from_iter(self.predicted.borrowed.clone()),
        ))
    }

    /// The model's own limit on a sequence, if memory would hold a longer one.
    fn context_limit(&self) -> Option<String> {
        let (allowed, fitting) = self.job.config.positions.zip(self.ceilings?.prompt)?;
        (allowed < fitting).then(|| format!("the config allows {} tokens", text::grouped(allowed)))
    }

    fn ceilings_text(&self) -> Option<String> {
        let ceilings = self.ceilings?;
        let (prompt, batch) = (ceilings.prompt?, ceilings.batch?);
        let words = |size: Size, most| match most {
            0 => format!("no {}", size.name()),
            most if most == size.most() => format!("any {}", size.name()),
            most => format!("{}={most}", size.name()),
        };
        let own = self.context_limit().map(|words| format!("; {words}"));
        Some(format!(
            "{} fits at this batch, and {} at this prompt{}",
            words(Size::Prompt, prompt),
            words(Size::Batch, batch),
            own.unwrap_or_default()
        ))
    }

    /// Where the time goes, before the first tokens and after them.
    fn times(&self) -> String {
        let row = |(kind, first_s): (&str, f64)| {
            let later = self.steps.times().find(|(other, _)| *other == kind);
            let later = later.map_or(String::new(), |(_, time_s)| text::seconds(time_s));
            [text::seconds(first_s), later, kind.into()]
        };
        let mut rows = vec![["prompts", "later tokens", "part"].map(String::from)];
        rows.extend(self.prompts.times().map(row));
        text::table("  ", &rows)
    }

    /// The page of `predict`.
    pub fn page(&self) -> String {
        let predicted = &self.predicted;
        let [time, low, high] =
            [predicted.time_s, predicted.time_low_s, predicted.time_high_s].map(text::seconds);
        let bound = |time_s, phase: &Phase| {
            format!("{}, bound by {}", text::seconds(time_s), phase.bound())
        };
        let drawn = predicted.power_w.zip(predicted.energy_j).zip(predicted.power_source);
        let power = drawn.map_or("unknown".into(), |((watts, joules), source)| {
            format!(
                "{}, {}, {}",
                text::watts(watts),
                text::joules(joules),
                explain::power_words(source)
            )
        });
        let rows = [
            ("model", Some(self.title())),
            ("job", Some(self.job.sizes_text(&[]))),
            ("predicted for", Some(self.setting.clone())),
            ("whole batch", Some(format!("{time} (90%: {low} to {high})"))),
            ("first token", Some(bound(predicted.first_token_s, &self.prompts))),
            ("later token", predicted.token_s.map(|time_s| bound(time_s, &self.steps))),
            ("power", Some(power)),
            ("memory", Some(self.memory_text())),
            ("ceilings", self.ceilings_text()),
            ("basis", self.basis_text()),
            ("assumed", Some(predicted.assumed.join("; ")).filter(|it| !it.is_empty())),
        ];
        let rows = rows.into_iter().filter_map(|(name, words)| Some([name.into(), words?]));
        let rows = text::table("  ", &Vec::from_iter(rows));
        format!("{BOLD}{}{BOLD:#}\n\n{rows}\n{}", self.headline(), self.times())
    }
}

/// The answer of `explain` for a model.
#[derive(Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    generation: Generation,
    /// In the kernel language.
    program: String,
    /// The first pass over the prompts, and a step in the middle of the later ones.
    passes: Vec<rhocast_core::Summary>,
    #[serde(skip)]
    derived: Vec<(Pass, Derivation)>,
}

impl Explanation {
    pub fn of(job: &Job) -> Result<Explanation> {
        let (prompts, steps) = (job.prompt_passes(), job.steps());
        let chosen = prompts.first().into_iter().chain(steps.get(steps.len() / 2));
        let derived = chosen.map(|(pass, _)| Ok((*pass, job.derive(*pass)?)));
        let derived: Vec<(Pass, Derivation)> = derived.collect::<Result<_>>()?;
        Ok(Explanation {
            generation: job.predict()?,
            program: job.program.text(derived[derived.len() - 1].0),
            passes: derived.iter().map(|(_, derivation)| derivation.summary()).collect(),
            derived,
        })
    }

    pub fn text(&self) -> String {
        let mut sections = Vec::new();
        for ((pass, derivation), summary) in self.derived.iter().zip(&self.passes) {
            let Pass { sequences, new, tokens } = pass;
            let what = if sections.is_empty() { "A pass over prompts" } else { "A later step" };
            let time = text::seconds(summary.predicted.time_s);
            let title = format!("{what}, with B={sequences} N={new} T={tokens}: {time}");
            let tables = [explain::times(&summary.predicted), gpu::launches(derivation)];
            sections.push((title, tables.join("\n").trim_end().to_owned() + "\n"));
        }
        let (_, last) = &self.derived[self.derived.len() - 1];
        let computed = "DNF: what is left of the program in that pass";
        sections.push((computed.into(), text::code("  ", &last.dnf().to_string())));
        sections.iter().fold(self.generation.page(), |page, (title, body)| {
            format!("{page}\n{BOLD}{title}{BOLD:#}\n\n{body}")
        })
    }
}
