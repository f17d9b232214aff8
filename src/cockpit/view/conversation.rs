//! The selected session: its transcript, its approval card, and its composer.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr;

use super::{Hit, card, changes, frame_with, hosts, label, layers, panel, row, sessions};
use crate::{
    cockpit::{
        app::{App, Focus, View},
        paint::{Lines, cut, spread, width_of},
    },
    config::{
        keys::{Command, Scope},
        shorten_home,
        theme::Role,
    },
    model::{SandboxLevel, Session, SessionState, Task, text},
};

const QUEUED_SHOWN: usize = 3;
const NARROW_TITLE: u16 = 48;
/// Columns of a title below which these would say nothing.
const LEAST_NAME: usize = 10;
const LEAST_FOLDER: usize = 10;

/// Where the model, the context and the cost are shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Facts {
    InBorder,
    Elsewhere,
    /// In the border of a pane that lacks the focus.
    Bystander,
}

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect, facts: Facts) {
    let Some(session) = app.selected().cloned() else { return };
    let composing = app.focus == Focus::Composer;
    let composer_height =
        match composing || !app.host.composer.field.is_empty() || !app.host.composer.images.is_empty() {
            true => {
                app.host.composer.field.height(
                    area.width.saturating_sub(4),
                    if composing { (area.height / 3).max(1) } else { 1 },
                ) + 2
            }
            false => 0,
        };
    let room = area.height.saturating_sub(composer_height);
    let share = if app.focus == Focus::Card { room.saturating_sub(4).max(room / 2) } else { room / 2 };
    // The keys and one line of the action come before any of the transcript.
    let card_height = card::height(app, area.width).min(share.max(room.min(5)));
    let rows = [Constraint::Fill(1), Constraint::Length(card_height), Constraint::Length(composer_height)];
    let [top, middle, bottom] = Layout::vertical(rows).areas(area);
    transcript(app, frame, top, facts);
    card::draw(app, frame, middle);
    composer(app, &session, frame, bottom, area);
}

pub fn transcript(app: &mut App, frame: &mut Frame, area: Rect, facts: Facts) {
    let Some(session) =
        app.session.and_then(|id| app.host.board.sessions.get(&id)).filter(|_| area.height > 2)
    else {
        return;
    };
    let focused = app.scope() == Scope::Transcript && app.layers.is_empty() && facts != Facts::Bystander;
    let (painter, follow_key) = (&app.painter, app.key(Command::Bottom));
    let mut block = panel(title(app, session, area.width), focused, painter);
    let inner = block.inner(area).intersection(area);
    let closing = closing_lines(app, session, inner.width.into());
    let changed = changes::summary(app);
    let Some(transcript) = &mut app.transcript else { return };
    transcript.set_frame(inner.width.into(), inner.height.into(), closing);

    let mut view = transcript.view(painter);
    if view.hides_end() {
        block = block.title_bottom(
            label(
                vec![painter.span(format!("↓ more below; {follow_key} follows"), Role::Attention)],
                painter,
            )
            .right_aligned(),
        );
    } else if facts != Facts::Elsewhere {
        let facts = [
            session.model_label(),
            session.usage.context_fill().map(|percent| format!("context {percent}%")),
            session.usage.cost_usd.map(text::dollars),
        ];
        let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        let facts =
            label(Vec::from_iter((!facts.is_empty()).then(|| painter.span(facts, Role::Muted))), painter);
        let changed = label(changed, painter);
        // Where only one fits, the changes say more.
        if facts.width() + changed.width() + 3 <= usize::from(area.width) {
            block = block.title_bottom(facts.right_aligned());
        }
        block = block.title_bottom(changed);
    }
    frame_with(frame, block, area);
    app.surface.hits.push((area, Hit::Entry(None)));
    for (index, shown) in view.rows().into_iter().enumerate() {
        let area = row(inner, index);
        frame.render_widget(shown.line, area);
        if shown.selected && focused {
            frame.render_widget(
                painter.span("▌", Role::Accent),
                Rect { x: area.x.saturating_sub(1), width: 1, ..area },
            );
        }
        app.surface.hits.push((area, Hit::Entry(shown.entry)));
    }
}

/// What says how safe the session is stays longest: the folder gives way first, then the agent, the end of the
/// name, and the mode.
fn title(app: &App, session: &Session, width: u16) -> Vec<Span<'static>> {
    let (painter, name) = (&app.painter, app.host.qualify(&session.name));
    let note = |text: &str, role| painter.span(format!(" · {text}"), role);
    let stale = Vec::from_iter(hosts::stale_mark(&app.host, painter));
    let mut notes = vec![match session.sandbox {
        SandboxLevel::Workspace => note("sandboxed", Role::Muted),
        SandboxLevel::ReadOnly => note("read-only", Role::Muted),
        SandboxLevel::Config | SandboxLevel::Off => note("unsandboxed", Role::Attention),
    }];
    notes.extend((!session.fully_gated).then(|| note("not fully gated", Role::Attention)));
    let background = session.background.len();
    notes.extend((background > 0).then(|| note(&format!("{background} in background"), Role::Accent)));
    notes.extend(session.effort.iter().map(|effort| note(&format!("{effort} effort"), Role::Muted)));
    notes.extend(session.plan_mode.then(|| note("plan mode", Role::Accent)));

    let whole = usize::from(width.saturating_sub(4));
    let room = |notes: &[Span]| whole.saturating_sub(width_of(&stale) + width_of(notes));
    let least = name.width().min(LEAST_NAME);
    let mode = note(&session.approvals.to_string(), Role::Muted);
    // In a narrow pane, what contains it says the most.
    if width >= NARROW_TITLE && least + mode.width() <= room(&notes) {
        notes.insert(0, mode);
        let labels = [session.agent_label()].into_iter().chain(session.scripted.then(|| "scripted".into()));
        let fits = |agent: &Span| name.width() + agent.width() <= room(&notes);
        if let Some(agent) = labels.map(|label| note(&label, Role::Muted)).find(fits) {
            notes.insert(0, agent);
        }
    }
    let name = painter.span(text::truncate(&name, room(&notes).max(least)), Role::Heading);
    let folder = match &session.isolation {
        Some(isolation) => {
            format!("isolated from {}", shorten_home(&isolation.project, app.host.login.home()))
        }
        None => shorten_home(&session.cwd, app.host.login.home()),
    };
    let folder = note(&folder, Role::Muted);
    if name.width() + folder.width().min(LEAST_FOLDER) <= room(&notes) {
        notes.push(folder);
    }
    cut([vec![name], stale, notes].concat(), whole)
}

