//! Finds the parts of an ONF that differ only in where their buffers lie, such as the layers of a
//! network, so that one function serves them all.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use rhocast_algebra::{Index, Var, Vars};
use rhocast_onf::{Access, Buffer, BufferId, Level, Onf, Phase, Space, Stmt};

/// A part is called only if it runs at least so many stores, beside which the call costs little.
const LEAST_STORES: i64 = 128;

/// The call that stands for a part.
pub struct Call {
    /// A position in [`Sharing::functions`].
    pub function: usize,
    /// For each of the function's arrays, a buffer and the element of it at which that array starts.
    pub arrays: Vec<(BufferId, i64)>,
    /// What the function takes as its run-time integers.
    pub integers: Vec<Var>,
}

/// By the [`key`] of the part.
pub type Calls = BTreeMap<usize, Call>;

/// What tells a part of an ONF from the others: its address.
pub fn key(part: &Stmt) -> usize {
    std::ptr::from_ref(part).addr()
}

#[derive(Default)]
pub struct Sharing {
    /// Each is an ONF of one phase, which has the names of the first part that it serves.
    pub functions: Vec<Onf>,
    pub calls: Calls,
}

/// The statements of a part, and the stores that it runs at most.
type Size = (usize, i64);

pub fn share(onf: &Onf) -> Sharing {
    let mut sized: BTreeMap<Size, Vec<&Stmt>> = BTreeMap::new();
    onf.phases.iter().for_each(|phase| collect(onf, &phase.body, &mut sized));
    let mut sharing = Sharing::default();
    for parts in sized.into_values().filter(|parts| parts.len() > 1) {
        let mut classes: IndexMap<String, (Onf, Vec<_>)> = IndexMap::new();
        for part in parts {
            let (function, call) = outline(onf, part);
            classes
                .entry(nameless(&function))
                .or_insert((function, Vec::new()))
                .1
                .push((part, call));
        }
        for (function, calls) in classes.into_values().filter(|(_, calls)| calls.len() > 1) {
            let numbered =
                |(part, call)| (key(part), Call { function: sharing.functions.len(), ..call });
            sharing.calls.extend(calls.into_iter().map(numbered));
            sharing.functions.push(function);
        }
    }
    sharing
}

/// The outermost parts that are worth a call. None is inside an `Alloc`, whose registers it could use.
fn collect<'a>(onf: &Onf, body: &'a [Stmt], sized: &mut BTreeMap<Size, Vec<&'a Stmt>>) {
    for statement in body {
        match statement {
            Stmt::Part { body, .. } => {
                let size = size(&onf.vars, body);
                let mut loads = false;
                Stmt::visit_indices(body, &mut |index| loads |= index.is_data());
                if size.1 >= LEAST_STORES && !loads {
                    sized.entry(size).or_default().push(statement);
                }
            }
            Stmt::For { body, .. } => collect(onf, body, sized),
            Stmt::If { then, otherwise, .. } => {
                [then, otherwise].iter().for_each(|arm| collect(onf, arm, sized))
            }
            _ => {}
        }
    }
}

fn size(vars: &Vars, body: &[Stmt]) -> Size {
    let one = |statement: &Stmt| match statement {
        Stmt::For { level: Level::Lanes(_), .. }
        | Stmt::Store { .. }
        | Stmt::Prefetch(_)
        | Stmt::Exit(_)
        | Stmt::Fork(_) => (1, 1),
        Stmt::For { var, body, .. } => {
            let (statements, stores) = size(vars, body);
            (statements + 1, stores.saturating_mul(vars.extent(*var)))
        }
        Stmt::If { then, otherwise, .. } => {
            let [a, b] = [then, otherwise].map(|arm| size(vars, arm));
            (a.0 + b.0 + 1, a.1.max(b.1))
        }
        Stmt::Alloc { body, .. } | Stmt::Part { body, .. } => size(vars, body),
    };
    body.iter().map(one).fold((0, 0), |sum, one| (sum.0 + one.0, one.1.saturating_add(sum.1)))
}

