//! Works out a profile's sandbox for one workspace: its mounts, its variables, and what the monitor
//! must look after. Planning only reads; [`SandboxPlan::prepare`] fills the session's home.

mod agent;
mod aws;
mod conversations;
mod credentials;
mod folders;
mod git;
mod home;
mod isolation;
mod network;
mod planner;
mod references;
mod resolver;
mod tools;

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
pub use conversations::find_thread;
pub use folders::check_shared;
pub use git::{has_ssh_remote, remotes, shared_folder};

use self::planner::Planner;
use super::{Profile, bundle::checksum, upgrade};
use crate::{
    config::{Config, Paths, ProfileEntry},
    model::{Environment, SandboxLevel, Session},
    sandbox::{self, Home, Spec},
    workspace::Place,
};

/// Who drives the agent.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Supervised,
    /// The agent's own interface, in which the user may change the profile's settings.
    Interactive,
}

#[derive(Clone, Copy)]
pub struct SandboxRequest<'a> {
    pub config: &'a Config,
    pub paths: &'a Paths,
    pub entry: &'a ProfileEntry,
    pub profile: &'a Profile,
    pub place: &'a Place,
    pub level: SandboxLevel,
    /// Where the project settings lie that load.
    pub trusted: Option<&'a Place>,
    pub purpose: Use,
    /// None for a launch.
    pub session: Option<&'a Session>,
}

impl SandboxRequest<'_> {
    /// The agent's interface has a home apart, or a session could leave it something that changes the
    /// profile's settings. So has each folder that a variable moves the user's own login to.
    pub fn home_name(&self) -> String {
        let name = if self.purpose == Use::Interactive { "launch-home" } else { "home" };
        match self.profile.moved_folder().filter(|_| self.entry.is_implicit()) {
            Some(moved) => format!("{name}-{:08x}", checksum([real(&moved).as_os_str().as_encoded_bytes()])),
            None => name.to_owned(),
        }
    }

    /// What stays from one sandbox of a session to the next.
    fn state(&self) -> PathBuf {
        let owner = self
            .session
            .map_or_else(|| format!("in-{}", sandbox::key(&self.place.cwd)), Session::folder_name);
        self.entry.sandboxes().join(owner).join(self.home_name())
    }
}

/// A file that the session's home gets at each start.
enum Copy {
    /// A copy of this file, unless the session's own is newer.
    IfNewer(PathBuf),
    Of(Vec<u8>),
}

#[derive(Default)]
pub struct SandboxPlan {
    pub spec: Spec,
    /// What the agent's settings refer to, and it will not find.
    pub warnings: Vec<String>,
    /// Where a write stays the session's own, and nobody would expect otherwise.
    pub scratch: Vec<PathBuf>,
    /// Folders that are never shown whole.
    pub closed: Vec<PathBuf>,
    /// The folders of all agents.
    pub agents: Vec<PathBuf>,
    /// What the user has shown to the session or its profile.
    pub shared: Vec<PathBuf>,
    /// The files with the provider's credential.
    pub credentials: Vec<PathBuf>,
    /// None takes a variable away.
    variables: BTreeMap<String, Option<String>>,
    /// Folders of the user's own that must exist.
    folders: Vec<PathBuf>,
    /// Holds the session's folders that are mounted.
    mounted: PathBuf,
    /// The files to copy, by their paths in `mounted`.
    copies: Vec<(PathBuf, Copy)>,
    /// The names in the home that are links to a folder of the session's.
    links: Vec<PathBuf>,
    /// Folders of a home of format 1 that this one starts from, each with its place in `mounted`.
    inherited: Vec<(PathBuf, PathBuf)>,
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

/// The file that records the placeholders which sandboxes have put into a workspace.
pub fn journal(paths: &Paths, workspace: &Path) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    shared_folder(workspace).hash(&mut hasher);
    paths.placeholders().join(format!("{:016x}", hasher.finish()))
}

/// `path` with links and `..` resolved, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let missing = |_| {
        path.parent()
            .zip(path.file_name())
            .map_or_else(|| path.to_owned(), |(folder, name)| real(folder).join(name))
    };
    path.canonicalize().unwrap_or_else(missing)
}

impl SandboxPlan {
    pub fn new(request: SandboxRequest) -> Result<Self> {
        check_workspace(&request.place.workspace, &request.profile.shell, request.paths)?;
        let mut planner = Planner::new(request)?;
        home::hide(&mut planner);
        folders::workspace(&mut planner)?;
        folders::shared(&mut planner)?;
        tools::show(&mut planner)?;
        agent::show(&mut planner)?;
        credentials::show(&mut planner);
        folders::grants(&mut planner)?;
        folders::hide_pilothouse(&mut planner);
        network::finish(&mut planner);
        home::finish(&mut planner);
        Ok(planner.found)
    }

    pub fn adjust(&self, variables: &mut Environment) {
        for (name, value) in &self.variables {
            match value {
                Some(value) => drop(variables.0.insert(name.clone(), value.clone())),
                None => drop(variables.0.remove(name)),
            }
        }
    }

    pub fn prepare(&self) -> Result<()> {
        if !self.mounted.exists() {
            upgrade::inherit(&self.inherited, &self.mounted)?;
        }
        let home = Home::open(&self.mounted)?;
        self.folders.iter().try_for_each(std::fs::create_dir_all)?;
        for (to, copy) in &self.copies {
            match copy {
                Copy::Of(content) => home.write(to, content)?,
                Copy::IfNewer(from)
                    if from.metadata().and_then(|facts| facts.modified()).ok() > home.modified(to) =>
                {
                    if let Ok((content, facts)) =
                        std::fs::read(from).and_then(|content| Ok((content, from.metadata()?)))
                    {
                        home.write(to, &content)?;
                        home.file(to).map(|file| file.set_permissions(facts.permissions())).transpose()?;
                    }
                }
                Copy::IfNewer(_) => {}
            }
        }
        for login in &self.spec.logins {
            home.make_folder(login.copy.parent().unwrap_or(&login.copy))?;
        }
        if let Some(linked) = self.spec.plan.linked() {
            let linked = Home::open(linked)?;
            self.links.iter().try_for_each(|name| linked.make_folder(name))?;
        }
        Ok(())
    }
}
