//! A file that needs nothing of rhocast: the kernels, entry points, and perhaps a main program.
//!
//! A compiler of device code alone, such as NVRTC or OpenCL's, sees only the kernels in it.

use rhocast_algebra::program::Check;
use rhocast_onf::Onf;
use rhocast_onf::grid::{Grid, Space, Step, VECTOR_BYTES};

use super::{Dialect, Refusal, device_code, offload};
use crate::c::checker;
use crate::family::{self, Interface, Names, comment, identifier};

/// What a file holds besides its kernels.
#[derive(Clone, Copy, Debug)]
pub struct Export<'a> {
    /// Its language.
    pub dialect: Dialect,
    /// The first words of its first comment.
    pub heading: &'a str,
    /// The device, as its vendor's compiler names it: `sm_90` or `gfx908`.
    pub architecture: Option<&'a str>,
    /// The threads of a warp, which are OpenACC's vector.
    pub lanes: i64,
    /// The kernel's checks, so that a main program can say which has failed.
    pub checks: &'a [Check],
    /// Plain loops for the same DNF, for a main program that checks and times the kernel.
    pub reference: Option<&'a Onf>,
}

/// The file. Its entry point is `rhocast_NAME`, as that of C, and takes arrays of the host.
pub fn standalone(grid: &Grid, export: Export<'_>) -> Result<String, Refusal> {
    let (dialect, (name, interface)) = (export.dialect, interface(grid));
    let prefix = format!("{name}_launch");

    let mut text = comment(&usage(grid, &export, &name, &interface.parameters));
    text += &kernels(grid, dialect, &device_code(grid, dialect, &prefix)?);
    text += &format!("\n{}\n", host_only(dialect));
    let counters = grid.counters();
    for (number, launch) in grid.launches.iter().enumerate().filter(|_| dialect.is_offload()) {
        text += &offload::region(
            grid,
            launch,
            &format!("{prefix}{number}"),
            dialect,
            export.lanes,
            counters,
        );
    }
    text += &tables(grid, dialect, &prefix);
    text += &match dialect {
        Dialect::Cuda => include_str!("host/cuda.h").into(),
        Dialect::Hip => include_str!("host/cuda.h")
            .replace("DeviceProp ", "DeviceProp_t ")
            .replace("cuda", "hip"),
        Dialect::OpenCl => include_str!("host/opencl.h").to_string(),
        Dialect::OpenMp => [include_str!("host/openmp.h"), include_str!("host/offload.h")].concat(),
        Dialect::OpenAcc => {
            [include_str!("host/openacc.h"), include_str!("host/offload.h")].concat()
        }
    };
    text += &faults(export.checks);
    text += &start(grid);
    text += include_str!("host/call.h");
    text += &entries(grid, dialect, &name, &interface);
    if let Some(reference) = export.reference {
        let clock = if dialect.is_offload() { "the host's clock" } else { "its events" };
        text += &format!("\nstatic const char rc_clock[] = {clock:?};");
        text += &format!("\nstatic const double rc_tolerance = {:?};\n\n", tolerance(grid));
        text += &checker(reference);
        text += include_str!("host/main.h");
    }
    Ok(text + "#endif\n")
}

/// The declarations of that file's entry points, for C and C++.
pub fn header(grid: &Grid, dialect: Dialect, heading: &str) -> String {
    let (name, Interface { parameters, .. }) = interface(grid);
    let on_host = (
        "Copies the host's arrays to the device, and the results back. It returns 0, or -1 if memory\n\
         runs out, -2 for a bad argument, -3 if there is no device, and -4 if the device fails or a\n\
         subscript in the data is out of range.",
        format!("int {name}({parameters})"),
    );
    let stream = if dialect.is_offload() { "" } else { ", void *rc_stream" };
    let on_device = [
        (
            "The same on arrays of the device. They and the scratch are aligned as the source says.",
            format!("int {name}_device({parameters}, void *rc_scratch{stream})"),
        ),
        ("The size of that scratch.", format!("long long {name}_scratch_bytes(void)")),
    ];
    let on_device = on_device.into_iter().filter(|_| dialect != Dialect::OpenCl);
    family::header(&name, heading, [on_host].into_iter().chain(on_device))
}

