//! The loops over a group's blocks of rows, bounded by each worker's share.

use rhocast_algebra::{Index, Var};
use rhocast_onf::Stmt;

use super::build::{Builder, share_of};
use super::span::{Span, required};
use crate::fuse::{self, Group, Share};
use crate::graph::Graph;
use crate::reason::Reasons;
use crate::target::{Target, ceil_div};

/// With this many blocks for each worker, counting through further axes evens out nothing more.
const ENOUGH_BLOCKS: i64 = 64;

pub(super) struct Loops {
    worker: Var,
    workers: i64,
    /// Counter, start and stop, outermost first.
    loops: Vec<(Var, Index, Index)>,
    /// The current block of each carried axis.
    pub blocks: Vec<Span>,
}

impl Loops {
    pub fn new(builder: &mut Builder, (graph, group): (&Graph, &Group), share: &Share) -> Loops {
        let workers = share.workers;
        let worker = builder.vars.add("worker", 0, workers - 1);
        let axis = |class: usize| group.carried[class][group.nodes.len() - 1];
        let mut blocks: Vec<Span> =
            (0..group.carried.len()).map(|c| Span::of_axis(axis(c), graph)).collect();
        let counts: Vec<i64> =
            blocks.iter().zip(&share.rows).map(|(span, rows)| span.most_pieces(*rows)).collect();

        let (mut cut, mut total) = (Vec::new(), 1i64);
        for &class in share.cut.iter().filter(|class| counts[**class] > 1) {
            if total % workers != 0 && total < ENOUGH_BLOCKS * workers {
                cut.push(class);
                total = total.saturating_mul(counts[class]);
            }
        }
        // A follower's chunk is one chain, so it stays with one worker.
        let unit =
            group.followers.as_ref().filter(|_| total > 1).map_or(1, |it| it.chunk / it.rows);
        let (low, high) = share_of(worker, workers, ceil_div(total, unit));
        let (low, high) = (low * unit, high * unit);
        let rest = (0..counts.len()).filter(|class| counts[*class] > 1 && !cut.contains(class));

        let mut loops = Vec::new();
        let (mut done, mut inside) = (Index::from(0), total);
        for class in cut.iter().copied().chain(rest) {
            let count = counts[class];
            let cyclic = share.cyclic == Some(class);
            let var = builder.counter(
                axis(class),
                "_rows",
                if cyclic { ceil_div(count, workers) } else { count },
            );
            let mut number = Index::from(var);
            if cyclic {
                number = number * workers + worker;
                loops.push((var, 0.into(), (Index::from(count) - worker).div_ceil(workers)));
            } else if cut.contains(&class) {
                (done, inside) = (done * count, inside / count);
                let (start, stop) = (low.div_floor(inside) - &done, high.div_ceil(inside) - &done);
                loops.push((var, start.greater(0), stop.lesser(count)));
                done = done + var;
            } else {
                loops.push((var, 0.into(), count.into()));
            }
            if let Some((_, start, stop)) =
                loops.last_mut().filter(|_| !cyclic && group.followers.is_none())
            {
                let (low, high) = needed_blocks((graph, group), class, share.rows[class]);
                (*start, *stop) = (start.clone().greater(low), stop.clone().lesser(high));
            }
            blocks[class] = blocks[class].piece(&number, share.rows[class], &builder.vars);
        }
        Loops { worker, workers, loops, blocks }
    }

    pub fn counters(&self) -> Vec<Var> {
        self.loops.iter().map(|(var, ..)| *var).collect()
    }

    pub fn finish(self, builder: &mut Builder, body: Vec<Stmt>) {
        let body = self
            .loops
            .iter()
            .rev()
            .fold(body, |body, (var, start, stop)| builder.serial(*var, start, stop, body));
        builder.add_phase(self.worker, self.workers, body);
    }
}

/// The half-open range of the blocks of a carried axis in which some stage is needed.
fn needed_blocks((graph, group): (&Graph, &Group), class: usize, rows: i64) -> (Index, Index) {
    let of_stage = |(at, axis): (&usize, &Var)| {
        let node = &graph.nodes[*at];
        let spans = node.axes.iter().map(|axis| (*axis, Span::whole(*axis, &graph.vars))).collect();
        required(*axis, graph.region_of(node), (&node.axes, &spans), &graph.vars).pieces(rows)
    };
    // What a private temporary computes, another stage of the group reads in the same block.
    let stages =
        group.nodes.iter().zip(&group.carried[class]).filter(|(at, _)| !group.private.contains(at));
    let hull = stages.map(of_stage).reduce(|(a, b), (c, d)| {
        (a.lesser(c).simplify(&graph.vars), b.greater(d).simplify(&graph.vars))
    });
    hull.expect("the last stage is not private")
}

/// Records the rows of a fused group, and the number of workers.
pub(super) fn explain(
    graph: &Graph,
    group: &Group,
    share: &Share,
    target: &Target,
    reasons: &mut Reasons,
) {
    let subject = graph.names_of(&group.nodes);
    let axis = |class: usize| &graph.vars[group.carried[class][group.nodes.len() - 1]].name;
    let rows: Vec<String> =
        share.rows.iter().enumerate().map(|(c, rows)| format!("{rows} of {}", axis(c))).collect();
    if let Some(followers) = &group.followers {
        let decision =
            format!("it takes its terms {} at a time, right after {subject}", followers.rows);
        let because = format!(
            "they read the same rows, and so many take 1/4 of cache.L2.size, {}",
            target.show(target.l2)
        );
        reasons.add(&graph.names_of(&followers.nodes), "one pass", decision, because);
    } else if group.nodes.len() > 1 {
        let gain = match group.private.is_empty() {
            true => "so that an input is fetched once".into(),
            false => format!("keeping only that much of {}", graph.names_of(&group.private)),
        };
        let decision = format!("{} at a time, {gain}", rows.join(" × "));
        let because = format!(
            "every stage carries these axes; the rows fill half of cache.L1.size, {}, or of cache.L2.size, {}, \
             or are the fewest that share an operand well",
            target.show(target.l1),
            target.show(target.l2),
        );
        reasons.add(&subject, "row fusion", decision, because);
    }
    if share.workers > 1 {
        let how = share.cyclic.map_or("in equal contiguous ranges".into(), |c| {
            format!("cyclically, since the work changes along {}", axis(c))
        });
        let decision =
            format!("{} workers take blocks of {} {how}", share.workers, rows.join(" × "));
        let because = format!(
            "{} threads are available, the work is about {:.1e} cycles, and a worker needs one for every 4 bytes of cache.L1.size",
            target.threads,
            fuse::cycles(graph, group, target),
        );
        reasons.add(&subject, "workers", decision, because);
    }
}
