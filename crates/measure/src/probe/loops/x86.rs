//! The loops for AVX2 and AVX-512. They are written once, for a register prefix.

use std::arch::asm;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{FILLED_CHAIN, GRANULE, Op, Pass, SHORT_CHAIN, WINDOW_CHAIN};

/// An instruction set that this processor has.
#[derive(Clone, Copy)]
pub(super) struct Set {
    avx512: bool,
}

/// What the in-core loops load and store. As f32 and as f64 it is an ordinary number with a full
/// mantissa, so that no divider finishes early. It goes on for one line of the next page.
#[repr(align(4096))]
struct Page([f32; 1024 + 16]);

static SEED: AtomicU32 = AtomicU32::new(1);

/// Runs `$rounds` times the instructions, each repeated with `\r` from 0 to 11. Registers 0 to 14
/// start as ordinary numbers, and the mask (register 15 or k1) selects every lane.
macro_rules! repeat {
    ($v:literal, $page:expr, $rounds:expr, [$($once:expr),*], $times:expr, [$($line:expr),+]) => {{
        // SAFETY: a `Set` proves that the instructions exist. They touch only the `Page`, and
        // registers that are declared as clobbered.
        unsafe {
            asm!(
                ".irp r,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14",
                concat!("vmovaps ", $v, "\\r, [rdi]"),
                ".endr",
                "vpcmpeqd ymm15, ymm15, ymm15",
                concat!(".ifc ", $v, ",zmm"), "kxnorw k1, k1, k1", ".endif",
                ".p2align 6",
                "2:",
                $($once,)*
                ".rept {times}", ".irp r,0,1,2,3,4,5,6,7,8,9,10,11", $($line,)+ ".endr", ".endr",
                "dec rsi",
                "jnz 2b",
                "vzeroupper",
                times = const $times,
                in("rdi") $page, inout("rsi") $rounds => _, clobber_abi("sysv64"), options(nostack),
            );
        }
        12 * $times * [$($line),+].len() as u64 * $rounds
    }};
}

