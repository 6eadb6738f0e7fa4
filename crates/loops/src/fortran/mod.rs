//! Reads a subroutine or a function of Fortran, which tree-sitter parses.

mod array;
mod call;
mod caller;
mod declare;
mod expression;
mod intrinsic;
mod lines;
mod names;
mod statement;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Refusal, Result};
use crate::form::{Expr, Id, Kind, Stmt, Type, written_by};
use crate::read::{Builder, Reader, Value};
use crate::source::Source;
use crate::{Candidate, Read, choose};
use array::Array;
pub use lines::{is_fixed_form, lines};
use names::{Scope, Symbol};
use tree::Node;

/// The flags with which a statement can leave a loop around it, or one step of that.
#[derive(Clone)]
struct Exit {
    name: Option<String>,
    /// The label of its last statement, if that does nothing.
    label: Option<String>,
    whole_loop: Id,
    step: Id,
}

struct Procedure<'a> {
    root: Node<'a>,
    out: Builder,
    scopes: Vec<Scope<'a>>,
    /// The position of the innermost.
    scope: usize,
    /// The declarations of the modules' constants, which come before all else.
    prologue: Vec<Stmt>,
    exits: Vec<Exit>,
    /// The flag of `return`.
    whole: Option<Id>,
    /// How deep calls and the definitions of constants are nested.
    calls: usize,
    /// The conditions of the `where`s around the statement at hand.
    masks: Vec<Array>,
    /// The extents of the arrays whose memory is known to be dense, from the first subscript on.
    dense: BTreeMap<Id, Vec<Option<Expr>>>,
    /// The names in the interface blocks of all scopes so far. They are no intrinsics'.
    interfaces: BTreeSet<String>,
}

pub fn read(source: &Source, wanted: Option<&str>) -> Result<Read> {
    let text = source.text()?;
    let tree = tree::parse(&text);
    let root = Node::root(&tree, &text);
    let units = root.parts().into_iter().filter(|it| matches!(it.kind(), "module" | "program"));
    let all = units.flat_map(Node::procedures).chain(root.procedures());
    let all: Vec<Node> = all.filter(|it| source.lines[it.row()].file == 0).collect();
    let at = choose(&candidates(&all), wanted, str::eq_ignore_ascii_case)
        .map_err(|refusal| root.check().err().unwrap_or(refusal))?;
    // A procedure that does not parse may be the one that was meant, or be called by it.
    root.parts().into_iter().filter(|it| it.kind() == "ERROR").try_for_each(Node::check)?;
    let (unit, mut procedure) = (all[at], Procedure::new(root));
    let dummies = procedure.whole(unit)?;
    procedure.out.nest.defaults.splice(..0, procedure.sizes_in_calls(unit, &dummies));
    let caller = caller::caller(source, unit, &dummies, &procedure.out.nest);
    let unrestricted = dummies.iter().filter(|it| it.is_target).map(|it| it.id).collect();
    Ok(Read {
        name: unit.name().into(),
        row: unit.row(),
        nest: procedure.out.finish(procedure.prologue),
        unrestricted,
        caller,
    })
}

fn candidates(all: &[Node]) -> Vec<Candidate> {
    let survey = |unit: &Node| {
        let (mut has_loops, mut names) = (false, Vec::new());
        unit.visit(&mut |node| {
            has_loops |= matches!(node.kind(), "do_loop" | "extent_specifier" | "sized_declarator")
                || node.keyword() == "dimension";
            names.extend(
                matches!(node.kind(), "subroutine_call" | "call_expression")
                    .then(|| node.head().word()),
            );
        });
        (has_loops, names)
    };
    let surveys: Vec<(bool, Vec<String>)> = all.iter().map(survey).collect();
    let candidate = |(unit, (has_loops, _)): (&Node, &(bool, _))| {
        let name = unit.name().to_ascii_lowercase();
        let is_part = all.iter().zip(&surveys).any(|(other, (has_loops, names))| {
            other != unit && *has_loops && names.contains(&name)
        });
        Candidate {
            name: unit.name().into(),
            row: unit.row(),
            has_loops: *has_loops && !is_part,
            is_marked: false,
        }
    };
    all.iter().zip(&surveys).map(candidate).collect()
}

