//! From samples to the fields of a core: its front end, its ports, its latencies and its queues.

use rhocast_codegen::Format::{ScalarF32, ScalarF64, VectorF32, VectorF64};
use rhocast_codegen::Unit::{self, Load, Store};
use rhocast_machine::{Field, Key, PortSets, Source};

use super::bench::Test;
use super::loops::{Access, CHAIN, Filler, Op, SHORT_LOOPS};
use super::ports::{self, KINDS, Mix, PROPORTIONS};
use super::rates::{CYCLE, Reader};

/// Loops whose operations in a cycle are a field.
const THROUGHPUTS: [(Key, Op); 25] = [
    (Key::IntegerOps, Op::Free(Unit::Integer, ScalarF32)),
    (Key::ScalarOps, Op::Mix([(Unit::Fma, 1), (Unit::Add, 1)], ScalarF32)),
    (Key::ScalarFmas, Op::Free(Unit::Fma, ScalarF32)),
    (Key::ScalarAdds, Op::Free(Unit::Add, ScalarF32)),
    (Key::ScalarDividesF32, Op::Free(Unit::Divide, ScalarF32)),
    (Key::ScalarDividesF64, Op::Free(Unit::Divide, ScalarF64)),
    (Key::ScalarRootsF32, Op::Free(Unit::Root, ScalarF32)),
    (Key::ScalarRootsF64, Op::Free(Unit::Root, ScalarF64)),
    (Key::ScalarLoads, Op::Access(Load, Access::Scalar)),
    (Key::ScalarStores, Op::Access(Store, Access::Scalar)),
    (Key::DividesF32, Op::Free(Unit::Divide, VectorF32)),
    (Key::DividesF64, Op::Free(Unit::Divide, VectorF64)),
    (Key::RootsF32, Op::Free(Unit::Root, VectorF32)),
    (Key::RootsF64, Op::Free(Unit::Root, VectorF64)),
    (Key::Loads, Op::Access(Load, Access::Vector)),
    (Key::SplitLoads, Op::Access(Load, Access::Split)),
    (Key::MaskedLoads, Op::Access(Load, Access::Masked)),
    (Key::Stores, Op::Access(Store, Access::Vector)),
    (Key::SplitStores, Op::Access(Store, Access::Split)),
    (Key::PageStores, Op::Access(Store, Access::Paged)),
    (Key::MaskedStores, Op::Access(Store, Access::Masked)),
    (Key::Adds, Op::Free(Unit::Add, VectorF32)),
    (Key::Shuffles, Op::Free(Unit::Shuffle, VectorF32)),
    (Key::Permutes, Op::Free(Unit::Permute, VectorF32)),
    (Key::Lookups, Op::Free(Unit::Lookup, VectorF32)),
];

const LATENCIES: [(Key, Unit); 7] = [
    (Key::AddLatency, Unit::Add),
    (Key::MultiplyLatency, Unit::Multiply),
    (Key::MaxLatency, Unit::Extreme),
    (Key::LogicLatency, Unit::Logic),
    (Key::PermuteLatency, Unit::Lookup),
    (Key::DivideLatency, Unit::Divide),
    (Key::ForwardLatency, Store),
];

/// The lengths of the loops among which the first with an unforeseen end is looked for, and that of
/// one whose end costs next to nothing beside its iterations.
const TRIPS: ([u16; 8], u16) = ([32, 48, 64, 96, 128, 192, 256, 512], 16_000);

