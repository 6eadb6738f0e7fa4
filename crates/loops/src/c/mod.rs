//! Reads a function of C, which `lang-c` parses.

mod call;
mod caller;
mod declare;
mod expression;
mod pointer;
mod statement;
mod text;
mod types;
mod unit;

use std::collections::{BTreeMap, BTreeSet};

use lang_c::ast::FunctionDefinition;
use lang_c::span::Span;

use crate::error::Result;
use crate::form::{Expr, Id, Kind, Stmt};
use crate::read::{Builder, Reader, Value};
use crate::source::Source;
use crate::{Read, choose};
use caller::Passed;
use pointer::{LoopStart, Pointer, PointerVariable};
use types::CType;
use unit::Unit;

/// What a name stands for.
#[derive(Clone)]
enum Symbol<'a> {
    Type(CType<'a>),
    Constant(Value),
    Scalar(Id),
    Array(Pointer),
    /// A position in [`Function::pointers`].
    Pointer(usize),
}

/// The flags with which the statement at hand can leave what is around it.
#[derive(Clone, Copy, Default)]
struct Exits {
    function: Option<Id>,
    result: Option<Id>,
    whole_loop: Option<Id>,
    step: Option<Id>,
}

struct Function<'a> {
    unit: &'a Unit<'a>,
    out: Builder,
    /// The blocks around the statement at hand, in the function that has it.
    scopes: Vec<BTreeMap<&'a str, Symbol<'a>>>,
    /// The names of the file that have been used.
    globals: BTreeMap<&'a str, Symbol<'a>>,
    /// Their declarations, which come before all else.
    prologue: Vec<Stmt>,
    pointers: Vec<PointerVariable>,
    /// The first subscript of each of those that has a value.
    starts: BTreeSet<Expr>,
    /// Each array's extents, where they are declared.
    extents: BTreeMap<Id, Vec<Option<Expr>>>,
    exits: Exits,
    /// The loops around the statement at hand, from the outermost.
    loops: Vec<LoopStart>,
    /// How often a pointer has been compared with null.
    null_tests: usize,
    calls: usize,
    /// The parameters, and then the variables of the file that stand for some.
    passed: Vec<Passed>,
}

pub fn read(source: &mut Source, wanted: Option<&str>) -> Result<Read> {
    let (tree, lines) = unit::parse(source)?;
    let unit = Unit::new(&tree, lines);
    let candidates = unit.candidates();
    let at = choose(&candidates, wanted, |a, b| a == b)?;
    let (name, row) = (candidates[at].name.clone(), candidates[at].row);
    let mut function = Function::new(&unit);
    function.out.row = row;
    function.whole(unit.functions[at].1)?;
    function.out.nest.defaults.splice(..0, function.sizes_in_calls(&name));
    let caller = caller::caller(source, &name, &function);
    let unrestricted = function.unrestricted();
    Ok(Read {
        name,
        row,
        nest: function.out.finish(function.prologue),
        unrestricted,
        caller: Ok(caller),
    })
}

impl Reader for Function<'_> {
    fn out(&mut self) -> &mut Builder {
        &mut self.out
    }
}

impl<'a> Function<'a> {
    fn new(unit: &'a Unit<'a>) -> Function<'a> {
        let (out, globals, prologue, pointers, starts, extents, exits, passed) = Default::default();
        Function {
            unit,
            out,
            scopes: vec![BTreeMap::new()],
            globals,
            prologue,
            pointers,
            starts,
            extents,
            exits,
            loops: Vec::new(),
            null_tests: 0,
            calls: 0,
            passed,
        }
    }

    fn at(&mut self, span: Span) {
        self.out.row = self.unit.row(span);
    }

    fn define(&mut self, name: &'a str, symbol: Symbol<'a>) {
        self.scopes.last_mut().map(|scope| scope.insert(name, symbol));
    }

    fn scoped<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scopes.push(BTreeMap::new());
        read(self).inspect(|_| drop(self.scopes.pop()))
    }

    /// The function that becomes the kernel.
    fn whole(&mut self, definition: &'a FunctionDefinition) -> Result<()> {
        let (parameters, returned) = self.signature(definition)?;
        for (name, ty, span) in parameters {
            self.at(span);
            let outside = self.outside(name, &ty, false)?;
            self.declare_with(name, ty, outside)?;
        }
        let Some(value) = self.body(definition, returned)? else { return Ok(()) };
        let is_taken = |name: &str| {
            self.out.nest.variables.iter().any(|it| it.kind != Kind::Local && it.name == name)
        };
        let name = if is_taken("result") { "returned" } else { "result" };
        let id = self.out.variable(name, value.ty, Kind::Result);
        self.out.set(id, value.expr)
    }

    /// The arrays that may overlap. One that is `restrict` may not, and neither may two of the file's own.
    fn unrestricted(&self) -> Vec<Id> {
        let open: Vec<&Passed> =
            self.passed.iter().filter(|it| it.is_array && !it.is_restrict).collect();
        let has_pointer = open.iter().any(|it| !it.is_global || it.pointers > 0);
        open.iter().filter(|_| has_pointer).map(|it| it.id).collect()
    }
}
