//! The printer, the verifier and the interpreter, on one small ONF and on ways to break it.

use rhocast_algebra::expr::Binary;
use rhocast_algebra::{DType, Expr, Index, Var, Vars};
use rhocast_onf::{
    Access, Buffer, BufferId, Fault, FaultKind, Level, Onf, Phase, Space, Stmt, interpret,
};

const WORKER: Var = Var(0);
const STEP: Var = Var(1);
const LANE: Var = Var(2);
const X: u32 = 0;
const Y: u32 = 1;
const SQUARES: u32 = 2;
const ACC: u32 = 3;
const PRIVATE: u32 = 4;
const OVERLAPPING: u32 = 5;

fn at(buffer: u32, offset: impl Into<Index>) -> Access {
    Access { buffer: BufferId(buffer), offset: offset.into() }
}

fn read(buffer: u32, offset: impl Into<Index>) -> Expr<Access> {
    Expr::Read(at(buffer, offset))
}

fn store(buffer: u32, offset: impl Into<Index>, value: Expr<Access>) -> Stmt {
    Stmt::Store { to: at(buffer, offset), value, nontemporal: false }
}

fn each(var: Var, stop: impl Into<Index>, level: Level, body: Stmt) -> Stmt {
    Stmt::For { var, start: 0.into(), stop: stop.into(), level, body: vec![body] }
}

fn lanes(body: Stmt) -> Stmt {
    each(LANE, 2, Level::Lanes(2), body)
}

fn with_acc(body: Vec<Stmt>) -> Stmt {
    Stmt::Alloc { buffer: BufferId(ACC), body }
}

/// Two workers square x, and then one sums the even and the odd squares into y.
fn sums_of_squares() -> Onf {
    let mut vars = Vars::default();
    for name in ["worker", "i", "i"] {
        vars.add(name, 0, 1);
    }
    let buffer = |name: &str, dtype, len, space| Buffer { name: name.into(), dtype, len, space };
    let buffers = vec![
        buffer("x", DType::F32, 4, Space::Argument { written: false }),
        buffer("y", DType::Bf16, 2, Space::Argument { written: true }),
        buffer("x", DType::F32, 4, Space::Shared { offset: 0 }),
        buffer("acc", DType::F32, 2, Space::Register { lanes: 2 }),
        buffer("own", DType::F32, 1, Space::Private { offset: 0 }),
        buffer("late", DType::F32, 1, Space::Shared { offset: 12 }),
    ];
    let pair = |var: Var| Index::from(var) * 2 + LANE;
    let square = Expr::binary(Binary::Mul, read(X, pair(WORKER)), read(X, pair(WORKER)));
    let add = Expr::binary(Binary::Add, read(SQUARES, pair(STEP)), read(ACC, LANE));
    let sum = with_acc(vec![
        lanes(store(ACC, LANE, Expr::Const(0.0))),
        each(STEP, 2, Level::Serial, lanes(store(ACC, LANE, add))),
        lanes(store(Y, LANE, read(ACC, LANE))),
    ]);
    let phases = vec![
        Phase {
            worker: WORKER,
            workers: 2,
            body: vec![lanes(store(SQUARES, pair(WORKER), square))],
        },
        Phase { worker: WORKER, workers: 1, body: vec![sum] },
    ];
    Onf {
        name: "sums".into(),
        compute: DType::F32,
        vars,
        integers: vec![],
        buffers,
        phases,
        status: None,
    }
}

fn run(onf: &Onf) -> Result<Vec<Vec<f64>>, Fault> {
    interpret(onf, &[vec![1.0, 2.0, 16.0, 4.0]], &[])
}

/// The fault after `extra` is put at the start of a phase.
fn fault_with(phase: usize, extra: Stmt) -> Fault {
    let mut onf = sums_of_squares();
    onf.phases[phase].body.insert(0, extra);
    run(&onf).unwrap_err()
}

#[test]
fn the_interpreter_computes_and_rounds_on_storing() {
    // 257 lies half way between two values of bf16, of which 256 is the even one.
    assert_eq!(run(&sums_of_squares()).unwrap()[1], [256.0, 20.0]);
}

#[test]
fn the_listing_gives_each_visible_thing_its_own_name() {
    let listing = "\
sums(x: f32[4], y: out bf16[2])
  shared x_2: f32[4] at byte 0
  private own: f32[1] at byte 0
  shared late: f32[1] at byte 12
  phase 0, on each worker < 2:
    for i < 2 lanes:
      x_2[2*worker + i] = x[2*worker + i] * x[2*worker + i]
  phase 1, on one worker:
    registers acc: 1 × f32[2]
    for i < 2 lanes:
      acc[i] = 0
    for i < 2:
      for i_2 < 2 lanes:
        acc[i_2] = x_2[2*i + i_2] + acc[i_2]
    for i < 2 lanes:
      y[i] = acc[i]
";
    assert_eq!(sums_of_squares().to_string(), listing);
}

