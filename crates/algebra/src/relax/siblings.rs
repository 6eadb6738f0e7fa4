//! Finds, by their structure, the sums of exp(score − maximum)·weight that go with a maximum.

use std::collections::{BTreeMap, BTreeSet};

use crate::dnf::{ArrayId, Dnf, FoldAxis, FoldOp, Read, Role, Stage};
use crate::expr::{Binary, Expr, Unary};
use crate::index::{Index, Var, by_position};
use crate::math::Function;

/// Products and `let`s that are opened in the search for one sum's exponential.
const MOST_STEPS: usize = 32;

/// A stage whose fold is the greatest score along one axis.
pub struct Maximum<'a> {
    pub stage: &'a Stage,
    pub axis: &'a FoldAxis,
    pub score: &'a Expr<Read>,
}

/// A sum over the same range, whose term is exp(score − maximum) times some factors.
pub struct Sum<'a> {
    pub stage: &'a Stage,
    pub axis: &'a FoldAxis,
    /// The subscripts of the maximum.
    pub row: Vec<Index>,
    /// The factors that vary along the axis. None of them depends on the maximum.
    pub weights: Vec<Factor>,
    /// Those that do not vary, such as the sum that normalizes a softmax.
    pub scales: Vec<Factor>,
}

/// `Mul` or `Div`, and by what.
pub type Factor = (Binary, Expr<Read>);

/// A maximum and its sums, of which there is at least one.
pub struct Family<'a> {
    pub maximum: Maximum<'a>,
    pub sums: Vec<Sum<'a>>,
    /// The temporaries between the maximum and the sums that vary along the axis.
    pub expanded: BTreeSet<ArrayId>,
}

/// The one axis and the step of a fold by `op` whose order is free.
fn simple_fold(stage: &Stage, op: FoldOp) -> Option<(&FoldAxis, &Expr<Read>)> {
    let fold = stage.fold.as_ref().filter(|fold| fold.op == op && !fold.order.is_pinned())?;
    let [axis] = &fold.axes[..] else { return None };
    Some((axis, &fold.step))
}

impl<'a> Maximum<'a> {
    pub fn of(stage: &'a Stage) -> Option<Maximum<'a>> {
        let (axis, step) = simple_fold(stage, FoldOp::Max)?;
        Some(Maximum { stage, axis, score: &step.operands()[0] })
    }

    /// What stands for each of its variables in the row `row`, at the term `at`.
    pub fn placed(&self, row: &[Index], at: Var) -> impl Fn(Var) -> Option<Index> {
        let free = by_position(&self.stage.axes, row);
        move |var| if var == self.axis.var { Some(at.into()) } else { free(var) }
    }
}

impl<'a> Family<'a> {
    pub fn of(dnf: &'a Dnf, maximum: Maximum<'a>) -> Option<Family<'a>> {
        let mut dependents = BTreeMap::from([(maximum.stage.out, maximum.stage)]);
        let (mut sums, mut expanded) = (Vec::new(), BTreeSet::new());
        for stage in dnf.stages.iter().skip_while(|stage| stage.out != maximum.stage.out).skip(1) {
            let mut search =
                Search { dnf, maximum: &maximum, dependents: &dependents, expanded: Vec::new() };
            if !stage.exprs().any(|expr| search.depends(expr)) {
                continue;
            }
            if let Some(sum) = search.sum(stage) {
                sums.push(sum);
                expanded.extend(search.expanded);
            }
            dependents.insert(stage.out, stage);
        }
        (!sums.is_empty()).then_some(Family { maximum, sums, expanded })
    }
}

struct Search<'a> {
    dnf: &'a Dnf,
    maximum: &'a Maximum<'a>,
    /// The maximum, and the arrays that are computed from it, with their stages.
    dependents: &'a BTreeMap<ArrayId, &'a Stage>,
    expanded: Vec<ArrayId>,
}

impl Search<'_> {
    fn depends(&self, expr: &Expr<Read>) -> bool {
        expr.reads().iter().any(|read| self.dependents.contains_key(&read.array))
    }

    fn sum<'s>(&mut self, stage: &'s Stage) -> Option<Sum<'s>> {
        let (axis, step) = simple_fold(stage, FoldOp::Sum)?;
        let (_, factors) = step.operands().split_last()?;
        let mut pending: Vec<Factor> = factors.iter().map(|x| (Binary::Mul, x.clone())).collect();
        let (mut row, mut weights, mut scales) = (None, Vec::new(), Vec::new());
        for _ in 0..MOST_STEPS {
            let Some((op, factor)) = pending.pop() else {
                return Some(Sum { stage, axis, row: row?, weights, scales });
            };
            if !factor.uses(axis.var) {
                scales.push((op, factor));
            } else if !self.depends(&factor) {
                weights.push((op, factor));
            } else {
                (op == Binary::Mul).then_some(())?;
                match self.expand(factor)? {
                    Expr::Binary(op @ (Binary::Mul | Binary::Div), operands) => {
                        pending.extend([Binary::Mul, op].into_iter().zip(*operands));
                    }
                    Expr::Unary(Unary::Math(Function::Exp), power) if row.is_none() => {
                        row = Some(self.row_of(*power, axis)?);
                    }
                    _ => return None,
                }
            }
        }
        None
    }

    /// `expr`, or the value that it names, if that depends on the maximum. A `let` that only names another
    /// is not in a DNF.
    fn expand(&mut self, expr: Expr<Read>) -> Option<Expr<Read>> {
        let Expr::Read(read) = expr else { return Some(expr) };
        let is_let = self.dnf[read.array].role == Role::Temporary;
        let stage = *self.dependents.get(&read.array).filter(|it| is_let && it.fold.is_none())?;
        self.expanded.push(read.array);
        Some(stage.value.substitute(&by_position(&stage.axes, &read.subscripts), &self.dnf.vars))
    }

    /// The subscripts of the maximum, if `power` is a score less the greatest one over `axis`.
    fn row_of(&mut self, power: Expr<Read>, axis: &FoldAxis) -> Option<Vec<Index>> {
        let Expr::Binary(Binary::Sub, operands) = self.expand(power)? else { return None };
        let [score, Expr::Read(Read { array, subscripts: row })] = *operands else { return None };
        let (maximum, vars) = (self.maximum, &self.dnf.vars);
        (array == maximum.stage.out && !row.iter().any(|at| at.uses(axis.var))).then_some(())?;
        let placed = maximum.placed(&row, axis.var);
        let same = |its: &Index, own: &Index| its.substitute(&placed).simplify(vars) == *own;
        let matches = same(&maximum.axis.start, &axis.start)
            && same(&maximum.axis.stop, &axis.stop)
            && maximum.score.substitute(&placed, vars) == score;
        matches.then(|| row.clone())
    }
}
