//! The commands about panes.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Subcommand;

use super::Surroundings;
use crate::{
    config::keys::Key,
    model::{Arrangement, PaneId, Preset, SessionRef, Side, TerminalInput},
    protocol::{NewPane, PaneOf, PaneOp, Request, TerminalOp},
};

#[derive(Debug, Subcommand)]
pub enum PaneCommand {
    /// Open your shell, a command, an agent's own interface or a session, in a new window
    Open {
        /// Split the focused pane instead
        #[arg(long, value_enum, value_name = "SIDE")]
        split: Option<Side>,
        /// Leave the focus where it is
        #[arg(long)]
        no_focus: bool,
        /// Open the cockpit on it
        #[arg(long)]
        attach: bool,
        /// This profile's own interface, in its sandbox; COMMAND is then its arguments
        #[arg(long, group = "what")]
        profile: Option<String>,
        /// This session's transcript and composer
        #[arg(long, group = "what", conflicts_with = "command")]
        session: Option<SessionRef>,
        /// Run it in this session's folder and sandbox
        #[arg(long = "in", group = "what", value_name = "SESSION")]
        inside: Option<SessionRef>,
        /// The project's dev command, in this session's folder and sandbox
        #[arg(long, group = "what", value_name = "SESSION", conflicts_with = "command")]
        dev: Option<SessionRef>,
        /// [default: here]
        #[arg(long, value_name = "DIR", conflicts_with_all = ["session", "inside", "dev"])]
        cwd: Option<PathBuf>,
        /// A program and its arguments; no shell reads them
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// List the panes, window by window
    List,
    /// Type into a terminal
    Send {
        pane: PaneId,
        /// `-` reads it from stdin
        #[arg(allow_hyphen_values = true, required_unless_present_any = ["key", "enter"])]
        text: Option<String>,
        /// Send the text as a paste
        #[arg(long)]
        paste: bool,
        /// Then press this key, such as ctrl-c or up; can be repeated
        #[arg(long)]
        key: Vec<String>,
        /// Then press Enter
        #[arg(long)]
        enter: bool,
    },
    /// Print a terminal's screen as text
    Capture {
        pane: PaneId,
        /// With all that has scrolled out of it
        #[arg(long)]
        history: bool,
    },
    /// Close a pane, and end its program; a session goes on
    Close {
        pane: PaneId,
        /// All of its window
        #[arg(long)]
        window: bool,
    },
    /// Run a pane's program again, once it has ended
    Restart { pane: PaneId },
    /// Give a pane the focus, and show its window
    Focus { pane: PaneId },
    /// Let a pane fill its window, or no longer
    Zoom { pane: PaneId },
    /// Exchange two panes of a window
    Swap { pane: PaneId, other: PaneId },
    /// Give a pane so much of the split that it is in
    Resize {
        pane: PaneId,
        #[arg(value_parser = clap::value_parser!(u16).range(1..=99))]
        percent: u16,
    },
    /// Lay a pane's window out anew
    Layout { pane: PaneId, preset: Preset },
    /// Send what is typed in a pane's window to all its terminals, or no longer
    Sync { pane: PaneId },
    /// Name a pane's window
    Rename { pane: PaneId, name: String },
    /// Move a pane into a window of its own
    Break { pane: PaneId },
}

fn press(name: &str) -> Result<TerminalInput> {
    let key = name
        .parse::<Key>()
        .ok()
        .with_context(|| format!("{name:?} is not a key; write it like ctrl-c or up"))?;
    Ok(TerminalInput::Key(key.into()))
}

impl PaneCommand {
    pub fn request(self, here: &Surroundings) -> Result<Request> {
        let (pane, change) = match self {
            Self::Open { split, no_focus, profile, session, inside, dev, cwd, command, .. } => {
                let of = profile
                    .map(PaneOf::Profile)
                    .or(session.map(PaneOf::Session))
                    .or(inside.map(PaneOf::Sandbox))
                    .or(dev.map(PaneOf::Dev))
                    .unwrap_or(PaneOf::Command);
                let request = NewPane {
                    of,
                    command,
                    cwd: here.folder(cwd),
                    split,
                    focus: !no_focus,
                    environment: here.environment.clone(),
                };
                return Ok(Request::Pane(PaneOp::Open(Box::new(request))));
            }
            Self::Send { pane, text, paste, key, enter } => {
                let text = text.map(|text| here.text(text)).transpose()?.map(if paste {
                    TerminalInput::Paste
                } else {
                    TerminalInput::Text
                });
                let keys = key.iter().map(String::as_str).chain(enter.then_some("enter")).map(press);
                return Ok(Request::Terminal(TerminalOp::Input(
                    vec![pane],
                    text.map(Ok).into_iter().chain(keys).collect::<Result<_>>()?,
                )));
            }
            Self::Capture { pane, history } => {
                return Ok(Request::Terminal(TerminalOp::Capture { pane, with_history: history }));
            }
            Self::List => return Ok(Request::Pane(PaneOp::List)),
            Self::Close { pane, window } => {
                return Ok(Request::Pane(if window {
                    PaneOp::CloseWindow(pane)
                } else {
                    PaneOp::Close(pane)
                }));
            }
            Self::Restart { pane } => {
                return Ok(Request::Pane(PaneOp::Restart(pane, here.environment.clone())));
            }
            Self::Focus { pane } => (pane, Arrangement::Focus),
            Self::Zoom { pane } => (pane, Arrangement::Zoom),
            Self::Swap { pane, other } => (pane, Arrangement::Swap(other)),
            Self::Resize { pane, percent } => (pane, Arrangement::Size(percent)),
            Self::Layout { pane, preset } => (pane, Arrangement::Preset(preset)),
            Self::Sync { pane } => (pane, Arrangement::Sync),
            Self::Rename { pane, name } => (pane, Arrangement::Rename(name)),
            Self::Break { pane } => (pane, Arrangement::Break),
        };
        Ok(Request::Pane(PaneOp::Arrange(pane, change)))
    }
}

#[test]
fn a_capital_is_pressed_as_one() {
    let TerminalInput::Key(key) = press("G").unwrap() else { unreachable!() };
    assert_eq!(key.code, crossterm::event::KeyCode::Char('G'));
}
