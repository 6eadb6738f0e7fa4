//! What a command has to say, to people and to programs.

use rhocast_core::Error;
use serde_json::Value;

#[derive(Default)]
pub struct Answer {
    pub text: String,
    /// Null if the text is already in the form that was asked for.
    pub json: Value,
    pub warnings: Vec<String>,
    /// A check that failed, although there is an answer to show.
    pub failure: Option<Error>,
    /// The exit status without a failure: that of a command which was run for the user.
    pub status: u8,
}

impl Answer {
    pub fn new(text: String, json: impl serde::Serialize) -> Answer {
        let json = serde_json::to_value(json).expect("an answer's keys are text");
        Answer { text, json, ..Answer::default() }
    }

    pub fn warn(self, warnings: &[String]) -> Answer {
        Answer { warnings: [&self.warnings, warnings].concat(), ..self }
    }
}
