//! The entry points for repeated calls, which start no thread and allocate nothing.

use rhocast_onf::{Onf, SCRATCH_ALIGN};

use super::workers;
use crate::family::Interface;

/// Each of them, after the words that describe it. `name` is the plain entry point.
pub(super) fn declarations(name: &str, parameters: &str) -> [(&'static str, String); 5] {
    let context = format!("struct {name}_context");
    [
        (
            "Makes a context with at most so many threads, the caller being one of them. 0 asks for all\n\
             that the code was derived for.",
            format!("int {name}_open({context} **rc_context, int rc_threads)"),
        ),
        (
            "A call that starts no thread and allocates nothing.",
            format!("int {name}_call({context} *rc_context, {parameters})"),
        ),
        (
            "Ends a context's threads and frees it. It may be null.",
            format!("void {name}_close({context} *rc_context)"),
        ),
        (
            "A call on your own threads. Each calls this with its number, from 0, and with the same other\n\
             arguments. rc_barrier(rc_team) must wait for them all, and may be null for one thread.",
            format!(
                "int {name}_team({parameters}, void *rc_scratch,\n    \
                 int rc_thread, int rc_threads, void (*rc_barrier)(void *), void *rc_team)"
            ),
        ),
        (
            "The size of that scratch, which may lie at any address.",
            format!("long long {name}_scratch_bytes(void)"),
        ),
    ]
}

/// Their definitions, which may stand before any system header.
pub(super) fn entries(onf: &Onf, name: &str, interface: &Interface) -> String {
    let Interface { parameters, arrays, integers, checks } = interface;
    let [open, call, close, team, size] = declarations(name, parameters).map(|(_, it)| it);
    let lists = format!("(void *const[]){{{arrays}0}}, (const rc_int[]){{{integers}0}}");
    format!(
        "\nstruct {name}_context;\n\
         static int rc_open_context(void **made, int threads);\n\
         static int rc_call_in(void *context, void *const *arrays, const rc_int *integers);\n\
         static void rc_close_context(void *context);\n\
         static int rc_share(void *const *arrays, const rc_int *integers, void *room,\n                    \
         int thread, int threads, void (*barrier)(void *), void *team);\n\n\
         {open} {{\n  \
         if (!rc_context) return -2;\n  \
         void *rc_made = 0;\n  \
         const int rc_status = rc_processor_fits() ? rc_open_context(&rc_made, rc_threads) : -3;\n  \
         *rc_context = (struct {name}_context *)rc_made;\n  \
         return rc_status;\n}}\n\n\
         {call} {{\n{checks}  return rc_call_in(rc_context, {lists});\n}}\n\n\
         {close} {{ rc_close_context(rc_context); }}\n\n\
         {team} {{\n{checks}  \
         if (!rc_processor_fits()) return -3;\n  \
         return rc_share({lists},\n                  \
         rc_scratch, rc_thread, rc_threads, rc_barrier, rc_team);\n}}\n\n\
         {size} {{ return {}; }}\n",
        room_bytes(onf)
    )
}

/// What they call, which follows `run.h`.
pub(super) fn runtime(onf: &Onf) -> String {
    let workers = workers(onf);
    format!(
        "\nenum {{ rc_most_threads = {}, rc_jumps = {}, rc_scratch_align = {SCRATCH_ALIGN} }};\n\
         static const int rc_workers[] = {{{workers}0}};\n\
         static const size_t rc_room_bytes = {};\n{}",
        onf.workers().max(1),
        u8::from(onf.status.is_some()),
        room_bytes(onf),
        include_str!("repeated.h"),
    )
}

/// The scratch, and before it the room to align it and for the word that `rc_share` keeps there.
fn room_bytes(onf: &Onf) -> i64 {
    match onf.scratch().total {
        0 => 0,
        bytes => bytes.saturating_add(SCRATCH_ALIGN + size_of::<i64>() as i64),
    }
}
