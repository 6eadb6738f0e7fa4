//! The length of each label of an einsum, and the shape of each of its arrays.

use super::{BATCH, Einsum, Term, operand_name};
use crate::bindings::{Bindings, Input, Size, SizeSource};
use crate::error::{Error, Result, counted};
use crate::sizes::{check_rank, negative};

/// An einsum at given sizes. A label is a position in `names`: a letter, or an axis of `...`.
pub(super) struct Shapes {
    /// As the kernel language can spell them.
    pub names: Vec<String>,
    pub extents: Vec<i64>,
    pub sizes: Vec<Size>,
    pub operands: Vec<Labelled>,
    pub result: Labelled,
}

/// A label and a length for each dimension. The length is the label's, or 1 where it is stretched.
pub(super) struct Labelled {
    pub labels: Vec<usize>,
    pub shape: Vec<i64>,
}

impl Shapes {
    pub fn resolve(einsum: &Einsum, bindings: &Bindings) -> Result<Shapes> {
        let mut names = einsum.size_names();
        let operands: Vec<String> = (0..einsum.operands.len()).map(operand_name).collect();
        let [sizes, arrays] = [&names, &operands].map(|all| all.iter().map(|name| &**name));
        bindings.check_names(&sizes.collect::<Vec<_>>(), &arrays.collect::<Vec<_>>())?;
        let inputs: Vec<Option<&Input>> =
            operands.iter().map(|name| bindings.input(name)).collect();

        // The axes of `...` come after the letters, and are aligned from the last one back.
        names.retain(|name| name != BATCH);
        let (letters, ranks) = (names.len(), ellipsis_ranks(einsum, &inputs)?);
        let most = ellipsis_axes(einsum, &ranks, bindings.value(BATCH).is_some())?;
        let axis = |d: usize| if most == 1 { BATCH.to_owned() } else { format!("{BATCH}{d}") };
        names.extend((0..most).map(axis));
        let labels = |term: &Term, rank: usize| {
            let label = |c: char| names.iter().take_while(|name| !name.chars().eq([c])).count();
            term.expand(label, letters + most - rank..letters + most)
        };
        let terms = einsum.operands.iter().zip(&ranks);
        let all: Vec<Vec<usize>> = terms.map(|(t, rank)| labels(t, rank.unwrap_or(most))).collect();

        let size = |(label, name): (usize, &String)| size(name, label, &all, &inputs, bindings);
        let sizes = names.iter().enumerate().map(size).collect::<Result<Vec<Option<Size>>>>()?;
        let sizes = all_known(&names, sizes)?;
        let extents: Vec<i64> = sizes.iter().map(|size| size.value).collect();
        let labelled = |(labels, input): (Vec<usize>, Option<&Input>)| {
            let full = || labels.iter().map(|label| extents[*label]).collect();
            Labelled { shape: input.map_or_else(full, |input| input.shape.clone()), labels }
        };
        let result = labelled((labels(&einsum.result, most), None));
        let operands = all.into_iter().zip(inputs).map(labelled).collect();
        let names = names.into_iter().map(in_ascii).collect();
        Ok(Shapes { names, extents, sizes, operands, result })
    }
}

/// A letter outside ASCII goes by its code point: α is `u3b1`.
fn in_ascii(name: String) -> String {
    name.chars().find(|c| !c.is_ascii()).map_or(name, |c| format!("u{:x}", u32::from(c)))
}

/// For each operand that is at hand, how many axes its `...` stands for.
fn ellipsis_ranks(einsum: &Einsum, inputs: &[Option<&Input>]) -> Result<Vec<Option<usize>>> {
    let rank = |term: &Term, input: &Input| {
        check_rank(input.shape.len())?;
        let extra = input.shape.len().checked_sub(term.letters.len());
        extra.filter(|extra| *extra == 0 || term.ellipsis.is_some()).ok_or_else(|| {
            let letters = counted(term.letters.len(), "subscript", "subscripts");
            Error::at(term.span, format!("{input} has {letters}"))
                .with_hint("write one letter for each dimension, or `...` for any number of them")
        })
    };
    let terms = einsum.operands.iter().zip(inputs);
    terms.map(|(term, input)| input.map(|input| rank(term, input)).transpose()).collect()
}

