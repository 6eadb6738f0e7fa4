//! Declarations: of parameters, of local variables, and of those of the file.

use std::mem;

use lang_c::ast::*;
use lang_c::span::Node;

use super::caller::Passed;
use super::expression::Operand;
use super::pointer::Pointer;
use super::types::{CType, Level, enumerations, has_storage, name_of};
use super::unit::Global;
use super::{Function, Symbol};
use crate::error::Result;
use crate::form::{Assign, Axis, Expr, Id, Kind, Stmt, Type};
use crate::read::{DEEPEST_CALL, MOST_LISTED, Reader, Value};

/// The elements of an array with these extents, or `i64::MAX` if there are more.
fn elements(extents: &[i64]) -> i64 {
    extents.iter().copied().fold(1, i64::saturating_mul)
}

impl<'a> Function<'a> {
    pub(super) fn symbol(&mut self, name: &'a str) -> Result<Symbol<'a>> {
        if let Some(known) =
            self.scopes.iter().rev().chain([&self.globals]).find_map(|scope| scope.get(name))
        {
            return Ok(known.clone());
        }
        let Some((global, span)) =
            self.unit.globals.get(name).filter(|_| self.calls <= 2 * DEEPEST_CALL)
        else {
            return Err(self
                .out
                .refuse(format!("`{name}` is not declared"))
                .hint(format!("if it is a macro, give it as -D {name}=VALUE")));
        };
        let outer = mem::replace(&mut self.scopes, vec![Default::default()]);
        self.calls += 1;
        let statements = self.block(|this| match global {
            Global::Enumerator(list) => this.enumerate(list),
            // What a type is said to lack is better shown where it is used.
            Global::Object(declaration, one)
                if has_storage(declaration, StorageClassSpecifier::Typedef) =>
            {
                this.declare(declaration, one)
            }
            Global::Object(declaration, one) => {
                this.at(*span);
                this.global(name, declaration, one)
            }
        })?;
        self.calls -= 1;
        self.prologue.extend(statements);
        self.globals.extend(mem::replace(&mut self.scopes, outer).into_iter().flatten());
        self.globals.get(name).cloned().ok_or_else(|| {
            self.out.refuse(format!("`{name}` is a function, and is not read as a value"))
        })
    }

    /// A variable of the file is a constant if nothing there can change its initial value. Any other is an
    /// argument of the kernel.
    fn global(
        &mut self,
        name: &'a str,
        declaration: &'a Declaration,
        one: &'a InitDeclarator,
    ) -> Result<()> {
        let ty = self.declared(&declaration.specifiers, Some(&one.declarator))?;
        let is_settled = ty.is_const || (ty.levels.is_empty() && !self.unit.changes(name));
        match (&one.initializer, ty.levels.first()) {
            (_, Some(Level::Function(_))) => Ok(()),
            (Some(Node { node: Initializer::Expression(value), .. }), None) if is_settled => {
                let (value, ty) = (self.value(value)?, self.element_type(&ty)?);
                let value = self.out.convert(value, ty)?;
                self.define(name, Symbol::Constant(value));
                Ok(())
            }
            (Some(_), Some(Level::Array { .. })) if is_settled => self.declare(declaration, one),
            (initializer, _) => {
                let symbol = match self.outside(name, &ty, true)? {
                    Operand::Pointer(array) => Symbol::Array(array),
                    Operand::Element(id, _) => Symbol::Scalar(id),
                    size => {
                        let size = self.read(size)?;
                        if let (Some(id), Some(Node { node: Initializer::Expression(value), .. })) =
                            (size.expr.id(), initializer)
                        {
                            let value = self.integer(value)?;
                            self.out.nest.defaults.push((id, value));
                        }
                        Symbol::Constant(size)
                    }
                };
                self.define(name, symbol);
                Ok(())
            }
        }
    }

    pub(super) fn element_type(&self, ty: &CType) -> Result<Type> {
        ty.base.ok_or_else(|| {
            self.out.refuse("the type of the elements behind a `void *` is not known")
        })
    }

    /// A size or an argument of the kernel, which the function's caller gives.
    pub(super) fn outside(
        &mut self,
        name: &str,
        ty: &CType<'a>,
        is_global: bool,
    ) -> Result<Operand> {
        let (base, is_array) = (self.element_type(ty)?, !ty.levels.is_empty());
        let is_pointer = |level: &&Level| matches!(level, Level::Pointer { .. });
        let pointers = ty.levels.iter().filter(is_pointer).count();
        if is_array && matches!(base, Type::I16 | Type::U16) {
            return Err(self
                .out
                .refuse(format!("`{name}` has integers of 16 bits, which no kernel takes")));
        }
        if self.passed.iter().any(|it| self.out.nest[it.id].name == name) {
            return Err(self
                .out
                .refuse(format!("`{name}` names both a parameter and a variable of the file")));
        }
        let has_tables = ty.levels.iter().skip(1).any(|it| is_pointer(&it));
        if has_tables && !ty.levels.iter().skip(usize::from(!is_global)).all(|it| is_pointer(&it)) {
            return Err(self.out.refuse(format!("`{name}` mixes arrays with pointers to rows")));
        }
        let is_size = !is_array && base.is_integer();
        let id = self.out.variable(name, base, if is_size { Kind::Size } else { Kind::Argument });
        let is_restrict = matches!(
            ty.levels[..],
            [Level::Pointer { is_restrict: true } | Level::Array { is_restrict: true, .. }, ..]
        );
        let pointers = if has_tables { ty.levels.len() } else { pointers };
        self.passed.push(Passed {
            id,
            is_array,
            is_restrict: is_restrict && !has_tables,
            is_global,
            pointers,
        });
        Ok(match () {
            () if is_size => Operand::Value(Value::new(Expr::Size(id), base)),
            () if is_array => {
                let extents = self.extents_of(&ty.levels)?;
                Operand::Pointer(self.array(id, extents)?)
            }
            () => Operand::Element(id, Vec::new()),
        })
    }

    pub(super) fn array(&mut self, id: Id, extents: Vec<Option<Expr>>) -> Result<Pointer> {
        self.extents.insert(id, extents.clone());
        let pointer = Pointer::to_start(id, extents[0].clone());
        self.out.declare(id, extents).map(|()| pointer)
    }

    /// A scalar or a pointer, with its first value.
    pub(super) fn declare_with(
        &mut self,
        name: &'a str,
        ty: CType<'a>,
        value: Operand,
    ) -> Result<()> {
        let place = self.scalar(name, ty)?;
        self.store(&place, value)
    }

    /// A new scalar or pointer. An array that is a parameter is a pointer too.
    fn scalar(&mut self, name: &'a str, ty: CType<'a>) -> Result<Operand> {
        let base = self.element_type(&ty)?;
        let (symbol, place) = match ty.levels.split_first() {
            None => {
                let id = self.out.local(name, base);
                (Symbol::Scalar(id), Operand::Element(id, Vec::new()))
            }
            Some((_, inner)) => {
                let rows = self.extents_of(inner)?;
                let at = self.pointer_variable(name, base, rows);
                (Symbol::Pointer(at), Operand::PointerVariable(at))
            }
        };
        self.define(name, symbol);
        Ok(place)
    }

    pub(super) fn declaration(&mut self, Node { node, span }: &'a Node<Declaration>) -> Result<()> {
        self.at(*span);
        enumerations(node).try_for_each(|list| self.enumerate(list))?;
        node.declarators.iter().try_for_each(|one| self.declare(node, &one.node))
    }

    fn enumerate(&mut self, list: &'a EnumType) -> Result<()> {
        let mut next = Expr::Int(0);
        for Node { node, .. } in &list.enumerators {
            let value = node.expression.as_ref().map_or(Ok(next), |value| self.integer(value))?;
            next = value.clone() + 1;
            self.define(&node.identifier.node.name, Symbol::Constant(Value::new(value, Type::I32)));
        }
        Ok(())
    }

    fn declare(&mut self, declaration: &'a Declaration, one: &'a InitDeclarator) -> Result<()> {
        let ty = self.declared(&declaration.specifiers, Some(&one.declarator))?;
        let (name, has) = (name_of(&one.declarator.node).unwrap_or_default(), |class| {
            has_storage(declaration, class)
        });
        match (ty.levels.first(), one.initializer.as_ref().map(|it| &it.node)) {
            _ if has(StorageClassSpecifier::Typedef) => self.define(name, Symbol::Type(ty)),
            (Some(Level::Function(_)), _) => {}
            (_, None) if has(StorageClassSpecifier::Extern) => {}
            (level, _)
                if has(StorageClassSpecifier::Static)
                    && (!ty.is_const || matches!(level, Some(Level::Pointer { .. }))) =>
            {
                let reason =
                    format!("`{name}` is static, and so keeps its value from one call to the next");
                return Err(self
                    .out
                    .refuse(reason)
                    .hint("pass it as a parameter, or declare it without `static`"));
            }
            (Some(Level::Array { .. }), initializer) => self.local_array(name, &ty, initializer)?,
            (_, None) => drop(self.scalar(name, ty)?),
            // A pointer is in scope in its own initial value, as in `*p = malloc(sizeof *p)`.
            (Some(_), Some(Initializer::Expression(value))) => {
                let (place, value) = (self.scalar(name, ty)?, self.operand(value)?);
                self.store(&place, value)?
            }
            (_, Some(Initializer::Expression(value))) => {
                let value = self.operand(value)?;
                match value {
                    Operand::Value(value) if ty.is_const && value.is_constant() => {
                        let value = self.out.convert(value, self.element_type(&ty)?)?;
                        self.define(name, Symbol::Constant(value))
                    }
                    value => self.declare_with(name, ty, value)?,
                }
            }
            _ => return Err(self.out.refuse("a scalar takes one initial value, with no braces")),
        }
        Ok(())
    }

    fn local_array(
        &mut self,
        name: &'a str,
        ty: &CType<'a>,
        initializer: Option<&'a Initializer>,
    ) -> Result<()> {
        if !ty.levels.iter().all(|level| matches!(level, Level::Array { .. })) {
            return Err(self.out.refuse("an array of pointers is not read"));
        }
        let (base, mut extents) = (self.element_type(ty)?, self.extents_of(&ty.levels)?);
        let (id, mut values) = (self.out.local(name, base), Vec::new());
        let lengths: Option<Vec<i64>> =
            extents[1..].iter().map(|it| it.as_ref()?.as_int().filter(|it| *it > 0)).collect();
        match (initializer, &lengths) {
            (None, _) => {}
            (Some(Initializer::List(items)), Some(lengths)) => {
                self.listed(items, lengths, base, &mut values)?
            }
            _ => {
                return Err(self
                    .out
                    .refuse("an array's initial value is read only as a list of numbers"));
            }
        }
        let row = elements(lengths.as_deref().unwrap_or_default());
        let rows =
            extents[0].get_or_insert((values.len().div_ceil(row as usize) as i64).into()).as_int();
        let is_zero = values.iter().all(|it| *it == Expr::Int(0) || *it == Expr::real(0.0));
        let count = rows
            .map(|rows| rows.saturating_mul(row))
            .filter(|count| is_zero || (0..=MOST_LISTED).contains(count));
        let count = count.or(is_zero.then_some(0)).ok_or_else(|| {
            self.out.refuse(format!("a list of values may fill at most {MOST_LISTED} elements"))
        })?;
        let pointer = self.array(id, extents.clone())?;
        self.define(name, Symbol::Array(pointer));
        if is_zero {
            return if initializer.is_some() {
                self.fill(id, extents.into_iter().flatten().collect())
            } else {
                Ok(())
            };
        }
        values.resize(count as usize, self.zero(base)?);
        if values.iter().all(|it| !it.has_data()) {
            self.out.nest.variables[id.0].table = values;
            return Ok(());
        }
        for (at, value) in (0..).zip(values) {
            let (mut left, mut subscripts): (i64, _) = (at, Vec::new());
            for length in lengths.iter().flatten().rev() {
                subscripts.insert(0, Expr::Int(left % length));
                left /= length;
            }
            subscripts.insert(0, left.into());
            self.out.assign(id, subscripts, Value::new(value, base))?;
        }
        Ok(())
    }

    /// Adds the values of a list, for an array whose rows have these extents.
    fn listed(
        &mut self,
        items: &'a [Node<InitializerListItem>],
        lengths: &[i64],
        ty: Type,
        values: &mut Vec<Expr>,
    ) -> Result<()> {
        let row = elements(lengths).min(MOST_LISTED + 1) as usize;
        for Node { node, .. } in items {
            match (&node.initializer.node, &node.designation[..]) {
                (Initializer::Expression(value), []) => {
                    let value = self.value(value)?;
                    values.push(self.out.convert(value, ty)?.expr);
                }
                (Initializer::List(inner), [])
                    if !lengths.is_empty() && values.len().is_multiple_of(row) =>
                {
                    let mut own = Vec::new();
                    self.listed(inner, &lengths[1..], ty, &mut own)?;
                    own.resize(row, self.zero(ty)?);
                    values.extend(own);
                }
                _ => {
                    return Err(self
                        .out
                        .refuse("this list of initial values is not read")
                        .hint("give the values in order, with no designators"));
                }
            }
        }
        Ok(())
    }

    pub(super) fn zero(&mut self, ty: Type) -> Result<Expr> {
        Ok(self.out.convert(Value::new(0.into(), Type::I32), ty)?.expr)
    }

    /// Sets an array to zero.
    pub(super) fn fill(&mut self, id: Id, extents: Vec<Expr>) -> Result<()> {
        let axes: Vec<Axis> = extents
            .into_iter()
            .map(|stop| Axis { id: self.out.counter("e"), start: 0.into(), stop })
            .collect();
        let assign = Assign::new(
            id,
            axes.iter().map(Axis::counter).collect(),
            self.zero(self.out.nest[id].ty)?,
            self.out.row,
        );
        self.out.each(axes, vec![Stmt::Assign(assign)]);
        Ok(())
    }
}
