//! A `var` that is only ever assigned whole, outside all loops, is a series of `let`s. It then needs no
//! storage, and is no barrier to fusion.

use std::collections::{BTreeMap, BTreeSet};

use crate::dnf::{Array, ArrayId, Dnf, Role, Stage};
use crate::index::{Index, indices};

pub(super) fn name_versions(dnf: &mut Dnf) {
    let is_whole = |stage: &Stage| {
        let lengths = stage.update.iter().flat_map(|it| &it.lengths).map(Index::as_constant);
        stage.within.is_none()
            && stage.target().subscripts == indices(&stage.axes)
            && lengths.eq(dnf[stage.out].shape.iter().map(|extent| Some(*extent)))
    };
    let stored: BTreeSet<ArrayId> =
        dnf.stages.iter().filter(|stage| !is_whole(stage)).map(|stage| stage.out).collect();
    let mut latest: BTreeMap<ArrayId, ArrayId> = BTreeMap::new();
    for stage in &mut dnf.stages {
        let (out, array) = (stage.out, dnf.arrays[stage.out.0 as usize].clone());
        stage.exprs_mut().for_each(|expr| {
            expr.edit_reads(&mut |read| {
                read.array = *latest.get(&read.array).unwrap_or(&read.array)
            })
        });
        if array.role == Role::Variable && array.dtype == dnf.compute && !stored.contains(&out) {
            (stage.out, stage.update) = (ArrayId(dnf.arrays.len() as u32), None);
            dnf.arrays.push(Array { role: Role::Temporary, ..array });
            latest.insert(out, stage.out);
        }
    }
}
