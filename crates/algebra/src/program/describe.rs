//! What people are told of a program: which constructs it uses, what a prediction takes its data to
//! be, and why a check failed.

use std::collections::HashSet;

use crate::dnf::{Array, ArrayId, Dnf, Read, Stage};
use crate::eval::subscripts;
use crate::expr::{Binary, Expr, Unary};
use crate::index::Guess;
use crate::math::Function;

impl Dnf {
    /// Whether it uses anything beyond real arithmetic and the common functions on whole arrays.
    pub fn is_program(&self) -> bool {
        let is_novel = |node: &Expr<Read>| match node {
            Expr::Unary(Unary::Math(function), _) | Expr::Binary(Binary::Math(function), _) => {
                !matches!(function, Function::Exp | Function::Log | Function::Tanh | Function::Erf)
            }
            _ => node.is_typed(),
        };
        let is_typed = |array: &Array| array.role.is_visible() && !array.declared.is_float();
        self.has_updates()
            || self.leaves_a_result()
            || !self.loops.is_empty()
            || !self.loads().is_empty()
            || self.arrays.iter().any(is_typed)
            || self.stages.iter().flat_map(Stage::exprs).any(|expr| expr.any(&is_novel))
    }

    /// What a prediction takes the data to be, where the time depends on that.
    pub fn assumptions(&self) -> Vec<String> {
        let (mut all, mut said) = (Vec::new(), HashSet::new());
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
            all.extend(said.insert(sentence.clone()).then_some(sentence));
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
