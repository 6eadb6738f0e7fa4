//! Generated kernels on generated GPUs. The interpreters of tiles and of threads must give the bits of the DNF, or with
//! a matrix unit results that the oracle accepts.

use std::collections::BTreeMap;

use fastrand::Rng;
use rhocast_algebra::relax::relax;
use rhocast_algebra::{Bindings, DType, Dnf, Kernel};
use rhocast_derive::{GpuDerivation, GpuOptions, Pins, Realization, TileScale, derive_for_gpu};
use rhocast_machine::{GpuShape, MatrixUnit};
use rhocast_onf::grid::{self, census};
use rhocast_onf::tiled;
use rhocast_testkit::{dnf, shapes};

use crate::call::Call;
use crate::case::{Kernels, for_each, is_usual_run};
use crate::{fields, kernels, masked, program_writer};

/// How many cases each rule fired in.
#[derive(Default)]
struct Fired(BTreeMap<&'static str, usize>);

impl Fired {
    fn derive(
        &mut self,
        dnf: &Dnf,
        shape: &GpuShape,
        realization: Realization,
        relaxed: bool,
    ) -> GpuDerivation {
        let options = GpuOptions { realization, relaxed, pins: Pins::default(), compiler: None };
        self.note(derive_for_gpu(dnf, shape, &options).unwrap(), shape)
    }

    fn note(&mut self, mut derivation: GpuDerivation, shape: &GpuShape) -> GpuDerivation {
        let GpuDerivation { grid, reasons, .. } = &mut derivation;
        reasons.sort_by_key(|reason| reason.rule);
        reasons.dedup_by_key(|reason| reason.rule);
        reasons.iter().for_each(|reason| *self.0.entry(reason.rule).or_default() += 1);
        for launch in &grid.launches {
            let shared = grid.shared_bytes(launch);
            assert!(
                launch.threads <= shape.block_threads,
                "{} threads in {shape:?}",
                launch.threads
            );
            assert!(shared <= shape.block_shared, "{shared} B of shared memory in {shape:?}");
            // Where a compiler gets no cap, it may take all the registers that a thread can have.
            let is_capped = launch.registers < shape.registers;
            assert!(
                !is_capped
                    || launch.resident * launch.threads * launch.registers <= shape.core_registers
            );
        }
        derivation
    }

    #[track_caller]
    fn require(&self, rules: &[&str], least: usize) {
        let often = |rule: &&str| self.0.get(rule).is_some_and(|count| *count >= least);
        assert!(rules.iter().all(often) || !is_usual_run(), "{:?}", self.0);
    }
}

/// Interprets a call at one level, and judges what it gives.
fn check_level(call: &Call, derivation: &GpuDerivation, in_tiles: bool) -> Result<(), String> {
    let (GpuDerivation { tiled, grid, .. }, inputs) = (derivation, call.flat_inputs());
    let (who, found) = match in_tiles {
        true => ("a tile", tiled::interpret(tiled, &inputs, &call.integers)),
        false => ("a thread", grid::interpret(grid, &inputs, &call.integers)),
    };
    let found =
        found.map_err(|fault| format!("in {who}, {fault}")).and_then(|it| call.outcome(who, it));
    let judged = found.and_then(|found| match grid.factors.filter(|_| call.failure.is_none()) {
        None => call.compare(who, &found),
        Some(dtype) => call.clone().within_bounds(dtype, found).map(drop),
    });
    let listing = || if in_tiles { tiled.to_string() } else { grid.to_string() };
    let alone = std::env::var("RHOCAST_TEST_CASES").is_ok_and(|count| count == "1");
    judged.map_err(|why| if alone { format!("{why}\n{}", listing()) } else { why })
}

/// The same at both levels.
fn check(call: Call, derivation: &GpuDerivation, shape: &GpuShape) -> Result<(), String> {
    let both = [true, false].into_iter().try_for_each(|it| check_level(&call, derivation, it));
    both.map_err(|why| format!("{why}\n{shape:?}"))
}

fn exact(kernels: Kernels, first: u64, count: u64) -> Fired {
    let mut fired = Fired::default();
    for_each(kernels, first, count, |case| {
        let (call, shape) = (case.call(), shapes::generate_gpu(&mut Rng::with_seed(case.seed)));
        let grid = fired.derive(&call.dnf, &shape, case.options.realization.clone(), false);
        assert_eq!(grid.tiled.factors, None);
        check(call, &grid, &shape)
    });
    fired
}

#[test]
fn grids_are_interpreted_to_the_bits_of_the_dnf() {
    exact(kernels::generate, 1_000_000, 700)
        .require(&["vector", "transpose", "stream", "relay", "tile", "fuse"], 5);
}

#[test]
fn grids_from_many_fields_are_interpreted_to_the_bits_of_the_dnf() {
    exact(fields::generate, 1_100_000, 250).require(&["stream", "tile", "fuse"], 5);
}

#[test]
fn grids_in_many_styles_are_interpreted_to_the_bits_of_the_dnf() {
    exact(crate::needs::drafts, 3_700_000, 120).require(&["vector", "stream"], 5);
}

#[test]
fn the_oracle_accepts_what_a_matrix_unit_gives() {
    let mut fired = Fired::default();
    for (kernels, first, count) in [
        (kernels::products as Kernels, 1_200_000, 150),
        (fields::generate, 1_300_000, 60),
        (fields::fused, 4_000_000, 30),
    ] {
        for_each(kernels, first, count, |case| {
            let mut rng = Rng::with_seed(case.seed);
            let dtype = Some([DType::F16, DType::Bf16][rng.usize(..2)]);
            let bindings =
                Bindings { values: case.source.sizes.clone(), dtype, ..Bindings::default() };
            let mut dnf =
                Kernel::parse("generated", &case.source.text).unwrap().dnf(&bindings).unwrap();
            relax(&mut dnf);
            let mut shape = GpuShape { cores: [1, 3, 108][rng.usize(..3)], ..shapes::gpu() };
            shape.features.async_copy = rng.u8(..4) > 0;
            if dtype == Some(DType::F16) && rng.u8(..3) == 0 {
                shape.features.matrix = Some(MatrixUnit::ALL[1]);
            }
            let grid = fired.derive(&dnf, &shape, Realization::Derived, true);
            check(Call::tame(dnf, case.seed), &grid, &shape)
        });
    }
    fired.require(&["matrix", "online softmax"], 15);
}

#[test]
fn programs_give_the_bits_of_the_dnf_and_fail_as_it_does() {
    exact(program_writer::written, 4_100_000, 250).require(&["scan", "host loop"], 3);
    exact(program_writer::generated, 4_200_000, 120);
}

/// Its own threads are Triton's business, so only the tiles are run.
#[test]
fn the_tiles_for_a_compiler_are_right_at_every_scale() {
    let mut fired = Fired::default();
    let families = [
        (kernels::generate as Kernels, 80),
        (kernels::products, 30),
        (fields::generate, 30),
        (fields::fused, 15),
        (program_writer::written, 50),
    ];
    for ((kernels, count), first) in families.into_iter().zip((4_300_000..).step_by(100_000)) {
        for_each(kernels, first, count, |case| {
            let (mut dnf, mut rng) = (case.dnf(), Rng::with_seed(case.seed));
            let (relaxed, shape) = (rng.bool(), GpuShape { cores: rng.i64(1..4), ..shapes::gpu() });
            if relaxed {
                relax(&mut dnf);
            }
            let compiler = rng.choice([TileScale::Half, TileScale::Derived, TileScale::Double]);
            let options = GpuOptions {
                realization: Realization::Derived,
                relaxed,
                pins: Pins::default(),
                compiler,
            };
            let derivation = fired.note(derive_for_gpu(&dnf, &shape, &options).unwrap(), &shape);
            check_level(&Call::tame(dnf, case.seed), &derivation, true)
        });
    }
    fired.require(&["matrix", "online softmax", "tile", "stream"], 5);
}

#[test]
fn a_pin_is_refused_or_changes_no_result() {
    let mut fired = Fired::default();
    for (kernels, first) in
        [(fields::generate as Kernels, 4_800_000), (kernels::products, 4_900_000)]
    {
        for_each(kernels, first, 40, |case| {
            let mut rng = Rng::with_seed(case.seed);
            let (relaxed, mut pins) = (rng.bool(), Pins::default());
            let bindings = Bindings {
                values: case.source.sizes.clone(),
                dtype: relaxed.then_some(DType::F16),
                ..Bindings::default()
            };
            let mut dnf =
                Kernel::parse("pinned", &case.source.text).unwrap().dnf(&bindings).unwrap();
            if relaxed {
                relax(&mut dnf);
            }
            match rng.u8(..4) {
                0 => pins.pack = Some((1 << rng.u8(..4), 1 << rng.u8(..3))),
                1 => pins.block = Some(1 << rng.u8(..8)),
                2 => pins.rows = Some(1 << rng.u8(..9)),
                _ => pins.threads = Some(32 << rng.u8(..6)),
            }
            let options =
                GpuOptions { realization: Realization::Derived, relaxed, pins, compiler: None };
            let shape = GpuShape { cores: rng.i64(1..4), ..shapes::gpu() };
            let Ok(derivation) = derive_for_gpu(&dnf, &shape, &options) else { return Ok(()) };
            assert!(
                derivation
                    .grid
                    .launches
                    .iter()
                    .all(|it| pins.threads.is_none_or(|pin| [1, pin].contains(&it.threads)))
            );
            check(Call::tame(dnf, case.seed), &fired.note(derivation, &shape), &shape)
                .map_err(|why| format!("{pins:?}: {why}"))
        });
    }
    fired.require(&["pinned"], 8);
}

/// Sizes at which tiles, pipelines and ranges that the generated cases are too small for come about.
#[test]
fn large_tiles_and_long_rows_are_right() {
    let cases: [(&str, &[(&str, i64)]); 9] = [
        ("matmul", &[("M", 9), ("N", 17), ("K", 1100)]),
        ("matmul", &[("M", 4), ("N", 4), ("K", 17_000)]),
        ("matmul", &[("M", 136), ("N", 132), ("K", 200)]),
        ("causal", &[("H", 1), ("N", 140), ("T", 300), ("D", 8)]),
        ("causal", &[("H", 2), ("G", 1), ("N", 72), ("D", 24)]),
        ("decode", &[("H", 4), ("G", 2), ("T", 2100), ("D", 16)]),
        ("decode", &[("H", 1), ("T", 2049), ("D", 17)]),
        ("softmax", &[("M", 3), ("N", 8200)]),
        ("layernorm", &[("M", 2), ("N", 50_000)]),
    ];
    let (mut fired, shape) = (Fired::default(), GpuShape { cores: 1, ..shapes::gpu() });
    for ((name, sizes), dtype) in
        cases.iter().flat_map(|case| [(case, DType::F32), (case, DType::F16)])
    {
        let (mut dnf, relaxed) = (dnf(name, dtype, sizes), dtype == DType::F16);
        if relaxed {
            relax(&mut dnf);
        }
        let grid = fired.derive(&dnf, &shape, Realization::Derived, relaxed);
        assert_eq!(check(Call::tame(dnf, 1), &grid, &shape), Ok(()), "{name} {dtype} {sizes:?}");
    }
    fired.require(&["online softmax"], 4);
    fired.require(&["split reduction"], 2);
}

/// A copy needs a product in which each element is read 512 times. So only the tiles are run.
#[test]
fn packed_operands_are_right() {
    let mut fired = Fired::default();
    for (arguments, term, compiler) in [
        ("A: f16[512,9], B: f16[9,512]", "A[i,k] * B[k,j]", None),
        ("A: f16[512,8], B: i8[8,512]", "exp(A[i,k]) * B[k,j]", None),
        ("A: f32[512,8], B: f32[512,8]", "A[i,k] * B[j,k]", Some(TileScale::Derived)),
    ] {
        let text =
            format!("kernel k({arguments}) -> C: f32[512,512] {{ C[i,j] = sum(k: {term}) }}");
        let dnf = Kernel::parse("packed", &text).unwrap().dnf(&Bindings::default()).unwrap();
        let shape = GpuShape { cores: 1, ..shapes::gpu() };
        let options = GpuOptions {
            realization: Realization::Derived,
            relaxed: compiler.is_none(),
            pins: Pins::default(),
            compiler,
        };
        let derivation = fired.note(derive_for_gpu(&dnf, &shape, &options).unwrap(), &shape);
        assert_eq!(check_level(&Call::tame(dnf, 1), &derivation, true), Ok(()), "{text}");
    }
    fired.require(&["packing"], 3);
}

#[test]
fn masked_infinities_and_nans_reach_no_result_on_a_matrix_unit() {
    let (mut fired, shape) = (Fired::default(), GpuShape { cores: 1, ..shapes::gpu() });
    for call in masked::calls(DType::F16).into_iter().chain(masked::calls(DType::Bf16)) {
        let (grid, name) =
            (fired.derive(&call.dnf, &shape, Realization::Derived, true), call.dnf.name.clone());
        assert!(grid.tiled.factors.is_some(), "{name}");
        assert_eq!(check(call, &grid, &shape), Ok(()), "{name}");
    }
    fired.require(&["matrix", "online softmax"], 4);
}

#[test]
fn the_oracle_refuses_a_matrix_product_that_lacks_a_term() {
    let call = Call::tame(dnf("matmul", DType::F16, &[("M", 8), ("N", 8), ("K", 512)]), 1);
    let mut lacking = call.inputs.clone();
    lacking[0][0] += 0.5;
    let expected = Call::new(call.dnf.clone(), lacking, Vec::new()).expected;
    assert!(call.within_bounds(DType::F16, expected).is_err());
}

#[test]
fn accesses_are_coalesced_and_wide_and_miss_each_others_banks() {
    let counted = |name, dtype, sizes: &[(&str, i64)]| {
        let (call, shape) = (Call::tame(dnf(name, dtype, sizes), 1), shapes::gpu());
        let (shape, relaxed) = (GpuShape { cores: 1, ..shape }, dtype == DType::F16);
        let grid = Fired::default().derive(&call.dnf, &shape, Realization::Derived, relaxed);
        (census(&grid.grid, &call.inputs, &call.integers).unwrap(), grid.tiled.factors.is_some())
    };
    let square = [("M", 128), ("N", 128)];
    for (found, on_matrix_unit) in [
        counted("matmul", DType::F32, &[("M", 128), ("N", 128), ("K", 64)]),
        counted("matmul", DType::F16, &[("M", 128), ("N", 128), ("K", 128)]),
        counted("attention", DType::F16, &[("H", 1), ("N", 128), ("D", 64)]),
        counted("transpose", DType::F32, &square),
        counted("triad", DType::F16, &[("N", 8192)]),
        counted("gemv", DType::F32, &[("M", 512), ("N", 256)]),
        counted("softmax", DType::F32, &[("M", 8), ("N", 2048)]),
        counted("decode", DType::F16, &[("H", 1), ("T", 512), ("D", 128)]),
    ] {
        // A matrix unit leaves each thread two neighbouring results, and a warp half sectors of them.
        let (narrow, wasted) = if on_matrix_unit { (35, 35) } else { (2, 2) };
        let percent = |bytes: i64| 100 * bytes / found.asked_bytes;
        assert_eq!(found.conflicts, 0, "{found:?}");
        assert!(percent(found.vector_bytes) >= 100 - narrow, "{found:?}");
        assert!(percent(found.sector_bytes) <= 100 + wasted, "{found:?}");
    }
    // The census can find a conflict: this is one of the limits that the manual gives.
    assert!(counted("transpose", DType::F16, &square).0.conflicts > 0);
}

#[test]
fn names_do_not_change_a_grid() {
    let texts = [
        "kernel f(A: f16[96,80], B: f16[80,72]) -> C: f16[96,72] { C[i,j] = sum(k: A[i,k] * B[k,j]) }",
        "kernel z(Z: f16[96,80], Y: f16[80,72]) -> X: f16[96,72] { X[c,b] = sum(a: Z[c,a] * Y[a,b]) }",
    ];
    for relaxed in [false, true] {
        let [one, other] = texts.map(|text| {
            let dnf = dnf(text, DType::F16, &[]);
            let grid = Fired::default().derive(&dnf, &shapes::gpu(), Realization::Derived, relaxed);
            let launch = grid.grid.launches.into_iter().next().unwrap();
            (launch.blocks, launch.threads, launch.body)
        });
        assert_eq!(one, other);
    }
}
