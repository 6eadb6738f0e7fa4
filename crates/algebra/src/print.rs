//! The DNF as text, in the notation of the kernel language.

use std::fmt;

use crate::dnf::{Array, ArrayId, Dnf, Fold, FoldAxis, Read, Role, Stage};
use crate::expr::{Binary, Expr, IntOp, Unary};
use crate::index::Index;
use crate::program::Item;

/// How tightly the outermost operation of a text binds.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Sum,
    Product,
    Sign,
    Atom,
}

impl fmt::Display for Dnf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let declared = |roles: &[Role]| -> Vec<String> {
            self.arrays.iter().filter(|a| roles.contains(&a.role)).map(declaration).collect()
        };
        let mut arguments = declared(&[Role::Input, Role::InOut]);
        let integers = self.integers.iter().map(|var| &self.vars[*var]);
        arguments.extend(integers.map(|var| format!("{}: {}..={}", var.name, var.min, var.max)));
        write!(f, "kernel {}({})", self.name, arguments.join(", "))?;
        let results = declared(&[Role::Output]);
        if !results.is_empty() {
            write!(f, " -> {}", results.join(", "))?;
        }
        writeln!(f, " {{")?;
        for line in self.show_statements() {
            writeln!(f, "  {line}")?;
        }
        write!(f, "}}")
    }
}

fn declaration(array: &Array) -> String {
    let inout = if array.role == Role::InOut { "inout " } else { "" };
    let dtype = if array.declared.is_complex() { array.dtype } else { array.declared };
    format!("{}: {inout}{dtype}[{}]", array.name, joined(&array.shape, i64::to_string))
}

