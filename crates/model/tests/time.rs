//! Times that can be worked out by hand, and what holds for every prediction.

mod common;

use common::{machine, onf};
use rhocast_algebra::{BUILTINS, DType};
use rhocast_derive::{Options, Realization, derive};
use rhocast_machine::{Key, MAX_CACHES};
use rhocast_model::{Bound, Call, Prediction, predict, predict_at};

fn prediction(case: &str, settings: &[&str]) -> Prediction {
    let machine = machine(settings);
    predict(&onf(case, &machine), &machine)
}

/// Asserts that a case takes from `ideal` nanoseconds to a tenth more, and what binds it.
#[track_caller]
fn takes(case: &str, settings: &[&str], ideal: f64, bound: Bound) {
    let prediction = prediction(case, settings);
    let ratio = prediction.time_s * 1e9 / ideal;
    assert!((0.97..1.1).contains(&ratio) && prediction.bound == bound, "{ratio} {prediction:#?}");
}

#[test]
fn a_large_product_runs_near_the_peak_of_its_cores() {
    let cycles = 2048f64.powi(3) / 16.0;
    let fast = ["memory.bandwidth=400GB/s", "memory.core_bandwidth=100GB/s"];
    takes("matmul M=2048 N=2048 K=2048", &fast, cycles, Bound::Fma);
    takes("matmul M=2048 N=2048 K=2048 f64", &fast, 2.0 * cycles, Bound::Fma);
    takes("matmul M=2048 N=2048 K=2048 threads=4", &fast, cycles / 4.0, Bound::Fma);
    takes(
        "matmul M=2048 N=2048 K=2048 threads=4",
        &[fast[0], fast[1], "cores=2"],
        cycles / 2.0,
        Bound::Fma,
    );
}

#[test]
fn ragged_loops_inside_each_other_hide_no_work() {
    let fast = ["memory.bandwidth=400GB/s", "memory.core_bandwidth=100GB/s"];
    for m in [32, 64] {
        for k in [29_145, 55_228, 65_536, 100_000] {
            let time_s = prediction(&format!("matmul M={m} N=64 K={k}"), &fast).time_s;
            let ratio = time_s * 1e9 / (f64::from(m * 64 * k) / 16.0);
            assert!(ratio > 0.97, "M={m} K={k}: {ratio}");
        }
    }
}

#[test]
fn a_serial_fold_waits_for_each_fma() {
    takes("matmul M=9 N=9 K=5000 scalar serial", &[], 4.0 * 81.0 * 5000.0, Bound::Latency);
}

#[test]
fn a_stream_runs_at_the_speed_of_the_level_that_holds_it() {
    takes("dot N=32768", &[], 8.0 * 32768.0 / 32.0, Bound::Cache(1));
    takes("dot N=100000000", &[], 8e8 / 4.0, Bound::Memory);
    takes("dot N=100000000 threads=4", &[], 8e8 / 8.0, Bound::Memory);
    takes("dot N=100000000", &["memory.core_bandwidth=8GB/s"], 8e8 / 8.0, Bound::Memory);
    assert_eq!(prediction("dot N=2000", &[]).traffic_bytes, [0.0, 0.0]);
}

#[test]
fn a_triangle_costs_half_of_its_square() {
    let [full, half] =
        ["attention", "causal"].map(|name| prediction(&format!("{name} N=8192"), &[]));
    assert!((0.45..0.56).contains(&(half.time_s / full.time_s)), "{half:#?} {full:#?}");
}

#[test]
fn a_triangle_in_a_corner_of_its_loop_is_not_missed() {
    // Only the last T queries see a key, so the others add next to nothing.
    for threads in [1, 2] {
        let [corner, alone] = [16384, 4096].map(|n| {
            prediction(&format!("causal B=1 H=8 G=8 D=256 T=4096 N={n} threads={threads}"), &[])
        });
        let ratio = corner.time_s / alone.time_s;
        assert!((0.95..1.3).contains(&ratio), "{threads}: {ratio}");
    }
}

#[test]
fn a_product_loses_a_stall_to_the_stores_of_each_tile() {
    let time = |case, stall| prediction(case, &[stall]).time_s * 1e9;
    let added = |case| time(case, "core.store_stall=200") - time(case, "core.store_stall=100");
    let each = added("matmul M=48 N=48 K=32") / 24.0;
    assert!((90.0..110.0).contains(&each), "{each}");
    assert_eq!(added("triad N=1000"), 0.0);
}

