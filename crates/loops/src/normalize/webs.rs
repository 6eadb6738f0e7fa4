//! Gives each *web* of a scalar a variable of its own, in the innermost loop that holds it, and removes
//! the assignments that nothing reads. A web is some assignments with the reads that they may reach.
//! A temporary that each step sets anew then ties no steps together.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use crate::form::{Block, Expr, Id, Kind, Local, Nest, Stmt, reads_of, written_by};

/// A value that a scalar can have: that of an assignment, or one of several where paths join.
struct Definition {
    id: Id,
    /// The loop in whose body it is, by its number. 0 is the function.
    scope: usize,
    joins: Vec<usize>,
    /// The definitions that its value reads.
    reads: Vec<usize>,
}

type Reaching = BTreeMap<Id, usize>;

/// While it is at work, the scalars in the statements are `Id(first + definition)`.
struct Webs<'a> {
    nest: &'a Nest,
    first: usize,
    definitions: Vec<Definition>,
    /// What arrays, bounds and conditions read.
    needed: Vec<usize>,
    loops: usize,
}

pub fn split_webs(nest: &mut Nest) {
    // Removing an empty `if` or loop can leave what it read unread.
    loop {
        let before = count(&nest.body.statements);
        split_once(nest);
        if count(&nest.body.statements) == before {
            return;
        }
    }
}

fn count(statements: &[Stmt]) -> usize {
    let mut count = 0;
    statements.iter().for_each(|statement| statement.visit(&mut |_| count += 1));
    count
}

fn split_once(nest: &mut Nest) {
    let (mut body, first) = (mem::take(&mut nest.body), nest.variables.len());
    let mut webs = Webs { nest, first, definitions: Vec::new(), needed: Vec::new(), loops: 0 };
    let scalars: Vec<Id> =
        reads_of(&body.statements).into_iter().filter(|id| webs.is_scalar(*id)).collect();
    let mut reaching = scalars.into_iter().map(|id| (id, webs.define(id, 0, Vec::new()))).collect();
    webs.walk(&mut body.statements, 0, &mut reaching);

    let Webs { definitions, mut needed, .. } = webs;
    let mut neighbours: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    let mut live = BTreeSet::new();
    while let Some(at) = needed.pop() {
        if live.insert(at) {
            needed.extend(definitions[at].joins.iter().chain(&definitions[at].reads));
            for (a, b) in
                definitions[at].joins.iter().flat_map(|joined| [(at, *joined), (*joined, at)])
            {
                neighbours.entry(a).or_default().push(b);
            }
        }
    }
    let (mut names, mut locals) = (BTreeMap::new(), BTreeMap::<usize, Vec<Local>>::new());
    for at in live {
        if names.contains_key(&Id(first + at)) {
            continue;
        }
        let (id, mut open, mut outermost) =
            (nest.twin(definitions[at].id, Kind::Local), vec![at], usize::MAX);
        while let Some(at) = open.pop() {
            names.insert(Id(first + at), id);
            outermost = outermost.min(definitions[at].scope);
            open.extend(neighbours.remove(&at).unwrap_or_default());
        }
        locals.entry(outermost).or_default().push(Local::new(id));
    }
    let read = reads_of(&body.statements);
    let mut renaming = Renaming { nest, first, names, locals, read, loops: 0 };
    renaming.block(&mut body, 0);
    nest.body = body;
}

