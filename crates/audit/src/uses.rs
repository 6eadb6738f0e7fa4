//! Findings in the body of a macro, which are given once for all its uses.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use crate::Finding;

/// The other directives and definitions that a finding names.
const MOST_NAMED: usize = 4;

/// A finding on one use of a macro. Its guard is that of the use.
pub struct MacroUse {
    pub finding: Finding,
    /// The file and the line of the use.
    pub place: (String, u32),
    /// The condition around the definition.
    pub guard: Option<String>,
}

/// One finding for each macro and rule, at the first of its definitions that the rule is about.
pub fn gather(uses: Vec<MacroUse>) -> Vec<Finding> {
    let mut groups = IndexMap::<_, Vec<_>, foldhash::fast::RandomState>::default();
    for one in uses {
        let Finding { file, r#macro, rule, verdict, waiver, .. } = &one.finding;
        let key = (file.clone(), r#macro.clone(), *rule, *verdict, waiver.clone());
        groups.entry(key).or_default().push(one);
    }
    groups.values().map(|group| merge(group)).collect()
}

fn merge(group: &[MacroUse]) -> Finding {
    let first = &group[0].finding;
    let places: BTreeSet<_> = group.iter().map(|one| &one.place).collect();
    let mut forms: BTreeSet<_> =
        group.iter().map(|one| (one.finding.line, &one.finding.directive)).collect();
    forms.remove(&(first.line, &first.directive));
    let named = forms.iter().take(MOST_NAMED);
    let mut others: Vec<_> = named.map(|(line, form)| format!("`{form}` in line {line}")).collect();
    others.extend((forms.len() > MOST_NAMED).then(|| format!("{} more", forms.len() - MOST_NAMED)));
    let others = (!others.is_empty()).then(|| format!("It is also {}.", others.join(", and ")));
    let shared = group.iter().all(|one| one.finding.guard == first.guard);
    Finding {
        uses: places.iter().map(|(file, line)| format!("{file}:{line}")).collect(),
        guard: any_guard(group).or(first.guard.clone().filter(|_| shared)),
        detail: first.detail.iter().cloned().chain(others).reduce(|all, next| all + " " + &next),
        ..first.clone()
    }
}

/// That any of the definitions holds, unless one holds always.
fn any_guard(group: &[MacroUse]) -> Option<String> {
    let mut guards: Vec<&str> =
        group.iter().map(|one| one.guard.as_deref()).collect::<Option<_>>()?;
    guards.dedup();
    Some(guards.join(", or "))
}
