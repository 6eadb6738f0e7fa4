//! Statements: a `let`, or the definition of a result.

use super::read::{check_subscripts, is_formula, misread_inout};
use super::view::View;
use super::{Lowering, Named, Value};
use crate::dnf::{ArrayId, FoldAxis, Read, Role, Stage};
use crate::error::{Error, Result, Span};
use crate::expr::{Binary, Expr};
use crate::index::{Var, indices};
use crate::syntax::{Binder, Form, Kind, Name, Node, Statement};

impl<'a> Lowering<'a> {
    pub(super) fn statement(&mut self, statement: &'a Statement) -> Result<()> {
        self.target = &statement.target.text;
        self.folds.clear();
        let named = self.scoped(|this| match statement.form {
            Form::Let => this.define_let(statement),
            Form::Define | Form::Add => this.define_result(statement),
        });
        self.named.insert(self.target, named.map_err(|error| error.or_at(statement.target.span))?);
        Ok(())
    }

    /// Defines a `let`. One that only moves elements is substituted into its readers, unless its
    /// subscripts have grown large. One with dependent bounds becomes the box around them, with guards
    /// on the reads that need them.
    fn define_let(&mut self, statement: &Statement) -> Result<Named> {
        let name = self.target;
        if self.named.contains_key(name) || self.integer(name).is_some() {
            return Err(Error::new(format!("`{name}` is declared already"))
                .with_hint("a `let` needs a new name, and a result is defined without `let`"));
        }
        let (ranges, value) = match &statement.indices {
            Some(binders) => {
                (self.bind(binders, &statement.value)?, self.scalar(&statement.value)?)
            }
            None => {
                let view = self.value(&statement.value)?;
                (self.axes.ranges(&view.axes), view.element)
            }
        };
        let axes: Vec<Var> = ranges.iter().map(|range| range.var).collect();
        let id = self.temporary(name.to_owned(), &axes)?;
        let formula = is_formula(&value).then(|| value.clone());
        self.store(Stage { out: id, axes, fold: None, value })?;
        let folds = self.stages.last().is_some_and(|stage| stage.fold.is_some());
        Ok(Named { id, ranges, formula: formula.filter(|_| !folds), defined: true })
    }

    fn define_result(&mut self, statement: &Statement) -> Result<Named> {
        let named = self.writable(statement.form)?;
        let (out, first_stage) = (named.id, self.stages.len());
        let View { axes, element: mut value } = match &statement.indices {
            Some(binders) => {
                let axes = self.left_side(&statement.target, binders, &named.ranges)?;
                View { axes, element: self.scalar(&statement.value)? }
            }
            None => self.whole_result(statement, out)?,
        };
        let subscripts = indices(&axes).iter().map(|i| i.simplify(&self.axes.vars)).collect();
        let own = Read { array: out, subscripts };
        if statement.form == Form::Add {
            value = Expr::binary(Binary::Add, Expr::Read(own.clone()), value);
        }
        self.store(Stage { out, axes, fold: None, value })?;
        let mut reads = self.stages[first_stage..].iter().flat_map(Stage::reads);
        if reads.any(|read| read.array == out && *read != own) {
            let span = stray_read(statement, &statement.value).unwrap_or(statement.value.span);
            return Err(misread_inout(self.target, span));
        }
        Ok(Named { defined: true, ..named })
    }

    fn writable(&self, form: Form) -> Result<Named> {
        let name = self.target;
        let Some(named) = self.named.get(name) else {
            return Err(Error::new(format!("`{name}` is not a result of this kernel"))
                .with_hint(format!("write `let {name}`, or declare it after `->`")));
        };
        let (message, hint) = match self.arrays[named.id.0 as usize].role {
            Role::Input => ("is an input, and cannot be written", "declare it `inout`"),
            _ if named.defined => ("is defined twice", "give the earlier value a name with `let`"),
            Role::Output if form == Form::Add => {
                ("has no value to add to", "write `=`, or make it an `inout` argument")
            }
            _ => return Ok(named.clone()),
        };
        Err(Error::new(format!("`{name}` {message}")).with_hint(hint))
    }

    /// Brings into scope the indices on the left of a declared array.
    fn left_side(
        &mut self,
        array: &Name,
        left: &[Binder],
        ranges: &[FoldAxis],
    ) -> Result<Vec<Var>> {
        check_subscripts(&array.text, ranges.len(), left.len(), array.span)?;
        let declare = |(binder, range): (&Binder, &FoldAxis)| match &binder.range {
            None => Ok(self.declare(&binder.name, range.start.clone(), range.stop.clone())?.var),
            Some(written) => {
                let span = binder.name.span.to(written.stop.span);
                Err(Error::at(span, "an index of a result ranges over its whole dimension")
                    .with_hint("give the other elements a value with `where`"))
            }
        };
        left.iter().zip(ranges).map(declare).collect()
    }

    fn whole_result(&mut self, statement: &Statement, out: ArrayId) -> Result<View> {
        let mut view = self.value(&statement.value)?;
        if statement.form == Form::Add && view.axes.is_empty() {
            view.axes = self.boxes[out.0 as usize].clone();
        }
        let (declared, found) = (&self.arrays[out.0 as usize].shape, self.axes.shape(&view.axes));
        if *declared == found {
            return Ok(view);
        }
        let name = self.target;
        let message = format!("`{name}` has the shape {declared:?}, but this has {found:?}");
        let hint = match found[..] {
            [] => format!("to define it element by element, write `{name}[i] = …`"),
            _ => "change the declaration, or use `reshape` or `transpose`".to_owned(),
        };
        Err(Error::at(statement.value.span, message).with_hint(hint))
    }

    fn scalar(&mut self, node: &Node) -> Result<Value> {
        let view = self.value(node)?;
        if view.axes.is_empty() {
            return Ok(view.element);
        }
        let shape = self.axes.shape(&view.axes);
        Err(Error::at(
            node.span,
            format!("an element must be a scalar, but this has shape {shape:?}"),
        )
        .with_hint("subscript every array, or leave out the indices on the left"))
    }
}

/// The first mention of the statement's array that is not spelled like its left side.
fn stray_read(statement: &Statement, node: &Node) -> Option<Span> {
    let left = statement.indices.iter().flatten().map(|binder| Some(binder.name.text.as_str()));
    match &node.kind {
        Kind::Name(name) if *name == statement.target.text => Some(node.span),
        Kind::Read(name, subscripts) if name.text == statement.target.text => {
            (!subscripts.iter().map(Node::as_name).eq(left)).then_some(node.span)
        }
        _ => node.operands().iter().find_map(|operand| stray_read(statement, operand)),
    }
}
