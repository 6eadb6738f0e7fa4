//! The languages, and what each cannot say.

use rhocast_onf::grid::{Grid, Launch, Statement, Stmt};

/// The most threads of a block in CUDA and HIP.
const BLOCK_THREADS: i64 = 1024;

/// A language for blocks of threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum Dialect {
    /// CUDA C++ with inline PTX, for NVRTC and nvcc.
    #[strum(to_string = "CUDA")]
    Cuda,
    /// HIP with clang's builtins, for wavefronts of 64 lanes.
    #[strum(to_string = "HIP")]
    Hip,
    /// OpenCL C 1.2, with no extension but `cl_khr_fp64`.
    #[strum(to_string = "OpenCL")]
    OpenCl,
    /// C with the target regions of OpenMP 4.5. Threads never meet.
    #[strum(to_string = "OpenMP")]
    OpenMp,
    /// C with the parallel regions of OpenACC 2. Threads never meet.
    #[strum(to_string = "OpenACC")]
    OpenAcc,
}

/// Why a grid cannot be printed in a dialect.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{dialect} cannot express {what}")]
pub struct Refusal {
    dialect: Dialect,
    what: String,
}

impl Dialect {
    /// What the device's compiler must be told, for the code to give the bits of the DNF.
    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Dialect::Cuda => &["--fmad=false"],
            Dialect::Hip => &["-ffp-contract=off"],
            Dialect::OpenMp | Dialect::OpenAcc => {
                &["-ffp-contract=off", "-fno-math-errno", "-fno-tree-vectorize"]
            }
            Dialect::OpenCl => &["-cl-std=CL1.2", "-cl-fp32-correctly-rounded-divide-sqrt"],
        }
    }

    /// The threads among which it can shuffle registers.
    pub fn shuffle_lanes(self) -> i64 {
        match self {
            Dialect::Cuda => 32,
            Dialect::Hip => 64,
            Dialect::OpenCl | Dialect::OpenMp | Dialect::OpenAcc => 1,
        }
    }

    /// Whether it is C with offload directives, whose blocks have no shared memory or barrier.
    pub fn is_offload(self) -> bool {
        matches!(self, Dialect::OpenMp | Dialect::OpenAcc)
    }

    pub(super) fn check(self, launch: &Launch) -> Result<(), Refusal> {
        let mut what = None;
        if self != Dialect::OpenCl && launch.threads > BLOCK_THREADS {
            what = Some(format!("a block of {} threads", launch.threads));
        }
        if self == Dialect::Hip && launch.blocks.saturating_mul(launch.threads) > u32::MAX.into() {
            what = Some("a launch of 2³² threads or more".into());
        }
        Stmt::visit(&launch.body, &mut |stmt| match stmt {
            Stmt::Shuffle { mask, .. } if *mask >= self.shuffle_lanes() => {
                what = Some(format!("a shuffle between threads that are {mask} apart"));
            }
            _ if self == Dialect::Cuda => {}
            Stmt::Barrier if self.is_offload() => what = Some("a barrier".into()),
            Stmt::AsyncCopy { .. } | Stmt::Commit | Stmt::Wait(_) => {
                what = Some("`cp.async`".into())
            }
            Stmt::Mma { unit, .. } => what = Some(format!("`{}`", unit.name)),
            _ => {}
        });
        what.map_or(Ok(()), |what| Err(Refusal { dialect: self, what }))
    }

    /// The lines for the preprocessor that device code starts with.
    pub(super) fn directives(self, grid: &Grid) -> String {
        let text = match self {
            Dialect::Cuda => {
                "#ifdef __NVCC_DIAG_PRAGMA_SUPPORT__\n\
                 /* A tail uses only some of its registers, and some pragmas are for the host's compiler. */\n\
                 #pragma nv_diag_suppress 177, 550, 1675\n\
                 #endif\n#define RC_DEVICE static __device__ __forceinline__\n"
            }
            Dialect::Hip => {
                "#ifdef __clang__\n#pragma clang fp contract(off)\n#endif\n\
                 #define RC_DEVICE static inline __attribute__((device, always_inline))\n"
            }
            Dialect::OpenCl if grid.needs_f64() => {
                "#pragma OPENCL FP_CONTRACT OFF\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
            }
            Dialect::OpenCl => "#pragma OPENCL FP_CONTRACT OFF\n",
            Dialect::OpenMp => {
                "#ifndef _OPENMP\n#error \"without OpenMP, this would run on the host\"\n#endif\n\
                 #define RC_DEVICE static inline\n#define RC_DEFAULT_DEVICE omp_get_default_device()\n"
            }
            Dialect::OpenAcc => {
                "#ifndef _OPENACC\n#error \"without OpenACC, this would run on the host\"\n#endif\n\
                 #define RC_DEVICE _Pragma(\"acc routine seq\") static inline\n#define RC_DEFAULT_DEVICE 0\n"
            }
        };
        text.into()
    }

    /// All of an entry's declaration that stands before its name.
    pub(super) fn entry(self, launch: &Launch) -> String {
        let Launch { threads, resident, .. } = launch;
        match self {
            Dialect::Cuda => {
                format!("extern \"C\" __global__ void __launch_bounds__({threads}, {resident})")
            }
            Dialect::Hip => {
                // A compute unit divides its wavefronts among four SIMD units.
                let waves = (threads + 63) / 64 * resident / 4;
                format!(
                    "extern \"C\" __attribute__((global, amdgpu_flat_work_group_size({threads}, \
                     {threads}), amdgpu_waves_per_eu({}))) void",
                    waves.max(1)
                )
            }
            Dialect::OpenCl => {
                format!("__kernel __attribute__((reqd_work_group_size({threads}, 1, 1))) void")
            }
            Dialect::OpenMp | Dialect::OpenAcc => "RC_DEVICE void".into(),
        }
    }

    /// The declaration of `rc_shared`, a block's shared memory.
    pub(super) fn shared_memory(self, bytes: i64) -> String {
        match self {
            Dialect::Cuda => "extern __shared__ __align__(16) char rc_shared[];".into(),
            Dialect::Hip => "extern __attribute__((shared, aligned(16))) char rc_shared[];".into(),
            Dialect::OpenCl => {
                format!("__local char rc_shared[{}] __attribute__((aligned(16)));", bytes.max(1))
            }
            Dialect::OpenMp | Dialect::OpenAcc => {
                unreachable!("shared memory comes with a barrier")
            }
        }
    }

    /// What qualifies the target of a pointer into shared memory, or else into the device's.
    pub(super) fn address_space(self, shared: bool) -> &'static str {
        match (self, shared) {
            (Dialect::OpenCl, true) => "__local ",
            (Dialect::OpenCl, false) => "__global ",
            _ => "",
        }
    }

    pub(super) fn restrict(self) -> &'static str {
        if self == Dialect::OpenCl { "restrict" } else { "__restrict__" }
    }

    /// The signed integer of 64 bits.
    pub(super) fn long(self) -> &'static str {
        if self == Dialect::OpenCl { "long" } else { "long long" }
    }
}
