//! The indices in scope, their ranges, and what is known about them.

use super::Lowering;
use crate::dnf::FoldAxis;
use crate::error::{Error, Result, Span};
use crate::expr::{Binary, IntOp};
use crate::index::{Index, Var};
use crate::integer::{Integers, overflow};
use crate::limits;
use crate::prove::{Fact, Verdict};
use crate::syntax::{Binder, Kind, Left, Name, Node, Statement};

/// An array with some subscripts, and whether they are always in range if the kernel is right.
pub(super) struct Mention<'n> {
    pub array: &'n Name,
    pub subscripts: Vec<Node>,
    pub is_certain: bool,
}

/// Where an index is used: in expressions, and on the left of statements.
#[derive(Default)]
pub(super) struct Body<'n> {
    pub nodes: Vec<&'n Node>,
    pub targets: Vec<(&'n Name, &'n [Left])>,
    /// Whether names that are unknown may be declared within it.
    pub declares: bool,
}

impl<'n> Body<'n> {
    pub fn of(node: &'n Node) -> Body<'n> {
        Body { nodes: vec![node], ..Body::default() }
    }

    pub fn of_statements(statements: &'n [Statement]) -> Body<'n> {
        let mut body = Body { declares: true, ..Body::default() };
        Statement::visit(statements, &mut |statement| {
            body.nodes.extend(statement.nodes());
            if let Statement::Assign(it) = statement {
                body.targets.extend(it.indices.as_deref().map(|left| (&it.target, left)));
            }
        });
        body
    }

    /// The arrays whose subscripts may use `index`.
    pub fn mentions(&self, index: &str) -> Vec<Mention<'n>> {
        let mut all = Vec::new();
        self.nodes.iter().for_each(|node| mentions(index, node, true, &mut all));
        let position = |left: &Left| match left {
            Left::Index(binder) => Node::of_name(&binder.name),
            Left::Position(node) => node.clone(),
        };
        let written = self.targets.iter().map(|(array, left)| Mention {
            array,
            subscripts: left.iter().map(position).collect(),
            is_certain: true,
        });
        all.into_iter().chain(written).collect()
    }
}

fn mentions<'n>(index: &str, node: &'n Node, is_certain: bool, all: &mut Vec<Mention<'n>>) {
    let certain_operands = match &node.kind {
        Kind::Fold(fold) if fold.indices.iter().any(|inner| inner.name.text == index) => return,
        Kind::Read(array, subscripts) => {
            all.push(Mention { array, subscripts: subscripts.clone(), is_certain });
            usize::MAX
        }
        Kind::Else(_) => 0,
        Kind::And(_) | Kind::Or(_) => 1,
        Kind::Call(name, _) if name.text == "where" => 1,
        _ => usize::MAX,
    };
    for (at, inner) in node.operands().iter().enumerate() {
        mentions(index, inner, is_certain && at < certain_operands, all);
    }
}

/// A dimension that an index subscripts alone.
struct Use<'n> {
    array: &'n Name,
    span: Span,
    /// The least value and one past the greatest.
    bounds: (i64, i64),
    /// Whether the dimension's own range depends on something, so that `bounds` is only its box.
    ragged: bool,
}

