//! Whether the sums of a variable are exact, by its declaration and the aliases of its type.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::lex::Token;
use super::table::Table;
use crate::branches::DEEPEST;
use crate::text::among;

/// Integers of C, C++, POSIX and OpenCL, beside those that are named like `uint32_t`, and those of
/// libraries whose headers are seldom among a project's files.
const EXACT: &str = "int long short char unsigned signed bool _Bool __int128 __int64 size_t ssize_t \
    ptrdiff_t off_t uint ulong ushort uchar size_type difference_type streamsize MPI_Aint MPI_Count \
    MPI_Offset MKL_INT lapack_int PetscInt HYPRE_Int HYPRE_BigInt Py_ssize_t npy_intp R_xlen_t";

const INEXACT: &str = "float double _Float16 __float128 _Complex complex";

/// Words beside a type that say nothing of its arithmetic.
pub const QUALIFIERS: &str = "* & const volatile restrict __restrict __restrict__";

/// From the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Exact,
    Unknown,
    Inexact,
}

/// The name that decides a type's arithmetic: `long` of `const unsigned long *`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Type {
    Is(Kind),
    Named(Rc<str>),
    /// In a namespace or a class, as is `grid::Index`.
    Qualified(Rc<str>),
}

/// Each name with its types. It has several if several arms of an `#if` declare it.
type Names = HashMap<Rc<str>, Vec<Type>>;

#[derive(Default)]
pub struct Scope {
    variables: Names,
    /// Those of the Fortran modules that it uses. All that use a module share them.
    imported: Vec<Rc<Names>>,
    aliases: Names,
    /// In Fortran, a bit for each first letter that makes an undeclared name an integer, unless
    /// the scope around it decides that.
    pub implicit: Option<u32>,
    /// Whether a file that was not read may declare more.
    pub opaque: bool,
}

pub struct Types {
    /// From the outermost. There is always one.
    scopes: Vec<Scope>,
    /// What is declared in parentheses, and belongs to the block that follows.
    pub parameters: Scope,
    /// Those of all scopes and headers.
    aliases: Names,
}

impl Type {
    pub const UNKNOWN: Type = Type::Is(Kind::Unknown);

    /// Of the type with which the tokens end.
    pub fn of(tokens: &[Token]) -> Type {
        let end = tokens.iter().rposition(|token| !among(QUALIFIERS, &token.text));
        let Some((last, before)) = end.map(|end| (&tokens[end], &tokens[..end])) else {
            return Type::UNKNOWN;
        };
        match (built_in(&last.text), before) {
            (Some(_), [.., first]) if first.is("double") => Type::Is(Kind::Inexact),
            (Some(kind), _) => Type::Is(kind),
            _ if !last.is_name() => Type::UNKNOWN,
            // A member of a template may be anything.
            (_, [.., word, _, colons] | [.., word, colons])
                if colons.is("::") && among("typename > >>", &word.text) =>
            {
                Type::UNKNOWN
            }
            (_, [.., colons]) if colons.is("::") => Type::Qualified(last.text.clone()),
            _ => Type::Named(last.text.clone()),
        }
    }

    /// Of a macro's body, in either language.
    fn of_macro(body: &[Token]) -> Type {
        match body.first().map(|first| first.text.to_ascii_lowercase()).as_deref() {
            Some("integer" | "logical") => Type::Is(Kind::Exact),
            _ => Type::of(body),
        }
    }
}

pub fn built_in(name: &str) -> Option<Kind> {
    let width = || {
        let rest = name.trim_start_matches('_').trim_start_matches('u').strip_prefix("int")?;
        Some(rest.strip_suffix("_t")?.trim_start_matches("_fast").trim_start_matches("_least"))
    };
    if among(EXACT, name) || width().is_some_and(|width| among("8 16 32 64 128 ptr max", width)) {
        return Some(Kind::Exact);
    }
    among(INEXACT, name).then_some(Kind::Inexact)
}

fn add(names: &mut Names, name: &Rc<str>, new: Type) {
    let types = names.entry(name.clone()).or_default();
    if !types.contains(&new) {
        types.push(new);
    }
}

impl Scope {
    pub fn declare(&mut self, name: &Rc<str>, of: Type) {
        add(&mut self.variables, name, of);
    }

    /// The scope of a module that has ended, for others to import.
    pub fn into_module(mut self) -> Scope {
        self.imported.push(Rc::new(std::mem::take(&mut self.variables)));
        self
    }

