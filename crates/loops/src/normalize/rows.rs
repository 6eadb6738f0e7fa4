//! Finds the rows of flattened arrays: `a[i*n + j]` becomes `a[i, j]`.

use std::collections::{BTreeMap, BTreeSet};

use crate::form::{Access, Expr, Id, Nest, Poly, Stmt, accesses};

/// Splits each array of one dimension, but for those named `flat`. It gives the arrays whose subscripts
/// are only taken to stay within their rows, as with a leading dimension. Binding proves that or fails.
pub fn split_rows(nest: &mut Nest, flat: &BTreeSet<String>) -> BTreeSet<Id> {
    let (mut assumed, known) = (BTreeSet::new(), nest.facts());
    let mut arrays: BTreeMap<Id, Vec<Access>> = BTreeMap::new();
    for mut access in accesses(&nest.body.statements) {
        if nest[access.id].extents.len() == 1 && !flat.contains(&nest[access.id].name) {
            access.facts.0.extend(known.0.iter().cloned());
            arrays.entry(access.id).or_default().push(access);
        }
    }
    let mut splits = Splits::default();
    for (id, mut all) in arrays {
        while let Some(split) =
            lengths(&all).into_iter().find_map(|length| Split::new(nest, id, &all, length))
        {
            assumed.extend(split.is_assumed.then_some(id));
            all.iter_mut().for_each(|access| split.apply(&mut access.subscripts));
            let extents = [split.rows.clone(), Some(split.length.expr())];
            nest.variables[id.0].extents.splice(..1, extents);
            splits.0.entry(id).or_default().push(split);
        }
    }
    for statement in &mut nest.body.statements {
        statement.edit(&mut |it| {
            if let Stmt::Assign(assign) = it {
                splits.apply(assign.target, &mut assign.subscripts);
            }
            it.exprs_mut().into_iter().for_each(|expr| splits.apply_within(expr));
        });
    }
    assumed
}

/// Those of each array, in order.
#[derive(Default)]
struct Splits(BTreeMap<Id, Vec<Split>>);

impl Splits {
    fn apply(&self, id: Id, subscripts: &mut Vec<Expr>) {
        self.0.get(&id).into_iter().flatten().for_each(|split| split.apply(subscripts));
    }

    /// From the outside in, since a split knows `a[p[i*n + j]*m + k]` by its subscript as it was written.
    fn apply_within(&self, expr: &mut Expr) {
        if let Expr::Read(id, subscripts) = expr {
            self.apply(*id, subscripts);
        }
        expr.operands_mut().into_iter().for_each(|operand| self.apply_within(operand));
    }
}

/// The factors of the counters in the first subscripts, from the least.
fn lengths(all: &[Access]) -> Vec<Poly> {
    let mut found = BTreeSet::new();
    for access in all {
        let mut factors: BTreeMap<Vec<Expr>, Poly> = BTreeMap::new();
        for (atoms, k) in Poly::of(&access.subscripts[0]).terms() {
            let (sizes, others): (Vec<Expr>, Vec<Expr>) =
                atoms.iter().cloned().partition(Expr::is_of_sizes);
            let sum = factors.remove(&others).unwrap_or_default() + Poly::term(sizes, k);
            factors.extend((!others.is_empty()).then_some((others, sum)));
        }
        for factor in factors.into_values() {
            let Some((degree, k)) = factor.terms().map(|(atoms, k)| (atoms.len(), k)).max() else {
                continue;
            };
            found.extend(
                (degree > 0 || k.abs() > 1).then(|| (degree, k.abs(), factor * k.signum())),
            );
        }
    }
    found.into_iter().map(|(.., length)| length).collect()
}

struct Split {
    length: Poly,
    rows: Option<Expr>,
    /// The row and the column of each first subscript.
    places: BTreeMap<Expr, [Expr; 2]>,
    is_assumed: bool,
}

impl Split {
    /// Rows serve to tell writes apart. An array that is only read gets those that are beyond doubt, and
    /// that its user would give it.
    fn new(nest: &Nest, id: Id, all: &[Access], length: Poly) -> Option<Split> {
        let (is_written, is_constant) =
            (all.iter().any(|it| it.is_write), length.as_constant().is_some());
        let rows =
            match nest[id].extents[0].as_ref().map(|extent| Poly::of(extent).divided(&length)) {
                Some((rows, rest)) => Some((rest == 0.into()).then(|| rows.expr())?),
                None => None,
            };
        (is_written || !is_constant).then_some(())?;
        let mut split = Split { length, rows, places: BTreeMap::new(), is_assumed: false };
        for Access { subscripts, facts, .. } in all {
            let length = &split.length;
            let (mut row, mut column) = Poly::of(&subscripts[0]).divided(length);
            if let Some(length) = length.as_constant() {
                let whole = column.constant().div_euclid(length);
                (row, column) = (row + whole, column - whole * length);
            }
            let mut choices = [0, -1, 1]
                .map(|by| (row.clone() + by, column.clone() - length.clone() * by))
                .to_vec();
            // The same subscript must be split in the same way everywhere.
            if let Some([row, column]) = split.places.get(&subscripts[0]) {
                choices = vec![(row.into(), column.into())];
            }
            let certain = choices.iter().find(|(_, column)| facts.bound(column, length));
            // Nothing here relates a leading dimension to the columns, so nothing speaks against it.
            let is_apart = |column: &Poly| {
                let is_its_size = |node: &Expr| matches!(node, Expr::Size(_)) && length.uses(node);
                let mut related = facts
                    .0
                    .iter()
                    .filter(|it| it.any(&|node| node.has_counter() && column.uses(node)));
                !column.any(&is_its_size) && !related.any(|it| it.any(&is_its_size))
            };
            let likely = choices.first().filter(|(_, column)| {
                is_written && !is_constant && column.expr().is_index() && is_apart(column)
            });
            let (row, column) = certain.or(likely)?;
            split.is_assumed |= certain.is_none();
            split.places.insert(subscripts[0].clone(), [row.expr(), column.expr()]);
        }
        Some(split)
    }

    fn apply(&self, subscripts: &mut Vec<Expr>) {
        if let Some(place) = self.places.get(&subscripts[0]) {
            subscripts.splice(..1, place.clone());
        }
    }
}
