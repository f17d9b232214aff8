//! Follows each session's pull request, sends its failures and comments to the agent, and pushes the fixes.

mod follow;
mod news;
mod poller;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::watch;
use uuid::Uuid;

use super::{
    context::{Area, Context, Notification},
    merge_queue,
};
use crate::model::{LandOptions, Landing, Outcome, QueueEntry, SessionId, TaskId};

/// The sessions of one project that have an open pull request, each with the commit that it last pushed.
type Followed = BTreeMap<SessionId, String>;

#[derive(Default)]
pub struct PullRequests {
    pollers: HashMap<PathBuf, watch::Sender<Followed>>,
}

impl Area for PullRequests {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match notification {
            Notification::Scheduling => self.follow_all(cx),
            Notification::TaskEnded { session, task: Some(task), outcome, .. } => {
                push_fix(cx, *session, task.id, outcome)?
            }
            _ => {}
        }
        Ok(())
    }
}

impl PullRequests {
    fn follow_all(&mut self, cx: &Context) {
        if self.pollers.is_empty()
            && cx.changed_sessions().iter().all(|one| one.open_pull_request().is_none())
        {
            return;
        }
        let mut all = HashMap::<PathBuf, Followed>::new();
        for session in cx.sessions.iter().filter(|session| !session.archived) {
            if let Some(own) = session.open_pull_request() {
                all.entry(session.origin().to_owned()).or_default().insert(session.id, own.pushed.clone());
            }
        }
        self.pollers.retain(|project, _| all.contains_key(project));
        for (project, followed) in all {
            let poller = self.pollers.entry(project.clone()).or_insert_with(|| {
                let (sender, receiver) = watch::channel(Followed::new());
                tokio::spawn(poller::run(cx.server.clone(), project, receiver));
                sender
            });
            poller.send_if_modified(|known| std::mem::replace(known, followed) != *known);
        }
    }
}

/// A fix goes through the merge queue like any other work, and so past the user's hooks and the search for secrets.
fn push_fix(cx: &mut Context, id: SessionId, task: TaskId, outcome: &Outcome) -> Result<()> {
    let session = cx.sessions.get(id)?.clone();
    let Some(own) = session.open_pull_request().filter(|own| own.fix.is_some()) else { return Ok(()) };
    // Once another task has ended, the checkout may hold more than the fix.
    news::change(cx, id, |own| own.fix = None);
    if own.fix == Some(task) && *outcome == Outcome::Done && session.work.entry.is_none() {
        let options =
            LandOptions { how: Landing::Pr, onto: own.base.clone(), resolve: true, ..LandOptions::default() };
        let entry = QueueEntry::new(Uuid::new_v4(), options, Timestamp::now());
        merge_queue::join(
            cx,
            id,
            QueueEntry { reviewed: Some(own.pushed.clone()), is_automatic: true, ..entry },
        );
    }
    Ok(())
}
