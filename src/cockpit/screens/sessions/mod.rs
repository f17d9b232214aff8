//! The list of sessions, the selected conversation, and on a wide screen the facts beside it.

mod facts;
mod list;

use ratatui::layout::{Constraint, Layout, Rect};

use crate::{
    cockpit::{
        context::{Canvas, Context, Focus, Notice, Query, Screen, Spot, calls, commands, split_bottom},
        conversation::{
            self, card, changes, composer,
            transcript::{self, Facts},
        },
        overlays::{archived, prompt},
        selection::{go_to_task, may_change_host, select_host, set_filter, step_sessions},
        widgets::{Motion, Scroll},
    },
    config::keys::{Command, Scope},
    model::SessionId,
    protocol::{AgentStatus, Diff, Extent, Folder},
};

/// From this width on, there is room for the facts.
const WIDE: u16 = 130;
const FACTS: u16 = 32;

#[derive(Default)]
pub struct SessionsScreen {
    /// A glimpse of the selected session's last turn.
    latest: Query<SessionId, Diff>,
    /// While there is no session, the agents that could start one.
    agents: Query<(), Folder>,
    scroll: Scroll,
}

fn shows_list_only(cx: &Context) -> bool {
    cx.is_narrow && cx.focus == Focus::List
}

impl SessionsScreen {
    fn welcome(&self, canvas: &mut Canvas, area: Rect) {
        let inner = canvas.block(canvas.titled("Sessions", false), area);
        let [new, import, demo, profiles] =
            [Command::New, Command::ImportSessions, Command::Demo, Command::Profiles]
                .map(|command| canvas.cx.key(command));
        let is_unusable = |agent: &AgentStatus| agent.scripted || agent.missing.is_some();
        if self.agents.value().is_some_and(|folder| folder.agents.iter().all(is_unusable)) {
            let advice = format!(
                "Press {demo} for a demo, which needs no account and touches nothing of yours.\n\nPress {profiles} and pick an agent to see how to install it, or run `pilothouse doctor` in a shell."
            );
            return canvas.empty(inner, "No agent is installed", &advice);
        }
        let advice = format!(
            "Press {new} to give an agent its first task. It asks here when it needs you, and it carries on when you close the cockpit.\n\nPress {import} to import your conversations, or {demo} for a demo."
        );
        canvas.empty(inner, "No sessions yet", &advice);
    }
}

impl Screen for SessionsScreen {
    fn scope(&self, cx: &Context) -> Scope {
        match cx.focus {
            Focus::List => Scope::List,
            Focus::Transcript => Scope::Transcript,
            Focus::Card => Scope::Card,
            Focus::Composer => Scope::Text,
        }
    }

    fn target(&self, cx: &Context) -> Option<SessionId> {
        cx.selected.session
    }

    fn hints(&self, cx: &Context) -> Vec<Command> {
        let Some(session) = cx.session() else { return commands![New, Line, Quit, Unarchive, Help] };
        let has_changes = changes::exist(cx);
        match cx.focus {
            Focus::Composer => composer::hints(),
            Focus::Card => card::hints(),
            Focus::Transcript => commands![
                NextApproval, Fold, Message, Stop, Resume, Diff if has_changes, Why, Raw, Copy, Back, FoldAll, Bottom, Help,
            ],
            Focus::List => commands![
                NextApproval, New, Message, Stop, Resume, Diff if has_changes, Land,
                UndoTurn if has_changes && !session.state.is_busy(), Open, Quit, Line, Search, Filter, Mode, Model,
                PlanMode, NewTeam, InPane, TakeOver, SwitchAgent, Fork, Why, Rollover, Usage, SetBudget, Away, Unarchive,
                Help,
            ],
        }
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        let is_scrolled = cx.transcript().is_some_and(|(transcript, _)| !transcript.is_following());
        match (command, cx.focus) {
            (Command::Unarchive, _) => archived::pick(cx, Vec::new(), 0),
            (Command::NextPane, Focus::List) => cx.focus = Focus::Transcript,
            (Command::NextPane, Focus::Transcript) if cx.card().is_some() => cx.focus = Focus::Card,
            (Command::Back, Focus::List) => set_filter(cx, ""),
            (Command::NextPane | Command::Back, _) => cx.focus = Focus::List,
            // The keys that the transcript's border names work from the list too.
            (Command::Bottom, Focus::List) if is_scrolled => cx.scroll_transcript(Motion::End),
            (Command::PageUp | Command::PageDown, Focus::List) if !shows_list_only(cx) => {
                return transcript::perform(cx, command);
            }
            _ => return conversation::perform(command, cx),
        }
        true
    }

