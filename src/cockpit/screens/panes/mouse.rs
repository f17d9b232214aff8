//! The mouse in a window: it moves dividers and the focus, and goes on to terminals.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Position, Rect};

use super::type_into;
use crate::{
    cockpit::{
        actions::{self, panes::arrange},
        context::Context,
        widgets::{Motion, WHEEL},
    },
    model::{Arrangement, Divider, PaneId, TerminalInput},
    protocol::PaneOp,
};

/// What a drag began on.
#[derive(Default)]
pub enum Mouse {
    #[default]
    Idle,
    OnDivider(Divider),
    InPane(PaneId),
}

impl Mouse {
    /// Says whether it has taken the event. Otherwise that is for the focused conversation or team.
    pub fn take(&mut self, mouse: MouseEvent, area: Rect, cx: &mut Context) -> bool {
        let point = Position::new(mouse.column, mouse.row);
        let panes = &cx.host().panes;
        let Some(window) = panes.desktop.current() else { return false };
        let focus = window.focus;
        let under =
            panes.visible(area).into_iter().find(|(_, area)| area.contains(point)).map(|(pane, _)| pane);
        let divider = window
            .layout
            .dividers(area)
            .into_iter()
            .find(|divider| !window.is_zoomed && divider.is_at(point));
        let target = match (mouse.kind, &*self) {
            (MouseEventKind::Drag(_), Self::OnDivider(divider)) => {
                let share =
                    Arrangement::Share(divider.path.clone(), divider.share_at(divider.side.of(point)));
                arrange(cx, PaneOp::Arrange(focus, share));
                return true;
            }
            (MouseEventKind::Drag(_) | MouseEventKind::Up(_), Self::InPane(pane)) => Some(*pane),
            (MouseEventKind::Down(MouseButton::Left), _) if let Some(divider) = divider => {
                *self = Self::OnDivider(divider);
                return true;
            }
            (MouseEventKind::Down(_), _) if let Some(pane) = under.filter(|pane| *pane != focus) => {
                (*self, cx.host_mut().panes.has_typed) = (Self::InPane(pane), true);
                actions::panes::focus(cx, pane);
                under
            }
            (MouseEventKind::Down(_), _) => {
                *self = under.map_or(Self::Idle, Self::InPane);
                under.filter(|_| cx.card().is_none())
            }
            (MouseEventKind::ScrollUp | MouseEventKind::ScrollDown, _) => under,
            _ => return true,
        };
        let Some((pane, area)) = cx.host().panes.terminals(area).find(|(pane, _)| Some(*pane) == target)
        else {
            return under
                .filter(|pane| *pane != focus)
                .map(|pane| scroll_transcript(cx, pane, mouse.kind))
                .is_some();
        };
        let within =
            |place: u16, start, length: u16| place.saturating_sub(start).min(length.saturating_sub(1));
        let column = within(mouse.column, area.x, area.width);
        let row = within(mouse.row, area.y, area.height);
        type_into(cx, vec![pane], vec![TerminalInput::Mouse(MouseEvent { column, row, ..mouse })]);
        true
    }
}

/// The wheel needs no focus.
fn scroll_transcript(cx: &Context, pane: PaneId, kind: MouseEventKind) {
    let lines = match kind {
        MouseEventKind::ScrollUp => -WHEEL,
        MouseEventKind::ScrollDown => WHEEL,
        _ => return,
    };
    if let Some(transcript) =
        cx.host().panes.content(pane).and_then(|content| cx.transcripts.get(&content.session()?))
    {
        transcript.borrow_mut().view(&cx.painter).go(Motion::Lines(lines));
    }
}
