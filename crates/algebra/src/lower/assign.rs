//! Assignments to results, `inout`s and `var`s. One that gives a whole array its only value defines it,
//! and any other is an update.

use super::place::{Place, decoded, encoded, wrapped};
use super::read::check_subscripts;
use super::scope::Body;
use super::statement::assigned;
use super::view::View;
use super::{Lowering, Named, Term, Value};
use crate::dnf::{ArrayId, FoldAxis, Read, Role, Stage, Update};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::index::{Index, Side, Var, indices};
use crate::syntax::{Assignment, Form, Left, Node, Statement};

/// An array, its subscripts, its element, and the axis of the two parts of a complex argument.
type Part = (ArrayId, Vec<Index>, Term, Option<Var>);

/// The left side of an assignment.
struct Slice {
    /// The free indices.
    axes: Vec<FoldAxis>,
    subscripts: Vec<Index>,
    /// Whether each subscript is a free index over its whole dimension.
    is_whole: bool,
}

impl<'a> Lowering<'a> {
    pub(super) fn assign(&mut self, assignment: &'a Assignment) -> Result<()> {
        let Assignment { form, target, indices: left, value: node } = assignment;
        let (name, first_stage) = (self.target, self.stages.len());
        let mut named = self.writable()?;
        let mut slice = self.left_side(assignment, &named)?;
        let is_only = slice.is_whole && self.env.single.contains(name);
        if named.element.is_none() && matches!(form, Form::Compound(_)) {
            if is_only {
                return Err(Error::new(format!("`{name}` has no value to add to"))
                    .with_hint("write `=`, or make it an `inout` argument"));
            }
            named = self.start_result(name)?;
        }
        let is_element = left.is_some() && slice.subscripts.len() == named.ranges.len();
        let view = self.right_side(node, is_element)?;
        let broadcasts =
            matches!(form, Form::Compound(_)) || named.role == Role::Variable || !is_only;
        let mut value = self
            .fit(view, &named, &mut slice, broadcasts)
            .map_err(|error| error.or_at(node.span))?;
        let own: Vec<Var> = named.ranges.iter().map(|range| range.var).collect();
        if let (Form::Compound(op), Some(old)) = (form, &named.element) {
            let old = self.axes.substitute(old, &own, &slice.subscripts)?;
            value = self.combine(*op, old.into(), value.into())?.element;
        }
        let Some(place) = &named.place else { unreachable!("what can be written has a place") };
        let place = self.place_at(place, &named.ranges, &slice.subscripts)?;
        let is_variable = self.arrays[place.arrays[0].0 as usize].role == Role::Variable;
        if is_only
            && named.role == Role::Output
            && is_variable
            && !self.calls.is_empty()
            && place.declared.bytes() != 2
        {
            let result = self
                .called_result(slice.axes, &place, value)
                .map_err(|error| error.or_at(node.span))?;
            self.env.named.insert(name, result);
            return Ok(());
        }
        if named.element.is_none() && !slice.is_whole {
            self.start_result(name)?;
        }
        let mut axes = self.scope[..self.env.frame].to_vec();
        axes.append(&mut slice.axes);
        let defines = is_only && !is_variable && self.calls.is_empty() && self.nest.is_empty();
        let wider = self.wider(&place, &value);
        self.write(&place, axes, value, defines.then_some(first_stage))
            .map_err(|error| error.or_at(node.span).or_at(target.span))?;
        if is_only && self.calls.is_empty() && named.role != Role::Variable {
            self.settled.extend(&place.arrays);
        }
        if let Some(dtype) = wider {
            // This round of lowering is lost. Going on in the new type finds the `var`s that widen
            // by reading this one, each of which would otherwise cost a round of its own.
            let inferred_at = place.inferred_at;
            let place = Some(Place { inferred_at, ..self.new_place(name, dtype, &own)? });
            self.env.named.insert(name, Named { place, ..named });
        }
        self.mark_defined(name);
        Ok(())
    }

    /// The type that a `var` with no written type needs for this value, if its own will not do.
    fn wider(&self, place: &Place, value: &Value) -> Option<DType> {
        let needed = self.holding(place.declared, value);
        (place.inferred_at.is_some() && needed != place.declared).then_some(needed)
    }

