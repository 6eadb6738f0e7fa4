//! The cases that a seed stands for.
//!
//! Each case has a time to aim at. Its sizes get random proportions, and then grow or shrink
//! together until the prediction is near that time. No case is dropped for its error.

use fastrand::Rng;
use rhocast_device::host;

use super::{Case, Spec, Suite};
use crate::kernel::STRUCTURAL;
use crate::{
    DType, Derivation, Device, Error, Kernel, Launch, Machine, Options, Realization, Result,
};

pub(super) const SHORTEST_S: f64 = 1e-6;
/// The most memory of a case: far more than caches hold, and little to fill in every round.
const MOST_BYTES: u64 = 512 << 20;
/// The size that one with no default starts from.
const USUAL_SIZE: i64 = 64;
/// Each size starts within this factor of its default.
const LOPSIDED: f64 = 3.0;
/// A case is taken if it is predicted within this factor of its aim.
const NEAR: f64 = 2.0;
/// Steps towards the aim for one kernel, and kernels that are tried for one aim.
const STEPS: usize = 6;
const ATTEMPTS: usize = 200;
/// The letters of generated einsums.
const LETTERS: &str = "ijklm";

/// Reads the user's kernels.
fn kernels(names: &[String]) -> Result<Vec<(String, Kernel)>> {
    names.iter().map(|name| Ok((name.clone(), Kernel::new(name)?))).collect()
}

pub(super) fn cases(
    suite: &Suite,
    machine: &Machine,
    lacks_f64: bool,
) -> Result<Vec<(Case, Derivation)>> {
    let shortest_s = SHORTEST_S.max(NEAR * least_s(suite, machine)?);
    aimed(suite, machine, (shortest_s, suite.longest_s), lacks_f64, |spec| spec)
}

/// Warm cases in the derived realization on one thread, which aim at times between these.
pub(super) fn derived(
    suite: &Suite,
    machine: &Machine,
    aims_s: (f64, f64),
) -> Result<Vec<(Case, Derivation)>> {
    aimed(suite, machine, aims_s, false, |spec| Spec {
        realization: Realization::Derived,
        threads: 1,
        cold: false,
        ..spec
    })
}

fn aimed(
    suite: &Suite,
    machine: &Machine,
    (shortest_s, longest_s): (f64, f64),
    lacks_f64: bool,
    change: fn(Spec) -> Spec,
) -> Result<Vec<(Case, Derivation)>> {
    let given = kernels(&suite.kernels)?;
    let builtins = kernels(&Kernel::builtins().map(String::from).collect::<Vec<_>>())?;
    let free = host::memory().map_or(u64::MAX, |m| m.available.unwrap_or(m.capacity) / 4);
    let (random, device) = (Rng::with_seed(suite.seed), suite.device);
    let mut draw = Draw { random, machine, device, lacks_f64, bytes: MOST_BYTES.min(free) };
    let mut aims: Vec<usize> = (0..suite.cases).collect();
    draw.random.shuffle(&mut aims);
    let case = |(at, aim): (usize, usize)| {
        let fraction = (aim as f64 + draw.random.f64()) / suite.cases as f64;
        let aim_s = shortest_s * (longest_s / shortest_s).max(1.0).powf(fraction);
        for attempt in 0..ATTEMPTS {
            // A kernel that cannot take so long, or so little, gives way to another.
            let (name, kernel) = match (at + attempt / (ATTEMPTS / 4)) % 3 {
                0 => draw.einsum()?,
                1 if !given.is_empty() => given[draw.random.usize(..given.len())].clone(),
                _ => builtins[draw.random.usize(..builtins.len())].clone(),
            };
            let spec = change(draw.spec(name, &kernel, suite.cold));
            if let Some((spec, derivation)) = draw.aim(spec, &kernel, aim_s) {
                return Ok((spec.predict(&kernel, &derivation), derivation));
            }
        }
        let (time, name) = (crate::text::seconds(aim_s), machine.name());
        Err(Error::input(format!("no kernel that was drawn takes about {time} on {name}")))
    };
    aims.into_iter().enumerate().map(case).collect()
}

/// Nothing is quicker than a copy of two elements, which on a GPU takes microseconds.
fn least_s(suite: &Suite, machine: &Machine) -> Result<f64> {
    let options = Options::new()
        .machine(machine.clone())
        .device(suite.device)
        .cold(suite.cold)
        .threads(1)
        .size("i", 2);
    Ok(Kernel::einsum("i->i")?.derive(&options)?.predict().time_s)
}

