//! A kernel before its sizes are known.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use rhocast_algebra::{self as algebra, BUILTINS, Instance};

use crate::error::describe;
use crate::files::{self, Content};
use crate::{Compiled, DType, Derivation, Error, Numerics, Options, Realization, Result, text};

/// A word with more letters than this is more likely a mistyped name than an einsum such as `ii`.
const EINSUM_WORD_LETTERS: usize = 3;
/// A word within this many edits of a built-in's name is taken for a slip of the finger.
const SLIPS: usize = 2;

/// A size of no more than this counts heads, channels or taps, and stays when the others grow.
pub(crate) const STRUCTURAL: i64 = 8;

/// What to compute: a kernel in the kernel language, or an einsum. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Kernel(Arc<algebra::Kernel>);

/// An array that a [`Kernel`] takes or gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name. An einsum's operands are `A`, `B`, `C`, …, and its result is `out`.
    pub name: String,
    /// Whether it is read, written or both.
    pub role: Role,
    /// The declared element type. An einsum has none.
    pub dtype: Option<DType>,
}

/// What a kernel does with an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It only reads it.
    Input,
    /// It updates it in place.
    InOut,
    /// It writes every element.
    Output,
}

impl Kernel {
    /// A built-in kernel's name, a `.moa` file's path, a kernel's source text, or an einsum string.
    ///
    /// A bare word of more than three letters is a name: [`Kernel::einsum`] takes `ijkl` too.
    pub fn new(kernel: &str) -> Result<Kernel> {
        let path = Path::new(kernel);
        let is_moa =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("moa"));
        let is_word = kernel.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_einsum = if is_word {
            kernel.len() <= EINSUM_WORD_LETTERS && kernel.chars().all(|c| c.is_ascii_alphabetic())
        } else {
            [",", "->", "...", " "].iter().any(|mark| kernel.contains(mark))
        };
        if let Some(builtin) = algebra::builtin(kernel) {
            Ok(Kernel(builtin.into()))
        } else if path.is_file() && !(is_word && is_einsum) {
            Kernel::from_file(path)
        } else if kernel.contains(['{', '\n']) || kernel.starts_with("kernel ") {
            Kernel::from_source(kernel)
        } else if is_moa || kernel.contains('/') {
            Kernel::from_file(path)
        } else if is_einsum {
            Kernel::einsum(kernel)
        } else {
            Err(unknown(kernel))
        }
    }

    /// The kernel in a `.moa` file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Kernel> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        files::reads(path, Content::Kernel)?;
        let limit = algebra::limits::SOURCE_BYTES;
        let read = |file: File| file.take(limit as u64 + 1).read_to_end(&mut bytes);
        let fault = |cause: String| Error::input(cause).at(path.display());
        File::open(path).and_then(read).map_err(|error| fault(describe(&error)))?;
        if bytes.len() > limit {
            return Err(fault(format!("it is longer than the limit for a kernel, {limit} bytes")));
        }
        let text = rhocast_text::decode(&bytes);
        if text.contains('\0') {
            return Err(fault("it is binary, and a kernel is text".into())
                .hint("arrays are given with --in, after the kernel"));
        }
        Kernel::parse(&path.display().to_string(), &text)
    }

    /// The kernel with this source text.
    pub fn from_source(source: &str) -> Result<Kernel> {
        Kernel::parse("<source>", source)
    }

    /// An einsum, as NumPy reads it. Each letter is a size.
    pub fn einsum(string: &str) -> Result<Kernel> {
        Ok(Kernel(algebra::Kernel::einsum(string).map_err(Error::input)?.into()))
    }

    fn parse(origin: &str, text: &str) -> Result<Kernel> {
        Ok(Kernel(algebra::Kernel::parse(origin, text).map_err(Error::input)?.into()))
    }

    /// The names of the built-in kernels.
    pub fn builtins() -> impl Iterator<Item = &'static str> {
        BUILTINS.iter().map(|(name, _)| *name)
    }

    /// Its name, or an einsum's string.
    pub fn name(&self) -> &str {
        if self.0.is_einsum() { self.0.text().trim() } else { &self.0.signature().name }
    }

    /// Its array arguments in order, `inout` ones included.
    pub fn inputs(&self) -> Vec<Parameter> {
        self.0.signature().inputs.iter().map(Parameter::of).collect()
    }

    /// Its `inout` arguments, and then its other results.
    pub fn results(&self) -> Vec<Parameter> {
        self.0.signature().results.iter().map(Parameter::of).collect()
    }

    /// The names of its sizes.
    pub fn sizes(&self) -> impl Iterator<Item = &str> {
        self.0.signature().sizes.iter().map(|(name, _)| name.as_str())
    }

    /// The names of its run-time integers, in order.
    pub fn integers(&self) -> impl Iterator<Item = &str> {
        self.0.signature().integers.iter().map(String::as_str)
    }

    /// Settles the sizes, proves every read in range, and derives the loops for a machine.
    pub fn derive(&self, options: &Options) -> Result<Derivation> {
        let instance = self.bind(options)?;
        let machine = options.chosen_machine()?;
        Derivation::new(self, instance, machine, options)
    }

    /// [`Kernel::derive`], and then [`Derivation::compile`].
    pub fn compile(&self, options: &Options) -> Result<Compiled> {
        self.derive(options)?.compile()
    }

    /// The largest value of the size `name` at which the arrays and all scratch fit in the machine's
    /// memory. It is 0 if none does, and `None` if the machine's capacity is not known.
    pub fn ceiling(&self, name: &str, options: &Options) -> Result<Option<i64>> {
        crate::ceiling::largest(self, name, options)
    }

    pub(crate) fn text(&self) -> &str {
        self.0.text()
    }

    pub(crate) fn signature(&self) -> &algebra::Signature {
        self.0.signature()
    }

    pub(crate) fn is_einsum(&self) -> bool {
        self.0.is_einsum()
    }

    /// Its sizes, each with the value that it has when nothing is given.
    pub(crate) fn defaults(&self) -> impl Iterator<Item = (&str, Option<i64>)> {
        self.0.signature().sizes.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// All that can be settled without a machine.
    pub(crate) fn bind(&self, options: &Options) -> Result<Instance> {
        options.check()?;
        let mut instance = self.0.bind(&options.bindings).map_err(Error::input)?;
        for input in options.bindings.inputs.iter().filter(|_| !options.cast) {
            let array = instance.dnf.arrays.iter().find(|array| array.name == input.name);
            if let Some(array) = array.filter(|array| array.dtype != input.dtype) {
                return Err(options.type_mismatch(input, array.dtype));
            }
        }
        // A library has an online softmax of its own.
        let is_ours = options.realization != Realization::Library;
        if is_ours && options.numerics_of(&instance.dnf) == Numerics::Relaxed {
            instance.rescalings = algebra::relax::relax(&mut instance.dnf);
        }
        Ok(instance)
    }
}

