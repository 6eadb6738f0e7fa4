//! OpenMP's directives and calls.

use super::clauses::{Clause, clauses, construct};
use super::judge::Judge;
use super::lex::{Token, spell, split};
use super::preprocess::Preprocessor;
use super::types::Kind;
use crate::ledger::Hit;
use crate::text::{Place, Text, among};

/// Operators of reductions whose result no order can change.
const EXACT_OPERATORS: &str = "max min & | ^ && || iand ior ieor .and. .or. .eqv. .neqv.";
/// The kinds of schedule, each with its number in `omp_sched_t` and its rule.
const SCHEDULES: [(&str, &str, &str); 4] = [
    ("static", "1", "omp-static"),
    ("dynamic", "2", "omp-dynamic"),
    ("guided", "3", "omp-dynamic"),
    ("auto", "4", "omp-auto"),
];

impl Judge<'_> {
    /// Of the tokens after `omp`.
    pub(super) fn openmp(&self, source: &Preprocessor, tokens: &[Token], place: Place) -> Vec<Hit> {
        let clauses = clauses(tokens, self.is_fixed_form());
        let mut hits = self.openmp_directive(source, &clauses, place);
        // The variants of a metadirective.
        for clause in clauses.iter().filter(|clause| among("when otherwise default", &clause.name))
        {
            let variant =
                clause.arguments.and_then(|list| split(list, ":").pop()).unwrap_or_default();
            hits.extend(self.openmp_directive(
                source,
                &super::clauses::clauses(variant, self.is_fixed_form()),
                place,
            ));
        }
        hits
    }

    fn openmp_directive(
        &self,
        source: &Preprocessor,
        clauses: &[Clause],
        place: Place,
    ) -> Vec<Hit> {
        let has = |words| clauses.iter().any(|clause| clause.is_bare(words));
        let Some(first) =
            clauses.first().filter(|first| !among("end cancel cancellation", &first.name))
        else {
            return Vec::new();
        };
        let name = || Text::new(format!("omp {}", construct(clauses)), place);
        let mut hits = Vec::new();
        if has("simd") {
            hits.push(Hit::of("omp-simd", &name()));
        } else if has("task taskloop loop") {
            hits.push(Hit::of("omp-task", &name()));
        } else if first.name == "unroll" {
            hits.push(Hit::of("unroll-pragma", &name()));
        }
        if has("for do") && clauses.iter().all(|clause| clause.name != "schedule") {
            hits.push(Hit::of(
                "omp-no-schedule",
                &Text::new(format!("{} without schedule", &*name()), place),
            ));
        }
        for clause in clauses.iter().filter(|_| first.name != "declare") {
            let Some(list) = clause.arguments else { continue };
            let written = Text::new(clause.spell(), place);
            hits.extend(match &*clause.name {
                "schedule" | "dist_schedule" => Some(self.schedule(list, &written)),
                "num_threads" => Some(self.threads(list, &written)),
                "num_teams" | "thread_limit" => Some(Hit::of("omp-limit", &written)),
                "proc_bind" => Some(Hit::of("omp-bind", &written)),
                "simdlen" | "safelen" => Some(Hit::of("omp-simd", &written)),
                "order" => Some(Hit::of("omp-task", &written)),
                "reduction" => {
                    Some(reduction(source, list, &written, self.ledger.facts.ordered_reductions))
                }
                _ => None,
            });
        }
        hits
    }

    fn schedule(&self, list: &[Token], written: &Text) -> Hit {
        let kind = split(list, ":").pop().and_then(|rest| split(rest, ",").first().copied());
        let kind = spell(kind.unwrap_or_default()).replace(' ', "");
        match SCHEDULES.iter().find(|(name, ..)| *name == kind) {
            Some((.., rule)) => Hit::of(rule, written),
            None if kind == "runtime" => Hit::of("omp-runtime", written),
            None => {
                Hit::unresolved(written, "Its kind is a macro that is not defined in the files.")
            }
        }
    }

    /// What `schedule(runtime)` comes to, under the schedules that the file or its jobs set.
    pub(super) fn runtime_schedule(&self, hit: Hit) -> Hit {
        let schedules =
            if self.schedules.is_empty() { &self.ledger.facts.schedules } else { &self.schedules };
        let adaptive =
            schedules.iter().flatten().find(|(rule, _)| among("omp-dynamic omp-auto", rule));
        match adaptive {
            Some((rule, place)) => hit
                .under(rule)
                .detail(format!("The schedule is set at {}.", self.ledger.locate(*place))),
            None => hit.met(
                !schedules.is_empty()
                    && schedules
                        .iter()
                        .all(|set| set.is_some_and(|(rule, _)| rule == "omp-static")),
            ),
        }
    }

    fn threads(&self, count: &[Token], written: &Text) -> Hit {
        match self.ledger.facts.thread_limit {
            Some((limit, place)) if spell(count).parse().is_ok_and(|count: u64| count > limit) => {
                Hit::of("ignored", written)
                    .detail(format!("OMP_THREAD_LIMIT is lower, at {}.", self.ledger.locate(place)))
            }
            _ => Hit::of("omp-threads", written),
        }
    }

    pub(super) fn openmp_call(
        &mut self,
        name: &str,
        list: &[Token],
        written: &Text,
    ) -> Option<Hit> {
        let first = spell(split(list, ",")[0]).replace(' ', "");
        Some(match name {
            "omp_set_num_threads" => self.threads(list, written),
            "omp_set_dynamic" if among("0 false .false.", &first) => {
                Hit::of("omp-adjust-off", written)
            }
            "omp_set_dynamic" if among("true .true.", &first) || first.parse::<i64>().is_ok() => {
                Hit::of("omp-adjust", written)
            }
            "omp_set_dynamic" => Hit::unresolved(written, "Its argument is not a constant."),
            "omp_set_schedule" => {
                let kind = SCHEDULES.iter().find(|(name, number, _)| {
                    first.contains(&format!("omp_sched_{name}")) || first == *number
                });
                let hit = kind.map_or(
                    Hit::unresolved(written, "Its kind is not a constant."),
                    |(.., rule)| Hit::of(rule, written),
                );
                self.schedules.insert(Some((&hit.rule.id, hit.place)));
                hit
            }
            _ => return None,
        })
    }
}

/// `list` is `[MODIFIER,] OPERATOR : VARIABLES`. A reduction is admissible if its operator is exact, as
/// `min` and `max` are, or if each variable is an integer in every live arm. A type that is not known,
/// such as a template's parameter, leaves it conditional.
pub fn reduction(source: &Preprocessor, list: &[Token], written: &Text, ordered: bool) -> Hit {
    let parts = split(list, ":");
    let operator = spell(split(parts[0], ",").pop().unwrap_or_default()).replace(' ', "");
    let variables = split(parts.get(1).copied().unwrap_or_default(), ",");
    let names = variables.iter().map(|variable| variable.first().map_or("", |name| &name.text));
    let worst = names.map(|name| (source.types.kind(name, &source.macros.table), name)).max();
    let (kind, name) = worst.unwrap_or((Kind::Unknown, ""));
    let doubt = (kind == Kind::Unknown).then(|| format!("`{name}` is not known to be an integer."));
    Hit::of("reduction", written)
        .met(ordered || among(EXACT_OPERATORS, &operator) || kind == Kind::Exact)
        .unless_met(doubt)
}
