//! Keeps the terminals in sight up to date, and draws them.

use std::collections::HashMap;

use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
    style::Color,
    widgets::Padding,
};

use super::{clipboard, pane_name};
use crate::{
    cockpit::{
        context::{Call, Canvas, Context, Effect, Focus, Notice, Subscription, View},
        conversation::status,
        terminal::{Caret, Patch},
        widgets::{cut, paint::screen},
    },
    command::report,
    config::theme::Role,
    model::{Content, Cursor, Palette, PaneId, Screen, ScreenChange, Size},
    protocol::{Reply, Request, TerminalOp},
};

/// An echo of more rows is drawn with the whole frame.
const PATCHED_ROWS: usize = 3;

#[derive(Default)]
pub struct Terminals {
    screens: HashMap<PaneId, Screen>,
    subscription: Subscription,
    /// What the daemon was last asked to push: at which revision of the desktop, and in which colours.
    watched: (Vec<(PaneId, Size)>, u64, Option<Palette>),
    /// The colours of the operator's terminal; None until that has been asked.
    pub palette: Option<Option<Palette>>,
}

/// The reply needs no new frame, unless it has text to copy.
pub fn send(cx: &mut Context, op: TerminalOp) {
    Call::from(Request::Terminal(op)).then(cx, |cx, reply| match reply {
        Reply::Text(Some(text)) => cx.copy(&text),
        _ => cx.is_unchanged = true,
    });
}

/// Where on the screen a terminal's cursor is, if that is in sight.
fn caret(cursor: Cursor, area: Rect) -> Caret {
    let at = Position::new(area.x.checked_add(cursor.column)?, area.y.checked_add(cursor.row)?);
    area.contains(at).then_some((at, cursor.is_visible))
}

impl Terminals {
    /// `area` is that of the window.
    pub fn watch(&mut self, cx: &mut Context, area: Rect) {
        let own = &cx.host().panes;
        self.screens.retain(|pane, _| own.content(*pane).is_some_and(Content::is_terminal));
        let size = |(pane, area): (PaneId, Rect)| (pane, Size { columns: area.width, rows: area.height });
        let panes = Vec::from_iter(own.terminals(area).filter(|_| !area.is_empty()).map(size));
        let palette = match cx.painter.theme[Role::Text].fg.zip(cx.painter.theme[Role::Text].bg) {
            Some((Color::Rgb(r, g, b), Color::Rgb(red, green, blue))) => {
                Some(Palette { foreground: [r, g, b], background: [red, green, blue] })
            }
            _ => self.palette.flatten(),
        };
        // A program that is started again has a new terminal, and the desktop a new revision.
        let wanted = (panes.clone(), own.desktop.revision, palette);
        if self.palette.is_none() {
            self.palette = Some(None);
            cx.effects.push(Effect::AskColours);
        }
        if self.watched != wanted && !cx.host().is_offline() {
            self.watched = wanted;
            self.subscription.start(cx);
            let has_typed = std::mem::take(&mut cx.host_mut().panes.has_typed);
            send(cx, TerminalOp::Watch { panes, palette, has_typed });
        }
    }

    pub fn notify(&mut self, notice: &Notice, cx: &mut Context) {
        match notice {
            Notice::Connected => self.subscription = Subscription::default(),
            Notice::HostChanged => self.screens.clear(),
            Notice::Shown { .. } if cx.view != View::PANES => cx.host_mut().panes.has_typed = false,
            _ => return,
        }
        self.watched = Default::default();
        self.subscription.stop(
            cx,
            Request::Terminal(TerminalOp::Watch { panes: Vec::new(), palette: None, has_typed: false }),
        );
    }