/// The entry point's name, and its parameters.
fn interface(grid: &Grid) -> (String, Interface) {
    let arrays = grid.arguments().iter().map(|buffer| {
        (&*buffer.name, buffer.dtype, buffer.space == Space::Argument { written: true })
    });
    let interface = Interface::new(Names::wary(), arrays, &grid.integers, &grid.vars);
    (format!("rhocast_{}", identifier(&grid.name)), interface)
}

fn usage(grid: &Grid, export: &Export<'_>, name: &str, parameters: &str) -> String {
    let waits = if grid.status.is_some() { "waits for its tests" } else { "does not wait" };
    let more = match export.dialect {
        Dialect::OpenCl => format!(
            "It takes the first GPU or accelerator, and the host's CPU only if RHOCAST_ALLOW_HOST=1. This file\n\
             is also OpenCL C, for a host program of your own, which builds it with\n{}.",
            export.dialect.flags().join(" ")
        ),
        Dialect::OpenMp | Dialect::OpenAcc => format!(
            "int {name}_device({parameters}, void *scratch);\n\n\
             does the same on arrays of the default device. They and the scratch start at multiples of\n\
             {VECTOR_BYTES} bytes. The scratch has {name}_scratch_bytes() = {} bytes.\n\n\
             Each region checks that it is on the device. On the host it does nothing, and the call returns\n\
             -3, unless RHOCAST_ALLOW_HOST=1.",
            grid.scratch_bytes()
        ),
        _ => format!(
            "int {name}_device({parameters}, void *scratch, void *stream);\n\n\
             does the same on arrays of the current device, and {waits}. They and the scratch start at\n\
             multiples of {VECTOR_BYTES} bytes. The scratch has {name}_scratch_bytes() = {} bytes.",
            grid.scratch_bytes()
        ),
    };
    format!(
        "{}\n\nint {name}({parameters});\n\n\
         copies the host's arrays to the device, and the results back. Arrays are dense and row-major, and\n\
         none may overlap a result. It returns 0, or -1 if memory runs out, -2 for a bad argument, -3 if\n\
         there is no device, and -4 if the device fails or a subscript in the data is out of range.\n\n{more}\n\nCompile with\n\n  {}",
        export.heading.trim_end(),
        command(export),
    )
}

fn command(export: &Export<'_>) -> String {
    let flags = export.dialect.flags().join(" ");
    let architecture = |family: &str| {
        let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        export.architecture.filter(|name| name.starts_with(family) && is_plain(name))
    };
    let (compiler, file, for_main) = match export.dialect {
        Dialect::Cuda => {
            let architecture = architecture("sm_").unwrap_or("native");
            (
                format!("nvcc -O2 -arch={architecture} {flags}"),
                "FILE.cu",
                "-Xcompiler -ffp-contract=off -lpthread",
            )
        }
        Dialect::Hip => {
            let architecture = architecture("gfx").unwrap_or("native");
            (format!("hipcc -O2 --offload-arch={architecture} {flags}"), "FILE.hip", "-lpthread")
        }
        Dialect::OpenCl => ("cc -O2 -ffp-contract=off -pthread -x c".into(), "FILE.cl", "-ldl -lm"),
        Dialect::OpenMp | Dialect::OpenAcc => {
            let switch = if export.dialect == Dialect::OpenMp { "-fopenmp" } else { "-fopenacc" };
            let device = match architecture("gfx") {
                Some(chip) => format!("amdgcn-amdhsa -foffload-options=-march={chip}"),
                None => "nvptx-none".into(),
            };
            // Hardening for the host, which some distributions turn on, has no meaning on a device.
            let plain = "-fcf-protection=none -fno-stack-protector";
            (
                format!("gcc -O2 {switch} -foffload={device} {flags} {plain}"),
                "FILE.c",
                "-no-pie -lm",
            )
        }
    };
    match export.reference {
        Some(_) => format!("{compiler} {file} {for_main}"),
        None => format!("{compiler} -c {file}"),
    }
}

/// The directive that hides the host's code from the device's compiler.
fn host_only(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Cuda => "#if !defined(__CUDA_ARCH__) && !defined(__CUDACC_RTC__)",
        Dialect::Hip => "#ifndef __HIP_DEVICE_COMPILE__",
        Dialect::OpenCl => "#ifndef __OPENCL_VERSION__",
        Dialect::OpenMp => "#ifdef _OPENMP",
        Dialect::OpenAcc => "#ifdef _OPENACC",
    }
}

