//! Tells a chat thread how its turn goes, what it asks, and how it has ended.

use std::{
    collections::{HashMap, VecDeque},
    path::Path,
};

use uuid::Uuid;

use super::{Supervisor, advice};
use crate::{
    daemon::chat::words::{defuse, pieces},
    model::{
        Action, Approval, ApprovalId, CallId, Choice, EventBody, Outcome, Question, SessionId, SessionState,
        Subject, Task, TaskId, ToolStatus,
        chat::{Card, Channel, ChatThread, Letter},
        text,
    },
    store::{ChatWrite, Write},
};

const STEPS: usize = 8;
const STEP_WIDTH: usize = 80;

/// The card of one turn. A channel without cards has one too, which is never sent.
struct Live {
    thread: ChatThread,
    id: Uuid,
    steps: VecDeque<(CallId, char, String)>,
    /// The one request that the thread has been shown.
    asked: Option<ApprovalId>,
    /// What the card says of it.
    request: String,
    /// Its last letter.
    shown: Option<(String, Option<ApprovalId>)>,
}

#[derive(Default)]
pub struct Cards(HashMap<SessionId, Live>);

impl Cards {
    pub fn asked_in(&self, thread: &ChatThread) -> Vec<ApprovalId> {
        self.0.values().filter(|live| live.thread == *thread).filter_map(|live| live.asked).collect()
    }

    pub fn witness(&mut self, session: SessionId, body: &EventBody, workspace: &Path) {
        let Some(Live { steps, .. }) = self.0.get_mut(&session) else { return };
        match body {
            EventBody::ToolCall { call, action } => {
                steps.push_back((
                    call.clone(),
                    '…',
                    format!("{} {}", action.verb(), text::one_line(&action.summary(workspace), STEP_WIDTH)),
                ));
                steps.drain(..steps.len().saturating_sub(STEPS));
            }
            EventBody::ToolResult(result) => {
                for (_, sign, _) in steps.iter_mut().filter(|(call, ..)| *call == result.call) {
                    *sign = match result.status {
                        ToolStatus::Ok => '✓',
                        ToolStatus::Failed => '✗',
                        ToolStatus::Denied => '⊘',
                        ToolStatus::Cancelled => '■',
                    };
                }
            }
            _ => {}
        }
    }
}

impl Live {
    fn text(&self, name: &str, state: &str) -> String {
        let steps: String = self.steps.iter().map(|(_, sign, step)| format!("\n{sign} {step}")).collect();
        defuse(&format!("{name} {state}{steps}"))
    }
}

/// All of it, since nobody should allow what they have not seen. Each line of the agent's is set off.
fn request(approval: &Approval) -> String {
    let whole = match &approval.subject {
        Subject::Action(Action::Edit { files }) => {
            files.iter().map(|file| format!("{}\n{}\n", file.path.display(), file.diff)).collect()
        }
        Subject::Action(_) | Subject::Mount(_) => {
            format!("{} {}", approval.summary, approval.subject.arguments().unwrap_or_default())
        }
        Subject::Plan(plan) => plan.clone(),
        Subject::Questions(all) => {
            let line = |Choice { label, description }: &Choice| {
                format!("- {label}{}{description}\n", if description.is_empty() { "" } else { ": " })
            };
            let options = |asked: &Question| asked.options.iter().map(line).collect::<String>();
            all.iter().map(|asked| format!("{}\n{}", asked.wording(), options(asked))).collect()
        }
    };
    let quoted: String = whole.trim_end().split('\n').map(|line| format!("\n│ {line}")).collect();
    let why = approval
        .class
        .map(|class| format!("\n{class}: {}", text::one_line(&approval.reason, 300)))
        .unwrap_or_default();
    let notes =
        approval.needs.iter().map(|need| format!("It {}.", need.text)).chain(approval.caution.clone());
    let notes: String = notes.map(|note| format!("\n{note}")).collect();
    defuse(&format!("{}: it {}{quoted}{why}{notes}", approval.id, approval.kind.wish()))
}

pub fn can_be_allowed(approval: &Approval, channel: Channel) -> bool {
    let is_whole = channel == Channel::Http || pieces(&request(approval), channel).len() <= channel.room().1;
    approval.sandboxed && is_whole && !matches!(approval.subject, Subject::Questions(_))
}

