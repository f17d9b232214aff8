//! The board, the selected conversation, and on a wide screen the facts beside it.

mod board;
mod facts;
mod row;

use ratatui::layout::{Constraint, Layout, Rect};

use crate::{
    cockpit::{
        actions::marked,
        context::{
            Canvas, Context, Focus, Notice, Query, Screen, Spot, calls, commands, split_bottom, split_top,
        },
        conversation::{
            self, card, changes, composer,
            transcript::{self, Facts},
        },
        overlays::{archived, prompt},
        selection::{go_to_task, may_change_host, neighbour, select_host, set_filter, step_sessions},
        widgets::{Motion, Scroll},
    },
    config::keys::{Command, Scope},
    model::SessionId,
    protocol::{AgentStatus, Diff, Extent, Folder},
};

/// From this width on, the conversation stands beside the board.
const WIDE: u16 = 130;
/// From this one on, the whole board and the facts fit beside it at once.
const VERY_WIDE: u16 = 190;
const FACTS: u16 = 32;
/// The rows that a conversation needs below the board.
const LEAST_CONVERSATION_ROWS: usize = 10;

#[derive(Default)]
pub struct SessionsScreen {
    /// A preview of the changes in the selected session's last turn.
    latest: Query<SessionId, Diff>,
    /// While there is no session, the agents that could start one.
    agents: Query<(), Folder>,
    /// At a first start: the agents, their logins, the sandbox, and what can be imported.
    pub found: Option<String>,
    scroll: Scroll,
    /// The last frame had no room for the conversation.
    is_board_alone: bool,
}

/// Whether the selected session is open or has a row. No key acts on one that the filter hides.
fn is_in_sight(cx: &Context) -> bool {
    cx.session().is_some_and(|session| cx.focus != Focus::List || cx.board().passes_filter(session))
}

/// The areas of the board, the queue, the conversation and the facts. Whichever has the keys gets the room.
fn layout(cx: &Context, area: Rect) -> [Rect; 4] {
    let none = Rect::default();
    let rows = cx.hosts.outline.rows.len();
    let is_choosing = cx.focus == Focus::List;
    let (board, facts) = match area.width {
        VERY_WIDE.. => (area.width / 2, FACTS),
        WIDE.. if is_choosing => (area.width / 5 * 3, 0),
        WIDE.. => (38, FACTS),
        _ if !is_choosing => return [none, none, area, none],
        _ if rows == 0 || cx.is_narrow || rows + 2 + LEAST_CONVERSATION_ROWS > usize::from(area.height) => {
            return [area, none, none, none];
        }
        _ => {
            let [top, bottom] = split_top(area, rows + 2);
            return [top, none, bottom, none];
        }
    };
    let columns = [Constraint::Length(board), Constraint::Fill(1), Constraint::Length(facts)];
    let [left, middle, right] = Layout::horizontal(columns).areas(area);
    let queued = cx.hosts.count(|board| board.tasks.count_queued()).min(6);
    let [top, bottom] =
        split_bottom(left, if queued == 0 { 0 } else { (queued + 2).min((area.height / 3).into()) });
    [top, bottom, middle, right]
}

