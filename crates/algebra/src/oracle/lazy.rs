//! Evaluates one page of a result, and only those pages of temporaries that it needs.

use std::ops::Range;
use std::rc::Rc;

use super::arithmetic::Arithmetic;
use super::elements::Elements;
use super::memo::Memo;
use super::pages::Paging;
use super::terms::{Abreast, Along};
use crate::dnf::{ArrayId, Dnf, Read, Role};
use crate::eval::fold::reduce;
use crate::eval::{first_place, holds, scalar};
use crate::expr::{Binary, Expr, Unary};
use crate::index::{Index, Var};

// Work is counted, never timed, so that the same elements are checked on every machine.
// One unit is about a nanosecond.
const NODE_WORK: u64 = 60;
const FUNCTION_WORK: u64 = 100;
const INDEX_WORK: u64 = 16;
const MEMO_WORK: u64 = 30;
const FAR_READ_WORK: u64 = 6;

/// The stack that the expressions of one stage can need, and how much more is taken if that is lacking.
const STACK_BYTES: (usize, usize) = (2 << 20, 16 << 20);

/// The work has passed [`Lazy::limit`].
pub struct Spent;

/// Neighbouring values of a variable, at each of which an expression is wanted.
#[derive(Clone)]
pub struct Line {
    /// The variable.
    pub var: Var,
    /// Its values. There is at least one.
    pub range: Range<i64>,
}

/// A value for each point of a [`Line`].
type Numbers<A> = Result<Vec<<A as Arithmetic>::Number>, Spent>;

/// The evaluator.
pub struct Lazy<'a, A: Arithmetic> {
    /// The work done so far.
    pub work: u64,
    /// The work at which to give up.
    pub limit: u64,
    /// What it computes with.
    pub arithmetic: A,
    /// The value of each variable, and of one more for the line of a scalar.
    pub place: Vec<i64>,
    /// For each array, its pages.
    pub pagings: Vec<Paging>,
    dnf: &'a Dnf,
    inputs: &'a [Elements<'a>],
    /// For each array, what the kernel stored in it.
    results: Vec<Option<Elements<'a>>>,
    /// For each array, the position of its stage.
    defined_by: Vec<usize>,
    /// The position of the stage that is being evaluated.
    stage: usize,
    memo: Memo<A::Number>,
}

impl Line {
    fn len(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }
}

