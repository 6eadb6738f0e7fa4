//! Subscripts and bounds that are data. Each becomes a [`Load`], which is in range whatever the data
//! is, and a check that the data needed no such help.

use super::check::Claim;
use super::scope::Body;
use super::typed::{clamp, if_below, index, int};
use super::{Lowering, Term};
use crate::dnf::{ArrayId, FoldAxis, Read, Role};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::expr::{Binary, Expr, IntOp, Unary};
use crate::index::{Atom, Guess, Index, Load, Var, by_position, gamma, placeholders};
use crate::integer::{Integers, fits};
use crate::syntax::{Kind, Name, Node, Range};

/// An index whose bounds are data, and which subscripts nothing, stays within ± this.
const FARTHEST: i64 = 1 << 31;
/// A prediction gives such an index this many steps.
const GUESSED_STEPS: i64 = 64;

/// The element that a term is, if it is nothing more.
pub(super) fn plain_read(term: &Term) -> Option<&Read> {
    match term {
        Expr::Read(read) => Some(read),
        Expr::Unary(Unary::Convert(from, _), inner) if from.is_integer() => plain_read(inner),
        _ => None,
    }
}

/// The least number in `low..=high` that passes a test, which all numbers above it pass too.
fn first_that(mut low: i64, mut high: i64, test: impl Fn(i64) -> bool) -> i64 {
    while low < high {
        let middle = low + (high - low) / 2;
        (low, high) = if test(middle) { (low, middle) } else { (middle + 1, high) };
    }
    low
}

