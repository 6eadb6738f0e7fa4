//! Kernels cut along each of their axes: the shares, put together, are the whole kernel.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use rhocast_algebra::dnf::Role;
use rhocast_algebra::eval::evaluate;
use rhocast_algebra::share::{Cut, Region, Share, specialize, whole};
use rhocast_algebra::{DType, Dnf};
use rhocast_onf::interpret;
use rhocast_testkit::dnf;

use crate::call::Call;
use crate::case::{Case, for_each, is_usual_run};
use crate::{fields, kernels};

type Arrays = BTreeMap<String, Vec<f64>>;

/// The offsets of a region's elements in a row-major array.
fn offsets(shape: &[i64], region: &Region) -> Vec<usize> {
    // A region leaves out the two parts of a complex number.
    let region = region.iter().cloned().chain(std::iter::once(0..2));
    shape.iter().zip(region).fold(vec![0], |outer, (extent, range)| {
        let row = |at: usize| range.clone().map(move |i| at * *extent as usize + i as usize);
        outer.into_iter().flat_map(row).collect()
    })
}

/// Runs a share on its slices, and puts what it delivers into `results` or behind `partials`.
fn run(
    call: &Call,
    share: &Share,
    case: Option<&Case>,
    (results, partials): (&mut Arrays, &mut Arrays),
) -> Result<(), String> {
    let arrays = || share.dnf.arrays.iter().zip(&share.windows);
    let source = |name: &str| call.arrays().iter().position(|array| array.name == name);
    let given = arrays().filter(|(array, _)| array.role != Role::Output).map(|(array, window)| {
        let Some(at) = source(&array.name) else { return partials[&array.name].clone() };
        let offsets = offsets(&call.arrays()[at].shape, &window.region);
        offsets.into_iter().map(|offset| call.inputs[at][offset]).collect()
    });
    let own = Call::new(share.dnf.clone(), given.collect(), Vec::new());
    if let Some(case) = case {
        let found = interpret(&case.onf(&own.dnf)?, &own.inputs, &[]);
        own.compare("the interpreter", &found.map_err(|fault| fault.to_string())?)?;
    }
    for ((array, window), values) in arrays().zip(&own.expected) {
        let Some(delivered) = &window.delivered else { continue };
        let values = offsets(&array.shape, delivered).into_iter().map(|offset| values[offset]);
        let Some(at) = source(&array.name) else {
            partials.entry(array.name.clone()).or_default().extend(values);
            continue;
        };
        let shift =
            |(own, all): (&Range<i64>, &Range<i64>)| own.start + all.start..own.end + all.start;
        let region = delivered.iter().zip(&window.region).map(shift).collect();
        let result = results.get_mut(&array.name).unwrap();
        offsets(&call.arrays()[at].shape, &region)
            .into_iter()
            .zip(values)
            .for_each(|(to, x)| result[to] = x);
    }
    Ok(())
}

/// All of the caller's arrays after the shares between `bounds` and their join.
fn merged(
    call: &Call,
    dnf: &Dnf,
    cut: &Cut,
    bounds: &[i64],
    case: Option<&Case>,
) -> Result<Vec<Vec<f64>>, String> {
    let unwritten = |array: &rhocast_algebra::dnf::Array| {
        (array.name.clone(), vec![-7.5; array.elements() as usize])
    };
    let (mut results, mut partials) =
        (call.arrays().iter().map(unwritten).collect(), Arrays::new());
    let shares = bounds.windows(2).map(|pair| cut.share(dnf, pair[0]..pair[1]));
    for share in shares.chain(cut.join(dnf, bounds.len() as i64 - 1)) {
        let failed = |why| format!("cut along {} at {bounds:?}: {why}\n{}", cut.name, share.dnf);
        run(call, &share, case, (&mut results, &mut partials)).map_err(failed)?;
    }
    let content = |(at, array): (usize, &rhocast_algebra::dnf::Array)| match array.role {
        Role::Input => call.inputs[at].clone(),
        _ => results[&array.name].clone(),
    };
    Ok(call.arrays().iter().enumerate().map(content).collect())
}

/// With small whole numbers as inputs, no sum loses much to cancellation.
fn tame(dnf: Dnf, integers: Vec<i64>, rng: &mut Rng) -> Call {
    let given = dnf.arrays.iter().filter(|array| matches!(array.role, Role::Input | Role::InOut));
    let inputs =
        given.map(|array| (0..array.elements()).map(|_| f64::from(rng.u8(4..12)) / 8.0).collect());
    let inputs = inputs.collect();
    Call::new(dnf, inputs, integers)
}

fn check_close(call: &Call, found: &[Vec<f64>]) -> Result<(), String> {
    for ((array, expected), found) in call.arrays().iter().zip(&call.expected).zip(found) {
        let scale =
            expected.iter().filter(|x| x.is_finite()).fold(1f64, |most, x| most.max(x.abs()));
        let tolerance = scale * if array.dtype.bytes() == 2 { 2e-2 } else { 1e-3 };
        let is_close = |(a, b): (&f64, &f64)| !a.is_finite() || (a - b).abs() <= tolerance;
        if let Some(at) = expected.iter().zip(found).position(|pair| !is_close(pair)) {
            return Err(format!("{}[{at}] is {}, not {}", array.name, found[at], expected[at]));
        }
    }
    Ok(())
}

