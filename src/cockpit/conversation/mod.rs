//! The selected session's transcript, card and composer, which several screens show.

pub mod card;
pub mod changes;
pub mod composer;
pub mod status;
pub mod transcript;

use ratatui::layout::{Constraint, Layout, Rect};

use self::transcript::Facts;
use super::{
    actions,
    context::{Canvas, Context, Focus, Spot, View},
    widgets::{Motion, pages},
};
use crate::config::keys::{Command, Scope};

/// Says whether `command` is one for the card or the transcript, whichever has the keys.
pub fn perform(command: Command, cx: &mut Context) -> bool {
    match cx.scope {
        Scope::Card if command.scope() == Scope::Card => actions::approvals::answer(cx, command),
        Scope::Card if pages(command).is_some() || cx.view != View::APPROVALS => {
            return cx.selected.card.get_mut().scroll.go(command);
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

pub fn scroll(spot: Spot, lines: isize, cx: &mut Context) {
    match spot {
        Spot::Entry(_) => cx.scroll_transcript(Motion::Lines(lines)),
        Spot::Card => cx.selected.card.get_mut().scroll.by(lines),
        _ => {}
    }
}

pub fn draw(canvas: &mut Canvas, area: Rect, facts: Facts) {
    let cx = canvas.cx;
    let Some(session) = cx.session() else { return };
    let composer = composer::height(cx, area);
    let room = area.height.saturating_sub(composer);
    let share = if cx.focus == Focus::Card { room.saturating_sub(4).max(room / 2) } else { room / 2 };
    // The keys and one line of the action come before any of the transcript.
    let height = card::height(cx, area.width).min(share.max(room.min(5)));
    let [top, middle, bottom] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(height), Constraint::Length(composer)])
            .areas(area);
    transcript::draw(canvas, session.id, top, facts);
    card::draw(canvas, middle);
    composer::draw(canvas, session, bottom, area);
}
