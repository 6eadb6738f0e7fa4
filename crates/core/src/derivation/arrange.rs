//! Fits the kernel of a C or Fortran function to what its user gives: names in another case, values for
//! real parameters, and arrays in their declared shapes, flat, or longer than the loops need.

use std::path::PathBuf;

use rhocast_algebra::Instance;

use crate::files::arguments::InputFile;
use crate::files::{Stored, named_path};
use crate::{ArrayInfo, Derivation, Error, Kernel, Options, Result};

#[doc(hidden)]
impl Kernel {
    /// Each `[NAME=]FILE` with the name as the kernel spells it.
    pub fn respelled(&self, arguments: &[PathBuf]) -> Vec<PathBuf> {
        let arrays = [self.inputs(), self.results()].concat();
        let respell = |argument: &PathBuf| match (self.origin(), named_path(argument)) {
            (Some(origin), (Some(name), path)) => {
                let name = origin.spelling(name, arrays.iter().map(|it| it.name.as_str()));
                format!("{name}={}", path.display()).into()
            }
            _ => argument.clone(),
        };
        arguments.iter().map(respell).collect()
    }

    /// Makes constants of the real parameters that the options give values, and takes those out of the options.
    pub fn with_constants(&self, options: &mut Options) -> Result<Kernel> {
        let mut reals = std::mem::take(&mut options.reals);
        let coefficients = self
            .origin()
            .into_iter()
            .flat_map(|it| &it.translation.arguments)
            .filter(|it| it.is_coefficient)
            .collect::<Vec<_>>();
        let names = || coefficients.iter().map(|it| it.name.as_str());
        let spell = |name: &mut String| {
            self.origin()
                .into_iter()
                .for_each(|it| *name = it.spelling(name, self.sizes().chain(names())))
        };
        options.bindings.values.iter_mut().for_each(|(name, _)| spell(name));
        reals.iter_mut().for_each(|(name, _)| spell(name));
        let whole =
            options.bindings.values.extract_if(.., |(name, _)| names().any(|own| own == name));
        reals.extend(whole.map(|(name, value)| (name, value as f64)));
        match reals.iter().find(|(name, _)| names().all(|own| own != name)) {
            Some((name, value)) => Err(Error::input(format!(
                "{name}={value}: only a real parameter that is not assigned takes such a value"
            ))),
            None => self.refitted(|fit| fit.constants.extend(reals)),
        }
    }

    /// The kernel that suits these files, its options, and its instance.
    pub(super) fn arranged(
        &self,
        options: &Options,
        files: &mut [InputFile],
    ) -> Result<(Kernel, Options, Instance)> {
        let is_reversed = self.origin().is_some_and(|it| it.is_reversed());
        let mut options = options.clone();
        options.file_shapes =
            files.iter().map(|file| (file.name.clone(), file.stored.shape.clone())).collect();
        for Stored { shape, column_major, .. } in
            files.iter_mut().map(|file| &mut file.stored).filter(|_| is_reversed)
        {
            shape.reverse();
            *column_major = !*column_major;
        }
        let options = options.with_files(files);
        let (first, origin) = match (self.bind(&options), self.origin()) {
            (Ok(instance), _) => return Ok((self.clone(), options, instance)),
            (Err(error), None) => return Err(error),
            (Err(error), Some(origin)) => (error, origin),
        };
        // The rows of a pointer and its length are guesses, which these sizes may prove wrong.
        let without_guesses = |overestimates: bool| {
            let assumed = origin.translation.arguments.iter().filter(|it| it.has_assumed_rows);
            let kernel = self.refitted(|fit| {
                fit.flat.extend(assumed.map(|it| it.name.clone()));
                fit.overestimates = overestimates;
            });
            kernel?.reshaped(&options)
        };
        let outcome = self.reshaped(&options).or_else(|error| {
            without_guesses(false).or_else(|_| without_guesses(true)).map_err(|_| error)
        });
        let has_loose =
            options.bindings.inputs.iter().any(|input| {
                origin.argument(&input.name).is_some_and(|it| it.is_flat || it.is_open)
            });
        outcome.map_err(|error| match if has_loose { error } else { first } {
            error if is_reversed && error.headline().contains("shape") => {
                error.hint("a file has an array's declared shape; this message shows shapes as the kernel has them, in reverse")
            }
            error => error,
        })
    }

