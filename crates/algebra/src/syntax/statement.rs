//! Tokens to statements.

use super::lex::Class;
use super::parse::{Parser, distinct};
use super::{Assignment, For, Form, Left, Statement};
use crate::error::{Error, Result, Span};
use crate::expr::Binary;
use crate::limits;

const STATEMENT_FORM: &str = "a statement looks like `y[i] = …`, `let t[i] = …` or `y = …`";
const LOOP_FORM: &str = "a loop looks like `for t < T { … }` or `for t < T while r > 1e-6 { … }`";
const COMPOUNDS: [(&str, Binary); 4] =
    [("+=", Binary::Add), ("-=", Binary::Sub), ("*=", Binary::Mul), ("/=", Binary::Div)];

pub(crate) fn too_many_loops(span: Span) -> Error {
    Error::at(span, format!("loops are nested deeper than the limit of {}", limits::LOOPS))
        .with_hint("make a loop whose steps are independent an index on the left")
}

pub(crate) fn too_many_statements(span: Span) -> Error {
    Error::at(span, format!("more statements than the limit of {}", limits::STATEMENTS))
        .with_hint("split the kernel")
}

impl Parser<'_> {
    /// The statements up to a `}`.
    pub fn body(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        self.skip_lines();
        while !self.take("}") {
            if self.peek().class == Class::End {
                return Err(self.unexpected("`}`", "a kernel's statements end with `}`"));
            }
            if self.statements == limits::STATEMENTS {
                return Err(too_many_statements(self.peek().span));
            }
            self.statements += 1;
            statements.push(self.statement()?);
            if !matches!(self.peek().text, "\n" | "}" | "") {
                let hint = match self.peek().text {
                    "[" => {
                        "only a name takes subscripts, all at once, as in `X[1,2]`; name a result with `let`"
                    }
                    _ => "write one statement to a line",
                };
                return Err(self.unexpected("an operator or the end of the line", hint));
            }
            self.skip_lines();
        }
        Ok(statements)
    }

    /// No word is reserved, so one is a keyword only before another.
    fn keyword(&mut self, word: &str) -> bool {
        self.ahead(1).class == Class::Word && self.take(word)
    }

    fn statement(&mut self) -> Result<Statement> {
        if self.keyword("for") {
            return self.repetition();
        }
        let hint = match self.peek().text {
            "+" | "-" | "*" | "/" => "a statement goes on to the next line only inside `(` or `[`",
            "while" | "break" | "continue" => LOOP_FORM,
            "if" => "there is no `if`: choose between values with `where(condition, x, y)`",
            _ => STATEMENT_FORM,
        };
        if self.peek().class == Class::Word && self.ahead(1).text == "(" && hint == STATEMENT_FORM {
            return Ok(Statement::Call(Vec::new(), self.expression()?));
        }
        let is_let = self.keyword("let");
        let is_var = !is_let && self.keyword("var");
        let target = self.name("a statement", hint)?;
        if is_let && self.peek().text == "," {
            let mut names = vec![target];
            while self.take(",") {
                names.push(self.name("a name", STATEMENT_FORM)?);
            }
            self.expect("=", STATEMENT_FORM)?;
            return Ok(Statement::Call(names, self.expression()?));
        }
        let indices = match self.take("[") {
            true if is_let || is_var => {
                Some(self.binders("]")?.into_iter().map(Left::Index).collect())
            }
            true => Some(self.list(
                "]",
                "a slice is written with an index, as in `x[i in 1..N] = …`, and a mask \
             with `where`",
                Self::left,
            )?),
            false => None,
        };
        let form =
            match COMPOUNDS.into_iter().find(|(sign, _)| !is_let && !is_var && self.take(sign)) {
                Some((_, op)) => Form::Compound(op),
                None if is_let => Form::Let,
                None if is_var => Form::Var(self.take(":").then(|| self.dtype()).transpose()?),
                None => Form::Define,
            };
        if !matches!(form, Form::Compound(_)) {
            let is_compound = self.ahead(1).text == "=" && self.peek().class == Class::Symbol;
            self.expect(
                "=",
                if is_compound {
                    "there are `+=`, `-=`, `*=` and `/=`; write others out, as in `y = y // 2`"
                } else {
                    hint
                },
            )?;
        }
        Ok(Statement::Assign(Assignment { form, target, indices, value: self.expression()? }))
    }

    fn left(&mut self) -> Result<Left> {
        match self.peek().class == Class::Word
            && matches!(self.ahead(1).text, "," | "]" | "<" | "<=" | "in")
        {
            true => self.binder().map(Left::Index),
            false => self.arithmetic().map(Left::Position),
        }
    }

    /// What follows `for`. Several counters are loops inside one another.
    fn repetition(&mut self) -> Result<Statement> {
        let mut counters = vec![self.binder()?];
        while self.take(",") {
            counters.push(self.binder()?);
        }
        distinct(counters.iter().map(|counter| &counter.name))?;
        if let Some(counter) = counters.get(limits::LOOPS - self.loops) {
            return Err(too_many_loops(counter.name.span));
        }
        let mut test = self.take("while").then(|| self.expression()).transpose()?;
        self.skip_lines();
        self.expect("{", LOOP_FORM)?;
        self.loops += counters.len();
        let mut body = self.body()?;
        self.loops -= counters.len();
        for counter in counters.into_iter().rev() {
            body = vec![Statement::For(For { counter, test: test.take(), body })];
        }
        Ok(body.remove(0))
    }
}
