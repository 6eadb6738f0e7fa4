//! The options of the commands for ensembles.

use std::path::PathBuf;

use clap::Args;

use super::Problem;

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  rhocast split decode T=1e7 --on h100 --on a100:2 --on mi100
  rhocast split matmul --in a.npy --in b.npy --on sites.toml -o plan.json
  rhocast split causal N=64Ki --on h100:4 --on l4:8 --objective energy --deadline 100ms
  rhocast split decode --on h100:8 --ceiling T")]
#[command(mut_arg("first", |first| first.index(1)), mut_arg("rest", |rest| rest.index(2)))]
#[command(mut_arg("machines", |option| option.hide(true)))]
#[command(mut_arg("pin", |option| option.hide(true)))]
#[command(mut_arg("order", |option| option.hide(true)))]
#[command(mut_arg("cold", |option| option.hide(true)))]
#[command(mut_arg("target", |option| option.help("The GPU language to predict for, or c for a CPU")))]
pub struct Split {
    /// Devices: a machine's name or file with a count, or an ensemble file
    #[arg(long, value_name = "MACHINE[:COUNT]", required = true)]
    pub on: Vec<String>,
    /// Write the plan to this file, and launcher scripts beside it
    #[arg(short, long, value_name = "PLAN")]
    pub output: Option<PathBuf>,
    /// The axis to cut, by its index or its size [default: the best]
    #[arg(long, value_name = "NAME")]
    pub axis: Option<String>,
    /// Start each share at a multiple of so many steps
    #[arg(long, value_name = "N")]
    pub granule: Option<String>,
    /// What to make least: time (the default) or energy
    #[arg(long, value_name = "WHAT")]
    pub objective: Option<String>,
    /// The longest that a share may take, such as 250ms, 90s or 2h
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    pub deadline: Option<String>,
    /// Also find the largest value of this size that the ensemble can hold
    #[arg(long, value_name = "NAME")]
    pub ceiling: Option<String>,
    /// The seed of the inputs that no file gives
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub problem: Problem,
}

/// A plan's file.
#[derive(Debug, Args)]
pub struct Saved {
    /// The file that `split -o` wrote
    #[arg(value_name = "PLAN")]
    pub plan: PathBuf,
    /// Where an input is now, if it has moved
    #[arg(long = "in", value_name = "[NAME=]FILE")]
    pub inputs: Vec<PathBuf>,
}

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  rhocast work plan.json --share 0
  mpirun -np 4 --map-by core --bind-to core rhocast work plan.json
  srun -n 2 --gpus-per-task=1 --cpu-bind=cores rhocast work plan.json --share 4-5 --device cuda")]
pub struct Work {
    #[command(flatten)]
    pub saved: Saved,
    /// The share to run, or a list such as 0,4-7 for the rank to pick from [default: all]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub share: Option<String>,
    /// Where to run; cuda:rank is by the rank on this host [default: the ensemble's, or cpu]
    #[arg(long, value_name = "DEVICE")]
    pub device: Option<String>,
}

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  rhocast merge plan.json --out c.npy
  rhocast merge plan.json --json")]
pub struct Merge {
    #[command(flatten)]
    pub saved: Saved,
    /// Write a result to a .npy file, or results to a .safetensors file
    #[arg(long = "out", value_name = "[NAME=]FILE")]
    pub outputs: Vec<PathBuf>,
}

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  rhocast pack plan.json --share 2-3 -o parcel
  rhocast pack plan.json --share north -o for-north")]
pub struct Pack {
    #[command(flatten)]
    pub saved: Saved,
    /// The shares: a list such as 0,4-7, a machine or a site [default: all]
    #[arg(long, value_name = "SHARES")]
    pub share: Option<String>,
    /// The folder to write
    #[arg(short, long, value_name = "FOLDER")]
    pub output: PathBuf,
}

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  rhocast replan plan.json --lost 2
  rhocast replan plan.json --lost north --on a100:2")]
pub struct Replan {
    #[command(flatten)]
    pub saved: Saved,
    /// The devices that are lost, by their shares such as 0,4-7, their machine or their site
    #[arg(long, value_name = "SHARES", required = true)]
    pub lost: Vec<String>,
    /// More devices to take part
    #[arg(long, value_name = "MACHINE[:COUNT]")]
    pub on: Vec<String>,
    /// The most threads of each of those
    #[arg(long, value_name = "N", requires = "on")]
    pub threads: Option<i64>,
}
