//! Arrays with storage: how their elements are read, and what is stored for a value.

use super::functions::math;
use super::typed::{self, WORD, as_real, clamp, if_same, index, int};
use super::{Lowering, Named, Term, Value};
use crate::dnf::{ArrayId, FoldAxis, Read, Role};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::expr::{Expr, IntOp, Unary};
use crate::index::{Index, Var, indices};
use crate::math::Function;

/// Where the elements of a named array lie.
#[derive(Clone)]
pub(super) struct Place {
    /// The array. A complex variable has a second one for its imaginary parts, and a complex argument
    /// has a last dimension for them.
    pub arrays: Vec<ArrayId>,
    /// In terms of the name's ranges.
    pub subscripts: Vec<Index>,
    pub declared: DType,
    /// The place in the text of a `var` whose type follows from its values.
    pub inferred_at: Option<usize>,
}

/// `term` with each `int(x)` that it passes on unchanged saturating at these limits.
fn saturating(mut term: Term, limits: (i64, i64)) -> Term {
    let arms = match &mut term {
        Expr::Unary(Unary::Convert(from, _), _) if !from.is_integer() => {
            return clamp(term, limits);
        }
        Expr::Select(_, x) => &mut x[2..],
        Expr::Guard(_, x) => &mut x[..],
        _ => &mut [],
    };
    arms.iter_mut().for_each(|arm| *arm = saturating(arm.clone(), limits));
    term
}

/// The value of an integer type that has the low bits of `term`.
pub(super) fn wrapped(term: Term, dtype: DType) -> Term {
    let (least, most) = dtype.limits();
    match dtype {
        WORD | DType::Bool => term,
        _ => int(
            IntOp::Add,
            int(IntOp::And, int(IntOp::Sub, term, index(least)), index(most - least)),
            index(least),
        ),
    }
}

/// The value of what an array of this type holds.
pub(super) fn decoded(mut parts: Vec<Term>, declared: DType, compute: DType) -> Value {
    let first = parts.remove(0);
    match parts.pop() {
        Some(second) => Value::Complex(first, second),
        None if declared == DType::F8 => {
            Value::Real(math(Function::FromF8, as_real(first, compute)))
        }
        None if declared.is_integer() => Value::Int(first),
        None => Value::Real(first),
    }
}

/// What the array `name`, of this type, holds for a value. Storing it then rounds or wraps it.
pub(super) fn encoded(
    value: Value,
    (name, declared): (&str, DType),
    compute: DType,
) -> Result<Vec<Term>> {
    let refusal = |what: &str, hint: &str| {
        Error::new(format!("`{name}` is {declared}, but this is {what}")).with_hint(hint)
    };
    if declared.is_complex() {
        return Ok(value.split(compute).into());
    }
    if value.is_complex() {
        return Err(refusal(
            "complex",
            "store `real(z)`, `imag(z)` or `abs(z)`, or declare it c64 or c128",
        ));
    }
    let term = match (declared, value.as_integer().cloned()) {
        (DType::F8, _) => clamp(
            math(Function::ToF8, value.real(compute, "")?).convert(compute, WORD),
            DType::U8.limits(),
        ),
        _ if declared.is_float() => value.real(compute, "")?,
        (DType::Bool, None) => {
            return Err(refusal("a real", "store a comparison, such as `x != 0`"));
        }
        (_, None) => {
            return Err(refusal("a real", "`int(x)` truncates it, and `//` divides integers"));
        }
        (DType::Bool, Some(n)) => if_same(n, index(0), index(0), index(1)),
        (WORD, Some(n)) => n,
        (DType::I4, Some(n)) => wrapped(saturating(n, declared.limits()), declared),
        (_, Some(n)) => saturating(n, declared.limits()),
    };
    Ok(vec![term])
}

