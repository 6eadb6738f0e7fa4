//! The scripts of a plan, under the real Open MPI and the real Slurm. Nothing leaves this host.

use std::path::Path;
use std::process::{Command, Stdio};

use rhocast_testkit::skip;

use crate::sandbox::{Ran, Sandbox};
use crate::split::sandbox;

const PROBLEM: &str = "matmul M=90 N=40 K=50";

/// A program in the sandbox's environment, with `rhocast` on its path.
fn program(sandbox: &Sandbox, name: &str) -> Command {
    let (own, mut command) = (sandbox.command(""), Command::new(name));
    let folder = Path::new(own.get_program()).parent().unwrap().display().to_string();
    command.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("PATH", format!("{folder}:{}:/usr/sbin", std::env::var("PATH").unwrap()));
    command.current_dir(sandbox.path("")).stdin(Stdio::null());
    command
}

/// Whether a shell's command succeeds. If not, the test is skipped.
fn has(sandbox: &Sandbox, what: &str, check: &str) -> bool {
    let found = program(sandbox, "sh").args(["-c", check]).output().unwrap().status.success();
    if !found {
        skip(what);
    }
    found
}

fn plan(sandbox: &Sandbox, name: &str) {
    let mut command = sandbox
        .command(&format!("split {PROBLEM} --on local --on slow.toml --threads 1 --granule 9 -o"));
    assert!(command.arg(name).output().unwrap().status.success());
}

fn assert_complete(sandbox: &Sandbox, plans: &[&str]) {
    sandbox.text(&format!("run {PROBLEM} --out single.npy"));
    for plan in plans {
        let ran = Ran::from(sandbox.command("merge --out merged.npy").arg(plan).output().unwrap());
        assert!(ran.stdout.starts_with("Merged 2 shares"), "{ran:?}");
        assert!(sandbox.read("merged.npy") == sandbox.read("single.npy"), "{plan}");
    }
}

/// The environment in which the `mpirun` on the `PATH`, of any version, starts two ranks on this host.
pub fn open_mpi(sandbox: &Sandbox) -> Option<Vec<(&'static str, &'static str)>> {
    let mut variables = vec![
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
        ("OMPI_MCA_plm", "isolated"),
        ("OMPI_MCA_ras", "^slurm"),
    ];
    // Two processors may be threads of one core, which the two ranks must then share.
    if rhocast_device::host::usable_cores() < 2 {
        variables.extend([("HWLOC_SYNTHETIC", "core:2 pu:1"), ("HWLOC_THISSYSTEM", "1")]);
    }
    has(sandbox, "Open MPI on two cores", "command -v ompi_info mpirun && [ $(nproc) -ge 2 ]")
        .then_some(variables)
}

/// Runs the script of the plan `stem`.
fn mpirun(sandbox: &Sandbox, stem: &str) {
    let Some(variables) = open_mpi(sandbox) else { return };
    let mut script = program(sandbox, "sh");
    script.arg(sandbox.path(&format!("{stem}.mpirun.sh"))).current_dir("/").envs(variables);
    let ran = Ran::from(script.output().unwrap());
    assert!(ran.status == Some(0) && !ran.stderr.contains("deprecated"), "{ran:?}");
    assert_complete(sandbox, &[&format!("{stem}.json")]);
}

#[test]
fn mpirun_runs_two_ranks() {
    let sandbox = sandbox();
    plan(&sandbox, "it's $a plan.json");
    mpirun(&sandbox, "it's $a plan");
}

#[test]
fn mpirun_takes_a_rank_file_of_any_name() {
    let sandbox = sandbox();
    let device = "{ machine = 'local', hosts = ['localhost'], count = 2, threads = 1 }";
    sandbox.write("hosts.toml", format!("version = 1\ndevice = [{device}]"));
    sandbox.text(&format!("split {PROBLEM} --on hosts.toml --granule 9 -o a-b:c.json"));
    assert_eq!(
        sandbox.read("a-b:c.ranks"),
        b"rank 0=localhost slot=0-0\nrank 1=localhost slot=1-1\n"
    );
    mpirun(&sandbox, "a-b:c");
}

