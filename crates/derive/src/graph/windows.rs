//! Reads that run over the edge of an array: rotations, clamps, and windows with a value for the border.

use rhocast_algebra::dnf::Read;
use rhocast_algebra::index::{Atom, product};
use rhocast_algebra::order::STREAMING_READS;
use rhocast_algebra::{Expr, Index, Var, Vars};

use super::{Graph, Node};
use crate::reason::Reasons;

/// The most guards, one inside another, that one read becomes.
const MOST_CHOICES: usize = 3;

impl Graph {
    /// Rewrites A[e mod n], A[min(a, b)] and A[max(a, b)] as guards between affine reads. That is
    /// done in the last dimension, whose elements are to be read as vectors.
    pub fn unwrap_subscripts(&mut self) {
        // A choice that uses no axis is the same for all elements.
        let fixed = |atom: &Atom| {
            Index::from(atom.clone()).vars().iter().all(|var| self.integers.contains(var))
        };
        for expr in self.nodes.iter_mut().flat_map(Node::exprs_mut) {
            *expr = expr.map_reads(&mut |read| unwrapped(read, MOST_CHOICES, &self.vars, &fixed));
        }
    }

    /// Copies an array, with its border, where a fold would test that border many times an element.
    pub fn pad_windows(&mut self, reasons: &mut Reasons) {
        for mut node in std::mem::take(&mut self.nodes) {
            let evaluations = node.elements(&self.vars) as f64 * node.terms(&self.vars) as f64;
            if let Some(fold) = &mut node.fold {
                self.pad(&mut fold.step, evaluations, reasons);
            }
            self.nodes.push(node);
        }
    }

    fn pad(&mut self, expr: &mut Expr<Read>, evaluations: f64, reasons: &mut Reasons) {
        let Expr::Guard(all, branches) = expr else {
            return expr
                .operands_mut()
                .iter_mut()
                .for_each(|operand| self.pad(operand, evaluations, reasons));
        };
        let [Expr::Read(read), border @ Expr::Const(_)] = &**branches else { return };
        if read.subscripts.iter().any(|at| at.is_data()) {
            return;
        }
        let ranges: Vec<(i64, i64)> = read.subscripts.iter().map(|s| s.range(&self.vars)).collect();
        let elements = product(ranges.iter().map(|(low, high)| high - low + 1));
        if evaluations <= STREAMING_READS * elements as f64 {
            return;
        }
        let name = self.array(read.array).name.clone();
        let axes = self.axes_over(&read.subscripts.iter().collect::<Vec<_>>(), &ranges);
        let subscripts: Vec<Index> =
            axes.iter().zip(&ranges).map(|(a, (low, _))| Index::from(*a) + *low).collect();
        // Each condition must bound one subscript, so that it can be asked of the copy's axis.
        let restate = |condition: &Index| {
            let pairs =
                read.subscripts.iter().zip(&subscripts).flat_map(|pair| [(pair, 1), (pair, -1)]);
            pairs.into_iter().find_map(|((old, new), sign)| {
                Some(new.clone() * sign + (condition.clone() - old.clone() * sign).as_constant()?)
            })
        };
        let Some(mut conditions) = all.iter().map(restate).collect::<Option<Vec<Index>>>() else {
            return;
        };
        for (subscript, extent) in subscripts.iter().zip(self.shape_of(read)) {
            conditions.extend([subscript.clone(), -subscript.clone() + (extent - 1)]);
        }
        conditions.sort();
        conditions.dedup();
        let inside = Expr::Read(Read { array: read.array, subscripts });
        let value = Expr::guard(conditions, inside, border.clone());
        let (copy, mut element) = self.temporary(format!("{name}_padded"), &axes, None, value);
        element.subscripts =
            read.subscripts.iter().zip(&ranges).map(|(s, (low, _))| s.clone() - *low).collect();
        self.nodes.push(copy);
        *expr = Expr::Read(element);
        let because =
            format!("the fold reads each element {:.0} times", evaluations / elements as f64);
        reasons.add(&name, "pad", "copied once with its border", because);
    }

    /// A new axis for each subscript, as long as its range.
    pub fn axes_over(&mut self, subscripts: &[&Index], ranges: &[(i64, i64)]) -> Vec<Var> {
        let axis = |(subscript, (low, high)): (&&Index, &(i64, i64))| {
            let name =
                subscript.vars().first().map_or("n".into(), |var| self.vars[*var].name.clone());
            self.vars.add(name, 0, high - low)
        };
        subscripts.iter().zip(ranges).map(axis).collect()
    }

    /// The extent of each dimension that `read` has a subscript for.
    pub fn shape_of(&self, read: &Read) -> Vec<i64> {
        match self.node_of(read.array).filter(|_| self.is_temporary(read.array)) {
            Some(node) => self.vars.extents(&node.axes),
            None if read.subscripts.len() == 1 => vec![self.array(read.array).elements()],
            None => self.array(read.array).shape.clone(),
        }
    }
}

fn unwrapped(
    read: &Read,
    choices: usize,
    vars: &Vars,
    fixed: &dyn Fn(&Atom) -> bool,
) -> Expr<Read> {
    let terms = read.subscripts.last().map_or(&[][..], Index::terms);
    let found = terms
        .iter()
        .filter(|(atom, _)| !fixed(atom))
        .find_map(|(atom, _)| Some((atom, choice(atom, vars)?)));
    let Some((chosen, (condition, values))) = found.filter(|_| choices > 0) else {
        return Expr::Read(read.clone());
    };
    let [then, otherwise] = values.map(|value| {
        let mut read = read.clone();
        if let Some(last) = read.subscripts.last_mut() {
            *last = last
                .map_atoms(|atom| if atom == chosen { value.clone() } else { atom.clone().into() });
        }
        unwrapped(&read, choices - 1, vars, fixed)
    });
    Expr::guard(vec![condition], then, otherwise)
}

/// A condition, and the simpler values that `atom` has where that is not negative and where it is.
fn choice(atom: &Atom, vars: &Vars) -> Option<(Index, [Index; 2])> {
    match atom {
        Atom::Mod(inner, n) => {
            let (low, high) = inner.range(vars);
            let wraps_once =
                high.div_euclid(*n) == low.div_euclid(*n) + 1 && high - low < *n + *n / 2;
            let after = inner.clone() - high.div_euclid(*n) * n;
            wraps_once.then(|| (after.clone(), [after.clone(), after + *n]))
        }
        Atom::Min(a, b) => Some((b.clone() - a, [a.clone(), b.clone()])),
        Atom::Max(a, b) => Some((a.clone() - b, [a.clone(), b.clone()])),
        _ => None,
    }
}
