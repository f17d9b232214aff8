//! A session's transcript in its border: its commands, its title, and how the session stands below it.

use jiff::SignedDuration;
use ratatui::{
    layout::Rect,
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr;

use super::{changes, status};
use crate::{
    cockpit::{
        context::{Canvas, Context, Spot, View, call, inside},
        overlays::Reader,
        widgets::{Lines, Motion, cut, pages, spread, width_of},
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{NetworkMode, SandboxLevel, Session, SessionId, SessionState, Stage, text},
    protocol::{Listing, Reply, Request},
};

const QUEUED_SHOWN: usize = 3;
const PORTS_SHOWN: usize = 4;
const NARROW_TITLE: u16 = 48;
/// The fewest columns in which the title's name and folder are still of use.
const LEAST_NAME: usize = 10;
const LEAST_FOLDER: usize = 10;

/// Where the model, the context and the cost are shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Facts {
    InBorder,
    Elsewhere,
    /// In the border of a pane that lacks the focus.
    Unfocused,
}

/// Says whether `command` is one for a transcript.
pub fn perform(cx: &mut Context, command: Command) -> bool {
    let Some((transcript, painter)) = cx.transcript() else { return false };
    match (command, transcript.selected()) {
        (Command::Up, _) => cx.scroll_transcript(Motion::Previous),
        (Command::Down, _) => cx.scroll_transcript(Motion::Next),
        (Command::Top, _) => go_to_top(cx),
        (Command::Bottom, _) => cx.scroll_transcript(Motion::End),
        _ if let Some(by) = pages(command) => cx.scroll_transcript(Motion::HalfPages(by)),
        (Command::FoldAll, _) => transcript.cycle_all_folds(),
        (Command::Fold, _) => transcript.view(painter).toggle_fold(),
        (Command::Raw, Some(entry)) => {
            let events = entry.events.iter().filter_map(|event| serde_json::to_string_pretty(event).ok());
            let text = Vec::from_iter(events).join("\n");
            cx.open(Reader::verbatim("Events as stored", text));
        }
        (Command::Copy, Some(entry)) => {
            let text = entry.plain_text();
            cx.copy(&text);
        }
        _ => return false,
    }
    true
}

pub fn draw(canvas: &mut Canvas, id: SessionId, area: Rect, facts: Facts) {
    let cx = canvas.cx;
    let Some((session, transcript)) =
        cx.board().sessions.get(&id).zip(cx.transcripts.get(&id)).filter(|_| area.height > 2)
    else {
        return;
    };
    let is_focused = cx.scope == Scope::Transcript && !canvas.is_covered && facts != Facts::Unfocused;
    let mut block = canvas.panel(title(cx, session, area.width), is_focused);
    let inner = inside(&block, area);
    let mut transcript = transcript.borrow_mut();
    let closing =
        closing_lines(cx, session, transcript.is_loaded && transcript.is_empty(), inner.width.into());
    transcript.set_frame(inner.width.into(), inner.height.into(), closing);
    let mut view = transcript.view(canvas.painter);
    if view.hides_end() {
        let more = format!("↓ more below; {} follows", cx.key(Command::Bottom));
        block = block.title_bottom(canvas.note(Some(more), Role::Attention).right_aligned());
    } else if facts != Facts::Elsewhere {
        let fill = session.usage.context_fill().map(|percent| format!("context {percent}%"));
        let facts = [session.model_label(), fill, session.usage.cost_usd.map(text::dollars)];
        let facts = facts.into_iter().flatten().reduce(|all, fact| format!("{all} · {fact}"));
        let changed =
            changes::brief(cx.selected.changes.of(&id).and_then(|diff| diff.as_ref().ok()), canvas.painter);
        let facts = canvas.note(facts, Role::Muted);
        let changed = canvas.label(changed);
        // Where only one fits, the changes say more.
        if facts.width() + changed.width() + 3 <= usize::from(area.width) {
            block = block.title_bottom(facts.right_aligned());
        }
        block = block.title_bottom(changed);
    }
    canvas.render(block, area);
    canvas.spot(area, Spot::Entry(None));
    for (shown, area) in view.rows().into_iter().zip(inner.rows()) {
        canvas.render(shown.line, area);
        if shown.selected && is_focused {
            canvas.mark(area);
        }
        canvas.spot(area, Spot::Entry(shown.entry));
    }
}

/// The notes on the session's safety stay longest. To fit, the folder goes first, then the agent, the end of the
/// name, and the mode.
fn title(cx: &Context, session: &Session, width: u16) -> Vec<Span<'static>> {
    let painter = &cx.painter;
    let name = cx.host().qualify(&session.name);
    let note = |text: &str, role| painter.span(format!(" · {text}"), role);
    let stale = Vec::from_iter(cx.host().is_stale().then(|| note("stale", Role::Error)));
    let mut notes = vec![match session.sandbox {
        SandboxLevel::Workspace => note("sandboxed", Role::Muted),
        SandboxLevel::ReadOnly => note("read-only", Role::Muted),
        SandboxLevel::Config | SandboxLevel::Off => note("unsandboxed", Role::Attention),
    }];
    if session.sandbox.contains() && session.network != NetworkMode::Ask {
        let is_open = session.network == NetworkMode::Open;
        notes.push(note(if is_open { "open network" } else { "no network" }, Role::Muted));
    }
    notes.extend((!session.fully_gated).then(|| note("not fully gated", Role::Attention)));
    let background = session.background.len();
    notes.extend((background > 0).then(|| note(&format!("{background} in background"), Role::Accent)));
    notes.extend(session.effort.iter().map(|effort| note(&format!("{effort} effort"), Role::Muted)));
    notes.extend(session.plan_mode.then(|| note("plan mode", Role::Accent)));
    let whole = usize::from(width.saturating_sub(4));
    let room = |notes: &[Span]| whole.saturating_sub(width_of(&stale) + width_of(notes));
    let least = name.width().min(LEAST_NAME);
    let mode = note(&session.approvals.to_string(), Role::Muted);
    // A narrow pane leaves out the mode and the agent, since the sandbox matters more.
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
        Some(isolation) => note(&format!("isolated from {}", cx.path(&isolation.project)), Role::Muted),
        None => note(&cx.path(&session.cwd), Role::Muted),
    };
    if name.width() + folder.width().min(LEAST_FOLDER) <= room(&notes) {
        notes.push(folder);
    }
    cut([vec![name], stale, notes].concat(), whole)
}