/// The host's headers, and the device's code. A compiler of C sees that of OpenCL as a string.
fn kernels(grid: &Grid, dialect: Dialect, code: &str) -> String {
    let (host, directives) = (host_only(dialect), dialect.directives(grid));
    let headers: &[&str] = match dialect {
        Dialect::Cuda => &["cuda_runtime.h"],
        Dialect::Hip => &["hip/hip_runtime.h"],
        Dialect::OpenCl => &["dlfcn.h", "pthread.h", "stdint.h", "stdio.h", "stdlib.h", "string.h"],
        Dialect::OpenMp => &["omp.h", "stdlib.h", "string.h", "time.h"],
        Dialect::OpenAcc => &["openacc.h", "stdlib.h", "string.h", "time.h"],
    };
    let headers: String = headers.iter().map(|header| format!("#include <{header}>\n")).collect();
    if dialect.is_offload() {
        let [open, close] = offload::brackets(dialect);
        return format!(
            "\n#ifndef _POSIX_C_SOURCE\n#define _POSIX_C_SOURCE 200809L\n#endif\n{directives}{headers}\n\
             /* Every launch takes every argument. */\n\
             #pragma GCC diagnostic ignored \"-Wunused-parameter\"\n\
             #pragma GCC diagnostic ignored \"-Wunused-variable\"\n\
             #pragma GCC diagnostic ignored \"-Wunused-but-set-variable\"\n\n{open}{code}{close}"
        );
    }
    if dialect != Dialect::OpenCl {
        return format!("\n{host}\n{headers}#endif\n\n{directives}\n{code}");
    }
    format!(
        "\n{host}\n#ifndef _POSIX_C_SOURCE\n#define _POSIX_C_SOURCE 200809L\n#endif\n{headers}\
         static const char rc_flags[] = {:?};\nstatic const char rc_directives[] = {directives:?};\n\
         #define RC_KERNELS(...) static const char rc_source[] = #__VA_ARGS__;\n\
         #else\n{directives}#define RC_KERNELS(...) __VA_ARGS__\n#endif\n\nRC_KERNELS(\n\n{code}\n)\n",
        dialect.flags().join(" ")
    )
}

/// All that the host's code knows of the kernel.
fn tables(grid: &Grid, dialect: Dialect, prefix: &str) -> String {
    let launches = grid.launches.iter().enumerate().map(|(number, launch)| {
        let kernel = match dialect {
            Dialect::OpenCl => format!("\"{prefix}{number}\""),
            Dialect::OpenMp | Dialect::OpenAcc => format!("{prefix}{number}_region"),
            _ => format!("(const void *){prefix}{number}"),
        };
        let shared = grid.shared_bytes(launch);
        format!("  {{{kernel}, {}, {}, {shared}}},\n", launch.blocks, launch.threads)
    });
    let memories = grid.arguments().iter().map(|buffer| {
        let written = buffer.space == Space::Argument { written: true };
        format!("{{{}, {}}}, ", buffer.bytes(), u8::from(written))
    });
    let kernel = match dialect.is_offload() {
        true => "void (*kernel)(void **, const long long *, int, int, size_t)",
        false => "const void *kernel",
    };
    format!(
        "enum {{ rc_no_memory = -1, rc_bad_argument = -2, rc_no_device = -3, rc_device_failed = -4 }};\n\
         enum {{ rc_pointers = {}, rc_integer_count = {}, rc_counters = {}, rc_alignment = {VECTOR_BYTES} }};\n\n\
         /* Each kernel takes the arrays, the scratch, the integers and the counters of the loops in rc_start. */\n\
         static const struct rc_launch {{ {kernel}; int blocks, threads, shared; }} rc_launches[] = {{\n\
         {}  {{0, 0, 0, 0}}\n}};\n\
         static const struct {{ size_t bytes; int result; }} rc_memories[] = {{{}{{{}, 0}}}};\n\
         static int rc_start(void **pointers, const long long *given, void *context);\n",
        grid.arguments().len() + 1,
        grid.integers.len(),
        grid.counters(),
        launches.collect::<String>(),
        memories.collect::<String>(),
        grid.scratch_bytes(),
    )
}

