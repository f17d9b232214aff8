//! The schedules in the queue's view, each with its next and its last run.

use ratatui::{Frame, layout::Rect};

use super::{Hit, empty_view, frame_with, hosts, label, list_row, row, titled};
use crate::{
    cockpit::{
        app::{App, Fleet, View},
        paint::{Lines, spread},
    },
    command::report,
    config::{keys::Command, theme::Role},
    model::text,
    protocol::{RunResult, Schedule, ScheduledRun},
};

/// Below this width, the selected one's panel alone says when it runs.
const WITH_TIMING: usize = 70;
/// A date with its time, and a gap.
const TIME: usize = 18;

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, fleet, is_focused) =
        (&app.painter, Fleet(&app.host, &app.others), app.view == View::Schedules);
    let (all, chosen) = (fleet.schedules(), app.schedule.map(|schedule| (app.host.id, schedule)));
    let place = all.iter().position(|(host, one)| Some((host.id, one.id)) == chosen).unwrap_or(0);
    let mut block = titled("Schedules", is_focused && app.layers.is_empty(), painter);
    let height = usize::from(block.inner(area).height.saturating_sub(1));
    if all.len() > height {
        block = block.title_bottom(
            label(vec![painter.span(format!("{} of {}", place + 1, all.len()), Role::Muted)], painter)
                .right_aligned(),
        );
    }
    let inner = frame_with(frame, block, area);
    if all.is_empty() {
        let advice = format!(
            "Press {} to have a prompt run at set times, with the cockpit closed too.",
            app.key(Command::AddSchedule)
        );
        return empty_view(frame, inner, "No schedules", &advice, painter);
    }

    let width = usize::from(inner.width);
    let (names, timings) =
        ((width / 6).clamp(10, 24), if width < WITH_TIMING { 0 } else { (width / 4).min(34) });
    let cell =
        |text: &str, width: usize| if width == 0 { String::new() } else { text::fit(text, width - 1) + " " };
    let titles = format!("  {}{}{}last", cell("name", names), cell("when", timings), cell("next", TIME));
    frame.render_widget(painter.span(titles, Role::Muted), row(inner, 0));
    let window = app.surface.schedules.window_with(place, all.len(), height);
    for (index, (host, one)) in all[window].iter().enumerate() {
        let (sign, role) = if host.is_stale() { ("?", Role::Muted) } else { sign(one) };
        let left = vec![
            painter.span(format!("{sign} "), role),
            painter.span(cell(&(hosts::label(fleet, host) + &one.name), names), Role::Text),
            painter.span(cell(&one.timing.describe(&one.zone), timings), Role::Muted),
            painter.span(cell(&one.next(), TIME), Role::Text),
            painter.span(
                one.latest().map(ScheduledRun::describe).unwrap_or_default(),
                if role == Role::Error { role } else { Role::Muted },
            ),
        ];
        let area = row(inner, index + 1);
        list_row(
            frame,
            area,
            spread(left, Vec::new(), width),
            is_focused && Some((host.id, one.id)) == chosen,
            painter,
        );
        app.surface.hits.push((area, Hit::Schedule((host.id, one.id))));
    }
}

fn sign(schedule: &Schedule) -> (&'static str, Role) {
    match schedule.last_run.as_ref().map(|run| run.result) {
        Some(RunResult::Started) => ("●", Role::Accent),
        _ if schedule.paused => ("■", Role::Muted),
        Some(RunResult::Failed) => ("✗", Role::Error),
        _ if schedule.next_at.is_none() => ("✓", Role::Muted),
        _ => ("○", Role::Text),
    }
}

/// The title and the lines of the selected one.
pub fn about(app: &App, width: usize) -> Option<(String, Lines)> {
    let (painter, one) = (&app.painter, app.selected_schedule()?);
    let facts = report::tasks::schedule_facts(one, app.host.login.home())
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name} {}", value?)));
    let lines = [
        painter.prose(&text::one_line(&one.prompt, 2 * width), Role::Text, width),
        painter.prose(&Vec::from_iter(facts).join(" · "), Role::Muted, width),
    ];
    Some((format!("{} · {}", one.id, app.host.qualify(&one.name)), lines.concat()))
}