impl Lowering<'_> {
    /// The element that lies at a place.
    pub(super) fn stored(&self, Place { arrays, subscripts, declared, .. }: &Place) -> Value {
        let parts = match arrays[..] {
            [array] if declared.is_complex() => (0..2)
                .map(|part: i64| self.term_at(array, [&subscripts[..], &[part.into()]].concat()))
                .collect(),
            _ => arrays.iter().map(|array| self.term_at(*array, subscripts.clone())).collect(),
        };
        decoded(parts, *declared, self.compute)
    }

    /// An argument or a result of the kernel that runs. An `i4` array that is written is kept in bytes
    /// until the end.
    pub(super) fn argument(&mut self, id: ArrayId) -> Result<Named> {
        let array = self.arrays[id.0 as usize].clone();
        let mut spanning = self.boxes[id.0 as usize].clone();
        spanning.truncate(spanning.len() - usize::from(array.declared.is_complex()));
        let mut place = Place {
            arrays: vec![id],
            subscripts: indices(&spanning),
            declared: array.declared,
            inferred_at: None,
        };
        if (array.declared, array.dtype) == (DType::I4, DType::U8) {
            let (mut shape, last) = (array.shape.clone(), spanning.len() - 1);
            shape[last] *= 2;
            spanning = self.axes.fresh(&shape);
            place = self.new_place(&format!("{}'", array.name), DType::I4, &spanning)?;
            if array.role == Role::InOut {
                let mut pair = indices(&spanning);
                let half = index(pair[last].modulo(2));
                pair[last] = pair[last].div_floor(2);
                let value = Expr::int(WORD, IntOp::Nibble, self.term_at(id, pair), half);
                self.store_over(spanning.clone(), (place.arrays[0], indices(&spanning)), value)?;
            }
        }
        let element = (array.role != Role::Output).then(|| self.stored(&place));
        Ok(Named {
            ranges: self.axes.ranges(&spanning),
            element,
            formula: None,
            place: Some(place),
            role: array.role,
        })
    }

    /// Stores the pairs of an `i4` array that is written.
    pub(super) fn pack_halves(&mut self, name: &str, id: ArrayId) -> Result<()> {
        let own = self.env.named[name].place.as_ref().map(|place| place.arrays[0]);
        let Some(array) = own.filter(|own| *own != id) else { return Ok(()) };
        let spanning = self.boxes[id.0 as usize].clone();
        let [low, high] = [0, 1].map(|half| {
            let mut subscripts = indices(&spanning);
            subscripts.last_mut().into_iter().for_each(|last| *last = last.clone() * 2 + half);
            typed::widened(Expr::Read(Read { array, subscripts }), DType::I8)
        });
        let value =
            int(IntOp::Or, int(IntOp::And, low, index(15)), int(IntOp::Shl, high, index(4)));
        self.folds.clear();
        self.store_over(spanning.clone(), (id, indices(&spanning)), value)
    }

    /// New variables for an array of a type, over the indices of the call and then `own`.
    pub(super) fn new_place(&mut self, name: &str, declared: DType, own: &[Var]) -> Result<Place> {
        let axes: Vec<Var> =
            self.in_scope().take(self.env.frame).chain(own.iter().copied()).collect();
        let (dtype, suffixes) = match declared {
            _ if declared.is_complex() => (self.compute, &["_re", "_im"][..]),
            DType::Bool | DType::F8 => (DType::U8, &[""][..]),
            DType::I4 => (DType::I8, &[""][..]),
            DType::F64 => (self.compute, &[""][..]),
            _ => (declared, &[""][..]),
        };
        let shape = self.axes.shape(&axes);
        let arrays = suffixes
            .iter()
            .map(|suffix| self.variable(format!("{name}{suffix}"), dtype, &shape))
            .collect::<Result<_>>()?;
        let subscripts =
            axes.iter().map(|var| Index::from(*var) - self.axes.span(*var).0).collect();
        Ok(Place { arrays, subscripts, declared, inferred_at: None })
    }

    /// A place with its first subscripts put in.
    pub(super) fn place_at(
        &self,
        place: &Place,
        ranges: &[FoldAxis],
        subscripts: &[Index],
    ) -> Result<Place> {
        let own: Vec<Var> = ranges[..subscripts.len()].iter().map(|range| range.var).collect();
        let at = |index: &Index| self.axes.substitute_index(index, &own, subscripts);
        Ok(Place {
            subscripts: place.subscripts.iter().map(at).collect::<Result<_>>()?,
            ..place.clone()
        })
    }
}
