//! Einsum strings, against the definition: one sum over all labels of the product of all operands.

use fastrand::Rng;
use rhocast_algebra::eval::evaluate;
use rhocast_algebra::{Bindings, DType, Error, Instance, Kernel};

use crate::{all_indices, counting_inputs, input, invariants, offset, pick};

fn bind(string: &str, shapes: &[&[i64]], values: &[(&str, i64)]) -> Result<Instance, Error> {
    let kernel = Kernel::einsum(string)?;
    let operands = kernel.signature().inputs.iter().zip(shapes);
    let inputs = operands.map(|(operand, shape)| input(&operand.name, shape, DType::F64)).collect();
    kernel.bind(&Bindings { inputs, ..Bindings::of(values.iter().copied()) })
}

fn result_shape(string: &str, shapes: &[&[i64]], values: &[(&str, i64)]) -> Vec<i64> {
    let operands = string.matches(',').count() + 1;
    bind(string, shapes, values).unwrap().dnf.arrays[operands].shape.clone()
}

#[test]
fn generated_strings_give_their_definition() {
    // In ASCII order. The last two labels are the axes of `...`.
    const LETTERS: [&str; 4] = ["A", "Z", "a", "b"];
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let wanted: Vec<i64> = (0..6).map(|_| pick(rng, &[0, 1, 2, 2, 2, 2, 3, 3, 3])).collect();
        let (mut terms, mut operands) = (Vec::new(), Vec::<(Vec<usize>, Vec<i64>)>::new());
        for _ in 0..pick(rng, &[1, 2, 2, 3, 4, 5, 12]) {
            let mut labels: Vec<usize> = (0..rng.usize(..3)).map(|_| rng.usize(..4)).collect();
            let mut term: Vec<&str> = labels.iter().map(|label| LETTERS[*label]).collect();
            if rng.u8(..4) == 0 {
                let at = rng.usize(..=labels.len());
                term.insert(at, "...");
                labels.splice(at..at, rng.usize(4..=6)..6);
            }
            let stretched = rng.usize(..12);
            let shape =
                labels.iter().map(|l| if *l == stretched { 1 } else { wanted[*l] }).collect();
            terms.push(term.join(pick(rng, &["", "", " "])));
            operands.push((labels, shape));
        }
        let lengths = |label: usize| {
            let all = operands.iter().flat_map(|(labels, shape)| labels.iter().zip(shape));
            all.filter(move |(other, _)| **other == label).map(|(_, length)| *length)
        };
        let extents: Vec<i64> = (0..6).map(|l| lengths(l).find(|n| *n != 1).unwrap_or(1)).collect();
        let mut string = terms.join(",");
        let mut kept: Vec<usize> = (0..4).filter(|label| lengths(*label).count() == 1).collect();
        let mut at = 0;
        if rng.bool() {
            kept = (0..4).filter(|label| lengths(*label).count() > 0 && rng.bool()).collect();
            rng.shuffle(&mut kept);
            let mut term: Vec<&str> = kept.iter().map(|label| LETTERS[*label]).collect();
            at = rng.usize(..=kept.len());
            term.insert(at, "...");
            string += &format!(" -> {}", term.concat());
        }
        kept.splice(at..at, (4..6).filter(|label| lengths(*label).count() > 0));

        let shapes: Vec<&[i64]> = operands.iter().map(|(_, shape)| &shape[..]).collect();
        let dnf =
            bind(&string, &shapes, &[]).unwrap_or_else(|e| panic!("{string} {shapes:?} {e}")).dnf;
        invariants::check(&dnf);
        let inputs = counting_inputs(&dnf);
        let shape: Vec<i64> = kept.iter().map(|label| extents[*label]).collect();
        let mut expected = vec![0.0; shape.iter().product::<i64>() as usize];
        for place in all_indices(&extents) {
            let element = |((labels, shape), data): (&(Vec<usize>, Vec<i64>), &Vec<f64>)| {
                let index: Vec<i64> =
                    labels.iter().zip(shape).map(|(l, n)| place[*l] % n).collect();
                data[offset(&index, shape)]
            };
            let index: Vec<i64> = kept.iter().map(|label| place[*label]).collect();
            expected[offset(&index, &shape)] +=
                operands.iter().zip(&inputs).map(element).product::<f64>();
        }
        assert_eq!(dnf.arrays[operands.len()].shape, shape, "{string} {shapes:?}");
        assert_eq!(evaluate(&dnf, &inputs, &[])[operands.len()], expected, "{string}\n{dnf}");
    }
}

#[test]
fn a_chain_of_matrices_is_multiplied_in_the_cheapest_order() {
    // The worked example of Cormen, Leiserson, Rivest and Stein takes 15,125 multiplications.
    let sizes = [("a", 30), ("b", 35), ("c", 15), ("d", 5), ("e", 10), ("f", 20), ("g", 25)];
    let instance = bind("ab,bc,cd,de,ef,fg->ag", &[], &sizes).unwrap();
    assert_eq!(instance.dnf.flops(), 2 * 15_125);
    assert_eq!(
        instance.contractions[0],
        "let step1[b < 35, d < 5] = sum(c < 15: B[b, c] * C[c, d])"
    );
}

