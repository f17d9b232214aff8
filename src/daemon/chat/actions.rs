//! Carries out what comes from a chat, in the same commit that marks its message as handled.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context as _, Result, anyhow, bail, ensure};

use super::{
    cards::Cards,
    dispatcher::{ChatAction, Delivery, Recipient},
    message_text::defuse,
    request_text,
};
use crate::{
    command::report,
    daemon::{
        approvals,
        approvals::Approvals,
        context::{Context, Handled, Renewal, Wait},
        queue::Placement,
        runner::machine::Input,
        sessions, tasks,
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

pub(super) async fn deliver(cx: &mut Context, delivery: &mut Delivery) -> Result<Handled> {
    let Delivery { inbound, record, action } = delivery;
    let thread = &inbound.via.thread;
    let is_direct = inbound.via.thread.channel == Channel::Http;
    // While the daemon stops, the message stays in the inbox for the next one.
    cx.check_open()?;
    if let Some(session) = session_of(cx, thread).filter(|session| cx.runs.is_ending(*session)) {
        return Ok(Handled::Wait(Wait::Exit(session)));
    }
    let result = match std::mem::replace(action, Err(anyhow!("it was taken already"))) {
        Ok(action) => run_action(cx, action, inbound).await,
        Err(error) => Err(error),
    };
    if inbound.kind != InboundKind::Withdrawal {
        cx.journal.write(Write::Chat(ChatWrite::Thread(record.clone())));
        announce(cx);
    }
    if is_direct {
        return result;
    }
    cx.journal.write(handled(inbound));
    match result {
        Ok(Handled::Reply(Reply::Done(text))) => post_to(cx, thread, &text.to_string()),
        Ok(_) => {}
        Err(error) => post_to(cx, thread, &format!("Not done: {}", defuse(&format!("{error:#}")))),
    }
    Ok(Handled::done(String::new()))
}

/// The mark that a message is handled. Until it is written, the message is dispatched again.
pub(super) fn handled(Inbound { via, .. }: &Inbound) -> Write {
    Write::Chat(ChatWrite::Handled(via.thread.channel, via.message.clone()))
}

fn post_to(cx: &mut Context, thread: &ChatThread, text: &str) {
    cx.with(|cards: &mut Cards, cx| cards.post_to(cx, thread, text));
}

fn announce(cx: &mut Context) {
    let channels = cx.area::<Cards>().channels.clone();
    cx.journal.then(move |_| channels.announce());
}

fn session_of(cx: &Context, thread: &ChatThread) -> Option<SessionId> {
    cx.sessions.iter().find(|session| session.chat.as_ref() == Some(thread)).map(|session| session.id)
}

async fn run_action(cx: &mut Context, action: ChatAction, inbound: &Inbound) -> Result<Handled> {
    let thread = &inbound.via.thread;
    Ok(Handled::done(match action {
        ChatAction::Task { to, text, images } => return take_chat_task(cx, to, text, images, inbound),
        ChatAction::Say(text) => text,
        ChatAction::Afresh(text) => {
            bind(cx, None, thread);
            text
        }
        ChatAction::Withdraw => {
            withdraw_message(cx, thread.channel, &inbound.text);
            String::new()
        }
        ChatAction::Resume(session) => {
            let since = cx.journal.last_seq();
            ensure!(cx.sessions.get(session)?.listens_to(thread), CHANGED);
            let task = tasks::pick_up(cx, session).await?.context("there is nothing to carry on with")?;
            sessions::lift_hold(cx, session);
            return tasks::submitted(cx, session, Some(task), since);
        }
        ChatAction::Answer { wanted, answer, checked } => {
            answer_from_chat(cx, wanted, answer, checked, inbound)?
        }
        ChatAction::Status => thread_status(cx, thread)?,
        ChatAction::Stop => {
            let mut meant = with_work(cx, thread);
            if let Some(own) = session_of(cx, thread).filter(|own| meant.contains(own)) {
                meant = vec![own];
            }
            stop_from_chat(cx, &meant)
        }
        ChatAction::Reset => {
            let stopped = stop_from_chat(cx, &with_work(cx, thread));
            bind(cx, None, thread);
            stopped + " Your next message begins a new session, with the channel's own agent and folder."
        }
    }))
}

/// The thread's current and former sessions that have a turn or queued tasks.
fn with_work(cx: &Context, thread: &ChatThread) -> Vec<SessionId> {
    let own = cx.sessions.iter().filter(|session| session.listens_to(thread));
    own.filter(|session| cx.is_at_work(session) || cx.queue.head(session.id).is_some())
        .map(|session| session.id)
        .collect()
}

fn thread_status(cx: &Context, thread: &ChatThread) -> Result<String> {
    let asked = cx.area::<Cards>().asked_in(thread);
    let asking = cx.area::<Approvals>().iter().filter(|approval| asked.contains(&approval.id));
    let mut shown = Vec::from_iter(session_of(cx, thread));
    for id in with_work(cx, thread).into_iter().chain(asking.map(|approval| approval.session)) {
        if !shown.contains(&id) {
            shown.push(id);
        }
    }
    ensure!(!shown.is_empty(), "this thread has no session; write a task to begin one");
    Ok(Vec::from_iter(shown.iter().map(|id| chat_status(cx, *id, thread.channel))).join("\n\n"))
}

fn take_chat_task(
    cx: &mut Context,
    to: Recipient,
    text: String,
    images: Vec<(String, Image)>,
    inbound: &Inbound,
) -> Result<Handled> {
    let thread = &inbound.via.thread;
    let session = match to {
        Recipient::New(opening) => {
            let session = sessions::create(cx, &opening, &text)?;
            bind(cx, Some(session), thread);
            sessions::release(cx, session, Arc::new(Environment::current()))?;
            session
        }
        Recipient::Existing(id) => {
            let is_same = session_of(cx, thread) == Some(id) && cx.sessions.get(id)?.sandbox.contains();
            ensure!(is_same, CHANGED);
            ensure!(
                cx.queue.of(id).count() < limits::CHAT_TASKS,
                "{} tasks wait here already",
                limits::CHAT_TASKS
            );
            sessions::lift_hold(cx, id);
            id
        }
    };
    let (since, ahead) = (cx.journal.last_seq(), cx.queue.of(session).count());
    let prompt = Prompt {
        images: cx.sessions.store_images(session, images, &mut cx.journal),
        via: Some(Box::new(inbound.via.clone())),
        ..text.as_str().into()
    };
    let task = cx.queue.add(session, prompt, Placement::Back, &mut cx.journal);
    if ahead > 0 {
        let waiting = waiting_line(cx, session, thread.channel);
        post_to(cx, thread, &format!("Queued behind {}.{waiting}", text::plural(ahead, "task")));
    }
    tasks::submitted(cx, session, Some(task), since)
}

/// A thread has one session at a time, and a session one thread.
fn bind(cx: &mut Context, session: Option<SessionId>, thread: &ChatThread) {
    if let Some(old) = session_of(cx, thread) {
        cx.change_session(old, |session| session.left_by = session.chat.take());
    }
    let Some(id) = session else { return };
    let team = cx.sessions.get(id).ok().and_then(|session| session.team);
    let reached = cx.sessions.iter().filter(|other| other.id == id || team.is_some() && other.team == team);
    for member in Vec::from_iter(reached.filter(|member| !member.has_had_chat).map(|member| member.id)) {
        // A new process is needed, so that its memory tools mark their entries as coming from a chat.
        cx.runs.renew(member, Renewal::Required);
        cx.change_session(member, |session| session.has_had_chat = true);
    }
    cx.change_session(id, |session| (session.chat, session.left_by) = (Some(thread.clone()), None));
}

pub(super) fn hand(cx: &mut Context, id: SessionId, thread: Option<&ChatThread>) -> Result<Handled> {
    let session = cx.sessions.get(id)?.clone();
    let name = &session.name;
    cx.change_session(id, |session| (session.chat, session.left_by) = (None, None));
    if let Some(old) = session.chat.as_ref().filter(|old| Some(*old) != thread) {
        post_to(
            cx,
            old,
            &format!("{} was taken back. Your next message begins a new session.", defuse(name)),
        );
    }
    let sentence = match thread {
        Some(thread) => {
            bind(cx, Some(id), thread);
            post_to(
                cx,
                thread,
                &format!("This thread now has the session {}", chat_status(cx, id, thread.channel)),
            );
            format!("{name} is handed to {thread}")
        }
        None if session.chat.is_some() || session.left_by.is_some() => {
            format!("{name} is taken back from chat")
        }
        None => bail!("{name} is in no chat thread"),
    };
    cx.record(id, Actor::Operator, EventBody::info(format!("{sentence}.")));
    cx.with(|cards: &mut Cards, cx| cards.refresh(cx, id))?;
    announce(cx);
    Ok(Handled::done(sentence))
}

fn chat_status(cx: &Context, id: SessionId, channel: Channel) -> String {
    let Ok(session) = cx.sessions.get(id) else { return String::new() };
    let facts = [
        Some(format!("{} ({id}): {}", session.name, session.state)),
        Some(format!("{} in {}", session.agent_label(), session.cwd.display())),
        session.detail.clone(),
        Some(cx.queue.of(id).count())
            .filter(|count| *count > 0)
            .map(|count| text::plural(count, "open task")),
        (session.usage.tokens() > 0).then(|| report::usage(&session.usage)),
    ];
    defuse(&Vec::from_iter(facts.into_iter().flatten()).join("\n")) + &waiting_line(cx, id, channel)
}

fn waiting_line(cx: &Context, id: SessionId, channel: Channel) -> String {
    let asks = cx.area::<Approvals>().iter().find(|approval| approval.session == id);
    asks.map(|approval| {
        format!("\n{} waits: {}", approval.id, request_text::how_to_answer(approval, channel))
    })
    .unwrap_or_default()
}

/// Also cancels the queued tasks, or the next message would start them.
fn stop_from_chat(cx: &mut Context, sessions: &[SessionId]) -> String {
    let tasks = sessions.iter().flat_map(|id| cx.queue.of(*id));
    let queued = Vec::from_iter(tasks.filter(|task| task.state == TaskState::Queued).map(|task| task.id));
    queued.iter().for_each(|task| tasks::cancel_queued(cx, *task));
    let at_work = Vec::from_iter(
        sessions.iter().filter(|id| cx.sessions.get(**id).is_ok_and(|session| cx.is_at_work(session))),
    );
    at_work.iter().for_each(|id| cx.step(**id, Input::Halt(Outcome::Interrupted(None))));
    match (!at_work.is_empty(), queued.len()) {
        (false, 0) => "Nothing was running.".to_owned(),
        (true, 0) => "Stopped.".to_owned(),
        (_, count) => format!("Stopped, and cancelled {}.", text::plural(count, "queued task")),
    }
}

fn withdraw_message(cx: &mut Context, channel: Channel, message: &str) {
    let found = cx.queue.iter().find_map(|task| {
        let via =
            task.prompt.via.as_ref().filter(|via| via.thread.channel == channel && via.message == message)?;
        Some((task.id, task.session, task.state, via.thread.clone()))
    });
    let Some((task, session, state, thread)) = found else { return };
    match state {
        TaskState::Running => cx.step(session, Input::Halt(Outcome::Cancelled)),
        _ => tasks::cancel_queued(cx, task),
    }
    post_to(cx, &thread, "That message was withdrawn, so its task is cancelled.");
}

fn answer_from_chat(
    cx: &mut Context,
    wanted: Option<ApprovalId>,
    mut answer: Answer,
    mut checked: HashMap<ApprovalId, Result<()>>,
    inbound: &Inbound,
) -> Result<String> {
    let (thread, sigil) = (&inbound.via.thread, inbound.via.thread.channel.sigil());
    let shown = cx.area::<Cards>().asked_in(thread);
    let id = match (wanted, shown.as_slice()) {
        (Some(id), _) => Some(id)
            .filter(|id| shown.contains(id))
            .with_context(|| format!("{id} does not wait here; it may have been answered"))?,
        (None, []) => bail!("nothing waits here"),
        // What was asked after the message was written cannot be what it means.
        (None, [id])
            if cx.area::<Approvals>().get(*id)?.approval.at.as_second() <= inbound.sent_at.as_second() =>
        {
            *id
        }
        (None, [.., id]) => {
            bail!("say which request you mean, by its id, such as {id}. {sigil}status shows it")
        }
    };
    let approval = &cx.area::<Approvals>().get(id)?.approval;
    ensure!(
        answer != Answer::Allow || request_text::can_be_allowed(approval, thread.channel),
        "{id} cannot be approved here. {}",
        request_text::how_to_answer(approval, thread.channel)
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
    let sentence = approvals::answer_as(cx, decider, id, &answer)?;
    // Only HTTP gets a confirmation: a card shows the answer by itself, and WeChat allows only a few messages.
    Ok(if thread.channel == Channel::Http { sentence } else { String::new() })
}
