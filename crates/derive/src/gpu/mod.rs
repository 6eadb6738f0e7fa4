//! The derivation for a machine whose cores run blocks of threads.
//!
//! It gives statements over tiles, which [`threads`] then lowers. A [`program`] is cut into segments as for a CPU.
//! The stages of a [`segment`] are rewritten by the CPU's rules, by [`packing`] and into [`tuples`], and grouped
//! by [`rows`]. Each group is one launch. A tuple with products is a [`pass`], and any other stage takes the first
//! schedule that suits it: [`matrix`], [`outer`] or [`stream`] if it has a fold, and [`elementwise`] if it has none.

mod access;
mod build;
mod elementwise;
mod matrix;
mod occupancy;
mod outer;
mod packing;
mod pass;
mod place;
mod program;
mod rows;
mod runs;
mod segment;
mod sides;
mod stages;
mod stream;
mod tables;
mod terms;
mod threads;
mod tuples;
mod work;

use rhocast_algebra::relax::operand_type;
use rhocast_algebra::{DType, Dnf, Expr};
use rhocast_machine::{GpuShape, MatrixUnit};
use rhocast_onf::grid::Grid;
use rhocast_onf::tiled::Tiled;

use crate::target::operations;
use crate::{Error, Pins, Realization, Reason};
use build::Builder;
use tables::Tables;

/// What to derive for a GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuOptions {
    /// Which form of the kernel. The scalar one has a thread for each result, and no order of loops.
    pub realization: Realization,
    /// Whether numerics are relaxed, so that matrix units may be used.
    pub relaxed: bool,
    /// Numbers in place of the rules'.
    pub pins: Pins,
    /// The size of the tiles, if a compiler such as Triton's places the threads. The code then names no shared
    /// memory but whole panels, and has no pipeline. Every size gives the same launches and the same scratch.
    pub compiler: Option<TileScale>,
}

/// The size of the tiles, beside that which the rules give. The others are for an autotuner to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TileScale {
    /// Half the elements.
    Half,
    /// The rules' own.
    Derived,
    /// Twice the elements.
    Double,
}

/// The ONF for a GPU at both its levels, and why it is as it is.
#[derive(Clone, Debug)]
pub struct GpuDerivation {
    /// The launches, over tiles.
    pub tiled: Tiled,
    /// The same as threads run them. If a compiler places those, this is what it is taken to do.
    pub grid: Grid,
    /// The decisions, in the order that they were made.
    pub reasons: Vec<Reason>,
}

/// What the realization allows.
#[derive(Clone, Copy)]
struct Freedom {
    /// Whether a thread may have several elements, and work with other threads.
    derived: bool,
    /// Whether register packs have one row.
    single_row: bool,
    /// The type of a matrix unit's factors, if one may be used.
    matrix: Option<DType>,
    /// The compute type, if products of tiles may take factors of that.
    full: Option<DType>,
    unit: MatrixUnit,
    compiler: Option<TileScale>,
    pins: Pins,
}

/// Derives the launches of `dnf` for `shape`. Outside products of tiles, they give the DNF's bits.
pub fn derive_for_gpu(
    dnf: &Dnf,
    shape: &GpuShape,
    options: &GpuOptions,
) -> Result<GpuDerivation, Error> {
    let GpuOptions { realization, relaxed, pins, compiler } = options.clone();
    match &realization {
        Realization::Scalar { order } if !order.is_empty() => return Err(Error::NoLoops),
        Realization::SingleRow if compiler.is_some() => return Err(Error::NoPacks),
        _ => pins.check_on_gpu(shape)?,
    }
    let (is_free, unit) = (relaxed && realization == Realization::Derived, shape.features.matrix);
    let freedom = Freedom {
        derived: !matches!(realization, Realization::Scalar { .. }),
        single_row: realization == Realization::SingleRow,
        matrix: operand_type(dnf)
            .filter(|dtype| is_free && unit.is_some_and(|it| it.has_bf16 || *dtype == DType::F16)),
        full: Some(dnf.compute)
            .filter(|dtype| is_free && compiler.is_some() && *dtype == DType::F32),
        unit: unit.unwrap_or(MatrixUnit::ALL[0]),
        compiler,
        pins,
    };
    let (vars, buffers, reasons, parts, draft) = Default::default();
    let tables = Tables { compute: dnf.compute, vars, buffers };
    let (tiled, reasons) = program::derive(
        dnf,
        Builder { tables, shape, freedom, reasons, factors: None, shared_from: 0, parts, draft },
    );
    pins.check_taken(&reasons)?;
    Ok(GpuDerivation { grid: threads::lower(&tiled, shape), tiled, reasons })
}

impl Freedom {
    /// The type in which products of tiles may take these factors. `given` is the type of a caller's array. One
    /// of more than 16 bits is never rounded as it stands.
    fn factor_type<R>(
        &self,
        factors: &[Expr<R>],
        given: impl Fn(&R) -> Option<DType>,
    ) -> Option<DType> {
        let is_wide =
            |read: &R| given(read).is_some_and(|dtype| dtype.is_float() && dtype.bytes() > 2);
        let is_kept =
            |factor: &Expr<R>| operations(factor) == 0 && factor.reads().into_iter().any(is_wide);
        self.matrix.filter(|_| !factors.iter().any(is_kept)).or(self.full)
    }
}
