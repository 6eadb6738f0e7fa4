//! Builds the loops: one phase for each group, with its stages inside the loops over its rows.

pub(crate) mod build;
mod fold;
mod halves;
mod interior;
mod interleave;
mod layout;
mod nest;
mod prefetch;
mod shares;
mod span;
mod strands;
mod tile;
mod transpose;

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::{ArrayId, Read};
use rhocast_algebra::index::by_position;
use rhocast_algebra::{Index, Var};
use rhocast_onf::{Access, BufferId, Onf};

use crate::fuse::{self, Group, Share, Splitting};
use crate::graph::{Graph, Node};
use crate::pins;
use crate::plan::{Job, NONTEMPORAL, Note, Plan, Step};
use crate::reason::Reasons;
use crate::target::{Target, ceil_div, is_heavy};
use build::{Builder, at, part};
pub(crate) use halves::read_halves_of_bytes;
use layout::Layout;
use nest::Nest;
use span::{Span, Spans};

/// Where a temporary lives: its buffer, and the offset in terms of its node's axes.
#[derive(Clone)]
struct Storage {
    buffer: BufferId,
    axes: Vec<Var>,
    offset: Index,
    /// The axis whose rows are padded to whole vectors.
    padded: Option<Var>,
}

struct Lowering<'a> {
    graph: &'a Graph,
    consumers: Vec<Vec<usize>>,
    builder: Builder<'a>,
    storage: BTreeMap<ArrayId, Storage>,
}

/// A stage that is ready to be built.
struct Planned {
    nest: Nest,
    plan: Plan,
    notes: Vec<Note>,
}

/// The ONF of the groups.
pub(crate) fn kernel<'a>(
    graph: &'a Graph,
    groups: &[Group],
    target: &'a Target<'a>,
    reasons: &mut Reasons,
) -> Onf {
    let builder = Builder::new(graph, target);
    let mut lowering =
        Lowering { graph, consumers: graph.consumers(), builder, storage: BTreeMap::new() };
    for group in groups {
        let share = lowering.share(group, reasons);
        lowering.phase(group, &share, reasons);
    }
    lowering.builder.finish(graph)
}

