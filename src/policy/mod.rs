//! Decides which actions go ahead, and which need a person.
//!
//! A [`Classifier`] turns an action into findings, each `read`, `write` or `risky`; it looks at
//! links and globs on disk. [`decide`] then weighs them against a mode and rules, purely.

mod actions;
mod confinement;
mod disk;
mod effects;
mod finding;
pub mod gh;
mod hosts;
mod matching;
mod needs;
mod places;
mod program;
mod remedies;
mod repository;
mod search;
pub mod secrets;
mod shell;
mod suggest;
#[cfg(test)]
mod tests;
mod value;
mod verdict;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
pub use confinement::{Brokered, Confinement, SandboxLayout};
pub use effects::Footprint;
pub use finding::{Assessment, Finding};
pub use hosts::{assess_connection, remote_destination};
pub use remedies::Remedy;
pub use repository::RunGit;
pub use verdict::{SessionPolicy, Verdict, decide};

use crate::{
    config::{Paths, knowledge::Knowledge},
    model::{MountPlan, Rule, SandboxLevel},
};

/// Where an agent's actions run: its folders, and what its sandbox allows.
#[derive(Clone, Debug, Default)]
pub struct ActionContext {
    pub workspace: PathBuf,
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    pub sandboxed: bool,
    /// Its sandbox has a network of its own.
    pub has_own_network: bool,
    /// A grant leads out of its sandbox.
    pub has_way_out: bool,
    /// Pilothouse's settings and data.
    pub own_folders: Vec<PathBuf>,
}

#[derive(Clone)]
pub struct Classifier {
    knowledge: Arc<Knowledge>,
    pub context: ActionContext,
    /// What is known of the sandbox in which the agent runs.
    confinement: Option<Confinement>,
    /// Where there is no sandbox to look at, what one would show.
    pub usual_mounts: Option<MountPlan>,
    pub git: Option<RunGit>,
    secret_files: Arc<secrets::SecretFiles>,
    /// The agent's own tools that only read.
    pub harmless_tools: Vec<String>,
    /// The agent has our own MCP server.
    pub has_own_server: bool,
    /// The ask and deny rules in the agent's own settings.
    pub prohibitions: Vec<Rule>,
}

impl Classifier {
    pub fn new(
        paths: &Paths,
        workspace: &Path,
        cwd: &Path,
        home: Option<&Path>,
        sandbox: SandboxLevel,
    ) -> Result<Self> {
        let real = |path: &Path| disk::resolve(path, "/".as_ref()).unwrap_or_else(|| path.to_owned());
        let workspace = real(workspace);
        // PILOTHOUSE_HOME can be a folder that holds the workspace too.
        let config = match workspace.starts_with(real(&paths.config)) {
            true => vec![
                paths.config_file(),
                paths.rules_file(),
                paths.library_file(),
                paths.config.join("registry"),
                paths.config.join("profiles"),
            ],
            false => vec![paths.config.clone(), paths.config_file(), paths.rules_file()],
        };
        let context = ActionContext {
            workspace,
            cwd: real(cwd),
            home: home.map(real),
            sandboxed: sandbox.contains(),
            has_own_network: false,
            has_way_out: false,
            own_folders: config.iter().chain([&paths.data]).map(|path| real(path)).collect(),
        };
        Ok(Self {
            knowledge: Knowledge::load(paths)?,
            secret_files: secrets::SecretFiles::of(&context.workspace),
            context,
            confinement: None,
            usual_mounts: None,
            git: None,
            harmless_tools: Vec::new(),
            has_own_server: false,
            prohibitions: Vec::new(),
        })
    }

    pub fn confine(&mut self, confinement: Confinement) {
        self.context.has_own_network = confinement.layout.has_own_network;
        self.context.has_way_out = confinement.has_way_out;
        self.confinement = Some(confinement);
    }
}
