//! A list of stages in which the stage that defines an array is found without a search.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use rhocast_algebra::dnf::ArrayId;

use super::Node;

/// No two nodes define the same array, and a node that is edited in place must keep its array.
#[derive(Clone, Default)]
pub(crate) struct Nodes {
    list: Vec<Node>,
    producers: BTreeMap<ArrayId, usize>,
}

impl Nodes {
    /// The position of the node that defines an array.
    pub fn producer(&self, array: ArrayId) -> Option<usize> {
        self.producers.get(&array).copied()
    }

    pub fn push(&mut self, node: Node) {
        self.producers.insert(node.out.array, self.list.len());
        self.list.push(node);
    }

    pub fn insert(&mut self, at: usize, node: Node) {
        let later = self.list.split_off(at);
        self.extend([node].into_iter().chain(later));
    }
}

impl Deref for Nodes {
    type Target = [Node];

    fn deref(&self) -> &[Node] {
        &self.list
    }
}

impl DerefMut for Nodes {
    fn deref_mut(&mut self) -> &mut [Node] {
        &mut self.list
    }
}

impl Extend<Node> for Nodes {
    fn extend<I: IntoIterator<Item = Node>>(&mut self, nodes: I) {
        nodes.into_iter().for_each(|node| self.push(node));
    }
}

impl FromIterator<Node> for Nodes {
    fn from_iter<I: IntoIterator<Item = Node>>(nodes: I) -> Nodes {
        let mut all = Nodes::default();
        all.extend(nodes);
        all
    }
}

impl IntoIterator for Nodes {
    type Item = Node;
    type IntoIter = std::vec::IntoIter<Node>;

    fn into_iter(self) -> Self::IntoIter {
        self.list.into_iter()
    }
}
