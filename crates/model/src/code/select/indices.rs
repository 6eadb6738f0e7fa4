//! The instructions of an index: its quotients, clamps and lanes.

use rhocast_algebra::Index;
use rhocast_algebra::index::Atom;
use rhocast_onf::BufferId;

use super::{LANE_TEST_INSTRUCTIONS, Scope, Selector};
use crate::code::graph::{Unit, Value};
use crate::code::hash::name;
use crate::code::lanes::Lanes;

/// Integer instructions for a quotient by a constant: move, multiply, shift, and correct the sign.
const DIVISION_INSTRUCTIONS: usize = 7;

impl Selector<'_> {
    /// An index in a register: a vector of them if it uses the lane.
    pub(super) fn integer(&mut self, scope: &Scope, index: &Index, lanes: Lanes) -> Value {
        // The compiler knows what depends on the lane alone.
        if lanes.at(index, 0).as_constant().is_some() {
            return self.graph.sized(name(index), Unit::None, &[], lanes.width);
        }
        // A test of a clamp is two plain tests, but one of a quotient is made lane by lane.
        let divides = |var| {
            let divided = |atom: &Atom| matches!(atom, Atom::Div(..) | Atom::Mod(..));
            index.terms().iter().any(|(atom, _)| divided(atom) && atom.uses(var))
        };
        if lanes.var.is_some_and(divides) {
            let lane = |lane: i64| {
                let own = lanes.at(index, lane);
                let counters = self.counters(scope, &own);
                let step =
                    |value, step| self.graph.apply(name((&own, step)), Unit::Integer, &[value]);
                (0..LANE_TEST_INSTRUCTIONS).fold(counters, step)
            };
            let parts = (0..lanes.size).map(lane).collect();
            return self.gathered(parts, lanes);
        }
        let counters = self.counters(scope, index);
        let scalar = self.graph.apply(name(index), Unit::Integer, &[counters]);
        if !lanes.var.is_some_and(|var| index.uses(var)) {
            return scalar;
        }
        let broadcast = self.graph.sized(name("broadcast"), Unit::Permute, &[scalar], lanes.width);
        self.graph.apply(name("lanes"), Unit::Logic, &[broadcast])
    }

    /// What an index needs beyond the sums that a loop steps along: its quotients and clamps.
    pub(super) fn counters(&mut self, scope: &Scope, index: &Index) -> Value {
        let mut value = self.graph.apply(name("start"), Unit::None, &[]);
        if scope.is_invariant(index) {
            return value;
        }
        let key = (BufferId(u32::MAX), Index::default());
        let counter = *self.latest.entry(key).or_insert_with(|| self.graph.leaf(false, 0.0));
        value = counter;
        if is_linear(index) {
            return value;
        }
        index.simplify(&self.onf.vars).visit(&mut |atom| {
            let steps = match atom {
                Atom::Var(_) => return,
                _ if scope.nearest.is_some_and(|var| !atom.uses(var)) => return,
                Atom::Div(_, by) | Atom::Mod(_, by) if by.count_ones() == 1 => 3,
                Atom::Div(..) => DIVISION_INSTRUCTIONS,
                Atom::Mod(..) => DIVISION_INSTRUCTIONS + 3,
                Atom::Min(..) | Atom::Max(..) => 3,
            };
            let label = name(atom);
            let step = |before, _| self.graph.apply(label, Unit::Integer, &[before]);
            let own = (0..steps).fold(counter, step);
            value = self.graph.apply(name("sum"), Unit::None, &[value, own]);
        });
        value
    }

    /// An index without the quotients and clamps that the ranges of its counters decide.
    pub(super) fn plain(&self, index: Index) -> Index {
        if is_linear(&index) { index } else { index.simplify(&self.onf.vars) }
    }
}

fn is_linear(index: &Index) -> bool {
    index.terms().iter().all(|(atom, _)| matches!(atom, Atom::Var(_)))
}
