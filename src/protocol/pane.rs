//! Requests about panes, and about the terminals in them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{
    Arrangement, Desktop, Environment, Palette, PaneId, SessionRef, Side, Size, TerminalInput,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PaneOp {
    List,
    Open(Box<NewPane>),
    Close(PaneId),
    CloseWindow(PaneId),
    Arrange(PaneId, Arrangement),
    /// Runs a program that has ended once more.
    Restart(PaneId, Environment),
    /// Moves a session into its agent's own interface.
    TakeOver(SessionRef, Environment),
    HandBack(SessionRef),
}

impl PaneOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::List => false,
            Self::Open(_)
            | Self::Close(_)
            | Self::CloseWindow(_)
            | Self::Arrange(..)
            | Self::Restart(..)
            | Self::TakeOver(..)
            | Self::HandBack(_) => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewPane {
    pub of: PaneOf,
    /// The program, or an agent's arguments.
    pub command: Vec<String>,
    pub cwd: PathBuf,
    /// Without a side, the pane gets a new window.
    pub split: Option<Side>,
    pub focus: bool,
    pub environment: Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PaneOf {
    Command,
    Profile(String),
    Session(SessionRef),
    Sandbox(SessionRef),
    /// The project's dev command, in that session's sandbox. A pane that has it already is used again.
    Dev(SessionRef),
}

/// These never pass through the daemon's loop, and nothing of them is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TerminalOp {
    Input(Vec<PaneId>, Vec<TerminalInput>),
    Capture {
        pane: PaneId,
        with_history: bool,
    },
    /// What its program has just asked to put on the clipboard.
    Copied(PaneId),
    /// Pushes these screens and their changes, in the place of those watched before. Each comes with the room that it has.
    Watch {
        panes: Vec<(PaneId, Size)>,
        palette: Option<Palette>,
        has_typed: bool,
    },
}

impl TerminalOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::Capture { .. } | Self::Copied(_) | Self::Watch { .. } => false,
            Self::Input(..) => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arranged {
    pub desktop: Desktop,
    /// The pane that was opened.
    pub pane: Option<PaneId>,
    /// Empty for a list.
    pub message: String,
}
