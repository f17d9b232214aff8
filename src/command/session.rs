//! The `session` commands.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Subcommand, ValueEnum};

use super::{Surroundings, Waiting, history, prose, unless_default};
use crate::{
    model::{AfterSummary, ApprovalMode, NetworkMode, SessionRef, SharedPath},
    protocol::{Listing, PaneOp, Request, SessionOp},
};

#[derive(Debug, Subcommand)]
pub enum SessionCommand {
    /// List the sessions
    List {
        /// Archived ones too
        #[arg(long)]
        all: bool,
    },
    /// Show one session, with the next step if it has a problem
    Show { session: SessionRef },
    /// Take away its unread mark
    Read { session: SessionRef },
    /// Say that you have reviewed what it has changed in place, or in the merge queue
    Reviewed { session: SessionRef },
    /// Give a session another name
    Rename { session: SessionRef, name: String },
    /// Switch the model; `default` is the agent's own
    Model { session: SessionRef, model: String },
    /// Choose how hard the model reasons, such as low or high; `default` is the agent's own
    Effort { session: SessionRef, level: String },
    /// Turn plan mode on or off
    Plan { session: SessionRef, mode: Switch },
    /// Choose what goes unasked, at once
    Approvals { session: SessionRef, mode: ApprovalMode },
    /// Choose what its sandbox can connect to
    Network { session: SessionRef, mode: NetworkMode },
    /// Show one more path of yours in its sandbox, at once
    Mount {
        session: SessionRef,
        path: PathBuf,
        /// Let it write there too
        #[arg(long)]
        write: bool,
    },
    /// Hide such a path again, from its next task on
    Unmount { session: SessionRef, path: PathBuf },
    /// List the files in its /tmp, and say where they lie
    Tmp { session: SessionRef },
    /// Move it into its agent's own interface, in a pane; a turn that runs is stopped
    TakeOver { session: SessionRef },
    /// End that interface, and go on with the same conversation
    HandBack { session: SessionRef },
    #[command(flatten)]
    Past(history::TransferCommand),
    /// Make room in its context: begin a fresh conversation from its agent's summary, which memory keeps too
    Rollover {
        session: SessionRef,
        /// Have the agent compact the conversation in its own way instead
        #[arg(long)]
        compact: bool,
        /// Wait for the summary, and correct it in your editor
        #[arg(long, conflicts_with_all = ["compact", "wait"])]
        edit: bool,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Print the summary that its next prompt will carry, or replace it
    Summary {
        session: SessionRef,
        /// Correct it in your editor
        #[arg(long, conflicts_with = "text")]
        edit: bool,
        /// `-` reads it from stdin
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        text: Option<String>,
    },
    /// Ask its agent for decisions, preferences and open work, keep those in memory, and archive it
    Close {
        session: SessionRef,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Hide a session from the lists; sending to it brings it back
    Archive {
        session: SessionRef,
        /// Bring it back
        #[arg(long)]
        undo: bool,
    },
    /// Stop a session, and erase its history in Pilothouse; your files stay, and the audit log keeps what was risky or denied
    Remove { session: SessionRef },
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Switch {
    On,
    Off,
}

impl SessionCommand {
    pub fn request(self, here: &Surroundings) -> Result<Request> {
        Ok(match self {
            Self::List { all } => {
                Request::List { listing: Listing::Sessions { archived_too: all }, after: 0 }
            }
            Self::Show { session } => Request::Session(session, SessionOp::Show),
            Self::Read { session } => Request::Session(session, SessionOp::MarkRead),
            Self::Reviewed { session } => Request::Session(session, SessionOp::MarkReviewed),
            Self::Rename { session, name } => Request::Session(session, SessionOp::Rename(name)),
            Self::Model { session, model } => {
                Request::Session(session, SessionOp::SetModel(unless_default(model)))
            }
            Self::Effort { session, level } => {
                Request::Session(session, SessionOp::SetEffort(unless_default(level)))
            }
            Self::Plan { session, mode } => {
                Request::Session(session, SessionOp::SetPlanMode(mode == Switch::On))
            }
            Self::Approvals { session, mode } => Request::Session(session, SessionOp::SetApprovals(mode)),
            Self::Network { session, mode } => Request::Session(session, SessionOp::SetNetwork(mode)),
            Self::Mount { session, path, write } => {
                Request::Session(session, SessionOp::Mount(SharedPath { path: here.path(&path), write }))
            }
            Self::Unmount { session, path } => {
                Request::Session(session, SessionOp::Unmount(here.path(&path)))
            }
            Self::Tmp { session } => Request::Session(session, SessionOp::ListTemporaryFiles),
            Self::Archive { session, undo } => Request::Session(session, SessionOp::Archive(!undo)),
            Self::TakeOver { session } => Request::Pane(PaneOp::TakeOver(session, here.environment.clone())),
            Self::Rollover { session, compact: true, .. } => {
                Request::Session(session, SessionOp::Compact(here.environment.clone()))
            }
            Self::Rollover { session, edit, .. } => {
                let sequel = if edit { AfterSummary::HeldRollover } else { AfterSummary::Rollover };
                Request::Session(session, SessionOp::SumUp(sequel, here.environment.clone()))
            }
            Self::Close { session, .. } => {
                Request::Session(session, SessionOp::SumUp(AfterSummary::Close, here.environment.clone()))
            }
            Self::Summary { session, text: None, .. } => Request::Session(session, SessionOp::ShowHandover),
            Self::Summary { session, text: Some(text), .. } => Request::Session(
                session,
                SessionOp::CorrectHandover(here.text(text)?, here.environment.clone()),
            ),
            Self::HandBack { session } => Request::Pane(PaneOp::HandBack(session)),
            Self::Past(command) => Request::Past(command.op(here)?),
            Self::Remove { session } => Request::Session(session, SessionOp::Remove),
        })
    }
}
