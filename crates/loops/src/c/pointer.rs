//! Pointers. Each stays within one array, which is known where the pointer gets its first value.

use super::Function;
use super::expression::Operand;
use crate::error::Result;
use crate::form::{Expr, Id, Op, Poly, Type};
use crate::read::Value;

#[derive(Clone)]
pub struct Pointer {
    pub array: Id,
    /// The first subscripts of the array. Arithmetic moves the last of them. A scalar has none.
    pub subscripts: Vec<Expr>,
    /// The extents of what it points to, if that is a row which the array itself does not have.
    pub rows: Vec<Expr>,
    /// Whether its one subscript counts the elements of all the array's dimensions.
    pub is_flat: bool,
    /// The first extent, while it is still an array to `sizeof`.
    pub length: Option<Expr>,
    /// Whether it is the value of a variable that may be null.
    pub may_be_null: bool,
}

pub struct PointerVariable {
    name: String,
    ty: Type,
    /// The extents of what it points to.
    rows: Vec<Option<Expr>>,
    /// Its subscripts are variables.
    value: Option<Pointer>,
    may_be_null: bool,
    /// Whether it has been given memory straight from an allocation.
    allocates: bool,
    /// The blocks around its declaration. An assignment in no others is sure to happen.
    depth: usize,
}

/// How many pointer variables, allocations and tests for null came before a loop. Its body is read
/// once, so a pointer from outside it must not carry to the next step what that reading cannot see.
pub struct LoopStart {
    pointers: usize,
    allocations: usize,
    null_tests: usize,
}

impl Pointer {
    pub fn to_start(array: Id, length: Option<Expr>) -> Pointer {
        Pointer { length, ..Pointer::to(array, vec![0.into()]) }
    }

    pub fn to(array: Id, subscripts: Vec<Expr>) -> Pointer {
        Pointer {
            array,
            subscripts,
            rows: Vec::new(),
            is_flat: false,
            length: None,
            may_be_null: false,
        }
    }
}

pub fn product(factors: impl IntoIterator<Item = Expr>) -> Expr {
    factors.into_iter().reduce(|a, b| a * b).unwrap_or(1.into())
}

