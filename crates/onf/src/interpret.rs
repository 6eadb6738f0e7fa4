//! Runs an ONF one scalar at a time, and reports whatever compiled code would leave undefined.

use std::cell::RefCell;
use std::ops::Range;

use rhocast_algebra::eval::Scope;
use rhocast_algebra::index::Data;
use rhocast_algebra::program::{Failure, STATUS_WORDS};
use rhocast_algebra::{DType, Index, Var, Vars};

use crate::fault::{Fault, FaultKind};
use crate::form::{Access, BufferId, Level, Onf, Space, Stmt};
use crate::memory::{Actor, Memory};
use crate::verify::verify;

/// The caller's arrays after a call. The arguments and the result are those of
/// [`rhocast_algebra::eval::evaluate`]. The ONF is verified first. If a check fails, there are none.
pub fn interpret(onf: &Onf, inputs: &[Vec<f64>], integers: &[i64]) -> Result<Vec<Vec<f64>>, Fault> {
    interpret_checked(onf, inputs, integers).map(|outcome| outcome.unwrap_or_default())
}

/// The same, or the check that fails.
pub fn interpret_checked(
    onf: &Onf,
    inputs: &[Vec<f64>],
    integers: &[i64],
) -> Result<Result<Vec<Vec<f64>>, Failure>, Fault> {
    verify(onf)?;
    let onf = &*onf.flattened();
    let arrays = onf.buffers.iter().filter(|b| matches!(b.space, Space::Argument { .. })).count();
    let fits = onf.buffers[..arrays].iter().enumerate().all(|(at, buffer)| match inputs.get(at) {
        Some(input) => input.len() as i64 == buffer.len,
        None => buffer.space == Space::Argument { written: true },
    });
    if !fits || inputs.len() > arrays || integers.len() != onf.integers.len() {
        return Err(Fault::new(
            FaultKind::Arguments,
            format!("the arguments do not fit {}", onf.name),
        ));
    }

    let memory = Memory::new(onf, inputs);
    let mut machine =
        Interpreter { onf, memory, place: vec![0; onf.vars.len()], vectors: 0, exits: false };
    onf.integers.iter().zip(integers).try_for_each(|(var, value)| machine.set(*var, *value))?;
    let (mut at, mut round) = (0, 0);
    onf.status.inspect(|status| {
        (1..STATUS_WORDS).for_each(|word| machine.memory.poke(*status, word, 0.0))
    });
    while let Some(phase) = onf.phases.get(at) {
        round += 1;
        onf.status.inspect(|status| machine.memory.poke(*status, 0, DType::to_slot(at as i64 + 1)));
        for worker in 0..phase.workers {
            machine.memory.start_worker(Actor { round, number: worker as u32 });
            let done = machine.set(phase.worker, worker).and_then(|()| machine.block(&phase.body));
            done.map_err(|fault| fault.inside(format!("phase {at}, worker {worker}")))?;
        }
        let words = onf.status.map(|status| {
            [0, 1, 2, 3].map(|word| DType::of_slot(machine.memory.peek(status, word)))
        });
        if let Some(failure) = words.and_then(|words| Failure::of(&words)) {
            return Ok(Err(failure));
        }
        at = words.map_or(at + 1, |words| words[0] as usize);
    }
    (0..arrays as u32)
        .map(|id| machine.memory.contents(BufferId(id)))
        .collect::<Result<_, _>>()
        .map(Ok)
}

struct Interpreter<'a> {
    onf: &'a Onf,
    memory: Memory<'a>,
    place: Vec<i64>,
    /// The lane loops that have begun.
    vectors: u32,
    /// Whether the nearest loop is being left.
    exits: bool,
}

impl Interpreter<'_> {
    fn block(&mut self, body: &[Stmt]) -> Result<(), Fault> {
        body.iter().try_for_each(|stmt| if self.exits { Ok(()) } else { self.stmt(stmt) })
    }

    fn eval(&self, index: &Index) -> i64 {
        index.eval_on(&self.place, &|load, at| {
            DType::of_slot(self.memory.peek(BufferId(load.array), at))
        })
    }

    fn holds(&self, all: &[Index]) -> bool {
        all.iter().all(|index| self.eval(index) >= 0)
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<(), Fault> {
        match stmt {
            Stmt::For { var, start, stop, level, body } => {
                let steps = self.eval(start)..self.eval(stop);
                match level {
                    Level::Lanes(width) => self.vector(*var, steps, *width, body),
                    _ => {
                        for at in steps {
                            self.step(*var, at, body)?;
                            if std::mem::take(&mut self.exits) {
                                break;
                            }
                        }
                        Ok(())
                    }
                }
            }
            Stmt::If { all, then, otherwise } => {
                self.block(if self.holds(all) { then } else { otherwise })
            }
            Stmt::Alloc { buffer, body } => {
                self.memory.forget(*buffer, 0..self.onf[*buffer].len);
                self.block(body)
            }
            Stmt::Store { to, value, .. } => {
                let (memory, place) = (RefCell::new(&mut self.memory), &self.place[..]);
                let data: Data =
                    &|load, at| DType::of_slot(memory.borrow().peek(BufferId(load.array), at));
                let mut load = |from: &Access| {
                    let offset = from.offset.eval_on(place, data);
                    memory.borrow_mut().load(from.buffer, offset)
                };
                let value = Scope { compute: self.onf.compute, place, acc: f64::NAN, data }
                    .value(value, &mut load)?;
                let offset = to.offset.eval_on(place, data);
                self.memory.store(to.buffer, offset, value)
            }
            Stmt::Exit(all) => {
                self.exits = !self.holds(all);
                Ok(())
            }
            Stmt::Fork(_) => unreachable!("the ONF is flattened"),
            Stmt::Prefetch(_) => Ok(()),
            Stmt::Part { title, body } => self.block(body).map_err(|fault| fault.inside(title)),
        }
    }

    /// A lane loop. A register is stored to whole, so its lanes past the loop's end lose their values.
    fn vector(
        &mut self,
        var: Var,
        lanes: Range<i64>,
        width: i64,
        body: &[Stmt],
    ) -> Result<(), Fault> {
        self.vectors += 1;
        for lane in lanes.clone() {
            self.memory.lane = Some(Actor { round: self.vectors, number: lane as u32 });
            self.step(var, lane, body)?;
        }
        self.memory.lane = None;
        if let [Stmt::Store { to, .. }] = body
            && matches!(self.onf[to.buffer].space, Space::Register { .. })
            && !lanes.is_empty()
        {
            let next = to.offset.eval(&self.place) + 1;
            self.memory.forget(to.buffer, next..next + width - lanes.end);
        }
        Ok(())
    }

    fn step(&mut self, var: Var, at: i64, body: &[Stmt]) -> Result<(), Fault> {
        self.set(var, at)?;
        self.block(body)
            .map_err(|fault| fault.inside(format!("{} = {at}", self.onf.vars[var].name)))
    }

    fn set(&mut self, var: Var, value: i64) -> Result<(), Fault> {
        set(&self.onf.vars, &mut self.place, var, value)
    }
}

/// Gives a variable a value, which must be in its range.
pub(crate) fn set(vars: &Vars, place: &mut [i64], var: Var, value: i64) -> Result<(), Fault> {
    let info = &vars[var];
    if !(info.min..=info.max).contains(&value) {
        let what = format!("{} is {value}, outside {}..={}", info.name, info.min, info.max);
        return Err(Fault::new(FaultKind::Counter, what));
    }
    place[var.0 as usize] = value;
    Ok(())
}
