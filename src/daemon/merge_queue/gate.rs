//! What a candidate must pass. All of it is read from the user's project, and none from the work.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::inputs::Inputs;
use crate::{
    daemon::settings::{opening, project},
    model::{Fingerprint, LandOptions, Landing, SandboxLevel, Sentence, text},
    profile,
    protocol::ProjectCommands,
    workspace::{self, Place, checkout::hooks, commands, git::Git, project_file::ProjectFile},
};

#[derive(Clone)]
pub struct Gate {
    pub check: Option<String>,
    pub offered_check: Option<String>,
    pub hooks: Vec<&'static str>,
    /// The fingerprints of the files that define the hooks.
    hook_files: Vec<Fingerprint>,
    pub setup: Option<String>,
    /// Whether a run gets a copy of the installed packages. With a set-up, that installs them instead.
    pub copies_packages: bool,
    pub parallel: usize,
    pub level: SandboxLevel,
    /// Why the hooks do not run.
    pub warning: Option<String>,
}

impl Gate {
    /// Reads the gate from the project. It blocks.
    pub fn of(
        inputs: &Inputs,
        git: &Git,
        &LandOptions { how, no_verify, push, .. }: &LandOptions,
    ) -> Result<Self> {
        let Inputs { server, config, session, runtime, .. } = inputs;
        let project = inputs.project();
        let shell = inputs.shell()?;
        let place = Place::find(&project)?;
        let ProjectCommands { check, untrusted_check, offered_check, setup, .. } =
            runtime.block_on(async {
                let own = Some(session.profile.clone());
                let paths = &server.paths;
                let agents = opening::agent_statuses(
                    place.clone(),
                    config.clone(),
                    shell.clone(),
                    own,
                    paths,
                    &server.reader,
                );
                // The session's profile may be gone, and only the operator's own trust counts then.
                project::commands_at(&place, &project, &agents.await.unwrap_or_default(), &server.reader)
                    .await
            })?;
        let file = ProjectFile::of(&project)?;
        if let Some(command) = untrusted_check.filter(|_| how.moves_target()) {
            let cause = format!(
                "the project's check `{}` runs only once you trust the project",
                text::one_line(&command, 80)
            );
            bail!(
                Sentence::hint(cause, "trust add", "does that, and ")
                    .command("project check")
                    .text(" chooses another")
            );
        }
        let mut active = if no_verify { Vec::new() } else { hooks::active(git, &project)? };
        active.retain(|hook| match *hook {
            hooks::PRE_PUSH => how == Landing::Pr || push && how.moves_target(),
            _ => how != Landing::Branch,
        });
        let mut gate = Self {
            check: check.filter(|_| how.moves_target()),
            offered_check,
            hooks: active,
            hook_files: Vec::new(),
            copies_packages: file.checkout.setup.is_none() || file.checkout.setup != setup,
            setup,
            parallel: file.land.parallel,
            level: SandboxLevel::Workspace,
            warning: None,
        };
        if gate.is_open() {
            return Ok(gate);
        }
        if !gate.hooks.is_empty() {
            let folder = hooks::folder(git, &project)?;
            let own = hooks::own_files(git, &project, &[])?
                .into_iter()
                .flat_map(|path| workspace::walk(&project.join(path)));
            let files =
                own.map(ignore::DirEntry::into_path).chain(gate.hooks.iter().map(|hook| folder.join(hook)));
            gate.hook_files =
                files.filter_map(|file| Some(Fingerprint::of(&std::fs::read(file).ok()?))).collect();
        }
        let entry = config.profile(&server.paths, &config.land.profile)?;
        match profile::choose_level(None, &entry, config, &server.paths, &shell, &project)? {
            (_, Some(lack)) if gate.check.is_some() => bail!(
                "the check would run the agent's code with all your rights. {lack} To allow that, set `sandbox = \"off\"` in config.toml"
            ),
            // A push cannot be taken back, so a warning would come too late.
            (_, Some(lack)) if gate.hooks.contains(&hooks::PRE_PUSH) => bail!(
                "your pre-push hook would run the agent's code with all your rights. {lack} To allow that, set `sandbox = \"off\"` in config.toml; `--no-verify` pushes without the hook"
            ),
            (_, Some(lack)) => {
                gate.hooks.clear();
                gate.warning = Some(format!("Your hooks are left out. {}", lack.trim_end_matches('.')));
            }
            (SandboxLevel::ReadOnly, None) => {}
            (level, None) => gate.level = level,
        }
        Ok(gate)
    }

    pub fn judges_like(&self, other: &Self) -> bool {
        (&self.check, &self.hooks, &self.hook_files) == (&other.check, &other.hooks, &other.hook_files)
    }

    pub fn is_open(&self) -> bool {
        self.check.is_none() && self.hooks.is_empty()
    }

    /// The files of the project that the check runs as programs.
    pub fn scripts(&self) -> Vec<PathBuf> {
        self.check.iter().flat_map(|check| commands::scripts_in(check)).collect()
    }
}
