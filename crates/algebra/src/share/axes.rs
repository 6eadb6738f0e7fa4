//! Which axes of different stages are one axis of the kernel: those that walk the same dimension.

use crate::dnf::{ArrayId, Dnf, Role, Stage};
use crate::index::{Atom, Var, gcd};

/// A set of variables and dimensions, by its least member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class(usize);

/// A forest over the variables, and after them the dimensions of each array.
pub struct Classes {
    parents: Vec<usize>,
    first_dimension: Vec<usize>,
}

impl Classes {
    pub fn of(dnf: &Dnf) -> Classes {
        let mut count = dnf.vars.len();
        let ranks = dnf.arrays.iter().map(|array| array.shape.len());
        let first_dimension = ranks.map(|rank| (count, count += rank).0).collect();
        let mut classes = Classes { parents: (0..count).collect(), first_dimension };
        for stage in &dnf.stages {
            for (dimension, var) in stage.axes.iter().enumerate() {
                classes.unite(*var, stage.out, dimension);
            }
            for read in stage.reads() {
                for (dimension, subscript) in read.subscripts.iter().enumerate() {
                    // In X[y + r], the long axis walks the dimension, and the short one is a window.
                    let vars = subscript.vars().into_iter().rev();
                    if let Some(var) = vars.max_by_key(|var| dnf.vars.extent(*var)) {
                        classes.unite(var, read.array, dimension);
                    }
                }
            }
        }
        classes
    }

    fn root(&self, mut at: usize) -> Class {
        while self.parents[at] != at {
            at = self.parents[at];
        }
        Class(at)
    }

    fn unite(&mut self, var: Var, array: ArrayId, dimension: usize) {
        let (Class(a), Class(b)) = (self.of_var(var), self.of_dimension(array, dimension));
        self.parents[a.max(b)] = a.min(b);
    }

    pub fn of_var(&self, var: Var) -> Class {
        self.root(var.0 as usize)
    }

    fn of_dimension(&self, array: ArrayId, dimension: usize) -> Class {
        self.root(self.first_dimension[array.0 as usize] + dimension)
    }

    /// The first dimension of `array` in `class` that has something to cut.
    pub fn dimension(&self, dnf: &Dnf, array: ArrayId, class: Class) -> Option<usize> {
        let shape = &dnf[array].shape;
        (0..shape.len()).find(|at| shape[*at] > 1 && self.of_dimension(array, *at) == class)
    }

    /// Whether it has the last dimension of some argument or result.
    pub fn is_contiguous(&self, dnf: &Dnf, class: Class) -> bool {
        dnf.arrays.iter().zip(0..).any(|(array, at)| {
            let last = array.shape.iter().rposition(|extent| *extent > 1);
            array.role != Role::Temporary
                && last.is_some_and(|last| self.of_dimension(ArrayId(at), last) == class)
        })
    }

    /// A common multiple of what its variables are divided by, which leaves two steps or more of
    /// `extent`. A share that starts there has the subscripts of the whole kernel.
    pub fn divisor(&self, dnf: &Dnf, class: Class, extent: i64) -> i64 {
        let mut multiple = 1i64;
        let subscripts = dnf.stages.iter().flat_map(Stage::reads).flat_map(|read| &read.subscripts);
        for subscript in subscripts {
            subscript.visit(&mut |atom| {
                let (Atom::Div(dividend, divisor) | Atom::Mod(dividend, divisor)) = atom else {
                    return;
                };
                if dividend.vars().into_iter().any(|var| self.of_var(var) == class) {
                    let common = (multiple / gcd(multiple, *divisor)).saturating_mul(*divisor);
                    multiple = if common <= extent / 2 { common } else { multiple };
                }
            });
        }
        multiple
    }
}
