//! Making expressions, and looking inside them.

use std::ops;

use super::{Axis, Expr, Id, Op, Type};

impl Expr {
    pub fn real(value: f64) -> Expr {
        Expr::Real(value.to_bits())
    }

    pub fn scalar(id: Id) -> Expr {
        Expr::Read(id, Vec::new())
    }

    /// An operation, or its value where integer constants decide that.
    pub fn op(op: Op, operands: impl Into<Vec<Expr>>) -> Expr {
        use Expr::Int;
        let mut operands = operands.into();
        let known = match (op, &operands[..]) {
            (Op::Select, [Int(test), ..]) => {
                return operands.swap_remove(1 + usize::from(*test == 0));
            }
            (Op::And, [Int(0), _]) => Some(0),
            (Op::Or, [Int(1), _]) => Some(1),
            (Op::And, [Int(1), _]) | (Op::Or, [Int(0), _]) => return operands.swap_remove(1),
            (Op::And, [_, Int(1)]) | (Op::Or, [_, Int(0)]) => return operands.swap_remove(0),
            (Op::And, [_, Int(0)]) => Some(0),
            (Op::Or, [_, Int(1)]) => Some(1),
            (Op::ToReal, [Int(a)]) => return Expr::real(*a as f64),
            (Op::Neg, [Int(a)]) => a.checked_neg(),
            (Op::Not, [Int(a)]) => Some((*a == 0).into()),
            (Op::Call("abs"), [Int(a)]) => a.checked_abs(),
            (Op::Wrap(ty), [Int(a)]) => wrapped(*a, ty),
            (_, [Int(a), Int(b)]) => apply(op, *a, *b),
            _ => None,
        };
        known.map_or(Expr::Op(op, operands), Int)
    }

    pub fn select(test: Expr, then: Expr, otherwise: Expr) -> Expr {
        Expr::op(Op::Select, [test, then, otherwise])
    }

    /// The conjunction of some conditions, in order.
    pub fn all(conditions: impl IntoIterator<Item = Expr>) -> Expr {
        conditions.into_iter().fold(Expr::Int(1), |all, next| Expr::op(Op::And, [all, next]))
    }

    /// The conditions of which it is the conjunction.
    pub fn conjuncts(self) -> Vec<Expr> {
        match self {
            Expr::Op(Op::And, both) => both.into_iter().flat_map(Expr::conjuncts).collect(),
            Expr::Int(1) => Vec::new(),
            other => vec![other],
        }
    }

    /// The opposite condition. A comparison of reals has none but `not`, since a NaN fails both.
    pub fn negated(self) -> Expr {
        let is_index = self.operands().iter().all(|it| it.is_index());
        let Expr::Op(op, mut operands) = self else { return Expr::op(Op::Not, [self]) };
        let opposite = match op {
            Op::Not => return operands.remove(0),
            Op::Or => return Expr::all(operands.into_iter().map(Expr::negated)),
            Op::Equal => Op::Unequal,
            Op::Unequal => Op::Equal,
            Op::Less if is_index => Op::AtLeast,
            Op::AtMost if is_index => Op::Greater,
            Op::Greater if is_index => Op::AtMost,
            Op::AtLeast if is_index => Op::Less,
            _ => return Expr::Op(Op::Not, vec![Expr::Op(op, operands)]),
        };
        Expr::Op(opposite, operands)
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Expr::Int(value) = self { Some(*value) } else { None }
    }

    pub fn as_real(&self) -> Option<f64> {
        if let Expr::Real(bits) = self { Some(f64::from_bits(*bits)) } else { None }
    }

    /// Whether it is a constant or a name, and so costs nothing to repeat.
    pub fn is_leaf(&self) -> bool {
        self.operands().is_empty()
    }

    /// Whether it is an integer that sizes and counters decide, by the operations of subscripts.
    pub fn is_index(&self) -> bool {
        use Op::*;
        match self {
            Expr::Int(_) | Expr::Size(_) | Expr::Counter(_) => true,
            Expr::Op(Neg | Add | Sub | Mul | FloorDiv | Mod | Min | Max, operands) => {
                operands.iter().all(Expr::is_index)
            }
            _ => false,
        }
    }

    /// Whether it is an index that is quasi-affine once the sizes are known.
    pub fn is_affine(&self) -> bool {
        let is_curved = |node: &Expr| match node {
            Expr::Op(Op::Mul, both) => both.iter().all(Expr::has_counter),
            Expr::Op(Op::FloorDiv | Op::Mod, both) => both[1].has_counter(),
            _ => false,
        };
        self.is_index() && !self.any(&is_curved)
    }

    /// Whether it is an index that the sizes alone decide.
    pub fn is_of_sizes(&self) -> bool {
        self.is_index() && !self.has_counter()
    }

    pub fn has_counter(&self) -> bool {
        self.any(&|node| matches!(node, Expr::Counter(_)))
    }

    pub fn has_data(&self) -> bool {
        self.any(&|node| matches!(node, Expr::Read(..)))
    }

