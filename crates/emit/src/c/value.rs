//! Expressions. What does not change along the lanes stays a scalar until it meets a vector.

use rhocast_algebra::expr::{Binary, Compare, Unary};
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_onf::Access;

use super::helpers::literal;
use super::phase::Printer;
use crate::family::storage_type;

/// Lanes are compared as 32-bit integers where their values stay below this.
const LANE_LIMIT: i64 = 1 << 30;

/// The lanes in which an expression is evaluated.
#[derive(Clone)]
pub(super) struct Lanes {
    pub var: Option<Var>,
    /// For each lane, whether it can be active.
    pub fixed: Vec<bool>,
    /// The mask of the active ones, where it is only known at run time.
    pub mask: Option<String>,
    /// Whether this is one branch of a C conditional, out of which nothing may be hoisted.
    pub lazy: bool,
}

impl Lanes {
    pub fn scalar() -> Lanes {
        Lanes { var: None, fixed: vec![true], mask: None, lazy: false }
    }

    pub fn first(var: Var, active: i64, width: i64) -> Lanes {
        Lanes {
            var: Some(var),
            fixed: (0..width).map(|lane| lane < active).collect(),
            mask: None,
            lazy: false,
        }
    }

    pub fn width(&self) -> i64 {
        self.fixed.len() as i64
    }

    pub fn all_active(&self) -> bool {
        self.mask.is_none() && self.fixed.iter().all(|active| *active)
    }

    /// The first and the last active lane, if they are known before the code runs.
    pub fn known_ends(&self) -> Option<(i64, i64)> {
        let mut active = (0..self.width()).filter(|lane| self.fixed[*lane as usize]);
        let first = active.next().filter(|_| self.mask.is_none())?;
        Some((first, active.next_back().unwrap_or(first)))
    }

    pub fn varies(&self, index: &Index) -> bool {
        self.var.is_some_and(|var| index.uses(var))
    }

    /// The change of `index` from lane to lane, if that is constant.
    pub fn stride(&self, index: &Index) -> Option<i64> {
        self.var.map_or(Some(0), |var| index.stride(var))
    }

    pub fn at(&self, index: &Index, lane: i64) -> Index {
        self.var.map_or_else(|| index.clone(), |var| index.with(var, &lane.into()))
    }
}

/// A C expression that needs no parentheses around it.
pub(super) struct Value {
    pub text: String,
    pub vector: bool,
}

