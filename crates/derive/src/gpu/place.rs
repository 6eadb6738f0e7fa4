//! The storage of each array, and how its subscripts become an offset.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::{ArrayId, Read};
use rhocast_algebra::expr::IntOp;
use rhocast_algebra::{DType, Expr, Index};
use rhocast_onf::tiled::{Access, BufferId, Launch, Layout, Space, Statement, Stmt};

use super::build::{Builder, is_zero};
use super::tables::{Tables, power_above, read};
use super::work::Work;
use crate::arena::Arena;
use crate::graph::{Graph, Node};
use crate::target::round_up;

/// Scratch in the device's memory starts at a multiple of this, which is a line of any cache.
const GLOBAL_ALIGN: i64 = 256;
/// The space of such scratch until it has its offset.
pub const UNPLACED: Space = Space::Global { offset: 0 };

/// The elements of an array that a buffer holds.
#[derive(Clone)]
pub struct Storage {
    pub buffer: BufferId,
    pub strides: Vec<i64>,
    /// The offset at which the element with all subscripts 0 would lie.
    pub base: Index,
}

/// A graph, and the storage of its arrays.
pub struct Stored<'g> {
    pub graph: &'g Graph,
    pub storage: BTreeMap<ArrayId, Storage>,
    /// For each array that a fold with strands reads, the dimension along which the first such fold runs.
    stranded: BTreeMap<ArrayId, usize>,
}

impl<'g> Stored<'g> {
    /// Arrays with a fixed layout have these `buffers`, and each temporary is stored whole, once for each block
    /// if a block has all the work.
    pub fn new(
        b: &mut Builder,
        graph: &'g Graph,
        buffers: &BTreeMap<ArrayId, BufferId>,
    ) -> Stored<'g> {
        let flat = |(array, buffer): (&ArrayId, &BufferId)| {
            (*array, Storage { buffer: *buffer, strides: vec![1], base: 0.into() })
        };
        let mut it = Stored {
            graph,
            storage: buffers.iter().map(flat).collect(),
            stranded: stranded_dimensions(graph),
        };
        for node in graph.nodes.iter().filter(|node| graph.is_temporary(node.out.array)) {
            it.keep(b, node, &graph.vars.extents(&node.axes), None);
        }
        it
    }

    /// Gives a temporary storage for these extents: at an offset in shared memory, or else in the block's scratch.
    /// It is row-major, but for a dimension that a reader's strands run along, which comes last.
    pub fn keep(
        &mut self,
        b: &mut Builder,
        node: &Node,
        extents: &[i64],
        shared: Option<i64>,
    ) -> &mut Storage {
        let stranded = self.stranded.get(&node.out.array).copied();
        let (mut strides, mut len) = (vec![0; extents.len()], 1i64);
        for at in
            stranded.into_iter().chain((0..extents.len()).rev().filter(|at| Some(*at) != stranded))
        {
            (strides[at], len) = (len, len.saturating_mul(extents[at]));
        }
        let (array, (block, blocks)) = (self.graph.array(node.out.array), b.block());
        let (buffer, base) = match shared {
            Some(offset) => {
                (b.add_buffer(&array.name, array.dtype, len, Space::Shared { offset }), 0.into())
            }
            None if blocks == 1 => {
                (b.add_buffer(&array.name, array.dtype, len, UNPLACED), 0.into())
            }
            None => {
                let len = round_up(len, (GLOBAL_ALIGN / array.dtype.bytes()).min(power_above(len)));
                let buffer =
                    b.add_buffer(&array.name, array.dtype, len.saturating_mul(blocks), UNPLACED);
                b.parts.insert(buffer, len);
                (buffer, block * len)
            }
        };
        self.storage.remove(&node.out.array);
        self.storage.entry(node.out.array).or_insert(Storage { buffer, strides, base })
    }

    fn access(&self, b: &Builder, read: &Read) -> Access {
        let Storage { buffer, strides, base } = &self.storage[&read.array];
        let terms = read.subscripts.iter().zip(strides).map(|(at, stride)| at.clone() * *stride);
        Access {
            buffer: *buffer,
            offset: terms.fold(base.clone(), |sum, term| sum + term).simplify(&b.vars),
        }
    }

    /// A stage over flat buffers. Those hold the bytes of an `i4` array.
    pub fn work(&self, b: &Builder, node: &Node) -> Work {
        let (graph, mut flat) = (self.graph, node.map_reads(&|read| self.access(b, read)));
        let arrays = BTreeSet::from_iter(node.reads().into_iter().map(|it| it.array));
        for halved in arrays.into_iter().filter(|it| graph.array(*it).dtype == DType::I4) {
            let nibble = |from: &Access| {
                let [byte, half] = [from.offset.div_floor(2), from.offset.modulo(2)]
                    .map(|it| it.simplify(&b.vars));
                let byte = read(&Access { offset: byte, ..*from });
                Expr::int(DType::I32, IntOp::Nibble, byte, Expr::Int(DType::I32, half))
            };
            let own = self.storage[&halved].buffer;
            flat.exprs_mut().for_each(|expr| {
                *expr = expr.map_reads(&mut |from| {
                    if from.buffer == own { nibble(from) } else { read(from) }
                })
            });
        }
        let valid =
            node.axes.iter().filter_map(|axis| Some(graph.lengths.get(axis)?.clone() - 1 - *axis));
        Work {
            name: graph.name_of(node),
            node: flat,
            valid: valid.collect(),
            region: graph.region_of(node).to_vec(),
        }
    }
}

