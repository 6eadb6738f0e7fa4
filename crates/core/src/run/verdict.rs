//! What the check of a result found.

use rhocast_algebra::oracle::{Latitude, Verdict};

use crate::{Error, ErrorKind, Result, text};

/// How a result compares with the kernel's definition.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// Whether it is right. `None` if the check could not have failed.
    pub ok: Option<bool>,
    /// `bits` (equal to the reference), or on a matrix unit `bound` (within its rounding error).
    pub method: &'static str,
    /// `definition`, or for a program that is too long to evaluate `scalar`: the compiled plain loop nest.
    pub reference: &'static str,
    /// The elements of all results.
    pub elements: u64,
    /// Those that were checked.
    pub checked: u64,
    /// Those that are wrong.
    pub mismatches: u64,
    /// The greatest error of any, as a fraction of its bound.
    pub worst_error_over_bound: f64,
    /// The relative error against a computation in f64. It is NaN where there was none.
    pub error: f64,
    /// Why `ok` is `None`.
    #[serde(skip)]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub(super) first_mismatch: Option<String>,
}

impl From<Verdict> for Verification {
    fn from(verdict: Verdict) -> Verification {
        let doubts = verdict.doubts.iter().filter(|_| verdict.ok());
        Verification {
            ok: verdict.verified(),
            method: if verdict.latitude == Latitude::Bits { "bits" } else { "bound" },
            reference: "definition",
            elements: verdict.elements,
            checked: verdict.checked,
            mismatches: verdict.mismatches,
            worst_error_over_bound: verdict.worst_ratio,
            error: verdict.error,
            warnings: doubts.map(|doubt| format!("not verified: {doubt}")).collect(),
            first_mismatch: verdict.first_mismatch.map(|mismatch| mismatch.to_string()),
        }
    }
}

#[doc(hidden)]
impl Verification {
    /// An error if an element is wrong. `place` is empty, or such as ` in share 3`.
    pub fn require(&self, place: &str) -> Result<()> {
        let wrong =
            |mismatch| Error::new(ErrorKind::Check, format!("wrong result{place}: {mismatch}"));
        self.first_mismatch.as_ref().map(wrong).map_or(Ok(()), Err)
    }

    /// A check against the plain loop nest, before any element.
    pub(super) fn by_scalar() -> Verification {
        Verification {
            method: "bits",
            reference: "scalar",
            error: f64::NAN,
            ..Verification::default()
        }
    }

    /// The word for a headline.
    pub fn word(ok: Option<bool>) -> &'static str {
        match ok {
            Some(true) => "verified",
            Some(false) => "WRONG",
            None => "not verified",
        }
    }

    /// How much was checked, against what, and how close it came.
    pub fn line(&self) -> String {
        let Verification {
            elements,
            checked,
            mismatches,
            error,
            worst_error_over_bound: worst,
            ..
        } = *self;
        let all = text::count(elements as usize, "element");
        let part = if checked == elements { all } else { format!("{checked} of {all}") };
        match (mismatches, self.method) {
            (1.., _) => format!("{part}; wrong: {mismatches}"),
            _ if checked == 0 => part,
            _ if self.reference == "scalar" => {
                format!(
                    "{part}, bit for bit against the plain loop nest; the definition takes too long to evaluate"
                )
            }
            _ if error.is_nan() => format!("{part}, bit for bit"),
            (_, "bits") => format!("{part}, bit for bit; the error against f64 is {error:.1e}"),
            _ => format!(
                "{part}; the error against f64 is {error:.1e}, and at worst {worst:.2} of its bound"
            ),
        }
    }
}
