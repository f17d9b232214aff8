//! Tells a chat thread how its turn goes, what it asks, and how it has ended.

use std::{
    collections::{HashMap, VecDeque},
    path::Path,
};

use anyhow::Result;
use uuid::Uuid;

use super::{
    Channels,
    markdown::Styled,
    message_text::{defuse, pieces},
    request_text, uploads,
};
use crate::{
    daemon::{
        approvals::Approvals,
        context::{Area, Context, Notification, advice},
        schedules::Schedules,
    },
    model::{
        Approval, ApprovalId, CallId, EventBody, Outcome, SessionId, SessionState, Task, TaskId, ToolStatus,
        chat::{Card, Channel, ChatThread, OutboundMessage},
        text,
    },
    store::{ChatWrite, Db, Write},
};

const STEPS: usize = 8;
const STEP_WIDTH: usize = 80;

/// The card of one turn. A channel without cards has one too, which is never sent.
struct TurnCard {
    thread: ChatThread,
    id: Uuid,
    steps: VecDeque<(CallId, char, String)>,
    /// The one request that the thread has been shown.
    asked: Option<ApprovalId>,
    /// The card's text about that request.
    request: String,
    /// The text and the buttons that were last posted.
    shown: Option<(String, Option<ApprovalId>)>,
}

pub struct Cards {
    pub(super) channels: Channels,
    live: HashMap<SessionId, TurnCard>,
    left_over: Vec<(Uuid, ChatThread)>,
}

impl Area for Cards {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match notification {
            Notification::Started => self.take_old_cards(cx)?,
            Notification::Recorded(event) => {
                self.observe(event.session, &event.body, &cx.sessions.get(event.session)?.workspace)
            }
            Notification::Stepped(id) => self.refresh(cx, *id)?,
            Notification::TurnEnded { session, .. } => self.close_card(cx, *session)?,
            Notification::TaskHeld { session, task, cause } => {
                self.report_hold(cx, *session, *task, cause)?
            }
            Notification::TaskEnded { session, task, outcome, said } => {
                self.report_end(cx, *session, task.as_deref(), outcome, said.as_deref())?
            }
            Notification::RunFailed { report_to, text } => self.post_to(cx, report_to, &defuse(text)),
            _ => {}
        }
        Ok(())
    }
}

impl Cards {
    pub fn restore(db: &Db, channels: Channels) -> Result<Self> {
        Ok(Self { channels, live: HashMap::new(), left_over: db.open_cards()? })
    }

    pub fn asked_in(&self, thread: &ChatThread) -> Vec<ApprovalId> {
        self.live.values().filter(|live| live.thread == *thread).filter_map(|live| live.asked).collect()
    }

