//! NEON and V under QEMU give the bits of the DNF, as the host's code does.

use rhocast_algebra::dnf::Role;
use rhocast_algebra::{BUILTINS, DType};
use rhocast_device::qemu::{Emulator, Family, Target};
use rhocast_device::{Arg, ArrayParameter, Cache, IntegerParameter, Signature};
use rhocast_machine::Shape;
use rhocast_onf::Onf;
use rhocast_testkit::{dnf, shapes, skip};

use crate::builtins::{TYPES, derived, small};
use crate::call::{Call, Stored};
use crate::case::for_each;
use crate::compiled::before;
use crate::{fields, kernels};

/// An emulator, with what code for it is built for.
struct Guest {
    emulator: Emulator,
    target: Target,
}

impl Guest {
    /// On RISC-V, lanes that an instruction may leave in any state are filled with ones.
    fn find(family: Family, vector_bytes: i64) -> Option<Guest> {
        let target = Target::with_vectors(family, vector_bytes as u64);
        let found = target.compiler().and_then(|_| Emulator::find(family));
        let emulator = found.inspect_err(|_| skip(&format!("{}, or clang", family.emulator())));
        let cpu = match family {
            Family::Aarch64 => "cortex-a53".into(),
            Family::RiscV64 => format!(
                "rv64,v=true,vlen={},vext_spec=v1.0,rvv_ta_all_1s=true,rvv_ma_all_1s=true",
                8 * vector_bytes.max(16)
            ),
        };
        Some(Guest { emulator: emulator.ok()?.with_cpu(&cpu), target })
    }

    fn check(&self, onf: &Onf, call: &Call) -> Result<(), String> {
        let (home, mut signature) = (tempfile::tempdir().unwrap(), Signature::default());
        let mut arrays = Vec::new();
        for (array, stored) in call.arrays().iter().zip(before(call)) {
            let (name, bytes) = (array.name.clone(), stored.bytes().len());
            let written = array.role != Role::Input;
            signature.arrays.push(ArrayParameter { name, bytes, align: 1, written });
            arrays.push(stored.bytes().to_vec());
        }
        let integer = |n: &i64| IntegerParameter { name: String::new(), range: *n..=*n };
        signature.integers = call.integers.iter().map(integer).collect();
        signature.phases = onf.phases.iter().map(|phase| phase.workers as usize).collect();
        signature.scratch_bytes = onf.scratch().total as usize;

        let source = rhocast_emit::c::module(onf, Default::default());
        let image = self.target.build(&Cache::under(home.path()), &source, signature);
        let mut arguments: Vec<Arg> = arrays.iter_mut().map(|bytes| Arg::write(bytes)).collect();
        image
            .and_then(|image| self.emulator.load(image).launch(&mut arguments, &call.integers))
            .map_err(|error| error.to_string())?;
        let found = call.arrays().iter().zip(&arrays);
        let found = found.map(|(array, bytes)| Stored::from_bytes(array.dtype, bytes).values());
        call.compare(&self.emulator.to_string(), &found.collect::<Vec<_>>())
    }
}

/// Each built-in kernel once. The types and the lengths take turns.
fn builtins(family: Family, lengths: &[i64]) {
    let turns = TYPES.into_iter().cycle().zip(lengths.iter().cycle());
    for ((name, _), (dtype, &vector_bytes)) in BUILTINS.iter().zip(turns) {
        let Some(guest) = Guest::find(family, vector_bytes) else { return };
        let call = Call::generate(small(name, dtype), 1);
        let onf = derived(&call.dnf, &Shape { vector_bytes, ..shapes::neon() }, 2);
        guest.check(&onf, &call).unwrap_or_else(|why| panic!("{name} in {dtype}: {why}"));
    }
}

fn generated(family: Family, first: u64) {
    if Guest::find(family, 16).is_none() {
        return;
    }
    for kernels in [kernels::generate, fields::generate] {
        for_each(kernels, first, 4, |case| {
            let guest = Guest::find(family, case.shape.vector_bytes).unwrap();
            let call = case.call();
            guest.check(&case.onf(&call.dnf)?, &call)
        });
    }
}

#[test]
fn builtins_with_neon_give_the_bits_of_the_dnf() {
    builtins(Family::Aarch64, &[16]);
}

#[test]
fn builtins_with_v_give_the_bits_of_the_dnf_at_each_length() {
    builtins(Family::RiscV64, &[32, 16, 128]);
}

#[test]
fn generated_kernels_with_neon_give_the_bits_of_the_dnf() {
    generated(Family::Aarch64, 1_100_000);
}

#[test]
fn generated_kernels_with_v_give_the_bits_of_the_dnf() {
    generated(Family::RiscV64, 1_200_000);
}

#[test]
fn every_number_of_16_bits_is_widened_and_rounded_to_the_bits_of_the_dnf() {
    let scale = "kernel k(x: f32[65536]) -> y: f32[65536] {\n y[i] = x[i] * 0.75\n}";
    let patterns: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_ne_bytes).collect();
    for dtype in [DType::F16, DType::Bf16] {
        let inputs = vec![Stored::from_bytes(dtype, &patterns).values()];
        let call = Call::new(dnf(scale, dtype, &[]), inputs, Vec::new());
        for guest in Family::ALL.into_iter().filter_map(|family| Guest::find(family, 16)) {
            guest.check(&derived(&call.dnf, &shapes::neon(), 1), &call).unwrap();
        }
    }
}
