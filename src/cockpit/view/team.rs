//! A team: who is doing what, and the messages between them.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::Line,
    widgets::Paragraph,
};

use super::{Hit, changes, frame_with, label, list_row, panel, row, sessions};
use crate::{
    cockpit::{app::App, paint::spread},
    command::report,
    config::theme::Role,
    model::{Member, TaskState, TeamId, TeamMessage, text},
};

pub fn draw(app: &mut App, id: TeamId, is_focused: bool, frame: &mut Frame, area: Rect) {
    let (painter, board) = (&app.painter, &app.host.board);
    let Some(team) = board.teams.get(&id) else { return };
    let title = vec![
        painter.span(format!("Team {}", team.name), Role::Heading),
        painter.span(format!(" · {}", team.goal), Role::Muted),
    ];
    let turns = painter.span(
        format!("{} of {} turns", team.turns, team.max_turns),
        if team.turns >= team.max_turns { Role::Attention } else { Role::Muted },
    );
    let block = panel(title, is_focused && app.layers.is_empty(), painter)
        .title_bottom(label(vec![turns], painter).right_aligned());
    let inner = frame_with(frame, block, area);
    let [top, bottom] =
        Layout::vertical([Constraint::Length(team.members.len() as u16), Constraint::Fill(1)]).areas(inner);
    let (width, column) = (
        usize::from(inner.width),
        team.members.iter().map(|member| Line::raw(&member.role).width()).max().unwrap_or(0),
    );

    let first = (app.host.panes.member + 1).saturating_sub(top.height.into());
    for (place, Member { role, session, .. }) in team.members.iter().enumerate().skip(first) {
        let mut left = vec![painter.span(text::fit(role, column + 1), Role::Heading)];
        if let Some(session) = board.sessions.get(session) {
            let task = board.tasks.open_of(session.id).next();
            let (sign, role, word) =
                sessions::status(session, task.is_some_and(|task| task.state == TaskState::Queued), app.now);
            left.insert(0, painter.span(format!("{sign} "), role));
            left.extend([
                painter.span(text::fit(&word, 11), role),
                painter.span(format!("{} ", session.agent_label()), Role::Muted),
            ]);
            left.extend(
                task.map(|task| painter.span(text::one_line(&task.prompt.labelled(), width), Role::Text)),
            );
        }
        let diff = app.changes.of_members.get(session).and_then(|fetched| fetched.diff());
        let at = row(top, place - first);
        list_row(
            frame,
            at,
            spread(left, diff.map(|diff| changes::brief(diff, painter)).unwrap_or_default(), width),
            is_focused && place == app.host.panes.member,
            painter,
        );
        app.surface.hits.push((at, Hit::Member(place)));
    }
    let line = |message: &TeamMessage| {
        let left = vec![
            painter.span(format!("{} ", text::clock(message.at)), Role::Muted),
            painter.span(format!("{} → {} ", message.from, message.to), Role::Accent),
            painter.span(&message.text, Role::Text),
        ];
        spread(
            left,
            vec![painter.span(
                report::panes::message_kind(message),
                if message.task.is_some() { Role::Muted } else { Role::Attention },
            )],
            width,
        )
    };
    let mut lines: Vec<_> =
        team.messages[team.messages.len().saturating_sub(bottom.height.into())..].iter().map(line).collect();
    lines.extend(
        team.messages
            .is_empty()
            .then(|| painter.span("What they send each other shows here.", Role::Muted).into()),
    );
    frame.render_widget(Paragraph::new(lines), bottom);
}