    fn writable(&self) -> Result<Named> {
        let name = self.target;
        let (message, hint) = match self.env.named.get(name) {
            None => (
                "is not a result of this kernel",
                format!("write `let {name}`, or declare it after `->`"),
            ),
            Some(Named { role: Role::Input, .. }) => {
                ("is an input, and cannot be written", "declare it `inout`".into())
            }
            Some(Named { role: Role::Temporary, .. }) => (
                "is a `let`, and cannot be written",
                format!("write `var {name}` for one that can"),
            ),
            Some(named) => return Ok(named.clone()),
        };
        Err(Error::new(format!("`{name}` {message}")).with_hint(hint))
    }

    pub(super) fn mark_defined(&mut self, name: &'a str) -> Named {
        let mut named = self.env.named[name].clone();
        named.element = named.place.as_ref().map(|place| self.stored(place));
        self.env.named.insert(name, named.clone());
        named
    }

    /// Sets to zero the results that some statements are the first to assign.
    pub(super) fn start_results_of(&mut self, body: &'a [Statement]) -> Result<()> {
        assigned(body, &self.helpers).into_iter().try_for_each(|name| {
            match self.env.named.get(name) {
                Some(Named { element: None, .. }) => self.start_result(name).map(drop),
                _ => Ok(()),
            }
        })
    }

    pub(super) fn start_result(&mut self, name: &'a str) -> Result<Named> {
        let named = self.mark_defined(name);
        let axes = self
            .in_scope()
            .take(self.env.frame)
            .chain(named.ranges.iter().map(|range| range.var))
            .collect();
        named
            .place
            .iter()
            .try_for_each(|place| self.fill(place, Vec::clone(&axes), Value::of_index(0.into())))?;
        Ok(named)
    }

    /// Stores a value for the whole box of `axes`.
    pub(super) fn fill(&mut self, place: &Place, axes: Vec<Var>, value: Value) -> Result<()> {
        for (out, subscripts, term, part) in self.parts(place, value)? {
            self.store_over(axes.iter().copied().chain(part).collect(), (out, subscripts), term)?;
        }

        Ok(())
    }

    /// Brings the free indices on the left into scope.
    fn left_side(
        &mut self,
        Assignment { target, indices: left, value, .. }: &Assignment,
        named: &Named,
    ) -> Result<Slice> {
        let left = left.as_deref().unwrap_or_default();
        check_subscripts(&target.text, named.ranges.len(), left.len(), target.span)?;
        let (mut slice, mut is_free) =
            (Slice { axes: Vec::new(), subscripts: Vec::new(), is_whole: true }, Vec::new());
        // A position may use a free index that stands after it, so those come first.
        for (item, range) in left.iter().zip(&named.ranges) {
            is_free.push(matches!(item, Left::Index(it) if it.range.is_some() || !self.is_position(&it.name.text)));
            let (Left::Index(binder), Some(true)) = (item, is_free.last()) else { continue };
            if self.integer(&binder.name.text).is_some() {
                return Err(Error::at(
                    binder.name.span,
                    format!("`{}` is declared already", binder.name.text),
                )
                .with_hint("leave out its range to mean one position, or take a new name"));
            }
            let (low, high) = self.axes.span(range.var);
            let (start, stop) = match binder.range {
                None => (low.into(), high.into()),
                Some(_) => {
                    self.bounds(binder, &Body { targets: vec![(target, left)], ..Body::of(value) })?
                }
            };
            slice.is_whole &= (&start, &stop) == (&low.into(), &high.into());
            slice.axes.push(self.declare(&binder.name, start, stop)?);
        }
        for ((item, range), is_free) in left.iter().zip(&named.ranges).zip(is_free) {
            let node = match item {
                Left::Index(binder) => &Node::of_name(&binder.name),
                Left::Position(node) => node,
            };
            // A `var` is stored as the box around its ranges.
            let range = &self.axes.ranges(&[range.var])[0];
            let subscript = self
                .subscript(node, range, (&target.text, "write"), false)
                .map_err(|error| self.explain_position(error, node))?;
            slice.subscripts.push(subscript);
            slice.is_whole &= is_free;
        }
        Ok(slice)
    }

    /// Whether a bare name on the left is one position.
    fn is_position(&self, name: &str) -> bool {
        let scalar = self
            .env
            .named
            .get(name)
            .filter(|named| named.ranges.is_empty())
            .and_then(|named| named.element.as_ref());
        let is_size = self.size(name).is_some()
            && (self.calls.is_empty() || self.env.sizes.contains_key(name));
        self.integer(name).is_some() || is_size || matches!(scalar, Some(Value::Int(_)))
    }

