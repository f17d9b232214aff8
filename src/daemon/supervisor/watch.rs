//! Lists and subscriptions. All are answered from the store's thread, so none shows what is not committed.

use super::Supervisor;
use crate::{
    daemon::{
        call::{Responder, Subscription},
        snapshot::Snapshot,
    },
    model::{Seq, SessionId, SessionRef, Task, limits},
    protocol::{Listing, Reply, Topic, Transcript, Update},
};

impl Supervisor {
    pub(super) fn list(&mut self, listing: Listing, after: i64, responder: Responder) {
        let session = match &listing {
            Listing::Tasks { session: Some(session), .. } | Listing::Events(Some(session)) => {
                self.sessions.find(session).map(Some)
            }
            // The log outlives a session, which is then known by its id only.
            Listing::Decisions { session: Some(session), .. } => {
                self.sessions.find(session).or_else(|error| session.0.parse().map_err(|_| error)).map(Some)
            }
            _ => Ok(None),
        };
        self.journal.then(move |db| {
            responder.send(session.and_then(|session| match listing {
                Listing::Sessions { archived_too } => db.sessions(archived_too, after).map(Reply::Sessions),
                Listing::Tasks { ended_too, .. } => db.tasks(session, ended_too, after).map(Reply::Tasks),
                Listing::Approvals => db.approvals(after).map(Reply::Approvals),
                Listing::Decisions { last, .. } => db.decisions(session, last, after).map(Reply::Decisions),
                Listing::LatestDecisions => db.latest_decisions(after).map(Reply::Decisions),
                Listing::Events(_) => db.events_after(session, Seq(after)).map(Reply::Events),
                Listing::TrustedFolders => db.trusted_folders(after).map(Reply::TrustedFolders),
            }));
        });
    }

    pub(super) fn history(&mut self, session: SessionId, before: Seq, responder: Responder) {
        self.journal.then(move |db| responder.send(db.events_before(session, before).map(Reply::Events)));
    }

    pub(super) fn watch_board(&mut self, responder: Responder) {
        let mut sessions: Vec<_> = self.sessions.shared().filter(|session| !session.archived).collect();
        sessions.sort_by_key(|session| session.attention_order());
        let task = |task: &Task| Update::Task(Box::new(task.abridged()));
        let mut snapshot: Vec<_> = sessions.into_iter().cloned().map(Update::Session).collect();
        snapshot.extend(self.approvals.iter().map(|approval| Update::Approval(Box::new(approval.clone()))));
        snapshot.extend(self.queue.iter().map(task));
        snapshot.extend(self.teams.iter().map(|team| Update::Team(Box::new(team.clone()))));
        snapshot
            .extend(self.schedules.iter().map(|schedule| Update::Schedule(Box::new(schedule.abridged()))));
        snapshot.extend(self.current_budgets().map(|budget| Update::Budget(Box::new(budget.clone()))));
        snapshot.push(Update::Desktop(Box::new(self.panes.desktop.clone())));
        let (memory, channels) = (self.memory.clone(), self.channels.clone());
        self.journal.subscribe(Topic::Board, move |db, feed| {
            snapshot.extend([memory.news(), channels.news()]);
            // Oldest first, as later pushes come: a cockpit makes room by dropping what came first.
            let ended = db.recently_ended_tasks().map(|ended| snapshot.extend(ended.iter().rev().map(task)));
            let snapshot = Snapshot::split(snapshot);
            responder.subscribe(ended.map(|()| Reply::Begun), Subscription::Board { snapshot, feed });
        });
    }

    pub(super) fn watch_events(&mut self, session: Option<&SessionRef>, responder: Responder) {
        let session = match session.map(|session| self.sessions.find(session)).transpose() {
            Ok(session) => session,
            Err(error) => return self.journal.reply(responder, Err(error)),
        };
        self.subscribe(session.map(|session| vec![session]), responder, |mut all| {
            all.pop().map_or(Reply::Watching, Reply::Transcript)
        });
    }

    pub(super) fn watch_sessions(&mut self, mut sessions: Vec<SessionId>, responder: Responder) {
        sessions.truncate(limits::PANES);
        self.subscribe(Some(sessions), responder, Reply::Transcripts);
    }

    fn subscribe(
        &mut self,
        sessions: Option<Vec<SessionId>>,
        responder: Responder,
        reply: fn(Vec<Transcript>) -> Reply,
    ) {
        let unfinished = |session: &SessionId| {
            (*session, self.runs.get(*session).map(|run| run.unfinished.clone()).unwrap_or_default())
        };
        let watched: Vec<_> = sessions.iter().flatten().map(unfinished).collect();
        // Later events may share this commit; they come through the feed.
        let end = Seq(self.journal.last_seq().0 + 1);
        self.journal.subscribe(Topic::Events, move |db, feed| {
            let transcript = |(session, unfinished)| {
                Ok(Transcript {
                    session,
                    events: db.events_before(session, end)?,
                    unfinished,
                    draft: db.draft(session)?,
                })
            };
            let all: anyhow::Result<_> = watched.into_iter().map(transcript).collect();
            responder.subscribe(all.map(reply), Subscription::Events { sessions, feed });
        });
    }
}
