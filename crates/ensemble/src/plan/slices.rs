//! The parts of the inputs that a share reads: where they are, and whether they are the planned ones.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use rhocast_algebra::dnf::Role;
use rhocast_algebra::share::{Region, Share, whole};
use rhocast_core::files::arguments::{InputFile, Loaded};
use rhocast_core::files::{self, ArrayFile, Content, Format, Stored};
use rhocast_core::run::Generator;
use rhocast_core::{DType, Error, ErrorKind, Result, text};
use rhocast_device::{Buffer, MappedFile};
use sha2::{Digest, Sha256};

use super::{Plan, beside};
use crate::format::plan as file;
use crate::job::Job;

/// A slice is hashed in pieces of about this size, so that none is copied whole.
const PIECE_BYTES: usize = 64 << 20;

/// Calls `f` with each run of neighbouring elements of a region in a row-major array, in order.
pub fn for_each_run(shape: &[i64], region: &[Range<i64>], mut f: impl FnMut(Range<usize>)) {
    fn walk(shape: &[i64], region: &[Range<i64>], outer: i64, f: &mut impl FnMut(Range<usize>)) {
        let ([extent, inner @ ..], [range, rest @ ..]) = (shape, region) else { return f(0..1) };
        if rest == whole(inner) {
            let (row, first) = (inner.iter().product::<i64>(), outer * extent);
            return f(((first + range.start) * row) as usize..((first + range.end) * row) as usize);
        }
        range.clone().for_each(|at| walk(inner, rest, outer * extent + at, f));
    }
    if !region.iter().any(Range::is_empty) {
        walk(shape, region, 0, &mut f);
    }
}

pub fn extents(region: &[Range<i64>]) -> Vec<usize> {
    region.iter().map(|range| (range.end - range.start) as usize).collect()
}

fn signed(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|extent| *extent as i64).collect()
}

/// A buffer for a region, of which `fill` gets each run: its elements in the whole array, and its room.
fn by_runs(
    shape: &[i64],
    region: &[Range<i64>],
    width: usize,
    mut fill: impl FnMut(Range<usize>, &mut [u8]),
) -> Result<Buffer> {
    let elements: usize = extents(region).iter().product();
    let (mut buffer, mut at) = (Buffer::zeroed(elements * width).map_err(Error::from_device)?, 0);
    for_each_run(shape, region, |run| {
        at += run.len() * width;
        fill(run.clone(), &mut buffer[at - run.len() * width..at]);
    });
    Ok(buffer)
}

/// A region of a file's array, as `dtype`. No page of the file outside it is touched.
fn read(file: &InputFile, region: &[Range<i64>], dtype: DType) -> Result<Loaded> {
    let (stored, map) = (&file.stored, MappedFile::open(&file.path).map_err(Error::input)?);
    let (start, width) = (stored.offset as usize, stored.dtype.bytes());
    if stored.bytes().is_none_or(|bytes| start + bytes as usize > map.len()) {
        return Err(
            Error::input("the file became shorter while it was read").at(file.path.display())
        );
    }
    let bytes = |run: Range<usize>| start + run.start * width..start + run.end * width;
    let own = Stored { shape: extents(region), offset: 0, ..stored.clone() };
    let (mut shape, mut as_stored) = (signed(&stored.shape), region.to_vec());
    if stored.column_major {
        shape.reverse();
        as_stored.reverse();
    }
    let (mut first, mut runs) = (0..0, 0);
    for_each_run(&shape, &as_stored, |run| (first, runs) = (run, runs + 1));
    if runs == 1 && stored.is_usable_as(dtype) {
        return Ok(Loaded::Mapped(map, bytes(first)));
    }
    let dense =
        by_runs(&shape, &as_stored, width, |run, room| room.copy_from_slice(&map[bytes(run)]))?;
    map.check().map_err(Error::input)?;
    if own.is_usable_as(dtype) {
        return Ok(Loaded::Copied(dense));
    }
    file.convert(&dense, region, dtype)
}

/// The hash of what [`read`] gives.
fn hash(file: &InputFile, region: &Region, dtype: DType) -> Result<String> {
    fn feed(hash: &mut Sha256, file: &InputFile, region: &mut Region, dtype: DType) -> Result<()> {
        let bytes = extents(region).iter().product::<usize>() * dtype.bytes();
        let long = region.iter().position(|range| range.end - range.start > 1);
        let Some(dimension) = long.filter(|_| bytes > PIECE_BYTES) else {
            return read(file, region, dtype)?.read(|piece| hash.update(piece));
        };
        let all = region[dimension].clone();
        let middle = all.start.midpoint(all.end);
        for half in [all.start..middle, middle..all.end] {
            region[dimension] = half;
            feed(hash, file, region, dtype)?;
        }
        region[dimension] = all;
        Ok(())
    }
    let mut hash = Sha256::new();
    feed(&mut hash, file, &mut region.clone(), dtype)?;
    Ok(format!("{:x}", hash.finalize()))
}

