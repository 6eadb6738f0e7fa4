//! A fold in blocks of terms, and the panels in which a block of threads keeps its operands.
//!
//! Panels are padded, or swizzled by the lowering, so that the threads that read them use different banks.
//! Conflicts remain where 16-bit arrays are transposed, and where a panel's rows are under 128 bytes.

use rhocast_algebra::dnf::FoldAxis;
use rhocast_algebra::index::{Side, by_position, product, unravel};
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_onf::grid::VECTOR_BYTES;
use rhocast_onf::tiled::{Access, Panel, Stmt};

use super::build::Builder;
use super::tables::Control;
use super::work::over;

/// The elements of a panel that a thread holds in registers while it computes.
pub const HELD_ELEMENTS: i64 = 16;
/// The 16-bit elements in a vector, and in a line that spans all the banks.
pub const VECTOR_HALVES: i64 = VECTOR_BYTES / 2;
pub const LINE_HALVES: i64 = 8 * VECTOR_HALVES;

/// The terms of a fold, counted through all its axes as one.
pub struct Terms {
    axes: Vec<FoldAxis>,
    /// The terms for each step of the outermost axis.
    inner: i64,
    /// Counts the terms of a block.
    pub within: Var,
    pub depth: i64,
    /// The half-open range of the terms that some result of the tile has.
    pub some: (Index, Index),
    /// That of the terms that all its results have.
    all: (Index, Index),
    /// Outside this one, operands are zero.
    loaded: (Index, Index),
}

/// The steps of an axis, if they are known.
fn steps(axis: &FoldAxis) -> Option<i64> {
    Some(axis.stop.as_constant()? - axis.start.as_constant()?)
}

/// The number of terms for each step of the outermost axis, if the other axes have constant bounds.
pub fn inner_terms(axes: &[FoldAxis]) -> Option<i64> {
    Some(product(axes[1..].iter().map(steps).collect::<Option<Vec<i64>>>()?))
}

/// The elements from one row of a matrix unit's panel to the next. A matrix is loaded as eight rows of 16
/// bytes, which an odd multiple of that spreads over all banks. Whole lines are swizzled instead.
pub fn matrix_pitch(columns: i64) -> i64 {
    columns + VECTOR_HALVES * i64::from(columns % LINE_HALVES > 0)
}

/// The most elements that such a panel takes, whichever of its sides has the rows.
pub fn matrix_elements(side: i64, depth: i64) -> i64 {
    (side * matrix_pitch(depth)).max(depth * matrix_pitch(side))
}

impl Terms {
    /// Those of a tile with these lanes.
    pub fn new(b: &mut Builder, axes: &[FoldAxis], lanes: &[Var], depth: i64) -> Terms {
        let (inner, FoldAxis { var, start, stop }) = (inner_terms(axes).unwrap_or(1), &axes[0]);
        let range = |side: Side| {
            let low = over(start, side, lanes, &b.vars).greater(b.vars[*var].min);
            let high = over(stop, side.opposite(), lanes, &b.vars).lesser(b.vars[*var].max + 1);
            ((low * inner).simplify(&b.vars), (high * inner).simplify(&b.vars))
        };
        let (some, all, name) = (range(Side::Low), range(Side::High), b.name(*var));
        Terms {
            axes: axes.to_vec(),
            inner,
            within: b.counter(name, depth),
            depth,
            loaded: some.clone(),
            some,
            all,
        }
    }

    /// Whether results of one tile have different terms.
    pub fn is_ragged(&self) -> bool {
        self.some != self.all
    }

    /// The half-open range of the blocks.
    pub fn blocks(&self) -> (Index, Index) {
        (self.some.0.div_floor(self.depth), self.some.1.div_ceil(self.depth))
    }

    /// The number of term `within` of a block.
    pub fn of(&self, block: &Index) -> Index {
        block.clone() * self.depth + self.within
    }

    /// The conditions for all results to have every term of a block.
    pub fn is_whole(&self, block: &Index) -> Vec<Index> {
        let first = block.clone() * self.depth;
        vec![first.clone() - &self.all.0, self.all.1.clone() - first - self.depth]
    }