pub fn how_to_answer(approval: &Approval, channel: Channel) -> String {
    let (id, sigil) = (approval.id, channel.sigil());
    match &approval.subject {
        Subject::Questions(all) if approval.sandboxed => {
            let each = if all.len() > 1 { " with a line for each" } else { "" };
            format!("Reply {sigil}answer {id} TEXT{each}, or {sigil}deny {id}")
        }
        _ if can_be_allowed(approval, channel) => format!("Reply {sigil}approve {id}, or {sigil}deny {id}"),
        _ if approval.sandboxed => format!(
            "It is too long to show here, so only the cockpit can allow it. {sigil}deny {id} refuses it"
        ),
        _ => format!("It has no sandbox, so only the cockpit can allow it. {sigil}deny {id} refuses it"),
    }
}

impl Supervisor {
    fn post_letter(&mut self, letter: Letter) {
        let (channels, channel) = (self.channels.clone(), letter.thread.channel);
        self.journal.write(Write::Chat(ChatWrite::Post(letter)));
        self.journal.then(move |_| channels.wake_courier(channel));
    }

    /// Whatever an agent has written in `text` is defused already.
    pub(super) fn post_to(&mut self, thread: &ChatThread, text: &str) {
        self.post_pieces(thread, text, None);
    }

    fn post_pieces(&mut self, thread: &ChatThread, text: &str, shows: Option<ApprovalId>) {
        let (pieces, most) = (pieces(text, thread.channel), thread.channel.room().1);
        for (number, piece) in (1..).zip(&pieces).take(most).filter(|_| thread.channel != Channel::Http) {
            let rest =
                if number == most && pieces.len() > most { "\n[The rest is in the cockpit.]" } else { "" };
            self.post_letter(Letter { shows, ..Letter::new(thread, format!("{piece}{rest}"), None) });
        }
    }

    /// Where a task's news goes.
    fn thread_of(&self, session: SessionId, task: Option<&Task>) -> Option<ChatThread> {
        let scheduled = || self.schedules.get(task?.schedule?)?.report.clone();
        let asked_in = task.and_then(|task| Some(task.prompt.via.as_ref()?.thread.clone()));
        asked_in
            .filter(|thread| self.sessions[session].listens_to(thread))
            .or_else(scheduled)
            .or_else(|| self.sessions[session].chat.clone())
            .filter(|_| task.is_none_or(|task| task.sequel.is_none()))
    }

    /// Comes after each step of a session.
    pub(super) fn refresh_card(&mut self, id: SessionId) {
        let (state, task) =
            (self.sessions[id].state, self.runs.origin(id).task.and_then(|task| self.queue.get(task)));
        let is_at_work = state.is_busy() && self.runs.get(id).is_some_and(|run| !run.is_attended);
        let (thread, is_quiet) = (
            is_at_work.then(|| self.thread_of(id, task)).flatten(),
            task.is_some_and(|task| task.schedule.is_some()),
        );
        if self.cards.0.get(&id).is_some_and(|live| Some(&live.thread) != thread.as_ref()) {
            self.close_card(id);
        }
        let Some(thread) = thread else { return };
        let channel = thread.channel;
        self.channels
            .set_busy(&thread, channel.shows_typing() && state == SessionState::Running && !is_quiet);
        let new = || Live {
            thread,
            id: Uuid::new_v4(),
            steps: VecDeque::new(),
            asked: None,
            request: String::new(),
            shown: None,
        };
        let mut live = self.cards.0.remove(&id).unwrap_or_else(new);
        let waiting = self.approvals.blocking(id);
        let buttons =
            waiting.filter(|approval| can_be_allowed(approval, channel)).map(|approval| approval.id);
        if let Some(approval) = waiting.filter(|approval| live.asked != Some(approval.id)).cloned() {
            self.ask_in_chat(&mut live, &approval);
        } else if waiting.is_none() {
            (live.asked, live.request) = (None, String::new());
        }
        let is_worth_it = live.asked.is_some()
            || live.shown.is_some()
            || !is_quiet && (!live.steps.is_empty() || !channel.shows_typing());
        if channel.has_cards() && is_worth_it {
            let text = live
                .text(&self.sessions[id].name, if live.asked.is_some() { "needs you" } else { "is at work" })
                + &live.request;
            if live.shown.as_ref() != Some(&(text.clone(), buttons)) {
                self.post_letter(Letter::new(
                    &live.thread,
                    text.clone(),
                    Some(Card { id: live.id, asks: buttons, is_last: false }),
                ));
                live.shown = Some((text, buttons));
            }
        }
        self.cards.0.insert(id, live);
    }

