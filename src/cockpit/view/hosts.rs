//! The line of hosts, and what is said of a link that is down.

use ratatui::{
    Frame,
    layout::Rect,
    text::{Line, Span},
};

use super::Hit;
use crate::{
    cockpit::{
        app::{App, Fleet, Host, Outage},
        link::Recovery,
        paint::Painter,
    },
    config::{keys::Command, theme::Role},
    model::text,
};

/// Of a host's name before a session's.
const LABEL: usize = 10;

/// There is no line while the cockpit is only about this machine.
pub fn height(app: &App) -> u16 {
    (app.fleet().is_several() || app.host.is_remote()).into()
}

/// `host:`, to stand before a name in a list of several hosts.
pub fn label(fleet: Fleet, host: &Host) -> String {
    match fleet.is_several() && host.is_remote() {
        true => format!("{}:", text::truncate(&host.name, LABEL)),
        false => String::new(),
    }
}

/// For the title of what the host in front shows.
pub fn stale_mark(host: &Host, painter: &Painter) -> Option<Span<'static>> {
    host.is_stale().then(|| painter.span(" · stale", Role::Error))
}

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, hosts) = (&app.painter, Fleet(&app.host, &app.others).hosts());
    let tab = |host: &Host, is_short: bool| {
        let (sign, word, role) = match (&host.outage, host.board.approvals.len()) {
            (Some(Outage::Lost { .. }), _) => ("✗".to_owned(), " offline", Role::Error),
            (Some(Outage::Connecting), _) => ("◌".to_owned(), " connecting", Role::Muted),
            (None, _) if host.stall.is_some() => ("✗".to_owned(), " disk full", Role::Error),
            (None, _) if host.is_remote() && host.unconfirmed() > 0 => {
                ("↑".to_owned(), " sending", Role::Muted)
            }
            (None, waiting @ 1..) => (format!("▲{waiting}"), "", Role::Attention),
            (None, _) if host.is_catching_up() => ("◌".to_owned(), " loading", Role::Muted),
            (None, _) => (String::new(), "", Role::Muted),
        };
        let name = painter
            .span(format!(" {} ", host.name), if host.id == app.host.id { Role::Active } else { Role::Text });
        let state =
            if sign.is_empty() { sign } else { format!("{sign}{} ", if is_short { "" } else { word }) };
        Line::from(vec![name, painter.span(state, role)])
    };
    let key = Line::from(painter.span(format!(" {} ", app.setting.keymap.label(Command::Host)), Role::Muted));
    let room = usize::from(area.width).saturating_sub(key.width());
    let reach =
        |hosts: &[&Host], is_short| hosts.iter().map(|host| tab(host, is_short).width()).sum::<usize>();
    let is_short = reach(&hosts, false) > room;
    let front = hosts.iter().position(|host| host.id == app.host.id).unwrap_or(0);
    let first = (0..front).find(|first| reach(&hosts[*first..=front], is_short) <= room).unwrap_or(front);

    let mut rest = Rect { x: area.x.saturating_add(key.width() as u16), ..area }.intersection(area);
    frame.render_widget(key, area);
    for host in &hosts[first..] {
        let line = tab(host, is_short);
        let own = Rect { width: line.width() as u16, ..rest }.intersection(area);
        frame.render_widget(line, own);
        app.surface.hits.push((own, Hit::Host(host.id)));
        rest.x = own.right();
    }
}

/// Of the host in front.
pub fn outage(app: &App) -> Option<(Role, String)> {
    let host = &app.host;
    if !host.is_offline() {
        return host.stall.as_ref().map(|reason| (Role::Error, format!("Paused: {reason}.")));
    }
    let Some(Outage::Lost { reason, recovery, since }) = &host.outage else {
        return host.is_remote().then(|| (Role::Muted, format!("Connecting to {}…", host.name)));
    };
    let key = app.key(Command::Redraw);
    let stale = match (host.is_loaded, host.is_remote()) {
        (false, _) => String::new(),
        (true, false) => " What you see may be out of date.".to_owned(),
        (true, true) => format!(" What you see is from {}.", text::clock(*since)),
    };
    let next = match (recovery, host.unconfirmed()) {
        (Recovery::WhenAsked, _) => format!("{key} connects again."),
        (Recovery::Automatic, 0) => "Trying again…".to_owned(),
        (Recovery::Automatic, count) => {
            format!("Trying again, with {} to repeat…", text::plural(count, "request"))
        }
    };
    Some((Role::Error, format!("{}{stale} {next}", host.not_connected(reason))))
}
