//! The instructions of an expression: operators, functions and guards.

use rhocast_algebra::expr::{Binary, Unary};
use rhocast_algebra::math::{Function, Step};
use rhocast_algebra::{Expr, Index};
use rhocast_onf::Access;

use super::{Scope, Selector};
use crate::code::graph::{Unit, Value};
use crate::code::hash::name;
use crate::code::lanes::Lanes;

/// Bytes of a vector whose instruction set compares into mask registers.
const MASK_REGISTER_BYTES: i64 = 64;

impl Selector<'_> {
    pub(super) fn expr(&mut self, scope: &Scope, expr: &Expr<Access>, lanes: Lanes) -> Value {
        if let Expr::Guard(all, branches) = expr {
            return self.guard(scope, all, branches, lanes);
        }
        let mut x: Vec<Value> =
            expr.operands().iter().map(|x| self.expr(scope, x, lanes)).collect();
        // What is the same in every lane stays a scalar until it meets a vector.
        if x.iter().any(|x| self.graph.width(*x) > 0.0) {
            x.iter_mut().for_each(|x| *x = self.graph.broadcast(*x, lanes.width));
        }
        let graph = &mut self.graph;
        match expr {
            Expr::Const(value) => graph.apply(value.to_bits(), Unit::None, &[]),
            Expr::Acc | Expr::Guard(..) => graph.leaf(true, 0.0),
            Expr::Index(index) => {
                let integer = self.integer(scope, &scope.resolve(index), lanes);
                self.graph.apply(name("convert"), Unit::Add, &[integer])
            }
            Expr::Read(read) => self.read(scope, read, lanes),
            Expr::Unary(Unary::Math(function), _) => self.function(*function, x[0]),
            Expr::Unary(Unary::Sqrt, _) => graph.apply(name("root"), Unit::Root, &x),
            Expr::Unary(op, _) => graph.apply(name(op), Unit::Logic, &x),
            Expr::Binary(op @ (Binary::Add | Binary::Sub), _) => {
                graph.apply(name(op), Unit::Add, &x)
            }
            Expr::Binary(op @ Binary::Mul, _) => graph.apply(name(op), Unit::Multiply, &x),
            Expr::Binary(op @ Binary::Div, _) => graph.apply(name(op), Unit::Divide, &x),
            Expr::Binary(op, _) => {
                // The instruction drops a NaN in its first operand, so a test puts that back.
                if self.has_mask_registers(x[0]) {
                    let ordered = self.graph.apply(name("ordered"), Unit::Logic, &x[..1]);
                    return self.graph.apply(name(op), Unit::Extreme, &[x[0], x[1], ordered]);
                }
                let extreme = self.graph.apply(name(op), Unit::Extreme, &x);
                let nan = self.compare(name("unordered"), &x[..1]);
                if self.graph.width(extreme) == 0.0 {
                    self.graph.apply(name("branch"), Unit::Branch, &[nan]);
                    return extreme;
                }
                self.graph.apply(name("or"), Unit::Logic, &[extreme, nan])
            }
            Expr::Fma(_) => graph.apply(name("fma"), Unit::Fma, &x),
            Expr::Select(op, _) => self.choose(name(op), [x[0], x[1], x[2], x[3]]),
        }
    }

    pub(super) fn has_mask_registers(&self, value: Value) -> bool {
        self.graph.width(value) * self.core.vector_bytes as f64 >= MASK_REGISTER_BYTES as f64
    }

    /// A comparison, as a vector of masks.
    fn compare(&mut self, comparison: u64, operands: &[Value]) -> Value {
        let holds = self.graph.apply(comparison, Unit::Logic, operands);
        match self.has_mask_registers(holds) {
            true => self.graph.apply(name("expand"), Unit::Logic, &[holds]),
            false => holds,
        }
    }

    fn choose(&mut self, comparison: u64, [a, b, x, y]: [Value; 4]) -> Value {
        let holds = self.compare(comparison, &[a, b]);
        self.graph.apply(name("blend"), Unit::Logic, &[holds, x, y])
    }

    fn function(&mut self, function: Function, argument: Value) -> Value {
        let mut steps: Vec<Value> = Vec::new();
        for step in function.program(self.onf.compute) {
            let kind = name(std::mem::discriminant(step));
            let (label, unit, operands) = match *step {
                Step::Argument => {
                    steps.push(argument);
                    continue;
                }
                Step::IfLess(a, b, x, y) | Step::IfEqual(a, b, x, y) => {
                    steps.push(self.choose(kind, [a, b, x, y].map(|at| steps[at])));
                    continue;
                }
                Step::Const(value) => (value.to_bits(), Unit::None, vec![]),
                Step::Bits(bits) => (!bits, Unit::None, vec![]),
                Step::Add(a, b) | Step::Sub(a, b) => (kind, Unit::Add, vec![a, b]),
                Step::Mul(a, b) => (kind, Unit::Multiply, vec![a, b]),
                Step::Div(a, b) => (kind, Unit::Divide, vec![a, b]),
                Step::Fma(a, b, c) => (kind, Unit::Fma, vec![a, b, c]),
                Step::Least(a, b) | Step::Greatest(a, b) => (kind, Unit::Extreme, vec![a, b]),
                Step::And(a, b) | Step::Or(a, b) | Step::IntAdd(a, b) => {
                    (kind, Unit::Logic, vec![a, b])
                }
                Step::ShiftLeft(a, by) | Step::ShiftRight(a, by) => {
                    (name((kind, by)), Unit::Logic, vec![a])
                }
            };
            let operands: Vec<Value> = operands.into_iter().map(|at| steps[at]).collect();
            steps.push(self.graph.apply(label, unit, &operands));
        }
        steps.last().copied().unwrap_or(argument)
    }

    /// A guard on the lanes blends both arms. Any other is a branch, priced at its likelier arm.
    fn guard(
        &mut self,
        scope: &Scope,
        all: &[Index],
        arms: &[Expr<Access>; 2],
        lanes: Lanes,
    ) -> Value {
        let all: Vec<Index> = all.iter().map(|index| scope.resolve(index)).collect();
        let range = |index: &Index| {
            let ends = [0, lanes.count - 1].map(|lane| lanes.at(index, lane).range(&self.onf.vars));
            match lanes.var.map_or(Some(0), |var| index.stride(var)) {
                Some(_) => (ends[0].0.min(ends[1].0), ends[0].1.max(ends[1].1)),
                None => index.range(&self.onf.vars),
            }
        };
        if all.iter().any(|index| range(index).1 < 0) {
            return self.expr(scope, &arms[1], lanes);
        }
        let open: Vec<&Index> = all.iter().filter(|index| range(index).0 < 0).collect();
        let varies = |index: &&Index| lanes.var.is_some_and(|var| index.uses(var));
        let (open, branches): (Vec<&Index>, Vec<&Index>) = open.into_iter().partition(varies);
        let seldom = !matches!(arms[1], Expr::Const(_)) && self.seldom_hold(&branches);
        for index in branches {
            let counters = self.counters(scope, index);
            self.graph.apply(name(("branch", index)), Unit::Branch, &[counters]);
        }
        let masked = !open.is_empty();
        if seldom || !masked {
            return self.expr(scope, &arms[usize::from(seldom)], lanes);
        }
        let known = open.iter().all(|index| lanes.at(index, 0).as_constant().is_some());
        let tests: Vec<Value> =
            open.iter().map(|index| self.integer(scope, index, lanes)).collect();
        let both = |a, b| self.graph.apply(name("and"), Unit::Logic, &[a, b]);
        let mask = tests.into_iter().reduce(both).unwrap_or_default();
        let lanes = Lanes { mask: if known { lanes.mask } else { Some(mask) }, ..lanes };
        let [x, y] = arms.each_ref().map(|arm| {
            let value = self.expr(scope, arm, Lanes { masked, ..lanes });
            self.graph.broadcast(value, lanes.width)
        });
        if matches!(arms, [Expr::Read(_), Expr::Const(0.0)]) {
            return x;
        }
        if !known && !arms[1].reads().is_empty() {
            self.graph.apply(name("not"), Unit::Logic, &[mask]);
        }
        self.graph.apply(name("blend"), Unit::Logic, &[mask, x, y])
    }

    /// Whether some condition fails at most of a few points, scattered over the counters' ranges.
    fn seldom_hold(&mut self, all: &[&Index]) -> bool {
        const POINTS: usize = 9;
        let holds = |point: &usize| {
            for var in all.iter().flat_map(|index| index.vars()) {
                let step = name((point, var)) % self.onf.vars.extent(var) as u64;
                self.values[var.0 as usize] = self.onf.vars[var].min + step as i64;
            }
            all.iter().all(|index| index.eval(&self.values) >= 0)
        };
        2 * (0..POINTS).filter(holds).count() < POINTS
    }
}