fn joined<T>(items: impl IntoIterator<Item = T>, show: impl Fn(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

impl Dnf {
    /// Its variables, and then its stages, indented within their loops.
    fn show_statements(&self) -> Vec<String> {
        let variables = self.arrays.iter().filter(|array| array.role == Role::Variable);
        variables
            .map(|array| format!("var {}", declaration(array)))
            .chain(self.show_items(&self.items()))
            .collect()
    }

    fn show_items(&self, items: &[Item]) -> Vec<String> {
        let printer = Printer { dnf: self, fold: None };
        let lines = |item: &Item| match item {
            Item::Stage(stage) => vec![self.show_stage(stage)],
            Item::Exit(test) => vec![format!("break unless {}", printer.condition(test))],
            Item::Loop(axis, body) => {
                let body = self.show_items(body).into_iter().map(|line| format!("  {line}"));
                [format!("for {} {{", printer.axis(axis))]
                    .into_iter()
                    .chain(body)
                    .chain(["}".into()])
                    .collect()
            }
        };
        items.iter().flat_map(lines).collect()
    }

    /// An expression that has no fold.
    pub(crate) fn show(&self, expr: &Expr<Read>) -> String {
        Printer { dnf: self, fold: None }.expr(expr).0
    }

    /// One stage as a statement, with the order of its fold as a comment.
    pub fn show_stage(&self, stage: &Stage) -> String {
        let out = &self[stage.out];
        let temporary = out.role == Role::Temporary;
        let mut axes = joined(stage.axes.iter().zip(&out.shape), |(var, extent)| {
            let name = &self.vars[*var].name;
            if temporary { format!("{name} < {extent}") } else { name.clone() }
        });
        let printer = Printer { dnf: self, fold: stage.fold.as_ref() };
        let mut value = printer.at_least(Binding::Sum, &stage.value);
        if let Some(update) = &stage.update {
            axes = joined(&update.subscripts, |index| printer.index(index));
            let ranges = stage.axes.iter().zip(&update.lengths);
            let ranges = joined(ranges, |(var, length)| {
                format!("{} < {}", self.vars[*var].name, printer.index(length))
            });
            value += &if ranges.is_empty() { ranges } else { format!(" for all {ranges}") };
        }
        let order = printer.fold.map_or(String::new(), |fold| format!("  # order: {}", fold.order));
        format!("{}{}[{axes}] = {value}{order}", if temporary { "let " } else { "" }, out.name)
    }
}

struct Printer<'a> {
    dnf: &'a Dnf,
    fold: Option<&'a Fold>,
}

impl Printer<'_> {
    fn index(&self, index: &Index) -> String {
        index.show_with(&|var| self.dnf.vars[var].name.clone(), &|array| {
            self.dnf[ArrayId(array)].name.clone()
        })
    }

    fn at_least(&self, needed: Binding, expr: &Expr<Read>) -> String {
        let (text, binding) = self.expr(expr);
        if binding >= needed { text } else { format!("({text})") }
    }

    fn call(&self, name: &str, operands: &[Expr<Read>]) -> (String, Binding) {
        (format!("{name}({})", joined(operands, |x| self.expr(x).0)), Binding::Atom)
    }

    fn infix(&self, symbol: &str, binding: Binding, x: &[Expr<Read>]) -> (String, Binding) {
        let tighter = if binding == Binding::Sum { Binding::Product } else { Binding::Sign };
        let (a, b) = (self.at_least(binding, &x[0]), self.at_least(tighter, &x[1]));
        (format!("{a} {symbol} {b}"), binding)
    }

    fn expr(&self, expr: &Expr<Read>) -> (String, Binding) {
        match expr {
            Expr::Const(value) => {
                (format!("{value:?}").trim_end_matches(".0").to_owned(), Binding::Sign)
            }
            Expr::Index(index) if index.as_var().is_some() || index.as_constant().is_some() => {
                (self.index(index), Binding::Sign)
            }
            Expr::Index(index) => (format!("float({})", self.index(index)), Binding::Atom),
            Expr::Int(_, index) if index.as_var().is_some() || index.as_constant().is_some() => {
                (self.index(index), Binding::Sign)
            }
            Expr::Int(_, index) => (self.index(index), Binding::Sum),
            Expr::Unary(Unary::Convert(_, to), _) => self.call(to.name(), expr.operands()),
            Expr::Binary(Binary::Int(_, op), x) => match op {
                IntOp::Max | IntOp::Min | IntOp::Nibble => self.call(op.spelling(), &x[..]),
                IntOp::Add | IntOp::Sub => self.infix(op.spelling(), Binding::Sum, &x[..]),
                IntOp::Mul | IntOp::Div | IntOp::Mod => {
                    self.infix(op.spelling(), Binding::Product, &x[..])
                }
                _ => (
                    format!("({})", self.infix(op.spelling(), Binding::Product, &x[..]).0),
                    Binding::Atom,
                ),
            },
            Expr::Read(read) => {
                let subscripts = joined(&read.subscripts, |index| self.index(index));
                (format!("{}[{subscripts}]", self.dnf[read.array].name), Binding::Atom)
            }
            Expr::Acc => (self.fold.map_or("acc".into(), |fold| self.fold(fold)), Binding::Atom),
            Expr::Unary(Unary::Neg, a) => {
                (format!("-{}", self.at_least(Binding::Atom, a)), Binding::Sign)
            }
            Expr::Unary(Unary::Abs, _) => self.call("abs", expr.operands()),
            Expr::Unary(Unary::Sqrt, _) => self.call("sqrt", expr.operands()),
            Expr::Unary(Unary::Math(function), _) => self.call(function.name(), expr.operands()),
            Expr::Binary(Binary::Add | Binary::WideAdd, x) => self.infix("+", Binding::Sum, &x[..]),
            Expr::Binary(Binary::Sub, x) => self.infix("-", Binding::Sum, &x[..]),
            Expr::Binary(Binary::Mul, x) => self.infix("*", Binding::Product, &x[..]),
            Expr::Binary(Binary::Div, x) => self.infix("/", Binding::Product, &x[..]),
            Expr::Binary(Binary::Max, x) => self.call("max", &x[..]),
            Expr::Binary(Binary::Min, x) => self.call("min", &x[..]),
            Expr::Binary(Binary::Math(function), x) => self.call(function.name(), &x[..]),
            Expr::Fma(x) => self.call("fma", &x[..]),
            Expr::Select(compare, x) => {
                self.choice(self.expr(&x[0]).0 + compare.infix() + &self.expr(&x[1]).0, &x[2..])
            }
            Expr::Guard(all, x) => {
                let all: Vec<String> = all.iter().map(|index| self.condition(index)).collect();
                self.choice(all.join(" and "), &x[..])
            }
        }
    }

    fn choice(&self, condition: String, branches: &[Expr<Read>]) -> (String, Binding) {
        (format!("where({condition}, {})", joined(branches, |x| self.expr(x).0)), Binding::Atom)
    }

    /// `index ≥ 0`, with each term on the side where it is positive.
    fn condition(&self, index: &Index) -> String {
        let negative = index.terms().iter().filter(|(_, k)| *k < 0);
        let below =
            negative.fold(Index::default(), |sum, (a, k)| sum - Index::from(a.clone()) * *k);
        let above = index.clone() + &below;
        match (below.as_constant(), above.as_constant()) {
            (Some(_), _) => {
                let bound = index.constant().saturating_neg();
                format!("{} >= {bound}", self.index(&(above + bound)))
            }
            (_, Some(most)) => format!("{} < {}", self.index(&below), most.saturating_add(1)),
            _ => format!("{} <= {}", self.index(&below), self.index(&above)),
        }
    }

    fn fold(&self, fold: &Fold) -> String {
        let name = fold.op.name();
        let inside = Printer { fold: None, ..*self };
        let (term, _) = match &fold.step {
            Expr::Fma(x) => inside.infix("*", Binding::Product, &x[..]),
            Expr::Binary(_, x) => inside.expr(&x[0]),
            step => inside.expr(step),
        };
        let serial = if fold.order.is_pinned() { "[serial]" } else { "" };
        format!("{name}{serial}({}: {term})", joined(&fold.axes, |axis| self.axis(axis)))
    }

    fn axis(&self, axis: &FoldAxis) -> String {
        let (name, stop) = (&self.dnf.vars[axis.var].name, self.index(&axis.stop));
        match axis.start.as_constant() {
            Some(0) => format!("{name} < {stop}"),
            _ => format!("{name} in {}..{stop}", self.index(&axis.start)),
        }
    }
}
