//! The ONF over tiles as a Python module of Triton kernels, which PyTorch's tensors can be given to.

mod helpers;
mod index;
mod kernel;
mod value;

use std::collections::BTreeSet;

use rhocast_algebra::index::VarInfo;
use rhocast_algebra::{DType, Dnf};
use rhocast_machine::GpuShape;
use rhocast_onf::Onf;
use rhocast_onf::tiled::{Launch, Space, Statement, Step, Stmt, Tiled};

use crate::c::Isa;
use crate::family::{Names, comment_text, identifier, tolerance};
use helpers::Helpers;

/// What every launch is told: no pipelining, and no product fused with a sum but where it says so.
const PINNED: &str = "num_stages=1";
const UNFUSED: &str = "enable_fp_fusion=False";
/// The most warps that the autotuner tries.
const MOST_WARPS: i64 = 16;

/// What a module holds besides its kernels.
#[derive(Clone, Copy, Debug)]
pub struct Export<'a> {
    /// The first words of its docstring.
    pub heading: &'a str,
    /// The kernel, for its arrays as they are declared and for its checks.
    pub dnf: &'a Dnf,
    /// The machine that it was derived for.
    pub shape: &'a GpuShape,
    /// Whether that machine's Triton takes a cap on registers, as NVIDIA's does.
    pub takes_cap: bool,
    /// The same launches with tiles of other sizes. With any, Triton's autotuner chooses among all
    /// of them, and among numbers of warps.
    pub rivals: &'a [Tiled],
    /// Plain loops for the same DNF, for a main program that checks and times the kernel.
    pub reference: Option<&'a Onf>,
}

/// The module. Its entry point is `rhocast_NAME`.
pub fn standalone(tiled: &Tiled, export: Export<'_>) -> String {
    let name = format!("rhocast_{}", identifier(&tiled.name));
    let signature = Signature::of(tiled);
    let (mut helpers, mut kernels, mut starts) =
        (Helpers::new(tiled.compute), String::new(), Vec::new());
    let forms: Vec<&Tiled> = [tiled].into_iter().chain(export.rivals).collect();
    for (number, launch) in tiled.launches.iter().enumerate() {
        let name = format!("{name}_launch{number}");
        let (kernel, start) = match export.rivals {
            [] => pinned((tiled, launch), &name, (&signature, &export), &mut helpers),
            _ => tuned((&forms, number), &name, (&signature, &export), &mut helpers),
        };
        kernels += &format!("\n\n{}{kernel}", remark(&launch.title));
        starts.push(start);
    }

    let scratch =
        export.rivals.iter().fold(tiled.scratch_bytes(), |most, it| most.max(it.scratch_bytes()));
    let mut text = usage(&export, &name, &signature, scratch);
    text += include_str!("opening.py.in");
    text += &tables(tiled, export.dnf, scratch);
    text += &(helpers.into_text() + &kernels);
    let first = if signature.counters.is_empty() {
        String::new()
    } else {
        format!("    {} = 0\n", signature.counters.join(" = "))
    };
    let last = if tiled.status.is_some() {
        "    rc_look(rc_scratch)\n"
    } else if starts.is_empty() {
        "    pass\n"
    } else {
        ""
    };
    text += &format!(
        "\n\ndef rc_start({}):\n{first}{}{last}",
        signature.call(),
        steps(tiled, &tiled.steps, &starts, 0)
    );
    text += &format!("\n\n{}", include_str!("call.py.in"));
    text += &format!(
        "\n\ndef {name}({}):\n    \"\"\"Starts the kernel, and gives its results.\"\"\"\n    return rc_call([{}], [{}])\n",
        signature.entry(),
        signature.arrays.join(", "),
        signature.integers.join(", ")
    );
    if let Some(reference) = export.reference {
        let is_loose = tiled.factors.is_some() || tiled.launches.iter().any(|it| it.approximate);
        let fraction =
            if is_loose { tolerance(tiled.buffers.iter().map(|it| it.dtype)) } else { 0.0 };
        let source = crate::c::standalone(reference, Isa::Baseline, "The plain loop nest", None);
        text += &format!("\n\nRC_TOLERANCE = {fraction:?}\nRC_REFERENCE_ENTRY = {name:?}\n");
        text += &format!("RC_REFERENCE = r'''\n{source}'''\n\n\n{}", include_str!("main.py.in"));
    }
    text
}

/// The names of what every kernel takes.
struct Signature {
    arrays: Vec<String>,
    /// How many of those the caller must give. It may leave the others out.
    inputs: usize,
    integers: Vec<String>,
    counters: Vec<String>,
}

