//! The intrinsic functions of Fortran.

use super::Procedure;
use super::array::Array;
use super::call::by_keyword;
use super::declare::of_kind;
use super::tree::Node;
use crate::error::Result;
use crate::form::{Axis, Expr, Op, Type};
use crate::read::Value;

/// The generic names of Fortran 77's specific ones.
const SPECIFIC: [(&str, &str); 12] = [
    ("abs", "dabs iabs cabs cdabs"),
    ("max", "max0 amax1 dmax1"),
    ("min", "min0 amin1 dmin1"),
    ("sign", "dsign isign"),
    ("mod", "amod dmod"),
    ("log", "alog dlog"),
    ("log10", "alog10 dlog10"),
    ("real", "float sngl"),
    ("dble", "dfloat dreal"),
    ("int", "ifix idint"),
    ("conjg", "dconjg"),
    ("aimag", "dimag"),
];
/// Those that `math.h` has under the same name. Fortran 77 has each with a `d` in front too.
const MATHEMATICS: &str =
    "sqrt exp log log10 sin cos tan asin acos atan atan2 sinh cosh tanh erf hypot";

fn whole(expr: impl Into<Expr>) -> Array {
    Array::scalar(Value::new(expr.into(), Type::I32))
}

fn call(name: &'static str, value: &Value, ty: Type) -> Value {
    Value::new(Expr::op(Op::Call(name), [value.expr.clone()]), ty)
}