macro_rules! in_core {
    ($op:expr, $rounds:expr, $v:literal, $permute:literal, $load:literal, $store:literal) => {{
        let mut page = Page([1.234_567_8; 1024 + 16]);
        // A predictor would learn branches that were the same in every sample.
        page.0[256] = f32::from_bits(SEED.fetch_add(1 << 16, Relaxed));
        let page = page.0.as_mut_ptr();
        macro_rules! each {
            ($line:expr) => {
                repeat!($v, page, $rounds, [], 4, [$line])
            };
        }
        macro_rules! free {
            ($name:literal) => {
                concat!($name, " ", $v, "\\r, ", $v, "12, ", $v, "13")
            };
        }
        macro_rules! chain {
            ($name:literal) => {
                concat!($name, " ", $v, "0, ", $v, "0, ", $v, "13")
            };
        }
        macro_rules! fma_chain {
            () => {
                concat!("vfmadd231ps ", $v, "0, ", $v, "12, ", $v, "13")
            };
        }
        macro_rules! chains {
            ($length:expr) => {
                repeat!(
                    $v,
                    page,
                    $rounds,
                    ["vxorps xmm0, xmm0, xmm0"],
                    $length / 12,
                    [fma_chain!()]
                )
            };
        }
        macro_rules! scalar {
            ($name:literal) => {
                concat!($name, " xmm\\r, xmm12, xmm13")
            };
        }
        match $op {
            Op::Cycle => each!("add rax, rdi"),
            // Some cores fuse two `nop`s, and some zero only four registers of one kind in a cycle.
            Op::Issue => {
                repeat!($v, page, $rounds, [], 8, ["xor r8d, r8d", "vxorps xmm0, xmm0, xmm0"])
            }
            Op::Branch => {
                _ = repeat!($v, page, 48 * $rounds, [], 0, [""]);
                48 * $rounds
            }
            Op::ShortLoops => {
                macro_rules! short {
                    ($pairs:literal, $more:literal) => {
                        _ = repeat!(
                            $v,
                            page,
                            12 * $rounds,
                            [
                                concat!(".rept ", $pairs),
                                "xor r8d, r8d",
                                "vxorps xmm0, xmm0, xmm0",
                                ".endr",
                                $more
                            ],
                            0,
                            [""]
                        )
                    };
                }
                short!(3, "xor r8d, r8d");
                short!(5, "");
                12 * $rounds
            }
            Op::PlainLoop => {
                _ = repeat!(
                    $v,
                    page,
                    12 * $rounds,
                    [
                        "mov rax, rsi; and eax, 31; lea rcx, [rdi + 4 * rax]",
                        "vmovss xmm0, dword ptr [rcx]",
                        "vaddss xmm0, xmm0, dword ptr [rdi + 4 * rax + 1280]",
                        "vmovss dword ptr [rcx + 2304], xmm0",
                        "inc rdx"
                    ],
                    0,
                    [""]
                );
                12 * $rounds
            }
            Op::Integer => {
                repeat!(
                    $v,
                    page,
                    $rounds,
                    [],
                    1,
                    [
                        "add rax, rdi",
                        "add rcx, rdi",
                        "add rdx, rdi",
                        "add r8, rdi",
                        "add r9, rdi",
                        "add r10, rdi",
                        "add r11, rdi"
                    ]
                )
            }
            // Each tests the next bit of a scrambled counter.
            Op::RandomBranch => repeat!(
                $v,
                page,
                $rounds,
                [
                    "mov rax, [rdi + 1024]",
                    "add rax, rsi",
                    "imul rax, rax",
                    "rol rax, 32",
                    "imul rax, rax"
                ],
                2,
                ["add rax, rax; jc 3f; nop; 3:"]
            ),
            Op::MaxChain => each!(chain!("vmaxps")),
            Op::PermuteChain => each!(concat!(chain!($permute), ", 0x21")),
            Op::ScalarMixed => {
                repeat!(
                    $v,
                    page,
                    $rounds,
                    [],
                    2,
                    [scalar!("vfmadd231ss"), "vaddss xmm14, xmm12, xmm13"]
                )
            }
            Op::ScalarFma => each!(scalar!("vfmadd231ss")),
            Op::ScalarAdd => each!(scalar!("vaddss")),
            Op::ScalarDivideF32 => each!(scalar!("vdivss")),
            Op::ScalarDivideF64 => each!(scalar!("vdivsd")),
            Op::ScalarRootF32 => each!(scalar!("vsqrtss")),
            Op::ScalarRootF64 => each!(scalar!("vsqrtsd")),
            Op::ScalarLoad => each!("vmovss xmm\\r, dword ptr [rdi + 68 * \\r]"),
            Op::ScalarStore => each!("vmovss dword ptr [rdi + 4 * \\r], xmm\\r"),
            Op::FmaF32 => each!(free!("vfmadd231ps")),
            Op::FmaF64 => each!(free!("vfmadd231pd")),
            Op::FmaChain => each!(fma_chain!()),
            Op::LongChains => chains!(WINDOW_CHAIN),
            Op::ShortChains => chains!(SHORT_CHAIN),
            Op::FilledChains => repeat!(
                $v,
                page,
                $rounds,
                ["vxorps xmm0, xmm0, xmm0"],
                FILLED_CHAIN / 12,
                [concat!(fma_chain!(), "; .rept 3; xor r8d, r8d; vxorps xmm1, xmm1, xmm1; .endr")]
            ),
            Op::LoadStore => each!(concat!(
                "vmovups ",
                $v,
                "0, [rdi + 64 * \\r]; vmovups ",
                $v,
                "1, [rdi + 64 * \\r + 64];",
                "vmovups [rdi + 64 * \\r + 1024], ",
                $v,
                "13"
            )),
            Op::Mixed => repeat!(
                $v,
                page,
                $rounds,
                [],
                2,
                [free!("vfmadd231ps"), concat!("vaddps ", $v, "14, ", $v, "12, ", $v, "13")]
            ),
            Op::Logic => each!(free!("vpaddd")),
            Op::Add => each!(free!("vaddps")),
            Op::AddChain => each!(chain!("vaddps")),
            Op::Shuffle => each!(free!("vunpcklps")),
            Op::Permute => each!(concat!(free!($permute), ", 0x21")),
            Op::DivideF32 => each!(free!("vdivps")),
            Op::DivideF64 => each!(free!("vdivpd")),
            Op::DivideChain => each!(concat!("vdivps ", $v, "0, ", $v, "13, ", $v, "0")),
            Op::RootF32 => each!(concat!("vsqrtps ", $v, "\\r, ", $v, "12")),
            Op::RootF64 => each!(concat!("vsqrtpd ", $v, "\\r, ", $v, "12")),
            Op::Load => each!(concat!("vmovups ", $v, "\\r, [rdi + 64 * \\r]")),
            Op::SplitLoad => each!(concat!("vmovups ", $v, "\\r, [rdi + 64 * \\r + 44]")),
            Op::MaskedLoad => each!($load),
            Op::Store => each!(concat!("vmovups [rdi + 64 * \\r], ", $v, "\\r")),
            Op::SplitStore => each!(concat!("vmovups [rdi + 192 * \\r + 44], ", $v, "\\r")),
            Op::PageStore => {
                repeat!($v, page, $rounds, [], 1, [concat!("vmovups [rdi + 4076], ", $v, "\\r")])
            }
            Op::MaskedStore => each!($store),
            Op::ForwardChain => {
                each!(concat!("vmovups [rdi], ", $v, "0; vmovups ", $v, "0, [rdi]"))
            }
        }
    }};
}

