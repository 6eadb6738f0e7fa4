//! `doctor`: which compilers, devices and sensors there are, and how to get the rest.

use rhocast_device::gpu::{Api, Gpu, Nvrtc};
use rhocast_device::{Cache, Compiler, host, locate};
use rhocast_energy::Meter;
use serde_json::{Value, json};

use super::{Answer, args};
use crate::machine::store;
use crate::text::{self, BOLD};
use crate::{Device, Error, Result};

/// Programs that only some commands need: each with its use, and the way to get it.
const PROGRAMS: [(&str, &str, &str); 2] = [
    ("mpirun", "to start the shares of a plan", "`apt install openmpi-bin`, or your site's module"),
    ("sbatch", "to queue the shares of a plan", "it comes with a site's Slurm"),
];

/// A thing that was looked for: what was found, or else why not and how to get it.
struct Finding {
    name: String,
    outcome: std::result::Result<String, String>,
}

impl Finding {
    fn new(name: impl ToString, outcome: std::result::Result<String, impl ToString>) -> Finding {
        Finding { name: name.to_string(), outcome: outcome.map_err(|why| why.to_string()) }
    }

    fn words(&self) -> &str {
        self.outcome.as_ref().unwrap_or_else(|why| why)
    }
}

pub fn doctor(args: &args::Device) -> Result<Answer> {
    let device = args.parse()?;
    let ready = try_compiling(device);
    let groups = [
        ("compilers", vec![c_compiler(), nvrtc()]),
        (
            "devices",
            [vec![cpu()], gpus(Api::Cuda), gpus(Api::OpenCl), emulators()]
                .into_iter()
                .flatten()
                .collect(),
        ),
        ("sensors", sensors()),
        ("tools", tools()),
    ];
    let headline = match &ready {
        Ok(device) => format!("Ready to run kernels on {device}"),
        Err(_) => format!("Kernels cannot run on {device}, but they can be predicted and emitted"),
    };
    let (store, cache) = (store(), Cache::in_home());
    let mut page = text::wrap("", &format!("{BOLD}{headline}{BOLD:#}"));
    let mut json = json!({
        "ready": ready.is_ok(),
        "device": ready.as_ref().ok(),
        "gpu": device.gpu().ok().flatten().map(identity),
        "version": env!("CARGO_PKG_VERSION"),
        "home": store.folder().parent().map(|home| home.to_string_lossy()),
        "machines": store.folder().to_string_lossy(),
        "cache": cache.folder().to_string_lossy(),
    });
    for (group, findings) in &groups {
        let row = |finding: &Finding| {
            let state = if finding.outcome.is_ok() { "found" } else { "missing" };
            [format!("{state:7}"), format!("{:12}", finding.name), finding.words().into()]
        };
        let entry = |finding: &Finding| json!({"name": finding.name, "found": finding.outcome.is_ok(), "about": finding.words()});
        let rows: Vec<_> = findings.iter().map(row).collect();
        page += &format!("\n{BOLD}{group}{BOLD:#}\n{}", text::table("  ", &rows));
        json[*group] = findings.iter().map(entry).collect();
    }
    page += &format!(
        "\nMachines and your pins are kept in {}\nCompiled code, which may be deleted, is in {}\n",
        store.folder().display(),
        cache.folder().display()
    );
    Ok(Answer { failure: ready.err(), ..Answer::new(page, json) })
}

/// What a script needs to find a GPU's sensors, and to derive for it with no probe.
fn identity(gpu: &Gpu) -> Value {
    let about = gpu.about();
    json!({
        "name": about.name,
        "driver": about.driver,
        "is_cpu": about.is_cpu,
        "pci_address": about.pci_address,
        "unprobed_machine": rhocast_measure::gpu::unprobed(about).ok().map(|it| it.to_toml()),
    })
}

/// Compiles and loads code that does nothing, and then names the device.
fn try_compiling(device: Device) -> Result<String> {
    let cache = Cache::in_home();
    if let Some(emulator) = device.emulator()? {
        return emulator
            .vector_bytes(&cache)
            .map(|_| device.to_string())
            .map_err(Error::from_device);
    }
    match device.gpu()? {
        None => Compiler::find()
            .and_then(|compiler| cache.load(&compiler, "void rhocast_phase(void) {}\n"))
            .map(|_| device.to_string()),
        Some(gpu) => {
            let source = match gpu.api() {
                Api::Cuda => "extern \"C\" __global__ void\nnothing(char *x) {}\n",
                Api::OpenCl => "kernel void nothing(global char *x) {}\n",
            };
            gpu.load(&cache, source).map(|_| gpu.to_string())
        }
    }
    .map_err(Error::from_device)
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
    let probed = match store().kept() {
        Ok(Some(machine)) if rhocast_measure::doubts(&machine).is_empty() => "probed".into(),
        Ok(Some(_)) => "probed while it was busy; run `rhocast probe` when it is idle".into(),
        Ok(None) => "it is probed on first use".into(),
        Err(error) => error.to_string(),
    };
    let (name, cores) = (host::processor().name, text::count(host::usable_cores(), "core"));
    Finding { name: "cpu".into(), outcome: Ok(format!("{name}, {cores}; {probed}")) }
}

/// Every device of one kind, or else why there is none.
fn gpus(api: Api) -> Vec<Finding> {
    let found = |gpu: &Gpu| {
        let about = gpu.about();
        let (kind, memory) = (if about.is_cpu { ", a CPU" } else { "" }, about.capacity as f64);
        let words = format!("{}{kind}, {}; {}", about.name, text::bytes(memory), about.driver);
        Finding { name: format!("{api}:{}", gpu.index()), outcome: Ok(words) }
    };
    match Gpu::open(api, 0) {
        Ok(_) => (0..).map_while(|index| Gpu::open(api, index).ok()).map(found).collect(),
        Err(rhocast_device::Error::NoDevice { cause, .. }) => vec![Finding::new(api, Err(cause))],
        Err(error) => vec![Finding::new(api, Err(error))],
    }
}

fn emulators() -> Vec<Finding> {
    let finding = |device: Device| {
        let found = device.emulator().transpose()?.map(|emulator| emulator.to_string());
        Some(Finding::new(device, found.map_err(|why| why.to_string().replace("\nhint:", ";"))))
    };
    [Device::QemuAarch64, Device::QemuRiscV64].into_iter().filter_map(finding).collect()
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
