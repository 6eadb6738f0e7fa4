//! The storage of each array, and how its subscripts become an offset.

use std::collections::BTreeMap;

use rhocast_algebra::dnf::{ArrayId, Read, Role};
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::{Access, BufferId, Space};

use super::build::Builder;
use super::work::{Piece, Work, restrict};
use crate::graph::{Graph, Node, with_acc};

/// The elements of an array that a buffer holds.
#[derive(Clone)]
pub struct Storage {
    pub buffer: BufferId,
    pub strides: Vec<i64>,
    /// The offset at which the element with all subscripts 0 would lie.
    pub base: Index,
}

/// The storage of each array.
#[derive(Clone)]
pub struct StorageMap(BTreeMap<ArrayId, Storage>);

impl StorageMap {
    /// Those of the caller's arrays, which become the first buffers.
    pub fn of_arguments(b: &mut Builder, graph: &Graph) -> StorageMap {
        let given =
            (0..).map(ArrayId).zip(&graph.arrays).filter(|(_, a)| a.role != Role::Temporary);
        let storage = |(id, array): (ArrayId, &rhocast_algebra::dnf::Array)| {
            let space = Space::Argument { written: array.role != Role::Input };
            let buffer = b.add_buffer(&array.name, array.dtype, array.elements(), space);
            (id, Storage { buffer, strides: vec![1], base: 0.into() })
        };
        StorageMap(given.map(storage).collect())
    }

    pub fn set(&mut self, array: ArrayId, storage: Storage) {
        self.0.insert(array, storage);
    }

    pub fn buffer(&self, array: ArrayId) -> BufferId {
        self.0[&array].buffer
    }

    pub fn access(&self, b: &Builder, read: &Read) -> Access {
        let Storage { buffer, strides, base } = &self.0[&read.array];
        let terms = read.subscripts.iter().zip(strides).map(|(at, stride)| at.clone() * *stride);
        Access {
            buffer: *buffer,
            offset: terms.fold(base.clone(), |sum, term| sum + term).simplify(&b.vars),
        }
    }

    /// The same, if the array is stored at all.
    pub fn find(&self, b: &Builder, read: &Read) -> Option<Access> {
        self.0.contains_key(&read.array).then(|| self.access(b, read))
    }

    /// `expr` over flat buffers.
    pub fn flat(&self, b: &Builder, expr: &Expr<Read>) -> Expr<Access> {
        expr.map_reads(&mut |read| Expr::Read(self.access(b, read)))
    }

    /// The part of a stage that lies in these pieces of its axes, over flat buffers.
    pub fn work(&self, b: &Builder, graph: &Graph, node: &Node, pieces: &[Piece]) -> Work {
        let mut node = node.clone();
        let valid = restrict(&mut node, pieces, &b.vars);
        Work {
            name: graph.name_of(&node),
            node: node.map_reads(&|read| self.access(b, read)),
            valid,
        }
    }

    /// The value of a stage whose fold gave `sum`, where some arrays are `held` in registers.
    pub fn finished(
        &self,
        b: &Builder,
        node: &Node,
        sum: &Access,
        held: &[(Option<ArrayId>, &Access)],
    ) -> Expr<Access> {
        let value = node.value.map_reads(&mut |from| {
            let own = held.iter().find(|(array, _)| *array == Some(from.array));
            Expr::Read(own.map_or_else(|| self.access(b, from), |(_, at)| (*at).clone()))
        });
        with_acc(&value, &Expr::Read(sum.clone()))
    }
}

/// The strides of a temporary whose dimensions have these extents, and its length. It is row-major,
/// but for a dimension that a reader's strands run along, which comes last.
pub fn layout(graph: &Graph, node: &Node, extents: &[i64]) -> (Vec<i64>, i64) {
    let stranded = graph.nodes.iter().find_map(|reader| {
        let along: Var = reader.stranded_axis()?;
        let own = reader.inner().reads().into_iter().find(|read| read.array == node.out.array)?;
        own.subscripts.iter().rposition(|subscript| subscript.uses(along))
    });
    let (mut strides, mut len) = (vec![0; extents.len()], 1i64);
    for d in stranded.into_iter().chain((0..extents.len()).rev().filter(|d| Some(*d) != stranded)) {
        strides[d] = len;
        len = len.saturating_mul(extents[d]);
    }
    (strides, len)
}
