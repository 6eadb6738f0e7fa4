//! The header that comes with emitted code.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::Value;

use crate::sandbox::{Ran, Sandbox};

/// Its names mean something else to C++.
const KERNEL: &str =
    "kernel k(class: f32[8], new: 0..=8) -> this: f32[] {\n  this = sum(i < new: class[i])\n}";

#[test]
fn a_source_gets_a_header_that_declares_what_it_defines() {
    let sandbox = Sandbox::new();
    sandbox.write("k.moa", KERNEL);
    let compiles = |line: &str| {
        let mut cc = Command::new("cc");
        cc.args(line.split(' ')).args(["-fsyntax-only", "-Wall", "-Werror"]);
        let ran = Ran::from(cc.current_dir(sandbox.path("")).output().unwrap());
        assert_eq!(ran.status, Some(0), "{line}\n{}", ran.stderr);
    };
    let files = [
        ("c", "k.c", 6),
        ("cuda", "k.cu", 3),
        ("hip", "k.hip", 3),
        ("opencl", "k.cl", 1),
        ("openmp", "k.c", 3),
    ];
    for (target, file, entries) in files {
        let json = sandbox.json(&format!("emit k.moa --target {target} -o {file}"));
        let header = String::from_utf8(sandbox.read("k.h")).unwrap();
        assert_eq!(
            (&json["header"], &json["header_file"]),
            (&header.clone().into(), &"k.h".into())
        );
        assert_eq!(sandbox.text(&format!("emit k.moa --target {target} --header")), header);
        assert!(header.contains("class: f32[8]") && header.contains("new: 0..=8"), "{header}");
        assert_eq!(header.lines().filter(|line| line.ends_with(");")).count(), entries, "{header}");
        match target {
            "cuda" | "hip" => {
                let source = json["source"].as_str().unwrap();
                let mut declared = header.lines().filter_map(|line| line.strip_suffix(");"));
                assert!(
                    declared.all(|it| source.contains(&format!("extern \"C\" {it}) {{"))),
                    "{header}"
                );
            }
            _ => compiles(&format!(
                "-fopenmp -D_POSIX_C_SOURCE=200809L -Wmissing-prototypes -include k.h -x c {file}"
            )),
        }
    }
    sandbox.text("emit k.moa -o k.c");
    compiles("-x c++ -include k.h k.h");
}

#[test]
fn only_a_source_in_a_language_of_the_c_family_gets_one() {
    let sandbox = Sandbox::new();
    for line in
        ["-o a.h", "-o b", "--target asm -o c.s", "--target triton -o d.py", "--header -o e.h"]
    {
        sandbox.text(&format!("emit dot {line}"));
    }
    assert_eq!(sandbox.listing(), ["a.h", "b", "c.s", "d.py", "e.h"]);
    assert_eq!(sandbox.read("a.h"), sandbox.read("b"));
    assert_eq!(
        sandbox.read("e.h"),
        sandbox.json("emit dot")["header"].as_str().unwrap().as_bytes()
    );
    assert_eq!(sandbox.json("emit dot --target triton")["header"], Value::Null);
    sandbox.fails("emit dot --target asm --header", 2, &["no C entry point"]);
}

#[test]
fn a_header_that_rhocast_did_not_write_stays() {
    let sandbox = Sandbox::new();
    sandbox.write("own.h", "int mine;");
    symlink("own.h", sandbox.path("link.h")).unwrap();
    symlink("same.c", sandbox.path("same.h")).unwrap();
    fs::create_dir(sandbox.path("folder.h")).unwrap();
    for name in ["own", "link", "same", "folder"] {
        let ran = sandbox.run(&format!("emit dot -o {name}.c --json"));
        assert!(ran.status == Some(0) && ran.stderr.contains(&format!("{name}.h")), "{ran:?}");
        let json: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!(json["header_file"], Value::Null);
        assert_eq!(sandbox.read(&format!("{name}.c")), json["source"].as_str().unwrap().as_bytes());
    }
    sandbox.fails("emit dot --header -o own.h", 2, &["own.h", "rhocast did not write it"]);
    assert_eq!(sandbox.read("own.h"), b"int mine;");
}
