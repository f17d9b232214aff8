//! Takes in prompts: for a new session, behind a queue, into a running turn, or to resume.

use std::sync::Arc;

use anyhow::Result;

use super::{Handled, Supervisor, turns::prompt_event};
use crate::{
    agent::Order,
    config::AgentSpec,
    daemon::{
        call::{Delivery, Opening, Submission, Target},
        queue::{Parents, Placement},
        runs::Renewal,
    },
    model::{
        Actor, Attachment, BudgetScope, Environment, EventBody, Image, Prompt, Seq, SessionId, SessionState,
        Task, TaskId, TaskState, Terms,
    },
    profile::Profile,
    protocol::{Reply, Submitted},
    store::{Db, Write},
};

impl Supervisor {
    pub(super) async fn submit(&mut self, submission: &mut Submission) -> Result<Handled> {
        self.config = submission.config.clone();
        let parents = self.parents(&submission.terms.after).await?;
        let (session, delivery) = match &submission.target {
            Target::Existing(session, delivery) => (self.sessions.find(session)?, *delivery),
            Target::New(opening) => {
                let session = self.create_session(opening, submission.text.as_deref().unwrap_or_default())?;
                (session, Delivery::Send)
            }
        };
        if self.is_ending(session) {
            return Ok(Handled::AfterExit(session));
        }
        let since = self.journal.last_seq();
        let task = match (self.take_prompt(session, submission), delivery) {
            (Some(prompt), Delivery::Send) => {
                let mut task = Task { terms: submission.terms.clone(), ..self.queue.draft(session, prompt) };
                self.queue.place(&mut task, Placement::Back);
                Some(self.queue.admit(task, &parents, &[], &mut self.journal)?)
            }
            (Some(prompt), Delivery::Steer) if self.runs.origin(session).turn.is_some() => {
                self.steer(session, prompt)
            }
            (Some(prompt), Delivery::Steer) => {
                Some(self.queue.add(session, prompt, Placement::Steer, &mut self.journal))
            }
            (Some(prompt), Delivery::Resume) => Some(self.resume_with(session, prompt).await?),
            (None, _) => self.pick_up(session).await?,
        };
        self.release(session, submission.environment.clone());
        self.mind_budgets();
        submission.warnings.extend(task.and_then(|task| self.obstacle(session, task)));
        Ok(self.submitted(session, task, since, std::mem::take(&mut submission.warnings)))
    }

    /// Why a task that was just sent will not start soon.
    fn obstacle(&self, session: SessionId, id: TaskId) -> Option<String> {
        let head = self.queue.head(session).filter(|head| {
            head.id != id && head.reason.is_some() && self.runs.origin(session).task != Some(id)
        });
        let behind = head.map(|head| format!("{id} is queued behind {}: {}.", head.id, head.standing()));
        behind.or_else(|| self.queue.get(id)?.detail.clone())
    }

    pub(super) fn create_session(&mut self, opening: &Opening, prompt: &str) -> Result<SessionId> {
        let session = self.sessions.create(opening, prompt, &mut self.journal)?;
        opening.notice.iter().for_each(|notice| {
            self.record_event(session, Actor::Pilothouse, None, EventBody::warning(notice))
        });
        self.introduce(session, &opening.entry.agent);
        self.allow(BudgetScope::Session(session), opening.wish.allowance);
        if let Some(trusted) = opening.wish.trust {
            self.trust(opening.project(), trusted);
        }
        Ok(session)
    }

    /// Says what a session's new agent cannot guarantee.
    pub(super) fn introduce(&mut self, session: SessionId, agent: &AgentSpec) {
        let cautions = agent.cautions();
        if !cautions.is_empty() {
            let text = format!("{}: {}", agent.title, cautions.join(" "));
            let body = if agent.is_gated() { EventBody::info(text) } else { EventBody::warning(text) };
            self.record_event(session, Actor::Pilothouse, None, body);
        }
    }

    pub(super) fn is_ending(&self, session: SessionId) -> bool {
        self.runs.get(session).is_some_and(|run| run.machine.is_ending())
    }

    pub(super) fn submitted(
        &self,
        session: SessionId,
        task: Option<TaskId>,
        since: Seq,
        warnings: Vec<String>,
    ) -> Handled {
        Handled::Reply(Reply::Submitted(Submitted {
            session,
            name: self.sessions[session].name.clone(),
            task,
            since,
            warnings,
        }))
    }

    fn take_prompt(&mut self, session: SessionId, submission: &mut Submission) -> Option<Prompt> {
        let text = submission.text.take()?;
        Some(Prompt {
            images: self.store_images(session, std::mem::take(&mut submission.images)),
            ..text.as_str().into()
        })
    }

    pub(super) fn store_images(
        &mut self,
        session: SessionId,
        images: Vec<(String, Image)>,
    ) -> Vec<Attachment> {
        let store = |(name, image)| {
            let id = self.last_image.advance();
            self.journal.write(Write::Image { id, session, image });
            Attachment { id, name }
        };
        images.into_iter().map(store).collect()
    }

