//! A sum of products over several indices, which is cheaper one index at a time. Each step takes the
//! index whose factors have the fewest terms.

use super::Spelling;
use crate::dnf::{Dnf, Fold, FoldAxis, FoldOp, Names, Order, Read, Role, Stage};
use crate::expr::{Binary, Expr};
use crate::index::{Index, Var, by_position, indices};

/// The most factors that a sum gains from the `let`s that it reads.
const MOST_FACTORS: usize = 16;

/// A sum as it is being rewritten.
struct Sum {
    dnf: Dnf,
    free: Vec<Var>,
    axes: Vec<FoldAxis>,
    factors: Vec<Expr<Read>>,
}

/// The sum over one index.
struct Step {
    stage: Stage,
    /// Where the others read it.
    subscripts: Vec<Index>,
    terms: f64,
}

pub(super) fn spelling(source: &Dnf, stage: &Stage) -> Option<Spelling> {
    let fold = stage.fold.as_ref().filter(|fold| is_plain_sum(fold))?;
    let dnf = Dnf { stages: Vec::new(), ..source.clone() };
    let mut sum = Sum {
        dnf,
        free: stage.axes.clone(),
        axes: fold.axes.clone(),
        factors: factors(&fold.term()),
    };
    let (mut before, mut why) = (source.terms_of(stage), "it sums over several indices at once");
    while let Some((at, own)) =
        sum.factors.iter().enumerate().find_map(|(at, it)| Some((at, sole_sum(source, it)?)))
    {
        if sum.factors.len() >= MOST_FACTORS {
            break;
        }
        sum.expand(at, own);
        (before, why) = (before + source.terms_of(own), "its products are taken in a costly order");
    }
    let (mut lines, mut after, mut names) = (Vec::new(), 0.0, Names::of(source));
    while sum.axes.len() > 1 {
        let steps: Vec<Step> = sum.axes.clone().iter().map(|axis| sum.step(axis, stage)).collect();
        let Step { stage: mut own, subscripts, terms } =
            steps.into_iter().min_by(|a, b| a.terms.total_cmp(&b.terms))?;
        let (name, var) = (
            format!("{}{}", source[stage.out].name, lines.len() + 1),
            own.fold.as_ref()?.axes[0].var,
        );
        let shape = sum.dnf.vars.extents(&own.axes);
        own.out = names.declare(&mut sum.dnf, name, Role::Temporary, shape);
        let at = sum.factors.iter().position(|factor| factor.uses(var)).unwrap_or(0);
        sum.factors.retain(|factor| !factor.uses(var));
        sum.factors.insert(at, Expr::Read(Read { array: own.out, subscripts }));
        sum.axes.retain(|axis| axis.var != var);
        lines.push(sum.dnf.statement(&own));
        after += terms;
    }
    let last = Stage { fold: Some(summed(sum.axes, sum.factors)), ..stage.clone() };
    lines.push(sum.dnf.statement(&last));
    let saving = before / (after + sum.dnf.terms_of(&last));
    Some(Spelling { array: source[stage.out].name.clone(), why, saving, lines })
}

fn is_plain_sum(fold: &Fold) -> bool {
    let is_fixed =
        |axis: &FoldAxis| axis.start.as_constant().and(axis.stop.as_constant()).is_some();
    fold.op == FoldOp::Sum && !fold.order.is_pinned() && fold.axes.iter().all(is_fixed)
}

fn factors(term: &Expr<Read>) -> Vec<Expr<Read>> {
    match term {
        Expr::Binary(Binary::Mul, both) => both.iter().flat_map(factors).collect(),
        _ => vec![term.clone()],
    }
}

fn summed(axes: Vec<FoldAxis>, factors: Vec<Expr<Read>>) -> Fold {
    let term = factors.into_iter().reduce(|a, b| Expr::binary(Binary::Mul, a, b));
    Fold {
        op: FoldOp::Sum,
        axes,
        step: FoldOp::Sum.step(term.unwrap_or(Expr::Const(1.0))),
        order: Order::SERIAL,
    }
}

/// The stage of a `let` that is a plain sum, perhaps with a scale, and that only this factor reads.
fn sole_sum<'a>(dnf: &'a Dnf, factor: &Expr<Read>) -> Option<&'a Stage> {
    let Expr::Read(read) = factor else { return None };
    let stage =
        dnf.stages.iter().find(|it| it.out == read.array && dnf[it.out].role == Role::Temporary)?;
    let reads = dnf.stages.iter().flat_map(Stage::reads).filter(|it| it.array == read.array);
    (stage.fold.as_ref().is_some_and(is_plain_sum)
        && scale(&stage.value).is_some()
        && reads.count() == 1)
        .then_some(stage)
}

