//! Draws the form for a new session.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
    widgets::Paragraph,
};
use strum::VariantArray;

use super::{hints_of, layers};
use crate::{
    cockpit::{
        app::App,
        layer::form::{Form, Row},
        paint::{Lines, Painter},
    },
    config::{keys::Command, theme::Role},
    model::{ApprovalMode, Zone},
    protocol::AgentStatus,
};

const LABELS: u16 = 12;

pub fn draw(app: &App, form: &mut Form, frame: &mut Frame, bounds: Rect) {
    let (painter, width) = (&app.painter, layers::inner_width(bounds));
    let room = width.saturating_sub(LABELS);
    let (hosts, agents) = (hosts(form, painter, room.into()), agents(form, painter, room.into()));
    let mut notes = layers::refusal(&form.progress, painter, width);
    notes.extend((!form.images.is_empty()).then(|| Line::from(layers::images(&form.images, painter))));
    notes.extend(form.offer.iter().flat_map(|offer| painter.prose(offer, Role::Attention, width.into())));
    let heights = [
        hosts.len() as u16,
        agents.len().max(1) as u16 + 1,
        form.task.height(room, 8).max(2) + 1,
        1,
        1,
        1,
        1,
        1,
        1,
        1,
        notes.len() as u16,
    ];

    let key = |command| app.key(command);
    let (title, start) = match &form.timing {
        Some(timing) => (format!("New schedule: {}", timing.describe(&Zone::here())), "add"),
        None => ("New session".to_owned(), "start"),
    };
    let hints = match form.row {
        Row::Host | Row::Agent => vec![("←→".to_owned(), "choose"), (key(Command::Send), "next")],
        Row::Approvals => vec![(key(Command::Send), start), ("←→".to_owned(), "choose")],
        Row::PlanMode | Row::Isolate => vec![(key(Command::Send), start), ("space".to_owned(), "switch")],
        Row::Task => vec![
            (key(Command::Send), start),
            (key(Command::Newline), "new line"),
            (key(Command::Complete), "next"),
            (key(Command::Attach), "image"),
        ],
        Row::Folder | Row::Model | Row::Effort | Row::Name => {
            vec![(key(Command::Send), start), (key(Command::Complete), "complete or next")]
        }
    };
    let hints = hints_of(
        &[hints, vec![(key(Command::Leave), "cancel")]].concat(),
        painter,
        width.saturating_sub(2).into(),
    );
    let inner = layers::popup(frame, bounds, &title, hints, heights.iter().sum::<u16>().into(), painter);
    let areas: [Rect; 11] = Layout::vertical(heights.map(Constraint::Length)).areas(inner);
    frame.render_widget(Paragraph::new(notes), areas[10]);

    let scripted = form.agent().is_some_and(|agent| agent.scripted);
    let mut focused = None;
    for (&row, area) in Row::VARIANTS.iter().zip(areas) {
        let [left, right] = Layout::horizontal([Constraint::Length(LABELS), Constraint::Fill(1)]).areas(area);
        let (name, field) = match row {
            Row::Host => ("Host", None),
            Row::Agent => ("Profile", None),
            Row::Task => (
                "Task",
                Some((&mut form.task, if scripted { layers::SCRIPT_HELP } else { layers::PROMPT_HELP })),
            ),
            Row::Folder => ("Folder", Some((&mut form.folder, "here"))),
            Row::Model => ("Model", Some((&mut form.model, "the agent's default"))),
            Row::Effort => ("Effort", Some((&mut form.effort, "the agent's default"))),
            Row::Name => ("Name", Some((&mut form.name, "from the task"))),
            Row::Approvals => ("Approvals", None),
            Row::PlanMode => ("Plan", None),
            Row::Isolate => ("Isolate", None),
        };
        let (mark, role) = if row == form.row { ("›", Role::Key) } else { (" ", Role::Muted) };
        frame.render_widget(painter.span(format!("{mark} {name}"), role), left);
        match field {
            Some((field, help)) => {
                let right = Rect { height: right.height.saturating_sub((row == Row::Task).into()), ..right };
                field.draw(frame, right, painter, help);
                focused = focused.or((row == form.row).then_some(right));
            }
            None if row == Row::Host => frame.render_widget(Paragraph::new(hosts.clone()), right),
            None if row == Row::Agent => frame.render_widget(Paragraph::new(agents.clone()), right),
            None if row == Row::Approvals => {
                let chosen = form.approvals.map(|mode| painter.span(format!("{mode}  "), Role::Text));
                let about = painter
                    .span(form.approvals.map_or("the default", ApprovalMode::description), Role::Muted);
                frame.render_widget(Line::from_iter(chosen.into_iter().chain([about])), right);
            }
            None => {
                let (is_on, what) = match row {
                    Row::Isolate => (form.isolate == Some(true), "in a checkout and on a branch of its own"),
                    _ => (form.plan_mode, "plan first"),
                };
                frame.render_widget(
                    painter.span(format!("[{}] {what}", if is_on { 'x' } else { ' ' }), Role::Text),
                    right,
                );
            }
        }
    }
    if let Some((field, area)) = form.field().zip(focused) {
        field.show_caret(frame, area);
        layers::menu(
            frame,
            field,
            Rect { x: area.x.saturating_sub(2), width: area.width + 2, ..area },
            bounds,
            painter,
        );
    }
}

fn hosts(form: &Form, painter: &Painter, width: usize) -> Lines {
    let several = form.hosts.iter().filter(|_| form.hosts.len() > 1);
    choices(several.map(|(id, name)| (name.clone(), *id == form.host())), painter, width)
}

fn agents(form: &Form, painter: &Painter, width: usize) -> Lines {
    let choice = |agent: &AgentStatus| {
        let note = if agent.missing.is_some() {
            " (not installed)"
        } else if agent.scripted {
            " (scripted)"
        } else {
            ""
        };
        (format!("{}{note}", agent.title), form.agent() == Some(agent))
    };
    choices(form.agents.iter().map(choice), painter, width)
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
