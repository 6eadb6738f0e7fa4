//! A C file that needs nothing of rhocast: the kernel, an entry point, and perhaps a main program.

use rhocast_algebra::{Var, Vars};
use rhocast_onf::{Buffer, Onf, Space};

use super::helpers::Helpers;
use super::{Isa, Levers, phases, repeated, workers};
use crate::family::{self, Interface, Names, comment, identifier, storage_type, wary_identifier};

/// The file, under a comment that holds `heading`. Its entry point is `rhocast_NAME`.
///
/// With a `reference`, which is another realization of the same DNF, it also has a main program that
/// compares the bits of the two and times the kernel.
pub fn standalone(onf: &Onf, isa: Isa, heading: &str, reference: Option<&Onf>) -> String {
    standalone_for("cc -march=native", onf, isa, heading, reference)
}

/// The same, where the command that compiles it starts with `compiler`.
pub fn standalone_for(
    compiler: &str,
    onf: &Onf,
    isa: Isa,
    heading: &str,
    reference: Option<&Onf>,
) -> String {
    let mut helpers = Helpers::new(onf.compute);
    let mut code = phases(onf, "rc", "static void rc_kernel", Levers::default(), &mut helpers);
    let (declaration, entry) = entry(onf);
    code += include_str!("processor.h");
    code += &entry;
    code += &repeated::entries(onf, &name(onf), &interface(onf, Names::default()));
    if let Some(reference) = reference {
        code += &reference_phases(reference, &mut helpers);
    }
    // System headers come last, so that their macros cannot meet the kernel's names.
    code += include_str!("run.h");
    code += &runner("rc_run", "rc_kernel", onf);
    code += &repeated::runtime(onf);
    if let Some(reference) = reference {
        code += &comparison(reference, &mut helpers);
        code += include_str!("main.h");
    }
    let usage = format!(
        "{}\n\n{declaration};\n\nArrays are dense and row-major, and none may overlap a result. It returns 0, or -1 if there is\n\
         no memory for its {} bytes of scratch, or -3 if the processor lacks the instructions or the\n\
         length of vectors that it was compiled for.{}\n\n\
         That starts its threads and allocates its scratch in each call. These do neither:\n\n{}\n\
         Compile with\n\n  \
         {compiler} -O2 -ffp-contract=off -fno-math-errno -fno-tree-vectorize -pthread {}",
        heading.trim_end(),
        onf.scratch().total,
        if onf.status.is_some() {
            " It returns -4 if a subscript\nin the data is out of range."
        } else {
            ""
        },
        repeated::declarations(&name(onf), &interface(onf, Names::default()).parameters)
            .map(|(_, declaration)| declaration + ";\n")
            .concat(),
        if reference.is_some() { "FILE.c -lm" } else { "-c FILE.c" },
    );
    let (helpers, optimized) = (helpers.into_text(false), include_str!("optimized.h"));
    format!("{}\n{}{optimized}\n{helpers}{code}", comment(&usage), isa.request(&helpers))
}

/// The declarations of that file's entry points, for C and C++.
pub fn header(onf: &Onf, heading: &str) -> String {
    let (name, parameters) = (name(onf), interface(onf, Names::wary()).parameters);
    let plain = (
        "Starts its threads and allocates its scratch in each call. It returns 0, or -1 if memory runs\n\
         out, -2 for a bad argument, -3 if the processor lacks the instructions or the length of\n\
         vectors, and -4 if a subscript in the data is out of range. So do the others.",
        format!("int {name}({parameters})"),
    );
    let context = ("Threads and scratch for one call at a time.", format!("struct {name}_context"));
    let all = [plain, context].into_iter().chain(repeated::declarations(&name, &parameters));
    family::header(&name, heading, all)
}

/// What the main program of a device's kernel needs of the host, in C that is also C++ and may
/// stand after any header: `rc_run_reference`, and all of `check.h`.
pub(crate) fn checker(reference: &Onf) -> String {
    let (mut reference, mut vars) = (reference.clone(), Vars::default());
    for info in (0..reference.vars.len() as u32).map(|var| &reference.vars[Var(var)]) {
        vars.add(wary_identifier(&info.name), info.min, info.max);
    }
    reference.vars = vars;
    reference.buffers.iter_mut().for_each(|buffer| buffer.name = wary_identifier(&buffer.name));
    let mut helpers = Helpers::new(reference.compute);
    let code = reference_phases(&reference, &mut helpers)
        + include_str!("run.h")
        + &comparison(&reference, &mut helpers);
    "#define restrict __restrict__\n".to_string() + &helpers.into_text(false) + &code
}

