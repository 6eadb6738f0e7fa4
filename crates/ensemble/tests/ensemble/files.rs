//! Ensemble files, the files of shares, ranks and scripts.

use rhocast_ensemble::format::members::{self, Member};
use rhocast_ensemble::format::result::Record;
use rhocast_ensemble::launch::rank::{Rank, format_list, parse_list};
use rhocast_ensemble::launch::{Place, Task, jobs};

const FILE: &str = r#"version = 1
[[device]]
machine = "h100"
site = "north"
hosts = ["a", "b"]
count = 4
set = { memory.capacity = "40 GiB", power = 300 }

[[device]]
machine = "local"
threads = 2
"#;

#[test]
fn an_ensemble_file_reads_the_same_however_it_was_saved() {
    let members = members::read(FILE, "e.toml").unwrap();
    assert_eq!(members[0].set, ["memory.capacity=40 GiB", "power=300"]);
    assert_eq!((members[0].count, members[1].count, members[1].threads), (4, 1, Some(2)));
    let shouted = FILE.replace("[[device]]", "[[ Device ]]").replace("count = 4", "COUNT = '4'");
    for text in
        [format!("\u{feff}{}", FILE.replace('\n', "\r\n")), FILE.replace('\n', "\r"), shouted]
    {
        let text = rhocast_text::decode(text);
        assert!(members::is_ensemble(&text));
        assert_eq!(members::read(&text, "e.toml").as_ref(), Ok(&members));
    }
    let short = members::read("version = 1\ndevices = ['h100:1e3']", "e.toml");
    assert_eq!(short, Ok(vec![Member::parse("h100:1000").unwrap()]));
}

#[test]
fn an_ensemble_file_that_sets_a_retired_field_opens_without_it() {
    let earlier = FILE.replace("power = 300", "power = 300, cache.L2.overlap = 0.5");
    assert_eq!(members::read(&earlier, "e.toml"), members::read(FILE, "e.toml"));
}

#[test]
fn a_fault_in_an_ensemble_file_has_its_line() {
    for (from, to, wanted) in [
        ("count = 4", "count = 0", "e.toml:6: the count `0`"),
        ("count = 4", "count = 3", "3 devices cannot be spread evenly over 2 hosts"),
        ("threads", "thread", "e.toml:11: a device has no `thread`"),
        ("\"north\"", "\"x\\n#SBATCH\"", "e.toml:2: the site"),
        ("version = 1", "version = 2", "e.toml:1: this rhocast reads only version 1"),
        ("machine = \"local\"", "", "e.toml:9: this device has no `machine`"),
    ] {
        let error = members::read(&FILE.replace(from, to), "e.toml").unwrap_err();
        assert!(error.contains(wanted), "{error}");
    }
}

fn record(time_s: f64) -> Record {
    Record {
        plan: "abc".into(),
        start: 3,
        count: 2,
        arrays: vec![("C".into(), 5)],
        ran_on: "a core".into(),
        time_s: Some(time_s),
        is_warm: true,
        verified: Some(true),
        energy_j: None,
        metered: None,
        warnings: Vec::new(),
    }
}

#[test]
fn a_time_is_read_back_with_every_bit() {
    for record in (1..1000).map(|n| record(1e-3 / f64::from(n))) {
        let (before, after) = record.frame(&[b"abcde"]);
        let file = [&before[..], b"abcde", &after].concat();
        assert_eq!(Record::verify(&file[..]), Ok((record, before.len() as u64)));
    }
}

#[test]
fn no_changed_or_missing_byte_of_a_share_goes_unnoticed() {
    let record = record(0.25);
    let (before, after) = record.frame(&[b"ab", b"c\nd"]);
    let file = [&before[..], b"abc\nd", &after].concat();
    assert_eq!(Record::verify(&file[..]), Ok((record, before.len() as u64)));
    for at in 0..file.len() {
        let mut changed = file.clone();
        changed[at] ^= 1;
        assert!(
            Record::verify(&changed[..]).is_err() && Record::verify(&file[..at]).is_err(),
            "{at}"
        );
    }
    assert!(Record::verify(&[&file[..], b"\n"].concat()[..]).is_err());
}

fn rank(variables: &str) -> Result<Option<Rank>, String> {
    let value = |name: &str| {
        variables.split(' ').find_map(|v| v.strip_prefix(name)?.strip_prefix('=')).map(String::from)
    };
    Rank::find(value)
}

