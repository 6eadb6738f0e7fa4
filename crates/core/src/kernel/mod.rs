//! A kernel before its sizes are known.

mod loops;

use std::path::Path;
use std::sync::Arc;

use rhocast_algebra::{self as algebra, BUILTINS, Instance};
use rhocast_loops::{Language, Reading};

use crate::error::describe;
use crate::files::{self, Content};
use crate::{Error, ErrorKind, Numerics, Options, Parameter, Realization, Result, text};

pub use loops::Origin;
pub(crate) use loops::from_loops;

/// A word with more letters than this is more likely a mistyped name than an einsum such as `ii`.
const EINSUM_WORD_LETTERS: usize = 3;
/// A word within this many edits of a built-in's name is taken for a slip of the finger.
const SLIPS: usize = 2;

/// A size of no more than this counts heads, channels or taps, and stays when the others grow.
pub(crate) const STRUCTURAL: i64 = 8;

/// What to compute: a kernel in the kernel language, an einsum, or a loop nest in C or Fortran. Cloning
/// it is cheap.
#[derive(Clone, Debug)]
pub struct Kernel(#[doc(hidden)] pub Arc<algebra::Kernel>, Option<Arc<Origin>>);

impl Kernel {
    /// A built-in kernel's name, a file's path, a kernel's source text, or an einsum string.
    ///
    /// A bare word of more than three letters is a name: [`Kernel::einsum`] takes `ijkl` too.
    pub fn new(kernel: &str) -> Result<Kernel> {
        let path = Path::new(kernel);
        let is_word = kernel.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_einsum = if is_word {
            kernel.chars().count() <= EINSUM_WORD_LETTERS && kernel.chars().all(char::is_alphabetic)
        } else {
            [",", "->", "...", " "].iter().any(|mark| kernel.contains(mark))
        };
        if let Some(builtin) = algebra::builtin(kernel) {
            Ok(builtin.into())
        } else if path.is_file() && !(is_word && is_einsum) {
            Kernel::from_file(path)
        } else if kernel.contains(['{', '\n']) || kernel.starts_with("kernel ") {
            Kernel::from_source(kernel)
        } else if is_source(path) || kernel.contains('/') {
            Kernel::from_file(path)
        } else if is_einsum {
            Kernel::einsum(kernel)
        } else {
            Err(unknown(kernel))
        }
    }

    /// The kernel in a `.moa` file, or that of the only loop nest in a file of C or Fortran.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Kernel> {
        let path = path.as_ref();
        if let Some(language) = Language::of(path) {
            return Kernel::from_loops(path, language, &Options::new());
        }
        files::reads(path, Content::Kernel)?;
        let limit = algebra::limits::SOURCE_BYTES;
        let fault = |cause: String| Error::input(cause).at(path.display());
        let bytes = text::read_start(path, limit as u64 + 1).map_err(|it| fault(describe(&it)))?;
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
        Ok(algebra::Kernel::einsum(string).map_err(Error::input)?.into())
    }

    fn parse(origin: &str, text: &str) -> Result<Kernel> {
        Ok(algebra::Kernel::parse(origin, text).map_err(Error::input)?.into())
    }

    /// The names of the built-in kernels.
    pub fn builtins() -> impl Iterator<Item = &'static str> {
        BUILTINS.iter().map(|(name, _)| *name)
    }

    /// Its name, or an einsum's string.
    pub fn name(&self) -> &str {
        self.0.name()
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
}

#[doc(hidden)]
impl Kernel {
    /// [`Kernel::new`], with the options that say how a file of C or Fortran is read.
    pub fn open(kernel: &str, options: &Options) -> Result<Kernel> {
        let Reading { function, defines, includes } = &options.reading;
        match Language::of(Path::new(kernel)).filter(|_| !kernel.contains(['{', '\n'])) {
            Some(language) => Kernel::from_loops(Path::new(kernel), language, options),
            None if function.is_some()
                || options.keeps_order
                || !defines.is_empty()
                || !includes.is_empty() =>
            {
                Err(Error::input(
                    "--function, --keep-order, -D and -I are for a file of C or Fortran",
                )
                .hint("in a kernel, `sum[serial]` keeps the order of a sum"))
            }
            None => Kernel::new(kernel),
        }
    }

