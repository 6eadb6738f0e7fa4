//! A Python module as tree-sitter parses it, with an index of where each name is bound.

use foldhash::HashMap;

/// A node, by its number. Numbers follow the order of the text.
pub type Id = usize;

pub struct Node<'a> {
    pub kind: &'static str,
    /// Its role in its parent.
    field: Option<&'static str>,
    pub text: &'a str,
    pub line: u32,
    pub parent: Option<Id>,
    /// Those with a name, but for comments.
    pub children: Vec<Id>,
    /// The function, lambda or comprehension around it, or else the module.
    pub scope: Id,
}

/// What a statement does to a name.
#[derive(Clone, Debug)]
pub enum Binding {
    /// It gets a value, or each of its items if `each`, and then an item of that for each position.
    Value {
        value: Id,
        each: bool,
        positions: Vec<usize>,
    },
    Import(String),
    Function(Id),
    /// Its position among the parameters of a function, and its default.
    Parameter {
        function: Id,
        position: usize,
        default: Option<Id>,
    },
    /// `append`, or `name[key] = value` if it has a key.
    Insert {
        key: Option<Id>,
        value: Id,
    },
    /// `extend`, `update` or `+=`.
    Extend(Id),
}

#[derive(Default)]
pub struct Tree<'a> {
    pub nodes: Vec<Node<'a>>,
    pub comments: Vec<(&'a str, u32)>,
    /// The line of the first error of syntax.
    pub error: Option<u32>,
    /// By scope and name, each with the node that makes it.
    pub bindings: HashMap<(Id, &'a str), Vec<(Id, Binding)>>,
    /// The calls and launches of each name.
    pub calls: HashMap<&'a str, Vec<Id>>,
    pub returns: HashMap<Id, Vec<Id>>,
    /// The modules of `from module import *`.
    pub wildcards: Vec<&'a str>,
}

impl<'a> std::ops::Index<Id> for Tree<'a> {
    type Output = Node<'a>;
    fn index(&self, id: Id) -> &Node<'a> {
        &self.nodes[id]
    }
}

fn is_scope(kind: &str) -> bool {
    matches!(kind, "function_definition" | "lambda" | "generator_expression")
        || kind.ends_with("_comprehension")
}

