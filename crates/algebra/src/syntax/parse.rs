//! Tokens to declarations.

use std::collections::HashSet;

use super::lex::{self, Class, Token};
use super::{Binder, Declaration, Name, Node, Program, Range};
use crate::dnf::Role;
use crate::dtype::DType;
use crate::error::{Error, Result, Span};
use crate::limits;

const KERNEL_FORM: &str = "a kernel looks like `kernel f(x: f32[N]) -> y: f32[N] { … }`";
const SIZE_FORM: &str = "defaults look like `size M = 512, N = 512`";
const ARRAY_FORM: &str = "an array looks like `A: f32[M,N]`, and a scalar like `a: f32[]`";

const RANGE_FORM: &str = "an index looks like `k`, `k < K`, `k <= i` or `k in lo..hi`";

pub(crate) fn parse(text: &str) -> Result<Program> {
    let mut parser =
        Parser { tokens: lex::tokens(text)?, at: 0, depth: 0, nodes: 0, statements: 0, loops: 0 };
    let (mut defaults, mut helpers) = (parser.defaults()?, Vec::new());
    let mut program = parser.kernel()?;
    defaults.extend(parser.defaults()?);
    while parser.peek().class != Class::End {
        helpers.push(std::mem::replace(&mut program, parser.kernel()?));
        defaults.extend(parser.defaults()?);
    }
    distinct(defaults.iter().map(|(name, _)| name))?;
    distinct(helpers.iter().chain([&program]).map(|kernel| &kernel.name))?;
    Ok(Program { defaults, helpers, ..program })
}

pub(super) fn distinct<'a>(names: impl IntoIterator<Item = &'a Name>) -> Result<()> {
    let mut seen = HashSet::new();
    names.into_iter().find(|name| !seen.insert(&name.text)).map_or(Ok(()), |name| {
        Err(Error::at(name.span, format!("`{}` is declared twice", name.text))
            .with_hint("give each its own name"))
    })
}

pub(super) struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    at: usize,
    /// Levels of the expression being read.
    pub depth: usize,
    /// Nodes so far.
    pub nodes: usize,
    /// Statements so far, and the loops around the one being read.
    pub statements: usize,
    pub loops: usize,
}

