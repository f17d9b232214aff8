//! The teams, and the limits on what their members send each other.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::{call::Opening, connection::Door, intake, journal::Journal, opening};
use crate::{
    config::{
        Config,
        teams::{self, Role, Template},
    },
    model::{
        Environment, MessageKind, Offer, Sender, SessionId, TaskId, Team, TeamId, TeamMessage, limits, text,
    },
    protocol::{NewSession, NewTeam, Reply, Topic, Update},
    store::Write,
};

/// A team keeps so many for its view. The transcripts have all.
const MESSAGES: usize = 100;

pub struct Teams {
    all: BTreeMap<TeamId, Team>,
    pub last_id: TeamId,
}

/// A new team, with all that could be refused checked already.
pub struct Founding {
    pub wish: NewTeam,
    pub template: Template,
    /// One for each role.
    pub openings: Vec<Opening>,
    pub config: Arc<Config>,
    pub shell: Arc<Environment>,
    pub warnings: Vec<String>,
}

pub async fn templates(door: &Door) -> Result<Reply> {
    let (config, paths) = (intake::load(&door.paths).await?, door.paths.clone());
    let offer = move |paths: &_, name: String| {
        let about = Template::load(paths, &config, &name)
            .map_or_else(|error| format!("{error:#}"), |template| template.description);
        Offer::new(name, &about)
    };
    Ok(Reply::Templates(
        spawn_blocking(move || teams::names(&paths).into_iter().map(|name| offer(&paths, name)).collect())
            .await?,
    ))
}

pub async fn prepare(wish: NewTeam, door: &Door) -> Result<Founding> {
    limits::check_prompt(&wish.goal)?;
    let (config, shell) = (intake::load(&door.paths).await?, Arc::new(wish.environment.clone()));
    let (paths, own, name) = (door.paths.clone(), config.clone(), wish.template.clone());
    let template = spawn_blocking(move || Template::load(&paths, &own, &name)).await??;
    let is_for = |role: &Role, name: &String| [&role.name, &role.kind].contains(&name);
    for name in wish.players.iter().filter_map(|(role, _)| role.as_ref()) {
        ensure!(
            template.roles.iter().any(|role| is_for(role, name)),
            "the template {} has no role {name}",
            template.name
        );
    }
    let known = opening::survey(
        intake::find(&wish.cwd).await?,
        config.clone(),
        shell.clone(),
        None,
        &door.paths,
        &door.reader,
    )
    .await?;
    let missing = |name: &String| {
        known.iter().find(|agent| agent.name == *name).and_then(|agent| agent.missing.clone())
    };
    let (mut openings, mut warnings) = (Vec::new(), Vec::new());
    for role in &template.roles {
        let named =
            wish.players.iter().rfind(|(name, _)| name.as_ref().is_some_and(|name| is_for(role, name)));
        let given = named
            .or_else(|| wish.players.iter().rfind(|(name, _)| name.is_none()))
            .map(|(_, profile)| profile);
        let profile = given
            .or_else(|| role.players.iter().find(|name| missing(name).is_none()))
            .or(role.players.first())
            .cloned();
        let Role { sandbox, approvals, is_isolated: isolate, .. } = *role;
        let (cwd, model, trust) =
            (wish.cwd.clone(), role.model.clone().filter(|_| given.is_none()), wish.trust.then_some(true));
        let decided = async {
            profile.as_ref().and_then(missing).map_or(Ok(()), |why| Err(anyhow::Error::msg(why)))?;
            let session = NewSession {
                profile,
                cwd,
                model,
                sandbox,
                approvals,
                isolate,
                trust,
                ..NewSession::default()
            };
            opening::decide(session, &config, &shell, &door.paths, &door.reader, &mut warnings).await
        };
        openings.push(
            decided.await.with_context(|| {
                format!("the role {} cannot be filled, so nothing was started", role.name)
            })?,
        );
    }
    warnings.sort();
    warnings.dedup();
    Ok(Founding { wish, template, openings, config, shell, warnings })
}

impl Teams {
    pub fn new(saved: Vec<Team>, last_id: TeamId) -> Self {
        Self { all: saved.into_iter().map(|team| (team.id, team)).collect(), last_id }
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
        found.with_context(|| format!("there is no team {wanted:?}; `pilothouse team list` shows them"))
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

    /// Gives what it owed before.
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

    /// Without a task, the message was not sent.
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
