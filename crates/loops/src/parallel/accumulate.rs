//! Makes a loop that accumulates into an element a fold.

use std::slice;

use super::Head;
use super::dependence::{Step, may_meet};
use super::domain::{Domain, condition, order_of};
use crate::form::{Assign, Axis, Expr, Facts, Id, Nest, Op, Stmt, Type, accesses};

/// An assignment as `element = element op term`.
struct Accumulation {
    /// `Add`, `Sub`, `Mul`, `Min`, `Max`, or one of the last two that passes over a NaN.
    op: Op,
    term: Expr,
    /// Whether a term that is NaN leaves the element as it is.
    skips_nan: bool,
}

/// Whether it reads its target only to add to the element that it writes.
pub fn only_adds(assign: &Assign) -> bool {
    let elsewhere = assign.guards.iter().chain(&assign.subscripts);
    Accumulation::of(&assign.value, &assign.element()).is_some_and(|it| {
        matches!(it.op, Op::Add | Op::Sub)
            && !elsewhere.chain([&it.term]).any(|expr| expr.uses(assign.target))
    })
}

/// The assignment for all steps at once, and whether its bits depend on the order of their terms.
pub fn fold(nest: &Nest, head: &Head, assign: &Assign, reorders: bool) -> Option<(Assign, bool)> {
    let (id, ty, own, mut assign) =
        (head.axis.id, nest[assign.target].ty, assign.element(), assign.clone());
    // `if (x > m) m = x` is a choice.
    if let Some(test) = assign.guards.pop_if(|guard| guard.any(&|node| *node == own)) {
        assign.value = Expr::select(test, assign.value, own.clone());
    }
    let Accumulation { op, mut term, skips_nan } = Accumulation::of(&assign.value, &own)?;
    let fold = match op {
        Op::Sub => Op::Add,
        Op::MinNumber => Op::Min,
        Op::MaxNumber => Op::Max,
        other => other,
    };
    let is_extreme = matches!(fold, Op::Min | Op::Max);
    let rounds = !ty.is_integer()
        && (!is_extreme || !(skips_nan || matches!(assign.value, Expr::Op(Op::Min | Op::Max, _))));
    let is_known = !(ty.is_complex() && fold == Op::Mul) && ty >= Type::I32;
    let moves = assign.subscripts.iter().any(|it| it.uses(id));
    if moves
        || !is_known
        || (rounds && !reorders)
        || feeds_itself(head, &Assign { value: term.clone(), ..assign.clone() })
    {
        return None;
    }
    let identity = identity(fold, ty);
    if skips_nan && !ty.is_integer() && !matches!(term, Expr::Fold(inner, ..) if inner == fold) {
        term =
            Expr::select(Expr::op(Op::Equal, [term.clone(), term.clone()]), term, identity.clone());
    }

    let mut domain = Domain::of(Some(&head.axis), &assign, head.facts);
    // A guard may protect the reads of those after it.
    let first =
        domain.guards.iter().position(|guard| guard.uses(id)).unwrap_or(domain.guards.len());
    let (mut inner, mut outer) =
        (domain.guards.split_off(first), std::mem::take(&mut domain.guards));
    let mut folded = vec![id];
    let factors = if fold == Op::Add { coefficients(&mut term) } else { Vec::new() };
    if let Expr::Fold(same, axes, body) = &term
        && (*same == fold
            && inner.is_empty()
            && axes.iter().chain([&head.axis]).all(Axis::is_affine))
    {
        domain.constraints.extend(axes.iter().flat_map(Axis::constraints));
        folded.extend(axes.iter().map(|axis| axis.id));
        term = (**body).clone();
    }
    if let Some(value) = domain.pinned(id, head.facts).filter(|_| folded.len() > 1) {
        let values = [(folded.remove(0), value)];
        (domain, term) = (domain.with(&values), term.with(&values));
    }
    let free: Vec<Id> = assign.axes.iter().map(|axis| axis.id).collect();
    let mut ranges = domain
        .ranges(&[order_of(&assign.subscripts, &free), folded.clone()].concat(), head.facts)?;
    let axes = ranges.axes.split_off(free.len());
    let (of_terms, of_elements): (Vec<Expr>, Vec<Expr>) =
        ranges.guards.into_iter().partition(|guard| folded.iter().any(|id| guard.uses(*id)));
    inner.splice(..0, of_terms);
    outer.splice(..0, of_elements);
    let facts = head.facts.within(&ranges.axes).given(&outer);
    if needs_terms(nest, &assign, &facts, &facts.and(ranges.implied.clone())) {
        let open = ranges.implied.into_iter().filter(|it| !facts.proves(it));
        outer.splice(..0, open.map(condition));
    }

    let total = Expr::Fold(fold, axes, Expr::select(Expr::all(inner), term, identity).into());
    let total = factors.into_iter().rfold(total, |total, factor| factor * total);
    let value = facts.simplify(&Expr::op(op, [own, total]));
    let done = Assign { axes: ranges.axes, guards: outer, value, ..assign };
    done.is_spellable(&free).then_some((done, rounds))
}

