//! One part of an ONF, cut out to run alone. It computes nothing of use, and touches only what the
//! whole would.

use crate::{Level, Onf, Phase, Space, Stmt};

impl Onf {
    /// The first worker's statements under this title, with the loops around them, in one phase.
    /// Each buffer in memory becomes an argument that may be written.
    pub fn excerpt(&self, title: &str) -> Option<Onf> {
        let own = |phase: &Phase| {
            let mut body = phase.body.clone();
            keep(&mut body, title, false);
            (!body.is_empty()).then_some(Phase { worker: phase.worker, workers: 1, body })
        };
        let mut onf = Onf { phases: vec![self.phases.iter().find_map(own)?], ..self.clone() };
        for buffer in &mut onf.buffers {
            if matches!(buffer.space, Space::Shared { .. } | Space::Private { .. }) {
                buffer.space = Space::Argument { written: true };
            }
        }
        Some(onf)
    }

    /// The same with at most `trips` iterations of the serial loops that have `depth` others around
    /// them, and one iteration of those others.
    pub fn shortened(&self, depth: usize, trips: i64) -> Onf {
        let mut onf = self.clone();
        onf.phases.iter_mut().for_each(|phase| shorten(&mut phase.body, &self.vars, depth, trips));
        onf
    }
}

/// Statements that share registers stay together.
fn keep(body: &mut Vec<Stmt>, wanted: &str, is_inside: bool) {
    body.retain_mut(|statement| {
        let is_inside = match statement {
            Stmt::Part { title, .. } => title == wanted,
            Stmt::Store { .. } | Stmt::Prefetch(_) => return is_inside,
            Stmt::Alloc { body, .. } => {
                let mut holds = is_inside;
                Stmt::visit(body, &mut |inner| {
                    holds |= matches!(inner, Stmt::Part { title, .. } if title == wanted)
                });
                return holds;
            }
            _ => is_inside,
        };
        let kept = |body: &mut Vec<Stmt>| {
            keep(body, wanted, is_inside);
            body.len()
        };
        statement.bodies_mut().map(kept).sum::<usize>() > 0
    });
}

fn shorten(body: &mut [Stmt], vars: &rhocast_algebra::Vars, depth: usize, trips: i64) {
    for statement in body {
        let mut inner = Some(depth);
        if let Stmt::For { start, stop, level: Level::Serial, .. } = statement {
            *stop = stop
                .clone()
                .lesser(start.clone() + if depth == 0 { trips } else { 1 })
                .simplify(vars);
            inner = depth.checked_sub(1);
        }
        if let Some(depth) = inner {
            statement.bodies_mut().for_each(|body| shorten(body, vars, depth, trips));
        }
    }
}
