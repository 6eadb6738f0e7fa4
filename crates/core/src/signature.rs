//! What a kernel takes and gives.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rhocast_algebra::dnf::ArrayId;
use rhocast_algebra::{self as algebra, Dnf, Instance, Var, strides};
use serde::Serialize;

use crate::{DType, Error, Result};

/// An array that a kernel takes or gives.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// It only reads it.
    Input,
    /// It updates it in place.
    InOut,
    /// It gives every element a value.
    #[serde(rename = "result")]
    Output,
}

/// An array that a call takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ArrayInfo {
    /// Its name in the kernel.
    pub name: String,
    /// Whether it is read, written or both.
    pub role: Role,
    /// The type of its elements.
    pub dtype: DType,
    /// Its extents. It is dense and row-major.
    pub shape: Vec<usize>,
    /// In elements, if the options gave them and the code keeps to them. A call then takes the
    /// memory from its lowest element to its highest.
    #[doc(hidden)]
    #[serde(skip)]
    pub strides: Option<Vec<i64>>,
    /// The elements of that memory.
    #[serde(skip)]
    pub(crate) span: usize,
}

/// A run-time integer that a call takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IntegerInfo {
    /// Its name in the kernel.
    pub name: String,
    /// The values that the same compiled code serves.
    pub range: RangeInclusive<i64>,
    /// The value that the options gave. Without one, a prediction assumes the greatest.
    pub value: Option<i64>,
}

impl Parameter {
    pub(crate) fn of(parameter: &algebra::Parameter) -> Parameter {
        let (name, dtype) = (parameter.name.clone(), parameter.dtype.map(DType::of));
        Parameter { name, role: Role::of(parameter.role), dtype }
    }
}

impl Role {
    fn of(role: algebra::dnf::Role) -> Role {
        match role {
            algebra::dnf::Role::Input => Role::Input,
            algebra::dnf::Role::InOut => Role::InOut,
            _ => Role::Output,
        }
    }
}

impl ArrayInfo {
    /// The number of its elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.span * self.dtype.bytes()
    }

    /// Such as `A[2, 0]`, for the element at a row-major offset.
    pub(crate) fn place(&self, mut offset: usize) -> String {
        let mut index = Vec::new();
        for extent in self.shape.iter().rev() {
            index.insert(0, offset % extent);
            offset /= extent;
        }
        format!("{}{index:?}", self.name)
    }

    /// The names of the element types of some arrays, sorted, and each once.
    pub(crate) fn types(arrays: &[ArrayInfo]) -> Vec<String> {
        let names: BTreeSet<String> = arrays.iter().map(|array| array.dtype.to_string()).collect();
        names.into_iter().collect()
    }

    /// `dnf` over its `arrays` as they lie, where `given` has the strides of those at some positions.
    pub(crate) fn lay_out(
        arrays: &mut [ArrayInfo],
        dnf: &Dnf,
        given: &[(usize, Vec<i64>)],
        may_update: bool,
    ) -> Dnf {
        let (mut dnf, mut taken) = (dnf.clone(), Vec::new());
        for (position, strides) in given {
            let (id, array) = (ArrayId(*position as u32), &mut arrays[*position]);
            if strides::lay_out(&mut dnf, id, strides, may_update) {
                let shape: Vec<i64> = array.shape.iter().map(|extent| *extent as i64).collect();
                array.span = strides::span(&shape, strides) as usize;
                array.strides = Some(strides.clone());
                taken.push(id);
            }
        }
        strides::lift_strands(&mut dnf, &taken);
        dnf
    }

    #[doc(hidden)]
    pub fn all(dnf: &Dnf) -> Vec<ArrayInfo> {
        let info = |array: &algebra::dnf::Array| {
            let (dtype, shape) = array.external();
            ArrayInfo {
                name: array.name.clone(),
                role: Role::of(array.role),
                dtype: DType::of(dtype),
                span: algebra::index::product(shape.iter().copied()) as usize,
                shape: shape.into_iter().map(|extent| extent as usize).collect(),
                strides: None,
            }
        };
        dnf.arrays.iter().filter(|array| array.role.is_visible()).map(info).collect()
    }
}

#[doc(hidden)]
impl IntegerInfo {
    pub fn assumed(&self) -> i64 {
        self.value.unwrap_or(*self.range.end())
    }

    /// The value of each, for work that is run and so cannot assume one.
    pub fn given(instance: &Instance) -> Result<Vec<i64>> {
        let given = |IntegerInfo { name, range, value }: IntegerInfo| {
            let (first, last) = range.into_inner();
            value.ok_or_else(|| {
                Error::input(format!("the run-time integer `{name}` has no value"))
                    .hint(format!("give one from {name}={first} to {name}={last}"))
            })
        };
        IntegerInfo::all(instance).into_iter().map(given).collect()
    }

    pub fn all(Instance { dnf, integers, .. }: &Instance) -> Vec<IntegerInfo> {
        let info = |(var, value): (&Var, &Option<i64>)| {
            let var = &dnf.vars[*var];
            IntegerInfo { name: var.name.clone(), range: var.min..=var.max, value: *value }
        };
        dnf.integers.iter().zip(integers).map(info).collect()
    }
}
