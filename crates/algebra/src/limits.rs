//! What the front end refuses. Within these limits every pass over a kernel takes time in proportion
//! to its text, and recurses no deeper than a 2 MB stack allows.

/// Bytes of source text.
pub const SOURCE_BYTES: usize = 4 << 20;
/// Characters in a name.
pub const NAME_LENGTH: usize = 128;
/// Statements in a kernel, with those of its calls and of its unrolled loops written out.
pub const STATEMENTS: usize = 10_000;
/// Loops inside one another, through calls too.
pub const LOOPS: usize = 16;
/// Calls inside one another.
pub const CALLS: usize = 16;
/// Arguments and results of a kernel together, and operands of an einsum.
pub const PARAMETERS: usize = 256;
/// Levels of brackets, signs and `else`s inside one another.
pub const NESTING: usize = 200;
/// Operations of one expression that each wait for the last, as in `a + b + c + …`.
pub const CHAIN: usize = 512;
/// Operations and operands in a kernel.
pub const NODES: usize = 200_000;
/// Dimensions of an array, and indices in scope at once. NumPy has the same limit.
pub const RANK: usize = 64;
/// Indices, divisions, remainders, minima and maxima in one integer expression.
pub const INDEX_ATOMS: usize = 128;
/// The magnitude of an integer expression. Half of `i64`, so that two can be subtracted.
pub const INDEX_MAGNITUDE: i64 = 1 << 62;

/// Runs a level of a recursion whose frames are large, on a new stack if this one is nearly used up.
pub(crate) fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(1 << 20, 8 << 20, level)
}