impl Webs<'_> {
    fn is_scalar(&self, id: Id) -> bool {
        id.0 < self.first && self.nest[id].kind == Kind::Local && self.nest[id].extents.is_empty()
    }

    fn define(&mut self, id: Id, scope: usize, joins: Vec<usize>) -> usize {
        self.definitions.push(Definition { id, scope, joins, reads: Vec::new() });
        self.definitions.len() - 1
    }

    /// Names the definitions that an expression reads, and gives them.
    fn read(&self, expr: &mut Expr, reaching: &Reaching) -> Vec<usize> {
        let mut read = Vec::new();
        expr.edit(&mut |node| {
            if let Expr::Read(id, _) = node
                && let Some(at) = reaching.get(id)
            {
                read.push(*at);
                *id = Id(self.first + at);
            }
        });
        read
    }

    fn walk(&mut self, statements: &mut [Stmt], scope: usize, reaching: &mut Reaching) {
        for statement in statements {
            match statement {
                Stmt::Assign(assign) => {
                    let reads =
                        assign.exprs_mut().flat_map(|expr| self.read(expr, reaching)).collect();
                    if !self.is_scalar(assign.target) {
                        self.needed.extend::<Vec<usize>>(reads);
                        continue;
                    }
                    let at = self.define(assign.target, scope, Vec::new());
                    self.definitions[at].reads = reads;
                    reaching.entry(assign.target).and_modify(|known| *known = at);
                    assign.target = Id(self.first + at);
                }
                Stmt::Loop(it) => {
                    for end in it.axis.ends_mut() {
                        self.needed.extend(self.read(end, reaching));
                    }
                    let mut heads = Reaching::new();
                    for id in written_by(&it.body.statements) {
                        heads.extend(
                            reaching
                                .get(&id)
                                .map(|before| (id, self.define(id, scope, vec![*before]))),
                        );
                    }
                    reaching.extend(&heads);
                    if let Some(test) = &mut it.test {
                        self.needed.extend(self.read(test, reaching));
                    }
                    self.loops += 1;
                    self.walk(&mut it.body.statements, self.loops, reaching);
                    heads
                        .iter()
                        .for_each(|(id, head)| self.definitions[*head].joins.push(reaching[id]));
                    reaching.extend(heads);
                }
                Stmt::If(test, then, otherwise, _) => {
                    self.needed.extend(self.read(test, reaching));
                    let written = &written_by(then) | &written_by(otherwise);
                    let of_written = |reaching: &Reaching| -> Reaching {
                        written.iter().filter_map(|id| Some((*id, *reaching.get(id)?))).collect()
                    };
                    let before = of_written(reaching);
                    self.walk(then, scope, reaching);
                    let firsts = of_written(reaching);
                    reaching.extend(before);
                    self.walk(otherwise, scope, reaching);
                    for (id, first) in firsts {
                        let second = reaching[&id];
                        if first != second {
                            reaching.insert(id, self.define(id, scope, vec![first, second]));
                        }
                    }
                }
                _ => {}
            }
        }
    }
}

struct Renaming<'a> {
    nest: &'a Nest,
    first: usize,
    /// The variable of each live definition.
    names: BTreeMap<Id, Id>,
    /// The new variables of each scope.
    locals: BTreeMap<usize, Vec<Local>>,
    read: BTreeSet<Id>,
    loops: usize,
}

impl Renaming<'_> {
    fn block(&mut self, block: &mut Block, scope: usize) {
        block.locals.retain(|local| {
            !self.nest[local.id].extents.is_empty() && self.read.contains(&local.id)
        });
        block.locals.extend(self.locals.remove(&scope).unwrap_or_default());
        self.statements(&mut block.statements);
    }

    fn statements(&mut self, statements: &mut Vec<Stmt>) {
        statements.retain_mut(|statement| {
            for expr in statement.exprs_mut() {
                expr.edit(&mut |node| {
                    if let Expr::Read(id, _) = node {
                        *id = *self.names.get(id).unwrap_or(id);
                    }
                });
            }
            match statement {
                Stmt::Assign(assign) if assign.target.0 >= self.first => {
                    self.names.get(&assign.target).map(|id| assign.target = *id).is_some()
                }
                Stmt::Assign(assign) => {
                    self.nest[assign.target].kind != Kind::Local
                        || self.read.contains(&assign.target)
                }
                Stmt::Loop(it) => {
                    self.loops += 1;
                    self.block(&mut it.body, self.loops);
                    !it.body.statements.is_empty()
                }
                Stmt::If(_, then, otherwise, _) => {
                    self.statements(then);
                    self.statements(otherwise);
                    !then.is_empty() || !otherwise.is_empty()
                }
                _ => true,
            }
        });
    }
}
