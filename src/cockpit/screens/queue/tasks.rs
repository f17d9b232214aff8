//! The tasks: what runs, what waits and in which order, and what ended lately.

use anyhow::ensure;
use ratatui::{layout::Rect, text::Line};
use unicode_width::UnicodeWidthStr;

use super::joined;
use crate::{
    cockpit::{
        context::{Canvas, Context, Spot, View, call, calls, commands, quietly},
        conversation::status,
        hosts::Host,
        overlays::{Prompt, line, tell},
        selection::go_to_session,
        widgets::{Field, Lines, Scroll, spread},
    },
    command::report,
    config::{keys::Command, theme::Role},
    model::{Priority, Task, TaskState, limits, text},
    protocol::{Movement, Reply, Request, TaskOp},
};

pub fn selected(cx: &Context) -> Option<&Task> {
    cx.board().tasks.get(cx.selected.task?)
}

pub fn hints(cx: &Context) -> Vec<Command> {
    let Some(task) = selected(cx) else { return commands![New, Schedules, Line, Quit, Help] };
    let is_queued = task.state == TaskState::Queued;
    let has_ended = task.state.has_ended();
    commands![
        Edit if is_queued, Cancel if !has_ended, Retry if has_ended, Earlier if is_queued, Later if is_queued, Resume,
        GoToSession, NextApproval, Schedules, Priority if is_queued, After if is_queued, Help,
    ]
}

pub fn perform(cx: &mut Context, command: Command) {
    let Some(task) = selected(cx) else { return };
    let id = task.id;
    match command {
        Command::GoToSession => go_to_session(cx, task.session),
        // The list holds only the start of each prompt.
        Command::Edit => call!(Request::Task(id, TaskOp::Show), Reply::Task(task) => *task).then(cx, edit),
        Command::Cancel => tell(cx, Request::Task(id, TaskOp::Cancel)),
        Command::Retry => tell(cx, Request::Task(id, TaskOp::Retry(cx.environment()))),
        Command::Earlier => quietly(cx, Request::Task(id, TaskOp::Move(Movement::Up))),
        Command::Later => quietly(cx, Request::Task(id, TaskOp::Move(Movement::Down))),
        Command::Priority => {
            let next = match task.options.priority {
                Priority::Normal => Priority::High,
                Priority::High => Priority::Low,
                Priority::Low => Priority::Normal,
            };
            tell(cx, Request::Task(id, TaskOp::Prioritise(next)));
        }
        Command::After => {
            let parents: String = task.waits_for.iter().map(|parent| format!("{parent} ")).collect();
            let example =
                format!("Such as `task after {id} t1 t2`; `task after {id}` alone waits for nothing.");
            line::open(cx, &format!("task after {id} {parents}"), &example);
        }
        _ => {}
    }
}

fn edit(cx: &mut Context, Task { id, session, state, prompt, .. }: Task) {
    if state != TaskState::Queued {
        return cx.complain(format!("{id} is {state}, and only a queued task can be edited"));
    }
    let mut is_late = false;
    Prompt::new(format!("Edit {id}"), "", Field::many_lines(&prompt.text)).request(cx, move |cx, text| {
        if is_late {
            return Ok(calls::message(cx, session, text));
        }
        is_late = cx.board().tasks.get(id).is_none_or(|task| task.state != TaskState::Queued);
        ensure!(!is_late, "{id} has left the queue meanwhile. Confirm again to send this as a new message.");
        limits::check_prompt(text).map(|()| Request::Task(id, TaskOp::Edit(text.to_owned())))
    });
}

pub fn draw(canvas: &mut Canvas, scroll: &mut Scroll, area: Rect) {
    let cx = canvas.cx;
    let is_focused = canvas.cx.view == View::QUEUE;
    let count = canvas.cx.hosts.count(|board| board.tasks.len());
    let place = cx
        .selected
        .task
        .and_then(|id| cx.hosts.tasks().position(|(host, task)| (host.id, task) == (cx.hosts.current, id)));
    let inner = canvas.block(
        canvas.titled("Queue", is_focused).title_bottom(canvas.counter(place.unwrap_or(0), count, 0)),
        area,
    );
    if count == 0 {
        let advice = format!(
            "Press {} to start a session. What you send while it works waits here.",
            cx.key(Command::New)
        );
        return canvas.empty(inner, "No tasks", &advice);
    }
    let window = scroll.window_with(place.unwrap_or(0), count, inner.height.into());
    canvas.list(inner, window, place.filter(|_| is_focused), cx.hosts.tasks(), |_, (host, id)| {
        (line(cx, host, &host.board.tasks[id], inner.width.into()), Spot::Task(host.id, id))
    });
}

fn line(cx: &Context, host: &Host, task: &Task, width: usize) -> Line<'static> {
    let painter = &cx.painter;
    let session = &host.board.sessions[&task.session];
    let label = cx.hosts.label(host);
    let (sign, role, word) = match host.is_stale() && !task.state.has_ended() {
        true => ("?", Role::Muted, "stale".to_owned()),
        false => status::of_task(task, session),
    };
    let name = text::fit(&session.name, (width / 5).min(20).saturating_sub(label.width()));
    let left = vec![
        painter.span(format!("{sign} {word:<11} "), role),
        painter.muted(format!("{:<5} ", task.id.to_string())),
        painter.span(label, Role::Accent),
        painter.muted(name + " "),
        painter.text(text::one_line(&task.prompt.labelled(), width)),
    ];
    let priority = Some(task.options.priority)
        .filter(|priority| *priority != Priority::Normal && !task.state.has_ended());
    let marks = [
        priority.map(|priority| priority.to_string()),
        task.options.check.as_ref().map(|_| "check".into()),
        session.scripted.then(|| "scripted".into()),
    ];
    spread(left, vec![painter.muted(Vec::from_iter(marks.into_iter().flatten()).join(" · "))], width)
}

/// The title and the lines of the selected task.
pub fn about(cx: &Context, width: usize) -> Option<(String, Lines)> {
    let task = selected(cx)?;
    let images: String = task.prompt.images.iter().map(|image| format!(" · {}", image.name)).collect();
    let title =
        format!("{} · {}{images}", task.id, cx.host().qualify(&cx.board().sessions[&task.session].name));
    let parts = [
        (task.detail.clone().unwrap_or_default(), Role::Attention),
        (joined(report::tasks::details(task)), Role::Muted),
        (task.prompt.text.to_string(), Role::Text),
    ];
    Some((title, parts.iter().flat_map(|(text, role)| cx.painter.prose(text, *role, width)).collect()))
}
