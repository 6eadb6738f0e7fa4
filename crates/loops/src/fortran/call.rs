//! Calls of the source's own procedures, which are written out in place.

use std::{iter, mem};

use super::array::{Array, Variable};
use super::names::{self, Entity, Symbol};
use super::tree::Node;
use super::{Dummy, Procedure};
use crate::error::Result;
use crate::form::{Expr, Id, Kind, Poly};
use crate::read::{Reader, Value};

/// An actual argument, and whether the procedure may assign it.
type Actual = (Array, bool);

/// The arguments in the order of some names, which keywords may give. Those that are left out are `None`.
pub fn by_keyword<'a>(names: &[&str], arguments: &[Node<'a>]) -> Option<Vec<Option<Node<'a>>>> {
    let mut found = vec![None; names.len()];
    for (at, argument) in arguments.iter().enumerate() {
        let (at, value) =
            match argument.field("name").ok().filter(|_| argument.kind() == "keyword_argument") {
                Some(name) => (
                    names.iter().position(|own| own.eq_ignore_ascii_case(name.text()))?,
                    argument.field("value").ok()?,
                ),
                None => (at, *argument),
            };
        *found.get_mut(at)? = Some(value);
    }
    Some(found)
}

impl<'a> Procedure<'a> {
    /// A procedure's statements.
    pub(super) fn body(&mut self, unit: Node<'a>) -> Result<()> {
        self.declare_locals(unit)?;
        let outer = (self.whole, mem::take(&mut self.exits), mem::take(&mut self.masks));
        self.leavable(|this, flag| {
            this.whole = Some(flag);
            this.statements(&unit.parts()[1..])
        })?;
        (self.whole, self.exits, self.masks) = outer;
        Ok(())
    }

