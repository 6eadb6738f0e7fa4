//! The source of the probe's kernels for one device, and what each of them does.

use rhocast_device::gpu::About;
use rhocast_machine::Key;

/// The 16-byte vectors that a thread moves at once: enough in flight to hide memory's latency.
pub(super) const VECTORS: u64 = 8;
/// The steps in a round of FMAs, beside which the loop's own instructions are 1%.
const DEPTH: u64 = 16;
/// The FLOPs of one thread in a round of FMAs.
pub(super) const FMA_FLOPS: u64 = 2 * 16 * DEPTH;
/// The independent accumulators of a warp in the matrix units.
const CHAINS: u64 = 8;
/// The vectors of the array in shared memory: 8 KiB, so that it does not limit occupancy.
const SHARED_VECTORS: u64 = 512;
/// The threads of a block, where the device allows as many.
const THREADS: u64 = 256;

/// One form of `mma.sync`, after NVIDIA's manual of PTX.
#[derive(Debug)]
pub(super) struct Matrix {
    /// The entry.
    pub name: &'static str,
    /// The peak that it measures.
    pub key: Key,
    /// The first compute capability that has it.
    from: u32,
    /// M, N and K of a whole warp.
    tile: [u64; 3],
    /// What follows `mma.sync.aligned`.
    pub form: &'static str,
    /// The registers of the accumulator and of the two operands.
    registers: [usize; 3],
    /// The bits of an operand's register that are random, and those that are set. `None` for f64.
    bits: Option<(u32, u32)>,
}

const F16: Option<(u32, u32)> = Some((0x8fff_8fff, 0x3000_3000));
const BF16: Option<(u32, u32)> = Some((0x81ff_81ff, 0x3e00_3e00));
const TF32: Option<(u32, u32)> = Some((0x81ff_e000, 0x3e00_0000));

/// For each peak, the newest form comes first. On sm_70 a warp does four products of 8 × 8 × 4.
#[rustfmt::skip]
const MATRICES: [Matrix; 7] = [
    Matrix { name: "mma_f16", key: Key::PeakF16, from: 80, tile: [16, 8, 16], form: "m16n8k16.row.col.f32.f16.f16.f32", registers: [4, 4, 2], bits: F16 },
    Matrix { name: "mma_f16", key: Key::PeakF16, from: 75, tile: [16, 8, 8], form: "m16n8k8.row.col.f32.f16.f16.f32", registers: [4, 2, 1], bits: F16 },
    Matrix { name: "mma_f16", key: Key::PeakF16, from: 70, tile: [32, 8, 4], form: "m8n8k4.row.col.f32.f16.f16.f32", registers: [8, 2, 2], bits: F16 },
    Matrix { name: "mma_bf16", key: Key::PeakBf16, from: 80, tile: [16, 8, 16], form: "m16n8k16.row.col.f32.bf16.bf16.f32", registers: [4, 4, 2], bits: BF16 },
    Matrix { name: "mma_tf32", key: Key::MatrixPeakF32, from: 80, tile: [16, 8, 8], form: "m16n8k8.row.col.f32.tf32.tf32.f32", registers: [4, 4, 2], bits: TF32 },
    Matrix { name: "mma_f64", key: Key::MatrixPeakF64, from: 90, tile: [16, 8, 8], form: "m16n8k8.row.col.f64.f64.f64.f64", registers: [4, 4, 2], bits: None },
    Matrix { name: "mma_f64", key: Key::MatrixPeakF64, from: 80, tile: [8, 8, 4], form: "m8n8k4.row.col.f64.f64.f64.f64", registers: [2, 1, 1], bits: None },
];

/// The forms that a device has, one for each peak.
pub(super) fn matrices(about: &About) -> Vec<&'static Matrix> {
    let has = |matrix: &&Matrix| about.capability.is_some_and(|own| own >= matrix.from);
    let mut matrices: Vec<_> = MATRICES.iter().filter(has).collect();
    matrices.dedup_by_key(|matrix| matrix.key);
    matrices
}

/// The threads of every block: a power of two.
pub(super) fn threads(about: &About) -> u64 {
    1 << THREADS.min(about.block_threads).max(1).ilog2()
}

