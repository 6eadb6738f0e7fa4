//! Einsum strings, as NumPy reads them. An einsum is turned into the text of an ordinary kernel.

mod labels;
mod parse;
mod path;
mod shapes;
mod types;

use crate::bindings::{Bindings, Instance};
use crate::dnf::Role;
use crate::dtype::DType;
use crate::error::{Result, Span};
use crate::kernel::{Kernel, Parameter, Signature};
use crate::sizes::check_shape;
use labels::Labels;
use shapes::Shapes;

/// The name of the result.
const RESULT: &str = "out";
/// The size that gives `...` one axis where no operand is at hand to show its axes.
const BATCH: &str = "batch";

#[derive(Clone, Debug)]
pub(crate) struct Einsum {
    operands: Vec<Term>,
    result: Term,
}

/// The subscripts of one array.
#[derive(Clone, Debug)]
struct Term {
    letters: Vec<char>,
    /// How many letters stand before `...`, if it is there.
    ellipsis: Option<usize>,
    span: Span,
}

impl Term {
    /// One item for each dimension, with `middle` in the place of `...`.
    fn expand<T>(&self, letter: impl Fn(char) -> T, middle: impl Iterator<Item = T>) -> Vec<T> {
        let mut items: Vec<T> = self.letters.iter().map(|c| letter(*c)).collect();
        if let Some(at) = self.ellipsis {
            items.splice(at..at, middle);
        }
        items
    }
}

/// `A` to `Z`, and then `A1`, `B1`, …
fn operand_name(at: usize) -> String {
    let letter = char::from(b'A' + (at % 26) as u8);
    if at < 26 { letter.into() } else { format!("{letter}{}", at / 26) }
}

impl Einsum {
    pub fn signature(&self) -> Signature {
        let parameter = |name: String, role: Role, term: &Term| {
            let dimensions = term.expand(String::from, ["...".to_owned()].into_iter());
            Parameter { name, role, dtype: None, dimensions }
        };
        let operands = self.operands.iter().enumerate();
        Signature {
            name: "einsum".to_owned(),
            inputs: operands
                .map(|(at, term)| parameter(operand_name(at), Role::Input, term))
                .collect(),
            results: vec![parameter(RESULT.to_owned(), Role::Output, &self.result)],
            integers: Vec::new(),
            sizes: self.size_names().into_iter().map(|name| (name, None)).collect(),
        }
    }

    /// The letters in the order of their first use, and [`BATCH`] if there is a `...`.
    fn size_names(&self) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for letter in self.operands.iter().flat_map(|term| &term.letters).map(char::to_string) {
            if !names.contains(&letter) {
                names.push(letter);
            }
        }
        let batched = self.operands.iter().any(|term| term.ellipsis.is_some());
        names.extend(batched.then(|| BATCH.to_owned()));
        names
    }

    pub fn instance(&self, bindings: &Bindings) -> Result<Instance> {
        let shapes = Shapes::resolve(self, bindings)?;
        let (text, contractions) = Einsum::kernel(&shapes, bindings)?;
        let dnf = Kernel::parse("the einsum's kernel", &text)?.dnf(&Bindings::default())?;
        let (integers, rescalings) = (Vec::new(), Vec::new());
        Ok(Instance { dnf, sizes: shapes.sizes, integers, contractions, rescalings })
    }

    pub fn source(&self, bindings: &Bindings) -> Result<String> {
        Ok(Einsum::kernel(&Shapes::resolve(self, bindings)?, bindings)?.0)
    }

    /// The text of its kernel, and the statements in that.
    fn kernel(shapes: &Shapes, bindings: &Bindings) -> Result<(String, Vec<String>)> {
        let given: Vec<DType> = match bindings.dtype {
            None if bindings.inputs.is_empty() => vec![DType::F32],
            None => bindings.inputs.iter().map(|input| input.dtype).collect(),
            Some(dtype) => vec![dtype],
        };
        let widest = types::promote(&given);
        let type_of = |name: &str| {
            let own = bindings.input(name).map(|input| input.dtype);
            bindings.dtype.filter(|_| name != RESULT).or(own).unwrap_or(widest)
        };
        let declare = |name: &str, shape: &[i64]| {
            let dtype = type_of(name);
            check_shape(name, dtype, shape).map(|()| format!("{name}: {dtype}{shape:?}"))
        };
        let arguments = shapes.operands.iter().enumerate();
        let arguments = arguments.map(|(at, operand)| declare(&operand_name(at), &operand.shape));
        let arguments = arguments.collect::<Result<Vec<_>>>()?.join(", ");
        let result = declare(RESULT, &shapes.result.shape)?;
        let contractions = statements(shapes, type_of);
        let body = contractions.join("\n  ");
        Ok((format!("kernel einsum({arguments}) -> {result} {{\n  {body}\n}}\n"), contractions))
    }
}

