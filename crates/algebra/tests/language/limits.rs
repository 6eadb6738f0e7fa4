//! Kernels at the limits compile on a small stack, and kernels past them are refused.

use rhocast_algebra::eval::evaluate;
use rhocast_algebra::limits::*;
use rhocast_algebra::{Bindings, Dnf, Error, Expr, Kernel};

use crate::{compile, counting_inputs};

/// Half of what a spawned thread gets by default.
const STACK_BYTES: usize = 1 << 20;

/// Compiles, prints and runs a kernel with these statements, from `x` to `y`.
fn run(statements: String) -> Result<(Dnf, Vec<f64>), Error> {
    let work = move || {
        let text = format!("kernel f(x: f32[6]) -> y: f32[6] {{\n{statements}\n}}");
        let dnf = compile(&text, &Bindings::default())?;
        assert!(!dnf.to_string().is_empty() && dnf.flops() < 1 << 20);
        let y = evaluate(&dnf, &counting_inputs(&dnf), &[]).swap_remove(1);
        Ok((dnf, y))
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).unwrap().join().unwrap()
}

fn nest(open: &str, core: &str, close: &str, levels: usize) -> String {
    format!("{}{core}{}", open.repeat(levels), close.repeat(levels))
}

fn assert_refused(statements: String, limit: usize) {
    let error = run(statements).unwrap_err();
    assert!(error.message().contains(&format!("limit of {limit}")), "{error}");
    assert!(error.to_string().len() < 1000);
}

#[test]
fn nesting() {
    for (left, open, core, close) in [
        ("y", "(", "x", ")"),
        ("y", "-", "x", ""),
        ("y", "abs(", "x", ")"),
        ("y", "x + (", "x", ")"),
        ("y", "rotate(1, ", "x", ")"),
        ("y", "omega(reverse, 1, ", "x", ")"),
        ("y[i]", "where(i < 3, 1, ", "2", ")"),
        ("y[i]", "x[i+1] else ", "0", ""),
    ] {
        run(format!("{left} = {}", nest(open, core, close, NESTING))).unwrap();
        for levels in [NESTING + 1, 100_000] {
            assert_refused(format!("{left} = {}", nest(open, core, close, levels)), NESTING);
        }
    }
}

#[test]
fn loops_and_calls() {
    let loops = |levels: usize| {
        (0..levels).map(|at| format!("for t{at} < 1 {{\n")).collect::<String>()
            + "y += x"
            + &"\n}".repeat(levels)
    };
    assert_eq!(run(loops(LOOPS)).unwrap().1[1], 2.0);
    [LOOPS + 1, 100_000].into_iter().for_each(|levels| assert_refused(loops(levels), LOOPS));
    let calls = |levels: usize, body: &str| {
        let kernel = |at: usize, value: &str| {
            format!("kernel k{at}(x: f32[6]) -> y: f32[6] {{ y = {value} }}\n")
        };
        let above = (1..=levels).map(|at| kernel(at, &body.replace('k', &format!("k{}", at - 1))));
        compile(&(kernel(0, "x + 1") + &above.collect::<String>()), &Bindings::default())
    };
    calls(CALLS, "k(x)").unwrap();
    assert!(calls(CALLS + 1, "k(x)").unwrap_err().message().contains(&format!("limit of {CALLS}")));
    // Written out, these calls would be billions of statements.
    assert!(calls(CALLS, "k(k(k(k(x))))").unwrap_err().message().contains("limit of"));
}

#[test]
fn long_chains() {
    let sum = |terms: usize| vec!["x"; terms].join("+");
    assert_eq!(run(format!("y = {}", sum(CHAIN + 1))).unwrap().1[0], (CHAIN + 1) as f64);
    run(format!("y = {}", nest("abs(", &sum(CHAIN + 1 - NESTING), ")", NESTING))).unwrap();
    assert_refused(format!("y = {}", sum(100_000)), CHAIN);
    assert_refused(format!("y[i] = x[i{}]", "+0".repeat(100_000)), CHAIN);
    assert_refused(format!("y = {}\n", sum(CHAIN)).repeat(NODES / CHAIN), NODES);
}

