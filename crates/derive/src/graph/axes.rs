//! Dimension lifting before any machine is known: splits the axes that subscripts divide, and
//! merges contiguous ones. A temporary's dimensions follow the axes of its node.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::FoldAxis;
use rhocast_algebra::index::Atom;
use rhocast_algebra::{Index, Var};

use super::{Graph, Node, element};
use crate::reason::Reasons;

/// No stage is split into more axes than this, which bounds the time of the later rules.
const MOST_AXES: usize = 12;

impl Graph {
    /// Removes the free axes that have one value.
    pub fn drop_unit_axes(&mut self) {
        let consumers = self.consumers();
        for (at, readers) in consumers.iter().enumerate() {
            while let Some(d) =
                self.nodes[at].axes.iter().position(|axis| self.vars.extent(*axis) == 1)
            {
                self.replace_axes(at, readers, &[d], &[], |_| Vec::new(), |_| 0.into());
            }
        }
    }

    /// Splits axes at their subscripts' divisors, which makes those affine and exposes reuse. Those of
    /// folds are split only `with_folds`.
    pub fn split_axes(&mut self, with_folds: bool, reasons: &mut Reasons) {
        let consumers = self.consumers();
        let mut pending: BTreeSet<usize> = (0..self.nodes.len()).collect();
        while let Some(at) = pending.pop_first() {
            let node = &self.nodes[at];
            let Some((var, inner)) = self
                .divided_axis(node, with_folds)
                .or_else(|| self.lifted_by_reader(node, &consumers[at]))
            else {
                continue;
            };
            let decision = format!("{} is split into groups of {inner}", self.vars[var].name);
            reasons.add(&self.name_of(node), "split", decision, "subscripts divide it there");
            pending.extend(node.reads().iter().filter_map(|read| self.nodes.producer(read.array)));
            pending.extend(consumers[at].iter().chain([&at]));
            self.split(at, &consumers[at], var, inner);
        }
    }

    /// An axis and a proper divisor of its extent by which a subscript or a bound divides it.
    fn divided_axis(&self, node: &Node, with_folds: bool) -> Option<(Var, i64)> {
        let serial = node
            .fold
            .iter()
            .filter(|fold| with_folds && fold.order.strands == 1 && fold.order.chunks.is_empty());
        let whole = serial.flat_map(|fold| &fold.axes).filter(|axis| {
            axis.start == 0.into() && axis.stop == self.vars.extent(axis.var).into()
        });
        let axes: Vec<Var> = node.axes.iter().copied().chain(whole.map(|axis| axis.var)).collect();
        let mut found = None;
        // A condition that divides is only a mask, and lanes can keep the whole axis.
        for index in node.reads().into_iter().flat_map(|read| &read.subscripts).chain(node.bounds())
        {
            index.visit(&mut |atom| {
                let (Atom::Div(dividend, c) | Atom::Mod(dividend, c)) = atom else { return };
                // In (k·x + y)/c, where k divides c, x is divided by c/k.
                for axis in &axes {
                    let step = dividend.stride(*axis).unwrap_or(0).abs();
                    let divides =
                        |inner| self.divides(inner, *axis) && keeps_runs(node, *axis, inner);
                    if step > 0 && c % step == 0 && divides(c / step) {
                        found = found.or(Some((*axis, c / step)));
                    }
                }
            });
        }
        found.filter(|_| axes.len() < MOST_AXES)
    }

    /// An axis of a temporary that a reader subscripts as `inner·x + y`, with free axes x and y.
    fn lifted_by_reader(&self, node: &Node, readers: &[usize]) -> Option<(Var, i64)> {
        if !self.is_temporary(node.out.array) || node.axes.len() >= MOST_AXES {
            return None;
        }
        readers.iter().map(|at| &self.nodes[*at]).find_map(|reader| {
            let reads = reader.reads().into_iter().filter(|read| read.array == node.out.array);
            reads.flat_map(|read| read.subscripts.iter().zip(&node.axes)).find_map(
                |(subscript, axis)| {
                    let (Atom::Var(outer), inner) =
                        subscript.terms().iter().max_by_key(|(_, k)| *k)?
                    else {
                        return None;
                    };
                    let rest = (subscript.clone() - Index::from(*outer) * *inner).range(&self.vars);
                    let lifted = reader.axes.contains(outer) && rest == (0, inner - 1);
                    (lifted && self.divides(*inner, *axis)).then_some((*axis, *inner))
                },
            )
        })
    }

