//! Scopes, and what the names in them stand for. A declaration is worked out when its name is first used,
//! so one that is not read does no harm while nothing needs it.

use std::collections::BTreeMap;
use std::mem;

use super::Procedure;
use super::array::Variable;
use super::tree::Node;
use crate::error::{Refusal, Result};
use crate::form::{Expr, Id, Type};
use crate::read::{DEEPEST_CALL, Reader, Value};

#[derive(Clone)]
pub enum Symbol<'a> {
    Variable(Variable),
    /// An argument of the kernel whose extents are yet to be read.
    Undeclared(Id),
    /// With the scope that contains it, if one does.
    Procedure(Node<'a>, Option<usize>),
    /// A statement function, with its scope.
    Formula(Node<'a>, usize),
}

/// What the declarations of a scope say of a name.
#[derive(Clone, Default)]
pub struct Entity<'a> {
    pub ty: Option<Node<'a>>,
    /// The list of its dimensions.
    pub shape: Option<Node<'a>>,
    pub value: Option<Node<'a>>,
    pub attributes: Vec<String>,
    pub row: usize,
}

#[derive(Default)]
pub struct Scope<'a> {
    pub unit: Option<Node<'a>>,
    pub host: Option<usize>,
    pub entities: BTreeMap<String, Entity<'a>>,
    pub symbols: BTreeMap<String, Symbol<'a>>,
    /// Its `implicit` and its `use` statements.
    pub implicit: Vec<Node<'a>>,
    uses: Vec<Node<'a>>,
    /// Whether a `save` names nothing, and so saves all.
    pub saves_all: bool,
}

impl Entity<'_> {
    pub fn has(&self, attribute: &str) -> bool {
        self.attributes.iter().any(|own| own == attribute)
    }

    pub fn has_assumed_shape(&self) -> bool {
        let is_open = |it: &Node| {
            it.kind() == "extent_specifier" && it.between_colons().last() == Some(&None)
        };
        self.shape.is_some_and(|shape| shape.parts().iter().any(is_open))
    }
}

pub fn parameters<'a>(unit: Node<'a>) -> Vec<&'a str> {
    unit.head()
        .part("parameters")
        .map(|list| list.parts().into_iter().map(Node::text).collect())
        .unwrap_or_default()
}

/// The name under which a function sets its value.
pub fn result_name<'a>(unit: Node<'a>) -> Option<&'a str> {
    (unit.kind() == "function")
        .then(|| unit.head().part("function_result").map_or(unit.name(), |it| it.head().text()))
}

/// The statements that only declare.
pub fn is_specification(node: Node) -> bool {
    const KINDS: &str = "variable_declaration variable_modification parameter_statement implicit_statement use_statement \
        common_statement save_statement data_statement equivalence_statement private_statement public_statement interface \
        import_statement derived_type_definition format_statement namelist_statement enum";
    KINDS.split(' ').any(|kind| kind == node.kind())
}

