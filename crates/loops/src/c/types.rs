//! The types of C.

use std::ffi::{c_char, c_long};

use lang_c::ast::*;
use lang_c::span::{Node, Span};

use super::{Function, Symbol};
use crate::error::Result;
use crate::form::{Expr, Type};

#[derive(Clone)]
pub struct CType<'a> {
    /// `None` is `void`.
    pub base: Option<Type>,
    /// From the name outwards: `double *a[3]` is an array of pointers.
    pub levels: Vec<Level<'a>>,
    pub is_const: bool,
}

#[derive(Clone, Copy)]
pub enum Level<'a> {
    Pointer { is_restrict: bool },
    Array { size: Option<&'a Node<Expression>>, is_restrict: bool },
    Function(&'a [Node<ParameterDeclaration>]),
}

pub fn name_of(declarator: &Declarator) -> Option<&str> {
    match &declarator.kind.node {
        DeclaratorKind::Abstract => None,
        DeclaratorKind::Identifier(name) => Some(&name.node.name),
        DeclaratorKind::Declarator(inner) => name_of(&inner.node),
    }
}

pub fn enumerations(declaration: &Declaration) -> impl Iterator<Item = &EnumType> {
    declaration.specifiers.iter().filter_map(|it| match &it.node {
        DeclarationSpecifier::TypeSpecifier(Node { node: TypeSpecifier::Enum(list), .. }) => {
            Some(&list.node)
        }
        _ => None,
    })
}

pub fn has_storage(declaration: &Declaration, class: StorageClassSpecifier) -> bool {
    declaration
        .specifiers
        .iter()
        .any(|it| matches!(&it.node, DeclarationSpecifier::StorageClass(own) if own.node == class))
}

fn levels_of(declarator: &Declarator) -> Vec<Level<'_>> {
    let (mut suffixes, mut pointers) = (Vec::new(), Vec::new());
    for derived in &declarator.derived {
        match &derived.node {
            DerivedDeclarator::Pointer(qualifiers) | DerivedDeclarator::Block(qualifiers) => {
                let restricts = |it: &Node<PointerQualifier>| matches!(&it.node, PointerQualifier::TypeQualifier(it) if it.node == TypeQualifier::Restrict);
                pointers.insert(0, Level::Pointer { is_restrict: qualifiers.iter().any(restricts) })
            }
            DerivedDeclarator::Array(Node { node, .. }) => suffixes.push(Level::Array {
                size: match &node.size {
                    ArraySize::VariableExpression(size) | ArraySize::StaticExpression(size) => {
                        Some(size)
                    }
                    _ => None,
                },
                is_restrict: node.qualifiers.iter().any(|it| it.node == TypeQualifier::Restrict),
            }),
            DerivedDeclarator::Function(function) => {
                suffixes.push(Level::Function(&function.node.parameters))
            }
            DerivedDeclarator::KRFunction(_) => suffixes.push(Level::Function(&[])),
        }
    }
    let inner = if let DeclaratorKind::Declarator(inner) = &declarator.kind.node {
        levels_of(&inner.node)
    } else {
        Vec::new()
    };
    [inner, suffixes, pointers].concat()
}

/// A function's parameters, each with its place, and what it returns.
type Signature<'a> = (Vec<(&'a str, CType<'a>, Span)>, Option<Type>);

