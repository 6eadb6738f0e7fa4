//! Tokens to expressions. Operators bind as in Python, and `else` binds loosest.

use super::lex::{Class, too_deep};
use super::parse::Parser;
use super::{Binder, Folding, Kind, Name, Node, Relation};
use crate::dnf::FoldOp;
use crate::error::{Error, Result, Span};
use crate::expr::{Binary, IntOp};
use crate::limits::{self, with_stack};

const FOLD_FORM: &str = "a fold looks like `sum(k: x[k])`, with `sum`, `prod`, `max`, `min`, \
                         `argmax` or `argmin`";
const LIST_FORM: &str = "an operator or a comma may be missing";

fn operator(text: &str) -> Option<Binary> {
    match text {
        "+" => Some(Binary::Add),
        "-" => Some(Binary::Sub),
        "*" => Some(Binary::Mul),
        "/" => Some(Binary::Div),
        _ => None,
    }
}

/// The infix operators, from the loosest level to the tightest. `not` stands before a comparison.
const LEVELS: [&[&str]; 9] = [
    &["or"],
    &["and"],
    &["<", "<=", ">", ">=", "==", "!="],
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "//", "%"],
];
const COMPARISON: usize = 2;

fn infix_kind(text: &str, operands: Box<[Node; 2]>) -> Kind {
    use Relation::*;
    let relation = LEVELS[COMPARISON].iter().position(|sign| *sign == text);
    let integer =
        [IntOp::Div, IntOp::Mod, IntOp::And, IntOp::Or, IntOp::Xor, IntOp::Shl, IntOp::Shr]
            .into_iter()
            .find(|op| op.spelling() == text);
    match (operator(text), relation, integer) {
        (Some(op), ..) => Kind::Arithmetic(op, operands),
        (_, Some(at), _) => {
            Kind::Compare([Less, LessEqual, Greater, GreaterEqual, Equal, NotEqual][at], operands)
        }
        (.., Some(op)) => Kind::Integer(op, operands),
        _ if text == "and" => Kind::And(operands),
        _ => Kind::Or(operands),
    }
}

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<Node> {
        let read = self.infix(0)?;
        if !self.take("else") {
            return Ok(read);
        }
        if !matches!(read.kind, Kind::Read(..)) {
            return Err(Error::at(read.span, "only a read can stand before `else`")
                .with_hint("`else` binds loosest: write `a * (x[i-1] else 0)`"));
        }
        let (first, value) = (read.span, self.nested(Self::expression)?);
        self.node(first, Kind::Else(Box::new([read, value])))
    }

    /// An expression with no comparison at its top, such as a bound.
    pub fn arithmetic(&mut self) -> Result<Node> {
        self.infix(COMPARISON + 1)
    }

    /// An expression whose operators are of this level or tighter.
    fn infix(&mut self, loosest: usize) -> Result<Node> {
        let (first, next) = (self.peek().span, self.ahead(1));
        // No word is reserved, so `not` may be a name.
        let is_operand = !matches!(next.class, Class::Symbol | Class::End)
            && !matches!(next.text, "and" | "or" | "else");
        let mut left =
            if loosest <= COMPARISON && (is_operand || next.text == "(") && self.take("not") {
                let operand = self.nested(|parser| parser.infix(COMPARISON))?;
                self.node(first, Kind::Not(Box::new(operand)))?
            } else {
                self.signed()?
            };
        let mut compared = false;
        while let Some(level) =
            (loosest..LEVELS.len()).find(|at| LEVELS[*at].contains(&self.peek().text))
        {
            let sign = self.advance();
            if std::mem::replace(&mut compared, level == COMPARISON) && compared {
                return Err(Error::at(sign.span, "comparisons do not chain")
                    .with_hint("write `a < b and b < c`"));
            }
            let (first, right) = (left.span, self.infix(level + 1)?);
            left = self.node(first, infix_kind(sign.text, Box::new([left, right])))?;
        }
        Ok(left)
    }

    fn signed(&mut self) -> Result<Node> {
        let first = self.peek().span;
        if let (Some(op), "," | ")") = (operator(self.peek().text), self.ahead(1).text) {
            self.advance();
            self.node(first, Kind::Operator(op))
        } else if self.take("-") {
            let operand = self.nested(Self::signed)?;
            self.node(first, Kind::Negate(Box::new(operand)))
        } else {
            self.primary()
        }
    }

    fn primary(&mut self) -> Result<Node> {
        let token = self.peek();
        let kind = if let Class::Number(number) = token.class {
            self.advance();
            Kind::Number(number)
        } else if self.take("(") {
            let inner = self.nested(Self::expression)?;
            self.expect(")", LIST_FORM)?;
            return Ok(Node { span: self.since(token.span), ..inner });
        } else if self.take("[") {
            Kind::List(self.arguments("]")?)
        } else {
            let hint = match token.text {
                "\n" => "a statement goes on to the next line only inside `(` or `[`",
                "*" => "there is no power operator: write `x * x`, or `pow(x, y)`",
                "&" | "|" => "conditions join with `and` and `or`",
                _ => "a value is a number, a name, a read such as `x[i]`, or a call",
            };
            let name = self.name("a value", hint)?;
            self.named(name)?
        };
        self.node(token.span, kind)
    }

    fn named(&mut self, name: Name) -> Result<Kind> {
        let ordered = [0, 2, 3].map(|count| self.ahead(count).text) == ["[", "]", "("];
        if ordered || (self.peek().text == "(" && self.peek().has_colon) {
            self.nested(|parser| parser.fold(&name))
        } else if self.take("[") {
            Ok(Kind::Read(name, self.arguments("]")?))
        } else if self.take("(") {
            Ok(Kind::Call(name, self.arguments(")")?))
        } else {
            Ok(Kind::Name(name.text))
        }
    }

    fn arguments(&mut self, closer: &str) -> Result<Vec<Node>> {
        self.nested(|parser| parser.list(closer, LIST_FORM, Self::expression))
    }

    fn fold(&mut self, name: &Name) -> Result<Kind> {
        let finds = matches!(&*name.text, "argmax" | "argmin");
        let stem = &name.text[if finds { "arg".len() } else { 0 }..];
        let Some(op) = FoldOp::ALL.into_iter().find(|op| op.name() == stem) else {
            let error = Error::at(name.span, format!("`{}` is not a fold", name.text));
            return Err(error.with_hint(FOLD_FORM));
        };
        let serial = self.take("[");
        if serial {
            self.expect("serial", "the one order that can be pinned is `sum[serial](k: …)`")?;
            self.expect("]", FOLD_FORM)?;
        }
        self.expect("(", FOLD_FORM)?;
        if self.peek().text == ":" {
            return Err(self.unexpected("the name of an index", FOLD_FORM));
        }
        let indices = self.binders(":")?;
        let term = self.expression()?;
        self.expect(")", LIST_FORM)?;
        Ok(Kind::Fold(Box::new(Folding { op, serial, finds, indices, term })))
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == limits::NESTING {
            return Err(too_deep(self.peek().span));
        }
        self.depth += 1;
        let result = with_stack(|| inner(self));
        self.depth -= 1;
        result
    }

    /// The node that reaches from `first` to here. No tree past the limits is ever built.
    fn node(&mut self, first: Span, kind: Kind) -> Result<Node> {
        let mut node = Node { kind, span: self.since(first), height: 0 };
        let binders: &[Binder] =
            if let Kind::Fold(fold) = &node.kind { &fold.indices } else { &[] };
        let bounds = binders.iter().flat_map(Binder::bounds);
        let below = node.operands().iter().chain(bounds).map(|operand| operand.height + 1);
        node.height = below.max().unwrap_or(0);
        self.nodes += 1;
        let (fault, limit, hint) = if node.height > limits::CHAIN {
            ("a chain of operations is nested deeper", limits::CHAIN, "name a part with `let`")
        } else if self.nodes > limits::NODES {
            ("the kernel has more operations and operands", limits::NODES, "use folds, or split it")
        } else {
            return Ok(node);
        };
        Err(Error::at(self.peek().span, format!("{fault} than the limit of {limit}"))
            .with_hint(hint))
    }
}
