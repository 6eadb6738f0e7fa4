//! What a machine does not know, it takes from the most similar built-in ones that do.

use rhocast_machine::{Key, Machine};

use super::tuning::{Quantity, Scale};

/// The distances between two chips of one architecture, two architectures, and two vendors. A field
/// that differs by a factor of e adds a half.
const OTHER_CHIP: f64 = 1.0;
const OTHER_ARCHITECTURE: f64 = 2.0;
const OTHER_VENDOR: f64 = 10.0;
/// Added to each distance, since even two cards of one kind differ.
const SAME_CARD: f64 = 0.2;
/// The fields that tell a large part from a small one, and an old from a new.
const TRAITS: [Key; 5] =
    [Key::PeakF32, Key::PeakF64, Key::PeakF16, Key::Bandwidth, Key::PowerLimit];

/// The built-in machines but for the one of the same name.
pub(super) struct Relatives<'a> {
    machine: &'a Machine,
    /// Each with its distance, the most similar first.
    others: Vec<(f64, &'static Machine)>,
}

impl<'a> Relatives<'a> {
    pub fn of(machine: &'a Machine) -> Relatives<'a> {
        let all = Machine::builtin_names().filter_map(Machine::builtin);
        let others = all.filter(|other| other.name != machine.name);
        let mut others: Vec<_> = others.map(|other| (distance(machine, other), other)).collect();
        others.sort_by(|a, b| a.0.total_cmp(&b.0));
        Relatives { machine, others }
    }

    /// The nearest that knows a field, with its value.
    pub fn nearest(&self, key: Key) -> Option<(&'static Machine, f64)> {
        self.others.iter().find_map(|(_, other)| Some((*other, other.number(key)?)))
    }

    /// The value of a quantity for this machine, and the name of the nearest lender. It is a geometric
    /// mean, with weights of 1 / distance². The further the nearest is, the more that mean gives way
    /// to the median of its vendor's machines.
    pub fn lend(&self, quantity: &Quantity) -> Option<(f64, &'static str)> {
        let known = |(distance, other): &(f64, &'static Machine)| {
            Some((*distance, *other, self.rescaled(quantity, other)?))
        };
        let known: Vec<_> = self.others.iter().filter_map(known).collect();
        let &(distance, lender, _) = known.first()?;
        let weight = |other: f64| (SAME_CARD + other).powi(-2);
        let weights: f64 = known.iter().map(|(apart, ..)| weight(*apart)).sum();
        let value: f64 =
            known.iter().map(|(apart, _, value)| value.powf(weight(*apart) / weights)).product();
        let is_kin = |other| vendor(other) == vendor(self.machine);
        let peers = known.iter().filter(|(_, other, _)| is_kin(other) || !is_kin(lender));
        let mut values: Vec<f64> = peers.map(|(.., value)| *value).collect();
        values.sort_by(f64::total_cmp);
        let median = (values[(values.len() - 1) / 2] * values[values.len() / 2]).sqrt();
        let trust = 1.0 / (1.0 + distance);
        Some((value.powf(trust) * median.powf(1.0 - trust), &lender.name))
    }

    /// Another machine's value, on this one's scale. One chip spends the same energy on any board.
    fn rescaled(&self, quantity: &Quantity, other: &Machine) -> Option<f64> {
        let value = other.number(quantity.key)?;
        match quantity.scale {
            Scale::WholeLimit if isa(other) == isa(self.machine) => Some(value),
            scale => Some(value / scale.on(other)? * scale.on(self.machine)?),
        }
    }
}

fn isa(machine: &Machine) -> &str {
    machine.isa().unwrap_or_default()
}

/// Such as `sm_` of `sm_89`, and `gfx` of `gfx90a`.
fn vendor(machine: &Machine) -> &str {
    isa(machine).split(|c: char| c.is_ascii_digit()).next().unwrap_or_default()
}

/// Such as `sm_8` and `gfx90`.
fn architecture(machine: &Machine) -> &str {
    isa(machine).strip_suffix(|_| true).unwrap_or_default()
}

fn distance(a: &Machine, b: &Machine) -> f64 {
    let kinship = match () {
        () if isa(a) == isa(b) => 0.0,
        () if architecture(a) == architecture(b) => OTHER_CHIP,
        () if vendor(a) == vendor(b) => OTHER_ARCHITECTURE,
        () => OTHER_VENDOR,
    };
    let apart = |key: &Key| Some((a.number(*key)? / b.number(*key)?).ln().abs());
    kinship + TRAITS.iter().filter_map(apart).sum::<f64>() / 2.0
}