    /// Its sizes, each with the value that it has when nothing is given.
    pub fn defaults(&self) -> impl Iterator<Item = (&str, Option<i64>)> {
        self.0.signature().sizes.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// Refuses a name that is none of its sizes.
    pub fn check_size(&self, name: &str) -> Result<()> {
        if self.sizes().all(|size| size != name) {
            return Err(Error::input(format!("{} has no size `{name}`", self.name()))
                .hint(format!("its sizes are {}", text::list(self.sizes()))));
        }
        Ok(())
    }

    /// Whether [`Options::dtype`] can be this type.
    pub fn takes(&self, dtype: algebra::DType) -> bool {
        dtype.is_float() || (self.0.is_einsum() && dtype != algebra::DType::I4)
    }

    /// All that can be settled without a machine.
    pub fn bind(&self, options: &Options) -> Result<Instance> {
        self.bind_by(algebra::Kernel::bind, options)
    }

    /// The same, with the DNF that `bind` makes.
    pub fn bind_by(
        &self,
        bind: fn(
            &algebra::Kernel,
            &algebra::Bindings,
        ) -> std::result::Result<Instance, algebra::Error>,
        options: &Options,
    ) -> Result<Instance> {
        options.check()?;
        if let Some(dtype) = options.bindings.dtype.filter(|dtype| !self.takes(*dtype)) {
            let (whose, all) = match self.0.is_einsum() {
                true => ("an einsum", "any but i4".into()),
                false => ("real arrays", text::list(algebra::DType::ALL.iter().rev())),
            };
            let message =
                format!("`{dtype}` is not an element type for {whose}, which can have {all}");
            return Err(Error::new(ErrorKind::ElementType, message)
                .hint("a kernel's text declares the other types"));
        }
        let mut instance = bind(&self.0, &options.bindings).map_err(|error| self.located(error))?;
        for input in &options.bindings.inputs {
            let array = instance.dnf.arrays.iter().find(|array| array.name == input.name);
            array.map_or(Ok(()), |array| options.check_type(input, array))?;
        }

        options.observations().for_each(|observed| observed.refine(&mut instance.dnf));
        // A library has an online softmax of its own.
        let is_ours = options.realization != Realization::Library;
        if is_ours && options.numerics_of(&instance.dnf) == Numerics::Relaxed {
            instance.rescalings = algebra::relax::relax(&mut instance.dnf);
        }
        Ok(instance)
    }
}

#[doc(hidden)]
impl From<algebra::Kernel> for Kernel {
    fn from(kernel: algebra::Kernel) -> Kernel {
        Kernel(kernel.into(), None)
    }
}

/// Whether a path has the extension of a kernel, or of C or Fortran.
pub(crate) fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("moa"))
        || Language::of(path).is_some()
}

/// The built-in kernel that `name` may be a misspelling of.
pub fn nearest_builtin(name: &str) -> Option<&'static str> {
    let distance = |builtin: &&str| strsim::osa_distance(builtin, &name.to_lowercase());
    let slips = SLIPS.min(name.len() / EINSUM_WORD_LETTERS);
    Kernel::builtins().min_by_key(distance).filter(|builtin| distance(builtin) <= slips)
}

pub fn builtins_hint() -> String {
    format!("the built-in kernels are {}", text::list(Kernel::builtins()))
}

/// The error for what is neither a name, a file nor an einsum.
pub fn unknown(name: &str) -> Error {
    let guess = nearest_builtin(name).map(|builtin| format!("; did you mean `{builtin}`?"));
    Error::input(format!("there is no kernel `{name}`{}", guess.unwrap_or_default()))
        .hint(builtins_hint())
        .hint("a kernel may also be a .moa, .c or .f90 file, or an einsum in quotes, like 'ik,kj->ij'")
}
