//! Gives extents to the arrays that declare none, such as those behind a pointer.

use std::collections::{BTreeMap, BTreeSet};

use crate::Fit;
use crate::error::{Refusal, Result};
use crate::form::{Access, Expr, Facts, Id, Kind, Nest, Op, Poly, Type, accesses};

/// Of a counter's bounds, so many are followed up.
const MOST_BOUNDS: usize = 3;
/// So many first elements are taken to be there, in an array that is as long as some sizes say.
const BORDER: i64 = 2;

/// Each is as long as its subscripts can get. Where they are data, or the argument is one of those that
/// may be [longer](Fit::longer), its extent is a new size.
pub fn infer_extents(nest: &mut Nest, fit: &Fit) -> Result<()> {
    let (mut all, known) = (BTreeMap::<Id, Vec<Access>>::new(), nest.facts());
    for access in accesses(&nest.body.statements) {
        all.entry(access.id).or_default().push(access);
    }
    let first_size = nest.ids().find(|id| nest[*id].kind == Kind::Size).map(Expr::Size);
    // Arrays that have a subscript in common are likely to be as long as each other.
    let mut gathered: BTreeMap<&Expr, Id> = BTreeMap::new();
    for id in nest.ids() {
        for dimension in 0..nest[id].extents.len() {
            if nest[id].extents[dimension].is_some() {
                continue;
            }
            let own = all.get(&id).map_or(&[][..], Vec::as_slice);
            let subscripts = || own.iter().map(|it| &it.subscripts[dimension]);
            let required = |it| required_extent(it, dimension, &known, fit.overestimates);
            let required: Option<Vec<Expr>> = own.iter().map(required).collect();
            let inferred = required.map(|required| extent(required, &known));
            let name = &nest[id].name;
            let extent = match inferred {
                Some(extent) if nest[id].kind == Kind::Local || !fit.longer.contains(name) => {
                    extent
                }
                None if nest[id].kind == Kind::Local => {
                    let reason = format!(
                        "the length of `{name}` does not follow from the integer parameters"
                    );
                    return Err(Refusal::new(nest[id].row, reason));
                }
                _ => {
                    let alike = subscripts().filter_map(|it| gathered.get(it)).min().copied();
                    let default = inferred.or(alike.map(Expr::Size)).or(first_size.clone());
                    let suffix =
                        if dimension == 0 { String::new() } else { (dimension + 1).to_string() };
                    let size = nest.add(
                        &format!("{name}_size{suffix}"),
                        Type::I64,
                        Kind::Size,
                        nest[id].row,
                    );
                    nest.defaults.extend(default.map(|default| (size, default)));
                    for subscript in subscripts() {
                        gathered.entry(subscript).or_insert(size);
                    }
                    Expr::Size(size)
                }
            };
            nest.variables[id.0].extents[dimension] = Some(extent);
        }
    }
    Ok(())
}

/// The greatest of some required extents. One that ends short of a size, as inside a border, is taken to be
/// that size.
fn extent(required: Vec<Expr>, known: &Facts) -> Expr {
    let rounded_up = |extent: Expr| {
        let extent = Poly::of(&extent);
        (extent.clone() - extent.constant().min(0)).expr()
    };
    let all: BTreeSet<Expr> = required.into_iter().map(rounded_up).collect();
    let has_sizes = all.iter().any(|it| it.as_int().is_none());
    let all = all.into_iter().filter(|it| !has_sizes || it.as_int().is_none_or(|it| it > BORDER));
    let greatest = all.reduce(|a, b| known.index(&Expr::op(Op::Max, [a, b]))).unwrap_or(0.into());
    match Poly::of(&greatest).terms().all(|(_, k)| k > 0) {
        true => greatest,
        false => Expr::op(Op::Max, [greatest, 0.into()]),
    }
}