    /// An echo goes straight to the screen, since a whole frame would take longer than all else on its way.
    pub fn take(&mut self, change: ScreenChange, window: Rect, cx: &mut Context) {
        let own = self.screens.entry(change.pane).or_default();
        if change.status.copies > own.status.copies {
            clipboard::fetch(cx, change.pane);
        }
        let panes = &cx.host().panes;
        let is_bare = !cx.has_overlay && cx.toast.is_none() && !cx.host().is_offline() && cx.card().is_none();
        let is_typed_in = cx.view == View::PANES && panes.focused_id() == Some(change.pane);
        let is_small = change.is_echo && change.rows.len() <= PATCHED_ROWS && change.status == own.status;
        let area = panes
            .terminals(window)
            .find(|(pane, area)| *pane == change.pane && change.status.rows <= area.height);
        if let Some((_, area)) = area.filter(|_| is_bare && is_typed_in && is_small) {
            let paint = |index: u16, row| {
                let line = Rect { y: area.y + index, height: 1, ..area };
                let mut buffer = Buffer::empty(line);
                buffer.set_style(line, cx.painter.theme[Role::Text]);
                screen::row(row, line, &mut buffer);
                buffer
            };
            let shown = change.rows.iter().filter(|(index, _)| *index < area.height);
            let rows = shown.filter_map(|(index, row)| {
                Some([paint(*index, own.rows.get(usize::from(*index))?), paint(*index, row)])
            });
            cx.effects.push(Effect::Patch(Patch { rows: rows.collect(), caret: caret(change.cursor, area) }));
            cx.is_unchanged = true;
        }
        own.apply(change);
    }

    pub fn draw(&self, canvas: &mut Canvas, id: PaneId, is_focused: bool, area: Rect) {
        let cx = canvas.cx;
        let painter = canvas.painter;
        let screen = self.screens.get(&id);
        let Some(pane) = cx.host().panes.desktop.panes.get(&id) else { return };
        let note = |text: &str, role| painter.span(format!(" · {text}"), role);
        let mut title = vec![painter.span(pane_name(cx, id), Role::Heading), painter.muted(format!(" {id}"))];
        title.extend(cx.host().is_stale().then(|| note("stale", Role::Error)));
        match (&pane.content, pane.content.session().and_then(|session| cx.board().sessions.get(&session))) {
            (Content::Takeover { .. }, Some(session)) => {
                let (sign, role, word) = status::of_session(session);
                title.extend([note(&format!("{sign} {word}"), role), note("taken over", Role::Accent)]);
                title.extend((!session.fully_gated).then(|| note("not fully gated", Role::Attention)));
            }
            (Content::Sandbox { .. }, Some(session)) => {
                title.push(note(report::containment(session.sandbox.contains()), Role::Muted))
            }
            (Content::Profile { .. }, _) => title.push(note("unsupervised", Role::Attention)),
            _ => {}
        }
        if let Some(own) = pane.status.as_ref().filter(|_| pane.content.program().is_some()) {
            let (sign, role) = status::of_program(own.state);
            title.push(note(&format!("{sign} {}", own.state), role));
            title.extend(own.message.as_ref().map(|message| note(message, Role::Muted)));
        }
        title.extend(
            screen
                .map(|screen| &screen.status.title)
                .filter(|own| !own.is_empty())
                .map(|own| note(own, Role::Muted)),
        );
        let has_keys = is_focused && !canvas.is_covered && cx.focus != Focus::Card;
        let state = match screen.and_then(|screen| screen.status.scrolled) {
            Some((back, all)) => Some(format!("history: {back} of {all} lines back")),
            None => (!pane.running).then(|| format!("{}; enter runs it again", report::panes::state(pane))),
        };
        let block =
            canvas.panel(cut(title, area.width.saturating_sub(4).into()), has_keys).padding(Padding::ZERO);
        let inner =
            canvas.block(block.title_bottom(canvas.note(state, Role::Attention).right_aligned()), area);
        let Some(screen) = screen else { return };
        // If another cockpit has made the terminal taller, the part with the cursor shows.
        let above = (screen.cursor.row + 1).saturating_sub(inner.height.max(1));
        for (cells, area) in screen.rows.iter().skip(above.into()).zip(inner.rows()) {
            screen::row(cells, area, canvas.frame.buffer_mut());
        }
        if has_keys {
            canvas.drawn.caret = caret(Cursor { row: screen.cursor.row - above, ..screen.cursor }, inner);
        }
    }
}
