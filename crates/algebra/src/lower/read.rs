//! Reads of named arrays, and the proof that they are in range.

use super::view::{View, index_sizes};
use super::{Lowering, Named, Term, Value};
use crate::dnf::{ArrayId, FoldAxis, Role};
use crate::error::{Error, Result, Span, counted};
use crate::expr::{Expr, Unary};
use crate::index::{Index, Var, indices};
use crate::integer::Integers;
use crate::prove::Verdict;
use crate::syntax::{Name, Node};

/// A `let` is substituted only while the result has no more nodes and atoms than this. Beyond it
/// the `let` stays a stage, so that a chain of them cannot grow.
const FORMULA_WEIGHT: usize = 96;

/// An array with its first subscripts.
pub(super) struct Access {
    name: String,
    pub named: Named,
    pub subscripts: Vec<Index>,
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
    let computes = |node: &Term| match node {
        Expr::Unary(Unary::Convert(from, to), _) => !from.is_integer() || !to.is_integer(),
        _ => !node.operands().is_empty() && !matches!(node, Expr::Guard(..)),
    };
    value.parts().all(|part| {
        !part.any(&computes)
            && part.size() + index_sizes(part).iter().sum::<usize>() <= FORMULA_WEIGHT
    })
}

impl Lowering<'_> {
    /// `array[subscripts]`, which must be in range. With too few subscripts it is a sub-array.
    pub(super) fn read(&mut self, array: &Name, subscripts: &[Node], span: Span) -> Result<View> {
        let access = self.access(array, subscripts, span, false)?;
        self.element(&access, span)
    }

    /// The subscripts of a read. They are in range, unless it `has_else`.
    pub(super) fn access(
        &mut self,
        array: &Name,
        nodes: &[Node],
        span: Span,
        has_else: bool,
    ) -> Result<Access> {
        let named = self.subscripted(array, nodes.len(), span)?.clone();
        let mut access =
            Access { name: array.text.clone(), named, subscripts: Vec::new(), ranges: Vec::new() };
        for node in nodes {
            let range = self.next_range(&access.named.ranges, &access.subscripts, span)?;
            access.subscripts.push(self.subscript(
                node,
                &range,
                (&array.text, "read"),
                has_else,
            )?);
            access.ranges.push(range);
        }
        Ok(access)
    }

    /// The range of the dimension that follows these subscripts.
    pub(super) fn next_range(
        &self,
        ranges: &[FoldAxis],
        subscripts: &[Index],
        span: Span,
    ) -> Result<FoldAxis> {
        let own: Vec<Var> = ranges[..subscripts.len()].iter().map(|range| range.var).collect();
        let bound = |bound: &Index| {
            let bound = self.axes.substitute_index(bound, &own, subscripts)?;
            self.check(&bound, span).map(|()| bound)
        };
        let range = &ranges[subscripts.len()];
        Ok(FoldAxis { start: bound(&range.start)?, stop: bound(&range.stop)?, var: range.var })
    }

    /// Axes for the dimensions that an access leaves open, and all its subscripts.
    pub(super) fn complete(
        &mut self,
        access: &Access,
        span: Span,
    ) -> Result<(Vec<Var>, Vec<Index>)> {
        let rest = &access.named.ranges[access.subscripts.len()..];
        let spanning: Vec<Var> = rest.iter().map(|range| range.var).collect();
        if *rest != self.axes.ranges(&spanning) {
            let name = &access.name;
            return Err(Error::at(span, format!("`{name}` is not rectangular"))
                .with_hint(format!("fill it out first: `let full[i,j] = {name}[i,j] else 0`")));
        }
        let axes = self.axes.fresh(&self.axes.shape(&spanning));
        let shifted = indices(&axes)
            .into_iter()
            .zip(rest)
            .map(|(i, r)| (i + &r.start).simplify(&self.axes.vars));
        Ok((axes.clone(), access.subscripts.iter().cloned().chain(shifted).collect()))
    }

    /// The value of a read that is in range.
    pub(super) fn element(&mut self, access: &Access, span: Span) -> Result<View> {
        let ((axes, subscripts), named) = (self.complete(access, span)?, &access.named);
        let own: Vec<Var> = named.ranges.iter().map(|range| range.var).collect();
        let stored = named.element.as_ref().ok_or_else(|| recurrence(&access.name, span))?;
        let substituted =
            named.formula.as_ref().and_then(|f| self.axes.substitute(f, &own, &subscripts).ok());
        let element = match substituted.filter(is_formula) {
            Some(formula) => formula,
            None => self.axes.substitute(stored, &own, &subscripts)?,
        };
        Ok(View { axes, element })
    }

    /// Whether nothing that a term reads will be written again.
    pub(super) fn is_stable(&self, term: &Term) -> bool {
        term.reads().iter().all(|read| self.is_final(read.array))
    }

    pub(super) fn is_final(&self, array: ArrayId) -> bool {
        matches!(self.arrays[array.0 as usize].role, Role::Input | Role::Temporary)
            || self.settled.contains(&array)
    }

    /// An array that may be read here with `count` subscripts.
    pub(super) fn subscripted(&self, array: &Name, count: usize, span: Span) -> Result<&Named> {
        let name = array.text.as_str();
        let Some(named) = self.env.named.get(name) else {
            return Err(match self.lookup(name, array.span) {
                Ok(_) => Error::at(array.span, format!("`{name}` is an integer, not an array"))
                    .with_hint("only an array takes subscripts"),
                Err(unknown) => unknown,
            });
        };
        match named.element {
            Some(_) => check_subscripts(name, named.ranges.len(), count, span).map(|()| named),
            None if name == self.target => Err(recurrence(name, array.span)),
            None => Err(Error::at(array.span, format!("`{name}` is read before it is defined"))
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
            let message = match self.verdict(&claim) {
                Verdict::Holds => continue,
                Verdict::Unknown => format!("{read} is too intricate to be proved in range"),
                Verdict::Fails(witness) => {
                    let value = |var| witness.iter().find(|it| it.0 == var).map_or(0, |it| it.1);
                    let [at, start, stop] = [index, &range.start, &range.stop]
                        .map(|x| x.fix(&|var| Some(value(var))).eval(&[]));
                    let named =
                        |var: &Var| format!(" {} = {}", self.axes.vars[*var].name, value(*var));
                    let place: Vec<String> = claim.vars().iter().map(named).collect();
                    let lead = if place.is_empty() { "" } else { " at" };
                    let place = place.join(",");
                    format!(
                        "{read} is out of range{lead}{place}: {subscript} is {at}, \
                         outside {start}..{stop}"
                    )
                }
            };
            let hint = match read.starts_with("this write") {
                true => "narrow the range of the index or of the loop",
                false if subscript.starts_with("`-") => {
                    "a negative subscript does not count from the end: write `N-1`, or add `else 0`"
                }
                false => "narrow the index's range, guard it with `where`, or add `else 0`",
            };
            return Err(Error::new(message).with_hint(hint));
        }
        Ok(())
    }
}

pub(super) fn check_subscripts(name: &str, rank: usize, count: usize, span: Span) -> Result<()> {
    if count <= rank {
        return Ok(());
    }
    let (rank, count) =
        (counted(rank, "dimension", "dimensions"), counted(count, "subscript", "subscripts"));
    Err(Error::at(span, format!("`{name}` has {rank}, but {count}"))
        .with_hint("write one subscript for each dimension, or fewer for a sub-array"))
}

/// The error for an array that is read in its own definition.
pub(super) fn recurrence(name: &str, span: Span) -> Error {
    Error::at(span, format!("`{name}` is read in its own definition")).with_hint(format!(
        "a recurrence needs a loop, and a result or a `var`: `for i < N {{ {name}[i] = ({name}[i-1] else 0) + … }}`"
    ))
}
