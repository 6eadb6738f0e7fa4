//! Declarations of C and C++, which are told by the tokens next to a name.

use std::mem;
use std::rc::Rc;

use crate::source::lex::{Token, nesting, split};
use crate::source::types::{Kind, QUALIFIERS, Type, Types};
use crate::text::among;

/// Words that may come before a name without being its type.
const NO_TYPES: &str = "return else goto case do new delete throw sizeof using namespace operator \
    co_return and or not";

/// What follows the name that is declared.
const FOLLOWERS: &str = "= ; , ) [ { ( : __attribute__";

/// The tokens that are searched for the other end of a type.
const LONGEST_TYPE: usize = 48;

#[derive(Default)]
pub struct Declarations {
    statement: Statement,
    /// Those that are open around each block.
    outer: Vec<Statement>,
}

#[derive(Default)]
struct Statement {
    /// Of its brackets.
    depth: i32,
    /// The type that a name after a comma has, and the depth at which it does.
    open: Option<(i32, Type)>,
}

impl Declarations {
    /// Takes one of the tokens.
    pub fn step(&mut self, types: &mut Types, tokens: &[Token], at: usize) {
        let (token, statement) = (&tokens[at], &mut self.statement);
        statement.depth = (statement.depth + nesting(token)).max(0);
        statement.open.take_if(|(depth, _)| token.is(";") || *depth > statement.depth);
        match &*token.text {
            "{" => {
                self.outer.push(mem::take(statement));
                let parameters = mem::take(&mut types.parameters);
                types.enter(parameters);
            }
            "}" => {
                *statement = self.outer.pop().unwrap_or_default();
                types.leave();
            }
            ";" if statement.depth == 0 => types.parameters = Default::default(),
            "typedef" | "using" => {
                aliases(&tokens[at..]).into_iter().for_each(|(name, of)| types.alias(&name, of));
            }
            _ if token.is_name() => statement.name(types, &tokens[..at], token, &tokens[at + 1..]),
            _ => {}
        }
    }
}

impl Statement {
    fn name(&mut self, types: &mut Types, before: &[Token], name: &Token, after: &[Token]) {
        let next = after.first().map_or(";", |next| &next.text);
        // A parameter of a template hides an alias of its name.
        if before.last().is_some_and(|last| among("class typename", &last.text)) && next != "::" {
            return types.alias(&name.text, Type::UNKNOWN);
        }
        if !among(FOLLOWERS, next) {
            return;
        }
        let qualifies = |token: &&Token| among(QUALIFIERS, &token.text);
        let qualifiers = before.iter().rev().take(LONGEST_TYPE).take_while(qualifies).count();
        let written = &before[..before.len() - qualifiers];
        let Some(last) = written.last() else { return };
        // `a * b` is a product if `a` is a variable, or if it comes after an operator.
        let multiplies = || {
            let lead = written.iter().rev().nth(1);
            let starts = |lead: &Token| {
                among("; { } ( , ::", &lead.text) || (lead.is_name() && !lead.is("return"))
            };
            qualifiers > 0 && (types.of_variable(&last.text).is_some() || !lead.is_none_or(starts))
        };
        if (last.is_name() && !among(NO_TYPES, &last.text) && !multiplies()) || is_computed(written)
        {
            self.open = Some((self.depth, Type::of(written)));
        } else if !last.is(",") {
            return;
        }
        let Some((_, of)) = self.open.as_ref().filter(|(depth, _)| *depth == self.depth) else {
            return;
        };
        let is_deduced = matches!(of, Type::Named(name) if &**name == "auto");
        let of = if is_deduced { deduce(after) } else { of.clone() };
        let scope = if self.depth > 0 { &mut types.parameters } else { types.innermost() };
        scope.declare(&name.text, of);
    }
}

/// Whether the tokens end in a type such as `complex<T>` or `decltype(x)`.
fn is_computed(tokens: &[Token]) -> bool {
    let (open, close) = match tokens {
        [.., minus, _] if minus.is("-") => return false,
        [.., last] if last.is(")") => ("(", ')'),
        [.., last] if among("> >>", &last.text) => ("<", '>'),
        _ => return false,
    };
    let mut depth = 0;
    let opens = |token: &Token| {
        depth += token.text.matches(close).count() as i32 - i32::from(token.is(open));
        depth == 0
    };
    let inside = |token: &&Token| !among("; { } && || ?", &token.text);
    let mut back = tokens.iter().rev().take(LONGEST_TYPE).take_while(inside);
    back.any(opens)
        && back
            .next()
            .is_some_and(|word| open == "<" || among("decltype typeof __typeof__", &word.text))
}

/// The type of `auto`, by what follows the name: `= 0`, `= Count{}` or `= static_cast<Count>(…)`.
fn deduce(after: &[Token]) -> Type {
    let value = statement(after).and_then(|rest| split(rest, ",")[0].split_first());
    let value = match value {
        Some((equals, value)) if equals.is("=") => value,
        _ => return Type::UNKNOWN,
    };
    let is_plain = |token: &Token| token.is_name() || token.is("::");
    let (head, rest) = value.split_at(value.iter().take_while(|token| is_plain(token)).count());
    let ends = |rest: &[Token]| match rest {
        [open, inner @ .., close] if among("( {", &open.text) && among(") }", &close.text) => {
            inner.iter().all(|token| !among("( ) { }", &token.text))
        }
        _ => false,
    };
    match (head, rest) {
        ([], [number])
            if number.text.trim_end_matches(['u', 'U', 'l', 'L']).parse::<u64>().is_ok() =>
        {
            Type::Is(Kind::Exact)
        }
        ([cast], [_, rest @ ..]) if cast.is("static_cast") => {
            let end = rest.iter().position(|token| token.is(">"));
            end.filter(|end| ends(&rest[end + 1..]))
                .map_or(Type::UNKNOWN, |end| Type::of(&rest[..end]))
        }
        _ if ends(rest) => Type::of(head),
        _ => Type::UNKNOWN,
    }
}

/// The tokens up to the next semicolon, if that is near.
fn statement(tokens: &[Token]) -> Option<&[Token]> {
    Some(&tokens[..tokens.iter().take(LONGEST_TYPE).position(|token| token.is(";"))?])
}

/// Those that the tokens declare, if they start with `typedef` or `using`.
pub fn aliases(tokens: &[Token]) -> Vec<(Rc<str>, Type)> {
    let declares = tokens.first().is_some_and(|first| first.is("typedef") || first.is("using"));
    match declares.then(|| statement(tokens)).flatten() {
        Some([using, name, equals, of @ ..]) if using.is("using") && equals.is("=") => {
            vec![(name.text.clone(), Type::of(of))]
        }
        Some([typedef, rest @ ..]) if typedef.is("typedef") => {
            if rest.iter().any(|token| token.is("{")) {
                return Vec::new();
            }
            // The commas of a template's arguments part no names.
            let is_template = rest.iter().any(|token| token.is("<"));
            let items = if is_template { vec![rest] } else { split(rest, ",") };
            let of = items[0].split_last().map_or(Type::UNKNOWN, |(_, of)| Type::of(of));
            let names = items.iter().filter_map(|item| item.last().filter(|name| name.is_name()));
            names.map(|name| (name.text.clone(), of.clone())).collect()
        }
        _ => Vec::new(),
    }
}
