//! Walks over statements.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use super::{Assign, Axis, Expr, Id, Loop, Row, Stmt};

impl Assign {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let ends = self.axes.iter().flat_map(Axis::ends);
        ends.chain(&self.guards).chain(&self.subscripts).chain([&self.value])
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let ends = self.axes.iter_mut().flat_map(Axis::ends_mut);
        ends.chain(&mut self.guards).chain(&mut self.subscripts).chain([&mut self.value])
    }

    pub fn reads(&self, id: Id) -> bool {
        self.exprs().any(|expr| expr.uses(id))
    }

    /// The same with values for some counters.
    pub fn with(mut self, values: &[(Id, Expr)]) -> Assign {
        self.exprs_mut().for_each(|expr| *expr = expr.with(values));
        self
    }
}

impl Stmt {
    /// Its own expressions, without those of the statements inside it.
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Stmt::Assign(assign) => assign.exprs().collect(),
            Stmt::Loop(it) => it.axis.ends().into_iter().chain(&it.test).collect(),
            Stmt::If(test, ..) => vec![test],
            Stmt::Leave(..) => Vec::new(),
            Stmt::Declare(_, extents, _) => extents.iter().flatten().collect(),
            Stmt::Same(a, b, _) => vec![a, b],
        }
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Stmt::Assign(assign) => assign.exprs_mut().collect(),
            Stmt::Loop(it) => it.axis.ends_mut().into_iter().chain(&mut it.test).collect(),
            Stmt::If(test, ..) => vec![test],
            Stmt::Leave(..) => Vec::new(),
            Stmt::Declare(_, extents, _) => extents.iter_mut().flatten().collect(),
            Stmt::Same(a, b, _) => vec![a, b],
        }
    }

    /// Visits it, and then the statements inside it.
    pub fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a Stmt)) {
        visit(self);
        let (first, second) = match self {
            Stmt::Loop(it) => (&it.body.statements[..], &[][..]),
            Stmt::If(_, then, otherwise, _) => (&then[..], &otherwise[..]),
            _ => return,
        };
        first.iter().chain(second).for_each(|inner| inner.visit(visit));
    }

    pub fn edit(&mut self, edit: &mut dyn FnMut(&mut Stmt)) {
        edit(self);
        let (first, second) = match self {
            Stmt::Loop(it) => (&mut it.body.statements[..], &mut [][..]),
            Stmt::If(_, then, otherwise, _) => (&mut then[..], &mut otherwise[..]),
            _ => return,
        };
        first.iter_mut().chain(second).for_each(|inner| inner.edit(edit));
    }

    /// Edits each node of each expression in it, and the target of each assignment as a read.
    pub fn edit_nodes(&mut self, edit: &mut dyn FnMut(&mut Expr)) {
        self.edit(&mut |statement| {
            statement.exprs_mut().into_iter().for_each(|expr| expr.edit(edit));
            if let Stmt::Assign(assign) = statement {
                let mut element = assign.element();
                edit(&mut element);
                if let Expr::Read(target, subscripts) = element {
                    (assign.target, assign.subscripts) = (target, subscripts);
                }
            }
        });
    }

    pub fn reads(&self, id: Id) -> bool {
        let mut found = false;
        self.visit(&mut |it| found = found || it.exprs().iter().any(|expr| expr.uses(id)));
        found
    }

    pub fn writes(&self, id: Id) -> bool {
        let mut found = false;
        self.visit(&mut |it| found |= matches!(it, Stmt::Assign(assign) if assign.target == id));
        found
    }

    pub fn touches(&self, id: Id) -> bool {
        self.writes(id) || self.reads(id)
    }

    pub fn row(&self) -> Row {
        match self {
            Stmt::Assign(Assign { row, .. }) | Stmt::Loop(Loop { row, .. }) => *row,
            Stmt::If(.., row)
            | Stmt::Leave(_, row)
            | Stmt::Declare(.., row)
            | Stmt::Same(.., row) => *row,
        }
    }

    pub fn as_assign(&self) -> Option<&Assign> {
        if let Stmt::Assign(assign) = self { Some(assign) } else { None }
    }
}

pub fn each_assign<'a>(statements: &'a [Stmt], visit: &mut dyn FnMut(&'a Assign)) {
    for statement in statements {
        statement.visit(&mut |it| it.as_assign().into_iter().for_each(&mut *visit));
    }
}

/// The variables that some statements assign.
pub fn written_by(statements: &[Stmt]) -> BTreeSet<Id> {
    let mut written = BTreeSet::new();
    each_assign(statements, &mut |assign| written.extend([assign.target]));
    written
}

/// The variables, sizes and counters that their expressions name.
pub fn reads_of(statements: &[Stmt]) -> BTreeSet<Id> {
    let mut read = BTreeSet::new();
    for statement in statements {
        statement.visit(&mut |it| {
            it.exprs().iter().for_each(|expr| expr.visit(&mut |node| read.extend(node.id())));
        });
    }
    read
}

/// What they assign or name.
pub fn touched_by(statements: &[Stmt]) -> BTreeSet<Id> {
    let mut touched = reads_of(statements);
    touched.extend(written_by(statements));
    touched
}

/// For each variable, the positions of the statements in which `ids` finds it, in order.
pub fn positions(
    statements: &[Stmt],
    ids: fn(&[Stmt]) -> BTreeSet<Id>,
) -> BTreeMap<Id, Vec<usize>> {
    let mut found = BTreeMap::<Id, Vec<usize>>::new();
    for (at, statement) in statements.iter().enumerate() {
        for id in ids(slice::from_ref(statement)) {
            found.entry(id).or_default().push(at);
        }
    }
    found
}
