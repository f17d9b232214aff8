//! The queue's view: what runs, what waits and in which order, what ended lately, and the schedules.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    widgets::Paragraph,
};
use unicode_width::UnicodeWidthStr;

use super::{Hit, empty_view, frame_with, hosts, label, list_row, row, schedules, sessions, titled};
use crate::{
    cockpit::{
        app::{App, Fleet, View},
        paint::{Lines, spread},
    },
    command::report,
    config::{keys::Command, theme::Role},
    model::{Priority, Session, SessionState, Task, TaskState, text},
};

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    let (width, is_on_schedules) = (usize::from(area.width.saturating_sub(4)), app.view == View::Schedules);
    let about = if is_on_schedules { schedules::about(app, width) } else { about(app, width) };
    let below = about.as_ref().map_or(0, |_| (area.height / 3).min(if is_on_schedules { 12 } else { 8 }));
    let beside = match app.fleet().count(|board| board.schedules.len()) {
        0 if is_on_schedules => area.height / 2,
        0 => 0,
        count => u16::try_from(count + 3)
            .unwrap_or(u16::MAX)
            .min(area.height / if is_on_schedules { 2 } else { 4 }),
    };
    let [top, middle, bottom] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(beside), Constraint::Length(below)])
            .areas(area);
    tasks(app, frame, top);
    schedules::draw(app, frame, middle);
    if let Some((title, lines)) = about {
        frame.render_widget(Paragraph::new(lines).block(titled(&title, false, &app.painter)), bottom);
    }
}

fn tasks(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, fleet, is_focused) = (&app.painter, Fleet(&app.host, &app.others), app.view == View::Queue);
    let (chosen, count) = (app.task.map(|task| (app.host.id, task)), fleet.count(|board| board.tasks.len()));
    let place = chosen
        .and_then(|chosen| fleet.tasks().position(|(host, task)| (host.id, task) == chosen))
        .unwrap_or(0);
    let counter = (count > 0).then(|| painter.span(format!("{} of {count}", place + 1), Role::Muted));
    let block = titled("Queue", is_focused && app.layers.is_empty(), painter)
        .title_bottom(label(Vec::from_iter(counter), painter).right_aligned());
    let inner = frame_with(frame, block, area);
    let width = usize::from(inner.width);
    if count == 0 {
        let advice = format!(
            "Press {} to start a session. What you send while it works waits here.",
            app.key(Command::New)
        );
        return empty_view(frame, inner, "No tasks", &advice, painter);
    }

    let window = app.surface.tasks.window_with(place, count, inner.height.into());
    for (index, (host, id)) in fleet.tasks().skip(window.start).take(window.len()).enumerate() {
        let task = &host.board.tasks[id];
        let (session, label) = (&host.board.sessions[&task.session], hosts::label(fleet, host));
        let (sign, role, word) = match host.is_stale() && !task.state.has_ended() {
            true => ("?", Role::Muted, "stale".to_owned()),
            false => status(task, session),
        };
        let name = text::fit(&session.name, (width / 5).min(20).saturating_sub(label.width()));
        let left = vec![
            painter.span(format!("{sign} {word:<11} "), role),
            painter.span(format!("{:<5} ", id.to_string()), Role::Muted),
            painter.span(label, Role::Accent),
            painter.span(name + " ", Role::Muted),
            painter.span(text::one_line(&task.prompt.labelled(), width), Role::Text),
        ];
        let priority = Some(task.options.priority)
            .filter(|priority| *priority != Priority::Normal && !task.state.has_ended());
        let marks = [
            priority.map(|priority| priority.to_string()),
            task.options.check.as_ref().map(|_| "check".into()),
            session.scripted.then(|| "scripted".into()),
        ];
        let right = vec![painter.span(Vec::from_iter(marks.into_iter().flatten()).join(" · "), Role::Muted)];
        list_row(
            frame,
            row(inner, index),
            spread(left, right, width),
            is_focused && Some((host.id, id)) == chosen,
            painter,
        );
        app.surface.hits.push((row(inner, index), Hit::Task((host.id, id))));
    }
}

/// The title and the lines of the selected task.
fn about(app: &App, width: usize) -> Option<(String, Lines)> {
    let (painter, board) = (&app.painter, &app.host.board);
    let task = board.tasks.get(app.task?)?;
    let images = task.prompt.images.iter().map(|image| format!(" · {}", image.name)).collect::<String>();
    let title = format!("{} · {}{images}", task.id, app.host.qualify(&board.sessions[&task.session].name));
    let facts = report::tasks::particulars(task)
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name} {}", value?)));
    let parts = [
        (task.detail.clone().unwrap_or_default(), Role::Attention),
        (Vec::from_iter(facts).join(" · "), Role::Muted),
        (task.prompt.text.to_string(), Role::Text),
    ];
    Some((title, parts.iter().flat_map(|(text, role)| painter.prose(text, *role, width)).collect()))
}

/// In a word or two.
pub fn state_of(task: &Task, session: &Session) -> String {
    match (task.reason, task.waits_for.as_slice()) {
        _ if task.silent => "silent".to_owned(),
        _ if task.state != TaskState::Queued => task.state.to_string(),
        _ if session.state.holds_queue() => "held".to_owned(),
        (Some(reason), _) => sessions::problem(reason).to_owned(),
        (None, []) => task.state.to_string(),
        (None, [parent]) => format!("after {parent}"),
        (None, parents) => format!("after {}…", parents[0]),
    }
}

fn status(task: &Task, session: &Session) -> (&'static str, Role, String) {
    let (sign, role) = match task.state {
        TaskState::Running if session.state == SessionState::Waiting => {
            return ("▲", Role::Attention, "needs you".into());
        }
        TaskState::Running => ("●", Role::Accent),
        TaskState::Queued if task.reason.is_some() || session.state.holds_queue() => ("◌", Role::Attention),
        TaskState::Queued => ("◌", Role::Text),
        TaskState::Done => ("✓", Role::Success),
        TaskState::Failed => ("✗", Role::Error),
        TaskState::Cancelled | TaskState::Interrupted => ("■", Role::Muted),
    };
    (sign, role, state_of(task, session))
}