    /// The same for results that skip the terms that they do not have, whose operands may then be anything.
    pub fn skipping(mut self, b: &Builder) -> Terms {
        let info = &b.vars[self.axes[0].var];
        if self.is_ragged() {
            self.loaded = ((info.min * self.inner).into(), ((info.max + 1) * self.inner).into());
        }
        self
    }

    /// The conditions for the result at hand to have it.
    pub fn has(&self, term: &Index) -> Vec<Index> {
        let FoldAxis { start, stop, .. } = self.axes[0].clone();
        let tests = [term.clone() - start * self.inner, stop * self.inner - term - 1];
        tests.iter().flat_map(Index::affine_parts).collect()
    }

    /// `expr` at a term.
    pub fn place(&self, b: &Builder, expr: &Expr<Access>, term: &Index) -> Expr<Access> {
        let mut values =
            unravel(term, &Vec::from_iter(self.axes.iter().map(|axis| steps(axis).unwrap_or(1))));
        let inner = values.iter_mut().zip(&self.axes).skip(1);
        inner.for_each(|(at, axis)| *at = at.clone() + &axis.start);
        expr.substitute(
            &by_position(&Vec::from_iter(self.axes.iter().map(|axis| axis.var)), &values),
            &b.vars,
        )
    }

    /// An operand at the terms of a block, with zeros where no result has them or `valid` does not hold.
    pub fn operand(
        &self,
        b: &Builder,
        value: &Expr<Access>,
        valid: Vec<Index>,
        block: &Index,
    ) -> Expr<Access> {
        let term = self.of(block);
        let value = if self.is_ragged() { b.kept_inside(value) } else { value.clone() };
        // No block has terms beyond an end that lies between two blocks.
        let (low, high) = &self.loaded;
        let ends = [(low, term.clone() - low), (high, high.clone() - &term - 1)];
        let open =
            ends.iter().filter(|(end, _)| end.modulo(self.depth).simplify(&b.vars) != 0.into());
        let all = valid.into_iter().chain(open.flat_map(|(_, test)| test.affine_parts()));
        b.or_zero(all.collect(), self.place(b, &value, &term))
    }
}

impl Builder<'_> {
    /// A panel of `value` along two axes, with room for so many stages.
    pub fn panel(
        &mut self,
        value: Expr<Access>,
        axes: [Var; 2],
        (dtype, pitch): (DType, i64),
        stages: i64,
    ) -> Panel {
        let lead = self.largest_read(&value, &axes).map_or("term", |from| &self.buffer(from).name);
        let buffer =
            self.shared(format!("{lead}_panel"), dtype, stages * self.extent(axes[0]) * pitch);
        let offset = (Index::from(axes[0]) * pitch + axes[1]).simplify(&self.vars);
        Panel { at: Access { buffer, offset }, axes, value }
    }

    /// The panel of a matrix unit's factor. It lies as its largest array does.
    pub fn matrix_panel(
        &mut self,
        value: Expr<Access>,
        [side, term]: [Var; 2],
        dtype: DType,
        stages: i64,
    ) -> Panel {
        let lead = self.largest_read(&value, &[side, term]);
        let axes = match lead.is_some_and(|from| self.stride_of(&from.offset, side) == 1) {
            true => [term, side],
            false => [side, term],
        };
        self.panel(value, axes, (dtype, matrix_pitch(self.extent(axes[1]))), stages)
    }

    /// A loop over `start..stop`, for each step of which `body` gives the panels and the statements.
    pub fn pipeline(
        &mut self,
        (start, stop): (Index, Index),
        stages: i64,
        body: impl FnOnce(&mut Self, &Index) -> (Vec<Panel>, Vec<Stmt>),
    ) -> Vec<Stmt> {
        let (start, stop) = (start.simplify(&self.vars), stop.simplify(&self.vars));
        let (least, most) = (start.range(&self.vars).0, stop.range(&self.vars).1 - 1);
        let var = self.vars.add("step", least, most);
        let (panels, body) = body(self, &Index::from(var).simplify(&self.vars));
        match panels.is_empty() {
            true => vec![Self::repeat(var, (start, stop), false, body)],
            false => vec![Stmt::Pipeline { var, start, stop, stages, panels, body }],
        }
    }
}