    /// Whether it names a variable, a size or a counter.
    pub fn uses(&self, id: Id) -> bool {
        self.any(&|node| node.id() == Some(id))
    }

    pub fn id(&self) -> Option<Id> {
        match self {
            Expr::Size(id) | Expr::Counter(id) | Expr::Read(id, _) => Some(*id),
            _ => None,
        }
    }

    /// Its operands, its subscripts, or a fold's bounds and term.
    pub fn operands(&self) -> Vec<&Expr> {
        match self {
            Expr::Read(_, operands) | Expr::Op(_, operands) => operands.iter().collect(),
            Expr::Fold(_, axes, term) => {
                axes.iter().flat_map(Axis::ends).chain([&**term]).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn operands_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Expr::Read(_, operands) | Expr::Op(_, operands) => operands.iter_mut().collect(),
            Expr::Fold(_, axes, term) => {
                axes.iter_mut().flat_map(Axis::ends_mut).chain([&mut **term]).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn any(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        test(self) || self.operands().into_iter().any(|operand| operand.any(test))
    }

    pub fn visit<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        visit(self);
        self.operands().into_iter().for_each(|operand| operand.visit(visit));
    }

    pub fn count(&self, test: &dyn Fn(&Expr) -> bool) -> usize {
        let mut count = 0;
        self.visit(&mut |node| count += usize::from(test(node)));
        count
    }

    pub fn nodes(&self) -> usize {
        self.count(&|_| true)
    }

    /// Edits each node after its operands.
    pub fn edit(&mut self, edit: &mut dyn FnMut(&mut Expr)) {
        self.operands_mut().into_iter().for_each(|operand| operand.edit(edit));
        edit(self);
    }

    /// The same with values for some counters, all at once.
    pub fn with(&self, values: &[(Id, Expr)]) -> Expr {
        let mut copy = self.clone();
        copy.edit(&mut |node| {
            if let Some((_, value)) = values.iter().find(|(id, _)| *node == Expr::Counter(*id)) {
                *node = value.clone();
            }
        });
        copy
    }

    /// A sum of products as if unsigned integers did not wrap. A subscript or a bound that wraps
    /// would leave every array.
    pub fn unwrapped(self) -> Expr {
        match self {
            Expr::Op(Op::Wrap(ty), mut only) if ty >= Type::I32 => only.remove(0).unwrapped(),
            Expr::Op(
                op @ (Op::Neg | Op::Add | Op::Sub | Op::Mul | Op::Min | Op::Max),
                operands,
            ) => Expr::op(op, Vec::from_iter(operands.into_iter().map(Expr::unwrapped))),
            other => other,
        }
    }
}

/// `None` for an unsigned value of 64 bits that an `i64` does not hold.
fn wrapped(value: i64, ty: Type) -> Option<i64> {
    let unused = 64 - 8 * ty.bytes();
    match ty.is_unsigned() {
        true => i64::try_from((value << unused).cast_unsigned() >> unused).ok(),
        false => Some(value << unused >> unused),
    }
}

fn apply(op: Op, a: i64, b: i64) -> Option<i64> {
    let floor = || Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)));
    Some(match op {
        Op::Add => a.checked_add(b)?,
        Op::Sub => a.checked_sub(b)?,
        Op::Mul => a.checked_mul(b)?,
        Op::Quot => a.checked_div(b)?,
        Op::Rem => a.checked_rem(b)?,
        Op::FloorDiv => floor()?,
        Op::Mod => a.checked_sub(b.checked_mul(floor()?)?)?,
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::Less => (a < b).into(),
        Op::AtMost => (a <= b).into(),
        Op::Greater => (a > b).into(),
        Op::AtLeast => (a >= b).into(),
        Op::Equal => (a == b).into(),
        Op::Unequal => (a != b).into(),
        Op::BitAnd => a & b,
        Op::BitOr => a | b,
        Op::BitXor => a ^ b,
        Op::Shl => a.checked_shl(b.try_into().ok()?)?,
        Op::Shr => a.checked_shr(b.try_into().ok()?)?,
        _ => return None,
    })
}

impl Axis {
    pub fn ends(&self) -> [&Expr; 2] {
        [&self.start, &self.stop]
    }

    pub fn ends_mut(&mut self) -> [&mut Expr; 2] {
        [&mut self.start, &mut self.stop]
    }

    pub fn counter(&self) -> Expr {
        Expr::Counter(self.id)
    }

    pub fn uses(&self, id: Id) -> bool {
        self.ends().iter().any(|end| end.uses(id))
    }

    pub fn is_affine(&self) -> bool {
        self.ends().iter().all(|end| end.is_affine())
    }
}

impl From<i64> for Expr {
    fn from(value: i64) -> Expr {
        Expr::Int(value)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Into<Expr>> ops::$operator<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                Expr::op(Op::$operator, [self, other.into()])
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl ops::Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self.as_real().map_or_else(|| Expr::op(Op::Neg, [self]), |value| Expr::real(-value))
    }
}
