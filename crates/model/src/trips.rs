//! How often a call runs the arithmetic of its ONF, kind by kind.

use std::ops::{Add, Index as At, Mul};

use rhocast_algebra::eval::holds;
use rhocast_algebra::expr::{Binary, Unary};
use rhocast_algebra::math::Step;
use rhocast_algebra::{DType, Expr, Index, Var, Vars};
use rhocast_onf::grid::{self, Grid};
use rhocast_onf::{Access, Level, Onf, Stmt};

use crate::gpu::Course;

/// The iterations that one count may visit, of loops whose iterations differ. It bounds the time.
const EFFORT: f64 = 4096.0;
/// The first and the last iteration, which tails make special, and one between them.
const FEWEST_SAMPLES: i64 = 3;
/// Steps of this fraction of a stratum never fall into step with the period of a remainder.
const GOLDEN: f64 = 0.618_033_988_749_895;

/// A kind of arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Kind {
    Scalar,
    ScalarFma,
    Vector,
    VectorFma,
    VectorInteger,
    Matrix,
}

/// An amount of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amounts([f64; Kind::Matrix as usize + 1]);

/// The arithmetic of one function.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// As the source spells it out.
    pub written: Amounts,
    /// As all workers or threads run it in one call.
    pub run: Amounts,
}

/// What is left of a statement when only its arithmetic matters.
enum Node {
    Work(Amounts),
    Let(Var, Index),
    If { all: Vec<Index>, then: Vec<Node>, otherwise: Vec<Node> },
    Loop(Loop),
}

struct Loop {
    var: Var,
    start: Index,
    stop: Index,
    unrolled: bool,
    /// Whether a bound or a condition inside uses the counter, so that iterations differ.
    steers: bool,
    body: Vec<Node>,
}

/// The work of each phase that a back end has, with these values of the run-time integers.
pub fn of_phases(onf: &Onf, integers: &[i64]) -> Vec<Work> {
    let phase = |phase: &rhocast_onf::Phase| {
        let body = on_cores(&phase.body, onf.compute, false);
        work(
            &Vec::from_iter(each(phase.worker, phase.workers, body)),
            &onf.vars,
            &onf.integers,
            integers,
        )
    };
    onf.flattened().phases.iter().map(phase).collect()
}

/// The work of each launch.
pub fn of_launches(grid: &Grid, integers: &[i64]) -> Vec<Work> {
    let Course { values, times, .. } = Course::of(grid, integers);
    let launch = |(launch, times): (&grid::Launch, f64)| {
        let block = each(launch.thread, launch.threads, on_grid(&launch.body, grid.compute));
        let all = Vec::from_iter(each(launch.block, launch.blocks, Vec::from_iter(block)));
        Work { written: written(&all), run: run(&all, &mut values.clone(), EFFORT) * times }
    };
    grid.launches.iter().zip(times).map(launch).collect()
}

fn work(nodes: &[Node], vars: &Vars, integers: &[Var], given: &[i64]) -> Work {
    let mut values = vec![0; vars.len()];
    integers.iter().zip(given).for_each(|(var, value)| values[var.0 as usize] = *value);
    Work { written: written(nodes), run: run(nodes, &mut values, EFFORT) }
}

fn on_cores(body: &[Stmt], compute: DType, vector: bool) -> Vec<Node> {
    let inner = |body: &[Stmt]| on_cores(body, compute, vector);
    let nodes = |stmt: &Stmt| match stmt {
        Stmt::For { level: Level::Lanes(width), body, .. } => on_cores(body, compute, *width > 1),
        Stmt::For { var, start, stop, level, body } => {
            Vec::from_iter(repeat(*var, start, stop, *level == Level::Unrolled, inner(body)))
        }
        Stmt::If { all, then, otherwise } => choice(all, inner(then), inner(otherwise)),
        Stmt::Alloc { body, .. } | Stmt::Part { body, .. } => inner(body),
        Stmt::Store { value, .. } => vec![Node::Work(arithmetic(value, compute, vector))],
        Stmt::Fork(phase) => Vec::from_iter(each(phase.worker, phase.workers, inner(&phase.body))),
        Stmt::Prefetch(_) | Stmt::Exit(_) => Vec::new(),
    };
    pruned(body.iter().flat_map(nodes).collect())
}

