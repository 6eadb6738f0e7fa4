//! From declarations to variables: their types, their bounds and their values.

use std::collections::BTreeSet;

use super::Procedure;
use super::array::{Array, Variable};
use super::names::{Entity, Symbol, is_specification};
use super::tree::Node;
use crate::error::Result;
use crate::form::{Expr, Id, Kind, Type};
use crate::read::{MOST_LISTED, Value};

/// The lower bound of a dimension, and its extent unless that is left open.
pub type Bounds = (Expr, Option<Expr>);

/// The type of a kind, which is a number of bytes.
pub fn of_kind(word: &str, kind: i64) -> Option<Type> {
    Some(match (word, kind) {
        ("real", 4) => Type::F32,
        ("real", 8) => Type::F64,
        ("complex", 4) => Type::C64,
        ("complex", 8) => Type::C128,
        ("logical", 1) => Type::Bool,
        ("integer", 1) => Type::I8,
        ("integer", 2) => Type::I16,
        ("integer" | "logical", 4) => Type::I32,
        ("integer" | "logical", 8) => Type::I64,
        _ => return None,
    })
}

impl<'a> Procedure<'a> {
    /// What the present scope declares of one of its own names, unless that is something unread.
    pub(super) fn entity(&self, name: &str, is_dummy: bool) -> Result<Entity<'a>> {
        let entity = self.scopes[self.scope]
            .entities
            .get(&name.to_ascii_lowercase())
            .cloned()
            .unwrap_or_default();
        let unread = ["optional", "pointer", "external", "allocatable"]
            .into_iter()
            .find(|it| entity.has(it));
        match unread {
            Some(attribute) => {
                let what = if is_dummy { "argument" } else { "result" };
                Err(crate::error::Refusal::new(
                    entity.row,
                    format!("the {what} `{name}` is {attribute}, which is not read"),
                ))
            }
            None => Ok(entity),
        }
    }

    /// A name's type, and how a declaration spells that.
    pub(super) fn type_of(&mut self, name: &str, entity: &Entity<'a>) -> Result<(Type, String)> {
        let letter = name.bytes().next().unwrap_or_default().to_ascii_lowercase();
        self.out.row = entity.ty.map_or(self.out.row, Node::row);
        let (word, kind) = match entity
            .ty
            .map_or_else(|| self.implicit_type(name, letter), |ty| Ok(Some(ty)))?
        {
            None => (if (b'i'..=b'n').contains(&letter) { "integer" } else { "real" }.into(), 4),
            Some(ty) if ty.kind() != "intrinsic_type" || entity.has("length") => (String::new(), 0),
            Some(ty) => match (ty.keyword(), ty.field("kind").ok()) {
                (word, _) if word.starts_with("double") => {
                    (if ty.word().ends_with("complex") { "complex" } else { "real" }.into(), 8)
                }
                (word, Some(kind)) if word != "character" => {
                    let (value, is_bytes) = (
                        kind.head().field("value").unwrap_or(kind.head()),
                        kind.text().starts_with('*'),
                    );
                    let parts = if is_bytes && word == "complex" { 2 } else { 1 };
                    (word, self.constant(value)? / parts)
                }
                (word, _) => (word, 4),
            },
        };
        let ty = of_kind(&word, kind).ok_or_else(|| {
            self.out.refuse(format!("the type of `{name}` is not read"))
                .hint("a kernel has integers, logicals, and reals and complex numbers of single and double precision")
        })?;
        Ok((ty, format!("{word}({kind})")))
    }

    /// The type that an `implicit` statement gives a first letter, if one does.
    fn implicit_type(&self, name: &str, letter: u8) -> Result<Option<Node<'a>>> {
        let mut scope = Some(self.scope);
        while let Some(at) = scope {
            let mut ty = None;
            for part in self.scopes[at].implicit.iter().flat_map(|statement| statement.parts()) {
                let word = part.word();
                let range = word.bytes().next().zip(word.bytes().last());
                match part.kind() {
                    "none" => {
                        return Err(self.missing_module(name).unwrap_or_else(|| {
                            self.out.refuse(format!("`{name}` is not declared"))
                        }));
                    }
                    "implicit_range"
                        if range.is_some_and(|(first, last)| (first..=last).contains(&letter)) =>
                    {
                        return Ok(ty);
                    }
                    "implicit_range" => {}
                    _ => ty = Some(part),
                }
            }
            scope = self.scopes[at].host;
        }
        Ok(None)
    }

    /// The variable or the constant of a name. One that nothing declares is a new scalar of the procedure.
    pub(super) fn variable(&mut self, name: &str) -> Result<Variable> {
        match self.symbol(name)? {
            Some(Symbol::Variable(variable)) => Ok(variable),
            Some(_) => {
                Err(self.out.refuse(format!("`{name}` is a procedure, and is not read as a value")))
            }
            None => {
                self.missing_module(name).map_or(Ok(()), Err)?;
                let mut owner = self.scope;
                while let Some(host) = self.scopes[owner].host.filter(|_| {
                    self.scopes[owner].unit.is_none_or(|it| it.kind() == "block_construct")
                }) {
                    owner = host;
                }
                let variable = self
                    .within(owner, |this| this.declared(name, &Entity::default(), None, false))?;
                self.scopes[owner]
                    .symbols
                    .insert(name.to_ascii_lowercase(), Symbol::Variable(variable.clone()));
                Ok(variable)
            }
        }
    }

    /// Declares the local arrays of a unit, whose extents are those at its start, and the scalars that its own
    /// procedures share with it unannounced.
    pub(super) fn declare_locals(&mut self, unit: Node<'a>) -> Result<()> {
        let mut used = Vec::new();
        for statement in unit.parts().into_iter().skip(1).filter(|it| !is_specification(*it)) {
            let all = [statement].into_iter().chain(statement.procedures());
            all.for_each(|it| {
                it.visit(&mut |node| used.extend((node.kind() == "identifier").then_some(node)))
            });
        }
        for name in used {
            let entity = self.scopes[self.scope].entities.get(&name.word());
            if entity.is_some_and(|it| it.shape.is_some()) {
                self.variable(name.text())?;
            }
        }
        let mut assigned = Vec::new();
        unit.visit(&mut |node| match node.kind() {
            "assignment_statement" | "loop_control_expression"
                if node.head().kind() == "identifier" =>
            {
                assigned.push(node.head().text())
            }
            _ => {}
        });
        // A name that both mention is the host's, whichever of them sets it.
        let inner: BTreeSet<String> =
            unit.procedures().into_iter().flat_map(values_in).map(Node::word).collect();
        let scope = &self.scopes[self.scope];
        let is_shared = |name: &Node| {
            inner.contains(&name.word()) && !scope.entities.contains_key(&name.word())
        };
        assigned.extend(values_in(unit).into_iter().filter(is_shared).map(Node::text));
        let is_host = !unit.procedures().is_empty();
        assigned.into_iter().filter(|_| is_host).try_for_each(|name| self.variable(name).map(drop))
    }

    /// The variable of a declaration. It is the `argument` of the kernel if there is one. A name `is_shared`
    /// if it belongs to a module or to the main program.
    pub(super) fn declared(
        &mut self,
        name: &str,
        entity: &Entity<'a>,
        argument: Option<Id>,
        is_shared: bool,
    ) -> Result<Variable> {
        let is_saved = entity.value.is_some()
            || self.scopes[self.scope].saves_all
            || ["save", "data"].iter().any(|it| entity.has(it));
        let fault = match () {
            () if entity.has("parameter") || argument.is_some() => None,
            () if entity.has("enumerator") => Some("is an enumerator, which is not read"),
            () if is_shared || entity.has("common") => {
                Some("is a variable of a module, of the main program or of a common block")
            }
            () if entity.has("pointer") || entity.has("equivalence") => {
                Some("shares its memory with other names")
            }
            () => is_saved.then_some("keeps its value from one call to the next"),
        };
        if let Some(fault) = fault {
            return Err(self
                .out
                .refuse(format!("`{name}` {fault}"))
                .hint("pass it as an argument, or make it a parameter or a plain local variable"));
        }
        let ty = self.type_of(name, entity)?.0;
        let value = entity.value.map(|value| self.array(value)).transpose()?;
        let Some(shape) = entity.shape else {
            let value = value.map(|it| self.out.convert(it.element, ty)).transpose()?;
            return Ok(Array::scalar(
                value.unwrap_or_else(|| Value::new(Expr::scalar(self.out.local(name, ty)), ty)),
            )
            .into());
        };
        let id = argument.unwrap_or_else(|| self.out.local(name, ty));
        if entity.has("allocatable") {
            return Ok(Variable {
                is_allocated: false,
                is_allocatable: true,
                ..self.whole_array(id, vec![(1.into(), None); shape.parts().len()])
            });
        }
        let mut bounds = self.bounds(shape)?;
        if argument.is_some() {
            self.open_extents(id, entity, &mut bounds);
        }
        if let Some(value) = value {
            bounds
                .iter_mut()
                .zip(&value.shape)
                .for_each(|((_, extent), own)| *extent = extent.take().or(Some(own.clone())));
            let count = bounds
                .iter()
                .try_fold(1, |count, (_, extent)| extent.as_ref()?.as_int()?.checked_mul(count));
            self.out.nest.variables[id.0].table = self.table(value, count, ty)?;
        }
        self.allocate(id, bounds)
    }

    pub(super) fn allocate(&mut self, id: Id, bounds: Vec<Bounds>) -> Result<Variable> {
        self.dense.insert(id, bounds.iter().map(|it| it.1.clone()).collect());
        self.out.declare(id, bounds.iter().rev().map(|it| it.1.clone()).collect())?;
        Ok(self.whole_array(id, bounds))
    }

    /// The extents of an argument of assumed shape are new sizes, which are those of the last such argument
    /// of its rank unless they are given.
    fn open_extents(&mut self, id: Id, entity: &Entity, bounds: &mut [Bounds]) {
        let nest = &mut self.out.nest;
        if !entity.has_assumed_shape() {
            // Before there was `*`, a last extent of 1 stood for any.
            bounds
                .last_mut()
                .into_iter()
                .for_each(|(_, extent)| drop(extent.take_if(|it| *it == Expr::Int(1))));
            return;
        }
        let is_assumed = |extents: &&Vec<Option<Expr>>| {
            extents.len() == bounds.len()
                && extents.iter().all(|it| matches!(it, Some(Expr::Size(_))))
        };
        let like = self.dense.values().rfind(is_assumed).cloned();
        for (at, (_, extent)) in bounds.iter_mut().enumerate() {
            let size = nest.add(
                &format!("{}_{}", nest[id].name, at + 1),
                Type::U64,
                Kind::Size,
                entity.row,
            );
            nest.defaults.extend(like.as_ref().and_then(|like| Some((size, like[at].clone()?))));
            *extent = Some(Expr::Size(size));
        }
    }

    /// The bounds in a declaration's list, as they are now.
    pub(super) fn bounds(&mut self, list: Node<'a>) -> Result<Vec<Bounds>> {
        let of_dimension = |dimension: Node<'a>| {
            let (lower, upper) = match dimension.between_colons()[..] {
                [lower, upper] if dimension.kind() == "extent_specifier" => (lower, upper),
                _ => (None, Some(dimension)),
            };
            let lower = lower.map_or(Ok(1.into()), |it| self.index(it))?;
            let upper = upper
                .filter(|it| it.kind() != "assumed_size")
                .map(|it| self.index(it))
                .transpose()?;
            Ok((lower.clone(), upper.map(|upper| upper - lower + 1)))
        };
        list.parts().into_iter().map(of_dimension).collect()
    }

    /// The elements of a constant array, in the order of memory.
    fn table(&mut self, value: Array, count: Option<i64>, ty: Type) -> Result<Vec<Expr>> {
        let listed = value
            .element
            .expr
            .id()
            .map(|id| self.out.nest[id].table.clone())
            .filter(|it| !it.is_empty() && value.is_listed);
        let all = listed.or_else(|| {
            value.shape.is_empty().then(|| {
                vec![value.element.expr.clone(); count.unwrap_or(0).clamp(0, MOST_LISTED) as usize]
            })
        });
        let all = all.filter(|all| Some(all.len() as i64) == count);
        let all = all.ok_or_else(|| self.out.refuse("a constant array is read only as a list of its elements, which `reshape` may shape"))?;
        all.into_iter()
            .map(|it| Ok(self.out.convert(Value::new(it, value.element.ty), ty)?.expr))
            .collect()
    }
}

/// The names that a unit's own statements use as plain values, and not as procedures or keywords.
fn values_in(unit: Node) -> Vec<Node> {
    const HOLDERS: &str = "assignment_statement loop_control_expression argument_list parenthesized_expression \
        math_expression unary_expression relational_expression logical_expression extent_specifier";
    let mut names = Vec::new();
    for statement in unit.parts().into_iter().skip(1) {
        if !is_specification(statement) && statement.kind() != "internal_procedures" {
            statement.visit(&mut |node| {
                if HOLDERS.split(' ').any(|kind| kind == node.kind()) {
                    names.extend(node.parts().into_iter().filter(|it| it.kind() == "identifier"));
                }
            });
        }
    }
    names
}
