//! Answers requests about profiles, for one client. All of it works on files, away from the daemon's loop.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};

use super::{
    SandboxPlan, SandboxRequest, Use, choose_level, launches,
    lifecycle::ProfileStore,
    resources::{self, AgentFiles, PROJECT_TAB, Provider, Record, Tabs},
    transfer, trusted_place, ungated_notice,
};
use crate::{
    config::{Config, Paths, Preset},
    model::{Environment, MountPlan, Offer, SandboxLevel},
    protocol::{Application, ProfileChange, ProfileDetails, ProfileList, ProfileSummary},
    workspace::Place,
};

pub struct ProfileService {
    config: Config,
    paths: Paths,
    shell: Arc<Environment>,
    place: Place,
}

impl ProfileService {
    pub fn new(paths: Paths, shell: Environment, cwd: &Path) -> Result<Self> {
        Ok(Self {
            config: Config::load(&paths)?,
            paths,
            shell: Arc::new(shell),
            place: Place::find_or_assume(cwd),
        })
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn store(&self) -> ProfileStore<'_> {
        ProfileStore { config: &self.config, paths: &self.paths }
    }

    pub fn tabs(&self) -> Tabs<'_> {
        Tabs {
            config: &self.config,
            paths: &self.paths,
            shell: &self.shell,
            workspace: &self.place.workspace,
        }
    }

    fn agent_files(&self, profile: &str) -> Result<AgentFiles> {
        AgentFiles::of(&self.config, &self.paths, &self.shell, profile)
    }

    pub fn provider(&self, profile: &str, named: Option<&str>) -> Result<Provider> {
        Provider::of(&self.agent_files(profile)?, &self.paths, named)
    }

    /// Gives a sentence that says what was done.
    pub fn change(&self, change: ProfileChange) -> Result<String> {
        let store = self.store();
        match change {
            ProfileChange::Create { profile, agent, preset, set } => {
                store.create(&profile, &agent, preset.as_deref(), &set)
            }
            ProfileChange::Set { profile, set } => store.set(&profile, &set),
            ProfileChange::Save { part, version, text } => self.tabs().save(&part, version, &text),
            ProfileChange::Rename { profile, to } => store.rename(&profile, &to),
            ProfileChange::Copy { profile, to } => transfer::copy(&store, &self.shell, &profile, &to),
            ProfileChange::Remove(profile) => store.remove(&profile),
            ProfileChange::Restore(profile) => store.restore(&profile),
            ProfileChange::Export { profile, to, credentials } => {
                transfer::export(&store, &self.shell, &profile, &to, credentials)
            }
            ProfileChange::Import { from, name } => transfer::import(&store, &from, name)
                .with_context(|| format!("cannot import {}", from.display())),
            ProfileChange::Apply(Application { profile, kind, resource }) => {
                resources::apply(&self.agent_files(&profile)?, &self.paths, kind, &resource)
            }
            ProfileChange::Unapply(Application { profile, kind, resource }) => {
                resources::unapply(&self.agent_files(&profile)?, kind, &resource)
            }
        }
    }

    pub fn list(&self) -> ProfileList {
        let summary = |name: String| match self.agent_files(&name) {
            Ok(agent_files) => self.summary(&agent_files),
            Err(error) => ProfileSummary {
                name,
                fully_gated: true,
                problem: Some(format!("{error:#}")),
                ..ProfileSummary::default()
            },
        };
        let preset =
            |name: String| Some(Offer::new(&name, &Preset::load(&self.paths, &name).ok()?.description));
        ProfileList {
            profiles: self.config.profile_names(&self.paths).into_iter().map(summary).collect(),
            presets: Preset::names(&self.paths).into_iter().filter_map(preset).collect(),
        }
    }

    fn summary(&self, AgentFiles { entry, profile }: &AgentFiles) -> ProfileSummary {
        let settings = &entry.settings;
        let sections = entry.agent.resources.iter().map(|section| section.name.clone());
        let sandbox =
            choose_level(None, entry, &self.config, &self.paths, &self.shell, &self.place.workspace)
                .map(|(level, _)| level)
                .ok()
                .or(settings.sandbox)
                .or(self.config.sandbox)
                .unwrap_or(SandboxLevel::Workspace);
        ProfileSummary {
            name: entry.name.clone(),
            agent: Some(entry.agent.name.clone()),
            description: settings.description.clone(),
            implicit: entry.is_implicit(),
            sandbox: Some(sandbox),
            network: sandbox.contains().then(|| settings.network.unwrap_or(self.config.network)),
            approvals: settings.approvals,
            model: settings.model.clone(),
            grants: entry.grants.clone(),
            isolate_project: settings.isolate_project,
            fully_gated: profile.spec.is_gated() && profile.answering_hook(None).is_none(),
            tabs: sections.chain(settings.isolate_project.then(|| PROJECT_TAB.to_owned())).collect(),
            problem: profile
                .program()
                .err()
                .map(|error| error.to_string())
                .or_else(|| profile.mistakes().pop()),
        }
    }

    /// `trust` is the operator's answer for the workspace.
    pub fn show(&self, name: &str, trust: Option<bool>) -> Result<ProfileDetails> {
        let Self { config, paths, shell, place } = self;
        let agent_files = self.agent_files(name)?;
        let AgentFiles { entry, profile } = &agent_files;
        let trusted = trusted_place(entry, place, profile.trust(place, trust));
        let mut details = ProfileDetails {
            summary: self.summary(&agent_files),
            file: paths.profile_file(name),
            folder: profile.agent_folder(),
            applied: Record::load(entry)?.0.iter().map(|one| format!("{} {}", one.kind, one.name)).collect(),
            launches: launches::latest(entry),
            workspace: place.workspace.clone(),
            mounts: MountPlan::default(),
            warnings: Vec::from_iter(profile.answering_hook(trusted.as_ref()).as_deref().map(ungated_notice)),
        };
        details.summary.fully_gated &= details.warnings.is_empty();
        details.warnings.extend(entry.agent.cautions());
        let planned =
            choose_level(None, entry, config, paths, shell, &place.workspace).and_then(|(level, notice)| {
                details.warnings.extend(notice);
                let request = SandboxRequest {
                    config,
                    paths,
                    entry,
                    profile,
                    place,
                    level,
                    trusted: trusted.as_ref(),
                    purpose: Use::Supervised,
                    session: None,
                };
                level.contains().then(|| SandboxPlan::new(request)).transpose()
            });
        match planned {
            Ok(None) => {}
            Ok(Some(planned)) => {
                details.mounts = planned.spec.plan;
                details.warnings.extend(planned.warnings);
            }
            Err(error) => details.warnings.push(format!("It cannot start here: {error:#}.")),
        }
        Ok(details)
    }
}
