//! What the listings of both levels have around their statements.

use std::fmt::{self, Formatter};

use super::{Launch, Launches, Space, Statement, Step};
use crate::listing::{Page, Place};

impl<S: Statement> Launches<S> {
    /// Prints the heading and the host's steps, and lets `launch` print each launch at its depth.
    pub(crate) fn list<'a, 'f>(
        &'a self,
        f: &'a mut Formatter<'f>,
        launch: impl Fn(&mut Page<'a, 'f>, usize, &Launch<S>) -> fmt::Result,
    ) -> fmt::Result {
        let mut page = Page::new(f, self.compute, &self.vars, &self.buffers);
        page.heading(&self.name, &self.integers, &self.buffers, |space| match *space {
            Space::Argument { written } => Some(Place::Argument(written)),
            Space::Global { offset } => Some(Place::Scratch("global", offset)),
            Space::Shared { .. } | Space::Register => None,
        })?;
        self.list_steps(&mut page, 1, &self.steps, &launch)
    }

    fn list_steps<'a, 'f>(
        &self,
        page: &mut Page<'a, 'f>,
        depth: usize,
        steps: &[Step],
        launch: &impl Fn(&mut Page<'a, 'f>, usize, &Launch<S>) -> fmt::Result,
    ) -> fmt::Result {
        for step in steps {
            let outer = page.visible.len();
            match step {
                Step::Launch(number) => launch(page, depth, &self.launches[*number])?,
                Step::Repeat { counter, body, .. } => {
                    let (name, count) = (page.bind(*counter), self.vars.extent(*counter));
                    page.line(depth, &format!("for {name} < {count}:"))?;
                    self.list_steps(page, depth + 1, body, launch)?;
                }
                Step::Exit => page.line(depth, "exit if status[0] is 0")?,
            }
            page.visible.truncate(outer);
        }
        Ok(())
    }

    /// Declares the shared memory of a launch, and says what it streams.
    pub(crate) fn list_shared(
        &self,
        page: &mut Page,
        depth: usize,
        launch: &Launch<S>,
    ) -> fmt::Result {
        for id in &launch.streamed {
            page.line(depth, &format!("streamed {}", self[*id].name))?;
        }
        for id in launch.buffers() {
            if let Space::Shared { offset } = self[id].space {
                let declaration = page.declare(id, &self[id], false);
                page.line(depth, &format!("shared {declaration} at byte {offset}"))?;
            }
        }
        Ok(())
    }
}
