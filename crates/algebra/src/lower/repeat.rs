//! `for` and `while`.

use super::scope::Body;
use super::{Lowering, Value};
use crate::dnf::{FoldAxis, Loop, LoopId};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::expr::IntOp;
use crate::index::Index;
use crate::limits;
use crate::syntax::{For, Kind, Node, Statement, too_many_loops};

/// A loop whose counter is the count of a shift has at most this many steps that make sense.
const SHIFTS: i64 = 63;

impl<'a> Lowering<'a> {
    pub(super) fn repeat(&mut self, For { counter, test, body }: &'a For) -> Result<()> {
        let name = &counter.name;
        if self.integer(&name.text).is_some() {
            return Err(Error::at(name.span, format!("`{}` is declared already", name.text))
                .with_hint("give this loop's counter a name of its own"));
        }
        self.start_results_of(body)?;
        self.target = &name.text;
        let mut uses = Body::of_statements(body);
        uses.nodes.extend(test);
        let (start, stop) = self.bounds(counter, &uses)?;
        let axis = self.new_axis(name, start, stop)?;
        if self.in_scope().any(|var| axis.depends_on(var)) {
            return Err(Error::at(
                name.span,
                format!("the range of `{}` differs along an index of the call", name.text),
            )
            .with_hint("call this kernel inside a `for`"));
        }
        if self.nest.len() == limits::LOOPS {
            return Err(too_many_loops(name.span));
        }
        let ends = axis.start.as_constant().zip(axis.stop.as_constant());
        match ends.filter(|(start, stop)| {
            (1..=SHIFTS).contains(&(stop - start)) && test.is_none() && shifts_by(&name.text, &uses)
        }) {
            Some((start, stop)) => {
                (start..stop).try_for_each(|step| self.step((&name.text, step.into()), None, body))
            }
            None => self.inside_loops(std::slice::from_ref(&axis), |this| {
                this.step((&name.text, axis.var.into()), test.as_ref(), body)
            }),
        }
    }

    /// Runs `inner` inside new loops.
    pub(super) fn inside_loops(
        &mut self,
        axes: &[FoldAxis],
        inner: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (depth, known) = (self.nest.len(), self.ambient.len());
        for axis in axes {
            self.loops.push(Loop {
                axis: axis.clone(),
                within: self.nest.last().copied(),
                test: None,
                is_rare: false,
            });
            self.nest.push(LoopId(self.loops.len() as u32 - 1));
            let open = axis
                .within(&axis.var.into())
                .into_iter()
                .filter(|bound| bound.range(&self.axes.vars).0 < 0);
            self.ambient.extend(open.map(|bound| vec![bound]));
        }
        let stages = self.stages.len();
        inner(self)?;
        if axes.iter().any(|axis| self.axes.extent(axis.var) == 0) {
            self.stages.truncate(stages);
        }
        self.nest.truncate(depth);
        self.ambient.truncate(known);
        Ok(())
    }

    /// The body of a loop, with a value for its counter. What it declares is forgotten afterwards.
    fn step(
        &mut self,
        counter: (&'a str, Index),
        test: Option<&Node>,
        body: &'a [Statement],
    ) -> Result<()> {
        self.env.integers.push(counter);
        if let Some((test, id)) = test.zip(self.nest.last().copied()) {
            let flag = self.variable("go_on'".into(), DType::I32, &[])?;
            self.loops[id.0 as usize].test = Some(flag);
            self.folds.clear();
            let view = self.truth(test)?;
            let (Value::Int(holds), true) = (view.element, view.axes.is_empty()) else {
                return Err(Error::at(test.span, "`while` tests one value, but this is an array")
                    .with_hint("fold it first, as in `while max(i: r[i]) > 1e-6`"));
            };
            if self.in_scope().any(|var| holds.uses(var)) {
                return Err(Error::at(test.span, "this test differs along an index of the call")
                    .with_hint("call this kernel inside a `for`"));
            }
            self.store_over(Vec::new(), (flag, Vec::new()), holds)?;
        }
        for name in self.statements_of(body)? {
            self.env.named.remove(name);
        }
        self.env.integers.pop();
        Ok(())
    }
}

/// Whether a counter is in the count of a shift, as in an FFT. Such a loop is written out, since the
/// shifts then are factors, and its subscripts affine.
fn shifts_by(counter: &str, body: &Body) -> bool {
    let is_counter = |node: &Node| node.as_name() == Some(counter);
    let shifts = |node: &Node| matches!(&node.kind, Kind::Integer(IntOp::Shl | IntOp::Shr, x) if x[1].any(&is_counter));
    body.nodes.iter().any(|node| node.any(&shifts))
}
