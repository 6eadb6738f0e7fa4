//! Statements over a thread's vector: neighbouring elements, which it loads and stores at once.
//! The counter that runs along them is the *lane*.

use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::{Access, Stmt};

use super::build::{Builder, power_below, read, store};
use crate::plan::certain_reads;

impl Builder<'_> {
    /// The widest vector along `axis`, from `start` on, that every access to the device's memory can
    /// take whole, and within which no condition changes.
    pub fn widest(
        &mut self,
        (axis, start): (Var, &Index),
        exprs: &[&Expr<Access>],
        valid: &[Index],
    ) -> i64 {
        let reads = exprs.iter().flat_map(|expr| expr.reads());
        let moving = reads.filter(|from| self.is_global(from) && from.offset.uses(axis));
        let most = moving.map(|from| self.vector_of(from)).max().filter(|_| self.freedom.derived);
        let mut width = most.unwrap_or(1);
        while width > 1 {
            let (vector, lane) =
                (self.counter("vector", self.extent(axis)), self.counter("lane", width));
            let at = start.clone() + Index::from(vector) * width + lane;
            let steady = |all: &[Index]| {
                let mut moved = all.iter().map(|condition| condition.with(axis, &at));
                moved.all(|c| !c.div_floor(width).simplify(&self.vars).uses(lane))
            };
            let breaks = |node: &Expr<Access>| match node {
                Expr::Guard(all, _) => !node.reads().is_empty() && !steady(all),
                Expr::Read(from) if self.is_global(from) && from.offset.uses(axis) => {
                    self.at_once(&self.moved(from, axis, &at), lane)
                        < width.min(self.vector_of(from))
                }
                _ => false,
            };
            if steady(valid) && !exprs.iter().any(|expr| expr.any(&breaks)) {
                break;
            }
            width /= 2;
        }
        width
    }

    /// The same for expressions that are evaluated along the whole of `axis`.
    pub fn widest_for(&mut self, axis: Var, exprs: &[&Expr<Access>], valid: &[Index]) -> i64 {
        let end = -Index::from(axis) + self.vars[axis].max;
        self.widest((axis, &0.into()), exprs, &[valid, &[end]].concat())
    }

    /// The conditions that are the same for a whole vector, without its lane, and then the others.
    pub fn by_lane(&self, all: &[Index], lane: Var) -> (Vec<Index>, Vec<Index>) {
        let whole = |condition: &Index| match condition.uses(lane) {
            true => Some(condition.div_floor(self.extent(lane)).simplify(&self.vars))
                .filter(|q| !q.uses(lane)),
            false => Some(condition.clone()),
        };
        let open = self.undecided(all).unwrap_or_else(|| vec![(-1).into()]);
        (
            open.iter().filter_map(whole).collect(),
            open.iter().filter(|c| whole(c).is_none()).cloned().collect(),
        )
    }

    /// The elements that one instruction can take of a vector in memory.
    pub fn at_once(&self, memory: &Access, lane: Var) -> i64 {
        if memory.offset.stride(lane) != Some(1) || self.is_register(memory) {
            return 1;
        }
        let (first, lanes) = (self.moved(memory, lane, 0).offset, self.extent(lane));
        let mut count = power_below(lanes.min(self.vector_of(memory)));
        while lanes % count != 0 || first.modulo(count) != 0.into() {
            count /= 2;
        }
        count
    }

    /// Copies a vector between memory and registers, in as few accesses as its place allows.
    pub fn transfer(&self, to: &Access, from: &Access, lane: Var) -> Vec<Stmt> {
        let (memory, registers) = if self.is_register(to) { (from, to) } else { (to, from) };
        let count = self.at_once(memory, lane);
        if count == 1 || registers.offset.stride(lane) != Some(1) {
            return self.unrolled(&[lane], store(to, read(from)));
        }
        let streamed = self.streamed.contains(&memory.buffer);
        let part = |first: i64| {
            let [to, from] = [to, from].map(|access| self.moved(access, lane, first));
            Stmt::Move { to, from, count, streamed }
        };
        (0..self.extent(lane)).step_by(count as usize).map(part).collect()
    }

    /// Loads what `expr` reads for all values of the counters `pack` and of the lane, where `valid`
    /// holds, and gives the expression over those registers. With no condition only whole vectors
    /// are loaded, since a compiler moves single loads forward by itself.
    pub fn gather(
        &mut self,
        expr: &Expr<Access>,
        (pack, lane): (&[Var], Var),
        valid: &[Index],
    ) -> (Vec<Stmt>, Expr<Access>) {
        let (mut body, mut loaded) = (Vec::new(), Vec::new());
        for from in certain_reads(expr) {
            if self.is_register(from) || (valid.is_empty() && self.at_once(from, lane) == 1) {
                continue;
            }
            let uses = |var: &Var| valid.iter().chain([&from.offset]).any(|index| index.uses(*var));
            let outer: Vec<Var> = pack.iter().copied().filter(uses).collect();
            let along: Vec<Var> = Some(lane).filter(uses).into_iter().collect();
            let name = format!("{}_in", self.buffer(from.buffer).name);
            let to = self.registers(name, &[&outer[..], &along[..]].concat());
            let load = if along.is_empty() {
                store(&to, read(from))
            } else {
                self.transfer(&to, from, lane)
            };
            body.push(Stmt::Alloc(to.buffer));
            body.extend(self.unrolled(&outer, self.when(valid, load)));
            loaded.push((from, to));
        }
        let register = |from: &Access| loaded.iter().find(|(known, _)| *known == from);
        (body, expr.map_reads(&mut |from| read(register(from).map_or(from, |(_, to)| to))))
    }

    /// Stores a vector of values, as far as `valid` holds.
    pub fn assign(
        &mut self,
        to: &Access,
        value: &Expr<Access>,
        lane: Var,
        valid: &[Index],
    ) -> Vec<Stmt> {
        let (whole, each) = self.by_lane(valid, lane);
        let body = match each.is_empty() {
            true => self.fill(to, value, lane),
            false => self.unrolled(&[lane], self.when(&each, store(to, value.clone()))),
        };
        self.when(&whole, body)
    }

    /// Stores a whole vector of values.
    pub fn fill(&mut self, to: &Access, value: &Expr<Access>, lane: Var) -> Vec<Stmt> {
        let is_vector = |from: &&Access| self.at_once(from, lane) > 1;
        match value {
            Expr::Read(from) if self.is_register(to) != self.is_register(from) => {
                return self.transfer(to, from, lane);
            }
            Expr::Guard(all, branches) if value.reads().iter().any(is_vector) => {
                if let (whole, each) = self.by_lane(all, lane)
                    && each.is_empty()
                {
                    let [then, otherwise] = branches.each_ref().map(|x| self.fill(to, x, lane));
                    return self.choose(&whole, then, otherwise);
                }
            }
            _ => {}
        }
        let (mut body, value) = self.gather(value, (&[], lane), &[]);
        if self.at_once(to, lane) == 1 {
            body.extend(self.unrolled(&[lane], store(to, value)));
            return body;
        }
        let results = match value {
            Expr::Read(from) if self.is_register(&from) => from,
            _ => {
                let results =
                    self.registers(format!("{}_out", self.buffer(to.buffer).name), &[lane]);
                body.push(Stmt::Alloc(results.buffer));
                body.extend(self.unrolled(&[lane], store(&results, value)));
                results
            }
        };
        body.extend(self.transfer(to, &results, lane));
        body
    }
}
