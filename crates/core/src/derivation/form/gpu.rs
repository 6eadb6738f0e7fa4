//! Launches for a GPU.

use std::fmt;

use rhocast_derive::{self as derive, GpuDerivation, GpuOptions, Pins, TileScale};
use rhocast_emit::grid::{Dialect, Export};
use rhocast_emit::triton;
use rhocast_machine::{GpuShape, Key};
use rhocast_model::gpu::{self, Asked, Borrowed, Call, Room};
use rhocast_model::trips::{self, Work};
use rhocast_onf::grid::Grid;
use rhocast_onf::tiled::Tiled;

use super::{Cost, Derived, Form, Launches, Wanted};
use crate::options::only_predicted;
use crate::{
    ArrayInfo, Derivation, Error, IntegerInfo, Launch, Machine, Numerics, Realization, Result,
    Target,
};

/// The threads of the plain loops that a GPU's main program checks against. The host that runs it
/// is not known, and too many cost little.
const REFERENCE_THREADS: i64 = 16;

#[derive(Debug)]
struct Gpu {
    /// The whole machine's, whatever the language reaches of it.
    shape: GpuShape,
    pins: Pins,
    code: Code,
}

#[derive(Debug)]
enum Code {
    /// For blocks of threads.
    Grid(Grid),
    /// For blocks whose threads a compiler places, and what it is taken to make of them.
    Tiled(Box<Tiled>, Grid),
    /// None of ours: the kernels of a vendor's library, as the model sees them.
    Library(Call),
}

pub(super) fn derive(
    wanted: &Wanted,
    shape: GpuShape,
    machine: &Machine,
    integers: &[IntegerInfo],
) -> Result<Derived> {
    let Wanted { dnf, options, .. } = wanted;
    let (code, reasons) = if options.realization == Realization::Library {
        let values: Vec<i64> = integers.iter().map(IntegerInfo::assumed).collect();
        let relaxed = options.numerics_of(dnf) == Numerics::Relaxed;
        let asked = Asked { integers: &values, relaxed, between: &options.between };
        (Code::Library(Call::library(dnf, asked).under(options.harness)), Vec::new())
    } else if options.target == Some(Target::Triton) {
        let derived = wanted.in_tiles(shape, machine, TileScale::Derived)?;
        (Code::Tiled(derived.tiled.into(), derived.grid), derived.reasons)
    } else {
        let dialect = options.target.and_then(Target::dialect).or(options.device.dialect());
        let shape = dialect.map_or(shape, |dialect| dialect.narrow(shape, &machine.0));
        let derived = wanted.on_gpu(&shape, None)?;
        (Code::Grid(derived.grid), derived.reasons)
    };
    Ok((Box::new(Gpu { shape, pins: wanted.pins, code }), reasons))
}

impl Wanted<'_> {
    fn in_tiles(
        &self,
        shape: GpuShape,
        machine: &Machine,
        scale: TileScale,
    ) -> Result<GpuDerivation> {
        self.on_gpu(&rhocast_emit::for_triton(shape, &machine.0), Some(scale))
    }

    fn on_gpu(&self, shape: &GpuShape, compiler: Option<TileScale>) -> Result<GpuDerivation> {
        let relaxed = self.options.numerics_of(self.dnf) == Numerics::Relaxed;
        let options =
            GpuOptions { realization: self.realization()?, relaxed, pins: self.pins, compiler };
        derive::derive_for_gpu(self.dnf, shape, &options).map_err(Error::input)
    }
}

impl Gpu {
    fn call(&self, of: &Derivation) -> Call {
        match &self.code {
            Code::Grid(grid) => Call::derived(grid, &self.shape, &of.integer_values(), false),
            Code::Tiled(_, grid) => Call::derived(grid, &self.shape, &of.integer_values(), true),
            Code::Library(call) => call.clone(),
        }
    }
}

