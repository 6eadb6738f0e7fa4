//! The order of each fold (reduction), chosen from the kernel and its sizes alone.
//!
//! [`assign`] arranges a fold's axes and gives it strands (interleaved accumulators), by how it reads
//! its operands. [`bound`] then cuts it into runs and chunks (splits of the reduction).

mod bound;
mod form;
mod lift;
mod stored;

pub use bound::bound;
pub(crate) use bound::{of_shares, pieces};
pub use form::{Chunks, Kind, Order, Run};
pub use lift::Lifted;
pub use stored::of_first_plans;

use rustc_hash::FxHashSet;

use crate::dnf::{Dnf, Fold, FoldAxis, Read, Role, Stage};
use crate::index::{Index, Var, Vars, by_pairs, gamma, product};

/// A fold streams if it reads each element of its largest operand at most this often. Up to here
/// the time goes into fetching that operand, and packing it would cost as much as the fold.
pub const STREAMING_READS: f64 = 8.0;
/// The strands of a fold fill at least one 256-bit vector and at most four.
const STRAND_BYTES: (i64, i64) = (32, 128);
/// Fewer results than this cannot fill a vector, so their fold needs strands even if it reuses.
const FEWEST_RESULTS: i64 = 4;
/// An axis with fewer steps than this fills no cache line.
const LINE_STEPS: i64 = 16;
/// Results are taken to share an operand if they read each of its elements more often than this.
const SHARED_READS: f64 = 1.5;
/// The fewest terms with which a further strand repays joining it.
const STRAND_TERMS: i64 = 8;

/// What the order of a fold depends on, beyond its own stage.
struct Context {
    /// For each array, the dimension along which its values lie together, or are computed together.
    grain: Vec<Option<usize>>,
    /// The counters of the loops, each of which has one value while a stage runs.
    counters: FxHashSet<Var>,
}

/// Gives every fold that is not pinned its order. This may reorder and merge the fold's axes.
pub fn assign(dnf: &mut Dnf) {
    let grain = dnf.arrays.iter().map(|array| array.shape.iter().rposition(|extent| *extent > 1));
    let counters = dnf.loops.iter().map(|it| it.axis.var).collect();
    let mut context = Context { grain: grain.collect(), counters };
    for at in 0..dnf.stages.len() {
        let mut stage = dnf.stages[at].clone();
        let largest = largest_operand(dnf, &stage, &context);
        let along = largest.as_ref().and_then(|(read, _)| contiguous_axis(read, &context, dnf));
        let terms = stage
            .fold
            .iter()
            .flat_map(|fold| &fold.axes)
            .map(|axis| length(axis, &dnf.vars) as f64);
        let results = dnf.written(&stage);
        let reads =
            terms.product::<f64>() * results as f64 / largest.as_ref().map_or(1.0, |(_, n)| *n);
        let reusing = largest.is_some() && reads > STREAMING_READS;
        // What a reusing stage computes can be laid out either way, so it has no grain.
        let free =
            reusing || largest.as_ref().is_some_and(|(read, _)| is_free(dnf, read, &context));
        if dnf[stage.out].role == Role::Temporary {
            let own = stage.axes.iter().position(|axis| Some(*axis) == along);
            let out = &mut context.grain[stage.out.0 as usize];
            *out = if free { None } else { own.or(*out) };
        }
        if let Some(fold) = stage.fold.as_mut().filter(|fold| !fold.order.is_pinned()) {
            if is_ragged(fold, &stage.axes, &dnf.vars) {
                fold.order = Order { kind: Kind::Ragged, ..Order::SERIAL };
            } else if free && results >= FEWEST_RESULTS {
                follow_operands(dnf, fold, &context);
                fold.order = Order { kind: Kind::Reusing, ..Order::SERIAL };
            } else {
                let along = if largest.is_some() && !free {
                    along
                } else {
                    fold.axes.last().map(|axis| axis.var)
                };
                let strands = strands(dnf, fold, along, results, reads);
                fold.order =
                    Order { kind: streaming(dnf, fold, &context), strands, ..Order::SERIAL };
            }
        }
        dnf.stages[at] = stage;
    }
    bound(dnf);
}

