//! The schedules, each with its next and its last run.

use ratatui::layout::Rect;

use super::joined;
use crate::{
    cockpit::{
        context::{Canvas, Context, Spot, View, call, commands, split_top},
        overlays::{Outcome, Prompt, confirm, form, tell},
        selection::go_to_session,
        widgets::{Field, Lines, Scroll, spread},
    },
    command::{report, schedule::timing_of},
    config::{keys::Command, theme::Role},
    model::{Zone, limits, text},
    protocol::{Reply, Request, RunResult, Schedule, ScheduleEdit, ScheduleOp, ScheduledRun},
};

const TIMINGS: &str = "Such as `every 30m`, `at 22:30`, `in 2h`, `@daily`, or the cron line `0 3 * * 1-5`.";
/// Below this width, the selected one's panel alone says when it runs.
const WITH_TIMING: usize = 70;
/// Columns for a date with its time, and a gap.
const TIME: usize = 18;

pub fn selected(cx: &Context) -> Option<&Schedule> {
    cx.board().schedules.get(&cx.selected.schedule?)
}

pub fn hints(cx: &Context) -> Vec<Command> {
    let own = selected(cx)
        .map(|_| commands![PauseSchedule, RunSchedule, EditSchedule, Reschedule, RemoveSchedule, LastRun]);
    [commands![NextApproval, AddSchedule], own.unwrap_or_default(), commands![Queue, Help]].concat()
}

pub fn perform(cx: &mut Context, command: Command) {
    if command == Command::AddSchedule {
        let intro =
            format!("{TIMINGS} For a check, a budget or an existing session, see `:schedule add --help`.");
        // The form for a new session says the rest.
        return Prompt::new("New schedule: when?", intro, Field::one_line("")).ask(cx, |cx, text| {
            form::open(cx, Some(timing_of(text, &Zone::here())?));
            Ok(Outcome::Close)
        });
    }
    let Some(Schedule { id, name, zone, paused, last_run, .. }) = selected(cx).cloned() else { return };
    let edit = move |edit| Request::Schedule(ScheduleOp::Edit(id.to_string(), edit));
    let about = |op: fn(String) -> ScheduleOp| Request::Schedule(op(id.to_string()));
    match command {
        Command::LastRun => match last_run.and_then(|run| run.session) {
            Some(session) => go_to_session(cx, session),
            None => cx.say(format!("No run of {name} has a session yet.")),
        },
        Command::PauseSchedule if paused => {
            tell(cx, Request::Schedule(ScheduleOp::Resume(id.to_string(), cx.environment())))
        }
        Command::PauseSchedule => tell(cx, about(ScheduleOp::Pause)),
        // The list holds only the start of each prompt.
        Command::EditSchedule => {
            call!(about(ScheduleOp::Show), Reply::Schedule(whole) => whole).then(cx, move |cx, whole| {
                Prompt::new(format!("Edit {name}"), "", Field::many_lines(&whole.prompt)).request(
                    cx,
                    move |_, text| {
                        limits::check_prompt(text)?;
                        Ok(edit(ScheduleEdit { prompt: Some(text.to_owned()), ..ScheduleEdit::default() }))
                    },
                )
            })
        }
        Command::Reschedule => {
            Prompt::new(format!("{name}: when?"), TIMINGS, Field::one_line("")).request(cx, move |_, text| {
                Ok(edit(ScheduleEdit { timing: Some(timing_of(text, &zone)?), ..ScheduleEdit::default() }))
            })
        }
        Command::RunSchedule => tell(cx, about(ScheduleOp::Run)),
        Command::RemoveSchedule => {
            let text = "Its prompt is deleted. Its sessions stay, and a run that has begun goes on.";
            confirm::request(
                cx,
                format!("Remove the schedule {name}?"),
                text,
                ["remove", "keep"],
                about(ScheduleOp::Remove),
            );
        }
        _ => {}
    }
}

pub fn draw(canvas: &mut Canvas, scroll: &mut Scroll, area: Rect) {
    let cx = canvas.cx;
    let painter = canvas.painter;
    let is_focused = canvas.cx.view == View::SCHEDULES;
    let all = canvas.cx.hosts.schedules();
    let place = all
        .iter()
        .position(|(host, one)| (host.id, Some(one.id)) == (cx.hosts.current, cx.selected.schedule));
    let counter = canvas.counter(place.unwrap_or(0), all.len(), area.height.saturating_sub(3).into());
    let inner = canvas.block(canvas.titled("Schedules", is_focused).title_bottom(counter), area);
    if all.is_empty() {
        let advice = format!(
            "Press {} to have a prompt run at set times, with the cockpit closed too.",
            cx.key(Command::AddSchedule)
        );
        return canvas.empty(inner, "No schedules", &advice);
    }
    let width = usize::from(inner.width);
    let [top, list] = split_top(inner, 1);
    let names = (width / 6).clamp(10, 24);
    let timings = if width < WITH_TIMING { 0 } else { (width / 4).min(34) };
    let cell =
        |text: &str, width: usize| if width == 0 { String::new() } else { text::fit(text, width - 1) + " " };
    canvas.render(
        painter.muted(format!(
            "  {}{}{}last",
            cell("name", names),
            cell("when", timings),
            cell("next", TIME)
        )),
        top,
    );
    let window = scroll.window_with(place.unwrap_or(0), all.len(), list.height.into());
    canvas.list(list, window, place.filter(|_| is_focused), all, |_, (host, one)| {
        let (sign, role) = match one.last_run.as_ref().map(|run| run.result) {
            _ if host.is_stale() => ("? ", Role::Muted),
            Some(RunResult::Started) => ("● ", Role::Accent),
            _ if one.paused => ("■ ", Role::Muted),
            Some(RunResult::Failed) => ("✗ ", Role::Error),
            _ if one.next_at.is_none() => ("✓ ", Role::Muted),
            _ => ("○ ", Role::Text),
        };
        let last = one.latest().map(ScheduledRun::describe).unwrap_or_default();
        let left = vec![
            painter.span(sign, role),
            painter.text(cell(&(cx.hosts.label(host) + &one.name), names)),
            painter.muted(cell(&one.timing.describe(&one.zone), timings)),
            painter.text(cell(&one.next(), TIME)),
            painter.span(last, if role == Role::Error { role } else { Role::Muted }),
        ];
        (spread(left, Vec::new(), width), Spot::Schedule(host.id, one.id))
    });
}

/// The title and the lines of the selected schedule.
pub fn about(cx: &Context, width: usize) -> Option<(String, Lines)> {
    let one = selected(cx)?;
    let prompt = cx.painter.prose(&text::one_line(&one.prompt, 2 * width), Role::Text, width);
    let facts = cx.painter.prose(&joined(report::tasks::schedule_facts(one, cx.home())), Role::Muted, width);
    Some((format!("{} · {}", one.id, cx.host().qualify(&one.name)), [prompt, facts].concat()))
}
