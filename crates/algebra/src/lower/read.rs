//! Reads of named arrays, and the proof that they are in range.

use super::view::{View, index_sizes};
use super::{Lowering, Named, Value};
use crate::dnf::{FoldAxis, Read, Role};
use crate::error::{Error, Result, Span, counted};
use crate::expr::Expr;
use crate::index::{Index, Var, indices};
use crate::integer::Integers;
use crate::prove::Verdict;
use crate::syntax::{Name, Node};

/// A `let` is substituted only while the result has no more nodes and atoms than this. Beyond it
/// the `let` stays a stage, so that a chain of them cannot grow.
const FORMULA_WEIGHT: usize = 96;

/// A read before it is known to be in range.
pub(super) struct Access {
    named: Named,
    subscripts: Vec<Index>,
    /// Where each subscript must lie, given the others.
    ranges: Vec<FoldAxis>,
}

impl Access {
    /// Indices of which none is negative if the read is in range.
    pub fn conditions(&self) -> Vec<Index> {
        self.subscripts.iter().zip(&self.ranges).flat_map(|(s, range)| range.within(s)).collect()
    }
}

/// Whether `value` only moves elements about, and is small enough to be substituted.
pub(super) fn is_formula(value: &Value) -> bool {
    let computes = |node: &Value| {
        !matches!(node, Expr::Const(_) | Expr::Index(_) | Expr::Read(_) | Expr::Guard(..))
    };
    !value.any(&computes)
        && value.size() + index_sizes(value).iter().sum::<usize>() <= FORMULA_WEIGHT
}

impl Lowering<'_> {
    /// `array[subscripts]`, which must be in range.
    pub(super) fn read(&self, array: &Name, subscripts: &[Node], span: Span) -> Result<Value> {
        let access = self.access(array, subscripts, span)?;
        for ((index, range), node) in access.subscripts.iter().zip(&access.ranges).zip(subscripts) {
            let subscript = format!("`{:.60}`", self.source.quote(node.span));
            self.require(index, range, &format!("this read of `{}`", array.text), &subscript)
                .map_err(|error| error.or_at(node.span))?;
        }
        Ok(self.element(&access))
    }

    pub(super) fn access(&self, array: &Name, subscripts: &[Node], span: Span) -> Result<Access> {
        let named = self.subscripted(array, subscripts.len(), span)?.clone();
        let subscripts = subscripts.iter().map(|n| Ok(self.index(n)?.simplify(&self.axes.vars)));
        let subscripts = subscripts.collect::<Result<Vec<Index>>>()?;
        let own: Vec<Var> = named.ranges.iter().map(|range| range.var).collect();
        let bound = |bound: &Index| {
            let bound = self.axes.substitute_index(bound, &own, &subscripts)?;
            self.check(&bound, span).map(|()| bound)
        };
        let range =
            |r: &FoldAxis| Ok(FoldAxis { start: bound(&r.start)?, stop: bound(&r.stop)?, ..*r });
        let ranges = named.ranges.iter().map(range).collect::<Result<_>>()?;
        Ok(Access { named, subscripts, ranges })
    }

    /// The value of a read that is in range.
    pub(super) fn element(&self, access: &Access) -> Value {
        let Access { named, subscripts, .. } = access;
        let own = &self.boxes[named.id.0 as usize];
        let formula = named.formula.as_ref();
        let substituted = formula.and_then(|f| self.axes.substitute(f, own, subscripts).ok());
        let stored = || Expr::Read(Read { array: named.id, subscripts: subscripts.clone() });
        substituted.filter(is_formula).unwrap_or_else(stored)
    }

    /// All of an array.
    pub(super) fn whole(&mut self, name: &str, span: Span) -> Result<View> {
        let named = self.readable(name, span)?.clone();
        let spanning = self.boxes[named.id.0 as usize].clone();
        if named.ranges != self.axes.ranges(&spanning) {
            return Err(Error::at(span, format!("`{name}` is not rectangular"))
                .with_hint(format!("fill it out first: `let full[i,j] = {name}[i,j] else 0`")));
        }
        let axes = self.axes.fresh(&self.axes.shape(&spanning));
        let shifted = indices(&axes).into_iter().zip(&named.ranges).map(|(i, r)| i + &r.start);
        let subscripts = shifted.map(|index| index.simplify(&self.axes.vars)).collect();
        Ok(View { element: self.element(&Access { named, subscripts, ranges: Vec::new() }), axes })
    }

    /// An array that may be read here with `count` subscripts.
    pub(super) fn subscripted(&self, array: &Name, count: usize, span: Span) -> Result<&Named> {
        let named = self.readable(&array.text, array.span)?;
        check_subscripts(&array.text, named.ranges.len(), count, span).map(|()| named)
    }

    fn readable(&self, name: &str, span: Span) -> Result<&Named> {
        let Some(named) = self.named.get(name) else {
            return Err(match self.lookup(name, span) {
                Ok(_) => Error::at(span, format!("`{name}` is an integer, not an array"))
                    .with_hint("only an array takes subscripts"),
                Err(unknown) => unknown,
            });
        };
        match self.arrays[named.id.0 as usize].role {
            _ if named.defined => Ok(named),
            Role::InOut if name == self.target => Ok(named),
            Role::InOut => Err(misread_inout(name, span)
                .with_hint(format!("move this read into the statement that defines `{name}`"))),
            _ => Err(Error::at(span, format!("`{name}` is read before it is defined"))
                .with_hint("only later statements may read a result; `inout` updates an array")),
        }
    }

    /// Proves that `index` is in `range`. `read` and `subscript` are their names in the error.
    pub(super) fn require(
        &self,
        index: &Index,
        range: &FoldAxis,
        read: &str,
        subscript: &str,
    ) -> Result<()> {
        for claim in range.within(index) {
            let message = match self.prover.check(&claim, &self.facts, &self.axes.vars) {
                Verdict::Holds => continue,
                Verdict::Unknown => format!("{read} is too intricate to be proved in range"),
                Verdict::Fails(witness) => {
                    let mut values = vec![0; self.axes.vars.len()];
                    witness.iter().for_each(|(var, value)| values[var.0 as usize] = *value);
                    let [at, start, stop] =
                        [index, &range.start, &range.stop].map(|x| x.eval(&values));
                    let named = |var: &Var| {
                        format!(" {} = {}", self.axes.vars[*var].name, values[var.0 as usize])
                    };
                    let place: Vec<String> = claim.vars().iter().map(named).collect();
                    let lead = if place.is_empty() { "" } else { " at" };
                    let place = place.join(",");
                    format!(
                        "{read} is out of range{lead}{place}: {subscript} is {at}, \
                         outside {start}..{stop}"
                    )
                }
            };
            return Err(Error::new(message)
                .with_hint("narrow the index's range, guard it with `where`, or add `else 0`"));
        }
        Ok(())
    }
}

pub(super) fn check_subscripts(name: &str, rank: usize, count: usize, span: Span) -> Result<()> {
    if rank == count {
        return Ok(());
    }
    let (rank, count) =
        (counted(rank, "dimension", "dimensions"), counted(count, "subscript", "subscripts"));
    Err(Error::at(span, format!("`{name}` has {rank}, but {count}"))
        .with_hint("write one subscript for each dimension; `psi` selects a sub-array"))
}

pub(super) fn misread_inout(name: &str, span: Span) -> Error {
    Error::at(
        span,
        format!("the inout array `{name}` may be read only at the element being written"),
    )
    .with_hint("to read other elements, take it as an input and give a separate result")
}
