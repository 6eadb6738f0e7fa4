//! ψ-reduction. Each operator is one identity, which turns an index into its result into indices
//! into its operands. `i` is an index, `i₀` its first part and `i'` the rest; `++` joins two.

use super::Value;
use super::view::{Axes, View};
use crate::dtype::DType;
use crate::error::{Error, Result, counted};
use crate::expr::Expr;
use crate::index::{Index, gamma, indices, unravel};
use crate::integer::overflow;
use crate::limits;

/// `i ψ (p ψ A) = (p ++ i) ψ A`
pub(super) fn psi(axes: &mut Axes, p: &[Index], a: &View) -> Result<View> {
    let shape = leading(axes, a, p.len(), "psi")?;
    axes.tabulate(&shape[p.len()..], |axes, i| axes.at(a, &[p, &i].concat()))
}

/// `i ψ (ι n) = i₀`
pub(super) fn iota(axes: &mut Axes, n: i64) -> Result<View> {
    axes.tabulate(&[n], |_, i| {
        Ok(Value::Whole(Expr::Index(i[0].clone()), super::typed::index(i[0].clone())))
    })
}

/// `i ψ (s reshape A) = γ⁻¹(γ(i, s), ρA) ψ A`
pub(super) fn reshape(axes: &mut Axes, s: &[i64], a: &View) -> Result<View> {
    let shape = axes.shape(&a.axes);
    let (before, after) = (count(&shape)?, count(s)?);
    if before != after {
        return Err(Error::new(format!("cannot reshape an array of shape {shape:?} to {s:?}"))
            .with_hint(format!(
                "the counts of elements must agree, and are {before} and {after}"
            )));
    }
    axes.tabulate(s, |axes, i| axes.at(a, &unravel(&gamma(&i, s), &shape)))
}

/// `ravel A = ⟨τA⟩ reshape A`
pub(super) fn ravel(axes: &mut Axes, a: &View) -> Result<View> {
    let elements = count(&axes.shape(&a.axes))?;
    reshape(axes, &[elements], a)
}

/// `i ψ (p transpose A) = j ψ A`, where `j[p[d]] = i[d]`. With no `p`, `j` is `i` backwards.
pub(super) fn transpose(p: Option<&[i64]>, a: View) -> Result<View> {
    let rank = a.axes.len() as i64;
    let order: Vec<i64> = match p {
        Some(p) => p.iter().map(|d| if *d < 0 { d + rank } else { *d }).collect(),
        None => (0..rank).rev().collect(),
    };
    if order.len() != a.axes.len() || !(0..rank).all(|d| order.contains(&d)) {
        let p = p.unwrap_or_default();
        return Err(Error::new(format!("{p:?} is not a permutation of the array's {rank} axes"))
            .with_hint("name each axis once, counting from 0"));
    }
    Ok(View { axes: order.iter().map(|d| a.axes[*d as usize]).collect(), ..a })
}

/// `i ψ (k take A) = i ψ A` for `k ≥ 0`, and `(i + ρA + k) ψ A` for `k < 0`
pub(super) fn take(axes: &mut Axes, k: &[i64], a: &View) -> Result<View> {
    window(axes, k, a, "take", |k, n| (if k < 0 { n + k } else { 0 }, k.abs()))
}

/// `i ψ (k drop A) = (i + k) ψ A` for `k ≥ 0`, and `i ψ A` for `k < 0`
pub(super) fn drop(axes: &mut Axes, k: &[i64], a: &View) -> Result<View> {
    window(axes, k, a, "drop", |k, n| (k.max(0), n - k.abs()))
}

/// `i ψ (reverse A) = (⟨n − 1 − i₀⟩ ++ i') ψ A`
pub(super) fn reverse(axes: &mut Axes, a: &View) -> Result<View> {
    let shape = leading(axes, a, 1, "reverse")?;
    axes.tabulate(&shape, |axes, mut i| {
        i[0] = Index::from(shape[0] - 1) - &i[0];
        axes.at(a, &i)
    })
}

/// `i ψ (k rotate A) = ((i + k) mod ρA) ψ A`
pub(super) fn rotate(axes: &mut Axes, k: &[Index], a: &View) -> Result<View> {
    let shape = leading(axes, a, k.len(), "rotate")?;
    axes.tabulate(&shape, |axes, mut i| {
        for ((i, k), n) in i.iter_mut().zip(k).zip(&shape) {
            *i = (k.clone() + &*i).modulo(*n.max(&1));
        }
        axes.at(a, &i)
    })
}