    pub(super) fn steer(&mut self, session: SessionId, prompt: Prompt) -> Option<TaskId> {
        self.record_event(session, Actor::Operator, None, prompt_event(&prompt, true));
        self.runs.get(session)?.deliver(prompt, "".into(), None, Order::Steer, &mut self.journal);
        self.runs.origin(session).task
    }

    /// The task with which a session goes on when it is resumed without a prompt.
    pub(super) async fn pick_up(&mut self, session: SessionId) -> Result<Option<TaskId>> {
        self.queue.hasten(session, &mut self.journal);
        let ended = self.cut_tasks(session).await?;
        if let Some(cut) = ended.first() {
            let (prompt, place) =
                match cut.delivered && cut.sequel.is_none() && self.sessions[session].thread.is_some() {
                    true => (
                        Prompt {
                            from: cut.prompt.from.clone(),
                            via: cut.prompt.via.clone(),
                            ..self.config.resume_prompt.as_str().into()
                        },
                        Placement::Resuming(cut.id),
                    ),
                    false => (cut.prompt.clone(), Placement::Front),
                };
            // Steering that the cut turn missed carries on by itself, and must come first. And the
            // prompt is queued already if the session was resumed and stopped while no slot was free.
            let carries_on = |head: &Task| {
                head.waits_for.is_empty()
                    && (head.steer && place != Placement::Front || head.prompt == prompt)
            };
            let queued = self.queue.head(session).filter(|head| carries_on(head)).cloned();
            let again =
                queued.unwrap_or_else(|| Task { sequel: cut.sequel, ..self.draft_after(cut, prompt, place) });
            self.carry_on(again, ended)?;
        }
        let next = || self.queue.head(session).map(|task| task.id);
        Ok(self.runs.origin(session).task.or_else(next))
    }

    /// The prompt takes the place of the task that was cut short, if there is one.
    async fn resume_with(&mut self, session: SessionId, prompt: Prompt) -> Result<TaskId> {
        let ended = self.cut_tasks(session).await?;
        match ended.first() {
            Some(cut) => self.carry_on(self.draft_after(cut, prompt, Placement::Front), ended),
            None => Ok(self.queue.add(session, prompt, Placement::Front, &mut self.journal)),
        }
    }

    async fn cut_tasks(&mut self, session: SessionId) -> Result<Vec<Task>> {
        match self.sessions[session].state.holds_queue() {
            true => self.journal.read(move |db| cut_tasks(db, session)).await,
            false => Ok(Vec::new()),
        }
    }

    fn draft_after(&self, cut: &Task, prompt: Prompt, place: Placement) -> Task {
        let mut again = self.queue.draft(cut.session, prompt);
        again.terms.priority = cut.terms.priority;
        self.queue.place(&mut again, place);
        again
    }

    /// `again` gets the terms and the dependants of what has ended.
    fn carry_on(&mut self, mut again: Task, ended: Vec<Task>) -> Result<TaskId> {
        (again.terms, again.schedule) =
            (Terms { priority: again.terms.priority, ..ended[0].terms.clone() }, ended[0].schedule);
        self.queue.succeed(again, &Parents::default(), ended, &mut self.journal)
    }

    /// Lets a held queue go on, with the variables of the shell that asked.
    pub(super) fn release(&mut self, id: SessionId, shell: Arc<Environment>) {
        if let Ok(entry) = self.config.profile(&self.paths, &self.sessions[id].profile) {
            let profile = Profile { spec: entry.spec(self.sessions[id].sandbox), shell };
            let before = self.sessions.set_shell(id, &profile, &mut self.journal);
            if let Some(run) = self.runs.get(id)
                && before
                    .is_none_or(|before| before.variables(&run.referred) != profile.variables(&run.referred))
            {
                self.runs.renew(id, Renewal::Wanted);
            }
        }
        self.lift_hold(id);
    }

    pub(super) fn lift_hold(&mut self, id: SessionId) {
        self.sessions.change(id, &mut self.journal, |session| {
            session.archived = false;
            if session.state.holds_queue() {
                session.state = SessionState::Idle;
                session.set_problem(None);
            }
        });
    }
}

/// The task of the session's last turn, if that was cut short. One that only carried on with
/// another comes behind that other, whose prompt says what is wanted.
fn cut_tasks(db: &Db, session: SessionId) -> Result<Vec<Task>> {
    let Some((_, Some(last))) = db.last_turn(session)? else { return Ok(Vec::new()) };
    let last =
        Some(db.task(last)?).filter(|last| matches!(last.state, TaskState::Interrupted | TaskState::Failed));
    let first = last.as_ref().and_then(|last| last.resumes).map(|first| db.task(first));
    first.into_iter().chain(last.map(Ok)).collect()
}