/// How many axes `...` stands for. Where no operand shows any, it has one if [`BATCH`] is given.
fn ellipsis_axes(einsum: &Einsum, ranks: &[Option<usize>], batched: bool) -> Result<usize> {
    let mut terms = einsum.operands.iter().zip(ranks);
    let open = terms.any(|(term, rank)| term.ellipsis.is_some() && rank.is_none());
    let axes = ranks.iter().flatten().copied().fold(usize::from(batched && open), usize::max);
    let stands = format!("`...` stands for {}", counted(axes, "axis", "axes"));
    if axes > 0 && einsum.result.ellipsis.is_none() {
        return Err(Error::at(
            einsum.result.span,
            format!("{stands}, but the output has no `...`"),
        )
        .with_hint("add `...` to the output; to sum over those axes, give them letters"));
    }
    if batched && axes != 1 {
        return Err(Error::new(format!("{stands} in the inputs, but `{BATCH}=` gives it one"))
            .with_hint(format!("leave out `{BATCH}=`")));
    }
    Ok(axes)
}

/// The length of one label. A length of 1 in an operand stretches to any other, as in NumPy.
fn size(
    name: &str,
    label: usize,
    labels: &[Vec<usize>],
    inputs: &[Option<&Input>],
    bindings: &Bindings,
) -> Result<Option<Size>> {
    let new = |value: i64, source: SizeSource| Size { name: name.to_owned(), value, source };
    let mut seen: Vec<Size> = Vec::new();
    let mut everywhere_at_hand = true;
    for (labels, input) in labels.iter().zip(inputs).filter(|(labels, _)| labels.contains(&label)) {
        everywhere_at_hand &= input.is_some();
        let Some(input) = input else { continue };
        let lengths = labels.iter().zip(&input.shape).filter(|(other, _)| **other == label);
        let own: Vec<Size> =
            lengths.map(|(_, n)| new(*n, SizeSource::Input((*input).clone()))).collect();
        let diagonal =
            || format!("a diagonal needs the same length at each '{name}' of an operand");
        agree(&own).map_err(|error| error.with_hint(diagonal()))?;
        seen.extend(own);
    }
    let given = bindings.value(name).map(|value| new(value, SizeSource::Given));
    let stretches =
        seen.iter().any(|size| size.value != 1) || (given.is_some() && !everywhere_at_hand);
    seen.retain(|size| size.value != 1 || !stretches);
    let all: Vec<Size> = given.into_iter().chain(seen).collect();
    agree(&all)?;
    match all.into_iter().next() {
        Some(size) if size.value < 0 => Err(negative(&size)),
        size => Ok(size),
    }
}

fn agree(sizes: &[Size]) -> Result<()> {
    let other = sizes.iter().find(|other| other.value != sizes[0].value);
    other.map_or(Ok(()), |other| Err(sizes[0].conflict(other)))
}

fn all_known(names: &[String], sizes: Vec<Option<Size>>) -> Result<Vec<Size>> {
    let unknown = names.iter().zip(&sizes).filter(|(_, size)| size.is_none());
    let unknown: Vec<&str> = unknown.map(|(name, _)| name.as_str()).collect();
    let message = match unknown[..] {
        [] => return Ok(sizes.into_iter().flatten().collect()),
        [name] => format!("size `{name}` has no value"),
        _ => format!("sizes `{}` have no value", unknown.join("`, `")),
    };
    Err(Error::new(message)
        .with_hint(format!("give `{}=64`, or give the operands", unknown.join("=64 "))))
}