impl<'a> Procedure<'a> {
    /// The value of an intrinsic function, if this is the name of one that is known.
    pub(super) fn intrinsic(
        &mut self,
        name: &str,
        arguments: &[Node<'a>],
    ) -> Result<Option<Array>> {
        let has = |names: &str, name: &str| names.split(' ').any(|own| own == name);
        let generic = SPECIFIC.into_iter().find(|(_, names)| has(names, name)).map(|it| it.0);
        let name = generic
            .or(name.strip_prefix('d').filter(|rest| has(MATHEMATICS, rest)))
            .unwrap_or(name);
        let keywords: &[&str] = match name {
            "sum" | "product" | "maxval" | "minval" => &["array", "dim", "mask"],
            "count" | "any" | "all" | "norm2" => &["mask", "dim"],
            "size" | "lbound" | "ubound" => &["array", "dim", "kind"],
            "real" | "int" | "nint" | "floor" | "ceiling" => &["a", "kind"],
            "cmplx" | "dcmplx" => &["x", "y", "kind"],
            "merge" => &["tsource", "fsource", "mask"],
            "cshift" => &["array", "shift", "dim"],
            "eoshift" => &["array", "shift", "boundary", "dim"],
            "spread" => &["source", "dim", "ncopies"],
            "reshape" => &["source", "shape"],
            "selected_real_kind" => &["p", "r"],
            "selected_int_kind" => &["r"],
            "max" | "min" => &vec![""; arguments.len()],
            "dot_product" | "matmul" | "atan" | "atan2" | "hypot" | "sign" | "dim" | "mod"
            | "modulo" | "iand" | "ior" | "ieor" | "shiftl" => &["", ""],
            "abs" | "dble" | "aint" | "anint" | "conjg" | "aimag" | "not" | "isnan"
            | "ieee_is_nan" | "transpose" | "kind" | "huge" | "tiny" | "epsilon" => &["x"],
            _ if has(MATHEMATICS, name) => &["x"],
            _ => return Ok(None),
        };
        let unread =
            |this: &Self| this.out.refuse(format!("`{name}` is not read with these arguments"));
        let nodes = by_keyword(keywords, arguments).ok_or_else(|| unread(self))?;
        if let ("lbound" | "ubound" | "size", [Some(array), Some(dimension), _]) =
            (name, &nodes[..])
            && array.kind() == "identifier"
        {
            let (bounds, dimension) =
                (self.variable(array.text())?.bounds, self.constant(*dimension)?);
            let (lower, extent) =
                bounds.get((dimension - 1) as usize).cloned().ok_or_else(|| unread(self))?;
            let value = match name {
                "lbound" => Some(lower),
                "ubound" => extent.map(|extent| lower + extent - 1),
                _ => extent.map(|extent| Expr::op(Op::Max, [extent, 0.into()])),
            };
            return value.map(whole).map(Some).ok_or_else(|| unread(self));
        }
        let x = nodes
            .into_iter()
            .map(|it| it.map(|node| self.array(node)).transpose())
            .collect::<Result<Vec<_>>>()?;
        let value = match inquiry(name, &x) {
            Some(value) => Some(value),
            None if has(
                "sum product maxval minval count any all norm2 dot_product matmul",
                name,
            ) =>
            {
                self.reduction(name, &x)?
            }
            None if has("transpose spread cshift eoshift reshape", name) => {
                self.movement(name, &x)?
            }
            None => self.elemental(name, x)?,
        };
        value.map(Some).ok_or_else(|| unread(self))
    }

    fn elemental(&mut self, name: &str, mut x: Vec<Option<Array>>) -> Result<Option<Array>> {
        let takes_kind =
            ["real", "int", "nint", "floor", "ceiling", "cmplx", "dcmplx"].contains(&name);
        let kind = takes_kind
            .then(|| x.pop().flatten())
            .flatten()
            .map(|it| it.element.expr.as_int().unwrap_or(0));
        let (frame, values) = self.conform(&Vec::from_iter(x.into_iter().flatten()))?;
        let (ty, out) = (values[0].ty, &mut self.out);
        let of = |word, usual| of_kind(word, kind.unwrap_or(usual));
        let value = match (name, &values[..]) {
            ("abs", [a]) if ty.is_complex() => Some(call("abs", a, ty.part())),
            ("abs", [a]) if ty.is_integer() => Some(call("abs", a, ty)),
            ("abs", _) => out.mathematics("fabs", values, ty)?,
            ("conjg", [a]) => Some(call("conj", a, ty)),
            ("aimag", [a]) => Some(call("imag", a, ty.part())),
            ("real" | "dble", [a]) => {
                let usual = if name == "dble" || ty == Type::C128 { 8 } else { 4 };
                of("real", usual).map(|ty| out.cast(a.clone(), ty)).transpose()?
            }
            ("cmplx" | "dcmplx", [a, rest @ ..]) => {
                match (of("complex", if name == "cmplx" { 4 } else { 8 }), rest) {
                    (Some(ty), [b]) => {
                        let parts = [
                            out.cast(a.clone(), ty.part())?.expr,
                            out.cast(b.clone(), ty.part())?.expr,
                        ];
                        Some(Value::new(Expr::op(Op::Call("complex"), parts), ty))
                    }
                    (ty, _) => ty.map(|ty| out.cast(a.clone(), ty)).transpose()?,
                }
            }
            ("int" | "nint" | "floor" | "ceiling", [a]) => {
                let function = [("nint", "round"), ("floor", "floor"), ("ceiling", "ceil")]
                    .into_iter()
                    .find(|it| it.0 == name);
                let rounded = function
                    .map_or(Ok(Some(a.clone())), |it| out.mathematics(it.1, vec![a.clone()], ty))?;
                rounded
                    .zip(of("integer", 4))
                    .map(|(value, ty)| out.convert(value, ty))
                    .transpose()?
            }
            ("aint" | "anint", _) => {
                out.mathematics(if name == "aint" { "trunc" } else { "round" }, values, ty)?
            }
            ("max" | "min", [first, rest @ ..]) => {
                let op = if name == "max" { Op::Max } else { Op::Min };
                Some(
                    rest.iter()
                        .try_fold(first.clone(), |best, next| out.binary(op, best, next.clone()))?,
                )
            }
            ("merge", [a, b, mask]) => {
                Some(out.select(mask.clone().truth(), a.clone(), b.clone())?)
            }
            ("isnan" | "ieee_is_nan", [a]) => {
                Some(out.binary(Op::Unequal, a.clone(), a.clone())?)
            }
            ("not", [a]) => Some(Value::new(-a.expr.clone() - 1, ty)),
            (_, [a, b]) if ty.is_integer() => {
                let (size, is_negative) =
                    (call("abs", a, ty), Expr::op(Op::Less, [b.expr.clone(), 0.into()]));
                let table = [
                    ("mod", Op::Rem),
                    ("modulo", Op::Mod),
                    ("iand", Op::BitAnd),
                    ("ior", Op::BitOr),
                    ("ieor", Op::BitXor),
                    ("shiftl", Op::Shl),
                ];
                match name {
                    "sign" => Some(out.select(is_negative, size.clone().negative(), size)?),
                    "dim" => Some(Value::new(
                        Expr::op(Op::Max, [a.expr.clone() - b.expr.clone(), 0.into()]),
                        ty,
                    )),
                    _ => table
                        .into_iter()
                        .find(|it| it.0 == name)
                        .map(|it| out.binary(it.1, a.clone(), b.clone()))
                        .transpose()?,
                }
            }
            _ if ty.is_integer() => None,
            (_, rest) => {
                let known = [
                    ("sign", "copysign"),
                    ("dim", "fdim"),
                    ("mod", "fmod"),
                    ("atan", if rest.len() == 2 { "atan2" } else { "atan" }),
                ];
                out.mathematics(
                    known.into_iter().find(|it| it.0 == name).map_or(name, |it| it.1),
                    values,
                    ty,
                )?
            }
        };
        Ok(value.map(|value| frame.with(value)))
    }

    fn reduction(&mut self, name: &str, x: &[Option<Array>]) -> Result<Option<Array>> {
        let Some(array) = x[0].as_ref().filter(|it| !it.shape.is_empty()) else { return Ok(None) };
        if let ("dot_product" | "matmul", Some(other)) = (name, &x[1]) {
            return self.product(name, array, other);
        }
        // The second argument may be a mask too.
        let is_mask = |it: &&Array| !it.shape.is_empty() || it.element.ty == Type::Bool;
        let mask = x.get(2).and_then(Option::as_ref).or(x[1].as_ref().filter(is_mask));
        let dimension = x[1].as_ref().filter(|it| !is_mask(it));
        let (ty, element) = (array.element.ty, array.element.clone());
        let (op, term, none) = match name {
            "sum" => (Op::Add, element, Expr::Int(0)),
            "product" if !ty.is_complex() => (Op::Mul, element, 1.into()),
            "maxval" => (
                Op::Max,
                element,
                greatest(ty).as_int().map_or(-greatest(ty), |most| (!most).into()),
            ),
            "minval" => (Op::Min, element, greatest(ty)),
            "norm2" => (Op::Add, self.out.binary(Op::Mul, element.clone(), element)?, 0.into()),
            "count" | "any" => (Op::Add, Value::new(element.truth(), Type::I32), 0.into()),
            "all" => (Op::Add, Value::new(element.truth().negated(), Type::I32), 0.into()),
            _ => return Ok(None),
        };
        // `maxval` and `minval` pass over a NaN, and of no elements give the greatest finite number.
        let is_extreme = matches!(op, Op::Min | Op::Max);
        let is_number = (is_extreme && !ty.is_integer())
            .then(|| Expr::op(Op::Equal, [term.expr.clone(), term.expr.clone()]));
        let counts = Expr::all(mask.map(|it| it.along(array).truth()).into_iter().chain(is_number));
        let (mut frame, mut axes) = (array.clone(), array.axes());
        match dimension.map(|it| {
            it.element.expr.as_int().filter(|at| (1..=array.shape.len() as i64).contains(at))
        }) {
            None => frame = Array::scalar(term.clone()),
            Some(None) => return Ok(None),
            Some(Some(at)) => {
                axes = vec![Axis {
                    id: frame.counters.remove(at as usize - 1),
                    start: 0.into(),
                    stop: frame.shape.remove(at as usize - 1),
                }];
            }
        }
        let total = Expr::Fold(op, axes, Expr::select(counts, term.expr, none.clone()).into());
        let total = if is_extreme {
            Value::new(Expr::op(op, [total, none]), ty)
        } else {
            Value::rounded(total, term.ty)
        };
        Ok(match name {
            "norm2" => self.out.mathematics("sqrt", vec![total], ty)?,
            "any" | "all" => Some(Value::new(
                Expr::op(
                    if name == "any" { Op::Unequal } else { Op::Equal },
                    [total.expr, 0.into()],
                ),
                Type::Bool,
            )),
            _ => Some(total),
        }
        .map(|value| frame.with(value)))
    }

    /// The last dimension of `a` with the first of `b`.
    fn product(&mut self, name: &str, a: &Array, b: &Array) -> Result<Option<Array>> {
        let (Some((inner, rows)), Some((_, columns))) =
            (a.counters.split_last(), b.counters.split_first())
        else {
            return Ok(None);
        };
        let conjugates = name == "dot_product" && a.element.ty.is_complex();
        let left =
            if conjugates { call("conj", &a.element, a.element.ty) } else { a.element.clone() };
        let term = self.out.binary(Op::Mul, left, b.at([Expr::Counter(*inner)]))?;
        let axis = Axis { id: *inner, start: 0.into(), stop: a.shape[rows.len()].clone() };
        let element = Value::rounded(Expr::Fold(Op::Add, vec![axis], term.expr.into()), term.ty);
        let shape = [&a.shape[..rows.len()], &b.shape[1..]].concat();
        Ok(Some(Array { counters: [rows, columns].concat(), shape, ..Array::scalar(element) }))
    }

    fn movement(&mut self, name: &str, x: &[Option<Array>]) -> Result<Option<Array>> {
        let Some(mut array) = x[0].clone() else { return Ok(None) };
        let (rank, is_listed) = (array.shape.len(), std::mem::take(&mut array.is_listed));
        let scalar = |at: usize| {
            x[at].as_ref().filter(|it| it.shape.is_empty()).map(|it| it.element.expr.clone())
        };
        let dimension = |at: usize, most: usize| {
            x[at]
                .as_ref()
                .map_or(Some(1), |it| it.element.expr.as_int())
                .filter(|at| (1..=most as i64).contains(at))
                .map(|at| at as usize - 1)
        };
        let along = match name {
            "spread" => dimension(1, rank + 1),
            _ => dimension(x.len() - 1, rank),
        };
        match (name, along) {
            ("transpose", _) if rank == 2 => {
                array.counters.reverse();
                array.shape.reverse();
            }
            ("spread", Some(at)) => {
                let Some(copies) = scalar(2) else { return Ok(None) };
                array.counters.insert(at, self.counter(at));
                array.shape.insert(at, self.out.index("copies", copies)?);
            }
            ("cshift" | "eoshift", Some(at)) => {
                let Some(shift) = scalar(1) else { return Ok(None) };
                let (id, extent) = (array.counters[at], array.shape[at].clone());
                let from = Expr::Counter(id) + self.out.index("shift", shift)?;
                let moved = |from| array.element.expr.with(&[(id, from)]);
                array.element.expr = match (name, &x[2]) {
                    ("cshift", _) => moved(Expr::op(Op::Mod, [from, extent])),
                    (_, Some(boundary)) if !boundary.shape.is_empty() => return Ok(None),
                    _ => {
                        let inside = [
                            Expr::op(Op::AtLeast, [from.clone(), 0.into()]),
                            Expr::op(Op::Less, [from.clone(), extent]),
                        ];
                        let zero = self.out.convert(whole(0).element, array.element.ty)?.expr;
                        Expr::select(Expr::all(inside), moved(from), scalar(2).unwrap_or(zero))
                    }
                };
            }
            ("reshape", _) if rank == 1 => {
                let listed =
                    x[1].as_ref().filter(|it| it.is_listed).and_then(|it| it.element.expr.id());
                let shape = listed.map(|id| self.out.nest[id].table.clone()).unwrap_or_default();
                let counters: Vec<_> = (0..shape.len()).map(|at| self.counter(at)).collect();
                let both = counters.iter().zip(&shape).rev();
                let offset = both.fold(Expr::Int(0), |offset, (id, extent)| {
                    offset * extent.clone() + Expr::Counter(*id)
                });
                return Ok((!shape.is_empty()).then(|| Array {
                    counters,
                    shape,
                    is_listed,
                    ..Array::scalar(array.at([offset]))
                }));
            }
            _ => return Ok(None),
        }
        Ok(Some(array))
    }
}

/// What `huge` gives.
fn greatest(ty: Type) -> Expr {
    match ty {
        Type::F32 => Expr::real(f32::MAX.into()),
        Type::F64 => Expr::real(f64::MAX),
        _ => Expr::Int(i64::MAX >> (64 - 8 * ty.bytes().min(8))),
    }
}

/// The functions whose value follows from types, shapes and constants.
fn inquiry(name: &str, x: &[Option<Array>]) -> Option<Array> {
    let constant = |at: usize| x.get(at)?.as_ref().map_or(Some(0), |it| it.element.expr.as_int());
    if name == "selected_real_kind" {
        let fits = |digits: u32, range: i32| {
            Some(constant(0)? <= digits.into() && constant(1)? <= (range - 1).into())
        };
        return Some(whole(if fits(f32::DIGITS, f32::MAX_10_EXP)? {
            4
        } else if fits(f64::DIGITS, f64::MAX_10_EXP)? {
            8
        } else {
            16
        }));
    }
    let array = x.first()?.as_ref()?;
    let ty = array.element.ty;
    let real = |single: f32, double: f64| {
        Array::scalar(Value::new(
            Expr::real(if ty.is_double() { double } else { single.into() }),
            ty,
        ))
    };
    let extent = |extent: &Expr| Expr::op(Op::Max, [extent.clone(), 0.into()]);
    Some(match name {
        "selected_int_kind" => whole(
            [(2, 1), (4, 2), (9, 4), (18, 8)]
                .into_iter()
                .find(|it| constant(0) <= Some(it.0))
                .map_or(16, |it| it.1),
        ),
        "kind" if ty == Type::Bool => whole(4),
        "kind" => whole(if ty.is_complex() { ty.part() } else { ty }.bytes()),
        "huge" => Array::scalar(Value::new(greatest(ty), ty)),
        "tiny" => real(f32::MIN_POSITIVE, f64::MIN_POSITIVE),
        "epsilon" => real(f32::EPSILON, f64::EPSILON),
        "size" if x[1].is_none() => whole(array.shape.iter().map(extent).reduce(|a, b| a * b)?),
        "size" | "ubound" => whole(extent(array.shape.get((constant(1)? - 1) as usize)?)),
        _ => return None,
    })
}
