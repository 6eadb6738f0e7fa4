//! The statements of C.

use std::mem;

use lang_c::ast::*;
use lang_c::span::Node;

use super::expression::Operand;
use super::{Exits, Function};
use crate::error::Result;
use crate::form::{Expr, Id, Kind, Op, Type, reads_of, written_by};
use crate::read::{Reader, Value};

impl<'a> Function<'a> {
    /// A function's statements, and the value that it returns.
    pub(super) fn body(
        &mut self,
        definition: &'a FunctionDefinition,
        returned: Option<Type>,
    ) -> Result<Option<Value>> {
        let (result, outer) = (returned.map(|ty| self.out.local("result", ty)), self.exits);
        self.leavable(|this, flag| {
            this.exits = Exits { function: Some(flag), result, ..Exits::default() };
            this.statement(&definition.statement)
        })?;
        self.exits = outer;
        Ok(result.zip(returned).map(|(id, ty)| Value::new(Expr::scalar(id), ty)))
    }

    fn item(&mut self, item: &'a Node<BlockItem>) -> Result<()> {
        match &item.node {
            BlockItem::Declaration(declaration) => self.declaration(declaration),
            BlockItem::Statement(statement) => self.statement(statement),
            BlockItem::StaticAssert(_) => Ok(()),
        }
    }

    /// GNU's `({ …; value; })`.
    pub(super) fn value_of_block(&mut self, block: &'a Node<Statement>) -> Result<Operand> {
        let Statement::Compound(items) = &block.node else {
            return self.statement(block).map(|()| Operand::Nothing);
        };
        self.scoped(|this| match items.split_last() {
            Some((Node { node: BlockItem::Statement(Node { node: Statement::Expression(Some(last)), .. }), .. }, others)) => {
                others.iter().try_for_each(|item| this.item(item))?;
                this.operand(last)
            }
            _ => this.statement(block).map(|()| Operand::Nothing),
        })
    }

    fn statement(&mut self, statement: &'a Node<Statement>) -> Result<()> {
        self.at(statement.span);
        let leave = |this: &mut Self, flag: Option<_>| {
            this.out.leave(flag.ok_or_else(|| this.out.refuse("there is no loop to leave here"))?)
        };
        match &statement.node {
            Statement::Compound(items) => {
                self.scoped(|this| items.iter().try_for_each(|item| this.item(item)))
            }
            Statement::Expression(expression) => {
                expression.iter().try_for_each(|it| self.operand(it).map(drop))
            }
            Statement::If(Node { node, .. }) => {
                let test = self.test(&node.condition)?;
                let otherwise = |this: &mut Self| {
                    node.else_statement.iter().try_for_each(|it| this.statement(it))
                };
                self.choose(test, |this| this.statement(&node.then_statement), otherwise)
            }
            Statement::For(Node { node, .. }) => self.scoped(|this| {
                match &node.initializer.node {
                    ForInitializer::Expression(first) => drop(this.operand(first)?),
                    ForInitializer::Declaration(declaration) => this.declaration(declaration)?,
                    ForInitializer::Empty | ForInitializer::StaticAssert(_) => {}
                }
                this.repeat(node.condition.as_deref(), node.step.as_deref(), &node.statement)
            }),
            Statement::While(Node { node, .. }) => {
                self.repeat(Some(&node.expression), None, &node.statement)
            }
            Statement::DoWhile(Node { node, .. })
                if self.unevaluated(|this| this.test(&node.expression))? == Expr::Int(0) =>
            {
                self.leavable(|this, flag| {
                    this.inside(
                        Exits { whole_loop: Some(flag), step: Some(flag), ..this.exits },
                        &node.statement,
                    )
                })
            }
            Statement::Break => leave(self, self.exits.whole_loop),
            Statement::Continue => leave(self, self.exits.step),
            Statement::Return(value) => {
                if let Some(value) = value {
                    let value = self.operand(value)?;
                    self.exits.result.map_or(Ok(()), |id| {
                        self.store(&Operand::Element(id, Vec::new()), value)
                    })?;
                }
                leave(self, self.exits.function)
            }
            Statement::Labeled(Node { node, .. })
                if matches!(node.label.node, Label::Identifier(_)) =>
            {
                self.statement(&node.statement)
            }
            Statement::DoWhile(_) => Err(self
                .out
                .refuse("`do … while` is not read")
                .hint("write a `for` with a greatest number of steps, and `break` from that")),
            Statement::Switch(_) | Statement::Labeled(_) => {
                Err(self.out.refuse("`switch` is not read").hint("write `if` and `else`"))
            }
            Statement::Goto(_) => Err(self
                .out
                .refuse("`goto` is not read")
                .hint("`break`, `continue` and `return` are")),
            Statement::Asm(_) => Err(self.out.refuse("assembly is not read")),
        }
    }

    fn inside(&mut self, exits: Exits, body: &'a Node<Statement>) -> Result<()> {
        let outer = mem::replace(&mut self.exits, exits);
        self.statement(body).map(|()| self.exits = outer)
    }

    fn repeat(
        &mut self,
        condition: Option<&'a Node<Expression>>,
        step: Option<&'a Node<Expression>>,
        body: &'a Node<Statement>,
    ) -> Result<()> {
        // `for (i = n; i-- > 0;)` counts down in its test.
        let counted = condition.and_then(decremented);
        self.loops.push(self.loop_start());
        self.leavable(|this, whole_loop| {
            let (before, test) = this.apart(|this| match counted {
                Some((_, operand)) => {
                    let counter = this.value(operand)?;
                    Ok(this.out.binary(Op::Greater, counter, Value::new(0.into(), Type::I32))?.expr)
                }
                None => condition.map_or(Ok(1.into()), |it| this.test(it)),
            })?;
            let statements = this.block(|this| {
                counted.map_or(Ok(()), |(decrement, _)| this.operand(decrement).map(drop))?;
                let row = this.out.row;
                this.leavable(|this, flag| {
                    this.inside(
                        Exits { whole_loop: Some(whole_loop), step: Some(flag), ..this.exits },
                        body,
                    )
                })?;
                this.out.row = row;
                step.map_or(Ok(()), |step| this.operand(step).map(drop))
            })?;
            // What the test calls or assigns is done once, so it must give the same in every step.
            let (read, own) = (reads_of(&before), written_by(&before));
            let is_old = |id: &Id| *id < whole_loop || this.out.nest[*id].kind != Kind::Local;
            if own.iter().any(is_old) || !read.is_disjoint(&written_by(&statements)) {
                return Err(this
                    .out
                    .refuse("the test of this loop assigns or calls something anew in each step")
                    .hint("do that in the body"));
            }
            this.out.extend(before);
            this.out.repeat_while(test, statements)?;
            this.loops.pop();
            counted.map_or(Ok(()), |(decrement, _)| this.operand(decrement).map(drop))
        })
    }
}

/// Of `i--` or `i-- > 0`, the decrement and its operand.
fn decremented(test: &Node<Expression>) -> Option<(&Node<Expression>, &Node<Expression>)> {
    let is_zero = |it: &Expression| matches!(it, Expression::Constant(it) if matches!(&it.node, Constant::Integer(it) if &*it.number == "0"));
    match &test.node {
        Expression::BinaryOperator(it)
            if it.node.operator.node == BinaryOperator::Greater && is_zero(&it.node.rhs.node) =>
        {
            decremented(&it.node.lhs).filter(|(decrement, _)| decrement.span == it.node.lhs.span)
        }
        Expression::UnaryOperator(it) if it.node.operator.node == UnaryOperator::PostDecrement => {
            Some((test, &it.node.operand))
        }
        _ => None,
    }
}
