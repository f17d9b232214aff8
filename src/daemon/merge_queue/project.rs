//! The queue of one project. The sessions' entries are all that is stored, and the rest is worked out from them.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
};

use super::{
    chain::Chain,
    check::Running,
    failure::{FailedCommand, Failure},
    steps::Prepared,
};
use crate::{
    daemon::context::Context,
    model::{QueueEntry, QueueStep, Session, SessionId},
};

/// A candidate, with its check while that runs.
pub struct BuiltCandidate(
    pub Arc<Prepared>,
    #[expect(dead_code, reason = "dropping it ends the check")] pub Option<Running>,
);

/// Why a session cannot land, with its candidate if one was built.
pub struct Rejection(pub Failure, pub Option<Arc<Prepared>>);

/// Whether a commit of a target passes the check by itself.
pub enum Baseline {
    Checking(#[expect(dead_code, reason = "dropping it ends the check")] Running),
    Known(bool),
}

/// Work that goes back to its agent, unless the commit on which it was built fails too.
pub struct Suspect {
    pub session: SessionId,
    pub base: String,
    pub failed: FailedCommand,
}

/// What is done with git, one at a time.
pub enum Step {
    Read(SessionId),
    /// On this commit, or else on the target.
    Build(SessionId, Option<String>),
    Land(Arc<Prepared>),
}

#[derive(Default)]
pub struct ProjectQueue {
    /// By the branch that each moves.
    pub chains: BTreeMap<String, Chain<BuiltCandidate, Rejection>>,
    pub baselines: HashMap<String, Baseline>,
    pub suspects: Vec<Suspect>,
    pub is_busy: bool,
    /// The session whose branch is moving just now, which nothing can stop.
    pub landing: Option<SessionId>,
}

/// The branch that a session's landing moves. None until its checkout is read.
pub fn branch_of(session: &Session) -> Option<String> {
    let QueueEntry { options, work, .. } = session.work.entry.as_deref()?;
    match options.how.moves_target() {
        true => work.as_ref()?.onto.clone(),
        false => Some(session.isolation.as_ref()?.branch.clone()),
    }
}

fn is_in_line(session: &Session) -> bool {
    session.work.is_at(&QueueStep::Waiting) || session.work.is_at(&QueueStep::Checking)
}

impl ProjectQueue {
    pub fn has(&self, id: SessionId) -> bool {
        self.chains.values().any(|chain| chain.has(id)) || self.suspects.iter().any(|one| one.session == id)
    }

    /// Forgets every session that is not in `queued` with work in line.
    pub fn retain(&mut self, queued: &[Arc<Session>]) {
        let is_queued = |id| queued.iter().any(|session| session.id == id && is_in_line(session));
        self.chains.values_mut().for_each(|chain| chain.retain(is_queued));
        self.chains.retain(|_, chain| !chain.is_empty());
        self.suspects.retain(|suspect| is_queued(suspect.session));
    }

    /// The commit on which the next candidate for `branch` is built, unless that is its tip.
    pub fn base(&self, branch: &str) -> Option<String> {
        Some(self.chains.get(branch)?.last()?.0.candidate.result.clone())
    }

    /// The next thing to do with git. `queued` is in the order of the queue.
    pub fn next_step(&self, queued: &[Arc<Session>], cx: &Context) -> Option<Step> {
        if let Some((_, BuiltCandidate(prepared, _))) =
            self.chains.values().filter_map(Chain::passed).find(|(id, _)| !cx.is_held(*id))
        {
            return Some(Step::Land(prepared.clone()));
        }
        let checking: usize = self.chains.values().map(Chain::checking).sum();
        let limit = self.chains.values().filter_map(Chain::last).map(|built| built.0.gate.parallel).min();
        let mut passed_over = Vec::<PathBuf>::new();
        let waiting = queued.iter().filter(|session| is_in_line(session) && !self.has(session.id));
        for session in waiting.filter(|_| limit.is_none_or(|limit| checking < limit)) {
            let branch = branch_of(session)?;
            let stack = &session.work.entry.as_ref()?.work.as_ref()?.stack;
            // Two sessions can have one branch, and neither is built on the other.
            let is_blocked = |chain: &Chain<_, _>| {
                chain.has_any_of(stack) || session.isolation.iter().any(|own| own.branch == branch)
            };
            if !self.chains.get(&branch).is_some_and(is_blocked)
                && !stack.iter().any(|folder| passed_over.contains(folder))
            {
                return Some(Step::Build(session.id, self.base(&branch)));
            }
            passed_over.extend(stack.iter().cloned());
        }
        // A job holds a session only briefly, so the queue waits for it and keeps the order.
        let unread = queued
            .iter()
            .find(|session| session.work.is_at(&QueueStep::Reading) && !cx.is_at_work(session))?;
        (!cx.is_held(unread.id)).then_some(Step::Read(unread.id))
    }

    pub fn judge(&mut self, branch: &str, check: u64, verdict: Result<(), Failure>) {
        if let Some(chain) = self.chains.get_mut(branch) {
            chain.judge(check, |BuiltCandidate(prepared, _)| {
                verdict.map_err(|failure| Rejection(failure, Some(prepared.clone())))
            });
        }
    }
}
