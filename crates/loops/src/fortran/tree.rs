//! The syntax tree of tree-sitter, and the program units in it.

use tree_sitter::{Parser, Tree};

use crate::error::{Refusal, Result};
use crate::form::Row;

#[derive(Clone, Copy)]
pub struct Node<'a> {
    node: tree_sitter::Node<'a>,
    source: &'a str,
}

pub fn parse(text: &str) -> Tree {
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_fortran::LANGUAGE.into())
        .expect("the grammar suits this tree-sitter");
    parser.parse(text, None).expect("nothing stops the parser")
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.node == other.node
    }
}

impl<'a> Node<'a> {
    pub fn root(tree: &'a Tree, source: &'a str) -> Node<'a> {
        Node { node: tree.root_node(), source }
    }

    pub fn kind(self) -> &'static str {
        self.node.kind()
    }

    pub fn text(self) -> &'a str {
        self.source[self.node.byte_range()].trim()
    }

    /// Its text as Fortran compares it.
    pub fn word(self) -> String {
        self.text().to_ascii_lowercase()
    }

    /// Its first word, such as `intent`.
    pub fn keyword(self) -> String {
        let first = self.node.children(&mut self.node.walk()).next();
        first.map_or_else(|| self.word(), |node| Node { node, ..self }.keyword())
    }

    pub fn row(self) -> Row {
        self.node.start_position().row
    }

    pub fn last_row(self) -> Row {
        self.row() + self.text().matches('\n').count()
    }

    /// All its children, with keywords and punctuation.
    pub fn tokens(self) -> Vec<Node<'a>> {
        self.node.children(&mut self.node.walk()).map(|node| Node { node, ..self }).collect()
    }

    /// Its children that are more than a keyword or punctuation.
    pub fn parts(self) -> Vec<Node<'a>> {
        self.node.named_children(&mut self.node.walk()).map(|node| Node { node, ..self }).collect()
    }

    pub fn part(self, kind: &str) -> Option<Node<'a>> {
        self.parts().into_iter().find(|part| part.kind() == kind)
    }

    pub fn fields(self, name: &str) -> Vec<Node<'a>> {
        self.node
            .children_by_field_name(name, &mut self.node.walk())
            .map(|node| Node { node, ..self })
            .collect()
    }

    pub fn field(self, name: &str) -> Result<Node<'a>> {
        self.fields(name).pop().ok_or_else(|| self.unread())
    }

    /// Its parts, if there are just so many.
    pub fn split<const N: usize>(self) -> Result<[Node<'a>; N]> {
        self.parts().try_into().map_err(|_| self.unread())
    }

    /// The expressions between the colons of `a:b:c`, of which any may be left out.
    pub fn between_colons(self) -> Vec<Option<Node<'a>>> {
        let tokens = self.tokens();
        tokens.split(|token| token.kind() == ":").map(|part| part.last().copied()).collect()
    }

    pub fn unread(self) -> Refusal {
        let what = self.kind().trim_end_matches("_expression").replace('_', " ");
        let article = if what.starts_with(['a', 'e', 'i', 'o', 'u']) { "an" } else { "a" };
        Refusal::new(self.row(), format!("{article} {what} like this one is not read"))
    }

    /// The node that has it as a part. The root is its own.
    pub fn parent(self) -> Node<'a> {
        Node { node: self.node.parent().unwrap_or(self.node), ..self }
    }

    /// The unit that contains this one.
    pub fn host(self) -> Option<Node<'a>> {
        (self.parent().kind() == "internal_procedures").then(|| self.parent().parent())
    }

    /// The procedures that a unit or a file defines directly.
    pub fn procedures(self) -> Vec<Node<'a>> {
        let parts = self.part("internal_procedures").unwrap_or(self).parts().into_iter();
        parts.filter(|it| matches!(it.kind(), "subroutine" | "function")).collect()
    }

    /// The first statement of a unit.
    pub fn head(self) -> Node<'a> {
        let first = self.node.named_children(&mut self.node.walk()).next();
        first.map_or(self, |node| Node { node, ..self })
    }

    /// The name of a unit, as it is written.
    pub fn name(self) -> &'a str {
        self.head().part("name").map_or("", Node::text)
    }

    /// Visits it and all its parts, but not the procedures inside it.
    pub fn visit(self, visit: &mut dyn FnMut(Node<'a>)) {
        visit(self);
        self.parts()
            .into_iter()
            .filter(|it| it.kind() != "internal_procedures")
            .for_each(|it| it.visit(visit));
    }

    /// Refuses the first syntax error, apart from those of the procedures inside it.
    pub fn check(self) -> Result<()> {
        if self.node.is_error() || self.node.is_missing() {
            // What does not parse starts at a unit's first line, and breaks off at the fault.
            let last =
                self.tokens().into_iter().rfind(|it| it.node.is_error() || !it.node.is_named());
            let fault =
                Refusal::new(last.unwrap_or(self).row(), "this cannot be parsed as Fortran");
            return Err(fault.hint("check that it compiles; in fixed form, keywords need blanks between them and none inside"));
        }
        let mut faulty = self
            .tokens()
            .into_iter()
            .filter(|it| it.node.has_error() && it.kind() != "internal_procedures");
        faulty.try_for_each(Node::check)
    }
}
