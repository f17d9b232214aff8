//! A child that is to be started, and the command that runs it under a reaper.

use std::{
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};

use super::{
    OWN_BINARY, REAPER, Spec,
    reaper::{Lifetime, ReaperArgs},
};
use crate::{config::open_files, model::Environment};

/// A child, with exactly these variables.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub command: Vec<OsString>,
    pub cwd: PathBuf,
    pub variables: Environment,
    pub containment: Option<Spec>,
}

impl Start {
    pub fn plain(words: impl IntoIterator<Item: Into<OsString>>, cwd: &Path, variables: Environment) -> Self {
        Self {
            command: words.into_iter().map(Into::into).collect(),
            cwd: cwd.to_owned(),
            variables,
            containment: None,
        }
    }

    /// The same child as the leader of a terminal. It takes the terminal inside the sandbox, so that Ctrl-C
    /// reaches the agent and not bwrap.
    pub fn leading_a_terminal(&self) -> Self {
        let taking = ["setsid", "--wait", "--ctty"].map(Into::into);
        Self { command: taking.into_iter().chain(self.command.clone()).collect(), ..self.clone() }
    }

    /// Starts the child with all three streams piped. Closing its stdin ends it and all that it started; the
    /// child exits once they are gone.
    pub fn spawn(&self) -> io::Result<Child> {
        Command::from(self.reaped()?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    }

    /// The command that [`Self::spawn`] runs.
    pub fn reaped(&self) -> io::Result<std::process::Command> {
        self.under_reaper(Lifetime::Stdin)
    }

    pub(super) fn under_reaper(&self, lifetime: Lifetime) -> io::Result<std::process::Command> {
        let spec = self.containment.as_ref().map(Spec::hand_over).transpose()?;
        let (variables, loader) = self.split_variables();
        let reaper_args = ReaperArgs { lifetime, spec, loader, open_files: open_files::users() };
        let mut reaper = std::process::Command::new(OWN_BINARY);
        reaper.arg0("pilothouse").args([REAPER, &serde_json::to_string(&reaper_args)?]).args(&self.command);
        reaper.current_dir(&self.cwd).env_clear().envs(variables.0);
        Ok(reaper)
    }

    /// Sets the loader's variables apart if there is a sandbox, since nothing outside it may get them.
    pub(super) fn split_variables(&self) -> (Environment, Vec<(String, String)>) {
        let mut variables = self.variables.clone();
        let is_for_loader =
            |name: &String, _: &mut String| self.containment.is_some() && name.starts_with("LD_");
        let loader = variables.0.extract_if(.., is_for_loader).collect();
        (variables, loader)
    }
}