impl<'a, A: Arithmetic> Lazy<'a, A> {
    /// An evaluator for one call. The arguments are those of [`super::verify`].
    pub fn new(
        arithmetic: A,
        dnf: &'a Dnf,
        inputs: &'a [Elements<'a>],
        results: &[(ArrayId, Elements<'a>)],
        integers: &[i64],
    ) -> Self {
        let mut stored = vec![None; dnf.arrays.len()];
        for (id, elements) in results {
            stored[id.0 as usize] = Some(*elements);
        }
        let mut defined_by = vec![usize::MAX; dnf.arrays.len()];
        for (at, stage) in dnf.stages.iter().enumerate() {
            defined_by[stage.out.0 as usize] = at;
        }
        Lazy {
            work: 0,
            limit: u64::MAX,
            arithmetic,
            place: [first_place(dnf, integers), vec![0]].concat(),
            pagings: Paging::all(dnf),
            dnf,
            inputs,
            results: stored,
            defined_by,
            stage: 0,
            memo: Memo::new(dnf),
        }
    }

    /// The page of `array` whose first element has these subscripts, before it is stored. No two
    /// stages share an axis, so this leaves the place of the reading stage as it was.
    pub fn page(&mut self, array: ArrayId, first: &[i64]) -> Numbers<A> {
        let (dnf, position) = (self.dnf, self.defined_by[array.0 as usize]);
        let (stage, paging) = (&dnf.stages[position], self.pagings[array.0 as usize]);
        for (axis, at) in stage.axes.iter().zip(first) {
            self.place[axis.0 as usize] = *at;
        }
        let line = match stage.axes.get(paging.dimension) {
            Some(&var) => {
                let (start, extent) = (first[paging.dimension], dnf[array].shape[paging.dimension]);
                Line { var, range: start..extent.min(start + paging.lanes) }
            }
            None => Line { var: Var(dnf.vars.len() as u32), range: 0..1 },
        };
        let reader = std::mem::replace(&mut self.stage, position);
        let folded = match &stage.fold {
            None => Vec::new(),
            Some(fold) if paging.is_abreast => {
                reduce(&mut Abreast { lazy: self, line: &line }, fold, &dnf.vars)?
            }
            Some(fold) => {
                let each = line.range.clone().map(|at| {
                    self.place[line.var.0 as usize] = at;
                    reduce(&mut Along(self), fold, &dnf.vars)
                });
                each.collect::<Result<_, _>>()?
            }
        };
        let values = self.values(&stage.value, &line, &folded);
        self.stage = reader;
        values
    }

    /// The values of `expr` along `line`, where those of the accumulator are `folded`.
    pub fn values(&mut self, expr: &Expr<Read>, line: &Line, folded: &[A::Number]) -> Numbers<A> {
        let (compute, count) = (self.dnf.compute, line.len());
        self.spend(NODE_WORK + count as u64 * A::WORK)?;
        let mut operand = |at: usize| self.values(&expr.operands()[at], line, folded);
        Ok(match expr {
            Expr::Const(number) => vec![A::given(compute.round(*number)); count],
            Expr::Index(index) => {
                self.each(line, |place| A::given(scalar::convert(compute, index.eval(place))))
            }
            Expr::Read(read) => match self.stored(read.array) {
                Some(all) => self.argument(all, read, line),
                None => self.temporary(read, line)?,
            },
            Expr::Acc => folded.to_vec(),
            Expr::Int(..) => unreachable!("a kernel with integers is evaluated whole"),
            Expr::Unary(op, _) => {
                let mut a = operand(0)?;
                a.iter_mut().for_each(|a| *a = self.arithmetic.unary(*op, *a));
                self.work += if let Unary::Math(_) = op { FUNCTION_WORK * count as u64 } else { 0 };
                a
            }
            Expr::Binary(op, _) => {
                let (mut a, b) = (operand(0)?, operand(1)?);
                a.iter_mut().zip(b).for_each(|(a, b)| *a = self.arithmetic.binary(*op, *a, b));
                self.work +=
                    if let Binary::Math(_) = op { FUNCTION_WORK * count as u64 } else { 0 };
                a
            }
            Expr::Fma(_) => {
                let (a, b, c) = (operand(0)?, operand(1)?, operand(2)?);
                (0..count).map(|at| self.arithmetic.fma(a[at], b[at], c[at])).collect()
            }
            Expr::Select(op, _) => {
                let (a, b, x, y) = (operand(0)?, operand(1)?, operand(2)?, operand(3)?);
                (0..count)
                    .map(|at| self.arithmetic.select(*op, [a[at], b[at], x[at], y[at]]))
                    .collect()
            }
            Expr::Guard(all, branches) => self.guarded(all, branches, line, folded)?,
        })
    }

    /// Evaluates each branch only on the stretches of the line that take it.
    fn guarded(
        &mut self,
        all: &[Index],
        branches: &[Expr<Read>; 2],
        line: &Line,
        folded: &[A::Number],
    ) -> Numbers<A> {
        let (taken, mut values) = (self.each(line, |place| holds(all, place)), Vec::new());
        for stretch in taken.chunk_by(|a, b| a == b) {
            let (first, end) = (values.len(), values.len() + stretch.len());
            let range = line.range.start + first as i64..line.range.start + end as i64;
            let (branch, own) = (&branches[usize::from(!stretch[0])], Line { range, ..*line });
            values.extend(self.values(branch, &own, folded.get(first..end).unwrap_or(&[]))?);
        }
        Ok(values)
    }

    /// `f` of the place at each point of a line.
    fn each<T>(&mut self, line: &Line, f: impl Fn(&[i64]) -> T) -> Vec<T> {
        self.work += INDEX_WORK * line.len() as u64;
        let at = |value| {
            self.place[line.var.0 as usize] = value;
            f(&self.place)
        };
        line.range.clone().map(at).collect()
    }

    /// Elements of one of the caller's arrays.
    fn argument(&mut self, all: Elements, read: &Read, line: &Line) -> Vec<A::Number> {
        let shape = &self.dnf[read.array].shape;
        let dimensions = || read.subscripts.iter().zip(shape);
        let offset = |place: &[i64]| dimensions().fold(0, |sum, (at, n)| sum * n + at.eval(place));
        let stride = dimensions()
            .try_fold(0i64, |sum, (at, n)| sum.checked_mul(*n)?.checked_add(at.stride(line.var)?));
        let Some(stride) = stride else {
            return self.each(line, |place| A::given(all.get(offset(place) as usize)));
        };
        self.place[line.var.0 as usize] = line.range.start;
        let values = all.gather(offset(&self.place), stride, line.len(), A::given);
        self.work += if stride.abs() > 1 { FAR_READ_WORK * line.len() as u64 } else { 0 };
        values
    }

    /// Elements of a temporary, with one look-up for those that follow each other in a page.
    fn temporary(&mut self, read: &Read, line: &Line) -> Numbers<A> {
        let Paging { dimension, lanes, .. } = self.pagings[read.array.0 as usize];
        let moves = |stride: i64| {
            let mut subscripts = read.subscripts.iter().enumerate();
            subscripts
                .all(|(d, at)| at.stride(line.var) == Some(if d == dimension { stride } else { 0 }))
        };
        let (is_still, is_dense) = (moves(0), moves(1));
        let mut values = Vec::with_capacity(line.len());
        while values.len() < line.len() {
            self.place[line.var.0 as usize] = line.range.start + values.len() as i64;
            let within =
                read.subscripts.get(dimension).map_or(0, |at| at.eval(&self.place) % lanes);
            let (page, left) =
                (self.remembered(read, (dimension, within))?, line.len() - values.len());
            let rest = &page[within as usize..];
            match (is_still, is_dense) {
                (true, _) => values.resize(line.len(), rest[0]),
                (_, true) => values.extend_from_slice(&rest[..rest.len().min(left)]),
                _ => values.push(rest[0]),
            }
        }
        Ok(values)
    }

    /// The page in which `read` lies so far along a dimension.
    fn remembered(
        &mut self,
        read: &Read,
        (dimension, within): (usize, i64),
    ) -> Result<Rc<[A::Number]>, Spent> {
        let first = read.subscripts.iter().enumerate();
        let first =
            first.map(|(d, at)| at.eval(&self.place) - if d == dimension { within } else { 0 });
        let offset = first
            .clone()
            .zip(&self.dnf[read.array].shape)
            .fold(0u128, |sum, (at, n)| sum.wrapping_mul(*n as u128).wrapping_add(at as u128));
        self.work += MEMO_WORK;
        if let Some(page) = self.memo.get((read.array, offset)) {
            return Ok(page);
        }
        let (first, (needed, more)): (Vec<i64>, _) = (first.collect(), STACK_BYTES);
        let page: Rc<[_]> =
            stacker::maybe_grow(needed, more, || self.page(read.array, &first))?.into();
        self.memo.keep((read.array, offset), page.clone());
        Ok(page)
    }

    /// What the current stage sees of one of the caller's arrays. A result is taken as the kernel
    /// stored it, since it is checked in its own right.
    pub fn stored(&self, id: ArrayId) -> Option<Elements<'a>> {
        let at = id.0 as usize;
        match self.dnf[id].role {
            Role::Temporary => None,
            _ if self.defined_by[at] < self.stage => self.results[at],
            _ => Some(self.inputs[at]),
        }
    }

    /// Counts some work, and gives up if that passes the limit.
    pub fn spend(&mut self, work: u64) -> Result<(), Spent> {
        self.work += work;
        if self.work > self.limit { Err(Spent) } else { Ok(()) }
    }
}
