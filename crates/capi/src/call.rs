//! One call of a kernel: which arrays it uses where they lie, and which through a copy.

use std::cell::Cell;

use rhocast_core::{
    Array, ArrayInfo, Compiled, DType, Derivation, Device, Error, ErrorKind, Options, Parameter,
    Result, Role, text,
};
use rhocast_device::{BUFFER_ALIGN, Buffer};
use smallvec::SmallVec;

use crate::argument::Argument;
use crate::kernel::{Kernel, key};
use crate::overlap;
use crate::view::{Copying, View};

/// A call with no more arrays than this needs nothing from the heap.
const FEW: usize = 8;

thread_local! {
    /// The dense copies of all this thread's calls, one after another.
    static COPIES: Cell<Option<Buffer>> = const { Cell::new(None) };
}

pub struct Call<'a> {
    kernel: &'a Kernel,
    offered: Option<usize>,
    /// One for each of the kernel's arrays.
    slots: SmallVec<[Slot; FEW]>,
    integers: SmallVec<[i64; FEW]>,
}

struct Slot {
    view: View,
    /// A number that was passed by value. The view then gives only its type and shape.
    value: Option<u64>,
    /// Whether the kernel may work on the memory of the view.
    is_direct: bool,
}

impl<'a> Call<'a> {
    /// Checks all that needs no derivation.
    pub fn new(kernel: &'a Kernel, arguments: &[Argument]) -> Result<Call<'a>> {
        let (arrays, integers) = split(kernel, arguments)?;
        let mut slots = SmallVec::<[Slot; FEW]>::new();
        for (argument, parameter) in arrays.iter().zip(&kernel.arrays) {
            let slot = Slot::new(argument, parameter, || scalar_type(kernel, parameter, arrays));
            slots.push(slot.map_err(|error| error.at(format!("the argument {}", parameter.name)))?);
        }
        let integer = |(at, (name, given)): (usize, &(String, Option<i64>))| {
            let passed = integers.get(at).map(Argument::integer).or(given.map(Ok));
            let passed = passed.unwrap_or_else(|| Err(Error::input("it has no value")));
            passed.map_err(|error| error.at(format!("the run-time integer {name}")))
        };
        let integers = kernel.integers.iter().enumerate().map(integer).collect::<Result<_>>()?;
        let mut call = Call { kernel, offered: kernel.offered(), slots, integers };
        for at in 0..call.slots.len() {
            let is_apart = kernel.arrays[at].role == Role::Input || call.is_apart(at)?;
            let view = &call.slots[at].view;
            let is_usable =
                view.is_regular() && (kernel.device() == Device::Cpu || view.is_dense());
            call.slots[at].is_direct = is_apart && is_usable;
        }
        Ok(call)
    }

    /// Whether a written array's span meets no other's, as code requires. It is an error if any of its
    /// elements is also another.
    fn is_apart(&self, at: usize) -> Result<bool> {
        let (own, name) = (&self.slots[at].view, |at: usize| &self.kernel.arrays[at].name);
        let refuse = |what: &str| Error::input(format!("{} is written, and {what}", name(at)));
        if !own.is_dense() && overlap::within(own) {
            return Err(refuse("its strides make some of its elements overlap"));
        }
        let mut is_apart = true;
        for (other, Slot { view, .. }) in self.slots.iter().enumerate() {
            if other != at && overlap::are_near(own, view) {
                if overlap::between(own, view) {
                    return Err(refuse(&format!("overlaps {}", name(other))));
                }
                is_apart = false;
            }
        }
        Ok(is_apart)
    }

    /// The arrays that are not dense and need no copy, by their positions.
    fn strided(&self) -> impl Iterator<Item = (usize, &View)> {
        let direct = self.slots.iter().enumerate().filter(|(_, slot)| slot.is_direct);
        direct.map(|(at, slot)| (at, &slot.view)).filter(|(_, view)| !view.is_dense())
    }

    /// What `answer` makes of the derivation for these arrays, under `options`.
    fn derive<T: Send>(
        &self,
        mut options: Options,
        answer: impl FnOnce(&Derivation) -> Result<T> + Send,
    ) -> Result<T> {
        let described = |slot: &Slot| (slot.view.dtype, Vec::from_iter(slot.view.shape()));
        let given: Vec<_> = self.slots.iter().map(described).collect();
        for (parameter, (dtype, shape)) in self.kernel.arrays.iter().zip(&given) {
            if parameter.role != Role::Output {
                options = options.input(&parameter.name, *dtype, shape);
            }
        }
        options.strides = self.strided().map(|(at, view)| (at, view.strides().collect())).collect();
        self.kernel.derived(&options, |derivation| {
            derivation.arrays().iter().zip(&given).try_for_each(|(array, it)| check(array, it))?;
            answer(derivation)
        })
    }

    /// What `answer` makes of the derivation for these arrays and run-time integers.
    pub fn derived<T: Send>(&self, answer: fn(&Derivation) -> T) -> Result<T> {
        let values = self.kernel.integers.iter().zip(&self.integers);
        let options = self.kernel.options(self.offered);
        let options = values.fold(options, |all, ((name, _), value)| all.resized(name, *value));
        self.derive(options, |derivation| Ok(answer(derivation)))
    }

    /// Runs the kernel, and first compiles it unless an earlier call had the same types, shapes, strides and threads.
    ///
    /// # Safety
    /// The arrays' elements are valid. No other thread writes them, or reads those that are written.
    #[allow(unsafe_code, reason = "the elements are the caller's")]
    pub unsafe fn run(&self) -> Result<()> {
        let mut key =
            key(self.offered, self.slots.iter().map(|it| (it.view.dtype, it.view.shape())));
        for (at, view) in self.strided() {
            key.push([at].into_iter());
            key.push(view.strides().map(|stride| stride as usize));
        }
        let compile = || self.derive(self.kernel.options(self.offered), Derivation::compile);
        // SAFETY: the caller promises the same.
        self.kernel.plans.with(&key, compile, |compiled| unsafe { self.launch(compiled) })
    }

    /// # Safety
    /// As for [`Call::run`], and the code was derived for these arrays.
    #[allow(unsafe_code, reason = "the elements are the caller's")]
    unsafe fn launch(&self, compiled: &Compiled) -> Result<()> {
        let arrays = || self.slots.iter().zip(compiled.derivation().arrays());
        // Code does not take every layout: that of an array of subscripts, for one.
        let is_copied = |slot: &Slot, array: &ArrayInfo| {
            !(slot.is_direct && (array.strides.is_some() || slot.view.is_dense()))
        };
        let room = |array: &ArrayInfo| array.bytes().next_multiple_of(BUFFER_ALIGN);
        let copied = || arrays().filter(|(slot, array)| is_copied(slot, array));
        let mut copies =
            take_copies(copied().map(|(_, it)| room(it)).fold(0, usize::saturating_add))?;

        let (mut lent, mut free) =
            (SmallVec::<[Array; FEW]>::new(), copies.as_deref_mut().unwrap_or_default());
        for (slot, array) in arrays() {
            let start = if let Some(value) = &slot.value {
                std::ptr::from_ref(value).cast_mut().cast()
            } else if is_copied(slot, array) {
                let copy = free.split_off_mut(..room(array)).expect("there is room for every copy");
                if array.role != Role::Output {
                    // SAFETY: the caller vouches for the elements.
                    unsafe { slot.view.copy(copy, Copying::Gather) };
                }
                copy.as_mut_ptr()
            } else {
                slot.view.start()
            };
            let len = array.bytes() / array.dtype.bytes();
            // SAFETY: the memory is ours, or the span of the caller's array, in which the code touches only
            // the elements. A value is never written.
            lent.push(unsafe {
                Array::from_raw(start, len, array.dtype, array.role != Role::Input)
            });
        }
        let outcome = self.kernel.threads.run(|| compiled.call_arrays(lent, &self.integers));

        let mut rest = copies.as_deref_mut().unwrap_or_default();
        for (slot, array) in copied() {
            let copy = rest.split_off_mut(..room(array)).expect("there is room for every copy");
            if outcome.is_ok() && array.role != Role::Input {
                // SAFETY: the caller vouches for the elements.
                unsafe { slot.view.copy(copy, Copying::Scatter) };
            }
        }
        if copies.is_some() {
            let _ = COPIES.try_with(|kept| kept.set(copies));
        }
        outcome
    }
}

impl Slot {
    fn new(argument: &Argument, parameter: &Parameter, dtype: impl Fn() -> DType) -> Result<Slot> {
        if !argument.is_value() {
            return Ok(Slot { view: argument.array()?, value: None, is_direct: false });
        }
        if parameter.role != Role::Input {
            return Err(Error::input("it is written, and cannot be passed by value"));
        }
        let view = View::of_scalar(dtype());
        Ok(Slot { value: Some(argument.scalar(view.dtype)?), view, is_direct: false })
    }
}

/// The arrays, and the run-time integers. Those may all be left out.
fn split<'a>(kernel: &Kernel, all: &'a [Argument]) -> Result<(&'a [Argument], &'a [Argument])> {
    let parts = all.split_at_checked(kernel.arrays.len());
    parts.filter(|(_, rest)| [0, kernel.integers.len()].contains(&rest.len())).ok_or_else(|| {
        let arrays = kernel.arrays.iter().map(|array| &*array.name);
        let names = Vec::from_iter(arrays.chain(kernel.integers.iter().map(|(name, _)| &**name)));
        let (name, wanted) = (kernel.source.name(), text::count(names.len(), "argument"));
        let (names, given) = (names.join(", "), all.len());
        Error::input(format!("{name} takes {wanted} ({names}), but was given {given}"))
    })
}

