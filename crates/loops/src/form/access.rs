//! The elements that statements read and write, each with the conditions under which they do.

use super::{Axis, Expr, Facts, Id, Op, Stmt};

#[derive(Clone, Debug)]
pub struct Access {
    pub id: Id,
    pub subscripts: Vec<Expr>,
    pub is_write: bool,

    /// The counters around it, from the outermost, and what is known of them.
    pub counters: Vec<Id>,
    pub facts: Facts,
}

#[derive(Clone, Default)]
struct Place {
    counters: Vec<Id>,
    facts: Facts,
}

/// In the order in which they happen.
pub fn accesses(statements: &[Stmt]) -> Vec<Access> {
    let mut found = Vec::new();
    Place::default().statements(statements, &mut found);
    found
}

impl Place {
    fn inside(&self, axes: &[Axis], found: &mut Vec<Access>) -> Place {
        let mut place = self.clone();
        for axis in axes {
            axis.ends().iter().for_each(|end| place.expr(end, found));
            place.counters.push(axis.id);
            place.facts = place.facts.within([axis]);
        }
        place
    }

    fn given(&self, condition: &Expr) -> Place {
        Place { facts: self.facts.given([condition]), ..self.clone() }
    }

    fn access(&self, id: Id, subscripts: &[Expr], is_write: bool) -> Access {
        let Place { counters, facts } = self.clone();
        Access { id, subscripts: subscripts.to_vec(), is_write, counters, facts }
    }

    fn statements(&self, statements: &[Stmt], found: &mut Vec<Access>) {
        for statement in statements {
            match statement {
                Stmt::Assign(assign) => {
                    let mut place = self.inside(&assign.axes, found);
                    for guard in &assign.guards {
                        place.expr(guard, found);
                        place = place.given(guard);
                    }
                    assign
                        .subscripts
                        .iter()
                        .chain([&assign.value])
                        .for_each(|it| place.expr(it, found));
                    found.push(place.access(assign.target, &assign.subscripts, true));
                }
                Stmt::Loop(it) => {
                    let place = self.inside(std::slice::from_ref(&it.axis), found);
                    it.test.iter().for_each(|test| place.expr(test, found));
                    place.statements(&it.body.statements, found);
                }
                Stmt::If(test, then, otherwise, _) => {
                    self.expr(test, found);
                    self.given(test).statements(then, found);
                    self.given(&test.clone().negated()).statements(otherwise, found);
                }
                Stmt::Leave(..) | Stmt::Declare(..) | Stmt::Same(..) => {}
            }
        }
    }

    fn expr(&self, expr: &Expr, found: &mut Vec<Access>) {
        match expr {
            Expr::Op(op @ (Op::Select | Op::And | Op::Or), x) => {
                self.expr(&x[0], found);
                for (at, branch) in x[1..].iter().enumerate() {
                    let holds = at == 0 && *op != Op::Or;
                    let test = if holds { x[0].clone() } else { x[0].clone().negated() };
                    self.given(&test).expr(branch, found);
                }
            }
            Expr::Fold(_, axes, term) => self.inside(axes, found).expr(term, found),
            _ => {
                expr.operands().into_iter().for_each(|operand| self.expr(operand, found));
                if let Expr::Read(id, subscripts) = expr {
                    found.push(self.access(*id, subscripts, false));
                }
            }
        }
    }
}
