//! What a shell gives to the commands that are typed in it.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// Environment variables. Its `Debug` gives names only, since values may be secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    pub fn current() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self(std::env::vars_os().filter_map(text).collect())
    }

    pub fn home(&self) -> Option<&Path> {
        self.get("HOME").map(Path::new)
    }

    /// The socket of the ssh-agent, if this is a login over SSH, with which that socket will go.
    pub fn forwarded_agent(&self) -> Option<&Path> {
        self.get("SSH_CONNECTION").and(self.get("SSH_AUTH_SOCK")).map(Path::new)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Login {
    pub cwd: PathBuf,
    pub environment: Environment,
}

impl Login {
    pub fn current() -> Self {
        // Most commands work from a folder that has been deleted; the others then name it.
        let cwd = std::env::current_dir().unwrap_or_else(|_| "/the current folder, which is gone".into());
        Self { cwd, environment: Environment::current() }
    }

    pub fn home(&self) -> Option<&Path> {
        self.environment.home()
    }
}
