//! The files in the config folder's `profiles`. Each agent has a profile of its own name, with or without a file.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use toml::Spanned;
use toml_edit::{Array, DocumentMut};

use super::{
    AgentSpec, Config, Paths,
    assets::Folder,
    sandbox::Grant,
    toml_file::{self, TomlFile},
};
use crate::model::{ApprovalMode, NetworkMode, SandboxLevel, limits};

pub const SANDBOXES: &str = "sandboxes";
const AGENT_FOLDER: &str = "agent";
/// The folder in a profile for an agent that keeps its login apart from its settings.
pub const DATA_FOLDER: &str = "data";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ProfileSettings {
    agent: Option<Spanned<String>>,
    pub description: String,
    pub sandbox: Option<SandboxLevel>,
    pub network: Option<NetworkMode>,
    pub approvals: Option<ApprovalMode>,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The profile that goes on with a task when this one has reached a usage limit or a quota.
    pub fallback: Option<String>,
    pub isolate_project: bool,
    /// Its settings came from elsewhere, so they get no variable or path by naming it.
    pub unreviewed: bool,
    grants: Vec<Spanned<String>>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pass_env: Vec<String>,
    env: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct ProfileEntry {
    pub name: String,
    pub settings: ProfileSettings,
    pub grants: Vec<String>,
    /// Holds its home, and what Pilothouse keeps about it.
    pub folder: PathBuf,
    pub agent: Arc<AgentSpec>,
    /// An isolated checkout, and the project whose files it is to get.
    pub checkout_of: Option<(PathBuf, PathBuf)>,
}

impl AgentSpec {
    /// Where its own files lie within the folder of a named profile.
    pub fn folder_in_profile(&self) -> PathBuf {
        let below =
            self.home.iter().filter(|home| home.variable_names_parent).map(|home| home.folder.as_str());
        std::iter::once(AGENT_FOLDER).chain(below).collect()
    }
}

impl ProfileEntry {
    /// Whether it stands for the user's own login and settings.
    pub fn is_implicit(&self) -> bool {
        self.name == self.agent.name
    }

    /// The home of an agent that has no folder of its own. In format 1, all its sandboxes shared this.
    pub fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    /// Holds the home of each session, and of the launches in each folder.
    pub fn sandboxes(&self) -> PathBuf {
        self.folder.join(SANDBOXES)
    }

    /// A named profile's settings, login and history, laid out as in the agent's own folder.
    pub fn agent_folder(&self) -> PathBuf {
        self.folder.join(self.agent.folder_in_profile())
    }

    /// Where it keeps its own project files for a folder of the user's.
    pub fn project_folder(&self, folder: &Path) -> PathBuf {
        let in_project = self
            .checkout_of
            .as_ref()
            .and_then(|(checkout, project)| Some(project.join(folder.strip_prefix(checkout).ok()?)));
        let folder = in_project.as_deref().unwrap_or(folder);
        self.folder.join("projects").join(folder.strip_prefix("/").unwrap_or(folder))
    }

    /// The agent with this profile's variables, among them the one that points it to the profile's settings.
    pub fn spec(&self, level: SandboxLevel) -> Arc<AgentSpec> {
        let mut spec = AgentSpec::clone(&self.agent);
        spec.pass_env.extend(self.settings.pass_env.clone());
        spec.set_env.extend(self.settings.env.clone());
        if !self.is_implicit() && level != SandboxLevel::Off {
            let moved = match &self.agent.home {
                Some(home) => std::iter::once((home.variable.as_str(), self.folder.join(AGENT_FOLDER)))
                    .chain(
                        home.data.iter().map(|data| (data.variable.as_str(), self.folder.join(DATA_FOLDER))),
                    )
                    .collect(),
                None => vec![("HOME", self.home())],
            };
            spec.set_env.extend(
                moved
                    .into_iter()
                    .map(|(variable, folder)| (variable.to_owned(), folder.display().to_string())),
            );
            spec.user_settings.retain(|file| !file.starts_with('~'));
        }
        if self.settings.unreviewed {
            // All that is not passed by name is then barred.
            spec.pass_env.insert(0, "!*".to_owned());
        }
        Arc::new(spec)
    }
}

/// What a new profile starts with.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Preset {
    pub description: String,
    pub sandbox: Option<SandboxLevel>,
    pub instructions: Option<String>,
}

impl Preset {
    pub fn names(paths: &Paths) -> Vec<String> {
        Folder::Presets.names(paths).into_iter().collect()
    }

    pub fn load(paths: &Paths, name: &str) -> Result<Self> {
        let names = Self::names(paths);
        ensure!(
            names.iter().any(|known| known == name),
            "there is no preset {name:?}; choose one of {}",
            names.join(", ")
        );
        Folder::Presets.layers(paths, name)?.pop().unwrap_or_default().parse()
    }
}

