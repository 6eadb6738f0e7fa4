//! Compiled kernels that run one after another, with no Python between them.
//!
//! Their temporaries lie in one arena for each thread. The caller's arrays come as bare addresses,
//! so this is for `rhocast.torch` alone, which checks each call's tensors against its plan.

use std::cell::Cell;
use std::path::PathBuf;
use std::ptr;

use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use rhocast_core::{Array, Compiled, Role};
use rhocast_device::{Buffer, OpenMp, host};

use crate::error::raise;
use crate::transfer::Transfer;

/// An arena past this many bytes is given back when a sequence that needs it is dropped.
const KEPT_BYTES: usize = 16 << 20;

/// A new result of this many bytes holds a huge page, whose one fault takes the place of 512.
const LARGE_BYTES: usize = 4 << 20;

thread_local! {
    /// All sequences of a thread share it, so it stays warm and is paid for once.
    static ARENA: Cell<Option<Buffer>> = const { Cell::new(None) };
}

/// A kernel that is loaded.
#[pyclass(frozen, module = "rhocast._native")]
pub struct Code(pub Compiled);

/// Where an array starts.
#[derive(Clone, Copy, FromPyObject)]
enum Place {
    /// So many bytes into the arena.
    Arena(usize),
    /// At the address with this position in the call.
    Given((usize,)),
}

#[derive(FromPyObject)]
enum Step {
    /// A kernel, with a place for each of its arrays.
    Call(Py<Code>, Vec<Place>),
    Copy(Transfer),
}

/// The steps of one plan of the PyTorch back end.
#[pyclass(frozen, module = "rhocast._native")]
pub struct Sequence {
    steps: Vec<Step>,
    arena_bytes: usize,
    /// For each address, the bytes that it must be a multiple of.
    alignments: Vec<usize>,
    /// The positions and the bytes of the large arrays that a call fills.
    large: Vec<(usize, usize)>,
    /// The runtime whose threads it borrows.
    openmp: Option<OpenMp>,
}

#[pymethods]
impl Sequence {
    /// It uses the threads of `library`, which is loaded, if that has OpenMP.
    #[new]
    fn new(steps: Vec<Step>, arena_bytes: usize, addresses: usize, library: PathBuf) -> Sequence {
        let (mut alignments, mut large) = (vec![1; addresses], Vec::new());
        for step in &steps {
            let Step::Call(code, places) = step else { continue };
            let compiled = &code.get().0;
            for (array, place) in compiled.derivation().arrays().iter().zip(places) {
                let Place::Given((position,)) = *place else { continue };
                if array.role == Role::Input && !compiled.takes_unaligned() {
                    alignments[position] = array.dtype.bytes();
                } else if array.role == Role::Output && array.bytes() >= LARGE_BYTES {
                    large.push((position, array.bytes()));
                }
            }
        }
        Sequence { steps, arena_bytes, alignments, large, openmp: OpenMp::of_library(&library) }
    }

    /// Runs the steps, unless some inputs must first be copied to aligned memory. It gives their positions.
    /// `n` is the run-time integer of the kernels and the copies that have one.
    fn __call__(&self, py: Python<'_>, addresses: Vec<usize>, n: i64) -> PyResult<Vec<usize>> {
        let count = self.alignments.len();
        if addresses.len() != count {
            return Err(PyValueError::new_err(format!("it takes {count} addresses")));
        }
        let is_unaligned = |at: &usize| !addresses[*at].is_multiple_of(self.alignments[*at]);
        let unaligned: Vec<usize> = (0..count).filter(is_unaligned).collect();
        if !unaligned.is_empty() {
            return Ok(unaligned);
        }
        for (position, bytes) in &self.large {
            host::prefer_huge_pages(addresses[*position]..addresses[*position] + bytes);
        }
        let kept = ARENA.take().filter(|kept| kept.len() >= self.arena_bytes);
        let mut arena = (kept.map_or_else(|| Buffer::zeroed(self.arena_bytes), Ok))
            .map_err(|error| PyMemoryError::new_err(error.to_string()))?;
        let mut run = || self.run(arena.as_mut_ptr(), &addresses, n);
        let outcome = py.detach(|| match self.openmp {
            Some(runtime) => runtime.lend(run),
            None => run(),
        });
        ARENA.set(Some(arena));
        outcome.map(|()| unaligned).map_err(raise)
    }
}

impl Sequence {
    fn run(&self, arena: *mut u8, addresses: &[usize], n: i64) -> rhocast_core::Result<()> {
        let start = |place| match place {
            Place::Arena(offset) => arena.wrapping_add(offset),
            Place::Given((position,)) => ptr::with_exposed_provenance_mut(addresses[position]),
        };
        for step in &self.steps {
            match step {
                Step::Call(code, places) => {
                    let (compiled, integers) = (&code.get().0, [n]);
                    let derivation = compiled.derivation();
                    let arrays = derivation.arrays().iter().zip(places).map(|(array, place)| {
                        let (len, written) = (array.elements(), array.role != Role::Input);
                        // SAFETY: the plan has put each array inside the arena or inside a tensor of
                        // the call, which its caller keeps alive.
                        unsafe { Array::from_raw(start(*place), len, array.dtype, written) }
                    });
                    compiled.call_arrays(arrays, &integers[..derivation.integers().len()])?;
                }
                Step::Copy(transfer) => {
                    let dense = start(Place::Given((transfer.position,)));
                    // SAFETY: as above, for the shape that the tensor has at this n.
                    unsafe { transfer.run(dense, arena, n) }
                }
            }
        }
        Ok(())
    }
}

impl Drop for Sequence {
    fn drop(&mut self) {
        if self.arena_bytes > KEPT_BYTES {
            let _ = ARENA.try_with(Cell::take);
        }
    }
}
