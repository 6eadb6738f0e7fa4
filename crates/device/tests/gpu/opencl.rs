use rhocast_device::gpu::{ALIGN, Api, Entry, Gpu, Launch, Placed, Program};
use rhocast_device::{Arg, ArrayParameter, Cache, Error, IntegerParameter, Signature};
use rhocast_testkit::skip;

/// The first entry passes its result to the second through the scratch.
const SOURCE: &str = "
#define ARGUMENTS global const float *x, global float *y, global float *none, global float *scratch, long k
kernel void rhocast_0(ARGUMENTS) { scratch[get_global_id(0)] = x[get_global_id(0)] / k; }
kernel void rhocast_1(ARGUMENTS) { y[get_global_id(0)] += scratch[3 - get_global_id(0)]; }";

fn device() -> Option<&'static Gpu> {
    Gpu::open(Api::OpenCl, 0).inspect_err(|_| skip("an OpenCL device")).ok()
}

fn program(gpu: &'static Gpu, source: &str, threads: usize) -> Result<Program, Error> {
    let array = |name: &str, bytes, written| ArrayParameter {
        name: name.into(),
        bytes,
        align: ALIGN,
        written,
    };
    let signature = Signature {
        arrays: vec![array("x", 16, false), array("y", 16, true), array("none", 0, true)],
        integers: vec![IntegerParameter { name: "k".into(), range: -3..=3 }],
        scratch_bytes: 16,
        ..Signature::default()
    };
    let entry = |at| Entry { name: format!("rhocast_{at}"), blocks: 2, threads, shared_bytes: 0 };
    Program::new(&gpu.load(&Cache::in_home(), source)?, vec![entry(0), entry(1)], signature)
}

#[test]
fn entries_run_in_order_on_memory_of_either_side() {
    let Some(gpu) = device() else { return };
    let program = program(gpu, SOURCE, 2).unwrap();
    let (x, mut y) = ([2f32, 4., 6., 8.], [1f32; 4]);
    let arrays = [Arg::read(&x), Arg::write(&mut y), Arg::write::<f32>(&mut [])];
    program.launch_placed(&mut arrays.map(Placed::Host), |_| true, &[-2]).unwrap();
    assert_eq!(y, [-3., -2., -1., 0.]);

    let (x, mut y) = (gpu.copy_of(&x).unwrap(), gpu.allocate(16).unwrap());
    let mut none = gpu.allocate(0).unwrap();
    y.fill(0).unwrap();
    let mut arrays = [x.lend(), y.lend_mut(), none.lend_mut()];
    for launch in [Launch::Stream, Launch::Eager] {
        assert!(program.time(&mut arrays, &[1], 5, launch).unwrap() > 0.0);
    }
    let refusal = |outcome: Result<f64, Error>| outcome.unwrap_err().to_string();
    assert!(refusal(program.time(&mut arrays, &[1], 5, Launch::Graph)).contains("only CUDA"));
    assert!(refusal(program.time(&mut arrays, &[4], 5, Launch::Stream)).contains("k=4"));
    let mut found = [0f32; 4];
    y.read(0, bytemuck::cast_slice_mut(&mut found)).unwrap();
    assert_eq!(found, [80., 60., 40., 20.]);
}

#[test]
fn copies_keep_to_their_arrays() {
    let Some(gpu) = device() else { return };
    let (from, mut to) = (gpu.copy_of(b"abc").unwrap(), gpu.copy_of(b"-----").unwrap());
    to.lend_mut().copy_from(&from.lend()).unwrap();
    to.write(4, b"e").unwrap();
    assert!(to.write(4, b"ef").is_err() && to.read(usize::MAX, &mut [0]).is_err());
    assert!(to.lend().write(0, b"x").is_err());
    let mut found = [0; 5];
    to.read(0, &mut found).unwrap();
    assert_eq!(&found, b"abc-e");
}

#[test]
fn what_the_device_cannot_do_is_refused_with_the_cause() {
    let Some(gpu) = device() else { return };
    let error = gpu.allocate(gpu.about().capacity as usize + 1).unwrap_err();
    assert!(matches!(error, Error::DeviceMemory { .. }), "{error}");
    let error = program(gpu, "kernel void f() { nonsense; }", 2).unwrap_err();
    assert!(error.to_string().contains("nonsense"), "{error}");
    let error = program(gpu, SOURCE, 1 << 20).unwrap_err();
    assert!(error.to_string().contains("needs 1048576 threads in a block"), "{error}");
    let error = Gpu::open(Api::OpenCl, 99).unwrap_err();
    assert!(error.to_string().contains("opencl:99 is not available: there is only opencl:0"));
}
