//! Starts what may start, and words each turn's prompt.

use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;

use super::{Supervisor, schedules, turns::prompt_event};
use crate::{
    agent::{Check, Order},
    daemon::{
        journal::Origin,
        launch::Launch,
        machine::Input,
        runs::{Run, Turn},
    },
    model::{
        Actor, Event, EventBody, Outcome, Problem, Prompt, Reason, Session, SessionId, SessionState, Task,
        text,
    },
};

const BEGUN: &str =
    "This task was begun earlier, and cut short. Check what is already done before you go on.";

/// A slash command must stand first, and reaches no model.
fn is_slash_command(prompt: &Prompt) -> bool {
    prompt.heading().is_none() && prompt.text.trim_start().starts_with('/')
}

impl Supervisor {
    /// Starts queued tasks in order while slots are free. A session that waits on a person holds none.
    pub(super) fn schedule(&mut self) {
        while std::mem::take(&mut self.should_schedule) && !self.closing {
            self.mind_budgets();
            self.show_holds();
            let busy = self
                .runs
                .iter()
                .filter(|(session, _)| self.sessions[*session].state == SessionState::Running)
                .count();
            let ready = |task: &&Task| {
                task.is_ready()
                    && self.sessions[task.session].state == SessionState::Idle
                    && !self.chores.holds(task.session)
                    && self.runs.get(task.session).is_none_or(|run| run.machine.is_idle() && !run.is_attended)
            };
            let free = self.config.max_parallel.saturating_sub(busy);
            let due: Vec<_> = self.queue.heads().into_iter().filter(ready).take(free).cloned().collect();
            due.into_iter().for_each(|task| self.begin(task));
        }
    }

    /// An idle session has the reason of its next task.
    fn show_holds(&mut self) {
        let outdated = |session: &Session| {
            let held = self.queue.head(session.id).filter(|task| task.reason.is_some());
            let is_same = session.detail.as_ref() == held.and_then(|task| task.detail.as_ref());
            (session.state == SessionState::Idle && !is_same).then(|| (session.id, held.map(Task::abridged)))
        };
        for (id, held) in Vec::from_iter(self.sessions.iter().filter_map(outdated)) {
            let (task, until) =
                (held.as_ref().map(|task| task.id), held.as_ref().and_then(|task| task.resumes_at));
            let hold = held.and_then(|task| task.reason.zip(task.detail));
            self.sessions.change(id, &mut self.journal, |session| {
                (session.reason, session.detail) = hold.clone().unzip()
            });
            if let Some((reason, text)) = hold {
                self.report_hold(id, task, &text);
                self.journal.record(
                    Origin { session: id, turn: None, task },
                    Actor::Pilothouse,
                    EventBody::TaskHeld { reason, text, until },
                );
            }
        }
    }

    fn begin(&mut self, task: Task) {
        let session = task.session;
        if self.runs.get(session).is_some_and(Run::must_renew) {
            return self.step(session, Input::Retire);
        }
        self.settle_debt(session);
        let (launched, (by, prompt), now) =
            (self.ensure_running(session), self.next_prompt(&task), Timestamp::now());
        let turn = self.runs.open_turn(session, Some(task.id), &mut self.journal);
        self.queue.start(task.id, now, &mut self.journal);
        self.sessions.change(session, &mut self.journal, |session| {
            (session.state, session.active_at) = (SessionState::Running, now)
        });
        tracing::info!(task = %task.id, %session, "task started");
        let origin = Origin { session, turn: Some(turn), task: Some(task.id) };
        let asked = self.journal.record(origin, by, prompt_event(&prompt, false));
        match launched {
            Ok(()) => {
                self.deliver(&task, prompt, &asked);
                self.step(session, Input::Begin);
            }
            Err(problem) => {
                self.conclude(session, Some(Turn { id: turn, task: Some(task.id) }), Outcome::Failed(problem))
            }
        }
    }

