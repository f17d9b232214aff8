//! `[home]` in an agent's file: where the agent keeps its settings, its login and its history.

use std::collections::BTreeMap;

use serde::Deserialize;

/// Names are relative to the agent's folder, and those of folders end in a slash.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AgentHome {
    /// The variable that moves the folder.
    pub variable: String,
    /// The variable names the folder in which this one lies.
    pub variable_names_parent: bool,
    /// The folder's path in the home, unless it is moved.
    pub folder: String,
    pub instructions: Option<String>,
    pub settings: Vec<String>,
    /// Those of the settings that it writes to, which get an overlay.
    pub layered: Vec<String>,
    pub emptied: Vec<String>,
    /// Globs for what a sandbox does not show of the folder. All else is there.
    pub private: Vec<String>,
    /// A file that it rewrites all the time. It lies beside the folder, or in it once that is moved.
    pub state: Option<String>,
    pub logins: Vec<String>,
    /// The folder that it makes while it refreshes a login, before one beside its own folder that ends in `.lock`.
    pub refresh_lock: Option<String>,
    pub data: Option<DataHome>,
    /// The variables that it is given from its `.env`.
    pub dotenv: Vec<String>,
    /// The real folders that it writes to. `{slug}` is the session's folder, with a dash for all but letters
    /// and digits. `{workspace}` and `{repository}` are the same for those.
    pub history: Vec<String>,
    /// Globs for the files that it writes to the session's folder, and that the real one gets too.
    pub published: Vec<String>,
    pub index: Option<Index>,
    /// Where it saves its conversations, for importing.
    pub transcripts: Option<String>,
    pub archived_transcripts: Option<String>,
    /// A folder in which each process says, in `PID.json`, which conversation it has. Without one, it keeps its transcript open.
    pub processes: Option<String>,
    /// A file with a line of JSON for each name that a conversation was given.
    pub titles: Option<String>,
    /// The agent's settings in a project.
    pub guarded: Vec<String>,
    /// Folders within `guarded` that hold whole checkouts.
    pub checkouts: Vec<String>,
    /// What the agent installs within `guarded` whenever it starts.
    pub regenerated: Vec<String>,
    /// Files that the agent must find within `guarded`, with their content, for an isolated profile.
    pub needed: BTreeMap<String, String>,
    /// The content that stands for a missing settings file, where `{}` or an empty file will not do.
    pub blanks: BTreeMap<String, String>,
    /// Whether it takes comments in a file that ends in `.json`.
    pub json_comments: bool,
    /// All that it reads in a project, for which an isolated profile has its own.
    pub surfaces: Vec<String>,
    /// A surface that would hide another even when empty, and that other.
    pub overrides: BTreeMap<String, String>,
    /// The keys of its settings under which there are commands.
    pub command_keys: Vec<String>,
    /// The keys of its settings, at any depth, that name a file.
    pub path_keys: Vec<String>,
    /// Variables that name a file with which it proves who it is.
    pub credential_variables: Vec<String>,
    pub providers: Vec<Provider>,
    pub keyring: Vec<Keyring>,
    /// A hook by this name can answer a request before Pilothouse does.
    pub answering_hook: Option<String>,
}

/// The command that adds a conversation from a sandbox to the agent's own list.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Index {
    /// A glob for the list's database. Without such a file, the agent finds all conversations by itself.
    pub database: String,
    pub args: Vec<String>,
    pub input: Vec<String>,
    pub done: String,
}

/// A way to log in whose credential lies outside the agent's folder.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Provider {
    pub when: Vec<String>,
    pub variables: Vec<String>,
    /// The first that exists is shown.
    pub files: Vec<String>,
    pub aws_profile: bool,
}

/// A setting that puts a login in the desktop's keyring, which no sandbox reaches.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keyring {
    pub file: String,
    pub key: Vec<String>,
    pub equals: Vec<String>,
    /// Files of its folder, or `$` and a variable, that hold the login after all.
    #[serde(default)]
    pub unless: Vec<String>,
    pub remedy: String,
}

/// A second folder, in which an agent keeps its login.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DataHome {
    pub variable: String,
    pub folder: String,
    pub logins: Vec<String>,
}
