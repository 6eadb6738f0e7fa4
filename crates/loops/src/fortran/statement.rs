//! The statements of Fortran.

use super::array::{Array, Variable};
use super::names::{Symbol, is_specification};
use super::tree::Node;
use super::{Exit, Procedure};
use crate::error::Result;
use crate::form::{Axis, Expr, Kind, Op, Poly, Type, written_by};
use crate::read::{Reader, Value};

/// The parts of a construct that are statements to be run.
fn body_of<'a>(parts: &[Node<'a>]) -> Vec<Node<'a>> {
    const FRAME: &str = "do_statement block_label_start_expression block_label parenthesized_expression elseif_clause \
        else_clause elsewhere_clause internal_procedures statement_label association_list case_value_range_list default";
    let is_frame = |it: &Node| {
        it.kind().starts_with("end_")
            || is_specification(*it)
            || FRAME.split(' ').any(|kind| kind == it.kind())
    };
    parts.iter().copied().filter(|it| !is_frame(it)).collect()
}

/// The statement that ends a labelled `do`, with its label. Loops that share one keep it in the outermost.
fn terminal<'a>(node: Node<'a>) -> Option<Node<'a>> {
    node.part("end_do_label_loop_statement").and_then(|end| {
        body_of(&end.parts()).into_iter().find(|it| it.kind() != "do_label_virtual")
    })
}

