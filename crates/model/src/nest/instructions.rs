//! The nest of the instructions that the back end selects.

use rhocast_codegen::{self as codegen, Cause, Touch, Unit};
use rhocast_onf::Onf;

use super::{Builder, Nest, Node, seldom_hold};
use crate::rates::Core;

/// The fraction of its executions in which a branch that can go either way is taken.
const EVEN_ODDS: f64 = 0.5;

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
    /// The body of a phase, of an arm or of a loop, whose last block then ends in a taken branch.
    fn body(&mut self, code: Listed, is_loop: bool) -> Vec<Node> {
        let mut nodes = Vec::new();
        self.read(code, &mut nodes);
        if is_loop {
            self.reader().branch(1.0);
        }
        let is_whole_loop = is_loop && nodes.is_empty();
        self.close(&mut nodes, is_whole_loop);
        nodes
    }

    fn enter(&mut self, title: &str) {
        let titles = &mut self.nest.titles;
        self.part = titles.iter().position(|known| known == title).unwrap_or_else(|| {
            titles.push(title.into());
            titles.len() - 1
        });
    }

    fn read(&mut self, (code, touches): Listed, nodes: &mut Vec<Node>) {
        for node in code {
            match node {
                codegen::Node::Line(line) => {
                    let touch = line.instruction.touch.map(|at| &touches[at as usize]);
                    if let Some(touch) = touch.filter(|_| line.instruction.unit() == Unit::Prefetch)
                    {
                        self.nest
                            .prefetched
                            .insert((self.nest.phases.len(), touch.buffer), self.part);
                    }
                    self.reader().line(line, touch);
                }
                codegen::Node::Loop { counted: Some(counted), body } => {
                    self.serial(counted, nodes, |it| it.body((body, touches), true))
                }
                codegen::Node::Branch { cause, arms, .. } => {
                    self.branch(cause, arms.each_ref().map(|arm| (&arm[..], touches)), nodes)
                }
                codegen::Node::Title(Some(title)) if *title != self.nest.titles[self.part] => {
                    self.close(nodes, false);
                    self.enter(title);
                }
                // The only loops of the back end's own are in arms that seldom run.
                codegen::Node::Loop { counted: None, .. } | codegen::Node::Title(_) => {}
            }
        }
    }

    /// Only a statement's branch stays one. Any other is priced at its likelier arm.
    fn branch(&mut self, cause: &Cause, arms: [Listed; 2], nodes: &mut Vec<Node>) {
        let (taken, likelier) = match cause {
            Cause::Statement(all) => {
                self.reader().branch(EVEN_ODDS);
                self.close(nodes, false);
                let [then, otherwise] = arms.map(|arm| self.body(arm, false));
                return nodes.push(Node::If { all: all.clone(), then, otherwise });
            }
            Cause::Guard(all) => {
                let works = |node: &codegen::Node| !matches!(node, codegen::Node::Line(it) if it.instruction.unit() == Unit::Rename);
                (
                    EVEN_ODDS,
                    usize::from(arms[1].0.iter().any(works) && seldom_hold(all, &self.onf.vars)),
                )
            }
            Cause::Entry => (0.0, 0),
            Cause::Rare => (0.0, 1),
        };
        self.reader().branch(taken);
        self.read(arms[likelier], nodes);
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
