use rhocast_device::Error;
use rhocast_device::gpu::Nvrtc;
use rhocast_testkit::{ptxas, skip};

const SOURCE: &str = r#"
extern "C" __global__ void rhocast_0(float *x) {
    __shared__ float tile[100];
    tile[threadIdx.x] = x[0] * x[1] + x[2];
    __syncthreads();
    x[threadIdx.x] = tile[99 - threadIdx.x];
}
extern "C" __global__ void __launch_bounds__(1024, 2) rhocast_1(volatile float *x) {
    float held[64];
    _Pragma("unroll") for (int i = 0; i < 64; i++) held[i] = x[i];
    _Pragma("unroll") for (int i = 0; i < 64; i++) x[i] = held[63 - i];
}"#;

#[test]
fn a_compile_tells_what_each_entry_takes_and_fuses_nothing() {
    let Ok(nvrtc) = Nvrtc::find() else { return skip("NVRTC") };
    let made = nvrtc.compile(SOURCE, "sm_80").unwrap();
    assert!(made.cubin.starts_with(b"\x7fELF"));
    assert!(made.ptx.contains("mul.rn.f32") && !made.ptx.contains("fma."), "{}", made.ptx);
    let [plain, starved] = &ptxas::resources(&made.log)[..] else { panic!("{}", made.log) };
    assert_eq!((&*plain.name, plain.shared_bytes, plain.spill_bytes), ("rhocast_0", 400, 0));
    assert_eq!((&*starved.name, starved.registers), ("rhocast_1", 32));
    assert!(starved.spill_bytes > 0 && starved.stack_bytes > 0, "{}", made.log);
}

#[test]
fn a_failed_compile_keeps_the_diagnostics() {
    let Ok(nvrtc) = Nvrtc::find() else { return skip("NVRTC") };
    for (source, architecture, words) in
        [("void f() { nonsense; }", "sm_80", "nonsense"), ("", "sm_1", "gpu-architecture")]
    {
        let error = nvrtc.compile(source, architecture).unwrap_err();
        assert!(matches!(error, Error::Compile { .. }), "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}
