//! The cockpit's copy of the sessions, tasks and approvals, in the order in which they are shown.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::tasks::Tasks;
use crate::{
    model::{Approval, ApprovalId, Budget, BudgetScope, ScheduleId, Session, SessionId, Stage, Team, TeamId},
    protocol::{Schedule, Update},
};

#[derive(Default)]
pub struct Board {
    pub sessions: HashMap<SessionId, Session>,
    pub tasks: Tasks,
    pub schedules: BTreeMap<ScheduleId, Schedule>,
    pub budgets: BTreeMap<BudgetScope, Budget>,
    pub approvals: BTreeMap<ApprovalId, Approval>,
    pub teams: HashMap<TeamId, Team>,
    /// The latest tool call of each session at work.
    pub activities: HashMap<SessionId, String>,
    /// The outline was made after the last change to these sessions.
    pub is_outlined: bool,
    /// The host's name, which the filter matches too.
    host: String,
    filter: String,
    /// Sorted when first needed after a change.
    session_order: OnceCell<Vec<SessionId>>,
}

impl Board {
    pub fn of(host: &str) -> Self {
        Self { host: host.to_owned(), ..Self::default() }
    }

    fn note_change(&mut self) {
        self.session_order.take();
        self.is_outlined = false;
    }

    /// Takes in the first part of a newer board, which is complete but for its sessions and tasks.
    pub fn overlay(&mut self, newer: &Self) {
        (self.approvals, self.teams) = (newer.approvals.clone(), newer.teams.clone());
        self.activities.clone_from(&newer.activities);
        self.sessions.extend(newer.sessions.clone());
        (self.schedules, self.budgets) = (newer.schedules.clone(), newer.budgets.clone());
        newer.tasks.iter().for_each(|task| self.tasks.insert(Box::new(task.clone())));
        self.note_change();
    }

    /// Gives the update back if it is not about the board.
    pub fn apply(&mut self, update: Update) -> Option<Update> {
        match update {
            Update::Session(session) if session.archived => {
                return self.apply(Update::SessionRemoved(session.id));
            }
            Update::Session(session) => {
                self.sessions.insert(session.id, Arc::unwrap_or_clone(session));
                self.note_change();
            }
            Update::SessionRemoved(id) => {
                self.sessions.remove(&id);
                self.activities.remove(&id);
                self.tasks.remove_session(id);
                self.note_change();
            }
            Update::Task(task) if self.sessions.contains_key(&task.session) => self.tasks.insert(task),
            Update::Schedule(schedule) => drop(self.schedules.insert(schedule.id, *schedule)),
            Update::ScheduleRemoved(id) => drop(self.schedules.remove(&id)),
            Update::Budget(budget) => drop(self.budgets.insert(budget.scope, *budget)),
            Update::BudgetRemoved(scope) => drop(self.budgets.remove(&scope)),
            Update::Approval(approval) => drop(self.approvals.insert(approval.id, *approval)),
            Update::ApprovalGone(id) => drop(self.approvals.remove(&id)),
            Update::Team(team) => drop(self.teams.insert(team.id, *team)),
            Update::TeamRemoved(id) => drop(self.teams.remove(&id)),
            Update::Activity(id, Some(activity)) => drop(self.activities.insert(id, activity)),
            Update::Activity(id, None) => drop(self.activities.remove(&id)),
            Update::Task(_) => {}
            other => return Some(other),
        }
        None
    }

    pub fn filter(&self) -> &str {
        &self.filter
    }

    pub fn set_filter(&mut self, filter: &str) {
        self.filter = filter.trim().to_lowercase();
        self.note_change();
    }

    /// The sessions that pass the filter; who needs the operator comes first.
    pub fn listed_sessions(&self) -> impl Iterator<Item = &Session> {
        let order = self.session_order.get_or_init(|| {
            let mut sessions: Vec<_> = self.sessions.values().filter(|one| self.passes_filter(one)).collect();
            sessions.sort_unstable_by_key(|session| session.attention_order());
            sessions.into_iter().map(|session| session.id).collect()
        });
        order.iter().map(|id| &self.sessions[id])
    }

    pub fn passes_filter(&self, session: &Session) -> bool {
        self.filter.split_whitespace().all(|word| self.matches(session, word))
    }

    /// A word such as `stage:conflict` looks only at that fact, and any other at all of them.
    fn matches(&self, session: &Session, word: &str) -> bool {
        let Session { id, name, agent, profile, state, cwd, .. } = session;
        let stage = Stage::of(session);
        let unread = if session.work.unread { "unread" } else { "" };
        let project = session.project();
        let (about, word) = match word.split_once(':') {
            Some(("stage", word)) => (stage.to_string(), word),
            Some(("agent", word)) => (format!("{agent} {profile}"), word),
            Some(("project", word)) => (project.file_name().unwrap_or_default().display().to_string(), word),
            _ => {
                let folders = format!(
                    "{} {}",
                    project.display(),
                    if session.isolation.is_some() { session.origin() } else { cwd }.display()
                );
                (
                    format!("{id} {}:{name} {agent} {profile} {state} {stage} {unread} {folders}", self.host),
                    word,
                )
            }
        };
        about.to_lowercase().contains(word)
    }

    pub fn team_of(&self, session: &Session) -> Option<&Team> {
        self.teams.get(&session.team?)
    }

    /// The session's team, if that is a race.
    pub fn race_of(&self, session: &Session) -> Option<&Team> {
        self.team_of(session).filter(|team| team.is_race)
    }

    pub fn approvals_of(&self, session: SessionId) -> impl Iterator<Item = &Approval> {
        self.approvals.values().filter(move |approval| approval.session == session)
    }
}
