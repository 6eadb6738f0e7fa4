//! The stages of a DNF in a form that can be rewritten. No rewrite changes a bit of any result.

mod axes;
mod chunks;
mod hoist;
mod inline;
mod nodes;
mod regions;
mod slide;
mod symmetry;
mod tables;
mod windows;

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::{Array, ArrayId, Fold, Read, Role};
use rhocast_algebra::expr::Located;
use rhocast_algebra::index::{Side, by_position, gamma, indices, product};
use rhocast_algebra::order::terms;
use rhocast_algebra::{DType, Dnf, Expr, Index, Var, Vars};

pub(crate) use nodes::Nodes;

/// A kernel's stages, each after those that it reads.
#[derive(Clone)]
pub(crate) struct Graph {
    pub name: String,
    pub compute: DType,
    pub vars: Vars,
    pub integers: Vec<Var>,
    /// A temporary's shape is not kept here: its dimensions are the axes of its node.
    pub arrays: Vec<Array>,
    /// The elements of the largest array that is not a temporary.
    pub largest_argument: i64,
    pub nodes: Nodes,
    /// The free axes that end before their variables' ranges do, with lengths of at least 1.
    pub lengths: BTreeMap<Var, Index>,
    /// The required region of each temporary: indices that are not negative at any element that is read.
    pub regions: BTreeMap<ArrayId, Vec<Index>>,
}

/// A stage. `R` says what a read is.
#[derive(Clone, Debug)]
pub(crate) struct Node<R = Read> {
    /// The element that it defines.
    pub out: R,
    /// The free axes, each over the whole range of its variable.
    pub axes: Vec<Var>,
    pub fold: Option<Fold<R>>,
    pub value: Expr<R>,
}

impl<R: Located> Node<R> {
    /// The step of the fold, if there is one, and the value.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr<R>> {
        self.fold.iter().map(|fold| &fold.step).chain([&self.value])
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr<R>> {
        self.fold.iter_mut().map(|fold| &mut fold.step).chain([&mut self.value])
    }

    /// What is evaluated most often.
    pub fn inner(&self) -> &Expr<R> {
        self.fold.as_ref().map_or(&self.value, |fold| &fold.step)
    }

    pub fn reads(&self) -> Vec<&R> {
        self.exprs().flat_map(Expr::reads).collect()
    }

    pub fn fold_axes(&self) -> Vec<Var> {
        self.fold.iter().flat_map(|fold| &fold.axes).map(|axis| axis.var).collect()
    }

    /// The free axes, and then those of the fold.
    pub fn all_axes(&self) -> Vec<Var> {
        self.axes.iter().copied().chain(self.fold_axes()).collect()
    }

    /// The starts and stops of the fold's axes.
    pub fn bounds(&self) -> impl Iterator<Item = &Index> {
        self.fold.iter().flat_map(|fold| &fold.axes).flat_map(|axis| [&axis.start, &axis.stop])
    }

    /// A bound on `index` over the terms of the fold.
    pub fn over_terms(&self, index: &Index, side: Side) -> Index {
        let axes = self.fold.iter().flat_map(|fold| &fold.axes);
        axes.rfold(index.clone(), |at, axis| {
            at.bound(side, axis.var, &axis.start, &(axis.stop.clone() - 1))
        })
    }

    /// The axis that the fold's strands lie along, if it has several.
    pub fn stranded_axis(&self) -> Option<Var> {
        let fold = self.fold.as_ref().filter(|fold| fold.order.strands > 1)?;
        fold.axes.last().map(|axis| axis.var)
    }

    /// Every index, but for those of `out`.
    pub fn indices(&self) -> Vec<&Index> {
        let mut all: Vec<&Index> = self.bounds().collect();
        self.exprs().for_each(|expr| expr.visit(&mut |node| all.extend(node.own_indices())));
        all
    }

    /// Replaces variables everywhere but in the lists of axes.
    pub fn substitute(&mut self, f: &impl Fn(Var) -> Option<Index>, vars: &Vars) {
        let bounds = self
            .fold
            .iter_mut()
            .flat_map(|fold| &mut fold.axes)
            .flat_map(|a| [&mut a.start, &mut a.stop]);
        for index in bounds.chain(self.out.indices_mut()) {
            *index = index.substitute(f).simplify(vars);
        }
        self.exprs_mut().for_each(|expr| *expr = expr.substitute(f, vars));
    }

    pub fn elements(&self, vars: &Vars) -> i64 {
        product(self.axes.iter().map(|axis| vars.extent(*axis)))
    }