#[test]
fn shares_of_any_kernel_give_its_results() {
    // Free cuts, cuts by chunks, and cuts that round differently.
    let mut seen = [0; 3];
    let mut check = |case: &Case| {
        let (mut rng, call) = (Rng::with_seed(case.seed), case.call());
        let dnf = specialize(&call.dnf, &call.integers);
        let mut cuts = Cut::all(&dnf);
        rng.shuffle(&mut cuts);
        cuts.sort_by_key(|cut| !(cut.is_fold() && cut.keeps_bits()));
        cuts.truncate(2);
        cuts.extend(cuts.is_empty().then(|| Cut::whole(&dnf)));
        for cut in cuts {
            let mut bounds = vec![0, cut.extent, rng.i64(0..cut.extent), rng.i64(0..cut.extent)];
            bounds.sort();
            bounds.dedup();
            seen[usize::from(cut.is_fold()) + usize::from(!cut.keeps_bits())] += 1;
            if cut.keeps_bits() {
                call.compare(&cut.name, &merged(&call, &dnf, &cut, &bounds, Some(case))?)?;
            } else {
                let call = tame(call.dnf.clone(), call.integers.clone(), &mut rng);
                check_close(&call, &merged(&call, &dnf, &cut, &bounds, Some(case))?)?;
            }
        }
        Ok(())
    };
    for_each(kernels::generate, 1_100_000, 200, &mut check);
    for_each(fields::generate, 1_200_000, 100, &mut check);
    assert!(!is_usual_run() || seen.iter().all(|count| *count >= 5), "{seen:?}");
}

#[test]
fn shares_of_a_program_give_its_bits() {
    let mut seen = 0;
    for_each(crate::program_writer::written, 1_300_000, 250, |case| {
        let (mut rng, call) = (Rng::with_seed(case.seed), case.call());
        let dnf = specialize(&call.dnf, &call.integers);
        let is_plain = dnf.arrays.iter().all(|array| array.dtype != DType::I4);
        for cut in Cut::all(&dnf)
            .into_iter()
            .filter(|cut| cut.keeps_bits() && is_plain && call.failure.is_none())
        {
            let mut bounds = vec![0, rng.i64(0..cut.extent), cut.extent];
            bounds.dedup();
            seen += usize::from(!dnf.loops.is_empty());
            call.compare(&cut.name, &merged(&call, &dnf, &cut, &bounds, Some(case))?)?;
        }
        Ok(())
    });
    assert!(!is_usual_run() || seen >= 20, "{seen}");
}

fn cut(dnf: &Dnf, name: &str) -> Cut {
    Cut::all(dnf).into_iter().find(|cut| cut.name == name).unwrap()
}

#[test]
fn a_share_reads_its_halo_and_its_part_of_a_triangle_and_no_more() {
    let regions = |dnf: &Dnf, name, range| -> Vec<Region> {
        cut(dnf, name).share(dnf, range).windows.into_iter().map(|window| window.region).collect()
    };
    let stencil = dnf("stencil", DType::F32, &[("M", 100), ("N", 50)]);
    assert_eq!(regions(&stencil, "i", 10..30), [[10..32, 0..50], [10..30, 0..48]]);
    let matmul = dnf("matmul", DType::F32, &[("M", 9), ("N", 8), ("K", 7)]);
    assert_eq!(regions(&matmul, "i", 2..5), [[2..5, 0..7], [0..7, 0..8], [2..5, 0..8]]);
    let causal = dnf("causal", DType::F32, &[("H", 8), ("G", 2), ("N", 40), ("D", 4)]);
    assert_eq!(regions(&causal, "i", 10..30)[1], [0..1, 0..2, 0..30, 0..4]);
    assert_eq!(regions(&causal, "h", 4..8)[1], [0..1, 1..2, 0..40, 0..4]);
    assert_eq!(cut(&causal, "h").granule, 4);
}

#[test]
fn decode_is_cut_over_its_tokens_even_where_a_share_is_all_masked() {
    let decode = dnf("decode", DType::F32, &[("H", 2), ("T", 300), ("D", 4)]);
    let tokens = cut(&decode, "t");
    assert!(tokens.is_fold() && tokens.is_light && !tokens.keeps_bits());
    let share = tokens.share(&decode, 100..250);
    assert_eq!(share.windows[1].region, [0..1, 0..2, 100..250, 0..4]);
    let delivered = share.dnf.arrays.iter().filter(|array| array.role == Role::Output);
    assert_eq!(delivered.map(|array| array.elements()).collect::<Vec<_>>(), [2, 2, 8]);
    assert_eq!(share.windows[0].region, whole(&decode.arrays[0].shape));

    let mut inputs = tame(decode.clone(), Vec::new(), &mut Rng::with_seed(1)).inputs;
    inputs[1][..100 * 4].fill(f64::NEG_INFINITY);
    let expected = evaluate(&decode, &inputs, &[]);
    assert!(expected[3].iter().all(|x| x.is_finite()));
    let call = Call::new(decode.clone(), inputs, Vec::new());
    check_close(&call, &merged(&call, &decode, &tokens, &[0, 100, 250, 300], None).unwrap())
        .unwrap();
}

#[test]
fn a_pinned_fold_and_one_whose_join_is_the_work_are_not_cut() {
    let names = |dnf: Dnf| {
        Cut::all(&dnf).into_iter().filter(Cut::is_fold).map(|cut| cut.name).collect::<Vec<_>>()
    };
    let pinned = "kernel f(x: f32[100000]) -> s: f32[] {\n s = sum[serial](i: x[i])\n}";
    assert!(names(dnf(pinned, DType::F32, &[])).is_empty());
    assert!(names(dnf("softmax", DType::F32, &[])).is_empty());
    assert_eq!(names(dnf("decode", DType::F32, &[])), ["t"]);
}
