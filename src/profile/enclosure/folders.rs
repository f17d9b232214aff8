//! Opens the workspace and the profile's own mounts, and keeps what runs outside later from being changed through them.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;

use super::{Survey, Use, Wanted, agent, git, real};
use crate::{
    config::{AgentSpec, DriverKind},
    model::{MountKind, Sight},
    profile::Profile,
    sandbox::Guard,
};

impl Survey<'_> {
    pub(super) fn workspace(&mut self) -> Result<()> {
        let Wanted { config, place, .. } = self.wanted;
        self.open(&place.workspace, "the workspace");
        // Placeholders for every agent that there is would litter the workspace.
        let shell = &self.wanted.profile.shell;
        let is_at_hand = |agent: &&Arc<AgentSpec>| {
            agent.driver != DriverKind::Acp
                || Profile { spec: Arc::clone(agent), shell: shell.clone() }.program().is_ok()
        };
        let of_agents = config
            .registry
            .iter()
            .filter(is_at_hand)
            .flat_map(|agent| agent.home.iter().flat_map(|home| &home.guarded));
        let Wanted { entry, trusted, purpose, .. } = self.wanted;
        let loads_project =
            !entry.settings.isolate_project && (trusted.is_some() || purpose == Use::Interactive);
        let (always, mut empty) = (Vec::from_iter(of_agents), Vec::new());
        for folder in place.folders() {
            let existing = config.containment.guarded.iter().filter(|name| folder.join(name).exists());
            for name in always.iter().copied().chain(existing) {
                let (path, content) = (
                    folder.join(name.trim_end_matches('/')),
                    (!name.ends_with('/')).then(|| self.blank(name)),
                );
                self.guard(&path, content.as_deref(), "runs outside later");
                if !path.exists()
                    || path.is_file() && content == Some(git::read(&path))
                    || path.read_dir().is_ok_and(|mut entries| entries.next().is_none())
                {
                    empty.push(path);
                }
            }
            let needed = self.wanted.profile.spec.home.iter().flat_map(|home| &home.needed);
            for (name, content) in needed.filter(|_| loads_project) {
                let path = real(&folder.join(name));
                let has_folder = path.parent().is_some_and(|parent| {
                    parent.is_dir() || self.found.duties.guards.iter().any(|guard| guard.path == parent)
                });
                if has_folder && path.starts_with(&place.workspace) && !path.is_symlink() {
                    self.found.plan.add(&path, MountKind::ReadOnly(path.clone()), "the agent needs it");
                    self.found.duties.guards.push(Guard { path, content: Some(content.clone()), mask: None });
                }
            }
        }
        empty.extend(self.placeholders_of_others());
        let masked = self.isolate();
        self.git(&empty, masked)
    }

    /// The profile's own mounts and grants.
    pub(super) fn own_wishes(&mut self) -> Result<()> {
        let Wanted { config, entry, profile, .. } = self.wanted;
        for name in &entry.grants {
            let grant = config.grant(name)?;
            self.paths(&grant.paths).iter().for_each(|path| self.reveal(path, &format!("the grant {name}")));
            let given = |name: &String| Some((name.clone(), Some(profile.shell.get(name)?.to_owned())));
            self.found.variables.extend(grant.variables.iter().filter_map(given));
        }
        let read = entry.settings.read.iter().map(|path| (path, MountKind::ReadOnly as fn(_) -> _));
        for (written, kind) in
            read.chain(entry.settings.write.iter().map(|path| (path, MountKind::Writable as fn(_) -> _)))
        {
            match self.path(written).and_then(|path| Some((path.canonicalize().ok()?, path))) {
                Some((target, _)) if target == self.home => anyhow::bail!(
                    "the profile {} mounts your whole home; use the level config or off",
                    entry.name
                ),
                Some((target, path)) => {
                    self.found.plan.add(&target, kind(target.clone()), "the profile's own mount");
                    self.reveal(&path, "the profile's own mount");
                }
                None => self.found.warnings.push(format!(
                    "The profile {} mounts {written}, which is no existing whole path.",
                    entry.name
                )),
            }
        }
        Ok(())
    }

    pub(super) fn hide_pilothouse(&mut self) {
        let paths = self.wanted.paths;
        for folder in [real(&paths.config), real(&paths.data)] {
            if self.found.plan.sight(&folder) != Sight::Hidden && folder.is_dir() {
                self.found.plan.add(&folder, MountKind::Private, "Pilothouse's own");
            }
        }
        // These may be links into a repository of dot files, and so may those of every agent.
        let entries =
            |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let own = entries(paths.config.clone())
            .filter(|path| path.is_symlink() || path.ends_with("profiles") || path.ends_with("registry"));
        let own = own
            .chain([paths.config_file(), paths.rules_file(), paths.library_file(), paths.hosts_file()])
            .chain(entries(paths.config.join("profiles")));
        own.filter(|path| !self.wanted.place.workspace.starts_with(real(path)))
            .collect::<Vec<_>>()
            .iter()
            .for_each(|path| self.guard_existing(path, "Pilothouse's own"));
        for layout in self.wanted.config.registry.iter().flat_map(|agent| &agent.home) {
            let folder = self.home.join(&layout.folder);
            let settings = layout.settings.iter().chain(&layout.emptied).map(|name| folder.join(name));
            for path in
                settings.chain(layout.state.as_ref().map(|name| self.home.join(name))).collect::<Vec<_>>()
            {
                self.guard_existing(&path, "runs outside later");
            }
        }
    }

    /// A folder could be renamed away with what is protected in it, unless it is a mount itself.
    pub(super) fn pin_folders(&mut self) {
        for mount in self.found.plan.mounts().to_vec() {
            let Some(outer) =
                mount.path.parent().and_then(|parent| self.found.plan.covering(parent)).cloned()
            else {
                continue;
            };
            let MountKind::Writable(source) = &outer.kind else { continue };
            if *source != outer.path && mount.why != agent::SETTINGS {
                continue;
            }
            for folder in mount.path.ancestors().skip(1).take_while(|folder| *folder != outer.path) {
                let below = folder.strip_prefix(&outer.path).unwrap_or(folder);
                self.found.plan.add(folder, MountKind::Writable(source.join(below)), "cannot be renamed");
            }
        }
    }
}
