//! Modelled traffic against a cache that is simulated access by access.

mod common;

use common::{machine, onf};
use rhocast_algebra::{Bindings, Expr, Kernel, Var};
use rhocast_derive::{Options, Realization, derive};
use rhocast_machine::Cache;
use rhocast_model::predict;
use rhocast_onf::{Access, Level, Onf, Space, Stmt};

/// Runs an ONF's accesses through caches that replace the line used longest ago.
struct Simulation<'a> {
    onf: &'a Onf,
    values: Vec<i64>,
    /// The counter of the lanes at hand.
    lane: Option<Var>,
    /// For each level: the cache, the lines of each set with the latest first, and the misses.
    levels: Vec<(Cache, Vec<Vec<i64>>, f64)>,
}

impl Simulation<'_> {
    /// The bytes that a second call reads into each cache.
    fn traffic(onf: &Onf, caches: &[Cache]) -> Vec<f64> {
        let empty = |c: &Cache| (*c, vec![Vec::new(); (c.size / c.line / c.ways) as usize], 0.0);
        let (values, levels) = (vec![0; onf.vars.len()], caches.iter().map(empty).collect());
        let mut simulation = Simulation { onf, values, lane: None, levels };
        for _ in 0..2 {
            simulation.levels.iter_mut().for_each(|level| level.2 = 0.0);
            onf.phases.iter().for_each(|phase| simulation.run(&phase.body));
        }
        simulation.levels.iter().map(|(cache, _, misses)| misses * cache.line as f64).collect()
    }

    fn run(&mut self, body: &[Stmt]) {
        for statement in body {
            match statement {
                Stmt::For { var, start, stop, level, body } => {
                    self.lane = matches!(level, Level::Lanes(_)).then_some(*var);
                    for value in start.eval(&self.values)..stop.eval(&self.values) {
                        self.values[var.0 as usize] = value;
                        self.run(body);
                    }
                }
                Stmt::If { all, then, otherwise } => {
                    let holds = all.iter().all(|index| index.eval(&self.values) >= 0);
                    self.run(if holds { then } else { otherwise });
                }
                Stmt::Alloc { body, .. } | Stmt::Part { body, .. } => self.run(body),
                Stmt::Store { to, value, nontemporal } => {
                    self.read(value);
                    if !nontemporal {
                        self.touch(to);
                    }
                }
                Stmt::Prefetch(_) => {}
                Stmt::Exit(_) | Stmt::Fork(_) => {
                    unreachable!("these kernels have no loops of steps")
                }
            }
        }
    }

    fn read(&mut self, value: &Expr<Access>) {
        match value {
            Expr::Read(access) => self.touch(access),
            Expr::Guard(all, arms) => {
                let fails = all.iter().any(|index| index.eval(&self.values) < 0);
                // The machine code loads a whole vector and then blends, as long as it stays in its buffer.
                let is_blended =
                    self.lane.is_some_and(|lane| all.iter().any(|index| index.uses(lane)));
                self.read(&arms[usize::from(fails && !is_blended)]);
            }
            _ => value.operands().iter().for_each(|operand| self.read(operand)),
        }
    }

    fn touch(&mut self, access: &Access) {
        let buffer = &self.onf[access.buffer];
        let base = match buffer.space {
            Space::Register { .. } => return,
            // The model does not know where arrays lie, so they lie on unrelated lines.
            Space::Argument { .. } => (i64::from(access.buffer.0) + 2) * ((1 << 32) + 64 * 1237),
            Space::Shared { offset } => (1 << 32) + offset,
            Space::Private { offset } => offset,
        };
        let address =
            base + access.offset.eval(&self.values).clamp(0, buffer.len - 1) * buffer.dtype.bytes();
        for (cache, sets, misses) in &mut self.levels {
            let (line, count) = (address / cache.line, sets.len());
            let set = &mut sets[line as usize % count];
            if let Some(at) = set.iter().position(|held| *held == line) {
                return set[..=at].rotate_right(1);
            }
            *misses += 1.0;
            set.insert(0, line);
            set.truncate(cache.ways as usize);
        }
    }
}

