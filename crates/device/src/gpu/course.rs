//! The host's part of a call: which entries it launches, and how often.

use smallvec::SmallVec;

/// What the host does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Launches the entry at this position.
    Launch(usize),
    /// Takes some steps so many times. After its run-time integers, every entry takes a counter for each
    /// depth of these loops.
    Repeat(u64, Vec<Step>),
    /// Waits, and ends the loop around it if the scratch starts with a word of 0, or a check has failed.
    Exit,
}

impl Step {
    fn depth(steps: &[Step]) -> usize {
        let of_one =
            |step: &Step| if let Step::Repeat(_, body) = step { 1 + Step::depth(body) } else { 0 };
        steps.iter().map(of_one).max().unwrap_or(0)
    }

    /// Whether the host waits for the device among these.
    pub(super) fn any_wait(steps: &[Step]) -> bool {
        steps.iter().any(|step| {
            *step == Step::Exit || matches!(step, Step::Repeat(_, body) if Step::any_wait(body))
        })
    }
}

/// The steps of a call, with its arguments.
pub(super) struct Course<'a> {
    pub steps: &'a [Step],
    /// What every entry takes before the counters.
    pub words: &'a [u64],
    /// Waits, and says whether a loop goes on.
    pub goes_on: &'a dyn Fn() -> bool,
}

/// What launches the entry at a position with some arguments.
type Queue<'a, E> = dyn FnMut(usize, &[u64]) -> Result<(), E> + 'a;

impl Course<'_> {
    /// Gives `queue` each launch of so many calls.
    pub fn take<E>(&self, calls: u64, queue: &mut Queue<'_, E>) -> Result<(), E> {
        let mut words = SmallVec::<[u64; 16]>::from_slice(self.words);
        words.resize(words.len() + Step::depth(self.steps), 0);
        (0..calls).try_for_each(|_| {
            self.each(self.steps, (&mut words, self.words.len()), queue).map(drop)
        })
    }

    /// Says whether the loop around `steps` goes on. A loop among them has its counter at `counter`.
    fn each<E>(
        &self,
        steps: &[Step],
        (words, counter): (&mut [u64], usize),
        queue: &mut Queue<'_, E>,
    ) -> Result<bool, E> {
        for step in steps {
            match step {
                Step::Launch(entry) => queue(*entry, words)?,
                Step::Exit if (self.goes_on)() => {}
                Step::Exit => return Ok(false),
                Step::Repeat(count, body) => {
                    for value in 0..*count {
                        words[counter] = value;
                        if !self.each(body, (words, counter + 1), queue)? {
                            break;
                        }
                    }
                }
            }
        }
        Ok(true)
    }
}
