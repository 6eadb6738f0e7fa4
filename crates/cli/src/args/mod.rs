//! The commands and their options.

mod audit;
pub mod ensemble;
pub mod overview;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use rhocast_core::options::Settings;
use rhocast_core::{Options, Result};
use rhocast_reach::Unit;

use crate::terminal::Terminal;
pub use audit::Audit;

const KERNEL_OR_MODEL: &str = "A .moa, .c or .f90 file, a built-in kernel, an einsum such as 'ik,kj->ij', or a model's config.json";

#[derive(Debug, Parser)]
#[command(name = "rhocast", bin_name = "rhocast", version, args_override_self = true)]
#[command(about = "Derive fast code for an array program, and predict its time, power and memory")]
#[command(max_term_width = rhocast_core::text::COLUMNS)]
#[command(after_help = "\
Examples:
  rhocast run matmul M=1024 N=1024 K=1024
  rhocast run 'ik,kj->ij' --in a.npy --in b.npy --out c.npy
  rhocast run stencil.f90 nx=4000 ny=4000
  rhocast predict config.json prompt=32Ki --machine h100 --machine l40s

`rhocast COMMAND --help` has a command's options and more examples.
Exit status: 0 done, 1 a check failed, 2 bad input, 3 the environment lacks something.
RHOCAST_HOME names the folder for machines and compiled kernels, and CC the C compiler.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object, and nothing else, on standard output
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Derive a kernel, predict its time, run it, verify it and compare
    #[command(after_help = "\
Examples:
  rhocast run matmul M=1024 N=1024 K=1024
  rhocast run attention --device cuda --dtype f16
  rhocast run stencil.f90 nx=4000 ny=4000
  rhocast run blur.moa --in X=photo.npy --out blurred.npy
  rhocast run 'bij,bjk->bik' b=8 i=64 j=64 k=4Ki --threads 1 --json")]
    Run(Run),
    /// Predict the time, power and memory of a kernel or a language model
    #[command(after_help = "\
Examples:
  rhocast predict causal N=8Ki T=8Ki
  rhocast predict gemv M=1e4 N=1e4 --set memory.bandwidth=200GB/s
  rhocast predict gemv M=2048 N=2048 --cold
  rhocast predict matmul M=64..4096 --csv
  rhocast predict decode --ceiling T
  rhocast predict causal --dtype bf16 --realization library --machine h200 --machine b200
  rhocast predict config.json batch=8 prompt=2048 generate=256 --machine h100 --engine vllm
  rhocast predict config.json batch=1..256:x2 --weights i4 --machine rtx4090")]
    #[command(mut_arg("first", |first| first.index(1).help(KERNEL_OR_MODEL)))]
    #[command(mut_arg("rest", |rest| rest.index(2)))]
    Predict(Predict),
    /// Show the derived loops, the reason for each number, and where the time goes
    #[command(after_help = "\
Examples:
  rhocast explain matmul
  rhocast explain matmul --order i,k,j --set cache.L1.size=32KiB
  rhocast explain config.json batch=8 --machine l40s")]
    #[command(mut_arg("first", |first| first.index(1).help(KERNEL_OR_MODEL)))]
    #[command(mut_arg("rest", |rest| rest.index(2)))]
    Explain(Explain),
    /// Write the derived code as source that stands alone
    #[command(after_help = "\
Examples:
  rhocast emit softmax M=64 N=1000 --target c
  rhocast emit matmul --target c --main -o matmul.c
  rhocast emit solver.f90 --function smooth --target moa
  rhocast emit causal --dtype f16 --machine h100 --target cuda -o causal.cu
  rhocast emit gemv --machine mi100 --target openmp --main -o gemv.c
  rhocast emit matmul --dtype f16 --target triton --autotune -o twin.py")]
    Emit(Emit),
    /// Tell which of the vector, FMA and matrix units some code reaches
    #[command(after_help = "\