#[test]
fn a_long_chain_that_ends_in_a_vector_never_forms_a_matrix_product() {
    let letters: Vec<String> = ('a'..='z').map(String::from).collect();
    let string = letters.windows(2).map(|pair| pair.concat() + ",").collect::<String>() + "z";
    let sizes: Vec<(&str, i64)> = letters.iter().map(|letter| (letter.as_str(), 100)).collect();
    assert_eq!(bind(&string, &[], &sizes).unwrap().dnf.flops(), 25 * 2 * 100 * 100);
}

#[test]
fn labels_of_one_operand_are_summed_first() {
    assert_eq!(bind("a,b->", &[], &[("a", 100), ("b", 100)]).unwrap().dnf.flops(), 201);
}

#[test]
fn without_operands_the_dots_are_nothing_or_a_batch() {
    assert_eq!(result_shape("...i,...i", &[], &[("i", 3)]), []);
    assert_eq!(result_shape("...i,i", &[], &[("i", 3), ("batch", 5)]), [5]);
    assert_eq!(result_shape("...i,...j", &[&[4, 1, 3]], &[("j", 2)]), [4, 1, 3, 2]);
    assert_eq!(result_shape("i,i->i", &[&[1]], &[("i", 6)]), [6]);
}

#[test]
fn types_are_promoted_as_in_numpy() {
    use DType::*;
    for (a, b, out) in [
        (F16, F16, F16),
        (F16, F32, F32),
        (F64, F32, F64),
        (F16, Bf16, F32),
        (I8, F16, F16),
        (I32, F32, F64),
        (Bool, U8, U8),
        (Bool, Bool, Bool),
        (I8, U8, I32),
        (C64, F64, C128),
    ] {
        let inputs = vec![input("A", &[2], a), input("B", &[2], b)];
        let dnf = Kernel::einsum("i,i,i").unwrap().dnf(&Bindings { inputs, ..Bindings::default() });
        let types: Vec<DType> =
            dnf.unwrap().arrays[..4].iter().map(|array| array.declared).collect();
        assert_eq!(types, [a, b, out, out]);
    }
}

#[test]
fn bad_strings_are_refused_at_their_fault() {
    for (string, column) in [
        ("pq..", 3),
        ("p....", 5),
        ("...p...", 5),
        (". . .", 1),
        ("pq->qq", 6),
        ("pq,qr->ps", 9),
        ("p1", 2),
        ("p - > p", 3),
        ("p->p->p", 5),
        ("p,q->p,q", 7),
        ("é…", 2),
        ("αβ->ββ", 6),
    ] {
        assert_eq!(Kernel::einsum(string).unwrap_err().position(), Some((1, column)), "{string}");
    }
}

#[test]
fn any_letter_is_a_subscript() {
    assert_eq!(result_shape("βz,zα", &[&[2, 3], &[3, 4]], &[]), [4, 2]);
    let letters: Vec<char> = ('À'..).take(500).collect();
    let chain = |operands: usize| {
        let terms: Vec<String> = letters.windows(2).take(operands).map(String::from_iter).collect();
        terms.join(",")
    };
    assert_eq!(result_shape(&chain(150), &[&[2i64, 2][..]; 150], &[]), [2, 2]);
    let pairs: Vec<String> = letters.chunks(2).map(String::from_iter).collect();
    let error = Kernel::einsum(&pairs.join(",")).unwrap_err();
    assert!(error.message().contains("more letters than the limit of 448"), "{error}");
}

#[test]
fn bad_shapes_are_refused() {
    let refused = |string, shapes: &[&[i64]], values: &[(&str, i64)], cause| {
        let error = bind(string, shapes, values).unwrap_err();
        assert!(error.message().contains(cause), "{string}: {error}");
    };
    refused("ij,jk", &[&[2, 3], &[4, 5]], &[], "j=3 from `A` (A.npy, of shape [2, 3]), but j=4");
    refused("ii", &[&[1, 3]], &[], "`i` has two values");
    refused("i", &[&[1]], &[("i", 3)], "i=3 as given, but i=1");
    refused("i", &[&[2, 3]], &[], "has 1 subscript");
    refused("...ij", &[&[2]], &[], "has 2 subscripts");
    refused("...i->i", &[&[2, 3]], &[], "the output has no `...`");
    refused("...,...", &[&[2], &[3]], &[], "has two values");
    refused("...i", &[&[2]], &[("batch", 3)], "stands for 0 axes");
    refused("ij,jk", &[], &[("j", 3)], "sizes `i`, `k` have no value");
    refused("i", &[], &[("i", 3), ("n", 3)], "unknown size `n`");
    refused("i", &[], &[("i", -3)], "negative");
    refused("i,j", &[], &[("i", 1 << 31), ("j", 1 << 31)], "overflows 63 bits");
}