/// Runs the instructions for each vector of the first of `$parts` equal parts of `$bytes`. The
/// vector is at `rdi + \o`, the first one at `r8`, and `rsi` is the length of a part.
macro_rules! sweep {
    ($v:literal, $offsets:literal, $bytes:expr, $parts:literal, $step:literal, [$($line:expr),+]) => {{
        let (start, part) = ($bytes.as_mut_ptr(), $bytes.len() / $parts);
        // SAFETY: a `Set` proves that the instructions exist. The bytes start on a line, and a part
        // is a positive multiple of the step, so every access is aligned and inside them.
        unsafe {
            asm!(
                // Register 1 is all ones.
                concat!(".ifc ", $v, ",zmm"), "vpternlogd zmm1, zmm1, zmm1, 0xff",
                ".else", "vpcmpeqd ymm1, ymm1, ymm1", ".endif",
                "mov r8, rdi",
                "lea rdx, [rdi + rsi]",
                "lea rcx, [rsi + 2 * rsi]",
                ".p2align 6",
                "2:",
                concat!(".irp o,", $offsets),
                concat!(".if \\o < ", $step), $($line,)+ ".endif",
                ".endr",
                concat!("add rdi, ", $step),
                "cmp rdi, rdx",
                "jb 2b",
                "vzeroupper",
                inout("rdi") start => _, in("rsi") part, clobber_abi("sysv64"), options(nostack),
            );
        }
    }};
}

