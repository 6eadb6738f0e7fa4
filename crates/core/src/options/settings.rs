//! Options as users write them. Every front end hands them over so, and they are checked here alone.

use std::path::PathBuf;

use rhocast_loops::Reading;

use super::{Options, checked_threads};
use crate::{Error, Frontend, Realization, Result};

/// Each field has the name of its option.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub sizes: Vec<(String, i64)>,
    pub dtype: Option<String>,
    pub cast: bool,
    pub cold: bool,
    pub threads: Option<i64>,
    pub realization: Option<String>,
    pub order: Option<String>,
    pub numerics: Option<String>,
    pub pin: Vec<String>,
    pub lever: Vec<String>,
    pub launch: Option<String>,
    pub target: Option<String>,
    pub machine: Option<String>,
    pub set: Vec<String>,
    pub device: Option<String>,
    pub function: Option<String>,
    pub keep_order: bool,
    pub define: Vec<String>,
    pub include: Vec<PathBuf>,
    /// Each `NAME=VALUE` whose value is not whole.
    pub reals: Vec<(String, f64)>,
}

impl Settings {
    /// Checks them. The machine is not opened yet, since that may take a probe.
    pub fn options(&self, frontend: &'static dyn Frontend) -> Result<Options> {
        let realization = match (parsed(&self.realization)?, &self.order) {
            (None | Some(Realization::Scalar(_)), Some(order)) => {
                let names = order.split([',', ' ']).filter(|name| !name.is_empty());
                Realization::Scalar(names.map(String::from).collect())
            }
            (Some(other), Some(order)) => {
                let (order, other) = (frontend.option("order", order), other.name());
                return Err(Error::input(format!(
                    "{order} is for the scalar realization, not {other}"
                )));
            }
            (realization, None) => realization.unwrap_or_default(),
        };
        let pin =
            |pin: &String| pin.parse().map_err(|why: Error| why.at(frontend.option("pin", pin)));
        let levers = self.lever.iter().flat_map(|levers| levers.split(','));
        let mut options = Options {
            realization,
            threads: self.threads.map(|threads| checked_threads(threads.into())).transpose()?,
            numerics: parsed(&self.numerics)?,
            launch: parsed(&self.launch)?.unwrap_or_default(),
            device: parsed(&self.device)?.unwrap_or_default(),
            target: parsed(&self.target)?,
            pins: self.pin.iter().map(pin).collect::<Result<_>>()?,
            levers: levers.map(str::parse).collect::<Result<_>>()?,
            cast: self.cast,
            cold: self.cold,
            machine_name: self.machine.clone(),
            changes: self.set.clone(),
            frontend: Some(frontend),
            reading: Reading {
                function: self.function.clone(),
                defines: self.define.clone(),
                includes: self.include.clone(),
            },
            keeps_order: self.keep_order,
            reals: self.reals.clone(),
            ..Options::new()
        };
        options.bindings.values.clone_from(&self.sizes);
        Ok(parsed(&self.dtype)?.into_iter().fold(options, Options::dtype))
    }

    /// These, and for whatever they leave open, those of `common`.
    pub fn over(self, common: &Settings) -> Settings {
        let mut common = common.clone();
        let is_open = |name: &String| self.sizes.iter().all(|(own, _)| own != name);
        common.sizes.retain(|(name, _)| is_open(name));
        // A whole value for a real parameter comes as a size.
        common.reals.retain(|(name, _)| is_open(name));
        // An order is a realization too.
        if self.realization.is_some() || self.order.is_some() {
            (common.realization, common.order) = (None, None);
        }
        Settings {
            sizes: [common.sizes, self.sizes].concat(),
            dtype: self.dtype.or(common.dtype),
            cast: self.cast || common.cast,
            cold: self.cold || common.cold,
            threads: self.threads.or(common.threads),
            realization: self.realization.or(common.realization),
            order: self.order.or(common.order),
            numerics: self.numerics.or(common.numerics),
            pin: [common.pin, self.pin].concat(),
            lever: [common.lever, self.lever].concat(),
            launch: self.launch.or(common.launch),
            target: self.target.or(common.target),
            machine: self.machine.or(common.machine),
            set: [common.set, self.set].concat(),
            device: self.device.or(common.device),
            function: self.function.or(common.function),
            keep_order: self.keep_order || common.keep_order,
            define: [common.define, self.define].concat(),
            include: [common.include, self.include].concat(),
            reals: [common.reals, self.reals].concat(),
        }
    }
}

fn parsed<T: std::str::FromStr<Err = Error>>(word: &Option<String>) -> Result<Option<T>> {
    word.as_deref().map(str::parse).transpose()
}