impl Reader<'_> {
    pub(super) fn core(&mut self) {
        let clock = self.rate(CYCLE);
        self.put(Key::Clock, clock);
        let boost = self.seconds(Test::Rested).map(|cycle| cycle.recip() - 1.0);
        self.put(Key::Boost, boost);
        let [each, latency] = [Op::FMA_F32, Op::FMA_CHAIN].map(|op| self.quiet_cycles(op));
        self.put(Key::FmaPorts, each.map(|cycles| PortSets::to_start(cycles.recip()).into()));
        self.put(Key::FmaLatency, latency);
        self.front_end();
        for (key, unit) in LATENCIES {
            let cycles = self.quiet_cycles(Op::Chain(unit));
            self.put(key, cycles);
        }
        let [both, logic] =
            [Unit::Compare, Unit::Logic].map(|unit| self.quiet_cycles(Op::Chain(unit)));
        self.put(Key::CompareLatency, both.zip(logic).map(|(both, logic)| both - logic));
        // A long chain overlaps with the next only at its end: once the rest of it fits in the
        // scheduler, or with its fillers in all that is in flight, or its stores in their queue.
        for (key, filler, each) in [
            (Key::Window, Filler::None, 1),
            (Key::Reorder, Filler::Idle, 1 + Filler::IDLE),
            (Key::StoreQueue, Filler::Store, 1),
        ] {
            let [alone, overlapped] = [Op::FMA_CHAIN, Op::Chains(filler)].map(|op| self.cycles(op));
            self.put(
                key,
                alone.zip(overlapped).map(|(a, b)| (each * CHAIN) as f64 * (1.0 - b / a)),
            );
        }
        let ops =
            [Op::LoadStore, Op::Access(Load, Access::Vector), Op::Access(Store, Access::Vector)];
        let [both, load, store] = ops.map(|op| self.cycles(op));
        let overlap = both
            .zip(load.zip(store))
            .map(|(both, (load, store))| 1.0 - (both - store.max(2.0 * load)) / store);
        self.put(Key::LoadStoreOverlap, overlap);
        for (key, op) in THROUGHPUTS {
            let cycles = self.cycles(op);
            self.put(key, cycles.map(f64::recip));
        }
        let [with, without] = [12, 0].map(|stores| self.quiet_cycles(Op::Tile(stores)));
        self.put(Key::StoreStall, with.zip(without).map(|(with, without)| with - without));
        self.ports();
    }

    fn front_end(&mut self) -> Option<()> {
        let ends = TRIPS.0.map(|trips| self.cycles(Op::Loop(trips)));
        let ops = [Op::Loop(TRIPS.1), Op::ShortLoops, Op::Issue, Op::RandomBranch];
        let [long, short, issue, random] = ops.map(|op| self.cycles(op));
        let (iteration, mispredict) = (long? / f64::from(TRIPS.1), 2.0 * random?);
        self.put(Key::Branches, Some(iteration.recip()));
        let length = SHORT_LOOPS.iter().sum::<usize>() as f64 / SHORT_LOOPS.len() as f64;
        self.put(Key::LoopSlots, Some(short? / issue? - length));
        self.put(Key::Mispredict, Some(mispredict));
        let is_foreseen = |(trips, cycles): &(&u16, Option<f64>)| {
            cycles.is_some_and(|all| all - f64::from(**trips) * iteration < mispredict / 2.0)
        };
        let longest = TRIPS.0.iter().zip(ends).take_while(is_foreseen).last();
        self.put(Key::History, Some(longest.map_or(TRIPS.0[0] / 2, |(trips, _)| *trips).into()));
        Some(())
    }

    fn ports(&mut self) -> Option<()> {
        let alone =
            KINDS.map(|(_, unit)| self.quiet_cycles(Op::Free(unit, VectorF32)).map(f64::recip));
        let mut mixes = Vec::new();
        for kinds in (0..KINDS.len()).flat_map(|b| (0..b).map(move |a| [a, b])) {
            for counts in PROPORTIONS {
                let op = Op::Mix([0, 1].map(|at| (KINDS[kinds[at]].1, counts[at])), VectorF32);
                mixes.extend(self.quiet_cycles(op).map(|cycles| Mix {
                    kinds,
                    counts,
                    rate: cycles.recip(),
                }));
            }
        }
        let alone: Vec<f64> = alone.into_iter().collect::<Option<_>>()?;
        let most = mixes
            .iter()
            .filter(|mix| mix.kinds.map(|at| KINDS[at].1) == [Unit::Fma, Unit::Add])
            .map(|mix| mix.rate)
            .fold(alone[0], f64::max);
        self.put(Key::VectorOps, Some(most));
        self.fields
            .push((Key::Ports, Field::new(ports::sets(&alone, &mixes).value(), Source::Measured)));
        Some(())
    }
}
