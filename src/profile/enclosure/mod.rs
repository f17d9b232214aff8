//! Works out a profile's sandbox for one workspace: its mounts, its variables, and what the keeper
//! must hold in place. Surveying only reads; [`Enclosure::furnish`] makes what the plan refers to.

mod agent;
mod git;
mod isolation;
mod references;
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
    config::{
        AgentSpec, Config, DriverKind, Paths, ProfileEntry,
        knowledge::{Knowledge, ListName},
        replace_file, shorten_home,
    },
    model::{Environment, MountKind, MountPlan, SandboxLevel, Sight},
    sandbox::{Duties, Guard, Home},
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
    knowledge: Knowledge,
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

impl Survey<'_> {
    fn paths(&self, written: &[String]) -> Vec<PathBuf> {
        written.iter().filter_map(|path| self.path(path)).collect()
    }

    /// None if it starts with a variable that is not set, or is relative.
    fn path(&self, written: &str) -> Option<PathBuf> {
        let shell = &self.wanted.profile.shell;
        let (first, rest) = written.split_once('/').unwrap_or((written, ""));
        let path = match first.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) {
            _ if first == "~" => self.home.join(rest),
            Some(name) => Path::new(shell.get(name)?).join(rest),
            None => written.into(),
        };
        let in_home = shell.home().and_then(|home| path.strip_prefix(home).ok());
        let path: PathBuf =
            in_home.map_or(path.clone(), |below| self.home.join(below)).components().collect();
        path.is_absolute().then_some(path)
    }

    fn short(&self, path: &Path) -> String {
        shorten_home(path, Some(&self.home))
    }

    fn is_closed(&self, path: &Path) -> bool {
        let paths = self.wanted.paths;
        self.closed.iter().any(|closed| closed.starts_with(path))
            || path.starts_with(real(&paths.data))
            || path == real(&paths.config)
            || self.knowledge.holds(ListName::SecretFiles, &self.short(path))
    }

    /// Shows something that is hidden, read-only, unless it may hold secrets. Says whether it can
    /// be seen. A path in the workspace is left alone: the agent decides where that leads.
    fn show(&mut self, path: &Path, why: &str) -> bool {
        let Ok(target) = path.canonicalize() else { return false };
        if path.starts_with(&self.wanted.place.workspace) {
            return true;
        }
        if self.found.plan.sight(&target) == Sight::Hidden && self.is_closed(&target) {
            return false;
        }
        self.reveal(path, why);
        true
    }

    /// The same, whatever it holds.
    fn reveal(&mut self, path: &Path, why: &str) {
        let Ok(target) = path.canonicalize() else { return };
        let is_plain = |path: &&Path| !path.components().any(|part| part == std::path::Component::ParentDir);
        for path in [&target, path].into_iter().filter(is_plain) {
            if self.found.plan.sight(path) == Sight::Hidden {
                // What it covers shows through it, and may be a link there, on which nothing can be mounted.
                self.found.plan.retain(|inner| {
                    !(inner.path.starts_with(path)
                        && inner.kind == MountKind::ReadOnly(real(&inner.path))
                        && self.found.duties.guards.iter().all(|guard| guard.path != inner.path))
                });
                self.found.plan.add(path, MountKind::ReadOnly(target.clone()), why);
            }
        }
    }

    /// Shows `content` as a read-only file at `path`.
    fn generate(&mut self, path: &Path, content: impl Into<Vec<u8>>, why: &str) {
        let source = self.generated(content.into());
        self.found.plan.add(path, MountKind::ReadOnly(source), why);
    }

    fn generated(&mut self, content: Vec<u8>) -> PathBuf {
        let source = self.wanted.entry.folder.join("generated").join(fingerprint(&content));
        self.found.generated.insert(source.clone(), content);
        source
    }

    /// Keeps a path that could be written read-only, and from being made if it is missing. Of a
    /// link, only the target can be guarded.
    fn guard(&mut self, path: &Path, content: Option<&str>, why: &str) {
        let path = real(path);
        if self.found.plan.sight(&path) == Sight::Writable
            && !path.is_symlink()
            && path.parent().is_some_and(Path::is_dir)
        {
            self.found.plan.add(&path, MountKind::ReadOnly(path.clone()), why);
            self.found.duties.guards.push(Guard { path, content: content.map(str::to_owned), mask: None });
        }
    }

    fn guard_existing(&mut self, path: &Path, why: &str) {
        if path.exists() {
            self.guard(path, None, why);
        }
    }

    fn open(&mut self, path: &Path, why: &str) {
        let kind = if self.wanted.level == SandboxLevel::ReadOnly {
            MountKind::ReadOnly
        } else {
            MountKind::Writable
        };
        self.found.plan.add(path, kind(path.to_owned()), why);
    }

    fn workspace(&mut self) -> Result<()> {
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
    fn own_wishes(&mut self) -> Result<()> {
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

    fn hide_pilothouse(&mut self) {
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
    fn pin_folders(&mut self) {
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
