//! An agent together with the user's own set-up for it: its program, its variables, and its files.

mod bundle;
mod environment;
mod gate;
mod interface;
mod launches;
mod lifecycle;
mod native;
mod own_memory;
mod own_rules;
mod plan;
mod resources;
pub mod running;
mod service;
mod start;
mod transfer;
mod upgrade;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, anyhow};
pub use environment::restore;
pub use gate::{check_untrusted, install_gate};
pub use interface::{Interface, interface};
pub use launches::LaunchLog;
pub use lifecycle::removed_profiles;
pub use own_memory::{OwnFile, own_memory};
pub use plan::{
    SandboxPlan, SandboxRequest, Use, check_shared, find_thread, has_ssh_remote, journal, remotes,
    shared_folder,
};
use serde_json::Value;
pub use service::ProfileService;
pub use start::{Prepared, choose_level, prepare, trusted_place};

use crate::{
    config::{AgentSpec, Config, KeyInFile, ProfileEntry, expand_home},
    model::{Environment, limits},
    protocol::{ResourceKind, Trust},
    sandbox,
    workspace::{self, Place},
};

#[derive(Clone)]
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
        let own = self.spec.command[1..].iter().map(|word| expand_argument(word, self.shell.home()));
        own.chain(more.iter().cloned()).collect()
    }

    /// `answer` is what the operator told Pilothouse. The agent's own trust counts for more, since
    /// the agent may act on it whatever it is told.
    pub fn trust(&self, place: &Place, answer: Option<bool>) -> Trust {
        let folders = Vec::from_iter(place.folders().filter_map(Path::to_str));
        let has_own =
            || self.spec.own_trust.as_ref().is_some_and(|own| self.look_up(own, &folders).is_some());
        match answer {
            _ if !self.spec.minds_trust() => Trust::NoEffect,
            _ if answer == Some(true) || has_own() => Trust::Trusted,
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

    /// The settings file with a hook that can answer a request before Pilothouse does, if there is one.
    pub fn answering_hook(&self, trusted: Option<&Place>) -> Option<PathBuf> {
        let layout = self.spec.home.as_ref()?;
        let (hook, folder) = (layout.answering_hook.as_ref()?, self.agent_folder()?);
        let own = layout.settings.iter().map(|name| folder.join(name));
        let has_it =
            |settings: Value| settings["hooks"][hook].as_array().is_some_and(|hooks| !hooks.is_empty());
        own.chain(self.project_settings(trusted)).find(|file| parse_settings(file).is_some_and(has_it))
    }

    /// The project's settings files that load, whether or not they exist.
    fn project_settings(&self, trusted: Option<&Place>) -> Vec<PathBuf> {
        let folders = trusted.into_iter().flat_map(Place::folders);
        folders.flat_map(|folder| self.spec.project_settings.iter().map(|file| folder.join(file))).collect()
    }

    /// A sentence for each settings file that the agent cannot read. It would go on without the hooks
    /// and the deny rules in it.
    pub fn mistakes(&self) -> Vec<String> {
        let Some(layout) = &self.spec.home else { return Vec::new() };
        let mistake = |path: PathBuf| {
            let text = read_settings(&path).filter(|text| !text.trim().is_empty())?;
            let is_strict = !layout.json_comments && path.extension()? == "json";
            let error = match native::Format::of(&path)?.parse(&path, &text) {
                Err(error) => error.to_string(),
                Ok(_) if is_strict => {
                    let line =
                        serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')).err()?.line();
                    format!("{}:{line}: a comment or a trailing comma is not JSON", path.display())
                }
                Ok(_) => return None,
            };
            Some(format!("{error}. {} cannot read this file, so nothing in it holds.", self.spec.title))
        };
        layout.settings.iter().filter_map(|name| mistake(self.own_file(name)?)).collect()
    }

    pub fn transcripts(&self) -> Option<PathBuf> {
        self.own_file(self.spec.home.as_ref()?.transcripts.as_ref()?)
    }

    pub fn archived_transcripts(&self) -> Option<PathBuf> {
        self.own_file(self.spec.home.as_ref()?.archived_transcripts.as_ref()?)
    }

    pub fn titles(&self) -> Option<PathBuf> {
        self.own_file(self.spec.home.as_ref()?.titles.as_ref()?)
    }

    /// The folder to which a variable has moved the agent's things.
    fn moved_folder(&self) -> Option<PathBuf> {
        let layout = self.spec.home.as_ref()?;
        let below = if layout.variable_names_parent { layout.folder.as_str() } else { "" };
        self.expand(&format!("${}/{below}", layout.variable)).map(|path| path.components().collect())
    }

    fn agent_folder(&self) -> Option<PathBuf> {
        let usual = &self.spec.home.as_ref()?.folder;
        let in_config = || self.expand(&format!("$XDG_CONFIG_HOME/{}", usual.strip_prefix(".config/")?));
        self.moved_folder().or_else(in_config).or_else(|| Some(self.shell.home()?.join(usual)))
    }

    /// Where a file of the agent's folder lies.
    fn own_file(&self, name: &str) -> Option<PathBuf> {
        match self.spec.home.as_ref()?.state.as_deref() == Some(name) && self.moved_folder().is_none() {
            true => Some(self.shell.home()?.join(name)),
            false => Some(self.agent_folder()?.join(name.trim_end_matches('/'))),
        }
    }

    fn look_up(&self, wanted: &KeyInFile, subjects: &[&str]) -> Option<Value> {
        let path = wanted.files.iter().find_map(|file| self.expand(file))?;
        let settings = parse_settings(&path)?;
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

/// No shell expands a leading `~` for a program. One that names nothing here may be meant for another machine.
fn expand_argument(word: &str, home: Option<&Path>) -> String {
    let path = expand_home(Path::new(word), home);
    path.to_str().filter(|_| word.starts_with('~') && path.exists()).unwrap_or(word).to_owned()
}

/// The agent reports on a file of its own that is missing or broken; here it only counts as empty.
fn read_settings(path: &Path) -> Option<String> {
    String::from_utf8(workspace::read_start(path, limits::SETTINGS).ok()?).ok()
}

fn parse_settings(path: &Path) -> Option<Value> {
    native::Format::of(path)?.parse(path, &read_settings(path)?).ok()
}

/// The names in a project that any agent reads.
fn surfaces(config: &Config) -> Vec<&String> {
    config.registry.iter().flat_map(|agent| &agent.home).flat_map(|layout| &layout.surfaces).collect()
}

/// An agent that was launched by hand could have left a link in its profile, to be shown something else.
fn check_unlinked(entry: &ProfileEntry, path: &Path) -> Result<()> {
    let link = path
        .ancestors()
        .take_while(|part| part.starts_with(&entry.folder) && *part != entry.folder)
        .find(|part| part.is_symlink());
    link.map_or(Ok(()), |link| {
        Err(anyhow!(
            "{} is a link, which a profile cannot have there; put a copy in its place",
            link.display()
        ))
    })
}

/// The commands of the hooks that the operator has applied to a profile.
pub fn applied_hooks(entry: &ProfileEntry) -> Vec<String> {
    let mut commands = Vec::new();
    let record = resources::Record::load(entry).unwrap_or_default();
    for hook in record.values(ResourceKind::Hook).flat_map(|group| group["hooks"].as_array()).flatten() {
        commands.extend(hook["command"].as_str().map(str::to_owned));
    }
    commands
}

/// What a session is told when its workspace is not trusted.
pub fn untrusted_notice(workspace: &Path) -> String {
    format!(
        "{} is not trusted, so its own hooks, servers and allow rules stay off. Its instructions still load. \
         To turn the rest on: pilothouse trust add",
        workspace.display()
    )
}

pub fn ungated_notice(file: &Path) -> String {
    format!("Not fully gated: a hook in {} can answer a request in your place.", file.display())
}
