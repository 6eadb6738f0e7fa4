//! The plain loop nest of each stage: the baseline that the other realizations are measured by.
//! It keeps the DNF's order of every fold, so it gives the same bits as they do.

use std::collections::BTreeMap;

use rhocast_algebra::dnf::{ArrayId, Fold, Read, Run};
use rhocast_algebra::index::{gamma, indices, product};
use rhocast_algebra::{Expr, Index, Var, Vars};
use rhocast_onf::{Access, BufferId, Onf, Space, Stmt};

use crate::Error;
use crate::graph::{Graph, Node, with_acc};
use crate::lower::build::{Builder, alloc, at, part, share_of};
use crate::plan::Job;
use crate::reason::Reasons;
use crate::target::{Target, operations};

/// One phase for each stage, with its loops in the order of the names in `order`.
pub(crate) fn lower(
    mut graph: Graph,
    order: &[String],
    target: &Target,
    reasons: &mut Reasons,
) -> Result<Onf, Error> {
    if !target.is_segment {
        check_names(&graph.vars, graph.nodes.iter().flat_map(Node::all_axes), order)?;
    }
    let mut nests = Vec::new();
    for mut node in std::mem::take(&mut graph.nodes) {
        let mut loops = loop_order(&graph, &node, order)?;
        let names: Vec<&str> = loops.iter().map(|var| graph.vars[*var].name.as_str()).collect();
        let because = if order.is_empty() { "as the kernel has them" } else { "as asked" };
        reasons.add(&graph.name_of(&node), "loop order", names.join(", "), because);
        while let Some(chunks) = graph.take_chunks(&mut node, reasons) {
            let (counters, free) = chunks.axes.split_at(chunks.axes.len() - node.axes.len());
            // The counters take the place of the outermost axis, and the innermost axes keep theirs.
            let (mut folded, mut lifted) = (chunks.fold_axes(), Vec::new());
            let outermost = loops.iter().position(|var| !node.axes.contains(var));
            for (at, var) in loops.iter().enumerate().rev() {
                let own = node.axes.iter().position(|axis| axis == var).map(|d| free[d]);
                lifted.extend(own.or_else(|| folded.pop()));
                lifted.extend(counters.iter().rev().filter(|_| Some(at) == outermost));
            }
            lifted.reverse();
            nests.push((chunks, lifted));
            loops = node.all_axes();
        }
        nests.push((node, loops));
    }

    let mut builder = Builder::new(&graph, target);
    let mut temporaries: BTreeMap<ArrayId, (BufferId, Vec<i64>)> = BTreeMap::new();
    for (node, loops) in nests {
        if graph.is_temporary(node.out.array) {
            let buffer = builder.shared(
                graph.name_of(&node),
                graph.array(node.out.array).dtype,
                node.elements(&graph.vars),
            );
            temporaries.insert(node.out.array, (buffer, graph.vars.extents(&node.axes)));
        }
        let job = node.map_reads(&|read: &Read| match temporaries.get(&read.array) {
            Some((buffer, shape)) => at(*buffer, gamma(&read.subscripts, shape)),
            None => at(BufferId(read.array.0), &read.subscripts[0]),
        });
        Nest::new(&mut builder, &job, &loops, &graph.lengths).phase(graph.name_of(&node));
    }
    Ok(builder.finish(&graph))
}

pub(crate) fn check_names(
    vars: &Vars,
    axes: impl Iterator<Item = Var>,
    order: &[String],
) -> Result<(), Error> {
    let mut known: Vec<&str> = axes.map(|var| vars[var].name.as_str()).collect();
    known.sort_unstable();
    known.dedup();
    for (at, name) in order.iter().enumerate() {
        if order[..at].contains(name) {
            return Err(Error::Repeated(name.clone()));
        }
        // An index over nothing has no loop left to order.
        let existed = (0..vars.len()).any(|var| vars[Var(var as u32)].name == *name);
        if !existed {
            return Err(Error::Unknown { name: name.clone(), known: known.join(", ") });
        }
    }
    Ok(())
}

/// The stage's axes, with those that `order` names rearranged among their own places.
fn loop_order(graph: &Graph, node: &Node, order: &[String]) -> Result<Vec<Var>, Error> {
    let folded = node.fold_axes();
    let mut loops = [node.axes.clone(), folded.clone()].concat();
    let rank = |var: &Var| order.iter().position(|name| *name == graph.vars[*var].name);
    let mut named: Vec<Var> = loops.iter().copied().filter(|var| rank(var).is_some()).collect();
    named.sort_by_key(rank);
    for (place, var) in loops.iter_mut().filter(|var| rank(var).is_some()).zip(named) {
        *place = var;
    }
    if !loops.iter().filter(|var| folded.contains(var)).eq(&folded) {
        let axes: Vec<&str> = folded.iter().map(|var| graph.vars[*var].name.as_str()).collect();
        return Err(Error::Reorders { stage: graph.name_of(node), axes: axes.join(", ") });
    }
    Ok(loops)
}

