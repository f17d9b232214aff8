//! The commands that note what a review has found.

use anyhow::Result;
use clap::Subcommand;

use super::{Surroundings, Waiting, prose};
use crate::{
    model::{Place, SessionRef},
    protocol::{ChangeOp, ChangeRequest, Request, SessionOp, Submission, Target},
};

#[derive(Debug, Subcommand)]
pub enum ReviewCommand {
    /// Mark a file as viewed; `diff --unviewed` then shows only how it has changed since
    Viewed {
        session: SessionRef,
        path: String,
        /// Take the mark away
        #[arg(long)]
        undo: bool,
    },
    /// Comment on a line of the diff; an empty text takes the comment away
    Comment {
        session: SessionRef,
        path: String,
        line: usize,
        /// `-` reads it from stdin
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        text: String,
        /// The line is one of the old file
        #[arg(long)]
        removed: bool,
    },
    /// List the comments that are not yet sent
    Comments { session: SessionRef },
    /// Send them to the agent as its next task
    Send {
        session: SessionRef,
        #[command(flatten)]
        waiting: Waiting,
    },
}

impl ReviewCommand {
    pub fn request(self, here: &Surroundings) -> Result<Request> {
        let environment = here.environment.clone();
        let (session, op) = match self {
            Self::Viewed { session, path, undo: false } => (session, ChangeOp::View { path, version: None }),
            Self::Viewed { session, path, undo: true } => (session, ChangeOp::Unview { path }),
            Self::Comment { session, path, line, text, removed } => {
                let text = if text.is_empty() { text } else { here.text(text)? };
                (session, ChangeOp::Comment { path, place: Place { line, removed }, text })
            }
            Self::Comments { session } => return Ok(Request::Session(session, SessionOp::ListComments)),
            Self::Send { session, .. } => {
                let target = Target::Review(session, Vec::new());
                let images = Vec::new();
                let options = Box::default();
                return Ok(Request::Submit(Submission { target, text: None, images, options, environment }));
            }
        };
        Ok(Request::Changes(ChangeRequest { session, op, cwd: here.cwd.to_owned(), environment }))
    }
}
