//! A machine with round numbers, and kernels derived for it.

use rhocast_algebra::{Bindings, DType, Kernel, builtin};
use rhocast_derive::{Options, Realization, derive};
use rhocast_machine::Machine;
use rhocast_onf::Onf;

/// One cycle is one nanosecond. As on a real core, no overlap is perfect.
const MACHINE: &str = r#"
version = 1
cores = 4
clock = "1 GHz"
vector = { width = 32, registers = 16 }
fma = { latency = 4, ports = 2 }
core = { issue = 6, window = 100, loads = 2, stores = 1, load_store_overlap = 0.8 }
cache.L1 = { size = "32 KiB", ways = 8, line = 64 }
cache.L2 = { size = "512 KiB", core_bandwidth = "32 GB/s" }
memory = { page = 4096, capacity = "1 GiB", bandwidth = "8 GB/s", core_bandwidth = "4 GB/s", overlap = 0.6 }
threads.fork = "1 us"
"#;

pub fn machine(settings: &[&str]) -> Machine {
    let mut machine = Machine::from_toml(MACHINE, "round").unwrap();
    settings.iter().for_each(|setting| machine.set(setting).unwrap());
    machine
}

/// A case is a built-in kernel, and then sizes, `threads=`, `f64`, `scalar`, `serial` or a loop order.
pub fn onf(case: &str, machine: &Machine) -> Onf {
    let mut words = case.split(' ');
    let mut kernel = builtin(words.next().unwrap()).unwrap();
    let mut bindings = Bindings::default();
    let mut options = Options { threads: 1, realization: Realization::Derived };
    for word in words {
        match (word, word.split_once('=')) {
            (_, Some(("threads", n))) => options.threads = n.parse().unwrap(),
            (_, Some((name, n))) => bindings.values.push((name.into(), n.parse().unwrap())),
            ("f64", _) => bindings.dtype = Some(DType::F64),
            ("serial", _) => {
                kernel =
                    Kernel::parse("pinned", &kernel.text().replace("sum(", "sum[serial](")).unwrap()
            }
            ("scalar", _) => options.realization = Realization::Scalar { order: Vec::new() },
            (order, _) => {
                let order = order.split(',').map(Into::into).collect();
                options.realization = Realization::Scalar { order };
            }
        }
    }
    derive(&kernel.dnf(&bindings).unwrap(), &machine.shape(), &options).unwrap().onf
}
