//! The ONF over tiles as a Python module of Triton kernels, which PyTorch's tensors can be given to.

mod helpers;
mod index;
mod kernel;
mod value;

use rhocast_algebra::DType;
use rhocast_algebra::index::VarInfo;
use rhocast_onf::Onf;
use rhocast_onf::tiled::{Launch, Space, Stmt, Tiled};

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
    /// The shape of each of the caller's arrays.
    pub shapes: &'a [Vec<usize>],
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
        (Helpers::new(tiled.compute), String::new(), String::new());
    let forms: Vec<&Tiled> = [tiled].into_iter().chain(export.rivals).collect();
    for (number, launch) in tiled.launches.iter().enumerate() {
        let name = format!("{name}_launch{number}");
        let (kernel, start) = match export.rivals {
            [] => pinned(tiled, launch, &name, &signature, &mut helpers),
            _ => tuned(&forms, number, &name, &signature, &mut helpers),
        };
        kernels += &format!("\n\n{}{kernel}", remark(&launch.title));
        starts += &format!("    {start}\n");
    }

    let scratch =
        export.rivals.iter().fold(tiled.scratch_bytes(), |most, it| most.max(it.scratch_bytes()));
    let mut text = usage(&export, &name, &signature, scratch);
    text += include_str!("opening.py.in");
    text += &tables(tiled, export.shapes, scratch);
    text += &(helpers.into_text() + &kernels);
    text += &format!(
        "\n\ndef rc_start({}):\n{}",
        signature.launch(),
        if starts.is_empty() { "    pass\n" } else { &starts }
    );
    text += &format!("\n\n{}", include_str!("call.py.in"));
    text += &format!(
        "\n\ndef {name}({}):\n    \"\"\"Starts the kernel, and gives its results.\"\"\"\n    return rc_call([{}], [{}])\n",
        signature.entry(),
        signature.arrays.join(", "),
        signature.integers.join(", ")
    );
    if let Some(reference) = export.reference {
        let is_loose =
            tiled.factor_type().is_some() || tiled.launches.iter().any(|it| it.approximate);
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
}

impl Signature {
    fn of(tiled: &Tiled) -> Signature {
        let mut names = Names::python();
        let arrays = tiled.arguments().map(|array| names.declare(&array.name)).collect();
        let integers =
            tiled.integers.iter().map(|var| names.declare(&tiled.vars[*var].name)).collect();
        Signature { arrays, inputs: tiled.inputs, integers }
    }

    fn launch(&self) -> String {
        [&self.arrays[..], &["rc_scratch".into()], &self.integers].concat().join(", ")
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
        match &self.integers[..] {
            [] => "@triton.jit".into(),
            names => format!("@triton.jit(do_not_specialize={names:?})"),
        }
    }
}

/// The kernel of a launch, and the statement that starts it.
fn pinned(
    tiled: &Tiled,
    launch: &Launch,
    name: &str,
    signature: &Signature,
    helpers: &mut Helpers,
) -> (String, String) {
    let (parameters, body) = (signature.launch(), kernel::body(tiled, launch, helpers));
    let Launch { blocks, warps, registers, .. } = launch;
    let cap = registers.map_or(String::new(), |most| format!(" maxnreg={most},"));
    (
        format!("{}\ndef {name}({parameters}):\n{body}", signature.decorator()),
        format!("{name}[({blocks},)]({parameters}, num_warps={warps},{cap} {PINNED}, {UNFUSED})"),
    )
}

/// The same where the autotuner chooses among the forms of launch `number`.
fn tuned(
    forms: &[&Tiled],
    number: usize,
    name: &str,
    signature: &Signature,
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
        for warps in [launch.warps, launch.warps / 2, 2 * launch.warps] {
            if (1..=MOST_WARPS).contains(&warps) {
                configs += &format!(
                    "        triton.Config({{\"rc_tile\": {tile}}}, num_warps={warps}, {PINNED}),\n"
                );
            }
        }
    }
    let updated: Vec<&String> =
        updated(forms[0], launches[0]).map(|at| &signature.arrays[at]).collect();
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

/// The positions of the inputs that a launch overwrites. Each trial of it must find them as they were.
fn updated(tiled: &Tiled, launch: &Launch) -> impl Iterator<Item = usize> {
    let mut stored = Vec::new();
    Stmt::visit(&launch.body, &mut |stmt| {
        if let Stmt::Store { to, .. } = stmt {
            stored.push(to.buffer.0 as usize);
        }
    });
    (0..tiled.inputs).filter(move |at| stored.contains(at))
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
fn tables(tiled: &Tiled, shapes: &[Vec<usize>], scratch: i64) -> String {
    let arrays = tiled.arguments().zip(shapes).enumerate().map(|(at, (array, shape))| {
        let role = match array.space {
            Space::Argument { written: false } => "in",
            _ if at < tiled.inputs => "inout",
            _ => "out",
        };
        format!(
            "    ({:?}, torch.{}, {shape:?}, {role:?}),\n",
            identifier(&array.name),
            type_name(array.dtype)
        )
    });
    let integers = tiled.integers.iter().map(|var| {
        let VarInfo { name, min, max } = &tiled.vars[*var];
        format!("({:?}, {min}, {max})", identifier(name))
    });
    format!(
        "\nRC_ARRAYS = [\n{}]\nRC_INTEGERS = [{}]\nRC_SCRATCH = torch.{}, {}\n",
        arrays.collect::<String>(),
        integers.collect::<Vec<_>>().join(", "),
        type_name(tiled.compute),
        scratch / tiled.compute.bytes()
    )
}

/// As both Triton and PyTorch spell it.
fn type_name(dtype: DType) -> &'static str {
    match dtype {
        DType::F64 => "float64",
        DType::F32 => "float32",
        DType::F16 => "float16",
        DType::Bf16 => "bfloat16",
        _ => unreachable!("a GPU takes only real arrays"),
    }
}