struct Nest<'a, 'b> {
    builder: &'a mut Builder<'b>,
    job: &'a Job,
    loops: &'a [Var],
    lengths: &'a BTreeMap<Var, Index>,
    worker: Var,
    /// The axis that the workers share.
    shared: Option<Var>,
}

impl<'a, 'b> Nest<'a, 'b> {
    /// Shares the outermost free axis that is long enough among as many workers as repay it.
    fn new(
        builder: &'a mut Builder<'b>,
        job: &'a Job,
        loops: &'a [Var],
        lengths: &'a BTreeMap<Var, Index>,
    ) -> Self {
        let (target, vars) = (builder.target, &builder.vars);
        let work = product([job.elements(vars), job.terms(vars), operations(job.inner()).max(1)]);
        let repaid = (work / target.first_cache().size).clamp(1, target.threads);
        let wanted = target.pins.threads.unwrap_or(repaid);
        let free = loops.iter().rev().copied().filter(|var| job.axes.contains(var));
        let shared = free.max_by_key(|var| vars.extent(*var).min(wanted));
        let workers = shared.map_or(1, |var| vars.extent(var).min(wanted));
        let worker = builder.vars.add("worker", 0, workers - 1);
        Nest { builder, job, loops, lengths, worker, shared }
    }

    fn phase(mut self, name: String) {
        let outside = self.loops.iter().take_while(|var| self.job.axes.contains(var)).count();
        let body = match &self.job.fold {
            None => vec![self.builder.store(&self.job.out, &self.job.value, false)],
            Some(fold) => self.fold(fold, &self.loops[outside..]),
        };
        let body = part(name, self.around(&self.loops[..outside], body));
        self.builder.add_phase(self.worker, self.builder.vars.extent(self.worker), body);
    }

    /// Starts the accumulators, runs `loops`, which begin with an axis of the fold, and finishes.
    fn fold(&mut self, fold: &Fold<Access>, loops: &[Var]) -> Vec<Stmt> {
        let (job, strands) = (self.job, fold.order.strands);
        let free = self.free(loops);
        let in_place = !free.is_empty()
            && strands == 1
            && self.builder.buffer(job.out.buffer).dtype == self.builder.accumulated(Some(fold))
            && job.reads().iter().all(|read| read.buffer != job.out.buffer);
        let first =
            if in_place { job.out.clone() } else { self.accumulators("acc", &free, strands) };
        let strand = |number: Index| at(first.buffer, first.offset.clone() + number);
        let each = self.builder.vars.add("strand", 0, strands - 1);
        let own = strand(
            fold.axes
                .last()
                .map_or(0.into(), |axis| (Index::from(axis.var) - &axis.start).modulo(strands)),
        );
        let terms = self.runs(fold, &fold.order.runs, (loops, None), &own);
        let builder = &*self.builder;
        let over_strands = |count: i64, value: Expr<Access>| {
            builder.serial(
                each,
                &0.into(),
                &count.into(),
                vec![builder.store(&strand(each.into()), &value, false)],
            )
        };
        let mut body = self.around(&free, over_strands(strands, fold.op.start()));
        body.extend(terms);

        let mut finish = Vec::new();
        for half in (0..strands.ilog2()).rev().map(|power| 1 << power) {
            let [high, low] = [half, 0].map(|shift| Expr::Read(strand(Index::from(each) + shift)));
            finish.extend(over_strands(half, Expr::binary(fold.op.binary(), high, low)));
        }
        if !(in_place && job.value == Expr::Acc) {
            finish.push(builder.store(
                &job.out,
                &with_acc(&job.value, &Expr::Read(first.clone())),
                false,
            ));
        }
        body.extend(self.around(&free, finish));
        self.holding(&first, body)
    }

    /// The free axes among `loops`, in the order of the result's dimensions.
    fn free(&self, loops: &[Var]) -> Vec<Var> {
        self.job.axes.iter().copied().filter(|axis| loops.contains(axis)).collect()
    }

