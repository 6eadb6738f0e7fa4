//! A graph's stages while tuples are formed. A network forms one in every layer, so each query and each
//! edit takes time only for the stages near it, and a failed attempt is undone from a log.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::ArrayId;

use super::tuples::Tuple;
use crate::graph::{Graph, Node, Nodes};

/// A stage's rank in the order of execution: a position in the graph, and then a rank among the stages
/// that were inserted before the one at that position, which comes last.
pub type Place = (usize, u32);

#[derive(Default)]
pub struct Stages {
    /// By the array that each defines.
    nodes: BTreeMap<ArrayId, (Place, Node)>,
    /// For each array, the stages that read it.
    readers: BTreeMap<ArrayId, BTreeMap<Place, ArrayId>>,
    /// The arrays that may have no reader.
    suspects: BTreeSet<ArrayId>,
    /// What each edit has replaced.
    log: Vec<(ArrayId, Option<(Place, Node)>)>,
    /// For each array of a sealed tuple, all the arrays of that tuple.
    sealed: BTreeMap<ArrayId, Vec<ArrayId>>,
    /// No stage after this one is in a sealed tuple, or overwrites what an earlier stage reads.
    horizon: Place,
}

impl Stages {
    /// Takes the nodes out of a graph, until [`Stages::into_nodes`] gives them back.
    pub fn take(graph: &mut Graph) -> Stages {
        let mut stages = Stages::default();
        for (at, node) in std::mem::take(&mut graph.nodes).into_iter().enumerate() {
            let (array, place) = (node.out.array, (at, u32::MAX));
            if stages.readers.contains_key(&array) {
                stages.horizon = place;
            }
            stages.put(array, Some((place, node)));
        }
        stages
    }

    pub fn into_nodes(self) -> Nodes {
        let mut all = Vec::from_iter(self.nodes.into_values());
        all.sort_by_key(|(place, _)| *place);
        all.into_iter().map(|(_, node)| node).collect()
    }

    pub fn node_of(&self, array: ArrayId) -> Option<&Node> {
        self.nodes.get(&array).map(|(_, node)| node)
    }

    fn place_of(&self, array: ArrayId) -> Option<Place> {
        self.nodes.get(&array).map(|(place, _)| *place)
    }

    /// The stages that read an array, in order, each by its place and the array that it defines.
    pub fn readers(&self, array: ArrayId) -> impl Iterator<Item = (Place, ArrayId)> {
        self.readers.get(&array).into_iter().flatten().map(|(place, reader)| (*place, *reader))
    }

    /// The arrays that are computed from some, and those themselves. Those of a tuple, sealed or `open`, are
    /// computed together. The answer is complete for all that the stages up to that of `until` read.
    pub fn dependents(
        &self,
        sources: impl IntoIterator<Item = ArrayId>,
        open: &[Tuple],
        until: ArrayId,
    ) -> BTreeSet<ArrayId> {
        let places = open.iter().flat_map(Tuple::arrays).chain([until]);
        let horizon = places.filter_map(|array| self.place_of(array)).fold(self.horizon, Ord::max);
        let mut known = BTreeSet::from_iter(sources);
        let mut pending = Vec::from_iter(known.iter().copied());
        while let Some(array) = pending.pop() {
            for (_, reader) in self.readers(array).take_while(|(place, _)| *place <= horizon) {
                let sealed = self.sealed.get(&reader).into_iter().flatten().copied();
                let open = open.iter().filter(|it| it.has(reader)).flat_map(Tuple::arrays);
                pending.extend(sealed.chain(open).chain([reader]).filter(|it| known.insert(*it)));
            }
        }
        known
    }

    /// Puts a node in the place of the one that defines the same array.
    pub fn redefine(&mut self, new: Node) {
        if let Some(place) = self.place_of(new.out.array) {
            self.edit(new.out.array, Some((place, new)));
        }
    }

    /// Adds the node of the newest array just before that of `reader`, which must be one of the graph's own.
    pub fn insert_before(&mut self, reader: ArrayId, new: Node) -> Option<()> {
        let place = (self.place_of(reader)?.0, new.out.array.0);
        self.edit(new.out.array, Some((place, new)));
        Some(())
    }

    /// Removes the temporaries that nothing reads, and returns them.
    pub fn drop_dead(&mut self, graph: &Graph) -> Vec<ArrayId> {
        let mut dropped = Vec::new();
        while let Some(array) = self.suspects.pop_last() {
            if self.nodes.contains_key(&array)
                && graph.is_temporary(array)
                && self.readers(array).next().is_none()
            {
                self.edit(array, None);
                dropped.push(array);
            }
        }
        dropped
    }

    /// Records a tuple that takes no more stages.
    pub fn seal(&mut self, tuple: &Tuple) {
        for array in tuple.arrays() {
            self.horizon = self.horizon.max(self.place_of(array).unwrap_or_default());
            self.sealed.insert(array, tuple.arrays().collect());
        }
    }

    pub fn is_sealed(&self, array: ArrayId) -> bool {
        self.sealed.contains_key(&array)
    }

    /// A mark to give to [`Stages::undo`].
    pub fn mark(&self) -> usize {
        self.log.len()
    }

    /// Takes back the edits since a mark.
    pub fn undo(&mut self, mark: usize) {
        for (array, old) in self.log.split_off(mark).into_iter().rev() {
            self.put(array, old);
        }
    }

    fn edit(&mut self, array: ArrayId, new: Option<(Place, Node)>) {
        let old = self.put(array, new);
        self.log.push((array, old));
    }

    /// Sets or removes the stage of an array, and returns the old one.
    fn put(&mut self, array: ArrayId, new: Option<(Place, Node)>) -> Option<(Place, Node)> {
        let old = self.nodes.remove(&array);
        if let Some((place, node)) = &old {
            for read in node.reads() {
                self.readers.entry(read.array).or_default().remove(place);
                self.suspects.insert(read.array);
            }
        }
        if let Some((place, node)) = new {
            for read in node.reads() {
                self.readers.entry(read.array).or_default().insert(place, array);
            }
            self.suspects.insert(array);
            self.nodes.insert(array, (place, node));
        }
        old
    }
}
