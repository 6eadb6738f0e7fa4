//! OpenACC's directives.

use super::clauses::{Clause, clauses, construct};
use super::judge::Judge;
use super::lex::Token;
use super::openmp::reduction;
use super::preprocess::Preprocessor;
use crate::ledger::Hit;
use crate::text::{Place, Text};

const SIZES: [&str; 3] = ["num_gangs", "num_workers", "vector_length"];

impl Judge<'_> {
    /// Of the tokens after `acc`.
    pub(super) fn openacc(
        &self,
        source: &Preprocessor,
        tokens: &[Token],
        place: Place,
    ) -> Vec<Hit> {
        let clauses = clauses(tokens, self.is_fixed_form());
        let name = Text::new(format!("acc {}", construct(&clauses)), place);
        let mut hits = match clauses.first().map(|first| &*first.name) {
            Some("end") => return Vec::new(),
            Some("kernels") => vec![Hit::of("acc-kernels", &name)],
            Some("parallel") => vec![parallel(&clauses, &name)],
            _ => Vec::new(),
        };
        for clause in &clauses {
            let written = || Text::new(clause.spell(), place);
            hits.extend(match (&*clause.name, clause.arguments) {
                ("auto", None) => Some(Hit::of("acc-auto", &written())),
                ("tile", Some(sizes))
                    if super::lex::split(sizes, ",")
                        .iter()
                        .any(|size| matches!(size, [star] if star.is("*"))) =>
                {
                    Some(Hit::of("acc-auto", &written()))
                }
                ("cache", Some(_)) => Some(Hit::of("acc-cache", &written())),
                ("reduction", Some(list)) => Some(reduction(source, list, &written(), false)),
                _ => None,
            });
        }
        hits
    }
}

fn parallel(clauses: &[Clause], name: &Text) -> Hit {
    let given = |size: &&str| clauses.iter().find(|clause| clause.name == *size);
    let missing: Vec<&str> = SIZES.into_iter().filter(|size| given(size).is_none()).collect();
    let written = SIZES
        .iter()
        .filter_map(given)
        .fold(name.to_string(), |all, size| format!("{all} {}", size.spell()));
    let lacks = Some(format!("It lacks {}.", missing.join(" and ")));
    Hit::of("acc-parallel", &name.replaced(written)).met(missing.is_empty()).unless_met(lacks)
}