pub(super) fn source(about: &About) -> String {
    let constants = [
        ("THREADS", threads(about)),
        ("VECTORS", VECTORS),
        ("DEPTH", DEPTH),
        ("CHAINS", CHAINS),
        ("SHARED_VECTORS", SHARED_VECTORS),
        ("HAS_F64", about.has_f64.into()),
    ];
    let constants = constants.map(|(name, value)| format!("#define {name} {value}\n")).concat();
    let matrices: String = matrices(about).iter().map(|matrix| matrix.source()).collect();
    constants + include_str!("kernels.c") + &matrices
}

impl Matrix {
    /// The FLOPs of one thread in a round.
    pub fn flops(&self) -> u64 {
        CHAINS * 2 * self.tile.iter().product::<u64>() / 32
    }

    fn source(&self) -> String {
        let Matrix { name, form, registers: [sums, lefts, rights], bits, .. } = *self;
        let (types, [sum, operand], (free, fixed)) = match bits {
            Some(bits) => ("unsigned, float", ["+f", "r"], bits),
            None => ("double, double", ["+d", "d"], (0, 0)),
        };
        let list = |count, item: &dyn Fn(usize) -> String| {
            (0..count).map(item).collect::<Vec<_>>().join(",")
        };
        let numbered = |first, count| list(count, &|at| format!("%{}", first + at));
        let bound = |kind, array, count| list(count, &|at| format!("\"{kind}\"({array}[{at}])"));
        let [c, a, b] = [numbered(0, sums), numbered(sums, lefts), numbered(sums + lefts, rights)];
        format!(
            "#define one_{name}(c, a, b) asm volatile(\"mma.sync.aligned.{form} \
             {{{c}}}, {{{a}}}, {{{b}}}, {{{c}}};\" : {} : {}, {})\n\
             MATRICES({name}, {types}, {free:#x}u, {fixed:#x}u, one_{name})\n",
            bound(sum, "c", sums),
            bound(operand, "a", lefts),
            bound(operand, "b", rights),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use rhocast_device::gpu::Nvrtc;
    use rhocast_device::locate;
    use rhocast_testkit::skip;

    use super::*;

    /// A loop that the compiler had thinned out would give a peak that is too high.
    #[test]
    fn every_loop_reaches_its_unit_in_full() {
        let Ok(nvrtc) = Nvrtc::find() else { return skip("NVRTC") };
        let Some(cuobjdump) = locate("cuobjdump") else { return skip("cuobjdump") };
        // From 13 on, NVRTC has no sm_70.
        for capability in [70, 75, 80, 90].into_iter().skip(usize::from(nvrtc.version().0 > 12)) {
            let mut about = About::default();
            (about.capability, about.block_threads, about.has_f64) = (Some(capability), 1024, true);
            let made = nvrtc.compile(&source(&about), &format!("sm_{capability}")).unwrap();
            let used = rhocast_testkit::ptxas::resources(&made.log);
            assert!(used.iter().all(|entry| entry.stack_bytes == 0), "{}", made.log);
            let cubin = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&cubin, &made.cubin).unwrap();
            let dump = Command::new(&cuobjdump).arg("-sass").arg(cubin.path()).output().unwrap();
            // Nor can the disassembler read it, so there it is only compiled.
            if capability == 70 && !dump.status.success() {
                continue;
            }
            let dump = String::from_utf8_lossy(&dump.stdout);
            let matrices = matrices(&about).into_iter().map(|matrix| {
                (matrix.name, if matrix.bits.is_some() { "HMMA." } else { "DMMA." }, CHAINS)
            });
            let others = [
                ("fma_f32", "FFMA ", FMA_FLOPS / 2),
                ("fma_f64", "DFMA ", FMA_FLOPS / 2),
                ("read_memory", "LDG.E.128", VECTORS),
                ("copy", "STG.E.128", VECTORS),
                ("read_shared", ".128 R", VECTORS),
            ];
            for (name, opcode, least) in matrices.chain(others) {
                let mut functions = dump.split("Function : ");
                let code = functions.find(|code| code.lines().next() == Some(name)).expect(name);
                let count = code.matches(opcode).count() as u64;
                assert!(count >= least, "sm_{capability} {name}: {count} of {opcode}");
            }
        }
    }
}