    fn ask_in_chat(&mut self, live: &mut Live, approval: &Approval) {
        let (channel, name) = (live.thread.channel, self.sessions[approval.session].name.clone());
        let (request, how) = (request(approval), how_to_answer(approval, channel));
        live.asked = Some(approval.id);
        if !channel.has_cards() {
            let whole = format!("{} needs you\n{request}", defuse(&name));
            let joined = format!("{whole}\n{how}");
            return match pieces(&joined, channel).len() {
                1 => self.post_pieces(&live.thread, &joined, live.asked),
                _ => [request, how].iter().for_each(|text| self.post_pieces(&live.thread, text, live.asked)),
            };
        }
        // A change rings no phone, so a request gets a new card.
        self.post_last(live, &name, "goes on below");
        (live.id, live.shown) = (Uuid::new_v4(), None);
        live.request = if can_be_allowed(approval, channel) {
            format!("\n\n{request}")
        } else {
            format!("\n\n{request}\n{how}")
        };
        if pieces(&(live.text(&name, "needs you") + &live.request), channel).len() > 1 {
            self.post_pieces(&live.thread, &request, live.asked);
            live.request = format!("\n\n{} is above. {how}", approval.id);
        }
    }

    fn post_last(&mut self, live: &Live, name: &str, state: &str) {
        if live.shown.is_some() {
            self.post_letter(Letter::new(
                &live.thread,
                live.text(name, state),
                Some(Card { id: live.id, asks: None, is_last: true }),
            ));
        }
    }

    pub(super) fn close_card(&mut self, id: SessionId) {
        if let Some(live) = self.cards.0.remove(&id) {
            self.channels.set_busy(&live.thread, false);
            self.post_last(&live, &self.sessions[id].name.clone(), "has ended its turn");
        }
    }

    /// Those that an earlier daemon has left, whose buttons answer nothing now.
    pub(super) fn close_old_cards(&mut self, cards: Vec<(Uuid, ChatThread)>) {
        for (id, thread) in cards {
            self.post_letter(Letter::new(
                &thread,
                "This turn was cut off.".to_owned(),
                Some(Card { id, asks: None, is_last: true }),
            ));
        }
    }

    pub(super) fn report_hold(&mut self, id: SessionId, task: Option<TaskId>, cause: &str) {
        if let Some(thread) = self.thread_of(id, task.and_then(|task| self.queue.get(task))) {
            self.post_to(&thread, &defuse(&format!("{} is held. {cause}", self.sessions[id].name)));
        }
    }

    pub(super) fn report_end(
        &mut self,
        id: SessionId,
        task: Option<&Task>,
        outcome: &Outcome,
        said: Option<&str>,
    ) {
        let Some(thread) = self.thread_of(id, task).filter(|_| task.is_none_or(|task| !task.silent)) else {
            return;
        };
        let (session, sigil) = (&self.sessions[id], thread.channel.sigil());
        let is_its_own = session.chat.as_ref() == Some(&thread);
        let text = match (outcome.problem(), said) {
            (Some(problem), _) => {
                let told = defuse(&format!("{} has not finished. {}", session.name, problem.detail));
                match session.listens_to(&thread) {
                    true => format!(
                        "{}\n{sigil}resume carries on.",
                        told.trim_end_matches(advice::RESUME).trim_end()
                    ),
                    false => told,
                }
            }
            // Whoever has stopped it knows.
            _ if *outcome != Outcome::Done => return,
            (_, Some(said)) if is_its_own => defuse(said),
            (_, Some(said)) => defuse(&format!("{}:\n{said}", session.name)),
            (_, None) if task.is_some() => defuse(&format!("{} has finished.", session.name)),
            (_, None) => return,
        };
        self.post_to(&thread, &text);
    }
}
