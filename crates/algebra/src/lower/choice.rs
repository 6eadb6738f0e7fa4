//! Conditions, `where` and `else`.

use super::typed::{WORD, index};
use super::view::View;
use super::{Lowering, Term, Value, psi};
use crate::dtype::DType;
use crate::error::{Error, Result, Span};
use crate::expr::{Binary, Compare, Expr, Unary};
use crate::index::{Index, Var, indices};
use crate::integer::{Integers, magnitude};
use crate::prove::not_all;
use crate::syntax::{Kind, Node, Relation};

/// A condition with no `and` or `or` at its top.
#[derive(Clone)]
pub(super) struct Test {
    form: Form,
    is_negated: bool,
}

#[derive(Clone)]
enum Form {
    /// None of these is negative.
    Indices(Vec<Index>),
    /// A comparison of the elements of arrays with these axes.
    Data(Compare, [Term; 2], Vec<Var>),
}

impl Test {
    /// `then` where it holds, and `otherwise` elsewhere.
    pub fn choose(&self, then: Term, otherwise: Term) -> Term {
        let (x, y) = if self.is_negated { (otherwise, then) } else { (then, otherwise) };
        match self.form.clone() {
            Form::Indices(all) => Expr::guard(all, x, y),
            Form::Data(compare, [a, b], _) => Expr::select(compare, a, b, x, y),
        }
    }

    /// The axes of the arrays that it compares.
    pub fn axes(&self) -> &[Var] {
        if let Form::Data(.., axes) = &self.form { axes } else { &[] }
    }

    fn negated(self) -> Test {
        Test { is_negated: !self.is_negated, ..self }
    }
}

/// A node, and whether it is negated.
type Literal<'n> = (&'n Node, bool);

/// What must all hold for a condition to hold.
fn conjuncts<'n>((node, is_negated): Literal<'n>, all: &mut Vec<Literal<'n>>) {
    match (&node.kind, is_negated) {
        (Kind::Not(operand), _) => conjuncts((operand, !is_negated), all),
        (Kind::And(both), false) | (Kind::Or(both), true) => {
            both.iter().for_each(|one| conjuncts((one, is_negated), all))
        }
        _ => all.push((node, is_negated)),
    }
}

type Arm<'f, 'a> = &'f mut dyn FnMut(&mut Lowering<'a>) -> Result<View>;

impl<'a> Lowering<'a> {
    /// `read else otherwise`.
    pub(super) fn read_or(&mut self, read: &Node, otherwise: &Node) -> Result<View> {
        let Kind::Read(array, subscripts) = &read.kind else {
            unreachable!("the parser checks it")
        };
        let access = self.access(array, subscripts, read.span, true)?;
        let mut element = |this: &mut Self| this.element(&access, read.span);
        self.guard(access.conditions(), read.span, &mut element, &mut |this| this.value(otherwise))
    }

    /// `where(condition, x, y)`.
    pub(super) fn choose(&mut self, condition: &Node, x: &Node, y: &Node) -> Result<View> {
        self.branch(condition, &mut |this| this.value(x), &mut |this| this.value(y))
    }

    /// A condition as 0 or 1.
    pub(super) fn truth(&mut self, condition: &Node) -> Result<View> {
        let [mut one, mut zero] =
            [1, 0].map(|n: i64| move |_: &mut Self| Ok(Value::Int(index(n)).into()));
        self.branch(condition, &mut one, &mut zero)
    }

