//! From a syntax tree and its sizes to the DNF.
//!
//! Every expression becomes a [`view::View`]: a formula for one element, in terms of some axes. Index
//! notation gives views with no axes of their own, and each MoA operator is a substitution in its
//! operands' views ([`psi`]). A fold becomes a temporary at once, and the statement takes one fold
//! back into its own stage. Every read is proved in range where it is written; a stage that covers
//! more than that place, such as the box around a triangle, gets the guards that keep it safe. A
//! subscript that is [`data`] is held in range instead, and gets a [`check`].
//!
//! Complex numbers, `bool`, `f8` and calls end here: the DNF has only reals and integers.

mod assign;
mod call;
mod check;
mod choice;
mod data;
mod fills;
mod finish;
mod fold;
mod functions;
mod narrow;
mod operator;
mod place;
mod psi;
mod read;
mod repeat;
mod scatter;
mod scope;
mod stage;
mod statement;
mod typed;
mod value;
mod versions;
mod view;

use std::collections::{HashMap, HashSet};

use crate::bindings::{Bindings, Instance};
use crate::dnf::{Array, ArrayId, Dnf, FoldAxis, Loop, LoopId, Read, Role, Stage};
use crate::dtype::DType;
use crate::error::{Result, Source};
use crate::expr::{Expr, Unary};
use crate::index::{Index, Var};
use crate::prove::{Fact, Prover};
use crate::sizes::Sizes;
use crate::syntax::Program;
pub(crate) use finish::{drop_dead, finish, renumber};
use place::Place;
use typed::Value;
use view::Axes;

/// One real or one integer.
type Term = Expr<Read>;

struct Lowering<'a> {
    source: &'a Source,
    sizes: &'a Sizes<'a>,
    main: &'a Program,
    /// The kernels above it, by name.
    helpers: HashMap<&'a str, &'a Program>,
    compute: DType,
    /// The type that the caller gives every real array.
    reals: Option<DType>,
    /// Whether a `var` or a called kernel has an array of f64 or c128.
    declares_double: bool,
    axes: Axes,
    integers: Vec<Var>,
    arrays: Vec<Array>,
    /// For each array, axes that span it. Until [`finish()`], a temporary's need not start at 0.
    boxes: Vec<Vec<Var>>,
    stages: Vec<Stage>,
    /// Where the stage that defines an array was put. Stages that can never run are dropped again.
    definitions: HashMap<ArrayId, usize>,
    loops: Vec<Loop>,
    checks: check::Checks,
    env: Env<'a>,
    /// The kernels that are being called, outermost first.
    calls: Vec<&'a str>,
    /// The loops around the current statement, and what their bounds say.
    nest: Vec<LoopId>,
    ambient: Vec<Fact>,
    /// The indices in scope, outermost first.
    scope: Vec<FoldAxis>,
    /// What holds here, beyond the ranges in `axes`.
    facts: Vec<Fact>,
    /// The conditions under which the current expression counts.
    tests: Vec<choice::Test>,
    /// The indices and counters whose ranges depend on data.
    data_bounded: HashSet<Var>,
    /// The results and variables that will not be written again.
    settled: HashSet<ArrayId>,
    /// The tables of subscripts that can be used again, by the text of their elements and ranges.
    tables: HashMap<String, ArrayId>,
    /// The type of each `var` that has none written, by its place in the text, once it has had to widen.
    widened: HashMap<usize, DType>,
    prover: Prover,
    /// The array that the current statement defines.
    target: &'a str,
    /// The stages of the folds in the current statement.
    folds: HashMap<ArrayId, usize>,
    /// Whether `/` rounds down, as it does in a subscript.
    in_subscript: bool,
    /// The statements and the nodes that have been lowered, with those of calls.
    statements: usize,
    nodes: usize,
}

/// What the names of one kernel mean, in one call of it.
struct Env<'a> {
    program: &'a Program,
    named: HashMap<&'a str, Named>,
    /// The run-time integers and the counters.
    integers: Vec<(&'a str, Index)>,
    /// The sizes that its arguments give it, if it is called.
    sizes: HashMap<&'a str, i64>,
    /// How many of the indices in scope are those of its callers.
    frame: usize,
    /// The arrays that one statement outside all loops assigns, and no other.
    single: HashSet<&'a str>,
}

/// An array that the text can name.
#[derive(Clone)]
struct Named {
    /// Where it may be read.
    ranges: Vec<FoldAxis>,
    /// Its element in terms of `ranges`, unless it is a result that has no value yet.
    element: Option<Value>,
    /// For a `let` that is only indexing, what that element stands for.
    formula: Option<Value>,
    /// Where it is stored, if it has storage.
    place: Option<Place>,
    /// What it is to the kernel that names it.
    role: Role,
}