pub fn check_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    ensure!(
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(is_plain)
            && name.chars().count() <= limits::NAME,
        "{name:?} is no name for a profile, which has up to {} letters, digits, - and _, and starts with a letter or digit",
        limits::NAME
    );
    Ok(())
}

impl Config {
    pub fn profile_names(&self, paths: &Paths) -> Vec<String> {
        let files = paths.config.join("profiles").read_dir().into_iter().flatten().flatten();
        let mut named: Vec<_> = files
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".toml")?.to_owned()))
            .collect();
        named.retain(|name| check_name(name).is_ok() && self.registry.get(name).is_err());
        named.sort();
        self.registry.iter().map(|agent| agent.name.clone()).chain(named).collect()
    }

    /// The profiles that have an interface of their own.
    pub fn interfaces(&self, paths: &Paths) -> Vec<String> {
        let has_one = |name: &String| self.profile(paths, name).is_ok_and(|entry| !entry.agent.scripted);
        self.profile_names(paths).into_iter().filter(has_one).collect()
    }

    /// Read afresh, so that a mistake in one profile leaves the others alone.
    pub fn profile(&self, paths: &Paths, name: &str) -> Result<ProfileEntry> {
        self.check_profile_exists(paths, name)?;
        self.parse_profile(paths, name, &TomlFile::read(&paths.profile_file(name))?.unwrap_or_default())
    }

    pub fn check_profile_exists(&self, paths: &Paths, name: &str) -> Result<()> {
        let exists = self.registry.get(name).is_ok()
            || check_name(name).is_ok() && paths.profile_file(name).symlink_metadata().is_ok();
        ensure!(
            exists,
            "there is no agent or profile {name:?}; choose one of {}",
            self.profile_names(paths).join(", ")
        );
        Ok(())
    }

    pub fn check_profile(&self, paths: &Paths, name: &str, text: &str) -> Result<ProfileEntry> {
        self.parse_profile(paths, name, &TomlFile::of(&paths.profile_file(name), text))
    }

    fn parse_profile(&self, paths: &Paths, name: &str, file: &TomlFile) -> Result<ProfileEntry> {
        let settings: ProfileSettings = file.parse()?;
        let agent = match (&settings.agent, self.registry.get(name)) {
            (Some(other), Ok(_)) if other.get_ref() != name => {
                return Err(file.error_at(
                    other.span(),
                    format!("the profile {name} belongs to the agent of that name"),
                ));
            }
            (_, Ok(own)) => own,
            (Some(agent), _) => {
                self.registry.get(agent.get_ref()).map_err(|error| file.error_at(agent.span(), error))?
            }
            (None, _) => return Err(file.error_at(0..0, "a profile needs `agent`")),
        };
        for grant in &settings.grants {
            self.grant(grant.get_ref()).map_err(|error| file.error_at(grant.span(), error))?;
        }
        Ok(ProfileEntry {
            checkout_of: None,
            name: name.to_owned(),
            grants: settings.grants.iter().map(|grant| grant.get_ref().clone()).collect(),
            folder: paths.profile_folder(name),
            agent: agent.clone(),
            settings,
        })
    }

    /// Adds to a list in a profile's file, and keeps all else in it.
    pub fn add_to_profile(&self, paths: &Paths, name: &str, key: &str, more: &[String]) -> Result<()> {
        self.check_profile_exists(paths, name)?;
        let path = paths.profile_file(name);
        let file = TomlFile::read(&path)?.unwrap_or_default();
        let mut document: DocumentMut = file.text().parse()?;
        let list = document.entry(key).or_insert(toml_edit::value(Array::new()));
        let list = list.as_array_mut().with_context(|| format!("`{key}` is no list"))?;
        for item in more {
            if list.iter().all(|had| had.as_str() != Some(item)) {
                list.push(item);
            }
        }
        toml_file::write(&path, &document, file.text())
    }

    pub fn grant(&self, name: &str) -> Result<&Grant> {
        let grants = &self.containment.grants;
        let known = || grants.keys().cloned().collect::<Vec<_>>().join(", ");
        grants.get(name).with_context(|| format!("there is no grant {name:?}; choose one of {}", known()))
    }
}

#[test]
fn a_grant_is_added_in_the_files_own_line_endings() {
    let home = tempfile::tempdir().unwrap();
    let paths = Paths::under(home.path());
    let (config, file) = (Config::load(&paths).unwrap(), paths.profile_file("claude"));
    let grant = config.containment.grants.keys().next().unwrap();
    let own = "# Mine\r\nmodel = 'opus'\r\n";
    super::replace_file(&file, own.as_bytes()).unwrap();
    config.add_to_profile(&paths, "claude", "grants", std::slice::from_ref(grant)).unwrap();
    assert_eq!(std::fs::read_to_string(file).unwrap(), format!("{own}grants = [\"{grant}\"]\r\n"));
}