/// An extent that holds a subscript, if the sizes give one.
fn required_extent(
    access: &Access,
    dimension: usize,
    known: &Facts,
    is_strict: bool,
) -> Option<Expr> {
    let terms = Poly::of(&access.subscripts[dimension]);
    let bounded = terms.terms().map(|(atoms, k)| {
        let extreme = |atom: &Expr| match atom {
            Expr::Op(Op::Mod, x) if k > 0 => x[1].clone() - 1,
            Expr::Op(Op::Mod, _) => 0.into(),
            _ => atom.clone(),
        };
        atoms.iter().map(extreme).fold(Expr::Int(k), |product, atom| product * atom)
    });
    let last = Poly::of(&bounded.fold(Expr::Int(0), |sum, term| sum + term)).expr();
    let last = Some(last).filter(Expr::is_index)?;
    Some(known.index(&(greatest(last, &access.counters, &access.facts, is_strict)? + 1)))
}

/// A value that an index does not exceed as some counters vary, the last of which is the innermost.
fn greatest(index: Expr, counters: &[Id], facts: &Facts, is_strict: bool) -> Option<Expr> {
    let Some((id, outer)) = counters.split_last() else { return Some(index) };
    let Some(sign) = slope(&index, *id, is_strict) else {
        // Its terms pull different ways, so each is taken at its own worst.
        let poly = Some(Poly::of(&index)).filter(|it| it.terms().count() > 1)?;
        let mut terms = poly.terms().map(|(atoms, k)| {
            greatest(Poly::term(atoms.to_vec(), k).expr(), counters, facts, is_strict)
        });
        return terms.try_fold(Expr::Int(0), |sum, term| Some(sum + term?));
    };
    let counter = Expr::Counter(*id);
    let (own, others): (Vec<Poly>, Vec<Poly>) =
        facts.0.iter().cloned().partition(|it| it.uses(&counter));
    let others = Facts(others);
    if sign == 0 {
        return greatest(index, outer, &others, is_strict);
    }
    let at_its_end = |(k, rest): (i64, Poly)| {
        let end = Expr::op(Op::FloorDiv, [rest.expr(), k.abs().into()]) * sign;
        greatest(Facts::default().index(&index.with(&[(*id, end)])), outer, &others, is_strict)
    };
    let ends =
        own.iter().filter_map(|fact| fact.linear_in(&counter)).filter(|(k, _)| k.signum() == -sign);
    ends.take(MOST_BOUNDS).filter_map(at_its_end).reduce(|a, b| Expr::op(Op::Min, [a, b]))
}

/// 1 if an index never falls as a counter rises, −1 if it never rises, and 0 if it stays. Its other
/// factors are taken to be positive. Unless it `is_strict`, the terms of the highest degree decide, which
/// is right for `(n - 2) * i` and wrong for `n * (i / 3) - i`.
fn slope(index: &Expr, id: Id, is_strict: bool) -> Option<i64> {
    let of_atom = |atom: &Expr| match atom {
        _ if !atom.uses(id) => Some(0),
        Expr::Counter(_) => Some(1),
        Expr::Op(Op::FloorDiv, x) if !x[1].uses(id) => slope(&x[0], id, is_strict),
        Expr::Op(Op::Min | Op::Max, x) => agreed(x.iter().map(|it| slope(it, id, is_strict))),
        _ => None,
    };
    let poly = Poly::of(index);
    let moving = || poly.terms().filter(|(atoms, _)| atoms.iter().any(|it| it.uses(id)));
    let degree = moving().map(|(atoms, _)| atoms.len()).max();
    let leading = moving().filter(|(atoms, _)| is_strict || Some(atoms.len()) == degree);
    agreed(leading.map(|(atoms, k)| Some(agreed(atoms.iter().map(of_atom))? * k.signum())))
}

fn agreed(mut slopes: impl Iterator<Item = Option<i64>>) -> Option<i64> {
    slopes.try_fold(0, |all, next| {
        Some(next?).filter(|next| all * next >= 0).map(|next| (all + next).signum())
    })
}
