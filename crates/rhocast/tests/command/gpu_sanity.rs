//! What must hold of any prediction for a GPU.

use rhocast::{DType, Kernel, Machine, Options, Prediction, Realization};
use rhocast_testkit::{EXAMPLES, examples};

/// Each built-in kernel at sizes that fill any GPU, and a size that its work is proportional to.
const LARGE: [(&str, &[(&str, i64)]); 13] = [
    ("matmul", &[("M", 8192), ("N", 4096), ("K", 2048)]),
    ("bmm", &[("B", 2048), ("M", 256), ("N", 256), ("K", 64)]),
    ("gemv", &[("M", 32768), ("N", 16384)]),
    ("transpose", &[("M", 32768), ("N", 8192)]),
    ("softmax", &[("M", 65536), ("N", 4096)]),
    ("layernorm", &[("M", 65536), ("N", 4096)]),
    ("dot", &[("N", 1 << 28)]),
    ("triad", &[("N", 1 << 28)]),
    ("stencil", &[("M", 32768), ("N", 8192)]),
    ("conv", &[("H", 1024), ("W", 256), ("C", 128), ("O", 128)]),
    ("attention", &[("B", 64), ("H", 16), ("N", 2048), ("D", 128)]),
    ("causal", &[("B", 64), ("H", 16), ("N", 2048), ("D", 128)]),
    ("decode", &[("B", 64), ("H", 32), ("G", 8), ("T", 8192)]),
];
const BOTH: [Realization; 2] = [Realization::Derived, Realization::Library];

/// A prediction, which must stay within the data sheet.
fn checked(kernel: &Kernel, machine: &Machine, options: &Options) -> Prediction {
    let derivation = kernel.derive(&options.clone().machine(machine.clone())).unwrap();
    let p = derivation.predict();
    let case = format!("{} on {}, {:?}", kernel.name(), machine.name(), derivation.arrays());
    let sheet = |path| machine.number(path).unwrap().unwrap();
    assert!(0.0 < p.time_low_s && p.time_low_s < p.time_s, "{case}: {p:?}");
    assert!(p.time_s < p.time_high_s && p.time_high_s < 4.0 * p.time_s, "{case}: {p:?}");
    let parts: f64 = p.parts.iter().map(|part| part.time_s).sum();
    assert!(((parts + p.overhead_s) / p.time_s - 1.0).abs() < 1e-9, "{case}");
    assert!((20.0..=sheet("energy.limit")).contains(&p.power_w.unwrap()), "{case}");
    assert!(p.flops as f64 / p.time_s < sheet("peak.f16"), "{case}");
    assert!(p.traffic_bytes[1] / p.time_s < sheet("memory.bandwidth"), "{case}");
    p
}

fn machines() -> impl Iterator<Item = Machine> {
    rhocast_machine::Machine::builtin_names().map(|name| Machine::open(name).unwrap())
}

#[test]
fn large_work_takes_twice_as_long_at_twice_the_size_and_ours_is_near_a_library() {
    assert_eq!(LARGE.len(), Kernel::builtins().count());
    let kernels = LARGE.map(|(name, sizes)| (Kernel::new(name).unwrap(), sizes));
    for (at, machine) in machines().enumerate() {
        for (turn, (kernel, sizes)) in kernels.iter().enumerate() {
            let dtype = [DType::F32, DType::F16][(at + turn) % 2];
            let predict = |realization: Realization, factor: i64| {
                let options = Options::new().dtype(dtype).realization(realization);
                let options = options.size(sizes[0].0, factor * sizes[0].1);
                let options = sizes[1..].iter().fold(options, |all, (name, n)| all.size(*name, *n));
                checked(kernel, &machine, &options)
            };
            let case = format!("{} in {dtype} on {}", kernel.name(), machine.name());
            let [ours, theirs] = BOTH.map(|realization| {
                let [once, twice] = [1, 2].map(|factor| predict(realization.clone(), factor));
                let growth = twice.time_s / once.time_s;
                assert!((1.7..2.3).contains(&growth), "{case}, {realization:?}: {growth}");
                once
            });
            // A library also reaches matrix units that we have no instructions for.
            let most =
                if ours.reached == Some(0.0) && theirs.reached > Some(0.0) { 30.0 } else { 6.0 };
            let ratio = ours.time_s / theirs.time_s;
            assert!((0.2..most).contains(&ratio), "{case}: {ratio}");
        }
    }
}