struct Draw<'a> {
    random: Rng,
    machine: &'a Machine,
    device: Device,
    lacks_f64: bool,
    bytes: u64,
}

impl Draw<'_> {
    /// One to three operands of rank one to three, and a result with any of their letters.
    fn einsum(&mut self) -> Result<(String, Kernel)> {
        let mut letters: Vec<char> = LETTERS.chars().take(self.random.usize(2..=5)).collect();
        let operands = [1, 2, 2, 2, 2, 3][self.random.usize(..6)];
        let mut operand = |_| {
            self.random.shuffle(&mut letters);
            let rank = [1, 2, 2, 3, 3][self.random.usize(..5)];
            letters.iter().take(rank).collect::<String>()
        };
        let operands: Vec<String> = (0..operands).map(&mut operand).collect();
        letters.retain(|letter| operands.iter().any(|operand| operand.contains(*letter)));
        self.random.shuffle(&mut letters);
        letters.truncate([0, 1, 1, 2, 2, 2, 3, 3][self.random.usize(..8)]);
        let einsum = format!("{}->{}", operands.join(","), String::from_iter(letters));
        Ok((einsum.clone(), Kernel::einsum(&einsum)?))
    }

    /// All but the sizes.
    fn spec(&mut self, name: String, kernel: &Kernel, cold: bool) -> Spec {
        let realization = match self.random.usize(..10) {
            0..6 => Realization::Derived,
            6..8 => Realization::SingleRow,
            _ => {
                // An einsum's indices have the names of its sizes.
                let indices = kernel.sizes().filter(|_| kernel.0.is_einsum());
                let mut order: Vec<String> = indices.map(String::from).collect();
                self.random.shuffle(&mut order);
                Realization::Scalar(order)
            }
        };
        let dtype = (self.random.usize(..4) == 0 && !self.lacks_f64).then_some(DType::F64);
        let threads = if self.random.bool() { self.machine.0.shape().cores as usize } else { 1 };
        Spec {
            kernel: name,
            sizes: Vec::new(),
            dtype,
            realization,
            threads,
            launch: Launch::Stream,
            cold,
            harness: Default::default(),
        }
    }

    /// The spec with sizes at which it takes about `aim_s`, unless it refuses them or has none.
    fn aim(&mut self, mut spec: Spec, kernel: &Kernel, aim_s: f64) -> Option<(Spec, Derivation)> {
        // A third of the cases have powers of two as sizes, where caches conflict most.
        let powers_of_two = self.random.usize(..3) == 0;
        let defaults = kernel.defaults().map(|(name, value)| (name, value.unwrap_or(USUAL_SIZE)));
        let mut lopsided = |value: i64| value as f64 * LOPSIDED.powf(2.0 * self.random.f64() - 1.0);
        let free = defaults.filter(|(_, value)| *value > STRUCTURAL);
        let starts: Vec<_> = free.map(|(name, value)| (name, lopsided(value))).collect();
        let mut scale = 1.0f64;
        for _ in 0..STEPS {
            let size = |start: f64| match (start * scale).max(2.0) {
                size if powers_of_two => size.log2().round().exp2() as i64,
                size => size.round() as i64,
            };
            spec.sizes =
                starts.iter().map(|(name, start)| ((*name).into(), size(*start))).collect();
            let derivation = spec.derive(kernel, self.machine, self.device).ok()?;
            let predicted = derivation.predict();
            let ratio = aim_s / predicted.time_s;
            if (1.0 / NEAR..=NEAR).contains(&ratio) {
                return (predicted.memory_bytes <= self.bytes).then_some((spec, derivation));
            }
            scale *= ratio.powf(1.0 / starts.len().max(1) as f64);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_gpu_has_cases_for_the_shortest_aim() {
        for name in rhocast_machine::Machine::builtin_names() {
            let suite = Suite { cases: 3, longest_s: SHORTEST_S, ..Suite::new(1) };
            let drawn = cases(&suite, &Machine::open(name).unwrap(), false);
            assert_eq!(drawn.map(|cases| cases.len()).map_err(|why| why.to_string()), Ok(3));
        }
    }
}
