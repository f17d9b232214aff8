//! An approval's card. It shows the whole action, and says so when some of it is out of sight.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{Hit, frame_with, hints_of, label, panel};
use crate::{
    cockpit::{
        app::App,
        layer::Scroll,
        paint::{
            Breaks, Lines, Painter, diff, hang,
            markdown::{self, Progress},
            spread, wrap,
        },
    },
    config::{
        keys::{Command, Scope},
        shorten_home,
        theme::Role,
    },
    model::{Action, Approval, ApprovalId, ApprovalKind, Choice, Session, Subject, text},
};

/// Two borders, the reason and the keys.
const FRAME_ROWS: u16 = 4;

pub struct Painted {
    /// The approval, the width, and the painter's revision.
    key: (ApprovalId, u16, u64),
    lines: Lines,
}

/// The rows that the card would like; none if there is no card.
pub fn height(app: &mut App, width: u16) -> u16 {
    let Some((approval, session)) =
        app.card().and_then(|card| Some((card, app.board.sessions.get(&card.session)?)))
    else {
        app.surface.painted_card = None;
        return 0;
    };
    let (key, before) = (
        (approval.id, width, app.painter.revision),
        app.surface.painted_card.as_ref().map(|painted| painted.key),
    );
    if before != Some(key) {
        let lines = body(approval, session, &app.painter, width.saturating_sub(4).max(1).into());
        app.surface.painted_card = Some(Painted { key, lines });
    }
    if before.is_none_or(|before| before.0 != key.0) {
        app.surface.card = Scroll::default();
    }
    let lines = app.surface.painted_card.as_ref().map_or(0, |painted| painted.lines.len());
    u16::try_from(lines).unwrap_or(u16::MAX).saturating_add(FRAME_ROWS)
}

/// Call after [`height`], with the same width.
pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    let total = app.surface.painted_card.as_ref().map_or(0, |painted| painted.lines.len());
    let window = app.surface.card.window(total, area.height.saturating_sub(FRAME_ROWS).into());
    let (Some(approval), Some(painted)) = (app.card(), &app.surface.painted_card) else { return };
    let Some(session) = app.board.sessions.get(&approval.session) else { return };
    let (painter, focused, id) = (&app.painter, app.focused_card().is_some(), approval.id);

    let who = if session.scripted { format!("{} (scripted)", session.name) } else { session.name.clone() };
    let title = vec![
        painter.span("▲ ", Role::Attention),
        painter.span(format!("{who} {}", wish(approval.kind)), Role::Heading),
    ];
    let mut block = panel(title, focused, painter).border_style(painter.theme[Role::Attention]);
    let (place, count) = (app.board.approvals.range(..=id).count(), app.board.approvals.len());
    let unseen = match (window.start, total - window.end) {
        (0, 0) => None,
        (above, 0) => Some(format!("↑ {} above", text::plural(above, "line"))),
        (_, below) => {
            Some(format!("↓ {} ({})", text::plural(below, "more line"), app.key(Command::PageDown)))
        }
    };
    block = block
        .title_bottom(label(Vec::from_iter(unseen.map(|text| painter.span(text, Role::Attention))), painter));
    block = block.title_bottom(
        label(
            Vec::from_iter((count > 1).then(|| painter.span(format!("{place} of {count}"), Role::Muted))),
            painter,
        )
        .right_aligned(),
    );
    let inner = frame_with(frame, block, area);
    let [top, reason, keys] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1), Constraint::Length(1)]).areas(inner);
    let shows_something = !window.is_empty() || total == 0;
    frame.render_widget(Paragraph::new(painted.lines[window].to_vec()), top);

    let folder = match &approval.subject {
        Subject::Action(Action::Command { cwd, .. }) => {
            format!(" in {}", shorten_home(cwd.as_ref().unwrap_or(&session.cwd), app.setting.home()))
        }
        _ => String::new(),
    };
    frame.render_widget(
        spread(
            vec![painter.span(format!("{}{folder}", approval.reason), Role::Muted)],
            Vec::new(),
            reason.width.into(),
        ),
        reason,
    );
    frame.render_widget(
        key_line(app, approval, keys.width.into()),
        Rect { x: keys.x.saturating_sub(1), width: keys.width + 2, ..keys }.intersection(area),
    );

    app.surface.hits.push((area, Hit::Card));
    match focused && shows_something {
        true => drop(app.card_shown.get_or_insert((id, app.now))),
        false => app.card_shown = None,
    }
}

fn wish(kind: ApprovalKind) -> &'static str {
    match kind {
        ApprovalKind::Command => "wants to run",
        ApprovalKind::Edit => "wants to edit",
        ApprovalKind::Read => "wants to read",
        ApprovalKind::Mcp => "wants to call",
        ApprovalKind::Web => "wants to look up",
        ApprovalKind::Tool => "wants to use",
        ApprovalKind::Question => "asks",
        ApprovalKind::Plan => "has a plan",
    }
}

fn key_line(app: &App, approval: &Approval, width: usize) -> Line<'static> {
    if app.focused_card().is_none() {
        let leave =
            if app.scope() == Scope::Text { format!("{} ", app.key(Command::Leave)) } else { String::new() };
        return hints_of(&[(leave + &app.key(Command::NextApproval), "to answer this")], &app.painter, width);
    }
    let accept = if approval.kind == ApprovalKind::Question { Command::Answer } else { Command::Allow };
    let mut line = app.hints(&[accept, Command::Deny, Command::DenyWithMessage, Command::Stop], width + 2);
    if !app.is_armed() {
        line.spans.iter_mut().for_each(|span| span.style = app.painter.style(Role::Muted));
    }
    line
}

fn body(approval: &Approval, session: &Session, painter: &Painter, width: usize) -> Lines {
    let heading = |text: &str| painter.verbatim(text, Role::Heading, width);
    match &approval.subject {
        Subject::Plan(plan) => markdown::lines(plan, painter, width, Progress::Finished),
        Subject::Questions(questions) => questions
            .iter()
            .flat_map(|asked| {
                let option = |option: &Choice| {
                    let dash = if option.description.is_empty() { "" } else { ": " };
                    let text = painter.prose(
                        &[&option.label, dash, &option.description].concat(),
                        Role::Text,
                        width.saturating_sub(2),
                    );
                    hang(text, painter.span("○ ", Role::Muted), Span::raw("  "))
                };
                painter
                    .prose(&asked.wording(), Role::Heading, width)
                    .into_iter()
                    .chain(asked.options.iter().flat_map(option))
            })
            .collect(),
        Subject::Action(Action::Command { command, .. }) => {
            // A mark at the start of each line tells a new line from one that only wraps.
            let line = |line: &str| {
                let wrapped = wrap(
                    &[Span::styled(line, painter.style(Role::Heading))],
                    width.saturating_sub(2),
                    Breaks::Words,
                );
                hang(wrapped, painter.span("$ ", Role::Muted), Span::raw("  "))
            };
            command.split_terminator('\n').flat_map(line).collect()
        }
        Subject::Action(Action::Edit { files }) => files
            .iter()
            .flat_map(|file| {
                [heading(&file.heading(&session.workspace)), diff::lines(file, painter, width, usize::MAX).0]
                    .concat()
            })
            .collect(),
        Subject::Action(
            Action::Mcp { arguments, .. }
            | Action::Tool { arguments, .. }
            | Action::Subagent { prompt: arguments, .. },
        ) => [heading(&approval.summary), painter.verbatim(arguments, Role::Text, width)].concat(),
        Subject::Action(Action::Read { .. } | Action::Web { .. }) => heading(&approval.summary),
    }
}