/// Takes the scalar factors out of a product, such as the `alpha` of `alpha * a[i][k] * b[k][j]`. Any that
/// changed from step to step would have a subscript by now.
fn coefficients(term: &mut Expr) -> Vec<Expr> {
    let Expr::Op(Op::Mul, x) = term else { return Vec::new() };
    let is_scalar = |it: &Expr| matches!(it, Expr::Real(_) | Expr::Read(..)) && it.is_leaf();
    let mut factors: Vec<Expr> = x.iter_mut().flat_map(coefficients).collect();
    if let Some(at) = x.iter().position(is_scalar) {
        factors.push(x.remove(at));
        *term = x.remove(0);
    }
    factors
}

/// Whether some step reads, apart from the element that it adds to, what an earlier one has written.
fn feeds_itself(head: &Head, assign: &Assign) -> bool {
    let (written, mut reads) =
        ([assign.target].into(), accesses(slice::from_ref(&Stmt::Assign(assign.clone()))));
    let write = reads.pop().expect("an assignment's last access is its write");
    let mut own = reads.iter().filter(|read| read.id == write.id);
    own.any(|read| may_meet([&write, read], head.facts, Some((&head.axis, Step::Later)), &written))
}

/// Whether the element may be outside its array where the loop has no steps, as `x[i-1]` is in a loop up to `i`.
fn needs_terms(nest: &Nest, assign: &Assign, always: &Facts, with_steps: &Facts) -> bool {
    let holds = |facts| nest.holds(assign.target, &assign.subscripts, facts);
    !holds(always) && (holds(with_steps) || !assign.subscripts.iter().all(Expr::is_leaf))
}

fn identity(fold: Op, ty: Type) -> Expr {
    let greatest = if ty == Type::I32 { i32::MAX.into() } else { i64::MAX };
    match (fold, ty.is_integer()) {
        (Op::Add, _) => 0.into(),
        (Op::Mul, _) => 1.into(),
        (Op::Min, true) => greatest.into(),
        (_, true) => (!greatest).into(),
        (Op::Min, false) => Expr::real(f64::INFINITY),
        (_, false) => Expr::real(f64::NEG_INFINITY),
    }
}

impl Accumulation {
    fn of(value: &Expr, own: &Expr) -> Option<Accumulation> {
        let Expr::Op(op, x) = value else { return None };
        let new = |op, term: &Expr| Accumulation {
            op,
            term: term.clone(),
            skips_nan: matches!(op, Op::MinNumber | Op::MaxNumber),
        };
        match (*op, &x[..]) {
            (Op::Select, [test, then, otherwise]) => {
                Accumulation::extreme(test, [then, otherwise], own)
                    .or_else(|| Accumulation::either(test, [then, otherwise], own))
            }
            (Op::Sub, [a, b]) if a == own => Some(new(Op::Sub, b)),
            (Op::Sub, [a, b]) => Accumulation::of(a, own)?.and(Op::Sub, b),
            (Op::Add | Op::Mul | Op::Min | Op::Max | Op::MinNumber | Op::MaxNumber, [a, b]) => {
                [(a, b), (b, a)].into_iter().find_map(|(first, second)| match first == own {
                    true => Some(new(*op, second)),
                    false => Accumulation::of(first, own)?.and(*op, second),
                })
            }
            _ => None,
        }
    }

    /// The same with one more operand.
    fn and(self, op: Op, other: &Expr) -> Option<Accumulation> {
        let joint = match (self.op, op) {
            (Op::Sub, Op::Sub) => Op::Add,
            (Op::Add, Op::Sub) | (Op::Sub, Op::Add) => Op::Sub,
            _ => Some(op).filter(|op| *op == self.op)?,
        };
        Some(Accumulation { term: Expr::op(joint, [self.term, other.clone()]), ..self })
    }

    /// `x > m ? x : m`, and its kin.
    fn extreme(test: &Expr, [then, otherwise]: [&Expr; 2], own: &Expr) -> Option<Accumulation> {
        let Expr::Op(relation, sides) = test else { return None };
        let (greater, lesser) = match (relation, &sides[..]) {
            (Op::Greater | Op::AtLeast, [a, b]) | (Op::Less | Op::AtMost, [b, a]) => (a, b),
            _ => return None,
        };
        let op = match () {
            () if (greater, lesser) == (then, otherwise) => Op::Max,
            () if (lesser, greater) == (then, otherwise) => Op::Min,
            () => return None,
        };
        let term = if otherwise == own { then } else { Some(otherwise).filter(|_| then == own)? };
        Some(Accumulation { op, term: term.clone(), skips_nan: otherwise == own })
    }

    /// A choice between two sums, of which one may add nothing.
    fn either(test: &Expr, branches: [&Expr; 2], own: &Expr) -> Option<Accumulation> {
        let [then, otherwise] = branches.map(|branch| match Accumulation::of(branch, own) {
            _ if branch == own => Some(Expr::Int(0)),
            Some(Accumulation { op: Op::Add, term, .. }) => Some(term),
            Some(Accumulation { op: Op::Sub, term, .. }) => Some(-term),
            _ => None,
        });
        Some(Accumulation {
            op: Op::Add,
            term: Expr::select(test.clone(), then?, otherwise?),
            skips_nan: false,
        })
    }
}
