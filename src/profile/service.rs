//! Answers requests about profiles, for one client. All of it works on files, away from the daemon's loop.

use std::{path::Path, sync::Arc};

use anyhow::Result;

use super::{
    Profile, SandboxPlan, Use, Wanted, choose_level, launches,
    resources::{Outfit, Record},
    trusted_place, ungated_notice,
};
use crate::{
    config::{Config, Paths, Preset},
    model::{Environment, MountPlan, Offer, SandboxLevel},
    protocol::{ProfileDetails, ProfileList, ProfileSummary},
    workspace::Place,
};

/// The tab of an isolated profile's own project files.
pub const PROJECT_TAB: &str = "project";

pub struct ProfileService {
    pub(super) config: Config,
    pub(super) paths: Paths,
    pub(super) shell: Arc<Environment>,
    pub(super) place: Place,
}

impl ProfileService {
    pub fn new(paths: Paths, shell: Environment, cwd: &Path) -> Result<Self> {
        Ok(Self { config: Config::load(&paths)?, paths, shell: Arc::new(shell), place: Place::imagine(cwd) })
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub(super) fn outfit(&self, name: &str) -> Result<Outfit> {
        let entry = self.config.profile(&self.paths, name)?;
        Ok(Outfit {
            profile: Profile { spec: entry.spec(SandboxLevel::Workspace), shell: self.shell.clone() },
            entry,
        })
    }

    pub fn list(&self) -> ProfileList {
        let summary = |name: String| match self.outfit(&name) {
            Ok(outfit) => self.summary(&outfit),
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

    fn summary(&self, Outfit { entry, profile }: &Outfit) -> ProfileSummary {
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
        let outfit = self.outfit(name)?;
        let Outfit { entry, profile } = &outfit;
        let trusted = trusted_place(entry, place, profile.trust(place, trust));
        let mut details = ProfileDetails {
            summary: self.summary(&outfit),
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
                let wanted = Wanted {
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
                level.contains().then(|| SandboxPlan::new(wanted)).transpose()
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
