//! Arrays as formulas, and the axes that the formulas are written in.

use super::{Term, Value};
use crate::dnf::FoldAxis;
use crate::error::Result;
use crate::index::{Index, Var, Vars, indices};
use crate::integer::{fits, magnitude, overflow};
use crate::limits;
use crate::sizes::check_rank;

/// An array whose element at `axes` is `element`. The axes start at 0. A scalar has none.
#[derive(Clone, Debug)]
pub(super) struct View {
    pub axes: Vec<Var>,
    pub element: Value,
}

impl From<Value> for View {
    fn from(element: Value) -> View {
        View { axes: Vec::new(), element }
    }
}

impl View {
    /// The same array with another element.
    pub fn map(self, f: impl FnOnce(Value) -> Result<Value>) -> Result<View> {
        Ok(View { element: f(self.element)?, axes: self.axes })
    }
}

/// The variables, with their true extents: [`Vars`] cannot tell an empty range from a single value.
#[derive(Default)]
pub(super) struct Axes {
    pub vars: Vars,
    extents: Vec<i64>,
}

impl Axes {
    pub fn add(&mut self, name: &str, min: i64, max: i64) -> Var {
        self.extents.push(max.saturating_sub(min).saturating_add(1).max(0));
        self.vars.add(name, min, max)
    }

    /// Nameless axes for an array of this shape.
    pub fn fresh(&mut self, shape: &[i64]) -> Vec<Var> {
        shape.iter().map(|extent| self.add("", 0, extent - 1)).collect()
    }

    pub fn extent(&self, var: Var) -> i64 {
        self.extents[var.0 as usize]
    }

    /// The least value of a variable, and one past the greatest.
    pub fn span(&self, var: Var) -> (i64, i64) {
        (self.vars[var].min, self.vars[var].min + self.extent(var))
    }

    /// ρ.
    pub fn shape(&self, axes: &[Var]) -> Vec<i64> {
        axes.iter().map(|var| self.extent(*var)).collect()
    }

    /// The whole range of each axis.
    pub fn ranges(&self, axes: &[Var]) -> Vec<FoldAxis> {
        let range = |&var: &Var| {
            let start = Index::from(self.vars[var].min);
            FoldAxis { var, stop: start.clone() + self.extent(var), start }
        };
        axes.iter().map(range).collect()
    }

    /// The greatest magnitude of `var`.
    pub fn reach(&self, var: Var) -> u128 {
        self.vars[var].min.unsigned_abs().max(self.vars[var].max.unsigned_abs()).into()
    }

    /// The array of this shape whose element at an index is `element` of that index.
    pub fn tabulate(
        &mut self,
        shape: &[i64],
        element: impl FnOnce(&Axes, Vec<Index>) -> Result<Value>,
    ) -> Result<View> {
        check_rank(shape.len())?;
        if shape.iter().any(|extent| *extent >= limits::INDEX_MAGNITUDE) {
            return Err(overflow());
        }
        let axes = self.fresh(shape);
        Ok(View { element: element(self, indices(&axes))?, axes })
    }

    /// `index ψ view`, for a full index.
    pub fn at(&self, view: &View, index: &[Index]) -> Result<Value> {
        self.substitute(&view.element, &view.axes, index)
    }

    /// `value` with each of `vars` replaced by its part of `index`.
    pub fn substitute(&self, value: &Value, vars: &[Var], index: &[Index]) -> Result<Value> {
        value.clone().try_map(|term, _| self.substitute_term(&term, vars, index))
    }

    /// The same for one of its parts.
    pub fn substitute_term(&self, value: &Term, vars: &[Var], index: &[Index]) -> Result<Term> {
        let mut result = Ok(());
        let mut value = value.clone();
        value.map_indices(&mut |old| {
            self.substitute_index(old, vars, index).unwrap_or_else(|error| {
                result = Err(error);
                old.clone()
            })
        });
        value.simplify(&self.vars);
        result.map(|()| value)
    }

    /// The same for an index. It checks first that the arithmetic cannot saturate.
    pub fn substitute_index(&self, old: &Index, vars: &[Var], index: &[Index]) -> Result<Index> {
        // A number in an expression may have all 64 bits.
        if old.as_constant().is_some() {
            return Ok(old.clone());
        }
        let new = |var: Var| vars.iter().position(|v| *v == var).map(|at| &index[at]);
        let reach = |var: Var| match new(var) {
            Some(index) => magnitude(index, &|v| self.reach(v)).unwrap_or(u128::MAX),
            None => self.reach(var),
        };
        let result = fits(old, &reach).then(|| old.substitute(&|var| new(var).cloned()));
        result.filter(|index| fits(index, &|var| self.reach(var))).ok_or_else(overflow)
    }
}

/// The size of each index in `value`.
pub(super) fn index_sizes(value: &Term) -> Vec<usize> {
    let mut sizes = Vec::new();
    value.visit(&mut |node| sizes.extend(node.own_indices().iter().map(Index::size)));
    sizes
}
