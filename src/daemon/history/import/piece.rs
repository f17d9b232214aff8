//! A piece of an imported conversation, and how the loop takes it in.

use jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;

use super::{VERSION, fingerprint};
use crate::{
    daemon::{context::Context, settings::opening::ResolvedSession},
    model::{EventBody, SessionId, SessionState, Usage},
    protocol::{Topic, Update},
    store::{KnownThread, Spent, Write},
};

pub struct Piece {
    pub thread: String,
    pub target: Target,
    pub events: Vec<(Timestamp, EventBody)>,
    pub model: Option<String>,
    pub is_archived: bool,
    /// How much of the file is in the store with it.
    pub bytes: u64,
    /// The replies whose tokens it counts.
    pub replies: Vec<i64>,
    /// To be held until it is committed.
    pub permit: OwnedSemaphorePermit,
}

/// The session that a piece belongs to.
pub enum Target {
    /// A new session, with the words from which its name is made.
    New(Box<ResolvedSession>, String),
    /// The session of the previous piece.
    Same,
    Known(SessionId),
    /// A session from an older importer, whose events are replaced.
    Outdated(SessionId),
    /// The session of this parent conversation, to which a sub-agent's tokens are added.
    Parent(String),
}

/// `last` is the session of the piece before. Gives that of this one.
pub(super) fn take(cx: &mut Context, piece: Piece, last: Option<SessionId>) -> Option<SessionId> {
    let Piece { thread, target, events, model, is_archived, bytes, replies, permit } = piece;
    let is_nested = matches!(target, Target::Parent(_));
    let is_replacing = matches!(target, Target::Outdated(_));
    let id = match target {
        Target::Same => last?,
        Target::Known(id) | Target::Outdated(id) => id,
        Target::Parent(parent) => {
            cx.sessions.iter().find(|session| session.thread.as_ref() == Some(&parent))?.id
        }
        Target::New(opening, words) => {
            let id = cx.sessions.create(&opening, &words, &mut cx.journal).ok()?;
            let began = events.first().map(|(at, _)| *at);
            cx.change_session(id, |session| {
                (session.thread, session.created_at) =
                    (Some(thread.clone()), began.unwrap_or(session.created_at));
                session.archived = is_archived;
            });
            id
        }
    };
    // The session may have been removed, switched or resumed since the import began.
    let session = cx.sessions.get(id).ok()?;
    if session.thread.as_ref() != Some(&thread) && !is_nested
        || session.state == SessionState::Running
        || cx.runs.has(id)
    {
        return None;
    }
    let agent = session.agent.clone();
    let mut usage = session.usage;
    let ended = events.last().map(|(at, _)| *at);
    if is_replacing {
        usage = Usage::default();
        cx.journal.write(Write::ForgetImport(id));
        cx.journal.push(Topic::Events, Update::TranscriptCleared(id));
    }
    for (at, body) in events {
        if let EventBody::Usage(more) = body {
            usage.add(more);
            cx.journal.write(Write::Spent(Spent {
                session: id,
                agent: agent.clone(),
                at,
                usage: more,
                is_imported: true,
            }));
        }
        cx.journal.record_past(id, at, body);
    }
    cx.change_session(id, |session| {
        session.usage = usage;
        if !is_nested {
            (session.active_model, session.active_at) = (model, ended.unwrap_or(session.active_at));
        }
    });
    cx.journal.write(Write::Thread(
        thread.clone(),
        KnownThread { session: Some(id), imported_bytes: Some(bytes), importer: VERSION },
    ));
    cx.journal.write(Write::ImportedReplies { session: id, thread: fingerprint(&thread), replies });
    cx.journal.then(move |_| drop(permit));
    Some(id)
}
