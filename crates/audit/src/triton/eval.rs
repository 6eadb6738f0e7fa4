//! The values that an expression of Python may have, as far as lists of configurations need.
//!
//! It is no interpreter: a loop's variable has all its values at once, both arms of a condition
//! count, and a parameter has the values of all the calls in the file.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

use super::tree::{Binding, Id, Tree};
use crate::branches::DEEPEST;

/// Values that one expression may have. One with more is also unknown.
const MOST_VALUES: usize = 4096;

/// The first values of a `range` that stand for all of it. The rules only tell 1 from more.
const RANGE_SAMPLE: usize = 48;

pub type Values = BTreeSet<Value>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Unknown,
    None,
    Bool(bool),
    Integer(i64),
    String(Rc<str>),
    /// A module, or something in one: `triton.language.dot`.
    Path(Rc<str>),
    /// A definition or a lambda.
    Function(Id),
    /// A call that makes a `triton.Config`.
    Config(Id),
    /// A list or a tuple, as its number among the collections. If it was not written out, all
    /// that it may hold is in its first item.
    List {
        items: usize,
        ordered: bool,
    },
    /// Its number among the collections. A key that is not known is `None`.
    Dictionary(usize),
}

pub type Entries = Vec<(Option<Rc<str>>, Values)>;

pub struct Evaluator<'a> {
    pub tree: &'a Tree<'a>,
    known: HashMap<Id, Values>,
    collections: Vec<Entries>,
    depth: usize,
}

pub fn one(value: Value) -> Values {
    Values::from([value])
}