/// For each fork inside a phase, its workers and how often it runs, at these values of the variables.
pub(crate) fn forks(onf: &Onf, mut values: Vec<i64>) -> Vec<(i64, f64)> {
    /// Each fork's workers, and the loops and branches around it with one unit of work in its place.
    fn paths(body: &[Stmt]) -> Vec<(i64, Vec<Node>)> {
        let mut found = Vec::new();
        let inside = |body: &[Stmt], wrap: &dyn Fn(Vec<Node>) -> Vec<Node>| {
            Vec::from_iter(paths(body).into_iter().map(|(workers, nodes)| (workers, wrap(nodes))))
        };
        for stmt in body {
            match stmt {
                Stmt::Fork(fork) => {
                    found.push((fork.workers, vec![Node::Work(Amounts::one(Kind::Scalar))]))
                }
                Stmt::For { var, start, stop, level: Level::Steps, body } => {
                    let wrap = |nodes| Vec::from_iter(repeat(*var, start, stop, false, nodes));
                    found.extend(inside(body, &wrap));
                }
                Stmt::If { all, then, otherwise } => {
                    found.extend(inside(then, &|nodes| choice(all, nodes, Vec::new())));
                    found.extend(inside(otherwise, &|nodes| choice(all, Vec::new(), nodes)));
                }
                _ => {}
            }
        }
        found
    }
    let all = onf.phases.iter().flat_map(|phase| paths(&phase.body));
    all.map(|(workers, nodes)| (workers, run(&nodes, &mut values, EFFORT).sum())).collect()
}

fn on_grid(body: &[grid::Stmt], compute: DType) -> Vec<Node> {
    use grid::Stmt;
    let inner = |body: &[Stmt]| on_grid(body, compute);
    let nodes = |stmt: &Stmt| match stmt {
        Stmt::For { var, start, stop, unrolled, body } => {
            Vec::from_iter(repeat(*var, start, stop, *unrolled, inner(body)))
        }
        Stmt::If { all, then, otherwise } => choice(all, inner(then), inner(otherwise)),
        Stmt::Part { body, .. } => inner(body),
        Stmt::Let { var, value } => vec![Node::Let(*var, value.clone())],
        Stmt::Store { value, .. } => vec![Node::Work(arithmetic(value, compute, true))],
        Stmt::Mma { .. } => vec![Node::Work(Amounts::one(Kind::Matrix))],
        _ => Vec::new(),
    };
    pruned(body.iter().flat_map(nodes).collect())
}

/// Without the work that is none, and the names that nothing after them is steered by.
fn pruned(nodes: Vec<Node>) -> Vec<Node> {
    let mut kept = Vec::new();
    for node in nodes.into_iter().rev() {
        let is_unused = matches!(node, Node::Let(var, _) if !uses(&kept, var));
        match (&node, kept.last_mut()) {
            (Node::Work(amounts), _) if amounts.sum() == 0.0 => {}
            (Node::Work(amounts), Some(Node::Work(next))) => *next = *next + *amounts,
            _ if is_unused => {}
            _ => kept.push(node),
        }
    }
    kept.reverse();
    kept
}

fn each(var: Var, count: i64, body: Vec<Node>) -> Option<Node> {
    repeat(var, &0.into(), &count.into(), false, body)
}

fn repeat(var: Var, start: &Index, stop: &Index, unrolled: bool, body: Vec<Node>) -> Option<Node> {
    let (start, stop, steers) = (start.clone(), stop.clone(), uses(&body, var));
    (!body.is_empty()).then_some(Node::Loop(Loop { var, start, stop, unrolled, steers, body }))
}

