//! Carries out what comes from a chat, in the same commit that marks its message as handled.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Handled, Supervisor, cards};
use crate::{
    command::report,
    daemon::{
        chat::{
            clerk::{Delivery, Errand, Recipient},
            words::defuse,
        },
        machine::Input,
        queue::Placement,
        runs::Renewal,
    },
    model::{
        Actor, Answer, ApprovalId, Decider, Environment, EventBody, Image, Outcome, Prompt, SessionId,
        Subject, TaskState,
        chat::{Channel, ChatThread, Inbound, InboundKind},
        limits, text,
    },
    protocol::Reply,
    store::{ChatWrite, Write},
};

const CHANGED: &str = "this thread's session has just changed; send that again";

impl Supervisor {
    pub(super) async fn on_chat(&mut self, delivery: &mut Delivery) -> Result<Handled> {
        let Delivery { inbound, record, config, errand } = delivery;
        let (thread, is_direct) = (&inbound.via.thread, inbound.via.thread.channel == Channel::Http);
        // It stays in the inbox for the next daemon.
        ensure!(!self.closing, "the daemon is stopping; try again in a moment");
        if let Some(session) = self.session_of(thread).filter(|session| self.is_ending(*session)) {
            return Ok(Handled::AfterExit(session));
        }
        self.config = config.clone();
        let result = match std::mem::replace(errand, Err(anyhow!("it was taken already"))) {
            Ok(errand) => self.run_errand(errand, inbound).await,
            Err(error) => Err(error),
        };
        if inbound.kind != InboundKind::Withdrawal {
            self.journal.write(Write::Chat(ChatWrite::Thread(record.clone())));
            let channels = self.channels.clone();
            self.journal.then(move |_| channels.announce());
        }
        if is_direct {
            return result;
        }
        self.mark_handled(inbound);
        match result {
            Ok(Handled::Reply(Reply::Done(text))) => self.post_to(thread, &text),
            Ok(_) => {}
            Err(error) => self.post_to(thread, &format!("Not done: {}", defuse(&format!("{error:#}")))),
        }
        Ok(Handled::done(String::new()))
    }

    /// Until then, its clerk brings it again.
    pub(super) fn mark_handled(&mut self, Inbound { via, .. }: &Inbound) {
        self.journal.write(Write::Chat(ChatWrite::Handled(via.thread.channel, via.message.clone())));
    }

    fn session_of(&self, thread: &ChatThread) -> Option<SessionId> {
        self.sessions.iter().find(|session| session.chat.as_ref() == Some(thread)).map(|session| session.id)
    }

    async fn run_errand(&mut self, errand: Errand, inbound: &Inbound) -> Result<Handled> {
        let thread = &inbound.via.thread;
        Ok(Handled::done(match errand {
            Errand::Task { to, text, images } => return self.take_chat_task(to, text, images, inbound),
            Errand::Say(text) => text,
            Errand::Afresh(text) => {
                self.bind(None, thread);
                text
            }
            Errand::Withdraw => {
                self.withdraw_message(thread.channel, &inbound.text);
                String::new()
            }
            Errand::Resume(session) => {
                let since = self.journal.last_seq();
                ensure!(self.sessions[self.sessions.find(&session.into())?].listens_to(thread), CHANGED);
                let task = self.pick_up(session).await?.context("there is nothing to carry on with")?;
                self.lift_hold(session);
                return Ok(self.submitted(session, Some(task), since, Vec::new()));
            }
            Errand::Answer { wanted, answer, checked } => {
                self.answer_from_chat(wanted, answer, checked, inbound)?
            }
            Errand::Status => self.thread_status(thread)?,
            Errand::Stop => {
                let mut sessions = self.with_work(thread);
                if let Some(own) = self.session_of(thread).filter(|own| sessions.contains(own)) {
                    sessions = vec![own];
                }
                self.stop_from_chat(&sessions)
            }
            Errand::Reset => {
                let stopped = self.stop_from_chat(&self.with_work(thread));
                self.bind(None, thread);
                stopped + " Your next message begins a new session, with the channel's own agent and folder."
            }
        }))
    }

    /// Of the thread's session and those that it has left, the ones with a turn or a queue.
    fn with_work(&self, thread: &ChatThread) -> Vec<SessionId> {
        let own = self.sessions.iter().filter(|session| session.listens_to(thread));
        own.filter(|session| session.state.is_busy() || self.queue.head(session.id).is_some())
            .map(|session| session.id)
            .collect()
    }

