//! The teams, and the limits on what their members send each other.

mod messages;
mod requests;
mod start;
mod tools;
mod trial;

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;

use super::{
    context::{Area, Context, Notification},
    journal::Journal,
};
use crate::{
    model::{MessageKind, Sender, Sentence, SessionId, TaskId, Team, TeamId, TeamMessage, text},
    protocol::{Topic, Update},
    store::{Db, Write},
};

pub use self::{requests::admit, tools::call_tool};

/// How many messages a team keeps for its view. The transcripts have all.
const MESSAGES: usize = 100;

pub struct Teams {
    all: BTreeMap<TeamId, Team>,
    pub last_id: TeamId,
}

impl Teams {
    pub fn restore(db: &Db) -> Result<Self> {
        Ok(Self {
            all: db.teams()?.into_iter().map(|team| (team.id, team)).collect(),
            last_id: db.counters()?.team,
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Team> {
        self.all.values()
    }

    pub fn find(&self, wanted: &str) -> Result<&Team> {
        let found = wanted
            .parse()
            .ok()
            .and_then(|id| self.all.get(&id))
            .or_else(|| self.iter().find(|team| team.name == wanted));
        found.with_context(|| {
            Sentence::hint(format!("there is no team {wanted:?}"), "team list", "shows them")
        })
    }

    pub fn of(&self, session: SessionId) -> Option<&Team> {
        self.iter().find(|team| team.role_of(session).is_some())
    }

    pub fn save(&mut self, team: Team, journal: &mut Journal) {
        journal.write(Write::Team(Box::new(team.clone())));
        journal.push(Topic::Board, Update::Team(Box::new(team.clone())));
        self.all.insert(team.id, team);
    }

    pub fn remove(&mut self, id: TeamId, journal: &mut Journal) {
        self.all.remove(&id);
        journal.write(Write::RemoveTeam(id));
        journal.push(Topic::Board, Update::TeamRemoved(id));
    }

    /// Sets the interrupted task whose result the session owes a teammate. Gives the one that it owed before.
    pub fn owe(
        &mut self,
        session: SessionId,
        debt: Option<(TaskId, Sender)>,
        journal: &mut Journal,
    ) -> Option<(TaskId, Sender)> {
        let mut team = self.of(session)?.clone();
        let member = team
            .members
            .iter_mut()
            .find(|member| member.session == session)
            .filter(|member| member.owes != debt)?;
        let before = std::mem::replace(&mut member.owes, debt);
        self.save(team, journal);
        before
    }

    /// Adds a message to the team's view. Without a task, the message was not sent.
    pub fn note(
        &mut self,
        from: &Sender,
        to: &str,
        task: Option<TaskId>,
        words: &str,
        journal: &mut Journal,
    ) {
        let Some(mut team) = self.of(from.session).cloned() else { return };
        team.turns += u32::from(task.is_some());
        team.messages.push(TeamMessage {
            at: Timestamp::now(),
            from: from.role.clone(),
            to: to.to_owned(),
            kind: from.kind,
            task,
            text: text::one_line(words, 200),
        });
        team.messages.drain(..team.messages.len().saturating_sub(MESSAGES));
        self.save(team, journal);
    }
}

/// Refuses a session that is in no race.
pub fn check_entry(cx: &Context, session: SessionId) -> Result<()> {
    let is_entry = cx.area::<Teams>().of(session).is_some_and(|team| team.is_race);
    ensure!(is_entry, "{} is in no race; land it without --winner", cx.sessions.get(session)?.name);
    Ok(())
}

/// Why a message cannot go, if it cannot. A result always can, since someone waits for it.
pub fn limit_met(team: &Team, from: &Sender) -> Option<String> {
    match from.kind {
        MessageKind::Result => None,
        _ if from.hops > team.max_hops => Some(format!(
            "the limit of {} in a row is reached",
            text::plural(team.max_hops as usize, "message")
        )),
        _ => (team.turns >= team.max_turns).then(|| {
            format!("the team's limit of {} is reached", text::plural(team.max_turns as usize, "turn"))
        }),
    }
}

impl Area for Teams {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match notification {
            Notification::TaskStarted(id) => messages::cancel_owed_result(self, cx, *id),
            Notification::TaskEnded { task: Some(task), outcome, said, .. } => {
                messages::return_result(self, cx, task, outcome, said.clone())
            }
            Notification::SessionRemoved(id) => messages::leave(self, cx, *id),
            _ => {}
        }
        Ok(())
    }

    fn board(&self, _: &Context) -> Vec<Update> {
        self.iter().map(|team| Update::Team(Box::new(team.clone()))).collect()
    }
}