#[test]
fn stores_past_the_caches_overlap_with_reads_as_in_the_probed_copy() {
    let (case, stores) = ("triad N=100000000", ["memory.overlap=1", "memory.core_bypass=1GB/s"]);
    let with = |copy| [stores[0], stores[1], copy];
    // The three reads of an element take 3 ns, and its store takes 4. A copy of it takes 5, or 4.
    takes(case, &with("memory.core_bypass_copy=1.6GB/s"), 7e8, Bound::Memory);
    takes(case, &with("memory.core_bypass_copy=2GB/s"), 6e8, Bound::Memory);
}

#[test]
fn only_a_call_with_no_arithmetic_on_vectors_has_the_boost_and_only_in_its_core() {
    let boosted = |case| slowdown(case, &[], &["boost=0.25"]);
    assert!((boosted("matmul M=9 N=9 K=500 scalar") - 0.8).abs() < 0.01);
    assert_eq!(boosted("matmul M=64 N=64 K=64"), 1.0);
    assert!(boosted("transpose M=20000 N=20000") > 0.95);
}

/// How many times longer a case takes with the second settings than with the first.
fn slowdown(case: &str, before: &[&str], after: &[&str]) -> f64 {
    prediction(case, &[before, after].concat()).time_s / prediction(case, before).time_s
}

#[test]
fn a_scalar_takes_only_its_part_of_a_narrow_unit() {
    let (case, narrow) = ("triad N=1000 scalar", ["core.loads=0.5"]);
    takes(case, &narrow, 6000.0, Bound::Loads);
    takes(case, &[narrow[0], "scalar.loads=1"], 3000.0, Bound::Loads);
}

#[test]
fn a_column_of_more_pages_than_the_tlb_holds_misses_it() {
    let (slow, tlb) = (["tlb.miss=40"], ["tlb.pages=1000"]);
    assert!(slowdown("transpose M=2000 N=1100 scalar", &slow, &tlb) > 2.0);
    assert_eq!(slowdown("transpose M=500 N=1100 scalar", &slow, &tlb), 1.0);
    // Half of the pages hit a TLB that evicts at random, and none hits one with a sharp edge.
    let sharp = slowdown("transpose M=2000 N=1100 scalar", &[slow[0], tlb[0]], &["tlb.spills=1.5"]);
    assert!((1.7..2.1).contains(&sharp), "{sharp}");
}

#[test]
fn a_column_in_one_set_waits_for_that_set() {
    let slow = ["cache.L2.core_conflicting=3.2GB/s"];
    assert_eq!(prediction("transpose M=64 N=1024 scalar", &slow).bound, Bound::Conflicts);
    assert_eq!(slowdown("transpose M=64 N=1040 scalar", &[], &slow), 1.0);
}

#[test]
fn lines_that_are_a_period_apart_overfill_one_set_of_a_blurred_cache() {
    let edge = ["cache.L2.holds=1", "cache.L2.spills=1.5"];
    let into_second = |case, period| prediction(case, &[edge[0], edge[1], period]).traffic_bytes[1];
    let [even, odd] = ["transpose M=64 N=16384 scalar", "transpose M=64 N=16400 scalar"];
    let [hashed, plain] = ["cache.L2.period=4KiB", "cache.L2.period=64KiB"];
    assert!(into_second(even, plain) > 8.0 * into_second(even, hashed));
    assert!(into_second(odd, plain) < 1.01 * into_second(odd, hashed));
    // Small pages overfill some sets of a cache that their arrays just fit.
    assert_eq!(into_second("dot N=60000", hashed), 0.0);
    assert!((0.1..0.6).contains(&(into_second("dot N=60000", plain) / 480e3)));
}

#[test]
fn kinds_that_share_ports_wait_for_each_other() {
    let case = "softmax M=8 N=400";
    let rates = ["core.vector_ops=4", "core.issue=12", "core.adds=2", "core.window=400"];
    let [apart, shared] = ["23", "01"].map(|ports| {
        format!("core.ports=logic:0123,fma:01,add:{ports},max:{ports},compare:{ports}")
    });
    assert!(slowdown(case, &[&rates[..], &[&apart]].concat(), &[&shared]) > 1.1);
    // A product has nothing but FMAs to give them.
    let product = slowdown("matmul M=48 N=48 K=48", &[&rates[..], &[&apart]].concat(), &[&shared]);
    assert!((product - 1.0).abs() < 0.01, "{product}");
}

