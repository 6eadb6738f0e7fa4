//! Transposition in registers, for operands that lie across the lanes.

use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::{Access, BufferId, Stmt};

use super::build::{Builder, alloc, at, lanes, unrolled};
use super::nest::Nest;
use super::tile::{Cell, Cells, Grid};
use crate::graph::replace;
use crate::plan::{Plan, certain_reads, is_vector_access};

/// Shuffles within this many bytes of a vector are the cheap ones, on every vector unit.
const SEGMENT_BYTES: i64 = 16;
/// More operands than this would not stay in registers, so the rest are gathered.
const MOST_TRANSPOSED: usize = 2;

impl Nest {
    /// A pointwise tile, one square of vectors after another.
    pub fn transposed(
        &self,
        builder: &mut Builder,
        plan: &Plan,
        cells: &Cells,
        lane: Var,
        along: Var,
    ) -> Vec<Stmt> {
        let width = plan.tile.width;
        let mut reads = certain_reads(&self.job.value);
        reads.retain(|read| {
            matches!(read.offset.stride(along), Some(1 | -1))
                && !is_vector_access(&read.offset, lane)
        });
        reads.truncate(MOST_TRANSPOSED);

        let Cell { start, count } = cells[&lane].clone();
        let square = |builder: &mut Builder, done: Index, count: i64| {
            let mut square = cells.clone();
            square.insert(lane, Cell { start: start.clone() + done, count });
            let grid = Grid::new(builder, &square, Some(lane), width);
            let mut value = self.job.value.clone();
            let (mut buffers, mut statements) = (Vec::new(), Vec::new());
            for read in &reads {
                let transposed = load_transposed(
                    builder,
                    plan,
                    read,
                    &square,
                    (lane, along),
                    &mut buffers,
                    &mut statements,
                );
                let element = at(transposed, Index::from(grid.rows[&along]) * width + grid.lane);
                replace(&mut value, &Expr::Read((*read).clone()), &Expr::Read(element));
            }
            let value = grid.place_expr(&value, builder);
            statements.extend(self.store(builder, plan, &grid, &value));
            alloc(&buffers, statements)
        };
        let (whole, mut body) = (count / width, Vec::new());
        if whole > 0 {
            let var = builder.counter(lane, "_square", whole);
            let each = square(builder, Index::from(var) * width, width);
            body = builder.serial(var, &0.into(), &whole.into(), each);
        }
        if count % width > 0 {
            body.extend(square(builder, (whole * width).into(), count % width));
        }
        body
    }
}

/// Loads a square along `along` and transposes it. Returns the registers that then hold it.
fn load_transposed(
    builder: &mut Builder,
    plan: &Plan,
    read: &Access,
    square: &Cells,
    (lane, along): (Var, Var),
    buffers: &mut Vec<BufferId>,
    statements: &mut Vec<Stmt>,
) -> BufferId {
    let width = plan.tile.width;
    let mut across = square.clone();
    across.entry(lane).and_modify(|cell| cell.count = width);
    let grid = Grid::new(builder, &across, Some(along), width);
    let row = grid.rows[&lane];
    let loaded = grid.masked(Expr::Read(grid.place_access(read)), builder);
    let mut value =
        Expr::guard(vec![Index::from(square[&lane].count - 1) - row], loaded, Expr::Const(0.0));

    let mut sources =
        transposition(row.into(), grid.lane.into(), width, SEGMENT_BYTES / builder.target.element)
            .into_iter();
    loop {
        let buffer =
            builder.registers("turn", builder.dtype(&Expr::Read(read.clone())), width, width);
        buffers.push(buffer);
        let store = builder.store(&at(buffer, Index::from(row) * width + grid.lane), &value, false);
        statements.extend(unrolled(
            row,
            width,
            &builder.vars,
            lanes(grid.lane, width, width, store),
        ));
        let Some(source) = sources.next() else { return buffer };
        value = Expr::Read(at(buffer, source));
    }
}

/// The rounds of a transposition. Each gives, for a row and a lane, the offset in the round before
/// that it takes. Every row then comes from two, by a shuffle that machines have as one instruction.
fn transposition(row: Index, lane: Index, width: i64, segment: i64) -> Vec<Index> {
    let segment = segment.min(width);
    let bit = |index: &Index, weight: i64| index.div_floor(weight).modulo(2);
    let weights = |from: i64, to: i64| {
        (0..63).map(|power| 1i64 << power).filter(move |w| (from..to).contains(w))
    };
    // Within a segment, two rows are interleaved: their low halves make one row, their high halves the other.
    let zips = weights(1, segment).rev().map(|d| {
        let from_row = row.clone() + (lane.modulo(2) - bit(&row, d)) * d;
        let in_segment = lane.modulo(segment);
        from_row * width + &lane - &in_segment
            + bit(&row, d) * (segment / 2)
            + in_segment.div_floor(2)
    });
    // Then whole segments change places across the diagonal.
    let swaps = weights(segment, width).map(|d| {
        let shift = (bit(&lane, d) - bit(&row, d)) * d;
        (row.clone() + &shift) * width + &lane - shift
    });
    zips.chain(swaps).collect()
}
