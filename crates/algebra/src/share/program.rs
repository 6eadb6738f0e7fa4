//! Shares of a program, along an axis that all its steps carry unchanged. Each share runs every step
//! on its own stretch of that axis, and repeats whatever does not lie along it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Cut, Share, Window, is_result, results, whole};
use crate::dnf::{ArrayId, Dnf, Role, Stage};
use crate::dtype::DType;
use crate::index::Index;
use crate::program::{Carried, Item, Obstacle};

/// Each free axis of the last stage that writes a result: its name, and how it is carried.
fn axes(dnf: &Dnf) -> Vec<(String, Result<Carried, Obstacle>)> {
    let (stages, items) = (Vec::from_iter(&dnf.stages), dnf.items());
    let Some(leader) = stages.iter().rposition(|stage| is_result(dnf[stage.out].role)) else {
        return Vec::new();
    };
    let along = |axis| {
        let found = Carried::along(
            (&stages, &Item::controls(&items)),
            (leader, axis),
            (&dnf.arrays, &dnf.vars),
            |array| !is_result(dnf[array].role),
        )?;
        let is_partial = |result: &ArrayId| {
            found.dimensions.get(result).is_none_or(|(at, _)| !is_cut(dnf, &found, *result, *at))
        };
        results(dnf).find(is_partial).map_or(Ok(found.clone()), |result| Err(Obstacle(result)))
    };
    let long = stages[leader].axes.iter().filter(|axis| dnf.vars.extent(**axis) > 1);
    long.map(|axis| (dnf.vars[*axis].name.clone(), along(*axis))).collect()
}

/// Whether a dimension is as long as the axis, and is not one along which elements are packed.
fn is_cut(dnf: &Dnf, carried: &Carried, array: ArrayId, dimension: usize) -> bool {
    let array = &dnf[array];
    let is_packed = dimension + 1 == array.shape.len()
        && (array.declared.is_complex() || array.declared == DType::I4);
    array.shape[dimension] == carried.extent && !is_packed
}

pub fn cuts(dnf: &Dnf) -> Vec<Cut> {
    let cut = |(name, carried): (String, Result<Carried, Obstacle>)| {
        let carried = carried.ok()?;
        let direct: Vec<_> =
            results(dnf).map(|result| (result, Some(carried.dimensions[&result].0))).collect();
        let is_contiguous =
            direct.iter().any(|(result, at)| *at == Some(dnf[*result].external().1.len() - 1));
        Some(Cut {
            name,
            extent: carried.extent,
            granule: 1,
            is_contiguous,
            is_light: true,
            direct,
            folds: None,
            carried: Some(carried),
        })
    };
    axes(dnf).into_iter().filter_map(cut).collect()
}

/// Why a kernel that uses more than real arithmetic on whole arrays has no axis to be cut along.
pub fn obstacle(dnf: &Dnf) -> Option<String> {
    dnf.is_program().then_some(())?;
    let reason = |(name, carried): (String, Result<Carried, Obstacle>)| {
        let array = &dnf[carried.err()?.0].name;
        Some(format!("along {name}, the positions share or exchange elements of {array}"))
    };
    let reasons: Vec<String> = axes(dnf).into_iter().map(reason).collect::<Option<_>>()?;
    let why = if reasons.is_empty() {
        "its last statement has no free index, and its folds are not cut".into()
    } else {
        reasons.join("; ")
    };
    Some(format!("no axis is carried unchanged by every step: {why}"))
}

/// The dimension of an input that every read walks with the carried axis, if there is one.
fn walked(dnf: &Dnf, carried: &Carried, array: ArrayId) -> Option<usize> {
    let walks = |at: &usize| {
        let each = |(stage, axis): (&Stage, &Option<_>)| {
            stage.reads().iter().all(|read| {
                read.array != array || (axis.is_some() && read.subscripts[*at].as_var() == *axis)
            })
        };
        is_cut(dnf, carried, array, *at) && dnf.stages.iter().zip(&carried.axes).all(each)
    };
    let is_loaded = dnf.loads().iter().any(|load| load.array == array.0);
    (0..dnf[array].shape.len()).find(walks).filter(|_| !is_loaded)
}

/// The program that computes a stretch of the carried axis, or all of it if there is none.
pub fn share(dnf: &Dnf, carried: Option<&Carried>, range: Range<i64>) -> Share {
    let (mut own, length) = (dnf.clone(), range.end - range.start);
    let mut cut: BTreeMap<ArrayId, usize> = BTreeMap::new();
    if let Some(carried) = carried {
        let written = carried.dimensions.iter().filter(|(array, (at, start))| {
            *start == 0 && dnf[**array].shape[*at] == carried.extent
        });
        cut.extend(written.map(|(array, (at, _))| (*array, *at)));
        let inputs =
            (0..dnf.arrays.len() as u32).map(ArrayId).filter(|id| dnf[*id].role == Role::Input);
        cut.extend(inputs.filter_map(|id| Some((id, walked(dnf, carried, id)?))));
        for (stage, axis) in own.stages.iter_mut().zip(&carried.axes) {
            let Some(at) = stage.axes.iter().position(|own| Some(*own) == *axis) else { continue };
            let var = own.vars.add(&dnf.vars[stage.axes[at]].name, 0, length - 1);
            let old = std::mem::replace(&mut stage.axes[at], var);
            stage.map_indices(&mut |index| index.with(old, &(Index::from(var) + range.start)));
            let shift = |array: ArrayId, subscripts: &mut [Index]| {
                cut.get(&array)
                    .inspect(|at| subscripts[**at] = subscripts[**at].clone() - range.start);
            };
            stage.exprs_mut().for_each(|expr| {
                expr.edit_reads(&mut |read| shift(read.array, &mut read.subscripts))
            });
            if let Some(update) = &mut stage.update {
                update.lengths[at] = length.into();
                shift(stage.out, &mut update.subscripts);
            }
        }
        cut.iter().for_each(|(array, at)| own.arrays[array.0 as usize].shape[*at] = length);
        crate::lower::renumber(&mut own);
    }
    let window = |(array, id): (&crate::dnf::Array, u32)| {
        let shape = array.external().1;
        let mut region = whole(&shape);
        cut.get(&ArrayId(id)).inspect(|at| region[**at] = range.clone());
        Window { region, delivered: is_result(array.role).then(|| whole(&shape)) }
    };
    let windows = own
        .arrays
        .iter()
        .zip(0..)
        .filter(|(array, _)| array.role.is_visible())
        .map(window)
        .collect();
    Share { dnf: own, windows }
}