/// The factors by which an epilogue multiplies its fold, if it does no more.
fn scale(value: &Expr<Read>) -> Option<Vec<Expr<Read>>> {
    let has_acc = |it: &Expr<Read>| it.any(&|node| matches!(node, Expr::Acc));
    match value {
        Expr::Binary(Binary::Div, x) if !has_acc(&x[1]) => Some(
            [scale(&x[0])?, vec![Expr::binary(Binary::Div, Expr::Const(1.0), x[1].clone())]]
                .concat(),
        ),
        _ => {
            let (own, others): (Vec<_>, _) = factors(value).into_iter().partition(has_acc);
            (own == [Expr::Acc]).then_some(others)
        }
    }
}

impl Sum {
    /// A new variable, with a name that no other of this sum has.
    fn variable(&mut self, like: Var, extent: i64) -> Var {
        let (vars, mut name) = (&mut self.dnf.vars, String::new());
        name += &vars[like].name;
        let own = self
            .free
            .iter()
            .chain(self.axes.iter().map(|axis| &axis.var))
            .chain(&self.dnf.integers);
        while own.clone().any(|var| vars[*var].name == name) {
            name.push('2');
        }
        vars.add(name, 0, extent - 1)
    }

    /// Puts the factors of `stage` in the place of the one that reads it.
    fn expand(&mut self, at: usize, stage: &Stage) {
        let (Expr::Read(read), Some(fold)) = (self.factors[at].clone(), &stage.fold) else {
            return;
        };
        let (mut old, mut new) = (stage.axes.clone(), read.subscripts);
        for axis in &fold.axes {
            let steps = (axis.stop.clone() - &axis.start).constant();
            let var = self.variable(axis.var, steps);
            self.axes.push(FoldAxis { var, start: 0.into(), stop: steps.into() });
            old.push(axis.var);
            new.push(axis.start.clone() + var);
        }
        let own =
            factors(&fold.term()).into_iter().chain(scale(&stage.value).into_iter().flatten());
        self.factors
            .splice(at..=at, own.map(|it| it.substitute(&by_position(&old, &new), &self.dnf.vars)));
    }

    /// The sum over `axis` of the factors that use it.
    fn step(&mut self, axis: &FoldAxis, of: &Stage) -> Step {
        let mut own: Vec<Expr<Read>> =
            self.factors.iter().filter(|it| it.uses(axis.var)).cloned().collect();
        let used =
            |own: &[Expr<Read>], var: Var| var != axis.var && own.iter().any(|it| it.uses(var));
        let all = self.free.iter().copied().chain(self.axes.iter().map(|it| it.var));
        let mut axes: Vec<Var> = all.filter(|var| used(&own, *var)).collect();
        let mut subscripts = indices(&axes);
        // Indices that occur only as their sum, as the `y + r` of a window does, are one axis.
        let sums: Vec<Index> =
            own.iter().flat_map(Expr::reads).flat_map(|read| read.subscripts.clone()).collect();
        for sum in sums
            .iter()
            .filter(|it| it.terms().len() > 1 && it.vars().iter().all(|var| axes.contains(var)))
            .collect::<Vec<_>>()
        {
            let Some(at) = axes.iter().position(|var| sum.stride(*var) == Some(1)) else {
                continue;
            };
            let ((low, high), old) = (sum.range(&self.dnf.vars), axes[at]);
            let new = self.dnf.vars.add(self.dnf.vars[old].name.clone(), 0, high - low);
            let value = Index::from(new) + low - sum + old;
            let moved: Vec<_> = own
                .iter()
                .map(|it| it.substitute(&|var| (var == old).then(|| value.clone()), &self.dnf.vars))
                .collect();
            if sum.vars().iter().all(|var| !used(&moved, *var)) {
                (axes[at], subscripts[at], own) = (new, sum.clone() - low, moved);
                (axes, subscripts) =
                    axes.into_iter().zip(subscripts).filter(|(var, _)| used(&own, *var)).unzip();
            }
        }
        // A `let` that is printed starts each axis at 0.
        for (var, subscript) in axes
            .iter_mut()
            .zip(&mut subscripts)
            .filter(|(var, _)| self.dnf.vars[**var].min != 0)
            .collect::<Vec<_>>()
        {
            let (old, info) = (*var, self.dnf.vars[*var].clone());
            *var = self.dnf.vars.add(info.name, 0, info.max - info.min);
            *subscript = subscript.clone() - info.min;
            own.iter_mut().for_each(|it| {
                it.map_indices(&mut |index| index.with(old, &(Index::from(*var) + info.min)))
            });
        }
        let terms =
            axes.iter().chain([&axis.var]).map(|var| self.dnf.vars.extent(*var) as f64).product();
        Step {
            stage: Stage::new(of.out, axes, Some(summed(vec![axis.clone()], own)), Expr::Acc),
            subscripts,
            terms,
        }
    }
}
