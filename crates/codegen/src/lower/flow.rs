//! Serial loops and branches, and the values that they carry and join.

use rhocast_algebra::index::gcd;
use rhocast_algebra::{Index, Var};
use rhocast_onf::{BufferId, Level, Stmt};

use super::address::Pointer;
use super::short::{instructions, written_out};
use super::{Held, Lowering};
use crate::instruction::{Cause, Condition, Counted, Operand};
use crate::ssa::{Type, Value};
use crate::x86::compare;

/// The registers that a loop's hoisted loads leave to its temporaries.
const TEMPORARIES: usize = 2;
/// With so many accumulators, two ports stay busy through two instructions of four cycles each.
const MANY_CHAINS: usize = 8;

/// A loop whose body is at hand.
pub struct OpenLoop {
    pub counted: Counted,
    /// The buffers that it stores to, sorted.
    stored: Vec<BufferId>,
    pub pointers: Vec<Pointer>,
    /// About how many instructions its body has, if it is innermost.
    pub size: Option<i64>,
    /// How many more loads may be hoisted from it, before they would find no registers.
    pub room: usize,
    /// Whether it is a loop of a program.
    pub is_steps: bool,
}

impl OpenLoop {
    pub fn stores_to(&self, buffer: BufferId) -> bool {
        self.stored.binary_search(&buffer).is_ok()
    }
}

