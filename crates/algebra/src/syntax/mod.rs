//! The syntax tree of a kernel.

mod expression;
mod free;
mod lex;
mod parse;
mod statement;

pub(crate) use parse::parse;
pub(crate) use statement::{too_many_loops, too_many_statements};

use crate::dnf::{FoldOp, Role};
use crate::dtype::DType;
use crate::error::Span;
use crate::expr::{Binary, IntOp};

/// A kernel.
#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub name: Name,
    /// `size NAME = VALUE`, in order.
    pub defaults: Vec<(Name, Node)>,
    /// The array arguments, then the results.
    pub arrays: Vec<Declaration>,
    /// The run-time integers. Each has a range.
    pub integers: Vec<(Name, Range)>,
    pub statements: Vec<Statement>,
    /// For the last kernel of a file, those above it, which it may call. It has the defaults of all.
    pub helpers: Vec<Program>,
}

#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub text: String,
    pub span: Span,
}

/// `A: f32[M,K]`.
#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    pub name: Name,
    pub role: Role,
    pub dtype: DType,
    pub dimensions: Vec<Node>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) enum Statement {
    Assign(Assignment),
    For(For),
    /// `let a, b = f(…)`, or `f(…)` alone, with no names.
    Call(Vec<Name>, Node),
}

/// `let target[indices] = value`, with another form, or without the indices.
#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    pub form: Form,
    pub target: Name,
    pub indices: Option<Vec<Left>>,
    pub value: Node,
}

/// `for counter while test { body }`.
#[derive(Clone, Debug)]
pub(crate) struct For {
    pub counter: Binder,
    pub test: Option<Node>,
    pub body: Vec<Statement>,
}

/// A subscript on the left.
#[derive(Clone, Debug)]
pub(crate) enum Left {
    /// A name, which is a position if it has no range and is in scope.
    Index(Binder),
    Position(Node),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Let,
    /// `var`, with its type if that is written.
    Var(Option<DType>),
    Define,
    /// `+=` and its kin.
    Compound(Binary),
}

/// An index where it is introduced: on the left, or in a fold.
#[derive(Clone, Debug)]
pub(crate) struct Binder {
    pub name: Name,
    pub range: Option<Range>,
}

/// `< stop`, `<= stop`, `start..stop` or `start..=stop`.
#[derive(Clone, Debug)]
pub(crate) struct Range {
    pub start: Option<Node>,
    pub stop: Node,
    pub inclusive: bool,
}

/// An expression. Where it stands decides whether it is an integer, a value or an array.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub kind: Kind,
    pub span: Span,
    /// Nodes on the longest path down from this one.
    height: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Number(Number),
    Name(String),
    /// `A[i,j]`.
    Read(Name, Vec<Node>),
    /// `f(a, b)`.
    Call(Name, Vec<Node>),
    /// `[1, 2]`.
    List(Vec<Node>),
    /// `+` as an argument.
    Operator(Binary),
    Negate(Box<Node>),
    Arithmetic(Binary, Box<[Node; 2]>),
    /// An operator that only integers have.
    Integer(IntOp, Box<[Node; 2]>),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    Not(Box<Node>),
    Compare(Relation, Box<[Node; 2]>),
    /// `READ else VALUE`.
    Else(Box<[Node; 2]>),
    Fold(Box<Folding>),
}

/// `op[serial](indices: term)`.
#[derive(Clone, Debug)]
pub(crate) struct Folding {
    pub op: FoldOp,
    pub serial: bool,
    /// Whether it gives the index of the extreme, as `argmax` does.
    pub finds: bool,
    pub indices: Vec<Binder>,
    pub term: Node,
}

/// A literal, and the same as an integer if it is written as one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Number {
    pub value: f64,
    pub integer: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
}

impl Range {
    pub fn bounds(&self) -> impl Iterator<Item = &Node> {
        self.start.iter().chain([&self.stop])
    }
}

impl Statement {
    /// Calls `f` on every statement of `body`, at any depth, outer ones first.
    pub fn visit<'a>(body: &'a [Statement], f: &mut impl FnMut(&'a Statement)) {
        for statement in body {
            f(statement);
            if let Statement::For(inner) = statement {
                Statement::visit(&inner.body, f);
            }
        }
    }

    /// Its own expressions, without those of a body.
    pub fn nodes(&self) -> Vec<&Node> {
        match self {
            Statement::Assign(it) => {
                it.indices.iter().flatten().flat_map(Left::nodes).chain([&it.value]).collect()
            }
            Statement::For(it) => it.counter.bounds().chain(&it.test).collect(),
            Statement::Call(_, call) => vec![call],
        }
    }
}

impl Binder {
    pub fn bounds(&self) -> impl Iterator<Item = &Node> {
        self.range.iter().flat_map(Range::bounds)
    }
}

impl Left {
    fn nodes(&self) -> Vec<&Node> {
        match self {
            Left::Index(binder) => binder.bounds().collect(),
            Left::Position(node) => vec![node],
        }
    }
}

impl Node {
    /// A bare name.
    pub fn of_name(name: &Name) -> Node {
        Node { kind: Kind::Name(name.text.clone()), span: name.span, height: 0 }
    }

    /// Whether `test` holds for it or for some node inside it, those of bounds included.
    pub fn any(&self, test: &impl Fn(&Node) -> bool) -> bool {
        let binders: &[Binder] =
            if let Kind::Fold(fold) = &self.kind { &fold.indices } else { &[] };
        test(self)
            || self
                .operands()
                .iter()
                .chain(binders.iter().flat_map(Binder::bounds))
                .any(|inner| inner.any(test))
    }

    /// The name, if the expression is just that.
    pub fn as_name(&self) -> Option<&str> {
        if let Kind::Name(name) = &self.kind { Some(name) } else { None }
    }

    /// The operands. Those of a fold are its term alone.
    pub fn operands(&self) -> &[Node] {
        match &self.kind {
            Kind::Number(_) | Kind::Name(_) | Kind::Operator(_) => &[],
            Kind::Read(_, nodes) | Kind::Call(_, nodes) | Kind::List(nodes) => nodes,
            Kind::Negate(a) | Kind::Not(a) => std::slice::from_ref(a),
            Kind::Arithmetic(_, x)
            | Kind::Integer(_, x)
            | Kind::And(x)
            | Kind::Or(x)
            | Kind::Compare(_, x)
            | Kind::Else(x) => &x[..],
            Kind::Fold(fold) => std::slice::from_ref(&fold.term),
        }
    }
}
