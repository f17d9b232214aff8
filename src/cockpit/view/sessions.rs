//! The sessions' view: the list, the selected conversation, and on a wide screen the facts beside it.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{
    Hit, centred, changes,
    conversation::{self, Facts},
    empty_view, frame_with, hosts, label, list_row, panel, row, titled,
};
use crate::{
    cockpit::{
        app::{App, Fleet, Focus},
        paint::{Lines, Painter, spread},
        transcript::checklist,
    },
    config::{keys::Command, theme::Role},
    model::{Budget, BudgetScope, Reason, Session, SessionState, text},
};

/// From this width on, there is room for the facts.
const WIDE: u16 = 130;
const FACTS: u16 = 32;

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    if app.fleet().count(|board| board.sessions.len()) == 0 {
        return welcome(app, frame, area);
    } else if app.shows_list_only() {
        return list(app, frame, area);
    }
    let left = if app.surface.is_narrow { 0 } else { (area.width / 10 * 3).clamp(27, 38) };
    let right = if area.width >= WIDE { FACTS } else { 0 };
    let [left, middle, right] =
        Layout::horizontal([Constraint::Length(left), Constraint::Fill(1), Constraint::Length(right)])
            .areas(area);
    let queued = app.fleet().count(|board| board.tasks.count_queued()).min(6) as u16;
    let queue_height = if queued == 0 { 0 } else { (queued + 2).min(area.height / 3) };
    let [top, bottom] = Layout::vertical([Constraint::Fill(1), Constraint::Length(queue_height)]).areas(left);
    list(app, frame, top);
    queue(app, frame, bottom);
    if app.selected().is_none() && app.fleet().is_several() {
        let (area, name) = (middle.union(right), &app.host.name);
        let inner = frame_with(frame, titled(name, false, &app.painter), area);
        let (heading, advice) = match app.host.is_offline() {
            true => (
                format!("{name} is not connected"),
                format!("Press {} for another host.", app.key(Command::Host)),
            ),
            false => (
                format!("No session to show on {name}"),
                format!("Press {} to start one there.", app.key(Command::New)),
            ),
        };
        return empty_view(frame, inner, &heading, &advice, &app.painter);
    }
    facts(app, frame, right);
    conversation::draw(app, frame, middle, if right.is_empty() { Facts::InBorder } else { Facts::Elsewhere });
}

fn welcome(app: &App, frame: &mut Frame, area: Rect) {
    let inner = frame_with(frame, titled("Sessions", false, &app.painter), area);
    let [new, import, demo, profiles] =
        [Command::New, Command::ImportSessions, Command::Demo, Command::Profiles]
            .map(|command| app.key(command));
    let (heading, advice) = match app.lacks_agents {
        true => (
            "No agent is installed",
            format!(
                "Press {demo} for a demo, which needs no account and touches nothing of yours.\n\nPress {profiles} and pick an agent to see how to install it, or run `pilothouse doctor` in a shell."
            ),
        ),
        false => (
            "No sessions yet",
            format!(
                "Press {new} to give an agent its first task. It asks here when it needs you, and it carries on when you close the cockpit.\n\nPress {import} to import your conversations, or {demo} for a demo."
            ),
        ),
    };
    empty_view(frame, inner, heading, &advice, &app.painter);
}

/// In a word or two.
pub fn problem(reason: Reason) -> &'static str {
    match reason {
        Reason::Missing => "missing",
        Reason::Auth => "log in",
        Reason::RateLimit => "rate limit",
        Reason::Refusal => "refused",
        Reason::Model => "no model",
        Reason::Quota => "no credit",
        Reason::OutputLimit => "too long",
        Reason::ContextLimit => "no room",
        Reason::Api => "API error",
        Reason::Crash => "crashed",
        Reason::Silent => "silent",
        Reason::ThreadLost => "lost",
        Reason::Ungated => "ungated",
        Reason::Workspace => "no folder",
        Reason::Settings => "settings",
        Reason::Sandbox => "no sandbox",
        Reason::Daemon => "cut off",
        Reason::Agent => "failed",
        Reason::Dependency => "held",
        Reason::Check => "check fails",
        Reason::TimeLimit => "time is up",
        Reason::Budget => "budget",
    }
}

