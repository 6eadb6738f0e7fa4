//! One call of a kernel: its inputs, and the results that the DNF defines for them.

use fastrand::Rng;
use half::{bf16, f16};
use rhocast_algebra::dnf::{Array, Role};
use rhocast_algebra::eval::{evaluate_checked, identical};
use rhocast_algebra::index::Guess;
use rhocast_algebra::oracle::{self, Elements, Latitude, Verdict};
use rhocast_algebra::program::Failure;
use rhocast_algebra::{DType, Dnf};

#[derive(Clone)]
pub struct Call {
    pub dnf: Dnf,
    pub inputs: Vec<Vec<f64>>,
    pub integers: Vec<i64>,
    /// All of the caller's arrays after the call.
    pub expected: Vec<Vec<f64>>,
    /// The check that fails. The arrays then mean nothing.
    pub failure: Option<Failure>,
}

impl Call {
    /// A call with full significands, which show the order of a sum. Now and then some elements
    /// are zeros, ties, infinities, NaNs, or near overflow or underflow.
    pub fn generate(dnf: Dnf, seed: u64) -> Call {
        let mut rng = Rng::with_seed(seed);
        let special = [0.002, 0.05, 0.5].get(rng.usize(..16)).copied().unwrap_or(0.0);
        let integers = dnf
            .integers
            .iter()
            .map(|var| rng.i64(dnf.vars[*var].min..=dnf.vars[*var].max))
            .collect();
        let mut element = |dtype: DType| {
            let x = rng.f64() * 2.0 - 1.0 + rng.f64() * f64::EPSILON;
            let (huge, tiny) = (dtype.greatest(), dtype.least_normal());
            let scales = [
                0.0,
                0.0,
                1.0 / x.abs(),
                100.0,
                huge,
                huge.sqrt(),
                tiny,
                tiny.sqrt(),
                f64::INFINITY,
                f64::NAN,
            ];
            dtype.round(if rng.f64() < special { x * scales[rng.usize(..scales.len())] } else { x })
        };
        let given = dnf.arrays.iter().filter(|a| matches!(a.role, Role::Input | Role::InOut));
        let values = |(id, a): (usize, &Array)| match a.dtype.is_integer() {
            true => whole_numbers(&dnf, id, Rng::with_seed(seed ^ (id as u64) << 40)),
            false => (0..a.elements()).map(|_| element(a.dtype)).collect(),
        };
        let inputs = given.enumerate().map(values).collect();
        Call::new(dnf, inputs, integers)
    }

    /// A call whose inputs are all finite, and far from overflow.
    pub fn tame(dnf: Dnf, seed: u64) -> Call {
        let Call { dnf, mut inputs, integers, .. } = Call::generate(dnf, seed);
        let reals = inputs.iter_mut().zip(&dnf.arrays).filter(|(_, array)| array.dtype.is_float());
        reals
            .flat_map(|(values, _)| values)
            .filter(|x| !(-1.0..=1.0).contains(*x))
            .for_each(|x| *x = 0.5);
        Call::new(dnf, inputs, integers)
    }

    pub fn new(dnf: Dnf, inputs: Vec<Vec<f64>>, integers: Vec<i64>) -> Call {
        let (expected, failure) = evaluate_checked(&dnf, &inputs, &integers);
        Call { expected, failure, dnf, inputs, integers }
    }

    /// Holds what a matrix unit with factors of this type has `found` to the oracle's bounds.
    pub fn within_bounds(self, factors: DType, found: Vec<Vec<f64>>) -> Result<Verdict, String> {
        let verdict = Call { expected: found, ..self }.verdict(Latitude::Matrix(factors));
        verdict.first_mismatch.clone().map_or(Ok(verdict), |mismatch| Err(mismatch.to_string()))
    }

    /// The caller's arrays.
    pub fn arrays(&self) -> &[Array] {
        &self.dnf.arrays[..self.expected.len()]
    }

