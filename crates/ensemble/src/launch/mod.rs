//! The scripts that start the workers under Open MPI and under Slurm, each rank on cores of its own.

pub mod rank;

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use indexmap::IndexMap;

use crate::format::members::Member;
use rank::format_list;

/// The workers call no collective. One is forced all the same, so that no choice is left to MPI.
const COLLECTIVES: &str =
    "--mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_barrier_algorithm 1";

/// Slurm's CPU is a hardware thread, unless it is told to use one of each core. `--hint` would say
/// the same, and cannot go with `--cpu-bind`.
const WHOLE_CORES: &str = "threads-per-core=1";

/// A share that is to be run.
#[derive(Clone, Debug)]
pub struct Task<'a> {
    /// The share's number.
    pub share: usize,
    /// Its device's number in the ensemble.
    pub device: usize,
    /// Its device's member, and its number among that member's.
    pub member: (&'a Member, usize),
    /// The cores that it needs.
    pub cores: usize,
    /// `cuda` or `opencl`, if it is planned for a GPU.
    pub api: Option<&'static str>,
}

/// The workers that one job starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    /// A word for the names of its files. It is empty if there is one job.
    pub label: String,
    /// The numbers of its shares.
    pub shares: Vec<usize>,
    /// Files to write beside the plan, each by what follows the label in its name.
    pub files: Vec<(String, String)>,
}

/// Where the plan is.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// The name of its file.
    pub name: &'a str,
    /// What the names of its scripts start with.
    pub stem: &'a str,
    /// Its absolute path, unless it is to be taken elsewhere.
    pub path: Option<&'a str>,
}

/// A word as a shell reads it.
pub fn quote(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).map(String::from).unwrap_or_default()
}

/// The name of a file of the job `label`.
pub fn file_name(stem: &str, label: &str, ending: &str) -> String {
    if label.is_empty() { format!("{stem}.{ending}") } else { format!("{stem}.{label}.{ending}") }
}

/// One job for each site and partition, and there for each kind of GPU.
pub fn jobs(place: Place, tasks: &[Task]) -> Vec<Job> {
    let mut groups = IndexMap::<_, Vec<&Task>>::new();
    for task in tasks {
        let Member { site, partition, hosts, device, .. } = task.member.0;
        let gpu = task.api.map(|_| (task.member.0.label(), device.is_some()));
        groups.entry((site, partition, gpu, hosts.is_empty())).or_default().push(task);
    }
    let mut jobs_at = HashMap::<&Option<String>, usize>::new();
    groups.keys().for_each(|(site, ..)| *jobs_at.entry(*site).or_default() += 1);
    let (mut jobs, mut labels) = (Vec::<Job>::new(), HashSet::<String>::new());
    for tasks in groups.values() {
        let member = tasks[0].member.0;
        let shares_site = jobs_at[&member.site] > 1;
        let machine = (shares_site || member.site.is_none()).then(|| member.label());
        let words: Vec<&str> = member.site.as_deref().into_iter().chain(machine).collect();
        let plain = words.join("-").replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        let mut label: String =
            if groups.len() > 1 { plain.trim_matches('-').into() } else { String::new() };
        while !labels.insert(label.clone()) {
            label = format!("{label}-{}", jobs.len());
        }
        let rounds = rounds(tasks);
        let mut files = mpirun(place, &label, &rounds);
        files.push(("sbatch".into(), sbatch(place, &rounds)));
        jobs.push(Job { label, shares: tasks.iter().map(|task| task.share).collect(), files });
    }
    jobs
}

/// A device with several shares runs them one after another.
fn rounds<'a>(tasks: &[&'a Task<'a>]) -> Vec<Vec<&'a Task<'a>>> {
    let (mut rounds, mut taken) = (Vec::<Vec<_>>::new(), HashMap::new());
    for task in tasks {
        let round: &mut usize = taken.entry(task.device).or_default();
        rounds.resize(rounds.len().max(*round + 1), Vec::new());
        rounds[*round].push(*task);
        *round += 1;
    }
    rounds
}

fn cores(tasks: &[&Task]) -> usize {
    tasks.iter().map(|task| task.cores).max().unwrap_or(1)
}