    /// The most terms that the fold has: 1 if there is none.
    pub fn terms(&self, vars: &Vars) -> i64 {
        self.fold.as_ref().map_or(1, |fold| terms(fold, vars))
    }

    pub fn map_reads<S>(&self, f: &impl Fn(&R) -> S) -> Node<S> {
        let map = |expr: &Expr<R>| expr.map_reads(&mut |read| Expr::Read(f(read)));
        let fold = self.fold.as_ref().map(|fold| Fold {
            op: fold.op,
            axes: fold.axes.clone(),
            step: map(&fold.step),
            order: fold.order.clone(),
        });
        Node { out: f(&self.out), axes: self.axes.clone(), fold, value: map(&self.value) }
    }
}

impl Node {
    /// Lets `f` change the subscripts of every read.
    pub fn edit_reads(&mut self, mut f: impl FnMut(&mut Read)) {
        self.exprs_mut().for_each(|expr| expr.edit_reads(&mut f));
    }
}

/// `expr` with `value` in place of the accumulator.
pub(crate) fn with_acc<R: Clone>(expr: &Expr<R>, value: &Expr<R>) -> Expr<R> {
    let mut result = expr.clone();
    result.rewrite(&mut |node| {
        if matches!(node, Expr::Acc) {
            *node = value.clone();
        }
    });
    result
}

pub(crate) fn has_acc<R>(expr: &Expr<R>) -> bool {
    expr.any(&|node| matches!(node, Expr::Acc))
}

/// Puts `new` in the place of each outermost `old` in `expr`.
pub(crate) fn replace<R: Clone + PartialEq>(expr: &mut Expr<R>, old: &Expr<R>, new: &Expr<R>) {
    match expr == old {
        true => expr.clone_from(new),
        false => expr.operands_mut().iter_mut().for_each(|operand| replace(operand, old, new)),
    }
}

/// The elements of the largest array that is not a temporary.
pub(crate) fn largest_argument(arrays: &[Array]) -> i64 {
    let given = arrays.iter().filter(|array| array.role != Role::Temporary);
    given.map(Array::elements).max().unwrap_or(0)
}

/// The element of `array` at the variables `axes`.
fn element(array: ArrayId, axes: &[Var]) -> Read {
    Read { array, subscripts: indices(axes) }
}

impl Graph {
    /// The stages that have elements, with each fold that has no terms replaced by its identity.
    pub fn new(dnf: Dnf) -> Graph {
        let mut nodes = Nodes::default();
        for stage in dnf.stages.iter().filter(|stage| dnf.written(stage) > 0) {
            let (fold, value) = (stage.fold.clone(), stage.value.clone());
            let mut node = Node { out: stage.target(), axes: stage.axes.clone(), fold, value };
            for expr in node.exprs_mut() {
                // A read of an empty array is never reached.
                let reached = |read: &Read| dnf[read.array].elements() > 0;
                *expr = expr.map_reads(&mut |r| {
                    if reached(r) { Expr::Read(r.clone()) } else { Expr::Const(0.0) }
                });
            }
            let terms = node.terms(&dnf.vars);
            if let Some(fold) = node.fold.take_if(|_| terms == 0) {
                node.value = with_acc(&node.value, &fold.op.start());
            }
            nodes.push(node);
        }
        let Dnf { name, compute, vars, integers, arrays, .. } = dnf;
        let mut graph = Graph {
            name,
            compute,
            vars,
            integers,
            largest_argument: largest_argument(&arrays),
            arrays,
            nodes,
            lengths: BTreeMap::new(),
            regions: BTreeMap::new(),
        };
        graph.drop_dead();
        graph
    }

    pub fn array(&self, id: ArrayId) -> &Array {
        &self.arrays[id.0 as usize]
    }

    pub fn is_temporary(&self, id: ArrayId) -> bool {
        self.array(id).role == Role::Temporary
    }

    pub fn name_of(&self, node: &Node) -> String {
        self.array(node.out.array).name.clone()
    }

    pub fn node_of(&self, array: ArrayId) -> Option<&Node> {
        self.nodes.producer(array).map(|at| &self.nodes[at])
    }

    /// The type of the array that `read` reads, if it is the caller's.
    pub fn given_type(&self, read: &Read) -> Option<DType> {
        Some(self.array(read.array))
            .filter(|array| array.role.is_visible())
            .map(|array| array.dtype)
    }

    /// Whether a node gives the same whenever it runs, and whatever variables it has for its axes.
    pub fn is_movable(&self, node: &Node) -> bool {
        let is_overwritten =
            |read: &Read| self.array(read.array).role == Role::InOut && *read != node.out;
        node.axes.iter().all(|axis| !self.lengths.contains_key(axis))
            && !node.reads().into_iter().any(is_overwritten)
    }

