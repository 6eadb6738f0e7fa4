//! Interleaved stores, for a short innermost axis such as a pixel's colours.

use rhocast_algebra::index::by_pairs;
use rhocast_algebra::{Expr, Index};
use rhocast_onf::{Access, Stmt};

use super::build::{Builder, alloc, at, lanes, unrolled};
use super::tile::Grid;

/// Interleaves the rows of a tile in registers and stores whole vectors, if they fill the places
/// between the lanes of `to`. Both `to` and `value` are placed.
pub(super) fn interleaved(
    builder: &mut Builder,
    grid: &Grid,
    to: &Access,
    value: &Expr<Access>,
    nontemporal: bool,
) -> Option<Vec<Stmt>> {
    let Grid { lane, width, .. } = *grid;
    let ways = to.offset.stride(lane).filter(|ways| *ways > 1 && grid.in_use().is_none())?;
    let fills = |(row, count): &&(_, i64)| *count == ways && to.offset.stride(*row) == Some(1);
    let (row, _) = *grid.loops.iter().find(fills)?;

    let held = at(
        builder.registers("weave", builder.dtype(&Expr::Read(to.clone())), grid.registers(), width),
        grid.slot(),
    );
    let mut body = grid.each(builder, &held, value);
    // The counter of the rows now counts the vectors that they make together.
    let element = Index::from(row) * width + lane;
    let source = [(row, element.modulo(ways)), (lane, element.div_floor(ways))];
    let first = to.offset.with(row, &0.into()).with(lane, &0.into());
    let from = Expr::Read(at(held.buffer, held.offset.substitute(&by_pairs(&source))));
    let store = builder.store(&at(to.buffer, first + &element), &from, nontemporal);
    let vectors = unrolled(row, ways, &builder.vars, lanes(lane, width, width, store));
    body.extend(grid.around(Some(row), builder, vectors));
    Some(alloc(&[held.buffer], body))
}
