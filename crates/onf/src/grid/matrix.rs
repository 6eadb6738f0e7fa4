//! A matrix unit: which element of a tile each register of each lane holds.
//!
//! These are the layouts of `mma.sync.aligned.row.col` and `ldmatrix` in NVIDIA's PTX manual. Every tile
//! is made of 8 × 8 matrices, counted down its rows first, and a lane holds two neighbours of each.

use rhocast_algebra::Index;
use rhocast_machine::MatrixUnit;

/// The lanes that share a matrix.
pub const LANES: i64 = 32;
/// The side of a matrix. In a [`super::Stmt::MatrixLoad`], lane `SIDE · m + r` names row `r` of matrix `m`.
pub const SIDE: i64 = 8;
/// The lanes that share a row of one.
pub const ROW_LANES: i64 = LANES / SIDE;

/// A lane's elements of the left tile, of the right tile and of the sum.
pub fn elements(MatrixUnit { lanes, rows, columns, depth, .. }: &MatrixUnit) -> [i64; 3] {
    [rows * depth, columns * depth, rows * columns].map(|all| all / lanes)
}

/// The row and the column of a lane's element in a tile of so many rows. The columns of both factors are
/// their terms. A load that transposes gives the lane the element at that column and row of its matrix.
pub fn place(rows: i64, lane: &Index, element: &Index) -> [Index; 2] {
    let (matrix, down) = (element.div_floor(2), rows / SIDE);
    [
        matrix.modulo(down) * SIDE + lane.div_floor(ROW_LANES),
        matrix.div_floor(down) * SIDE + lane.modulo(ROW_LANES) * 2 + element.modulo(2),
    ]
}