/// M_cap · (1 − R), with the R of this realization and precision.
fn room(of: &Derivation) -> Option<Room> {
    let (realization, precision) = of.realization_key();
    gpu::room(&of.machine().0, realization, precision)
}

/// What a prediction of a vendor's library rests on.
fn library_basis(machine: &rhocast_machine::Machine, relative: Option<&str>) -> String {
    match machine.get(Key::LibraryError).zip(machine.number(Key::LibraryError)) {
        Some((_, error)) if machine.fit_error().is_some() => format!(
            "fitted to timings on this machine, nine in ten of them within {:.0}%",
            100.0 * error
        ),
        Some((field, error)) if field.is_stated() => format!(
            "no timings were seen, and an error of {:.0}% is only {}",
            100.0 * error,
            field.source
        ),
        Some(_) => "this machine's shape or rates were changed, and nothing was timed on the \
                    result, so it keeps the efficiencies that it had, and the interval is wider"
            .into(),
        None => format!(
            "this machine has few timings or none, so its efficiencies come from its nearest \
             relative{}, and the interval is wider",
            relative.map(|name| format!(", {name}")).unwrap_or_default()
        ),
    }
}

impl Form for Gpu {
    fn memory_bytes(&self) -> i64 {
        match &self.code {
            Code::Grid(grid) | Code::Tiled(_, grid) => grid.memory_bytes(),
            Code::Library(call) => call.memory_bytes(),
        }
    }

    fn scratch_bytes(&self) -> i64 {
        self.grid().map_or(0, Grid::scratch_bytes)
    }

    fn usable_memory(&self, of: &Derivation) -> Option<i64> {
        room(of).map(|room| room.bytes)
    }

    fn threads(&self, _: &Derivation) -> usize {
        (match &self.code {
            Code::Grid(grid) | Code::Tiled(_, grid) => {
                grid.launches.iter().map(|l| l.blocks * l.threads).max().unwrap_or(1)
            }
            Code::Library(_) => 0,
        }) as usize
    }

    fn setting(&self, of: &Derivation) -> String {
        let language =
            of.options().target.map(|target| format!(", in {target}")).unwrap_or_default();
        let machine = of.machine_and_form(of.machine().name());
        format!("{machine}{language}, {} launch", of.options().launch.name())
    }

    fn cost(&self, of: &Derivation) -> Cost {
        let (machine, room) = (&of.machine().0, room(of));
        let call = self.call(of).with_flops(of.flops() as f64);
        let gpu::Forecast { prediction, launches, borrowed, relative, reached } =
            call.forecast(machine, of.options().launch.modelled(), room.map(|room| room.bytes));
        let named = |field: Borrowed| (field.key.path(), field.from.map(String::from));
        let borrowed = borrowed.into_iter().chain(room.and_then(|room| room.borrowed)).map(named);
        let basis = match self.code {
            Code::Library(_) => {
                let untimed = call.quantized().map(|dtype| {
                    format!(
                        "; no timing stands behind products in {dtype}, which are priced from the \
                         data sheet's peaks"
                    )
                });
                format!(
                    "a vendor's library: {}{}",
                    library_basis(machine, relative),
                    untimed.unwrap_or_default()
                )
            }
            _ => "our own GPU code: the model was checked against it on only one GPU, so \
                  the interval is assumed"
                .into(),
        };
        let launches = Launches { each: launches, reached, borrowed: borrowed.collect() };
        Cost { model: prediction, basis: Some(basis), launches: Some(launches) }
    }

