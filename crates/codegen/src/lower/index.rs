//! Indices as integers. A sum adds its terms from the outermost loop's inwards, so that each partial
//! sum is computed in the loop that changes it.

use rhocast_algebra::Index;
use rhocast_algebra::index::{Atom, Load, by_pairs};
use rhocast_onf::BufferId;
use smallvec::SmallVec;

use super::Lowering;
use super::lanes::Lanes;
use crate::instruction::Operand;
use crate::ssa::{Motion, Value};
use crate::x86::Site;

/// Values, each with its factor.
pub type Terms = SmallVec<[(Value, i64); 8]>;

impl Lowering<'_> {
    /// An index with the unrolled counters put in.
    pub(super) fn resolve(&self, index: &Index) -> Index {
        let fixed = index.fix(&|var| self.unrolled[var.0 as usize]);
        match self.moving.iter().any(|(var, _)| fixed.uses(*var)) {
            true => fixed.substitute(&by_pairs(&self.moving)).simplify(&self.onf.vars),
            false => fixed.simplify(&self.onf.vars),
        }
    }

    pub(super) fn integer(&mut self, index: &Index) -> Value {
        let terms = self.terms(index.terms(), 1);
        let Some((&(value, factor), rest)) = terms.split_first() else {
            return self.select.integer(index.constant());
        };
        let first = self.select.plus_times(None, value, factor);
        let sum = self.sum(first, rest);
        self.select.plus(sum, index.constant())
    }

    pub(super) fn operand(&mut self, index: &Index) -> Operand<Value> {
        match index.as_constant() {
            Some(number) => self.select.number(number),
            None => Operand::Value(self.integer(index), 8),
        }
    }

    /// The terms times a scale, outermost first.
    pub(super) fn terms<'t>(
        &mut self,
        terms: impl IntoIterator<Item = &'t (Atom, i64)>,
        scale: i64,
    ) -> Terms {
        let mut terms: Terms =
            terms.into_iter().map(|(atom, k)| (self.atom(atom), k.wrapping_mul(scale))).collect();
        terms.sort_by_key(|(value, factor)| (self.select.build.level(*value), *factor < 0));
        terms
    }

    pub(super) fn sum(&mut self, start: Value, terms: &[(Value, i64)]) -> Value {
        terms
            .iter()
            .fold(start, |sum, (value, factor)| self.select.plus_times(Some(sum), *value, *factor))
    }

    /// It may be loaded where no guard would have let it, so its offset is held inside its buffer.
    fn data(&mut self, load: &Load) -> Value {
        let buffer = BufferId(load.array);
        let offset =
            self.harmless(buffer, load.offset.clone(), Lanes { is_unsure: true, ..Lanes::SCALAR });
        let within = self.loops_storing_to(buffer);
        let motion = Motion { version: self.versions[buffer.0 as usize], within, speculates: true };
        let site = Site { motion, ..self.site(buffer, offset, 1) };
        self.select.load_integer(&site, load)
    }

    fn atom(&mut self, atom: &Atom) -> Value {
        match atom {
            Atom::Var(var) => {
                let (value, asked) =
                    self.counters[var.0 as usize].as_mut().expect("a counter is used in its loop");
                *asked = true;
                *value
            }
            Atom::Load(load) => self.data(load),
            Atom::Div(a, by) | Atom::Mod(a, by) => {
                let (value, range) = (self.integer(a), a.range(&self.onf.vars));
                match atom {
                    Atom::Div(..) => self.select.quotient(value, *by, range),
                    _ => self.select.remainder(value, *by, range),
                }
            }
            Atom::Min(a, b) | Atom::Max(a, b) => {
                let [a, b] = [a, b].map(|side| self.integer(side));
                if matches!(atom, Atom::Min(..)) {
                    self.select.lesser(a, b)
                } else {
                    self.select.greater(a, b)
                }
            }
        }
    }
}