impl<'a> Scope<'a> {
    fn entity(&mut self, name: Node<'a>) -> &mut Entity<'a> {
        let shape = name.part("size").filter(|_| name.kind() == "sized_declarator");
        let word = if name.kind() == "identifier" { name.word() } else { name.head().word() };
        let entity =
            self.entities.entry(word).or_insert(Entity { row: name.row(), ..Entity::default() });
        entity.shape = shape.or(entity.shape);
        entity
    }

    fn note(&mut self, statement: Node<'a>) -> Result<()> {
        match statement.kind() {
            "use_statement" => self.uses.push(statement),
            "implicit_statement" => self.implicit.push(statement),
            "variable_declaration" | "variable_modification" => {
                for declarator in statement.fields("declarator") {
                    let value = declarator.field("right").ok();
                    let entity = self.entity(declarator.field("left").unwrap_or(declarator));
                    (entity.ty, entity.value) =
                        (statement.field("type").ok().or(entity.ty), value.or(entity.value));
                    for attribute in
                        statement.parts().into_iter().filter(|it| it.kind() == "type_qualifier")
                    {
                        entity.shape = entity.shape.or(attribute
                            .part("argument_list")
                            .filter(|_| attribute.keyword() == "dimension"));
                        entity.attributes.push(attribute.keyword());
                    }
                    // As in `real x*8`.
                    entity
                        .attributes
                        .extend(statement.part("character_length").map(|_| "length".into()));
                }
            }
            "parameter_statement" => {
                for assignment in statement.parts() {
                    let [name, value] = assignment.split()?;
                    let entity = self.entity(name);
                    entity.value = Some(value);
                    entity.attributes.push("parameter".into());
                }
            }
            "enum" => {
                for declarator in
                    statement.parts().into_iter().flat_map(|it| it.fields("declarator"))
                {
                    let entity = self.entity(declarator.field("left").unwrap_or(declarator));
                    entity.attributes.push("enumerator".into());
                }
            }
            "common_statement" | "save_statement" | "data_statement" | "equivalence_statement" => {
                self.saves_all |=
                    statement.kind() == "save_statement" && statement.parts().is_empty();
                let mut names = Vec::new();
                statement.visit(&mut |node| {
                    names.extend(
                        matches!(node.kind(), "identifier" | "sized_declarator").then_some(node),
                    )
                });
                names
                    .into_iter()
                    .for_each(|name| self.entity(name).attributes.push(statement.keyword()));
            }
            _ => {}
        }
        Ok(())
    }
}

impl<'a> Procedure<'a> {
    /// A new scope with the declarations of a unit or a block.
    pub(super) fn open_in(&mut self, unit: Node<'a>, host: Option<usize>) -> Result<usize> {
        let mut scope = Scope { unit: Some(unit), host, ..Scope::default() };
        match unit.kind() {
            "module" | "program" => unit
                .parts()
                .into_iter()
                .filter(|it| is_specification(*it) || it.kind() == "ERROR")
                .try_for_each(Node::check)?,
            _ => unit.check()?,
        }
        unit.parts().into_iter().try_for_each(|statement| scope.note(statement))?;
        if let Some((name, ty)) = result_name(unit).zip(unit.head().field("type").ok()) {
            scope.entities.entry(name.to_ascii_lowercase()).or_default().ty = Some(ty);
        }
        for block in unit.parts().into_iter().filter(|it| it.kind() == "interface") {
            let named = [block].into_iter().chain(block.procedures());
            self.interfaces.extend(named.map(|it| it.name().to_ascii_lowercase()));
        }
        let at = self.scopes.len();
        scope.symbols.extend(
            unit.procedures()
                .into_iter()
                .map(|it| (it.name().to_ascii_lowercase(), Symbol::Procedure(it, Some(at)))),
        );
        self.scopes.push(scope);
        Ok(at)
    }

    /// The same inside the scopes of the units that contain it. A module has just one.
    pub(super) fn open(&mut self, unit: Node<'a>) -> Result<usize> {
        if let Some(known) =
            self.scopes.iter().position(|scope| scope.unit == Some(unit) && unit.kind() == "module")
        {
            return Ok(known);
        }
        let host = unit.host().map(|host| self.open(host)).transpose()?;
        self.open_in(unit, host)
    }

    /// Reads something in an empty scope inside the present one.
    pub(super) fn scoped<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scopes.push(Scope { host: Some(self.scope), ..Scope::default() });
        self.within(self.scopes.len() - 1, read)
    }

    pub(super) fn within<T>(
        &mut self,
        scope: usize,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = mem::replace(&mut self.scope, scope);
        read(self).inspect(|_| self.scope = outer)
    }

    /// The same for a call or a definition, of which there could be no end.
    pub(super) fn nested<T>(
        &mut self,
        name: &str,
        scope: usize,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.calls > 2 * DEEPEST_CALL {
            return Err(self.out.refuse(format!(
                "`{name}` is recursive, or is nested too deep in other calls and constants"
            )));
        }
        let row = self.out.row;
        self.calls += 1;
        self.within(scope, read).inspect(|_| (self.calls, self.out.row) = (self.calls - 1, row))
    }

    pub(super) fn define(&mut self, name: &str, symbol: Symbol<'a>) {
        self.scopes[self.scope].symbols.insert(name.to_ascii_lowercase(), symbol);
    }

