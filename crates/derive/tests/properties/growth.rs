//! The loops grow no faster than the kernel's text, and not with its sizes.

use rhocast_algebra::DType;
use rhocast_derive::{GpuOptions, Pins, Realization, derive_for_gpu};
use rhocast_onf::{Onf, Stmt};
use rhocast_testkit::{dnf, shapes};

use crate::derived;

/// Statements, operations and terms of subscripts.
fn size(onf: &Onf) -> usize {
    let mut size = 0;
    for phase in &onf.phases {
        Stmt::visit(&phase.body, &mut |stmt| {
            size += if let Stmt::Store { value, .. } = stmt { value.size() } else { 1 };
        });
        Stmt::visit_accesses(&phase.body, &mut |access| size += access.offset.size());
    }
    size
}

/// A kernel of `length` statements `link`, in each of which `@` stands for the array before.
fn chain(link: &str, length: usize) -> String {
    let line = |at: usize| format!("let a{}{}\n", at + 1, link.replace('@', &format!("a{at}")));
    let lines: String = (0..length).map(line).collect();
    format!("kernel chain(a0: f32[48,48]) -> y: f32[48,48] {{\n{lines}y = a{length}\n}}")
}

#[test]
fn a_let_chain_gives_loops_in_proportion_to_its_length() {
    // Substituting any of these into the next would at least double the text at each link.
    let links = [
        " = @ * @ + @",
        " = exp(@) / (1 + @)",
        " = @ + transpose(@)",
        " = rotate([1,5], @) - reverse(@)",
        " = reshape([48,48], transpose(reshape([64,36], @)))",
        " = cat(drop(7, @), take(7, @))",
        "[i<48,j<48] = (@[i-1,j] else 0) + (@[i,j+1] else 0)",
        "[i,j] = @[i,j] / sum(k: @[i,k])",
        "[i,j] = sum(k: @[i,k] * @[k,j])",
    ];
    for link in links {
        let [short, long] = [40, 160].map(|length| {
            size(&derived(&dnf(&chain(link, length), DType::F32, &[]), &shapes::avx2()).onf)
        });
        assert!(long <= 6 * short, "{link}: {short} for 40 links and {long} for 160");
    }
}

#[test]
fn every_layer_of_a_deep_network_is_one_pass_on_a_gpu() {
    const LAYERS: usize = 100;
    let layer = |at: usize| {
        let n = at + 1;
        format!(
            "let s{n}[i,t] = sum(k: a{at}[i,k] * W[{at},t,k])
             let m{n}[i] = max(t: s{n}[i,t])
             let e{n}[i,t] = exp(s{n}[i,t] - m{n}[i])
             let z{n}[i] = sum(t: e{n}[i,t])
             let a{n}[i,j] = sum(t: e{n}[i,t] * W[{at},t,j]) / z{n}[i]\n"
        )
    };
    let text = format!(
        "kernel k(a0: f16[128,128], W: f16[{LAYERS},128,128]) -> y: f16[128,128] {{\n{}y = a{LAYERS}\n}}",
        String::from_iter((0..LAYERS).map(layer))
    );
    let options = GpuOptions {
        realization: Realization::Derived,
        relaxed: true,
        pins: Pins::default(),
        compiler: None,
    };
    let derived = derive_for_gpu(&dnf(&text, DType::F16, &[]), &shapes::gpu(), &options).unwrap();
    assert_eq!(derived.reasons.iter().filter(|it| it.rule == "online softmax").count(), LAYERS);
}

#[test]
fn the_loops_do_not_grow_with_the_sizes() {
    let cases: [(&str, &[&str]); 5] = [
        ("matmul", &["M", "N", "K"]),
        ("softmax", &["M", "N"]),
        ("transpose", &["M", "N"]),
        ("conv", &["C", "O", "H", "W"]),
        ("causal", &["N", "T"]),
    ];
    for (name, names) in cases {
        let [large, huge] = [1009, 30_011].map(|value| {
            let sizes: Vec<_> = names.iter().map(|name| (*name, value)).collect();
            size(&derived(&dnf(name, DType::F32, &sizes), &shapes::avx2()).onf)
        });
        assert!(huge <= 4 * large, "{name}: {large}, and then {huge}");
    }
}
