//! A clone of one commit with a sandbox around it, for a single run of a check or of the hooks.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use super::{gate::Gate, inputs::Inputs};
use crate::{
    config::{Paths, SANDBOXES, remove_tree},
    daemon::network::sources,
    model::{ApprovalMode, Isolation, Session, SessionId},
    profile::{self, Profile, SandboxRequest, Use},
    sandbox::{self, Start},
    workspace::{
        Place,
        checkout::{self, CloneOptions, Isolated},
        git::Git,
    },
};

/// An id that no session has. A sandbox's folders are named after its session, so each run has a stand-in with this id.
const NOBODY: SessionId = SessionId(0);

/// Dropping it removes all its folders, and blocks.
pub struct Scratch {
    paths: Paths,
    /// A stand-in session, which has the project's rules and nothing of any real session.
    pub session: Arc<Session>,
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Removes the folders of each run whose name `is_meant`.
fn remove(paths: &Paths, is_meant: impl Fn(&str) -> bool) {
    let is_meant =
        |folder: &PathBuf| folder.file_name().and_then(|name| name.to_str()).is_some_and(&is_meant);
    let runs = Vec::from_iter(
        paths.candidates().canonicalize().iter().flat_map(|all| entries(all)).filter(is_meant),
    );
    for clone in runs.iter().flat_map(|run| entries(run)) {
        for record in [paths.reviews().join(sandbox::key(&clone)), profile::journal(paths, &clone)] {
            remove_tree(&record).or_else(|_| std::fs::remove_file(&record)).ok();
        }
    }
    let homes = entries(&paths.profile_folder("")).map(|profile| profile.join(SANDBOXES));
    let own = homes.chain([paths.session_folders()]).flat_map(|all| entries(&all)).filter(is_meant);
    own.chain(runs).for_each(|folder| drop(remove_tree(&folder)));
}

/// Removes what the runs of earlier daemons have left, in the background.
pub fn remove_leftovers(paths: &Paths) {
    let names = entries(&paths.candidates()).filter_map(|run| Some(run.file_name()?.to_str()?.to_owned()));
    let paths = paths.clone();
    let names = BTreeSet::from_iter(names);
    if !names.is_empty() {
        std::thread::spawn(move || remove(&paths, |name| names.contains(name)));
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.paths, |name| name == self.session.folder_name());
    }
}

impl Scratch {
    /// `git` runs in the project. It blocks.
    pub fn new(inputs: &Inputs, git: &Git, gate: &Gate, commit: &str, has_hooks: bool) -> Result<Self> {
        let Inputs { server, config, session: owner, .. } = inputs;
        let isolation = Isolation { from: None, ..owner.isolation.clone().context("it has no checkout")? };
        let profile = config.profile(&server.paths, &config.land.profile)?;
        let unique = Timestamp::from_second(uuid::Uuid::new_v4().as_fields().0.into())?;
        let mut session = Session {
            approvals: ApprovalMode::Unattended,
            sandbox: gate.level,
            network: profile.settings.network.unwrap_or(config.network),
            sources: sources::read(&git.confined_to(owner.origin()), &config.containment.lock_files).ok(),
            isolation: Some(isolation.clone()),
            main_worktree: owner.main_worktree.clone(),
            ..Session::stand_in(NOBODY, unique)
        };
        let folder = checkout::root(&server.paths.candidates())?.join(session.folder_name());
        let clone = folder.join(owner.workspace.file_name().context("its checkout has no name")?);
        (session.cwd, session.workspace) = (clone.clone(), clone.clone());
        let scratch = Self { paths: server.paths.clone(), session: Arc::new(session) };
        let options = CloneOptions {
            is_diverted: false,
            copies_packages: gate.copies_packages,
            has_hooks,
            has_logins: false,
            known_as: &clone,
        };
        Isolated::make(&clone, NOBODY, &isolation, git, checkout::Start::at(commit, commit), options)
            .context("no clone could be made for the check")?;
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.session.workspace
    }

    /// Plans the sandbox. From then on, only the sandbox may change the clone. It blocks.
    pub fn start(&self, inputs: &Inputs, script: &str) -> Result<Start> {
        let config = &inputs.config;
        let paths = &self.paths;
        let level = self.session.sandbox;
        let mut entry = config.profile(paths, &config.land.profile)?;
        entry.checkout_of = Some((self.path().to_owned(), inputs.project()));
        let profile = Profile { spec: entry.spec(level), shell: inputs.shell()? };
        let wanted = SandboxRequest {
            config,
            paths,
            entry: &entry,
            profile: &profile,
            place: &Place::find(self.path())?,
            level,
            trusted: None,
            purpose: Use::Supervised,
            session: Some(&self.session),
        };
        let mut start = profile::prepare(wanted, Vec::new(), profile.variables(&BTreeSet::new()))?.start;
        start.command = ["/bin/sh", "-c", script].map(Into::into).into();
        if let Some(inside) = &mut start.containment {
            inside.is_guest = true;
            inside.network.iter_mut().for_each(|network| network.hides_ports = true);
        }
        Ok(start)
    }
}