/// `i ψ (A cat B) = i ψ A` for `i₀ < n`, and else `(⟨i₀ − n⟩ ++ i') ψ B`, where A has `n` rows
pub(super) fn cat(axes: &mut Axes, [a, b]: [&View; 2], compute: DType) -> Result<View> {
    let (upper, lower) = (leading(axes, a, 1, "cat")?, leading(axes, b, 1, "cat")?);
    if upper[1..] != lower[1..] {
        return Err(Error::new(format!("`cat` cannot join the shapes {upper:?} and {lower:?}"))
            .with_hint("all dimensions but the first must agree"));
    }
    let (n, rows) = (upper[0], upper[0].saturating_add(lower[0]));
    axes.tabulate(&[&[rows], &upper[1..]].concat(), |axes, mut i| {
        let (in_a, from_a) = (Index::from(n - 1) - &i[0], axes.at(a, &i)?);
        i[0] = i[0].clone() - n;
        Ok(from_a.either(axes.at(b, &i)?, compute, |x, y| {
            let mut element = Expr::guard(vec![in_a.clone()], x, y);
            element.simplify(&axes.vars);
            element
        }))
    })
}

/// `(i ++ j) ψ (A ∘.op B) = (i ψ A) op (j ψ B)`
pub(super) fn outer(
    op: impl FnOnce(Value, Value) -> Result<Value>,
    a: View,
    b: View,
) -> Result<View> {
    Ok(View { axes: [a.axes, b.axes].concat(), element: op(a.element, b.element)? })
}

/// `(⟨k⟩ ++ i ++ j) ψ T = ((i ++ ⟨k⟩) ψ A) op ((⟨k⟩ ++ j) ψ B)`. The inner product is `reduce T`.
pub(super) fn inner_terms(
    axes: &Axes,
    op: impl FnOnce(Value, Value) -> Result<Value>,
    mut a: View,
    b: &View,
) -> Result<View> {
    let (left, right) = (leading(axes, &a, 1, "inner")?, leading(axes, b, 1, "inner")?);
    if left.last() != right.first() {
        return Err(Error::new(format!(
            "`inner` cannot contract the shapes {left:?} and {right:?}"
        ))
        .with_hint("the last dimension of the first must equal the first of the second"));
    }
    a.axes.rotate_right(1);
    let element = axes.substitute(&b.element, &b.axes[..1], &[a.axes[0].into()])?;
    outer(op, a, View { axes: b.axes[1..].to_vec(), element })
}

/// `i ψ f(A, B, …) = f(i ψ A, i ψ B, …)`, where a scalar is its own element at every `i`
pub(super) fn pointwise<const N: usize>(
    axes: &Axes,
    mut operands: [View; N],
    f: impl FnOnce([Value; N]) -> Result<Value>,
) -> Result<View> {
    let mut shaped = operands.iter_mut().filter(|view| !view.axes.is_empty());
    let common = shaped.next().map(|view| view.axes.clone()).unwrap_or_default();
    for other in shaped {
        let (expected, found) = (axes.shape(&common), axes.shape(&other.axes));
        if expected != found {
            return Err(Error::new(format!("the shapes {expected:?} and {found:?} disagree"))
                .with_hint("arithmetic takes equal shapes or a scalar; `omega` pairs sub-arrays"));
        }
        other.element = axes.at(other, &indices(&common))?;
    }
    Ok(View { axes: common, element: f(operands.map(|view| view.element))? })
}

/// A box within A. `part` gives the start and the length along an axis from its count and extent.
fn window(
    axes: &mut Axes,
    counts: &[i64],
    a: &View,
    name: &str,
    part: impl Fn(i64, i64) -> (i64, i64),
) -> Result<View> {
    let mut shape = leading(axes, a, counts.len(), name)?;
    let mut starts = vec![0; shape.len()];
    for (d, k) in counts.iter().enumerate() {
        if k.abs() > shape[d] {
            return Err(Error::new(format!(
                "cannot {name} {k} along an axis of length {}",
                shape[d]
            ))
            .with_hint("a count is at most the length; `READ else 0` pads"));
        }
        (starts[d], shape[d]) = part(*k, shape[d]);
    }
    axes.tabulate(&shape, |axes, i| {
        axes.at(a, &i.into_iter().zip(starts).map(|(i, start)| i + start).collect::<Vec<_>>())
    })
}

/// The shape of `a`, if it has the `needed` axes that the operator `name` acts on.
pub(super) fn leading(axes: &Axes, a: &View, needed: usize, name: &str) -> Result<Vec<i64>> {
    let shape = axes.shape(&a.axes);
    if shape.len() >= needed {
        return Ok(shape);
    }
    let needed = counted(needed, "axis", "axes");
    Err(Error::new(format!(
        "`{name}` needs {needed} here, but its operand has the shape {shape:?}"
    ))
    .with_hint("`reshape` can add axes of length 1"))
}

/// τ: the number of elements.
fn count(shape: &[i64]) -> Result<i64> {
    let strides = shape.iter().fold(1i64, |count, extent| count.saturating_mul(*extent.max(&1)));
    if strides < limits::INDEX_MAGNITUDE { Ok(shape.iter().product()) } else { Err(overflow()) }
}
