//! The commands about what runs in a project's checkouts and panes.

use std::path::PathBuf;

use clap::{ArgGroup, Subcommand};

use super::Surroundings;
use crate::{
    model::{Preference, SetupAnswer},
    protocol::Request,
};

#[derive(Debug, Subcommand)]
pub enum ProjectCommand {
    /// Show the project's set-up and its dev command
    Show {
        /// [default: here]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
    },
    /// Choose what runs once in each new checkout, in its sandbox
    #[command(group(ArgGroup::new("answer").required(true)))]
    Setup {
        /// A shell reads it
        #[arg(group = "answer")]
        command: Option<String>,
        /// What the lock files imply, for packages that the project has not installed
        #[arg(long, group = "answer")]
        lock_file: bool,
        /// Not that, and do not offer it again
        #[arg(long, group = "answer")]
        none: bool,
        /// Forget what you chose
        #[arg(long, group = "answer")]
        forget: bool,
        /// [default: here]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
    },
    /// Choose the command that `pane open --dev` runs
    #[command(group(ArgGroup::new("answer").required(true)))]
    Dev {
        /// A shell reads it
        #[arg(group = "answer")]
        command: Option<String>,
        /// Forget what you chose
        #[arg(long, group = "answer")]
        forget: bool,
        /// [default: here]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
    },
}

impl ProjectCommand {
    pub fn request(self, here: &Surroundings) -> Request {
        let (cwd, preference) = match self {
            Self::Show { cwd } => (cwd, None),
            Self::Setup { command, lock_file, none, cwd, .. } => {
                let flagged =
                    lock_file.then_some(SetupAnswer::LockFile).or(none.then_some(SetupAnswer::Nothing));
                (cwd, Some(Preference::Setup(command.map(SetupAnswer::Command).or(flagged))))
            }
            Self::Dev { command, cwd, .. } => (cwd, Some(Preference::Dev(command))),
        };
        Request::Project { cwd: here.folder(cwd), preference, environment: here.environment.clone() }
    }
}
