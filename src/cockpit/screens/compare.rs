//! The work of a team's members side by side, as for picking the winner of a race.

use std::collections::HashMap;

use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::{
    layout::{Constraint, Layout, Rect},
    text::Line,
};

use crate::{
    cockpit::{
        context::{Canvas, Context, Notice, Query, Screen, Spot, View, commands},
        conversation::{changes, status},
        widgets::{Lines, Scroll, paint::file::file_row, spread, step_clamped, step_wrapping},
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{Session, SessionId, text},
    protocol::{Diff, Extent},
};

const NARROWEST: u16 = 36;
/// Lines of a member's last words.
const WORDS: usize = 3;

#[derive(Default)]
pub struct CompareScreen {
    changes: HashMap<SessionId, Query<SessionId, Diff>>,
    scroll: Scroll,
}

/// The members of the selected session's team, each with its role.
fn members(cx: &Context) -> Vec<(&str, &Session)> {
    let team = cx.session().and_then(|session| cx.board().team_of(session));
    let all = team.into_iter().flat_map(|team| &team.members);
    all.filter_map(|member| Some((member.role.as_str(), cx.board().sessions.get(&member.session)?))).collect()
}

fn place(cx: &Context) -> usize {
    members(cx).iter().position(|(_, one)| Some(one.id) == cx.selected.session).unwrap_or(0)
}

fn go_to(cx: &mut Context, place: usize) {
    cx.selected.session = members(cx).get(place).map(|(_, one)| one.id).or(cx.selected.session);
}

/// Every member has the same lines in the same places, so that they can be read across.
fn column(cx: &Context, session: &Session, diff: Option<&Diff>, area: Rect) -> Lines {
    let painter = &cx.painter;
    let usage = &session.usage;
    let width = usize::from(area.width);
    let (sign, role, stage) = status::of_session(session);
    let check = session.work.check.map(|check| {
        let (sign, role) = status::of_check(check);
        painter.span(format!("{sign} {check}"), role)
    });
    let end = session.work.ended_at.filter(|_| !session.state.is_busy()).unwrap_or(cx.now);
    let took = jiff::SignedDuration::from_secs(end.duration_since(session.created_at).as_secs());
    let facts = [
        ("stage", vec![painter.span(format!("{sign} {stage}"), role)]),
        ("check", Vec::from_iter(check)),
        ("cost", Vec::from_iter(usage.cost_usd.map(|cost| painter.text(text::dollars(cost))))),
        ("tokens", Vec::from_iter(status::tokens(usage).map(|tokens| painter.text(tokens)))),
        ("time", vec![painter.text(text::duration(took))]),
        ("changes", changes::brief(diff, painter)),
    ];
    let fact = |(name, value): (&str, Vec<_>)| {
        let value = if value.is_empty() { vec![painter.muted("–")] } else { value };
        spread([vec![painter.muted(format!("{name:<9}"))], value].concat(), Vec::new(), width)
    };
    let mut lines = Vec::from_iter(facts.map(fact));
    lines.push(Line::default());
    let (words, _) = status::next_step(cx.board(), session);
    let mut words = painter.prose(&words, Role::Text, width.max(1));
    words.resize(WORDS, Line::default());
    lines.extend(words);
    lines.push(Line::default());
    let Some(diff) = diff else { return lines };
    let room = usize::from(area.height).saturating_sub(lines.len());
    let shown =
        if diff.count <= room { diff.count } else { room.saturating_sub(1) }.min(diff.files.items.len());
    lines.extend(diff.files.items[..shown].iter().map(|file| file_row(file, painter, width)));
    lines.extend(
        (shown < diff.count).then(|| painter.muted(format!("  and {} more", diff.count - shown)).into()),
    );
    lines
}

impl Screen for CompareScreen {
    fn scope(&self, _: &Context) -> Scope {
        Scope::Compare
    }

    fn target(&self, cx: &Context) -> Option<SessionId> {
        cx.selected.session
    }

    fn hints(&self, _: &Context) -> Vec<Command> {
        commands![NextMember, ReviewMember, Land, Message, Stop, Resume, Back, Dev, Help]
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        match command {
            Command::NextMember | Command::NextPane => {
                go_to(cx, step_wrapping(place(cx), 1, members(cx).len().max(1)))
            }
            Command::ReviewMember => cx.show(View::REVIEW),
            _ => return false,
        }
        true
    }

    /// Left and `h` move one column, and leave the screen only from the first.
    fn intercept(&mut self, event: &Event, cx: &mut Context) -> bool {
        let is_left = |key: KeyEvent| {
            matches!(key.code, KeyCode::Left | KeyCode::Char('h')) && key.modifiers.is_empty()
        };
        let moves = event.as_key_press_event().is_some_and(is_left) && place(cx) > 0;
        if moves {
            self.step(-1, cx);
        }
        moves
    }

    fn step(&mut self, by: isize, cx: &mut Context) {
        go_to(cx, step_clamped(place(cx), by, members(cx).len()));
    }

    fn click(&mut self, spot: Spot, cx: &mut Context) {
        if let Spot::Row(place) = spot {
            go_to(cx, place);
        }
    }

    fn select(&mut self, cx: &mut Context) {
        if members(cx).len() < 2 {
            cx.show(View::SESSIONS);
        }
    }

    fn fetch(&mut self, cx: &mut Context) {
        let shown = Vec::from_iter(members(cx).into_iter().map(|(_, one)| one.id));
        self.changes.retain(|id, _| shown.contains(id));
        for id in shown {
            changes::fetch(self.changes.entry(id).or_default(), cx, id, Extent::Session);
        }
    }

    fn notify(&mut self, notice: &Notice, _: &mut Context) {
        self.changes.values_mut().for_each(|preview| changes::notify(preview, notice, |session| *session));
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let (cx, painter) = (canvas.cx, canvas.painter);
        let (all, place) = (members(cx), place(cx));
        let window = self.scroll.window_with(place, all.len(), (area.width / NARROWEST).max(1).into());
        let areas = Layout::horizontal(window.clone().map(|_| Constraint::Fill(1))).split(area);
        for (index, area) in window.clone().zip(areas.iter()) {
            let (role, session) = all[index];
            let model = session.model_label().map(|model| format!(" · {model}")).unwrap_or_default();
            let title = vec![
                painter.span(role, Role::Heading),
                painter.muted(format!(" · {}{model}", session.agent_label())),
            ];
            let block = canvas.panel(title, index == place).title_bottom(canvas.counter(
                index,
                all.len(),
                window.len(),
            ));
            let inner = canvas.block(block, *area);
            canvas.lines(
                column(cx, session, self.changes.get(&session.id).and_then(Query::value), inner),
                inner,
            );
            canvas.spot(*area, Spot::Row(index));
        }
    }
}
