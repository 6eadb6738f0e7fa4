//! Statements over a thread's vector: neighbouring elements, which it loads and stores at once.

use rhocast_algebra::index::Side;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::{Access, Stmt};
use rhocast_onf::tiled::Layout;

use super::{Lowering, store};
use crate::gpu::tables::{Control, Tables, read};
use crate::gpu::work::over;
use crate::plan::certain_reads;

impl Lowering<'_> {
    /// Copies a vector between memory and registers, in as few accesses as its place allows.
    pub(super) fn transfer(&self, to: &Access, from: &Access, lane: Var) -> Vec<Stmt> {
        let (memory, registers) = if self.is_register(to) { (from, to) } else { (to, from) };
        let count = self.at_once(memory, lane);
        if count == 1 || registers.offset.stride(lane) != Some(1) {
            return self.unrolled(&[lane], store(to, read(from)));
        }
        let part = |first: i64| {
            let [to, from] = [to, from].map(|access| self.moved(access, lane, first));
            Stmt::Move { to, from, count }
        };
        (0..self.extent(lane)).step_by(count as usize).map(part).collect()
    }

    /// Loads what some expressions read of the memory that is `wanted`, for all values of the counters `pack` and
    /// of the lane, and lets them read those registers. Only whole vectors are loaded, since a compiler moves
    /// single loads forward by itself, unless there are conditions for a load to be `valid`.
    pub(super) fn gather(
        &mut self,
        exprs: &mut [Expr<Access>],
        (pack, lane): (&[Var], Var),
        valid: Option<&[Index]>,
        wanted: impl Fn(&Tables, &Access) -> bool,
    ) -> Vec<Stmt> {
        let (mut body, mut loaded) = (Vec::new(), Vec::<(Access, Access)>::new());
        for element in exprs.iter().flat_map(certain_reads) {
            let (from, along) = self.without_repeats(element, lane);
            let is_new =
                !self.is_register(element) && loaded.iter().all(|(known, _)| known != element);
            if !is_new
                || !wanted(self, element)
                || (valid.is_none() && self.at_once(&from, along) == 1)
            {
                continue;
            }
            let valid = valid.unwrap_or_default();
            let uses = |var: &Var| valid.iter().chain([&from.offset]).any(|index| index.uses(*var));
            let outer: Vec<Var> = pack.iter().copied().filter(uses).collect();
            let (name, dtype) =
                (format!("{}_in", self.buffer(&from).name), self.type_of(&read(&from)));
            let counters = [&outer[..], Some(along).filter(uses).as_slice()].concat();
            let to = self.registers(name, dtype, &counters);
            let load = if uses(&along) {
                self.transfer(&to, &from, along)
            } else {
                store(&to, read(&from))
            };
            body.push(Stmt::Alloc(to.buffer));
            body.extend(self.unrolled(&outer, self.when(valid, load)));
            let position = Index::from(lane).div_floor(self.extent(lane) / self.extent(along));
            loaded.push((element.clone(), self.moved(&to, along, position)));
        }
        for expr in exprs {
            expr.edit_reads(&mut |from| {
                if let Some((_, register)) = loaded.iter().find(|(known, _)| known == from) {
                    from.clone_from(register);
                }
            });
        }
        body
    }

    /// Stores a vector for each value of the counters `pack`, as far as `valid` holds. A thread that has
    /// nothing else to hide its loads behind starts them all first.
    pub(super) fn store_vectors(
        &mut self,
        to: &Access,
        value: &Expr<Access>,
        (pack, lane): (&[Var], Var),
        valid: &[Index],
    ) -> Vec<Stmt> {
        let (whole, each) = self.by_lane(valid, lane);
        if self.tile.layout != Some(Layout::Rows) || self.count(pack) == 1 || !each.is_empty() {
            let stores = self.assign(to, value, lane, valid);
            return self.unrolled(pack, stores);
        }
        let mut version = |valid: Option<&[Index]>| {
            let mut values = [value.clone()];
            let loads = self.gather(&mut values, (pack, lane), valid, Tables::is_global);
            let stores = self.assign(to, &values[0], lane, valid.unwrap_or_default());
            [loads, self.unrolled(pack, stores)].concat()
        };
        // A guard on every load would keep a compiler from sharing their addresses.
        if certain_reads(value).len() < 2 || whole.is_empty() {
            return version(Some(&whole));
        }
        let [inside, edge] = [&[][..], &whole].map(|valid| version(Some(valid)));
        let all = Vec::from_iter(whole.iter().map(|it| over(it, Side::Low, pack, &self.vars)));
        self.choose(&all, inside, edge)
    }

    /// Stores a vector of values, as far as `valid` holds.
    pub(super) fn assign(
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
    pub(super) fn fill(&mut self, to: &Access, value: &Expr<Access>, lane: Var) -> Vec<Stmt> {
        match value {
            Expr::Read(from)
                if self.is_register(to) != self.is_register(from)
                    && from.offset.stride(lane).is_some() =>
            {
                return self.transfer(to, from, lane);
            }
            Expr::Guard(all, branches)
                if value.reads().iter().any(|from| self.at_once(from, lane) > 1) =>
            {
                if let (whole, each) = self.by_lane(all, lane)
                    && each.is_empty()
                {
                    let [then, otherwise] = branches.each_ref().map(|x| self.fill(to, x, lane));
                    return self.choose(&whole, then, otherwise);
                }
            }
            _ => {}
        }
        let mut value = value.clone();
        let loads = self.gather(std::slice::from_mut(&mut value), (&[], lane), None, |_, _| true);
        if self.at_once(to, lane) == 1 {
            return [loads, self.unrolled(&[lane], store(to, value))].concat();
        }
        let (name, dtype) = (format!("{}_out", self.buffer(to).name), self.type_of(&read(to)));
        let results = self.registers(name, dtype, &[lane]);
        let each = self.unrolled(&[lane], store(&results, value));
        [loads, vec![Stmt::Alloc(results.buffer)], each, self.transfer(to, &results, lane)].concat()
    }
}
