//! An approval's card. It shows the whole action, and says so when some of it is out of sight.

use ratatui::{
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
};

use crate::{
    cockpit::{
        actions::approvals::{alike, is_armed},
        context::{Canvas, Context, PaintedCard, Spot, commands},
        widgets::{
            Lines, Painter, Scroll, hang,
            paint::{
                command, diff,
                markdown::{self, Progress},
            },
            spread,
        },
    },
    command::report,
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{Action, Approval, ApprovalKind, Choice, Class, Concern, Session, Subject, text},
};

/// Two borders, the facts and the keys.
const FRAME_ROWS: u16 = 4;
/// The agent's last words are left out unless this many rows of the action still show.
const LEAST_ACTION_ROWS: usize = 3;
const SAID_ROWS: usize = 2;

/// The hints of the last line, while a card has the keys. The card names its own.
pub fn hints() -> Vec<Command> {
    commands![NextApproval, Message, Back, Mode, Log, Rules, Help]
}

fn shown(cx: &Context) -> Option<(&Approval, &Session)> {
    cx.card().and_then(|card| Some((card, cx.board().sessions.get(&card.session)?)))
}

/// The rows that the card would like; none if there is no card.
pub fn height(cx: &Context, width: u16) -> u16 {
    let card = &mut *cx.selected.card.borrow_mut();
    let Some((approval, session)) = shown(cx) else {
        *card = PaintedCard::default();
        return 0;
    };
    let now = (approval.id, width, cx.painter.revision);
    let before = card.painted_for.replace(now);
    if before != Some(now) {
        let width = width.saturating_sub(4).max(1).into();
        (card.lines, card.said) =
            (body(approval, session, &cx.painter, width), said(approval, &cx.painter, width));
    }
    if before.is_none_or(|before| before.0 != now.0) {
        card.scroll = Scroll::default();
    }
    u16::try_from(card.lines.len() + card.said.len()).unwrap_or(u16::MAX).saturating_add(FRAME_ROWS)
}

/// Call after [`height`], with the same width.
pub fn draw(canvas: &mut Canvas, area: Rect) {
    let card = &mut *canvas.cx.selected.card.borrow_mut();
    let cx = canvas.cx;
    let painter = canvas.painter;
    let total = card.lines.len();
    let Some((approval, session)) = shown(cx) else { return };
    let room = usize::from(area.height.saturating_sub(FRAME_ROWS));
    let said = if room >= card.said.len() + total.min(LEAST_ACTION_ROWS) { card.said.len() } else { 0 };
    let window = card.scroll.window(total, room - said);
    let is_focused = cx.focused_card().is_some();
    let is_cut_off = cx.host().is_remote() && cx.host().is_stale();
    if is_focused && (!window.is_empty() || total == 0) && !is_cut_off {
        canvas.drawn.card = Some(approval.id);
    }
    let who = cx.host().qualify(&session.name) + if session.scripted { " (scripted)" } else { "" };
    let title = painter.span(format!("{who} {}", approval.kind.wording()), Role::Heading);
    let all = cx.hosts.approvals();
    let place = all.iter().position(|(host, one)| (host.id, one.id) == (cx.hosts.current, approval.id));
    let unseen = match (window.start, total - window.end) {
        (0, 0) => None,
        (above, 0) => Some(format!("↑ {} above", text::plural(above, "line"))),
        (_, below) => Some(format!("↓ {} ({})", text::plural(below, "more line"), cx.key(Command::PageDown))),
    };
    let block = canvas
        .panel(vec![painter.span("▲ ", Role::Attention), title], is_focused)
        .border_style(painter.theme[Role::Attention])
        .title_bottom(canvas.note(unseen, Role::Attention))
        .title_bottom(canvas.counter(place.unwrap_or(0), all.len(), 1));
    let rows =
        [Constraint::Length(said as u16), Constraint::Fill(1), Constraint::Length(1), Constraint::Length(1)];
    let [quote, top, facts, keys] = Layout::vertical(rows).areas(canvas.block(block, area));
    canvas.lines(card.said.clone(), quote);
    canvas.lines(card.lines[window].to_vec(), top);
    let containment = if approval.sandboxed { Role::Muted } else { Role::Attention };
    let others = alike(cx, approval).count().checked_sub(1).filter(|count| *count > 0);
    let [allow, deny] = [Command::AllowAlike, Command::DenyAlike].map(|command| cx.key(command));
    let others = others.map(|count| format!(" · {count} alike: {allow} allow, {deny} deny"));
    let (left, right) = match approval.class {
        None => (vec![painter.muted(&approval.reason)], Vec::new()),
        Some(class) => (
            vec![
                painter.span(class.to_string(), command::role(class)),
                painter.span(others.unwrap_or_default(), Role::Accent),
                painter.muted(format!(" · in {}", cx.path(&approval.cwd))),
            ],
            vec![painter.span(report::containment(approval.sandboxed), containment)],
        ),
    };
    canvas.render(spread(left, right, facts.width.into()), facts);
    let line = match is_cut_off {
        true => painter.span(" stale: answer once the link is back", Role::Error).into(),
        false => key_line(canvas, approval, keys.width.into()),
    };
    canvas
        .render(line, Rect { x: keys.x.saturating_sub(1), width: keys.width + 2, ..keys }.intersection(area));
    canvas.spot(area, Spot::Card);
}

