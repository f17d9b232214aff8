//! Draws the form for a new session.

use ratatui::{
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
};
use strum::VariantArray;

use super::{Form, Row, attach};
use crate::{
    cockpit::{
        context::{Canvas, Context, Hint, Overlay, popup_width, split_left},
        overlays::{offers, rows},
        widgets::{Field, Lines, Painter},
    },
    config::{keys::Command, theme::Role},
    model::{ApprovalMode, Zone},
    protocol::AgentStatus,
};

const LABELS: u16 = 12;

pub fn form(form: &mut Form, canvas: &mut Canvas, bounds: Rect) {
    let cx = canvas.cx;
    let painter = canvas.painter;
    let width = popup_width(bounds);
    let room = width.saturating_sub(LABELS);
    let hosts = cx.hosts.all.iter().filter(|_| cx.hosts.are_several());
    let hosts =
        choices(hosts.map(|host| (host.name.clone(), host.id == cx.hosts.current)), painter, room.into());
    let agent = |agent: &AgentStatus| {
        let scripted = if agent.scripted { " (scripted)" } else { "" };
        let note = if agent.missing.is_some() { " (not installed)" } else { scripted };
        (format!("{}{note}", agent.title), form.agent() == Some(agent))
    };
    let agents = choices(form.agents.iter().map(agent), painter, room.into());
    let mut notes = form.progress.lines(painter, width);
    notes.extend((!form.images.is_empty()).then(|| Line::from(attach::names(&form.images, painter))));
    let mut heights = [1; Row::VARIANTS.len() + 1];
    for &row in Row::VARIANTS {
        heights[row as usize] = form.has_row(row, cx).into();
    }
    heights[..3].copy_from_slice(&[
        hosts.len() as u16,
        agents.len().max(1) as u16 + 1,
        form.task.height(room, 8).max(2) + 1,
    ]);
    heights[Row::VARIANTS.len()] = notes.len() as u16;
    let title = match &form.timing {
        Some(timing) => format!("New schedule: {}", timing.describe(&Zone::here())),
        None => "New session".to_owned(),
    };
    let hints = canvas.keys(&hints(form, cx), width.saturating_sub(2).into());
    let inner = canvas.popup(bounds, &title, hints, heights.iter().sum::<u16>().into());
    let areas = Layout::vertical(heights.map(Constraint::Length)).split(inner);
    canvas.lines(notes, areas[Row::VARIANTS.len()]);
    let placeholder = attach::placeholder(form.agent().is_some_and(|agent| agent.scripted));
    let checkbox = |is_on, what: &str| vec![rows::checkbox(painter, is_on, what)];
    let mut focused = None;
    for (&row, area) in Row::VARIANTS.iter().zip(areas.iter().copied()) {
        let [left, mut right] = split_left(area, LABELS);
        right.height = right.height.saturating_sub((row == Row::Task).into());
        let mut field = |field: &mut Field, placeholder| {
            field.draw(canvas.frame, right, painter, placeholder);
            Vec::new()
        };
        let (name, lines) = match row {
            Row::Host => ("Host", hosts.clone()),
            Row::Agent => ("Profile", agents.clone()),
            Row::Task => ("Task", field(&mut form.task, placeholder)),
            Row::Folder => ("Folder", field(&mut form.folder, "here")),
            Row::Issue => {
                let about = match &form.issue {
                    Some(issue) => issue.label.as_str(),
                    None if form.listing.is_waiting() => "asking the forge…",
                    None => "start from one on the project's forge",
                };
                ("Issue", checkbox(form.issue.is_some(), about))
            }
            Row::Model => ("Model", field(&mut form.model, "the agent's default")),
            Row::Effort => ("Effort", field(&mut form.effort, "the agent's default")),
            Row::Name => ("Name", field(&mut form.name, "from the task")),
            Row::Approvals => {
                let chosen = form.approvals.map(|mode| painter.text(format!("{mode}  ")));
                let about = painter.muted(form.approvals.map_or("the default", ApprovalMode::description));
                ("Approvals", vec![Line::from_iter(chosen.into_iter().chain([about]))])
            }
            Row::PlanMode => ("Plan", checkbox(form.plan_mode, "plan first")),
            Row::Isolate => {
                let why = form
                    .occupant
                    .as_ref()
                    .map(|occupant| format!("own checkout, as {occupant}"))
                    .filter(|_| form.isolate.is_none());
                (
                    "Isolate",
                    checkbox(
                        form.is_isolated(),
                        why.as_deref().unwrap_or("in a checkout and on a branch of its own"),
                    ),
                )
            }
            Row::From => {
                ("From", field(&mut form.from, "the last commit; or a branch, a session, uncommitted"))
            }
            Row::Branch => ("Branch", field(&mut form.branch, "from the name")),
        };
        canvas.render(rows::label(painter, name, row == form.row), left);
        canvas.lines(lines, right);
        focused = focused.or((row == form.row).then_some(right));
    }
    if let Some((field, area)) = form.field().zip(focused) {
        field.show_caret(canvas.frame, area);
        offers::menu(
            canvas,
            field,
            Rect { x: area.x.saturating_sub(2), width: area.width + 2, ..area },
            bounds,
        );
    }
}

fn hints(form: &Form, cx: &Context) -> Vec<Hint> {
    let [send, newline, tab, image] =
        [Command::Send, Command::Newline, Command::Complete, Command::Attach].map(|one| cx.key(one));
    let start = if form.timing.is_some() { "add" } else { "start" };
    let choose = ("←→".to_owned(), "choose");
    let own = match form.row {
        Row::Host | Row::Agent => vec![choose, (send, "next")],
        Row::Approvals => vec![(send, start), choose],
        Row::PlanMode | Row::Isolate | Row::Issue => vec![(send, start), ("space".to_owned(), "switch")],
        Row::Task => vec![(send, start), (newline, "new line"), (tab, "next"), (image, "image")],
        Row::Folder | Row::Model | Row::Effort | Row::Name | Row::From | Row::Branch => {
            vec![(send, start), (tab, "complete or next")]
        }
    };
    [own, vec![(cx.key(Command::Leave), "cancel")]].concat()
}

/// Side by side, on as many lines as they need. Each says whether it is the chosen one.
fn choices(all: impl Iterator<Item = (String, bool)>, painter: &Painter, width: usize) -> Lines {
    let mut lines: Lines = Vec::new();
    for (name, is_chosen) in all {
        let (sign, role) = if is_chosen { ("◉", Role::Key) } else { ("○", Role::Text) };
        let span = painter.span(format!("{sign} {name}"), role);
        match lines.last_mut().filter(|line| line.width() + 3 + span.width() <= width) {
            Some(line) => line.spans.extend([Span::raw("   "), span]),
            None => lines.push(Line::from(span)),
        }
    }
    lines
}