/// The arguments of a share, each with its region and its type as a file has them.
pub fn arguments(share: &Share) -> impl Iterator<Item = (&str, &Region, DType)> {
    let given =
        share.dnf.arrays.iter().zip(&share.windows).filter(|(array, _)| array.role != Role::Output);
    given.map(|(array, window)| (&*array.name, &window.region, DType::of(array.external().0)))
}

impl Plan {
    /// Where a packed slice of an input lies, beside a plan, and in which format.
    pub(super) fn packed(&self, plan: &Path, name: &str, hash: &str) -> (PathBuf, Format) {
        let input = self.file.problem.inputs.iter().find(|input| input.name == name);
        let dtype = input.and_then(|input| input.dtype.parse().ok());
        let format = if dtype.is_none_or(|it| Format::Safetensors.holds(it)) {
            Format::Safetensors
        } else {
            Format::Npy
        };
        (beside(plan, "slices").join(format!("{}.{}", &hash[..16], format.name())), format)
    }

    /// Puts the files that are at hand into a plan that will be at `path`.
    pub(super) fn record_inputs(&mut self, path: &Path) -> Result<()> {
        let canonical =
            |path: &Path| path.canonicalize().map_err(|error| Error::io(error).at(path.display()));
        let folder = canonical(
            path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(".".as_ref()),
        )?;
        for input in &mut self.file.problem.inputs {
            let Some(file) = self.files.iter().find(|file| file.name == input.name) else {
                continue;
            };
            let entries = ArrayFile::open(&file.path)?.entries.into_iter();
            let array = entries
                .filter(|entry| entry.stored.as_ref() == Ok(&file.stored))
                .find_map(|entry| entry.name);
            let absolute = canonical(&file.path)?;
            let paths =
                [relative(&folder, &absolute), absolute].map(|path| path.to_string_lossy().into());
            let sha256 = hash(file, &whole(&signed(&input.shape)), input.dtype.parse()?)?;
            input.file = Some(file::InputFile { paths: paths.into(), array, sha256 });
        }
        Ok(())
    }

    /// Hashes the slices of the shares whose numbers are `first` or more.
    pub(super) fn record_slices(&mut self, first: usize) -> Result<()> {
        if self.file.problem.inputs.iter().all(|input| input.file.is_none()) {
            return Ok(());
        }
        let (job, cut) = self.job()?;
        let (mut sources, mut hashes) = (HashMap::new(), HashMap::new());
        for input in &self.file.problem.inputs {
            let Some(file) = &input.file else { continue };
            // Before the plan is saved, the hashes have just been taken of the files at hand.
            let at_hand =
                self.files.iter().find(|own| own.name == input.name && self.path.is_none());
            sources.insert(
                &*input.name,
                at_hand.cloned().map_or_else(|| self.whole_input(input), Ok)?,
            );
            hashes.insert((input.name.clone(), whole(&signed(&input.shape))), file.sha256.clone());
        }
        for planned in self.file.shares.iter_mut().filter(|share| share.number >= first) {
            let share = job.share(&cut, planned.start..planned.start + planned.count);
            for (name, region, dtype) in arguments(&share) {
                let Some(source) = sources.get(name) else { continue };
                let key = (name.to_owned(), region.clone());
                let own =
                    hashes.get(&key).cloned().map_or_else(|| hash(source, region, dtype), Ok)?;
                hashes.insert(key, own.clone());
                planned.slices.insert(name.into(), own);
            }
        }
        Ok(())
    }

    /// A region of an input. With `expected`, that is its hash, and no more than it is read.
    /// Without, it is a copy.
    pub(super) fn slice(
        &self,
        job: &Job,
        name: &str,
        region: &Region,
        expected: Option<&String>,
    ) -> Result<Loaded> {
        let inputs = &self.file.problem.inputs;
        let at = inputs
            .iter()
            .position(|input| input.name == name)
            .expect("a job has its plan's inputs");
        let (input, dtype) = (&inputs[at], inputs[at].dtype.parse::<DType>()?);
        if input.file.is_none() {
            let generator = Generator::of(job.dnf(), at, self.file.problem.seed);
            let fill = |run: Range<usize>, room: &mut [u8]| generator.fill(run.start, room);
            return by_runs(&signed(&input.shape), region, dtype.bytes(), fill).map(Loaded::Copied);
        }
        let Some(expected) = expected else {
            let copy = read(&self.whole_input(input)?, region, dtype)?.read(Buffer::copy_of)?;
            return copy.map(Loaded::Copied).map_err(Error::from_device);
        };
        let checked = |file: &InputFile, region: &Region| {
            let slice = read(file, region, dtype)?;
            Ok((slice.read(file::sha256)? == *expected).then_some(slice))
        };
        let path = self.packed(self.path()?, name, expected).0;
        if !path.exists() || self.files.iter().any(|file| file.name == name) {
            return self.first_match(input, |file| checked(file, region));
        }
        let file = open(&path, input, None)?;
        let slice = (file.stored.shape == extents(region))
            .then(|| checked(&file, &whole(&signed(&file.stored.shape))));
        slice
            .transpose()?
            .flatten()
            .ok_or_else(|| changed(name, &path).hint("pack the share again"))
    }

