//! The chat channels: how each stands, who is heard, who was not, and their threads.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    widgets::Paragraph,
};

use super::{Hit, empty_view, frame_with, list_row, row, titled};
use crate::{
    cockpit::{app::App, channels::Row, paint::spread},
    command::report::channels::{health, rights},
    config::{keys::Command, theme::Role},
    model::text,
    protocol::Health,
};

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, channels) = (&app.painter, &app.channels);
    let inner = frame_with(frame, titled("Chat", app.layers.is_empty(), painter), area);
    let (width, count) = (usize::from(inner.width), channels.rows().count());
    match &channels.all {
        None => return,
        Some(Err(mistake)) => {
            return empty_view(frame, inner, "The settings cannot be read", mistake, painter);
        }
        Some(Ok(_)) if count == 0 => {
            let advice = "Give tasks and answer approvals from Feishu, WeChat, Telegram, Slack or over HTTP. \
                          `pilothouse config` shows what to add to config.toml; then open this view again.";
            return empty_view(frame, inner, "No channel is set up", advice, painter);
        }
        Some(Ok(_)) => {}
    }
    let note =
        channels.selected().map(|(status, _)| match status.senders.is_empty() && !status.state.is_bad() {
            true => format!(
                "Nobody is heard through {} yet. Write to its bot, and admit yourself here.",
                status.channel
            ),
            false => format!("{}: {}", status.channel, health(status)),
        });
    let note = painter.prose(&note.unwrap_or_default(), Role::Muted, width);
    let [list, bottom] = Layout::vertical([
        Constraint::Fill(1),
        Constraint::Length((note.len() as u16).min(inner.height / 3)),
    ])
    .areas(inner);
    frame.render_widget(Paragraph::new(note), bottom);
    let (chosen, column) = (channels.place(), (width / 2).min(44));
    let window = app.surface.channels.window_with(chosen, count, list.height.into());
    for (index, (place, (status, shown))) in
        channels.rows().enumerate().skip(window.start).take(window.len()).enumerate()
    {
        let (sign, role, name, about) = match shown {
            Row::Channel => {
                let (sign, role) = match status.state {
                    Health::Up => ("●", Role::Success),
                    Health::Connecting => ("◌", Role::Muted),
                    Health::Retrying | Health::NeedsLogin => ("✗", Role::Error),
                };
                (sign, role, status.channel.to_string(), health(status))
            }
            Row::Stranger(one) => (
                "  ?",
                Role::Attention,
                one.id.clone(),
                format!("a stranger, at {}  {}", text::soon(one.at), one.name),
            ),
            Row::Sender(one) => ("  ✓", Role::Muted, one.id.clone(), rights(one).to_owned()),
            Row::Thread(one) => {
                let session = one
                    .session
                    .and_then(|id| app.host.board.sessions.get(&id))
                    .map_or("no session", |session| &session.name);
                (
                    "  ›",
                    Role::Muted,
                    one.thread.to_string(),
                    format!("{session} · {}, {}", one.name, text::soon(one.at)),
                )
            }
        };
        let name = text::fit(&name, column.saturating_sub(sign.chars().count()));
        let left = vec![
            painter.span(format!("{sign} "), role),
            painter.span(name + " ", if matches!(shown, Row::Channel) { Role::Heading } else { Role::Text }),
            painter.span(about, role),
        ];
        list_row(frame, row(list, index), spread(left, Vec::new(), width), place == chosen, painter);
        app.surface.hits.push((row(list, index), Hit::Row(place)));
    }
}

pub fn commands(app: &App) -> Vec<Command> {
    match app.channels.selected().map(|(_, row)| row) {
        None => Vec::new(),
        Some(Row::Channel) => vec![Command::OpenChannel],
        Some(Row::Stranger(_)) => vec![Command::Admit, Command::Revoke],
        Some(Row::Sender(_)) => vec![Command::Approver, Command::Revoke],
        Some(Row::Thread(one)) if one.session.is_some() => {
            vec![Command::OpenChannel, Command::Hand, Command::Revoke]
        }
        Some(Row::Thread(_)) => vec![Command::Hand],
    }
}

/// Where a key does something else than its usual hint says.
pub fn hint(app: &App, command: Command) -> Option<&'static str> {
    match (command, app.channels.selected()?.1) {
        (Command::OpenChannel, Row::Channel) => Some("connect"),
        (Command::Revoke, Row::Stranger(_)) => Some("dismiss"),
        (Command::Revoke, Row::Thread(_)) => Some("take back"),
        _ => None,
    }
}
