//! Non-temporal stores. A stream holds back the end of its last vector, so it lives for one part of
//! the ONF, and only for an array that the part does not read.

use std::collections::BTreeSet;

use rhocast_algebra::DType;
use rhocast_onf::{Access, BufferId, Stmt};

use super::phase::Printer;

/// The streams of one function.
#[derive(Default)]
pub(super) struct Streams {
    /// The arrays that the current part reads. `None` outside any part.
    read: Option<BTreeSet<BufferId>>,
    /// The current part's: an array, and a vector's bytes in it as lanes of the compute type.
    open: Vec<(BufferId, i64)>,
    /// How many the earlier parts had.
    closed: usize,
}

impl Streams {
    pub fn any(&self) -> bool {
        self.closed > 0
    }

    fn name(&self, position: usize) -> String {
        format!("rc_out{}", self.closed + position)
    }
}

impl Printer<'_> {
    /// The statements of a part, between the start and the end of its streams.
    pub fn part(&mut self, body: &[Stmt]) {
        if self.streams.read.is_some() {
            return self.statements(body);
        }
        let mut read = BTreeSet::new();
        Stmt::visit(body, &mut |stmt| {
            if let Stmt::Store { value, .. } = stmt {
                read.extend(value.reads().iter().map(|access| access.buffer));
            }
        });
        self.streams.read = Some(read);
        let start = self.text.len();
        self.statements(body);
        let statements = self.text.split_off(start);
        let open = std::mem::take(&mut self.streams.open);
        for (position, (_, width)) in open.iter().enumerate() {
            let kind = self.helpers.name("stream", *width);
            self.line(&format!("{kind} {} = {{0}};", self.streams.name(position)));
        }
        self.text += &statements;
        for (position, (_, width)) in open.iter().enumerate() {
            let end = self.helpers.name("end_stream", *width);
            self.line(&format!("{end}(&{});", self.streams.name(position)));
        }
        self.streams = Streams { closed: self.streams.closed + open.len(), ..Streams::default() };
    }

    /// The statement that streams the first `active` lanes of a vector to `address`, if one can.
    pub fn stream(
        &mut self,
        to: &Access,
        address: &str,
        value: &str,
        (active, width): (i64, i64),
    ) -> Option<String> {
        let (dtype, compute) = (self.onf[to.buffer].dtype, self.onf.compute);
        let bytes = width * dtype.bytes();
        self.streams.read.as_ref().filter(|read| !read.contains(&to.buffer))?;
        let words = (active * dtype.bytes() % 4 == 0).then_some(active * dtype.bytes() / 4)?;
        let lanes = [16, 32, 64].contains(&bytes).then_some(bytes / compute.bytes())?;
        let value = match dtype {
            _ if dtype == compute => value.into(),
            DType::F16 | DType::Bf16 if compute == DType::F32 => {
                format!("{}({value})", self.helpers.name(&format!("pack_{dtype}_"), width))
            }
            _ => return None,
        };
        let open = &mut self.streams.open;
        let position =
            open.iter().position(|known| *known == (to.buffer, lanes)).unwrap_or_else(|| {
                open.push((to.buffer, lanes));
                open.len() - 1
            });
        if active < width {
            let [put, kind] = ["stream_words", "words"].map(|name| self.helpers.name(name, lanes));
            return Some(format!("{put}({address}, ({kind}){value}, 0, {words});"));
        }
        let put = self.helpers.name("put_stream", lanes);
        Some(format!("{put}(&{}, {address}, {value});", self.streams.name(position)))
    }
}