/// How the session stands now, and what is queued behind its turn.
fn closing_lines(cx: &Context, session: &Session, is_empty: bool, width: usize) -> Lines {
    let painter = &cx.painter;
    let tasks = &cx.board().tasks;
    let queued = Vec::from_iter(tasks.queued_of(session.id).take(QUEUED_SHOWN));
    let (sign, role, _) = status::of_session(session);
    let worked =
        text::duration(SignedDuration::from_secs(cx.now.duration_since(session.active_at).as_secs()));
    let held = if queued.is_empty() { "" } else { " The queue is held." };
    let (resume, write) = (cx.key(Command::Resume), cx.key(Command::Message));
    let state = match session.state {
        _ if cx.host().panes.has_taken_over(session.id) => {
            Some(format!("Taken over.{held} Press {} to hand it back.", cx.key(Command::TakeOver)))
        }
        SessionState::Waiting
            if cx.view == View::PANES && cx.card().is_none_or(|card| card.session != session.id) =>
        {
            Some(format!("Needs you. Press {}.", cx.prefixed(Command::NextApproval)))
        }
        SessionState::Running if cx.host().is_stale() => Some("It was working.".to_owned()),
        SessionState::Running => Some(session.detail.clone().unwrap_or(format!("Working {worked}"))),
        SessionState::Stopped | SessionState::Failed
            if Stage::of(session) == Stage::Landed && queued.is_empty() =>
        {
            None
        }
        SessionState::Stopped if session.handover.is_some() => Some(format!(
            "Stopped.{held} Press {} to correct its summary, {resume} to resume, or {write} to write.",
            cx.key(Command::Rollover)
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
        SessionState::Idle if is_empty => Some(format!("Nothing yet. Press {write} to write.")),
        SessionState::Idle | SessionState::Waiting => None,
    };
    let is_routine = session.state == SessionState::Running && session.detail.is_none();
    let sign = painter.span(format!("{sign} "), role);
    let role = if is_routine { Role::Muted } else { Role::Text };
    let mut lines = state.map(|text| painter.marked(sign, &text, role, width)).unwrap_or_default();
    let ports = if cx.host().is_stale() { &[][..] } else { &session.ports };
    for port in ports.iter().take(PORTS_SHOWN) {
        lines.extend(painter.marked(painter.span("→ ", Role::Accent), &port.describe(), Role::Accent, width));
    }
    let more = ports.len().saturating_sub(PORTS_SHOWN);
    lines.extend(
        (more > 0).then(|| painter.muted(format!("  and {}", text::plural(more, "more port"))).into()),
    );
    for task in queued {
        let prompt = painter.muted(format!("◌ {}", text::one_line(&task.prompt.labelled(), width)));
        lines.push(spread(vec![prompt], vec![painter.muted(status::task_state(task, session))], width));
    }
    let more = tasks.count_queued_of(session.id).saturating_sub(QUEUED_SHOWN);
    lines.extend((more > 0).then(|| painter.muted(format!("  and {more} more")).into()));
    if lines.is_empty() { lines } else { [vec![Line::default()], lines].concat() }
}

fn go_to_top(cx: &mut Context) {
    cx.scroll_transcript(Motion::Top);
    let Some((transcript, _)) = cx.transcript().filter(|(transcript, _)| transcript.older.is_some()) else {
        return;
    };
    let session = transcript.session;
    let request = Request::List { listing: Listing::Events(Some(session.into())), after: 0 };
    call!(request, Reply::Events(page) => page).then(cx, move |cx, page| {
        // The operator may have gone back to the end meanwhile.
        if let Some((transcript, painter)) =
            cx.transcript().filter(|(shown, _)| shown.session == session && !shown.is_following())
        {
            transcript.load_start(page);
            transcript.view(painter).go(Motion::Top);
        }
    });
}
