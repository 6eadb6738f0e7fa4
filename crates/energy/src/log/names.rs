//! What the name of a column, and a unit, say that it may hold.

/// What a column may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Power,
    Counter,
    Load,
    Limit,
    Time,
    /// A GPU's number on its host.
    Index,
    /// Something else that no two GPUs of a host share.
    Unique,
    Host,
    Model,
    Tile,
}

/// Names in lower case, with only their letters and digits and without their units, the best first.
const NAMES: [(Role, &str); 10] = [
    (
        Role::Power,
        "powerdraw powerdrawaverage powerdrawinstant pwr socketpower currentsocketpower \
         averagesocketpower powerusage averagegraphicspackagepower \
         currentsocketgraphicspackagepower avgpwr gpupower power",
    ),
    (Role::Counter, "totalenergyconsumption gpuenergyconsumed energyconsumed accumulatedenergy"),
    (
        Role::Load,
        "utilizationgpu sm gpuuse gfxactivity gfxusage gfxutil gfx gpuutilization gpuutil \
         averageutilizationofallgpuengines",
    ),
    (Role::Limit, "enforcedpowerlimit powerlimit maxpower powercap pwrcap maxgraphicspackagepower"),
    (Role::Time, "timestamp time datetime"),
    (Role::Index, "index gpu gpuindex gpuid device deviceid"),
    (
        Role::Unique,
        "pcibusid gpubusid busid bdf pcibus pcidomain uuid gpuuuid uniqueid serial gpuserial \
         serialnumber",
    ),
    (Role::Host, "hostname host node nodename"),
    (Role::Model, "name gpuname"),
    (Role::Tile, "tileid"),
];

/// Units in lower case, each with the role that it fits, and its size in watts, in joules, as a
/// fraction or in seconds. No log has megawatts, so `MW` is a milliwatt in capitals.
const UNITS: [(Role, f64, &str); 14] = [
    (Role::Power, 1.0, "w watt watts"),
    (Role::Power, 1e-3, "mw milliwatts"),
    (Role::Power, 1e-6, "uw µw μw"),
    (Role::Power, 1e3, "kw"),
    (Role::Counter, 1.0, "j joules"),
    (Role::Counter, 1e-3, "mj millijoules"),
    (Role::Counter, 1e-6, "uj µj μj"),
    (Role::Counter, 1e3, "kj"),
    (Role::Counter, 3.6e3, "wh"),
    (Role::Counter, 3.6e6, "kwh"),
    (Role::Load, 0.01, "% percent pct"),
    (Role::Time, 1.0, "s sec seconds"),
    (Role::Time, 1e-3, "ms"),
    (Role::Time, 1e-6, "us µs μs"),
];
/// The units of other things that the tools log.
const OTHER_UNITS: &str = "c mhz ghz mv v b kb mb gb kib mib gib kb/s mb/s gb/s rpm";

/// A column's name.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Name {
    pub role: Role,
    /// Its place among the names of that role.
    pub rank: usize,
    /// What a number in it is multiplied by, if the name has a unit.
    pub factor: Option<f64>,
}

fn position(words: &str, word: &str) -> Option<usize> {
    words
        .as_bytes()
        .split(|byte| *byte == b' ')
        .position(|known| known.eq_ignore_ascii_case(word.as_bytes()))
}

/// The size of a unit, if it fits the role.
pub(super) fn factor(role: Role, unit: &str) -> Option<f64> {
    let role = if role == Role::Limit { Role::Power } else { role };
    let fits =
        |(own, _, names): &&(Role, f64, &str)| *own == role && position(names, unit).is_some();
    UNITS.iter().find(fits).map(|(_, factor, _)| *factor)
}

/// Whether a word is the unit of anything. The degree sign of `°C` may not have survived.
pub(super) fn is_unit(word: &str) -> bool {
    let word = word.trim_start_matches(|c: char| "°Â?\u{fffd}".contains(c));
    let mut all = UNITS.iter().map(|(.., names)| *names).chain([OTHER_UNITS]);
    all.any(|names| position(names, word).is_some())
}

impl Name {
    /// That of `power.draw [mW]`, `power_draw_mw` or `GFX%`. A unit of something else rules a role out.
    pub fn of(text: &str) -> Option<Name> {
        // A whole line is no name, though its first name ends at a bracket.
        if text.starts_with(|c: char| c.is_ascii_digit())
            || text.contains([',', ';', '\t', '|', '"'])
        {
            return None;
        }
        let (name, unit) = match text.split_once(['[', '(', '［', '（']) {
            Some((name, unit)) => (name, unit.trim_matches([']', ')', '］', '）', ' '])),
            None if text.ends_with('%') => (text, "%"),
            None => text.rsplit_once(['_', ' ']).filter(|(_, u)| is_unit(u)).unwrap_or((text, "")),
        };
        let letters = name.chars().filter(char::is_ascii_alphanumeric);
        let name = match letters.collect::<String>().to_ascii_lowercase() {
            // Beside its `GPU`, rocm-smi has `GPU%`.
            name if name == "gpu" && unit == "%" => "gpuuse".into(),
            name => name,
        };
        let ranked = |(role, names): &(Role, &str)| Some((*role, position(names, &name)?));
        let (role, rank) = NAMES.iter().find_map(ranked)?;
        let factor = factor(role, unit);
        (factor.is_some() || !is_unit(unit)).then_some(Name { role, rank, factor })
    }

    /// Whether it tells the GPUs of one host apart.
    pub fn is_id(&self) -> bool {
        matches!(self.role, Role::Index | Role::Unique)
    }

    /// Whether it is of power or of energy.
    pub fn is_figure(&self) -> bool {
        matches!(self.role, Role::Power | Role::Counter)
    }
}
