//! Decides what a request for a new session leaves open: its profile, its sandbox and its mode.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result, ensure};
use tokio::task::spawn_blocking;

use super::{project, start_point};
use crate::{
    config::{Config, Paths, ProfileEntry},
    daemon::{journal::Reader, user_git::project_git},
    model::{
        ApprovalMode, Environment, NetworkMode, SandboxLevel, Sentence, Session, SessionRef, SharedPath,
        StartPoint,
    },
    policy::Classifier,
    profile::{self, Profile},
    protocol::{AgentStatus, NewSession, Trust},
    workspace::{Place, checkout, identity},
};

/// A new session, with all that was left open decided.
pub struct ResolvedSession {
    pub request: NewSession,
    pub entry: ProfileEntry,
    pub place: Place,
    /// Present if that place is in a linked worktree.
    pub main_worktree: Option<PathBuf>,
    pub sandbox: SandboxLevel,
    pub network: NetworkMode,
    pub approvals: ApprovalMode,
    /// The folder of all checkouts, if the session is to have one.
    pub checkouts: Option<PathBuf>,
    pub from: Option<StartPoint>,
    /// Why it has no sandbox, if it should have had one.
    pub notice: Option<String>,
}

impl ResolvedSession {
    pub fn project(&self) -> &Path {
        self.main_worktree.as_ref().unwrap_or(&self.place.workspace)
    }
}

pub async fn decide(
    request: NewSession,
    config: &Arc<Config>,
    shell: &Arc<Environment>,
    paths: &Paths,
    reader: &Reader,
    warnings: &mut Vec<String>,
) -> Result<ResolvedSession> {
    decide_after(request, Vec::new(), config, shell, paths, reader, warnings).await
}

/// Like [`decide`], but a checkout starts from the work of `parents`, unless the request says otherwise.
pub async fn decide_after(
    request: NewSession,
    parents: Vec<Session>,
    config: &Arc<Config>,
    shell: &Arc<Environment>,
    paths: &Paths,
    reader: &Reader,
    warnings: &mut Vec<String>,
) -> Result<ResolvedSession> {
    let named_parent = match request.from.clone() {
        Some(name) => reader.read(move |db| Ok(db.find_session(&SessionRef(name)).ok())).await?,
        None => None,
    };
    let place = super::find_place(&request.cwd).await?;
    let named = request.profile.clone().or_else(|| config.default_agent.clone());
    let agents =
        agent_statuses(place.clone(), config.clone(), shell.clone(), named.clone(), paths, reader).await?;
    let agent = agents.into_iter().find(|agent| {
        named.is_some() || agent.missing.is_none() && !agent.scripted && agent.name == agent.agent
    });
    let agent = agent.with_context(|| {
        Sentence::from("no agent is installed. ")
            .command("doctor")
            .text(" says how to get one, and `pilothouse demo` or `--agent script` needs none")
    })?;
    if request.isolate && request.setup.is_none() && request.trust != Some(true) {
        let found =
            project::commands_at(&place, &place.workspace, std::slice::from_ref(&agent), reader).await?;
        warnings.extend(found.offered_setup.map(|command| {
            format!(
                "The project has no packages installed that a checkout could get. `pilothouse project setup --lock-file` has each new checkout run `{command}`, and `--none` ends this note."
            )
        }));
    }
    warnings.extend(agent.missing);
    if request.trust != Some(true) && matches!(agent.trust, Trust::Declined | Trust::Unasked) {
        warnings.push(profile::untrusted_notice(&place.workspace));
    }

    let (config, shell, paths) = (config.clone(), shell.clone(), paths.clone());
    let masker = reader.masker().clone();
    let decide = move || {
        // The first prompt is logged before any agent starts.
        if let Ok(classifier) =
            Classifier::new(&paths, &place.workspace, &place.cwd, shell.home(), SandboxLevel::Off)
        {
            masker.learn(classifier.secret_values());
        }
        let entry = config.profile(&paths, &agent.name)?;
        let mut opening = settle(request, entry, place, &config, &paths, &shell)?;
        let (workspace, mut is_dirty) = (&opening.place.workspace, false);
        if opening.request.isolate {
            let git = project_git(&shell, workspace)?;
            is_dirty = checkout::check_project(workspace, &git)?;
            opening.from = start_point::choose(&opening.request, workspace, &git, named_parent, &parents)?;
            is_dirty &= opening.from.is_none() && opening.request.from.is_none();
            opening.checkouts = Some(checkout::root(&paths.checkouts)?);
        }
        anyhow::Ok((opening, is_dirty))
    };
    let (opening, is_dirty) = spawn_blocking(decide).await??;
    warnings.extend(opening.notice.clone());
    warnings.extend(is_dirty.then(|| {
        "The checkout starts from the project's last commit, without your uncommitted changes. `--from uncommitted` takes them along.".to_owned()
    }));
    Ok(opening)
}