impl Lowering<'_> {
    /// The blocks of a group's rows and who takes them. Both depend on the stages' tiles, so those
    /// are planned once here for provisional blocks.
    fn share(&mut self, group: &Group, reasons: &mut Reasons) -> Share {
        let (graph, target) = (self.graph, self.builder.target);
        if let Some(followers) = &group.followers {
            let mut rows = group.extents(graph);
            let chunks = ceil_div(rows[followers.class], followers.chunk);
            rows[followers.class] = followers.rows;
            let workers = fuse::workers_for(graph, group, target).min(chunks);
            let share = Share { workers, rows, cut: vec![followers.class], cyclic: None };
            shares::explain(graph, group, &share, target, reasons);
            return share;
        }
        let fused = group.nodes.len() > 1;
        let mut rows =
            if fused { fuse::block_rows(graph, group, target) } else { group.extents(graph) };
        if let Some(pin) = target.pins.rows.filter(|_| fused && !rows.is_empty()) {
            let extents = group.extents(graph);
            let class = (0..rows.len())
                .rfind(|c| rows[*c] < extents[*c] && rows[*c] > 1)
                .unwrap_or(rows.len() - 1);
            rows[class] = pin.min(extents[class]);
            let (rule, decision, because) = pins::note(format!("rows={pin}"));
            reasons.add(&graph.name_of(&graph.nodes[group.nodes[0]]), rule, decision, because);
        }
        let workers = fuse::workers_for(graph, group, target);
        if !fused && workers == 1 {
            return Share { workers, rows, cut: Vec::new(), cyclic: None };
        }
        let blocks: Vec<Span> = rows.iter().map(|rows| Span::fixed(0.into(), *rows)).collect();
        let known = self.builder.buffers.len();
        let planned = self.plan_stages(group, &blocks);
        self.builder.buffers.truncate(known);

        let tile =
            |axis: Var| planned.iter().map(|stage| stage.plan.tile.count(axis)).max().unwrap_or(1);
        let granules = fuse::fit_rows_to_tiles(graph, group, &mut rows, tile);
        let splitting = |(class, granule): (&Vec<Var>, i64)| {
            let lacks = |(stage, axis): (&Planned, &Var)| {
                let job = &stage.nest.job;
                let tiled = job.fold.is_some() && !stage.plan.tile.counts.is_empty();
                tiled
                    && job.inner().reads().iter().any(|read| {
                        !read.offset.uses(*axis) && job.axes.iter().any(|a| read.offset.uses(*a))
                    })
            };
            Splitting { granule, shares_operand: planned.iter().zip(class).any(lacks) }
        };
        let splitting: Vec<Splitting> = group.carried.iter().zip(granules).map(splitting).collect();
        let share = fuse::share(graph, group, &rows, &splitting, workers);
        shares::explain(graph, group, &share, target, reasons);
        share
    }

    fn phase(&mut self, group: &Group, share: &Share, reasons: &mut Reasons) {
        let loops = shares::Loops::new(&mut self.builder, (self.graph, group), share);
        let mut body = Vec::new();
        let mut stages = self.plan_stages(group, &loops.blocks);
        if let Some(followers) = &group.followers {
            let rows = &loops.blocks[followers.class];
            stages.extend(
                followers
                    .nodes
                    .iter()
                    .map(|at| self.plan_follower(group, *at, rows, followers.chunk)),
            );
        }
        stages.iter_mut().for_each(|stage| stage.nest.enclosing = loops.counters());
        if stages.len() > 1 {
            self.place_prefetches(&mut stages);
        }
        for (stage, at) in stages.into_iter().zip(group.members()) {
            let name = self.graph.name_of(&self.graph.nodes[at]);
            for (rule, decision, because) in stage.notes {
                reasons.add(&name, rule, decision, because);
            }
            let built = stage.nest.build(&mut self.builder, &stage.plan);
            prefetch::explain(&name, &built, &self.builder, reasons);
            body.extend(part(name, built));
        }
        loops.finish(&mut self.builder, body);
    }

    /// Lets the stage with the most arithmetic prefetch the next rows of the caller's arrays.
    fn place_prefetches(&self, stages: &mut [Planned]) {
        let (builder, mut wanted) = (&self.builder, Vec::<(Access, Spans)>::new());
        // Non-temporal stores overlap with nothing, which costs more than it saves here.
        if stages
            .iter()
            .any(|stage| is_heavy(stage.nest.job.inner()) && stage.nest.job.axes.len() > 1)
        {
            for Planned { nest, plan, notes } in stages.iter_mut().filter(|it| it.plan.nontemporal)
            {
                plan.nontemporal = false;
                notes.retain(|(rule, ..)| *rule != NONTEMPORAL);
                // Its tile was lengthened for them.
                if let Some(lane) = plan.tile.lane.filter(|_| nest.job.fold.is_none()) {
                    plan.tile = nest.planner(builder).tile_along(lane, &mut Vec::new()).0;
                }
            }
        }
        for Planned { nest, plan, .. } in &*stages {
            let planner = nest.planner(builder);
            let results = Some(&nest.job.out).filter(|_| !plan.nontemporal);
            let mut reads = nest.job.reads();
            reads.sort_by_key(|read| std::cmp::Reverse(planner.touched(read)));
            let mut seen = BTreeSet::new();
            for access in
                reads.into_iter().chain(results).filter(|access| seen.insert(access.buffer))
            {
                let known = wanted.iter().any(|(other, _)| other.buffer == access.buffer);
                // Rows that are new in each block are worth more of L2 than those that blocks share.
                let new = nest.enclosing.last().is_some_and(|counter| {
                    nest.spans
                        .iter()
                        .any(|(axis, span)| access.offset.uses(*axis) && span.start.uses(*counter))
                });
                let most = builder.target.l2 / if new { 1 } else { 8 };
                if !known && planner.exceeds_l2(access) && planner.touched(access) <= most {
                    wanted.push((access.clone(), nest.spans.clone()));
                }
            }
        }
        let work = |stage: &&mut Planned| stage.nest.planner(builder).operations();
        if let Some(Planned { nest, plan, .. }) = stages.iter_mut().max_by_key(work) {
            let prefetched =
                |access: &Access| wanted.iter().any(|(other, _)| other.buffer == access.buffer);
            plan.prefetches.retain(|(_, access)| !prefetched(access));
            plan.steps.retain(|step| !matches!(step, Step::Prefetch(access) if prefetched(access)));
            wanted.iter().for_each(|(access, spans)| nest.prefetch_next(access, spans, builder));
        }
        let mut prefetched: Vec<BufferId> =
            wanted.iter().map(|(access, _)| access.buffer).collect();
        for Planned { plan, .. } in stages {
            plan.streams.retain(|read| !prefetched.contains(&read.buffer));
            prefetched.extend(plan.streams.iter().map(|read| read.buffer));
        }
    }

    /// Plans each stage for one block of the carried axes, and gives the temporaries their storage.
    fn plan_stages(&mut self, group: &Group, blocks: &[Span]) -> Vec<Planned> {
        group
            .nodes
            .iter()
            .map(|at| self.plan_stage(group, *at, self.spans(group, *at, blocks)))
            .collect()
    }

    /// The spans of a stage's axes.
    fn spans(&self, group: &Group, at: usize, blocks: &[Span]) -> Spans {
        let (node, vars) = (&self.graph.nodes[at], &self.builder.vars);
        let free = node.axes.iter().map(|axis| {
            let span = group
                .class_of(*axis)
                .map_or_else(|| Span::of_axis(*axis, self.graph), |class| blocks[class].clone());
            let window = group
                .windows
                .get(axis)
                .map(|window| span.window(*window, vars.extent(*axis), vars));
            (*axis, window.unwrap_or(span))
        });
        node.fold_axes()
            .into_iter()
            .map(|axis| (axis, Span::whole(axis, vars)))
            .chain(free)
            .collect()
    }

    fn plan_stage(&mut self, group: &Group, at: usize, spans: Spans) -> Planned {
        let node = &self.graph.nodes[at];
        let mut notes = Vec::new();
        let mut lane = None;
        if self.graph.is_temporary(node.out.array) {
            let stranded = self.readers_lanes(at);
            if let Some(storage) = self
                .reusable_storage(group, at)
                .filter(|storage| stranded.is_none_or(|axis| storage.padded == Some(axis)))
            {
                notes.push((
                    "in place",
                    format!("it overwrites {}", self.builder.buffer(storage.buffer).name),
                    "nothing reads that later".into(),
                ));
                self.storage.insert(node.out.array, storage);
            } else {
                self.allocate(group, at, &spans, stranded);
                if stranded.is_none() && node.stranded_axis().is_none() {
                    let nest = self.nest(node, spans.clone());
                    lane = nest.planner(&self.builder).tile(true, &mut notes).lane;
                    self.builder.buffers.pop();
                    self.allocate(group, at, &spans, lane);
                }
            }
        }
        let nest = self.nest(node, spans);
        let planner = nest.planner(&self.builder);
        let tile = match lane {
            Some(lane) => planner.tile_along(lane, &mut Vec::new()).0,
            None => planner.tile(false, &mut notes),
        };
        let plan = planner.plan(tile, &mut notes);
        Planned { nest, plan, notes }
    }

    /// Plans the terms that a fold of chunks takes from one block of `rows`.
    fn plan_follower(&mut self, group: &Group, at: usize, rows: &Span, chunk: i64) -> Planned {
        let (node, mut notes) = (&self.graph.nodes[at], Vec::new());
        let (number, term) = fuse::chunk_axes(node).expect("a follower is a fold of chunks");
        let mut spans = self.spans(group, at, &[]);
        let [before, within] = [rows.start.div_floor(chunk), rows.start.modulo(chunk)]
            .map(|it| it.simplify(&self.builder.vars));
        spans.insert(number, Span::fixed(before, 1));
        spans.insert(term, Span { start: within.clone(), ..rows.clone() });
        self.allocate(group, at, &spans, None);
        let mut nest = self.nest(node, spans);
        nest.ends.first.push(-within);
        let planner = nest.planner(&self.builder);
        let tile = planner.tile_along(node.axes[node.axes.len() - 1], &mut notes).0;
        let plan = planner.plan(tile, &mut notes);
        Planned { nest, plan, notes }
    }

    fn nest(&self, node: &Node, spans: Spans) -> Nest {
        let job: Job = node.map_reads(&|read| self.access(read));
        let padded = self.storage.get(&node.out.array).and_then(|storage| storage.padded);
        Nest { region: self.graph.region_of(node).to_vec(), ..Nest::new(job, spans, padded) }
    }

    fn access(&self, read: &Read) -> Access {
        let Some(storage) = self.storage.get(&read.array) else {
            return at(BufferId(read.array.0), &read.subscripts[0]);
        };
        let subscript = by_position(&storage.axes, &read.subscripts);
        at(storage.buffer, storage.offset.substitute(&subscript).simplify(&self.builder.vars))
    }

    /// Gives the temporary of a node a buffer, with `innermost` as its contiguous axis.
    fn allocate(&mut self, group: &Group, at: usize, spans: &Spans, innermost: Option<Var>) {
        let (node, target) = (&self.graph.nodes[at], self.builder.target);
        let (name, dtype) = (self.graph.name_of(node), self.graph.array(node.out.array).dtype);
        let mut order = node.axes.clone();
        order.sort_by_key(|axis| Some(*axis) == innermost);
        let (buffer, layout, padded) = if group.private.contains(&at) {
            let layout = Layout::dense(&order, spans, true, target);
            (self.builder.private(name, dtype, layout.len), layout, order.last().copied())
        } else {
            let whole =
                order.iter().map(|axis| (*axis, Span::whole(*axis, &self.graph.vars))).collect();
            let layout = Layout::dense(&order, &whole, false, target);
            (self.builder.shared(name, dtype, layout.len), layout, None)
        };
        self.storage.insert(
            node.out.array,
            Storage { buffer, axes: node.axes.clone(), offset: layout.offset, padded },
        );
    }

    /// The axis of a temporary that a reader's lanes must follow: its strands' or its only free one.
    fn readers_lanes(&self, at: usize) -> Option<Var> {
        let node = &self.graph.nodes[at];
        self.consumers[at].iter().map(|to| &self.graph.nodes[*to]).find_map(|reader| {
            let only = (reader.fold.is_some() && reader.axes.len() == 1).then(|| reader.axes[0]);
            let lane = reader.stranded_axis().or(only)?;
            let reads =
                reader.inner().reads().into_iter().filter(|read| read.array == node.out.array);
            let mut dimensions = reads.flat_map(|read| read.subscripts.iter().zip(&node.axes));
            dimensions
                .find(|(subscript, _)| subscript.stride(lane).is_some_and(|k| k.abs() == 1))
                .map(|(_, axis)| *axis)
        })
    }

    /// The storage of a private temporary that this pointwise stage reads last, and can overwrite.
    fn reusable_storage(&self, group: &Group, at: usize) -> Option<Storage> {
        let (graph, node) = (self.graph, &self.graph.nodes[at]);
        (node.fold.is_none() && group.private.contains(&at)).then_some(())?;
        let from = group.private.iter().find(|from| {
            let source = &graph.nodes[**from];

            let mut reads = node.reads().into_iter().filter(|read| read.array == source.out.array);
            self.consumers[**from].last() == Some(&at)
                && graph.array(source.out.array).dtype == graph.array(node.out.array).dtype
                && graph.vars.extents(&source.axes) == graph.vars.extents(&node.axes)
                && reads.all(|read| read.subscripts == node.out.subscripts)
        })?;
        let storage = &self.storage[&graph.nodes[*from].out.array];
        let own =
            |var: Var| storage.axes.iter().position(|axis| *axis == var).map(|d| node.axes[d]);
        let offset = storage.offset.substitute(&|var| own(var).map(Index::from));
        Some(Storage {
            buffer: storage.buffer,
            axes: node.axes.clone(),
            offset,
            padded: storage.padded.and_then(own),
        })
    }
}