impl SessionsScreen {
    fn welcome(&self, canvas: &mut Canvas, area: Rect) {
        let inner = canvas.block(canvas.titled("Sessions", false), area);
        let found = self
            .found
            .as_ref()
            .filter(|_| !canvas.cx.host().is_remote())
            .map(|found| format!("{found}\n\n"))
            .unwrap_or_default();
        let [new, import, demo, profiles, doctor] =
            [Command::New, Command::ImportSessions, Command::Demo, Command::Profiles, Command::Doctor]
                .map(|command| canvas.cx.key(command));
        let is_unusable = |agent: &AgentStatus| agent.scripted || agent.missing.is_some();
        if self.agents.value().is_some_and(|folder| folder.agents.iter().all(is_unusable)) {
            let advice = format!(
                "Press {demo} for a demo, which needs no account and touches nothing of yours.\n\nPress {profiles} and pick an agent to see how to install it, or {doctor} to check this machine."
            );
            return canvas.empty(inner, "No agent is installed", &advice);
        }
        let advice = format!(
            "{found}Press {new} to give an agent its first task. It asks here when it needs you, and it carries on when you close the cockpit.\n\nPress {import} to import your conversations, or {demo} for a demo."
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
        cx.selected.session.filter(|_| is_in_sight(cx))
    }

    fn hints(&self, cx: &Context) -> Vec<Command> {
        let Some(session) = cx.session() else { return commands![New, Line, Quit, Unarchive, Help] };
        let has_changes = changes::exist(cx);
        match cx.focus {
            Focus::Composer => composer::hints(),
            Focus::Card => card::hints(),
            Focus::Transcript => commands![
                NextApproval, Fold, Message, Stop, Resume, Diff if has_changes, Land, Back, Why, Raw, Copy, FoldAll, Bottom, Help,
            ],
            Focus::List if !cx.hosts.outline.marked.is_empty() => {
                commands![Mark, Land, Archive, Message, Stop, Resume, Back, MarkAll, Help]
            }
            Focus::List => commands![
                NextApproval, New, Message, Stop, Resume, Compare, Diff if has_changes, Land, Open, Mark,
                UndoTurn if has_changes && !session.state.is_busy(), Quit, Filter, Dev, Line, Search, Mode, Model,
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
            (_, Focus::List) if marked::perform(cx, command) => {}
            (Command::Finished, _) => cx.hosts.outline.shows_finished ^= true,
            (Command::Back, Focus::List) => set_filter(cx, ""),
            (Command::NextPane | Command::Back, _) => cx.focus = Focus::List,
            // The keys that the transcript's border names work from the list too.
            (Command::Bottom, Focus::List) if is_scrolled && !self.is_board_alone => {
                cx.scroll_transcript(Motion::End)
            }
            (Command::PageUp | Command::PageDown, Focus::List) if !self.is_board_alone => {
                return transcript::perform(cx, command);
            }
            _ => return conversation::perform(command, cx),
        }
        true
    }

    fn step(&mut self, by: isize, cx: &mut Context) {
        cx.recent.has_chosen_session = true;
        step_sessions(cx, by);
    }

    fn click(&mut self, spot: Spot, cx: &mut Context) {
        match spot {
            Spot::Session(host, session) => {
                select_host(cx, host);
                (cx.selected.session, cx.focus) = (Some(session), Focus::List);
                cx.recent.has_chosen_session = true;
            }
            Spot::Folded => cx.hosts.outline.shows_finished = true,
            Spot::Task(host, task) => go_to_task(cx, host, task),
            _ => conversation::click(spot, cx),
        }
    }

    fn scroll(&mut self, spot: Spot, lines: isize, cx: &mut Context) {
        conversation::scroll(spot, lines, cx);
    }

    fn select(&mut self, cx: &mut Context) {
        if is_in_sight(cx) {
            return;
        } else if cx.session().is_some() {
            cx.selected.session = neighbour(cx).or(cx.selected.session);
            return;
        } else if cx.focus == Focus::Composer {
            // The keys that follow are text, and must not act on another session.
            let text = cx.composer().take().text;
            prompt::offer_copy(cx, "The session is gone", "It was removed or archived elsewhere.", &text);
        }
        if let Some(next) = neighbour(cx) {
            (cx.selected.session, cx.focus) = (Some(next), Focus::List);
        } else if may_change_host(cx) && !cx.selected.is_host_chosen {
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
        }
        let [board, queue, middle, right] = layout(cx, area);
        self.is_board_alone = middle.is_empty();
        if !board.is_empty() {
            board::draw(canvas, &mut self.scroll, board);
            board::queue(canvas, queue);
        }
        if self.is_board_alone {
            return;
        }
        let beside = Rect { width: middle.width + right.width, ..middle };
        if let Some(session) = cx.session().filter(|_| is_in_sight(cx)) {
            let rest = facts::draw(canvas, session, right);
            let latest = self.latest.of(&session.id).and_then(|latest| latest.as_ref().ok());
            facts::changes(canvas, changes::of_selected(cx), latest, rest);
            conversation::draw(
                canvas,
                middle,
                if right.is_empty() { Facts::InBorder } else { Facts::Elsewhere },
            );
        } else if cx.hosts.are_several() {
            let name = &cx.host().name;
            let [host, new] = [Command::Host, Command::New].map(|command| cx.key(command));
            let inner = canvas.block(canvas.titled(name, false), beside);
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
        } else {
            canvas.block(canvas.titled("Transcript", false), beside);
        }
    }
}
