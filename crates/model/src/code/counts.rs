//! What some instructions compute and move, for the ceilings and for the energy.

use rhocast_codegen::Unit;

use crate::core::Core;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    /// Instructions that multiply or add vectors, and so lower the clock of some cores.
    pub heavy: f64,
    /// The FLOP of one lane, those of them that a stated peak limits, the loads and the stores.
    pub flops: Count,
    pub under_peak: Count,
    pub loaded: Count,
    pub stored: Count,
    /// The operations on floats and on vectors.
    pub computed: Count,
    pub nontemporal_bytes: f64,
}

/// So many of something on whole vectors, and on single elements.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Count {
    pub vectors: f64,
    pub scalars: f64,
}

impl Count {
    /// Adds some of this fraction of a vector: 0 for one element.
    pub(super) fn add(&mut self, count: f64, width: f64) {
        self.vectors += count * width;
        self.scalars += if width > 0.0 { 0.0 } else { count };
    }

    /// These, and the others so many times.
    pub fn plus(self, others: Count, times: f64) -> Count {
        Count {
            vectors: self.vectors + times * others.vectors,
            scalars: self.scalars + times * others.scalars,
        }
    }

    /// In elements, of which a vector has so many.
    pub fn elements(self, lanes: f64) -> f64 {
        self.vectors * lanes + self.scalars
    }
}

impl Counts {
    /// These, and the others so many times.
    pub fn plus(self, others: Counts, times: f64) -> Counts {
        Counts {
            heavy: self.heavy + times * others.heavy,
            flops: self.flops.plus(others.flops, times),
            under_peak: self.under_peak.plus(others.under_peak, times),
            loaded: self.loaded.plus(others.loaded, times),
            stored: self.stored.plus(others.stored, times),
            computed: self.computed.plus(others.computed, times),
            nontemporal_bytes: self.nontemporal_bytes + times * others.nontemporal_bytes,
        }
    }

    /// Adds an operation on floats or on vectors.
    pub(super) fn compute(&mut self, unit: Unit, width: f64, core: &Core) {
        let (flops, has_own_rate) = match unit {
            Unit::Fma => (2.0, width == 0.0 && core.declared.scalar_fmas),
            Unit::Multiply => (1.0, width == 0.0 && core.declared.scalar_fmas),
            Unit::Add | Unit::Extreme if width == 0.0 => (1.0, core.declared.scalar_adds),
            Unit::Add | Unit::Extreme => (1.0, core.declared.adds),
            Unit::Divide | Unit::Root => (1.0, false),
            _ => (0.0, false),
        };
        self.heavy +=
            f64::from(width > 0.0 && flops > 0.0 && !matches!(unit, Unit::Divide | Unit::Root));
        self.computed.add(1.0, width);
        self.flops.add(flops, width);
        self.under_peak.add(if has_own_rate { 0.0 } else { flops }, width);
    }
}