    /// A task that has begun goes on without its prompt, as long as that is the last one in the conversation.
    fn next_prompt(&self, task: &Task) -> (Actor, Prompt) {
        let (session, follow_up) = (&self.sessions[task.session], task.progress.follow_up.as_deref());
        let is_known =
            task.delivered && session.thread.is_some() && task.progress.turn_at == Some(session.active_at);
        let is_prose = task.sequel.is_none() && !is_slash_command(&task.prompt);
        let with = |more: &str| Prompt {
            text: format!("{}\n\n{more}", task.prompt.text).into(),
            ..task.prompt.clone()
        };
        let prompt = match follow_up {
            Some(follow_up) if is_known || !is_prose => follow_up.into(),
            Some(follow_up) => with(follow_up),
            None if is_prose && is_known => self.config.resume_prompt.as_str().into(),
            None if is_prose && task.delivered => with(BEGUN),
            None => task.prompt.clone(),
        };
        let by = match &task.prompt.from {
            _ if task.sequel.is_some() || task.progress.turns > 0 => Actor::Pilothouse,
            Some(_) => Actor::Agent,
            None => Actor::Operator,
        };
        (by, prompt)
    }

    fn deliver(&mut self, task: &Task, mut prompt: Prompt, asked: &Event) {
        let time_left = self
            .time_limit_of(task)
            .map(|limit| limit.saturating_sub(Duration::from_millis(task.progress.worked_ms)));
        let Some(run) = self.runs.get_mut(task.session) else { return };
        let Session { untold, handover, .. } = &self.sessions[task.session];
        run.is_telling = !is_slash_command(&prompt);
        (run.told, run.tally.time_left) = (if run.is_telling { untold.len() } else { 0 }, time_left);
        if run.is_telling {
            let preface = task.schedule.filter(|_| prompt == task.prompt).map(|_| schedules::preface());
            if let Some(heading) = prompt.heading().or(preface) {
                prompt.text = format!("[Pilothouse] {heading}\n\n{}", prompt.text).into();
            }
            if run.told > 0 {
                prompt.text =
                    format!("[Pilothouse] {}\n\n{}", untold.join("\n[Pilothouse] "), prompt.text).into();
            }
            if let Some(handover) = handover {
                prompt.text = format!("{handover}\n\n# Your task now\n\n{}", prompt.text).into();
            }
        }
        run.witness(asked);
        let cue = if task.sequel.is_some() { "".into() } else { task.prompt.text.clone() };
        let patience = Duration::from_secs(self.config.tasks.check_seconds.get().into());
        let delay = Duration::from_secs(self.config.tasks.check_delay_seconds.into());
        let check = task.terms.check.clone().map(|command| Check { command, patience, delay });
        run.deliver(prompt, cue, check, Order::Prompt, &mut self.journal);
    }

    fn time_limit_of(&self, task: &Task) -> Option<Duration> {
        let seconds = task.terms.time_limit_seconds.or(self.config.tasks.time_limit_seconds.map(Into::into));
        seconds.map(|seconds| Duration::from_secs(seconds.into()))
    }

    pub(super) fn end_overtime(&mut self, id: SessionId) {
        let limit = self.runs.origin(id).task.and_then(|task| self.time_limit_of(self.queue.get(task)?));
        let span = limit
            .map(|limit| format!(" of {}", text::duration(limit.try_into().unwrap_or_default())))
            .unwrap_or_default();
        self.step(
            id,
            Input::Halt(Outcome::Failed(Problem::new(
                Reason::TimeLimit,
                format!("The task has reached its time limit{span}."),
            ))),
        );
    }

    fn ensure_running(&mut self, id: SessionId) -> Result<(), Problem> {
        if self.runs.get(id).is_none() {
            self.runs.launch(self.launch_of(id)?, self.config.patience, &mut self.journal);
        }
        Ok(())
    }

    pub(super) fn launch_of(&self, id: SessionId) -> Result<Launch, Problem> {
        let session = self.sessions[id].clone();
        self.config.registry.get(&session.agent).map_err(|error| {
            Problem::new(Reason::Missing, format!("{error}. Add it to config.toml again."))
        })?;
        let entry = self.config.profile(&self.paths, &session.profile).and_then(|entry| {
            ensure!(
                entry.agent.name == session.agent,
                "the profile {} is no longer one of {}",
                entry.name,
                session.agent
            );
            Ok(entry)
        });
        let entry = entry.map_err(|error| Problem::new(Reason::Settings, format!("{error:#}.")))?;
        Ok(Launch {
            is_for_agent: true,
            session,
            paths: self.paths.clone(),
            config: self.config.clone(),
            entry,
            shell: self.sessions.shell(id),
            attendance: None,
            memory: self.memory.clone(),
            reader: self.journal.reader(),
            cost_left_usd: self.cost_left(id),
        })
    }
}
