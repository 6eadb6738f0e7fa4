//! C with `vector_size` types and explicit FMAs, for gcc and clang.
//!
//! The code names an instruction only under a macro, and has a portable form for each one. So a
//! module is right on any host, whichever shape it was derived for. A file that stands alone is
//! built with flags that nobody has checked, so it asks for its instructions itself (`isa.rs`).

mod function;
mod helpers;
mod isa;
mod levers;
mod memory;
mod phase;
mod repeated;
mod scalar;
mod standalone;
mod stream;
mod value;

use std::fmt::Write;

use rhocast_onf::{Onf, Space};

pub use isa::Isa;
pub use levers::{Levers, Schedule};
pub(crate) use standalone::checker;
pub use standalone::{header, standalone, standalone_for};

use crate::family::storage_type;
use helpers::Helpers;

/// A translation unit that exports
/// `void rhocast_phase(int32_t phase, int32_t worker, void *const *arrays, const int64_t *integers, char *scratch)`.
///
/// `levers` leave some choices to the compiler or to the run, to measure what they are worth.
pub fn module(onf: &Onf, levers: Levers) -> String {
    let mut helpers = Helpers::new(onf.compute);
    let code = phases(onf, "rc", "void rhocast_phase", levers, &mut helpers);
    helpers.into_text(levers.unpinned) + &code
}

/// The workers of each phase, each with a comma after it.
fn workers(onf: &Onf) -> String {
    onf.flattened().phases.iter().map(|phase| format!("{}, ", phase.workers)).collect()
}

/// One function for each phase, whose names start with `prefix`, and the one that picks among them.
fn phases(
    onf: &Onf,
    prefix: &str,
    declaration: &str,
    levers: Levers,
    helpers: &mut Helpers,
) -> String {
    let onf = &*onf.flattened();
    let scratch = onf.scratch();
    let (mut code, mut cases) = (String::new(), String::new());
    for (number, phase) in onf.phases.iter().enumerate() {
        let name = format!("{prefix}_phase{number}");
        let function = phase::function(onf, phase, &name, levers.simd, helpers);
        let pointers = function.buffers.iter().map(|id| {
            let place = match onf[*id].space {
                Space::Shared { offset } => format!("(scratch + {offset})"),
                Space::Private { offset } => format!("(own + {offset})"),
                _ => format!("arrays[{}]", id.0),
            };
            format!("({} *){place}", storage_type(onf[*id].dtype))
        });
        let integers = (0..onf.integers.len()).map(|at| format!("integers[{at}]"));
        let worker = (phase.workers > 1).then(|| "worker".to_string());
        let arguments: Vec<String> = pointers.chain(integers).chain(worker).collect();
        code += &function.text;
        let mut call = format!("{name}({});", arguments.join(", "));
        if let Some(schedule) = levers.schedule.filter(|_| phase.workers > 1) {
            call = schedule.around(&call, phase.workers);
        }
        let _ = writeln!(cases, "  case {number}: {call} break;");
    }
    let _ = writeln!(
        code,
        "\n{declaration}(int phase, int worker, void *const *arrays, const rc_int *integers, char *scratch) {{"
    );
    if scratch.private > 0 {
        let _ = writeln!(
            code,
            "  char *own = scratch + {} + {} * (rc_int)worker;",
            scratch.shared, scratch.private
        );
    }
    code + "  (void)worker, (void)arrays, (void)integers, (void)scratch;\n  switch (phase) {\n"
        + &cases
        + "  }\n}\n"
}