/// Whether the data says where a fold's rows start, or ends them long before they could end.
fn is_ragged(fold: &Fold, free: &[Var], vars: &Vars) -> bool {
    /// Rows that can be longer than this are taken to be mostly far shorter.
    const LONGEST_ROW: i64 = 1 << 24;
    fold.axes.iter().any(|axis| {
        let starts_apart = axis.start.is_data() && free.iter().any(|var| axis.start.uses(*var));
        starts_apart
            || ((axis.start.is_data() || axis.stop.is_data()) && length(axis, vars) > LONGEST_ROW)
    })
}

fn is_free(dnf: &Dnf, read: &Read, context: &Context) -> bool {
    context.grain[read.array.0 as usize].is_none() && dnf[read.array].elements() > 1
}

/// The greatest number of steps that an axis takes.
pub fn length(axis: &FoldAxis, vars: &Vars) -> i64 {
    (axis.stop.clone() - &axis.start).range(vars).1.max(0)
}

/// The greatest number of terms that a fold has. It saturates.
pub fn terms<R>(fold: &Fold<R>, vars: &Vars) -> i64 {
    product(fold.axes.iter().map(|axis| length(axis, vars)))
}

/// The first of the reads that touch the most elements, one with a grain if there is one, and how
/// many elements those are.
fn largest_operand(dnf: &Dnf, stage: &Stage, context: &Context) -> Option<(Read, f64)> {
    let expr = stage.fold.as_ref().map_or(&stage.value, |fold| &fold.step);
    let touched = |read: &Read| {
        let mut axes: Vec<Var> = read.subscripts.iter().flat_map(Index::vars).collect();
        axes.retain(|var| !context.counters.contains(var));
        axes.sort();
        axes.dedup();
        let points: f64 = axes.iter().map(|axis| dnf.vars.extent(*axis) as f64).product();
        let spans = read.subscripts.iter().map(|subscript| subscript.range(&dnf.vars));
        points.min(spans.map(|(low, high)| high as f64 - low as f64 + 1.0).product())
    };
    let sized = expr.reads().into_iter().rev().map(|read| (read, touched(read)));
    let has_grain = |read: &Read| !is_free(dnf, read, context);
    sized
        .max_by(|a, b| a.1.total_cmp(&b.1).then(has_grain(a.0).cmp(&has_grain(b.0))))
        .map(|(read, count)| (read.clone(), count))
}

/// The longest axis that steps through neighbouring elements of what `read` reads.
fn contiguous_axis(read: &Read, context: &Context, dnf: &Dnf) -> Option<Var> {
    let dimension = context.grain[read.array.0 as usize]?;
    let subscript = &read.subscripts[dimension];
    let elsewhere = |var: Var| {
        read.subscripts
            .iter()
            .enumerate()
            .any(|(d, other)| d != dimension && other.stride(var).is_some_and(|k| k != 0))
    };
    let steps = |var: &Var| subscript.stride(*var).is_none_or(|k| k.abs() == 1) && !elsewhere(*var);
    subscript
        .vars()
        .into_iter()
        .filter(steps)
        .filter(|var| !context.counters.contains(var))
        .max_by_key(|var| dnf.vars.extent(*var))
}

/// Makes the innermost axis that along which the largest input lies, of those that lie along a long
/// one. A block of the fold then uses whole cache lines of that input.
fn follow_operands(dnf: &Dnf, fold: &mut Fold, context: &Context) {
    let mut reads = fold.step.reads();
    reads.retain(|read| dnf[read.array].role != Role::Temporary);
    reads.sort_by_key(|read| std::cmp::Reverse(dnf[read.array].elements()));
    let mut along = reads.into_iter().filter_map(|read| contiguous_axis(read, context, dnf));
    let long = |var: &Var| {
        fold.axes.iter().any(|axis| axis.var == *var && length(axis, &dnf.vars) >= LINE_STEPS)
    };
    if let Some(var) = along.find(long) {
        move_innermost(fold, var, &dnf.vars);
    }
}

