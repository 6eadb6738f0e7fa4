//! Times what the device layer adds to a kernel: `cargo run --release -p rhocast-device --example overheads`.

use std::error::Error;
use std::time::Instant;

use rhocast_device::{Arg, ArrayParameter, Cache, Compiler, Kernel, Signature};

/// Each worker counts to the run-time integer, so that a helper has time to take its share.
const SOURCE: &str = "void rhocast_phase(int phase, int worker, void *const *arrays,
    const long long *integers, char *scratch) { for (volatile int i = 0; i < *integers; i++); }";

fn median_s(calls: u32, mut call: impl FnMut()) -> f64 {
    let mut rounds = [(); 21].map(|()| {
        let start = Instant::now();
        (0..calls).for_each(|_| call());
        start.elapsed().as_secs_f64() / f64::from(calls)
    });
    rounds.sort_by(f64::total_cmp);
    rounds[rounds.len() / 2]
}

fn main() -> Result<(), Box<dyn Error>> {
    let home = tempfile::tempdir()?;
    let load = || Cache::under(home.path()).load(&Compiler::find()?, SOURCE);
    println!("compile and load     {:8.2?}", load()?.compile_time().unwrap_or_default());
    println!("cache hit            {:8.2} us", 1e6 * median_s(10, || drop(load())));

    let array = |written| ArrayParameter { name: "x".into(), bytes: 64, align: 4, written };
    let steps = rhocast_device::IntegerParameter { name: "steps".into(), range: 0..=i64::MAX };
    let (x, mut y) = ([0f32; 16], [0f32; 16]);
    for (workers, count) in [(1, 0), (1, 2000), (2, 2000)] {
        let signature = Signature {
            arrays: vec![array(false), array(false), array(true)],
            integers: vec![steps.clone()],
            phases: vec![workers],
            scratch_bytes: 4096,
            jumps: false,
        };
        let kernel = Kernel::new(load()?, signature)?;
        let time_s = median_s(5000, || {
            let arrays = &mut [Arg::read(&x), Arg::read(&x), Arg::write(&mut y)];
            kernel.launch(arrays, &[count]).expect("the arguments match");
        });
        println!("{workers} x {count:4} steps       {:8.2} us", 1e6 * time_s);
    }
    Ok(())
}