/// A session's sign, and its state in a word or two.
pub fn status(session: &Session, has_queue: bool, now: jiff::Timestamp) -> (&'static str, Role, String) {
    match (session.state, session.reason.map(problem)) {
        (SessionState::Waiting, _) => ("▲", Role::Attention, "needs you".into()),
        (SessionState::Failed, problem) => ("✗", Role::Error, problem.unwrap_or("failed").into()),
        (SessionState::Running, Some(problem)) => ("!", Role::Attention, problem.into()),
        (SessionState::Running, None) => {
            let seconds = now.duration_since(session.active_at).as_secs();
            ("●", Role::Accent, text::duration(jiff::SignedDuration::from_secs(seconds)))
        }
        (SessionState::Stopped, Some(problem)) => ("■", Role::Attention, problem.into()),
        (SessionState::Stopped, None) => ("■", Role::Muted, "stopped".into()),
        (SessionState::Idle, Some(problem)) => ("◌", Role::Attention, problem.into()),
        (SessionState::Idle, _) if has_queue => ("◌", Role::Muted, "queued".into()),
        (SessionState::Idle, _) => ("○", Role::Muted, "idle".into()),
    }
}

fn list(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, board, fleet) = (&app.painter, &app.host.board, Fleet(&app.host, &app.others));
    let (order, selected) = (fleet.sessions(), app.session.map(|session| (app.host.id, session)));
    let place = order.iter().position(|(host, session)| Some((host.id, session.id)) == selected);
    let mut title = vec![painter.span("Sessions", Role::Heading)];
    title.extend(
        (!board.filter().is_empty()).then(|| painter.span(format!(" /{}", board.filter()), Role::Accent)),
    );
    let mut block = panel(title, app.focus == Focus::List && app.layers.is_empty(), painter);
    let height = usize::from(block.inner(area).height);
    if order.len() > height {
        let counter =
            painter.span(format!("{} of {}", place.map_or(0, |place| place + 1), order.len()), Role::Muted);
        block = block.title_bottom(label(vec![counter], painter).right_aligned());
    }
    let inner = frame_with(frame, block, area);
    let width = usize::from(inner.width);
    if order.is_empty() {
        let text = format!("None matches. {} clears the filter.", app.key(Command::Back));
        return centred(frame, inner, painter.prose(&text, Role::Muted, width));
    }

    // Two lines each for as long as all of them fit.
    let lines_each = if order.len() * 2 <= height { 2 } else { 1 };
    let window = app.surface.sessions.window_with(place.unwrap_or(0), order.len(), height / lines_each);
    for (index, (host, session)) in order[window].iter().enumerate() {
        let (sign, role, word) = match host.is_stale() {
            true => ("?", Role::Muted, "stale".to_owned()),
            false => status(session, host.board.tasks.count_queued_of(session.id) > 0, app.now),
        };
        let name = vec![
            painter.span(format!("{sign} "), role),
            painter.span(hosts::label(fleet, host), Role::Accent),
            painter.span(&session.name, if host.is_stale() { Role::Muted } else { Role::Text }),
        ];
        let (word, label) =
            (painter.span(word, role), if session.scripted { "scripted" } else { &session.profile });
        let lines = if lines_each == 2 {
            let folder = session.origin().file_name().unwrap_or_default().to_string_lossy();
            let label = session
                .chat
                .as_ref()
                .map_or_else(|| label.to_owned(), |chat| format!("{label} · {}", chat.channel));
            let about = vec![painter.span(
                format!(
                    "  {label} · {folder}{}",
                    if session.isolation.is_some() { " (isolated)" } else { "" }
                ),
                Role::Muted,
            )];
            // The state gives way to a long name.
            let fits = name.iter().chain([&word]).map(Span::width).sum::<usize>() < width;
            let (first, second) = if fits { (vec![word], Vec::new()) } else { (Vec::new(), vec![word]) };
            vec![spread(name, first, width), spread(about, second, width)]
        } else {
            // A scripted session's label must show; the sign already gives its state.
            vec![spread(name, vec![if session.scripted { painter.span(label, role) } else { word }], width)]
        };
        for (offset, line) in lines.into_iter().enumerate() {
            let area = row(inner, index * lines_each + offset);
            list_row(frame, area, line, Some((host.id, session.id)) == selected, painter);
            app.surface.hits.push((area, Hit::Session((host.id, session.id))));
        }
    }
}