    fn explain_position(&self, error: Error, node: &Node) -> Error {
        match error.message().starts_with("unknown name")
            || error.message().ends_with("has no value")
        {
            true => error.or_at(node.span).with_hint(
                "on the left, a new index stands alone, as in `y[i in 1..N]`; a stride \
                 is written `y[i] = where(i % 2 == 0, …, y[i])`, and a scatter `H[b] = \
                 sum(i: where(bin[i] == b, w[i], 0))`, or inside a `for`",
            ),
            false => error,
        }
    }

    /// The element of a right side, whose axes become those that the left side leaves open.
    fn fit(
        &mut self,
        view: View,
        named: &Named,
        slice: &mut Slice,
        broadcasts: bool,
    ) -> Result<Value> {
        let rest: Vec<Var> =
            named.ranges[slice.subscripts.len()..].iter().map(|range| range.var).collect();
        let (declared, found) = (self.axes.shape(&rest), self.axes.shape(&view.axes));
        if declared != found && !(found.is_empty() && broadcasts) {
            let name = self.target;
            let hint = match found[..] {
                [] => format!("to define it element by element, write `{name}[i] = …`"),
                _ => "change the declaration, or use `reshape` or `transpose`".to_owned(),
            };
            let subject = if slice.subscripts.is_empty() { "" } else { "this part of " };
            return Err(Error::new(format!(
                "{subject}`{name}` has the shape {declared:?}, but this has {found:?}"
            ))
            .with_hint(hint));
        }
        let axes = if declared == found { view.axes.clone() } else { self.axes.fresh(&declared) };
        for (range, own) in self.axes.ranges(&axes).into_iter().zip(rest) {
            slice
                .subscripts
                .push((Index::from(range.var) + self.axes.span(own).0).simplify(&self.axes.vars));
            self.enter(&range)?;
            slice.axes.push(range);
        }
        Ok(view.element)
    }

    /// The result of a kernel that is called, as a `let` whose values are those of its type.
    fn called_result(&mut self, axes: Vec<FoldAxis>, place: &Place, value: Value) -> Result<Named> {
        let mut parts = encoded(value, (self.target, place.declared), self.compute)?;
        if place.declared.is_integer() {
            parts[0] = wrapped(parts[0].clone(), place.declared);
        }
        self.define(axes, decoded(parts, place.declared, self.compute))
    }

    /// What a value takes to be stored.
    fn parts(&mut self, place: &Place, mut value: Value) -> Result<Vec<Part>> {
        if let Some((at, dtype)) = place.inferred_at.zip(self.wider(place, &value)) {
            self.widened.insert(at, dtype);
            value = Value::of_index(0.into());
        }
        let mut terms = encoded(value, (self.target, place.declared), self.compute)?;
        if place.declared.is_complex() {
            self.folds.clear();
        }
        if let ([array], [re, im]) = (&place.arrays[..], &terms[..]) {
            let part = self.axes.add("part", 0, 1);
            let both = Expr::guard(vec![-Index::from(part)], re.clone(), im.clone());
            return Ok(vec![(
                *array,
                [&place.subscripts[..], &[part.into()]].concat(),
                both,
                Some(part),
            )]);
        }
        // The imaginary part must see the old real one.
        if terms.len() == 2 && terms[1].reads().iter().any(|read| read.array == place.arrays[0]) {
            terms[1] = self.hoist_term(None, &[], terms[1].clone(), false)?;
        }
        Ok(place
            .arrays
            .iter()
            .zip(terms)
            .map(|(array, term)| (*array, place.subscripts.clone(), term, None))
            .collect())
    }

    /// Stores a value over `axes`. It may define the array if its statement's stages start at `defines`.
    fn write(
        &mut self,
        place: &Place,
        axes: Vec<FoldAxis>,
        value: Value,
        defines: Option<usize>,
    ) -> Result<()> {
        for (out, subscripts, term, part) in self.parts(place, value)? {
            let mut axes = axes.clone();
            axes.extend(self.axes.ranges(part.as_slice()));
            let own = Read {
                array: out,
                subscripts: subscripts.iter().map(|it| it.simplify(&self.axes.vars)).collect(),
            };
            let is_definition = defines.is_some_and(|first| {
                let (earlier, serving) = self.stages.split_at(first);
                let reads = serving.iter().flat_map(Stage::reads).chain(term.reads());
                let is_inout = self.arrays[out.0 as usize].role == Role::InOut;
                !is_inout
                    || (reads.filter(|read| read.array == out).all(|read| *read == own)
                        && serving.iter().all(|stage| stage.update.is_none())
                        && !earlier.iter().any(|stage| stage.sources().contains(&out)))
            });
            match is_definition {
                true => self.store(Stage::new(
                    out,
                    axes.iter().map(|axis| axis.var).collect(),
                    None,
                    term,
                ))?,
                false => self.update(own, &axes, term)?,
            }
        }
        Ok(())
    }

