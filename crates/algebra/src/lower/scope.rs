//! The indices in scope, their ranges, and what is known about them.

use super::Lowering;
use crate::dnf::FoldAxis;
use crate::error::{Error, Result, Span};
use crate::index::{Index, Var};
use crate::integer::{Integers, overflow};
use crate::limits;
use crate::prove::Fact;
use crate::syntax::{Binder, Kind, Name, Node};

/// A dimension that an index subscripts alone.
struct Use<'n> {
    array: &'n Name,
    span: Span,
    /// The least value and one past the greatest.
    bounds: (i64, i64),
    /// Whether the dimension's own range depends on something, so that `bounds` is only its box.
    ragged: bool,
}

impl Lowering<'_> {
    /// Runs `inner`, and then forgets the indices and the facts that it added.
    pub(super) fn scoped<T>(&mut self, inner: impl FnOnce(&mut Self) -> T) -> T {
        let (indices, facts) = (self.scope.len(), self.facts.len());
        let result = inner(self);
        self.scope.truncate(indices);
        self.facts.truncate(facts);
        result
    }

    pub(super) fn assume(&mut self, fact: Fact) {
        if fact.iter().all(|index| index.range(&self.axes.vars).0 < 0) {
            self.facts.push(fact);
        }
    }

    pub(super) fn proves(&self, claim: &Index) -> bool {
        self.prover.proves(claim, &self.facts, &self.axes.vars)
    }

    /// Brings an axis into scope.
    pub(super) fn enter(&mut self, axis: &FoldAxis) -> Result<()> {
        if self.scope.len() == limits::RANK {
            let limit = limits::RANK;
            return Err(Error::new(format!("more indices are in scope than the limit of {limit}"))
                .with_hint("name an inner fold with `let`"));
        }
        self.scope.push(axis.var);
        axis.within(&axis.var.into()).into_iter().for_each(|bound| self.assume(vec![bound]));
        Ok(())
    }

    /// Brings into scope an index over `start..stop`.
    pub(super) fn declare(&mut self, name: &Name, start: Index, stop: Index) -> Result<FoldAxis> {
        let run_time = self.integers.iter().any(|var| self.axes.vars[*var].name == name.text);
        if run_time || self.sizes.get(&name.text).is_some() {
            return Err(Error::at(name.span, format!("`{}` is declared already", name.text))
                .with_hint("an index cannot have the name of a size or a run-time integer"));
        }
        let vars = &self.axes.vars;
        let (start, stop) = (start.simplify(vars), stop.simplify(vars));
        let (min, max) = (start.range(vars).0, stop.range(vars).1 - 1);
        if max.saturating_sub(min) >= limits::INDEX_MAGNITUDE {
            return Err(overflow().or_at(name.span));
        }
        let axis = FoldAxis { var: self.axes.add(&name.text, min, max), start, stop };
        self.enter(&axis).map_err(|error| error.or_at(name.span))?;
        Ok(axis)
    }

    /// Brings into scope the indices of a fold or a `let`, whose right side is `term`.
    pub(super) fn bind(&mut self, binders: &[Binder], term: &Node) -> Result<Vec<FoldAxis>> {
        let bind = |binder: &Binder| {
            let (start, stop) = match &binder.range {
                Some(range) => self.interval(range)?,
                None => self.infer(&binder.name, term)?,
            };
            self.declare(&binder.name, start, stop)
        };
        binders.iter().map(bind).collect()
    }

    /// The range of the dimensions that `index` subscripts alone in `term`.
    fn infer(&self, index: &Name, term: &Node) -> Result<(Index, Index)> {
        let (name, mut uses) = (&index.text, Vec::new());
        self.find_uses(name, term, &mut uses)?;
        if uses.iter().any(|found| !found.ragged) {
            uses.retain(|found| !found.ragged);
        }
        let Some(first) = uses.first() else {
            let message = format!("`{name}` has no range: it subscripts no dimension alone");
            return Err(Error::at(index.span, message)
                .with_hint(format!("write one, as `{name} < N` or `{name} in lo..hi`")));
        };
        if let Some(other) = uses.iter().find(|other| other.bounds != first.bounds) {
            let [a, b] = [first, other].map(|Use { array, bounds: (start, stop), .. }| {
                format!("{start}..{stop} in `{}`", array.text)
            });
            return Err(Error::at(other.span, format!("`{name}` ranges over {a}, but over {b}"))
                .with_hint(format!("make the dimensions agree, or write a range: `{name} < N`")));
        }
        Ok((first.bounds.0.into(), first.bounds.1.into()))
    }

    fn find_uses<'n>(&self, index: &str, node: &'n Node, uses: &mut Vec<Use<'n>>) -> Result<()> {
        match &node.kind {
            Kind::Fold(fold) if fold.indices.iter().any(|inner| inner.name.text == index) => {}
            Kind::Read(array, subscripts) => {
                let named = self.subscripted(array, subscripts.len(), node.span)?;
                let dimensions = subscripts.iter().zip(&named.ranges);
                for (subscript, range) in dimensions.filter(|(s, _)| s.as_name() == Some(index)) {
                    let start = self.axes.vars[range.var].min;
                    let bounds = (start, start + self.axes.extent(range.var));
                    let ragged = range.start.as_constant().and(range.stop.as_constant()).is_none();
                    uses.push(Use { array, span: subscript.span, bounds, ragged });
                }
            }
            _ => node.operands().iter().try_for_each(|inner| self.find_uses(index, inner, uses))?,
        }
        Ok(())
    }

    /// The index or the run-time integer of this name.
    pub(super) fn integer(&self, name: &str) -> Option<Var> {
        let mut visible = self.scope.iter().rev().chain(&self.integers).copied();
        visible.find(|var| self.axes.vars[*var].name == name)
    }

    /// The error for a name that means nothing here.
    pub(super) fn unknown(&self, name: &str, span: Span) -> Error {
        let hint = match self.named.keys().filter(|array| array.eq_ignore_ascii_case(name)).min() {
            Some(array) => format!("there is an array `{array}`"),
            None => format!(
                "an index is introduced on the left or by a fold, as in `sum({name}: …)`; \
                 a size is given as `{name}=64`; a `let` comes before its uses"
            ),
        };
        Error::at(span, format!("unknown name `{name}`")).with_hint(hint)
    }
}

impl Integers for Lowering<'_> {
    fn lookup(&self, name: &str, span: Span) -> Result<Index> {
        match self.integer(name).map(Index::from).or(self.sizes.get(name).map(Index::from)) {
            Some(index) => Ok(index),
            None if self.named.contains_key(name) => {
                Err(Error::at(span, format!("`{name}` is an array, where an integer is needed"))
                    .with_hint("only sizes, indices and run-time integers can stand here"))
            }
            None => Err(self.unknown(name, span)),
        }
    }

    fn reach(&self, var: Var) -> u128 {
        self.axes.reach(var)
    }

    fn is_unreachable(&self) -> bool {
        self.proves(&Index::from(-1))
    }
}
