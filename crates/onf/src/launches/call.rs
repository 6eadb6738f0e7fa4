//! The host's part of an interpreted call: it takes the steps, and starts each block.

use rhocast_algebra::program::Failure;

use super::{BufferId, Launch, Launches, Space, Statement, Step};
use crate::fault::{Fault, FaultKind};
use crate::grid::memory::Memory;
use crate::interpret::set;
use crate::memory::Actor;

/// The elements of the inputs, and the run-time integers.
pub type Arguments<'a> = (&'a [Vec<f64>], &'a [i64]);
/// The caller's arrays after a call, or the check that has failed.
pub type Outcome = Result<Vec<Vec<f64>>, Failure>;

struct Host<'a, S, F> {
    all: &'a Launches<S>,
    memory: Memory<'a>,
    place: Vec<i64>,
    /// The launches so far.
    round: u32,
    block: F,
}

/// Makes a call. `block` runs one block of a launch, given the value of each variable so far.
pub fn call<'a, S: Statement>(
    all: &'a Launches<S>,
    (inputs, integers): Arguments,
    block: impl FnMut(&'a Launch<S>, &mut Memory<'a>, Vec<i64>) -> Result<(), Fault>,
) -> Result<Outcome, Fault> {
    let arrays = all.arguments();
    let fits = arrays.iter().enumerate().all(|(at, buffer)| match inputs.get(at) {
        Some(input) => input.len() as i64 == buffer.len,
        None => buffer.space == Space::Argument { written: true },
    });
    if !fits || inputs.len() > arrays.len() || integers.len() != all.integers.len() {
        let what = format!("the arguments do not fit {}", all.name);
        return Err(Fault::new(FaultKind::Arguments, what));
    }
    let (memory, place) = (Memory::new(all, inputs), vec![0; all.vars.len()]);
    let mut host = Host { all, memory, place, round: 0, block };
    for (var, value) in all.integers.iter().zip(integers) {
        set(&all.vars, &mut host.place, *var, *value)?;
    }
    host.take(&all.steps)?;
    if let Some(failure) = Failure::of(&host.status()) {
        return Ok(Err(failure));
    }
    let contents = |at: usize| host.memory.contents(BufferId(at as u32), at < inputs.len());
    (0..arrays.len()).map(contents).collect::<Result<_, _>>().map(Ok)
}

impl<'a, S, F> Host<'a, S, F>
where
    F: FnMut(&'a Launch<S>, &mut Memory<'a>, Vec<i64>) -> Result<(), Fault>,
{
    fn status(&self) -> [i64; 4] {
        [0, 1, 2, 3].map(|word| self.all.status.map_or(0, |id| self.memory.peek(id, word)))
    }

    /// Takes some steps, and says whether the loop around them goes on.
    fn take(&mut self, steps: &[Step]) -> Result<bool, Fault> {
        for step in steps {
            match step {
                Step::Launch(number) => self.launch(*number)?,
                Step::Repeat { counter, body, .. } => {
                    for value in 0..self.all.vars.extent(*counter) {
                        self.place[counter.0 as usize] = value;
                        if !self.take(body)? {
                            break;
                        }
                    }
                }
                Step::Exit if matches!(self.status(), [(1..), 0, _, _]) => {}
                Step::Exit => return Ok(false),
            }
        }
        Ok(true)
    }

    fn launch(&mut self, number: usize) -> Result<(), Fault> {
        let launch = &self.all.launches[number];
        self.round += 1;
        (0..launch.blocks).try_for_each(|block| {
            self.memory.start_block(Actor { round: self.round, number: block as u32 });
            self.place[launch.block.0 as usize] = block;
            (self.block)(launch, &mut self.memory, self.place.clone())
                .map_err(|fault| fault.inside(format!("launch {number}, block {block}")))
        })
    }
}