#[test]
fn a_sum_that_goes_through_memory_waits_for_each_store() {
    // Each step of k adds to two elements, which the next step loads again.
    let case = "matmul M=4 N=2 K=900 serial i,k,j";
    let [quick, slow] = ["core.forward_latency=10", "core.forward_latency=30"]
        .map(|latency| prediction(case, &[latency]).time_s * 1e9 / 3600.0);
    assert!((slow - quick - 20.0).abs() < 1.0, "{quick} {slow}");
}

#[test]
fn the_end_of_a_loop_is_foreseen_only_within_the_history() {
    let (case, costly) = ("gemv M=40 N=60 scalar", ["core.mispredict=1000", "core.history=100"]);
    let lost = |history| prediction(case, &[costly[0], history]).time_s * 1e9;
    let each = (lost("core.history=50") - lost(costly[1])) / 40.0;
    assert!((900.0..1100.0).contains(&each), "{each}");
}

#[test]
fn writing_back_adds_to_the_cost_of_a_line() {
    // Of four lines that come in two cycles each, one takes eight with its writing back.
    let slow = ["cache.L2.core_update=8GB/s", "cache.L2.core_streams=32GB/s"];
    takes("triad N=16384", &slow, 14.0 * 1024.0, Bound::Cache(1));
}

#[test]
fn arithmetic_that_memory_does_not_hide_adds_to_its_time() {
    let case = "dot N=100000000 scalar";
    let [hidden, added] =
        ["memory.overlap=1", "memory.overlap=0"].map(|it| prediction(case, &[it]));
    let core: f64 = hidden.parts.iter().map(|part| part.core_s).sum();
    let memory = 8e8 / 4e9;
    assert!((1.0..1.1).contains(&(hidden.time_s / memory)), "{hidden:#?}");
    assert!((added.time_s / (memory + core) - 1.0).abs() < 0.05, "{added:#?}");
}

#[test]
fn a_cold_call_reads_its_arguments_from_memory_once() {
    let machine = machine(&["memory.overlap=1"]);
    let cold =
        |case| predict_at(&onf(case, &machine), &machine, Call { cold: true, ..Call::default() });
    let (stream, bytes) = (cold("dot N=32768"), 8.0 * 32768.0);
    assert!((stream.traffic_bytes[1] / bytes - 1.0).abs() < 0.01, "{stream:#?}");
    assert!((stream.time_s * 4e9 / bytes - 1.0).abs() < 0.1 && stream.bound == Bound::Memory);
    // The panels that a product packs are not arguments, and what it uses again is cached.
    let product = cold("matmul M=128 N=128 K=128").traffic_bytes[1];
    assert!((product / (12.0 * 128.0 * 128.0) - 1.0).abs() < 0.02, "{product}");
    let large = "dot N=100000000";
    assert!(
        (cold(large).time_s / predict(&onf(large, &machine), &machine).time_s - 1.0).abs() < 0.01
    );
}

#[test]
fn an_argument_leaves_the_caches_that_other_code_overfills() {
    let machine = machine(&[]);
    let fetched = |between: &[f64]| {
        let call = Call { between, ..Call::default() };
        predict_at(&onf("dot N=1024", &machine), &machine, call).traffic_bytes[1]
    };
    assert_eq!([fetched(&[]), fetched(&[64.0, 64.0])], [0.0, 0.0]);
    assert!((fetched(&[0.0, 1e12]) / 4096.0 - 1.0).abs() < 0.02);
}

#[test]
fn the_interval_is_narrow_where_the_fma_ports_bind() {
    let width = |case| {
        let it = prediction(case, &[]);
        (it.time_high_s / it.time_s).ln()
    };
    assert!(width("matmul M=96 N=96 K=96") < 0.7 * width("dot N=100000000"));
}

#[test]
fn memory_that_keeps_up_with_all_workers_slows_none() {
    let ample = ["memory.bandwidth=16GB/s", "memory.core_bandwidth=4GB/s", "memory.overlap=0"];
    let [one, all] =
        ["dot N=100000000", "dot N=400000000 threads=4"].map(|c| prediction(c, &ample));
    assert!((all.time_s / one.time_s - 1.0).abs() < 0.02, "{one:#?} {all:#?}");
}

