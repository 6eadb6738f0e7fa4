//! The files that `--out` names: which results go to each, and their writing.

use std::io::{self, Write};
use std::path::PathBuf;

use super::arguments::named_path;
use super::safetensors::Existing;
use super::{Content, Destination, Format, Named, Stamp};
use crate::{ArrayInfo, Error, Result, Role, text};

/// A file that results will go to.
pub struct OutputFile {
    pub destination: Destination,
    format: Format,
    /// Positions among the call's arrays.
    pub arrays: Vec<usize>,
}

/// Matches each `--out` with the results among `arrays`, and checks that it can be written.
pub fn outputs(arrays: &[ArrayInfo], arguments: &[PathBuf]) -> Result<Vec<OutputFile>> {
    let results: Vec<usize> =
        (0..arrays.len()).filter(|at| arrays[*at].role != Role::Input).collect();
    let choices = || {
        format!(
            "the kernel's results are {}",
            text::list(results.iter().map(|at| &arrays[*at].name))
        )
    };
    let arguments: Vec<_> = arguments.iter().map(|argument| named_path(argument)).collect();
    let explicit =
        |at: &&usize| arguments.iter().any(|(name, _)| *name == Some(&arrays[**at].name));
    let mut in_order = results.iter().filter(|at| !explicit(at));
    let mut files: Vec<OutputFile> = Vec::new();
    for (name, path) in &arguments {
        let refuse = |why: String| Error::input(why).at(format!("--out {}", path.display()));
        let format = Format::of(path)
            .ok_or_else(|| refuse("the name must end in .npy or .safetensors".into()))?;
        let chosen = match (name, format) {
            (Some(name), _) => {
                let result = results.iter().find(|at| arrays[**at].name == *name);
                vec![
                    *result
                        .ok_or_else(|| refuse(format!("`{name}` is no result")).hint(choices()))?,
                ]
            }
            (None, Format::Npy) => {
                let none_left = || refuse("no result is left for it".into()).hint(choices());
                vec![*in_order.next().ok_or_else(none_left)?]
            }
            (None, Format::Safetensors) => results.clone(),
        };
        if let Some(array) = chosen.iter().map(|at| &arrays[*at]).find(|it| !format.holds(it.dtype))
        {
            let other = if format == Format::Npy { Format::Safetensors } else { Format::Npy };
            return Err(refuse(format!(".{} cannot hold {}", format.name(), array.dtype))
                .hint(format!("write a .{} file of {}", other.name(), array.name)));
        }
        let destination = Destination::check(path, Content::Arrays(format))?;
        match files.iter_mut().find(|file| file.destination.is_same(&destination)) {
            None => files.push(OutputFile { destination, format, arrays: chosen }),
            Some(file) if format == Format::Safetensors && file.format == format => {
                file.arrays.retain(|at| !chosen.contains(at));
                file.arrays.extend(chosen);
            }
            Some(_) => {
                let error = refuse("it is given twice, and .npy holds one array".into());
                return Err(error.hint("a .safetensors file holds several"));
            }
        }
    }
    files.iter().try_for_each(|file| file.existing().map(drop))?;
    Ok(files)
}

/// Writes the results, where `write` writes the elements of the one at a position among `arrays`.
/// No file is replaced until all of them are on disk.
pub fn write(
    files: &[OutputFile],
    arrays: &[ArrayInfo],
    write: impl Fn(usize, &mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let mut left: Vec<&OutputFile> = files.iter().collect();
    while !left.is_empty() {
        let staged = left.drain(..).map(|file| {
            let named = |at: &usize| {
                let ArrayInfo { name, dtype, shape, .. } = &arrays[*at];
                Named { name, dtype: *dtype, shape, data: &[] }
            };
            let named: Vec<Named> = file.arrays.iter().map(named).collect();
            let (seen, existing) = (Stamp::at(file.destination.path()), file.existing()?);
            let elements = |own: usize, out: &mut dyn Write| write(file.arrays[own], out);
            Ok((file, seen, file.format.stream(&named, existing, &file.destination, elements)?))
        });
        for (file, seen, staged) in staged.collect::<Result<Vec<_>>>()? {
            // If another process has written there meanwhile, its tensors are to be kept too.
            if !staged.commit_over(seen)? {
                left.push(file);
            }
        }
    }
    Ok(())
}

impl OutputFile {
    /// What is in the file now, and stays beside the results.
    fn existing(&self) -> Result<Option<Existing>> {
        let path = self.destination.path();
        let has_content = path.metadata().is_ok_and(|about| about.is_file() && about.len() > 0);
        let is_kept = self.format == Format::Safetensors && has_content;
        is_kept.then(|| Existing::open(path)).transpose().map_err(|error| {
            error
                .at(format!("cannot add results to {}", path.display()))
                .hint("what it holds would be lost; remove it, or give the output another name")
        })
    }
}