    /// What a name stands for, unless nothing declares it.
    pub(super) fn symbol(&mut self, name: &str) -> Result<Option<Symbol<'a>>> {
        let (word, mut scope) = (name.to_ascii_lowercase(), Some(self.scope));
        while let Some(at) = scope {
            if let Some(found) = self.symbol_in(at, &word, name)? {
                return Ok(Some(found));
            }
            scope = self.scopes[at].host;
        }
        Ok(None)
    }

    fn symbol_in(&mut self, at: usize, word: &str, name: &str) -> Result<Option<Symbol<'a>>> {
        let scope = &self.scopes[at];
        let undeclared = match scope.symbols.get(word) {
            Some(Symbol::Undeclared(id)) => Some(*id),
            Some(known) => return Ok(Some(known.clone())),
            None => None,
        };
        let is_function = |entity: &&Entity| entity.has("external") || entity.has("intrinsic");
        if let Some(entity) = scope.entities.get(word).filter(|it| !is_function(it)).cloned() {
            let is_shared =
                scope.unit.is_some_and(|unit| matches!(unit.kind(), "module" | "program"));
            let (statements, variable) = self.apart(|this| {
                this.nested(name, at, |this| this.declared(name, &entity, undeclared, is_shared))
            })?;
            if entity.has("parameter") {
                self.prologue.extend(statements)
            } else {
                self.out.extend(statements)
            }
            self.scopes[at].symbols.insert(word.into(), Symbol::Variable(variable.clone()));
            return Ok(Some(Symbol::Variable(variable)));
        }
        for statement in scope.uses.clone() {
            let Some((module, remote)) = imported(statement, word) else { continue };
            let found = match self.module(&module) {
                Some(unit) if !is_private(unit, &remote) => {
                    let inner = self.open(unit)?;
                    self.nested(name, inner, |this| this.symbol_in(inner, &remote, name))?
                }
                Some(_) => None,
                None => kind_named(&module, &remote).map(|kind| {
                    Symbol::Variable(
                        super::Array::scalar(Value::new(Expr::Int(kind), Type::I32)).into(),
                    )
                }),
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn module(&self, name: &str) -> Option<Node<'a>> {
        self.root
            .parts()
            .into_iter()
            .find(|it| it.kind() == "module" && it.name().eq_ignore_ascii_case(name))
    }

    /// A module that may have a name, and whose source was not found.
    pub(super) fn missing_module(&self, name: &str) -> Option<Refusal> {
        let uses = self
            .scopes
            .iter()
            .flat_map(|scope| &scope.uses)
            .filter_map(|it| imported(*it, &name.to_ascii_lowercase()));
        let mut modules = uses.map(|(module, _)| module);
        let module = modules.find(|module| {
            self.module(module).is_none()
                && !super::lines::INTRINSIC_MODULES.contains(&module.as_str())
        })?;
        Some(
            self.out
                .refuse(format!(
                    "`{name}` may be from the module `{module}`, whose source was not found"
                ))
                .hint("give the folder of that source with -I"),
        )
    }
}

/// The module and the name there, if a `use` may give this name.
fn imported(statement: Node, word: &str) -> Option<(String, String)> {
    let (module, only) = (statement.part("module_name")?.word(), statement.part("included_items"));
    let items = only.unwrap_or(statement).parts();
    let aliases = || {
        items
            .iter()
            .filter(|it| it.kind() == "use_alias")
            .filter_map(|it| it.split().ok())
            .map(|both: [Node; 2]| both.map(Node::word))
    };
    match aliases().find(|[local, _]| local == word) {
        Some([_, remote]) => Some((module, remote)),
        None if only.is_some() => {
            items.iter().any(|it| it.word() == word).then(|| (module, word.into()))
        }
        None => aliases().all(|[_, remote]| remote != word).then(|| (module, word.into())),
    }
}

fn is_private(module: Node, word: &str) -> bool {
    let (mut by_default, mut own) = (false, None);
    for statement in module.parts() {
        let access = [statement]
            .into_iter()
            .chain(statement.fields("attribute"))
            .map(Node::keyword)
            .find(|it| it == "private" || it == "public");
        let names = if statement.kind() == "variable_declaration" {
            statement.fields("declarator")
        } else {
            statement.parts()
        };
        let is_named = |it: &Node| it.keyword() == word;
        by_default |= statement.kind() == "private_statement" && names.is_empty();
        own = access.filter(|_| names.iter().any(is_named)).map(|it| it == "private").or(own);
    }
    own.unwrap_or(by_default)
}

/// The kinds that the intrinsic modules name. A kind is a number of bytes, as nearly all compilers have it.
fn kind_named(module: &str, name: &str) -> Option<i64> {
    let names = match module {
        "iso_fortran_env" => ["int8", "int16", "int32 real32", "int64 real64"],
        "iso_c_binding" => [
            "c_bool c_int8_t c_signed_char",
            "c_short c_int16_t",
            "c_int c_int32_t c_float c_float_complex",
            "c_long c_long_long c_size_t c_int64_t c_intptr_t c_ptrdiff_t c_double c_double_complex",
        ],
        _ => return None,
    };
    names.iter().position(|all| all.split(' ').any(|own| own == name)).map(|at| 1 << at)
}