#[test]
fn the_interpreter_reports_what_compiled_code_would_leave_undefined() {
    let one = || Expr::Const(1.0);
    let half_a_register = with_acc(vec![
        lanes(store(ACC, LANE, one())),
        each(LANE, 1, Level::Lanes(2), store(ACC, LANE, one())),
        store(Y, 0, read(ACC, 1)),
    ]);
    let reversal = lanes(store(SQUARES, LANE, read(SQUARES, Index::from(1) - LANE)));
    let cases = [
        (FaultKind::OutOfRange, 1, store(Y, 0, read(X, 4))),
        (FaultKind::OutOfRange, 1, store(Y, -1, one())),
        (FaultKind::Uninitialised, 1, store(Y, 0, read(Y, 1))),
        (FaultKind::Uninitialised, 1, store(Y, 0, read(PRIVATE, 0))),
        (FaultKind::Uninitialised, 1, with_acc(vec![store(Y, 0, read(ACC, 0))])),
        (FaultKind::Uninitialised, 1, half_a_register),
        (FaultKind::Overlap, 1, store(OVERLAPPING, 0, one())),
        (FaultKind::Counter, 1, each(STEP, 3, Level::Serial, store(Y, 0, one()))),
        (FaultKind::Race, 0, store(Y, 0, one())),
        (FaultKind::Race, 1, reversal),
        (FaultKind::Race, 1, lanes(store(Y, 0, one()))),
    ];
    for (kind, phase, extra) in cases {
        let fault = fault_with(phase, extra);
        assert_eq!(fault.kind, kind, "{fault}");
    }
}

#[test]
fn a_worker_may_not_read_what_another_writes() {
    let mut onf = sums_of_squares();
    onf.phases[0].body.push(store(PRIVATE, 0, read(SQUARES, 0)));
    let text = "x[0] is written by one worker and touched by another (in phase 0, worker 1)";
    assert_eq!(run(&onf).unwrap_err().to_string(), text);
}

#[test]
fn private_scratch_is_each_workers_own_for_one_phase() {
    let mut onf = sums_of_squares();
    onf.phases[0].body.push(store(PRIVATE, 0, Expr::Const(1.0)));
    assert!(run(&onf).is_ok());
    onf.phases[1].body.push(store(Y, 0, read(PRIVATE, 0)));
    assert_eq!(run(&onf).unwrap_err().kind, FaultKind::Uninitialised);
}

#[test]
fn what_is_made_from_no_value_is_a_fault_only_if_it_is_used() {
    let spare = || lanes(store(ACC, LANE, read(PRIVATE, 0)));
    let mut onf = sums_of_squares();
    onf.phases[1].body.push(with_acc(vec![spare()]));
    assert!(run(&onf).is_ok());
    let used = with_acc(vec![spare(), store(Y, 0, read(ACC, 1))]);
    assert_eq!(fault_with(1, used).kind, FaultKind::Uninitialised);
}

#[test]
fn every_element_of_a_result_must_be_stored() {
    let mut onf = sums_of_squares();
    onf.phases[1].body = vec![store(Y, 0, Expr::Const(1.0))];
    assert_eq!(run(&onf).unwrap_err().to_string(), "y[1] is never stored");
    assert_eq!(interpret(&onf, &[vec![1.0]], &[]).unwrap_err().kind, FaultKind::Arguments);
}

#[test]
fn the_verifier_names_the_rule_that_is_broken() {
    let zero = || store(Y, 0, Expr::Const(0.0));
    let serial = |body| each(STEP, 2, Level::Serial, body);
    let cases = [
        ("the input x is stored to", store(X, 0, Expr::Const(0.0))),
        ("i is used outside its loop", store(Y, STEP, Expr::Const(0.0))),
        ("i is counted inside itself", serial(serial(zero()))),
        ("acc is used outside its scope", store(Y, 0, read(ACC, 0))),
        ("acc is allocated inside itself", with_acc(vec![with_acc(vec![])])),
        ("there is no buffer 9", store(Y, 0, read(9, 0))),
        ("an accumulator of the DNF", store(Y, 0, Expr::Acc)),
        ("variable bound", each(STEP, WORKER, Level::Unrolled, zero())),
        ("does not fit 2 lanes", each(LANE, 3, Level::Lanes(2), zero())),
        ("not one store", lanes(serial(zero()))),
        ("at run time", with_acc(vec![serial(store(Y, 0, read(ACC, STEP)))])),
        ("not stored to whole", with_acc(vec![store(ACC, 0, Expr::Const(0.0))])),
    ];
    for (message, extra) in cases {
        let fault = fault_with(1, extra);
        assert!(fault.kind == FaultKind::Malformed && fault.what.contains(message), "{fault}");
    }
}

#[test]
fn an_excerpt_has_one_part_with_its_loops_and_can_be_cut_short() {
    let mut onf = sums_of_squares();
    let part = |title: &str, body| Stmt::Part { title: title.into(), body: vec![body] };
    let [wanted, other] = [("wanted", SQUARES), ("other", Y)]
        .map(|(title, to)| part(title, store(to, STEP, read(X, STEP))));
    let mut both = each(STEP, 2, Level::Serial, wanted);
    if let Stmt::For { body, .. } = &mut both {
        body.push(other);
    }
    onf.phases[1].body.push(both);
    assert!(onf.excerpt("absent").is_none());
    let whole = onf.excerpt("wanted").unwrap();
    assert_eq!(whole.buffers[SQUARES as usize].space, Space::Argument { written: true });
    for (onf, trips) in [(whole.shortened(0, 1), 1), (whole.shortened(0, 9), 2), (whole, 2)] {
        let listing = onf.to_string();
        assert!(listing.contains(&format!("for i < {trips}:")), "{listing}");
        assert!(listing.contains("x_2[i] = x[i]") && !listing.contains("y[i]"), "{listing}");
        assert_eq!(onf.phases.len(), 1);
    }
}