    fn divides(&self, inner: i64, axis: Var) -> bool {
        let extent = self.vars.extent(axis);
        1 < inner && inner < extent && extent % inner == 0 && !self.lengths.contains_key(&axis)
    }

    fn split(&mut self, at: usize, readers: &[usize], var: Var, inner: i64) {
        let parts = [
            self.axis_like(var, "_hi", self.vars.extent(var) / inner),
            self.axis_like(var, "_lo", inner),
        ];
        let joined = Index::from(parts[0]) * inner + parts[1];
        let node = &mut self.nodes[at];
        if let Some(d) = node.axes.iter().position(|axis| *axis == var) {
            let subscripts = |old: &[Index]| vec![old[0].div_floor(inner), old[0].modulo(inner)];
            return self.replace_axes(at, readers, &[d], &parts, subscripts, |_| joined.clone());
        }
        if let Some(fold) = &mut node.fold {
            let position = fold.axes.iter().position(|axis| axis.var == var);
            for run in &mut fold.order.runs {
                match position == Some(run.axis) && run.steps % inner == 0 {
                    true => run.steps /= inner,
                    false => run.axis += usize::from(position <= Some(run.axis)),
                }
            }
            let whole = |var| FoldAxis { var, start: 0.into(), stop: self.vars.extent(var).into() };
            let split = |axis: FoldAxis| {
                if axis.var == var { parts.map(whole).to_vec() } else { vec![axis] }
            };
            fold.axes = std::mem::take(&mut fold.axes).into_iter().flat_map(split).collect();
        }
        node.substitute(&|v| (v == var).then(|| joined.clone()), &self.vars);
    }

    /// Merges pairs of free axes that are contiguous in every operand of every stage that has them.
    pub fn merge_axes(&mut self, reasons: &mut Reasons) {
        let consumers = self.consumers();
        let mut refused = BTreeSet::new();
        for at in 0..self.nodes.len() {
            while let Some(pairs) = self.next_merge(at, &consumers, &mut refused) {
                let (outer, inner) = pairs[&at];
                let name = |var: Var| self.vars[var].name.clone();
                let decision = format!("{} and {} are one axis", name(outer), name(inner));
                reasons.add(
                    &self.name_of(&self.nodes[at]),
                    "merge",
                    decision,
                    "they are contiguous in every operand",
                );
                for (at, (outer, inner)) in pairs {
                    self.merge(at, &consumers[at], outer, inner);
                }
            }
        }
    }

    fn next_merge(
        &self,
        at: usize,
        consumers: &[Vec<usize>],
        refused: &mut BTreeSet<(Var, Var)>,
    ) -> Option<BTreeMap<usize, (Var, Var)>> {
        let axes = &self.nodes[at].axes;
        let candidates =
            axes.iter().enumerate().flat_map(|(d, a)| axes[d + 1..].iter().map(move |b| (*a, *b)));
        for pair in candidates {
            let mut pairs = BTreeMap::new();
            if !refused.contains(&pair)
                && self.propagate_merge(at, pair, consumers, &mut pairs).is_some()
            {
                return Some(pairs);
            }
            refused.extend(pairs.into_values());
        }
        None
    }

