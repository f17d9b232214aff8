//! The commands about what sessions did to files.

use clap::Subcommand;

use super::{Surroundings, land::LandCommand};
use crate::{
    model::{SessionRef, TaskId},
    protocol::{ChangeOp, ChangeRequest, Cleaning, Extent, Hunks, Request, UndoKind, UndoOptions},
};

#[derive(Debug, Subcommand)]
pub enum ChangeCommand {
    /// Print what a session has changed on the disk, as a patch; of an isolated one, what would land
    Diff {
        session: SessionRef,
        /// Only this task
        #[arg(long)]
        task: Option<TaskId>,
        /// Only list the files
        #[arg(long)]
        stat: bool,
        /// Only what you have not viewed
        #[arg(long, conflicts_with = "task")]
        unviewed: bool,
        /// Only what its agent has changed in the merge queue
        #[arg(long, conflicts_with_all = ["task", "unviewed"])]
        fix: bool,
    },
    /// List what the last turn changed, and take it back. Each further undo goes one turn back
    Undo {
        session: SessionRef,
        /// This task, whatever came after it
        #[arg(long)]
        task: Option<TaskId>,
        /// Only this file or folder: all that the session, or the task, did to it
        #[arg(long, value_name = "PATH")]
        file: Option<String>,
        /// Only the hunk of that file's diff that has this line
        #[arg(long, value_name = "N", requires = "file")]
        line: Option<usize>,
        /// Only as far back as the last risky action
        #[arg(long, conflicts_with = "file")]
        last_risky: bool,
        /// Also the changes that may be someone else's
        #[arg(long)]
        uncertain: bool,
        /// Also the commits that the turn made
        #[arg(long, conflicts_with = "file")]
        commits: bool,
        /// Also the agent's conversation, to before that turn's prompt
        #[arg(long, conflicts_with_all = ["file", "last_risky"])]
        conversation: bool,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Bring back what was undone last
    Redo {
        session: SessionRef,
        #[arg(long)]
        task: Option<TaskId>,
        #[arg(long, short, hide = true)]
        yes: bool,
    },
    /// Bring the work of isolated sessions into their project, through its merge queue
    Land(Box<LandCommand>),
    /// List checkouts and checkpoints with their sizes, and remove those that are not needed
    Clean {
        /// Remove this session's checkout even if its work has not landed; can be repeated
        #[arg(long, value_name = "SESSION")]
        discard: Vec<String>,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

impl ChangeCommand {
    pub fn request(self, here: &Surroundings) -> anyhow::Result<Request> {
        let environment = here.environment.clone();
        let (session, op) = match self {
            Self::Clean { discard, yes } => {
                return Ok(Request::Clean(Cleaning { is_real: yes, discard, environment }));
            }
            Self::Diff { session, task, stat, unviewed, fix } => {
                let whole = if unviewed {
                    Extent::Unviewed
                } else if fix {
                    Extent::Fix
                } else {
                    Extent::Session
                };
                let hunks = if stat { Hunks::None } else { Hunks::All };
                (session, ChangeOp::Diff { extent: task.map_or(whole, Extent::Task), hunks, after: 0 })
            }
            Self::Undo { session, task, file, line, last_risky, uncertain, commits, conversation, yes } => {
                let (undo_kind, otherwise) = match file {
                    Some(file) => {
                        anyhow::ensure!(!file.is_empty(), "the path is empty");
                        (
                            line.map_or(UndoKind::File(file.clone()), |line| {
                                UndoKind::Hunk(file, line, None)
                            }),
                            Extent::Session,
                        )
                    }
                    None if last_risky => (UndoKind::LastRisky, Extent::Latest),
                    None => (UndoKind::Undo, Extent::Latest),
                };
                (
                    session,
                    ChangeOp::Undo {
                        undo_kind,
                        extent: task.map_or(otherwise, Extent::Task),
                        options: UndoOptions { uncertain, commits, conversation },
                        is_real: yes,
                    },
                )
            }
            Self::Redo { session, task, .. } => (
                session,
                ChangeOp::Undo {
                    undo_kind: UndoKind::Redo,
                    extent: task.map_or(Extent::Latest, Extent::Task),
                    options: UndoOptions::default(),
                    is_real: true,
                },
            ),
            Self::Land(command) => return command.request(here),
        };
        Ok(Request::Changes(ChangeRequest { session, op, cwd: here.cwd.to_owned(), environment }))
    }
}
