//! What waits for a person, and the audit log. Each request is decided once, and the decision is
//! stored before the agent hears it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    agent::AskId,
    daemon::{
        context::Runs,
        journal::{Journal, Origin},
        runner::assess::Assessed,
    },
    model::{
        Action, Actor, Answer, Approval, ApprovalId, Decider, Decision, EventBody, Resolution, Sentence,
        Session, SessionId, SharedPath, Subject, limits, text,
    },
    protocol::{Topic, Update},
    sandbox::Held,
    store::{Db, Write},
};

/// Who gets the answer.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Asker {
    Agent(AskId),
    /// Changes that the sandbox has set aside for review.
    Review(Vec<Held>),
    /// An action has failed for want of a mount.
    Mount,
    /// Connections that a session host holds.
    Network,
    /// The agent has asked without waiting.
    Questions,
    /// A hook that can only refuse.
    Hook,
}

/// A request. Its approval has an id only once it waits.
pub struct Asked {
    pub approval: Approval,
    pub origin: Origin,
    pub asker: Asker,
    /// None for a question or a plan, which no rule answers.
    pub assessed: Option<Assessed>,
}

pub struct Approvals {
    /// Requests whose agent has not outlived the last daemon.
    pub(super) left_over: Vec<Approval>,
    pending: BTreeMap<ApprovalId, Asked>,
    /// The mounts that each session's cards have offered.
    offered: HashMap<SessionId, Vec<SharedPath>>,
    last_id: ApprovalId,
}

impl Approvals {
    /// Stored requests keep waiting, except those of an agent that has gone.
    pub fn restore(db: &Db, runs: &Runs) -> Result<Self> {
        let last_id = db.counters()?.approval;
        let mut inbox =
            Self { left_over: Vec::new(), pending: BTreeMap::new(), offered: HashMap::new(), last_id };
        for (approval, asker) in db.approvals_with_askers()? {
            let asker = asker.and_then(|asker| serde_json::from_str(&asker).ok());
            match asker.filter(|asker| runs.has(approval.session) || !matches!(asker, Asker::Agent(_))) {
                Some(asker) => {
                    let origin = Origin { task: approval.task, ..runs.origin(approval.session) };
                    inbox.insert(Asked { approval, origin, asker, assessed: None });
                }
                None => inbox.left_over.push(approval),
            }
        }
        Ok(inbox)
    }

    fn insert(&mut self, asked: Asked) {
        for mount in asked.approval.mounts() {
            self.offered.entry(asked.origin.session).or_default().push(mount.clone());
        }
        self.pending.insert(asked.approval.id, asked);
    }

    /// The actions that the session's agent waits to take.
    pub fn actions_of(&self, session: SessionId) -> Vec<(AskId, Action)> {
        let action = |asked: &Asked| match (&asked.asker, &asked.approval.subject) {
            (Asker::Agent(ask), Subject::Action(action)) => Some((ask.clone(), action.clone())),
            _ => None,
        };
        self.pending.values().filter(|asked| asked.origin.session == session).filter_map(action).collect()
    }

    /// Gives a restored request its assessment again. Returns its id if it still waits.
    pub fn assess(&mut self, session: SessionId, ask: AskId, assessed: Assessed) -> Option<ApprovalId> {
        let asker = Asker::Agent(ask);
        let asked = self
            .pending
            .values_mut()
            .find(|asked| asked.origin.session == session && asked.asker == asker)?;
        asked.assessed = Some(assessed);
        Some(asked.approval.id)
    }