impl Signature {
    fn of(tiled: &Tiled) -> Signature {
        let mut names = Names::python();
        let arrays = tiled.arguments().iter().map(|array| names.declare(&array.name)).collect();
        let integers =
            tiled.integers.iter().map(|var| names.declare(&tiled.vars[*var].name)).collect();
        let counters = (0..tiled.counters()).map(|at| format!("rc_counter{at}")).collect();
        Signature { arrays, inputs: tiled.inputs, integers, counters }
    }

    fn call(&self) -> String {
        [&self.arrays[..], &["rc_scratch".into()], &self.integers].concat().join(", ")
    }

    fn launch(&self) -> String {
        [&[self.call()], &self.counters[..]].concat().join(", ")
    }

    fn entry(&self) -> String {
        let (inputs, results) = self.arrays.split_at(self.inputs);
        let results = results.iter().map(|name| format!("{name}=None"));
        let results: Vec<String> = results.collect();
        let star = if results.is_empty() { vec![] } else { vec!["*".to_string()] };
        [inputs, &self.integers, &star, &results].concat().join(", ")
    }

    /// One compiled kernel serves all values of the integers.
    fn decorator(&self) -> String {
        match &[&self.integers[..], &self.counters].concat()[..] {
            [] => "@triton.jit".into(),
            names => format!("@triton.jit(do_not_specialize={names:?})"),
        }
    }
}

/// The lines that take some steps of the host, inside so many of its loops.
fn steps(tiled: &Tiled, all: &[Step], starts: &[String], depth: usize) -> String {
    let indent = "    ".repeat(depth + 1);
    let lines = |step: &Step| match step {
        Step::Launch(number) => format!("{indent}{}\n", starts[*number]),
        Step::Repeat { body, .. } if body.is_empty() => String::new(),
        Step::Repeat { counter, body, .. } => {
            let (count, body) =
                (tiled.vars.extent(*counter), steps(tiled, body, starts, depth + 1));
            format!("{indent}for rc_counter{depth} in range({count}):\n{body}")
        }
        Step::Exit => format!("{indent}if not rc_look(rc_scratch):\n{indent}    break\n"),
    };
    all.iter().map(lines).collect()
}

impl Export<'_> {
    fn warps(&self, launch: &Launch) -> i64 {
        (launch.threads / self.shape.lanes).max(1)
    }

    /// The options that follow the warps of a launch.
    fn options(&self, launch: &Launch) -> String {
        let is_capped = self.takes_cap && launch.registers < self.shape.registers;
        if is_capped { format!("maxnreg={}, {PINNED}", launch.registers) } else { PINNED.into() }
    }
}

/// The kernel of a launch, and the statement that starts it.
fn pinned(
    (tiled, launch): (&Tiled, &Launch),
    name: &str,
    (signature, export): (&Signature, &Export),
    helpers: &mut Helpers,
) -> (String, String) {
    let (parameters, body) = (signature.launch(), kernel::body(tiled, launch, helpers));
    let (blocks, warps, options) = (launch.blocks, export.warps(launch), export.options(launch));
    (
        format!("{}\ndef {name}({parameters}):\n{body}", signature.decorator()),
        format!("{name}[({blocks},)]({parameters}, num_warps={warps}, {options}, {UNFUSED})"),
    )
}

/// The same where the autotuner chooses among the forms of launch `number`.
fn tuned(
    (forms, number): (&[&Tiled], usize),
    name: &str,
    (signature, export): (&Signature, &Export),
    helpers: &mut Helpers,
) -> (String, String) {
    let (mut bodies, mut launches) = (Vec::new(), Vec::new());
    for tiled in forms {
        let launch = &tiled.launches[number];
        let body = kernel::body(tiled, launch, helpers);
        if !bodies.contains(&body) {
            bodies.push(body);
            launches.push(launch);
        }
    }
    let parameters = signature.launch();
    let (mut text, mut configs, mut choices) = (String::new(), String::new(), String::new());
    for (tile, (body, launch)) in bodies.iter().zip(&launches).enumerate() {
        text += &format!("@triton.jit\ndef {name}_tile{tile}({parameters}):\n{body}\n\n");
        choices += &format!("    if rc_tile == {tile}:\n        {name}_tile{tile}({parameters})\n");
        let own = export.warps(launch);
        for warps in [own, own / 2, 2 * own] {
            let options = if warps == own { export.options(launch) } else { PINNED.into() };
            if (1..=MOST_WARPS).contains(&warps) {
                configs += &format!(
                    "        triton.Config({{\"rc_tile\": {tile}}}, num_warps={warps}, {options}),\n"
                );
            }
        }
    }
    let updated = Vec::from_iter(updated(forms[0], launches[0], signature));
    text += &format!(
        "@triton.autotune(\n    configs=[\n{configs}    ],\n    key=[],\n    restore_value={updated:?},\n    \
         do_bench={},\n)\n{}\ndef {name}({parameters}, rc_tile: tl.constexpr):\n{choices}",
        helpers.name("bench"),
        signature.decorator()
    );
    let blocks: Vec<i64> = launches.iter().map(|launch| launch.blocks).collect();
    (
        text,
        format!(
            "{name}[lambda rc_chosen: ({blocks:?}[rc_chosen[\"rc_tile\"]],)]({parameters}, {UNFUSED})"
        ),
    )
}

