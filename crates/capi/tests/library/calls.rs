//! Arguments and errors, by `calls.c` and `sections.f90`.

use std::ffi::CStr;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::installed::{build, command, folder, has, output};

#[track_caller]
fn check(name: &str) {
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| build("cc -std=c11 -pedantic", "calls.c", "calls"));
    if has(&["cc", "pkg-config"]) {
        assert_eq!(output(command(&*PROGRAM).arg(name)), "");
    }
}

#[test]
fn bad_input_gets_a_code_and_a_message_and_changes_no_array() {
    check("errors");
}

#[test]
fn each_thread_has_its_own_message() {
    check("messages");
}

#[test]
fn any_strides_work_and_only_a_true_overlap_is_refused() {
    check("layouts");
}

#[test]
fn a_kernel_is_a_name_a_file_text_or_an_einsum_at_any_sizes() {
    check("kernels");
}

#[test]
fn a_prediction_has_time_memory_and_power() {
    check("predictions");
}

#[test]
fn the_header_is_cpp_too() {
    if has(&["c++", "pkg-config"]) {
        let program = build("c++ -std=c++11 -pedantic -Wconversion -Wcast-qual", "dot.cpp", "dot");
        assert_eq!(output(&mut command(program)), "32\n");
    }
}

#[test]
fn fortran_passes_sections_of_every_type_and_stops_on_an_error_without_stat() {
    if has(&["gfortran", "pkg-config"]) {
        let compiler = "gfortran -std=f2018 -O2 -fopenmp -fcheck=bounds -ffpe-trap=invalid,zero,overflow \
                        -Wno-compare-reals $(pkg-config --variable=fortran_source rhocast)";
        let ran = command(build(compiler, "sections.f90", "sections")).output().unwrap();
        let said = String::from_utf8(ran.stderr).unwrap();
        let is_last = said.starts_with("ERROR STOP rhocast: there is no kernel `matmull`");
        assert!(ran.status.code() == Some(1) && is_last, "{said}");
    }
}

#[test]
fn the_manuals_programs_build_with_its_commands() {
    if !has(&["cc", "gfortran", "pkg-config"]) {
        return;
    }
    let (page, here) = (include_str!("../../../../docs/library.md"), tempfile::tempdir().unwrap());
    for (name, compiler) in [("axpy.c", "cc "), ("axpy.f90", "gfortran ")] {
        let block = page.split_once(&format!(" file={name}\n")).unwrap().1;
        fs::write(here.path().join(name), block.split_once("```").unwrap().0).unwrap();
        let line = page.lines().find(|line| line.starts_with(compiler)).unwrap();
        let mut shell = command("sh");
        shell.args(["-c", &format!("{line} && ./a.out")]).current_dir(here.path());
        let said = output(shell.env("LD_LIBRARY_PATH", folder().join("prefix/lib")));
        assert!(said.starts_with("12 24 36 in "), "{said}");
    }
}

#[test]
#[allow(unsafe_code, reason = "the message is read as C reads it")]
fn a_panic_becomes_an_internal_error() {
    assert_eq!(rhocast_capi::guard(|| panic!("lost \0{}", "count".len())), 6);
    // SAFETY: the message ends with a zero, and this thread has no other error meanwhile.
    let message = unsafe { CStr::from_ptr(rhocast_capi::rhocast_message()) }.to_str().unwrap();
    assert!(message.starts_with(&format!("a bug in rhocast at {}:", file!())), "{message}");
    assert!(message.ends_with(": lost  5"), "{message}");
    assert_eq!(rhocast_capi::guard(|| Ok(())), 0);
}