/// The type that a number is passed as. In an einsum it is that of the first array.
fn scalar_type(kernel: &Kernel, parameter: &Parameter, all: &[Argument]) -> DType {
    let chosen = kernel.dtype().filter(|_| parameter.dtype.is_none_or(|it| it.inner().is_float()));
    chosen
        .or(parameter.dtype)
        .or_else(|| all.iter().find_map(Argument::dtype))
        .unwrap_or(DType::F64)
}

/// Refuses an array whose type and shape are not those that the code takes.
fn check(array: &ArrayInfo, (dtype, shape): &(DType, Vec<usize>)) -> Result<()> {
    let kind = match (*dtype == array.dtype, *shape == array.shape) {
        (true, true) => return Ok(()),
        (true, false) => ErrorKind::Input,
        (false, _) => ErrorKind::ElementType,
    };
    let (wanted, given) = (array.dtype.with_shape(&array.shape), dtype.with_shape(shape));
    Err(Error::new(kind, format!("{} is {wanted}, but the array given is {given}", array.name)))
}

fn take_copies(bytes: usize) -> Result<Option<Buffer>> {
    if bytes == 0 {
        return Ok(None);
    }
    let kept = COPIES.try_with(Cell::take).ok().flatten().filter(|kept| kept.len() >= bytes);
    kept.map_or_else(|| Buffer::zeroed(bytes), Ok).map(Some).map_err(Error::from_device)
}

/// Frees the memory that this thread keeps for copies.
pub fn release_copies() {
    let _ = COPIES.try_with(Cell::take);
}
