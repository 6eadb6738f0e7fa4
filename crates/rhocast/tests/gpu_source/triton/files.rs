//! The modules of `emit --target triton`, as a user meets them.

use std::fs;

use rhocast::{DType, Derivation, Kernel, Machine, Options, Realization, Target};

use super::{USUAL, python};
use crate::files::said;

const UPDATE: &str = "kernel lambda(range: f32[M,K], tl: f32[N,K], grid: inout f32[M,N], num_warps: 0..=K) -> torch: f32[M] {
    grid[i,j] += sum(k < num_warps: range[i,k] * tl[j,k])
    torch[i] = max(j: grid[i,j])
}";

fn derived(kernel: &str, options: Options) -> Derivation {
    Kernel::new(kernel).unwrap().derive(&options.target(Target::Triton)).unwrap()
}

fn update() -> Derivation {
    derived(UPDATE, Options::new().size("M", 9).size("N", 21).size("K", 5))
}

fn run(source: &str, interpreted: bool) -> Option<(Option<i32>, String, String)> {
    let (mut python, folder) = (python(&USUAL)?, tempfile::tempdir().unwrap());
    fs::write(folder.path().join("FILE.py"), source).unwrap();
    python
        .arg("FILE.py")
        .current_dir(&folder)
        .env("CUDA_VISIBLE_DEVICES", "")
        .env("HIP_VISIBLE_DEVICES", "");
    Some(said(python.env("TRITON_INTERPRET", if interpreted { "1" } else { "0" })))
}

#[test]
fn a_main_program_verifies_itself_and_exits_1_if_wrong_and_3_with_no_device() {
    let options = Options::new().dtype(DType::F16).size("H", 1).size("N", 37).size("D", 16);
    let source = derived("causal", options).emit(Target::Triton, true).unwrap();
    assert!(
        source.starts_with("\"\"\"causal B=1 H=1 N=37 D=16 G=1 T=37 in Triton, derived for a100")
    );
    assert!(source.contains("python FILE.py") && !source.contains("autotune"));
    let Some((status, out, why)) = run(&source, true) else { return };
    assert!(
        status == Some(0) && out.starts_with("verified to ") && out.contains("THE HOST"),
        "{out}{why}"
    );

    let (status, out, why) = run(&source.replace("tl.exp(", "tl.exp2("), true).unwrap();
    assert!(status == Some(1) && out.starts_with("wrong: element "), "{out}{why}");
    let (status, _, why) = run(&source, false).unwrap();
    assert!(status == Some(3) && why.starts_with("there is no device"), "{why}");
}

#[test]
fn a_main_program_that_could_not_fail_verifies_nothing() {
    let text = "kernel k(x: f32[40]) -> y: f32[40] {\n y[i] = sqrt(x[i] - 2)\n}";
    let source = derived(text, Options::new()).emit(Target::Triton, true).unwrap();
    let Some((status, out, why)) = run(&source, true) else { return };
    assert!(status == Some(0) && out.starts_with("not verified"), "{out}{why}");
}

#[test]
fn the_twin_tunes_tiles_and_warps_and_leaves_what_it_updates_right() {
    let source = update().emit_autotuned(true).unwrap();
    assert!(source.contains("{\"rc_tile\": 1}") && source.contains("\"x_grid\"],\n"));
    let [all, single] = ["num_stages=", "num_stages=1)"].map(|words| source.matches(words).count());
    assert!(all > 0 && single == all, "{source}");
    let Some((status, out, why)) = run(&source, true) else { return };
    assert!(status == Some(0) && out.starts_with("verified; "), "{out}{why}");
}

#[test]
fn the_entry_point_allocates_results_and_refuses_wrong_tensors() {
    let caller = r#"
def new(*shape, dtype=torch.float32):
    return (0 * torch.rand(list(shape), dtype=torch.float64) + 1).to(dtype)

a, b, c, top = new(9, 5), new(21, 5), new(9, 21), new(9)
results = rhocast_lambda(a, b, c, 3)
assert results[0] is c and list(results[1].double()) == [4] * 9
assert rhocast_lambda(a, b, c, 1, x_torch=top)[1] is top and list(top.double()) == [5] * 9
for wrong in [(b, b, c, 1), (new(9, 5, dtype=torch.float64), b, c, 1), (a, None, c, 1), (a, b, c, 6)]:
    try:
        rhocast_lambda(*wrong)
    except (TypeError, ValueError) as cause:
        print(cause)
"#;
    let source = update().emit(Target::Triton, false).unwrap() + caller;
    let Some((status, out, why)) = run(&source, true) else { return };
    let expected = "range must have the shape [9, 5], and has [21, 5]\n\
        range must be torch.float32, and is torch.float64\n\
        tl must be a tensor, and is NoneType\n\
        num_warps must be from 0 to 5, and is 6\n";
    assert_eq!((status, &*out), (Some(0), expected), "{why}");
    assert!(run(&source, false).unwrap().2.contains("the arrays are the host's"));
}

#[test]
fn what_triton_cannot_express_is_refused() {
    let options = Options::new().target(Target::Triton).realization(Realization::SingleRow);
    let refusal = Kernel::new("matmul").unwrap().derive(&options).unwrap_err().to_string();
    assert!(refusal.starts_with("Triton cannot express the single-row realization"), "{refusal}");
}

#[test]
fn the_model_prices_triton_by_its_own_units_and_its_own_reservation() {
    let on = |machine: &str, target, dtype| {
        Options::new().machine(Machine::open(machine).unwrap()).target(target).dtype(dtype)
    };
    let matmul = |options: Options| {
        let options = options.size("M", 4096).size("N", 4096).size("K", 4096);
        Kernel::new("matmul").unwrap().derive(&options).unwrap().predict()
    };
    let [triton, hip] = [Target::Triton, Target::Hip].map(|it| matmul(on("mi100", it, DType::F16)));
    assert!(
        triton.reached.unwrap() > 0.1
            && hip.reached == Some(0.0)
            && triton.time_s < hip.time_s / 2.0
    );
    assert_eq!(matmul(on("h100", Target::Triton, DType::F32)).reached, Some(0.0));
    assert_eq!(matmul(on("v100", Target::Triton, DType::F16)).reached, Some(0.0));

    for (dtype, reserved) in [(DType::F32, 0.25), (DType::F16, 0.5)] {
        let elements =
            Kernel::new("triad").unwrap().ceiling("N", &on("a100", Target::Triton, dtype));
        let bytes = elements.unwrap().unwrap() as f64 * 4.0 * dtype.bytes() as f64;
        assert!((bytes / (40u64 << 30) as f64 - (1.0 - reserved)).abs() < 1e-6, "{dtype}");
    }
}