    /// Takes in the variables of a module: those `listed`, each with its local name first, and unless
    /// `only` those, the rest. Returns the steps that it took.
    pub fn import(&mut self, module: &Scope, listed: &[[&Rc<str>; 2]], only: bool) -> usize {
        for [local, name] in listed {
            module.types(name).for_each(|of| self.declare(local, of.clone()));
        }
        let mut copied = 0;
        for mut names in module.imported.iter().filter(|_| !only).cloned() {
            // A variable that is renamed loses its own name.
            if listed.iter().any(|[_, name]| names.contains_key(*name)) {
                copied += names.len();
                let names = Rc::make_mut(&mut names);
                listed.iter().for_each(|[_, name]| _ = names.remove(*name));
            }
            self.imported.push(names);
        }
        self.imported.sort_by_key(Rc::as_ptr);
        self.imported.dedup_by_key(|names| Rc::as_ptr(names));
        copied + self.imported.len() + module.imported.len() * listed.len()
    }

    fn types(&self, variable: &str) -> impl Iterator<Item = &Type> {
        let all =
            std::iter::once(&self.variables).chain(self.imported.iter().map(|names| &**names));
        all.filter_map(move |names| names.get(variable)).flatten()
    }
}

impl Default for Types {
    fn default() -> Types {
        let (parameters, aliases) = Default::default();
        Types { scopes: vec![Scope::default()], parameters, aliases }
    }
}

impl Types {
    pub fn enter(&mut self, scope: Scope) {
        self.scopes.push(scope);
    }

    pub fn leave(&mut self) -> Option<Scope> {
        (self.scopes.len() > 1).then(|| self.scopes.pop())?
    }

    pub fn innermost(&mut self) -> &mut Scope {
        let last = self.scopes.len() - 1;
        &mut self.scopes[last]
    }

    /// One of the source itself, which hides those of the scopes around it.
    pub fn alias(&mut self, name: &Rc<str>, of: Type) {
        add(&mut self.innermost().aliases, name, of.clone());
        self.include_alias(name, of);
    }

    pub fn include_alias(&mut self, name: &Rc<str>, of: Type) {
        add(&mut self.aliases, name, of);
    }

    /// From the innermost.
    fn visible(&self) -> impl Iterator<Item = &Scope> {
        std::iter::once(&self.parameters).chain(self.scopes.iter().rev().take(DEEPEST))
    }

    pub fn of_variable(&self, name: &str) -> Option<Vec<Type>> {
        let types = |scope: &Scope| Vec::from_iter(scope.types(name).cloned());
        self.visible().map(types).find(|types| !types.is_empty())
    }

    /// The worst that a variable may be.
    pub fn kind(&self, variable: &str, macros: &Table) -> Kind {
        let Some(types) = self.of_variable(variable) else { return self.implicit_kind(variable) };
        let (mut waiting, mut seen, mut worst) = (types, HashSet::default(), None);
        while let Some(next) = waiting.pop() {
            let (name, own) = match &next {
                _ if !seen.insert(next.clone()) => continue,
                Type::Is(kind) => {
                    worst = worst.max(Some(*kind));
                    continue;
                }
                Type::Named(name) => (name, self.visible().find_map(|it| it.aliases.get(name))),
                Type::Qualified(name) => (name, None),
            };
            let count = waiting.len();
            waiting.extend(own.or(self.aliases.get(name)).into_iter().flatten().cloned());
            waiting.extend(macros.possible(name).map(|one| Type::of_macro(&one.body)));
            if waiting.len() == count {
                waiting.push(Type::UNKNOWN);
            }
        }
        worst.unwrap_or(Kind::Unknown)
    }

    fn implicit_kind(&self, variable: &str) -> Kind {
        let letters = self.visible().find_map(|scope| scope.implicit).unwrap_or(0);
        let is_integer = letter(variable).is_some_and(|bit| letters >> bit & 1 == 1);
        if is_integer && !self.visible().any(|scope| scope.opaque) {
            Kind::Exact
        } else {
            Kind::Unknown
        }
    }
}

/// The place of a name's first letter in the alphabet.
pub fn letter(name: &str) -> Option<u32> {
    name.bytes().next().filter(u8::is_ascii_lowercase).map(|first| (first - b'a').into())
}
