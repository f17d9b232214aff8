//! The cockpit's copy of the windows, and of the screens and transcripts in sight.

use std::collections::HashMap;

use crossterm::event::Event;
use jiff::{SignedDuration, Timestamp};
use ratatui::layout::{Margin, Rect};

use super::transcript::Transcript;
use crate::model::{Content, Desktop, Divider, Palette, PaneId, Screen, SessionId, Size};

#[derive(Default)]
pub struct Panes {
    pub desktop: Desktop,
    /// The room for a window, as last drawn.
    pub area: Rect,
    pub screens: HashMap<PaneId, Screen>,
    /// What the daemon was last asked to push: at which revision of the desktop, and in which colours.
    pub watched: (Vec<(PaneId, Size)>, u64, Option<Palette>),
    /// The sessions whose events it was last asked for.
    pub followed: Vec<SessionId>,
    /// Theirs, but for that of the selected one.
    pub transcripts: HashMap<SessionId, Transcript>,
    pub prefix: Prefixed,
    /// Input that came while the daemon was arranging panes, and so could have gone to the wrong one.
    pub held: Vec<Event>,
    pub escape: Option<Escape>,
    pub drag: Option<Drag>,
    /// The terminal through whose history the keys move.
    pub copying: Option<PaneId>,
    pub search: String,
    /// What this cockpit copied last.
    pub copied: String,
    /// The selected one of a team.
    pub member: usize,
    /// The focus, and the one before it.
    pub focused: [Option<PaneId>; 2],
    /// None until the user's terminal has been asked.
    pub palette: Option<Option<Palette>>,
    /// Since the last watch. The sizes of terminals follow the cockpit that was typed in.
    pub has_typed: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Prefixed {
    #[default]
    Off,
    Pressed,
    /// A key that resizes needs no new prefix.
    Resizing,
}

/// On a slow link, a mouse report can come apart behind its first byte, and then reads as Escape and some text.
pub struct Escape {
    pub panes: Vec<PaneId>,
    pub text: String,
    at: Timestamp,
}

impl Escape {
    pub fn new(panes: Vec<PaneId>, at: Timestamp) -> Self {
        Self { panes, text: String::new(), at }
    }

    /// When it turns out to be the key after all.
    pub fn due(&self) -> Timestamp {
        self.at + SignedDuration::from_millis(if self.text.is_empty() { 25 } else { 250 })
    }

    /// Says whether a report could go on so.
    pub fn extend(&mut self, letter: char) -> bool {
        let fits = match self.text.len() {
            0 => letter == '[',
            1 => letter == '<',
            _ => letter.is_ascii_digit() || matches!(letter, ';' | 'M' | 'm'),
        };
        self.text.extend(fits.then_some(letter));
        fits
    }
}

pub enum Drag {
    Divider(Divider),
    Within(PaneId),
}

pub fn inside(area: Rect) -> Rect {
    area.inner(Margin::new(1, 1))
}

impl Panes {
    /// A reply can overtake an older push.
    pub fn take(&mut self, desktop: Desktop) {
        if desktop.revision >= self.desktop.revision {
            self.screens.retain(|id, _| desktop.panes.get(id).is_some_and(|pane| pane.content.is_terminal()));
            self.desktop = desktop;
        }
    }

    /// What belongs to the screen and the operator goes along to another host.
    pub fn take_over_from(&mut self, other: &mut Self) {
        (self.area, self.palette, self.copied) =
            (other.area, other.palette, std::mem::take(&mut other.copied));
        (other.transcripts, other.screens, other.held, other.drag) = Default::default();
    }

    /// Each with its border.
    pub fn visible(&self) -> Vec<(PaneId, Rect)> {
        match self.desktop.current() {
            Some(window) if window.is_zoomed => vec![(window.focus, self.area)],
            Some(window) => window.layout.areas(self.area),
            None => Vec::new(),
        }
    }

    pub fn content(&self, pane: PaneId) -> Option<&Content> {
        Some(&self.desktop.panes.get(&pane)?.content)
    }

    pub fn focus(&self) -> Option<(PaneId, &Content)> {
        self.desktop.focused().map(|(id, pane)| (id, &pane.content))
    }

    pub fn has_taken_over(&self, session: SessionId) -> bool {
        self.desktop.panes.values().any(|pane| pane.content == Content::Takeover { session })
    }

    pub fn terminals(&self) -> impl Iterator<Item = (PaneId, Rect)> {
        let is_terminal = |(pane, _): &(PaneId, Rect)| self.content(*pane).is_some_and(Content::is_terminal);
        self.visible().into_iter().filter(is_terminal).map(|(pane, area)| (pane, inside(area)))
    }

    /// Those of the whole window, so that zooming fetches nothing.
    pub fn sessions(&self) -> Vec<SessionId> {
        let panes = self.desktop.current().map(|window| window.layout.panes()).unwrap_or_default();
        let mut sessions: Vec<_> = panes
            .iter()
            .filter_map(|pane| self.content(*pane).filter(|content| !content.is_terminal())?.session())
            .collect();
        sessions.sort();
        sessions.dedup();
        sessions
    }

    /// Those that get what is typed.
    pub fn listeners(&self) -> Vec<PaneId> {
        let Some(window) = self.desktop.current() else { return Vec::new() };
        let panes = if window.is_synced { window.layout.panes() } else { vec![window.focus] };
        panes
            .into_iter()
            .filter(|pane| self.desktop.panes.get(pane).is_some_and(|pane| pane.running))
            .collect()
    }
}