fn reference_phases(reference: &Onf, helpers: &mut Helpers) -> String {
    phases(reference, "rc_reference", "static void rc_reference", Levers::default(), helpers)
}

fn comparison(reference: &Onf, helpers: &mut Helpers) -> String {
    runner("rc_run_reference", "rc_reference", reference)
        + &tables(reference, helpers)
        + include_str!("check.h")
}

fn arguments(onf: &Onf) -> impl Iterator<Item = (&Buffer, bool)> {
    onf.buffers.iter().filter_map(|buffer| match buffer.space {
        Space::Argument { written } => Some((buffer, written)),
        _ => None,
    })
}

fn name(onf: &Onf) -> String {
    format!("rhocast_{}", identifier(&onf.name))
}

fn interface(onf: &Onf, names: Names) -> Interface {
    let arrays = arguments(onf).map(|(buffer, written)| (&*buffer.name, buffer.dtype, written));
    Interface::new(names, arrays, &onf.integers, &onf.vars)
}

/// The declaration of the entry point, and its definition.
fn entry(onf: &Onf) -> (String, String) {
    let Interface { parameters, arrays, integers, checks } = interface(onf, Names::default());
    let declaration = format!("int {}({parameters})", name(onf));
    let definition = format!(
        "\nstatic int rc_run(void *const *arrays, const rc_int *integers);\n\n{declaration} {{\n{checks}  \
         if (!rc_processor_fits()) return -3;\n  \
         return rc_run((void *const[]){{{arrays}0}}, (const rc_int[]){{{integers}0}});\n}}\n"
    );
    (declaration, definition)
}

fn runner(name: &str, phase: &str, onf: &Onf) -> String {
    let workers = workers(onf);
    format!(
        "\nstatic int {name}(void *const *arrays, const rc_int *integers) {{\n  \
         static const int workers[] = {{{workers}0}};\n  \
         return rc_phases({phase}, workers, {}, {}, arrays, integers);\n}}\n",
        onf.scratch().total,
        u8::from(onf.status.is_some())
    )
}

/// What the main program knows of the arguments. Each run-time integer gets its greatest value.
fn tables(onf: &Onf, helpers: &mut Helpers) -> String {
    let (mut accessors, mut rows) = (String::new(), String::new());
    for (at, (buffer, written)) in arguments(onf).enumerate() {
        let (kind, element) = (storage_type(buffer.dtype), buffer.dtype.bytes());
        let (get, set) = match element {
            2 => {
                let [load, store] = ["load", "store"]
                    .map(|what| helpers.name(&format!("{what}_{}_", buffer.dtype), 1));
                (format!("{load}(({kind} *)p + i)"), format!("{store}(({kind} *)p + i, x)"))
            }
            // Zeros and ones are subscripts that nearly every kernel accepts.
            _ if buffer.dtype.is_integer() => {
                (format!("(({kind} *)p)[i]"), format!("(({kind} *)p)[i] = x > 0"))
            }
            _ => (format!("(({kind} *)p)[i]"), format!("(({kind} *)p)[i] = ({kind})x")),
        };
        accessors +=
            &format!("RC_TARGET static double rc_get{at}(void *p, size_t i) {{ return {get}; }}\n");
        accessors += &format!(
            "RC_TARGET static void rc_set{at}(void *p, size_t i, double x) {{ {set}; }}\n"
        );
        rows += &format!(
            "  {{\"{}\", {}, {element}, {}, rc_get{at}, rc_set{at}}},\n",
            identifier(&buffer.name),
            buffer.len,
            u8::from(written),
        );
    }
    let integers: String =
        onf.integers.iter().map(|var| format!("{}, ", onf.vars[*var].max)).collect();
    format!(
        "\n{accessors}static const struct {{\n  const char *name;\n  size_t count, size;\n  int is_result;\n  double (*get)(void *, size_t);\n  \
         void (*set)(void *, size_t, double);\n}} rc_arrays[] = {{\n{rows}}};\nstatic const rc_int rc_integers[] = {{{integers}0}};\n"
    )
}