#[test]
fn a_rank_takes_the_gpu_of_its_number_on_its_host_or_the_only_one_that_it_sees() {
    let step = "SLURM_STEP_ID=0 SLURM_PROCID=5 SLURM_LOCALID=1";
    for (variables, gpu) in [
        (step, Some(1)),
        (&format!("{step} PMI_RANK=5 PMI_SIZE=8"), Some(1)),
        (&format!("{step} PMIX_RANK=5"), Some(1)),
        (&format!("{step} SLURM_ARRAY_TASK_ID=2"), Some(1)),
        (&format!("{step} CUDA_VISIBLE_DEVICES=2,3"), Some(1)),
        (&format!("{step} CUDA_VISIBLE_DEVICES=3"), Some(0)),
        // `srun` started the launcher's proxy, whose variables the ranks inherit.
        (&format!("{step} PMI_RANK=5 MPI_LOCALRANKID=3"), Some(3)),
        (&format!("{step} PMI_RANK=6"), None),
        (&format!("{step} OMPI_COMM_WORLD_RANK=6 OMPI_COMM_WORLD_LOCAL_RANK=2"), Some(2)),
        ("PMIX_RANK=6 PALS_RANKID=6 PALS_LOCAL_RANKID=2", Some(2)),
        ("PMI_RANK=6 FLUX_TASK_RANK=6 FLUX_TASK_LOCAL_ID=2", Some(2)),
        ("SLURM_ARRAY_TASK_ID=2", Some(0)),
    ] {
        assert_eq!(rank(variables).unwrap().unwrap().gpu, gpu, "{variables}");
    }
}

#[test]
fn the_innermost_launcher_gives_the_rank() {
    let find = |variables: &str| Ok(rank(variables)?.map(|rank| (rank.rank, rank.ranks)));
    let script = "SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=2";
    let step = "SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_NTASKS=2";
    assert_eq!(find(""), Ok(None));
    assert_eq!(find("PMI_RANK=3 PMI_SIZE=4"), Ok(Some((3, Some(4)))));
    assert_eq!(find(step), Ok(Some((1, Some(2)))));
    assert_eq!(find(script), Ok(Some((0, Some(1)))));
    assert_eq!(
        find(&format!("{script} OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6")),
        Ok(Some((5, Some(6))))
    );
    assert_eq!(find(&format!("{script} SLURM_ARRAY_TASK_ID=3")), Ok(Some((3, None))));
    assert_eq!(find(&format!("{step} SLURM_ARRAY_TASK_ID=3")), Ok(Some((7, None))));
    assert_eq!(find("PMI_RANK=x"), Err("PMI_RANK=x is not a rank".to_owned()));
}

#[test]
fn lists_of_shares_are_read_as_they_are_written() {
    assert_eq!(format_list(&[0, 2, 5, 6, 7]), "0,2,5-7");
    assert_eq!(parse_list("0, 2,5-7"), Ok(vec![0, 2, 5, 6, 7]));
    assert!(["", "-1", "3-2", "a", "0-99999999999"].iter().all(|bad| parse_list(bad).is_err()));
}

#[test]
fn each_site_has_its_job_and_a_device_runs_its_shares_in_turn() {
    let members = members::read(FILE, "e.toml").unwrap();
    let gpu = |share, device| Task {
        share,
        device,
        member: (&members[0], device),
        cores: 1,
        api: Some("cuda"),
    };
    let cpu = Task { share: 3, device: 4, member: (&members[1], 0), cores: 2, api: None };
    let place = Place { name: "it's.json", stem: "it's", path: Some("/data/it's.json") };
    let jobs = jobs(place, &[gpu(0, 0), gpu(1, 1), gpu(2, 3), cpu, gpu(4, 3)]);
    assert_eq!(jobs.iter().map(|job| &*job.label).collect::<Vec<_>>(), ["north", "local"]);
    let file =
        |job: usize, ending| &jobs[job].files.iter().find(|(own, _)| own == ending).unwrap().1;
    assert_eq!(file(0, "ranks"), "rank 0=a slot=0-0\nrank 1=a slot=1-1\nrank 2=b slot=0-0\n");
    assert_eq!(file(0, "ranks2"), "rank 0=b slot=0-0\n");
    for words in ["plan=\"./it's.json\"", "--share 0-2 --device cuda:rank\n", "--share 4 --device"]
    {
        assert!(file(0, "mpirun.sh").contains(words), "{words}");
    }
    for option in ["ntasks=3", "cpus-per-task=1", "threads-per-core=1", "gpus-per-task=1"] {
        assert!(file(0, "sbatch").contains(&format!("#SBATCH --{option}\n")), "{option}");
    }
    assert!(file(1, "mpirun.sh").contains("-np 1 --map-by slot:PE=2 --bind-to core"));
}
