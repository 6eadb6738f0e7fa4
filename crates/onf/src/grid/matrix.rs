//! The matrix unit: which element of a tile each register of each lane holds.
//!
//! These are the layouts of `mma.sync.aligned.m16n8k16.row.col` and `ldmatrix` in NVIDIA's PTX
//! manual. Every tile is made of 8 × 8 matrices, and a lane holds two neighbours of each.

use rhocast_algebra::Index;

/// The lanes that share a tile.
pub const LANES: i64 = 32;
/// The rows of the left tile and of the sum.
pub const ROWS: i64 = 16;
/// The columns of the right tile and of the sum.
pub const COLUMNS: i64 = 8;
/// The terms of each sum.
pub const DEPTH: i64 = 16;
/// The side of the matrices that [`super::Stmt::MatrixLoad`] loads. Lane `SIDE · m + r` names row
/// `r` of matrix `m`, and a lane's elements `2m` and `2m + 1` come from that matrix.
pub const SIDE: i64 = 8;
/// A lane's elements of the left tile.
pub const LEFT: i64 = ROWS * DEPTH / LANES;
/// A lane's elements of the right tile.
pub const RIGHT: i64 = DEPTH * COLUMNS / LANES;
/// A lane's elements of the sum.
pub const SUM: i64 = ROWS * COLUMNS / LANES;

/// The row and the column, within its 8 × 8 matrix, of a lane's element. A load that transposes
/// gives the lane the element at that column and row.
pub fn within(lane: &Index, element: &Index) -> [Index; 2] {
    [lane.div_floor(4), lane.modulo(4) * 2 + element.modulo(2)]
}

/// The row and the term of an element of the left tile.
pub fn left(lane: &Index, element: &Index) -> [Index; 2] {
    let [row, term] = within(lane, element);
    [row + element.div_floor(2).modulo(2) * SIDE, term + element.div_floor(4) * SIDE]
}

/// The column and the term of an element of the right tile.
pub fn right(lane: &Index, element: &Index) -> [Index; 2] {
    let [column, term] = within(lane, element);
    [column, term + element.div_floor(2) * SIDE]
}

/// The row and the column of an element of the sum.
pub fn sum(lane: &Index, element: &Index) -> [Index; 2] {
    let [row, column] = within(lane, element);
    [row + element.div_floor(2) * SIDE, column]
}
