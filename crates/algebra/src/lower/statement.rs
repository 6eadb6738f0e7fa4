//! Statements, and those that declare a name: `let` and `var`.

use std::collections::{HashMap, HashSet};

use super::read::is_formula;
use super::view::View;
use super::{Env, Lowering, Named, Value};
use crate::dnf::{FoldAxis, Read, Role, Stage};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::index::{Var, indices};
use crate::limits;
use crate::syntax::{
    Assignment, Form, Kind, Left, Name, Node, Program, Statement, too_many_statements,
};

/// The arrays that some statements may write: those on their left, and the arguments of their calls.
pub(super) fn assigned<'p>(
    body: &'p [Statement],
    helpers: &HashMap<&str, &Program>,
) -> Vec<&'p str> {
    let mut names = Vec::new();
    Statement::visit(body, &mut |statement| {
        if let Statement::Assign(Assignment {
            form: Form::Define | Form::Compound(_),
            target,
            ..
        }) = statement
        {
            names.push(target.text.as_str());
        }
        let Some(Node { kind: Kind::Call(callee, arguments), .. }) = statement.nodes().pop() else {
            return;
        };
        let Some(callee) = helpers.get(&*callee.text) else {
            return;
        };
        for (_, argument) in
            super::call::parameters(callee).iter().zip(arguments).filter(|(it, _)| it.is_inout())
        {
            names.extend(match &argument.kind {
                Kind::Read(array, _) => Some(array.text.as_str()),
                _ => argument.as_name(),
            });
        }
    });
    names
}

impl<'a> Env<'a> {
    pub fn of(program: &'a Program, frame: usize) -> Env<'a> {
        Env {
            program,
            named: HashMap::new(),
            integers: Vec::new(),
            sizes: HashMap::new(),
            frame,
            single: HashSet::new(),
        }
    }
}

impl<'a> Lowering<'a> {
    /// The statements of the kernel at hand, which must give each result a value.
    pub(super) fn kernel_body(&mut self) -> Result<()> {
        let program = self.env.program;
        let mut counts: HashMap<&str, usize> = HashMap::new();
        assigned(&program.statements, &self.helpers)
            .into_iter()
            .for_each(|name| *counts.entry(name).or_default() += 1);
        for statement in &program.statements {
            if let Statement::Assign(Assignment { target, .. }) = statement
                && counts.get(&*target.text) == Some(&1)
            {
                self.env.single.insert(&target.text);
            }
        }
        self.statements_of(&program.statements)?;
        let results = program.arrays.iter().filter(|array| array.role != Role::Input);
        match results.map(|array| &array.name).find(|name| !counts.contains_key(&*name.text)) {
            Some(name) => {
                Err(Error::at(name.span, format!("the result `{}` is never defined", name.text))
                    .with_hint(format!("add a statement `{}[…] = …`", name.text)))
            }
            None => Ok(()),
        }
    }