    /// Adds an update. Where the ranges of its axes depend on each other, it covers the box around
    /// them, and keeps the other elements of that.
    fn update(&mut self, target: Read, axes: &[FoldAxis], mut value: Term) -> Result<()> {
        let (mut boxed, mut inside): (Vec<FoldAxis>, Vec<Index>) = (Vec::new(), Vec::new());
        for axis in axes {
            let mut own = axis.clone();
            if boxed.iter().any(|outer| axis.depends_on(outer.var)) {
                inside.extend(axis.within(&axis.var.into()));
                for FoldAxis { var, start, stop } in boxed.iter().rev() {
                    let last = stop.clone() - 1;
                    (own.start, own.stop) = (
                        own.start.bound(Side::Low, *var, start, &last),
                        own.stop.bound(Side::High, *var, start, &last),
                    );
                }
                let dimension = target.subscripts.iter().position(|it| it.uses(axis.var));
                if let Some(at) = dimension {
                    let shift = target.subscripts[at].with(axis.var, &0.into()).constant();
                    own.start = own.start.greater(-shift).simplify(&self.axes.vars);
                    own.stop = own
                        .stop
                        .lesser(self.arrays[target.array.0 as usize].shape[at] - shift)
                        .simplify(&self.axes.vars);
                }
            }
            boxed.push(own);
        }
        let is_ragged = !inside.is_empty();
        if is_ragged {
            let boxes = self.arrays[target.array.0 as usize].shape.clone();
            if !target.subscripts.iter().zip(boxes).all(|(at, extent)| {
                at.as_var().is_some()
                    || at.vars().iter().all(|var| axes.iter().all(|it| it.var != *var))
                    || at.is_inside(extent, &self.axes.vars)
            }) {
                return Err(Error::new(
                    "a position on the left leaves the array in the box around these ranges",
                )
                .with_hint(
                    "give the indices ranges that do not depend on each other, and choose \
                 with `where`",
                ));
            }
            value =
                Expr::guard(inside, value, self.term_at(target.array, target.subscripts.clone()));
        }
        let vars: Vec<Var> = axes.iter().map(|axis| axis.var).collect();
        let lengths: Vec<Index> = boxed
            .iter()
            .map(|it| (it.stop.clone() - &it.start).simplify(&self.axes.vars))
            .collect();
        let update = Some(Update { subscripts: target.subscripts, lengths: lengths.clone() });
        let mut stage = Stage { update, ..Stage::new(target.array, vars.clone(), None, value) };
        stage.value.simplify(&self.axes.vars);
        let stages = self.stages.len();
        // Only the indices of a call can be outside what the facts say.
        if self.env.frame > 0 {
            self.store(stage)?
        } else {
            self.store_total(stage)?
        }
        let fresh: Vec<Var> = vars
            .iter()
            .zip(&lengths)
            .map(|(var, length)| {
                let (name, most) = (
                    self.axes.vars[*var].name.clone(),
                    length.range(&self.axes.vars).1.min(self.axes.extent(*var)),
                );
                self.axes.add(&name, 0, most - 1)
            })
            .collect();
        if self.elements(&fresh) == 0 {
            self.stages.truncate(stages);
        }
        let moved: Vec<Index> = indices(&fresh)
            .into_iter()
            .zip(&boxed)
            .map(|(own, range)| own + &range.start)
            .collect();
        for stage in &mut self.stages[stages..] {
            stage.axes.clone_from(&fresh);
            stage.map_indices(&mut |index| {
                index.substitute(&crate::index::by_position(&vars, &moved))
            });
            for (length, var) in stage.update.iter_mut().flat_map(|it| &mut it.lengths).zip(&fresh)
            {
                *length = length.clone().lesser(self.axes.extent(*var)).simplify(&self.axes.vars);
            }
        }
        Ok(())
    }
}
