//! Forks inside loops, for those who know only a list of phases.
//!
//! A back end runs the [flattened](Onf::flattened) form. Its caller keeps the number of the next phase
//! in the first word of the scratch, which is the first of [`Onf::status`]:
//!
//! ```text
//! for (status[1] = 0, p = 0; p < phases && status[1] == 0; p = status[0]) { status[0] = p + 1; run(p); }
//! ```

use std::borrow::Cow;

use rhocast_algebra::index::{Guess, Load};
use rhocast_algebra::program::STATUS_WORDS;
use rhocast_algebra::{DType, Expr, Index, Var};

use crate::form::{Access, BufferId, Onf, Phase, Stmt};

/// Whether some statements hold a fork.
pub fn forks(body: &[Stmt]) -> bool {
    let mut found = false;
    Stmt::visit(body, &mut |stmt| found |= matches!(stmt, Stmt::Fork(_)));
    found
}

struct Flattening<'a> {
    onf: &'a Onf,
    status: BufferId,
    phases: Vec<Phase>,
    /// The worker of the phase that is being cut up, and its statements since the last cut.
    worker: Var,
    open: Vec<Stmt>,
}

impl Onf {
    /// The same with no [`Stmt::Fork`]. Each fork is a phase, the loops around it keep their counters
    /// in the status, and the phases between them say which phase is next.
    pub fn flattened(&self) -> Cow<'_, Onf> {
        let Some(status) =
            self.status.filter(|_| self.phases.iter().any(|phase| forks(&phase.body)))
        else {
            return Cow::Borrowed(self);
        };
        let mut it =
            Flattening { onf: self, status, phases: Vec::new(), worker: Var(0), open: Vec::new() };
        for phase in &self.phases {
            if forks(&phase.body) {
                it.worker = phase.worker;
                it.statements(phase.body.clone(), 0, &mut Vec::new());
                it.cut();
            } else {
                it.phases.push(phase.clone());
            }
        }
        Cow::Owned(Onf { phases: it.phases, ..self.clone() })
    }

    /// The same with no [`Stmt::Fork`], to be priced and never run: all workers go through the loops,
    /// and do not wait for each other.
    pub fn side_by_side(&self) -> Cow<'_, Onf> {
        if !self.phases.iter().any(|phase| forks(&phase.body)) {
            return Cow::Borrowed(self);
        }
        let mut onf = self.clone();
        for phase in onf.phases.iter_mut().filter(|phase| forks(&phase.body)) {
            let workers = phase.most_workers();
            let worker = onf.vars.add("worker", 0, workers - 1);
            *phase = Phase {
                worker,
                workers,
                body: shared(std::mem::take(&mut phase.body), (worker, workers)),
            };
        }
        Cow::Owned(onf)
    }
}

fn shared(body: Vec<Stmt>, (worker, all): (Var, i64)) -> Vec<Stmt> {
    let among = |count: i64, then: Vec<Stmt>| match count == all {
        true => then,
        false => vec![Stmt::If {
            all: vec![Index::from(count - 1) - worker],
            then,
            otherwise: Vec::new(),
        }],
    };
    let one = |stmt: Stmt| match stmt {
        Stmt::Exit(_) => vec![stmt],
        _ if !forks(std::slice::from_ref(&stmt)) => among(1, vec![stmt]),
        Stmt::Fork(mut phase) => {
            Stmt::map_indices(&mut phase.body, &|index| index.with(phase.worker, &worker.into()));
            among(phase.workers, phase.body)
        }
        mut outer => {
            outer.bodies_mut().for_each(|body| *body = shared(std::mem::take(body), (worker, all)));
            vec![outer]
        }
    };
    body.into_iter().flat_map(one).collect()
}

impl Flattening<'_> {
    fn set(&self, word: i64, value: Index) -> Stmt {
        let to = Access { buffer: self.status, offset: word.into() };
        Stmt::Store { to, value: Expr::Int(DType::I64, value), nontemporal: false }
    }

    /// Ends the open phase, and gives the number of the next.
    fn cut(&mut self) -> usize {
        if !self.open.is_empty() {
            self.phases.push(Phase {
                worker: self.worker,
                workers: 1,
                body: std::mem::take(&mut self.open),
            });
        }
        self.phases.len()
    }

    /// Ends the open phase with a jump unless `all` hold, and gives its number. [`Self::land`] says where to.
    fn jump_unless(&mut self, all: Vec<Index>) -> usize {
        self.open.push(Stmt::If { all, then: Vec::new(), otherwise: Vec::new() });
        self.cut() - 1
    }

    fn land(&mut self, from: usize, to: usize) {
        let jump = self.set(0, (to as i64).into());
        if let Some(Stmt::If { otherwise, .. }) = self.phases[from].body.last_mut() {
            otherwise.push(jump);
        }
    }

    /// Statements inside so many loops with forks. `exits` collects the jumps out of the innermost.
    fn statements(&mut self, body: Vec<Stmt>, depth: i64, exits: &mut Vec<usize>) {
        for stmt in body {
            match stmt {
                Stmt::Exit(all) => exits.push(self.jump_unless(all)),
                _ if !forks(std::slice::from_ref(&stmt)) => self.open.push(stmt),
                Stmt::Fork(phase) => {
                    self.cut();
                    self.phases.push(phase);
                }
                Stmt::For { var, start, stop, body, .. } => {
                    self.repeat(var, [start, stop], body, depth)
                }
                Stmt::If { all, then, otherwise } => {
                    let skip = self.jump_unless(all);
                    self.statements(then, depth, exits);
                    let over = (!otherwise.is_empty()).then(|| self.jump_unless(vec![(-1).into()]));
                    let second = self.cut();
                    self.land(skip, second);
                    self.statements(otherwise, depth, exits);
                    let end = self.cut();
                    over.inspect(|from| self.land(*from, end));
                }
                _ => unreachable!("only loops and branches hold forks"),
            }
        }
    }

    fn repeat(&mut self, var: Var, [start, stop]: [Index; 2], mut body: Vec<Stmt>, depth: i64) {
        let (word, range) = (STATUS_WORDS + depth, &self.onf.vars[var]);
        let (offset, guess) = (word.into(), Guess::Value(range.min));
        let counter = Index::from(Load {
            array: self.status.0,
            offset,
            min: range.min,
            max: range.max,
            saturates: false,
            guess,
        });
        Stmt::map_indices(&mut body, &|index| index.with(var, &counter));
        self.open.push(self.set(word, start.clone()));
        let mut exits = vec![self.jump_unless(vec![stop.clone() - 1 - start])];
        let head = self.cut();
        self.statements(body, depth + 1, &mut exits);
        let again = vec![self.set(word, counter.clone() + 1), self.set(0, (head as i64).into())];
        self.open.push(Stmt::If {
            all: vec![stop - 2 - counter],
            then: again,
            otherwise: Vec::new(),
        });
        let end = self.cut();
        exits.into_iter().for_each(|from| self.land(from, end));
    }
}