    /// Lowers some statements, and gives the names that they declare.
    pub(super) fn statements_of(&mut self, body: &'a [Statement]) -> Result<Vec<&'a str>> {
        let mut declared = Vec::new();
        for statement in body {
            let span = match statement {
                Statement::Assign(it) => it.target.span,
                Statement::For(it) => it.counter.name.span,
                Statement::Call(_, call) => call.span,
            };
            self.statements += 1;
            if self.statements > limits::STATEMENTS {
                return Err(too_many_statements(span)
                    .with_hint("each call counts with all its statements; repeat one with `for`"));
            }
            self.folds.clear();
            let new =
                self.scoped(|this| this.statement(statement)).map_err(|error| error.or_at(span))?;
            for (name, named) in new {
                self.env.named.insert(name, named);
                declared.push(name);
            }
        }
        Ok(declared)
    }

    fn statement(&mut self, statement: &'a Statement) -> Result<Vec<(&'a str, Named)>> {
        match statement {
            Statement::For(inner) => self.repeat(inner).map(|()| Vec::new()),
            Statement::Call(names, call) => {
                names.iter().try_for_each(|name| self.check_new(name))?;
                let results = self.call_for_results(names.len(), call)?;
                let named = |(name, view): (&'a Name, View)| {
                    self.target = &name.text;
                    Ok((self.target, self.define(self.axes.ranges(&view.axes), view.element)?))
                };
                names.iter().zip(results).map(named).collect()
            }
            Statement::Assign(assignment) => {
                self.target = &assignment.target.text;
                match assignment.form {
                    Form::Let | Form::Var(_) => {
                        Ok(vec![(self.target, self.declaration(assignment)?)])
                    }
                    Form::Define | Form::Compound(_) => {
                        self.assign(assignment).map(|()| Vec::new())
                    }
                }
            }
        }
    }

    fn check_new(&self, Name { text: name, span }: &Name) -> Result<()> {
        if self.env.named.contains_key(&**name) || self.integer(name).is_some() {
            return Err(Error::at(*span, format!("`{name}` is declared already"))
                .with_hint("a `let` needs a new name, and a result is defined without `let`"));
        }
        Ok(())
    }

    /// The value of a statement's right side. Only a call may stand there for the rest of an array.
    pub(super) fn right_side(&mut self, node: &Node, is_element: bool) -> Result<View> {
        let view = match &node.kind {
            Kind::Call(name, _)
                if self.is_kernel(&name.text) && self.scope.len() == self.env.frame =>
            {
                self.call_for_results(1, node)?.remove(0)
            }
            _ => self.value(node)?,
        };
        if view.axes.is_empty() || !is_element {
            return Ok(view);
        }
        let shape = self.axes.shape(&view.axes);
        Err(Error::at(
            node.span,
            format!("an element must be a scalar, but this has shape {shape:?}"),
        )
        .with_hint("subscript every array, or leave out the indices on the left"))
    }

    fn declaration(
        &mut self,
        Assignment { form, target, indices: left, value }: &Assignment,
    ) -> Result<Named> {
        self.check_new(target)?;
        let binders = || {
            left.iter()
                .flatten()
                .filter_map(|it| if let Left::Index(binder) = it { Some(binder) } else { None })
        };
        let is_counter = |name: &str| {
            self.integer(name).is_some()
                && self.env.program.integers.iter().all(|(own, _)| own.text != name)
        };
        if let Some(name) = binders().map(|binder| &binder.name).find(|name| is_counter(&name.text))
        {
            return Err(Error::at(name.span, format!("`{}` is the counter of a loop", name.text))
                .with_hint(
                    "a `let` belongs to one step, so leave that index out; to keep all \
                 steps, declare a `var` before the loop",
                ));
        }
        let mut ranges = self.bind(binders(), value)?;
        let calls = value
            .any(&|node| matches!(&node.kind, Kind::Call(name, _) if self.is_kernel(&name.text)));
        let view = self.right_side(value, left.is_some() && !calls)?;
        ranges.extend(self.axes.ranges(&view.axes));
        let Form::Var(written) = form else { return self.define(ranges, view.element) };
        let at = target.span.start;
        let inferred = self.widened.get(&at).copied().unwrap_or(DType::I64);
        let declared = written
            .map(|dtype| self.given_type(dtype))
            .unwrap_or_else(|| self.holding(inferred, &view.element));
        let own: Vec<Var> = ranges.iter().map(|range| range.var).collect();
        let mut place = self.new_place(&target.text, declared, &own)?;
        place.inferred_at = written.is_none().then_some(at);
        let axes = self.in_scope().take(self.env.frame).chain(own).collect();
        self.fill(&place, axes, view.element).map_err(|error| error.or_at(value.span))?;
        Ok(Named {
            ranges,
            element: Some(self.stored(&place)),
            formula: None,
            place: Some(place),
            role: Role::Variable,
        })
    }

    /// A type as it is declared, or as the caller wants all reals.
    pub(super) fn given_type(&mut self, declared: DType) -> DType {
        let given =
            self.reals.filter(|it| it.is_float() && declared.is_float()).unwrap_or(declared);
        self.declares_double |= matches!(given, DType::F64 | DType::C128);
        given
    }

    /// The type of a `var` that holds the values of a type, and this one too.
    pub(super) fn holding(&self, dtype: DType, value: &Value) -> DType {
        match value {
            Value::Complex(..) => DType::C128,
            Value::Real(_) if dtype.is_integer() => self.compute,
            _ => dtype,
        }
    }

    /// Defines a `let`. One that only moves elements is substituted into its readers, unless its
    /// subscripts have grown large. One with dependent bounds becomes the box around them, with guards
    /// on the reads that need them.
    pub(super) fn define(&mut self, ranges: Vec<FoldAxis>, value: Value) -> Result<Named> {
        let is_plain = is_formula(&value) && value.parts().all(|part| self.is_stable(part));
        let mut formula = is_plain.then(|| value.clone());
        if value.is_complex() {
            self.folds.clear();
        }
        let element = value.try_map(|term, is_integer| {
            let frame = self.in_scope().take(self.env.frame).filter(|var| term.uses(*var));
            let axes: Vec<Var> = frame.chain(ranges.iter().map(|range| range.var)).collect();
            let array = self.temporary(self.target.to_owned(), &axes, is_integer)?;
            let element = Expr::Read(Read { array, subscripts: indices(&axes) });
            self.store(Stage::new(array, axes, None, term))?;
            formula.take_if(|_| self.stages.last().is_some_and(|stage| stage.fold.is_some()));
            Ok(element)
        })?;
        Ok(Named { ranges, element: Some(element), formula, place: None, role: Role::Temporary })
    }
}