#[test]
fn ranks_indices_and_names() {
    let ones = |rank: usize| format!("y = ravel(reshape([{}6], x))", "1,".repeat(rank - 1));
    run(ones(RANK)).unwrap();
    assert_refused(ones(RANK + 1), RANK);
    let folds = |levels: usize| format!("y[i] = {}", nest("sum(k < 1: ", "x[i]", ")", levels));
    run(folds(RANK - 1)).unwrap();
    assert_refused(folds(RANK), RANK);
    let tangle = |levels: usize| format!("y[i] = x[{}]", nest("(5*", "i", "+i/2)%6", levels));
    run(tangle(INDEX_ATOMS / 4)).unwrap();
    assert_refused(tangle(INDEX_ATOMS), INDEX_ATOMS);
    assert_refused(format!("let {} = x", "a".repeat(NAME_LENGTH + 1)), NAME_LENGTH);
}

#[test]
fn whole_files() {
    assert_refused("let a = x\n".repeat(STATEMENTS + 1), STATEMENTS);
    let error = Kernel::parse("big.moa", &" ".repeat(SOURCE_BYTES + 1)).unwrap_err();
    assert!(error.message().contains("limit"), "{error}");
    assert!(Kernel::einsum(&",".repeat(PARAMETERS)).unwrap_err().message().contains("limit"));
    let scalars = Kernel::einsum(&",".repeat(PARAMETERS - 1)).unwrap();
    assert_eq!(scalars.dnf(&Bindings::default()).unwrap().flops(), PARAMETERS as u128 - 1);
}

/// This would take minutes if each `var` cost a round of lowering.
#[test]
fn a_chain_of_vars_widens_at_once() {
    const LENGTH: usize = STATEMENTS / 2 - 1;
    let link = |n: usize| format!("var a{0}[i < 6] = 0\na{0}[i] += a{n}[i]\n", n + 1);
    let chain: String = (0..LENGTH).map(link).collect();
    let (_, y) = run(format!("let a0 = x / 2\n{chain}y = a{LENGTH}")).unwrap();
    assert_eq!(y, [0.5, 1.0, 1.5, 2.0, 2.5, 3.0]);
}

/// `run` checks that the names of the copies differ.
#[test]
fn each_row_that_is_read_of_a_let_is_computed_once() {
    const ROWS: usize = 1000;
    let link = |n: usize| format!("let a{}[i] = a{n}[i] + t[{}, i]\n", n + 1, n % ROWS * 4);
    let chain: String = (0..2 * ROWS).map(link).collect();
    let head = format!("let t[r < {}, i] = x[i] * x[i]\nlet a0 = x", 4 * ROWS);
    let (dnf, y) = run(format!("{head}\n{chain}y = a{}", 2 * ROWS)).unwrap();
    assert_eq!(dnf.arrays.iter().filter(|array| array.name.starts_with("t_read")).count(), ROWS);
    assert_eq!(y[1], 2.0 + 8.0 * ROWS as f64);
}

#[test]
fn the_dnf_of_a_let_chain_grows_no_faster_than_the_chain() {
    type Step = fn([f64; 6]) -> [f64; 6];
    let links: [(&str, Step); 5] = [
        ("# = @ * @ / @", |x| x),
        ("# = take(6, drop(3, cat(@, @)))", |[a, b, c, d, e, f]| [d, e, f, a, b, c]),
        ("# = ravel(transpose(reshape([2,3], @)))", |[a, b, c, d, e, f]| [a, d, b, e, c, f]),
        ("# = rotate(2, reverse(@))", |[a, b, c, d, e, f]| [d, c, b, a, f, e]),
        ("#[i < 6] = @[i+1] else @[i-5]", |[a, b, c, d, e, f]| [b, c, d, e, f, a]),
    ];
    const LENGTH: usize = 1001;
    for (link, step) in links {
        let line =
            |n: usize| link.replace('#', &format!("let a{}", n + 1)).replace('@', &format!("a{n}"));
        let chain: Vec<String> = (0..LENGTH).map(line).collect();
        let (dnf, y) = run(format!("let a0 = x\n{}\ny = a{LENGTH}", chain.join("\n"))).unwrap();
        assert_eq!(y, (0..LENGTH).fold([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], |x, _| step(x)), "{link}");
        let mut size = 0;
        let mut count =
            |node: &Expr<_>| size += 1 + node.own_indices().iter().map(|i| i.size()).sum::<usize>();
        dnf.stages.iter().for_each(|stage| stage.value.visit(&mut count));
        assert!(size < 100 * LENGTH, "{link} gives {size} nodes and atoms");
    }
}