    fn thread_status(&self, thread: &ChatThread) -> Result<String> {
        let asked = self.cards.asked_in(thread);
        let asking = self.approvals.iter().filter(|approval| asked.contains(&approval.id));
        let mut shown = Vec::from_iter(self.session_of(thread));
        for id in self.with_work(thread).into_iter().chain(asking.map(|approval| approval.session)) {
            shown.extend((!shown.contains(&id)).then_some(id));
        }
        ensure!(!shown.is_empty(), "this thread has no session; write a task to begin one");
        Ok(Vec::from_iter(shown.iter().map(|id| self.chat_status(*id, thread.channel))).join("\n\n"))
    }

    fn take_chat_task(
        &mut self,
        to: Recipient,
        text: String,
        images: Vec<(String, Image)>,
        inbound: &Inbound,
    ) -> Result<Handled> {
        let thread = &inbound.via.thread;
        let session = match to {
            Recipient::New(opening) => {
                let session = self.create_session(&opening, &text)?;
                self.bind(Some(session), thread);
                self.release(session, Arc::new(Environment::current()));
                session
            }
            Recipient::Existing(id) => {
                let is_same = self.session_of(thread) == Some(id) && self.sessions[id].sandbox.contains();
                ensure!(is_same, CHANGED);
                ensure!(
                    self.queue.of(id).count() < limits::CHAT_TASKS,
                    "{} tasks wait here already",
                    limits::CHAT_TASKS
                );
                self.lift_hold(id);
                id
            }
        };
        let (since, ahead) = (self.journal.last_seq(), self.queue.of(session).count());
        let prompt = Prompt {
            images: self.store_images(session, images),
            via: Some(Box::new(inbound.via.clone())),
            ..text.as_str().into()
        };
        let task = self.queue.add(session, prompt, Placement::Back, &mut self.journal);
        if ahead > 0 {
            let waiting = self.waiting_line(session, thread.channel);
            self.post_to(thread, &format!("Queued behind {}.{waiting}", text::plural(ahead, "task")));
        }
        Ok(self.submitted(session, Some(task), since, Vec::new()))
    }

    /// A thread has one session at a time, and a session one thread.
    fn bind(&mut self, session: Option<SessionId>, thread: &ChatThread) {
        if let Some(old) = self.session_of(thread) {
            self.sessions.change(old, &mut self.journal, |session| session.left_by = session.chat.take());
        }
        let Some(id) = session else { return };
        let team = self.sessions[id].team;
        let reached =
            self.sessions.iter().filter(|other| other.id == id || team.is_some() && other.team == team);
        for member in Vec::from_iter(reached.filter(|member| !member.has_had_chat).map(|member| member.id)) {
            // Its memory tools have to learn of it.
            self.runs.renew(member, Renewal::Required);
            self.sessions.change(member, &mut self.journal, |session| session.has_had_chat = true);
        }
        self.sessions.change(id, &mut self.journal, |session| {
            (session.chat, session.left_by) = (Some(thread.clone()), None)
        });
    }

    pub(super) fn hand(&mut self, id: SessionId, thread: Option<&ChatThread>) -> Result<Handled> {
        let session = self.sessions[self.sessions.find(&id.into())?].clone();
        let name = &session.name;
        self.sessions.change(id, &mut self.journal, |session| (session.chat, session.left_by) = (None, None));
        if let Some(old) = session.chat.as_ref().filter(|old| Some(*old) != thread) {
            self.post_to(
                old,
                &format!("{} was taken back. Your next message begins a new session.", defuse(name)),
            );
        }
        let sentence = match thread {
            Some(thread) => {
                self.bind(Some(id), thread);
                self.post_to(
                    thread,
                    &format!("This thread now has the session {}", self.chat_status(id, thread.channel)),
                );
                format!("{name} is handed to {thread}")
            }
            None if session.chat.is_some() || session.left_by.is_some() => {
                format!("{name} is taken back from chat")
            }
            None => bail!("{name} is in no chat thread"),
        };
        self.record_event(id, Actor::Operator, None, EventBody::info(format!("{sentence}.")));
        self.refresh_card(id);
        let channels = self.channels.clone();
        self.journal.then(move |_| channels.announce());
        Ok(Handled::done(sentence))
    }

