//! `doctor`: which compilers, devices and sensors there are, and how to get the rest.

use indexmap::IndexMap;
use rhocast_core::text::{self, BOLD};
use rhocast_core::{Device, Result};
use rhocast_device::gpu::{Api, Gpu, Nvrtc};
use rhocast_device::qemu::{Emulator, Family};
use rhocast_device::{Cache, Compiler, host, locate};
use rhocast_energy::Meter;
use rhocast_measure::Store;
use serde::Serialize;

use crate::answer::Answer;
use crate::args;

/// Programs that only some commands need: each with its use, and the way to get it.
const PROGRAMS: [(&str, &str, &str); 2] = [
    ("mpirun", "to start the shares of a plan", "`apt install openmpi-bin`, or your site's module"),
    ("sbatch", "to queue the shares of a plan", "it comes with a site's Slurm"),
];

#[derive(Serialize)]
struct Diagnosis {
    ready: bool,
    device: Option<String>,
    gpu: Option<Identity>,
    version: &'static str,
    home: Option<String>,
    machines: String,
    cache: String,
    #[serde(flatten)]
    groups: IndexMap<&'static str, Vec<Finding>>,
}

/// What a script needs to find a GPU's sensors, and to derive for it with no probe.
#[derive(Serialize)]
struct Identity {
    name: String,
    driver: String,
    is_cpu: bool,
    pci_address: Option<String>,
    unprobed_machine: Option<String>,
}

/// A thing that was looked for.
#[derive(Serialize)]
struct Finding {
    name: String,
    found: bool,
    /// What was found, or else why not and how to get it.
    about: String,
}

impl Finding {
    fn new(name: impl ToString, outcome: std::result::Result<String, impl ToString>) -> Finding {
        let (name, found) = (name.to_string(), outcome.is_ok());
        Finding { name, found, about: outcome.unwrap_or_else(|why| why.to_string()) }
    }
}

pub fn doctor(args: &args::Device) -> Result<Answer> {
    let device: Device = args.name.parse()?;
    let ready =
        device.backend().try_compiling(&args::place(&args::Changes { set: Vec::new() }, args)?);
    let devices = [vec![cpu()], gpus(Api::Cuda), gpus(Api::OpenCl), emulators()];
    let groups = [
        ("compilers", vec![c_compiler(), nvrtc()]),
        ("devices", devices.into_iter().flatten().collect()),
        ("sensors", sensors()),
        ("tools", tools()),
    ];
    let headline = match &ready {
        Ok(device) => format!("Ready to run kernels on {device}"),
        Err(_) => format!("Kernels cannot run on {device}, but they can be predicted and emitted"),
    };
    let mut page = text::wrap("", &format!("{BOLD}{headline}{BOLD:#}"));
    for (group, findings) in &groups {
        let row = |Finding { name, found, about }: &Finding| {
            let state = if *found { "found" } else { "missing" };
            [format!("{state:7}"), format!("{name:12}"), about.clone()]
        };
        let rows: Vec<_> = findings.iter().map(row).collect();
        page += &format!("\n{BOLD}{group}{BOLD:#}\n{}", text::table("  ", &rows));
    }
    let store = Store::in_home();
    let [machines, cache] =
        [store.folder(), Cache::in_home().folder()].map(|at| at.display().to_string());
    page += &format!(
        "\nMachines and your pins are kept in {machines}\nCompiled code, which may be deleted, is in {cache}\n"
    );
    let diagnosis = Diagnosis {
        ready: ready.is_ok(),
        device: ready.clone().ok(),
        gpu: device.gpu().ok().flatten().map(Gpu::about).map(|about| Identity {
            name: about.name.clone(),
            driver: about.driver.clone(),
            is_cpu: about.is_cpu,
            pci_address: about.pci_address.clone(),
            unprobed_machine: rhocast_measure::gpu::unprobed(about).ok().map(|it| it.to_toml()),
        }),
        version: env!("CARGO_PKG_VERSION"),
        home: store.folder().parent().map(|home| home.display().to_string()),
        machines,
        cache,
        groups: groups.into(),
    };
    Ok(Answer { failure: ready.err(), ..Answer::new(page, diagnosis) })
}

fn c_compiler() -> Finding {
    let about = |compiler: Compiler| match compiler.version() {
        Some(version) => format!("{}: {version}", compiler.command()),
        None => compiler.command().into(),
    };
    Finding::new("C", Compiler::find().map(about))
}

fn nvrtc() -> Finding {
    let about = |nvrtc: &Nvrtc| {
        let (major, minor) = nvrtc.version();
        format!("{major}.{minor}, in {}", nvrtc.path().display())
    };
    Finding::new("NVRTC", Nvrtc::find().map(about))
}

fn cpu() -> Finding {
    let probed = match Store::in_home().kept() {
        Ok(Some(machine)) if rhocast_measure::doubts(&machine).is_empty() => "probed".into(),
        Ok(Some(_)) => "probed while it was busy; run `rhocast probe` when it is idle".into(),
        Ok(None) => "it is probed on first use".into(),
        Err(error) => error.to_string(),
    };
    let (name, cores) = (host::processor().name, text::count(host::usable_cores(), "core"));
    Finding { name: "cpu".into(), found: true, about: format!("{name}, {cores}; {probed}") }
}

/// Every device of one kind, or else why there is none.
fn gpus(api: Api) -> Vec<Finding> {
    let found = |gpu: &Gpu| {
        let about = gpu.about();
        let (kind, memory) = (if about.is_cpu { ", a CPU" } else { "" }, about.capacity as f64);
        let words = format!("{}{kind}, {}; {}", about.name, text::bytes(memory), about.driver);
        Finding { name: format!("{api}:{}", gpu.index()), found: true, about: words }
    };
    match Gpu::open(api, 0) {
        Ok(_) => (0..).map_while(|index| Gpu::open(api, index).ok()).map(found).collect(),
        Err(rhocast_device::Error::NoDevice { cause, .. }) => vec![Finding::new(api, Err(cause))],
        Err(error) => vec![Finding::new(api, Err(error))],
    }
}

fn emulators() -> Vec<Finding> {
    let finding = |family: Family| {
        let found = Emulator::find(family).map(|emulator| emulator.to_string());
        Finding::new(
            family.emulator(),
            found.map_err(|why| why.to_string().replace("\nhint:", ";")),
        )
    };
    [Family::Aarch64, Family::RiscV64].map(finding).into()
}

fn sensors() -> Vec<Finding> {
    let meter = Meter::all();
    let found = meter.domains().map(|domain| Ok(domain.to_owned()));
    let outcomes = found.chain(meter.lacks().iter().map(Err));
    outcomes.map(|outcome| Finding::new("power", outcome)).collect()
}

fn tools() -> Vec<Finding> {
    let program = |(name, purpose, source): (&str, &str, &str)| {
        let path = locate(name).map(|path| path.display().to_string());
        Finding::new(name, path.ok_or_else(|| format!("needed only {purpose}; {source}")))
    };
    PROGRAMS.into_iter().map(program).collect()
}
