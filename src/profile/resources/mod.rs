//! What a profile's agent is given through its own files: providers, servers, skills, prompts and
//! hooks, which can be applied, and the other parts of its settings, which can be edited.

mod apply;
mod catalog;
mod cc_switch;
mod endpoint;
mod record;
mod tabs;
pub(super) mod template;

use std::{
    io,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
pub use apply::{apply, unapply};
pub use endpoint::Provider;
pub use record::Record;
pub use tabs::{PROJECT_TAB, Tabs};

use super::{Profile, native::Document};
use crate::{
    config::{Config, Paths, ProfileEntry, resources::Section},
    model::{Environment, SandboxLevel, limits},
    workspace,
};

/// The files of a profile's agent, by their names within the agent's folder.
pub struct AgentFiles {
    pub entry: ProfileEntry,
    pub profile: Profile,
}

impl AgentFiles {
    pub fn of(config: &Config, paths: &Paths, shell: &Arc<Environment>, profile: &str) -> Result<Self> {
        let entry = config.profile(paths, profile)?;
        let profile = Profile { spec: entry.spec(SandboxLevel::Workspace), shell: shell.clone() };
        Ok(Self { entry, profile })
    }

    /// Where a file of the agent's folder lies.
    pub fn path(&self, name: &str) -> Result<PathBuf> {
        check_inside(name)?;
        let path = self
            .profile
            .own_file(name)
            .with_context(|| format!("{} keeps no settings of its own", self.entry.agent.title))?;
        super::check_unlinked(&self.entry, &path).map(|()| path)
    }

    pub fn document(&self, name: &str) -> Result<Document> {
        let path = self.path(name)?;
        Document::parse(&path, read_text(&path)?)
    }

    /// `hooks` finds `hook` too.
    fn section(&self, name: &str) -> Result<&Section> {
        let sections = &self.entry.agent.resources;
        let found =
            sections.iter().find(|section| section.name.trim_end_matches('s') == name.trim_end_matches('s'));
        found.with_context(|| {
            let known: Vec<_> = sections.iter().map(|section| section.name.as_str()).collect();
            let choice = if known.is_empty() {
                "it has none".to_owned()
            } else {
                format!("choose one of {}", known.join(", "))
            };
            format!("the profile {} has no part {name:?}; {choice}", self.entry.name)
        })
    }
}

fn check_inside(name: &str) -> Result<()> {
    let is_inside =
        !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(is_inside, "{name:?} is no name of a file within the profile");
    Ok(())
}

/// Empty if there is no such file.
pub fn read_text(path: &Path) -> Result<String> {
    if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return Ok(String::new());
    }
    let read = || {
        let bytes = workspace::read_start(path, limits::SETTINGS + 1)?;
        ensure!(bytes.len() <= limits::SETTINGS, "it has over {} MiB", limits::SETTINGS / limits::MIB);
        String::from_utf8(bytes).context("it is not UTF-8 text")
    };
    read().with_context(|| format!("reading {}", path.display()))
}