impl<'a> Function<'a> {
    pub(super) fn declared(
        &mut self,
        specifiers: &'a [Node<DeclarationSpecifier>],
        declarator: Option<&'a Node<Declarator>>,
    ) -> Result<CType<'a>> {
        let (mut words, mut is_const) = (Vec::new(), false);
        for specifier in specifiers {
            match &specifier.node {
                DeclarationSpecifier::TypeSpecifier(word) => words.push(&word.node),
                DeclarationSpecifier::TypeQualifier(it) => {
                    is_const |= it.node == TypeQualifier::Const
                }
                DeclarationSpecifier::Extension(all) => self.check_attributes(all)?,
                _ => {}
            }
        }
        self.derived(&words, is_const, declarator)
    }

    pub(super) fn type_name(&mut self, name: &'a TypeName) -> Result<CType<'a>> {
        let words = name.specifiers.iter().filter_map(|it| {
            if let SpecifierQualifier::TypeSpecifier(word) = &it.node {
                Some(&word.node)
            } else {
                None
            }
        });
        self.derived(&Vec::from_iter(words), false, name.declarator.as_ref())
    }

    /// Refuses the attributes that change what a type is.
    fn check_attributes(&self, all: &[Node<Extension>]) -> Result<()> {
        let changes = |it: &Node<Extension>| matches!(&it.node, Extension::Attribute(it) if ["vector_size", "ext_vector_type", "mode"].contains(&it.name.node.trim_matches('_')));
        if all.iter().any(changes) {
            Err(self
                .out
                .refuse("vector types are not read")
                .hint("write the loop over single elements"))
        } else {
            Ok(())
        }
    }

    fn derived(
        &mut self,
        words: &[&'a TypeSpecifier],
        is_const: bool,
        declarator: Option<&'a Node<Declarator>>,
    ) -> Result<CType<'a>> {
        let mut ty = self.base(words)?;
        declarator.map_or(Ok(()), |it| self.check_attributes(&it.node.extensions))?;
        ty.levels.splice(..0, declarator.map(|it| levels_of(&it.node)).unwrap_or_default());
        Ok(CType { is_const: ty.is_const || is_const, ..ty })
    }

    fn base(&mut self, words: &[&'a TypeSpecifier]) -> Result<CType<'a>> {
        use TypeSpecifier::*;
        let count = |word: TypeSpecifier| words.iter().filter(|it| ***it == word).count();
        let (has, signed) = (
            |word| count(word) > 0,
            |signed, unsigned| if count(Unsigned) > 0 { unsigned } else { signed },
        );
        let base = match words {
            [TypedefName(name)] => match self.symbol(&name.node.name)? {
                Symbol::Type(ty) => return Ok(ty),
                _ => return Err(self.out.refuse(format!("`{}` is no type", name.node.name))),
            },
            [TypeOf(Node { node: lang_c::ast::TypeOf::Expression(of), .. })] => {
                self.unevaluated(|this| this.value(of))?.ty
            }
            [Void] => return Ok(CType { base: None, levels: Vec::new(), is_const: false }),
            [Struct(_)] => {
                return Err(self
                    .out
                    .refuse("a struct is not read")
                    .hint("pass its members as arrays and scalars of their own"));
            }
            _ if words.iter().any(|it| matches!(it, Atomic(_) | TypeOf(_) | TS18661Float(_)))
                || (has(Long) && has(Double)) =>
            {
                return Err(self
                    .out
                    .refuse("this type is not read")
                    .hint("a kernel's reals are `float` and `double`"));
            }
            _ if has(Complex) => {
                if has(Float) {
                    Type::C64
                } else {
                    Type::C128
                }
            }
            _ if has(Float) => Type::F32,
            _ if has(Double) => Type::F64,
            _ if has(Bool) => Type::Bool,
            _ if has(Char) && !has(Signed) && c_char::MIN == 0 => Type::U8,
            _ if has(Char) => signed(Type::I8, Type::U8),
            _ if has(Short) => signed(Type::I16, Type::U16),
            _ if count(Long) > usize::from(size_of::<c_long>() < 8) => signed(Type::I64, Type::U64),
            _ => signed(Type::I32, Type::U32),
        };
        Ok(CType { base: Some(base), levels: Vec::new(), is_const: false })
    }

    pub(super) fn signature(
        &mut self,
        definition: &'a FunctionDefinition,
    ) -> Result<Signature<'a>> {
        let ty = self.declared(&definition.specifiers, Some(&definition.declarator))?;
        let ([Level::Function(declarations)], []) = (&ty.levels[..], &definition.declarations[..])
        else {
            return Err(self.out.refuse(
                "a function is read only if it has a prototype, and returns a number or nothing",
            ));
        };
        let mut parameters = Vec::new();
        for Node { node, span } in *declarations {
            self.at(*span);
            let ty = self.declared(&node.specifiers, node.declarator.as_ref())?;
            parameters.extend(
                node.declarator
                    .as_ref()
                    .and_then(|it| name_of(&it.node))
                    .map(|name| (name, ty, *span)),
            );
        }
        Ok((parameters, ty.base))
    }

    /// The extents of some levels as they are now. Those of pointers are open.
    pub(super) fn extents_of(&mut self, levels: &[Level<'a>]) -> Result<Vec<Option<Expr>>> {
        let extent = |level: &Level<'a>| match level {
            Level::Function(_) => Err(self.out.refuse("a pointer to a function is not read")),
            Level::Array { size: Some(size), .. } => {
                let size = self.integer(size)?;
                self.out.index("extent", size).map(Some)
            }
            _ => Ok(None),
        };
        levels.iter().map(extent).collect()
    }

    /// What `sizeof` gives.
    pub(super) fn bytes_of(&mut self, ty: &CType<'a>) -> Result<Expr> {
        let arrays = ty.levels.iter().take_while(|it| matches!(it, Level::Array { .. })).count();
        let element = if arrays < ty.levels.len() {
            size_of::<usize>() as i64
        } else {
            ty.base.map_or(1, Type::bytes)
        };
        Ok(self
            .extents_of(&ty.levels[..arrays])?
            .into_iter()
            .flatten()
            .fold(element.into(), |bytes: Expr, extent| bytes * extent))
    }
}
