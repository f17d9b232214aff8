//! The line of tabs at the top, and the hints and messages at the bottom.

use ratatui::{
    Frame,
    layout::Rect,
    text::{Line, Span},
};

use super::{Hit, hints, hosts};
use crate::{
    cockpit::{
        app::{App, Fleet, View},
        paint::{Lines, indent, spread, width_of},
    },
    config::{keys::Command, theme::Role},
    model::{BudgetScope, SessionState, text},
};

/// Of a message. A narrow screen gives it more lines, so that its next step is not cut off.
const MESSAGE_CELLS: usize = 320;
/// From this width on, the chat has a tab even without a channel.
const ALL_TABS: u16 = 120;
/// Below this width, the totals take the place of our name.
const NAMED: u16 = 106;

struct Tab {
    view: View,
    key: String,
    /// None where there is no room for it.
    title: Option<&'static str>,
    badge: Option<Span<'static>>,
}

impl Tab {
    fn spans(&self, app: &App) -> Vec<Span<'static>> {
        let is_open = self.view == app.view.tab();
        let title = self.title.map(|title| format!(" {title}")).unwrap_or_default();
        let mut spans = match is_open {
            true => vec![app.painter.span(format!(" {}{title} ", self.key), Role::Active)],
            false => vec![
                app.painter.span(format!(" {}", self.key), Role::Muted),
                app.painter.span(title, Role::Text),
            ],
        };
        spans.extend(self.badge.clone());
        spans.push(Span::raw(if is_open && self.badge.is_none() { "" } else { " " }));
        spans
    }
}

/// To fit into `room`, they lose their titles from the right: first those without news, and never the open one.
fn tabs(app: &App, width: u16, room: usize) -> Vec<Tab> {
    let count = |number: usize, sign: &str, role| {
        (number > 0).then(|| app.painter.span(format!(" {sign}{number}"), role))
    };
    let tab = |view, command, title, badge| Tab { view, key: app.key(command), title: Some(title), badge };
    let approvals = count(app.fleet().count(|board| board.approvals.len()), "▲", Role::Attention);
    let queued = count(app.fleet().count(|board| board.tasks.count_queued()), "·", Role::Muted);
    let mut tabs = vec![
        tab(View::Sessions, Command::Sessions, "Sessions", None),
        tab(View::Approvals, Command::Approvals, "Approvals", approvals),
        tab(View::Queue, Command::Queue, "Queue", queued),
        tab(View::Profiles, Command::Profiles, "Profiles", None),
        tab(View::Panes, Command::Panes, "Panes", None),
        tab(View::Memory, Command::Memory, "Memory", count(app.host.proposals, "·", Role::Attention)),
    ];
    let chat = app.host.channel_counts;
    if chat.channels > 0 || app.view == View::Channels || width >= ALL_TABS {
        let badge =
            count(chat.ailing, "✗", Role::Error).or_else(|| count(chat.strangers, "?", Role::Attention));
        tabs.push(tab(View::Channels, Command::Channels, "Chat", badge));
    }
    while tabs.iter().map(|tab| width_of(&tab.spans(app))).sum::<usize>() > room {
        let titled = tabs.iter_mut().rev().filter(|tab| tab.title.is_some() && tab.view != app.view.tab());
        let Some(tab) = titled.min_by_key(|tab| tab.badge.is_some()) else { break };
        tab.title = None;
    }
    tabs
}

pub fn header(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, fleet) = (&app.painter, Fleet(&app.host, &app.others));
    let sessions = || fleet.hosts().into_iter().flat_map(|host| host.board.sessions.values());
    let in_state = |state| sessions().filter(|session| session.state == state).count();
    let cost = sessions().filter_map(|session| session.usage.cost_usd).reduce(|sum, cost| sum + cost);
    let totals = [
        (in_state(SessionState::Failed), "failed", "✗", Role::Error),
        (in_state(SessionState::Running), "running", "●", Role::Text),
    ];
    let totals = totals.into_iter().filter(|total| total.0 > 0);
    let in_signs: Vec<_> = totals
        .clone()
        .map(|(number, _, sign, role)| painter.span(format!("{sign}{number} "), role))
        .collect();

    let mut left = vec![painter.span(if area.width < NAMED { "" } else { " pilothouse " }, Role::Accent)];
    let end = |spans: &[Span]| area.x.saturating_add(width_of(spans) as u16);
    let room = usize::from(area.width).saturating_sub(width_of(&left) + width_of(&in_signs) + 1);
    for tab in tabs(app, area.width, room) {
        let start = end(&left);
        left.extend(tab.spans(app));
        app.surface.hits.push((Rect { x: start, width: end(&left) - start, ..area }, Hit::Tab(tab.view)));
    }

    let fits = |right: &[Span]| end(&left).saturating_add(end(right)) < area.width;
    let mut right: Vec<_> =
        totals.map(|(number, what, _, role)| painter.span(format!(" {number} {what} "), role)).collect();
    if !fits(&right) {
        right = in_signs;
    }
    // A budget counts the sessions of one host.
    let today = app
        .host
        .board
        .budgets
        .get(&BudgetScope::Day)
        .filter(|day| day.resets_at.is_some_and(|at| at > app.now));
    right.extend(match today {
        Some(day) => Some(painter.span(
            format!(" today {}% ", day.percent_used()),
            if day.is_used_up(0) { Role::Attention } else { Role::Muted },
        )),
        None => cost.map(|cost| painter.span(format!(" {} ", text::dollars(cost)), Role::Muted)),
    });
    while !right.is_empty() && !fits(&right) {
        right.pop();
    }
    frame.render_widget(spread(left, right, area.width.into()), area);
}

pub fn footer(app: &App, width: usize) -> Lines {
    let offline = hosts::outage(app);
    let message = |(role, text): &(Role, String)| {
        let mut lines = indent(app.painter.prose(text, *role, width.saturating_sub(2)), 1);
        lines.truncate((MESSAGE_CELLS / width.max(1)).clamp(4, 8));
        lines
    };
    let last = match &app.toast {
        // A passing word takes the place of the hints, so that nothing above it moves.
        Some(toast) if app.layers.is_empty() || toast.0 == Role::Error => message(toast),
        _ if app.layers.is_empty() && app.view != View::Panes => {
            vec![app.hints(&hints::commands(app), width)]
        }
        _ => vec![Line::default()],
    };
    offline.iter().flat_map(message).chain(last).collect()
}