Examples:
  rhocast reach libopenblas.so --function sgemm_kernel
  rhocast reach ./app --machine h100 --require matrix
  ncu --csv --set full ./app | rhocast reach -
  rhocast reach matmul --machine h100 --dtype f16")]
    #[command(mut_arg("first", |first| first.value_name("FILE|KERNEL").index(1).help(
        "A binary, a listing, or a profile of ncu or rocprof; - for standard input; or a kernel")))]
    #[command(mut_arg("rest", |rest| rest.index(2)))]
    #[command(mut_arg("function", |function| function.visible_aliases(["filter", "kernel"]).value_name("PATTERN").help(
        "Read only the functions whose names hold this text or regular expression")))]
    #[command(mut_arg("machines", |machine| machine.help(
        "Read only the code that this machine would load, or derive a kernel for it")))]
    Reach(Reach),
    /// Judge each directive in sources, build files and job scripts
    #[command(after_help = "\
Examples:
  rhocast audit src Makefile job.sbatch
  make -Bn | rhocast audit - src
  rhocast audit src -DUSE_OMP -UUSE_CUDA
  rhocast audit . --compiler gcc --sarif > audit.sarif

To waive a finding, put a comment on its line or above it: rhocast: allow(RULE) REASON")]
    Audit(Audit),
    /// Race two forms of a kernel, or two commands, in paired rounds
    #[command(after_help = "\
Examples:
  rhocast compare matmul --b='--realization single-row'
  rhocast compare softmax --a='--dtype f32' --b='--dtype f16'
  rhocast compare dot --realization scalar --b='--lever omp-simd'
  rhocast compare matmul --sweep pack
  rhocast compare --a='./old data' --b='./new data'
  rhocast compare --self-timed --a='python pinned.py' --b='python twin.py'

A side takes NAME=VALUE, --dtype, --threads, --realization, --order, --numerics, --machine, --set,
--device, --target, --launch, --pin, and --lever auto-vectorize|fast-math|omp-simd|dynamic|guided.")]
    #[command(mut_arg("first", |first| first.required(false).default_value("").hide_default_value(true).index(1)))]
    #[command(mut_arg("rest", |rest| rest.index(2)))]
    Compare(Compare),
    /// Compare predicted with measured times, over a random suite or a table
    #[command(after_help = "\
