//! The join of the shares' partial results, computed and checked.

use std::collections::HashMap;

use rhocast_algebra::eval::evaluate;
use rhocast_algebra::oracle::{self, Latitude, Verdict};
use rhocast_algebra::{Dnf, share as algebra};
use rhocast_core::error::describe;
use rhocast_core::files::arguments::Loaded;
use rhocast_core::run::Call;
use rhocast_core::value::Value;
use rhocast_core::{
    ArrayInfo, DType, Error, ErrorKind, Machine, Numerics, Result, Role, Verification,
};
use rhocast_device::Buffer;

use super::Plan;
use super::merge::{Piece, Pieces, interleave};
use super::slices::{arguments, extents};
use super::work::delivered;
use crate::devices::Kind;
use crate::job::Job;

/// A join of reals with at most so many operations is evaluated, which needs no compiler and no probe.
const EVALUATED_FLOPS: u128 = 1 << 22;

impl Plan {
    /// The results that the join computes, by name, and what their check found.
    pub(super) fn join(
        &self,
        job: &Job,
        join: &algebra::Share,
        pieces: &Pieces,
    ) -> Result<(HashMap<String, Vec<u8>>, Verification)> {
        let load = |(name, region, dtype): (&str, _, _)| match job
            .dnf()
            .arrays
            .iter()
            .any(|array| array.name == name)
        {
            true => self.slice(job, name, region, None),
            false => partial(region, dtype, pieces.get(name)),
        };
        let (given, seed) =
            (arguments(join).map(load).collect::<Result<Vec<_>>>()?, self.file.problem.seed);
        let owned = |contents| {
            delivered(join, contents).map(|(name, data)| (name, data.into_owned())).collect()
        };
        if join.dnf.flops() <= EVALUATED_FLOPS && !join.dnf.is_program() {
            let (contents, verdict) = evaluated(&join.dnf, &given, seed)?;
            return Ok((
                owned(contents.iter().map(|buffer| &buffer[..]).collect()),
                verdict.into(),
            ));
        }
        let kind =
            Kind { label: String::new(), machine: Machine::local()?, options: job.options.clone() };
        let compiled = job.derive(join.dnf.clone(), Numerics::Exact, &kind)?.compile()?;
        let mut given = given.into_iter();
        let mut call = Call::new(&compiled, seed, |_, _| Ok(given.next()))?;
        call.run().map(|verified| (owned(call.contents()), verified))
    }
}

/// What all arrays of `dnf` hold after the evaluator has run it, and the oracle's verdict on that.
fn evaluated(dnf: &Dnf, given: &[Loaded], seed: u64) -> Result<(Vec<Buffer>, Verdict)> {
    let arrays = ArrayInfo::all(dnf);
    let decode = |(ArrayInfo { dtype, .. }, loaded): (&ArrayInfo, &Loaded)| {
        loaded
            .bytes()
            .chunks(dtype.bytes())
            .map(|bytes| Value::of(*dtype, bytes).parts().0)
            .collect()
    };
    let values = evaluate(dnf, &arrays.iter().zip(given).map(decode).collect::<Vec<_>>(), &[]);
    let encode = |(array, values): (&ArrayInfo, Vec<f64>)| {
        let mut data = Buffer::zeroed(array.bytes()).map_err(Error::from_device)?;
        let rooms = data.chunks_mut(array.dtype.bytes());
        for (room, value) in rooms.zip(values) {
            Value::Real(value).store(array.dtype, room);
        }
        Ok(data)
    };
    let contents: Vec<Buffer> = arrays.iter().zip(values).map(encode).collect::<Result<_>>()?;
    let inputs: Vec<_> =
        arrays.iter().zip(given).map(|(a, all)| a.dtype.elements(all.bytes())).collect();
    let written = arrays.iter().zip(&contents).filter(|(array, _)| array.role != Role::Input);
    let results: Vec<_> = written.map(|(array, all)| array.dtype.elements(all)).collect();
    let verdict = oracle::verify(dnf, Latitude::Bits, &inputs, &results, &[], seed);
    Ok((contents, verdict))
}

/// A partial result of all shares, of which a join reads all.
fn partial(region: &algebra::Region, dtype: DType, pieces: Option<&Vec<Piece>>) -> Result<Loaded> {
    let bytes = extents(region).iter().product::<usize>() * dtype.bytes();
    let mut all = Buffer::zeroed(bytes).map_err(Error::from_device)?;
    let read = interleave(pieces.map_or(&[], Vec::as_slice), 1, bytes, &mut &mut all[..]);
    read.map(|()| Loaded::Copied(all))
        .map_err(|error| Error::new(ErrorKind::Check, describe(&error)))
}