fn choice(all: &[Index], then: Vec<Node>, otherwise: Vec<Node>) -> Vec<Node> {
    let is_empty = then.is_empty() && otherwise.is_empty();
    if is_empty { Vec::new() } else { vec![Node::If { all: all.into(), then, otherwise }] }
}

fn uses(nodes: &[Node], var: Var) -> bool {
    nodes.iter().any(|node| match node {
        Node::Work(_) => false,
        Node::Let(_, value) => value.uses(var),
        Node::If { all, then, otherwise } => {
            all.iter().any(|index| index.uses(var)) || uses(then, var) || uses(otherwise, var)
        }
        Node::Loop(inner) => {
            inner.start.uses(var) || inner.stop.uses(var) || uses(&inner.body, var)
        }
    })
}

fn arithmetic(value: &Expr<Access>, compute: DType, vector: bool) -> Amounts {
    let kinds =
        if vector { [Kind::Vector, Kind::VectorFma] } else { [Kind::Scalar, Kind::ScalarFma] };
    let [plain, fused] = kinds.map(Amounts::one);
    let step = |step: &Step| match step {
        Step::Fma(..) => fused,
        Step::Add(..) | Step::Sub(..) | Step::Mul(..) | Step::Div(..) => plain,
        Step::Least(..) | Step::Greatest(..) => plain,
        Step::IntAdd(..) if vector => Amounts::one(Kind::VectorInteger),
        _ => Amounts::default(),
    };
    let mut sum = Amounts::default();
    value.visit(&mut |expr| match expr {
        Expr::Fma(_) => sum = sum + fused,
        Expr::Unary(Unary::Math(function), _) | Expr::Binary(Binary::Math(function), _) => {
            sum = function.usual_steps(compute).iter().map(step).fold(sum, Add::add);
        }
        Expr::Binary(..) | Expr::Unary(Unary::Sqrt, _) => sum = sum + plain,
        _ => {}
    });
    sum
}

fn written(nodes: &[Node]) -> Amounts {
    let one = |node: &Node| match node {
        Node::Work(amounts) => *amounts,
        Node::Let(..) => Amounts::default(),
        Node::If { then, otherwise, .. } => written(then) + written(otherwise),
        Node::Loop(inner) => {
            let copies = inner.stop.as_constant().zip(inner.start.as_constant());
            let copies = copies.filter(|_| inner.unrolled).map_or(1, |(stop, start)| stop - start);
            written(&inner.body) * copies.max(0) as f64
        }
    };
    nodes.iter().map(one).fold(Amounts::default(), Add::add)
}

/// The greatest number of loops that steer, one inside the other.
fn depth(nodes: &[Node]) -> i32 {
    let one = |node: &Node| match node {
        Node::If { then, otherwise, .. } => depth(then).max(depth(otherwise)),
        Node::Loop(inner) => depth(&inner.body) + i32::from(inner.steers),
        _ => 0,
    };
    nodes.iter().map(one).max().unwrap_or(0)
}

fn run(nodes: &[Node], values: &mut [i64], effort: f64) -> Amounts {
    let mut sum = Amounts::default();
    for node in nodes {
        match node {
            Node::Work(amounts) => sum = sum + *amounts,
            Node::Let(var, value) => values[var.0 as usize] = value.eval(values),
            Node::If { all, then, otherwise } => {
                sum = sum + run(if holds(all, values) { then } else { otherwise }, values, effort);
            }
            Node::Loop(inner) => sum = sum + inner.run(values, effort),
        }
    }
    sum
}

