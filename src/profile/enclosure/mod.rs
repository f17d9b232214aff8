//! Works out a profile's sandbox for one workspace: its mounts, its variables, and what the keeper
//! must hold in place. Surveying only reads; [`Enclosure::furnish`] makes what the plan refers to.

mod agent;
mod folders;
mod git;
mod isolation;
mod references;
mod survey;
mod tools;

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
pub use git::{has_ssh_remote, shared_folder};

use super::{Profile, bundle::checksum};
use crate::{
    config::{Config, Paths, ProfileEntry, knowledge::Knowledge, replace_file},
    model::{Environment, MountKind, MountPlan, SandboxLevel},
    sandbox::{Duties, Home},
    workspace::Place,
};

/// Who is at the controls.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Supervised,
    /// The agent's own interface, in which the user may change the profile's settings.
    Interactive,
}

pub struct Wanted<'a> {
    pub config: &'a Config,
    pub paths: &'a Paths,
    pub entry: &'a ProfileEntry,
    pub profile: &'a Profile,
    pub place: &'a Place,
    pub level: SandboxLevel,
    /// Where the project settings lie that load.
    pub trusted: Option<&'a Place>,
    pub purpose: Use,
}

impl Wanted<'_> {
    /// A launch has one apart, or a session could leave it something that changes the profile's
    /// settings. So has each folder that a variable moves the user's own login to.
    fn home(&self) -> PathBuf {
        let name = if self.purpose == Use::Interactive { "launch-home" } else { "home" };
        self.entry.folder.join(match self.profile.moved_folder().filter(|_| self.entry.is_implicit()) {
            Some(moved) => format!("{name}-{:08x}", checksum([real(&moved).as_os_str().as_encoded_bytes()])),
            None => name.to_owned(),
        })
    }
}

#[derive(Default)]
pub struct Enclosure {
    pub plan: MountPlan,
    pub duties: Duties,
    /// What the agent's settings refer to, and it will not find.
    pub warnings: Vec<String>,
    /// None takes a variable away.
    variables: BTreeMap<String, Option<String>>,
    /// Files of our own making, by their paths outside.
    generated: BTreeMap<PathBuf, Vec<u8>>,
    /// Folders of the user's own that must exist.
    folders: Vec<PathBuf>,
    /// Files to copy into the profile's home, from where, to where in it, and what stands for a missing one.
    copies: Vec<(PathBuf, PathBuf, String)>,
    home: PathBuf,
}

struct Survey<'a> {
    wanted: Wanted<'a>,
    knowledge: Arc<Knowledge>,
    /// The user's, with links resolved.
    home: PathBuf,
    /// Folders that are never shown whole.
    closed: Vec<PathBuf>,
    found: Enclosure,
}

/// Why `workspace` cannot be sandboxed, if it cannot.
pub fn check_workspace(workspace: &Path, shell: &Environment, paths: &Paths) -> Result<()> {
    let home = shell.home().context("HOME is not set, so there is no home to hide")?;
    ensure!(
        !real(home).starts_with(workspace),
        "the workspace {} holds your home, which a sandbox hides. Start in a project's folder",
        workspace.display()
    );
    ensure!(
        real(&paths.config) != workspace && !workspace.starts_with(real(&paths.data)),
        "the workspace is a folder of Pilothouse's own, which a sandbox hides"
    );
    Ok(())
}

/// Of what sandboxes have put into a workspace.
pub fn journal(paths: &Paths, workspace: &Path) -> PathBuf {
    paths.placeholders().join(fingerprint(&shared_folder(workspace)))
}

/// With links and `..` resolved, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let missing = |_| {
        path.parent()
            .zip(path.file_name())
            .map_or_else(|| path.to_owned(), |(folder, name)| real(folder).join(name))
    };
    path.canonicalize().unwrap_or_else(missing)
}

fn fingerprint(value: &(impl Hash + ?Sized)) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

impl Enclosure {
    pub fn survey(wanted: Wanted) -> Result<Self> {
        let Wanted { config, paths, profile, place, .. } = wanted;
        check_workspace(&place.workspace, &profile.shell, paths)?;
        let (home, defaults) = (real(profile.shell.home().unwrap_or(Path::new("/"))), &config.containment);
        let mut found = Self { home: wanted.home(), ..Self::default() };
        found.duties.journal = journal(paths, &place.workspace);
        let mut survey =
            Survey { knowledge: Knowledge::only_lists(paths)?, closed: Vec::new(), home, found, wanted };

        let hidden: Vec<_> =
            survey.paths(&defaults.hidden).iter().filter_map(|path| path.canonicalize().ok()).collect();
        hidden.iter().for_each(|path| survey.found.plan.add(path, MountKind::Private, "hidden"));
        survey.found.plan.add(
            &survey.home,
            MountKind::Writable(survey.found.home.clone()),
            "the profile's home",
        );
        let agents =
            config.registry.iter().filter_map(|agent| Some(survey.home.join(&agent.home.as_ref()?.folder)));
        survey.closed =
            [hidden, survey.paths(&defaults.mixed), agents.collect(), vec![survey.home.clone()]].concat();

        survey.workspace()?;
        survey.tools()?;
        survey.agent()?;
        survey.own_wishes()?;
        survey.hide_pilothouse();
        survey.pin_folders();
        Ok(survey.found)
    }

    pub fn adjust(&self, variables: &mut Environment) {
        for (name, value) in &self.variables {
            match value {
                Some(value) => drop(variables.0.insert(name.clone(), value.clone())),
                None => drop(variables.0.remove(name)),
            }
        }
    }

    /// Makes the files and folders that the plan needs, outside the workspace.
    pub fn furnish(&self) -> Result<()> {
        let home = Home::open(&self.home)?;
        for (path, content) in self.generated.iter().filter(|(path, _)| !path.exists()) {
            replace_file(path, content)?;
        }
        self.folders.iter().try_for_each(std::fs::create_dir_all)?;
        for (from, to, blank) in &self.copies {
            home.write(to, &std::fs::read(from).unwrap_or_else(|_| blank.clone().into()))?;
        }

        for login in &self.duties.logins {
            home.make_folder(login.copy.parent().unwrap_or(&login.copy))?;
        }
        // bwrap would follow a link that an earlier run left where a mount goes.
        for mount in self.plan.mounts() {
            let source = match &mount.kind {
                MountKind::ReadOnly(source) | MountKind::Writable(source) => Some(source),
                MountKind::Private | MountKind::Sealed => None,
            };
            let is_file = source.is_some_and(|source| source.exists() && !source.is_dir());
            let own = source.and_then(|source| source.strip_prefix(&self.home).ok()).map(Path::to_owned);
            for path in own.into_iter().chain(self.in_home(&mount.path)) {
                if is_file { home.make_file(&path, b"") } else { home.make_folder(&path) }?;
            }
        }
        Ok(())
    }

    /// Where in the profile's home the mount at `path` lands, if it does.
    fn in_home(&self, path: &Path) -> Option<PathBuf> {
        let outer = self.plan.covering(path.parent()?)?;
        let MountKind::Writable(source) = &outer.kind else { return None };
        Some(source.strip_prefix(&self.home).ok()?.join(path.strip_prefix(&outer.path).ok()?))
    }
}
