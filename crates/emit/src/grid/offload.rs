//! The regions of OpenMP and OpenACC, which run a thread's function for each block and thread.

use rhocast_onf::grid::{Grid, Launch};

use super::Dialect;
use crate::family::storage_type;

/// What stands before the device's functions, and after them.
pub(super) fn brackets(dialect: Dialect) -> [&'static str; 2] {
    match dialect {
        Dialect::OpenMp => ["#pragma omp declare target\n", "#pragma omp end declare target\n"],
        _ => ["", ""],
    }
}

/// The host's function `{name}_region`, which runs the launch whose threads are the function `name`.
/// A warp has so many `lanes`, and `counters` is [`Grid::counters`].
pub(super) fn region(
    grid: &Grid,
    launch: &Launch,
    name: &str,
    dialect: Dialect,
    lanes: i64,
    counters: usize,
) -> String {
    let kinds = grid.arguments().iter().map(|buffer| storage_type(buffer.dtype)).chain(["char"]);
    let (mut text, mut pointers, mut integers) = (String::new(), Vec::new(), Vec::new());
    for (at, kind) in kinds.enumerate() {
        text += &format!("  {kind} *rc_array{at} = ({kind} *)rc_given[{at}];\n");
        pointers.push(format!("rc_array{at}"));
    }
    for at in 0..grid.integers.len() + counters {
        text += &format!("  const long long rc_integer{at} = rc_values[{at}];\n");
        integers.push(format!("rc_integer{at}"));
    }
    let arguments = [&pointers[..], &integers].concat().join(", ");
    let (pointers, Launch { blocks, threads, .. }) = (pointers.join(", "), launch);
    let loops = if dialect == Dialect::OpenMp {
        format!(
            "#pragma omp target teams distribute parallel for collapse(2) \\\n    \
             num_teams({blocks}) thread_limit({threads}) num_threads({threads}) \\\n    \
             dist_schedule(static, {threads}) schedule(static) \\\n    \
             device(rc_where) if(parallel: !rc_may_be_host) is_device_ptr({pointers})\n  \
             for (long long rc_block = 0; rc_block < {blocks}; rc_block++)\n    \
             for (int rc_thread = 0; rc_thread < {threads}; rc_thread++) {{\n      \
             if (omp_is_initial_device() && !rc_may_be_host) rc_stray(rc_report);\n      \
             else {name}({arguments}, (int)rc_block, rc_thread);\n    }}\n"
        )
    } else {
        let lanes = if threads % lanes == 0 { lanes } else { *threads };
        let workers = threads / lanes;
        format!(
            "#pragma acc parallel num_gangs({blocks}) num_workers({workers}) vector_length({lanes}) \\\n    \
             deviceptr({pointers})\n\
             #pragma acc loop gang\n  \
             for (int rc_block = 0; rc_block < {blocks}; rc_block++) {{\n\
             #pragma acc loop worker\n    \
             for (int rc_warp = 0; rc_warp < {workers}; rc_warp++) {{\n\
             #pragma acc loop vector\n      \
             for (int rc_lane = 0; rc_lane < {lanes}; rc_lane++) {{\n        \
             if (acc_on_device(acc_device_host) && !rc_may_be_host) rc_stray(rc_report);\n        \
             else {name}({arguments}, rc_block, {lanes} * rc_warp + rc_lane);\n      }}\n    }}\n  }}\n"
        )
    };
    format!(
        "\nstatic void {name}_region(\n    void **rc_given, const long long *rc_values, int rc_where, \
         int rc_may_be_host, size_t rc_report) {{\n{text}{loops}}}\n"
    )
}