    /// The value of a call, if it is a function's. `symbol` is what the name stands for.
    pub(super) fn call(
        &mut self,
        name: &str,
        symbol: Option<Symbol<'a>>,
        arguments: &[Node<'a>],
    ) -> Result<Option<Array>> {
        let entity = iter::successors(Some(self.scope), |at| self.scopes[*at].host)
            .find_map(|at| self.scopes[at].entities.get(&name.to_ascii_lowercase()));
        let (unit, host) = match symbol {
            Some(Symbol::Procedure(unit, host)) => (unit, host),
            _ => {
                let is_own = entity.is_some_and(|it| it.has("external"))
                    || self.interfaces.contains(&name.to_ascii_lowercase());
                if let Some(value) = (!is_own)
                    .then(|| self.intrinsic(&name.to_ascii_lowercase(), arguments))
                    .transpose()?
                    .flatten()
                {
                    return Ok(Some(Array { is_variable: false, ..value }));
                }
                let external = self
                    .root
                    .procedures()
                    .into_iter()
                    .find(|it| it.name().eq_ignore_ascii_case(name));
                let unknown = || {
                    self.out.refuse(format!("the call of `{name}` is not read")).hint("a kernel may call the procedures of its own source, and most numeric intrinsics")
                };
                (external.ok_or_else(|| self.missing_module(name).unwrap_or_else(unknown))?, None)
            }
        };
        let all = by_keyword(&names::parameters(unit), arguments)
            .and_then(|all| all.into_iter().collect::<Option<Vec<_>>>());
        let all =
            all.ok_or_else(|| self.out.refuse(format!("these are not the arguments of `{name}`")))?;
        let mut actuals = Vec::new();
        for argument in all {
            let actual = self.array(argument)?;
            let is_variable =
                actual.is_variable && matches!(argument.kind(), "identifier" | "call_expression");
            actuals.push((actual, is_variable));
        }
        let is_elemental = unit.head().parts().iter().any(|it| it.word() == "elemental");
        if !is_elemental || actuals.iter().all(|(it, _)| it.shape.is_empty()) {
            return self.inline(unit, host, actuals);
        }
        let (frame, elements) =
            self.conform(&Vec::from_iter(actuals.iter().map(|it| it.0.clone())))?;
        let actuals = elements
            .into_iter()
            .map(Array::scalar)
            .zip(actuals.into_iter().map(|it| it.1))
            .collect();
        if unit.kind() == "function" {
            let element = |this: &mut Self| {
                this.inline(unit, host, actuals)?.map(|it| it.element).ok_or_else(|| unit.unread())
            };
            return self.stored(name, &frame, element).map(Some);
        }
        let body = self.block(|this| this.inline(unit, host, actuals).map(drop))?;
        self.out.each(frame.axes(), body);
        Ok(None)
    }

    fn inline(
        &mut self,
        unit: Node<'a>,
        host: Option<usize>,
        actuals: Vec<Actual>,
    ) -> Result<Option<Array>> {
        let scope = self.open_in(unit, host)?;
        self.nested(unit.name(), scope, |this| {
            let mut all: Vec<(&str, Actual)> =
                names::parameters(unit).into_iter().zip(actuals).collect();
            // The bounds of arrays may use the scalars.
            all.sort_by_key(|(name, _)| this.entity(name, true).is_ok_and(|it| it.shape.is_some()));
            for (name, actual) in all {
                let entity = this.entity(name, true)?;
                let variable = this.associated(name, &entity, actual)?;
                this.define(name, Symbol::Variable(variable));
            }
            let result = names::result_name(unit);
            if let Some(name) = result {
                let entity = this.entity(name, false)?;
                let variable = this.declared(name, &entity, None, false)?;
                this.define(name, Symbol::Variable(variable));
            }
            this.body(unit)?;
            result
                .map(|name| this.variable(name).and_then(|it| this.section(name, it, None)))
                .transpose()
        })
    }

    /// A variable stays one, with its subscripts as they are now. Any other value is computed now.
    pub(super) fn settled(
        &mut self,
        name: &str,
        (mut actual, is_variable): Actual,
    ) -> Result<Array> {
        match &mut actual.element.expr {
            Expr::Read(_, subscripts) if is_variable => {
                for subscript in subscripts.iter_mut().filter(|it| it.has_data()) {
                    let varies = |atom: &Expr| actual.counters.iter().any(|id| atom.uses(*id));
                    let poly = Poly::of(subscript);
                    let fixed: Poly = poly
                        .terms()
                        .filter(|(atoms, _)| !atoms.iter().any(varies))
                        .map(|(atoms, k)| Poly::term(atoms.to_vec(), k))
                        .sum();
                    *subscript = (poly.clone() - fixed.clone()).expr()
                        + self.out.index("at", fixed.expr())?;
                }
                Ok(actual)
            }
            Expr::Int(_) | Expr::Real(_) if actual.shape.is_empty() => Ok(actual),
            _ => self.stored(name, &actual, |_| Ok(actual.element.clone())),
        }
    }

    /// What a dummy argument stands for.
    fn associated(
        &mut self,
        name: &str,
        entity: &Entity<'a>,
        (actual, is_variable): Actual,
    ) -> Result<Variable> {
        let (ty, spelled) = self.type_of(name, entity)?;
        if ty != actual.element.ty
            && !(ty.is_integer() && actual.element.ty.is_integer() && !is_variable)
        {
            return Err(self
                .out
                .refuse(format!("`{name}` is {spelled}, and is given another type")));
        }
        if entity.has("value") {
            if entity.shape.is_some() || !actual.shape.is_empty() {
                return Err(self
                    .out
                    .refuse(format!("`{name}` is an array that is passed by value")));
            }
            let copy = self.out.local(name, ty);
            return self
                .out
                .set(copy, actual.element.expr)
                .map(|()| Array::scalar(Value::new(Expr::scalar(copy), ty)).into());
        }
        let mut actual = self.settled(name, (actual, is_variable))?;
        let mut bounds = entity.shape.map_or(Ok(Vec::new()), |shape| self.bounds(shape))?;
        let rank = bounds.len();
        if entity.has_assumed_shape() && rank == actual.shape.len() {
            bounds
                .iter_mut()
                .zip(&actual.shape)
                .for_each(|(bounds, extent)| bounds.1 = Some(extent.clone()));
        } else if rank == actual.shape.len() {
            let mut rows =
                bounds.iter().flat_map(|it| &it.1).zip(&actual.shape).take(rank.saturating_sub(1));
            rows.try_for_each(|(own, given)| self.out.same(own.clone(), given.clone()))?;
        } else if actual.is_of_strided && actual.shape.is_empty() {
            return Err(self
                .out
                .refuse(format!("the array `{name}` is given an element of a section with gaps"))
                .hint("pass a section, as in x(2:n)"));
        } else if let (Expr::Read(id, subscripts), []) =
            (&mut actual.element.expr, &actual.shape[..])
            && let Some(extents) = self.dense.get(id).cloned().filter(|all| all.len() >= rank)
        {
            // An element stands for the memory from there on.
            actual.counters = (0..rank).map(|at| self.counter(at)).collect();
            for (subscript, counter) in subscripts.iter_mut().rev().zip(&actual.counters) {
                *subscript = subscript.clone() + Expr::Counter(*counter);
            }
            let mut rows = bounds
                .iter()
                .flat_map(|it| &it.1)
                .zip(extents.into_iter().flatten())
                .take(rank - 1);
            rows.try_for_each(|(own, given)| self.out.same(own.clone(), given))?;
        } else {
            return Err(self.out.refuse(format!("`{name}` is given an array of another rank")));
        }
        Ok(Variable { bounds, ..actual.into() })
    }

    /// A call of a statement function.
    pub(super) fn formula(
        &mut self,
        name: &str,
        definition: Node<'a>,
        scope: usize,
        arguments: &[Node<'a>],
    ) -> Result<Array> {
        let values = arguments.iter().map(|it| self.scalar(*it)).collect::<Result<Vec<_>>>()?;
        let ([_, dummies], formula) =
            (definition.field("left")?.split()?, definition.field("right")?);
        self.nested(name, scope, |this| {
            let ty = this.type_of(name, &this.entity(name, false)?)?.0;
            let value = this.scoped(|this| {
                for (dummy, value) in dummies.parts().into_iter().zip(values) {
                    let value = this.settled(dummy.text(), (Array::scalar(value), false))?;
                    this.define(dummy.text(), Symbol::Variable(value.into()));
                }
                this.scalar(formula)
            })?;
            this.out.convert(value, ty).map(Array::scalar)
        })
    }

    /// The constants that the main program's first call of a procedure gives its sizes.
    pub(super) fn sizes_in_calls(&self, unit: Node<'a>, dummies: &[Dummy]) -> Vec<(Id, Expr)> {
        let (program, mut calls) = (self.root.part("program"), Vec::new());
        program.into_iter().for_each(|it| {
            it.visit(&mut |node| {
                calls.extend(
                    node.part("argument_list")
                        .filter(|_| node.head().text().eq_ignore_ascii_case(unit.name())),
                )
            })
        });
        let arguments =
            calls.first().and_then(|list| by_keyword(&names::parameters(unit), &list.parts()));
        let constant = |(dummy, argument): (&Dummy, Option<Node<'a>>)| {
            let mut caller = Procedure::new(self.root);
            caller.scope = caller
                .open(program?)
                .ok()
                .filter(|_| self.out.nest[dummy.id].kind == Kind::Size)?;
            Some((dummy.id, caller.constant(argument?).ok()?.into()))
        };
        dummies.iter().zip(arguments.unwrap_or_default()).filter_map(constant).collect()
    }
}
