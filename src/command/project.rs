//! The commands about what runs in a project's checkouts and panes.

use std::path::PathBuf;

use clap::{ArgGroup, Subcommand};

use super::Surroundings;
use crate::{
    model::{CheckAnswer, Preference, SetupAnswer},
    protocol::Request,
};

#[derive(Debug, Subcommand)]
pub enum ProjectCommand {
    /// Show the project's set-up, its dev command and its check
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
    /// Choose the command that work must pass before it lands
    #[command(group(ArgGroup::new("answer").required(true)))]
    Check {
        /// A shell reads it
        #[arg(group = "answer")]
        command: Option<String>,
        /// Land with no check, and do not offer one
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
            Self::Check { command, none, cwd, .. } => (
                cwd,
                Some(Preference::Check(
                    command.map(CheckAnswer::Command).or(none.then_some(CheckAnswer::Nothing)),
                )),
            ),
            Self::Dev { command, cwd, .. } => (cwd, Some(Preference::Dev(command))),
        };
        Request::Project { cwd: here.folder(cwd), preference, environment: here.environment.clone() }
    }
}