/// What each check says when it fails. Only plain characters stand for themselves.
fn faults(checks: &[Check]) -> String {
    let escaped = |byte: u8| match byte {
        b'"' | b'\\' | b'?' | ..b' ' | 127.. => format!("\\{byte:03o}"),
        plain => char::from(plain).into(),
    };
    let one = |check: &Check| {
        format!("\"{}\", ", String::from_iter(check.message().bytes().map(escaped)))
    };
    format!(
        "\n__attribute__((unused)) static const char *rc_fault, *const rc_checks[] = {{{}0}};\n",
        String::from_iter(checks.iter().map(one))
    )
}

/// The host's function that takes the steps.
fn start(grid: &Grid) -> String {
    const LOOK: &str = "(status = rc_look(pointers[rc_pointers - 1], words, context))";
    fn lines(grid: &Grid, steps: &[Step], depth: usize) -> String {
        let line = |text: String| format!("{}{text}\n", "  ".repeat(depth + 1));
        let step = |step: &Step| match step {
            Step::Launch(at) => line(format!(
                "if ((status = rc_queue_one({at}, pointers, integers, context))) return status;"
            )),
            Step::Repeat { counter, body, .. } => {
                let (it, count) = (
                    format!("integers[{}]", grid.integers.len() + depth),
                    grid.vars.extent(*counter),
                );
                line(format!("for ({it} = 0; {it} < {count}; {it}++) {{"))
                    + &lines(grid, body, depth + 1)
                    + &line("}".into())
            }
            Step::Exit => {
                line(format!("if ({LOOK}) return status;"))
                    + &line("if (!words[0] || words[1]) break;".into())
            }
        };
        steps.iter().map(step).collect()
    }
    let (words, end) = match grid.status {
        Some(_) => (
            ", words[2]",
            format!(
                "{LOOK} ? status : words[1] ? (rc_fault = rc_checks[words[1] - 1], rc_device_failed) : 0"
            ),
        ),
        None => ("", "status".into()),
    };
    format!(
        "\n/* Starts every launch. The last of the pointers is the scratch. */\n\
         static int rc_start(void **pointers, const long long *given, void *context) {{\n  \
         long long integers[rc_integer_count + rc_counters + 1] = {{0}}{words};\n  int status = 0;\n  \
         for (int i = 0; i != rc_integer_count; i++) integers[i] = given[i];\n  \
         (void)pointers, (void)integers, (void)context;\n{}  return {end};\n}}\n\n",
        lines(grid, &grid.steps, 0)
    )
}

fn entries(grid: &Grid, dialect: Dialect, name: &str, interface: &Interface) -> String {
    let Interface { parameters, arrays, integers, checks } = interface;
    let body = |last: &str, call: &str| {
        format!(
            "{{\n{checks}  void *rc_given[] = {{{arrays}{last}}};\n  \
             long long rc_values[] = {{{integers}0}};\n  return {call};\n}}\n"
        )
    };
    let on_host = body("0", "rc_call(rc_given, rc_values, 1, 0)");
    if dialect == Dialect::OpenCl {
        return format!("\nint {name}({parameters}) {on_host}");
    }
    if dialect.is_offload() {
        return format!(
            "\nint {name}({parameters}) {on_host}\nint {name}_device({parameters}, void *rc_scratch) {}\n\
             long long {name}_scratch_bytes(void) {{ return {}; }}\n",
            body("rc_scratch", "rc_start(rc_given, rc_values, 0)"),
            grid.scratch_bytes()
        );
    }
    format!(
        "\nextern \"C\" int {name}({parameters}) {on_host}\n\
         extern \"C\" int {name}_device({parameters}, void *rc_scratch, void *rc_stream) {}\n\
         extern \"C\" long long {name}_scratch_bytes(void) {{ return {}; }}\n",
        body("rc_scratch", "rc_start(rc_given, rc_values, rc_stream)"),
        grid.scratch_bytes()
    )
}

/// The fraction of an array's greatest element by which the kernel may differ from plain loops.
fn tolerance(grid: &Grid) -> f64 {
    let is_relaxed =
        grid.factors.is_some() || grid.launches.iter().any(|launch| launch.approximate);
    if is_relaxed { family::tolerance(grid.buffers.iter().map(|buffer| buffer.dtype)) } else { 0.0 }
}