fn stranded_dimensions(graph: &Graph) -> BTreeMap<ArrayId, usize> {
    let mut dimensions = BTreeMap::new();
    for reader in graph.nodes.iter() {
        let Some(along) = reader.stranded_axis() else { continue };
        let mut seen = BTreeSet::new();
        for first in reader.inner().reads().into_iter().filter(|read| seen.insert(read.array)) {
            if let Some(at) = first.subscripts.iter().rposition(|it| it.uses(along)) {
                dimensions.entry(first.array).or_insert(at);
            }
        }
    }
    dimensions
}

impl Tables {
    /// Gives the scratch its types and its offsets. The first `fixed` buffers last for the whole call, and the others
    /// from the first launch that touches them to the last. One that only fills the panels of a matrix unit is
    /// stored as those are, since rounding it twice changes nothing.
    pub fn place_scratch(&mut self, launches: &[Launch], fixed: usize) {
        let (mut times, mut types) = (BTreeMap::new(), BTreeMap::new());
        for (time, launch) in launches.iter().enumerate() {
            launch
                .buffers()
                .into_iter()
                .for_each(|id| times.entry(id).or_insert((time, time)).1 = time);
            self.types_read(&launch.body, false, &mut types);
        }
        let mut arena = Arena::default();
        for (id, buffer) in
            (0..).map(BufferId).zip(&mut self.buffers).filter(|(_, it)| it.space == UNPLACED)
        {
            let is_fixed = (id.0 as usize) < fixed;
            if let Some(dtype) = types.get(&id).filter(|it: &&DType| !is_fixed && it.bytes() == 2) {
                buffer.dtype = *dtype;
            }
            let time = if is_fixed { Some((0, usize::MAX)) } else { times.get(&id).copied() };
            buffer.space = time.map_or(Space::Register, |time| Space::Global {
                offset: arena.take(buffer.bytes(), GLOBAL_ALIGN, time),
            });
        }
    }

    /// Notes the finest type in which some statements need each buffer. What is rare may take it as it is.
    fn types_read(&self, body: &[Stmt], is_matrix: bool, types: &mut BTreeMap<BufferId, DType>) {
        for stmt in body {
            let values: Vec<(&Expr<Access>, Option<DType>)> = match stmt {
                Stmt::IfNan { .. } => continue,
                Stmt::Set { value, .. } => vec![(value, None)],
                Stmt::Pipeline { panels, .. } => panels
                    .iter()
                    .map(|it| (&it.value, is_matrix.then(|| self.buffer(&it.at).dtype)))
                    .collect(),
                _ => Vec::new(),
            };
            for (value, panel) in values {
                let bare = match value {
                    Expr::Guard(_, x) if is_zero(&x[1]) => &x[0],
                    whole => whole,
                };
                for from in value.reads() {
                    let dtype =
                        panel.filter(|_| matches!(bare, Expr::Read(_))).unwrap_or(DType::F64);
                    types
                        .entry(from.buffer)
                        .and_modify(|known| *known = dtype.max(*known))
                        .or_insert(dtype);
                }
            }
            let is_matrix =
                is_matrix || matches!(stmt, Stmt::Tile { layout: Layout::Matrix(_), .. });
            stmt.bodies().into_iter().for_each(|inner| self.types_read(inner, is_matrix, types));
        }
    }
}