    fn chat_status(&self, id: SessionId, channel: Channel) -> String {
        let session = &self.sessions[id];
        let facts = [
            Some(format!("{} ({id}): {}", session.name, session.state)),
            Some(format!("{} in {}", session.agent_label(), session.cwd.display())),
            session.detail.clone(),
            Some(self.queue.of(id).count())
                .filter(|count| *count > 0)
                .map(|count| text::plural(count, "open task")),
            (session.usage.tokens() > 0).then(|| report::usage(&session.usage)),
        ];
        defuse(&Vec::from_iter(facts.into_iter().flatten()).join("\n")) + &self.waiting_line(id, channel)
    }

    fn waiting_line(&self, id: SessionId, channel: Channel) -> String {
        let asks = self.approvals.iter().find(|approval| approval.session == id);
        asks.map(|approval| format!("\n{} waits: {}", approval.id, cards::how_to_answer(approval, channel)))
            .unwrap_or_default()
    }

    /// With all that is queued, or the next message would set that off.
    fn stop_from_chat(&mut self, sessions: &[SessionId]) -> String {
        let tasks = sessions.iter().flat_map(|id| self.queue.of(*id));
        let queued = Vec::from_iter(tasks.filter(|task| task.state == TaskState::Queued).map(|task| task.id));
        queued.iter().for_each(|task| self.cancel_queued(*task));
        let at_work = Vec::from_iter(sessions.iter().filter(|id| self.sessions[**id].state.is_busy()));
        at_work.iter().for_each(|id| self.step(**id, Input::Halt(Outcome::Interrupted(None))));
        match (!at_work.is_empty(), queued.len()) {
            (false, 0) => "Nothing was running.".to_owned(),
            (true, 0) => "Stopped.".to_owned(),
            (_, count) => format!("Stopped, and cancelled {}.", text::plural(count, "queued task")),
        }
    }

    fn withdraw_message(&mut self, channel: Channel, message: &str) {
        let found = self.queue.iter().find_map(|task| {
            let via = task
                .prompt
                .via
                .as_ref()
                .filter(|via| via.thread.channel == channel && via.message == message)?;
            Some((task.id, task.session, task.state, via.thread.clone()))
        });
        let Some((task, session, state, thread)) = found else { return };
        match state {
            TaskState::Running => self.step(session, Input::Halt(Outcome::Cancelled)),
            _ => self.cancel_queued(task),
        }
        self.post_to(&thread, "That message was withdrawn, so its task is cancelled.");
    }

    fn answer_from_chat(
        &mut self,
        wanted: Option<ApprovalId>,
        mut answer: Answer,
        mut checked: HashMap<ApprovalId, Result<()>>,
        inbound: &Inbound,
    ) -> Result<String> {
        let (thread, sigil) = (&inbound.via.thread, inbound.via.thread.channel.sigil());
        let shown = self.cards.asked_in(thread);
        let id = match (wanted, shown.as_slice()) {
            (Some(id), _) => Some(id)
                .filter(|id| shown.contains(id))
                .with_context(|| format!("{id} does not wait here; it may have been answered"))?,
            (None, []) => bail!("nothing waits here"),
            // What was asked after the message was written cannot be what it means.
            (None, [id])
                if self.approvals.get(*id)?.approval.at.as_second() <= inbound.sent_at.as_second() =>
            {
                *id
            }
            (None, [.., id]) => {
                bail!("say which request you mean, by its id, such as {id}. {sigil}status shows it")
            }
        };
        let approval = &self.approvals.get(id)?.approval;
        ensure!(
            answer != Answer::Allow || cards::can_be_allowed(approval, thread.channel),
            "{id} cannot be approved here. {}",
            cards::how_to_answer(approval, thread.channel)
        );
        checked
            .remove(&id)
            .with_context(|| format!("{id} has only just been asked; send that again"))?
            .with_context(|| format!("{id} can only be denied here, without a reason"))?;
        if let (Answer::Replies(replies), Subject::Questions(questions)) = (&mut answer, &approval.subject)
            && questions.len() > 1
        {
            *replies = replies.concat().lines().map(str::to_owned).collect();
        }
        let decider = Decider::Chat { channel: thread.channel, sender: inbound.via.sender.clone() };
        let sentence = self.answer_as(decider, id, &answer)?;
        // A card shows it by itself, and WeChat allows only a few messages.
        Ok(if thread.channel == Channel::Http { sentence } else { String::new() })
    }
}