macro_rules! passes {
    ($kind:expr, $bytes:expr, $v:literal, $offsets:literal) => {{
        macro_rules! load {
            ($part:literal) => {
                concat!("vpaddd ", $v, "0, ", $v, "1, [rdi + ", $part, " + \\o]")
            };
        }
        macro_rules! fetch {
            () => {
                concat!("vmovaps ", $v, "0, [rdi + \\o]")
            };
        }
        macro_rules! prefetch {
            () => {
                ".if \\o % 64 == 0; prefetcht1 [rdi + \\o + 32768]; .endif"
            };
        }
        // A product with a NaN is never slow.
        macro_rules! multiply {
            () => {
                concat!("vmulps ", $v, "2, ", $v, "0, ", $v, "1; .endr")
            };
        }
        macro_rules! busy {
            ($before:expr, $times:literal) => {
                sweep!($v, $offsets, $bytes, 1, 256, [$before, fetch!(), $times, multiply!()])
            };
        }
        match $kind {
            Pass::Read
            | Pass::Many
            | Pass::Sparse
            | Pass::Strided
            | Pass::StridedUpdate
            | Pass::SplitStores
            | Pass::Conflicting
            | Pass::Runs => {
                sweep!($v, $offsets, $bytes, 1, 256, [load!("0")])
            }
            Pass::Prefetched => sweep!($v, $offsets, $bytes, 1, 256, [prefetch!(), load!("0")]),
            Pass::PrefetchedBusy => busy!(prefetch!(), ".rept 16"),
            Pass::Contested => sweep!(
                $v,
                $offsets,
                $bytes,
                1,
                256,
                [load!("0"), concat!(".rept 3; vmovaps ", $v, "2, [r8]; .endr")]
            ),
            Pass::Busy(1) => busy!("", ".rept 1"),
            Pass::Busy(2) => busy!("", ".rept 2"),
            Pass::Busy(8) => busy!("", ".rept 8"),
            Pass::Busy(16) => busy!("", ".rept 16"),
            Pass::Busy(_) => busy!("", ".rept 32"),
            Pass::Streams => sweep!(
                $v,
                $offsets,
                $bytes,
                4,
                64,
                [load!("0"), load!("rsi"), load!("2 * rsi"), load!("rcx")]
            ),
            Pass::Update => sweep!(
                $v,
                $offsets,
                $bytes,
                1,
                128,
                [fetch!(), concat!("vmovaps [rdi + \\o], ", $v, "0")]
            ),
            Pass::Copy => sweep!(
                $v,
                $offsets,
                $bytes,
                2,
                128,
                [fetch!(), concat!("vmovaps [rdi + rsi + \\o], ", $v, "0")]
            ),
            Pass::Nontemporal => {
                sweep!($v, $offsets, $bytes, 1, 128, [concat!("vmovntps [rdi + \\o], ", $v, "1")])
            }
            Pass::NontemporalCopy => sweep!(
                $v,
                $offsets,
                $bytes,
                2,
                128,
                [fetch!(), concat!("vmovntps [rdi + rsi + \\o], ", $v, "0")]
            ),
        }
    }};
}

/// Instructions that do nothing: with a load and its loop, 64.
#[inline(always)]
pub(super) fn fill() {
    // SAFETY: they write one register, which is declared.
    unsafe { asm!(".rept 60; xor {0:e}, {0:e}; .endr", out(reg) _, options(nostack)) };
}

/// Prefetches a line as derived code does: into L2.
#[inline(always)]
pub(super) fn prefetch(byte: &u8) {
    // SAFETY: every x86-64 has it, and it changes nothing.
    unsafe { asm!("prefetcht1 [{0}]", in(reg) byte, options(nostack, readonly)) };
}

impl Set {
    pub(super) fn detect() -> Option<Set> {
        let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        avx2.then(|| Set { avx512: is_x86_feature_detected!("avx512f") })
    }

    pub(super) fn run(self, op: Op, rounds: u64) -> u64 {
        let rounds = rounds.max(1);
        if self.avx512 {
            in_core!(
                op,
                rounds,
                "zmm",
                "vshuff32x4",
                "vmovups zmm\\r {{k1}}{{z}}, [rdi + 64 * \\r]",
                "vmovups [rdi + 64 * \\r] {{k1}}, zmm\\r"
            )
        } else {
            in_core!(
                op,
                rounds,
                "ymm",
                "vperm2f128",
                "vmaskmovps ymm\\r, ymm15, [rdi + 64 * \\r]",
                "vmaskmovps [rdi + 64 * \\r], ymm15, ymm\\r"
            )
        }
    }

    pub(super) fn pass(self, kind: Pass, bytes: &mut [u8]) {
        if bytes.is_empty() {
            return;
        }
        assert!(bytes.as_ptr().addr().is_multiple_of(64) && bytes.len().is_multiple_of(GRANULE));
        if self.avx512 {
            passes!(kind, bytes, "zmm", "0,64,128,192");
        } else {
            passes!(kind, bytes, "ymm", "0,32,64,96,128,160,192,224");
        }
        if matches!(kind, Pass::Nontemporal | Pass::NontemporalCopy) {
            // SAFETY: every x86-64 has it. Non-temporal stores need it before other accesses.
            unsafe { asm!("sfence", options(nostack)) };
        }
    }
}
