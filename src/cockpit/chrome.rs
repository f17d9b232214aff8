//! What lies around a screen: the tabs and the hosts at the top, and the hints or messages at the bottom.

use ratatui::{
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
};

use super::{
    context::{Canvas, Context, Spot, View, row},
    hosts::{Host, Outage, Recovery},
    screens::Screens,
    widgets::{Lines, indent, spread, width_of},
};
use crate::{
    config::{keys::Command, theme::Role},
    model::{BudgetScope, Stage, text},
};

/// The cells that a message may fill. A narrow screen gives it more lines, so that its advice is not cut off.
const MESSAGE_CELLS: usize = 320;
/// From this width on, every tab shows, needed or not.
const ALL_TABS: u16 = 120;
/// Below this width, the totals take the place of our name.
const NAMED: u16 = 106;

/// Draws the screen that is shown with all around it, and gives the area for overlays.
pub fn draw(canvas: &mut Canvas, screens: &mut Screens) -> Rect {
    let cx = canvas.cx;
    let area = canvas.frame.area();
    let message = |(role, text): &(Role, String)| {
        let mut lines = indent(cx.painter.prose(text, *role, area.width.saturating_sub(2).into()), 1);
        lines.truncate((MESSAGE_CELLS / usize::from(area.width.max(1))).clamp(4, 8));
        lines
    };
    // A toast takes the place of the hints, so that nothing above it moves.
    let toast = cx.toast.as_ref().filter(|(role, _)| !canvas.is_covered || *role == Role::Error);
    let mut footer: Lines = outage(cx).iter().chain(toast).flat_map(message).collect();
    footer.extend(toast.is_none().then(Line::default));
    // There is no line of hosts while the cockpit is only about this machine.
    let has_hosts = cx.hosts.are_several() || cx.host().is_remote();
    let [one, hosts, footing] = [1, has_hosts.into(), footer.len() as u16].map(Constraint::Length);
    let [top, hosts, body, bottom] = Layout::vertical([one, hosts, Constraint::Fill(1), footing]).areas(area);
    canvas.blank(area);
    header(canvas, screens, top);
    host_line(canvas, hosts);
    let screen = screens.get_mut(cx.view);
    if cx.hosts.is_any_loaded() {
        screen.draw(canvas, body);
    }
    canvas.blank(bottom);
    canvas.lines(footer, bottom);
    if toast.is_none() {
        screen.draw_status(canvas, row(bottom, usize::from(bottom.height).saturating_sub(1)));
    }
    body
}

struct Tab {
    view: View,
    is_open: bool,
    /// None if the header has no room for the title.
    title: Option<&'static str>,
    badge: Option<Span<'static>>,
}

impl Tab {
    fn spans(&self, cx: &Context) -> Vec<Span<'static>> {
        let key = cx.key(self.view.0);
        let title = self.title.map(|title| format!(" {title}")).unwrap_or_default();
        let mut spans = match self.is_open {
            true => vec![cx.painter.span(format!(" {key}{title} "), Role::Active)],
            false => vec![cx.painter.muted(format!(" {key}")), cx.painter.text(title)],
        };
        spans.extend(self.badge.clone());
        spans.push(Span::raw(if self.is_open && self.badge.is_none() { "" } else { " " }));
        spans
    }
}

/// To fit into `room`, tabs lose their titles from the right: first those without news, and never the open one.
fn tabs(cx: &Context, screens: &Screens, width: u16, room: usize) -> Vec<Tab> {
    let mut tabs = Vec::new();
    for (view, title, screen) in screens.tabs() {
        let is_open = view == screens.tab_of(cx.view);
        let (sign, count, role) = screen.badge(cx);
        let badge = (count > 0).then(|| cx.painter.span(format!(" {sign}{count}"), role));
        if is_open || width >= ALL_TABS || screen.needs_tab(cx) {
            tabs.push(Tab { view, is_open, title: Some(title), badge });
        }
    }
    while tabs.iter().map(|tab| width_of(&tab.spans(cx))).sum::<usize>() > room {
        let titled = tabs.iter_mut().rev().filter(|tab| tab.title.is_some() && !tab.is_open);
        let Some(tab) = titled.min_by_key(|tab| tab.badge.is_some()) else { break };
        tab.title = None;
    }
    tabs
}