    /// The same where the sizes are known without the flat arrays and the open ones, which then only need
    /// enough elements.
    fn reshaped(&self, options: &Options) -> Result<(Kernel, Options, Instance)> {
        let argument = |name: &str| self.origin().and_then(|it| it.argument(name));
        let mut known = options.clone();
        let loose: Vec<_> = known
            .bindings
            .inputs
            .extract_if(.., |it| argument(&it.name).is_some_and(|it| it.is_flat || it.is_open))
            .collect();
        let is_open = |name: &&String| argument(name).is_some_and(|it| it.is_open);
        let kernel = self.refitted(|fit| {
            fit.longer.extend(loose.iter().map(|it| &it.name).filter(is_open).cloned())
        })?;
        // One that keeps a single dimension gives its length now, which nothing else may.
        let rank = |name: &str| {
            kernel
                .0
                .signature()
                .inputs
                .iter()
                .find(|it| it.name == name)
                .map_or(0, |it| it.dimensions.len())
        };
        let mut later = Vec::new();
        for mut input in loose {
            match argument(&input.name).is_some_and(|it| it.is_flat) {
                true if rank(&input.name) == 1 => input.shape = vec![input.shape.iter().product()],
                true => {
                    later.push(input);
                    continue;
                }
                false => {}
            }
            known.bindings.inputs.push(input);
        }
        let shapes = kernel.0.shapes(&known.bindings).map_err(|error| kernel.located(error))?;
        for mut input in later {
            let mut shape = shapes
                .iter()
                .find(|(name, _)| *name == input.name)
                .map(|it| it.1.clone())
                .unwrap_or_default();
            let (count, row): (i64, i64) =
                (input.shape.iter().product(), shape.iter().skip(1).product());
            if shape.len() > 1 && (row == 0 || count % row != 0) {
                return self.refitted(|fit| fit.flat.extend([input.name]))?.reshaped(options);
            }
            shape.iter_mut().take(1).for_each(|rows| *rows = count / row);
            if count == shape.iter().product::<i64>() {
                input.shape = shape;
            }
            known.bindings.inputs.push(input);
        }
        kernel.bind(&known).map(|instance| (kernel, known, instance))
    }
}

impl Derivation {
    /// An array as its user's files have it: in the shape of the file that gave it, or else as it is declared.
    /// With it comes the layout of the kernel's elements in that shape.
    pub(crate) fn in_files(&self, array: &ArrayInfo) -> (ArrayInfo, Stored) {
        let (origin, given) = (self.kernel().origin(), &self.options().file_shapes);
        let is_flat =
            |name: &str| origin.and_then(|it| it.argument(name)).is_some_and(|it| it.is_flat);
        let is_split =
            |name: &str| self.arrays().iter().any(|it| it.name == name && it.shape.len() > 1);
        let column_major = origin.is_some_and(|it| it.is_reversed());
        let comes_flat =
            given.iter().any(|(name, shape)| is_flat(name) && is_split(name) && shape.len() == 1);
        let shape = match given.iter().find(|(name, _)| *name == array.name && origin.is_some()) {
            Some((_, shape)) => shape.clone(),
            None if is_flat(&array.name) && is_split(&array.name) && comes_flat => {
                vec![array.elements()]
            }
            None if column_major => array.shape.iter().rev().copied().collect(),
            None => array.shape.clone(),
        };
        let stored = Stored {
            dtype: array.dtype,
            shape: shape.clone(),
            offset: 0,
            swapped: false,
            column_major,
        };
        (ArrayInfo { shape, ..array.clone() }, stored)
    }
}

#[cfg(test)]
mod tests {
    use crate::derivation::Problem;
    use crate::{Kernel, Options};

    #[test]
    fn a_pointer_is_long_enough_where_the_terms_of_its_subscript_pull_different_ways() {
        let text = "void f(int n, int e, const double *b, double y[n]) {\n\
            for (int i = 0; i < n; i++) y[i] = b[(n - i) / 3 * e + i];\n}\n";
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("f.c");
        std::fs::write(&path, text).unwrap();
        let options = Options::new().size("n", 5).size("e", 44);
        let kernel = Kernel::open(path.to_str().unwrap(), &options).unwrap();
        assert!(kernel.bind(&options).is_err(), "the first guess suffices, so this tests nothing");
        Problem::new(kernel, options, &[]).unwrap();
    }
}
