//! What the registers hold where control meets: at the head of a loop, and after a branch.

use std::cmp::Reverse;
use std::mem::{replace, take};

use super::live::{Demand, STEP};
use super::moves::{Place, moves_into};
use super::{Allocator, Around, State};
use crate::code::Node;
use crate::instruction::{Bank, Cause, Operand};
use crate::ssa::{Branch, Loop, Value};
use crate::x86;

/// For each bank, the registers that what a loop carries or a branch joins always leaves free.
const WORKING_REGISTERS: [usize; 3] = [3, 1, 1];

impl Allocator<'_> {
    pub(super) fn repeat(&mut self, inner: &Loop) {
        let demand = take(&mut self.live.loops[self.loops]);
        self.loops += 1;
        self.position += STEP;
        let mut head = self.kept_through(&demand);
        let (firsts, nexts): (Vec<_>, Vec<_>) =
            inner.carried.iter().map(|it| ((it.inside, it.first), (it.inside, it.next))).unzip();
        let places = self.seat(&mut head, self.state, &firsts);
        let (entry, exit) = (self.position, demand.exit);
        self.shuffle(moves_into(head, &firsts, &places));

        let variables = inner.carried.iter().filter_map(|it| self.function[it.inside].variable);
        let around =
            Around { head, span: entry..exit, variables: variables.map(|it| it.number).collect() };
        let (outer, before) = (replace(&mut self.around, around), take(&mut self.out));
        self.state = head;
        for (carried, place) in inner.carried.iter().zip(&places) {
            let Place::Register(register) = *place else { continue };
            self.function[carried.inside]
                .variable
                .inspect(|it| self.preferred[it.number as usize] = Some(register));
            self.define(carried.inside, register);
        }
        self.nodes(&inner.body);
        self.position += STEP;
        self.shuffle(moves_into(head, &nexts, &places));
        self.state = head;
        self.test(inner);
        let body = replace(&mut self.out, before);
        self.out.push(Node::Loop { counted: inner.counted.clone(), body });

        (self.around, self.position) = (outer, exit);
        for (carried, place) in inner.carried.iter().zip(places) {
            match place {
                Place::Register(register) => self.define(carried.after, register),
                Place::Slot(_) => self.slots.share(carried.inside, carried.after, exit),
            }
        }
        self.release_all();
    }

    fn test(&mut self, inner: &Loop) {
        let counter =
            self.register(inner.carried[0].inside).expect("the first value is seated first");
        let limit = match inner.limit {
            Operand::Value(value, bytes) => match self.register(value) {
                Some(register) => Operand::Value(register, bytes),
                None => Operand::Memory(self.storage(value), bytes),
            },
            Operand::Immediate(number) => Operand::Immediate(number),
            _ => unreachable!("a limit is a value or a number"),
        };
        self.emit_effect(x86::compare(counter, limit));
    }

    /// The values from outside a loop that keep registers throughout: as many as its own values leave
    /// room for. Those that it uses come first, and then those that are needed soonest after it.
    fn kept_through(&self, demand: &Demand) -> State {
        let idle = self
            .state
            .held()
            .filter(|(_, value)| !demand.wanted.contains(value) && !self.is_lazy(*value));
        let mut idle: Vec<(u32, Value)> =
            idle.filter_map(|(_, it)| Some((self.next_use(it)?, it))).collect();
        idle.sort_by_key(|(next, _)| *next);
        let mut kept: Vec<Value> = Vec::new();
        for bank in Bank::ALL {
            let room = self
                .target
                .registers(bank)
                .count()
                .saturating_sub(demand.pressure[bank as usize] as usize);
            let own = |value: &Value| self.bank(*value) == bank;
            let wanted = demand.wanted.iter().copied().filter(own);
            // An invariant that is left in memory may need a register for a moment.
            let spare = wanted.clone().count() != room;
            let all = wanted.chain(idle.iter().map(|(_, value)| *value).filter(own));
            kept.extend(all.take(room.saturating_sub(usize::from(spare))));
        }
        kept.sort_by_key(|value| Reverse(self.register(*value).is_some()));
        // The registers that hold what the loop starts with are taken last.
        let mut head = State::default();
        for value in kept {
            let mut all = self.target.registers(self.bank(value)).filter(|it| head[*it].is_none());
            let free = all.clone().find(|it| self.state[*it].is_none());
            if let Some(register) = self.register(value).or(free).or(all.next()) {
                head[register] = Some(value);
            }
        }
        head
    }

    /// Finds a place in `state` for each new value, which starts as the one beside it in `from`.
    fn seat(&mut self, state: &mut State, from: State, pairs: &[(Value, Value)]) -> Vec<Place> {
        let mut room = Bank::ALL
            .map(|bank| self.target.registers(bank).count() - WORKING_REGISTERS[bank as usize]);
        let mut seats = Vec::new();
        for &(value, source) in pairs {
            let bank = self.bank(value);
            let fits = room[bank as usize] > 0;
            room[bank as usize] -= usize::from(fits);
            let stays = from.find(source, bank).filter(|it| fits && state[*it].is_none());
            stays.inspect(|register| state[*register] = Some(value));
            seats.push((value, fits, stays));
        }

        let place = |(value, fits, stays): (Value, bool, Option<_>)| {
            let older = || {
                let mut all = self.target.registers(self.bank(value));
                all.find(|it| {
                    state[*it].is_some_and(|held| pairs.iter().all(|(new, _)| *new != held))
                })
            };
            match stays.or_else(|| self.vacant(state, value, &[]).or_else(older)).filter(|_| fits) {
                Some(register) => {
                    state[register] = Some(value);
                    Place::Register(register)
                }
                None => Place::Slot(self.slots.write(value, self.position)),
            }
        };
        seats.into_iter().map(place).collect()
    }

    pub(super) fn branch(&mut self, branch: &Branch) {
        self.instruction(&self.function.instructions[branch.test]);
        let (start, ends) = (self.position, self.live.arm_ends[self.branches]);
        self.branches += 1;
        let (entry, before) = (self.state, take(&mut self.out));
        let mut arms = [0, 1].map(|side| {
            self.state = entry;
            self.skipped.extend((side == 0).then_some(ends[0] + 1..ends[1] + 1));
            self.nodes(&branch.arms[side]);
            self.skipped.truncate(self.skipped.len() - usize::from(side == 0));
            self.position = ends[side];
            (self.state, take(&mut self.out))
        });

        // One arm leads, and the other is brought into line with it.
        let rare = branch.cause == Cause::Rare;
        let lead = usize::from(rare || branch.arms[1].is_empty());
        let mut joined = State::default();
        for (register, value) in arms[lead].0.held().filter(|(_, it)| self.next_use(*it).is_some())
        {
            let in_both = arms[1 - lead].0.find(value, register.bank).is_some();
            if in_both || (rare && !self.is_lazy(value)) {
                joined[register] = Some(value);
            }
        }
        self.position = start;
        let pairs: [Vec<_>; 2] = [0, 1]
            .map(|side| branch.joined.iter().map(|(value, pair)| (*value, pair[side])).collect());
        let places = self.seat(&mut joined, arms[lead].0, &pairs[lead]);
        self.position = ends[1];
        for (side, (state, out)) in arms.iter_mut().enumerate() {
            (self.state, self.out) = (*state, take(out));
            self.shuffle(moves_into(joined, &pairs[side], &places));
            *out = take(&mut self.out);
        }
        (self.state, self.out) = (joined, before);
        let (cause, condition) = (branch.cause.clone(), branch.condition);
        self.out.push(Node::Branch { cause, condition, arms: arms.map(|(_, out)| out) });
        for ((value, _), place) in branch.joined.iter().zip(places) {
            if let Place::Register(register) = place {
                self.define(*value, register);
            }
        }
        self.release_all();
    }
}