/// How the session stands now, and what is queued behind its turn.
fn closing_lines(app: &App, session: &Session, width: usize) -> Lines {
    let painter = &app.painter;
    let queued: Vec<_> = app.host.board.tasks.queued_of(session.id).take(QUEUED_SHOWN).collect();
    let (sign, role, word) = sessions::status(session, !queued.is_empty(), app.now);
    let held = if queued.is_empty() { "" } else { " The queue is held." };
    let (resume, write) = (app.key(Command::Resume), app.key(Command::Message));
    let state = match session.state {
        _ if app.host.panes.has_taken_over(session.id) => {
            Some(format!("Taken over.{held} Press {} to hand it back.", app.key(Command::TakeOver)))
        }
        SessionState::Waiting if app.view == View::Panes && app.card().is_none() => {
            Some(format!("Needs you. Press {}.", app.prefixed(Command::NextApproval)))
        }
        SessionState::Running if app.host.is_stale() => Some("It was working.".to_owned()),
        SessionState::Running => Some(session.detail.clone().unwrap_or(format!("Working {word}"))),
        SessionState::Stopped if session.handover.is_some() => Some(format!(
            "Stopped.{held} Press {} to correct its summary, {resume} to resume, or {write} to write.",
            app.key(Command::Rollover)
        )),
        SessionState::Stopped => {
            Some(format!("Stopped.{held} Press {resume} to resume, or {write} to write."))
        }
        SessionState::Failed => Some(format!("Failed.{held} Press {resume} to resume, or {write} to write.")),
        // The transcript's last entry says why.
        SessionState::Idle if session.reason.is_some() => None,
        SessionState::Idle if let Some(next) = queued.first() => Some(match next.waits_for.is_empty() {
            true => "Waits for another session to finish (max_parallel).".to_owned(),
            false => format!(
                "Waits for {}.",
                Vec::from_iter(next.waits_for.iter().map(ToString::to_string)).join(", ")
            ),
        }),
        SessionState::Idle
            if app.watched.is_some() && app.transcript.as_ref().is_some_and(|shown| shown.is_empty()) =>
        {
            Some(format!("Nothing yet. Press {write} to write."))
        }
        SessionState::Idle | SessionState::Waiting => None,
    };
    let text_role = if session.state == SessionState::Running && session.detail.is_none() {
        Role::Muted
    } else {
        Role::Text
    };
    let state =
        state.map(|text| painter.marked(painter.span(format!("{sign} "), role), &text, text_role, width));
    let task = |task: &&Task| {
        let prompt =
            painter.span(format!("◌ {}", text::one_line(&task.prompt.labelled(), width)), Role::Muted);
        spread(vec![prompt], vec![painter.span(super::queue::state_of(task, session), Role::Muted)], width)
    };
    let more = app
        .host
        .board
        .tasks
        .count_queued_of(session.id)
        .checked_sub(QUEUED_SHOWN + 1)
        .map(|more| painter.span(format!("  and {} more", more + 1), Role::Muted).into());
    let lines: Lines = state.into_iter().flatten().chain(queued.iter().map(task)).chain(more).collect();
    if lines.is_empty() { lines } else { [vec![Line::default()], lines].concat() }
}

fn composer(app: &mut App, session: &Session, frame: &mut Frame, area: Rect, bounds: Rect) {
    let (painter, field) = (&app.painter, &mut app.host.composer.field);
    let focused = app.focus == Focus::Composer && app.layers.is_empty();
    let title = match app.focus {
        Focus::Composer if session.state.is_busy() => "Queue a follow-up",
        Focus::Composer => "Message",
        _ => "Draft",
    };
    let block = panel(vec![painter.span(title, Role::Heading)], focused, painter);
    let inner = frame_with(
        frame,
        block.title_bottom(label(layers::images(&app.host.composer.images, painter), painter)),
        area,
    );
    field.draw(
        frame,
        inner,
        painter,
        if session.scripted { layers::SCRIPT_HELP } else { layers::PROMPT_HELP },
    );
    if focused {
        field.show_caret(frame, inner);
        layers::menu(frame, field, area, bounds, painter);
    }
    app.surface.hits.push((area, Hit::Composer));
}
