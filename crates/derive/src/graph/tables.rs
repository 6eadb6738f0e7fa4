//! Subscripts that wrap around all the time, as in `b[(k - i) % N]`.

use rhocast_algebra::dnf::Read;
use rhocast_algebra::index::{Atom, product};
use rhocast_algebra::order::STREAMING_READS;
use rhocast_algebra::{Expr, Index, Var};

use super::{Graph, Node};
use crate::reason::Reasons;

impl Graph {
    /// Rewrites A[f(e)] as T[e], with T[n] = A[f(n)], where a fold reads each element of T many times.
    /// Here e is affine, and f is a remainder.
    pub fn tabulate_subscripts(&mut self, reasons: &mut Reasons) {
        for mut node in std::mem::take(&mut self.nodes) {
            let evaluations = node.elements(&self.vars) as f64 * node.terms(&self.vars) as f64;
            if let Some(fold) = &mut node.fold {
                let mut tables: Vec<(Read, Read)> = Vec::new();
                fold.step = fold.step.map_reads(&mut |read| {
                    if !tables.iter().any(|(known, _)| known == read) {
                        let table = self.table(read, evaluations, reasons);
                        tables.extend(table.map(|element| (read.clone(), element)));
                    }
                    let table = tables.iter().find(|(known, _)| known == read);
                    Expr::Read(table.map_or(read, |(_, element)| element).clone())
                });
            }
            self.nodes.push(node);
        }
    }

    /// Adds the stage that fills the table for `read`, and returns the read that replaces it.
    fn table(&mut self, read: &Read, evaluations: f64, reasons: &mut Reasons) -> Option<Read> {
        let cores: Vec<&Index> = read.subscripts.iter().map(core).collect::<Option<_>>()?;
        // Only the last dimension is read as vectors. A remainder of one index is split instead.
        let (last, subscript) = cores.last().zip(read.subscripts.last())?;
        (*last != subscript && last.terms().len() > 1).then_some(())?;
        let ranges: Vec<(i64, i64)> = cores.iter().map(|core| core.range(&self.vars)).collect();
        let elements = product(ranges.iter().map(|(low, high)| high - low + 1));
        // The table has the whole box of the cores, so all of that must be in range.
        let inside = |(subscript, extent): (&Index, i64)| subscript.is_inside(extent, &self.vars);
        if evaluations <= STREAMING_READS * elements as f64
            || !read.subscripts.iter().zip(self.shape_of(read)).all(inside)
        {
            return None;
        }
        let axes = self.axes_over(&cores, &ranges);
        let restated = |((subscript, axis), (low, _)): ((&Index, &Var), &(i64, i64))| {
            with_core(subscript, &(Index::from(*axis) + *low))
        };
        let subscripts = read.subscripts.iter().zip(&axes).zip(&ranges).map(restated).collect();
        let name = self.array(read.array).name.clone();
        let value = Expr::Read(Read { array: read.array, subscripts });
        let (table, mut element): (Node, Read) =
            self.temporary(format!("{name}_table"), &axes, None, value);
        element.subscripts =
            cores.iter().zip(&ranges).map(|(core, (low, _))| (*core).clone() - *low).collect();
        self.nodes.push(table);
        let because =
            format!("the fold reads each element {:.0} times", evaluations / elements as f64);
        reasons.add(&name, "tabulate", "copied once with its wraps written out", because);
        Some(element)
    }
}

/// The affine index of which `index` is a function: itself, or the e of a·(e mod n) + b.
fn core(index: &Index) -> Option<&Index> {
    match index.terms() {
        terms if terms.iter().all(|(atom, _)| matches!(atom, Atom::Var(_))) => Some(index),
        [(Atom::Mod(inner, _), _)] => core(inner),
        _ => None,
    }
}

/// `index` with `new` in place of its [`core`].
fn with_core(index: &Index, new: &Index) -> Index {
    match index.terms() {
        [(Atom::Mod(inner, n), scale)] => {
            with_core(inner, new).modulo(*n) * *scale + index.constant()
        }
        _ => new.clone(),
    }
}