impl Kernel {
    /// For an einsum, a number for each dimension of each operand, and then of the result. Dimensions
    /// with the same letter, or on the same axis of `...`, have the same number.
    pub fn labels(&self, bindings: &Bindings) -> Option<Vec<Vec<usize>>> {
        let einsum = self.is_einsum().then(|| Einsum::parse(self.text()))?.ok()?;
        let Shapes { operands, result, .. } = Shapes::resolve(&einsum, bindings).ok()?;
        Some(operands.into_iter().chain([result]).map(|array| array.labels).collect())
    }
}

/// How an operand is read, and the labels that vary along it. A stretched axis is read at 0.
fn read_operand(at: usize, shapes: &Shapes) -> (String, Vec<usize>) {
    let (mut subscripts, mut varying) = (Vec::new(), Vec::new());
    for (label, length) in shapes.operands[at].labels.iter().zip(&shapes.operands[at].shape) {
        let stretched = *length != shapes.extents[*label];
        subscripts.push(if stretched { "0" } else { &shapes.names[*label] });
        varying.extend((!stretched).then_some(*label));
    }
    (format!("{}[{}]", operand_name(at), subscripts.join(", ")), varying)
}

/// One statement for each step of the contraction.
fn statements(shapes: &Shapes, type_of: impl Fn(&str) -> DType) -> Vec<String> {
    let names = |labels: &[usize], bounded: bool| {
        let name = |label: &usize| {
            let (name, extent) = (&shapes.names[*label], shapes.extents[*label]);
            if bounded { format!("{name} < {extent}") } else { name.clone() }
        };
        labels.iter().map(name).collect::<Vec<_>>().join(", ")
    };
    // As in NumPy, integers beside reals are converted first, so that their own sums cannot wrap.
    let converted = |at: usize| {
        let (read, labels) = read_operand(at, shapes);
        let converts = type_of(&operand_name(at)).is_integer() && !type_of(RESULT).is_integer();
        (if converts { format!("(1.0 * {read})") } else { read }, labels)
    };
    let mut arrays: Vec<_> = (0..shapes.operands.len()).map(converted).collect();
    let sets: Vec<Labels> = arrays.iter().map(|(_, labels)| Labels::of(labels)).collect();
    let steps = path::plan(&sets, Labels::of(&shapes.result.labels), &shapes.extents);
    let mut statements = Vec::new();
    for (at, step) in steps.iter().enumerate() {
        let operands = step.operands.iter().map(|operand| &arrays[*operand].1[..]).collect();
        let labels = layout(operands, step.kept, shapes);
        let (kept, summed): (Vec<usize>, Vec<usize>) =
            labels.into_iter().partition(|label| step.kept.has(*label));
        let name = format!("step{}", at + 1);
        let left = match at + 1 == steps.len() {
            true => format!("{RESULT}[{}]", names(&shapes.result.labels, false)),
            false => format!("let {name}[{}]", names(&kept, true)),
        };
        let factors: Vec<&str> = step.operands.iter().map(|operand| &*arrays[*operand].0).collect();
        let value = match summed[..] {
            [] => factors.join(" * "),
            _ => format!("sum({}: {})", names(&summed, true), factors.join(" * ")),
        };
        // A sum of truth values is their `or`.
        let test = if type_of(RESULT) == DType::Bool { " > 0" } else { "" };
        statements.push(format!("{left} = {value}{test}"));
        arrays.push((format!("{name}[{}]", names(&kept, false)), kept));
    }
    statements
}

/// The labels of a step's operands, each once. Those of the largest operand whose rows are `kept`
/// come last and in its order, so that the step's result can be computed along those rows.
fn layout(mut operands: Vec<&[usize]>, kept: Labels, shapes: &Shapes) -> Vec<usize> {
    let rows_kept = |labels: &[usize]| labels.last().is_some_and(|last| kept.has(*last));
    let elements = |labels: &[usize]| Labels::of(labels).points(&shapes.extents);
    operands
        .sort_by(|a, b| rows_kept(a).cmp(&rows_kept(b)).then(elements(a).total_cmp(&elements(b))));
    let mut labels: Vec<usize> = Vec::new();
    for label in operands.concat() {
        labels.retain(|other| *other != label);
        labels.push(label);
    }
    labels
}
