//! The last line of the panes: the windows by number, and beside them the keys.

use ratatui::layout::Rect;

use super::pane_name;
use crate::{
    cockpit::{
        context::{Canvas, Hint, Spot, commands},
        conversation::status,
        widgets::{spread, width_of},
    },
    config::{keys::Command, theme::Role},
    model::{Content, ProgramState, Window, text},
};

/// `own` are the hints of the focused pane.
pub fn draw(canvas: &mut Canvas, mut own: Vec<Hint>, is_prefixed: bool, area: Rect) {
    let cx = canvas.cx;
    let panes = &canvas.cx.host().panes;
    let half = usize::from(area.width / 2);
    let windows = &panes.desktop.windows;
    let current = panes.desktop.current().map(|window| window.id);
    let tab = |(window, number): (&Window, usize)| {
        let name = text::one_line(&window.name.clone().unwrap_or_else(|| pane_name(cx, window.focus)), 16);
        let zoomed = if window.is_zoomed { " zoomed" } else { "" };
        let synced = if window.is_synced { " synced" } else { "" };
        let states = window
            .layout
            .panes()
            .into_iter()
            .filter_map(|pane| Some(panes.desktop.panes.get(&pane)?.status.as_ref()?.state));
        let (sign, role) =
            match states.min().filter(|state| *state != ProgramState::Idle).map(status::of_program) {
                Some((sign, role)) => (format!(" {sign}"), role),
                None => (String::new(), Role::Muted),
            };
        cx.painter.span(
            format!(" {number} {name}{sign}{zoomed}{synced} "),
            if Some(window.id) == current { Role::Active } else { role },
        )
    };
    let mut tabs = Vec::from_iter(windows.iter().zip(1..).map(tab));
    let place = windows.iter().position(|window| Some(window.id) == current).unwrap_or(0);
    let first = (0..place).find(|&first| width_of(&tabs[first..=place]) <= half).unwrap_or(place);
    tabs.drain(..first);
    let plain = |command: Command| (cx.key(command), command.hint());
    let prefixed = |command: Command| {
        (cx.prefixed(command), if command == Command::TakeOver { "hand back" } else { command.hint() })
    };
    let help = own.pop_if(|last| *last == plain(Command::Help));
    let ways_out = if help.is_some() { 2 } else { 1 };
    if is_prefixed {
        own = commands![SplitRight, SplitDown, NewWindow, Zoom, ClosePane, History, Leaving, Help]
            .into_iter()
            .map(plain)
            .collect();
    } else if own.is_empty() {
        let is_taken = matches!(panes.focused_content(), Some(Content::Takeover { .. }));
        let waits = cx.hosts.count(|board| board.approvals.len()) > 0;
        own.extend(
            commands![NextApproval if waits, TakeOver if is_taken, Leaving, Help].into_iter().map(prefixed),
        );
    } else {
        own.push((cx.key(Command::Prefix), "panes"));
        own.extend(help.into_iter().flat_map(|help| [prefixed(Command::Leaving), help]));
    }
    let hints = canvas.keys_keeping(
        ways_out,
        &own,
        usize::from(area.width).saturating_sub(width_of(&tabs).min(half) + 1),
    );
    let mut x = area.x;
    for (tab, window) in tabs.iter().zip(&windows[first..]) {
        canvas.spot(
            Rect { x, width: tab.width() as u16, ..area }.intersection(area),
            Spot::Window(window.focus),
        );
        x = x.saturating_add(tab.width() as u16);
    }
    canvas.render(spread(tabs, hints.spans, area.width.into()), area);
}
