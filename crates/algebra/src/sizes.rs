//! The value of each size, and with those the shape of each argument and result.

use std::collections::HashMap;

use crate::bindings::{Bindings, Input, Size, SizeSource};
use crate::dnf::{Array, Role};
use crate::dtype::DType;
use crate::error::{Error, Result, Source, Span, counted};
use crate::expr::Binary;
use crate::index::Index;
use crate::integer::Integers;
use crate::limits;
use crate::syntax::{Declaration, Kind, Name, Program, Range};

/// The sizes that have a value.
pub(crate) struct Sizes<'a> {
    program: &'a Program,
    known: HashMap<&'a str, Size>,
}

impl<'a> Sizes<'a> {
    /// From `NAME=VALUE` and the inputs, which must agree, and then from the defaults.
    pub fn resolve(program: &'a Program, bindings: &'a Bindings) -> Result<Sizes<'a>> {
        let mut names = program.size_names();
        names.extend(program.integers.iter().map(|(name, _)| name.text.as_str()));
        let arguments = program.arrays.iter().filter(|array| array.role != Role::Output);
        let inputs: Vec<&str> = arguments.map(|array| array.name.text.as_str()).collect();
        bindings.check_names(&names, &inputs)?;

        let mut sizes = Sizes { program, known: HashMap::new() };
        for (name, value) in &bindings.values {
            sizes.learn(name, *value, SizeSource::Given)?;
        }
        for array in &program.arrays {
            bindings
                .input(&array.name.text)
                .map_or(Ok(()), |input| sizes.read_off(array, input))?;
        }
        for array in program.arrays.iter().filter(|array| array.dtype != DType::I4) {
            bindings
                .input(&array.name.text)
                .map_or(Ok(()), |input| sizes.read_off_shifted(array, input))?;
        }
        for (name, value) in &program.defaults {
            if sizes.get(&name.text).is_none() {
                sizes.learn(&name.text, sizes.constant(value)?, SizeSource::Default)?;
            }
        }
        let mut lengths = program.length_names().filter_map(|name| sizes.known.get(name));
        match lengths.find(|size| size.value < 0) {
            Some(size) => Err(negative(size)),
            None => Ok(sizes),
        }
    }

    /// The defaults that need no other size.
    pub fn defaults(program: &'a Program) -> Sizes<'a> {
        let mut sizes = Sizes { program, known: HashMap::new() };
        for (name, value) in &program.defaults {
            if let Ok(value) = sizes.constant(value) {
                let size = Size { name: name.text.clone(), value, source: SizeSource::Default };
                sizes.known.insert(&name.text, size);
            }
        }
        sizes
    }

    fn learn(&mut self, name: &'a str, value: i64, source: SizeSource) -> Result<()> {
        let size = Size { name: name.to_owned(), value, source };
        let known = self.known.entry(name).or_insert_with(|| size.clone());
        if known.value == value { Ok(()) } else { Err(known.conflict(&size)) }
    }

    fn read_off(&mut self, array: &'a Declaration, input: &Input) -> Result<()> {
        if input.shape.len() != array.dimensions.len() {
            let declared = counted(array.dimensions.len(), "dimension", "dimensions");
            return Err(Error::at(array.span, format!("{input} should have {declared}"))
                .with_hint("reshape the array, or declare it as it is"));
        }
        for (at, (dimension, length)) in array.dimensions.iter().zip(&input.shape).enumerate() {
            let is_paired = array.dtype == DType::I4 && at + 1 == input.shape.len();
            if let Some(name) = dimension.as_name() {
                self.learn(
                    name,
                    length.saturating_mul(1 + i64::from(is_paired)),
                    SizeSource::Input(input.clone()),
                )
                .map_err(|error| error.or_at(dimension.span))?;
            }
        }
        Ok(())
    }

    /// Learns the sizes that are still unknown from dimensions such as `M+1`.
    fn read_off_shifted(&mut self, array: &'a Declaration, input: &Input) -> Result<()> {
        for (dimension, length) in array.dimensions.iter().zip(&input.shape) {
            let Kind::Arithmetic(op @ (Binary::Add | Binary::Sub), sides) = &dimension.kind else {
                continue;
            };
            let unknown = sides[0].as_name().filter(|name| self.get(name).is_none());
            if let Some((name, by)) = unknown.zip(self.constant(&sides[1]).ok()) {
                let value = if *op == Binary::Add {
                    length.saturating_sub(by)
                } else {
                    length.saturating_add(by)
                };
                self.learn(name, value, SizeSource::Input(input.clone()))?;
            }
        }
        Ok(())
    }

    /// The value of a size, or the one given for a run-time integer.
    pub fn get(&self, name: &str) -> Option<i64> {
        self.known.get(name).map(|size| size.value)
    }

    pub fn list(&self) -> Vec<Size> {
        let names = self.program.size_names();
        names.into_iter().filter_map(|name| self.known.get(name).cloned()).collect()
    }

    /// The arguments and results at these sizes.
    pub fn arrays(&self, source: &Source, bindings: &Bindings) -> Result<Vec<Array>> {
        let array = |declared: &Declaration| {
            let name = declared.name.text.clone();
            let shape = declared.dimensions.iter().map(|n| length(self.constant(n)?, n.span));
            let shape = shape.collect::<Result<Vec<i64>>>()?;
            let dtype = bindings
                .dtype
                .filter(|it| it.is_float() && declared.dtype.is_float())
                .unwrap_or(declared.dtype);
            if dtype == DType::I4 && shape.last().is_none_or(|last| last % 2 == 1) {
                return Err(Error::at(
                    declared.span,
                    format!(
                        "`{name}` has the shape {shape:?}, but i4 needs an even last dimension"
                    ),
                )
                .with_hint("two elements share a byte along it"));
            }
            let array = Array::declared(name.clone(), declared.role, dtype, shape.clone());
            let (_, passed) = array.external();
            if let Some(input) = bindings.input(&name).filter(|input| input.shape != passed) {
                return Err(self.mismatch(source, declared, input, &passed));
            }
            check_shape(&name, dtype, &shape)
                .and(check_rank(array.shape.len()))
                .map_err(|error| error.or_at(declared.span))?;
            Ok(array)
        };
        self.program.arrays.iter().map(array).collect()
    }

    fn mismatch(
        &self,
        source: &Source,
        array: &Declaration,
        input: &Input,
        shape: &[i64],
    ) -> Error {
        let declared = source.quote(array.span);
        let words: Vec<&str> = declared.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let used = self.list().into_iter().filter(|size| words[2..].contains(&size.name.as_str()));
        let with: String = used.map(|size| format!(", with {size}")).collect();
        Error::at(array.span, format!("{input} should have the shape {shape:?}{with}"))
            .with_hint("a size is read off a dimension only where it stands alone, or as in `N+1`")
    }

    /// The least and the greatest value of a run-time integer.
    pub fn integer_range(&self, name: &Name, range: &Range) -> Result<(i64, i64)> {
        let min = range.start.as_ref().map_or(Ok(0), |start| self.constant(start))?;
        let max = self.constant(&range.stop)? - i64::from(!range.inclusive);
        let (span, name) = (name.span.to(range.stop.span), &name.text);
        let message = match self.get(name) {
            _ if max < min => {
                format!("the range of `{name}` is empty at these sizes: {min}..={max}")
            }
            Some(value) if value < min || value > max => {
                format!("`{name}={value}` is outside its range, {min}..={max}")
            }
            _ => return Ok((min, max)),
        };
        Err(Error::at(span, message).with_hint("a run-time integer takes a value in its range"))
    }
}