    /// Room for so many strands of each value of `free`, and the first of those that they select.
    fn accumulators(&mut self, name: &str, free: &[Var], strands: i64) -> Access {
        let dtype = self.builder.accumulated(self.job.fold.as_ref());
        if free.is_empty() && strands == 1 {
            return at(self.builder.registers(name, dtype, 1, 1), 0);
        }
        let shape: Vec<i64> = self.builder.vars.extents(free);
        let offset = gamma(&indices(free), &shape);
        at(
            self.builder.private(name.into(), dtype, product(shape).saturating_mul(strands)),
            offset * strands,
        )
    }

    /// `body`, in which `accumulators` live.
    fn holding(&self, accumulators: &Access, body: Vec<Stmt>) -> Vec<Stmt> {
        match self.builder.buffer(accumulators.buffer).space {
            Space::Register { .. } => alloc(&[accumulators.buffer], body),
            _ => body,
        }
    }

    /// `loops` around a step of the fold into `own`.
    fn terms(&self, fold: &Fold<Access>, loops: &[Var], own: &Access) -> Vec<Stmt> {
        let step = self.builder.store(own, &with_acc(&fold.step, &Expr::Read(own.clone())), false);
        let ranges = fold.axes.iter().filter(|axis| self.is_early(axis.var));
        let ranges = ranges.flat_map(|axis| axis.within(&axis.var.into()));
        self.around(loops, self.builder.branch(&ranges.collect::<Vec<_>>(), vec![step], Vec::new()))
    }

    /// The same through `runs`, each of which is folded apart and joined into `total`. The first
    /// loop has the range `part`, if a coarser run has narrowed it.
    fn runs(
        &mut self,
        fold: &Fold<Access>,
        runs: &[Run],
        (loops, part): (&[Var], Option<(Index, Index)>),
        total: &Access,
    ) -> Vec<Stmt> {
        let var = loops[0];
        let (start, stop) = part.unwrap_or_else(|| self.range(var));
        let Some((run, finer)) =
            runs.split_last().filter(|(run, _)| fold.axes[run.axis].var == var)
        else {
            let body = match runs {
                [] => self.terms(fold, &loops[1..], total),
                _ => self.runs(fold, runs, (&loops[1..], None), total),
            };
            return self.builder.serial(var, &start, &stop, body);
        };
        let free = self.free(loops);
        let own = self.accumulators("run", &free, 1);
        let (numbers, vars) = (run.numbers(&start, &stop), &mut self.builder.vars);
        let (least, end) = (numbers.0.range(vars).0, numbers.1.range(vars).1);
        let number = vars.add(format!("{}_run", vars[var].name), least, end - 1);
        let part = run.part(&number.into(), start, stop);
        let terms = self.runs(fold, finer, (loops, Some(part)), &own);

        let joined =
            Expr::binary(fold.op.binary(), Expr::Read(own.clone()), Expr::Read(total.clone()));
        let each = |to, value| self.around(&free, vec![self.builder.store(to, value, false)]);
        let body = [each(&own, &fold.op.start()), terms, each(total, &joined)];
        let body = self.holding(&own, body.concat());
        self.builder.serial(number, &numbers.0, &numbers.1, body)
    }

    /// Whether the bounds of a fold's axis use an axis whose loop is inside its own.
    fn is_early(&self, var: Var) -> bool {
        let mut inside = self.loops.iter().skip_while(|other| **other != var);
        let axis = self.job.fold.iter().flat_map(|fold| &fold.axes).find(|axis| axis.var == var);
        axis.is_some_and(|axis| inside.any(|other| axis.depends_on(*other)))
    }

    fn around(&self, loops: &[Var], body: Vec<Stmt>) -> Vec<Stmt> {
        loops.iter().rev().fold(body, |body, &var| {
            let (start, stop) = self.range(var);
            self.builder.serial(var, &start, &stop, body)
        })
    }

    /// The start and the stop of the loop over `var`.
    fn range(&self, var: Var) -> (Index, Index) {
        let vars = &self.builder.vars;
        let (extent, workers) = (vars.extent(var), vars.extent(self.worker));
        let (start, stop) =
            match self.job.fold.iter().flat_map(|fold| &fold.axes).find(|axis| axis.var == var) {
                Some(axis) if !self.is_early(var) => (axis.start.clone(), axis.stop.clone()),
                _ if self.shared == Some(var) => share_of(self.worker, workers, extent),
                _ => (vars[var].min.into(), (vars[var].max + 1).into()),
            };
        (start, self.lengths.get(&var).into_iter().fold(stop, |stop, length| stop.lesser(length)))
    }
}