fn header(canvas: &mut Canvas, screens: &Screens, area: Rect) {
    let (cx, painter) = (canvas.cx, canvas.painter);
    let sessions = || cx.hosts.all.iter().flat_map(|host| host.board.sessions.values());
    let in_stage =
        |stages: &[Stage]| sessions().filter(|session| stages.contains(&Stage::of(session))).count();
    let cost = sessions().filter_map(|session| session.usage.cost_usd).reduce(|sum, cost| sum + cost);
    let totals = [
        (in_stage(&[Stage::Failed, Stage::CheckFailed, Stage::Conflict]), "failing", "✗", Role::Error),
        (in_stage(&[Stage::ToReview]), "to review", "◆", Role::Accent),
        (in_stage(&[Stage::Working]), "working", "●", Role::Text),
    ];
    let totals = totals.into_iter().filter(|total| total.0 > 0);
    let in_signs = Vec::from_iter(
        totals.clone().map(|(count, _, sign, role)| painter.span(format!("{sign}{count} "), role)),
    );
    let mut left = vec![painter.span(if area.width < NAMED { "" } else { " pilothouse " }, Role::Accent)];
    let end = |spans: &[Span]| area.x.saturating_add(width_of(spans) as u16);
    let room = usize::from(area.width).saturating_sub(width_of(&left) + width_of(&in_signs) + 1);
    for tab in tabs(cx, screens, area.width, room) {
        let start = end(&left);
        left.extend(tab.spans(cx));
        canvas.spot(Rect { x: start, width: end(&left) - start, ..area }, Spot::View(tab.view));
    }
    let fits = |right: &[Span]| end(&left).saturating_add(end(right)) < area.width;
    let mut right =
        Vec::from_iter(totals.map(|(count, what, _, role)| painter.span(format!(" {count} {what} "), role)));
    if !fits(&right) {
        right = in_signs;
    }
    // A budget counts the sessions of one host.
    let today =
        cx.board().budgets.get(&BudgetScope::Day).filter(|day| day.resets_at.is_some_and(|at| at > cx.now));
    right.extend(match today {
        Some(day) => {
            let role = if day.is_used_up(0) { Role::Attention } else { Role::Muted };
            Some(painter.span(format!(" today {}% ", day.percent_used()), role))
        }
        None => cost.map(|cost| painter.muted(format!(" {} ", text::dollars(cost)))),
    });
    while !right.is_empty() && !fits(&right) {
        right.pop();
    }
    canvas.render(spread(left, right, area.width.into()), area);
}

fn host_line(canvas: &mut Canvas, area: Rect) {
    let cx = canvas.cx;
    let painter = canvas.painter;
    let hosts = &canvas.cx.hosts.all;
    let tab = |host: &Host, is_short: bool| {
        let is_sending = host.is_remote() && cx.requests.unconfirmed(host.id).next().is_some();
        let (sign, word, role) = match (&host.outage, host.board.approvals.len()) {
            (Some(Outage::Lost { .. }), _) => ("✗".to_owned(), " offline", Role::Error),
            (Some(Outage::Connecting), _) => ("◌".to_owned(), " connecting", Role::Muted),
            (None, _) if host.stall.is_some() => ("✗".to_owned(), " disk full", Role::Error),
            (None, _) if is_sending => ("↑".to_owned(), " sending", Role::Muted),
            (None, waiting @ 1..) => (format!("▲{waiting}"), "", Role::Attention),
            (None, _) if host.is_catching_up() => ("◌".to_owned(), " loading", Role::Muted),
            (None, _) => (String::new(), "", Role::Muted),
        };
        let own = if host.id == cx.hosts.current { Role::Active } else { Role::Text };
        let state =
            if sign.is_empty() { sign } else { format!("{sign}{} ", if is_short { "" } else { word }) };
        Line::from(vec![painter.span(format!(" {} ", host.name), own), painter.span(state, role)])
    };
    let key = painter.muted(format!(" {} ", cx.key(Command::Host)));
    let room = usize::from(area.width).saturating_sub(key.width());
    let reach =
        |hosts: &[Host], is_short| hosts.iter().map(|host| tab(host, is_short).width()).sum::<usize>();
    let is_short = reach(hosts, false) > room;
    let current = hosts.iter().position(|host| host.id == cx.hosts.current).unwrap_or(0);
    let first =
        (0..current).find(|first| reach(&hosts[*first..=current], is_short) <= room).unwrap_or(current);
    let mut rest = Rect { x: area.x.saturating_add(key.width() as u16), ..area }.intersection(area);
    canvas.render(key, area);
    for host in &hosts[first..] {
        let line = tab(host, is_short);
        let own = Rect { width: line.width() as u16, ..rest }.intersection(area);
        canvas.render(line, own);
        canvas.spot(own, Spot::Host(host.id));
        rest.x = own.right();
    }
}

/// The message that shows while the current host does not answer.
fn outage(cx: &Context) -> Option<(Role, String)> {
    let host = cx.host();
    if !host.is_offline() {
        return host.stall.as_ref().map(|reason| (Role::Error, format!("Paused: {reason}.")));
    }
    let Some(Outage::Lost { reason, recovery, since }) = &host.outage else {
        return host.is_remote().then(|| (Role::Muted, format!("Connecting to {}…", host.name)));
    };
    let stale = match (host.is_loaded, host.is_remote()) {
        (false, _) => String::new(),
        (true, false) => " What you see may be out of date.".to_owned(),
        (true, true) => format!(" What you see is from {}.", text::clock(*since)),
    };
    let next = match (recovery, cx.requests.unconfirmed(host.id).count()) {
        (Recovery::WhenAsked, _) => format!("{} connects again.", cx.key(Command::Redraw)),
        (Recovery::AfterInstall, _) => format!("{} offers to do that.", cx.key(Command::Host)),
        (Recovery::Automatic, 0) => "Trying again…".to_owned(),
        (Recovery::Automatic, count) => {
            format!("Trying again, with {} to repeat…", text::plural(count, "request"))
        }
    };
    Some((Role::Error, format!("{}{stale} {next}", host.not_connected(reason))))
}
