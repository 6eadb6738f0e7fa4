//! A stage over flat buffers, or the part of one that a block has.

use rhocast_algebra::expr::Located;
use rhocast_algebra::index::{Side, by_pairs, unravel};
use rhocast_algebra::{Index, Var, Vars};
use rhocast_onf::tiled::{Access, Stmt};

use super::build::Builder;
use super::tables::Control;
use crate::graph::Node;
use crate::target::ceil_div;

#[derive(Clone)]
pub struct Work {
    pub name: String,
    pub node: Node<Access>,
    /// An element exists only where none of these is negative. No other may be read or written.
    pub valid: Vec<Index>,
    /// The required region. Nothing reads an element at which one of these is negative.
    pub region: Vec<Index>,
}

/// The values of an axis that a block has: `origin + local`.
#[derive(Clone)]
pub struct Piece {
    pub axis: Var,
    pub origin: Index,
    pub local: Var,
}

impl Piece {
    /// What stands for the axis.
    pub fn value(&self) -> Index {
        self.origin.clone() + self.local
    }

    /// Not negative where the axis has this value.
    pub fn exists(&self, vars: &Vars) -> Index {
        -self.value() + vars[self.axis].max
    }
}

impl Work {
    /// The same with each of these variables replaced.
    pub fn with(&self, values: &[(Var, Index)], vars: &Vars) -> Work {
        let (value, mut work) = (by_pairs(values), self.clone());
        work.node.substitute(&value, vars);
        work.valid
            .iter_mut()
            .chain(&mut work.region)
            .for_each(|it| *it = it.substitute(&value).simplify(vars));
        work
    }

    /// The part that lies in these pieces of its axes.
    pub fn within(&self, pieces: &[Piece], vars: &Vars) -> Work {
        let mut work =
            self.with(&Vec::from_iter(pieces.iter().map(|it| (it.axis, it.value()))), vars);
        let local =
            |axis: &Var| pieces.iter().find(|it| it.axis == *axis).map_or(*axis, |it| it.local);
        work.node.axes =
            self.node.axes.iter().map(local).filter(|axis| vars.extent(*axis) > 1).collect();
        work.valid.extend(pieces.iter().map(|piece| piece.exists(vars).simplify(vars)));
        work.valid.retain(|condition| condition.range(vars).0 < 0);
        work
    }

    /// Conditions that hold if some element along these lanes exists and is needed.
    pub fn is_wanted(&self, lanes: &[Var], vars: &Vars) -> Vec<Index> {
        let parts = self.valid.iter().chain(&self.region).flat_map(Index::affine_parts);
        parts.map(|condition| over(&condition, Side::High, lanes, vars)).collect()
    }
}

/// A bound on `index` over all values of some lanes.
pub fn over(index: &Index, side: Side, lanes: &[Var], vars: &Vars) -> Index {
    let bound =
        |index: Index, lane: &Var| index.bound(side, *lane, &0.into(), &vars[*lane].max.into());
    lanes.iter().fold(index.clone(), bound).simplify(vars)
}

/// Whether a read moves along one of these axes.
pub fn moves<R: Located>(read: &R, axes: &[Var]) -> bool {
    read.indices().iter().any(|index| axes.iter().any(|axis| index.uses(*axis)))
}

impl Builder<'_> {
    /// How many pieces of each size its axis has.
    pub fn piece_counts(&self, sizes: &[(Var, i64)]) -> Vec<i64> {
        sizes.iter().map(|(axis, size)| ceil_div(self.extent(*axis), *size)).collect()
    }

    /// The pieces with these sizes that have this number, with the last axis counted fastest.
    pub fn pieces(
        &mut self,
        body: &mut Vec<Stmt>,
        sizes: &[(Var, i64)],
        number: &Index,
    ) -> Vec<Piece> {
        let counts = self.piece_counts(sizes);
        let piece = |((&(axis, size), number), count): ((&(Var, i64), Index), &i64)| {
            let (name, mut number) = (self.name(axis), number.simplify(&self.vars));
            if number.as_constant().is_none() {
                let var = self
                    .counter(if size == 1 { name.clone() } else { format!("{name}_tile") }, *count);
                body.extend((*count > 1).then(|| Self::define(var, number)));
                number = Index::from(var).simplify(&self.vars);
            }
            Piece { axis, origin: number * size, local: self.counter(name, size) }
        };
        sizes.iter().zip(unravel(number, &counts)).zip(&counts).map(piece).collect()
    }
}
