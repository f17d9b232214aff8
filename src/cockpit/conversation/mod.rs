//! The selected session's transcript, card and composer: a component of each screen that shows them.

pub mod card;
pub mod changes;
pub mod composer;
pub mod status;
pub mod transcript;

use anyhow::Result;
use ratatui::layout::{Constraint, Layout, Rect};

use self::{card::Card, transcript::Facts};
use super::{
    actions,
    context::{
        Context, Focus,
        canvas::{Canvas, Spot},
        component::{Notice, View},
        query::Query,
    },
    widgets::{scroll::pages, transcript::Motion},
};
use crate::{
    config::keys::{Command, Scope},
    model::SessionId,
    protocol::{Diff, Extent},
};

#[derive(Default)]
pub struct Conversation {
    pub card: Card,
    /// A glimpse of all that the session has changed.
    changes: Query<SessionId, Diff>,
}

impl Conversation {
    pub fn changes(&self, cx: &Context) -> Option<&Result<Diff, String>> {
        self.changes.of(&cx.selected.session?)
    }

    /// Some turn of the selected session has changed something.
    pub fn has_changes(&self, cx: &Context) -> bool {
        matches!(self.changes(cx), Some(Ok(diff)) if !diff.turns.is_empty())
    }

    pub fn fetch(&mut self, cx: &mut Context) {
        if let Some(session) = cx.selected.session {
            changes::fetch(&mut self.changes, cx, session, Extent::Session);
        }
    }

    pub fn notify(&mut self, notice: &Notice) {
        changes::notify(&mut self.changes, notice, |session| *session);
        if let Notice::HostChanged = notice {
            self.card = Card::default();
        }
    }

    /// Says whether `command` is one for the card or the transcript, whichever has the keys.
    pub fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        match cx.scope {
            Scope::Card if command.scope() == Scope::Card => actions::approvals::answer(cx, command),
            Scope::Card if pages(command).is_some() || cx.view != View::APPROVALS => {
                return self.card.scroll.go(command);
            }
            Scope::Transcript => return transcript::perform(cx, command),
            _ => return false,
        }
        true
    }

    pub fn click(spot: Spot, cx: &mut Context) {
        let was_focused = cx.focus == Focus::Transcript;
        cx.focus = match spot {
            Spot::Card => Focus::Card,
            Spot::Composer => Focus::Composer,
            Spot::Entry(_) => Focus::Transcript,
            _ => return,
        };
        if let (Spot::Entry(Some(seq)), Some((transcript, painter))) = (spot, cx.transcript()) {
            let is_again = was_focused && transcript.selected().is_some_and(|entry| entry.seq() == seq);
            transcript.select(seq);
            if is_again {
                transcript.view(painter).toggle_fold();
            }
        }
    }

    pub fn scroll(&mut self, spot: Spot, lines: isize, cx: &mut Context) {
        match spot {
            Spot::Entry(_) => cx.scroll_transcript(Motion::Lines(lines)),
            Spot::Card => self.card.scroll.by(lines),
            _ => {}
        }
    }

    pub fn draw(&mut self, canvas: &mut Canvas, area: Rect, facts: Facts) {
        let cx = canvas.cx;
        let Some(session) = cx.session() else { return };
        let composer = composer::height(cx, area);
        let room = area.height.saturating_sub(composer);
        let share = if cx.focus == Focus::Card { room.saturating_sub(4).max(room / 2) } else { room / 2 };
        // The keys and one line of the action come before any of the transcript.
        let card = self.card.height(cx, area.width).min(share.max(room.min(5)));
        let [top, middle, bottom] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(card), Constraint::Length(composer)])
                .areas(area);
        self.draw_transcript(canvas, session.id, top, facts);
        self.card.draw(canvas, middle);
        composer::draw(canvas, session, bottom, area);
    }

    pub fn draw_transcript(&self, canvas: &mut Canvas, session: SessionId, area: Rect, facts: Facts) {
        let diff = self.changes.of(&session).and_then(|result| result.as_ref().ok());
        transcript::draw(canvas, session, changes::brief(diff, canvas.painter), area, facts);
    }
}
