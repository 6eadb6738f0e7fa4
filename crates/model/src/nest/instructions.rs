//! The nest of the instructions that the back end selects.

use rhocast_codegen::{self as codegen, Cause, Touch, Unit};
use rhocast_onf::Onf;

use super::{Builder, Nest, Node, seldom_hold};
use crate::core::Core;

/// Some instructions, and what the accesses of their function stand for.
type Listed<'c> = (&'c [codegen::Node], &'c [Touch]);

impl Nest {
    pub fn of_instructions(onf: &Onf, core: &Core) -> Nest {
        Nest::build(onf, core, codegen::instructions(onf, core.target), |builder, code| {
            // What is hoisted above the first part counts for that.
            builder.enter(first_title(&code.body).unwrap_or(&onf.name));
            builder.body((&code.body, &code.touches), false)
        })
    }
}

impl Builder<'_> {
    /// The body of a phase, of an arm or of a loop, which may end in a taken branch.
    fn body(&mut self, code: Listed, jumps: bool) -> Vec<Node> {
        let mut nodes = Vec::new();
        self.read(code, &mut nodes);
        if jumps {
            self.reader().jump();
        }
        self.close(&mut nodes);
        nodes
    }

    fn enter(&mut self, title: &str) {
        let titles = &mut self.nest.titles;
        self.part = *self.parts.entry(title.into()).or_insert_with(|| {
            titles.push(title.into());
            titles.len() - 1
        });
    }

    fn read(&mut self, (code, touches): Listed, nodes: &mut Vec<Node>) {
        for node in code {
            match node {
                codegen::Node::Line(line) => {
                    let touch = line.instruction.touch.map(|at| &touches[at as usize]);
                    self.reader().line(&line.instruction, touch);
                }
                codegen::Node::Loop { counted: Some(counted), body } => {
                    self.serial(counted, nodes, |it| it.body((body, touches), true))
                }
                codegen::Node::Branch { cause, arms, .. } => {
                    self.branch(cause, arms.each_ref().map(|arm| (&arm[..], touches)), nodes)
                }
                codegen::Node::Title(Some(title)) if *title != self.nest.titles[self.part] => {
                    self.close(nodes);
                    self.enter(title);
                }
                // The only loops of the back end's own are in arms that seldom run.
                codegen::Node::Loop { counted: None, .. } | codegen::Node::Title(_) => {}
            }
        }
    }

    /// Only a statement's branch stays one. Any other is priced at its likelier arm.
    fn branch(&mut self, cause: &Cause, arms: [Listed; 2], nodes: &mut Vec<Node>) {
        // A branch jumps over one arm, unless that has no instructions.
        let jumps = |arm: usize| *cause != Cause::Rare && !arms[1 - arm].0.is_empty();
        let likelier = match cause {
            Cause::Statement(all) => {
                self.close(nodes);
                let arms = [0, 1].map(|at| self.body(arms[at], jumps(at)));
                return nodes.push(self.choice(all.clone(), arms));
            }
            Cause::Guard(all) => {
                let works = |node: &codegen::Node| !matches!(node, codegen::Node::Line(it) if it.instruction.unit() == Unit::Rename);
                usize::from(arms[1].0.iter().any(works) && seldom_hold(all, &self.onf.vars))
            }
            Cause::Entry => 0,
            Cause::Rare => 1,
        };
        self.read(arms[likelier], nodes);
        if jumps(likelier) {
            self.reader().jump();
        }
    }
}

fn first_title(code: &[codegen::Node]) -> Option<&str> {
    code.iter().find_map(|node| match node {
        codegen::Node::Title(title) => title.as_deref(),
        codegen::Node::Loop { body, .. } => first_title(body),
        codegen::Node::Branch { arms, .. } => arms.iter().find_map(|arm| first_title(arm)),
        codegen::Node::Line(_) => None,
    })
}