    fn emit(&self, of: &Derivation, main: bool, autotuned: bool) -> Result<String> {
        let target = of.options().target.expect("it was derived for a language");
        // In C, all types of 16 bits look the same.
        let declared =
            |array: &ArrayInfo| format!("  {}: {}{:?}\n", array.name, array.dtype, array.shape);
        let arrays: String = of.arrays().iter().map(declared).collect();
        let heading = &format!(
            "{} in {target}, derived for {}\n\n{arrays}",
            of.title(),
            of.machine_and_form(of.machine().name())
        );
        let reference = main.then(|| of.scalar(REFERENCE_THREADS));
        let (reference, machine) = (reference.as_ref(), of.machine());
        match (&self.code, target.dialect()) {
            (Code::Grid(grid), Some(dialect)) => {
                let (architecture, lanes) = (machine.0.isa(), self.shape.lanes);
                let checks = &of.dnf().checks;
                let export = Export { dialect, heading, architecture, lanes, checks, reference };
                rhocast_emit::grid::standalone(grid, export).map_err(Error::input)
            }
            (Code::Tiled(tiled, _), _) => {
                let wanted = Wanted { dnf: of.dnf(), options: of.options(), pins: self.pins };
                let rival = |scale| Ok(wanted.in_tiles(self.shape, machine, scale)?.tiled);
                let scales = [TileScale::Half, TileScale::Double].into_iter().filter(|_| autotuned);
                let rivals = &scales.map(rival).collect::<Result<Vec<_>>>()?;
                let (dnf, shape, takes_cap) = (of.dnf(), &self.shape, machine.0.is_nvidia());
                Ok(triton::standalone(
                    tiled,
                    triton::Export { heading, dnf, shape, takes_cap, rivals, reference },
                ))
            }
            _ => Err(only_predicted()),
        }
    }

    fn trips(&self, integers: &[i64]) -> Result<Vec<Work>> {
        self.grid().map(|grid| trips::of_launches(grid, integers)).ok_or_else(|| {
            Error::input("only Triton's compiler knows which instructions a module becomes")
                .hint("call it once, and give reach the .cubin or .hsaco files in ~/.triton/cache")
        })
    }

    fn matrix_obstacle(&self, of: &Derivation) -> Option<(String, &'static str)> {
        let (name, options) = (of.machine().name(), of.options());
        let portable =
            options.target.filter(|it| it.dialect().is_some_and(|own| own != Dialect::Cuda));
        Some(match self.shape.features.matrix.is_some() {
            false if of.machine().0.is_nvidia() => (
                format!(
                    "rhocast's code for it needs mma.m16n8k8 or mma.m16n8k16, which {name} lacks"
                ),
                "a GPU of sm_75 or later, or the vendor's library",
            ),
            false => (
                format!("code for {name} is portable source, which names neither MFMA nor XMX"),
                "the vendor's library, on f16 or bf16",
            ),
            true if options.device.dialect() == Some(Dialect::OpenCl) => {
                ("OpenCL C has no way to name it".into(), "--device cuda")
            }
            true => (format!("our code in {} has no way to name it", portable?), "the target cuda"),
        })
    }

    fn refusal(&self, of: &Derivation) -> Error {
        let (machine, options) = (of.machine().name(), of.options());
        if let Code::Library(_) = self.code {
            return only_predicted();
        }
        let place = options.device.family().map_or("the cpu".into(), |family| family.emulator());
        let option = options.frontend().option("device", "cuda");
        Error::input(format!(
            "the machine {machine} is a GPU, and its code does not run on {place}"
        ))
        .hint(format!("give {option} or opencl; a prediction needs no device"))
    }

    fn grid(&self) -> Option<&Grid> {
        if let Code::Grid(grid) = &self.code { Some(grid) } else { None }
    }

    fn launches(&self, of: &Derivation) -> Option<Call> {
        Some(self.call(of))
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.code {
            Code::Grid(grid) => grid.fmt(f),
            Code::Tiled(tiled, _) => tiled.fmt(f),
            Code::Library(_) => Ok(()),
        }
    }
}

impl Launch {
    pub(crate) fn modelled(self) -> gpu::Launch {
        match self {
            Launch::Stream => gpu::Launch::Stream,
            Launch::Graph => gpu::Launch::Graph,
            Launch::Eager => gpu::Launch::Eager,
        }
    }
}
