//! A kernel before its sizes are known: the way into this crate.

use crate::bindings::{Bindings, Instance};
use crate::dnf::{Dnf, Role};
use crate::dtype::DType;
use crate::einsum::Einsum;
use crate::error::{Error, Source};
use crate::sizes::Sizes;
use crate::syntax::{self, Declaration, Program};
use crate::{limits, lower, prune};

/// A kernel in the kernel language, or an einsum.
#[derive(Clone, Debug)]
pub struct Kernel {
    source: Source,
    signature: Signature,
    body: Body,
}

#[derive(Clone, Debug)]
enum Body {
    Program(Program),
    Einsum(Einsum),
}

/// What a kernel takes and gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    /// The kernel's name. That of an einsum is `einsum`.
    pub name: String,
    /// The array arguments, in order. Those of an einsum are `A`, `B`, `C`, …
    pub inputs: Vec<Parameter>,
    /// The `inout` arguments, then the other results. That of an einsum is `out`.
    pub results: Vec<Parameter>,
    /// The run-time integers, in order.
    pub integers: Vec<String>,
    /// The sizes, each with the value that it has when nothing is given.
    pub sizes: Vec<(String, Option<i64>)>,
}

/// An array argument or a result.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// Its name.
    pub name: String,
    /// `Input`, `InOut` or `Output`.
    pub role: Role,
    /// The declared element type. An einsum has none.
    pub dtype: Option<DType>,
    /// The dimensions as written. In an einsum, `...` stands for any number of them.
    pub dimensions: Vec<String>,
}

impl Kernel {
    /// Reads the text of a kernel. `origin` names it in messages.
    pub fn parse(origin: &str, text: &str) -> Result<Kernel, Error> {
        let source = source(origin, text)?;
        let program = syntax::parse(&source.text).map_err(|error| source.locate(error))?;
        Ok(Kernel { signature: signature(&program, &source), source, body: Body::Program(program) })
    }

    /// Reads an einsum string. The ranks of its operands come later, with the [`Bindings`].
    pub fn einsum(string: &str) -> Result<Kernel, Error> {
        let source = source("einsum", string)?;
        let einsum = Einsum::parse(&source.text).map_err(|error| source.locate(error))?;
        Ok(Kernel { signature: einsum.signature(), source, body: Body::Einsum(einsum) })
    }

    /// What it takes and gives.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Its text, or its einsum string.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// Its text in the kernel language. That of an einsum depends on the sizes and the types.
    pub fn source(&self, bindings: &Bindings) -> Result<String, Error> {
        match &self.body {
            Body::Program(_) => Ok(self.source.text.clone()),
            Body::Einsum(einsum) => {
                einsum.source(bindings).map_err(|error| self.source.locate(error))
            }
        }
    }

    /// The name and the shape of each argument and result. Nothing is proved of the statements.
    pub fn shapes(&self, bindings: &Bindings) -> Result<Vec<(String, Vec<i64>)>, Error> {
        let arrays = match &self.body {
            Body::Program(program) => Sizes::resolve(program, bindings)
                .and_then(|sizes| sizes.arrays(&self.source, bindings))
                .map_err(|error| self.source.locate(error))?,
            Body::Einsum(_) => self.dnf(bindings)?.arrays,
        };
        Ok(arrays
            .iter()
            .filter(|array| array.role.is_visible())
            .map(|array| (array.name.clone(), array.external().1))
            .collect())
    }

    /// Its name, or an einsum's string.
    pub fn name(&self) -> &str {
        if self.is_einsum() { self.text().trim() } else { &self.signature().name }
    }

    /// Whether it is an einsum.
    pub fn is_einsum(&self) -> bool {
        matches!(self.body, Body::Einsum(_))
    }

    /// Settles the sizes, proves every read in range and reduces the kernel to its normal form.
    pub fn bind(&self, bindings: &Bindings) -> Result<Instance, Error> {
        let mut instance = self.bind_as_written(bindings)?;
        prune::prune(&mut instance.dnf);
        Ok(instance)
    }

    /// The same with every term and every element that the text states, needed or not.
    pub fn bind_as_written(&self, bindings: &Bindings) -> Result<Instance, Error> {
        match &self.body {
            Body::Program(program) => lower::instance(program, &self.source, bindings),
            Body::Einsum(einsum) => einsum.instance(bindings),
        }
        .map_err(|error| self.source.locate(error))
    }

    /// The normal form alone.
    pub fn dnf(&self, bindings: &Bindings) -> Result<Dnf, Error> {
        Ok(self.bind(bindings)?.dnf)
    }
}

fn source(origin: &str, text: &str) -> Result<Source, Error> {
    if text.len() <= limits::SOURCE_BYTES {
        return Ok(Source::new(origin, text));
    }
    let (bytes, limit) = (text.len(), limits::SOURCE_BYTES);
    Err(Error::new(format!("{origin} has {bytes} bytes, and the limit for a kernel is {limit}"))
        .with_hint("check that this is the right file"))
}

fn signature(program: &Program, source: &Source) -> Signature {
    let parameter = |array: &Declaration| Parameter {
        name: array.name.text.clone(),
        role: array.role,
        dtype: Some(array.dtype),
        dimensions: array.dimensions.iter().map(|node| source.quote(node.span)).collect(),
    };
    let all_but =
        |role| program.arrays.iter().filter(|array| array.role != role).map(parameter).collect();
    let defaults = Sizes::defaults(program);
    let size = |name: &str| (name.to_owned(), defaults.get(name));
    Signature {
        name: program.name.text.clone(),
        inputs: all_but(Role::Output),
        results: all_but(Role::Input),
        integers: program.integers.iter().map(|(name, _)| name.text.clone()).collect(),
        sizes: program.size_names().into_iter().map(size).collect(),
    }
}
