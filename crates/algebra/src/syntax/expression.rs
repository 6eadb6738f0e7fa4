//! Tokens to expressions. From loosest to tightest: `else`, a comparison, `+ -`, `* / %`, a sign.

use super::lex::{Class, too_deep};
use super::parse::Parser;
use super::{Binder, Folding, Kind, Name, Node, Range, Relation};
use crate::dnf::FoldOp;
use crate::error::{Error, Result, Span};
use crate::expr::Binary;
use crate::limits;

const FOLD_FORM: &str = "a fold looks like `sum(k: x[k])`, with `sum`, `prod`, `max` or `min`";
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

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<Node> {
        let read = self.comparison()?;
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

    fn comparison(&mut self) -> Result<Node> {
        let left = self.arithmetic()?;
        let relation = match self.peek().text {
            "<" => Relation::Less,
            "<=" => Relation::LessEqual,
            ">" => Relation::Greater,
            ">=" => Relation::GreaterEqual,
            "==" => Relation::Equal,
            "!=" => Relation::NotEqual,
            _ => return Ok(left),
        };
        self.advance();
        let (first, right) = (left.span, self.arithmetic()?);
        self.node(first, Kind::Compare(relation, Box::new([left, right])))
    }

    pub fn arithmetic(&mut self) -> Result<Node> {
        self.chain(&["+", "-"], |parser| parser.chain(&["*", "/", "%"], Self::signed))
    }

    fn chain(&mut self, symbols: &[&str], operand: fn(&mut Self) -> Result<Node>) -> Result<Node> {
        let mut left = operand(self)?;
        while symbols.contains(&self.peek().text) {
            let (first, op) = (left.span, operator(self.advance().text));
            let operands = Box::new([left, operand(self)?]);
            let kind = match op {
                Some(op) => Kind::Arithmetic(op, operands),
                None => Kind::Remainder(operands),
            };
            left = self.node(first, kind)?;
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
                "*" => "there is no power operator: write `x * x`, or `exp(y * log(x))`",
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
        let Some(op) = FoldOp::ALL.into_iter().find(|op| op.name() == name.text) else {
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
        Ok(Kind::Fold(Box::new(Folding { op, serial, indices, term })))
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == limits::NESTING {
            return Err(too_deep(self.peek().span));
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    /// The node that reaches from `first` to here. No tree past the limits is ever built.
    fn node(&mut self, first: Span, kind: Kind) -> Result<Node> {
        let mut node = Node { kind, span: self.since(first), height: 0 };
        let binders: &[Binder] =
            if let Kind::Fold(fold) = &node.kind { &fold.indices } else { &[] };
        let bounds = binders.iter().flat_map(|binder| &binder.range).flat_map(Range::bounds);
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
