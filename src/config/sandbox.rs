//! `registry/sandbox.toml`, and the part of an agent's file that says where it keeps its things.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use super::{Paths, assets::Folder};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SandboxDefaults {
    pub hidden: Vec<String>,
    pub shown: Vec<String>,
    pub mixed: Vec<String>,
    pub scrubbed: Vec<String>,
    pub files: BTreeMap<String, String>,
    pub guarded: Vec<String>,
    pub unset: Vec<String>,
    pub set: BTreeMap<String, String>,
    pub grants: BTreeMap<String, Grant>,
    /// What no grant gives. Each follows "needs".
    pub ungranted: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// Follows "needs".
    pub what: String,
    pub warning: String,
    pub paths: Vec<String>,
    pub variables: Vec<String>,
}

impl SandboxDefaults {
    pub(super) fn load(paths: &Paths) -> Result<Self> {
        let mut all = Self::default();
        for file in Folder::Registry.layers(paths, "sandbox")? {
            let Self { hidden, shown, mixed, scrubbed, files, guarded, unset, set, grants, ungranted } =
                file.parse()?;
            all.hidden.extend(hidden);
            all.shown.extend(shown);
            all.mixed.extend(mixed);
            all.scrubbed.extend(scrubbed);
            all.files.extend(files);
            all.guarded.extend(guarded);
            all.unset.extend(unset);
            all.set.extend(set);
            all.grants.extend(grants);
            all.ungranted.extend(ungranted);
        }
        Ok(all)
    }
}

/// Names are relative to the agent's folder, and those of folders end in a slash.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AgentHome {
    /// Moves the folder.
    pub variable: String,
    /// The variable names the folder in which this one lies.
    pub variable_names_parent: bool,
    /// In the home, unless it is moved.
    pub folder: String,
    pub instructions: Option<String>,
    pub settings: Vec<String>,
    pub emptied: Vec<String>,
    /// A file that it rewrites all the time. It lies beside the folder, or in it once that is moved.
    pub state: Option<String>,
    pub logins: Vec<String>,
    pub data: Option<DataHome>,
    /// The variables that it is given from its `.env`.
    pub dotenv: Vec<String>,
    /// `{slug}` is the session's folder, with a dash for all but letters and digits.
    pub history: Vec<String>,
    /// Where it saves its conversations, for importing.
    pub transcripts: Option<String>,
    /// Its settings in a project.
    pub guarded: Vec<String>,
    /// Files that it must find in those, with the content of their placeholders.
    pub needed: BTreeMap<String, String>,
    /// What stands for a file of these, if `{}` or nothing will not do.
    pub blanks: BTreeMap<String, String>,
    /// Whether it takes comments in a file that ends in `.json`.
    pub json_comments: bool,
    /// All that it reads in a project, for which an isolated profile has its own.
    pub surfaces: Vec<String>,
    /// A surface that would hide another even when empty, and that other.
    pub overrides: BTreeMap<String, String>,
    /// The keys of its settings under which there are commands.
    pub command_keys: Vec<String>,
    /// A hook by this name can answer a request before Pilothouse does.
    pub answering_hook: Option<String>,
}

/// A second folder, in which an agent keeps its login.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DataHome {
    pub variable: String,
    pub folder: String,
    pub logins: Vec<String>,
}