    /// The names of the nodes at these positions, with commas between them.
    pub fn names_of<'a>(&self, nodes: impl IntoIterator<Item = &'a usize>) -> String {
        nodes.into_iter().map(|at| self.name_of(&self.nodes[*at])).collect::<Vec<_>>().join(", ")
    }

    /// The arrays that the nodes at these positions read or write.
    pub fn arrays_of(&self, nodes: &[usize]) -> BTreeSet<ArrayId> {
        let nodes = nodes.iter().map(|at| &self.nodes[*at]);
        nodes
            .flat_map(|node| node.reads().into_iter().chain([&node.out]))
            .map(|it| it.array)
            .collect()
    }

    /// For each node, the later nodes that read what it defines.
    pub fn consumers(&self) -> Vec<Vec<usize>> {
        let mut consumers = vec![Vec::new(); self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate() {
            for read in node.reads() {
                match self.nodes.producer(read.array) {
                    Some(from) if from < at && consumers[from].last() != Some(&at) => {
                        consumers[from].push(at)
                    }
                    _ => {}
                }
            }
        }
        consumers
    }

    /// Gives each of the caller's arrays one flat subscript, since its layout is fixed.
    pub fn apply_gamma(&mut self) {
        let flatten = |read: &mut Read| {
            let array = &self.arrays[read.array.0 as usize];
            if array.role != Role::Temporary {
                read.subscripts = vec![gamma(&read.subscripts, &array.shape).simplify(&self.vars)];
            }
        };
        for node in self.nodes.iter_mut() {
            flatten(&mut node.out);
            node.edit_reads(flatten);
        }
    }

    /// Removes the temporaries that nothing reads.
    pub fn drop_dead(&mut self) {
        let mut live: Vec<bool> =
            self.arrays.iter().map(|array| array.role != Role::Temporary).collect();
        for node in self.nodes.iter().rev() {
            if live[node.out.array.0 as usize] {
                node.reads().iter().for_each(|read| live[read.array.0 as usize] = true);
            }
        }
        let all = std::mem::take(&mut self.nodes).into_iter();
        self.nodes = all.filter(|node| live[node.out.array.0 as usize]).collect();
    }

    /// A node that defines a new temporary over copies of `axes`, and the element of it at `axes`.
    pub fn temporary(
        &mut self,
        name: String,
        axes: &[Var],
        fold: Option<Fold>,
        value: Expr<Read>,
    ) -> (Node, Read) {
        let id = ArrayId(self.arrays.len() as u32);
        let own = value.dtype(self.compute, &|read: &Read| self.array(read.array).dtype);
        let dtype =
            own.unwrap_or(fold.as_ref().map_or(self.compute, |fold| fold.op.dtype(self.compute)));
        self.arrays.push(Array::new(name, Role::Temporary, dtype, Vec::new()));
        let own: Vec<Var> =
            axes.iter().map(|axis| self.axis_like(*axis, "", self.vars.extent(*axis))).collect();
        for (old, new) in axes.iter().zip(&own) {
            self.lengths.extend(self.lengths.get(old).cloned().map(|length| (*new, length)));
        }
        let mut node = Node { out: element(id, &own), axes: own.clone(), fold, value };
        node.substitute(&by_position(axes, &indices(&own)), &self.vars);
        (node, element(id, axes))
    }

    /// A node that defines another temporary in the same way, with variables of its own.
    pub fn copy_of(&mut self, node: Node) -> Node {
        let (old, name) = (node.fold_axes(), self.name_of(&node));
        let mut copy = self.temporary(name, &node.axes, node.fold, node.value).0;
        self.arrays[copy.out.array.0 as usize] = self.array(node.out.array).clone();
        let vars = &mut self.vars;
        let new: Vec<Var> = old
            .iter()
            .map(|var| vars.add(vars[*var].name.clone(), vars[*var].min, vars[*var].max))
            .collect();
        copy.substitute(&by_position(&old, &indices(&new)), &self.vars);
        copy.fold
            .iter_mut()
            .flat_map(|fold| &mut fold.axes)
            .zip(new)
            .for_each(|(axis, var)| axis.var = var);
        copy
    }

    /// A new axis that is named after `axis`.
    fn axis_like(&mut self, axis: Var, suffix: &str, extent: i64) -> Var {
        self.vars.add(format!("{}{suffix}", self.vars[axis].name), 0, extent - 1)
    }
}