impl Loop {
    fn run(&self, values: &mut [i64], effort: f64) -> Amounts {
        let start = self.start.eval(values);
        let trips = self.stop.eval(values).saturating_sub(start).max(0);
        if !self.steers && trips > 0 {
            return run(&self.body, values, effort) * trips as f64;
        }
        let share = effort.powf(1.0 / f64::from(depth(&self.body) + 1));
        let visits = (share as i64).max(FEWEST_SAMPLES).min(trips);
        let visit = |(at, weight): (i64, i64)| {
            values[self.var.0 as usize] = start + at;
            run(&self.body, values, effort / visits as f64) * weight as f64
        };
        (0..visits)
            .map(|at| sample(at, visits, trips))
            .map(visit)
            .fold(Amounts::default(), Add::add)
    }
}

/// The iteration of one of so many visits, and the number of iterations that it stands for.
fn sample(at: i64, visits: i64, trips: i64) -> (i64, i64) {
    if at == 0 || at == visits - 1 {
        return (if at == 0 { 0 } else { trips - 1 }, 1);
    }
    let edge =
        |at: i64| 1 + (i128::from(trips - 2) * i128::from(at - 1) / i128::from(visits - 2)) as i64;
    let (first, count) = (edge(at), edge(at + 1) - edge(at));
    (first + ((at as f64 * GOLDEN).fract() * count as f64) as i64, count)
}

impl Amounts {
    fn of(amount: impl FnMut(usize) -> f64) -> Amounts {
        Amounts(std::array::from_fn(amount))
    }

    fn one(kind: Kind) -> Amounts {
        Amounts::of(|at| f64::from(at == kind as usize))
    }

    /// Of all kinds together.
    pub fn sum(self) -> f64 {
        self.0.iter().sum()
    }
}

impl At<Kind> for Amounts {
    type Output = f64;
    fn index(&self, kind: Kind) -> &f64 {
        &self.0[kind as usize]
    }
}

impl Add for Amounts {
    type Output = Amounts;
    fn add(self, other: Amounts) -> Amounts {
        Amounts::of(|at| self.0[at] + other.0[at])
    }
}

impl Mul<f64> for Amounts {
    type Output = Amounts;
    fn mul(self, times: f64) -> Amounts {
        Amounts::of(|at| self.0[at] * times)
    }
}

impl Add for Work {
    type Output = Work;
    fn add(self, other: Work) -> Work {
        Work { written: self.written + other.written, run: self.run + other.run }
    }
}

#[cfg(test)]
mod tests {
    use rhocast_derive::{Options, Realization, derive};
    use rhocast_testkit::{dnf, shapes};

    use super::*;

    fn fmas(kernel: &str, sizes: &[(&str, i64)], realization: Realization) -> [f64; 2] {
        let options = Options { threads: 3, realization };
        let onf = derive(&dnf(kernel, DType::F32, sizes), &shapes::avx2(), &options).unwrap().onf;
        let run = of_phases(&onf, &[]).into_iter().fold(Work::default(), Add::add).run;
        [run[Kind::ScalarFma], run[Kind::VectorFma]]
    }

    #[test]
    fn a_product_runs_as_many_fmas_as_it_has_terms() {
        let (sizes, terms) = ([("M", 1001), ("N", 512), ("K", 777)], 1001.0 * 512.0 * 777.0);
        assert_eq!(fmas("matmul", &sizes, Realization::Scalar { order: Vec::new() }), [terms, 0.0]);
        let [scalar, vector] = fmas("matmul", &sizes, Realization::Derived);
        assert!((8.0 * vector / terms - 1.0).abs() < 0.02 && scalar == 0.0, "{vector}");
    }

    #[test]
    fn a_triangle_is_sampled_within_a_percent() {
        let kernel = "kernel t(A: f32[N,N], x: f32[N]) -> y: f32[N] {\n\
                      y[i] = sum[serial](j <= i: A[i,j] * x[j])\n}";
        let [scalar, _] =
            fmas(kernel, &[("N", 100_000)], Realization::Scalar { order: Vec::new() });
        assert!((scalar / (100_000.0 * 100_001.0 / 2.0) - 1.0).abs() < 0.01, "{scalar}");
    }
}
