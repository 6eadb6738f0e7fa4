//! Open MPI: the algorithms of collectives, and where the ranks run.

use std::collections::{BTreeMap, BTreeSet};

use super::Environment;
use crate::command::Site;
use crate::ledger::{Hit, Ledger};
use crate::text::{Text, among, is_hidden, is_known};

/// Options with one value that decides nothing here, without their dashes.
const VALUED: &str = "n np c H host hosts hostfile machinefile f wdir wd path prefix timeout \
    output-filename output display rank-by report-uri report-pid launch-agent tmpdir cpu-set \
    launcher bootstrap iface";

/// Options that stand for parameters, each with the parameter and whether it has a value.
const SHORTHANDS: [(&str, &str, bool); 9] = [
    ("bind-to", BINDING, true),
    ("bind-to-core bind-to-none bind-to-socket", BINDING, false),
    ("map-by", MAPPING, true),
    ("N npernode npersocket ppn ppr cpus-per-proc cpus-per-rank", "ranks_per_object", true),
    ("bycore byslot bynode pernode", "ranks_per_object", false),
    ("rankfile rf cpu-list", "rmaps_rank_file_path", true),
    ("oversubscribe", "rmaps_base_oversubscribe", false),
    ("tune am", "mca_base_param_files", true),
    ("app", "mca_base_param_files", true),
];
const BINDING: &str = "hwloc_base_binding_policy";
const MAPPING: &str = "rmaps_base_mapping_policy";

/// Components that outrank `tuned`, or may.
const RIVALS: &str = "han ucc hcoll adapt xhc acoll";
/// That of `tuned`, unless it is set.
const TUNED_PRIORITY: i64 = 30;

/// A parameter's value, in lower case, and how it was written.
struct Setting {
    value: String,
    written: Text,
}

#[derive(Default)]
pub struct Parameters(BTreeMap<String, Setting>);

impl Parameters {
    pub fn of(environment: &Environment) -> Parameters {
        let mut parameters = Parameters::default();
        for (setting, value) in environment.starting_with("OMPI_MCA_") {
            let name = &setting["OMPI_MCA_".len()..setting.len() - value.len() - 1];
            parameters.set(name, &value, setting.clone());
        }
        parameters
    }

    fn set(&mut self, name: &str, value: &str, written: Text) {
        self.0.insert(name.into(), Setting { value: value.to_ascii_lowercase(), written });
    }

    fn is_on(&self, name: &str) -> bool {
        let on = |value: &str| {
            among("true yes enabled t", value) || value.parse().is_ok_and(|n: i64| n != 0)
        };
        self.0.get(name).is_some_and(|setting| on(&setting.value))
    }

    /// Whether the list of components has any of these.
    fn selects(&self, components: &str) -> Option<bool> {
        let list = &self.0.get("coll")?.value;
        let listed = |name| list.trim_start_matches('^').split(',').any(|item| item == name);
        Some(components.split(' ').any(|name| listed(name) != list.starts_with('^')))
    }

    /// Judges the collectives, and returns whether any has a setting.
    pub fn judge_collectives(&self, ledger: &mut Ledger, site: &Site) -> bool {
        let tuned = self.selects("tuned") != Some(false);
        let effective = tuned && self.is_on("coll_tuned_use_dynamic_rules");
        let (mut hits, mut forced) = (Vec::new(), BTreeSet::new());
        for (name, Setting { value, written }) in &self.0 {
            let tuned = name.strip_prefix("coll_tuned_");
            hits.push(match tuned.and_then(|name| name.strip_suffix("_algorithm")) {
                _ if !is_known(value) && name.starts_with("coll") => {
                    Hit::unresolved(written, "Its value is not known.")
                }
                Some(_) if among("0 ignore", value) => Hit::of("mpi-chooses", written),
                Some(operation) => {
                    forced.insert(operation.to_owned());
                    Hit::of("mpi-forced", written).met(effective)
                }
                None if tuned == Some("dynamic_rules_filename") => {
                    Hit::of("mpi-rules-file", written)
                }
                None => continue,
            });
        }
        let any = !hits.is_empty();
        hits.extend(self.components().map(|(written, harmless)| {
            Hit::of("mpi-component", written).met(harmless && effective && !forced.is_empty())
        }));
        if let Some(first) = hits.first().filter(|_| !forced.is_empty()) {
            ledger.facts.forced.insert((forced, first.place));
        }
        ledger.add_all(hits, &site.used);
        any
    }

    /// The settings that choose among components, each with whether it lets `tuned` win.
    fn components(&self) -> impl Iterator<Item = (&Text, bool)> {
        let priority = |name: &str| self.0.get(name)?.value.parse::<i64>().ok();
        let tuned = priority("coll_tuned_priority").unwrap_or(TUNED_PRIORITY);
        self.0.iter().filter_map(move |(name, setting)| {
            let harmless =
                match name.strip_prefix("coll_").and_then(|n| n.strip_suffix("_priority")) {
                    Some("tuned") => tuned >= TUNED_PRIORITY,
                    Some(_) => priority(name).is_some_and(|other| other < tuned),
                    None if name == "coll" => {
                        setting.value.starts_with('^') || self.selects(RIVALS) == Some(false)
                    }
                    None => return None,
                };
            Some((&setting.written, harmless))
        })
    }

