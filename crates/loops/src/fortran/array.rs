//! Array syntax. An array's value is that of its element at some counters, which start at 0.

use super::Procedure;
use super::declare::Bounds;
use super::tree::Node;
use crate::error::Result;
use crate::form::{Assign, Axis, Expr, Id, Op, Poly, Stmt, Type};
use crate::read::{MOST_LISTED, Reader, Value};

#[derive(Clone)]
pub struct Array {
    /// One counter and one extent for each dimension, in Fortran's order. A scalar has none.
    pub counters: Vec<Id>,
    pub shape: Vec<Expr>,
    pub element: Value,
    /// Whether its elements, in order, are just those of a table.
    pub is_listed: bool,
    /// Whether it is a part of a variable that [is strided](Variable::is_strided).
    pub is_of_strided: bool,
    /// Whether it is a variable or a part of one, as opposed to a value such as `cshift(a, 1)`.
    pub is_variable: bool,
}

/// What a name stands for. If its element is a read, it can be assigned.
#[derive(Clone)]
pub struct Variable {
    pub counters: Vec<Id>,
    pub bounds: Vec<Bounds>,
    pub element: Value,
    pub is_allocated: bool,
    pub is_allocatable: bool,
}

impl Array {
    pub fn scalar(element: Value) -> Array {
        Array {
            counters: Vec::new(),
            shape: Vec::new(),
            element,
            is_listed: false,
            is_of_strided: false,
            is_variable: false,
        }
    }

    pub fn with(&self, element: Value) -> Array {
        Array { element, is_listed: false, ..self.clone() }
    }

    /// Its element at these positions.
    pub fn at(&self, positions: impl IntoIterator<Item = Expr>) -> Value {
        let values: Vec<(Id, Expr)> = self.counters.iter().copied().zip(positions).collect();
        Value::new(self.element.expr.with(&values), self.element.ty)
    }

    /// Its element at the counters of another array.
    pub fn along(&self, other: &Array) -> Value {
        self.at(other.counters.iter().copied().map(Expr::Counter))
    }

    /// From the last dimension to the first, which is the order of memory.
    pub fn axes(&self) -> Vec<Axis> {
        let both = self.counters.iter().zip(&self.shape).rev();
        both.map(|(id, stop)| Axis { id: *id, start: 0.into(), stop: stop.clone() }).collect()
    }
}

impl Variable {
    /// Whether it stands for a section such as `a(1, :)` or `a(::2)`, whose neighbouring elements are no
    /// neighbours in `a`.
    fn is_strided(&self) -> bool {
        let Expr::Read(_, subscripts) = &self.element.expr else { return false };
        let mut both =
            subscripts.iter().rev().zip(self.counters.iter().copied().map(Expr::Counter));
        both.any(|(subscript, counter)| {
            !matches!(Poly::of(subscript).linear_in(&counter), Some((1, _)))
        })
    }
}

impl From<Array> for Variable {
    fn from(Array { counters, shape, element, .. }: Array) -> Variable {
        let bounds = shape.into_iter().map(|extent| (1.into(), Some(extent))).collect();
        Variable { counters, bounds, element, is_allocated: true, is_allocatable: false }
    }
}

impl<'a> Procedure<'a> {
    /// A new counter for a dimension.
    pub(super) fn counter(&mut self, dimension: usize) -> Id {
        self.out.counter(["i", "j", "k", "l"].get(dimension).unwrap_or(&"m"))
    }

    pub(super) fn whole_array(&mut self, id: Id, bounds: Vec<Bounds>) -> Variable {
        let counters: Vec<Id> = (0..bounds.len()).map(|at| self.counter(at)).collect();
        let element = Value::new(
            Expr::Read(id, counters.iter().rev().copied().map(Expr::Counter).collect()),
            self.out.nest[id].ty,
        );
        Variable { counters, bounds, element, is_allocated: true, is_allocatable: false }
    }