/// The worker's command. `gpu` says which GPU of its host a rank takes.
fn command(tasks: &[&Task], gpu: &str) -> String {
    let shares = format_list(&tasks.iter().map(|task| task.share).collect::<Vec<_>>());
    let api = tasks[0].api.filter(|_| tasks[0].member.0.device.is_none());
    let device = api.map_or(String::new(), |api| format!(" --device {api}{gpu}"));
    format!("rhocast work \"$plan\" --share {shares}{device}")
}

fn mpirun(place: Place, label: &str, rounds: &[Vec<&Task>]) -> Vec<(String, String)> {
    let mut script = format!(
        "#!/bin/sh\n# Runs the shares that are not done yet, of the plan in this folder.\n\
         set -e\ncd \"$(dirname \"$0\")\"\nplan={}\n",
        quote(&format!("./{}", place.name))
    );
    let mut files = Vec::new();
    for (round, tasks) in rounds.iter().enumerate() {
        let (ranks, command) = (tasks.len(), command(tasks, ":rank"));
        let line = |map: &str, indent: &str| {
            let parts = [&format!("mpirun -np {ranks} {map}"), COLLECTIVES, &command];
            indent.to_owned() + &parts.join(&format!(" \\\n{indent}  "))
        };
        if tasks[0].member.0.hosts.is_empty() {
            let map = format!("--map-by slot:PE={} --bind-to core", cores(tasks));
            let _ = writeln!(script, "{}", line(&map, ""));
            continue;
        }
        let ending = if round == 0 { "ranks".into() } else { format!("ranks{}", round + 1) };
        let name = quote(&format!("./{}", file_name(place.stem, label, &ending)));
        files.push((ending, rank_file(tasks)));
        let _ = writeln!(
            script,
            "if mpirun --version | grep -q ') [1-4][.]'; then\n{}\nelse\n  \
             # From Open MPI 5 on the file is a part of the mapping, where a - or a : would end its name.\n\
             {} 9<{name}\nfi",
            line(&format!("--rankfile {name}"), "  "),
            line("--map-by rankfile:file=/dev/fd/9", "  "),
        );
    }
    files.insert(0, ("mpirun.sh".into(), script));
    files
}

/// Each rank on its device's host, and there on the cores after those of the ranks before it.
fn rank_file(tasks: &[&Task]) -> String {
    let (mut used, mut text) = (HashMap::<&str, usize>::new(), String::new());
    for (rank, Task { member: (member, index), cores, .. }) in tasks.iter().enumerate() {
        let host = member.host(*index).expect("the tasks of a rank file have hosts");
        let next = used.entry(host).or_default();
        let _ = writeln!(text, "rank {rank}={host} slot={next}-{}", *next + cores - 1);
        *next += cores;
    }
    text
}

fn sbatch(place: Place, rounds: &[Vec<&Task>]) -> String {
    let first = &rounds[0];
    let mut header = vec!["job-name=rhocast".into(), format!("ntasks={}", first.len())];
    header.push(format!("cpus-per-task={}", cores(first)));
    header.push(WHOLE_CORES.into());
    header.extend(first[0].api.map(|_| "gpus-per-task=1".into()));
    header.extend(first[0].member.0.partition.iter().map(|name| format!("partition={name}")));
    let header: String = header.iter().map(|option| format!("#SBATCH --{option}\n")).collect();
    // Slurm runs a copy of the script, and only its controller knows where the original lies.
    let submitted = "$(scontrol show job \"$SLURM_JOB_ID\" | sed -n 's/^ *Command=//p')";
    let beside = |script| format!("\"$(dirname \"{script}\")\"/{}", quote(place.name));
    let here = quote(&format!("./{}", place.name));
    let places = match place.path {
        Some(path) => vec![here, quote(path)],
        None => vec![beside("$0"), beside(submitted), here],
    };
    let mut script = format!(
        "#!/bin/sh\n{header}# Runs the shares that are not done yet. \
         Submit it from the plan's folder.\nset -e\nplan={}\n",
        places.join("\n[ -e \"$plan\" ] || plan="),
    );
    for tasks in rounds {
        let (ranks, cores, command) = (tasks.len(), cores(first), command(tasks, ""));
        let _ = writeln!(
            script,
            "srun --ntasks={ranks} --cpus-per-task={cores} --{WHOLE_CORES} \
             --distribution=block:block --cpu-bind=cores \\\n  {command}"
        );
    }
    script
}
