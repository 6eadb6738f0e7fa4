//! The check of a program that is too long to evaluate: against the compiled plain loop nest.

use rhocast_device::Arg;
use rhocast_device::gpu::Placed;

use super::Verification;
use crate::backend::Memory;
use crate::value::{Value, differences};
use crate::{Derivation, Realization, Result, text};

/// The longest that the plain loop nest may be predicted to take.
const PATIENCE_S: f64 = 20.0;

/// Compares the results in `memory`, of one call, bit for bit. There is no answer if that takes too long,
/// or if the code is that loop nest itself.
pub(super) fn verify(derivation: &Derivation, memory: &Memory) -> Result<Option<Verification>> {
    let options = derivation.options();
    if matches!(options.realization, Realization::Scalar(_)) {
        return Ok(None);
    }
    let mut plain = options.clone().unpinned().realization(Realization::Scalar(Vec::new()));
    plain.levers.clear();
    let plain = derivation.with(&plain.cold(false))?;
    let (time_s, arrays) = (plain.cost().model.time_s, derivation.arrays());
    let more: u128 =
        memory.slots.0.iter().flat_map(|slot| &slot.written).map(|it| it.len() as u128).sum();
    if time_s > PATIENCE_S || options.device.backend().check_memory(&plain, more).is_err() {
        return Ok(None);
    }
    if time_s > super::SILENT_CALL_S {
        let time = text::seconds(time_s);
        options
            .frontend()
            .note(&format!("Verifying: the plain loop nest is predicted to take {time}"));
    }

    let slots = memory.slots.0.iter();
    let mut expected = slots.clone().map(|slot| slot.blank()).collect::<Result<Vec<_>>>()?;
    let mut lent = slots.clone().zip(&mut expected).map(|(slot, own)| {
        Ok(Placed::Host(own.as_deref_mut().map_or_else(|| Arg::read(slot.content()), Arg::write)))
    });
    plain.compile()?.code.launch(&mut lent, arrays, &memory.integers)?;

    let mut verification = Verification::by_scalar();
    for ((array, slot), expected) in arrays.iter().zip(slots).zip(&expected) {
        let Some(expected) = expected.as_ref().filter(|all| !all.is_empty()) else { continue };
        let (dtype, width) = (array.dtype, array.dtype.bytes());
        verification.elements += array.elements() as u64;
        if let Some((at, count)) = differences(dtype, slot.content(), expected) {
            let [found, right] =
                [slot.content(), expected].map(|all| Value::of(dtype, &all[at * width..][..width]));
            let place = if array.strides.is_some() { array.name.clone() } else { array.place(at) };
            verification.mismatches += count as u64;
            verification.first_mismatch.get_or_insert(format!(
                "{place} is {found}, but the plain loop nest gives {right}"
            ));
        } else if !expected.chunks(width).any(|it| Value::of(dtype, it).parts().0.is_finite()) {
            let doubt =
                format!("on these inputs, every element of {} is infinite or NaN", array.name);
            verification.warnings.push(format!("not verified: {doubt}"));
        }
    }
    verification.checked = verification.elements;
    verification.ok =
        Some(verification.mismatches == 0).filter(|ok| !ok || verification.warnings.is_empty());
    Ok(Some(verification))
}
