//! The hunt for cliffs: generated kernels, each predicted and compared with its roofline's time. No clock is read.
//!
//! `RHOCAST_TEST_CASES=3000 cargo test -p rhocast --test hunt generated -- --nocapture` hunts further, and lists
//! every kernel that is far off. `RHOCAST_TEST_SEED` sets the first seed.

mod cliffs;
mod gpus;
mod spellings;
mod styles;

use rhocast::{Kernel, Machine, Options, Prediction};
use styles::Draft;

/// A kernel is far off at this many times its roofline's time.
const FAR_OFF: f64 = 4.0;

/// The prediction for one core of the stored machine.
fn predicted(text: &str, sizes: &[(&str, i64)]) -> Prediction {
    let machine =
        Machine::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hunt/machine.toml")).unwrap();
    let options = Options::new().machine(machine).threads(1);
    let options = sizes.iter().fold(options, |options, (name, value)| options.size(*name, *value));
    let derivation = Kernel::new(text).and_then(|kernel| kernel.derive(&options));
    derivation.unwrap_or_else(|error| panic!("{error}\n{text}")).predict()
}

/// How many times its roofline's time a call takes, without the cost of calling.
fn excess(prediction: &Prediction) -> f64 {
    (prediction.time_s - prediction.overhead_s) / prediction.roofline_s.unwrap()
}

#[test]
fn generated_kernels_stay_near_their_rooflines() {
    let number = |name, usual| std::env::var(name).map_or(usual, |it| it.parse().unwrap());
    let (first, count) = (number("RHOCAST_TEST_SEED", 0u64), number("RHOCAST_TEST_CASES", 200));
    let (mut all, mut below) = (Vec::new(), Vec::new());
    for seed in first..first + count {
        let (text, styles) = Draft::kernel(seed, false);
        let prediction = predicted(&text, &[("past", 100)]);
        // A call of a few microseconds is mostly the starting of loops.
        if prediction.time_s < 25e-6 {
            continue;
        }
        if prediction.least_s > Some(prediction.time_s) {
            below.push(format!(
                "seed {seed}: {:?} s against {} s\n{text}",
                prediction.least_s, prediction.time_s
            ));
        }
        let excess = excess(&prediction);
        if excess > FAR_OFF {
            let advice =
                prediction.advice.last().unwrap_or_else(|| panic!("no advice for\n{text}"));
            println!(
                "seed {seed}, {excess:.1}×, {}: {}\n{text}\n",
                styles.join(", "),
                advice.message
            );
        }
        all.push(excess);
    }
    all.sort_by(f64::total_cmp);
    let [median, high, highest] = [50, 90, 99].map(|percent| all[all.len() * percent / 100]);
    let far = all.iter().filter(|excess| **excess > FAR_OFF).count();
    println!(
        "of {}: {far} far off, median {median:.2}×, 90% {high:.2}×, 99% {highest:.2}×",
        all.len()
    );
    println!("{} are predicted below their lower bounds", below.len());
    // The bound does not see what is common to several stages, or every element that a guard skips.
    assert!(50 * below.len() <= all.len(), "{}", below.join("\n"));
    assert!(median < 2.0 && high < FAR_OFF && highest < 16.0);
}
