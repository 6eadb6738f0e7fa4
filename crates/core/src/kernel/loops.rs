//! A kernel that stands for a function of C or Fortran.

use std::path::Path;
use std::sync::Arc;

use rhocast_algebra::{self as algebra, Instance};
use rhocast_loops::{self as loops, Argument, Fit, Function, Language, Translation};

use super::Kernel;
use crate::files::{self, Content};
use crate::{Error, ErrorKind, Options, Result};

/// The function that a kernel was made of, and how.
#[derive(Debug)]
pub struct Origin {
    pub function: Arc<Function>,
    pub fit: Fit,
    pub translation: Translation,
}

pub(crate) fn from_loops(error: loops::Error) -> Error {
    match error {
        loops::Error::Input(message) => Error::input(message),
        loops::Error::Environment(message) => Error::new(ErrorKind::Environment, message),
    }
}

impl Origin {
    /// The name that a user's word stands for among some. Fortran takes no notice of case.
    pub fn spelling<'a>(&self, word: &str, mut names: impl Iterator<Item = &'a str>) -> String {
        let is_blind = self.function.language() == Language::Fortran;
        names.find(|name| is_blind && name.eq_ignore_ascii_case(word)).unwrap_or(word).into()
    }

    pub fn argument(&self, name: &str) -> Option<&Argument> {
        self.translation.arguments.iter().find(|it| it.name == name)
    }

    /// Whether the kernel has its arrays' dimensions in the reverse of their declared order.
    pub fn is_reversed(&self) -> bool {
        self.function.language() == Language::Fortran
    }
}

#[doc(hidden)]
impl Kernel {
    pub fn origin(&self) -> Option<&Origin> {
        self.1.as_deref()
    }

    /// Whether it has the dimensions of some array in another order than its source has.
    pub fn reverses_dimensions(&self) -> bool {
        let has_matrix = |it: &Origin| it.translation.arguments.iter().any(|array| !array.is_flat);
        self.origin().is_some_and(|it| it.is_reversed() && has_matrix(it))
    }

    /// Whether a word names a file of C or Fortran.
    pub fn is_loop_nest(word: &str) -> bool {
        Language::of(Path::new(word)).is_some()
    }

    pub(super) fn from_loops(path: &Path, language: Language, options: &Options) -> Result<Kernel> {
        let function = Function::read(path, language, &options.reading).map_err(from_loops)?;
        function.files().try_for_each(|file| files::reads(file, Content::Kernel))?;
        Kernel::translated(
            function.into(),
            Fit { keeps_order: options.keeps_order, ..Fit::default() },
            Function::translate,
        )
    }

    fn translated(
        function: Arc<Function>,
        fit: Fit,
        translate: fn(&Function, &Fit) -> std::result::Result<Translation, loops::Error>,
    ) -> Result<Kernel> {
        let translation = translate(&function, &fit).map_err(from_loops)?;
        let parsed = algebra::Kernel::parse(function.name(), &translation.text);
        let parsed =
            parsed.map_err(|error| Error::input(translation.describe(&function, &error)))?;
        Ok(Kernel(parsed.into(), Some(Origin { function, fit, translation }.into())))
    }

    /// The kernel of the same function, with another fit.
    pub fn refitted(&self, change: impl FnOnce(&mut Fit)) -> Result<Kernel> {
        let Some(origin) = self.origin() else { return Ok(self.clone()) };
        let mut fit = origin.fit.clone();
        change(&mut fit);
        if fit == origin.fit {
            Ok(self.clone())
        } else {
            Kernel::translated(origin.function.clone(), fit, Function::translate)
        }
    }

    /// The kernel of the same function with every loop as it is written, if it stands for one.
    pub(crate) fn as_written(&self) -> Option<Kernel> {
        let origin = self.origin()?;
        Kernel::translated(origin.function.clone(), origin.fit.clone(), Function::as_written).ok()
    }

    /// Whether an `inout` needs no file, since its function starts by writing it.
    pub(crate) fn may_start_as_zeros(&self, name: &str) -> bool {
        self.origin().and_then(|it| it.argument(name)).is_some_and(|it| it.is_written_first)
    }

    /// An error of the kernel language, at its place in what the user wrote.
    pub(crate) fn located(&self, error: algebra::Error) -> Error {
        Error::input(
            self.origin().map_or_else(
                || error.to_string(),
                |it| it.translation.describe(&it.function, &error),
            ),
        )
    }

    /// Refuses a kernel that stands for a function, for something that takes its arrays in other ways.
    pub fn require_own_text(&self, what: &str) -> Result<()> {
        let Some(file) = self.origin().and_then(|it| it.function.files().next()) else {
            return Ok(());
        };
        Err(Error::input(format!("{what} takes a kernel, and {} is a loop nest", file.display()))
            .hint(format!("`rhocast emit {} --target moa` writes its kernel, with the arrays as they lie in memory", file.display())))
    }

    /// Whether the options leave a size without a value, and have no fault in those that they give.
    pub(crate) fn has_open_sizes(&self, options: &Options) -> bool {
        let is_given = |size: &str| options.bindings.values.iter().any(|(name, _)| name == size);
        // The fault of a given value, such as an unknown name, has no place in the text.
        let fault = self.0.shapes(&options.bindings).err();
        self.defaults().any(|(size, default)| default.is_none() && !is_given(size))
            && fault.is_none_or(|fault| fault.position().is_some())
    }

    /// Its text in the kernel language. That of a function has the sizes of `instance` as defaults.
    pub fn source(&self, options: &Options, instance: Option<&Instance>) -> Result<String> {
        let given = instance
            .iter()
            .flat_map(|it| &it.sizes)
            .filter(|size| size.source != algebra::SizeSource::Default);
        let mut sizes: Vec<(String, i64)> =
            given.map(|size| (size.name.clone(), size.value)).collect();
        sizes.extend(options.bindings.values.iter().filter(|_| instance.is_none()).cloned());
        self.refitted(|fit| fit.sizes = sizes)?.0.source(&options.bindings).map_err(Error::input)
    }
}
