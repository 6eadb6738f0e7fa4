//! The power of one realization: kept in the machine file when a run has measured it, and found again.

use rhocast_machine::{PowerKey, Realized};

use crate::{ArrayInfo, Derivation, Error, PowerSource, Result};

#[doc(hidden)]
impl Derivation {
    /// The best figure that the machine has.
    pub fn power(&self) -> Option<(f64, PowerSource)> {
        let (realization, precision) = self.realization_key();
        let own = Realized::new(realization, precision.name());
        rhocast_model::best_power(&self.machine().0, || key(self), own, self.cost().model.power_w)
    }

    /// Keeps a measured figure in the file of `local`.
    pub(crate) fn keep_power(&self, watts: f64) -> Result<()> {
        self.options().device.store()?.keep_power(key(self), watts).map_err(Error::from_measure)
    }
}

fn key(derivation: &Derivation) -> PowerKey {
    let names = derivation.integers().iter().map(|integer| &integer.name);
    let integers = names.zip(derivation.integer_values()).map(|(name, n)| format!(" {name}={n}"));
    let realization = &derivation.options().realization;
    // FNV-1a, since the standard library's hash may change between releases.
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = derivation.form().to_string().bytes().fold(0xcbf2_9ce4_8422_2325, mix);
    PowerKey {
        kernel: derivation.title() + &integers.collect::<String>(),
        realization: match realization.order() {
            Some(order) => format!("scalar {order}"),
            None => realization.name().into(),
        },
        dtype: ArrayInfo::types(derivation.arrays()).join(","),
        threads: derivation.threads() as i64,
        loops: format!("{hash:016x}"),
    }
}
