//! Which worker this process is, by the variables that its launcher sets.

/// A launcher's variables for the rank and for the number of ranks. `mpirun` inside a Slurm job has
/// both sets, so the innermost launcher comes first.
const LAUNCHERS: [[&str; 2]; 4] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["PMIX_RANK", "SLURM_NTASKS"],
    ["SLURM_PROCID", "SLURM_NTASKS"],
];
/// Variables for the rank on this host, each after the one for the rank that it belongs to. PMI has
/// none, so each launcher that speaks it has its own. One that tells of another rank is an outer one.
const LOCAL: [[&str; 2]; 8] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"],
    ["PMI_RANK", "MPI_LOCALRANKID"],
    ["PMI_RANK", "PMI_LOCAL_RANK"],
    ["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK"],
    ["PALS_RANKID", "PALS_LOCAL_RANKID"],
    ["FLUX_TASK_RANK", "FLUX_TASK_LOCAL_ID"],
    ["JSM_NAMESPACE_RANK", "JSM_NAMESPACE_LOCAL_RANK"],
    ["SLURM_PROCID", "SLURM_LOCALID"],
];
/// The lists by which a launcher hides GPUs from a rank: NVIDIA's, AMD's and Intel's.
const VISIBLE: [&str; 3] = ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"];
/// In a job array whose tasks have several ranks each, a worker's rank is task × ranks + rank.
const ARRAY: &str = "SLURM_ARRAY_TASK_ID";

/// A process among those that a launcher started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rank {
    /// From 0.
    pub rank: usize,
    /// How many there are, if that is known.
    pub ranks: Option<usize>,
    /// The GPU that is its own, among those that it sees: by its number on its host, unless it is
    /// shown only one.
    pub gpu: Option<usize>,
    /// The variable that says so.
    pub variable: &'static str,
}

impl Rank {
    /// The rank that these variables give, if any does.
    pub fn find(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Rank>, String> {
        let number = |name: &str| {
            let value = variable(name).filter(|value| !value.trim().is_empty());
            let parse = |value: String| {
                value.trim().parse::<u32>().map_err(|_| format!("{name}={value} is not a rank"))
            };
            value.map(|value| parse(value).map(|number| number as usize)).transpose()
        };
        let is_set = |name: &str| variable(name).is_some();
        let lists = VISIBLE.into_iter().filter_map(&variable);
        let lists: Vec<String> = lists.filter(|list| !list.trim().is_empty()).collect();
        let sees_one = !lists.is_empty() && lists.iter().all(|list| !list.contains(','));
        let mut own = None;
        for [name, ranks] in LAUNCHERS {
            if let (None, Some(rank)) = (&own, number(name)?) {
                // A batch script is one process, although it is told of all the job's tasks.
                let is_script = name == "SLURM_PROCID"
                    && rank == 0
                    && (is_set("SLURM_JOB_ID") || is_set(ARRAY))
                    && !is_set("SLURM_STEP_ID");
                let ranks = if is_script { Some(1) } else { number(ranks)? };
                let is_own =
                    |[of, local]: &[&str; 2]| number(of) == Ok(Some(rank)) && is_set(local);
                let local =
                    LOCAL.into_iter().find(is_own).map_or(Ok(None), |[_, it]| number(it))?;
                let gpu = if sees_one || rank == 0 && local.is_none() { Some(0) } else { local };
                own = Some(Rank { rank, ranks, gpu, variable: name });
            }
        }
        let Some(task) = number(ARRAY)? else { return Ok(own) };
        let (rank, ranks, gpu) =
            own.map_or((0, None, Some(0)), |own| (own.rank, own.ranks, own.gpu));
        Ok(Some(Rank { rank: task * ranks.unwrap_or(1) + rank, ranks: None, gpu, variable: ARRAY }))
    }
}

/// The most numbers in a list.
const LONGEST_LIST: usize = 1 << 24;

/// Reads numbers such as `0,2,5-8`. A range holds both its ends.
pub fn parse_list(text: &str) -> Result<Vec<usize>, String> {
    let mut numbers = Vec::new();
    for item in text.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        match (first.trim().parse::<usize>(), last.trim().parse::<usize>()) {
            (Ok(first), Ok(last))
                if first <= last && last - first < LONGEST_LIST - numbers.len() =>
            {
                numbers.extend(first..=last);
            }
            _ => return Err(format!("`{text}` is not a number, or a list such as 0,2,5-8")),
        }
    }
    Ok(numbers)
}

/// The text that [`parse_list`] reads.
pub fn format_list(numbers: &[usize]) -> String {
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