impl Printer<'_> {
    pub fn value(&mut self, expr: &Expr<Access>, lanes: &Lanes) -> Value {
        match expr {
            Expr::Int(..)
            | Expr::Unary(Unary::Convert(..), _)
            | Expr::Select(Compare::Below(_) | Compare::Same(_), _) => self.by_lanes(expr, lanes),
            Expr::Const(value) => Value { text: literal(*value, self.onf.compute), vector: false },
            Expr::Acc => unreachable!("an ONF has no accumulator"),
            Expr::Index(index) => self.index_value(index, lanes),
            Expr::Read(access) => self.read(access, lanes),
            Expr::Guard(all, branches) => self.guard(all, branches, lanes),
            Expr::Select(compare, operands) => self.select(*compare, operands, lanes),
            Expr::Unary(..) | Expr::Binary(..) | Expr::Fma(_) => {
                let (texts, vector) = self.alike(expr.operands(), lanes);
                let width = if vector { lanes.width() } else { 1 };
                let accumulates = matches!(expr.operands().last(), Some(Expr::Read(held)) if self.registers.contains_key(&held.buffer));
                let mut call = |name: &str| {
                    format!("{}({})", self.helpers.name(name, width), texts.join(", "))
                };
                let infix = |sign: &str| format!("({})", texts.join(sign));
                let text = match expr {
                    Expr::Unary(Unary::Neg, _) => format!("(-{})", texts[0]),
                    Expr::Unary(Unary::Abs, _) => call("abs"),
                    Expr::Unary(Unary::Sqrt, _) => call("sqrt"),
                    Expr::Unary(Unary::Math(function), _) => call(function.name()),
                    Expr::Binary(Binary::Add, _) => infix(" + "),
                    Expr::Binary(Binary::Sub, _) => infix(" - "),
                    Expr::Binary(Binary::Mul, _) => infix(" * "),
                    Expr::Binary(Binary::Div, _) => infix(" / "),
                    Expr::Binary(Binary::Max, _) => call("maximum"),
                    Expr::Binary(Binary::Min, _) => call("minimum"),
                    Expr::Binary(Binary::Math(function), _) => call(function.name()),
                    _ if vector && accumulates => call("accumulate"),
                    _ => call("fma"),
                };
                Value { text, vector }
            }
        }
    }

    /// The value in every lane.
    pub fn vector(&mut self, expr: &Expr<Access>, lanes: &Lanes) -> String {
        let value = self.value(expr, lanes);
        self.broadcast(value, expr, lanes)
    }

    fn broadcast(&mut self, value: Value, expr: &Expr<Access>, lanes: &Lanes) -> String {
        if value.vector || lanes.width() == 1 {
            return value.text;
        }
        let text = format!("{}({})", self.helpers.name("splat", lanes.width()), value.text);
        if expr.reads().is_empty() { text } else { self.share(text, expr, lanes) }
    }

    /// A name for the vector `text`, which is the value of `expr`, where one can be declared.
    pub fn share(&mut self, text: String, expr: &Expr<Access>, lanes: &Lanes) -> String {
        if lanes.lazy {
            return text;
        }
        let reads: Vec<_> = expr.reads().iter().map(|read| read.buffer).collect();
        let hint = reads.first().map_or("value".into(), |id| self.onf[*id].name.to_lowercase());
        let kind = self.helpers.name("vec", lanes.width());
        self.name_value(&kind, &hint, text, reads)
    }

    /// Operands that are all vectors or all scalars, and which of the two.
    fn alike(&mut self, operands: &[Expr<Access>], lanes: &Lanes) -> (Vec<String>, bool) {
        let values: Vec<Value> =
            operands.iter().map(|operand| self.value(operand, lanes)).collect();
        let vector = values.iter().any(|value| value.vector);
        let text = |(value, expr): (Value, _)| {
            if vector { self.broadcast(value, expr, lanes) } else { value.text }
        };
        (values.into_iter().zip(operands).map(text).collect(), vector)
    }

    /// A vector with the given text in each lane.
    pub fn build(&mut self, kind: &str, lanes: &Lanes, lane: impl FnMut(i64) -> String) -> String {
        let elements: Vec<String> = (0..lanes.width()).map(lane).collect();
        format!("(({}){{{}}})", self.helpers.name(kind, lanes.width()), elements.join(", "))
    }

    fn index_value(&mut self, index: &Index, lanes: &Lanes) -> Value {
        let compute = self.onf.compute;
        let convert = |lane: i64| {
            format!("(({})({}))", storage_type(compute), self.index(&lanes.at(index, lane)))
        };
        let texts: Vec<String> = (0..lanes.width()).map(convert).collect();
        let exact = 1i64 << if compute == DType::F64 { 52 } else { 23 };
        let (low, high) = index.range(&self.onf.vars);
        let text = match lanes.stride(index) {
            Some(0) => return Value { text: texts[0].clone(), vector: false },
            Some(stride) if -exact < low && high < exact => {
                let ramp =
                    self.build("vec", lanes, |lane| literal((stride * lane) as f64, compute));
                format!("({}({}) + {ramp})", self.helpers.name("splat", lanes.width()), texts[0])
            }
            _ => self.build("vec", lanes, |lane| texts[lane as usize].clone()),
        };
        Value { text, vector: true }
    }

    fn select(&mut self, compare: Compare, operands: &[Expr<Access>; 4], lanes: &Lanes) -> Value {
        let (compared, per_lane) = self.alike(&operands[..2], lanes);
        let condition = compared.join(compare.infix());
        if !per_lane {
            let (branches, vector) = self.alike(&operands[2..], lanes);
            return Value { text: format!("({condition} ? {})", branches.join(" : ")), vector };
        }
        let mask = format!("({})({condition})", self.helpers.name("mask", lanes.width()));
        let [then, otherwise] = [2, 3].map(|at| self.vector(&operands[at], lanes));
        self.pick(&mask, &then, &otherwise, lanes)
    }

    fn pick(&mut self, mask: &str, then: &str, otherwise: &str, lanes: &Lanes) -> Value {
        Value {
            text: format!(
                "{}({mask}, {then}, {otherwise})",
                self.helpers.name("pick", lanes.width())
            ),
            vector: true,
        }
    }

    fn guard(&mut self, all: &[Index], branches: &[Expr<Access>; 2], lanes: &Lanes) -> Value {
        if !all.iter().any(|index| lanes.varies(index)) {
            let (texts, vector) = self.alike(branches, &Lanes { lazy: true, ..lanes.clone() });
            let text = format!("({} ? {})", self.condition(all), texts.join(" : "));
            let expr = Expr::guard(all.to_vec(), branches[0].clone(), branches[1].clone());
            return Value {
                text: if vector { self.share(text, &expr, lanes) } else { text },
                vector,
            };
        }
        let strided = |read: &&Access| lanes.stride(&read.offset).is_some_and(|stride| stride > 1);
        let (varying, uniform): (Vec<Index>, Vec<Index>) =
            all.iter().cloned().partition(|index| lanes.varies(index));
        // A strided load needs to know its lanes, so what is the same in all of them is tested apart.
        if !uniform.is_empty()
            && branches[1].reads().is_empty()
            && branches[0].reads().iter().any(strided)
        {
            let inner = Expr::Guard(varying, Box::new(branches.clone()));
            return self.guard(&uniform, &[inner, branches[1].clone()], lanes);
        }
        let constant =
            |index: &&Index| lanes.at(index, 0).as_constant().is_some() && index.vars().len() == 1;
        let (known, open): (Vec<&Index>, Vec<&Index>) = all.iter().partition(constant);
        let holds =
            |lane: usize| known.iter().all(|index| lanes.at(index, lane as i64).constant() >= 0);
        let (mut then, mut otherwise) = (lanes.clone(), lanes.clone());
        for lane in 0..lanes.fixed.len() {
            then.fixed[lane] &= holds(lane);
            otherwise.fixed[lane] &= !holds(lane) || !open.is_empty();
        }
        if !then.fixed.contains(&true) {
            return self.value(&branches[1], lanes);
        }
        if !otherwise.fixed.contains(&true) {
            return self.value(&branches[0], lanes);
        }
        let mut parts: Vec<String> = open.iter().map(|index| self.reaches(index, lanes)).collect();
        if !known.is_empty() {
            parts.push(self.constant_mask(lanes, holds));
        }
        let mut mask = format!("({})", parts.join(" & "));
        if !lanes.lazy {
            let kind = self.helpers.name("mask", lanes.width());
            mask = self.name_value(&kind, "mask", parts.join(" & "), Vec::new());
        }
        if !open.is_empty() {
            let within = |own: String| {
                Some(lanes.mask.as_ref().map_or(own.clone(), |outer| format!("({outer} & {own})")))
            };
            (then.mask, otherwise.mask) = (within(mask.clone()), within(format!("(~{mask})")));
        }
        if let [Expr::Read(access), Expr::Const(zero)] = branches
            && zero.to_bits() == 0
            && let Some(text) = self.masked_load(access, &then)
        {
            return Value { text, vector: true };
        }
        let (then, otherwise) =
            (self.vector(&branches[0], &then), self.vector(&branches[1], &otherwise));
        self.pick(&mask, &then, &otherwise, lanes)
    }

    /// The mask of the lanes in which `index` is not negative.
    fn reaches(&mut self, index: &Index, lanes: &Lanes) -> String {
        let Some(stride) = lanes
            .stride(index)
            .filter(|stride| stride.saturating_abs() < LANE_LIMIT / lanes.width())
        else {
            let texts: Vec<String> =
                (0..lanes.width()).map(|lane| self.condition(&[lanes.at(index, lane)])).collect();
            return self.build("mask", lanes, |lane| format!("-({})", texts[lane as usize]));
        };
        let first = lanes.at(index, 0).lesser(LANE_LIMIT).simplify(&self.onf.vars);
        let first = self.index(&first.greater(-LANE_LIMIT).simplify(&self.onf.vars));
        format!("{}({first}, {stride})", self.helpers.name("reach", lanes.width()))
    }

    fn constant_mask(&mut self, lanes: &Lanes, holds: impl Fn(usize) -> bool) -> String {
        self.build("mask", lanes, |lane| if holds(lane as usize) { "-1" } else { "0" }.into())
    }

    /// The mask of the active lanes.
    pub fn active_mask(&mut self, lanes: &Lanes) -> String {
        let fixed = self.constant_mask(lanes, |lane| lanes.fixed[lane]);
        match &lanes.mask {
            None => fixed,
            Some(mask) if lanes.fixed.contains(&false) => format!("({mask} & {fixed})"),
            Some(mask) => mask.clone(),
        }
    }
}
