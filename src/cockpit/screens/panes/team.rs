//! A team's pane: who is doing what, and the messages between them.

use std::collections::HashMap;

use ratatui::{layout::Rect, text::Line};

use crate::{
    cockpit::{
        actions,
        context::{Canvas, Context, Notice, Query, Spot, split_top},
        conversation::{changes, status},
        overlays::tell,
        widgets::{Scroll, spread, step_clamped},
    },
    command::report,
    config::{keys::Command, theme::Role},
    model::{Content, Member, PaneId, SandboxLevel, SessionId, Team, TeamId, TeamMessage, text},
    protocol::{Diff, Extent, Request, TeamOp},
};

#[derive(Default)]
pub struct TeamPane {
    /// The place of the selected member.
    pub member: usize,
    /// A preview of what each visible member has changed.
    changes: HashMap<SessionId, Query<SessionId, Diff>>,
}

fn team_of(cx: &Context, pane: PaneId) -> Option<&Team> {
    let Content::Team { team } = cx.host().panes.content(pane)? else { return None };
    cx.board().teams.get(team)
}

fn focused(cx: &Context) -> Option<&Team> {
    team_of(cx, cx.host().panes.focused_id()?)
}

pub fn perform(cx: &mut Context, command: Command) {
    let Some(team) = focused(cx).map(|team| team.id.to_string()) else { return };
    match command {
        Command::StopTeam => tell(cx, Request::Team(TeamOp::Stop(team))),
        Command::ResumeTeam => tell(cx, Request::Team(TeamOp::Resume(team, cx.environment()))),
        Command::TeamMessages => tell(cx, Request::Team(TeamOp::Show(team))),
        _ if let Some(session) = cx.selected.session => actions::panes::show_session(cx, session),
        _ => {}
    }
}

impl TeamPane {
    /// Gives the session of the selected member, if a team has the focus.
    pub fn select(&mut self, cx: &Context) -> Option<SessionId> {
        let members = focused(cx).map_or(&[][..], |team| &team.members);
        self.member = step_clamped(self.member, 0, members.len());
        members.get(self.member).map(|member| member.session)
    }

    pub fn fetch(&mut self, cx: &mut Context, area: Rect) {
        let teams = cx.host().panes.visible(area).into_iter().filter_map(|(pane, _)| team_of(cx, pane));
        let members = teams
            .flat_map(|team| &team.members)
            .filter_map(|member| cx.board().sessions.get(&member.session));
        // A read-only member has no changes.
        for session in
            Vec::from_iter(members.filter(|one| one.sandbox != SandboxLevel::ReadOnly).map(|one| one.id))
        {
            changes::fetch(self.changes.entry(session).or_default(), cx, session, Extent::Session);
        }
    }

    pub fn notify(&mut self, notice: &Notice) {
        self.changes.values_mut().for_each(|preview| changes::notify(preview, notice, |session| *session));
    }

    pub fn draw(&self, canvas: &mut Canvas, id: TeamId, is_focused: bool, area: Rect) {
        let (cx, painter) = (canvas.cx, canvas.painter);
        let Some(Team { name, goal, turns, max_turns, members, messages, .. }) = cx.board().teams.get(&id)
        else {
            return;
        };
        let title =
            vec![painter.span(format!("Team {name}"), Role::Heading), painter.muted(format!(" · {goal}"))];
        let turns = canvas.note(
            Some(format!("{turns} of {max_turns} turns")),
            if turns >= max_turns { Role::Attention } else { Role::Muted },
        );
        let inner = canvas.block(canvas.panel(title, is_focused).title_bottom(turns.right_aligned()), area);
        let width = usize::from(inner.width);
        let [top, bottom] = split_top(inner, members.len());
        let column = members.iter().map(|member| Line::raw(&member.role).width()).max().unwrap_or(0);
        let window = Scroll::default().window_with(self.member, members.len(), top.height.into());
        canvas.list(
            top,
            window,
            is_focused.then_some(self.member),
            members,
            |place, Member { role, session, .. }| {
                let mut left = vec![painter.span(text::fit(role, column + 1), Role::Heading)];
                if let Some(session) = cx.board().sessions.get(session) {
                    let task = cx.board().tasks.open_of(session.id).next();
                    let (sign, role, word) = status::of_session(session);
                    left.insert(0, painter.span(format!("{sign} "), role));
                    left.extend([
                        painter.span(text::fit(word, 12), role),
                        painter.muted(format!("{} ", session.agent_label())),
                    ]);
                    left.extend(
                        task.map(|task| painter.text(text::one_line(&task.prompt.labelled(), width))),
                    );
                }
                let mut changed = changes::brief(self.changes.get(session).and_then(Query::value), painter);
                if let Some(session) = cx.board().sessions.get(session) {
                    let check = session.work.check.map(status::of_check);
                    changed.extend(check.map(|(sign, role)| painter.span(format!(" {sign}"), role)));
                    changed.extend(
                        session.usage.cost_usd.map(|cost| painter.muted(format!(" {}", text::dollars(cost)))),
                    );
                }
                (spread(left, changed, width), Spot::Row(place))
            },
        );
        let line = |message: &TeamMessage| {
            let who = painter.span(format!("{} → {} ", message.from, message.to), Role::Accent);
            let left = vec![painter.muted(text::clock(message.at) + " "), who, painter.text(&message.text)];
            let role = if message.task.is_some() { Role::Muted } else { Role::Attention };
            spread(left, vec![painter.span(report::panes::message_kind(message), role)], width)
        };
        match &messages[messages.len().saturating_sub(bottom.height.into())..] {
            [] => canvas.render(painter.muted("What they send each other shows here."), bottom),
            last => canvas.lines(last.iter().map(line).collect(), bottom),
        }
    }
}
