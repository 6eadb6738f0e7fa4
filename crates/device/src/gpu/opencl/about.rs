//! What an OpenCL device says about itself, with its vendor's extensions.

use opencl3::device::{self as cl, Device};
use opencl3::error_codes::ClError;

use crate::gpu::About;

/// `CL_DEVICE_SUB_GROUP_SIZES_INTEL`.
const SUB_GROUP_SIZES_INTEL: u32 = 0x4108;
/// `CL_DEVICE_PCI_BUS_INFO_KHR`: domain, bus, device and function.
const PCI_BUS_INFO: u32 = 0x410F;

pub(super) fn about(device: &Device) -> Result<About, ClError> {
    // A vendor's query fails on the devices of others.
    let count = |answer: Result<u32, ClError>| answer.ok().map(u64::from).filter(|n| *n > 0);
    let widest = device.max_work_item_sizes()?.first().copied().unwrap_or(1);
    // Intel counts the vector engines, of which several share one core's local memory.
    let units_in_core = count(device.device_num_eus_per_sub_slice_intel()).unwrap_or(1);
    // AMD gives its instruction set as the name, with options after a colon.
    let name = device.name()?;
    let architecture =
        name.split(':').next().filter(|set| set.starts_with("gfx")).map(String::from);
    let simds = count(device.simd_per_compute_unit_amd());
    let cores_in_unit = compute_units_in_one(architecture.as_deref(), simds);
    Ok(About {
        name: device.board_name_amd().ok().filter(|name| !name.is_empty()).unwrap_or(name),
        driver: format!("{}, driver {}", device.version()?.trim(), device.driver_version()?),
        is_cpu: is_cpu(device),
        shares_host_memory: is_cpu(device) || device.host_unified_memory().unwrap_or(false),
        has_matrix: device.extensions()?.contains("cl_intel_subgroup_matrix_multiply_accumulate")
            || count(device.compute_capability_major_nv()).is_some_and(|major| major >= 7)
            || architecture.as_deref().is_some_and(has_matrix_instructions),
        architecture,
        pci_address: pci_address(device),
        cores: (u64::from(device.max_compute_units()?) * cores_in_unit / units_in_core).max(1),
        clock_hz: count(device.max_clock_frequency()).map(|megahertz| megahertz as f64 * 1e6),
        lanes: count(device.wrap_size_nv())
            .or(count(device.wavefront_width_amd()))
            .or(narrowest_sub_group(device))
            .or(device.preferred_work_group_size_multiple().ok().map(|lanes| lanes as u64))
            .filter(|lanes| lanes.is_power_of_two()),
        block_threads: device.max_work_group_size()?.min(widest) as u64,
        core_registers: count(device.registers_per_block_nv()),
        block_shared: device.local_mem_size()?,
        core_shared: count(device.local_mem_size_per_compute_unit_amd()),
        banks: count(device.local_mem_banks_amd()),
        cache_bytes: device.global_mem_cache_size().ok().filter(|bytes| *bytes > 0),
        capacity: device.global_mem_size()?,
        largest_array: device.max_mem_alloc_size()?,
        has_f64: device.double_fp_config().is_ok_and(|abilities| abilities != 0),
        inexact_f32: inexact_f32(device.single_fp_config()?),
        ..About::default()
    })
}

/// From gfx10 on, AMD's driver counts work-group processors, unless `GPU_ENABLE_WGP_MODE=0`. Each is
/// two compute units of two SIMDs, and the local memory that the driver tells is that of one unit.
fn compute_units_in_one(set: Option<&str>, simds: Option<u64>) -> u64 {
    let version = set.and_then(|set| set.strip_prefix("gfx"));
    // The last two digits are the minor version and the stepping.
    let is_rdna = version.is_some_and(|version| version.len() >= 4 && version.starts_with('1'));
    if is_rdna && simds == Some(4) { 2 } else { 1 }
}

/// Whether one of AMD's instruction sets has MFMA or WMMA.
fn has_matrix_instructions(set: &str) -> bool {
    ["gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12"]
        .iter()
        .any(|with| set.starts_with(with))
}

/// Oclgrind, a simulator, claims to be every kind of device.
pub(super) fn is_cpu(device: &Device) -> bool {
    device.dev_type().is_ok_and(|kind| kind & cl::CL_DEVICE_TYPE_CPU != 0)
}

/// Whether it can round f32 division and roots correctly, when it is asked to.
pub(super) fn rounds_correctly(device: &Device) -> bool {
    let can = |abilities| abilities & cl::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
    device.single_fp_config().is_ok_and(can)
}

fn inexact_f32(abilities: u64) -> Option<&'static str> {
    let lacks = |ability| abilities & ability == 0;
    match (lacks(cl::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT), lacks(cl::CL_FP_DENORM)) {
        (false, false) => None,
        (true, false) => Some("does not round division and roots correctly"),
        (false, true) => Some("may flush subnormal numbers to zero"),
        (true, true) => {
            Some("does not round division and roots correctly, and may flush subnormal numbers")
        }
    }
}

/// The answer to a query, as whole numbers.
fn numbers<T: bytemuck::Pod>(device: &Device, query: u32) -> Option<Vec<T>> {
    let bytes = device.get_data(query).ok()?;
    Some(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
}

fn narrowest_sub_group(device: &Device) -> Option<u64> {
    numbers::<usize>(device, SUB_GROUP_SIZES_INTEL)?.into_iter().min().map(|lanes| lanes as u64)
}

fn pci_address(device: &Device) -> Option<String> {
    let [domain, bus, slot, function] = match numbers::<u32>(device, PCI_BUS_INFO) {
        Some(place) => place.try_into().ok()?,
        None => {
            let place = device.topology_amd().ok()?;
            [0, place.bus.into(), place.device.into(), place.function.into()]
        }
    };
    Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rdna_with_four_simds_to_a_unit_counts_pairs() {
        // A Radeon RX 7900 XTX has 96 compute units, and tells of 48.
        assert_eq!(48 * compute_units_in_one(Some("gfx1100"), Some(4)), 96);
        assert_eq!(compute_units_in_one(Some("gfx1010"), Some(4)), 2);
        for (set, simds) in
            [(Some("gfx1030"), 2), (Some("gfx90a"), 4), (Some("gfx942"), 4), (None, 4)]
        {
            assert_eq!(compute_units_in_one(set, Some(simds)), 1, "{set:?}");
        }
    }

    #[test]
    fn either_lack_makes_f32_inexact() {
        let (division, subnormals) = (cl::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, cl::CL_FP_DENORM);
        assert_eq!(inexact_f32(division | subnormals), None);
        assert!(inexact_f32(subnormals).unwrap().contains("division"));
        assert!(inexact_f32(division).unwrap().contains("subnormal"));
    }
}