impl<'a> Procedure<'a> {
    pub(super) fn statements(&mut self, parts: &[Node<'a>]) -> Result<()> {
        body_of(parts).into_iter().try_for_each(|statement| self.statement(statement, None))
    }

    /// `last` ends the loop around it, which has the same label as this statement if that is a loop too.
    fn statement(&mut self, node: Node<'a>, last: Option<Node<'a>>) -> Result<()> {
        self.out.row = node.row();
        match node.kind() {
            "assignment_statement" => self.assignment(node, &[], &[]),
            "do_loop" => self.repeat(node, last),
            "if_statement" => self.branches(&clauses(node, "else")),
            "select_case_statement" => {
                let selector =
                    self.index(node.part("selector").ok_or_else(|| node.unread())?.head())?;
                let mut cases: Vec<Node> =
                    node.parts().into_iter().filter(|it| it.kind() == "case_statement").collect();
                cases.sort_by_key(|it| it.part("default").is_some());
                self.cases(&selector, &cases)
            }
            "where_statement" => self.masked(&clauses(node, "elsewhere")),
            "forall_statement" => self.scoped(|this| this.forall(node, Vec::new(), Vec::new())),
            "keyword_statement" => self.jump(node),
            "subroutine_call" => {
                let (name, list) = (node.field("subroutine")?.text(), node.part("argument_list"));
                let symbol = self.symbol(name)?;
                self.call(name, symbol, &list.map(Node::parts).unwrap_or_default()).map(drop)
            }
            "block_construct" => {
                let scope = self.open_in(node, Some(self.scope))?;
                self.within(scope, |this| {
                    this.declare_locals(node).and_then(|()| this.statements(&node.parts()))
                })
            }
            "associate_statement" => {
                let mut names = Vec::new();
                for association in
                    node.part("association_list").map(Node::parts).unwrap_or_default()
                {
                    names.push((
                        association.field("name")?.text(),
                        self.selected(association.field("selector")?)?,
                    ));
                }
                self.scoped(|this| {
                    names
                        .into_iter()
                        .for_each(|(name, variable)| this.define(name, Symbol::Variable(variable)));
                    this.statements(&node.parts())
                })
            }
            "allocate_statement" => node.parts().into_iter().try_for_each(|it| self.allocation(it)),
            "deallocate_statement" if node.part("keyword_argument").is_none() => Ok(()),
            "print_statement" | "write_statement" | "read_statement" | "stop_statement" => {
                Err(self
                    .out
                    .refuse("a kernel does no input or output, and cannot stop the program")
                    .hint("move that to the caller"))
            }
            _ => Err(node.unread()),
        }
    }

    fn selected(&mut self, selector: Node<'a>) -> Result<Variable> {
        if selector.kind() == "identifier" {
            return self.variable(selector.text());
        }
        let array = self.array(selector)?;
        let is_variable = array.is_variable && selector.kind() == "call_expression";
        self.settled("value", (array, is_variable)).map(Variable::from)
    }

    fn allocation(&mut self, node: Node<'a>) -> Result<()> {
        let [name, list] = node.split().ok().filter(|_| node.kind() == "sized_allocation").ok_or_else(|| {
            self.out.refuse("`allocate` is read only with the bounds of each array, and with no other arguments")
        })?;
        let variable = self.variable(name.text())?;
        let (Some(id), false) = (variable.element.expr.id(), variable.is_allocated) else {
            return Err(self.out.refuse(format!("`{}` is allocated a second time", name.text())));
        };
        let bounds = self.bounds(list)?;
        self.out.nest.allocated.push(id);
        let allocated = Variable { is_allocatable: true, ..self.allocate(id, bounds)? };
        let mut symbols = self.scopes.iter_mut().flat_map(|scope| scope.symbols.values_mut());
        let own = symbols.find(|it| matches!(it, Symbol::Variable(it) if !it.is_allocated && it.element.expr.id() == Some(id)));
        own.into_iter().for_each(|symbol| *symbol = Symbol::Variable(allocated.clone()));
        Ok(())
    }

    /// An assignment, for all the counters of the `forall`s around it at which their tests hold.
    fn assignment(&mut self, node: Node<'a>, axes: &[Axis], tests: &[Expr]) -> Result<()> {
        let (left, right) = (node.field("left")?, node.field("right")?);
        let name = if left.kind() == "call_expression" { left.head() } else { left };
        if name != left && name.kind() == "identifier" && self.is_formula(name)? {
            self.define(name.text(), Symbol::Formula(node, self.scope));
            return Ok(());
        }
        let (before, (target, value)) =
            self.apart(|this| Ok((this.array(left)?, this.array(right)?)))?;
        if !axes.is_empty() && axes.iter().any(|axis| before.iter().any(|it| it.reads(axis.id))) {
            return Err(self
                .out
                .refuse("a call that depends on the index of a `forall` is not read")
                .hint("write `do concurrent`"));
        }
        self.out.extend(before);
        // A whole allocatable array would take the shape of its value.
        if name == left && self.variable(name.text())?.is_allocatable {
            target
                .shape
                .iter()
                .zip(&value.shape)
                .try_for_each(|(a, b)| self.out.same(a.clone(), b.clone()))?;
        }
        self.update(axes, tests, target, value)
    }

    /// Whether `name(…) = …` defines a statement function, which it does if the name is no array's.
    fn is_formula(&mut self, name: Node<'a>) -> Result<bool> {
        match self.scopes[self.scope]
            .entities
            .get(&name.word())
            .map(|entity| entity.shape.is_none())
        {
            Some(is_scalar) => Ok(is_scalar),
            None if self.symbol(name.text())?.is_some() => Ok(false),
            None => self.missing_module(name.text()).map_or(Ok(true), Err),
        }
    }

    /// An `if` and its `else if`s and `else`.
    fn branches(&mut self, clauses: &[Node<'a>]) -> Result<()> {
        let Some((first, rest)) = clauses.split_first() else { return Ok(()) };
        self.out.row = first.row();
        let test = first
            .part("parenthesized_expression")
            .map_or(Ok(1.into()), |it| self.scalar(it).map(Value::truth))?;
        self.choose(test, |this| this.statements(&first.parts()), |this| this.branches(rest))
    }

    fn cases(&mut self, selector: &Expr, cases: &[Node<'a>]) -> Result<()> {
        let Some((first, rest)) = cases.split_first() else { return Ok(()) };
        let mut test = Expr::Int(first.part("default").is_some().into());
        for range in first.part("case_value_range_list").map(Node::parts).unwrap_or_default() {
            let ends = if range.kind() == "extent_specifier" {
                range.between_colons()
            } else {
                vec![Some(range)]
            };
            let ops = if ends.len() == 1 { [Op::Equal; 2] } else { [Op::AtLeast, Op::AtMost] };
            let sides = ends.into_iter().zip(ops).filter_map(|(end, op)| Some((end?, op)));
            let sides = sides
                .map(|(end, op)| Ok(Expr::op(op, [selector.clone(), self.constant(end)?.into()])));
            test = Expr::op(Op::Or, [test, Expr::all(sides.collect::<Result<Vec<_>>>()?)]);
        }
        self.choose(test, |this| this.statements(&first.parts()), |this| this.cases(selector, rest))
    }

    /// A `where` and its `elsewhere`s. A mask is evaluated once, before the statements that it controls.
    fn masked(&mut self, clauses: &[Node<'a>]) -> Result<()> {
        let Some((first, rest)) = clauses.split_first() else { return Ok(()) };
        let Some(test) = first.part("parenthesized_expression") else {
            return self.statements(&first.parts());
        };
        self.out.row = first.row();
        let (mut mask, body) = (self.array(test)?, body_of(&first.parts()));
        if !rest.is_empty()
            || body.len() > 1
            || body.iter().any(|it| it.kind() != "assignment_statement")
        {
            let outer = self.masks.iter().map(|it| it.along(&mask).truth());
            let all =
                Value::new(Expr::all(outer.chain([mask.element.clone().truth()])), Type::Bool);
            mask = self.stored("mask", &mask, |_| Ok(all))?;
        }
        let others = mask.with(Value::new(mask.element.clone().truth().negated(), Type::Bool));
        self.masks.push(mask);
        self.statements(&body)?;
        self.masks.pop();
        self.masks.push(others);
        self.masked(rest).inspect(|()| drop(self.masks.pop()))
    }

    fn forall(&mut self, node: Node<'a>, mut axes: Vec<Axis>, mut tests: Vec<Expr>) -> Result<()> {
        let (triplets, others): (Vec<Node>, Vec<Node>) =
            node.parts().into_iter().partition(|it| it.kind() == "triplet_spec");
        let (body, masks): (Vec<Node>, Vec<Node>) =
            others.into_iter().partition(|it| it.kind().ends_with("_statement"));
        for triplet in triplets.iter().rev() {
            axes.push(self.ranging(&triplet.parts())?);
        }
        for mask in masks.into_iter().filter(|it| it.kind() != "block_label_start_expression") {
            tests.push(self.scalar(mask)?.truth());
        }
        let body = body_of(&body);
        let statements = self.block(|this| {
            body.iter().try_for_each(|statement| {
                this.out.row = statement.row();
                match statement.kind() {
                    "assignment_statement" => this.assignment(*statement, &axes, &tests),
                    "forall_statement" => {
                        this.scoped(|this| this.forall(*statement, axes.clone(), tests.clone()))
                    }
                    _ => Err(statement.unread()),
                }
            })
        })?;
        let is_changed = |expr: &Expr| written_by(&statements).iter().any(|id| expr.uses(*id));
        if (body.len() > 1 && tests.iter().any(is_changed))
            || axes.iter().flat_map(Axis::ends).any(is_changed)
        {
            return Err(self.out.refuse("this `forall` changes what its own mask or ranges read"));
        }
        self.out.extend(statements);
        Ok(())
    }

    fn jump(&mut self, node: Node<'a>) -> Result<()> {
        let (word, name) = (node.keyword(), node.parts().first().map(|it| it.word()));
        let mut exits = self.exits.iter().rev();
        let flag = match word.as_str() {
            "continue" => return Ok(()),
            "return" if name.is_none() => self.whole,
            "exit" | "cycle" => {
                let own = exits.find(|exit| name.is_none() || exit.name == name);
                own.map(|exit| if word == "exit" { exit.whole_loop } else { exit.step })
            }
            "go" | "goto" if node.parts().len() == 1 => {
                exits.find(|exit| exit.label == name).map(|exit| exit.step)
            }
            _ => None,
        };
        let unread = || {
            self.out.refuse("this jump is not read").hint(
                "`exit`, `cycle` and `return` are, and a `go to` the `continue` that ends a loop",
            )
        };
        self.out.leave(flag.ok_or_else(unread)?)
    }

    fn repeat(&mut self, node: Node<'a>, shared: Option<Node<'a>>) -> Result<()> {
        let (head, mut body) =
            (node.part("do_statement").ok_or_else(|| node.unread())?, body_of(&node.parts()));
        let label_of = |it: Node| {
            it.part("do_statement").and_then(|head| head.field("do_label").ok()).map(Node::word)
        };
        let (last, label) = (terminal(node).or(shared), label_of(node));
        let inner =
            body.pop_if(|it| label.is_some() && it.kind() == "do_loop" && label_of(*it) == label);
        let name = node
            .part("block_label_start_expression")
            .map(|it| it.word().trim_end_matches([':', ' ']).to_owned());
        let label = label.filter(|_| last.is_none_or(|it| it.word() == "continue"));
        self.leavable(|this, whole_loop| {
            let step = |this: &mut Self| {
                let row = this.out.row;
                this.leavable(|this, step| {
                    this.exits.push(Exit { name, label, whole_loop, step });
                    this.statements(&body)?;
                    match inner {
                        Some(inner) => this.statement(inner, last)?,
                        None => last.map_or(Ok(()), |last| this.statement(last, None))?,
                    }
                    this.exits.pop();
                    Ok(())
                })
                .map(|()| this.out.row = row)
            };
            match head.parts().into_iter().rfind(|it| it.kind() != "statement_label_reference") {
                Some(control) if control.kind() == "loop_control_expression" => {
                    this.counted(control, step)
                }
                Some(control) if control.kind() == "concurrent_statement" => {
                    this.scoped(|this| this.concurrent(control, step))
                }
                control => {
                    let (before, test) = this.apart(|this| {
                        control.map_or(Ok(1.into()), |it| this.scalar(it.head()).map(Value::truth))
                    })?;
                    if !before.is_empty() {
                        return Err(this
                            .out
                            .refuse("the test of this loop calls a procedure or takes a section")
                            .hint("do that in the body, and test a variable"));
                    }
                    let statements = this.block(step)?;
                    this.out.repeat_while(test, statements)
                }
            }
        })
    }

    /// `do i = first, last, step`, which evaluates those once.
    fn counted(
        &mut self,
        control: Node<'a>,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let parts = control.parts();
        let Array { element: Value { expr: Expr::Read(id, subscripts), ty }, .. } =
            self.array(parts[0])?
        else {
            return Err(control.unread());
        };
        if !subscripts.is_empty()
            || !matches!(ty, Type::I32 | Type::I64)
            || self.out.nest[id].kind != Kind::Local
        {
            return Err(self.out.refuse(
                "the counter of a loop is read only as an integer variable of 4 or 8 bytes",
            ));
        }
        let values = parts[1..].iter().map(|it| self.index(*it)).collect::<Result<Vec<Expr>>>()?;
        let step = values.get(2).cloned().unwrap_or(1.into());
        self.out.set(id, values[0].clone())?;
        let statements =
            self.block(|this| body(this).and_then(|()| this.out.set(id, Expr::scalar(id) + step)))?;
        let base = Poly::of(&values[0]).terms().any(|(_, k)| k > 0).into();
        self.out.repeat((id, base), values[1].clone(), None, statements)
    }

    /// The steps of `do concurrent` may come in any order, so the source's will do.
    fn concurrent(
        &mut self,
        control: Node<'a>,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (header, mut axes) = (control.head(), Vec::new());
        for range in header.parts().into_iter().filter(|it| it.kind() == "concurrent_control").rev()
        {
            axes.push(self.ranging(&range.parts())?);
        }
        let localities = control.parts().into_iter().filter(|it| it.keyword().starts_with("local"));
        let names: Vec<Node> = localities
            .flat_map(|it| {
                it.parts()
                    .into_iter()
                    .map(move |name| if it.keyword() == "local" { name } else { it })
            })
            .collect();
        let statements = self.block(|this| {
            for name in names {
                let outer = this.scalar(name)?;
                let own = Expr::scalar(this.out.local(name.text(), outer.ty));
                this.define(
                    name.text(),
                    Symbol::Variable(Array::scalar(Value::new(own, outer.ty)).into()),
                );
            }
            let test = header
                .part("concurrent_mask")
                .map_or(Ok(1.into()), |it| this.scalar(it.head()).map(Value::truth))?;
            this.choose(test, body, |_| Ok(()))
        })?;
        self.out.each(axes, statements);
        Ok(())
    }
}

/// A construct, and then its parts whose kinds start with a word.
fn clauses<'a>(node: Node<'a>, word: &str) -> Vec<Node<'a>> {
    [node]
        .into_iter()
        .chain(node.parts().into_iter().filter(|it| it.kind().starts_with(word)))
        .collect()
}
