//! The `task` commands.

use anyhow::Result;
use clap::Subcommand;

use super::{Surroundings, Waiting, prose};
use crate::{
    model::{Priority, SessionRef, TaskId},
    protocol::{Listing, Movement, Request, TaskOp},
};

#[derive(Debug, Subcommand)]
pub enum TaskCommand {
    /// List the tasks, in the order in which they run
    List {
        session: Option<SessionRef>,
        /// Ended ones too
        #[arg(long)]
        all: bool,
    },
    /// Show one task, with its whole prompt
    Show { task: TaskId },
    /// Cancel a queued or running task; the rest of the queue goes on
    Cancel { task: TaskId },
    /// Queue the prompt of an ended task again
    Retry {
        task: TaskId,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Move a queued task
    Move { task: TaskId, to: Movement },
    /// Choose the tasks that a queued one waits for; with none, it waits for nothing
    After {
        task: TaskId,
        #[arg(value_name = "PARENT", value_delimiter = ',')]
        parents: Vec<TaskId>,
    },
    /// Change the priority of a queued task
    Priority { task: TaskId, priority: Priority },
    /// Replace the prompt of a queued task
    Edit {
        task: TaskId,
        /// `-` reads it from stdin
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        prompt: String,
    },
}

impl TaskCommand {
    pub fn request(self, here: &Surroundings) -> Result<Request> {
        Ok(match self {
            Self::List { session, all } => {
                Request::List { listing: Listing::Tasks { session, ended_too: all }, after: 0 }
            }
            Self::Show { task } => Request::Task(task, TaskOp::Show),
            Self::Cancel { task } => Request::Task(task, TaskOp::Cancel),
            Self::Retry { task, .. } => Request::Task(task, TaskOp::Retry(here.environment.clone())),
            Self::Move { task, to } => Request::Task(task, TaskOp::Move(to)),
            Self::After { task, parents } => Request::Task(task, TaskOp::After(parents)),
            Self::Priority { task, priority } => Request::Task(task, TaskOp::Prioritise(priority)),
            Self::Edit { task, prompt } => Request::Task(task, TaskOp::Edit(here.text(prompt)?)),
        })
    }
}