impl Lowering<'_> {
    /// Runs `inner`, and then forgets the indices and the facts that it added.
    pub(super) fn scoped<T>(&mut self, inner: impl FnOnce(&mut Self) -> T) -> T {
        let (indices, facts, tests) = (self.scope.len(), self.facts.len(), self.tests.len());
        let result = inner(self);
        self.scope.truncate(indices);
        self.facts.truncate(facts);
        self.tests.truncate(tests);
        result
    }

    pub(super) fn assume(&mut self, fact: Fact) {
        if fact.iter().all(|index| index.range(&self.axes.vars).0 < 0) {
            self.facts.push(fact);
        }
    }

    pub(super) fn proves(&self, claim: &Index) -> bool {
        self.verdict(claim) == Verdict::Holds
    }

    pub(super) fn verdict(&self, claim: &Index) -> Verdict {
        match &self.ambient[..] {
            [] => self.prover.check(claim, &self.facts, &self.axes.vars),
            ambient => self.prover.check(claim, &[ambient, &self.facts].concat(), &self.axes.vars),
        }
    }

    /// Brings an axis into scope.
    pub(super) fn enter(&mut self, axis: &FoldAxis) -> Result<()> {
        if self.scope.len() == limits::RANK {
            let limit = limits::RANK;
            return Err(Error::new(format!("more indices are in scope than the limit of {limit}"))
                .with_hint("name an inner fold with `let`"));
        }
        self.scope.push(axis.clone());
        axis.within(&axis.var.into()).into_iter().for_each(|bound| self.assume(vec![bound]));
        Ok(())
    }

    /// Brings into scope an index over `start..stop`.
    pub(super) fn declare(&mut self, name: &Name, start: Index, stop: Index) -> Result<FoldAxis> {
        let axis = self.new_axis(name, start, stop)?;
        self.enter(&axis).map_err(|error| error.or_at(name.span))?;
        Ok(axis)
    }

    /// A variable over `start..stop`.
    pub(super) fn new_axis(&mut self, name: &Name, start: Index, stop: Index) -> Result<FoldAxis> {
        let run_time = self.env.program.integers.iter().any(|(own, _)| own.text == name.text);
        let is_size = if self.calls.is_empty() {
            self.size(&name.text).is_some()
        } else {
            self.env.sizes.contains_key(&*name.text)
        };
        if run_time || is_size {
            return Err(Error::at(name.span, format!("`{}` is declared already", name.text))
                .with_hint("an index cannot have the name of a size or a run-time integer"));
        }
        let vars = &self.axes.vars;
        let (start, stop) = (start.simplify(vars), stop.simplify(vars));
        let (min, max) = (start.range(vars).0, stop.range(vars).1 - 1);
        if max.saturating_sub(min) >= limits::INDEX_MAGNITUDE {
            return Err(overflow().or_at(name.span));
        }
        let var = self.axes.add(&name.text, min, max);
        if self.follows_data(&start) || self.follows_data(&stop) {
            self.data_bounded.insert(var);
        }
        Ok(FoldAxis { var, start, stop })
    }

    /// Brings into scope the indices of a fold or a `let`, whose right side is `term`.
    pub(super) fn bind<'b>(
        &mut self,
        binders: impl IntoIterator<Item = &'b Binder>,
        term: &Node,
    ) -> Result<Vec<FoldAxis>> {
        let bind = |binder: &Binder| {
            let (start, stop) = self.bounds(binder, &Body::of(term))?;
            self.declare(&binder.name, start, stop)
        };
        binders.into_iter().map(bind).collect()
    }

    /// The first value of an index, and one past its last.
    pub(super) fn bounds(&mut self, binder: &Binder, body: &Body) -> Result<(Index, Index)> {
        match &binder.range {
            None => self.infer(&binder.name, body),
            Some(range) if range.bounds().all(|bound| self.is_affine(bound)) => {
                self.interval(range)
            }
            Some(range) => self.data_bounds(&binder.name, range, body),
        }
    }

    /// The range of the dimensions that `index` subscripts alone in `term`.
    fn infer(&self, index: &Name, body: &Body) -> Result<(Index, Index)> {
        let (name, mut uses) = (&index.text, self.find_uses(&index.text, body)?);
        if uses.iter().any(|found| !found.ragged) {
            uses.retain(|found| !found.ragged);
        }
        let Some(first) = uses.first() else {
            let message = format!("`{name}` has no range: it subscripts no dimension alone");
            return Err(Error::at(index.span, message)
                .with_hint(format!("write one, as `{name} < N` or `{name} in lo..hi`")));
        };
        if let Some(other) = uses.iter().find(|other| other.bounds != first.bounds) {
            let [a, b] = [first, other].map(|Use { array, bounds: (start, stop), .. }| {
                format!("{start}..{stop} in `{}`", array.text)
            });
            return Err(Error::at(other.span, format!("`{name}` ranges over {a}, but over {b}"))
                .with_hint(format!("make the dimensions agree, or write a range: `{name} < N`")));
        }
        Ok((first.bounds.0.into(), first.bounds.1.into()))
    }

    fn find_uses<'n>(&self, index: &str, body: &Body<'n>) -> Result<Vec<Use<'n>>> {
        let mut uses = Vec::new();
        for Mention { array, subscripts, .. } in body.mentions(index) {
            let named = match self.env.named.get(&*array.text) {
                Some(named) if body.declares => named,
                None if body.declares => continue,
                _ => self.subscripted(
                    array,
                    subscripts.len(),
                    array.span.to(subscripts.last().map_or(array.span, |it| it.span)),
                )?,
            };
            for (subscript, range) in
                subscripts.iter().zip(&named.ranges).filter(|(s, _)| s.as_name() == Some(index))
            {
                let ragged = range.start.as_constant().and(range.stop.as_constant()).is_none();
                uses.push(Use {
                    array,
                    span: subscript.span,
                    bounds: self.axes.span(range.var),
                    ragged,
                });
            }
        }
        Ok(uses)
    }

    /// The indices in scope, outermost first. Those of the kernels that have called this one are too.
    pub(super) fn in_scope(&self) -> impl Iterator<Item = Var> {
        self.scope.iter().map(|axis| axis.var)
    }

    /// The index, the counter or the run-time integer of this name.
    pub(super) fn integer(&self, name: &str) -> Option<Index> {
        let index =
            self.scope[self.env.frame..].iter().rfind(|axis| self.axes.vars[axis.var].name == name);
        let other = || {
            self.env.integers.iter().rfind(|(own, _)| *own == name).map(|(_, value)| value.clone())
        };
        index.map(|axis| axis.var.into()).or_else(other)
    }

    /// The value of a size.
    pub(super) fn size(&self, name: &str) -> Option<i64> {
        let is_integer = self.main.integers.iter().any(|(own, _)| own.text == name);
        self.env.sizes.get(name).copied().or_else(|| self.sizes.get(name).filter(|_| !is_integer))
    }

    /// Whether a name can stand in an index. Ask this where it often cannot: the error of a failed
    /// look-up searches every name for its hint.
    pub(super) fn is_integer(&self, name: &str) -> bool {
        self.integer(name).is_some() || self.size(name).is_some()
    }

    /// Whether an integer expression needs no data, and multiplies no indices.
    pub(super) fn is_affine(&self, node: &Node) -> bool {
        self.degree(node).is_some_and(|degree| degree <= 1)
    }

    /// The degree of `node` in the indices, if it is made of integers alone.
    pub(super) fn degree(&self, node: &Node) -> Option<usize> {
        let mut degrees = node.operands().iter().map(|operand| self.degree(operand));
        match &node.kind {
            Kind::Number(number) => number
                .integer
                .filter(|n| n.unsigned_abs() < crate::limits::INDEX_MAGNITUDE as u64)
                .map(|_| 0),
            Kind::Name(name) => match self.integer(name) {
                Some(index) => Some(usize::from(index.as_constant().is_none())),
                None => self.size(name).filter(|_| !self.means_array(name)).map(|_| 0),
            },
            Kind::Arithmetic(Binary::Mul, _) => degrees.sum(),
            Kind::Integer(op, x) => {
                let (a, b) = (degrees.next()??, degrees.next()??);
                let is_mask =
                    || self.constant(&x[1]).is_ok_and(|mask| mask >= 0 && mask & (mask + 1) == 0);
                let is_affine = !matches!(op, IntOp::And | IntOp::Or | IntOp::Xor)
                    || (*op == IntOp::And && b == 0 && is_mask());
                let is_negative = matches!(op, IntOp::Div | IntOp::Mod)
                    && b == 0
                    && self.constant(&x[1]).is_ok_and(|by| by < 0);
                (b == 0 && !is_negative && (a == 0 || (a == 1 && is_affine))).then_some(a)
            }
            Kind::Call(name, _) if !matches!(&*name.text, "min" | "max") => None,
            Kind::Negate(_) | Kind::Arithmetic(..) | Kind::Call(..) => {
                degrees.try_fold(0, |most, degree| Some(degree?.max(most)))
            }
            _ => None,
        }
    }

    /// The error for a name that means nothing here.
    pub(super) fn unknown(&self, name: &str, span: Span) -> Error {
        if name == self.target {
            return super::read::recurrence(name, span);
        }
        let hint =
            match self.env.named.keys().filter(|array| array.eq_ignore_ascii_case(name)).min() {
                Some(array) => format!("there is an array `{array}`"),
                None if matches!(name, "True" | "False" | "true" | "false") => {
                    "a `bool` is stored from 1 or 0, or from a comparison".into()
                }
                None => format!(
                    "an index is introduced on the left or by a fold, as in `sum({name}: …)`; \
                 a size is given as `{name}=64`; a `let` comes before its uses"
                ),
            };
        Error::at(span, format!("unknown name `{name}`")).with_hint(hint)
    }
}

impl Integers for Lowering<'_> {
    fn lookup(&self, name: &str, span: Span) -> Result<Index> {
        match self.integer(name).or(self.size(name).map(Index::from)) {
            Some(index) => Ok(index),
            None if self.env.named.contains_key(name) => {
                Err(Error::at(span, format!("`{name}` is an array, where an integer is needed"))
                    .with_hint("only sizes, indices and run-time integers can stand here"))
            }
            None => Err(self.unknown(name, span)),
        }
    }

    fn reach(&self, var: Var) -> u128 {
        self.axes.reach(var)
    }

    fn is_unreachable(&self) -> bool {
        self.proves(&Index::from(-1))
    }
}