/// A part as an ONF of its own, whose arrays are the stretches of buffers that it can touch.
fn outline(onf: &Onf, part: &Stmt) -> (Onf, Call) {
    let mut body = vec![part.clone()];
    let (mut vars, renamed, free) = own_vars(onf, &mut body);
    let mut stretches: Vec<(BufferId, i64, i64)> = Vec::new();
    let mut note = |buffer: BufferId, (low, high): (i64, i64)| match stretches
        .iter_mut()
        .find(|it| it.0 == buffer)
    {
        Some((_, least, most)) => (*least, *most) = (low.min(*least), high.max(*most)),
        None => stretches.push((buffer, low, high)),
    };
    Stmt::visit_accesses(&body, &mut |access| note(access.buffer, access.offset.range(&vars)));
    Stmt::visit(&body, &mut |statement| {
        if let Stmt::Alloc { buffer, .. } = statement {
            note(*buffer, (0, 0));
        }
    });
    let is_register = |id: BufferId| matches!(onf[id].space, Space::Register { .. });
    stretches.sort_by_key(|(buffer, ..)| is_register(*buffer));
    let (mut buffers, mut starts) = (Vec::new(), Vec::new());
    for (id, low, high) in stretches {
        let Buffer { len, space, .. } = onf[id];
        let first = if is_register(id) { 0 } else { low.clamp(0, len) };
        let (len, space) = match space {
            Space::Register { .. } => (len, space),
            // Scratch may share its bytes with other scratch that the part writes.
            _ => (
                high.saturating_add(1).clamp(first, len) - first,
                Space::Argument { written: space != Space::Argument { written: false } },
            ),
        };
        buffers.push(Buffer { len, space, ..onf[id].clone() });
        starts.push((id, first));
    }
    let own =
        |id: BufferId| starts.iter().position(|(known, _)| *known == id).expect("it was noted");
    let mut place = |access: &mut Access| {
        let at = own(access.buffer);
        *access =
            Access { buffer: BufferId(at as u32), offset: access.offset.clone() - starts[at].1 };
    };
    Stmt::visit_mut(&mut body, &mut |statement| match statement {
        Stmt::Store { to, value, .. } => {
            place(to);
            value.edit_reads(&mut place);
        }
        Stmt::Prefetch(access) => place(access),
        Stmt::Alloc { buffer, .. } => *buffer = BufferId(own(*buffer) as u32),
        _ => {}
    });
    starts.retain(|(buffer, _)| !is_register(*buffer));
    let phases = vec![Phase { worker: vars.add("worker", 0, 0), workers: 1, body }];
    let integers = free.iter().map(|var| renamed[var]).collect();
    let function = Onf {
        name: onf.name.clone(),
        compute: onf.compute,
        vars,
        integers,
        buffers,
        phases,
        status: None,
    };
    (function, Call { function: 0, arrays: starts, integers: free })
}

/// Numbers the variables of some statements from 0, in their old order. Gives their table, their new
/// numbers, and those that no loop among the statements counts.
fn own_vars(onf: &Onf, body: &mut [Stmt]) -> (Vars, BTreeMap<Var, Var>, Vec<Var>) {
    let (mut used, mut counted) = (BTreeSet::new(), BTreeSet::new());
    Stmt::visit(body, &mut |statement| {
        let mut note = |index: &Index| used.extend(index.vars());
        match statement {
            Stmt::For { var, start, stop, .. } => {
                [start, stop, &(*var).into()].into_iter().for_each(note);
                counted.insert(*var);
            }
            Stmt::If { all, .. } => all.iter().for_each(note),
            Stmt::Store { to, value, .. } => {
                note(&to.offset);
                value.visit(&mut |node| node.own_indices().iter().for_each(&mut note));
            }
            Stmt::Prefetch(access) => note(&access.offset),
            _ => {}
        }
    });
    let mut vars = Vars::default();
    let mut add = |var: Var| vars.add(&onf.vars[var].name, onf.vars[var].min, onf.vars[var].max);
    let renamed: BTreeMap<Var, Var> = used.iter().map(|var| (*var, add(*var))).collect();
    Stmt::map_indices(body, &|index| index.substitute(&|var| Some(renamed[&var].into())));
    Stmt::visit_mut(body, &mut |statement| {
        if let Stmt::For { var, .. } = statement {
            *var = renamed[var];
        }
    });
    (vars, renamed, used.difference(&counted).copied().collect())
}

/// All of a function that its code depends on. As text it can be hashed, and tells 0 from −0.
fn nameless(function: &Onf) -> String {
    let mut body = function.phases[0].body.clone();
    Stmt::visit_mut(&mut body, &mut |statement| {
        if let Stmt::Part { title, .. } = statement {
            title.clear();
        }
    });
    let vars = (0..function.vars.len() as u32).map(|var| &function.vars[Var(var)]);
    let ranges: Vec<_> = vars.map(|var| (var.min, var.max)).collect();
    let buffers: Vec<_> = function.buffers.iter().map(|it| (it.dtype, it.len, it.space)).collect();
    format!("{ranges:?} {buffers:?} {body:?}")
}
