//! The machine's shape in the units that the rules use, and what an expression costs on it.

use rhocast_algebra::expr::{Binary, IntOp, Unary};
use rhocast_algebra::index::gcd;
use rhocast_algebra::math::Function;
use rhocast_algebra::{DType, Expr};
use rhocast_machine::{Cache, Shape};

use crate::plan::costs::Costs;
use crate::{Options, Pins, Realization};

/// Vector operations that a division or a square root is worth.
const DIVIDE_OPS: i64 = 8;
/// Vector operations that `exp` and its kin are worth.
const FUNCTION_OPS: i64 = 16;
/// The same for `pow`, which is a `log` and an `exp` in twice the precision.
const POWER_OPS: i64 = 6 * FUNCTION_OPS;

/// By this factor a thread costs more in one step of a program.
const HANDOVER: i64 = 16;

/// The shape, with lengths in elements of the compute type.
pub(crate) struct Target<'a> {
    pub shape: &'a Shape,
    pub costs: Costs,
    pub compute: DType,
    /// Bytes in an element.
    pub element: i64,
    /// Elements in a vector.
    pub lanes: i64,
    /// Elements in a cache line.
    pub line: i64,
    /// Elements in a page.
    pub page: i64,
    /// Elements in the first cache.
    pub l1: i64,
    /// Elements in the second cache, or in the only one.
    pub l2: i64,
    /// Elements in the last cache.
    pub last: i64,
    /// The most workers to use.
    pub threads: i64,
    /// Whether register packs have one row.
    pub single_row: bool,
    pub pins: Pins,
    /// Whether the stages are a segment of a program, which may touch little of its arrays.
    pub is_segment: bool,
    /// Whether the loops around them keep what they touch in the caches.
    pub is_resident: bool,
}

impl<'a> Target<'a> {
    pub fn new(shape: &'a Shape, compute: DType, options: &Options, pins: Pins) -> Self {
        let element = compute.bytes();
        let elements = |bytes: i64| (bytes / element).max(1);
        let level = |at: usize| shape.caches[at.min(shape.caches.len() - 1)];
        Target {
            shape,
            costs: Costs::of(shape),
            compute,
            element,
            lanes: elements(shape.vector_bytes),
            line: elements(level(0).line),
            page: elements(shape.page_bytes),
            l1: elements(level(0).size),
            l2: elements(level(1).size),
            last: elements(level(usize::MAX).size),
            threads: pins.threads.unwrap_or(options.threads).max(1),
            is_segment: false,
            is_resident: false,
            pins,
            single_row: options.realization == Realization::SingleRow,
        }
    }

    /// A thread costs the cycles of refilling L1 at four bytes a cycle, and each must have that much work.
    pub fn workers_for(&self, cycles: f64) -> i64 {
        // The steps of a program also hand their results from core to core.
        let cost = self.first_cache().size / 4 * if self.is_segment { HANDOVER } else { 1 };
        let repaid = (cycles / cost as f64) as i64;
        self.pins.threads.unwrap_or(repaid.clamp(1, self.threads))
    }

    /// The independent accumulators that keep every FMA port busy.
    pub fn chains(&self) -> i64 {
        self.shape.fma_latency * self.shape.fma_ports
    }

    /// Whether masks take none of the vector registers. Instruction sets with such wide vectors give
    /// them registers of their own.
    pub fn has_mask_registers(&self) -> bool {
        self.shape.vector_bytes >= 64
    }

    pub fn first_cache(&self) -> Cache {
        self.shape.caches[0]
    }

    /// How many rows, `stride` elements apart, can each have a line in the first cache at once.
    pub fn rows_without_conflict(&self, stride: i64) -> i64 {
        let ways = self.first_cache().ways;
        let period = (self.l1 / ways).max(1);
        ways * (period / gcd(stride.abs(), period).max(self.line)).max(1)
    }

    /// The last cache's field and its value, for people.
    pub fn last_cache(&self) -> String {
        format!("cache.L{}.size, {}", self.shape.caches.len(), self.show(self.last))
    }

    /// A number of elements as bytes, for people.
    pub fn show(&self, elements: i64) -> String {
        crate::reason::bytes(elements.saturating_mul(self.element))
    }
}

/// The vector operations that one evaluation takes, without its reads.
pub(crate) fn operations<R>(expr: &Expr<R>) -> i64 {
    let own = match expr {
        Expr::Const(_) | Expr::Read(_) | Expr::Acc | Expr::Guard(..) => 0,
        Expr::Int(_, index) => index.as_constant().is_none().into(),
        Expr::Binary(Binary::Int(_, IntOp::Div | IntOp::Mod), _) => 4 * FUNCTION_OPS,
        Expr::Unary(Unary::Math(Function::Floor), _) => 1,
        Expr::Unary(Unary::Math(Function::Single), _) => FUNCTION_OPS / 2,
        Expr::Binary(Binary::Math(Function::Pow), _) => POWER_OPS,
        Expr::Unary(Unary::Math(_), _) | Expr::Binary(Binary::Math(_), _) => FUNCTION_OPS,
        Expr::Unary(Unary::Sqrt, _) | Expr::Binary(Binary::Div, _) => DIVIDE_OPS,
        Expr::Select(..) | Expr::Binary(Binary::Max | Binary::Min, _) => 2,
        _ => 1,
    };
    own + expr.operands().iter().map(operations).sum::<i64>()
}

/// Whether an evaluation costs much more than storing its value and reading it back.
pub(crate) fn is_heavy<R>(expr: &Expr<R>) -> bool {
    operations(expr) >= DIVIDE_OPS
}

pub(crate) fn has_function<R>(expr: &Expr<R>) -> bool {
    expr.any(&|node| {
        matches!(node, Expr::Unary(Unary::Math(_), _) | Expr::Binary(Binary::Math(_), _))
    })
}

/// ⌈a / b⌉ for positive numbers.
pub(crate) fn ceil_div(a: i64, b: i64) -> i64 {
    (a - 1) / b + 1
}

/// The least multiple of `unit` that is not below `a`.
pub(crate) fn round_up(a: i64, unit: i64) -> i64 {
    ceil_div(a, unit).saturating_mul(unit)
}