impl<'a> Evaluator<'a> {
    pub fn new(tree: &'a Tree<'a>) -> Evaluator<'a> {
        Evaluator { tree, known: HashMap::default(), collections: Vec::new(), depth: 0 }
    }

    pub fn values(&mut self, id: Id) -> Values {
        if let Some(values) = self.known.get(&id) {
            return values.clone();
        }
        if self.depth >= DEEPEST {
            return one(Value::Unknown);
        }
        // What depends on itself is not known.
        self.known.insert(id, one(Value::Unknown));
        self.depth += 1;
        let mut values = self.evaluate(id).unwrap_or(one(Value::Unknown));
        self.depth -= 1;
        if values.len() > MOST_VALUES {
            values = values.into_iter().take(MOST_VALUES).chain([Value::Unknown]).collect();
        }
        self.known.insert(id, values.clone());
        values
    }

    pub fn field(&mut self, id: Id, name: &str) -> Option<Values> {
        self.tree.field(id, name).map(|field| self.values(field))
    }

    fn evaluate(&mut self, id: Id) -> Option<Values> {
        let (tree, node) = (self.tree, &self.tree[id]);
        Some(match node.kind {
            "integer" => one(Value::Integer(node.text.replace('_', "").parse().ok()?)),
            "true" | "false" => one(Value::Bool(node.kind == "true")),
            "none" => one(Value::None),
            "string" if !node.text.starts_with('f') => {
                one(Value::String(node.text.trim_matches(['"', '\'']).into()))
            }
            "lambda" => one(Value::Function(id)),
            "identifier" => self.lookup(id)?,
            "parenthesized_expression" => self.values(tree.first(id)?),
            "assignment" => self.field(id, "right")?,
            "attribute" => {
                let name = tree[tree.field(id, "attribute")?].text;
                let member = |value| match value {
                    Value::Path(path) => Value::Path(format!("{path}.{name}").into()),
                    _ => Value::Unknown,
                };
                self.field(id, "object")?.into_iter().map(member).collect()
            }
            "conditional_expression" => {
                &self.values(tree.first(id)?) | &self.values(*node.children.last()?)
            }
            "boolean_operator" => &self.field(id, "left")? | &self.field(id, "right")?,
            "binary_operator" => self.operation(id)?,
            "list" | "tuple" | "set" | "expression_list" => self.display(&node.children),
            "list_comprehension" | "generator_expression" | "set_comprehension" => {
                let items = self.field(id, "body")?;
                self.bag(items)
            }
            "dictionary" => self.dictionary(&node.children),
            "subscript" => self.subscript(id)?,
            "call" => self.call(id)?,
            _ => return None,
        })
    }

    fn collect(&mut self, entries: Entries) -> usize {
        self.collections.push(entries.into_iter().take(MOST_VALUES).collect());
        self.collections.len() - 1
    }

    /// A list of these items, in no known order.
    fn bag(&mut self, items: Values) -> Values {
        one(Value::List { items: self.collect(vec![(None, items)]), ordered: false })
    }

    fn display(&mut self, items: &[Id]) -> Values {
        let ordered = items.len() < MOST_VALUES
            && items.iter().all(|item| self.tree[*item].kind != "list_splat");
        let mut values = |item: &Id| match self
            .tree
            .first(*item)
            .filter(|_| self.tree[*item].kind == "list_splat")
        {
            Some(list) => self.items_of(list),
            None => self.values(*item),
        };
        if !ordered {
            let all = items.iter().flat_map(values).collect();
            return self.bag(all);
        }
        let entries = items.iter().map(|item| (None, values(item))).collect();
        one(Value::List { items: self.collect(entries), ordered })
    }

    fn dictionary(&mut self, items: &[Id]) -> Values {
        let entries = self.keywords(items);
        one(Value::Dictionary(self.collect(entries)))
    }

    /// The entries of a dictionary, or the arguments of a call that have names.
    pub fn keywords(&mut self, items: &[Id]) -> Entries {
        let mut entries = Entries::new();
        for &item in items {
            let name = self.tree.field(item, "name").map(|name| self.tree[name].text.into());
            match (self.tree[item].kind, self.tree.first(item)) {
                ("pair" | "keyword_argument", Some(first)) => {
                    let key = name.or_else(|| self.key(first));
                    entries.push((key, self.field(item, "value").unwrap_or_default()));
                }
                ("dictionary_splat", Some(inner)) => {
                    let inner = self.values(inner);
                    entries.extend(self.entries(&inner));
                }
                _ => {}
            }
            entries.truncate(MOST_VALUES);
        }
        entries
    }

    fn key(&mut self, id: Id) -> Option<Rc<str>> {
        match Vec::from_iter(self.values(id))[..] {
            [Value::String(ref key)] => Some(key.clone()),
            _ => None,
        }
    }

    /// Those of all the dictionaries among some values.
    pub fn entries(&self, values: &Values) -> Entries {
        let of = |value: &Value| match value {
            Value::Dictionary(number) => self.collections[*number].clone(),
            _ => vec![(None, one(Value::Unknown))],
        };
        values.iter().flat_map(of).take(MOST_VALUES).collect()
    }

    pub fn items_of(&mut self, id: Id) -> Values {
        let values = self.values(id);
        self.items(&values, None)
    }

    /// What some lists may hold, at a position or anywhere.
    pub fn items(&self, lists: &Values, position: Option<usize>) -> Values {
        let mut all = Values::new();
        for list in lists {
            let Value::List { items, ordered } = list else {
                all.insert(Value::Unknown);
                continue;
            };
            let wanted =
                |(at, _): &(usize, _)| !ordered || position.is_none_or(|position| position == *at);
            all.extend(
                self.collections[*items]
                    .iter()
                    .enumerate()
                    .filter(wanted)
                    .flat_map(|(_, (_, item))| item.clone()),
            );
        }
        all
    }

    fn subscript(&mut self, id: Id) -> Option<Values> {
        let (whole, index) = (self.field(id, "value")?, self.tree.field(id, "subscript")?);
        if self.tree[index].kind == "slice" {
            return Some(whole);
        }
        if !whole.iter().all(|value| matches!(value, Value::Dictionary(_))) {
            return Some(self.items(&whole, self.tree[index].text.parse().ok()));
        }
        let key = self.key(index);
        let entries = self
            .entries(&whole)
            .into_iter()
            .filter(|(name, _)| key.is_none() || name.is_none() || *name == key);
        Some(entries.flat_map(|(_, values)| values).collect())
    }

    /// A sum of lists.
    fn operation(&mut self, id: Id) -> Option<Values> {
        let both = &self.field(id, "left")? | &self.field(id, "right")?;
        both.iter().any(|value| matches!(value, Value::List { .. })).then(|| {
            let items = self.items(&both, None);
            self.bag(items)
        })
    }

    fn call(&mut self, id: Id) -> Option<Values> {
        let mut results = Values::new();
        for callee in self.field(id, "function")? {
            results.extend(match callee {
                Value::Function(function) => self.results(function),
                Value::Path(path) => self.library(&path, id).unwrap_or(one(Value::Unknown)),
                _ => one(Value::Unknown),
            });
        }
        Some(results)
    }

    pub fn results(&mut self, function: Id) -> Values {
        let tree = self.tree;
        if tree[function].kind == "lambda" {
            return self.field(function, "body").unwrap_or_default();
        }
        let statements = tree.returns.get(&function).map_or(&[][..], |all| all);
        let values = statements
            .iter()
            .filter_map(|one| tree.first(*one))
            .flat_map(|value| self.values(value))
            .collect();
        if statements.iter().any(|one| tree[*one].kind == "yield") {
            self.bag(values)
        } else {
            values
        }
    }

    fn library(&mut self, path: &str, call: Id) -> Option<Values> {
        let arguments = self.tree.arguments(call);
        let items = match (path, &arguments[..]) {
            _ if super::is_triton(path, "Config") => return Some(one(Value::Config(call))),
            (_, [value]) if super::is_triton(path, "constexpr") => {
                return Some(self.values(*value));
            }
            ("dict", all) if all.iter().all(|one| self.tree[*one].kind.contains('_')) => {
                return Some(self.dictionary(all));
            }
            ("list" | "tuple" | "set" | "sorted" | "reversed", [list, ..])
            | ("filter", [_, list]) => self.items_of(*list),
            ("list", []) => Values::new(),
            ("itertools.chain", lists) => {
                lists.iter().flat_map(|list| self.items_of(*list)).collect()
            }
            ("itertools.product" | "zip", lists) => {
                let tuple = lists.iter().map(|list| (None, self.items_of(*list))).collect();
                one(Value::List { items: self.collect(tuple), ordered: true })
            }
            ("range", bounds) => {
                let bound = |id: &Id| match Vec::from_iter(self.values(*id))[..] {
                    [Value::Integer(bound)] => Some(bound),
                    _ => None,
                };
                let range = match bounds.iter().map(bound).collect::<Option<Vec<i64>>>()?[..] {
                    [end] => (0..end).step_by(1),
                    [start, end] => (start..end).step_by(1),
                    [start, end, step] if step > 0 => (start..end).step_by(step as usize),
                    _ => return None,
                };
                range.take(RANGE_SAMPLE).map(Value::Integer).collect()
            }
            _ => return None,
        };
        Some(self.bag(items))
    }

    /// A name that is bound nowhere is built in, or comes from `import *`.
    fn lookup(&mut self, id: Id) -> Option<Values> {
        let (tree, name) = (self.tree, self.tree[id].text);
        let mut scopes = std::iter::successors(Some(tree[id].scope), |scope| {
            (*scope != 0).then(|| tree[*scope].scope)
        });
        let Some((scope, all)) =
            scopes.find_map(|scope| Some((scope, tree.bindings.get(&(scope, name))?)))
        else {
            let module = tree
                .wildcards
                .iter()
                .find(|module| module.starts_with("triton") && name != "list" && name != "range");
            return Some(one(Value::Path(
                module.map_or(name.into(), |module| format!("{module}.{name}").into()),
            )));
        };
        // In its own scope a name has what came before it. A comprehension binds after its body.
        let ordered =
            scope == tree[id].scope && matches!(tree[scope].kind, "module" | "function_definition");
        let inside = |at: Id| {
            tree[at].kind != "for_statement"
                && tree[at].text.as_bytes().as_ptr_range().contains(&tree[id].text.as_ptr())
        };
        let before = all.partition_point(|(at, _)| !ordered || *at < id);
        let before = before - usize::from(ordered && before > 0 && inside(all[before - 1].0));
        let is_last_word = |(at, binding): &(Id, Binding)| {
            let statement = tree[*at].parent.and_then(|statement| tree[statement].parent);
            let block =
                statement.filter(|block| *block == scope || tree[*block].parent == Some(scope));
            matches!(binding, Binding::Value { each: false, .. }) && block.is_some()
        };
        let counting = &all[..before];
        let start = counting
            .iter()
            .rev()
            .take(MOST_VALUES)
            .position(is_last_word)
            .map_or(0, |back| before - 1 - back);
        let mut values = Values::new();
        for (at, binding) in
            counting.get(start..).filter(|all| (1..MOST_VALUES).contains(&all.len()))?
        {
            values = self.apply(values, *at, binding);
        }
        Some(values)
    }

    /// The values of a name after a binding, which may or may not have been made.
    fn apply(&mut self, old: Values, at: Id, binding: &Binding) -> Values {
        let is_dictionary = old.iter().any(|value| matches!(value, Value::Dictionary(_)));
        let new = match binding {
            Binding::Value { value, each, positions } => {
                let start = if *each { self.items_of(*value) } else { self.values(*value) };
                positions
                    .iter()
                    .fold(start, |values, position| self.items(&values, Some(*position)))
            }
            Binding::Import(path) => one(Value::Path(path.as_str().into())),
            Binding::Function(function) => one(Value::Function(*function)),
            Binding::Parameter { function, position, default } => {
                self.passed(*function, at, *position, *default)
            }
            Binding::Insert { value, .. } | Binding::Extend(value) => {
                let (values, mut entries) = (self.values(*value), self.entries(&old));
                return match (binding, is_dictionary) {
                    (Binding::Insert { key: Some(key), .. }, true) => {
                        entries.push((self.key(*key), values));
                        one(Value::Dictionary(self.collect(entries)))
                    }
                    (_, true) => one(Value::Dictionary(
                        self.collect([entries, self.entries(&values)].concat()),
                    )),
                    (Binding::Insert { .. }, _) => self.bag(&self.items(&old, None) | &values),
                    _ => self.bag(self.items(&(&old | &values), None)),
                };
            }
        };
        &old | &new
    }

    /// What the calls in the file give to a parameter. With no call, it is its default or unknown.
    fn passed(
        &mut self,
        function: Id,
        parameter: Id,
        position: usize,
        default: Option<Id>,
    ) -> Values {
        let tree = self.tree;
        let name = tree.parameter(parameter);
        let calls = tree.field(function, "name").and_then(|name| tree.calls.get(tree[name].text));
        let Some(calls) = calls.filter(|_| !tree[parameter].text.starts_with('*')) else {
            return default
                .map(|default| self.values(default))
                .unwrap_or_default()
                .into_iter()
                .chain([Value::Unknown])
                .collect();
        };
        let mut values = Values::new();
        for call in calls {
            let arguments = tree.arguments(*call);
            let by_name =
                self.keywords(&arguments).into_iter().rfind(|(key, _)| key.as_deref() == name);
            let plain =
                |one: &&Id| !matches!(tree[**one].kind, "keyword_argument" | "dictionary_splat");
            let given = arguments.get(position).filter(plain).copied().or(default);
            let given =
                by_name.map(|(_, values)| values).or_else(|| given.map(|given| self.values(given)));
            values.extend(given.unwrap_or(one(Value::Unknown)));
        }
        values
    }
}