    /// An element or a section of a variable. With no `subscripts` it is all of it.
    pub(super) fn section(
        &mut self,
        name: &str,
        variable: Variable,
        subscripts: Option<Vec<Node<'a>>>,
    ) -> Result<Array> {
        let rank = variable.bounds.len();
        if !variable.is_allocated {
            return Err(self
                .out
                .refuse(format!("`{name}` is not allocated here"))
                .hint("it takes one `allocate`, before its first use"));
        }
        if subscripts.as_ref().is_some_and(|all| all.len() != rank) {
            return Err(self
                .out
                .refuse(format!("`{name}` has {}", rhocast_text::count(rank, "dimension"))));
        }
        let (mut section, mut positions) = (Array::scalar(variable.element.clone()), Vec::new());
        section.is_of_strided = variable.is_strided();
        for (at, (lower, extent)) in variable.bounds.into_iter().enumerate() {
            let triplet = match subscripts.as_ref().map(|all| all[at]) {
                Some(one) if one.kind() != "extent_specifier" => {
                    let index = self.array(one)?;
                    if !index.element.ty.is_integer() || index.shape.len() > 1 {
                        return Err(self
                            .out
                            .refuse("a subscript is an integer, or a vector of them"));
                    }
                    section.counters.extend(index.counters);
                    section.shape.extend(index.shape);
                    positions.push(index.element.expr - lower);
                    continue;
                }
                triplet => triplet.map(Node::between_colons).unwrap_or_default(),
            };
            let mut part =
                |at: usize| triplet.get(at).copied().flatten().map(|it| self.index(it)).transpose();
            let (first, last, step) =
                (part(0)?.unwrap_or(lower.clone()), part(1)?, part(2)?.unwrap_or(1.into()));
            let last = last.or(extent.map(|extent| extent + lower.clone() - 1));
            let last = last.ok_or_else(|| {
                self.out.refuse(format!(
                    "the last extent of `{name}` is not declared, so it needs an upper bound here"
                ))
            })?;
            let counter = self.counter(at);
            section.counters.push(counter);
            section
                .shape
                .push(Expr::op(Op::FloorDiv, [last - first.clone() + step.clone(), step.clone()]));
            positions.push(first - lower + step * Expr::Counter(counter));
        }
        section.element.expr = section
            .element
            .expr
            .with(&Vec::from_iter(variable.counters.into_iter().zip(positions)));
        (section.is_listed, section.is_variable) = (subscripts.is_none(), true);
        Ok(section)
    }

    /// The shape that some operands share, with the element of each.
    pub(super) fn conform(&self, operands: &[Array]) -> Result<(Array, Vec<Value>)> {
        let frame = operands
            .iter()
            .rev()
            .max_by_key(|it| it.shape.len())
            .ok_or_else(|| self.out.refuse("this takes arguments"))?;
        match operands.iter().all(|it| it.shape.is_empty() || it.shape.len() == frame.shape.len()) {
            true => Ok((frame.clone(), operands.iter().map(|it| it.along(frame)).collect())),
            false => Err(self.out.refuse("these arrays have different ranks")),
        }
    }

