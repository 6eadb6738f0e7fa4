//! Indices, in 32 bits wherever their ranges prove that no step overflows, and else in 64.

use rhocast_algebra::Index;
use rhocast_algebra::index::{Atom, Load};
use rhocast_onf::tiled::{Access, BufferId};

use super::kernel::Printer;
use crate::family::{comparison, partial_sums};

impl Printer<'_> {
    fn is_wide(&self, index: &Index) -> bool {
        partial_sums(index, &self.tiled.vars) > i32::MAX.into()
    }

    pub fn integer(&mut self, index: &Index) -> String {
        self.sum(index, self.is_wide(index))
    }

    /// The same, as an operand of any operator.
    pub fn term(&mut self, index: &Index) -> String {
        self.enclosed(index, self.is_wide(index))
    }

    /// Both have one type, which is also the counter's.
    pub fn loop_bounds(&mut self, bounds: [&Index; 2]) -> [String; 2] {
        let wide = bounds.iter().any(|bound| self.is_wide(bound));
        bounds.map(|bound| self.sum(bound, wide))
    }

    fn sum(&mut self, index: &Index, wide: bool) -> String {
        match index.as_constant() {
            // Triton would take some such numbers to be unsigned.
            Some(number) if wide => format!("tl.full([], {number}, tl.int64)"),
            _ => {
                let atoms =
                    Vec::from_iter(index.terms().iter().map(|(atom, _)| (atom, self.atom(atom))));
                index.show_sum(&|wanted| match atoms
                    .iter()
                    .find(|(atom, _)| *atom == wanted)
                    .expect("its own atom")
                {
                    (_, (text, _)) if wide => (format!("tl.cast({text}, tl.int64)"), true),
                    (_, narrow) => narrow.clone(),
                })
            }
        }
    }

    fn enclosed(&mut self, index: &Index, wide: bool) -> String {
        let is_tight =
            index.as_var().is_some() || index.as_constant().is_some_and(|number| number >= 0);
        if is_tight { self.sum(index, wide) } else { format!("({})", self.sum(index, wide)) }
    }

    /// Its text, and whether that can be multiplied or negated as it is.
    fn atom(&mut self, atom: &Atom) -> (String, bool) {
        match atom {
            Atom::Load(load) => {
                let (buffer, &Load { min, max, saturates, .. }) = (BufferId(load.array), &**load);
                let offset = load.offset.inside(self.tiled[buffer].len, &self.tiled.vars);
                let element = match self.tiled[buffer].len {
                    0 => "tl.full([], 0, tl.int32)".into(),
                    _ => format!("tl.load({})", self.pointer(&Access { buffer, offset })),
                };
                let (hold, below) = (self.helpers.name("hold"), if saturates { min } else { max });
                let narrow = if self.is_wide(&atom.clone().into()) { "" } else { ".to(tl.int32)" };
                (format!("{hold}({element}, {min}, {max}, {below}){narrow}"), true)
            }
            Atom::Var(var) if self.frame.contains(var) => {
                (self.vars[var].clone() + &self.among_lanes(&[*var]), true)
            }
            Atom::Var(var) => (self.vars[var].clone(), true),
            Atom::Div(a, c) | Atom::Mod(a, c) => {
                // Triton's division truncates, so a multiple of the divisor lifts the dividend above 0.
                let lift = -a.range(&self.tiled.vars).0.min(0).div_euclid(*c);
                let lifted = a.clone() + lift.saturating_mul(*c);
                let wide = self.is_wide(&lifted) || self.is_wide(&(*c).into());
                let (a, c) = (
                    self.enclosed(&lifted, wide),
                    self.sum(&(*c).into(), self.is_wide(&(*c).into())),
                );
                match atom {
                    Atom::Mod(..) => (format!("{a} % {c}"), false),
                    _ if lift == 0 => (format!("{a} // {c}"), false),
                    _ => (format!("({a} // {c} - {lift})"), true),
                }
            }
            Atom::Min(a, b) | Atom::Max(a, b) => {
                let name = if matches!(atom, Atom::Min(..)) { "minimum" } else { "maximum" };
                let [a, b] = self.loop_bounds([a, b]);
                (format!("tl.{name}({a}, {b})"), true)
            }
        }
    }

    /// That none of `all` is negative, if there are any.
    pub fn condition(&mut self, all: &[Index]) -> Option<String> {
        let test = |index: &Index| {
            let (left, sign, right) = comparison(index);
            let wide = self.is_wide(&left) || self.is_wide(&right);
            let mut text = format!("{} {sign} {}", self.sum(&left, wide), self.sum(&right, wide));
            // Triton's interpreter cannot broadcast the outcome of a comparison of scalars over lanes.
            if !self.frame.is_empty() && self.frame.iter().all(|lane| !index.uses(*lane)) {
                text += &format!(" + tl.zeros({:?}, tl.int32)", vec![1; self.frame.len()]);
            }
            if all.len() > 1 { format!("({text})") } else { text }
        };
        (!all.is_empty()).then(|| all.iter().map(test).collect::<Vec<_>>().join(" & "))
    }
}
