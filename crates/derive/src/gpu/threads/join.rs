//! Joins along a lane: within a thread's registers, and between threads.

use rhocast_algebra::expr::Binary;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::matrix::ROW_LANES;
use rhocast_onf::grid::{Access, Stmt};
use rhocast_onf::tiled::{Layout, lanes};

use super::{Lowering, store};
use crate::gpu::tables::{Control, read};

fn update(to: &Access, op: Binary, by: &Access) -> Vec<Stmt> {
    store(to, Expr::binary(op, read(by), read(to)))
}

/// The powers of two below `count`, from the greatest.
fn halves(count: i64) -> impl Iterator<Item = i64> {
    (0..count.ilog2()).rev().map(|bit| 1 << bit)
}

impl Lowering<'_> {
    pub(super) fn join(
        &mut self,
        to: &Access,
        from: &Access,
        op: Binary,
        through: Option<&Access>,
    ) -> Vec<Stmt> {
        let (kept, all) = (self.counters(&lanes(to)), self.counters(&lanes(from)));
        let last = self.lane(lanes(from)[lanes(to).len()]).clone();
        let (result, part, strand) = (self.access(to), self.access(from), last.counters[1]);
        if let Some(Layout::Matrix(_)) = self.tile.layout {
            let mut body = self.unrolled(&all, update(&result, op, &part));
            match op {
                Binary::Max | Binary::Min => body.extend(self.across_row(to, op)),
                _ => self.tile.partial.push((to.clone(), op)),
            }
            return body;
        }
        let across = match through {
            Some(shared) => self.through_shared(shared, (&part, op), &all, last.threads),
            None => self.by_shuffles(&part, op, &all, last.threads),
        };
        let first = store(&result, read(&self.moved(&part, strand, 0)));
        [across, self.halve(op, &part, &kept, strand), self.unrolled(&kept, first)].concat()
    }

    /// Joins a tile of a matrix unit's rows among the threads that share each row.
    pub(super) fn across_row(&mut self, tile: &Access, op: Binary) -> Vec<Stmt> {
        self.by_shuffles(&self.access(tile), op, &self.counters(&lanes(tile)), ROW_LANES)
    }

    /// Joins the registers of so many neighbouring threads by halving. The first has the result.
    fn by_shuffles(
        &mut self,
        part: &Access,
        op: Binary,
        counters: &[Var],
        threads: i64,
    ) -> Vec<Stmt> {
        let dtype = self.buffer(part).dtype;
        let other = self.registers("other", dtype, &[]);
        let step = |mask| {
            let shuffle = Stmt::Shuffle { to: other.clone(), from: part.clone(), mask };
            self.unrolled(counters, [vec![shuffle], update(part, op, &other)].concat())
        };
        let register = (threads > 1).then_some(Stmt::Alloc(other.buffer));
        register.into_iter().chain(halves(threads).flat_map(step)).collect()
    }

    /// The same, where threads have no shuffles.
    fn through_shared(
        &mut self,
        shared: &Access,
        (part, op): (&Access, Binary),
        counters: &[Var],
        size: i64,
    ) -> Vec<Stmt> {
        let (thread, threads, dtype) = (self.thread.clone(), self.threads, self.buffer(part).dtype);
        let member = self.counter("member", size);
        let of =
            |thread: Index| Access { offset: part.offset.clone() * threads + thread, ..*shared };
        let members = self.registers("members", dtype, &[member]);
        let theirs = of((thread.div_floor(size) * size + member).simplify(&self.vars));
        let join = [
            vec![Stmt::Alloc(members.buffer)],
            self.transfer(&members, &theirs, member),
            self.halve(op, &members, &[], member),
            store(part, read(&self.moved(&members, member, 0))),
        ];
        let share = self.unrolled(counters, store(&of(thread.clone()), read(part)));
        let join = self.when(&[-thread.modulo(size)], self.unrolled(counters, join.concat()));
        [share, vec![Stmt::Barrier], join, vec![Stmt::Barrier]].concat()
    }

    /// Joins the registers along `strand` by halving, into the first.
    fn halve(&mut self, op: Binary, sums: &Access, pack: &[Var], strand: Var) -> Vec<Stmt> {
        let mut body = Vec::new();
        for half in halves(self.extent(strand)) {
            let low = self.counter("strand", half);
            let [own, other] =
                [0, half].map(|shift| self.moved(sums, strand, Index::from(low) + shift));
            body.extend(self.unrolled(&[pack, &[low]].concat(), update(&own, op, &other)));
        }
        body
    }
}