fn key_line(canvas: &Canvas, approval: &Approval, width: usize) -> Line<'static> {
    let cx = canvas.cx;
    if cx.focused_card().is_none() {
        let keys = match cx.scope {
            Scope::Text => format!("{} {}", cx.key(Command::Leave), cx.key(Command::NextApproval)),
            Scope::Terminal => cx.prefixed(Command::NextApproval),
            _ => cx.key(Command::NextApproval),
        };
        return canvas.keys(&[(keys, "to answer this")], width);
    }
    let has_mount = approval.mounts().next().is_some();
    let is_question = approval.kind == ApprovalKind::Question;
    let commands = commands![
        Mount if has_mount && approval.kind != ApprovalKind::Mount, MountForGood if has_mount,
        Outside if approval.can_run_outside() && !approval.needs.is_empty(), Grant if approval.grants().next().is_some(),
        Answer if is_question, Allow if !is_question, Always if !approval.always.is_empty(), Deny, DenyWithMessage, Stop,
    ];
    let mut line = canvas.hints(&commands, usize::MAX);
    if line.width() > width + 2 {
        let short = |command| {
            (cx.key(command), if command == Command::DenyWithMessage { "say why" } else { command.hint() })
        };
        line = canvas.keys(&Vec::from_iter(commands.into_iter().map(short)), width + 2);
    }
    if !is_armed(cx) {
        line.spans.iter_mut().for_each(|span| span.style = cx.painter.style(Role::Muted));
    }
    line
}

/// The end of what the agent said, which is what leads to the request.
fn said(approval: &Approval, painter: &Painter, width: usize) -> Lines {
    let flat = approval.said.iter().flat_map(|said| said.split_whitespace()).collect::<Vec<_>>().join(" ");
    let mut lines = painter.prose(&flat, Role::Muted, width.saturating_sub(2));
    let is_cut = lines.drain(..lines.len().saturating_sub(SAID_ROWS)).len() > 0;
    hang(lines, painter.muted(if is_cut { "… " } else { "“ " }), Span::raw("  "))
}

/// The reasons that underline no part of the action come first. For a connection, they follow its destination.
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
    let reach = approval.reach().into_iter().flat_map(|reach| painter.prose(&reach, Role::Muted, width));
    let mut parts = [reasons.collect(), subject(approval, session, painter, width)];
    if approval.kind == ApprovalKind::Network {
        parts.reverse();
    }
    parts.into_iter().flatten().chain(reach).chain(needs).chain(caution).collect()
}

fn subject(approval: &Approval, session: &Session, painter: &Painter, width: usize) -> Lines {
    let heading = |text: &str| painter.verbatim(text, Role::Heading, width);
    match &approval.subject {
        Subject::Mount(_) => heading(&approval.summary),
        Subject::Connection(connection) => {
            let origins = connection.origins().flat_map(|line| painter.verbatim(&line, Role::Text, width));
            heading(&connection.destination.to_string()).into_iter().chain(origins).collect()
        }
        Subject::Plan(plan) => markdown::lines(plan, painter, width, Progress::Finished),
        Subject::Questions(questions) => questions
            .iter()
            .flat_map(|asked| {
                let option = |option: &Choice| {
                    let dash = if option.description.is_empty() { "" } else { ": " };
                    let text = [&option.label, dash, &option.description].concat();
                    painter.marked(painter.muted("○ "), &text, Role::Text, width)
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
