//! The commands that a session host runs beside its agent: checks, a set-up, and what the operator runs outside.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    model::Environment,
    session_host::protocol::{Input, SideCommand},
};

/// The timeout of every command but a check, which has its own.
pub const TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Default, Serialize, Deserialize)]
pub struct Commands {
    last: u64,
    /// For the next step.
    #[serde(skip)]
    pub inputs: Vec<Input>,
}

impl Commands {
    /// Runs a command in the agent's sandbox, or with the variables of `outside`, outside it. Gives the id
    /// under which its end is reported.
    pub fn run(
        &mut self,
        command: String,
        cwd: Option<PathBuf>,
        outside: Option<Environment>,
        timeout: Duration,
    ) -> u64 {
        self.last += 1;
        self.inputs.push(Input::Run(SideCommand { id: self.last, command, cwd, outside, timeout }));
        self.last
    }

    pub fn cancel(&mut self, id: u64) {
        self.inputs.push(Input::Cancel(id));
    }
}
