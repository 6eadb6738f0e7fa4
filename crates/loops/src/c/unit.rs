//! A file of C: its syntax tree, and what it defines at the top.

use std::collections::{BTreeMap, BTreeSet};

use lang_c::ast::*;
use lang_c::driver::{Config, Flavor, parse_preprocessed};
use lang_c::span::{Node, Span};
use lang_c::visit::{self, Visit};

use super::text::{keep_needed_types, without_comments};
use super::types::name_of;
use crate::Candidate;
use crate::error::{Refusal, Result};
use crate::form::Row;
use crate::source::Source;

/// Where the lines of the parsed text start, and those that were a `#pragma scop`.
pub struct Lines {
    starts: Vec<usize>,
    marked: Vec<Row>,
}

#[derive(Clone, Copy)]
pub enum Global<'a> {
    Object(&'a Declaration, &'a InitDeclarator),
    Enumerator(&'a EnumType),
}

pub struct Unit<'a> {
    lines: Lines,
    pub globals: BTreeMap<&'a str, (Global<'a>, Span)>,
    pub functions: Vec<(&'a str, &'a FunctionDefinition)>,
    /// What each of them does.
    pub surveys: Vec<Survey<'a>>,
}

#[derive(Default)]
pub struct Survey<'a> {
    has_loops: bool,
    takes_arrays: bool,
    pub calls: Vec<(&'a str, &'a CallExpression)>,
    pub initialized: Vec<(&'a str, &'a Node<Expression>)>,
    /// The names that it assigns, or takes the address of.
    changed: BTreeSet<&'a str>,
}

pub fn parse(source: &mut Source) -> Result<(TranslationUnit, Lines)> {
    keep_needed_types(&mut source.lines);
    // A directive may be inside a comment, or hold an end of one.
    let (mut text, mut marked) = (String::new(), Vec::new());
    for (row, line) in without_comments(&source.text()?).lines().enumerate() {
        if !line.trim_start().starts_with('#') {
            text += line;
        } else if line.split_whitespace().last() == Some("scop") {
            marked.push(row);
        }
        text.push('\n');
    }
    let starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    match parse_preprocessed(&Config { flavor: Flavor::ClangC11, ..Config::with_gcc() }, text) {
        Ok(parsed) => Ok((parsed.unit, Lines { starts, marked })),
        Err(error) => {
            let found: String = error.source[error.offset..]
                .trim_start()
                .chars()
                .take_while(|c| !c.is_whitespace())
                .take(20)
                .collect();
            let place =
                if found.is_empty() { "at its end".into() } else { format!("at `{found}`") };
            Err(Refusal::new(error.line - 1, format!("this cannot be parsed as C11, {place}"))
                .hint("check that it compiles, and that it includes the headers of its types"))
        }
    }
}