pub(crate) fn instance(
    program: &Program,
    source: &Source,
    bindings: &Bindings,
) -> Result<Instance> {
    let sizes = Sizes::resolve(program, bindings)?;
    let arrays = sizes.arrays(source, bindings)?;
    // A `var` has the widest type that it is ever given, and a kernel computes in the widest type that it
    // has anywhere. So lowering starts again when one of those widens.
    let (mut widened, mut is_double) =
        (HashMap::new(), arrays.iter().any(|array| array.dtype == DType::F64));
    let lowering = loop {
        let mut lowering =
            Lowering::new(source, &sizes, program, (arrays.clone(), bindings.dtype), is_double)?;
        lowering.widened.clone_from(&widened);
        let outcome = lowering.main();
        if !is_double && lowering.needs_double() {
            (widened, is_double) = (HashMap::new(), true);
            continue;
        }
        if lowering.widened == widened {
            break outcome.map(|()| lowering)?;
        }
        widened = lowering.widened;
    };
    let Lowering { compute, axes, integers, arrays, stages, loops, checks, .. } = lowering;
    let stages = [checks.first, stages].concat();
    let dnf = Dnf::new(program.name.text.clone(), compute, (axes.vars, integers), arrays, stages);
    Ok(Instance {
        dnf: finish(Dnf { loops, checks: checks.all, status: checks.status, ..dnf }),
        sizes: sizes.list(),
        integers: program.integers.iter().map(|(name, _)| sizes.get(&name.text)).collect(),
        contractions: Vec::new(),
        rescalings: Vec::new(),
    })
}

impl<'a> Lowering<'a> {
    fn new(
        source: &'a Source,
        sizes: &'a Sizes<'a>,
        main: &'a Program,
        (arrays, reals): (Vec<Array>, Option<DType>),
        is_double: bool,
    ) -> Result<Lowering<'a>> {
        let (mut axes, mut env, mut integers) = (Axes::default(), Env::of(main, 0), Vec::new());
        for (name, range) in &main.integers {
            let (min, max) = sizes.integer_range(name, range)?;
            let var = axes.add(&name.text, min, max);
            integers.push(var);
            env.integers.push((&name.text, var.into()));
        }

        Ok(Lowering {
            source,
            sizes,
            main,
            helpers: main.helpers.iter().map(|helper| (&*helper.name.text, helper)).collect(),
            compute: if is_double { DType::F64 } else { DType::F32 },
            reals,
            declares_double: false,
            boxes: arrays.iter().map(|array| axes.fresh(&array.shape)).collect(),
            axes,
            integers,
            arrays,
            stages: Vec::new(),
            definitions: HashMap::new(),
            loops: Vec::new(),
            checks: check::Checks::default(),
            env,
            calls: Vec::new(),
            nest: Vec::new(),
            ambient: Vec::new(),
            scope: Vec::new(),
            facts: Vec::new(),
            tests: Vec::new(),
            data_bounded: HashSet::new(),
            settled: HashSet::new(),
            tables: HashMap::new(),
            widened: HashMap::new(),
            prover: Prover::new(),
            target: "",
            folds: HashMap::new(),
            in_subscript: false,
            statements: 0,
            nodes: 0,
        })
    }

    /// Whether a `var` or a called kernel is in f64, or the kernel has only integers and yet computes with
    /// reals. NumPy would take f64 for those too.
    fn needs_double(&self) -> bool {
        let is_real = |node: &Term| {
            matches!(node, Expr::Index(_))
                || matches!(node, Expr::Const(value) if *value != 0.0)
                || matches!(node, Expr::Unary(Unary::Convert(_, to), _) if to.is_float())
        };
        let has_only_integers = self.main.arrays.iter().all(|array| array.dtype.is_integer());
        self.declares_double
            || (has_only_integers
                && self.stages.iter().flat_map(Stage::exprs).any(|expr| expr.any(&is_real)))
    }

    fn main(&mut self) -> Result<()> {
        let main = self.main;
        let arrays = || main.arrays.iter().map(|array| &*array.name.text).zip((0..).map(ArrayId));
        for (name, id) in arrays() {
            let named = self.argument(id)?;
            self.env.named.insert(name, named);
        }
        self.kernel_body()?;
        arrays().try_for_each(|(name, id)| self.pack_halves(name, id))
    }
}