    fn step(&mut self, by: isize, cx: &mut Context) {
        step_sessions(cx, by);
    }

    fn click(&mut self, spot: Spot, cx: &mut Context) {
        match spot {
            Spot::Session(host, session) => {
                select_host(cx, host);
                (cx.selected.session, cx.focus) = (Some(session), Focus::List);
            }
            Spot::Task(host, task) => go_to_task(cx, host, task),
            _ => conversation::click(spot, cx),
        }
    }

    fn scroll(&mut self, spot: Spot, lines: isize, cx: &mut Context) {
        conversation::scroll(spot, lines, cx);
    }

    fn select(&mut self, cx: &mut Context) {
        if cx.session().is_some() {
            return;
        } else if cx.focus == Focus::Composer {
            // The keys that follow are text, and must not act on another session.
            let text = cx.composer().take().text;
            prompt::offer_copy(cx, "The session is gone", "It was removed or archived elsewhere.", &text);
        }
        if may_change_host(cx) && !cx.selected.is_host_chosen {
            step_sessions(cx, 0);
            cx.focus = Focus::List;
        }
    }

    fn fetch(&mut self, cx: &mut Context) {
        changes::fetch_selected(cx);
        match cx.selected.session {
            Some(session) if changes::exist(cx) => {
                changes::fetch(&mut self.latest, cx, session, Extent::Latest)
            }
            None if cx.host().is_loaded && cx.hosts.count(|board| board.sessions.len()) == 0 => {
                self.agents.fetch(cx, (), |cx, ()| calls::inspect(cx, None));
            }
            _ => {}
        }
    }

    fn notify(&mut self, notice: &Notice, cx: &mut Context) {
        changes::notify(&mut cx.selected.changes, notice, |session| *session);
        changes::notify(&mut self.latest, notice, |session| *session);
        if let Notice::Outdated | Notice::HostChanged = notice {
            self.agents.expire();
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let cx = canvas.cx;
        if cx.hosts.count(|board| board.sessions.len()) == 0 {
            return self.welcome(canvas, area);
        } else if shows_list_only(cx) {
            return list::sessions(canvas, &mut self.scroll, area);
        }
        let left = Constraint::Length(if cx.is_narrow { 0 } else { (area.width / 10 * 3).clamp(27, 38) });
        let right = Constraint::Length(if area.width >= WIDE { FACTS } else { 0 });
        let [left, middle, right] = Layout::horizontal([left, Constraint::Fill(1), right]).areas(area);
        let queued = cx.hosts.count(|board| board.tasks.count_queued()).min(6);
        let [top, bottom] =
            split_bottom(left, if queued == 0 { 0 } else { (queued + 2).min((area.height / 3).into()) });
        list::sessions(canvas, &mut self.scroll, top);
        list::queue(canvas, bottom);
        if let Some(session) = cx.session() {
            let rest = facts::draw(canvas, session, right);
            let latest = self.latest.of(&session.id).and_then(|latest| latest.as_ref().ok());
            facts::changes(canvas, changes::of_selected(cx), latest, rest);
            conversation::draw(
                canvas,
                middle,
                if right.is_empty() { Facts::InBorder } else { Facts::Elsewhere },
            );
        } else if cx.hosts.are_several() {
            let (name, [host, new]) =
                (&cx.host().name, [Command::Host, Command::New].map(|command| cx.key(command)));
            let inner = canvas.block(canvas.titled(name, false), middle.union(right));
            match cx.host().is_offline() {
                true => canvas.empty(
                    inner,
                    &format!("{name} is not connected"),
                    &format!("Press {host} for another host."),
                ),
                false => canvas.empty(
                    inner,
                    &format!("No session to show on {name}"),
                    &format!("Press {new} to start one there."),
                ),
            }
        }
    }
}