    /// The sessions that have set something aside for review.
    pub fn reviewing(&self) -> impl Iterator<Item = SessionId> {
        self.pending
            .values()
            .filter(|asked| matches!(asked.asker, Asker::Review(_)))
            .map(|asked| asked.origin.session)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Approval> {
        self.pending.values().map(|pending| &pending.approval)
    }

    /// The request that blocks the session: its agent's oldest, or else the oldest for a connection.
    pub fn blocking(&self, session: SessionId) -> Option<&Approval> {
        let own = self.pending.values().filter(|asked| asked.origin.session == session);
        let of_agent = own.clone().find(|asked| matches!(asked.asker, Asker::Agent(_)));
        of_agent
            .or_else(|| own.clone().find(|asked| asked.asker == Asker::Network))
            .map(|asked| &asked.approval)
    }

    pub fn is_waiting(&self, session: SessionId, asker: &Asker) -> bool {
        self.pending.values().any(|asked| asked.origin.session == session && asked.asker == *asker)
    }

    pub fn has_offered(&self, session: SessionId, mount: &SharedPath) -> bool {
        self.offered.get(&session).is_some_and(|all| all.iter().any(|offered| offered.path == mount.path))
    }

    pub fn forget_offers(&mut self, session: SessionId) {
        self.offered.remove(&session);
    }

    pub fn get(&self, id: ApprovalId) -> Result<&Asked> {
        ensure!(
            id <= self.last_id,
            Sentence::hint(format!("there is no approval {id}"), "approval list", "shows them")
        );
        let Some(asked) = self.pending.get(&id) else {
            bail!("approval {id} no longer waits: it was answered, or its agent stopped")
        };
        Ok(asked)
    }

    pub fn raise(&mut self, mut asked: Asked, journal: &mut Journal) {
        asked.approval.id = self.last_id.advance();
        let Approval { id, call, kind, summary, reason, .. } = asked.approval.clone();
        tracing::info!(approval = %id, session = %asked.origin.session, %kind, "approval requested");
        journal.record(
            asked.origin,
            Actor::Agent,
            EventBody::ApprovalRequested { approval: id, call, kind, summary, reason },
        );
        save(&asked, journal);
        self.insert(asked);
    }

    /// Saves and announces the approval if `edit` changes it.
    pub fn change(&mut self, id: ApprovalId, journal: &mut Journal, edit: impl FnOnce(&mut Approval)) {
        if let Some(asked) = self.pending.get_mut(&id) {
            let before = asked.approval.clone();
            edit(&mut asked.approval);
            if asked.approval != before {
                save(asked, journal);
            }
        }
    }

    /// Takes the request out of the inbox, if `answer` is one that it can take.
    pub fn take(&mut self, id: ApprovalId, answer: &Answer) -> Result<Asked> {
        match (&self.get(id)?.approval.subject, answer) {
            (Subject::Questions(_), Answer::Allow) => {
                bail!(Sentence::from(format!("{id} is a question: ")).command(format!("answer {id} TEXT")))
            }
            (Subject::Questions(questions), Answer::Replies(replies)) => ensure!(
                replies.len() == questions.len() && replies.iter().all(|reply| !reply.trim().is_empty()),
                "{id} needs one answer, not empty, for each of its questions; it has {}",
                questions.len()
            ),
            (_, Answer::Outside | Answer::Grant) => ensure!(
                self.get(id)?.approval.can_run_outside(),
                "{id} is no command in a sandbox, so it cannot be run outside one"
            ),
            (_, Answer::Replies(_)) => bail!("{id} is no question: approve or deny it"),
            _ => {}
        }
        let length = answer.words().map_or(0, |words| words.len());
        ensure!(length <= limits::OUTPUT, "an answer can have at most {} KiB", limits::OUTPUT / limits::KIB);
        self.pending.remove(&id).context("it no longer waits")
    }

    pub fn withdraw(&mut self, session: &Session, is_meant: impl Fn(&Asked) -> bool, journal: &mut Journal) {
        let gone =
            self.pending.extract_if(.., |_, asked| asked.origin.session == session.id && is_meant(asked));
        gone.for_each(|(_, asked)| {
            record(asked.approval, asked.origin, None, Decider::Pilothouse, session, journal)
        });
    }
}

fn save(Asked { approval, asker, .. }: &Asked, journal: &mut Journal) {
    journal.write(Write::Approval(Box::new(approval.clone()), serde_json::to_string(asker).ok()));
    journal.push(Topic::Board, Update::Approval(Box::new(approval.clone())));
}

/// Writes a decision to the session's events and to the audit log. No answer is a withdrawal.
pub fn record(
    mut approval: Approval,
    origin: Origin,
    answer: Option<&Answer>,
    decider: Decider,
    session: &Session,
    journal: &mut Journal,
) {
    approval.each_text(&|text| journal.masker().mask(text));
    let Approval { id, call, kind, mut summary, reason, class, subject, always, .. } = approval;
    let resolution = answer.map_or(Resolution::Withdrawn, Answer::resolution);
    let text = answer.and_then(Answer::words).map(|words| journal.masker().masked(words));
    let waited = Some(id).filter(|id| *id != ApprovalId::default());
    let body = match waited {
        Some(approval) => {
            tracing::info!(%approval, %resolution, "approval resolved");
            journal.write(Write::RemoveApproval(approval));
            journal.push(Topic::Board, Update::ApprovalGone(approval));
            EventBody::ApprovalResolved {
                approval,
                call,
                resolution,
                text: text.clone(),
                decider: decider.clone(),
            }
        }
        None => EventBody::Decision {
            call,
            summary: text::one_line(&summary, 200),
            class,
            reason: reason.clone(),
            resolution,
            decider: decider.clone(),
        },
    };
    let by = if decider.is_a_person() { Actor::Operator } else { Actor::Pilothouse };
    let seq = journal.record(origin, by, body).seq;

    if let Some(arguments) = subject.arguments() {
        summary = format!("{summary} {arguments}");
    }
    text::clip(&mut summary, limits::OUTPUT);
    let decision = Arc::new(Decision {
        seq,
        at: Timestamp::now(),
        session: session.id,
        name: session.name.clone(),
        task: origin.task,
        approval: waited,
        kind,
        summary,
        class,
        reason,
        resolution,
        project: (!always.is_empty() && decider.is_a_person()).then(|| session.project().to_owned()),
        always: if decider.is_a_person() { always } else { Vec::new() },
        decider,
        text,
        mode: session.approvals,
        sandbox: session.sandbox,
    });
    journal.write(Write::Decision(decision.clone()));
    journal.push(Topic::Board, Update::Decision(decision));
}
