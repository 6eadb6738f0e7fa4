//! The loop form that C and Fortran share.
//!
//! A front end gives loops, conditions and assignments of single elements. Later passes give the
//! assignments free axes and folds, and the form is then the kernel language's.

mod access;
mod expr;
mod facts;
mod poly;
mod simplify;
mod walk;

pub use access::{Access, accesses};
pub use facts::Facts;
pub use poly::Poly;
pub use walk::{each_assign, positions, reads_of, touched_by, written_by};

/// A line of the text that was parsed, from 0.
pub type Row = usize;

/// A variable's position in its function's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(pub usize);

/// In the order of C's conversions: an operation takes the later of its operands' types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    C64,
    C128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An integer parameter.
    Size,
    /// Any other parameter, or a variable of the file.
    Argument,
    /// What the function returns.
    Result,
    Local,
    /// The counter of a loop or of a fold. It goes up by one.
    Counter,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub kind: Kind,
    /// From the slowest subscript to the fastest, each counted from 0. `None` is not declared.
    pub extents: Vec<Option<Expr>>,
    /// The elements of a table of constants, in the order of memory.
    pub table: Vec<Expr>,
    pub row: Row,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Expr {
    Int(i64),
    /// The bits of an `f64`.
    Real(u64),
    Size(Id),
    Counter(Id),
    /// An element. A scalar has no subscripts.
    Read(Id, Vec<Expr>),
    Op(Op, Vec<Expr>),
    /// `Add`, `Mul`, `Min` or `Max` over a range.
    Fold(Op, Vec<Axis>, Box<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Op {
    Neg,
    Add,
    Sub,
    Mul,
    /// Of reals.
    Div,
    /// Of integers, towards zero, and its remainder.
    Quot,
    Rem,
    /// Of integers, rounded down, and its remainder.
    FloorDiv,
    Mod,
    Min,
    Max,
    /// C's `fmin` and `fmax`, which pass over a NaN.
    MinNumber,
    MaxNumber,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
    /// The first operand guards the reads of the second.
    And,
    Or,
    Not,
    Select,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
    ToReal,
    /// The value of this integer type with the same low bits.
    Wrap(Type),
    /// The nearest f32.
    Single,
    /// A function of the kernel language.
    Call(&'static str),
}

/// A counter with its range, which excludes `stop`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Axis {
    pub id: Id,
    pub start: Expr,
    pub stop: Expr,
}

#[derive(Clone, Debug)]
pub enum Stmt {
    Assign(Assign),
    Loop(Loop),
    If(Expr, Vec<Stmt>, Vec<Stmt>, Row),
    /// Sets a flag, and jumps to the end of that flag's block. Only a front end has these.
    Leave(Id, Row),
    /// The extents of an array, as they are here. Normalizing removes these.
    Declare(Id, Vec<Option<Expr>>, Row),
    /// Two extents that must be equal, where an array gets another name. Normalizing removes these.
    Same(Expr, Expr, Row),
}

/// For all `axes` at once, where each guard holds: `target[subscripts] = value`. The right side sees
/// the old values, and each axis is a whole subscript.
#[derive(Clone, Debug)]
pub struct Assign {
    pub axes: Vec<Axis>,
    pub guards: Vec<Expr>,
    pub target: Id,
    pub subscripts: Vec<Expr>,
    pub value: Expr,
    pub row: Row,
}

/// Steps in order. The body writes nothing that the range reads.
#[derive(Clone, Debug)]
pub struct Loop {
    pub axis: Axis,
    /// It ends the loop before any step at which it fails.
    pub test: Option<Expr>,
    pub body: Block,
    pub row: Row,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub statements: Vec<Stmt>,
    /// The variables whose values do not outlive one pass through it.
    pub locals: Vec<Local>,
}

/// A variable, with a copy for each step of the loops that have become free axes around it. Those are
/// its first subscripts.
#[derive(Clone, Debug)]
pub struct Local {
    pub id: Id,
    pub copies: Vec<Axis>,
}

/// A function's variables and statements.
#[derive(Clone, Debug, Default)]
pub struct Nest {
    pub variables: Vec<Variable>,
    pub body: Block,
    /// The values of sizes that nothing else gives. Each may use the earlier ones.
    pub defaults: Vec<(Id, Expr)>,
    /// Expressions of sizes that are taken to be positive. The kernel refuses other sizes.
    pub positive: Vec<(Expr, Row)>,
    /// The arrays that outlive the block in which they get their memory.
    pub allocated: Vec<Id>,
    /// Whether sums of reals go from their first term to their last.
    pub keeps_order: bool,
    /// Whether reals are computed in f64.
    pub is_double: bool,
}

impl Type {
    pub fn is_integer(self) -> bool {
        self < Type::F32
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Type::Bool | Type::U8 | Type::U16 | Type::U32 | Type::U64)
    }

    pub fn is_complex(self) -> bool {
        self >= Type::C64
    }

    pub fn is_double(self) -> bool {
        matches!(self, Type::F64 | Type::C128)
    }

    pub fn bytes(self) -> i64 {
        match self {
            Type::Bool | Type::I8 | Type::U8 => 1,
            Type::I16 | Type::U16 => 2,
            Type::I32 | Type::U32 | Type::F32 => 4,
            Type::I64 | Type::U64 | Type::F64 | Type::C64 => 8,
            Type::C128 => 16,
        }
    }

    /// The real type of the same precision.
    pub fn part(self) -> Type {
        if self.is_double() { Type::F64 } else { Type::F32 }
    }

    /// The complex type of the same precision.
    pub fn complex(self) -> Type {
        if self.is_double() { Type::C128 } else { Type::C64 }
    }
}

impl Nest {
    pub fn add(&mut self, name: &str, ty: Type, kind: Kind, row: Row) -> Id {
        let (extents, table) = Default::default();
        self.variables.push(Variable { name: name.into(), ty, kind, extents, table, row });
        Id(self.variables.len() - 1)
    }

    /// Another variable with the name, type and extents of this one.
    pub fn twin(&mut self, of: Id, kind: Kind) -> Id {
        self.variables.push(Variable { kind, ..self[of].clone() });
        Id(self.variables.len() - 1)
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> + Clone + use<> {
        (0..self.variables.len()).map(Id)
    }

    /// What holds of the sizes: none is negative that is unsigned, or is an argument's extent.
    pub fn facts(&self) -> Facts {
        let arguments = self.variables.iter().filter(|it| it.kind == Kind::Argument);
        let extents: Vec<&Expr> = arguments.flat_map(|it| it.extents.iter().flatten()).collect();
        let sizes = self.ids().filter(|id| self[*id].kind == Kind::Size);
        let counts =
            sizes.filter(|id| self[*id].ty.is_unsigned() || extents.contains(&&Expr::Size(*id)));
        Facts(counts.map(|id| Poly::of(&Expr::Size(id))).collect())
    }

    /// Whether an element is within its array's extents, where some facts hold.
    pub fn holds(&self, id: Id, subscripts: &[Expr], facts: &Facts) -> bool {
        let mut both = subscripts.iter().rev().zip(self[id].extents.iter().rev().flatten());
        both.all(|(subscript, extent)| facts.bound(&subscript.into(), &extent.into()))
    }

    /// Whether an expression is a sum or a product of reals, whose bits depend on the order of its terms.
    pub fn is_ordered(&self, expr: &Expr) -> bool {
        let is_real = |node: &Expr| {
            matches!(node, Expr::Real(_)) || node.id().is_some_and(|id| !self[id].ty.is_integer())
        };
        matches!(expr, Expr::Fold(Op::Add | Op::Mul, _, term) if !term.is_condition() && term.any(&is_real))
    }

    /// Whether a store to the variable rounds what was computed.
    pub fn rounds(&self, id: Id) -> bool {
        self.is_double && matches!(self[id].ty, Type::F32 | Type::C64)
    }
}

impl std::ops::Index<Id> for Nest {
    type Output = Variable;
    fn index(&self, id: Id) -> &Variable {
        &self.variables[id.0]
    }
}

impl Assign {
    pub fn new(target: Id, subscripts: Vec<Expr>, value: Expr, row: Row) -> Assign {
        Assign { axes: Vec::new(), guards: Vec::new(), target, subscripts, value, row }
    }

    /// The element that it writes, as a read.
    pub fn element(&self) -> Expr {
        Expr::Read(self.target, self.subscripts.clone())
    }
}

impl Local {
    pub fn new(id: Id) -> Local {
        Local { id, copies: Vec::new() }
    }
}

impl From<Vec<Stmt>> for Block {
    fn from(statements: Vec<Stmt>) -> Block {
        Block { statements, locals: Vec::new() }
    }
}

impl Block {
    pub fn append(&mut self, other: Block) {
        self.statements.extend(other.statements);
        self.locals.extend(other.locals);
    }

    pub fn owns(&self, id: Id) -> bool {
        self.locals.iter().any(|local| local.id == id)
    }
}
