//! Slurm: the header of a job, and `srun`.

use super::Environment;
use crate::command::Site;
use crate::flags::{Flag, last_of_each};
use crate::ledger::{Hit, Ledger};
use crate::text::{Text, among, is_hidden};

/// Options whose value may be the next word.
const VALUED: &str = "-A -c -C -d -D -e -G -i -J -m -n -N -o -p -q -r -S -t -w -x --account --chdir \
    --constraint --cpu-bind --cpu_bind --cpus-per-task --distribution --error --export --gpu-bind \
    --gpus --gpus-per-node --gpus-per-task --gres --hint --job-name --mem --mem-bind --mem-per-cpu \
    --mpi --nodelist --nodes --ntasks --ntasks-per-node --ntasks-per-socket --output --partition \
    --qos --threads-per-core --time --wrap";

/// Options, each with its letter if it has one, and the variable that a job or `srun` knows it by.
const VARIABLES: [(&str, &str, &str); 9] = [
    ("--cpus-per-task", "-c", "SLURM_CPUS_PER_TASK"),
    ("--ntasks", "-n", "SLURM_NTASKS"),
    ("--nodes", "-N", "SLURM_JOB_NUM_NODES"),
    ("--ntasks-per-node", "", "SLURM_NTASKS_PER_NODE"),
    ("--distribution", "-m", "SLURM_DISTRIBUTION"),
    ("--cpu-bind", "--cpu_bind", "SLURM_CPU_BIND"),
    ("--mem-bind", "--mem_bind", "SLURM_MEM_BIND"),
    ("--gpu-bind", "", "SLURM_GPU_BIND"),
    ("--hint", "", "SLURM_HINT"),
];

/// The options at the start of `words`, and what follows them.
pub fn options(mut words: &[Text]) -> (Vec<Flag>, &[Text]) {
    let mut flags = Vec::new();
    loop {
        let (mut flag, count) = match words {
            [option, value, ..] if among(VALUED, option) => (Flag::pair(option, value), 2),
            [option, ..] if option.starts_with('-') => (Flag::new(option.clone()), 1),
            [word, _, ..] if word.starts_with(is_hidden) && !word.contains('/') => {
                (Flag::new(word.clone()), 1)
            }
            _ => return (flags, words),
        };
        for (long, short, _) in VARIABLES.iter().filter(|(_, short, _)| !short.is_empty()) {
            if let Some(value) = flag.name.strip_prefix(short) {
                flag.name = format!("{long}={}", value.trim_start_matches('='));
            }
        }
        flags.push(flag);
        words = &words[count..];
    }
}

/// The `#SBATCH` lines of a script, which count until its first command.
pub fn header(script: &Text) -> Vec<Flag> {
    let lines = script
        .lines()
        .take_while(|line| line.trim_start().is_empty() || line.trim_start().starts_with('#'));
    let words = |line| {
        let place = script.part(line).place();
        let words = shlex::split(line.strip_prefix("#SBATCH")?)?;
        Some(words.into_iter().map(|word| Text::new(word, place)).collect::<Vec<_>>())
    };
    lines.filter_map(words).flat_map(|words| options(&words).0).collect()
}

/// The counts that a job finds in its environment.
pub fn counts(header: &[Flag]) -> impl Iterator<Item = (&'static str, Text)> {
    header.iter().filter_map(|flag| {
        let is_count =
            |(long, ..): &&(&str, &str, &str)| long.contains("task") || *long == "--nodes";
        let (long, _, variable) =
            VARIABLES.iter().filter(is_count).find(|(long, ..)| flag.value(long).is_some())?;
        Some((*variable, flag.written.replaced(flag.value(long)?)))
    })
}

/// Judges the options of a job, or those of one step with what it inherits.
pub fn judge(ledger: &mut Ledger, flags: &[Flag], site: &Site) -> bool {
    let plain = |flag: &Flag| {
        let (option, value) = flag.name.split_once('=').unwrap_or((&flag.name, ""));
        let items = value.split(',').filter(|item| !among("verbose v quiet q", item));
        let value = items.collect::<Vec<_>>().join(",").to_ascii_lowercase();
        (!value.is_empty())
            .then(|| Flag { name: format!("{option}={value}"), written: flag.written.clone() })
    };
    let unknown = flags.iter().filter(|flag| flag.name.starts_with(is_hidden));
    let unknown = unknown.map(|flag| {
        Hit::unresolved(&flag.written, "Its value is not known, and may hold options.")
    });
    let flags: Vec<Flag> = flags.iter().filter_map(plain).collect();
    let hits = last_of_each(flags.iter()).into_iter().filter_map(|flag| flag.judge("slurm"));
    let hits: Vec<Hit> = hits.chain(unknown).collect();
    let pinned = hits.iter().any(|hit| hit.rule.id == "slurm-bind");
    ledger.add_all(hits.into_iter().map(|hit| hit.met(pinned)), &site.used);
    flags.iter().any(|flag| flag.value("--cpu-bind").or(flag.value("--hint")).is_some())
}

/// The options of `sbatch` that its steps inherit. A binding is none of them.
pub fn submit(ledger: &mut Ledger, mut flags: Vec<Flag>, site: &Site) -> Vec<Flag> {
    let bindings = flags.extract_if(.., |flag| flag.value("--cpu-bind").is_some());
    let detail = "--cpu-bind is an option of srun, and sbatch does not have it.";
    let hits: Vec<Hit> =
        bindings.map(|flag| Hit::of("ignored", &flag.written).detail(detail)).collect();
    ledger.add_all(hits, &site.used);
    flags
}

/// Judges `srun`. Returns the command that it starts, whose `environment` it adds to.
pub fn launch<'a>(
    ledger: &mut Ledger,
    words: &'a [Text],
    job: &[Flag],
    environment: &mut Environment,
    site: &Site,
) -> &'a [Text] {
    let (own, rest) = options(&words[1..]);
    let inherited = VARIABLES.iter().filter_map(|(long, _, variable)| {
        let name = format!("{long}={}", &*environment.value(variable)?);
        Some(Flag { name, written: environment.setting(variable)?.clone() })
    });
    let flags: Vec<Flag> = job.iter().cloned().chain(inherited).chain(own).collect();
    if !judge(ledger, &flags, site) && !rest.is_empty() {
        ledger.add(Hit::of("default-binding", &words[0].without("--cpu-bind")), &site.used);
    }
    for flag in &flags[job.len()..] {
        let Some(list) = flag.value("--export") else { continue };
        if !list.split(',').any(|item| item.eq_ignore_ascii_case("all")) {
            let kept: Vec<Text> =
                list.split(',').filter_map(|name| environment.setting(name).cloned()).collect();
            *environment = Environment::default();
            kept.iter().for_each(|setting| _ = environment.set(setting));
        }
        list.split(',').for_each(|item| _ = environment.set(&flag.written.replaced(item)));
    }
    rest
}
