//! Lists and subscriptions. All are answered from the store's thread, so none shows what is not committed.

use anyhow::Result;

use crate::{
    daemon::{
        chat::Channels,
        context::{Context, Handled},
        replies::{Snapshot, Subscription},
    },
    model::{Seq, SessionId, SessionRef, Task, limits},
    protocol::{Listing, Reply, Topic, Transcript, Update},
    store::Db,
};

pub fn read(query: impl FnOnce(&Db) -> Result<Reply> + Send + 'static) -> Handled {
    Handled::Delegated(Box::new(|responder, journal| journal.then(|db| responder.send(query(db)))))
}

pub fn list(cx: &Context, listing: Listing, after: i64) -> Result<Handled> {
    let session = match &listing {
        Listing::Tasks { session: Some(session), .. } | Listing::Events(Some(session)) => {
            Some(cx.sessions.find(session)?)
        }
        // The log outlives a session, which is then known by its id only.
        Listing::Decisions { session: Some(session), .. } => {
            Some(cx.sessions.find(session).or_else(|error| session.0.parse().map_err(|_| error))?)
        }
        _ => None,
    };
    Ok(read(move |db| match listing {
        Listing::Sessions { archived_too } => db.sessions(archived_too, after).map(Reply::Sessions),
        Listing::Tasks { ended_too, .. } => db.tasks(session, ended_too, after).map(Reply::Tasks),
        Listing::Approvals => db.approvals(after).map(Reply::Approvals),
        Listing::Decisions { last, .. } => db.decisions(session, last, after).map(Reply::Decisions),
        Listing::LatestDecisions => db.latest_decisions(after).map(Reply::Decisions),
        Listing::Events(_) => db.events_after(session, Seq(after)).map(Reply::Events),
        Listing::TrustedFolders => db.trusted_folders(after).map(Reply::TrustedFolders),
    }))
}

pub fn board(cx: &Context, channels: Channels) -> Handled {
    let mut sessions: Vec<_> = cx.sessions.shared().filter(|session| !session.archived).collect();
    sessions.sort_by_key(|session| session.attention_order());
    let task = |task: &Task| Update::Task(Box::new(task.abridged()));
    let mut snapshot: Vec<_> = sessions.into_iter().cloned().map(Update::Session).collect();
    snapshot.extend(cx.areas().flat_map(|area| area.board(cx)).chain(cx.queue.iter().map(task)));
    let memory = cx.memory.clone();
    Handled::Delegated(Box::new(move |responder, journal| {
        journal.subscribe(Topic::Board, move |db, feed| {
            snapshot.extend([memory.news(), channels.news()]);
            // Oldest first, as later pushes come: a cockpit makes room by dropping what came first.
            let ended = db.recently_ended_tasks().map(|ended| snapshot.extend(ended.iter().rev().map(task)));
            let snapshot = Snapshot::split(snapshot);
            responder.subscribe(ended.map(|()| Reply::Begun), Subscription::Board { snapshot, feed });
        })
    }))
}

pub fn events(cx: &Context, session: Option<&SessionRef>) -> Result<Handled> {
    let sessions = session.map(|session| cx.sessions.find(session).map(|id| vec![id])).transpose()?;
    Ok(subscribe(cx, sessions, |mut all| all.pop().map_or(Reply::Watching, Reply::Transcript)))
}

pub fn sessions(cx: &Context, mut sessions: Vec<SessionId>) -> Handled {
    sessions.truncate(limits::PANES);
    subscribe(cx, Some(sessions), Reply::Transcripts)
}

fn subscribe(cx: &Context, sessions: Option<Vec<SessionId>>, reply: fn(Vec<Transcript>) -> Reply) -> Handled {
    let unfinished = |session: &SessionId| {
        (*session, cx.runs.get(*session).map(|run| run.unfinished.clone()).unwrap_or_default())
    };
    let watched: Vec<_> = sessions.iter().flatten().map(unfinished).collect();
    // Later events may share this commit; they come through the feed.
    let end = Seq(cx.journal.last_seq().0 + 1);
    Handled::Delegated(Box::new(move |responder, journal| {
        journal.subscribe(Topic::Events, move |db, feed| {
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
        })
    }))
}