fn queue(app: &mut App, frame: &mut Frame, area: Rect) {
    let painter = &app.painter;
    let inner = frame_with(frame, titled("Queue", false, painter), area);
    let fleet = Fleet(&app.host, &app.others);
    for (index, (host, task)) in fleet.queued().take(inner.height.into()).enumerate() {
        let task = &host.board.tasks[task];
        let name = text::one_line(&host.board.sessions[&task.session].name, 10);
        let spans = vec![
            painter.span(hosts::label(fleet, host), Role::Accent),
            painter.span(format!("{name} "), Role::Muted),
            painter.span(text::one_line(&task.prompt.labelled(), 40), Role::Text),
        ];
        frame.render_widget(spread(spans, Vec::new(), inner.width.into()), row(inner, index));
        app.surface.hits.push((row(inner, index), Hit::Task((host.id, task.id))));
    }
}

fn facts(app: &mut App, frame: &mut Frame, area: Rect) {
    let (Some(session), Some(transcript), false) = (app.selected(), &app.transcript, area.is_empty()) else {
        return;
    };
    let (painter, width) = (&app.painter, usize::from(area.width.saturating_sub(4)));
    let budget = app.host.board.budgets.get(&BudgetScope::Session(session.id));
    let budget = budget.or_else(|| app.host.board.budgets.get(&BudgetScope::Team(session.team?)));
    let (about, plan) = (
        about(session, budget, transcript.recalled(), painter, width),
        checklist(&transcript.plan, painter, width),
    );
    let height = |lines: &Lines| {
        Constraint::Length(if lines.is_empty() {
            0
        } else {
            (lines.len() + 2).min(usize::from(area.height / 2)) as u16
        })
    };
    let areas: [Rect; 3] = Layout::vertical([height(&about), height(&plan), Constraint::Fill(1)]).areas(area);
    for ((title, lines), area) in [("Session", about), ("Plan", plan)].into_iter().zip(areas) {
        frame.render_widget(Paragraph::new(lines).block(titled(title, false, painter)), area);
    }
    changes::draw(app, frame, areas[2]);
}

fn about(
    session: &Session,
    budget: Option<&Budget>,
    recalled: Option<usize>,
    painter: &Painter,
    width: usize,
) -> Lines {
    let usage = &session.usage;
    let gauge = |percent: u64| {
        let full = percent.div_ceil(10) as usize;
        format!("{}{} {percent}%", "█".repeat(full), "░".repeat(10 - full))
    };
    let tokens =
        format!("{} in {} out", text::quantity(usage.input_tokens), text::quantity(usage.output_tokens));
    let facts = [
        ("id", Some(session.id.to_string())),
        ("model", session.model_label()),
        ("context", usage.context_fill().map(gauge)),
        ("memory", recalled.map(|count| format!("{count} recalled"))),
        ("tokens", (usage.input_tokens > 0).then_some(tokens)),
        ("cost", usage.cost_usd.map(text::dollars)),
        (
            "budget",
            budget.map(|budget| format!("{}% of {}", budget.percent_used(), budget.allowance.describe())),
        ),
        ("mode", Some(session.approvals.to_string())),
        ("sandbox", Some(session.sandbox.to_string())),
        ("chat", session.chat.as_ref().map(ToString::to_string)),
        ("branch", session.isolation.as_ref().map(|isolation| isolation.branch.clone())),
        ("profile", (session.profile != session.agent).then(|| session.profile.clone())),
    ];
    let line = |(name, value): (&str, Option<String>)| -> Option<Line> {
        let spans: Vec<Span> =
            vec![painter.span(format!("{name:<8}"), Role::Muted), painter.span(value?, Role::Text)];
        Some(spread(spans, Vec::new(), width))
    };
    facts.into_iter().filter_map(line).collect()
}
