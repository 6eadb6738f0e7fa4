//! Runs an ONF one scalar at a time, and reports whatever compiled code would leave undefined.

use std::ops::Range;

use rhocast_algebra::eval::{Scope, holds};
use rhocast_algebra::{Var, Vars};

use crate::fault::{Fault, FaultKind};
use crate::form::{Access, BufferId, Level, Onf, Space, Stmt};
use crate::memory::{Actor, Memory};
use crate::verify::verify;

/// The caller's arrays after a call. The arguments and the result are those of
/// [`rhocast_algebra::eval::evaluate`]. The ONF is verified first.
pub fn interpret(onf: &Onf, inputs: &[Vec<f64>], integers: &[i64]) -> Result<Vec<Vec<f64>>, Fault> {
    verify(onf)?;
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
    let mut machine = Interpreter { onf, memory, place: vec![0; onf.vars.len()], vectors: 0 };
    onf.integers.iter().zip(integers).try_for_each(|(var, value)| machine.set(*var, *value))?;
    for (at, phase) in onf.phases.iter().enumerate() {
        for worker in 0..phase.workers {
            machine.memory.start_worker(Actor { round: at as u32 + 1, number: worker as u32 });
            let done = machine.set(phase.worker, worker).and_then(|()| machine.block(&phase.body));
            done.map_err(|fault| fault.inside(format!("phase {at}, worker {worker}")))?;
        }
    }
    (0..arrays as u32).map(|id| machine.memory.contents(BufferId(id))).collect()
}

struct Interpreter<'a> {
    onf: &'a Onf,
    memory: Memory<'a>,
    place: Vec<i64>,
    /// The lane loops that have begun.
    vectors: u32,
}

impl Interpreter<'_> {
    fn block(&mut self, body: &[Stmt]) -> Result<(), Fault> {
        body.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<(), Fault> {
        match stmt {
            Stmt::For { var, start, stop, level, body } => {
                let steps = start.eval(&self.place)..stop.eval(&self.place);
                match level {
                    Level::Lanes(width) => self.vector(*var, steps, *width, body),
                    _ => steps.into_iter().try_for_each(|at| self.step(*var, at, body)),
                }
            }
            Stmt::If { all, then, otherwise } => {
                self.block(if holds(all, &self.place) { then } else { otherwise })
            }
            Stmt::Alloc { buffer, body } => {
                self.memory.forget(*buffer, 0..self.onf[*buffer].len);
                self.block(body)
            }
            Stmt::Store { to, value, .. } => {
                let (memory, place) = (&mut self.memory, &self.place[..]);
                let mut load = |from: &Access| memory.load(from.buffer, from.offset.eval(place));
                let scope = Scope { compute: self.onf.compute, place, acc: f64::NAN };
                let value = scope.value(value, &mut load)?;
                memory.store(to.buffer, to.offset.eval(place), value)
            }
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