impl Function<'_> {
    /// The array's own extents that a pointer has no subscripts for yet.
    fn left_of(&self, pointer: &Pointer) -> &[Option<Expr>] {
        let all = self.extents.get(&pointer.array).filter(|_| !pointer.is_flat);
        all.map_or(&[], |all| &all[pointer.subscripts.len()..])
    }

    /// The extents of what a pointer points to.
    pub(super) fn rows_of(&self, pointer: &Pointer) -> Result<Vec<Expr>> {
        let own =
            self.left_of(pointer).iter().cloned().chain(pointer.rows.iter().cloned().map(Some));
        own.collect::<Option<_>>()
            .ok_or_else(|| self.out.refuse("the rows behind these pointers have no known length"))
    }

    pub(super) fn moved(&self, mut pointer: Pointer, by: Expr) -> Result<Pointer> {
        let by = by.unwrapped() * product(pointer.rows.clone());
        match pointer.subscripts.pop() {
            Some(last) => pointer.subscripts.push(last + by),
            None if by == Expr::Int(0) => {}
            None => return Err(self.out.refuse("a pointer to a scalar is subscripted here")),
        }
        Ok(Pointer { length: None, may_be_null: false, ..pointer })
    }

    /// What a pointer points to: an element, or a row as the pointer to its start.
    pub(super) fn target(&self, mut pointer: Pointer) -> Operand {
        if !pointer.rows.is_empty() {
            pointer.length = Some(pointer.rows.remove(0));
            return Operand::Pointer(pointer);
        }
        if let Some(length) = self.left_of(&pointer).first() {
            pointer.subscripts.push(0.into());
            return Operand::Pointer(Pointer { length: length.clone(), ..pointer });
        }
        let inner = self
            .extents
            .get(&pointer.array)
            .filter(|_| pointer.is_flat)
            .map_or(&[][..], |all| &all[1..]);
        for extent in inner.iter().flatten().rev() {
            let split = [Op::FloorDiv, Op::Mod]
                .map(|op| Expr::op(op, [pointer.subscripts[0].clone(), extent.clone()]));
            pointer.subscripts.splice(..1, split);
        }
        Operand::Element(pointer.array, pointer.subscripts)
    }

    /// The address of an element. That of the very first one stands for all the array.
    pub(super) fn address(&self, array: Id, subscripts: Vec<Expr>) -> Pointer {
        let is_dense = self
            .extents
            .get(&array)
            .is_some_and(|all| all.len() > 1 && all[1..].iter().all(Option::is_some));
        let is_first = subscripts.iter().all(|it| Poly::of(it) == 0.into() || self.is_start(it));
        if is_dense && is_first {
            let offset = subscripts[0].clone()
                * product(self.extents[&array][1..].iter().flatten().cloned());
            return Pointer { is_flat: true, ..Pointer::to(array, vec![offset]) };
        }
        Pointer::to(array, subscripts)
    }

    /// Whether a subscript is just where some pointer variable points.
    fn is_start(&self, subscript: &Expr) -> bool {
        self.starts.contains(&Poly::of(subscript).expr())
    }

    /// The same address as a pointer to rows with these extents, or to elements.
    pub(super) fn retyped(
        &mut self,
        mut pointer: Pointer,
        ty: Type,
        rows: &[Option<Expr>],
    ) -> Result<Pointer> {
        let array = &self.out.nest[pointer.array];
        if array.ty != ty {
            return Err(self.out.refuse(format!(
                "the elements of `{}` are taken here as another type than they have",
                array.name
            )));
        }
        let left = self.left_of(&pointer).to_vec();
        if !left.is_empty()
            && left.len() == rows.len()
            && left.iter().zip(rows).all(|(a, b)| a.is_some() == b.is_some())
        {
            left.into_iter()
                .flatten()
                .zip(rows.iter().flatten())
                .try_for_each(|(a, b)| self.out.same(a, b.clone()))?;
            return Ok(Pointer { length: None, ..pointer });
        }
        let is_whole = pointer.subscripts.len() == 1 && left.iter().all(Option::is_some);
        let Some(rows) =
            rows.iter().cloned().collect::<Option<_>>().filter(|_| left.is_empty() || is_whole)
        else {
            return Err(self.out.refuse(format!(
                "`{}` is taken here with other dimensions than it has",
                array.name
            )));
        };
        if !left.is_empty() {
            pointer.subscripts[0] =
                pointer.subscripts[0].clone() * product(left.into_iter().flatten());
            pointer.is_flat = true;
        }
        Ok(Pointer { rows, length: None, ..pointer })
    }

    pub(super) fn pointer_variable(
        &mut self,
        name: &str,
        ty: Type,
        rows: Vec<Option<Expr>>,
    ) -> usize {
        self.pointers.push(PointerVariable {
            name: name.into(),
            ty,
            rows,
            value: None,
            may_be_null: false,
            allocates: false,
            depth: self.out.depth,
        });
        self.pointers.len() - 1
    }

    pub(super) fn pointer_in(&self, at: usize) -> Result<Pointer> {
        let PointerVariable { name, value, may_be_null, .. } = &self.pointers[at];
        value
            .clone()
            .map(|pointer| Pointer { may_be_null: *may_be_null, ..pointer })
            .ok_or_else(|| self.out.refuse(format!("the pointer `{name}` has no value here")))
    }

    /// Refuses to tell a pointer from null, unless it is sure to be none. A kernel's arrays are all there.
    pub(super) fn require_not_null(&mut self, operand: Operand) -> Result<()> {
        self.null_tests += 1;
        match operand {
            Operand::PointerVariable(at) if self.pointers[at].may_be_null => Err(self.out.refuse(
                format!("`{}` may be null, and a test of that is not read", self.pointers[at].name),
            )),
            Operand::Pointer(Pointer { may_be_null: true, .. }) => {
                Err(self.out.refuse("this pointer may be null, and a test of that is not read"))
            }
            other => self.pointer(other).map(drop),
        }
    }

    /// The bytes of what a pointer variable points to.
    pub(super) fn bytes_behind(&self, at: usize) -> Expr {
        let PointerVariable { ty, rows, .. } = &self.pointers[at];
        product(rows.iter().flatten().cloned()) * ty.bytes()
    }

    pub(super) fn loop_start(&self) -> LoopStart {
        LoopStart {
            pointers: self.pointers.len(),
            allocations: self.out.nest.allocated.len(),
            null_tests: self.null_tests,
        }
    }

    /// Refuses a value that a variable would keep for a later step of a loop. `None` is null.
    fn check_carried(&self, at: usize, value: Option<&Pointer>) -> Result<()> {
        let Some(start) = self.loops.iter().find(|start| at < start.pointers) else {
            return Ok(());
        };
        let (name, allocated) =
            (&self.pointers[at].name, &self.out.nest.allocated[start.allocations..]);
        match value {
            _ if value.is_none_or(|it| it.may_be_null) && self.null_tests > start.null_tests => {
                Err(self.out.refuse(format!(
                    "`{name}` may become null in a loop that tests a pointer for that"
                )))
            }
            Some(pointer) if allocated.contains(&pointer.array) => Err(self
                .out
                .refuse(format!("`{name}` keeps memory that each step of a loop allocates anew"))
                .hint("declare it inside the loop, or allocate before the loop")),
            _ => Ok(()),
        }
    }

    pub(super) fn point(&mut self, at: usize, value: Operand) -> Result<()> {
        let PointerVariable { name, ty, rows, value: known, .. } = &self.pointers[at];
        let (name, ty, rows, known) = (name.clone(), *ty, rows.clone(), known.clone());
        let pointer = match value {
            Operand::Null | Operand::Value(Value { expr: Expr::Int(0), .. }) => {
                self.pointers[at].may_be_null = true;
                return self.check_carried(at, None);
            }
            Operand::Memory { bytes, is_zeroed } if rows.iter().all(Option::is_some) => {
                let (id, each) = (self.out.local(&name, ty), self.bytes_behind(at));
                let extents =
                    [vec![Some(Expr::op(Op::FloorDiv, [bytes, each]))], rows.clone()].concat();
                self.out.nest.allocated.push(id);
                self.pointers[at].allocates = true;
                let pointer = self.array(id, extents.clone())?;
                if is_zeroed {
                    self.fill(id, extents.into_iter().flatten().collect())?;
                }
                pointer
            }
            other => {
                let pointer = self.pointer(other)?;
                // A pointer that only moves within its array keeps nothing new.
                let moves = known.as_ref().is_some_and(|own| own.array == pointer.array)
                    && self.pointers[at].allocates;
                if !moves {
                    self.check_carried(at, Some(&pointer))?;
                }
                pointer
            }
        };
        let pointer = self.retyped(pointer, ty, &rows)?;
        let own = known.unwrap_or_else(|| {
            let subscripts =
                pointer.subscripts.iter().map(|_| Expr::scalar(self.out.local(&name, Type::I64)));
            Pointer { subscripts: subscripts.collect(), ..pointer.clone() }
        });
        if (own.array, own.is_flat, own.subscripts.len())
            != (pointer.array, pointer.is_flat, pointer.subscripts.len())
        {
            let [first, second] = [&own, &pointer].map(|it| &self.out.nest[it.array].name);
            return Err(self.out.refuse(format!("`{name}` points into `{first}`, and is made to point into `{second}`"))
                .hint("in place of swapping two pointers, take two steps in each pass, or copy the new values back"));
        }
        for (variable, subscript) in
            own.subscripts.iter().filter_map(Expr::id).zip(pointer.subscripts)
        {
            self.out.set(variable, subscript)?;
        }
        self.starts.extend(own.subscripts.first().cloned());
        let variable = &mut self.pointers[at];
        let may_stay_null = variable.may_be_null && variable.depth != self.out.depth;
        (variable.value, variable.may_be_null) = (Some(own), pointer.may_be_null || may_stay_null);
        Ok(())
    }
}