/// The strands of a streaming fold, which has several if it runs along its largest operand.
fn strands(dnf: &mut Dnf, fold: &mut Fold, along: Option<Var>, results: i64, reads: f64) -> i64 {
    let mut strands = 1;
    if along.is_some_and(|var| move_innermost(fold, var, &dnf.vars)) {
        while merge_innermost(dnf, fold) {}
        let steps = fold.axes.last().map_or(0, |axis| length(axis, &dnf.vars));
        let [fewest, most] =
            [STRAND_BYTES.0, STRAND_BYTES.1].map(|bytes| bytes / dnf.compute.bytes());
        // Results that share an operand are independent chains already, and registers are better
        // spent on them.
        let wanted =
            if reads > SHARED_READS { fewest } else { 1 << (steps / STRAND_TERMS).max(1).ilog2() };
        if steps >= 2 * fewest || (steps >= fewest && (results == 1 || steps % fewest == 0)) {
            strands = wanted.clamp(fewest, most);
        }
    }
    strands
}

/// The kind of a fold that streams.
fn streaming(dnf: &Dnf, fold: &Fold, context: &Context) -> Kind {
    let [outermost, _, ..] = &fold.axes[..] else { return Kind::Streaming };
    let lies_along = |read: &&Read| contiguous_axis(read, context, dnf) == Some(outermost.var);
    let is_matrix = |read: &&Read| {
        fold.axes.iter().all(|axis| read.subscripts.iter().any(|index| index.uses(axis.var)))
    };
    let crosses = fold.step.reads().into_iter().filter(is_matrix).any(|read| lies_along(&read));
    if crosses { Kind::Crosswise } else { Kind::Streaming }
}

/// Makes `var` the innermost axis, if it is one of the fold's and no other's bounds use it.
fn move_innermost(fold: &mut Fold, var: Var, vars: &Vars) -> bool {
    let Some(at) = fold.axes.iter().position(|axis| axis.var == var) else { return false };
    let bounds_use = |axis: &FoldAxis| {
        [&axis.start, &axis.stop].iter().any(|bound| bound.simplify(vars).uses(var))
    };
    let movable = !fold.axes[at + 1..].iter().any(bounds_use);
    if movable {
        fold.axes[at..].rotate_left(1);
    }
    movable
}

/// Joins the two innermost axes into one, if every operand is contiguous across them.
fn merge_innermost(dnf: &mut Dnf, fold: &mut Fold) -> bool {
    let [.., outer, inner] = &fold.axes[..] else { return false };
    let whole =
        |axis: &FoldAxis| axis.stop.as_constant().filter(|n| *n > 0 && axis.start == 0.into());
    let (Some(rows), Some(columns)) = (whole(outer), whole(inner)) else { return false };
    let (outer, inner) = (outer.var, inner.var);
    let contiguous = |index: &Index| match (index.stride(outer), index.stride(inner)) {
        (Some(a), Some(b)) => Some(a) == b.checked_mul(columns),
        _ => false,
    };
    let breaks = fold.step.any(&|node| match node {
        crate::Expr::Read(read) if dnf[read.array].role != Role::Temporary => {
            !contiguous(&gamma(&read.subscripts, &dnf[read.array].shape))
        }
        _ => !node.own_indices().iter().all(contiguous),
    });
    let Some(length) = rows.checked_mul(columns).filter(|_| !breaks) else { return false };
    let name = format!("{}{}", dnf.vars[outer].name, dnf.vars[inner].name);
    let var = dnf.vars.add(name, 0, length - 1);
    let flat = Index::from(var);
    let parts = [(outer, flat.div_floor(columns)), (inner, flat.modulo(columns))];
    fold.step = fold.step.substitute(&by_pairs(&parts), &dnf.vars);
    fold.axes.truncate(fold.axes.len() - 2);
    fold.axes.push(FoldAxis { var, start: 0.into(), stop: length.into() });
    true
}
