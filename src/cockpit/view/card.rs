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
            Lines, Painter, command, diff, hang,
            markdown::{self, Progress},
            spread,
        },
    },
    command::report,
    config::{
        keys::{Command, Scope},
        shorten_home,
        theme::Role,
    },
    model::{Action, Approval, ApprovalId, ApprovalKind, Choice, Class, Concern, Session, Subject, text},
};

/// Two borders, the facts and the keys.
const FRAME_ROWS: u16 = 4;
/// What the agent said gives way until this much of the action shows.
const LEAST_ACTION_ROWS: usize = 3;
const SAID_ROWS: usize = 2;

pub struct Painted {
    /// The approval, the width, and the painter's revision.
    key: (ApprovalId, u16, u64),
    lines: Lines,
    said: Lines,
}

/// The rows that the card would like; none if there is no card.
pub fn height(app: &mut App, width: u16) -> u16 {
    let Some((approval, session)) =
        app.card().and_then(|card| Some((card, app.host.board.sessions.get(&card.session)?)))
    else {
        app.surface.painted_card = None;
        return 0;
    };
    let (key, before) = (
        (approval.id, width, app.painter.revision),
        app.surface.painted_card.as_ref().map(|painted| painted.key),
    );
    if before != Some(key) {
        let width = width.saturating_sub(4).max(1).into();
        let (lines, said) =
            (body(approval, session, &app.painter, width), said(approval, &app.painter, width));
        app.surface.painted_card = Some(Painted { key, lines, said });
    }
    if before.is_none_or(|before| before.0 != key.0) {
        app.surface.card = Scroll::default();
    }
    let lines =
        app.surface.painted_card.as_ref().map_or(0, |painted| painted.lines.len() + painted.said.len());
    u16::try_from(lines).unwrap_or(u16::MAX).saturating_add(FRAME_ROWS)
}

/// Call after [`height`], with the same width.
pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    let (total, said) =
        app.surface.painted_card.as_ref().map_or((0, 0), |painted| (painted.lines.len(), painted.said.len()));
    let room = usize::from(area.height.saturating_sub(FRAME_ROWS));
    let said = if room >= said + total.min(LEAST_ACTION_ROWS) { said } else { 0 };
    let window = app.surface.card.window(total, room - said);
    let (Some(approval), Some(painted)) = (app.card(), &app.surface.painted_card) else { return };
    let Some(session) = app.host.board.sessions.get(&approval.session) else { return };
    let (painter, focused, id) = (&app.painter, app.focused_card().is_some(), approval.id);

    let is_cut_off = app.host.is_remote() && app.host.is_stale();
    let who = app.host.qualify(&session.name) + if session.scripted { " (scripted)" } else { "" };
    let title = vec![
        painter.span("▲ ", Role::Attention),
        painter.span(format!("{who} {}", approval.kind.wording()), Role::Heading),
    ];
    let mut block = panel(title, focused, painter).border_style(painter.theme[Role::Attention]);
    let all = app.fleet().approvals();
    let place = all.iter().position(|(host, one)| (host.id, one.id) == (app.host.id, id)).unwrap_or(0) + 1;
    let count = all.len();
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
    let rows =
        [Constraint::Length(said as u16), Constraint::Fill(1), Constraint::Length(1), Constraint::Length(1)];
    let [quote, top, facts, keys] = Layout::vertical(rows).areas(inner);
    frame.render_widget(Paragraph::new(painted.said.clone()), quote);
    let shows_something = !window.is_empty() || total == 0;
    frame.render_widget(Paragraph::new(painted.lines[window].to_vec()), top);

    let (left, right) = match approval.class {
        None => (vec![painter.span(&approval.reason, Role::Muted)], Vec::new()),
        Some(class) => (
            vec![
                painter.span(class.to_string(), command::role(class)),
                painter.span(
                    format!(" · in {}", shorten_home(&approval.cwd, app.host.login.home())),
                    Role::Muted,
                ),
            ],
            vec![painter.span(
                report::containment(approval.sandboxed),
                if approval.sandboxed { Role::Muted } else { Role::Attention },
            )],
        ),
    };
    frame.render_widget(spread(left, right, facts.width.into()), facts);
    frame.render_widget(
        match is_cut_off {
            true => painter.span(" stale: answer once the link is back", Role::Error).into(),
            false => key_line(app, approval, keys.width.into()),
        },
        Rect { x: keys.x.saturating_sub(1), width: keys.width + 2, ..keys }.intersection(area),
    );

    app.surface.hits.push((area, Hit::Card));
    match focused && shows_something && !is_cut_off {
        true => drop(app.card_shown.get_or_insert((id, app.now))),
        false => app.card_shown = None,
    }
}