/// Chooses the sandbox and the mode. It looks at the disk.
pub fn settle(
    mut request: NewSession,
    entry: ProfileEntry,
    place: Place,
    config: &Config,
    paths: &Paths,
    shell: &Environment,
) -> Result<ResolvedSession> {
    let (sandbox, notice) =
        profile::choose_level(request.sandbox, &entry, config, paths, shell, &place.workspace)?;
    request.approvals.map(|mode| mode.check(sandbox)).transpose()?;
    let network = request.network.or(entry.settings.network).unwrap_or(config.network);
    // Without a sandbox, the default mode is ignored, but one that was asked for is refused.
    if request.network.is_some() || network == NetworkMode::None {
        network.check(sandbox)?;
    }
    request.effort = request.effort.or(entry.settings.effort.clone());
    request.effort.iter().try_for_each(|effort| entry.agent.check_effort(effort))?;
    for folder in &mut request.add_dirs {
        *folder =
            profile::check_shared(&SharedPath { path: folder.clone(), write: true }, shell.home(), paths)?
                .path;
        ensure!(folder.is_dir(), "{} is not a folder; `session mount` shows a single file", folder.display());
    }
    // A default gives way where it was meant for a sandbox, and there is none.
    let default = entry
        .settings
        .approvals
        .or(config.approvals)
        .filter(|mode| notice.is_none() && mode.check(sandbox).is_ok());
    let approvals = request.approvals.or(default).unwrap_or(ApprovalMode::default_for(sandbox));
    Ok(ResolvedSession {
        main_worktree: identity::main_worktree(&place.workspace),
        request,
        entry,
        place,
        sandbox,
        network,
        approvals,
        checkouts: None,
        from: None,
        notice,
    })
}

/// All profiles that can be read, or `only` one, which must be. It looks at the disk.
pub fn profiles(only: Option<&str>, config: &Config, paths: &Paths) -> Result<Vec<ProfileEntry>> {
    Ok(match only {
        Some(name) => vec![config.profile(paths, name)?],
        None => {
            config.profile_names(paths).iter().filter_map(|name| config.profile(paths, name).ok()).collect()
        }
    })
}

/// The operator's answer to whether the project around `place` is trusted.
pub async fn trust(place: &Place, reader: &Reader) -> Result<Option<bool>> {
    let place = place.clone();
    let (project, workspace) = spawn_blocking(move || (place.project(), place.workspace)).await?;
    reader.read(move |db| db.trust(&workspace, &project)).await
}

/// How each profile, or `only` one, would fare in `place`. The best choice comes first.
pub async fn agent_statuses(
    place: Place,
    config: Arc<Config>,
    shell: Arc<Environment>,
    only: Option<String>,
    paths: &Paths,
    reader: &Reader,
) -> Result<Vec<AgentStatus>> {
    let (answer, paths) = (trust(&place, reader).await?, paths.clone());
    let inspect = move || {
        let entries = profiles(only.as_deref(), &config, &paths)?;
        let status = |entry: ProfileEntry| {
            let profile = Profile { spec: entry.spec(SandboxLevel::Workspace), shell: shell.clone() };
            AgentStatus {
                title: if entry.is_implicit() { entry.agent.title.clone() } else { entry.name.clone() },
                agent: entry.agent.name.clone(),
                scripted: entry.agent.scripted,
                missing: profile.program().err().map(|error| error.to_string()),
                trust: if entry.settings.isolate_project {
                    Trust::NoEffect
                } else {
                    profile.trust(&place, answer)
                },
                name: entry.name,
            }
        };
        let mut agents: Vec<_> = entries.into_iter().map(status).collect();
        agents.sort_by_key(|agent| {
            (config.default_agent.as_ref() != Some(&agent.name), agent.missing.is_some(), agent.scripted)
        });
        Ok(agents)
    };
    spawn_blocking(inspect).await?
}
