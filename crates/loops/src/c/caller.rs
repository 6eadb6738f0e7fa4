//! The C through which `original/driver.c` calls the function.

use std::fmt::Write;

use super::Function;
use crate::form::{Id, Kind, Type};
use crate::original::{Caller, integers, slots};
use crate::source::Source;

/// A parameter, or a variable of the file that the function uses.
pub struct Passed {
    pub id: Id,
    pub is_array: bool,
    pub is_restrict: bool,
    pub is_global: bool,
    /// The pointers on the way to an element.
    pub pointers: usize,
}

fn spelled(ty: Type) -> &'static str {
    match ty {
        Type::F32 => "float",
        Type::F64 => "double",
        Type::C64 => "float _Complex",
        Type::C128 => "double _Complex",
        Type::Bool | Type::I8 | Type::U8 => "char",
        Type::I64 | Type::U64 => "long long",
        Type::I16 | Type::U16 | Type::I32 | Type::U32 => "int",
    }
}

/// The caller follows the file's own text, since the function may be static. It includes no header, and
/// all its names start with `rhocast_`, so that the file's macros leave it alone.
pub fn caller(source: &Source, name: &str, function: &Function) -> Caller {
    let nest = &function.out.nest;
    let (slots, sizes, mut shaped) = (slots(nest), integers(nest), Vec::new());
    let (mut enter, mut leave, mut arguments, mut extents) =
        (String::new(), String::new(), Vec::new(), sizes.len());
    let slot = |id: Id| {
        format!("rhocast_arrays[{}]", slots.iter().position(|it| *it == id).unwrap_or_default())
    };
    let element = |id: Id| format!("*({} *){}", spelled(nest[id].ty), slot(id));
    for Passed { id, is_array, is_global, pointers, .. } in &function.passed {
        let (own, mut value) = (&nest[*id].name, if *is_array { slot(*id) } else { element(*id) });
        if let Some(at) = sizes.iter().position(|it| it == id) {
            value = format!("rhocast_sizes[{at}]");
        }
        if *pointers > 1 {
            // A table of pointers for each level, from the last but one outwards.
            let extent = |level: usize| format!("rhocast_sizes[{}]", extents + level);
            let mut step = nest[*id].ty.bytes() as usize;
            for level in (1..*pointers).rev() {
                let count = Vec::from_iter((0..level).map(extent)).join(" * ");
                value = format!("rhocast_table({value}, {count}, {} * {step})", extent(level));
                step = size_of::<usize>();
            }
            let _ = writeln!(enter, "rhocast_tables[{}] = {value};", shaped.len());
            (value, extents) = (format!("rhocast_tables[{}]", shaped.len()), extents + pointers);
            shaped.push(*id);
        }
        if !is_global {
            arguments.push(value);
        } else if *pointers > 0 || sizes.contains(id) {
            let _ = writeln!(enter, "{own} = {value};");
        } else {
            let _ =
                writeln!(enter, "__builtin_memcpy((void *)&{own}, {}, sizeof {own});", slot(*id));
            let _ = writeln!(leave, "__builtin_memcpy({}, &{own}, sizeof {own});", slot(*id));
        }
    }
    let result =
        slots.iter().find(|id| nest[**id].kind == Kind::Result).map(|id| element(*id) + " = ");
    let (text, tables) = (&source.files[0].text, shaped.len() + 1);
    let call = format!("{}{name}({});", result.unwrap_or_default(), arguments.join(", "));
    let unit = format!(
        "#define main rhocast_main\n#line 1\n{text}\n\n\
static void *rhocast_tables[{tables}];\n\
static void *rhocast_table(void *rhocast_rows, long long rhocast_count, long long rhocast_step) {{\n\
    char **rhocast_new = __builtin_malloc(rhocast_count * sizeof(char *) + 1);\n\
    while (rhocast_count-- > 0) rhocast_new[rhocast_count] = (char *)rhocast_rows + rhocast_count * rhocast_step;\n\
    return rhocast_new;\n\
}}\n\
void rhocast_original(int rhocast_step, void **rhocast_arrays, const long long *rhocast_sizes) {{\n\
    if (rhocast_step == 0) {{\n{enter}}}\n\
    if (rhocast_step == 1) {call}\n\
    if (rhocast_step == 2) {{\n{leave}}}\n\
}}\n"
    );
    let has_openmp = source
        .files
        .iter()
        .any(|file| file.text.lines().any(|line| line.contains("pragma") && line.contains("omp ")));
    Caller { units: vec![("c", unit)], shaped, has_openmp }
}
