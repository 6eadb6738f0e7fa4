//! Ways through the statements of an ONF.

use rhocast_algebra::{Index, Var};

use crate::form::{Access, BufferId, Stmt};

impl Stmt {
    /// The lists of statements that stand directly inside it.
    pub fn bodies(&self) -> impl Iterator<Item = &Vec<Stmt>> {
        match self {
            Stmt::For { body, .. } | Stmt::Alloc { body, .. } | Stmt::Part { body, .. } => {
                [Some(body), None]
            }
            Stmt::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Stmt::Fork(phase) => [Some(&phase.body), None],
            Stmt::Store { .. } | Stmt::Prefetch(_) | Stmt::Exit(_) => [None, None],
        }
        .into_iter()
        .flatten()
    }

    /// The same, to be rewritten.
    pub fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Vec<Stmt>> {
        match self {
            Stmt::For { body, .. } | Stmt::Alloc { body, .. } | Stmt::Part { body, .. } => {
                [Some(body), None]
            }
            Stmt::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Stmt::Fork(phase) => [Some(&mut phase.body), None],
            Stmt::Store { .. } | Stmt::Prefetch(_) | Stmt::Exit(_) => [None, None],
        }
        .into_iter()
        .flatten()
    }

    /// Calls `f` on every statement of `body`, at any depth, outer ones first.
    pub fn visit<'a>(body: &'a [Stmt], f: &mut impl FnMut(&'a Stmt)) {
        for stmt in body {
            f(stmt);
            stmt.bodies().for_each(|inner| Stmt::visit(inner, f));
        }
    }

    /// Lets `f` change every statement of `body`, at any depth, outer ones first.
    pub fn visit_mut(body: &mut [Stmt], f: &mut impl FnMut(&mut Stmt)) {
        for stmt in body {
            f(stmt);
            stmt.bodies_mut().for_each(|inner| Stmt::visit_mut(inner, f));
        }
    }

    /// Calls `f` on every index in `body`.
    pub fn visit_indices(body: &[Stmt], f: &mut impl FnMut(&Index)) {
        Stmt::visit(body, &mut |stmt| match stmt {
            Stmt::For { start, stop, .. } => [start, stop].into_iter().for_each(&mut *f),
            Stmt::If { all, .. } | Stmt::Exit(all) => all.iter().for_each(&mut *f),
            Stmt::Alloc { .. } | Stmt::Part { .. } | Stmt::Fork(_) => {}
            Stmt::Store { to, value, .. } => {
                f(&to.offset);
                value.visit(&mut |node| node.own_indices().iter().for_each(&mut *f));
            }
            Stmt::Prefetch(access) => f(&access.offset),
        });
    }

    /// Replaces every index in `body`.
    pub fn map_indices(body: &mut [Stmt], f: &impl Fn(&Index) -> Index) {
        Stmt::visit_mut(body, &mut |stmt| match stmt {
            Stmt::For { start, stop, .. } => (*start, *stop) = (f(start), f(stop)),
            Stmt::If { all, .. } | Stmt::Exit(all) => *all = all.iter().map(f).collect(),
            Stmt::Alloc { .. } | Stmt::Part { .. } | Stmt::Fork(_) => {}
            Stmt::Store { to, value, .. } => {
                to.offset = f(&to.offset);
                value.map_indices(&mut |index| f(index));
            }
            Stmt::Prefetch(access) => access.offset = f(&access.offset),
        });
    }

    /// Calls `f` on every element that `body` reads, stores or prefetches, or that an index loads.
    pub fn visit_accesses(body: &[Stmt], f: &mut impl FnMut(&Access)) {
        Stmt::visit(body, &mut |stmt| match stmt {
            Stmt::Store { to, value, .. } => {
                value.reads().into_iter().chain([to]).for_each(&mut *f)
            }
            Stmt::Prefetch(access) => f(access),
            _ => {}
        });
        Stmt::visit_indices(body, &mut |index| {
            index.loads().into_iter().for_each(|load| {
                f(&Access { buffer: BufferId(load.array), offset: load.offset.clone() })
            });
        });
    }

    /// Gives every variable and every buffer of `body` another number.
    pub fn rename(
        body: &mut [Stmt],
        var: &impl Fn(Var) -> Var,
        buffer: &impl Fn(BufferId) -> BufferId,
    ) {
        Stmt::map_indices(body, &|index| {
            index
                .substitute(&|old| Some(var(old).into()))
                .edit_loads(&mut |load| load.array = buffer(BufferId(load.array)).0)
        });
        let mut place = |access: &mut Access| access.buffer = buffer(access.buffer);
        Stmt::visit_mut(body, &mut |stmt| match stmt {
            Stmt::For { var: own, .. } => *own = var(*own),
            Stmt::Fork(phase) => phase.worker = var(phase.worker),
            Stmt::Alloc { buffer: own, .. } => *own = buffer(*own),
            Stmt::Store { to, value, .. } => {
                place(to);
                value.edit_reads(&mut place);
            }
            Stmt::Prefetch(access) => place(access),
            _ => {}
        });
    }
}
