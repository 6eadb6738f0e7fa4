//! The reuse distances of each buffer, and the traffic that capacities alone would give.

use rhocast_algebra::Expr;
use rhocast_machine::Machine;
use rhocast_onf::{Access, BufferId, Onf, Stmt};

use crate::nest::Nest;
use crate::rates::Rates;
use crate::sample::Budget;
use crate::traffic::{Kind, Reused};
use crate::walk::walk;

/// Reuse that comes to more than this many times a buffer's lines is more than a second look.
const REPEATED: f64 = 1.5;
/// Reuse of less than this fraction of them happens only at the edges of blocks.
const EDGES: f64 = 0.4;

/// How one worker comes back to a buffer. Distances are in distinct lines touched, with its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Reuse {
    /// The buffer.
    pub buffer: BufferId,
    /// From one use of an element to its next in the call, if any: the longest that recurs.
    pub temporal: Option<f64>,
    /// From an element to its neighbour in the line, unless one step uses both.
    pub spatial: Option<f64>,
    /// The bytes that a cold call brings into each cache, were there no conflicts.
    pub bytes: Vec<f64>,
}

pub(crate) fn of(onf: &Onf, machine: &Machine, values: &[i64]) -> Vec<Reuse> {
    let mut onf = onf.clone();
    let scalars: Vec<bool> = onf.buffers.iter().map(|buffer| buffer.len == 1).collect();
    onf.phases.iter_mut().for_each(|phase| put_sums_in_place(&mut phase.body, &scalars));
    let rates = Rates::new(machine, onf.compute);
    let nest = Nest::of_accesses(&onf, &rates.core);
    let log =
        walk((&onf, &nest, &rates), values, Budget::of(&nest, 1), crate::Call::default(), |_| {
            Some(0)
        })
        .reused;
    let mut by_buffer: Vec<Vec<Reused>> = vec![Vec::new(); onf.buffers.len()];
    for reused in log {
        by_buffer[nest.references[reused.reference].buffer.0 as usize].push(reused);
    }
    let reuse = |buffer: BufferId| {
        let own = || by_buffer[buffer.0 as usize].iter();
        let of_kind = |kind| own().filter(move |reused| reused.kind == kind);
        let first: f64 = of_kind(Kind::First).map(|reused| reused.lines).sum();
        let distance = |kind| {
            let longest = |a: &&Reused, b: &&Reused| a.distance.total_cmp(&b.distance);
            let most = of_kind(kind).map(|reused| reused.lines).fold(0.0, f64::max);
            let counts =
                |reused: &&Reused| reused.lines >= most.clamp(EDGES * first, REPEATED * first);
            of_kind(kind).filter(counts).max_by(longest).map(|reused| reused.distance)
        };
        let bytes = |cache: &rhocast_machine::Cache| {
            let misses = own().filter(|reused| reused.distance > (cache.size / cache.line) as f64);
            misses.map(|reused| reused.lines).sum::<f64>() * rates.core.line as f64
        };
        (first > 0.0).then(|| Reuse {
            buffer,
            temporal: distance(Kind::Temporal),
            spatial: distance(Kind::Spatial),
            bytes: rates.shape.caches.iter().map(bytes).collect(),
        })
    };
    (0..onf.buffers.len() as u32).map(BufferId).filter_map(reuse).collect()
}

/// A lone accumulator stands for the element that it is stored to, and so counts as its line.
fn put_sums_in_place(statements: &mut [Stmt], scalars: &[bool]) {
    Stmt::visit_mut(statements, &mut |statement| {
        if let Stmt::Alloc { buffer, body } = statement
            && scalars[buffer.0 as usize]
            && let Some(Stmt::Store { to, .. }) = body.last()
        {
            let (register, place) = (*buffer, to.clone());
            replace(body, register, &place);
        }
    });
}

fn replace(statements: &mut [Stmt], register: BufferId, place: &Access) {
    let moved = |access: &Access| if access.buffer == register { place } else { access }.clone();
    Stmt::visit_mut(statements, &mut |statement| {
        if let Stmt::Store { to, value, .. } = statement {
            (*to, *value) = (moved(to), value.map_reads(&mut |read| Expr::Read(moved(read))));
        }
    });
}
