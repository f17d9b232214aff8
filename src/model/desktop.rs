//! The windows and their panes, which all cockpits share.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{
    Layout, PaneId, Preset, ProgramStatus, Sentence, SessionId, Side, TeamId, WindowId, layout::WHOLE,
    limits, text,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Desktop {
    /// Goes up with each change, since a reply can overtake an older push.
    pub revision: u64,
    pub windows: Vec<Window>,
    pub panes: BTreeMap<PaneId, Pane>,
    current: WindowId,
    last_pane: PaneId,
    last_window: WindowId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub id: WindowId,
    /// Without a name, the window is called after its focused pane.
    pub name: Option<String>,
    pub layout: Layout,
    pub focus: PaneId,
    pub is_zoomed: bool,
    /// What is typed into one terminal goes to all.
    pub is_synced: bool,
    /// The preset that was chosen last.
    pub preset: Preset,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pane {
    #[serde(flatten)]
    pub content: Content,
    pub cwd: PathBuf,
    /// Its terminal has a program.
    pub running: bool,
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<ProgramStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Content {
    Session {
        session: SessionId,
    },
    Team {
        team: TeamId,
    },
    /// A command, or the user's shell if `command` is empty.
    Command {
        command: Vec<String>,
    },
    /// An agent's own interface, with these arguments.
    Profile {
        profile: String,
        command: Vec<String>,
    },
    /// A command or a shell in the session's sandbox.
    Sandbox {
        session: SessionId,
        command: Vec<String>,
    },
    /// The session, in its agent's own interface.
    Takeover {
        session: SessionId,
    },
}

impl Content {
    pub fn is_terminal(&self) -> bool {
        !matches!(self, Self::Session { .. } | Self::Team { .. })
    }

    pub fn session(&self) -> Option<SessionId> {
        match self {
            Self::Session { session } | Self::Sandbox { session, .. } | Self::Takeover { session, .. } => {
                Some(*session)
            }
            Self::Team { .. } | Self::Command { .. } | Self::Profile { .. } => None,
        }
    }

    /// The name of the program that it runs, unless it shows a conversation or a team.
    pub fn program(&self) -> Option<&str> {
        match self {
            Self::Command { command } | Self::Sandbox { command, .. } => {
                Some(command.first().and_then(|program| program.rsplit('/').next()).unwrap_or("shell"))
            }
            Self::Profile { profile, .. } => Some(profile),
            Self::Session { .. } | Self::Team { .. } | Self::Takeover { .. } => None,
        }
    }

    /// Whether the pane is the session's conversation, in either interface.
    pub fn is_conversation_of(&self, id: SessionId) -> bool {
        self.session() == Some(id) && !matches!(self, Self::Sandbox { .. })
    }
}

/// A change to the window that holds a pane.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrangement {
    Focus,
    Zoom,
    Sync,
    Swap(PaneId),
    Preset(Preset),
    /// Sets the share of the split at this path.
    Share(Vec<usize>, u16),
    /// The pane's percent of the split that it is in.
    Size(u16),
    Rename(String),
    /// Moves the pane into a window of its own.
    Break,
}

impl Desktop {
    pub fn current(&self) -> Option<&Window> {
        self.windows.iter().find(|window| window.id == self.current).or(self.windows.last())
    }

    pub fn focused(&self) -> Option<(PaneId, &Pane)> {
        let id = self.current()?.focus;
        Some((id, self.panes.get(&id)?))
    }

    pub fn get(&self, id: PaneId) -> Result<&Pane> {
        self.panes
            .get(&id)
            .with_context(|| Sentence::hint(format!("there is no pane {id}"), "pane list", "shows them"))
    }

    pub fn window_of(&self, pane: PaneId) -> Option<&Window> {
        self.windows.iter().find(|window| window.layout.path_to(pane).is_some())
    }

    pub fn check_room(&self, more: usize) -> Result<()> {
        ensure!(
            self.panes.len() + more <= limits::PANES,
            "there can be at most {} panes; close some",
            limits::PANES
        );
        Ok(())
    }

    fn add(&mut self, content: Content, cwd: PathBuf) -> PaneId {
        self.panes.insert(
            self.last_pane.advance(),
            Pane { running: content.is_terminal(), content, cwd, exit_code: None, status: None },
        );
        self.last_pane
    }

    fn add_window(&mut self, name: Option<String>, panes: &[PaneId], preset: Preset) {
        let window = |layout| Window {
            id: self.last_window.advance(),
            name,
            layout,
            focus: panes[0],
            is_zoomed: false,
            is_synced: false,
            preset,
        };
        self.windows.extend(Layout::of(panes, preset).map(window));
    }

    /// Without a side, or with no window yet, it gets a window of its own.
    pub fn open(&mut self, content: Content, cwd: PathBuf, side: Option<Side>) -> PaneId {
        let current = self.current().map(|window| window.id);
        let new = self.add(content, cwd);
        match side.zip(self.windows.iter_mut().find(|window| Some(window.id) == current)) {
            Some((side, window)) => {
                let parts = Box::new([window.focus, new].map(Layout::Pane));
                window.layout.replace(window.focus, Layout::Split { side, share: WHOLE / 2, parts });
                window.is_zoomed = false;
            }
            None => self.add_window(None, &[new], Preset::default()),
        }
        self.current = current.unwrap_or(self.last_window);
        new
    }

    /// `overview` lies below the others, across the whole window.
    pub fn open_window(
        &mut self,
        name: String,
        contents: Vec<(Content, PathBuf)>,
        preset: Preset,
        overview: (Content, PathBuf),
    ) {
        let panes: Vec<_> = contents.into_iter().map(|(content, cwd)| self.add(content, cwd)).collect();
        let overview = self.add(overview.0, overview.1);
        self.add_window(Some(name), &[overview], preset);
        if let Some((window, above)) = self.windows.last_mut().zip(Layout::of(&panes, preset)) {
            window.layout = Layout::Split {
                side: Side::Down,
                share: WHOLE / 3 * 2,
                parts: Box::new([above, Layout::Pane(overview)]),
            };
        }
        self.current = self.last_window;
    }

    pub fn close(&mut self, pane: PaneId) {
        self.panes.remove(&pane);
        self.detach(pane);
    }

    fn detach(&mut self, pane: PaneId) {
        self.windows.retain_mut(|window| {
            let Some(place) = window.layout.panes().iter().position(|own| *own == pane) else { return true };
            let Some(rest) = window.layout.clone().without(pane) else { return false };
            if window.focus == pane {
                window.focus = rest.panes()[place.saturating_sub(1)];
            }
            (window.layout, window.is_zoomed) = (rest, false);
            true
        });
    }

    pub fn arrange(&mut self, pane: PaneId, change: &Arrangement) -> Result<()> {
        self.get(pane)?;
        let window = self
            .windows
            .iter_mut()
            .find(|window| window.layout.path_to(pane).is_some())
            .context("it has no window")?;
        let mut path = window.layout.path_to(pane).unwrap_or_default();
        match change {
            Arrangement::Focus => {
                window.is_zoomed &= window.focus == pane;
                (window.focus, self.current) = (pane, window.id);
            }
            Arrangement::Zoom => {
                (window.focus, window.is_zoomed) = (pane, !window.is_zoomed && !path.is_empty())
            }
            Arrangement::Sync => window.is_synced = !window.is_synced,
            Arrangement::Swap(other) => {
                let theirs = window
                    .layout
                    .path_to(*other)
                    .with_context(|| format!("{other} is not in the window of {pane}"))?;
                for (path, pane) in [(path, *other), (theirs, pane)] {
                    if let Some(place) = window.layout.at(&path) {
                        *place = Layout::Pane(pane);
                    }
                }
            }
            Arrangement::Preset(preset) => {
                window.layout = Layout::of(&window.layout.panes(), *preset).context("it has no pane")?;
                (window.preset, window.is_zoomed) = (*preset, false);
            }
            Arrangement::Share(path, wanted) => {
                let Some(Layout::Split { share, .. }) = window.layout.at(path) else {
                    bail!("the layout has changed meanwhile")
                };
                *share = WHOLE.min(*wanted);
            }
            Arrangement::Size(percent) => {
                let own = percent.saturating_mul(WHOLE / 100).min(WHOLE);
                let share =
                    if path.pop().context("it is alone in its window")? == 0 { own } else { WHOLE - own };
                return self.arrange(pane, &Arrangement::Share(path, share));
            }
            Arrangement::Rename(name) => {
                window.name = Some(text::one_line(name, limits::NAME)).filter(|name| !name.is_empty())
            }
            Arrangement::Break => {
                ensure!(!path.is_empty(), "it is alone in its window");
                self.detach(pane);
                self.add_window(None, &[pane], Preset::default());
                self.current = self.last_window;
            }
        }
        Ok(())
    }
}