fn key_line(app: &App, approval: &Approval, width: usize) -> Line<'static> {
    if app.focused_card().is_none() {
        let leave = match app.scope() {
            Scope::Text => format!("{} ", app.key(Command::Leave)),
            Scope::Terminal => format!("{} ", app.key(Command::Prefix)),
            _ => String::new(),
        };
        return hints_of(&[(leave + &app.key(Command::NextApproval), "to answer this")], &app.painter, width);
    }
    let accept = if approval.kind == ApprovalKind::Question { Command::Answer } else { Command::Allow };
    let always = (!approval.always.is_empty()).then_some(Command::Always);
    let outside = (approval.can_run_outside() && !approval.needs.is_empty()).then_some(Command::Outside);
    let grant = approval.grants().next().map(|_| Command::Grant);
    let has_mount = approval.mounts().next().is_some();
    let is_only_mount = approval.kind == ApprovalKind::Mount;
    let commands: Vec<_> = [
        (has_mount && !is_only_mount).then_some(Command::Mount),
        has_mount.then_some(Command::MountForGood),
        outside,
        grant,
        Some(accept),
        always,
        Some(Command::Deny),
        Some(Command::DenyWithMessage),
        Some(Command::Stop),
    ]
    .into_iter()
    .flatten()
    .collect();
    let mut line = app.hints(&commands, usize::MAX);
    if line.width() > width + 2 {
        let short = |&command: &Command| {
            (app.key(command), if command == Command::DenyWithMessage { "say why" } else { command.hint() })
        };
        line = hints_of(&commands.iter().map(short).collect::<Vec<_>>(), &app.painter, width + 2);
    }
    if !app.is_armed() {
        line.spans.iter_mut().for_each(|span| span.style = app.painter.style(Role::Muted));
    }
    line
}

/// The end of it, which is what leads to the request.
fn said(approval: &Approval, painter: &Painter, width: usize) -> Lines {
    let flat = approval.said.iter().flat_map(|said| said.split_whitespace()).collect::<Vec<_>>().join(" ");
    let mut lines = painter.prose(&flat, Role::Muted, width.saturating_sub(2));
    let is_cut = lines.drain(..lines.len().saturating_sub(SAID_ROWS)).len() > 0;
    hang(lines, painter.span(if is_cut { "… " } else { "“ " }, Role::Muted), Span::raw("  "))
}

/// The reasons that mark no part of the action come first.
fn body(approval: &Approval, session: &Session, painter: &Painter, width: usize) -> Lines {
    let is_evident = |concern: &Concern| {
        concern.class == Class::Write
            && approval.kind == ApprovalKind::Edit
            && concern.reason.ends_with(&approval.summary)
    };
    let unmarked = approval.concerns.iter().filter(|concern| concern.span.is_none() && !is_evident(concern));
    let reasons =
        unmarked.flat_map(|concern| painter.prose(&concern.reason, command::role(concern.class), width));
    let needs = approval
        .needs
        .iter()
        .filter(|need| approval.concerns.iter().all(|concern| concern.reason != need.text));
    let needs = needs.flat_map(|need| painter.prose(&format!("It {}.", need.text), Role::Attention, width));
    let caution = approval.caution.iter().flat_map(|caution| painter.prose(caution, Role::Attention, width));
    reasons.chain(subject(approval, session, painter, width)).chain(needs).chain(caution).collect()
}

fn subject(approval: &Approval, session: &Session, painter: &Painter, width: usize) -> Lines {
    let heading = |text: &str| painter.verbatim(text, Role::Heading, width);
    match &approval.subject {
        Subject::Mount(_) => heading(&approval.summary),
        Subject::Plan(plan) => markdown::lines(plan, painter, width, Progress::Finished),
        Subject::Questions(questions) => questions
            .iter()
            .flat_map(|asked| {
                let option = |option: &Choice| {
                    let dash = if option.description.is_empty() { "" } else { ": " };
                    let text = [&option.label, dash, &option.description].concat();
                    painter.marked(painter.span("○ ", Role::Muted), &text, Role::Text, width)
                };
                painter
                    .prose(&asked.wording(), Role::Heading, width)
                    .into_iter()
                    .chain(asked.options.iter().flat_map(option))
            })
            .collect(),
        Subject::Action(Action::Command { command, .. } | Action::Check { command }) => {
            command::lines(command, &approval.concerns, painter, width)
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
        Subject::Action(Action::Read { .. } | Action::Web { .. } | Action::Search { .. }) => {
            heading(&approval.summary)
        }
    }
}
