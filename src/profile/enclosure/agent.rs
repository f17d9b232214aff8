//! The agent's own folder inside. It is a shadow of the real one, which is the user's or a named
//! profile's: the settings read-only, a copy of the login, and the history.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Survey, Use, Wanted, real};
use crate::{
    config::sandbox::AgentHome,
    model::MountKind,
    profile::{check_unlinked, own_memory::slug},
    sandbox::Login,
};

pub(super) const SETTINGS: &str = "the agent's settings";
/// Past this, an agent shortens the name in a way of its own, and the history stays in the shadow.
const LONGEST_SLUG: usize = 200;

impl Survey<'_> {
    pub(super) fn agent(&mut self) -> Result<()> {
        let Wanted { entry, profile, purpose, .. } = self.wanted;
        let Some(layout) = &profile.spec.home else { return Ok(()) };
        let (usual, moved) =
            (self.home.join(&layout.folder), profile.moved_folder().map(|folder| real(&folder)));
        let outside = moved.clone().unwrap_or_else(|| usual.clone());
        // The user's own folder keeps its path, by which their settings refer to it.
        let inside = if entry.is_implicit() { outside.clone() } else { usual };
        if moved.is_some() {
            let named = inside.parent().filter(|_| layout.variable_names_parent).unwrap_or(&inside);
            self.found.variables.insert(layout.variable.clone(), Some(named.display().to_string()));
        }
        if purpose == Use::Interactive && !entry.is_implicit() {
            self.found.plan.add(
                &inside,
                MountKind::Writable(outside.clone()),
                "the profile's settings and login",
            );
            self.found.folders.push(outside);
        } else {
            self.found.plan.add(
                &inside,
                MountKind::Writable(self.wanted.home().join(&layout.folder)),
                "the agent's folder",
            );
            if let Some(name) = &layout.state {
                let (from, to) = match moved {
                    Some(_) => (self.source(&outside, name)?, Path::new(&layout.folder).join(name)),
                    None => (self.home.join(name), name.into()),
                };
                self.found.copies.push((from, to, self.blank(name)));
            }
            self.shadow(layout, &outside, &inside)?;
        }
        if let Some(data) = &layout.data {
            let outside = profile
                .expand(&format!("${}/", data.variable))
                .unwrap_or_else(|| self.home.join(&data.folder));
            self.found.variables.insert(data.variable.clone(), None);
            self.logins(&data.logins, &outside, &data.folder)?;
        }
        self.references(layout);
        Ok(())
    }

    /// What stands for a settings file that does not exist.
    pub(super) fn blank(&self, name: &str) -> String {
        let mut layouts = self.wanted.config.registry.iter().flat_map(|agent| &agent.home);
        let usual = if name.ends_with(".json") { "{}\n" } else { "" };
        layouts.find_map(|layout| layout.blanks.get(name)).map_or(usual, String::as_str).to_owned()
    }

    /// Where something in the agent's real folder lies.
    fn source(&self, folder: &Path, name: &str) -> Result<PathBuf> {
        let path = folder.join(name.trim_end_matches('/'));
        check_unlinked(self.wanted.entry, &path)?;
        Ok(real(&path))
    }

    fn shadow(&mut self, layout: &AgentHome, outside: &Path, inside: &Path) -> Result<()> {
        let Wanted { place, purpose, .. } = self.wanted;
        for name in layout.settings.iter().chain(&layout.emptied) {
            let (path, source) = (inside.join(name.trim_end_matches('/')), self.source(outside, name)?);
            self.guard_existing(&source, SETTINGS);
            if purpose == Use::Interactive && !name.ends_with('/') {
                // An agent's interface does not go on until it has saved an answer, such as trust.
                self.found.copies.push((source, Path::new(&layout.folder).join(name), self.blank(name)));
            } else if source.exists() && !(purpose == Use::Supervised && layout.emptied.contains(name)) {
                self.found.plan.add(&path, MountKind::ReadOnly(source), SETTINGS);
            } else if name.ends_with('/') {
                self.found.plan.add(&path, MountKind::Sealed, SETTINGS);
            } else {
                self.generate(&path, self.blank(name), SETTINGS);
            }
        }
        let slug = slug(&place.cwd);
        for name in
            layout.history.iter().filter(|name| slug.len() <= LONGEST_SLUG || !name.contains("{slug}"))
        {
            let name = name.trim_end_matches('/').replace("{slug}", &slug);
            let source = self.source(outside, &name)?;
            self.found.plan.add(
                &inside.join(name),
                MountKind::Writable(source.clone()),
                "the agent's history",
            );
            self.found.folders.push(source);
        }
        self.logins(&layout.logins, outside, &layout.folder)
    }

    /// Keeps these files of `outside` in step with their copies in `folder` of the sandbox's home.
    fn logins(&mut self, names: &[String], outside: &Path, folder: &str) -> Result<()> {
        for name in names {
            self.found.duties.logins.push(Login {
                real: self.source(outside, name)?,
                home: self.wanted.home(),
                copy: Path::new(folder).join(name),
                agreed: self.wanted.home().with_extension(format!("agreed-{}", name.replace('/', "-"))),
                may_begin: self.wanted.purpose == Use::Interactive,
            });
        }
        Ok(())
    }
}