    /// Counts the plan's arrays and finished shares as inputs, for a command that reads none of them.
    #[doc(hidden)]
    pub fn guard_files(&self) -> Result<()> {
        let plan = self.path()?;
        let recorded = self.file.problem.inputs.iter().flat_map(|input| &input.file);
        let slices = self.file.shares.iter().flat_map(|share| &share.slices);
        let whole = recorded.flat_map(|file| places(plan, file));
        for path in whole.chain(slices.map(|(name, hash)| self.packed(plan, name, hash).0)) {
            files::reads(&path, Content::Arrays(Format::of(&path).unwrap_or(Format::Npy)))?;
        }
        let mut shares = self.file.shares.iter();
        shares.try_for_each(|share| files::reads(&self.result_path(share.number)?, Content::Share))
    }

    /// The file of an input, once all of it has been found unchanged.
    fn whole_input(&self, input: &file::Input) -> Result<InputFile> {
        let (region, dtype) = (whole(&signed(&input.shape)), input.dtype.parse()?);
        let is_planned = |own: String| input.file.as_ref().is_some_and(|file| file.sha256 == own);
        self.first_match(input, |file| {
            Ok(is_planned(hash(file, &region, dtype)?).then(|| file.clone()))
        })
    }

    /// What `accept` makes of the first file that has the planned elements: the one that was given,
    /// or else one at its place from the plan, beside the plan, or where it was.
    fn first_match<T>(
        &self,
        input: &file::Input,
        accept: impl Fn(&InputFile) -> Result<Option<T>>,
    ) -> Result<T> {
        let name = &input.name;
        let attempt = |file: InputFile| {
            let found =
                (file.stored.shape == input.shape).then(|| accept(&file)).transpose()?.flatten();
            found.ok_or_else(|| {
                changed(name, &file.path)
                    .hint(format!("give the planned one with --in {name}=FILE, or split again"))
            })
        };
        if let Some(given) = self.files.iter().find(|file| file.name == *name) {
            return attempt(given.clone());
        }
        let recorded = input.file.as_ref().expect("a file gives it");
        let places = places(self.path()?, recorded);
        let mut fault = None;
        for place in places.iter().filter(|place| place.exists()) {
            match open(place, input, recorded.array.as_ref()).and_then(attempt) {
                Ok(found) => return Ok(found),
                Err(error) => fault = fault.or(Some(error)),
            }
        }
        Err(fault.unwrap_or_else(|| {
            let places = text::list(places.iter().map(|place| place.display()));
            Error::input(format!("the input {name} is not here; it was looked for at {places}"))
                .hint(format!(
                    "give it with --in {name}=FILE, or bring a share's slices with `rhocast pack`"
                ))
        }))
    }
}

/// Where an input is looked for: at its place from the plan, beside the plan, and where it was.
fn places(plan: &Path, recorded: &file::InputFile) -> Vec<PathBuf> {
    let mut places: Vec<PathBuf> =
        recorded.paths.iter().map(|path| plan.with_file_name(path)).collect();
    let alone =
        places.first().and_then(|path| path.file_name()).map(|file| plan.with_file_name(file));
    places.splice(places.len().min(1)..places.len().min(1), alone);
    places.dedup();
    places
}

fn changed(name: &str, path: &Path) -> Error {
    let message = format!(
        "{} does not hold the input {name} that the plan was made for: its hash differs",
        path.display()
    );
    Error::new(ErrorKind::Check, message)
}

/// The array of this name in a file, or else its first.
fn open(path: &Path, input: &file::Input, array: Option<&String>) -> Result<InputFile> {
    let mut entries = ArrayFile::open(path)?.entries;
    let at = entries.iter().position(|entry| entry.name.as_ref() == array).unwrap_or(0);
    let entry = (at < entries.len())
        .then(|| entries.swap_remove(at))
        .ok_or_else(|| changed(&input.name, path))?;
    let stored = entry.stored.map_err(|error| error.at(path.display()))?;
    Ok(InputFile {
        name: input.name.clone(),
        path: path.into(),
        origin: path.display().to_string(),
        stored,
    })
}

/// The way from a folder to a file. Both paths are canonical.
fn relative(folder: &Path, file: &Path) -> PathBuf {
    let common = folder.components().zip(file.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(common).map(|_| Component::ParentDir);
    up.chain(file.components().skip(common)).collect()
}