    fn placement(&self, program: &Text) -> Vec<Hit> {
        let [binding, mapping, count, file] =
            [BINDING, MAPPING, "ranks_per_object", "rmaps_rank_file_path"]
                .map(|name| self.0.get(name));
        let has = |setting: Option<&Setting>, parts: &str| {
            let mut items = setting.into_iter().flat_map(|s| s.value.split([':', ',', '=']));
            items.any(|item| among(parts, item))
        };
        let listed = file.is_some() || has(mapping, "rankfile pe-list");
        let bound = has(binding, "core hwthread cpu-list")
            || (binding.is_none() && (listed || has(mapping, "pe")));
        let fixed = bound && (listed || mapping.or(count).is_some());
        let judge = |setting: &Setting| match setting {
            _ if has(Some(setting), "none") => Hit::of("mpi-unbound", &setting.written),
            _ if has(Some(setting), "oversubscribe") => Hit::of("oversubscribe", &setting.written),
            _ if setting.value.starts_with(is_hidden) => {
                Hit::unresolved(&setting.written, "Its value is not known.")
            }
            _ => Hit::of("mpi-map", &setting.written).met(fixed),
        };
        let mut hits: Vec<Hit> =
            [mapping, binding, file].into_iter().flatten().map(judge).collect();
        if hits.is_empty() {
            hits.push(Hit::of("default-binding", &program.without("--bind-to")));
        }
        let oversubscribed = self.0.get("rmaps_base_oversubscribe");
        let oversubscribed = oversubscribed
            .filter(|s| s.value == "oversubscribe" || self.is_on("rmaps_base_oversubscribe"));
        hits.extend(oversubscribed.map(|setting| Hit::of("oversubscribe", &setting.written)));
        hits
    }
}

/// Judges `mpirun` or `mpiexec`. Returns the command that it starts, whose `environment` it adds to.
pub fn launch<'a>(
    ledger: &mut Ledger,
    words: &'a [Text],
    environment: &mut Environment,
    site: &Site,
) -> &'a [Text] {
    let mut given = Vec::new();
    // Colons separate several programs, each with options of its own.
    let programs = words[1..].split(|word| &**word == ":");
    let programs: Vec<_> =
        programs.map(|words| options(ledger, words, &mut given, environment, site)).collect();
    let rest = programs[0];
    if rest.is_empty() && given.is_empty() {
        return rest;
    }
    // The command line wins over the environment.
    let mut parameters = Parameters::of(environment);
    given.into_iter().for_each(|(name, value, written)| parameters.set(&name, &value, written));
    let mut hits = parameters.placement(&words[0]);
    if let Some(file) = parameters.0.get("mca_base_param_files") {
        hits.push(Hit::unresolved(&file.written, "The settings in this file are not read."));
    }
    if !parameters.judge_collectives(ledger, site) {
        hits.push(Hit::of("mpi-default", &words[0].without("a forced collective")));
    }
    ledger.add_all(hits, &site.used);
    rest
}

/// A parameter, its value, and how it was written.
type Given = (String, String, Text);

/// Takes the options at the start of `words`, and returns what follows them.
fn options<'a>(
    ledger: &mut Ledger,
    mut words: &'a [Text],
    given: &mut Vec<Given>,
    environment: &mut Environment,
    site: &Site,
) -> &'a [Text] {
    while let Some((word, after)) = words.split_first() {
        if word.starts_with(is_hidden) && !word.contains('/') && !after.is_empty() {
            let hit = Hit::unresolved(word, "Its value is not known, and may hold options.");
            ledger.add(hit, &site.used);
            words = after;
        } else if word.starts_with('-') {
            words = &after[option(word, after, given, environment).min(after.len())..];
        } else {
            break;
        }
    }
    words
}

/// Takes one option, and returns how many of the words `after` it are its values.
fn option(
    word: &Text,
    after: &[Text],
    given: &mut Vec<Given>,
    environment: &mut Environment,
) -> usize {
    let option = word.trim_start_matches('-');
    let (name, attached) = option.split_once('=').map_or((option, None), |(n, v)| (n, Some(v)));
    let written = |count: usize| Text::join([word].into_iter().chain(after.iter().take(count)));
    let shorthand = SHORTHANDS.iter().find(|(names, ..)| among(names, name));
    let count = usize::from(attached.is_none());
    match (name, after, shorthand) {
        ("mca" | "gmca" | "omca" | "prtemca" | "pmixmca", [parameter, value, ..], _) => {
            given.push((parameter.to_string(), value.to_string(), written(2)));
            2
        }
        ("genv" | "env", [name, value, ..], _) if !name.contains('=') => {
            environment.set(&name.replaced(format!("{}={}", &**name, &**value)));
            2
        }
        ("x" | "genv" | "env", [setting, ..], _) => {
            environment.set(setting);
            1
        }
        (_, _, Some((_, parameter, true))) => {
            let value = attached.or(after.first().map(|value| &**value)).unwrap_or("");
            given.push((parameter.to_string(), value.into(), written(count)));
            count
        }
        (_, _, Some((_, parameter, false))) => {
            given.push((parameter.to_string(), name.replace("bind-to-", ""), written(0)));
            0
        }
        _ => count * usize::from(among(VALUED, name)),
    }
}