/// The built-in kernel that `name` may be a misspelling of.
pub(crate) fn nearest_builtin(name: &str) -> Option<&'static str> {
    let distance = |builtin: &&str| strsim::osa_distance(builtin, &name.to_lowercase());
    let slips = SLIPS.min(name.len() / EINSUM_WORD_LETTERS);
    Kernel::builtins().min_by_key(distance).filter(|builtin| distance(builtin) <= slips)
}

pub(crate) fn builtins_hint() -> String {
    format!("the built-in kernels are {}", text::list(Kernel::builtins()))
}

/// The error for what is neither a name, a file nor an einsum.
pub(crate) fn unknown(name: &str) -> Error {
    let guess = nearest_builtin(name).map(|builtin| format!("; did you mean `{builtin}`?"));
    Error::input(format!("there is no kernel `{name}`{}", guess.unwrap_or_default()))
        .hint(builtins_hint())
        .hint("a kernel may also be a .moa file, or an einsum string in quotes, like 'ik,kj->ij'")
}

impl Parameter {
    fn of(parameter: &algebra::Parameter) -> Parameter {
        let (name, dtype) = (parameter.name.clone(), parameter.dtype.map(DType::of));
        Parameter { name, role: Role::of(parameter.role), dtype }
    }
}

impl Role {
    pub(crate) fn of(role: algebra::dnf::Role) -> Role {
        match role {
            algebra::dnf::Role::Input => Role::Input,
            algebra::dnf::Role::InOut => Role::InOut,
            _ => Role::Output,
        }
    }
}