impl<'a> Tree<'a> {
    pub fn parse(source: &'a str) -> Option<Tree<'a>> {
        let mut parser = tree_sitter::Parser::new();
        parser.set_language(&tree_sitter_python::LANGUAGE.into()).ok()?;
        let parsed = parser.parse(source, None)?;
        let mut tree = Tree::default();
        let (mut cursor, mut parent) = (parsed.walk(), None);
        'walk: loop {
            let node = cursor.node();
            let counts = node.is_named() || node.is_missing();
            let id = counts.then(|| tree.add(source, node, cursor.field_name(), parent)).flatten();
            let is_leaf = |id: Id| matches!(tree[id].kind, "identifier" | "integer" | "string");
            if id.is_some_and(|id| !is_leaf(id)) && cursor.goto_first_child() {
                parent = id;
                continue;
            }
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    break 'walk;
                }
                parent = parent.and_then(|id: Id| tree[id].parent);
            }
        }
        (0..tree.nodes.len()).for_each(|id| _ = tree.index_node(id));
        Some(tree)
    }

    fn add(
        &mut self,
        source: &'a str,
        node: tree_sitter::Node,
        field: Option<&'static str>,
        parent: Option<Id>,
    ) -> Option<Id> {
        let (kind, line) = (node.kind(), node.start_position().row as u32 + 1);
        let text = source.get(node.byte_range()).unwrap_or("");
        self.error = self.error.or((kind == "ERROR" || node.is_missing()).then_some(line));
        if kind == "comment" {
            self.comments.push((text, line));
        }
        if !node.is_named() || matches!(kind, "comment" | "line_continuation") {
            return None;
        }
        let id = self.nodes.len();
        let scope =
            parent.map_or(
                0,
                |parent| if is_scope(self[parent].kind) { parent } else { self[parent].scope },
            );
        self.nodes.push(Node { kind, field, text, line, parent, children: Vec::new(), scope });
        parent.iter().for_each(|parent| self.nodes[*parent].children.push(id));
        Some(id)
    }

    pub fn field(&self, id: Id, name: &str) -> Option<Id> {
        self[id].children.iter().copied().find(|child| self[*child].field == Some(name))
    }

    pub fn first(&self, id: Id) -> Option<Id> {
        self[id].children.first().copied()
    }

    /// The arguments of a call.
    pub fn arguments(&self, call: Id) -> Vec<Id> {
        match self.field(call, "arguments") {
            Some(list) if self[list].kind == "argument_list" => self[list].children.clone(),
            generator => generator.into_iter().collect(),
        }
    }

    /// The name of a parameter.
    pub fn parameter(&self, id: Id) -> Option<&'a str> {
        let name = if self[id].kind == "identifier" { id } else { self.first(id)? };
        Some(self[name].text.trim_start_matches('*'))
    }

    fn bind(&mut self, at: Id, name: &'a str, binding: Binding) {
        self.bindings.entry((self[at].scope, name)).or_default().push((at, binding));
    }

    /// Binds a name, or those of a flat tuple of names or of tuples.
    fn bind_target(&mut self, at: Id, target: Id, value: Id, each: bool) {
        let mut waiting = vec![(target, Vec::new())];
        while let Some((target, positions)) =
            waiting.pop().filter(|(_, path)| path.len() < crate::branches::DEEPEST)
        {
            match (self[target].kind, self.field(target, "value"), self.field(target, "subscript"))
            {
                ("identifier", ..) => {
                    self.bind(at, self[target].text, Binding::Value { value, each, positions })
                }
                ("subscript", Some(name), key @ Some(_)) => {
                    self.bind(at, self[name].text, Binding::Insert { key, value })
                }
                ("pattern_list" | "tuple_pattern" | "list_pattern", ..) => {
                    let items = self[target].children.iter().enumerate();
                    waiting
                        .extend(items.map(|(at, item)| (*item, [&positions[..], &[at]].concat())));
                }
                _ => {}
            }
        }
    }

    fn index_node(&mut self, id: Id) -> Option<()> {
        match self[id].kind {
            kind @ ("assignment" | "for_statement" | "for_in_clause") => {
                self.bind_target(
                    id,
                    self.field(id, "left")?,
                    self.field(id, "right")?,
                    kind != "assignment",
                );
            }
            "augmented_assignment" => {
                self.bind(
                    id,
                    self[self.field(id, "left")?].text,
                    Binding::Extend(self.field(id, "right")?),
                );
            }
            "function_definition" => {
                self.bind(id, self[self.field(id, "name")?].text, Binding::Function(id))
            }
            "parameters" | "lambda_parameters" => {
                let function = self[id].parent?;
                for (position, one) in self[id].children.clone().into_iter().enumerate() {
                    let binding = Binding::Parameter {
                        function,
                        position,
                        default: self.field(one, "value"),
                    };
                    self.parameter(one)
                        .into_iter()
                        .for_each(|name| self.bind(one, name, binding.clone()));
                }
            }
            "import_statement" | "import_from_statement" => self.index_import(id),
            "return_statement" | "yield" => {
                self.returns.entry(self[id].scope).or_default().push(id)
            }
            "call" => self.index_call(id)?,
            _ => {}
        }
        Some(())
    }

    fn index_import(&mut self, id: Id) {
        let module = self.field(id, "module_name").map(|module| self[module].text);
        for item in self[id].children.clone().into_iter().skip(usize::from(module.is_some())) {
            let written = self[self.field(item, "name").unwrap_or(item)].text;
            let alias = self.field(item, "alias").map(|alias| self[alias].text);
            let top = written.split('.').next().unwrap_or(written);
            let path = match module {
                Some(module) if written == "*" => return self.wildcards.push(module),
                Some(module) => format!("{module}.{written}"),
                None => alias.map_or(top, |_| written).into(),
            };
            self.bind(id, alias.unwrap_or(top), Binding::Import(path));
        }
    }

    fn index_call(&mut self, id: Id) -> Option<()> {
        let callee = self.field(id, "function")?;
        let name =
            if self[callee].kind == "subscript" { self.field(callee, "value")? } else { callee };
        self.calls.entry(self[name].text).or_default().push(id);
        let (object, value) = (self.field(callee, "object")?, *self.arguments(id).first()?);
        let binding = match self[self.field(callee, "attribute")?].text {
            "append" => Binding::Insert { key: None, value },
            "extend" | "update" => Binding::Extend(value),
            _ => return None,
        };
        self.bind(id, self[object].text, binding);
        Some(())
    }
}