    fn observe(&mut self, session: SessionId, body: &EventBody, workspace: &Path) {
        let Some(TurnCard { steps, .. }) = self.live.get_mut(&session) else { return };
        match body {
            EventBody::ToolCall { call, action } => {
                steps.push_back((call.clone(), '…', text::one_line(&action.describe(workspace), STEP_WIDTH)));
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

    fn post_outbound(&self, cx: &mut Context, outbound: OutboundMessage) {
        let (channels, channel) = (self.channels.clone(), outbound.thread.channel);
        cx.journal.write(Write::Chat(ChatWrite::Post(outbound)));
        cx.journal.then(move |_| channels.wake_sender(channel));
    }

    /// The caller must have defused whatever an agent has written in `text`.
    pub(super) fn post_to(&self, cx: &mut Context, thread: &ChatThread, text: &str) {
        self.post_pieces(cx, thread, text, None);
    }

    fn post_pieces(&self, cx: &mut Context, thread: &ChatThread, text: &str, shows: Option<ApprovalId>) {
        let text = cx.journal.masker().masked(text.to_owned());
        self.post_styled(cx, thread, &Styled::plain(text), shows);
    }

    /// `whole` must be masked and defused already.
    fn post_styled(&self, cx: &mut Context, thread: &ChatThread, whole: &Styled, shows: Option<ApprovalId>) {
        let (pieces, most) = (pieces(&whole.text, thread.channel), thread.channel.room().1);
        for (number, piece) in (1..).zip(&pieces).take(most).filter(|_| thread.channel != Channel::Http) {
            let rest =
                if number == most && pieces.len() > most { "\n[The rest is in the cockpit.]" } else { "" };
            let start = piece.as_ptr().addr() - whole.text.as_ptr().addr();
            let styles = whole.styles_in(start..start + piece.len());
            self.post_outbound(
                cx,
                OutboundMessage {
                    shows,
                    styles,
                    ..OutboundMessage::new(thread, format!("{piece}{rest}"), None)
                },
            );
        }
    }

    /// Posts an agent's last message, and then the files that it names.
    fn post_answer(&self, cx: &mut Context, thread: &ChatThread, answer: &str, session: SessionId) {
        let (markdown, paths) = uploads::split(answer);
        let masked = |text: &str| cx.journal.masker().masked(text.to_owned());
        let styled = Some(Styled::of(&masked(&markdown))).filter(|_| thread.channel.has_styles());
        // Taking the markup out may have brought the parts of a secret together.
        match styled.filter(|styled| masked(&styled.text) == styled.text) {
            Some(styled) => self.post_styled(cx, thread, &styled, None),
            None => self.post_to(cx, thread, &defuse(&markdown)),
        }
        for path in paths.into_iter().filter(|_| thread.channel != Channel::Http) {
            let file_of = Some(session);
            self.post_outbound(
                cx,
                OutboundMessage { file_of, ..OutboundMessage::new(thread, path.to_owned(), None) },
            );
        }
    }

    /// Where a task's news goes.
    fn thread_of(cx: &Context, session: SessionId, task: Option<&Task>) -> Option<ChatThread> {
        let session = cx.sessions.get(session).ok()?;
        let scheduled = || cx.area::<Schedules>().get(task?.schedule?)?.report.clone();
        let asked_in = task.and_then(|task| Some(task.prompt.via.as_ref()?.thread.clone()));
        asked_in
            .filter(|thread| session.listens_to(thread))
            .or_else(scheduled)
            .or_else(|| session.chat.clone())
            .filter(|_| task.is_none_or(|task| task.sequel.is_none()))
    }

    /// Brings the session's card and typing indicator up to date, after each of its steps.
    pub(super) fn refresh(&mut self, cx: &mut Context, id: SessionId) -> Result<()> {
        let session = cx.sessions.get(id)?.clone();
        let (state, task) = (session.state, cx.running_task(id));
        let is_at_work = state.is_busy() && cx.runs.get(id).is_some_and(|run| !run.is_attended);
        let thread = is_at_work.then(|| Self::thread_of(cx, id, task)).flatten();
        let is_quiet = task.is_some_and(|task| task.schedule.is_some());
        if self.live.get(&id).is_some_and(|live| Some(&live.thread) != thread.as_ref()) {
            self.close_card(cx, id)?;
        }
        let Some(thread) = thread else { return Ok(()) };
        let channel = thread.channel;
        self.channels
            .set_busy(&thread, channel.shows_typing() && state == SessionState::Running && !is_quiet);
        let new = || TurnCard {
            thread,
            id: Uuid::new_v4(),
            steps: VecDeque::new(),
            asked: None,
            request: String::new(),
            shown: None,
        };
        let mut live = self.live.remove(&id).unwrap_or_else(new);
        let waiting = masked_request(cx, id);
        let buttons = waiting
            .as_ref()
            .filter(|approval| request_text::can_be_allowed(approval, channel))
            .map(|approval| approval.id);
        if let Some(approval) = waiting.as_ref().filter(|approval| live.asked != Some(approval.id)) {
            self.ask_in_chat(cx, &mut live, approval, &session.name);
        } else if waiting.is_none() {
            (live.asked, live.request) = (None, String::new());
        }
        let is_worth_it = live.asked.is_some()
            || live.shown.is_some()
            || !is_quiet && (!live.steps.is_empty() || !channel.shows_typing());
        if channel.has_cards() && is_worth_it {
            let text = live
                .text(&session.name, if live.asked.is_some() { "needs you" } else { "is at work" })
                + &live.request;
            if live.shown.as_ref() != Some(&(text.clone(), buttons)) {
                let card = Some(Card { id: live.id, asks: buttons, is_last: false });
                self.post_outbound(
                    cx,
                    OutboundMessage {
                        shows: live.asked,
                        ..OutboundMessage::new(&live.thread, text.clone(), card)
                    },
                );
                live.shown = Some((text, buttons));
            }
        }
        self.live.insert(id, live);
        Ok(())
    }

    fn ask_in_chat(&self, cx: &mut Context, live: &mut TurnCard, approval: &Approval, name: &str) {
        let channel = live.thread.channel;
        let request = request_text::request(approval);
        let how = request_text::how_to_answer(approval, channel);
        live.asked = Some(approval.id);
        if !channel.has_cards() {
            let whole = format!("{} needs you\n{request}", defuse(name));
            let joined = format!("{whole}\n{how}");
            return match pieces(&joined, channel).len() {
                1 => self.post_pieces(cx, &live.thread, &joined, live.asked),
                _ => [request, how]
                    .iter()
                    .for_each(|text| self.post_pieces(cx, &live.thread, text, live.asked)),
            };
        }
        // Editing a message notifies nobody, so a request gets a new card.
        self.post_last(cx, live, name, "goes on below");
        (live.id, live.shown) = (Uuid::new_v4(), None);
        if !live.show_request(approval, name) {
            self.post_pieces(cx, &live.thread, &request, live.asked);
        }
    }

    fn post_last(&self, cx: &mut Context, live: &TurnCard, name: &str, state: &str) {
        if live.shown.is_some() {
            self.post_outbound(
                cx,
                OutboundMessage::new(
                    &live.thread,
                    live.text(name, state),
                    Some(Card { id: live.id, asks: None, is_last: true }),
                ),
            );
        }
    }

    fn close_card(&mut self, cx: &mut Context, id: SessionId) -> Result<()> {
        if let Some(live) = self.live.remove(&id) {
            self.channels.set_busy(&live.thread, false);
            let name = cx.sessions.get(id)?.name.clone();
            self.post_last(cx, &live, &name, "has ended its turn");
        }
        Ok(())
    }

    /// Goes on with the cards of turns that have outlived an earlier daemon, and closes all others that it has left.
    fn take_old_cards(&mut self, cx: &mut Context) -> Result<()> {
        for id in cx.runs.sessions() {
            let task = cx.running_task(id);
            let session = cx.sessions.get(id)?;
            let Some(thread) = Self::thread_of(cx, id, task).filter(|_| session.state.is_busy()) else {
                continue;
            };
            let card = self
                .left_over
                .iter()
                .position(|(_, old)| *old == thread)
                .map(|at| self.left_over.remove(at).0);
            let waiting = masked_request(cx, id);
            let mut live = TurnCard {
                id: card.unwrap_or_else(Uuid::new_v4),
                steps: VecDeque::new(),
                asked: waiting.as_ref().map(|approval| approval.id),
                request: String::new(),
                // The empty text differs from any real one, so the next refresh updates the card.
                shown: card.map(|_| (String::new(), None)),
                thread,
            };
            if let Some(approval) = &waiting {
                live.show_request(approval, &session.name);
            }
            self.live.insert(id, live);
        }
        for (id, thread) in std::mem::take(&mut self.left_over) {
            self.post_outbound(
                cx,
                OutboundMessage::new(
                    &thread,
                    "This turn was cut off.".to_owned(),
                    Some(Card { id, asks: None, is_last: true }),
                ),
            );
        }
        Ok(())
    }

    fn report_hold(
        &mut self,
        cx: &mut Context,
        id: SessionId,
        task: Option<TaskId>,
        cause: &str,
    ) -> Result<()> {
        if let Some(thread) = Self::thread_of(cx, id, task.and_then(|task| cx.queue.get(task))) {
            let text = defuse(&format!("{} is held. {cause}", cx.sessions.get(id)?.name));
            self.post_to(cx, &thread, &text);
        }
        Ok(())
    }

    fn report_end(
        &mut self,
        cx: &mut Context,
        id: SessionId,
        task: Option<&Task>,
        outcome: &Outcome,
        said: Option<&str>,
    ) -> Result<()> {
        let Some(thread) = Self::thread_of(cx, id, task).filter(|_| task.is_none_or(|task| !task.silent))
        else {
            return Ok(());
        };
        let (session, sigil) = (cx.sessions.get(id)?.clone(), thread.channel.sigil());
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
            // The task was stopped or cancelled, and whoever did that needs no message.
            _ if *outcome != Outcome::Done => return Ok(()),
            (_, Some(said)) => {
                let answer = if is_its_own { said.to_owned() } else { format!("{}:\n{said}", session.name) };
                self.post_answer(cx, &thread, &answer, id);
                return Ok(());
            }
            (_, None) if task.is_some() => defuse(&format!("{} has finished.", session.name)),
            (_, None) => return Ok(()),
        };
        self.post_to(cx, &thread, &text);
        Ok(())
    }
}

impl TurnCard {
    /// Says whether the request fits on the card. Otherwise the card points to the messages above it.
    fn show_request(&mut self, approval: &Approval, name: &str) -> bool {
        let channel = self.thread.channel;
        let request = request_text::request(approval);
        let how = request_text::how_to_answer(approval, channel);
        self.request = match request_text::can_be_allowed(approval, channel) {
            true => format!("\n\n{request}"),
            false => format!("\n\n{request}\n{how}"),
        };
        let fits = pieces(&(self.text(name, "needs you") + &self.request), channel).len() <= 1;
        if !fits {
            self.request = format!("\n\n{} is above. {how}", approval.id);
        }
        fits
    }

    fn text(&self, name: &str, state: &str) -> String {
        let steps: String = self.steps.iter().map(|(_, sign, step)| format!("\n{sign} {step}")).collect();
        defuse(&format!("{name} {state}{steps}"))
    }
}

/// The request that blocks the session, with secrets masked. Unlike events, requests are stored unmasked, for
/// the cockpit's card.
fn masked_request(cx: &Context, id: SessionId) -> Option<Approval> {
    let mut approval = cx.area::<Approvals>().blocking(id)?.clone();
    approval.each_text(&|text| cx.journal.masker().mask(text));
    Some(approval)
}
