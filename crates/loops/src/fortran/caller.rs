//! The Fortran through which `original/driver.c` calls the procedure.

use std::fmt::Write;

use super::Dummy;
use super::tree::Node;
use crate::Language;
use crate::form::{Kind, Nest, Type};
use crate::original::{Caller, integers, slots};
use crate::source::Source;

pub fn caller(
    source: &Source,
    unit: Node,
    dummies: &[Dummy],
    nest: &Nest,
) -> Result<Caller, String> {
    if unit.host().is_some_and(|host| host.kind() != "module") {
        return Err(
            "it is contained in the main program, from where nothing else can call it".into()
        );
    }
    let (slots, sizes, mut shaped) = (slots(nest), integers(nest), Vec::new());
    if slots.iter().any(|id| nest[*id].ty == Type::I16) {
        return Err("it writes an integer of 16 bits, which the kernel keeps in 32".into());
    }
    let (mut declared, mut interface, mut bound, mut extents) =
        (String::new(), String::new(), String::new(), sizes.len());
    let (mut arguments, mut result) = (Vec::new(), None);
    for (at, Dummy { id, spelled, has_assumed_shape, is_value, .. }) in dummies.iter().enumerate() {
        let (name, rank) = (format!("rhocast_{at}"), nest[*id].extents.len());
        let open =
            if rank == 0 { String::new() } else { format!("({})", vec![":"; rank].join(",")) };
        let numbers = format!(", rhocast_sizes({}:{}:-1)", extents + rank, extents + 1);
        match slots.iter().position(|it| it == id) {
            Some(slot) => {
                let _ = writeln!(
                    declared,
                    "{spelled}, pointer{} :: {name}{open}",
                    if rank > 0 { ", contiguous" } else { "" }
                );
                let _ = writeln!(
                    bound,
                    "call c_f_pointer(rhocast_arrays({}), {name}{})",
                    slot + 1,
                    if rank > 0 { &numbers } else { "" }
                );
                shaped.extend((rank > 0).then_some(*id));
                extents += rank;
            }
            None => {
                let test = if spelled.starts_with("logical") { " /= 0" } else { "" };
                let _ = writeln!(declared, "{spelled} :: {name}");
                let _ = writeln!(
                    bound,
                    "{name} = rhocast_sizes({}){test}",
                    1 + sizes.iter().position(|it| it == id).unwrap_or_default()
                );
            }
        }
        if nest[*id].kind == Kind::Result {
            if rank > 0 && unit.host().is_none() {
                return Err("it gives an array, and is in no module that would say how".into());
            }
            let _ = writeln!(interface, "{spelled} :: {}", unit.name());
            result = Some(name);
            continue;
        }
        let shape = if *has_assumed_shape || rank == 0 { &open } else { "(*)" };
        let _ = writeln!(
            interface,
            "{spelled}{} :: {name}{shape}",
            if *is_value { ", value" } else { "" }
        );
        arguments.push(name);
    }
    let (name, kind, arguments) = (unit.name(), unit.kind(), arguments.join(", &\n"));
    let binding = unit.head().part("language_binding").map_or("", Node::text);
    let known = match unit.host() {
        Some(module) => format!("use {}, only: {name}", module.name()),
        None => format!(
            "interface\n{kind} {name}({arguments}) {binding}\n{interface}end {kind}\nend interface"
        ),
    };
    let call = result.map_or("call ".into(), |result| result + " = ");
    let own = format!(
        "subroutine rhocast_original(rhocast_step, rhocast_arrays, rhocast_sizes) bind(c)\n\
         use iso_c_binding, only: c_f_pointer, c_int, c_long_long, c_ptr\n{known}\n\
         integer(c_int), value :: rhocast_step\ntype(c_ptr) :: rhocast_arrays(*)\ninteger(c_long_long) :: rhocast_sizes(*)\n\
         {declared}if (rhocast_step /= 1) return\n{bound}{call}{name}({arguments})\nend subroutine\n"
    );
    let has_openmp =
        source.files.iter().any(|file| file.text.to_ascii_lowercase().contains("$omp"));
    Ok(Caller {
        units: units(source, unit).into_iter().chain([("f90", own)]).collect(),
        shaped,
        has_openmp,
    })
}

/// The files, with those of modules before their users. The main program is left out, and so is what
/// would hide the procedure in its module.
fn units(source: &Source, unit: Node) -> Vec<(&'static str, String)> {
    let root = unit.host().unwrap_or(unit).parent();
    let programs = root.parts().into_iter().filter(|it| it.kind() == "program");
    let hiding = unit
        .host()
        .map(Node::parts)
        .unwrap_or_default()
        .into_iter()
        .filter(|it| it.kind() == "private_statement");
    let dropped: Vec<Node> = programs.chain(hiding).collect();
    let mut order: Vec<usize> = root
        .parts()
        .iter()
        .map(|it| source.lines[it.row().min(source.lines.len() - 1)].file)
        .collect();
    order.retain(|file| Language::of(&source.files[*file].path).is_some());
    order.dedup();
    let text = |file: usize| {
        let mut lines: Vec<&str> = source.files[file].text.lines().collect();
        for node in dropped.iter().filter(|it| source.lines[it.row()].file == file) {
            let next = source.lines[node.last_row() + 1..].iter().find(|line| line.file == file);
            let numbers =
                source.lines[node.row()].number..next.map_or(usize::MAX, |line| line.number);
            let own = (1..)
                .zip(&mut lines)
                .filter(|(number, line)| numbers.contains(number) && !line.starts_with('#'));
            own.for_each(|(_, line)| *line = "");
        }
        (Language::Fortran.extension(&source.files[file].path), lines.join("\n") + "\n")
    };
    order.into_iter().map(text).collect()
}
