//! Creates sessions, and carries out what the operator does to them.

pub mod mounts;
mod requests;
mod temporary_files;

use std::{path::Path, sync::Arc};

use anyhow::{Context as _, Result, ensure};

use super::{
    context::{Context, Handled, Notification, Renewal, Run},
    runner::machine::Input,
    settings::opening::ResolvedSession,
};
use crate::{
    config::AgentSpec,
    model::{Actor, Comment, Environment, EventBody, Preference, Sentence, SessionId, SessionState, text},
    profile::Profile,
    store::Write,
};

pub use self::requests::{admit, admit_trust, handle};

pub fn create(cx: &mut Context, opening: &ResolvedSession, prompt: &str) -> Result<SessionId> {
    let id = cx.sessions.create(opening, prompt, &mut cx.journal)?;
    if let Some(notice) = &opening.notice {
        cx.record(id, Actor::Pilothouse, EventBody::warning(notice));
    }
    introduce(cx, id, &opening.entry.agent);
    cx.notify(Notification::SessionCreated(id, opening.request.allowance));
    if let Some(trusted) = opening.request.trust {
        trust(cx, opening.project(), trusted);
    }
    let setup = opening.request.setup.clone().map(|answer| Preference::Setup(Some(answer)));
    for preference in setup.into_iter().chain(opening.request.remember.clone().map(Preference::Form)) {
        cx.journal.write(Write::Preference(opening.project().to_owned(), preference));
    }
    Ok(id)
}

/// Says what a session's new agent cannot guarantee.
pub fn introduce(cx: &mut Context, session: SessionId, agent: &AgentSpec) {
    let cautions = agent.cautions();
    if !cautions.is_empty() {
        let text = format!("{}: {}", agent.title, cautions.join(" "));
        let body = if agent.is_gated() { EventBody::info(text) } else { EventBody::warning(text) };
        cx.record(session, Actor::Pilothouse, body);
    }
}

/// Lets a held queue go on, with the variables of the shell that asked.
pub fn release(cx: &mut Context, id: SessionId, shell: Arc<Environment>) -> Result<()> {
    let session = cx.sessions.get(id)?;
    if let Some(entry) = cx.profile(&session.profile) {
        let profile = Profile { spec: entry.spec(session.sandbox), shell };
        let before = cx.sessions.set_shell(id, &profile, &mut cx.journal);
        if let Some(Run { referred, .. }) = cx.runs.get(id)
            && before
                .is_none_or(|before| before.taken_from_shell(referred) != profile.taken_from_shell(referred))
        {
            cx.runs.renew(id, Renewal::Wanted);
        }
    }
    lift_hold(cx, id);
    Ok(())
}

pub fn lift_hold(cx: &mut Context, id: SessionId) {
    cx.change_session(id, |session| {
        session.archived = false;
        if session.state.holds_queue() {
            session.state = SessionState::Idle;
            session.set_problem(None);
        }
    });
}

/// Archives a session. The caller must know that it is at rest.
pub fn archive(cx: &mut Context, id: SessionId) {
    cx.step(id, Input::Retire);
    cx.notify(Notification::SessionArchived(id));
    cx.change_session(id, |session| session.archived = true);
}

/// Archives a session, and refuses one that is at work or has tasks.
pub fn archive_if_at_rest(cx: &mut Context, id: SessionId) -> Result<Handled> {
    let session = cx.sessions.get(id)?.clone();
    let name = &session.name;
    ensure!(!cx.is_at_work(&session), "{name} is at work; stop it first");
    cx.queue.check_empty(id).with_context(|| format!("cannot archive {name}"))?;
    archive(cx, id);
    Ok(Handled::done(Sentence::hint(
        format!("Archived {name}"),
        format!("session archive {id} --undo"),
        "brings it back",
    )))
}

/// An empty text takes the comment on that line away.
pub fn comment(cx: &mut Context, id: SessionId, mut comment: Comment) -> Result<Handled> {
    comment.code = cx.journal.masker().masked(comment.code);
    let comments = cx.sessions.get(id)?.comments.with(comment)?;
    let sentence = format!("It has {} to send", text::plural(comments.all().len(), "comment"));
    cx.change_session(id, |session| session.comments = comments);
    Ok(Handled::done(sentence))
}

/// Adds a note that the agent gets with its next prompt.
pub fn tell_later(cx: &mut Context, id: SessionId, text: String) {
    cx.change_session(id, |session| session.untold.extend((!session.untold.contains(&text)).then_some(text)));
}

/// A fresh conversation begins from this text.
pub fn hand_over(cx: &mut Context, id: SessionId, text: String, by: Actor) -> Result<()> {
    cx.change_session(id, |session| session.handover = Some(text.clone()));
    let from = cx.sessions.get(id)?.profile.clone();
    let to =
        if by == Actor::Operator { "a fresh conversation, as corrected" } else { "a fresh conversation" };
    cx.record(id, by, EventBody::Handover { from, to: to.to_owned(), text });
    Ok(())
}

pub fn trust(cx: &mut Context, project: &Path, trusted: bool) {
    cx.journal.write(Write::Trust { workspace: project.to_owned(), trusted });
    for id in cx.sessions.ids_where(|session| session.project() == project) {
        cx.runs.renew(id, if trusted { Renewal::Wanted } else { Renewal::Required });
    }
}

/// The agents of a profile are started afresh for their next tasks.
pub fn renew_profile(cx: &mut Context, name: &str, urgency: Renewal) {
    for id in cx.sessions.ids_where(|session| session.profile == name) {
        cx.runs.renew(id, urgency);
    }
}