/// The arguments that a launch both reads and overwrites. Each trial of it must find them as they were.
fn updated<'s>(tiled: &Tiled, launch: &Launch, signature: &'s Signature) -> BTreeSet<&'s str> {
    let (mut stored, mut read) = (BTreeSet::new(), BTreeSet::new());
    Stmt::visit(&launch.body, &mut |stmt| {
        let buffers = Vec::from_iter(stmt.accesses().into_iter().map(|access| access.buffer));
        stored.extend(buffers.first().copied());
        read.extend(buffers.into_iter().skip(1));
    });
    let name = |id: &rhocast_onf::BufferId| match tiled[*id].space {
        Space::Global { .. } => Some("rc_scratch"),
        _ => signature.arrays.get(id.0 as usize).map(String::as_str),
    };
    stored.intersection(&read).filter_map(name).collect()
}

fn usage(export: &Export<'_>, name: &str, signature: &Signature, scratch: i64) -> String {
    let tuning = match export.rivals {
        [] => "Tiles and warps are derived, and nothing is tuned.",
        _ => {
            "This is the autotuned twin: its first call times tiles and warps around the derived ones."
        }
    };
    let command = match export.reference {
        Some(_) => "Check and time it with\n\n  python FILE.py",
        None => "Triton compiles it at its first call:\n\n  from FILE import",
    };
    let text = format!(
        "{}\n\n{name}({})\n\n\
         takes contiguous tensors of one GPU, starts on its current stream, and gives the results. Those\n\
         that are not given are allocated, as are {scratch} bytes of scratch. No gradient is recorded.\n\
         Tensors of the host are refused, unless TRITON_INTERPRET=1. It needs Triton 3.6 or later.\n\n{tuning}\n{command}{}",
        export.heading.trim_end(),
        signature.entry(),
        if export.reference.is_some() { String::new() } else { format!(" {name}") },
    );
    // In the first two lines of a file, only a comment can name an encoding.
    format!("\"\"\"{}\n\"\"\"\n\n", comment_text(&text).replace('"', "'"))
}

fn remark(text: &str) -> String {
    format!("# {}\n", comment_text(text).replace('\n', " "))
}

/// All that the host's code knows of the kernel.
fn tables(tiled: &Tiled, dnf: &Dnf, scratch: i64) -> String {
    let arrays =
        tiled.arguments().iter().zip(&dnf.arrays).enumerate().map(|(at, (buffer, array))| {
            let role = match buffer.space {
                Space::Argument { written: false } => "in",
                _ if at < tiled.inputs => "inout",
                _ => "out",
            };
            let (name, (dtype, shape)) = (identifier(&array.name), array.external());
            format!("    ({name:?}, torch.{}, {shape:?}, {role:?}),\n", type_name(dtype))
        });
    let stored = Vec::from_iter(
        tiled.arguments().iter().map(|buffer| format!("torch.{}", type_name(buffer.dtype))),
    );
    let checks = Vec::from_iter(dnf.checks.iter().map(|check| check.message()));
    let checks = Vec::from_iter(
        checks
            .iter()
            .map(|text| comment_text(text).replace(['"', '\n'], " "))
            .map(|text| format!("\"{text}\"")),
    );
    let integers = tiled.integers.iter().map(|var| {
        let VarInfo { name, min, max } = &tiled.vars[*var];
        format!("({:?}, {min}, {max})", identifier(name))
    });
    format!(
        "\nRC_ARRAYS = [\n{}]\nRC_INTEGERS = [{}]\nRC_STORED = [{}]\nRC_CHECKS = [{}]\nRC_SCRATCH_BYTES = {scratch}\n",
        arrays.collect::<String>(),
        integers.collect::<Vec<_>>().join(", "),
        stored.join(", "),
        checks.join(", ")
    )
}

/// As both Triton and PyTorch spell it.
fn type_name(dtype: DType) -> &'static str {
    match dtype {
        DType::F64 => "float64",
        DType::F32 => "float32",
        DType::F16 => "float16",
        DType::Bf16 => "bfloat16",
        DType::I64 => "int64",
        DType::I32 => "int32",
        DType::I8 => "int8",
        DType::U8 | DType::I4 => "uint8",
        DType::Bool => "bool",
        DType::F8 => "float8_e4m3fn",
        DType::C64 => "complex64",
        DType::C128 => "complex128",
    }
}