    fn branch<'f>(
        &mut self,
        condition: &Node,
        mut x: Arm<'f, 'a>,
        mut y: Arm<'f, 'a>,
    ) -> Result<View> {
        // `a or b` is `not (not a and not b)`.
        let [all, none] = [false, true].map(|is_negated| {
            let mut all = Vec::new();
            conjuncts((condition, is_negated), &mut all);
            all
        });
        if none.len() > 1 {
            return self.branch_on_all(&none, y, x);
        }
        let [only] = all[..] else { return self.branch_on_all(&all, x, y) };
        let mut test = self.test(only)?;
        if std::mem::take(&mut test.is_negated) {
            std::mem::swap(&mut x, &mut y);
        }
        if let Form::Indices(all) = test.form {
            return self.guard(all, condition.span, x, y);
        }
        let (x, y) = (self.under(test.clone(), x)?, self.under(test.clone().negated(), y)?);
        self.join(&[test], x, y)
    }

    /// Each condition is lowered knowing that those before it hold, as in nested `where`s.
    fn branch_on_all<'f>(
        &mut self,
        all: &[Literal],
        x: Arm<'f, 'a>,
        y: Arm<'f, 'a>,
    ) -> Result<View> {
        let (tests, x) = self.scoped(|this| -> Result<_> {
            let mut tests = Vec::new();
            for literal in all {
                let test = this.test(*literal)?;
                this.know(test.clone());
                tests.push(test);
            }
            Ok((tests, x(this)?))
        })?;
        let plain = |test: &Test| match &test.form {
            Form::Indices(all) if !test.is_negated => Some(all.clone()),
            _ => None,
        };
        if let Some(all) = tests.iter().map(plain).collect::<Option<Vec<_>>>() {
            let test = Test { form: Form::Indices(all.concat()), is_negated: false };
            let y = self.under(test.clone().negated(), y)?;
            return self.join(&[test], x, y);
        }
        let View { axes, element } =
            self.join(&tests, Value::Int(index(1)).into(), Value::Int(index(0)).into())?;
        let holds = element.as_integer().cloned().unwrap_or(index(0));
        let y = self.under(
            Test {
                form: Form::Data(Compare::Same(WORD), [holds, index(0)], axes),
                is_negated: false,
            },
            y,
        )?;
        let y = self.small(y)?;
        self.join(&tests, x, y)
    }

    /// `x` where all the tests hold, and `y` elsewhere.
    fn join(&self, tests: &[Test], x: View, y: View) -> Result<View> {
        tests.iter().try_rfold(x, |x, test| {
            let compared = match &test.form {
                Form::Indices(_) => View::from(Value::Int(index(0))),
                Form::Data(_, [a, b], axes) => {
                    View { axes: axes.clone(), element: Value::Complex(a.clone(), b.clone()) }
                }
            };
            // The sides of a comparison take the common axes as the two parts of one value do.
            psi::pointwise(&self.axes, [compared, x, y.clone()], |[compared, x, y]| {
                let mut test = test.clone();
                if let (Form::Data(_, sides, _), Value::Complex(a, b)) = (&mut test.form, compared)
                {
                    *sides = [a, b];
                }
                Ok(x.either(y, self.compute, |x, y| test.choose(x, y)))
            })
        })
    }

    fn know(&mut self, test: Test) {
        match &test.form {
            Form::Indices(all) if test.is_negated => self.assume(not_all(all)),
            Form::Indices(all) => {
                all.iter().for_each(|condition| self.assume(vec![condition.clone()]))
            }
            Form::Data(..) => {}
        }
        self.tests.push(test);
    }

    fn under(&mut self, test: Test, arm: Arm<'_, 'a>) -> Result<View> {
        self.scoped(|this| {
            this.know(test);
            arm(this)
        })
    }

    fn test(&mut self, (node, is_negated): Literal) -> Result<Test> {
        let Kind::Compare(relation, sides) = &node.kind else {
            let View { axes, element } = self.value(node)?;
            let Value::Int(value) = element else {
                return Err(Error::at(node.span, "a condition must be a comparison or a `bool`")
                    .with_hint("write `where(a < b, x, y)`, with `< <= > >= == !=`"));
            };
            return Ok(Test {
                form: Form::Data(Compare::Same(WORD), [value, index(0)], axes),
                is_negated: !is_negated,
            });
        };
        let [a, b] = &**sides;
        let (compare, a, b) = match relation {
            Relation::Less => (Compare::Less, a, b),
            Relation::LessEqual => (Compare::LessEqual, a, b),
            Relation::Greater => (Compare::Less, b, a),
            Relation::GreaterEqual => (Compare::LessEqual, b, a),
            Relation::Equal | Relation::NotEqual => (Compare::Equal, a, b),
        };
        let test = match self.degree(a).zip(self.degree(b)) {
            Some((0..=1, 0..=1)) => {
                let excess = self.index(b)? - self.index(a)?;
                let all = match compare {
                    Compare::Less => vec![excess - 1],
                    Compare::LessEqual => vec![excess],
                    _ => vec![excess.clone(), -excess],
                };
                all.iter().try_for_each(|condition| self.check(condition, node.span))?;
                Test { form: Form::Indices(all), is_negated: false }
            }
            Some(_) => Test {
                form: Form::Data(
                    compare,
                    [self.polynomial(a)?.0, self.polynomial(b)?.0],
                    Vec::new(),
                ),
                is_negated: false,
            },
            None => self.comparison(compare, [a, b]).map_err(|error| error.or_at(node.span))?,
        };
        Ok(if is_negated != (*relation == Relation::NotEqual) { test.negated() } else { test })
    }

    fn comparison(&mut self, compare: Compare, [a, b]: [&Node; 2]) -> Result<Test> {
        let in_subscript = std::mem::take(&mut self.in_subscript);
        let (a, mut b) = (self.value(a)?, self.value(b)?);
        self.in_subscript = in_subscript;
        let axes = psi::pointwise(&self.axes, [a.clone(), b.clone()], |[a, _]| Ok(a))?.axes;
        b.element = self.axes.at(&b, &indices(&axes[..b.axes.len()]))?;
        let (a, b, compute) = (a.element, b.element, self.compute);
        let data = |compare, sides, is_negated| {
            Ok(Test { form: Form::Data(compare, sides, axes.clone()), is_negated })
        };
        let is_exact = matches!(a, Value::Int(_)) || matches!(b, Value::Int(_));
        match (a.as_integer().cloned().zip(b.as_integer().cloned()).filter(|_| is_exact), compare) {
            (Some((a, b)), Compare::Less) => data(Compare::Below(WORD), [a, b], false),
            (Some((a, b)), Compare::LessEqual) => data(Compare::Below(WORD), [b, a], true),
            (Some((a, b)), _) => data(Compare::Same(WORD), [a, b], false),
            (None, Compare::Equal) if a.is_complex() || b.is_complex() => {
                let ([a, c], [b, d]) = (a.split(compute), b.split(compute));
                let rest = Expr::select(compare, c, d, index(1), index(0));
                data(
                    Compare::Same(WORD),
                    [Expr::select(compare, a, b, rest, index(0)), index(0)],
                    true,
                )
            }
            (None, _) => {
                data(compare, [a.real(compute, "an order")?, b.real(compute, "an order")?], false)
            }
        }
    }

    /// `then` where no index of `all` is negative, and `otherwise` elsewhere. Each is checked knowing
    /// that, and only the conditions that are in doubt are kept.
    fn guard(
        &mut self,
        all: Vec<Index>,
        span: Span,
        then: Arm<'_, 'a>,
        otherwise: Arm<'_, 'a>,
    ) -> Result<View> {
        let mut open: Vec<Index> = Vec::new();
        for condition in all.iter().map(|index| index.simplify(&self.axes.vars)) {
            if !open.contains(&condition) && !self.proves(&condition) {
                self.check(&condition, span)?;
                open.push(condition);
            }
        }
        let (is_open, mut never) = (!open.is_empty(), false);
        let test = Test { form: Form::Indices(open), is_negated: false };
        let then = self.under(test.clone(), &mut |this| {
            never = is_open && this.is_unreachable();
            then(this)
        })?;
        let otherwise = self.under(test.clone().negated(), otherwise)?;
        let chosen = |x, y| if never { y } else { test.choose(x, y) };
        psi::pointwise(&self.axes, [then, otherwise], |[x, y]| {
            Ok(x.either(y, self.compute, chosen))
        })
    }

    /// An integer expression with products of indices, as a value, and a bound on its magnitude.
    /// It is refused unless the compute type holds every step of it exactly.
    fn polynomial(&self, node: &Node) -> Result<(Term, f64)> {
        let (value, most) = match &node.kind {
            Kind::Arithmetic(op, x) if *op != Binary::Div && self.degree(node) > Some(1) => {
                let ((a, m), (b, n)) = (self.polynomial(&x[0])?, self.polynomial(&x[1])?);
                (Expr::binary(*op, a, b), if *op == Binary::Mul { m * n } else { m + n })
            }
            Kind::Negate(a) => {
                self.polynomial(a).map(|(a, most)| (Expr::Unary(Unary::Neg, Box::new(a)), most))?
            }
            _ => {
                let index = self.index(node)?;
                let most = magnitude(&index, &|var| self.reach(var)).unwrap_or(u128::MAX);
                (self.convert(&index).element.real(self.compute, "")?, most as f64)
            }
        };
        let digits =
            if self.compute == DType::F64 { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS };
        if most > (1u64 << digits) as f64 {
            let message = format!("a product of indices is compared exactly only up to 2^{digits}");
            return Err(Error::at(node.span, message)
                .with_hint("compute in f64, or multiply by `1.0` to compare it as a value"));
        }
        Ok((value, most))
    }
}
