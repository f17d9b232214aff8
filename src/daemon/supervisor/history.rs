//! Gives a session a past: one that was imported, or the hand-over of a switch or a fork.

use anyhow::{Result, ensure};

use super::{Handled, Supervisor};
use crate::{
    daemon::history::{
        Inheritance,
        import::{self, Home, Piece, fingerprint},
    },
    model::{Actor, EventBody, Outcome, SessionId, SessionState, Usage, limits},
    protocol::{Reply, Topic, Update},
    store::{KnownThread, Spent, Write},
};

const NEW_CHECKOUT: &str = "You work in a new checkout of the project's last commit, which lacks the changes that were not committed there.";

impl Supervisor {
    pub(super) fn inherit(&mut self, inheritance: &mut Inheritance, by: Actor) -> Result<Handled> {
        let Inheritance { from, is_fork, opening, handover, config, warnings } = inheritance;
        let old = self.sessions[self.sessions.find(&(*from).into())?].clone();
        self.config = config.clone();
        let id = if *is_fork {
            let stem: String = old.name.chars().take(limits::NAME - 12).collect();
            opening.wish.name.get_or_insert_with(|| self.sessions.free_name(&format!("{stem}-fork")));
            let fork = self.create_session(opening, "")?;
            self.sessions.change(fork, &mut self.journal, |session| {
                session.rules.clone_from(&old.rules);
                session.mounts.clone_from(&old.mounts);
                session.has_had_chat = old.has_had_chat;
                session.untold.extend(opening.checkouts.is_some().then(|| NEW_CHECKOUT.to_owned()));
                if opening.checkouts.is_none() {
                    (session.cwd, session.workspace, session.isolation) =
                        (old.cwd, old.workspace, old.isolation);
                }
            });
            warnings.extend(
                opening.checkouts.is_none().then(|| format!("It works on the same files as {}.", old.name)),
            );
            fork
        } else {
            ensure!(!self.is_attended(old.id), "{} is in its own interface; hand it back first", old.name);
            if self.runs.get(old.id).is_some() {
                self.vacate(old.id, Outcome::Interrupted(None));
                return Ok(Handled::AfterExit(old.id));
            }
            self.sessions.reassign(old.id, opening, &mut self.journal);
            self.queue.hasten(old.id, &mut self.journal);
            self.introduce(old.id, &opening.entry.agent);
            old.id
        };
        let text = Some(handover.trim().to_owned()).filter(|text| !text.is_empty());
        self.sessions.change(id, &mut self.journal, |session| session.handover.clone_from(&text));
        let (from, to) = (if *is_fork { old.name } else { old.profile }, opening.entry.name.clone());
        self.record_event(id, by, None, EventBody::Handover { from, to, text: text.unwrap_or_default() });
        Ok(Handled::Reply(Reply::Inherited(Box::new(self.sessions[id].clone()), std::mem::take(warnings))))
    }

    /// `last` is the session of the piece before. Gives that of this one.
    pub fn take_imported(&mut self, piece: Piece, last: Option<SessionId>) -> Option<SessionId> {
        let Piece { thread, home, events, model, is_archived, bytes, replies, permit } = piece;
        let is_nested = matches!(home, Home::Parent(_));
        let is_replacing = matches!(home, Home::Outdated(_));
        let id = match home {
            Home::Same => last?,
            Home::Known(id) | Home::Outdated(id) => id,
            Home::Parent(parent) => {
                self.sessions.iter().find(|session| session.thread.as_ref() == Some(&parent))?.id
            }
            Home::New(opening, words) => {
                let id = self.sessions.create(&opening, &words, &mut self.journal).ok()?;
                let began = events.first().map(|(at, _)| *at);
                self.sessions.change(id, &mut self.journal, |session| {
                    (session.thread, session.created_at) =
                        (Some(thread.clone()), began.unwrap_or(session.created_at));
                    session.archived = is_archived;
                });
                id
            }
        };
        // It may have been removed, switched or resumed since the import began.
        let session = &self.sessions[self.sessions.find(&id.into()).ok()?];
        if session.thread.as_ref() != Some(&thread) && !is_nested
            || session.state == SessionState::Running
            || self.runs.get(id).is_some()
        {
            return None;
        }
        let (agent, mut usage, ended) =
            (session.agent.clone(), session.usage, events.last().map(|(at, _)| *at));
        if is_replacing {
            usage = Usage::default();
            self.journal.write(Write::ForgetImport(id));
            self.journal.push(Topic::Events, Update::TranscriptCleared(id));
        }
        for (at, body) in events {
            if let EventBody::Usage(more) = body {
                usage.add(more);
                self.journal.write(Write::Spent(Spent {
                    session: id,
                    agent: agent.clone(),
                    at,
                    usage: more,
                    is_imported: true,
                }));
            }
            self.journal.record_past(id, at, body);
        }
        self.sessions.change(id, &mut self.journal, |session| {
            session.usage = usage;
            if !is_nested {
                (session.active_model, session.active_at) = (model, ended.unwrap_or(session.active_at));
            }
        });
        self.journal.write(Write::Thread(
            thread.clone(),
            KnownThread { session: Some(id), imported_bytes: Some(bytes), importer: import::VERSION },
        ));
        self.journal.write(Write::ImportedReplies { session: id, thread: fingerprint(&thread), replies });
        self.journal.then(move |_| drop(permit));
        Some(id)
    }
}
