//! What people are told of a program: which constructs it uses, what a prediction takes its data to
//! be, and why a check failed.

use crate::dnf::{ArrayId, Dnf, Stage};
use crate::eval::subscripts;
use crate::expr::{Binary, Expr, Unary};
use crate::index::Guess;
use crate::math::Function;

impl Dnf {
    /// The first construct that it uses beyond real arithmetic on whole arrays, as a plural noun.
    pub fn novelty(&self) -> Option<String> {
        let is_common = |function: &Function| {
            matches!(function, Function::Exp | Function::Log | Function::Tanh | Function::Erf)
        };
        let mut found = None;
        for expr in self.stages.iter().flat_map(Stage::exprs) {
            expr.visit(&mut |node| match node {
                _ if found.is_some() => {}
                Expr::Unary(Unary::Math(function), _) | Expr::Binary(Binary::Math(function), _)
                    if !is_common(function) =>
                {
                    found = Some(format!("calls of `{}`", function.name()));
                }
                _ => found = node.is_typed().then(|| "operations on integers".into()),
            });
        }
        let typed =
            self.arrays.iter().find(|array| array.role.is_visible() && !array.declared.is_float());
        match () {
            () if !self.loads().is_empty() => Some("subscripts or bounds that are data".into()),
            () if !self.loops.is_empty() => Some("`for` loops".into()),
            () if typed.is_some() => typed.map(|array| format!("arrays of {}", array.declared)),
            () if self.has_updates() || self.leaves_a_result() => Some("updates of arrays".into()),
            () => found,
        }
    }

    /// What a prediction takes the data to be, where the time depends on that.
    pub fn assumptions(&self) -> Vec<String> {
        let mut all = Vec::new();
        for it in self.loops.iter().filter(|it| it.test.is_some() && !it.is_rare) {
            let (name, steps) =
                (&self.vars[it.axis.var].name, crate::order::length(&it.axis, &self.vars));
            all.push(format!("the `while` loop over {name} takes all its {steps} steps"));
        }
        for load in self.loads() {
            let name = &self[ArrayId(load.array)].name;
            let sentence = match load.guess {
                Guess::Value(value) => format!("the bounds in {name} are {value}"),
                Guess::Ramp { first, last, .. } => {
                    format!("the bounds in {name} rise evenly from {first} to {last}")
                }
                Guess::Scattered => format!("the subscripts in {name} are scattered evenly"),
            };
            all.extend((!all.contains(&sentence)).then_some(sentence));
        }
        all
    }

    /// The message for a [`super::Failure`].
    pub fn describe_fault(&self, check: usize, position: i64, value: i64) -> String {
        let super::Check { what, indices, range } = &self.checks[check];
        let shape: Vec<i64> = indices.iter().map(|(.., extent)| *extent).collect();
        let place = indices.iter().zip(subscripts(position, &shape));
        let place: Vec<String> =
            place.map(|((name, least, _), at)| format!("{name} = {}", least + at)).collect();
        let lead = if place.is_empty() { "" } else { " at " };
        format!("{what} is {value}{lead}{}, outside {range}", place.join(", "))
    }
}