#[test]
fn any_kernel_has_a_prediction_at_its_own_sizes_and_at_the_least() {
    let files = examples().into_iter().map(|name| format!("{EXAMPLES}/{name}.moa"));
    let names = Kernel::builtins().map(String::from).chain(files);
    let machines: Vec<Machine> = machines().collect();
    let (mut derived, mut refused) = (0, 0);
    for (name, machine) in names.zip(machines.iter().cycle()) {
        let kernel = Kernel::new(&name).unwrap();
        for realization in BOTH {
            let options = Options::new().realization(realization);
            checked(&kernel, machine, &options);
            let least =
                kernel.sizes().flat_map(|size| [0, 1].map(|n| options.clone().size(size, n)));
            for options in least {
                if kernel.derive(&options.clone().machine(machine.clone())).is_ok() {
                    checked(&kernel, machine, &options);
                    derived += 1;
                } else {
                    refused += 1;
                }
            }
        }
    }
    assert!(derived > 4 * refused, "{derived} least sizes are derived, and {refused} refused");
}

#[test]
fn the_few_threads_of_a_block_that_move_its_data_are_counted() {
    let options = Options::new().size("M", 32768).size("N", 8192);
    for machine in machines() {
        let read = checked(&Kernel::new("transpose").unwrap(), &machine, &options).traffic_bytes[0];
        assert_eq!(read, 4.0 * 32768.0 * 8192.0, "{}", machine.name());
    }
}

#[test]
fn a_triangle_costs_its_part_of_the_square_wherever_its_blocks_lie() {
    let machine = Machine::open("a100-80gb").unwrap();
    for heads in [24, 25, 27, 32, 36, 48] {
        let dtype = [DType::F16, DType::F32][heads as usize % 2];
        let options = Options::new().dtype(dtype).size("H", heads).size("N", 8192);
        let [square, triangle] = ["attention", "causal"]
            .map(|name| checked(&Kernel::new(name).unwrap(), &machine, &options).time_s);
        assert!((0.47..0.65).contains(&(triangle / square)), "{heads}: {triangle} of {square}");
    }
}

#[test]
fn a_roofline_has_no_fitted_feed_and_calls_no_assumed_rate_measured() {
    let roofs = |machine: &Machine, realization| {
        let options = Options::new().machine(machine.clone()).dtype(DType::F16);
        let derivation = Kernel::new("matmul").unwrap().derive(&options.realization(realization));
        let roofs = derivation.unwrap().roofline().roofs;
        roofs.into_iter().map(|roof| (roof.source, roof.measured)).collect::<Vec<_>>()
    };
    let (l2, memory) = (String::from("L2"), String::from("memory"));
    let h200 = Machine::open("h200").unwrap();
    assert_eq!(h200.number("cache.L2.size").unwrap(), Some(f64::from(60 << 20)));
    assert_eq!(roofs(&h200, Realization::Library), [(memory.clone(), false)]);
    assert_eq!(roofs(&h200, Realization::Derived), [(l2.clone(), false), (memory.clone(), false)]);

    let folder = tempfile::tempdir().unwrap();
    let (file, text) =
        (folder.path().join("m.toml"), include_str!("../../../machine/builtin/h200.toml"));
    let l2_table = "[cache.L2]\nbandwidth = { value = '5 TB/s', source = 'measured' }";
    std::fs::write(&file, text.replace("[cache.L2]", l2_table)).unwrap();
    let probed = Machine::open(file.to_str().unwrap()).unwrap();
    assert_eq!(roofs(&probed, Realization::Library), [(memory.clone(), false)]);
    assert_eq!(roofs(&probed, Realization::Derived), [(l2, true), (memory, false)]);
}
