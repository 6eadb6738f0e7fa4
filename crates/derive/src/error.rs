//! What a derivation can refuse.

/// A loop order or a pin that cannot be followed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name that no stage has.
    #[error("the loop order names `{name}`, but the kernel's indices are {known}")]
    Unknown {
        /// The name.
        name: String,
        /// The names that there are.
        known: String,
    },
    /// A name that is given twice.
    #[error("the loop order names `{0}` twice")]
    Repeated(String),
    /// An order that exchanges two axes of one fold.
    #[error(
        "the loop order would change the order of the fold in `{stage}`: keep {axes} in that order"
    )]
    Reorders {
        /// The array that the stage defines.
        stage: String,
        /// The fold's axes.
        axes: String,
    },
    /// An order for a machine whose threads have one result each.
    #[error(
        "a loop order is for a CPU: on a GPU, the scalar realization has a thread for each result"
    )]
    NoLoops,
    /// A register pack in a language that has none.
    #[error(
        "Triton cannot express the single-row realization: its compiler lays out the registers"
    )]
    NoPacks,

    /// A pinned number that is illegal, or has nothing to apply to.
    #[error("{0}")]
    Pin(String),
}
