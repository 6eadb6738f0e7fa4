//! Where sizes and types come from.

use rhocast_algebra::{Bindings, DType, Kernel, SizeSource, builtin};

use crate::{compile, input};

fn with_inputs(values: &[(&str, i64)], shapes: &[(&str, &[i64])]) -> Bindings {
    let inputs = shapes.iter().map(|(name, shape)| input(name, shape, DType::F32)).collect();
    Bindings { inputs, ..Bindings::of(values.iter().copied()) }
}

#[test]
fn inputs_and_given_values_come_before_defaults() {
    let bindings = with_inputs(&[("K", 3)], &[("A", &[2, 3])]);
    let sizes = builtin("matmul").unwrap().bind(&bindings).unwrap().sizes;
    let sizes: Vec<_> = sizes.iter().map(|size| (&*size.name, size.value, &size.source)).collect();
    let read = SizeSource::Input(bindings.inputs[0].clone());
    assert_eq!(
        sizes,
        [("M", 2, &read), ("K", 3, &SizeSource::Given), ("N", 512, &SizeSource::Default)]
    );
}

#[test]
fn a_conflict_names_both_sides() {
    let message = |values: &[(&str, i64)], shapes: &[(&str, &[i64])]| {
        let error = builtin("matmul").unwrap().dnf(&with_inputs(values, shapes)).unwrap_err();
        error.message().to_owned()
    };
    assert_eq!(
        message(&[("K", 4)], &[("A", &[2, 3])]),
        "size `K` has two values: K=4 as given, but K=3 from `A` (A.npy, of shape [2, 3])"
    );
    assert!(message(&[], &[("A", &[2, 3]), ("B", &[4, 5])]).ends_with("(B.npy, of shape [4, 5])"));
    assert!(message(&[], &[("A", &[6])]).ends_with("should have 2 dimensions"));
    assert!(message(&[], &[("C", &[2, 2])]).starts_with("unknown input `C`"));
    assert_eq!(message(&[("M", 1), ("M", 2)], &[]), "`M=1` conflicts with `M=2`");
}

#[test]
fn a_size_is_read_off_where_it_stands_alone_and_else_with_a_number_added() {
    let text = "kernel f(x: f32[N+1], w: f32[N]) -> y: f32[N] { y = drop(1, x) * w }";
    let outcome = |shapes: &[(&str, &[i64])]| compile(text, &with_inputs(&[], shapes));
    assert_eq!(outcome(&[("x", &[5]), ("w", &[4])]).unwrap().arrays[2].shape, [4]);
    assert_eq!(outcome(&[("x", &[5])]).unwrap().arrays[2].shape, [4]);
    assert!(outcome(&[("x", &[0])]).unwrap_err().message().starts_with("size `N` is negative"));
    let error = outcome(&[("x", &[5]), ("w", &[5])]).unwrap_err();
    assert!(error.message().contains("should have the shape [6], with N=5 from `w`"), "{error}");
}

#[test]
fn a_kernel_computes_in_its_widest_type_and_at_least_f32() {
    use DType::{Bf16, F16, F32, F64};
    let types = |a: DType, b: DType, dtype: Option<DType>| {
        let text = format!("kernel f(x: {a}[2]) -> y: {b}[2] {{\n let t = x * x\n y = t + t }}");
        let dnf = compile(&text, &Bindings { dtype, ..Bindings::default() }).unwrap();
        (dnf.compute, dnf.arrays.iter().map(|array| array.dtype).collect::<Vec<_>>())
    };
    assert_eq!(types(F16, Bf16, None), (F32, vec![F16, Bf16, F32]));
    assert_eq!(types(F16, F64, None), (F64, vec![F16, F64, F64]));
    assert_eq!(types(F64, F32, Some(F16)), (F32, vec![F16, F16, F32]));
}

#[test]
fn the_signature_lists_inout_results_first() {
    let text = "size N = 4, T = 2*N
                kernel f(x: f32[N], p: 0..T, c: inout f64[N+M]) -> y: f32[] {
                  y = sum(k < W: 1)
                  c += 1
                }";
    let signature = Kernel::parse("f.moa", text).unwrap().signature().clone();
    let names =
        |all: &[rhocast_algebra::Parameter]| all.iter().map(|p| &*p.name).collect::<String>();
    assert_eq!((names(&signature.inputs), names(&signature.results)), ("xc".into(), "cy".into()));
    assert_eq!(signature.integers, ["p"]);
    assert_eq!(signature.results[0].dimensions, ["N+M"]);
    let sizes: Vec<_> = signature.sizes.iter().map(|(name, value)| (&**name, *value)).collect();
    assert_eq!(sizes, [("N", Some(4)), ("M", None), ("T", Some(8)), ("W", None)]);
}

#[test]
fn one_dnf_serves_every_value_of_an_integer() {
    let text = "kernel f(x: f32[8], p: 0..=4) -> y: f32[4] { y[i] = x[i+p] }";
    let bind = |bindings| Kernel::parse("f.moa", text).unwrap().bind(&bindings).unwrap();
    let (open, given) = (bind(Bindings::default()), bind(Bindings::of([("p", 3)])));
    assert_eq!((open.integers, given.integers), (vec![None], vec![Some(3)]));
    assert_eq!(open.dnf, given.dnf);
}
