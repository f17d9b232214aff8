//! The cockpit's copy of a host's windows and panes.

use std::collections::BTreeSet;

use ratatui::layout::{Margin, Rect};

use super::Pending;
use crate::model::{Content, Desktop, PaneId, ProgramState, SessionId};

#[derive(Default)]
pub struct Panes {
    pub desktop: Desktop,
    /// Requests that change the desktop. Input waits for them, or it could go to the wrong pane.
    pub arranging: Vec<Pending>,
    /// The terminal that is in copy mode.
    pub copying: Option<PaneId>,
    /// What was last looked for in a history.
    pub search: String,
    /// The name of a pane, and what its program would like to put on the clipboard.
    pub offered_copy: Option<(String, String)>,
    /// The focused pane, and the one before it.
    pub focused: [Option<PaneId>; 2],
    /// A key was pressed since the last watch. The sizes of terminals follow the cockpit that was typed in.
    pub has_typed: bool,
}

impl Panes {
    /// Ignores an older revision, since a reply can overtake a push.
    pub fn take(&mut self, desktop: Desktop) {
        if desktop.revision >= self.desktop.revision {
            self.desktop = desktop;
        }
    }

    pub fn is_arranging(&self) -> bool {
        self.arranging.iter().any(Pending::is_waiting)
    }

    /// Says whether the focus has moved since the last call.
    pub fn note_focus(&mut self) -> bool {
        let has_moved = self.focused[0] != self.focused_id();
        if has_moved {
            (self.focused, self.copying) = ([self.focused_id(), self.focused[0]], None);
        }
        has_moved
    }

    /// The panes of the current window, each with its border, if the window has `area`.
    pub fn visible(&self, area: Rect) -> Vec<(PaneId, Rect)> {
        match self.desktop.current() {
            Some(window) if window.is_zoomed => vec![(window.focus, area)],
            Some(window) => window.layout.areas(area),
            None => Vec::new(),
        }
    }

    /// The visible terminals, without their borders.
    pub fn terminals(&self, area: Rect) -> impl Iterator<Item = (PaneId, Rect)> {
        let is_terminal = |(pane, _): &(PaneId, Rect)| self.content(*pane).is_some_and(Content::is_terminal);
        let terminals = self.visible(area).into_iter().filter(is_terminal);
        terminals.map(|(pane, area)| (pane, area.inner(Margin::new(1, 1))))
    }

    pub fn content(&self, pane: PaneId) -> Option<&Content> {
        Some(&self.desktop.panes.get(&pane)?.content)
    }

    pub fn focused_id(&self) -> Option<PaneId> {
        self.desktop.focused().map(|(id, _)| id)
    }

    pub fn focused_content(&self) -> Option<&Content> {
        self.desktop.focused().map(|(_, pane)| &pane.content)
    }

    /// The panes whose program waits for the user. A session that is taken over shows that on the board instead.
    pub fn blocked(&self) -> impl Iterator<Item = PaneId> {
        let programs = self.desktop.panes.iter().filter(|(_, pane)| pane.content.program().is_some());
        programs
            .filter_map(|(id, pane)| (pane.status.as_ref()?.state == ProgramState::Blocked).then_some(*id))
    }

    pub fn has_taken_over(&self, session: SessionId) -> bool {
        self.desktop.panes.values().any(|pane| pane.content == Content::Takeover { session })
    }

    /// The sessions whose transcripts the current window has, zoomed or not, so that zooming fetches nothing.
    pub fn sessions(&self) -> Vec<SessionId> {
        let panes = self.desktop.current().into_iter().flat_map(|window| window.layout.panes());
        let transcripts =
            panes.filter_map(|pane| self.content(pane).filter(|content| !content.is_terminal()));
        BTreeSet::from_iter(transcripts.filter_map(Content::session)).into_iter().collect()
    }

    /// The panes that get what is typed.
    pub fn listeners(&self) -> Vec<PaneId> {
        let Some(window) = self.desktop.current() else { return Vec::new() };
        let mut panes = if window.is_synced { window.layout.panes() } else { vec![window.focus] };
        panes.retain(|pane| self.desktop.panes.get(pane).is_some_and(|pane| pane.running));
        panes
    }
}