impl Lowering<'_> {
    /// The open loops that a load of a buffer must stay inside: those up to the last that stores to it.
    pub(super) fn loops_storing_to(&self, buffer: BufferId) -> usize {
        self.loops.iter().rposition(|open| open.stores_to(buffer)).map_or(0, |at| at + 1)
    }

    /// Lowers the first arm (0) where none of `all` is negative, and the second (1) elsewhere. Each
    /// gives as many values, and the result has those of the arm that runs.
    pub(super) fn choose(
        &mut self,
        mut all: Vec<Index>,
        cause: fn(Vec<Index>) -> Cause,
        mut arm: impl FnMut(&mut Self, usize) -> Vec<Value>,
    ) -> Vec<Value> {
        all.retain(|index| index.range(&self.onf.vars).0 < 0);
        if all.is_empty() || all.iter().any(|index| index.range(&self.onf.vars).1 < 0) {
            return arm(self, usize::from(!all.is_empty()));
        }
        let (left, right) = self.sides(&all);
        let [(ends, first), (others, second)] = [0, 1].map(|side| {
            self.select.build.open_arm();
            let before = self.clock;
            let values = arm(self, side);
            self.forwards.retain(|known| known.clock <= before);
            (values, self.select.build.close())
        });
        let test = (cause(all), compare(left, right), Condition::NotLess);
        self.select.build.branch(
            test,
            [first, second],
            ends.into_iter().zip(others).map(Into::into),
        )
    }

    /// The same for arms of statements, which may change the registers.
    pub(super) fn branch(
        &mut self,
        all: Vec<Index>,
        cause: fn(Vec<Index>) -> Cause,
        mut arm: impl FnMut(&mut Self, usize),
    ) {
        let before = self.registers.clone();
        let joined = self.choose(all, cause, |it, side| {
            arm(it, side);
            let registers = std::mem::replace(&mut it.registers, before.clone());
            registers.into_iter().flat_map(|it| it.values).map(|it| it.value).collect()
        });
        let places = before
            .iter()
            .enumerate()
            .flat_map(|(held, it)| (0..it.values.len()).map(move |at| (held, at)));
        places.zip(joined).for_each(|(place, value)| self.set(place, value));
    }

    /// Two integers of which the first is not less just if none of `all` is negative.
    fn sides(&mut self, all: &[Index]) -> (Value, Operand<Value>) {
        // g·x + c ≥ 0 just if x + ⌊c / g⌋ ≥ 0.
        let reduced =
            |index: &Index| index.div_floor(index.terms().iter().fold(0, |g, (_, k)| gcd(g, *k)));
        let all: Vec<Index> = all.iter().map(reduced).collect();
        if let [only] = &all[..] {
            let varying = self.integer(&(only.clone() - only.constant()));
            return (varying, self.select.number(only.constant().saturating_neg()));
        }
        let mut values: Vec<Value> = all.iter().map(|index| self.integer(index)).collect();
        values.sort_by_key(|value| self.select.build.level(*value));
        let any =
            values[1..].iter().fold(values[0], |any, next| self.select.either_negative(any, *next));
        (any, Operand::Immediate(0))
    }

    pub(super) fn serial(
        &mut self,
        (var, level): (Var, Level),
        start: Index,
        stop: Index,
        body: &[Stmt],
    ) {
        let (mut stored, mut innermost) = (Vec::new(), true);
        Stmt::visit(body, &mut |statement| match statement {
            Stmt::Store { to, .. } => stored.push(to.buffer),
            Stmt::For { level, start, stop, body, .. } => {
                innermost = innermost && written_out(*level, [start, stop], body).is_some();
            }
            _ => {}
        });
        stored.sort_unstable();
        stored.dedup();
        let runs = (stop.clone() - &start - 1).simplify(&self.onf.vars);
        let counted = Counted { var, start, stop, innermost };
        self.branch(
            vec![runs],
            |_| Cause::Entry,
            |it, side| {
                if side == 0 {
                    it.iterate((counted.clone(), level), stored.clone(), body);
                }
            },
        );
    }

    /// A loop that runs at least once.
    fn iterate(
        &mut self,
        (counted, level): (Counted, Level),
        stored: Vec<BufferId>,
        body: &[Stmt],
    ) {
        let (is_steps, mut recurring) = (level == Level::Steps, Vec::new());
        if is_steps && counted.innermost {
            self.recurring(body, &mut recurring);
        }
        let before = counted.start.clone() - 1;
        let firsts: Vec<Value> =
            recurring.iter().map(|store| self.held_at(store, counted.var, &before)).collect();
        let (var, first) = (counted.var.0 as usize, self.integer(&counted.start));
        let variable = self.select.build.variable(false);
        self.select.build.open_loop();
        let counter = self.select.build.carry(first, Type::INTEGER, variable);
        self.counters[var] = Some((counter, false));
        let mut carried = Vec::new();
        for (held, registers) in
            self.registers.iter_mut().enumerate().filter(|(_, it)| stored.contains(&it.buffer))
        {
            for (number, Held { value, ty, variable }) in registers.values.iter_mut().enumerate() {
                *value = self.select.build.carry(*value, *ty, *variable);
                carried.push((held, number));
            }
        }
        stored.iter().for_each(|buffer| self.change(*buffer));
        for (store, first) in recurring.iter().zip(firsts) {
            let (ty, variable) = (
                self.with_type(self.onf[store.0.buffer].dtype, |it| {
                    it.select.floats(store.1.width)
                }),
                self.select.build.variable(false),
            );
            let inside = self.select.build.carry(first, ty, variable);
            self.forward_from_before(store, counted.var, inside);
        }
        let step = Index::from(counted.var);
        let exit = body.iter().enumerate().find_map(|(at, statement)| {
            if let Stmt::Exit(all) = statement { Some((at, all)) } else { None }
        });
        let room = usize::from(self.select.target.vector_registers)
            .saturating_sub(carried.len() + TEMPORARIES);
        self.loops.push(OpenLoop {
            counted,
            stored,
            pointers: Vec::new(),
            size: instructions(body),
            room,
            is_steps,
        });
        let outer = std::mem::replace(&mut self.select.has_chains, carried.len() >= MANY_CHAINS);
        self.statements(&body[..exit.map_or(body.len(), |(at, _)| at)]);
        let goes_on: Vec<Index> =
            exit.iter().flat_map(|(_, all)| *all).map(|index| self.resolve(index)).collect();
        if let Some((at, _)) = exit {
            self.branch(goes_on.clone(), Cause::Statement, |it, arm| {
                it.statements([&body[at + 1..], &[]][arm])
            });
        }
        let lasts: Vec<Value> =
            recurring.iter().map(|store| self.held_at(store, Var(var as u32), &step)).collect();
        self.select.has_chains = outer;
        let Some(OpenLoop { counted, pointers, .. }) = self.loops.pop() else {
            unreachable!("it was pushed")
        };

        // A loop that needs its counter for nothing else runs until a pointer reaches its end.
        let is_needed = self.counters[var].take().is_some_and(|(_, asked)| asked) || exit.is_some();
        let test = match pointers.first().filter(|_| !is_needed) {
            Some(pointer) => (
                1 + carried.len() + lasts.len(),
                Operand::Value(self.pointer_at(pointer, &counted.stop), 8),
            ),
            None => (0, self.operand(&counted.stop)),
        };
        // An exit takes the counter to its end.
        let mut next = self.choose(goes_on, Cause::Guard, |it, arm| {
            vec![if arm == 0 { it.select.plus(counter, 1) } else { it.integer(&counted.stop) }]
        });
        next.extend(
            carried.iter().map(|(held, number)| self.registers[*held].values[*number].value),
        );
        next.extend(lasts);
        next.extend(pointers.iter().map(|pointer| self.select.plus(pointer.inside, pointer.step)));
        let after = self.select.build.close_loop(Some(counted), &next, test);
        carried.into_iter().zip(&after[1..]).for_each(|(place, value)| self.set(place, *value));
        self.forget_loads();
    }
}