#[test]
fn slurm_runs_a_job_a_step_and_an_array_on_two_nodes() {
    let sandbox = sandbox().with("RHOCAST_CUDA_DRIVER", "/nowhere");
    let private = "--net --pid --fork --kill-child --mount-proc";
    let tools = "for tool in slurmctld slurmd sbatch munged ip; do command -v $tool || exit; done";
    if !has(
        &sandbox,
        "Slurm, with root for a private network,",
        &format!("{tools}; unshare {private} true"),
    ) {
        return;
    }
    ["job.json", "step.json", "array.json", "sent.json", "gpus.json"]
        .iter()
        .for_each(|name| plan(&sandbox, name));
    sandbox.text("pack sent.json -o parcel");
    std::fs::rename(sandbox.path("parcel"), sandbox.path("unpacked")).unwrap();
    sandbox.write("slurm.sh", include_str!("slurm.sh"));
    let ran = Ran::from(
        program(&sandbox, "timeout")
            .args(["--signal=KILL", "120", "unshare"])
            .args(private.split(' '))
            .args(["sh", "slurm.sh"])
            .output()
            .unwrap(),
    );
    assert_eq!(ran.status, Some(0), "{ran:?}");
    // The ranks that ask for GPUs find no driver, and name the one that they wanted.
    for words in ["nodes: n1 n2", "the job had 2 nodes", "cuda:0 is not", "cuda:1 is not"] {
        assert!(ran.stdout.contains(words), "{words}: {ran:?}");
    }
    assert_complete(&sandbox, &["job.json", "step.json", "array.json", "unpacked/sent.json"]);
}

#[test]
fn every_script_passes_the_audit() {
    let sandbox = sandbox();
    let devices = "version = 1\ndevice = [\
                   { machine = 'h100', site = 'north', partition = 'gpu', count = 2 },\n\
                   { machine = 'mi100', site = 'south', hosts = ['a', 'b'] },\
                   { machine = 'local' }]";
    sandbox.write("sites.toml", devices);
    let plan = sandbox.json("split gemv M=1e6 N=1e4 --on sites.toml -o plan.json");
    assert_eq!(plan["jobs"].as_array().unwrap().len(), 3, "{plan:#}");
    let packed = sandbox.json("pack plan.json -o parcel");
    for job in [&plan, &packed].into_iter().flat_map(|own| own["jobs"].as_array().unwrap()) {
        for script in [&job["mpirun"], &job["sbatch"]] {
            let audit = sandbox.json(&format!("audit --strict {}", script.as_str().unwrap()));
            assert!(
                audit["verdict"] == "admissible" && audit["findings"][0].is_object(),
                "{audit:#}"
            );
        }
    }
}

#[test]
fn a_rank_picks_its_share_and_a_spare_rank_does_nothing() {
    let sandbox = sandbox();
    plan(&sandbox, "plan.json");
    let work = |line: &str, variables: &[(&str, &str)]| {
        Ran::from(sandbox.command(line).envs(variables.iter().copied()).output().unwrap())
    };
    assert!(work("work plan.json", &[("PMI_RANK", "1")]).stdout.starts_with("Share 1 is done:"));
    assert!(
        work("work plan.json --share 1,0", &[("PMI_RANK", "0")])
            .stdout
            .starts_with("Share 1 is done already")
    );
    let spare = work("work plan.json", &[("PMI_RANK", "2")]);
    assert!(spare.status == Some(0) && spare.stdout.starts_with("Nothing to do"), "{spare:?}");
    let script = work(
        "work plan.json",
        &[("SLURM_JOB_ID", "1"), ("SLURM_PROCID", "0"), ("SLURM_NTASKS", "2")],
    );
    assert!(script.stderr.contains("only 1 rank started for 2 shares"), "{script:?}");
}
