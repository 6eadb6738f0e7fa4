//! Calls of the kernels above, which are inlined. A parameter is a name for its argument, and a result
//! is a `let`. Where indices are in scope, the callee's arrays have those as further axes.

use super::read::is_formula;
use super::view::View;
use super::{Env, Lowering, Named, Value};
use crate::dnf::{FoldAxis, Role};
use crate::dtype::DType;
use crate::error::{Error, Result, Span, counted};
use crate::index::indices;
use crate::integer::Integers;
use crate::limits;
use crate::sizes::length;
use crate::syntax::{Declaration, Kind, Name, Node, Program, Range};

/// What an argument is for.
pub(super) enum Parameter<'p> {
    Array(&'p Declaration),
    Integer(&'p Name, &'p Range),
}

impl Parameter<'_> {
    pub fn is_inout(&self) -> bool {
        matches!(self, Parameter::Array(array) if array.role == Role::InOut)
    }

    fn name(&self) -> &Name {
        match self {
            Parameter::Array(array) => &array.name,
            Parameter::Integer(name, _) => name,
        }
    }
}

/// Those of a kernel, as they are written.
pub(super) fn parameters(kernel: &Program) -> Vec<Parameter<'_>> {
    let arrays =
        kernel.arrays.iter().filter(|array| array.role != Role::Output).map(Parameter::Array);
    let mut all: Vec<_> = arrays
        .chain(kernel.integers.iter().map(|(name, range)| Parameter::Integer(name, range)))
        .collect();
    all.sort_by_key(|parameter| parameter.name().span.start);
    all
}

impl<'a> Lowering<'a> {
    /// Whether a call of this name is one of a kernel. A kernel hides a function only below itself.
    pub(super) fn is_kernel(&self, name: &str) -> bool {
        let main = (self.main.name.text == name).then_some(self.main);
        self.helpers.get(name).copied().or(main).is_some_and(|kernel| {
            kernel.name.span.start < self.env.program.name.span.start
                || !super::operator::is_function(name)
        })
    }

    /// A call inside an expression.
    pub(super) fn call_for_value(&mut self, name: &Name, arguments: &[Node]) -> Result<View> {
        let callee = self.callee(name, 1)?;
        if parameters(callee).iter().any(Parameter::is_inout) {
            return Err(Error::at(
                name.span,
                format!(
                    "`{}` writes an argument, so its call must be a whole statement",
                    name.text
                ),
            )
            .with_hint(format!("write `let y = {}(…)`, with no indices on the left", name.text)));
        }
        Ok(self.inline(callee, name, arguments)?.remove(0))
    }

    /// A call that is a whole statement, which takes so many results.
    pub(super) fn call_for_results(&mut self, count: usize, node: &Node) -> Result<Vec<View>> {
        match &node.kind {
            Kind::Call(name, arguments) if self.is_kernel(&name.text) => {
                self.inline(self.callee(name, count)?, name, arguments)
            }
            _ => Err(Error::at(node.span, "expected a call of a kernel above this one")
                .with_hint("a statement looks like `y[i] = …`, `let t[i] = …` or `y = …`")),
        }
    }