    /// An error unless the same check has failed in the same way, or none has.
    pub fn compare_failure(&self, who: &str, found: Option<Failure>) -> Result<(), String> {
        if found == self.failure {
            Ok(())
        } else {
            Err(format!("{who} fails with {found:?}, not {:?}", self.failure))
        }
    }

    /// The inputs as an ONF takes them, which has only the bytes of an array of `i4`.
    pub fn flat_inputs(&self) -> Vec<Vec<f64>> {
        self.recast(&self.inputs, DType::I4, DType::U8)
    }

    /// The arrays that an interpreter has left, if it has failed as the DNF does.
    pub fn outcome(
        &self,
        who: &str,
        found: Result<Vec<Vec<f64>>, Failure>,
    ) -> Result<Vec<Vec<f64>>, String> {
        self.compare_failure(who, found.as_ref().err().copied())?;
        Ok(self.recast(&found.unwrap_or_default(), DType::U8, DType::I4))
    }

    fn recast(&self, arrays: &[Vec<f64>], from: DType, to: DType) -> Vec<Vec<f64>> {
        let one = |(values, array): (&Vec<f64>, &Array)| match array.dtype {
            DType::I4 => Stored::from_bytes(to, Stored::new(from, values).bytes()).values(),
            _ => values.clone(),
        };
        arrays.iter().zip(self.arrays()).map(one).collect()
    }

    /// The arrays among the bytes that a back end leaves, which end with its status if it has one.
    pub fn unpack(&self, who: &str, mut bytes: &[u8]) -> Result<Vec<Vec<f64>>, String> {
        let arrays = self
            .arrays()
            .iter()
            .map(|array| {
                let own = bytes.split_off(..array.bytes() as usize);
                Stored::from_bytes(array.dtype, own.expect("every array comes back")).values()
            })
            .collect();
        let status: Vec<i64> = bytes.chunks(8).map(bytemuck::pod_read_unaligned).collect();
        self.compare_failure(
            who,
            Some(status).filter(|words| !words.is_empty()).and_then(|words| Failure::of(&words)),
        )?;
        Ok(arrays)
    }

    /// An error that names the first element of `found` that has other bits than it should.
    pub fn compare(&self, who: &str, found: &[Vec<f64>]) -> Result<(), String> {
        if self.failure.is_some() {
            return Ok(());
        }
        assert!(found.iter().map(Vec::len).eq(self.expected.iter().map(Vec::len)));
        for ((array, expected), found) in self.arrays().iter().zip(&self.expected).zip(found) {
            let differs = |a: f64, b: f64| {
                if array.dtype.is_integer() { a.to_bits() != b.to_bits() } else { !identical(a, b) }
            };
            let shown = |x: f64| {
                if array.dtype.is_integer() {
                    DType::of_slot(x).to_string()
                } else {
                    format!("{x:?}")
                }
            };
            let mut wrong = (0..found.len()).filter(|at| differs(found[*at], expected[*at]));
            if let Some(at) = wrong.next() {
                let (name, found, expected, more) =
                    (&array.name, shown(found[at]), shown(expected[at]), wrong.count());
                return Err(format!(
                    "{who} gives {name}[{at}] = {found}, not {expected}; {more} more differ"
                ));
            }
        }
        Ok(())
    }

    /// What the oracle says of the expected results, where the code had this latitude.
    pub fn verdict(&self, latitude: Latitude) -> Verdict {
        let stored = |(array, values): (&Array, &Vec<f64>)| Stored::new(array.dtype, values);
        let inputs: Vec<Stored> = self.arrays().iter().zip(&self.inputs).map(stored).collect();
        let results =
            self.arrays().iter().zip(&self.expected).filter(|(a, _)| a.role != Role::Input);
        let results: Vec<Stored> = results.map(stored).collect();
        let [inputs, results] =
            [&inputs, &results].map(|all| all.iter().map(Stored::elements).collect::<Vec<_>>());
        oracle::verify(&self.dnf, latitude, &inputs, &results, &self.integers, 0)
    }
}

