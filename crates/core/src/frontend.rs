//! What the library needs of whoever talks to the user.

use rhocast_measure::Progress;

/// The defaults suit a library: they spell options as keywords, and print nothing.
pub trait Frontend: std::fmt::Debug + Sync {
    /// An option with its value, for a message.
    fn option(&self, name: &str, value: &str) -> String {
        format!("{name}=\"{value}\"")
    }

    /// How the user gives an input another element type. The type follows.
    fn conversion(&self) -> &str {
        "otherwise convert the array"
    }

    /// Shows the progress of a long task. `wait` says how long it takes.
    fn progress(&self, _title: String, _wait: &'static str) -> Box<dyn FnMut(Progress)> {
        Box::new(drop)
    }

    /// Says why the user has to wait.
    fn note(&self, _message: &str) {}

    /// Whether the user has asked to stop.
    fn is_stopped(&self) -> bool {
        false
    }
}

impl Frontend for () {}