    /// A new array with a shape, whose element `read` gives. It may add statements for that.
    pub(super) fn stored(
        &mut self,
        name: &str,
        frame: &Array,
        read: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Array> {
        let (mut body, value) = self.apart(read)?;
        let (id, axes) = (self.out.local(name, value.ty), frame.axes());
        body.push(Stmt::Assign(Assign::new(
            id,
            axes.iter().map(Axis::counter).collect(),
            value.expr,
            self.out.row,
        )));
        if !axes.is_empty() {
            self.out.declare(id, axes.iter().map(|axis| Some(axis.stop.clone())).collect())?;
        }
        let element =
            Value::new(Expr::Read(id, axes.iter().map(Axis::counter).collect()), value.ty);
        self.out.each(axes, body);
        Ok(frame.with(element))
    }

    /// `[a, b, c]`, or `[(f(i), i = first, last)]`.
    pub(super) fn constructed(&mut self, list: Node<'a>) -> Result<Array> {
        let mut items = list.parts();
        if let [only] = items[..]
            && only.kind() == "implied_do_loop_expression"
        {
            let [item, control] = only.split()?;
            return self.scoped(|this| {
                let axis = this.ranging(&control.parts())?;
                Ok(Array {
                    counters: vec![axis.id],
                    shape: vec![axis.stop],
                    ..Array::scalar(this.scalar(item)?)
                })
            });
        }
        let declared = list.fields("type").pop().inspect(|ty| items.retain(|it| it != ty));
        let declared = declared
            .map(|ty| {
                self.type_of("list", &super::names::Entity { ty: Some(ty), ..Default::default() })
            })
            .transpose()?;
        let values = items.into_iter().map(|it| self.scalar(it)).collect::<Result<Vec<Value>>>()?;
        let ty = declared
            .map(|it| it.0)
            .or(values.iter().map(|it| it.ty).max())
            .filter(|_| values.len() as i64 <= MOST_LISTED);
        let ty = ty
            .ok_or_else(|| self.out.refuse(format!("a list has from 1 to {MOST_LISTED} values")))?;
        let values = values
            .into_iter()
            .map(|it| Ok(self.out.convert(it, ty)?.expr))
            .collect::<Result<Vec<Expr>>>()?;
        let id = self.out.local("list", ty);
        let variable = self.allocate(id, vec![(1.into(), Some((values.len() as i64).into()))])?;
        match values.iter().any(|it| it.has_data() || it.has_counter()) {
            true => (0..).zip(values).try_for_each(|(at, it)| {
                self.out.assign(id, vec![Expr::Int(at)], Value::new(it, ty))
            })?,
            false => self.out.nest.variables[id.0].table = values,
        }
        self.section("list", variable, None)
    }

    /// Gives a name of the present scope the values of `name, first, last[, step]`, at a new counter.
    pub(super) fn ranging(&mut self, parts: &[Node<'a>]) -> Result<Axis> {
        let ([name, first, last] | [name, first, last, _]) = parts else {
            return Err(self.out.refuse("this range is not read"));
        };
        let (first, last) = (self.index(*first)?, self.index(*last)?);
        let (step, id) = (
            parts.get(3).map_or(Ok(1.into()), |it| self.index(*it))?,
            self.out.counter(name.text()),
        );
        let value = Value::new(first.clone() + step.clone() * Expr::Counter(id), Type::I32);
        self.define(name.text(), super::Symbol::Variable(Array::scalar(value).into()));
        Ok(Axis {
            id,
            start: 0.into(),
            stop: Expr::op(Op::FloorDiv, [last - first + step.clone(), step]),
        })
    }

    /// Assigns a section, for all the `outer` counters at once, where each of the `tests` and of the masks
    /// holds. Everything sees the old values, so they go through a temporary if there is any doubt.
    pub(super) fn update(
        &mut self,
        outer: &[Axis],
        tests: &[Expr],
        target: Array,
        value: Array,
    ) -> Result<()> {
        let Expr::Read(id, subscripts) = target.element.expr.clone() else {
            return Err(self.out.refuse("this cannot be assigned"));
        };
        let (frame, values) =
            self.conform(&[[target.clone(), value].to_vec(), self.masks.clone()].concat())?;
        if target.shape.len() < frame.shape.len() {
            return Err(self.out.refuse("an array is assigned to a scalar"));
        }
        let test = Expr::all(
            tests.iter().cloned().chain(values[2..].iter().map(|mask| mask.clone().truth())),
        );
        let (mut value, axes) = (
            self.out.convert(values[1].clone(), target.element.ty)?.expr,
            [outer, &target.axes()].concat(),
        );
        let reads_others = |expr: &Expr| {
            let is_other = |node: &Expr| matches!(node, Expr::Read(own, _) if *own == id && *node != target.element.expr);
            let in_fold = |node: &Expr| matches!(node, Expr::Fold(..)) && node.uses(id);
            !axes.is_empty() && (expr.any(&is_other) || expr.any(&in_fold))
        };
        if subscripts.iter().any(|it| !axes.is_empty() && it.uses(id)) {
            return Err(self.out.refuse("this assignment changes its own subscripts"));
        }
        let (row, mut test) = (self.out.row, test);
        let guarded = |test: &Expr, target, subscripts, value| {
            let assign = vec![Stmt::Assign(Assign::new(target, subscripts, value, row))];
            if *test == Expr::Int(1) {
                assign
            } else {
                vec![Stmt::If(test.clone(), assign, Vec::new(), row)]
            }
        };
        let mut aside = |name, ty, test: &Expr, value| {
            let (new, own) =
                (self.out.local(name, ty), Vec::from_iter(axes.iter().map(Axis::counter)));
            self.out.declare(new, axes.iter().map(|axis| Some(axis.stop.clone())).collect())?;
            self.out.each(axes.clone(), guarded(test, new, own.clone(), value));
            Ok(Expr::Read(new, own))
        };
        if reads_others(&test) {
            test = Value::new(aside("mask", Type::Bool, &1.into(), test)?, Type::Bool).truth();
        }
        if reads_others(&value) {
            value = aside("new", target.element.ty, &test, value)?;
        }
        self.out.each(axes.clone(), guarded(&test, id, subscripts, value));
        Ok(())
    }
}
