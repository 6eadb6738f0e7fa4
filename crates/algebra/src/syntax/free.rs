//! The names that a kernel leaves for its sizes.

use std::collections::HashSet;

use super::{Binder, Kind, Left, Node, Program, Statement};
use crate::dnf::Role;

/// Operators of which the first so many arguments name other operators.
const HIGHER_ORDER: [(&str, usize); 4] = [("reduce", 1), ("outer", 1), ("inner", 2), ("omega", 1)];

impl Program {
    /// The sizes in the dimensions of the arguments and results.
    fn dimension_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for dimension in self.arrays.iter().flat_map(|array| &array.dimensions) {
            free_names(dimension, &mut Vec::new(), &mut names);
        }
        names
    }

    /// The sizes that are the only one in a dimension. In `HIGH-LOW`, either may be negative.
    pub fn length_names(&self) -> impl Iterator<Item = &str> {
        self.arrays.iter().flat_map(|array| &array.dimensions).filter_map(|dimension| {
            let mut names = Vec::new();
            free_names(dimension, &mut Vec::new(), &mut names);
            names.dedup();
            names.pop().filter(|_| names.is_empty())
        })
    }

    /// Every size, each once: those of the dimensions, those with a default, then the names that
    /// the statements use and nothing else explains.
    pub fn size_names(&self) -> Vec<&str> {
        let mut names = self.dimension_names();
        names.extend(self.defaults.iter().map(|(name, _)| name.text.as_str()));
        let bounds = self.integers.iter().flat_map(|(_, range)| range.bounds());
        for node in bounds.chain(self.defaults.iter().map(|(_, value)| value)) {
            free_names(node, &mut Vec::new(), &mut names);
        }
        names.extend(self.unexplained_names());
        for helper in &self.helpers {
            let arguments = helper.arrays.iter().filter(|array| array.role != Role::Output);
            let read_off: HashSet<&str> =
                arguments.flat_map(|array| &array.dimensions).filter_map(Node::as_name).collect();
            let integers = helper.integers.iter().map(|(name, _)| name.text.as_str());
            let own: HashSet<&str> = read_off.into_iter().chain(integers).collect();
            names.extend(helper.size_names().into_iter().filter(|name| !own.contains(name)));
        }
        let mut seen: HashSet<&str> =
            self.integers.iter().map(|(name, _)| name.text.as_str()).collect();
        names.retain(|name| seen.insert(name));
        names
    }

    fn unexplained_names(&self) -> Vec<&str> {
        let mut used = Vec::new();
        free_in(&self.statements, &mut Vec::new(), &mut used);
        let mut arrays: HashSet<&str> =
            self.arrays.iter().map(|array| array.name.text.as_str()).chain(["inf"]).collect();
        Statement::visit(&self.statements, &mut |statement| match statement {
            Statement::Assign(it) => drop(arrays.insert(&it.target.text)),
            Statement::Call(names, _) => arrays.extend(names.iter().map(|name| name.text.as_str())),
            Statement::For(_) => {}
        });
        used.retain(|name| !arrays.contains(name));
        used
    }
}

fn free_in<'a>(body: &'a [Statement], bound: &mut Vec<&'a str>, names: &mut Vec<&'a str>) {
    for statement in body {
        let outer = bound.len();
        match statement {
            Statement::Assign(it) => {
                bound.extend(it.indices.iter().flatten().filter_map(|left| match left {
                    Left::Index(binder) => Some(binder.name.text.as_str()),
                    Left::Position(_) => None,
                }))
            }
            Statement::For(it) => bound.push(&it.counter.name.text),
            Statement::Call(..) => {}
        }
        statement.nodes().into_iter().for_each(|node| free_names(node, bound, names));
        if let Statement::For(it) = statement {
            free_in(&it.body, bound, names);
        }
        bound.truncate(outer);
    }
}

fn free_names<'a>(node: &'a Node, bound: &mut Vec<&'a str>, names: &mut Vec<&'a str>) {
    match &node.kind {
        Kind::Name(name) if !bound.contains(&name.as_str()) => names.push(name),
        Kind::Fold(fold) => free_under(&fold.indices, &fold.term, bound, names),
        Kind::Call(callee, arguments) => {
            let higher = HIGHER_ORDER.iter().find(|(name, _)| *name == callee.text);
            let operators = higher.map_or(0, |(_, count)| *count);
            for (at, argument) in arguments.iter().enumerate() {
                if at >= operators || argument.as_name().is_none() {
                    free_names(argument, bound, names);
                }
            }
        }
        _ => node.operands().iter().for_each(|operand| free_names(operand, bound, names)),
    }
}

fn free_under<'a>(
    indices: &'a [Binder],
    term: &'a Node,
    bound: &mut Vec<&'a str>,
    names: &mut Vec<&'a str>,
) {
    let outer = bound.len();
    for index in indices {
        index.bounds().for_each(|node| free_names(node, bound, names));
        bound.push(&index.name.text);
    }
    free_names(term, bound, names);
    bound.truncate(outer);
}
