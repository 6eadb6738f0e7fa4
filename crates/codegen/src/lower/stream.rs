//! Non-temporal stores. A stream holds back the end of its last vector, so it lives for one part of
//! the ONF, and only for an array that the part does not read.

use rhocast_algebra::Index;
use rhocast_onf::{BufferId, Level, Stmt};

use super::{Lowering, Registers};
use crate::ssa::Value;
use crate::x86::Select;

impl Lowering<'_> {
    /// The statements of an outermost part, between the start and the end of its streams.
    pub(super) fn with_streams(&mut self, body: &[Stmt]) {
        let (mut read, mut wanted) = (Vec::new(), Vec::new());
        Stmt::visit(body, &mut |statement| match statement {
            Stmt::Store { value, .. } => {
                read.extend(value.reads().iter().map(|access| access.buffer))
            }
            Stmt::For { level: Level::Lanes(width), body, .. } => {
                if let [Stmt::Store { to, nontemporal: true, .. }] = &body[..] {
                    let dtype = self.onf[to.buffer].dtype;
                    let lanes = self
                        .with_type(dtype.held_as(self.onf.compute), |it| it.select.most_lanes())
                        .min(*width);
                    wanted.push((to.buffer, lanes * dtype.bytes()));
                }
            }
            _ => {}
        });
        wanted.retain(|(buffer, bytes)| !read.contains(buffer) && Select::streams(*bytes));
        wanted.sort_unstable();
        wanted.dedup();
        self.streamed |= !wanted.is_empty();
        let first = self.registers.len();
        for (buffer, bytes) in wanted {
            let (stream, run) = self.select.open_stream(bytes as u16);
            let values = run.map(|value| self.declare(value, false)).into();
            self.registers.push(Registers { buffer, stream: Some(stream), lanes: 0, values });
        }
        self.statements(body);
        for Registers { stream, values, .. } in self.registers.split_off(first) {
            stream.inspect(|stream| {
                self.select.close_stream(*stream, std::array::from_fn(|at| values[at].value))
            });
        }
    }

    /// Stores the first lanes past the caches, and tells whether that can be done.
    pub(super) fn stream(
        &mut self,
        buffer: BufferId,
        first: &Index,
        raw: Value,
        (active, width): (i64, i64),
    ) -> bool {
        let size = self.onf[buffer].dtype.bytes();
        let open = self.registers.iter().enumerate().filter(|(_, it)| it.buffer == buffer);
        let mut open = open.filter_map(|(held, it)| Some((held, it.stream?)));
        let fits = open.find(|(_, stream)| i64::from(stream.bytes) == width * size);
        let Some((held, stream)) = fits.filter(|_| active * size % 4 == 0) else { return false };
        let site = self.site(buffer, first.clone(), active);
        if active < width {
            self.select.stream_words(stream, &site, raw, (active * size / 4) as i32);
        } else {
            let run = std::array::from_fn(|at| self.registers[held].values[at].value);
            let run = self.select.stream(stream, run, &site, raw);
            run.into_iter().enumerate().for_each(|(at, value)| self.set((held, at), value));
        }
        true
    }
}