impl Lowering<'_> {
    /// Whether the range of an index is known only from the data.
    pub(super) fn follows_data(&self, index: &Index) -> bool {
        index.is_data() || index.vars().iter().any(|var| self.data_bounded.contains(var))
    }

    /// A subscript of a read or a write of `array`. It is within `range`, unless it `has_else`.
    pub(super) fn subscript(
        &mut self,
        node: &Node,
        range: &FoldAxis,
        (array, verb): (&str, &str),
        has_else: bool,
    ) -> Result<Index> {
        let quoted = format!("`{:.60}`", self.source.quote(node.span));
        let (low, high) = self.axes.span(range.var);
        let (exact, held) = if self.is_affine(node) {
            let own = self.index(node)?.simplify(&self.axes.vars);
            let proof = match has_else {
                true => Ok(()),
                false => self.require(&own, range, &format!("this {verb} of `{array}`"), &quoted),
            };
            match proof {
                Ok(()) => return Ok(own),
                Err(_)
                    if [&own, &range.start, &range.stop].iter().any(|it| self.follows_data(it)) =>
                {
                    (index(own.clone()), own)
                }
                Err(error) => return Err(error.or_at(node.span)),
            }
        } else {
            let exact = self.integer_term(node)?;
            let (data, rest) = self.split(exact.clone());
            // With an `else`, one more value stands for all that are outside.
            let (least, most) = rest.range(&self.axes.vars);
            let limits = (low - most, (high - 1 - least + i64::from(has_else)).max(low - most));
            (exact, self.load(data, limits, false, Guess::Scattered)? + rest)
        };
        self.check(&held, node.span)?;
        if has_else {
            return Ok(held);
        }
        let above = if_below(exact.clone(), index(&range.stop), index(0), index(1));
        let fails = if_below(exact.clone(), index(&range.start), index(1), above);
        let is_boxed = range.start.as_constant().and(range.stop.as_constant()).is_some();
        let what = format!("the subscript {quoted} of `{array}`");
        let shown =
            if is_boxed { format!("{low}..{high}") } else { "the range of that row".into() };
        self.add_check(Claim {
            value: exact,
            fails,
            safe: is_boxed.then_some((low, high - 1)),
            what,
            range: shown,
        })?;
        Ok(held
            .greater(low)
            .simplify(&self.axes.vars)
            .lesser((high - 1).max(low))
            .simplify(&self.axes.vars))
    }

    /// The value of a subscript or a bound.
    fn integer_term(&mut self, node: &Node) -> Result<Term> {
        let outer = std::mem::replace(&mut self.in_subscript, true);
        let view = self.value(node);
        self.in_subscript = outer;
        let view = view?;
        if !view.axes.is_empty() {
            let shape = self.axes.shape(&view.axes);
            return Err(Error::at(
                node.span,
                format!("a subscript or a bound is one integer, but this has the shape {shape:?}"),
            )
            .with_hint("a gather is written by element, as in `Y[t,d] = E[ids[t], d]`"));
        }
        let view = self.small(view)?;
        view.element.as_integer().cloned().ok_or_else(|| match node.kind {
            Kind::Number(number) if number.integer.is_some() => {
                crate::integer::overflow().or_at(node.span)
            }
            _ => Error::at(node.span, "expected an integer")
                .with_hint("`int(x)` makes one of a real, and an array of i32 or i64 holds them"),
        })
    }

    /// A term as data plus an index.
    fn split(&self, term: Term) -> (Term, Index) {
        let is_small = |rest: &Index| fits(&(rest.clone() * 4), &|var| self.reach(var));
        let (data, rest) = match &term {
            Expr::Binary(Binary::Int(_, op @ (IntOp::Add | IntOp::Sub)), x) => match &**x {
                [data, Expr::Int(_, rest)] => {
                    (data, rest.clone() * if *op == IntOp::Add { 1 } else { -1 })
                }
                [Expr::Int(_, rest), data] if *op == IntOp::Add => (data, rest.clone()),
                _ => return (term, 0.into()),
            },
            _ => return (term, 0.into()),
        };
        let (data, more) = self.split(data.clone());
        Some((data, rest + more)).filter(|(_, rest)| is_small(rest)).unwrap_or((term, 0.into()))
    }

    /// An index that has the value of a term, wherever that is in `min..=max`. A term that is no
    /// plain element of a finished array is stored in a table first.
    pub(super) fn load(
        &mut self,
        term: Term,
        (min, max): (i64, i64),
        saturates: bool,
        guess: Guess,
    ) -> Result<Index> {
        let is_fixed = |read: &&Read| {
            let array = &self.arrays[read.array.0 as usize];
            self.is_final(read.array)
                && array.role != Role::Temporary
                && array.dtype != DType::I4
                && array.elements() > 0
        };
        let Read { array, subscripts } = match plain_read(&term).filter(is_fixed) {
            Some(read) => read.clone(),
            None => {
                let axes: Vec<Var> = self.in_scope().filter(|var| term.uses(*var)).collect();
                if self.elements(&axes) == 0 {
                    return Ok(min.into());
                }
                let limits = (min - 1, max + 1);
                let dtype = if limits.0.max(-limits.0).max(limits.1) < i32::MAX.into() {
                    DType::I32
                } else {
                    DType::I64
                };
                let subscripts: Vec<Index> =
                    axes.iter().map(|var| Index::from(*var) - self.axes.span(*var).0).collect();
                let value = clamp(self.written_out(term)?, limits);
                Read { array: self.table((axes, &subscripts), value, dtype)?, subscripts }
            }
        };
        let offset = gamma(&subscripts, &self.arrays[array.0 as usize].shape);
        Ok(Index::from(Load { array: array.0, offset, min, max, saturates, guess })
            .simplify(&self.axes.vars))
    }

    /// A term that only reads a `let`, as the formula of that. Its limits can then narrow its arithmetic.
    fn written_out(&self, term: Term) -> Result<Term> {
        let source = plain_read(&term).and_then(|read| {
            let stage = self.stages.get(*self.definitions.get(&read.array)?)?;
            let is_formula = stage.out == read.array
                && stage.fold.is_none()
                && self.arrays[read.array.0 as usize].role == Role::Temporary;
            (is_formula && stage.sources().into_iter().all(|array| self.is_final(array)))
                .then_some((stage, read))
        });
        match source {
            Some((stage, read)) => {
                self.axes.substitute_term(&stage.value, &stage.axes, &read.subscripts)
            }
            None => Ok(term),
        }
    }

    /// A variable that holds a value over some axes. Outside all loops and conditions, equal ones are shared.
    fn table(
        &mut self,
        (axes, subscripts): (Vec<Var>, &[Index]),
        value: Term,
        dtype: DType,
    ) -> Result<ArrayId> {
        let is_lasting = self.nest.is_empty() && self.facts.is_empty() && self.is_stable(&value);
        // A term may hold floats, and so has no hash of its own.
        let key = is_lasting.then(|| {
            let (mut formula, places) = (value.clone(), placeholders(axes.len()));
            formula.map_indices(&mut |index| index.substitute(&by_position(&axes, &places)));
            format!("{formula:?} {:?}", Vec::from_iter(axes.iter().map(|var| self.axes.span(*var))))
        });
        if let Some(known) = key.as_ref().and_then(|key| self.tables.get(key)) {
            return Ok(*known);
        }
        let array = self.variable(format!("{}'", self.target), dtype, &self.axes.shape(&axes))?;
        self.store_over(axes, (array, subscripts.to_vec()), value)?;
        self.settled.insert(array);
        self.tables.extend(key.map(|key| (key, array)));
        Ok(array)
    }

    /// The first value of an index and one past its last, of which at least one is data.
    pub(super) fn data_bounds(
        &mut self,
        name: &Name,
        range: &Range,
        body: &Body,
    ) -> Result<(Index, Index)> {
        let mut end = |node: Option<&Node>, more: i64| match node {
            Some(node) if !self.is_affine(node) => {
                Ok(int(IntOp::Add, self.integer_term(node)?, index(more)))
            }
            _ => Ok::<_, Error>(index(node.map_or(Ok(0.into()), |node| self.index(node))? + more)),
        };
        let exact =
            [end(range.start.as_ref(), 0)?, end(Some(&range.stop), range.inclusive.into())?];
        let (mut low, high) = self.allowed(name, body)?;
        if let Expr::Int(_, start) = &exact[0] {
            low = start.range(&self.axes.vars).0.min(high);
        }
        let parts = exact.clone().map(|end| self.split(end));
        let is_rows = matches!(parts.each_ref().map(|(data, _)| plain_read(data)), [Some(a), Some(b)] if a.array == b.array);
        let mut held = Vec::new();
        for (at, (data, rest)) in parts.into_iter().enumerate() {
            if let Expr::Int(_, known) = &exact[at] {
                held.push(known.clone());
                continue;
            }
            let (data, shift) =
                rest.as_constant().map_or((exact[at].clone(), 0), |shift| (data, shift));
            let (first, last) = (
                if low == -FARTHEST { 0 } else { low },
                if high == FARTHEST { low.max(0) + GUESSED_STEPS } else { high },
            );
            let guess = match plain_read(&data).filter(|_| is_rows) {
                Some(read) => {
                    Guess::Ramp { first, last, len: self.arrays[read.array.0 as usize].elements() }
                }
                None => Guess::Value([first, last][at] - shift),
            };
            held.push(self.load(data.clone(), (low - shift, high - shift), true, guess)? + shift);
            let outside = [
                if_below(exact[0].clone(), index(low), index(1), index(0)),
                if_below(index(high), exact[1].clone(), index(1), index(0)),
            ];
            let node = range.start.as_ref().filter(|_| at == 0).unwrap_or(&range.stop);
            let written = i64::from(at == 1 && range.inclusive);
            let is_plain = shift == written;
            self.add_check(Claim {
                value: if is_plain {
                    data
                } else {
                    int(IntOp::Sub, exact[at].clone(), index(written))
                },
                fails: if_below(exact[0].clone(), exact[1].clone(), outside[at].clone(), index(0)),
                safe: Some((low - written, high - written)),
                what: format!(
                    "the bound `{:.60}` of `{}`",
                    self.source.quote(node.span),
                    name.text
                ),
                range: format!("{low}..={}", high - written),
            })?;
        }
        Ok((held.remove(0), held.remove(0)))
    }

    /// The values of an index beyond which one of its subscripts would surely be out of range.
    fn allowed(&mut self, name: &Name, body: &Body) -> Result<(i64, i64)> {
        self.scoped(|this| {
            let var = this.declare(name, (-FARTHEST).into(), FARTHEST.into())?.var;
            let (mut low, mut high) = (-FARTHEST, FARTHEST);
            for mention in body.mentions(&name.text).into_iter().filter(|it| it.is_certain) {
                let ranges =
                    this.env.named.get(&*mention.array.text).map_or(&[][..], |named| &named.ranges);
                for (node, range) in mention.subscripts.iter().zip(ranges) {
                    if node.any(&|it| it.as_name().is_some_and(|name| !this.is_integer(name))) {
                        continue;
                    }
                    let Some(subscript) = this.index(node).ok().filter(|it| it.uses(var)) else {
                        continue;
                    };
                    let mut wraps = false;
                    subscript.visit(&mut |atom| {
                        wraps |= !matches!(atom, Atom::Var(_) | Atom::Div(..)) && atom.uses(var)
                    });
                    let at = |value: i64| subscript.with(var, &value.into()).range(&this.axes.vars);
                    let ((first, end), rises) =
                        (this.axes.span(range.var), at(-FARTHEST) < at(FARTHEST));
                    let [reached, passed] = match rises {
                        _ if wraps => continue,
                        true => [
                            first_that(-FARTHEST, FARTHEST, |n| at(n).1 >= first),
                            first_that(-FARTHEST, FARTHEST, |n| at(n).0 >= end),
                        ],
                        false => [
                            first_that(-FARTHEST, FARTHEST, |n| at(n).0 < end),
                            first_that(-FARTHEST, FARTHEST, |n| at(n).1 < first),
                        ],
                    };
                    (low, high) = (low.max(reached), high.min(passed));
                }
            }
            Ok((low, high.max(low)))
        })
    }
}
