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
        paint::{Lines, indent, spread},
    },
    config::{keys::Command, theme::Role},
    model::{BudgetScope, SessionState, text},
};

/// Of a message. A narrow screen gives it more lines, so that its next step is not cut off.
const MESSAGE_CELLS: usize = 320;
/// Below this width, a tab with no news is only its key.
const ALL_TITLES: u16 = 76;
const CHAT_TAB: u16 = 4;
/// Below this width, the totals take the place of our name.
const NAMED: u16 = 106;

pub fn header(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, fleet) = (&app.painter, Fleet(&app.host, &app.others));
    let count = |number: usize, sign: &str, role| {
        (number > 0).then(|| painter.span(format!(" {sign}{number}"), role))
    };
    let tabs = [
        (View::Sessions, Command::Sessions, "Sessions", None),
        (
            View::Approvals,
            Command::Approvals,
            "Approvals",
            count(fleet.count(|board| board.approvals.len()), "▲", Role::Attention),
        ),
        (
            View::Queue,
            Command::Queue,
            "Queue",
            count(fleet.count(|board| board.tasks.count_queued()), "·", Role::Muted),
        ),
        (View::Profiles, Command::Profiles, "Profiles", None),
        (View::Panes, Command::Panes, "Panes", None),
        (View::Memory, Command::Memory, "Memory", count(app.host.proposals, "·", Role::Attention)),
    ];
    let chat = app.host.channel_counts;
    let badge = count(chat.ailing, "✗", Role::Error).or_else(|| count(chat.strangers, "?", Role::Attention));
    let tabs = tabs.into_iter().chain((chat.channels > 0 || app.view == View::Channels).then_some((
        View::Channels,
        Command::Channels,
        "Chat",
        badge,
    )));
    let mut left = vec![painter.span(if area.width < NAMED { "" } else { " pilothouse " }, Role::Accent)];
    let end = |spans: &[Span]| area.x.saturating_add(spans.iter().map(Span::width).sum::<usize>() as u16);
    for (view, command, title, badge) in tabs {
        let start = end(&left);
        let key = app.setting.keymap.label(command);
        match view == app.view.tab() {
            true => left.push(painter.span(format!(" {key} {title} "), Role::Active)),
            false => left.extend([
                painter.span(format!(" {key}"), Role::Muted),
                painter.span(
                    if area.width < ALL_TITLES + if chat.channels > 0 { CHAT_TAB } else { 0 }
                        && badge.is_none()
                    {
                        String::new()
                    } else {
                        format!(" {title}")
                    },
                    Role::Text,
                ),
            ]),
        }
        let padding = if view == app.view.tab() && badge.is_none() { "" } else { " " };
        left.extend(badge.into_iter().chain([Span::raw(padding)]));
        app.surface.hits.push((Rect { x: start, width: end(&left) - start, ..area }, Hit::Tab(view)));
    }

    let sessions = || fleet.hosts().into_iter().flat_map(|host| host.board.sessions.values());
    let in_state = |state| sessions().filter(|session| session.state == state).count();
    let cost = sessions().filter_map(|session| session.usage.cost_usd).reduce(|sum, cost| sum + cost);
    let totals = [
        (in_state(SessionState::Failed), "failed", "✗", Role::Error),
        (in_state(SessionState::Running), "running", "●", Role::Text),
    ];
    let totals = totals.into_iter().filter(|total| total.0 > 0);
    let fits = |right: &[Span]| end(&left).saturating_add(end(right)) < area.width;
    let mut right: Vec<_> = totals
        .clone()
        .map(|(number, what, _, role)| painter.span(format!(" {number} {what} "), role))
        .collect();
    if !fits(&right) {
        right =
            totals.map(|(number, _, sign, role)| painter.span(format!("{sign}{number} "), role)).collect();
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
