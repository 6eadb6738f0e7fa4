//! The cores that fall to this process, where an MPI launcher has put several on the node.
//!
//! A rank may be bound to cores of its own, to a socket that it shares, or to nothing. In each case,
//! cores = min(those that it is bound to, the launcher's cores / the ranks on this node).

use std::{env, iter};

use super::cores::{ALLOTTED, affinity, set_affinity, usable, usable_cores};
use super::system::{self, System, entry};

/// The variables for the number of ranks on this node: of Open MPI, MPICH and Intel MPI, MVAPICH and
/// Cray's PALS. `mpirun` inside a Slurm job sets Slurm's too, so these go first.
const LOCAL_RANKS: [&str; 4] = [
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
];
/// `srun`'s, which has the number for every node of the step, as in `4(x2),3`.
const SLURM_RANKS: &str = "SLURM_STEP_TASKS_PER_NODE";

/// Where this process may compute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allotment {
    /// Empty where the system does not tell.
    processors: Vec<usize>,
    /// The physical cores' worth of them that is its own.
    pub cores: usize,
    /// Whether other ranks run on the same processors.
    pub is_shared: bool,
}

impl Allotment {
    /// That of this process. `places` are the processors over which OpenMP binds its threads, if it
    /// does: the calling thread's own mask is then only one place.
    pub fn here(places: Vec<usize>) -> Allotment {
        match Some(places).filter(|all| !all.is_empty()).or_else(affinity) {
            Some(processors) => {
                Allotment::of(&System::real(), processors, |name| env::var(name).ok())
            }
            None => {
                let ranks = local_ranks(|name| env::var(name).ok()).map_or(1, |(_, ranks)| ranks);
                let cores = (usable_cores() / ranks).max(1);
                Allotment { processors: Vec::new(), cores, is_shared: ranks > 1 }
            }
        }
    }

    fn of(
        system: &System,
        processors: Vec<usize>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Allotment {
        let bound = usable(system, &processors);
        let share = local_ranks(variable).map(|(name, ranks)| {
            // A launcher that has bound itself apart says nothing about the job's cores.
            let covers = |all: &Vec<usize>| processors.iter().all(|own| all.contains(own));
            let all = launcher_processors(system, name).filter(covers);
            let all = all.or_else(|| system.list("sys/devices/system/cpu/online"));
            (all.map_or(bound, |all| usable(system, &all)) / ranks).max(1)
        });
        let cores = bound.min(share.unwrap_or(bound));
        Allotment { processors, cores, is_shared: cores < bound }
    }

    /// Has this thread, for the rest of its life, run on these processors and count these cores as
    /// [`usable_cores`]. So a probe that it makes takes no other rank's cores.
    pub fn enter(&self) {
        set_affinity(&self.processors);
        ALLOTTED.set(self.cores);
    }
}

/// The variable that tells how many ranks this node has, and that number.
fn local_ranks(variable: impl Fn(&str) -> Option<String>) -> Option<(&'static str, usize)> {
    let number = |name| variable(name)?.trim().parse::<usize>().ok();
    let of_slurm = || {
        let mut node = number("SLURM_NODEID")?;
        for run in variable(SLURM_RANKS)?.split(',') {
            let (ranks, nodes) = run.trim_end_matches(')').split_once("(x").unwrap_or((run, "1"));
            match node.checked_sub(nodes.parse().ok()?) {
                Some(later) => node = later,
                None => return Some((SLURM_RANKS, ranks.parse().ok()?)),
            }
        }
        None
    };
    let of_mpi = LOCAL_RANKS.into_iter().find_map(|name| Some((name, number(name)?)));
    of_mpi.or_else(of_slurm).filter(|(_, ranks)| *ranks > 0)
}

/// Those of the nearest ancestor that was not given this variable, which is the one that set it.
fn launcher_processors(system: &System, variable: &str) -> Option<Vec<usize>> {
    let status = |process: &str| system.read(format!("proc/{process}/status"));
    let parent = |process: &String| Some(entry(&status(process)?, "PPid:")?.to_string());
    let was_given = |process: &String| {
        let all = system.read(format!("proc/{process}/environ")).unwrap_or_default();
        all.split('\0').any(|pair| pair.split('=').next() == Some(variable))
    };
    let launcher = iter::successors(parent(&"self".into()), parent).find(|it| !was_given(it))?;
    let status = status(&launcher)?;
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    system::processors(list.trim())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::system::fake;

    /// The cores of a rank on a node of 64, which a script has started, and the script a launcher.
    fn cores(launcher: &str, own: &str, variables: &[(&str, &str)]) -> (usize, bool) {
        let given: String = variables.iter().map(|(name, it)| format!("{name}={it}\0")).collect();
        let (system, _root) = fake([
            ("sys/devices/system/cpu/online", "0-63".into()),
            ("proc/self/status", "PPid:\t20".into()),
            ("proc/20/status", format!("PPid:\t10\nCpus_allowed_list:\t{own}")),
            ("proc/20/environ", given),
            ("proc/10/status", format!("PPid:\t1\nCpus_allowed_list:\t{launcher}")),
        ]);
        let variable =
            |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_string());
        let allotment = Allotment::of(&system, system::processors(own).unwrap(), variable);
        (allotment.cores, allotment.is_shared)
    }

    #[test]
    fn a_rank_has_the_cores_that_it_is_bound_to_or_its_share_of_the_launchers() {
        let eight =
            [("OMPI_COMM_WORLD_LOCAL_SIZE", "8"), (SLURM_RANKS, "1"), ("SLURM_NODEID", "0")];
        assert_eq!(cores("0-63", "4-7", &eight), (4, false));
        assert_eq!(cores("0-63", "0-31", &eight), (8, true));
        assert_eq!(cores("0-63", "0-63", &eight), (8, true));
        assert_eq!(cores("0-15", "0-15", &eight), (2, true));
        assert_eq!(cores("0-3", "0-3", &eight), (1, true));
        assert_eq!(cores("0", "8-15", &eight), (8, false));
        assert_eq!(cores("0-63", "0-63", &[]), (64, false));
        assert_eq!(cores("0-63", "0-63", &[("MPI_LOCALNRANKS", "0")]), (64, false));
    }

    #[test]
    fn only_the_thread_that_enters_an_allotment_keeps_to_it() {
        let (before, one) = (usable_cores(), Allotment { cores: 1, ..Allotment::here(Vec::new()) });
        let inside = std::thread::spawn(move || {
            one.enter();
            usable_cores()
        });
        assert_eq!((inside.join().unwrap(), usable_cores()), (1, before));
    }

    #[test]
    fn slurm_gives_each_node_its_own_count() {
        let on =
            |node| cores("0-63", "0-63", &[(SLURM_RANKS, "4(x2),2"), ("SLURM_NODEID", node)]).0;
        assert_eq!(["0", "1", "2", "3"].map(on), [16, 16, 32, 64]);
    }
}