Examples:
  rhocast validate
  rhocast validate --seed 7 --cases 30 examples/*.moa -o times.csv
  rhocast validate --terms
  rhocast validate --measurements times.csv
  rhocast validate --measurements cublas.csv --machine h100 --launch graph")]
    Validate(Validate),
    /// Measure the power and energy of any command, or read them from a log
    #[command(after_help = "\
Examples:
  rhocast energy -- python train.py
  rhocast energy --log nvidia-smi.csv --json")]
    Energy(Energy),
    /// Share a kernel out over unlike machines, so that they finish together
    Split(ensemble::Split),
    /// Run one share of a plan; a launcher's rank picks it
    Work(ensemble::Work),
    /// Join the results of a plan's shares
    Merge(ensemble::Merge),
    /// Copy a plan for another site, with only the input that its shares read
    Pack(ensemble::Pack),
    /// Give the unfinished shares of lost devices to the others
    Replan(ensemble::Replan),
    /// Measure this machine's shape, and keep it as `local`
    #[command(after_help = "\
Examples:
  rhocast probe
  rhocast probe --device cuda:1
  rhocast probe --device qemu-riscv64
  rhocast probe --thorough -o node.toml
  rhocast probe --reservation --limit 16GiB
  rhocast probe --from times.csv --machine h100 -o mine.toml")]
    Probe(Probe),
    /// List the machines, show one, or select a field or a group of fields
    #[command(after_help = "\
Examples:
  rhocast machine
  rhocast machine local cache.L1
  rhocast machine node.toml memory.bandwidth --json")]
    Machine(Machine),
    /// Write one HTML page about a kernel, a model, a plan, a validation or a comparison
    #[command(after_help = "\
Examples:
  rhocast report matmul -o matmul.html
  rhocast report decode T=1Ki..1Mi --machine a100 --machine h200 -o decode.html
  rhocast report config.json prompt=8Ki --machine h100 --machine mi300x -o serving.html
  rhocast validate --json > errors.json; rhocast report errors.json -o errors.html

On the machine `local` the kernel is also run, at up to 10 sizes.")]
    #[command(mut_arg("first", |first| first.value_name("KERNEL|FILE.json").index(1).help(
        "A kernel; a model's config.json; a plan; or what validate or compare printed with --json")))]
    #[command(mut_arg("rest", |rest| rest.index(2).help(
        "Sizes, of which one may be the range to sweep, such as N=64..4096")))]
    Report(Report),
    /// Say which compilers, devices and sensors there are, and how to get the rest
    #[command(after_help = "\
Examples:
  rhocast doctor
  rhocast doctor --device cuda --json

It exits 3 if no kernel can be compiled for the device.")]
    Doctor(Device),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "\
Examples:
  rhocast completions bash > ~/.local/share/bash-completion/completions/rhocast
  rhocast completions zsh > ~/.zfunc/_rhocast
  rhocast completions fish > ~/.config/fish/completions/rhocast.fish")]
    Completions {
        /// The shell that will read it
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// A kernel at given sizes, for a machine.
#[derive(Clone, Debug, Args)]
pub struct Problem {
    /// A .moa, .c, .f90 or .f file, a built-in kernel, or an einsum such as 'ik,kj->ij'
    #[arg(value_name = "KERNEL")]
    pub first: String,
    /// Sizes and run-time integers, such as N=512, N=1_000_000, N=1e6 or N=4Ki
    #[arg(value_name = "NAME=VALUE")]
    pub rest: Vec<String>,
    /// An input, from a .npy or .safetensors file; its shape gives sizes
    #[arg(long = "in", value_name = "[NAME=]FILE")]
    pub inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub form: Form,
    /// In a file of C or Fortran, the function to read
    #[arg(long, value_name = "NAME")]
    pub function: Vec<String>,
    /// For such a file, define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    pub define: Vec<String>,
    /// For such a file, look here too for headers and the sources of modules
    #[arg(short = 'I', value_name = "FOLDER")]
    pub include: Vec<PathBuf>,
    /// c, asm, cuda, hip, opencl, openmp, openacc or triton; emit also takes moa [default for emit: c]
    #[arg(long, value_name = "TARGET")]
    pub target: Option<String>,
    /// Predict and time a call whose arrays are in memory, and in no cache
    #[arg(long)]
    pub cold: bool,
    /// The machine; predict and report take several [default: local]
    #[arg(long = "machine", value_name = "NAME|FILE")]
    pub machines: Vec<String>,
    #[command(flatten)]
    pub changes: Changes,
    #[command(flatten)]
    pub device: Device,
}

// What a side of a comparison takes too. (As a doc comment, this would be the command's help.)
#[derive(Clone, Debug, Args)]
pub struct Form {
    /// Give every real array this element type: f64, f32, f16 or bf16. An einsum takes the others too
    #[arg(long, value_name = "T")]
    pub dtype: Option<String>,
    /// Convert input files of another element type to the kernel's
    #[arg(long)]
    pub cast: bool,
    /// The most threads to use [default: the cores that this process may use]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub threads: Option<i64>,
    /// derived (the default), single-row, scalar, or library (a vendor's)
    #[arg(long, value_name = "KIND")]
    pub realization: Option<String>,
    /// The scalar realization, with its loops in this order
    #[arg(long, value_name = "i,k,j")]
    pub order: Option<String>,
    /// exact, or relaxed: online softmax too [default: relaxed for 16 bits]
    #[arg(long, value_name = "MODE")]
    pub numerics: Option<String>,
    /// For a file of C or Fortran, keep the order of its sums and products
    #[arg(long)]
    pub keep_order: bool,
    /// Fix a derived number: pack=6x2, block=256, rows=96 or threads=2
    #[arg(long, value_name = "FIELD=VALUE")]
    pub pin: Vec<String>,
    /// How a GPU's calls are launched: stream (the default), graph or eager
    #[arg(long, value_name = "HOW")]
    pub launch: Option<String>,
}

impl Form {
    pub fn settings(&self) -> Settings {
        let Form { dtype, cast, threads, realization, order, numerics, keep_order, pin, launch } =
            self.clone();
        Settings {
            dtype,
            cast,
            threads,
            realization,
            order,
            numerics,
            keep_order,
            pin,
            launch,
            ..Settings::default()
        }
    }
}

/// The options of a command that takes a machine and no kernel.
pub fn place(changes: &Changes, device: &Device) -> Result<Options> {
    let (set, device) = (changes.set.clone(), Some(device.name.clone()));
    Settings { set, device, ..Settings::default() }.options(&Terminal)
}

#[derive(Clone, Debug, Args)]
pub struct Changes {
    /// Change one of the machine's fields for this call: cache.L1.size=32KiB
    #[arg(long, value_name = "PATH=VALUE")]
    pub set: Vec<String>,
}

#[derive(Clone, Debug, Args)]
pub struct Device {
    /// Where to run, and what `local` is: cpu, cuda[:N], opencl[:N], qemu-aarch64 or qemu-riscv64
    #[arg(long = "device", value_name = "DEVICE", default_value = "cpu")]
    pub name: String,
}

#[derive(Debug, Args)]
pub struct Run {
    #[command(flatten)]
    pub problem: Problem,
    /// Write a result to a .npy file, or results to a .safetensors file
    #[arg(long = "out", value_name = "[NAME=]FILE")]
    pub outputs: Vec<PathBuf>,
    /// For a file of C or Fortran, do not build, check against and race the original
    #[arg(long)]
    pub no_original: bool,
    /// The seed of the inputs that no file gives
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

// What only a language model takes.
#[derive(Clone, Debug, Args)]
pub struct Serving {
    /// For a model's config.json: quantize its layers' matrices to f8, i8 or i4
    #[arg(long, value_name = "T")]
    pub weights: Option<String>,
    /// For a model's config.json: add the overhead of vllm or tensorrt-llm
    #[arg(long, value_name = "NAME")]
    pub engine: Option<String>,
}

#[derive(Debug, Args)]
pub struct Explain {
    #[command(flatten)]
    pub problem: Problem,
    #[command(flatten)]
    pub serving: Serving,
}

#[derive(Debug, Args)]
pub struct Predict {
    #[command(flatten)]
    pub problem: Problem,
    #[command(flatten)]
    pub serving: Serving,
    /// Also find the largest value of this size that fits in memory
    #[arg(long, value_name = "NAME")]
    pub ceiling: Option<String>,
    /// Print CSV, with a row for each step of a range such as M=64..4096
    #[arg(long, conflicts_with_all = ["json", "ceiling"])]
    pub csv: bool,
}

#[derive(Debug, Args)]
pub struct Compare {
    #[command(flatten)]
    pub problem: Problem,
    /// The baseline: options for the kernel, or with no KERNEL a shell command
    #[arg(long, value_name = "A", allow_hyphen_values = true)]
    pub a: Option<String>,
    /// What is compared with it
    #[arg(long, value_name = "B", allow_hyphen_values = true)]
    pub b: Option<String>,
    /// Try values of pack, block, rows or threads against the derived one
    #[arg(long, value_name = "FIELD[=V,V,...]", conflicts_with_all = ["a", "b"])]
    pub sweep: Option<String>,
    /// Take each command's time from its output, as `emit --main` prints it
    #[arg(long)]
    pub self_timed: bool,
    /// How many rounds; every other one starts with B [default: 6]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub rounds: Option<i64>,
    /// The seed of the inputs that no file gives
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

#[derive(Debug, Args)]
pub struct Validate {
    /// Kernels to draw from, beside the built-in ones and generated einsums
    #[arg(value_name = "KERNEL")]
    pub kernels: Vec<String>,
    /// The seed that draws the cases [default: a new one]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// How many cases to draw [default: 120, or 40 for --terms]
    #[arg(long, value_name = "N")]
    pub cases: Option<usize>,
    /// How often to time each [default: 5]
    #[arg(long, value_name = "N")]
    pub rounds: Option<usize>,
    /// The time that the longest case aims at [default: 1]
    #[arg(long, value_name = "SECONDS")]
    pub longest: Option<f64>,
    /// Predict and time calls whose arrays are in memory, and in no cache
    #[arg(long)]
    pub cold: bool,
    /// Time inner nests alone at each level, for the error of each term
    #[arg(long, conflicts_with_all = ["cold", "measurements", "output"])]
    pub terms: bool,
    /// Run nothing, and take the times from this CSV file
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["kernels", "seed", "cases", "rounds", "longest"])]
    pub measurements: Option<PathBuf>,
    /// Write the cases and their times to this CSV file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Derive and predict for this machine [default: a row's own, or local]
    #[arg(long, value_name = "NAME|FILE")]
    pub machine: Option<String>,
    #[command(flatten)]
    pub rows: Rows,
    #[command(flatten)]
    pub changes: Changes,
    #[command(flatten)]
    pub device: Device,
}

/// What holds for the rows of a table of timings that do not say.
#[derive(Debug, Args)]
pub struct Rows {
    /// Of rows that name none [default: library on a GPU, else derived]
    #[arg(long, value_name = "KIND")]
    pub realization: Option<String>,
    /// Of a table's rows that name none: stream (the default), graph or eager
    #[arg(long, value_name = "HOW")]
    pub launch: Option<String>,
}

#[derive(Debug, Args)]
pub struct Emit {
    #[command(flatten)]
    pub problem: Problem,
    /// Add a main program that runs the kernel, checks it and times it
    #[arg(long)]
    pub main: bool,
    /// For triton: write the twin whose tiles and warps Triton's autotuner chooses
    #[arg(long)]
    pub autotune: bool,
    /// Give only the C header that declares the entry points
    #[arg(long, conflicts_with_all = ["main", "autotune"])]
    pub header: bool,
    /// Write to this file instead of standard output; k.c or k.cu also gets its header, k.h
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct Probe {
    /// Write the machine to this file, and leave `local` as it is
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Sample for a minute, which evens out more of a shared machine's drift
    #[arg(long)]
    pub thorough: bool,
    /// Take the new rates even if the probe was disturbed and the earlier one was not
    #[arg(long)]
    pub force: bool,
    /// Also find how much of the device's memory a program can have, by taking all that is free
    #[arg(long)]
    pub reservation: bool,
    /// The most memory to allocate for that [default: the control group's limit; on a GPU, none]
    #[arg(long, value_name = "BYTES", requires = "reservation")]
    pub limit: Option<String>,
    /// Measure nothing, and fit a GPU's rates to this table of timings
    #[arg(long, value_name = "FILE", requires_all = ["output", "machine"])]
    #[arg(conflicts_with_all = ["thorough", "reservation", "force"])]
    pub from: Vec<PathBuf>,
    /// The GPU whose shape and data sheet the fit starts from
    #[arg(long, value_name = "NAME|FILE", requires = "from")]
    pub machine: Option<String>,
    /// Who measured the timings, for the note of each fitted field
    #[arg(long, value_name = "TEXT", requires = "from")]
    pub credit: Option<String>,
    #[command(flatten)]
    pub rows: Rows,
    #[command(flatten)]
    pub changes: Changes,
    #[command(flatten)]
    pub device: Device,
}

#[derive(Debug, Args)]
pub struct Machine {
    /// `local`, a built-in GPU such as h100, or a machine or ensemble file [default: list the machines]
    pub machine: Option<String>,
    /// A field, such as cache.L1.size, or a group, such as cache
    pub path: Option<String>,
    #[command(flatten)]
    pub changes: Changes,
    #[command(flatten)]
    pub device: Device,
}

#[derive(Debug, Args)]
pub struct Reach {
    #[command(flatten)]
    pub problem: Problem,

    /// Exit with 1 unless these are reached: vector, fma or matrix
    #[arg(long, value_name = "UNIT", value_delimiter = ',', value_parser = unit)]
    pub require: Vec<Unit>,
    /// List every function, with its whole name
    #[arg(long)]
    pub all: bool,
}

fn unit(name: &str) -> std::result::Result<Unit, &'static str> {
    let is_it = |unit: &Unit| name.trim().eq_ignore_ascii_case(unit.name());
    Unit::ALL.into_iter().find(is_it).ok_or("the units are vector, fma and matrix")
}

#[derive(Debug, Args)]
pub struct Energy {
    /// Run nothing, and read this log of nvidia-smi, amd-smi, rocm-smi, xpu-smi, turbostat or perf stat
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    pub log: Option<PathBuf>,
    /// The command to run, with its arguments, after --
    #[arg(last = true, required_unless_present = "log")]
    pub command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub struct Report {
    #[command(flatten)]
    pub problem: Problem,
    #[command(flatten)]
    pub serving: Serving,
    /// Write the page to this file
    #[arg(short, long, value_name = "FILE.html")]
    pub output: PathBuf,
    /// Also write each plot into this folder, as SVG
    #[arg(long, value_name = "FOLDER")]
    pub plots: Option<PathBuf>,
    /// The size to vary, or its range [default: the size that costs most to double]
    #[arg(long, value_name = "NAME[=FIRST..LAST]")]
    pub sweep: Option<String>,
    /// Only predict
    #[arg(long)]
    pub no_run: bool,
}