impl<'a> Unit<'a> {
    pub fn new(tree: &'a TranslationUnit, lines: Lines) -> Unit<'a> {
        let mut unit =
            Unit { lines, globals: BTreeMap::new(), functions: Vec::new(), surveys: Vec::new() };
        for item in &tree.0 {
            match &item.node {
                ExternalDeclaration::FunctionDefinition(Node { node, span }) => {
                    let mut survey = Survey::default();
                    survey.visit_function_definition(node, span);
                    unit.functions.push((name_of(&node.declarator.node).unwrap_or_default(), node));
                    unit.surveys.push(survey);
                }
                ExternalDeclaration::Declaration(Node { node, span }) => {
                    for list in super::types::enumerations(node) {
                        let names =
                            list.enumerators.iter().map(|it| it.node.identifier.node.name.as_str());
                        unit.globals
                            .extend(names.map(|name| (name, (Global::Enumerator(list), *span))));
                    }
                    for Node { node: one, span } in &node.declarators {
                        let name = name_of(&one.declarator.node).unwrap_or_default();
                        let is_known = matches!(unit.globals.get(name), Some((Global::Object(_, it), _)) if it.initializer.is_some());
                        unit.globals.extend(
                            (!is_known).then_some((name, (Global::Object(node, one), *span))),
                        );
                    }
                }
                ExternalDeclaration::StaticAssert(_) => {}
            }
        }
        unit
    }

    pub fn row(&self, span: Span) -> Row {
        self.lines.starts.partition_point(|start| *start <= span.start) - 1
    }

    /// Whether any function of the file may change a scalar of this name.
    pub fn changes(&self, name: &str) -> bool {
        self.surveys.iter().any(|survey| survey.changed.contains(name))
    }

    pub fn candidates(&self) -> Vec<Candidate> {
        let loops = |name: &str| {
            self.functions
                .iter()
                .zip(&self.surveys)
                .any(|((own, _), it)| *own == name && it.has_loops)
        };
        // One that only calls loops is a kernel if it hands its own arrays on to them.
        let hands_on =
            |it: &Survey| it.takes_arrays && it.calls.iter().any(|(callee, _)| loops(callee));
        let is_kernel = |at: &usize| {
            (self.surveys[*at].has_loops || hands_on(&self.surveys[*at]))
                && self.functions[*at].0 != "main"
        };
        let all = 0..self.functions.len();
        let called: BTreeSet<&str> = all
            .clone()
            .filter(is_kernel)
            .flat_map(|at| {
                self.surveys[at]
                    .calls
                    .iter()
                    .map(|it| it.0)
                    .filter(move |name| *name != self.functions[at].0)
            })
            .collect();
        let candidate = |at: usize| {
            let (name, definition) = self.functions[at];
            let Span { start, end } = definition.statement.span;
            let rows = self.row(Span::span(start, end))..self.row(Span::span(end, end));
            Candidate {
                name: name.to_string(),
                row: self.row(definition.declarator.span),
                has_loops: is_kernel(&at) && !called.contains(name),
                is_marked: self.lines.marked.iter().any(|row| rows.contains(row)),
            }
        };
        all.map(candidate).collect()
    }
}

pub fn as_name(expression: &Expression) -> Option<&str> {
    if let Expression::Identifier(name) = expression { Some(&name.node.name) } else { None }
}

impl<'a> Visit<'a> for Survey<'a> {
    fn visit_statement(&mut self, statement: &'a Statement, span: &'a Span) {
        self.has_loops |= matches!(statement, Statement::For(_) | Statement::While(_));
        visit::visit_statement(self, statement, span);
    }

    fn visit_parameter_declaration(&mut self, it: &'a ParameterDeclaration, _: &'a Span) {
        self.takes_arrays |=
            it.declarator.iter().any(|declarator| !declarator.node.derived.is_empty());
    }

    fn visit_init_declarator(&mut self, it: &'a InitDeclarator, span: &'a Span) {
        if let Some(Node { node: Initializer::Expression(value), .. }) = &it.initializer {
            self.initialized.extend(name_of(&it.declarator.node).map(|name| (name, &**value)));
        }
        visit::visit_init_declarator(self, it, span);
    }

    fn visit_expression(&mut self, expression: &'a Expression, span: &'a Span) {
        use UnaryOperator::{Complement, Indirection, Minus, Negate, Plus};
        match expression {
            Expression::Call(call) => {
                self.calls.extend(as_name(&call.node.callee.node).map(|name| (name, &call.node)))
            }
            Expression::BinaryOperator(it)
                if super::expression::operator(&it.node.operator.node).1 =>
            {
                self.changed.extend(as_name(&it.node.lhs.node))
            }
            Expression::UnaryOperator(it)
                if !matches!(
                    it.node.operator.node,
                    Plus | Minus | Complement | Negate | Indirection
                ) =>
            {
                self.changed.extend(as_name(&it.node.operand.node))
            }
            _ => {}
        }
        visit::visit_expression(self, expression, span);
    }
}
