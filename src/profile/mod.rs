//! An agent together with the user's own set-up for it: its program, its variables, and its files.

mod environment;
mod own_rules;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, anyhow};
pub use environment::restore;
use serde_json::Value;

use crate::{
    config::{AgentSpec, KeyInFile, expand_home},
    model::{Environment, limits},
    protocol::Trust,
    sandbox,
    workspace::{self, Place},
};

/// An agent's own state file grows with use.
const LARGEST_SETTINGS: usize = 32 * limits::MIB;

pub struct Profile {
    pub spec: Arc<AgentSpec>,
    /// The whole environment of the shell that asked. Only a part of it reaches the agent.
    pub shell: Arc<Environment>,
}

impl Profile {
    pub fn program(&self) -> Result<PathBuf> {
        let name = &self.spec.command[0];
        if name == "{pilothouse}" {
            return Ok(sandbox::OWN_BINARY.into());
        }
        // Searched from the root, so that a `.` in PATH cannot find a repository's file.
        which::which_in(expand_home(Path::new(name), self.shell.home()), self.shell.get("PATH"), "/").map_err(|_| {
            let AgentSpec { title, install_hint, name: agent, .. } = &*self.spec;
            anyhow!("{title} is not installed: `{name}` was not found. {install_hint}, or set agents.{agent}.command in config.toml.")
        })
    }

    /// The arguments that follow the program, with `more` at the end.
    pub fn args(&self, more: &[String]) -> Vec<String> {
        [&self.spec.command[1..], more].concat()
    }

    /// `answer` is what the operator told Pilothouse. The agent's own trust counts for more, since
    /// the agent may act on it whatever it is told.
    pub fn trust(&self, place: &Place, answer: Option<bool>) -> Trust {
        let Some(own) = &self.spec.own_trust else { return Trust::NoEffect };
        match answer {
            _ if answer == Some(true)
                || self.look_up(own, &Vec::from_iter(place.folders().filter_map(Path::to_str))).is_some() =>
            {
                Trust::Trusted
            }
            Some(_) => Trust::Declined,
            None => Trust::Unasked,
        }
    }

    /// The provider that the agent is set to use in place of its maker's, and the variable that
    /// must hold the key, if it needs one.
    pub fn own_provider(&self) -> Option<(String, Option<String>)> {
        let text = |wanted: &Option<KeyInFile>, subject: &str| {
            Some(self.look_up(wanted.as_ref()?, &[subject])?.as_str()?.to_owned())
        };
        let provider = text(&self.spec.own_provider, "")?;
        let variable = text(&self.spec.provider_variable, &provider);
        Some((provider, variable))
    }

    fn look_up(&self, wanted: &KeyInFile, subjects: &[&str]) -> Option<Value> {
        let path = wanted.files.iter().find_map(|file| self.expand(file))?;
        let text = read_settings(&path)?;
        let settings: Value = match path.extension()?.to_str()? {
            "toml" => toml::from_str(&text).ok()?,
            _ => serde_json::from_str(&text).ok()?,
        };
        subjects.iter().find_map(|subject| {
            let mut keys = wanted.key.iter().map(|key| key.replace("{}", subject));
            let value = keys.try_fold(&settings, |value, key| value.get(key))?;
            wanted.equals.as_ref().is_none_or(|equal| equal == value).then(|| value.clone())
        })
    }

    /// Expands a leading `~` or `$NAME`; none if that variable is not set.
    fn expand(&self, path: &str) -> Option<PathBuf> {
        match path.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
            Some((variable, below)) => {
                let set = self.spec.set_env.get(variable).map(String::as_str);
                Some(Path::new(set.or(self.shell.get(variable))?).join(below))
            }
            None => Some(expand_home(Path::new(path), self.shell.home())),
        }
    }
}

/// The agent reports on a file of its own that is missing or broken; here it only counts as empty.
fn read_settings(path: &Path) -> Option<String> {
    String::from_utf8(workspace::read_start(path, LARGEST_SETTINGS).ok()?).ok()
}

/// What a session is told when its workspace is not trusted.
pub fn untrusted_notice(workspace: &Path) -> String {
    format!(
        "{} is not trusted, so its own hooks, servers and allow rules stay off. Its instructions still load. \
         To turn the rest on: pilothouse trust add",
        workspace.display()
    )
}