#[test]
fn a_drifting_clock_widens_the_interval_and_moves_nothing() {
    let [steady, drifting] = ["drift=0", "drift=0.2"].map(|drift| prediction("matmul", &[drift]));
    assert_eq!(steady.time_s, drifting.time_s);
    assert!(drifting.time_low_s < steady.time_low_s && steady.time_high_s < drifting.time_high_s);
}

#[test]
fn a_busy_host_slows_a_long_call_and_only_widens_the_interval_of_a_short_one() {
    let busy = ["sharing=0.3", "spell=10ms"];
    let [short, long] = ["triad N=1000 scalar", "dot N=1000000000 scalar"];
    assert!(slowdown(short, &[], &busy) < 1.01 && slowdown(long, &[], &busy) > 1.03);
    assert!(prediction(short, &busy).time_high_s > 1.001 * prediction(short, &[]).time_high_s);
}

#[test]
fn what_does_not_fit_still_has_a_time() {
    let fitting = prediction("triad N=67108864", &[]);
    assert_eq!((fitting.memory_bytes, fitting.fits), (1 << 30, Some(true)));
    assert_eq!(prediction("triad N=67108864", &["memory.reservation=1%"]).fits, Some(false));
    assert_eq!(prediction("triad", &["memory.capacity=unknown"]).fits, None);
    takes("dot N=100000000000000000", &[], 8e17 / 4.0, Bound::Memory);
}

#[track_caller]
fn assert_sound(prediction: &Prediction, what: &str) {
    let Prediction { time_low_s, time_s, time_high_s, traffic_bytes, .. } = prediction;
    let parts =
        prediction.parts.iter().map(|part| part.time_s).sum::<f64>() + prediction.overhead_s;
    let sound = 0.0 < *time_low_s
        && time_low_s < time_s
        && time_s < time_high_s
        && time_high_s.is_finite()
        && (parts / time_s - 1.0).abs() < 1e-9
        && traffic_bytes.iter().all(|bytes| bytes.is_finite() && *bytes >= 0.0)
        && traffic_bytes.is_sorted_by(|inner, outer| inner >= outer);
    assert!(sound, "{what}: {prediction:#?}");
}

#[test]
fn every_built_in_kernel_has_a_sound_prediction() {
    for (name, _) in BUILTINS {
        for options in ["threads=1", "threads=3", "scalar threads=7", "f64"] {
            let case = format!("{name} {options}");
            assert_sound(&prediction(&case, &[]), &case);
        }
    }
    for case in ["matmul K=0", "softmax M=0", "dot N=1", "causal N=1000000000 threads=4096"] {
        assert_sound(&prediction(case, &[]), case);
    }
}

#[test]
fn no_field_at_either_end_of_its_range_breaks_a_prediction() {
    let (usual, mut taken, mut refused) = (machine(&[]), 0, 0);
    for key in Key::all(MAX_CACHES).filter(|key| key.unit().is_some()) {
        for end in [0.0, 1e30] {
            let (mut machine, setting) =
                (usual.clone(), format!("{}={}", key.path(), key.format(&key.nearest(end))));
            if machine.set(&setting).is_ok() {
                for case in ["causal H=2 N=70 D=24 threads=3", "transpose M=3000 N=1000 threads=2"]
                {
                    assert_sound(&predict(&onf(case, &machine), &machine), &setting);
                }
                taken += 1;
            } else {
                refused += 1;
            }
        }
    }
    assert!(taken > 4 * refused, "{taken} settings are taken, and {refused} refused");
}

/// Layers whose weights are slices of one array are the worst case for the pairing of footprints.
#[test]
fn each_layer_of_a_deep_network_reads_its_weights_once() {
    const LAYERS: usize = 800;
    let layer = |at: usize| {
        format!("let t{}[i < 64] = max(0, sum(j < 64: W[{at},i,j] * t{at}[j]))\n", at + 1)
    };
    let layers: String = (0..LAYERS).map(layer).collect();
    let text = format!(
        "kernel deep(t0: f32[64], W: f32[{LAYERS},64,64]) -> y: f32[64] {{\n{layers}y = t{LAYERS}\n}}"
    );
    let (dnf, machine) = (rhocast_testkit::dnf(&text, DType::F32, &[]), machine(&[]));
    let options = Options { threads: 1, realization: Realization::Derived };
    let onf = derive(&dnf, &machine.shape(), &options).unwrap().onf;
    let ratio = predict(&onf, &machine).traffic_bytes[1] / (LAYERS * 64 * 64 * 4) as f64;
    assert!((0.98..1.1).contains(&ratio), "{ratio}");
}
