//! The queue's view: what runs, what waits and in which order, and what ended lately.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    widgets::Paragraph,
};
use unicode_width::UnicodeWidthStr;

use super::{Hit, empty_view, frame_with, hosts, label, list_row, row, titled};
use crate::{
    cockpit::{
        app::{App, Fleet},
        paint::spread,
    },
    config::{keys::Command, theme::Role},
    model::{Session, SessionState, Task, TaskState, text},
};

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, board) = (&app.painter, &app.host.board);
    let (fleet, chosen) = (Fleet(&app.host, &app.others), app.task.map(|task| (app.host.id, task)));
    let order = fleet.tasks();
    let selected = app.task.and_then(|id| board.tasks.get(&id));
    let detail_height = if selected.is_some() { (area.height / 3).min(8) } else { 0 };
    let [top, bottom] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(detail_height)]).areas(area);
    let place = order.iter().position(|(host, task)| Some((host.id, task.id)) == chosen).unwrap_or(0);
    let counter =
        (!order.is_empty()).then(|| painter.span(format!("{} of {}", place + 1, order.len()), Role::Muted));
    let block = titled("Queue", app.layers.is_empty(), painter)
        .title_bottom(label(Vec::from_iter(counter), painter).right_aligned());
    let inner = frame_with(frame, block, top);
    let width = usize::from(inner.width);
    if order.is_empty() {
        let advice = format!(
            "Press {} to start a session. What you send while it works waits here.",
            app.key(Command::New)
        );
        return empty_view(frame, inner, "No tasks", &advice, painter);
    }

    let window = app.surface.tasks.window_with(place, order.len(), inner.height.into());
    for (index, (host, task)) in order[window].iter().enumerate() {
        let (session, label) = (&host.board.sessions[&task.session], hosts::label(fleet, host));
        let (sign, role, word) = match host.is_stale() && !task.state.has_ended() {
            true => ("?", Role::Muted, "stale".to_owned()),
            false => status(task, session),
        };
        let name = text::fit(&session.name, (width / 5).min(20).saturating_sub(label.width()));
        let left = vec![
            painter.span(format!("{sign} {word:<12}"), role),
            painter.span(format!("{:<6}", task.id.to_string()), Role::Muted),
            painter.span(label, Role::Accent),
            painter.span(name + " ", Role::Muted),
            painter.span(text::one_line(&task.prompt.labelled(), width), Role::Text),
        ];
        let right = Vec::from_iter(session.scripted.then(|| painter.span("scripted", Role::Muted)));
        list_row(
            frame,
            row(inner, index),
            spread(left, right, width),
            Some((host.id, task.id)) == chosen,
            painter,
        );
        app.surface.hits.push((row(inner, index), Hit::Task((host.id, task.id))));
    }
    if let Some(task) = selected {
        let images = task.prompt.images.iter().map(|image| format!(" · {}", image.name)).collect::<String>();
        let title =
            format!("{} · {}{images}", task.id, app.host.qualify(&board.sessions[&task.session].name));
        frame.render_widget(
            Paragraph::new(painter.prose(&task.prompt.text, Role::Text, width))
                .block(titled(&title, false, painter)),
            bottom,
        );
    }
}

fn status(task: &Task, session: &Session) -> (&'static str, Role, String) {
    let (sign, role) = match task.state {
        TaskState::Running if session.state == SessionState::Waiting => {
            return ("▲", Role::Attention, "needs you".into());
        }
        TaskState::Queued if session.state.holds_queue() => return ("◌", Role::Attention, "held".into()),
        TaskState::Running => ("●", Role::Accent),
        TaskState::Queued => ("◌", Role::Text),
        TaskState::Done => ("✓", Role::Success),
        TaskState::Failed => ("✗", Role::Error),
        TaskState::Cancelled | TaskState::Interrupted => ("■", Role::Muted),
    };
    (sign, role, task.state.to_string())
}