impl Integers for Sizes<'_> {
    fn lookup(&self, name: &str, span: Span) -> Result<Index> {
        if self.program.integers.iter().any(|(integer, _)| integer.text == name) {
            return Err(Error::at(span, format!("the run-time integer `{name}` is not a size"))
                .with_hint("it may stand in bounds and offsets, but not in a declaration"));
        }
        self.get(name).map(Index::from).ok_or_else(|| {
            Error::at(span, format!("size `{name}` has no value"))
                .with_hint(format!("give `{name}=64`, or add `size {name} = 64` above the kernel"))
        })
    }
}

pub(crate) fn negative(size: &Size) -> Error {
    Error::new(format!("size `{}` is negative: {size}", size.name))
        .with_hint("a length is 0 or more")
}

/// Refuses too high a rank, and strides or a size in bytes past 63 bits.
pub(crate) fn check_shape(name: &str, dtype: DType, shape: &[i64]) -> Result<()> {
    check_rank(shape.len())?;
    match shape.iter().try_fold(dtype.bytes(), |bytes, length| bytes.checked_mul(*length.max(&1))) {
        Some(_) => Ok(()),
        None => Err(Error::new(format!(
            "the size in bytes of `{name}`, {dtype}{shape:?}, overflows 63 bits"
        ))
        .with_hint("use smaller sizes")),
    }
}

pub(crate) fn check_rank(rank: usize) -> Result<()> {
    if rank <= limits::RANK {
        return Ok(());
    }
    Err(Error::new(format!("a rank of {rank} is above the limit of {}", limits::RANK))
        .with_hint("merge some of the dimensions"))
}

/// `value`, if it can be the length of a dimension.
pub(crate) fn length(value: i64, span: Span) -> Result<i64> {
    if value >= 0 {
        return Ok(value);
    }
    Err(Error::at(span, format!("a dimension is negative at these sizes: {value}"))
        .with_hint("a length is 0 or more"))
}
