//! What waits for a person. Each is answered once, and the answer is stored before the agent hears it.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::journal::{Journal, Origin};
use crate::{
    agent::AskId,
    model::{Actor, Answer, Approval, ApprovalId, CallId, EventBody, Resolution, SessionId, Subject, limits},
    protocol::{Topic, Update},
    store::Write,
};

pub struct Asked {
    pub ask: AskId,
    pub call: Option<CallId>,
    pub subject: Subject,
    pub reason: &'static str,
}

struct Pending {
    approval: Approval,
    origin: Origin,
    ask: AskId,
}

pub struct Approvals {
    pending: BTreeMap<ApprovalId, Pending>,
    last_id: ApprovalId,
}

impl Approvals {
    /// Those that a dead daemon left are withdrawn, since their agents died with it.
    pub fn new(saved: Vec<Approval>, last_id: ApprovalId, journal: &mut Journal) -> Self {
        for approval in saved {
            let origin = Origin { session: approval.session, turn: None, task: approval.task };
            close(approval, origin, None, journal);
        }
        Self { pending: BTreeMap::new(), last_id }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Approval> {
        self.pending.values().map(|pending| &pending.approval)
    }

    pub fn any_for(&self, session: SessionId) -> bool {
        self.iter().any(|approval| approval.session == session)
    }

    pub fn raise(&mut self, asked: Asked, origin: Origin, workspace: &Path, journal: &mut Journal) {
        let Asked { ask, call, subject, reason } = asked;
        let (id, kind, summary, reason) =
            (self.last_id.advance(), subject.kind(), subject.summary(workspace), reason.to_owned());
        tracing::info!(approval = %id, session = %origin.session, %kind, "approval requested");
        let event = EventBody::ApprovalRequested {
            approval: id,
            call: call.clone(),
            kind,
            summary: summary.clone(),
            reason: reason.clone(),
        };
        journal.record(origin, Actor::Agent, event);
        let approval = Approval {
            id,
            session: origin.session,
            task: origin.task,
            call,
            at: Timestamp::now(),
            kind,
            summary,
            reason,
            subject,
        };
        journal.write(Write::Approval(Box::new(approval.clone())));
        journal.push(Topic::Board, Update::Approval(Box::new(approval.clone())));
        self.pending.insert(id, Pending { approval, origin, ask });
    }

    /// Gives the session and the request to which the answer must go.
    pub fn answer(
        &mut self,
        id: ApprovalId,
        answer: &Answer,
        journal: &mut Journal,
    ) -> Result<(SessionId, AskId)> {
        let std::collections::btree_map::Entry::Occupied(entry) = self.pending.entry(id) else {
            ensure!(id <= self.last_id, "there is no approval {id}; `pilothouse approval list` shows them");
            bail!("approval {id} no longer waits: it was answered, or its agent stopped");
        };
        match (&entry.get().approval.subject, answer) {
            (Subject::Questions(_), Answer::Allow) => {
                bail!("{id} is a question: `pilothouse answer {id} TEXT`")
            }
            (Subject::Questions(questions), Answer::Replies(replies)) => ensure!(
                replies.len() == questions.len() && replies.iter().all(|reply| !reply.trim().is_empty()),
                "{id} needs one answer, not empty, for each of its questions; it has {}",
                questions.len()
            ),
            (_, Answer::Replies(_)) => bail!("{id} is no question: approve or deny it"),
            _ => {}
        }
        let length = answer.words().map_or(0, |words| words.len());
        ensure!(length <= limits::OUTPUT, "an answer can have at most {} KiB", limits::OUTPUT / limits::KIB);
        let Pending { approval, origin, ask } = entry.remove();
        close(approval, origin, Some(answer), journal);
        Ok((origin.session, ask))
    }

    pub fn withdraw(&mut self, session: SessionId, ask: &AskId, journal: &mut Journal) {
        let gone = self
            .pending
            .extract_if(.., |_, pending| pending.origin.session == session && pending.ask == *ask);
        gone.for_each(|(_, pending)| close(pending.approval, pending.origin, None, journal));
    }
}

fn close(approval: Approval, origin: Origin, answer: Option<&Answer>, journal: &mut Journal) {
    let resolution = answer.map_or(Resolution::Withdrawn, Answer::resolution);
    let by = if answer.is_some() { Actor::Operator } else { Actor::Pilothouse };
    tracing::info!(approval = %approval.id, %resolution, "approval resolved");
    let text = answer.and_then(Answer::words);
    journal.record(
        origin,
        by,
        EventBody::ApprovalResolved { approval: approval.id, call: approval.call, resolution, text },
    );
    journal.write(Write::RemoveApproval(approval.id));
    journal.push(Topic::Board, Update::ApprovalGone(approval.id));
}