    fn callee(&self, Name { text: name, span }: &Name, results: usize) -> Result<&'a Program> {
        let caller = &self.env.program.name;
        let above = self.helpers.get(&**name).filter(|it| it.name.span.start < caller.span.start);
        let Some(&callee) = above else {
            let message = match *name == caller.text || self.calls.contains(&&**name) {
                true => format!("this call of `{name}` makes a cycle"),
                false => format!(
                    "`{name}` stands below `{}`, so a call of it could make a cycle",
                    caller.text
                ),
            };
            return Err(Error::at(*span, message)
                .with_hint("a kernel may call only those above it; repeat work with `for`"));
        };
        if self.calls.len() == limits::CALLS {
            return Err(Error::at(
                *span,
                format!("calls are nested deeper than the limit of {}", limits::CALLS),
            )
            .with_hint("write a callee into its caller"));
        }
        match callee.arrays.iter().filter(|array| array.role == Role::Output).count() {
            given if given == results => Ok(callee),
            given => Err(Error::at(*span, format!("`{name}` gives {}, but {} taken", counted(given, "result", "results"), counted(results, "is", "are")))
                .with_hint(format!("write `let a, b = {name}(…)` with a name for each, or `{name}(…)` alone if there is none"))),
        }
    }

    fn inline(
        &mut self,
        callee: &'a Program,
        name: &Name,
        arguments: &[Node],
    ) -> Result<Vec<View>> {
        let parameters = parameters(callee);
        if parameters.len() != arguments.len() {
            let names: Vec<&str> = parameters.iter().map(|it| it.name().text.as_str()).collect();
            let takes = counted(parameters.len(), "argument", "arguments");
            return Err(Error::at(
                name.span,
                format!("`{}` takes {takes}, but is given {}", name.text, arguments.len()),
            )
            .with_hint(format!("write `{}({})`", name.text, names.join(", "))));
        }
        let in_subscript = std::mem::take(&mut self.in_subscript);
        let env = self.arguments(callee, &parameters, arguments)?;
        let (caller, target, folds) =
            (std::mem::replace(&mut self.env, env), self.target, std::mem::take(&mut self.folds));
        self.calls.push(&callee.name.text);
        let results =
            self.check_arguments(&parameters, arguments).and_then(|()| self.results_of(callee));
        self.calls.pop();
        (self.env, self.target, self.folds, self.in_subscript) =
            (caller, target, folds, in_subscript);
        results
    }

    /// The names that a callee starts with.
    fn arguments(
        &mut self,
        callee: &'a Program,
        parameters: &[Parameter<'a>],
        arguments: &[Node],
    ) -> Result<Env<'a>> {
        let (mut env, mut written) = (Env::of(callee, self.scope.len()), Vec::new());
        let mut pairs: Vec<_> = parameters.iter().zip(arguments).collect();
        pairs.sort_by_key(|(parameter, _)| !parameter.is_inout());
        for (parameter, node) in pairs {
            let array = match parameter {
                Parameter::Integer(name, _) => {
                    env.integers.push((&name.text, self.index(node)?));
                    continue;
                }
                Parameter::Array(array) => array,
            };
            let named = if parameter.is_inout() {
                self.lend(node)?
            } else {
                self.pass(array, node, &written)?
            };
            written.extend(named.place.iter().flat_map(|place| place.arrays.clone()));
            for (dimension, range) in array.dimensions.iter().zip(&named.ranges) {
                if let Some(size) = dimension.as_name() {
                    env.sizes.entry(size).or_insert(self.axes.extent(range.var));
                }
            }
            env.named.insert(&array.name.text, named);
        }
        Ok(env)
    }

    /// An argument that is only read. It is computed once, and copied if the call writes what it reads.
    fn pass(
        &mut self,
        array: &Declaration,
        node: &Node,
        written: &[crate::dnf::ArrayId],
    ) -> Result<Named> {
        let mut view = self.value(node)?;
        let (compute, dtype) = (self.compute, array.dtype);
        view.element = match view.element {
            value if dtype.is_complex() => value.either(
                Value::Complex(crate::Expr::Acc, crate::Expr::Acc),
                compute,
                |own, _| own,
            ),
            Value::Int(n) | Value::Whole(_, n) if dtype.is_integer() => Value::Int(n),
            value if !dtype.is_integer() && !value.is_complex() => {
                Value::Real(value.real(compute, "")?)
            }
            value => {
                let what = if value.is_complex() { "complex" } else { "real" };
                return Err(Error::at(
                    node.span,
                    format!("`{}` is {dtype}, but this argument is {what}", array.name.text),
                )
                .with_hint("convert it with `int`, `real` or `abs`"));
            }
        };
        let is_written = view
            .element
            .parts()
            .flat_map(|part| part.reads())
            .any(|read| written.contains(&read.array));
        let is_decoded = matches!(node.kind, Kind::Name(_) | Kind::Read(..));
        if is_written || !(is_formula(&view.element) || is_decoded) {
            view = self.hoist(view)?;
        }
        Ok(Named {
            ranges: self.axes.ranges(&view.axes),
            element: Some(view.element),
            formula: None,
            place: None,
            role: Role::Input,
        })
    }

    /// An argument that the callee writes.
    fn lend(&mut self, node: &Node) -> Result<Named> {
        let refusal = || {
            Error::at(
                node.span,
                "the kernel writes this argument, so it must be an `inout`, a result or a `var`",
            )
            .with_hint("a sub-array of one, such as `K[l]`, will do too")
        };
        let (name, subscripts) = match &node.kind {
            Kind::Read(name, subscripts) => (name.clone(), &subscripts[..]),
            Kind::Name(text) => (Name { text: text.clone(), span: node.span }, &[][..]),
            _ => return Err(refusal()),
        };
        if let Some((&key, Named { element: None, .. })) = self.env.named.get_key_value(&*name.text)
        {
            self.start_result(key)?;
        }
        let access = self.access(&name, subscripts, node.span, false)?;
        let place = access
            .named
            .place
            .as_ref()
            .filter(|_| access.named.role != Role::Input)
            .ok_or_else(refusal)?;
        let (axes, subscripts) = self.complete(&access, node.span)?;
        let place = self.place_at(place, &access.named.ranges, &subscripts)?;
        Ok(Named {
            ranges: self.axes.ranges(&axes),
            element: Some(self.stored(&place)),
            formula: None,
            place: Some(place),
            role: Role::InOut,
        })
    }

    fn shape_of(&self, array: &Declaration) -> Result<Vec<i64>> {
        let outside = OwnSizes(self);
        array.dimensions.iter().map(|node| length(outside.constant(node)?, node.span)).collect()
    }

    /// Checks the shapes and the ranges, in the callee's sizes.
    fn check_arguments(&self, parameters: &[Parameter], arguments: &[Node]) -> Result<()> {
        for (parameter, node) in parameters.iter().zip(arguments) {
            let name = &parameter.name().text;
            match parameter {
                Parameter::Array(array) => {
                    let spanning: Vec<_> =
                        self.env.named[&**name].ranges.iter().map(|range| range.var).collect();
                    let found = self.axes.shape(&spanning);
                    let wanted = if found.len() == array.dimensions.len() {
                        Some(self.shape_of(array)?)
                    } else {
                        None
                    };
                    if wanted.as_ref() != Some(&found) {
                        let wanted = wanted.map_or(
                            counted(array.dimensions.len(), "dimension", "dimensions"),
                            |shape| format!("the shape {shape:?}"),
                        );
                        return Err(Error::at(
                            node.span,
                            format!(
                                "`{name}` should have {wanted}, but this has the shape {found:?}"
                            ),
                        )
                        .with_hint(format!("it is declared `{}`", self.source.quote(array.span))));
                    }
                }
                Parameter::Integer(_, range) => {
                    let (start, stop) = OwnSizes(self).interval(range)?;
                    let (value, range) = (
                        self.lookup(name, node.span)?,
                        FoldAxis { var: crate::Var(0), start, stop },
                    );
                    self.require(&value, &range, "this argument", &format!("`{name}`"))
                        .map_err(|error| error.or_at(node.span))?;
                }
            }
        }
        Ok(())
    }

    /// Lowers the body of the kernel at hand, and gives its results.
    fn results_of(&mut self, callee: &'a Program) -> Result<Vec<View>> {
        let results = || callee.arrays.iter().filter(|array| array.role == Role::Output);
        for array in &callee.arrays {
            self.given_type(array.dtype);
        }
        for array in results() {
            let spanning = self.axes.fresh(&self.shape_of(array)?);
            // Only the narrow types round, since the others are as wide as the arithmetic.
            let declared = Some(self.given_type(array.dtype))
                .filter(|it| *it != DType::F32)
                .unwrap_or(self.compute);
            let place = self
                .new_place(&array.name.text, declared, &spanning)
                .map_err(|error| error.or_at(array.span))?;
            let named = Named {
                ranges: self.axes.ranges(&spanning),
                element: None,
                formula: None,
                place: Some(place),
                role: Role::Output,
            };
            self.env.named.insert(&array.name.text, named);
        }
        self.kernel_body()?;
        let view = |array: &Declaration| {
            let named = self.env.named[&*array.name.text].clone();
            self.settled.extend(named.place.iter().flat_map(|place| &place.arrays));
            let own: Vec<_> = named.ranges.iter().map(|range| range.var).collect();
            let axes = self.axes.fresh(&self.axes.shape(&own));
            let element = named
                .formula
                .or(named.element)
                .ok_or_else(|| super::read::recurrence(&array.name.text, array.span))?;
            Ok(View { element: self.axes.substitute(&element, &own, &indices(&axes))?, axes })
        };
        results().map(view).collect()
    }
}

/// The sizes of the kernel at hand, and none of its other names.
struct OwnSizes<'l, 'a>(&'l Lowering<'a>);

impl Integers for OwnSizes<'_, '_> {
    fn lookup(&self, name: &str, span: Span) -> Result<crate::Index> {
        self.0.size(name).map_or_else(|| self.0.sizes.lookup(name, span), |value| Ok(value.into()))
    }
}