    /// Collects the pairs that must merge if this one does. Fails if one of them cannot.
    fn propagate_merge(
        &self,
        at: usize,
        pair: (Var, Var),
        consumers: &[Vec<usize>],
        pairs: &mut BTreeMap<usize, (Var, Var)>,
    ) -> Option<()> {
        let mut pending = vec![(at, pair)];
        while let Some((at, (outer, inner))) = pending.pop() {
            if let Some(earlier) = pairs.insert(at, (outer, inner)) {
                (earlier == (outer, inner)).then_some(())?;
                continue;
            }
            let node = &self.nodes[at];
            let columns = self.vars.extent(inner);
            self.vars.extent(outer).checked_mul(columns)?;
            [outer, inner].iter().all(|axis| !self.lengths.contains_key(axis)).then_some(())?;
            let contiguous = |index: &Index| {
                Some(index.stride(outer)? == index.stride(inner)?.checked_mul(columns)?)
            };
            // Indices that are to be matched with a temporary's dimensions, and not with strides.
            let mut dimensions: Vec<&Index> = Vec::new();
            for read in node.reads().into_iter().filter(|read| self.is_temporary(read.array)) {
                let find = |var| {
                    read.subscripts.iter().position(|subscript| subscript.as_var() == Some(var))
                };
                if let (Some(a), Some(b)) = (find(outer), find(inner)) {
                    let from = self.nodes.producer(read.array)?;
                    let axes = &self.nodes[from].axes;
                    (self.vars.extent(axes[b]) == columns).then_some(())?;
                    pending.push((from, (axes[a], axes[b])));
                    dimensions.extend([&read.subscripts[a], &read.subscripts[b]]);
                }
            }
            let mut others = node.indices();
            others.retain(|index| {
                !dimensions.iter().any(|dimension| std::ptr::eq(*dimension, *index))
            });
            if !self.is_temporary(node.out.array) {
                others.extend(&node.out.subscripts);
            }
            others.into_iter().all(|index| contiguous(index) == Some(true)).then_some(())?;

            let [a, b] = [outer, inner].map(|var| node.axes.iter().position(|axis| *axis == var));
            for &to in consumers[at].iter().filter(|_| self.is_temporary(node.out.array)) {
                let reader = &self.nodes[to];
                for read in reader.reads().into_iter().filter(|read| read.array == node.out.array) {
                    let free = |d: usize| {
                        read.subscripts[d].as_var().filter(|var| reader.axes.contains(var))
                    };
                    let pair = (free(a?)?, free(b?)?);
                    (pair.0 != pair.1).then_some(())?;
                    pending.push((to, pair));
                }
            }
        }
        Some(())
    }

    fn merge(&mut self, at: usize, readers: &[usize], outer: Var, inner: Var) {
        let columns = self.vars.extent(inner);
        let suffix = self.vars[inner].name.clone();
        let var = self.axis_like(outer, &suffix, self.vars.extent(outer) * columns);
        let axes = &self.nodes[at].axes;
        let old: Vec<usize> =
            [outer, inner].iter().filter_map(|v| axes.iter().position(|axis| axis == v)).collect();
        let flat = Index::from(var);
        let value = |old| if old == outer { flat.div_floor(columns) } else { flat.modulo(columns) };
        self.replace_axes(
            at,
            readers,
            &old,
            &[var],
            |old| vec![old[0].clone() * columns + &old[1]],
            value,
        );
    }

    /// Puts the axes `new` in the place of those at the positions `old`, each of which then has the
    /// given `value`. In the readers of a temporary, `subscripts` maps the old ones to the new.
    fn replace_axes(
        &mut self,
        at: usize,
        readers: &[usize],
        old: &[usize],
        new: &[Var],
        subscripts: impl Fn(&[Index]) -> Vec<Index>,
        value: impl Fn(Var) -> Index,
    ) {
        let array = self.nodes[at].out.array;
        let temporary = self.is_temporary(array);
        let node = &mut self.nodes[at];
        let removed: Vec<Var> = old.iter().map(|d| node.axes[*d]).collect();
        node.axes = replaced(&node.axes, old, new);
        node.substitute(&|var| removed.contains(&var).then(|| value(var)), &self.vars);
        if !temporary {
            return;
        }
        node.out = element(array, &node.axes);
        for reader in readers {
            self.nodes[*reader].edit_reads(|read| {
                if read.array == array {
                    let before: Vec<Index> =
                        old.iter().map(|d| read.subscripts[*d].clone()).collect();
                    let after: Vec<Index> =
                        subscripts(&before).iter().map(|s| s.simplify(&self.vars)).collect();
                    read.subscripts = replaced(&read.subscripts, old, &after);
                }
            });
        }
    }
}

/// Whether the runs of a fold are still those of one axis, once `axis` is split into groups of `inner`.
fn keeps_runs(node: &Node, axis: Var, inner: i64) -> bool {
    let mut runs = node.fold.iter().flat_map(|fold| fold.runs()).filter(|(var, _)| *var == axis);
    runs.all(|(_, run)| run.origin == 0 && (run.steps % inner == 0 || inner % run.steps == 0))
}

/// `items` without those at the positions `old`, and with `new` where the last of them was.
fn replaced<T: Clone>(items: &[T], old: &[usize], new: &[T]) -> Vec<T> {
    let part = |(d, item)| match old.contains(&d) {
        true if old.last() == Some(&d) => new,
        true => &[],
        false => std::slice::from_ref(item),
    };
    items.iter().enumerate().flat_map(part).cloned().collect()
}