/// The elements of an array of integers. Those that are subscripts or bounds are mostly in range.
fn whole_numbers(dnf: &Dnf, id: usize, mut rng: Rng) -> Vec<f64> {
    let (array, loads) = (&dnf.arrays[id], dnf.loads());
    let dtype = if array.declared == DType::Bool { array.declared } else { array.dtype };
    let own: Vec<_> = loads.into_iter().filter(|load| load.array as usize == id).collect();
    let (least, most) = dtype.limits();
    let range = own
        .iter()
        .map(|load| (load.min, load.max))
        .reduce(|a, b| (a.0.max(b.0), a.1.min(b.1)))
        .filter(|(low, high)| low <= high);
    let wild = [0.0, 0.0, 0.02, 0.5][rng.usize(..4)];
    let (low, high) = range.unwrap_or([(0, 3), (-9, 9), (least, most)][rng.usize(..3)]);
    let element = |_| {
        dtype.wrap(match rng.f64() < wild {
            true => {
                [least, most, -1, low.wrapping_sub(1), high.wrapping_add(1), 1 << 32, rng.i64(..)]
                    [rng.usize(..7)]
            }
            false => rng.i64(low..=high),
        })
    };
    let mut all: Vec<i64> = (0..array.elements()).map(element).collect();
    if own.iter().any(|load| matches!(load.guess, Guess::Ramp { .. })) && rng.u8(..4) > 0 {
        all.sort_unstable();
    }
    all.into_iter().map(DType::to_slot).collect()
}

/// An array as it lies in memory.
pub struct Stored {
    dtype: DType,
    len: usize,
    words: Vec<u64>,
}

impl Stored {
    pub fn new(dtype: DType, values: &[f64]) -> Stored {
        let mut bytes = Vec::new();
        for (at, x) in values.iter().enumerate() {
            match dtype {
                DType::F16 => bytes.extend(f16::from_f64(*x).to_ne_bytes()),
                DType::Bf16 => bytes.extend(bf16::from_f64(*x).to_ne_bytes()),
                DType::F32 => bytes.extend((*x as f32).to_ne_bytes()),
                DType::F64 => bytes.extend(x.to_ne_bytes()),
                DType::I4 if at % 2 == 1 => {
                    bytes[at / 2] = bytes[at / 2] & 15 | (x.to_bits() as u8) << 4
                }
                _ => bytes.extend(&x.to_bits().to_le_bytes()[..dtype.bytes() as usize]),
            }
        }
        Stored::from_bytes(dtype, &bytes)
    }

    pub fn from_bytes(dtype: DType, bytes: &[u8]) -> Stored {
        let mut words = vec![0; bytes.len().div_ceil(8)];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Stored { dtype, len: bytes.len() / dtype.bytes() as usize, words }
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len * self.dtype.bytes() as usize]
    }

    pub fn values(&self) -> Vec<f64> {
        (0..self.len << u8::from(self.dtype == DType::I4))
            .map(|at| self.elements().get(at))
            .collect()
    }

    fn elements(&self) -> Elements<'_> {
        match self.dtype {
            DType::F16 => Elements::F16(bytemuck::cast_slice(self.bytes())),
            DType::Bf16 => Elements::Bf16(bytemuck::cast_slice(self.bytes())),
            DType::F32 => Elements::F32(bytemuck::cast_slice(self.bytes())),
            DType::F64 => Elements::F64(bytemuck::cast_slice(self.bytes())),
            DType::I4 => Elements::I4(self.bytes()),
            DType::I8 => Elements::I8(bytemuck::cast_slice(self.bytes())),
            DType::I32 => Elements::I32(bytemuck::cast_slice(self.bytes())),
            DType::I64 => Elements::I64(bytemuck::cast_slice(self.bytes())),
            _ => Elements::U8(self.bytes()),
        }
    }
}