impl<'a> Parser<'a> {
    pub fn ahead(&self, count: usize) -> Token<'a> {
        self.tokens[(self.at + count).min(self.tokens.len() - 1)]
    }

    pub fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.at = (self.at + 1).min(self.tokens.len() - 1);
        token
    }

    /// From `first` to the last token taken.
    pub fn since(&self, first: Span) -> Span {
        first.to(self.tokens[self.at - 1].span)
    }

    pub fn take(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str, hint: &str) -> Result<()> {
        if self.take(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"), hint)) }
    }

    pub fn unexpected(&self, wanted: &str, hint: &str) -> Error {
        let token = self.peek();
        let found = match token.text {
            "" => "the end of the file".to_owned(),
            "\n" => "the end of the line".to_owned(),
            text => format!("`{text:.40}`"),
        };
        Error::at(token.span, format!("expected {wanted}, found {found}")).with_hint(hint)
    }

    pub fn name(&mut self, wanted: &str, hint: &str) -> Result<Name> {
        if self.peek().class != Class::Word {
            return Err(self.unexpected(wanted, hint));
        }
        let token = self.advance();
        Ok(Name { text: token.text.to_owned(), span: token.span })
    }

    /// Items with commas between them, and then `closer`.
    pub fn list<T>(
        &mut self,
        closer: &str,
        hint: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(closer) {
            items.push(item(self)?);
            if !self.take(",") && self.peek().text != closer {
                return Err(self.unexpected(&format!("`,` or `{closer}`"), hint));
            }
        }
        Ok(items)
    }

    pub fn skip_lines(&mut self) {
        while self.take("\n") {}
    }

    fn defaults(&mut self) -> Result<Vec<(Name, Node)>> {
        let mut defaults = Vec::new();
        self.skip_lines();
        let mut more = self.take("size");
        while more {
            let name = self.name("the name of a size", SIZE_FORM)?;
            self.expect("=", SIZE_FORM)?;
            defaults.push((name, self.expression()?));
            let comma = self.take(",");
            self.skip_lines();
            more = self.take("size") || (comma && self.ahead(1).text == "=");
        }
        Ok(defaults)
    }

    fn kernel(&mut self) -> Result<Program> {
        self.expect("kernel", KERNEL_FORM)?;
        let name = self.name("the kernel's name", KERNEL_FORM)?;
        let mut program = Program {
            name,
            defaults: Vec::new(),
            arrays: Vec::new(),
            integers: Vec::new(),
            statements: Vec::new(),
            helpers: Vec::new(),
        };
        self.expect("(", KERNEL_FORM)?;
        self.list(")", ARRAY_FORM, |parser| parser.parameter(&mut program, Role::Input))?;
        self.skip_lines();
        let mut more = self.take("->");
        while more {
            self.skip_lines();
            self.parameter(&mut program, Role::Output)?;
            more = self.take(",");
        }
        self.skip_lines();
        self.expect("{", KERNEL_FORM)?;
        if program.arrays.iter().all(|array| array.role == Role::Input) {
            return Err(Error::at(program.name.span, "the kernel has no result")
                .with_hint("declare one after `->`, or mark an argument `inout`"));
        }
        program.statements = self.body()?;
        let arrays = program.arrays.iter().map(|array| &array.name);
        distinct(arrays.chain(program.integers.iter().map(|(name, _)| name)))?;
        Ok(program)
    }

    fn parameter(&mut self, program: &mut Program, role: Role) -> Result<()> {
        let name = self.name("a name", ARRAY_FORM)?;
        // One more is let through, for the result of an einsum that has the most operands.
        if program.arrays.len() + program.integers.len() > limits::PARAMETERS {
            let limit = limits::PARAMETERS;
            return Err(Error::at(name.span, format!("more arguments than the limit of {limit}"))
                .with_hint("join arrays of one shape into one with a further dimension"));
        }
        self.expect(":", ARRAY_FORM)?;
        let inout = role == Role::Input && self.take("inout");
        let typed =
            self.peek().class == Class::Word && matches!(self.ahead(1).text, "[" | "," | ")" | "{");
        if role == Role::Input && !inout && !typed {
            let range = self.interval("a run-time integer looks like `past: 0..=T`")?;
            program.integers.push((name, range));
            return Ok(());
        }
        let dtype = self.dtype()?;
        self.expect("[", ARRAY_FORM)?;
        let dimensions = self.list("]", ARRAY_FORM, Self::expression)?;
        let (role, span) = (if inout { Role::InOut } else { role }, self.since(name.span));
        program.arrays.push(Declaration { name, role, dtype, dimensions, span });
        Ok(())
    }

    pub fn dtype(&mut self) -> Result<DType> {
        DType::DECLARABLE.into_iter().find(|dtype| self.take(dtype.name())).ok_or_else(|| {
            let hint = format!("the types are {}", DType::DECLARABLE.map(DType::name).join(", "));
            self.unexpected("an element type", &hint)
        })
    }

    pub fn binders(&mut self, closer: &str) -> Result<Vec<Binder>> {
        let binders = self.list(closer, RANGE_FORM, Self::binder)?;
        distinct(binders.iter().map(|binder| &binder.name))?;
        Ok(binders)
    }

    pub fn binder(&mut self) -> Result<Binder> {
        let name = self.name("the name of an index", RANGE_FORM)?;
        let inclusive = self.take("<=");
        let range = if inclusive || self.take("<") {
            Some(Range { start: None, stop: self.arithmetic()?, inclusive })
        } else if self.take("in") {
            Some(self.interval(RANGE_FORM)?)
        } else {
            None
        };
        Ok(Binder { name, range })
    }

    fn interval(&mut self, hint: &str) -> Result<Range> {
        let start = Some(self.arithmetic()?);
        let inclusive = self.take("..=");
        if !inclusive {
            self.expect("..", hint)?;
        }
        Ok(Range { start, stop: self.arithmetic()?, inclusive })
    }
}
