//! The approvals' view: all that waits, oldest first, and the selected one's card below what led to it.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    widgets::Block,
};
use unicode_width::UnicodeWidthStr;

use super::{
    Hit, card,
    conversation::{self, Facts},
    empty_view, frame_with, hosts, list_row, panel, row,
};
use crate::{
    cockpit::{
        app::{App, Fleet, View},
        paint::spread,
    },
    config::{keys::Command, theme::Role},
    model::{Class, text},
};

/// The frame of the inbox, the log and the rules, which names all three.
pub fn tabbed(app: &App) -> Block<'static> {
    let tab = |(view, name, command): (View, &str, Command)| match view == app.view {
        true => app.painter.span(format!(" {name} "), Role::Active),
        false => app.painter.span(format!(" {name} [{}] ", app.key(command)), Role::Muted),
    };
    let tabs = [
        (View::Approvals, "Waiting", Command::Approvals),
        (View::Log, "Log", Command::Log),
        (View::Rules, "Rules", Command::Rules),
    ];
    panel(tabs.map(tab).into(), app.view != View::Approvals && app.layers.is_empty(), &app.painter)
}

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    let count = app.fleet().count(|board| board.approvals.len());
    let list_least = (count.min(usize::from(area.height / 3)) as u16).max(1) + 2;
    let card_height = card::height(app, area.width).min(area.height.saturating_sub(list_least));
    let rows = [Constraint::Length(list_least), Constraint::Fill(1), Constraint::Length(card_height)];
    let [top, middle, bottom] = Layout::vertical(rows).areas(area);
    let (selected, painter) = (app.card().map(|card| (app.host.id, card.id)), &app.painter);
    let inner = frame_with(frame, tabbed(app), if count == 0 { area } else { top });
    let width = usize::from(inner.width);
    if count == 0 {
        let advice = match app.rules.offered().len() {
            0 => format!(
                "What is risky, and every question, waits here. Press {} to see what was decided.",
                app.key(Command::Log)
            ),
            own => format!(
                "Your agents' own settings have {}. Press {} to look at them and import them.",
                text::plural(own, "rule"),
                app.key(Command::Rules)
            ),
        };
        return empty_view(frame, inner, "Nothing waits for you", &advice, painter);
    }

    let fleet = Fleet(&app.host, &app.others);
    let all = fleet.approvals();
    let place = all.iter().position(|(host, one)| Some((host.id, one.id)) == selected).unwrap_or(0);
    let window = app.surface.approvals.window_with(place, count, inner.height.into());
    for (index, (host, approval)) in all[window].iter().enumerate() {
        let Some(session) = host.board.sessions.get(&approval.session) else { continue };
        let label = hosts::label(fleet, host);
        let name = text::fit(&session.name, (width / 4).min(20).saturating_sub(label.width()));
        let left = vec![
            if host.is_stale() {
                painter.span("? ", Role::Muted)
            } else {
                painter.span("▲ ", Role::Attention)
            },
            painter.span(label, Role::Accent),
            painter.span(name, Role::Text),
            match approval.class {
                Some(class) => painter.span(
                    format!(" {class:<9}"),
                    if class == Class::Risky { Role::Error } else { Role::Muted },
                ),
                None => painter.span(format!(" {:<9}", approval.kind), Role::Muted),
            },
            painter.span(text::one_line(&approval.summary, width), Role::Text),
        ];
        let agent = if session.scripted { "scripted" } else { &session.agent };
        let agent = if host.is_stale() { "stale" } else { agent };
        list_row(
            frame,
            row(inner, index),
            spread(left, vec![painter.span(agent, Role::Muted)], width),
            Some((host.id, approval.id)) == selected,
            painter,
        );
        app.surface.hits.push((row(inner, index), Hit::Approval((host.id, approval.id))));
    }
    conversation::transcript(app, frame, middle, Facts::InBorder);
    card::draw(app, frame, bottom);
}