/// The error of the model at each level, as a fraction of the simulated bytes or of the cache's size.
fn errors(case: &str, settings: &[&str]) -> Vec<f64> {
    let machine = machine(settings);
    let (onf, caches) = (onf(case, &machine), machine.shape().caches);
    let (modelled, simulated) =
        (predict(&onf, &machine).traffic_bytes, Simulation::traffic(&onf, &caches));
    println!("{case}: modelled {modelled:?}, simulated {simulated:?}");
    let error = |at: usize| {
        (modelled[at] - simulated[at]).abs() / simulated[at].max(caches[at].size as f64)
    };
    (0..caches.len()).map(error).collect()
}

fn assert_near(mut errors: Vec<f64>, median: f64, worst: f64) {
    errors.sort_by(f64::total_cmp);
    assert!(
        errors[errors.len() / 2] <= median && errors[errors.len() - 1] <= worst,
        "{errors:.3?}"
    );
}

#[test]
fn a_power_of_two_stride_brings_the_cliff_forward() {
    // Read misses of L1 that cachegrind counts for these loops in f64, with 32 KiB in 8 ways.
    for (n, order, misses) in [
        (120, "i,j,k", 219_601.0),
        (128, "i,j,k", 2_118_689.0),
        (200, "i,j,k", 1_010_001.0),
        (256, "i,j,k", 16_866_305.0),
        (128, "i,k,j", 266_241.0),
        (256, "i,k,j", 2_113_537.0),
    ] {
        let machine = machine(&[]);
        let onf = onf(&format!("matmul M={n} N={n} K={n} f64 {order}"), &machine);
        let lines = predict(&onf, &machine).traffic_bytes[0] / 64.0;
        assert!((lines / misses - 1.0).abs() < 0.02, "{n} {order}: {lines}");
    }
}

#[test]
fn a_row_and_a_column_of_one_array_are_not_the_same_lines() {
    let source = "kernel square(A: f32[600,600]) -> C: f32[600,600] {
        C[i,j] = sum[serial](k: A[i,k] * A[k,j])
    }";
    let dnf = Kernel::parse("square", source).unwrap().dnf(&Bindings::default()).unwrap();
    let options = Options { threads: 1, realization: Realization::Scalar { order: Vec::new() } };
    let machine = machine(&[]);
    let onf = derive(&dnf, &machine.shape(), &options).unwrap().onf;
    // A column has more lines than L1, so each of its elements misses.
    let lines = predict(&onf, &machine).traffic_bytes[0] / 64.0;
    assert!((1.0..1.1).contains(&(lines / 600f64.powi(3))), "{lines}");
}

#[test]
fn every_loop_order_matches_the_simulation() {
    let small = ["cache.L1.size=4KiB", "cache.L1.ways=4", "cache.L2.size=16KiB"];
    let orders = ["i,j,k", "i,k,j", "j,i,k", "j,k,i", "k,i,j", "k,j,i"];
    let cases = orders
        .iter()
        .flat_map(|order| [24, 64, 88].map(|n| format!("matmul M={n} N={n} K={n} f64 {order}")));
    assert_near(cases.flat_map(|case| errors(&case, &small)).collect(), 0.02, 0.25);
}

#[test]
fn derived_kernels_match_the_simulation() {
    let small = ["cache.L1.size=8KiB", "cache.L2.size=64KiB"];
    let cases = [
        "matmul M=100 N=150 K=130",
        "matmul M=128 N=128 K=128",
        "bmm B=20 M=20 N=24 K=12",
        "gemv M=100 N=3000",
        "transpose M=200 N=300",
        "transpose M=256 N=256",
        "softmax M=40 N=3000",
        "layernorm M=100 N=300",
        "dot N=100000",
        "triad N=3000",
        "stencil M=100 N=300",
        "stencil M=20 N=3000",
        "conv C=8 O=16 H=30 W=30",
        "attention H=2 N=100 D=32",
        "causal H=2 N=150 D=32",
        "decode H=4 G=2 T=500 D=64",
    ];
    assert_near(cases.iter().flat_map(|case| errors(case, &small)).collect(), 0.03, 0.25);
}