/// An argument of the procedure that becomes the kernel, or its result.
struct Dummy {
    id: Id,
    /// Its type as Fortran spells it.
    spelled: String,
    has_assumed_shape: bool,
    is_value: bool,
    is_target: bool,
}

impl Reader for Procedure<'_> {
    fn out(&mut self) -> &mut Builder {
        &mut self.out
    }
}

impl<'a> Procedure<'a> {
    fn new(root: Node<'a>) -> Procedure<'a> {
        let (out, scopes, prologue, exits, masks, dense, interfaces) = Default::default();
        Procedure {
            root,
            out,
            scopes,
            scope: 0,
            prologue,
            exits,
            whole: None,
            calls: 0,
            masks,
            dense,
            interfaces,
        }
    }

    /// Reads the procedure that becomes the kernel. Its scalars are locals, which are set at its start and
    /// stored at its end. An integer that is never assigned is a size.
    fn whole(&mut self, unit: Node<'a>) -> Result<Vec<Dummy>> {
        self.out.row = unit.row();
        self.scope = self.open(unit)?;
        let (mut dummies, mut scalars, mut arrays) = (Vec::new(), Vec::new(), Vec::new());
        let result = names::result_name(unit);
        for name in names::parameters(unit).into_iter().chain(result) {
            let is_result = Some(name) == result;
            let entity = self.entity(name, !is_result)?;
            let (ty, spelled) = self.type_of(name, &entity)?;
            if entity.shape.is_some() && ty == Type::I16 {
                return Err(self
                    .out
                    .refuse(format!("`{name}` has integers of 16 bits, which no kernel takes")));
            }
            let id =
                self.out.variable(name, ty, if is_result { Kind::Result } else { Kind::Argument });
            let has_assumed_shape = entity.has_assumed_shape();
            dummies.push(Dummy {
                id,
                spelled,
                has_assumed_shape,
                is_value: entity.has("value"),
                is_target: entity.has("target"),
            });
            match entity.shape {
                Some(_) => arrays.push((name, id, entity)),
                None => {
                    let local = self.out.local(name, ty);
                    self.define(
                        name,
                        Symbol::Variable(Array::scalar(Value::new(Expr::scalar(local), ty)).into()),
                    );
                    scalars.push((local, id, is_result || !entity.has("value")));
                }
            }
        }
        let body = self.block(|this| {
            // An array's extents may be those of another, so each is declared when it is first named.
            arrays.iter().for_each(|(name, id, _)| this.define(name, Symbol::Undeclared(*id)));
            arrays.iter().try_for_each(|(name, ..)| this.variable(name).map(drop))?;
            this.body(unit)
        })?;
        let written = written_by(&body);
        for (local, id, is_stored) in &scalars {
            let variable = &mut self.out.nest.variables[id.0];
            if variable.ty.is_integer()
                && variable.kind == Kind::Argument
                && !(*is_stored && written.contains(local))
            {
                variable.kind = Kind::Size;
            }
            match variable.kind {
                Kind::Result => {}
                kind => self.out.set(
                    *local,
                    if kind == Kind::Size { Expr::Size(*id) } else { Expr::scalar(*id) },
                )?,
            }
        }
        self.out.extend(body);
        for (local, id, _) in scalars
            .into_iter()
            .filter(|(local, _, is_stored)| *is_stored && written.contains(local))
        {
            self.out.set(id, Expr::scalar(local))?;
        }
        match dummies.iter().find(|it| {
            self.out.nest[it.id].kind == Kind::Result
                && !written.contains(&it.id)
                && !self.out.nest[it.id].extents.is_empty()
        }) {
            Some(_) => Err(Refusal::new(unit.row(), "this function never sets its result")),
            None => Ok(dummies),
        }
    }
}
