//! Indices, in 32 bits wherever their ranges prove that no step overflows, and else in 64.

use rhocast_algebra::index::{Atom, Load};
use rhocast_algebra::{DType, Index, Var};
use rhocast_onf::grid::{Access, BufferId};

use super::launch::Printer;
use crate::family::{comparison, magnitude, partial_sums};

/// What a variable stands for in the text.
#[derive(Clone)]
pub(super) enum Binding {
    /// The counter of an unrolled loop, or what depends only on such.
    Number(i64),
    /// A variable of the code, and whether that has 64 bits.
    Named(String, bool),
}

/// An integer expression, and whether its type has 64 bits.
pub(super) struct Integer {
    pub text: String,
    pub wide: bool,
}

fn is_wide(magnitude: i64) -> bool {
    magnitude > i32::MAX.into()
}

impl Printer<'_> {
    /// `index` with the numbers that its variables stand for.
    pub fn resolve(&self, index: &Index) -> Index {
        index.fix(&|var| self.number(var)).simplify(&self.grid.vars)
    }

    fn number(&self, var: Var) -> Option<i64> {
        match self.bindings.get(&var) {
            Some(Binding::Number(value)) => Some(*value),
            _ => None,
        }
    }

    /// Whether some value of `index` needs 64 bits.
    pub fn needs_long(&self, index: &Index) -> bool {
        is_wide(magnitude(index.range(&self.grid.vars)))
    }

    pub fn integer_type(&self, wide: bool) -> &'static str {
        if wide { self.helpers.dialect.long() } else { "int" }
    }

    /// A resolved index. Its sums are signed, so that constants can become address immediates.
    pub fn integer(&mut self, index: &Index) -> Integer {
        let bound = partial_sums(index, &self.grid.vars);
        let atoms: Vec<_> = index.terms().iter().map(|(atom, _)| (atom, self.atom(atom))).collect();
        let text = index.show_sum(&|wanted| {
            let (_, atom) = atoms.iter().find(|(atom, _)| *atom == wanted).expect("its own atom");
            match is_wide(bound) && !atom.wide {
                true => (format!("({}){}", self.integer_type(true), atom.text), true),
                false => (atom.text.clone(), true),
            }
        });
        Integer { text, wide: is_wide(bound) || atoms.iter().any(|(_, atom)| atom.wide) }
    }

    fn atom(&mut self, atom: &Atom) -> Integer {
        let (helper, a, b) = match atom {
            Atom::Load(load) => return self.load(load),
            Atom::Var(var) => match &self.bindings[var] {
                Binding::Named(name, wide) => return Integer { text: name.clone(), wide: *wide },
                Binding::Number(_) => unreachable!("the index is resolved"),
            },
            // Unsigned division needs no correction: by a power of two it is one shift.
            Atom::Div(a, c) if a.range(&self.grid.vars).0 >= 0 => ("div", a, &(*c).into()),
            Atom::Mod(a, c) if a.range(&self.grid.vars).0 >= 0 => ("mod", a, &(*c).into()),
            Atom::Div(a, c) => ("floor_div", a, &(*c).into()),
            Atom::Mod(a, c) => ("floor_mod", a, &(*c).into()),
            Atom::Min(a, b) => ("min", a, b),
            Atom::Max(a, b) => ("max", a, b),
        };
        let wide = self.needs_long(a) || self.needs_long(b);
        let name = self.helpers.numbered(helper, if wide { 64 } else { 32 });
        Integer {
            text: format!("{name}({}, {})", self.integer(a).text, self.integer(b).text),
            wide,
        }
    }

    /// An integer of the data, from inside its array and held within its range.
    fn load(&mut self, load @ Load { min, max, saturates, .. }: &Load) -> Integer {
        let (buffer, wide) = (BufferId(load.array), is_wide(magnitude((*min, *max))));
        let offset = load.offset.inside(self.grid[buffer].len, &self.grid.vars);
        let element = if self.grid[buffer].len > 0 {
            self.read(&Access { buffer, offset })
        } else {
            "0".into()
        };
        let hold = self
            .helpers
            .numbered("hold", if wide || self.grid[buffer].dtype == DType::I64 { 64 } else { 32 });
        let (kind, below) = (self.integer_type(wide), if *saturates { min } else { max });
        Integer { text: format!("({kind}){hold}({element}, {min}, {max}, {below})"), wide }
    }

    /// That none of `all` is negative: the text of the test, or its outcome if the ranges decide it.
    pub fn condition(&mut self, all: &[Index]) -> Result<String, bool> {
        let mut open: Vec<Index> = all.iter().map(|index| self.resolve(index)).collect();
        if open.iter().any(|index| index.range(&self.grid.vars).1 < 0) {
            return Err(false);
        }
        open.retain(|index| index.range(&self.grid.vars).0 < 0);
        let compare = |index: &Index| {
            let (left, sign, right) = comparison(index);
            format!("{} {sign} {}", self.integer(&left).text, self.integer(&right).text)
        };
        let tests: Vec<String> = open.iter().map(compare).collect();
        if tests.is_empty() { Err(true) } else { Ok(tests.join(" && ")) }
    }
}
