//! What gives the words of a command their meaning: its folder, its variables and its stdin.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{
    config::expand_home,
    model::{Environment, Login},
};

/// Where a command was typed.
pub struct Surroundings<'a> {
    pub cwd: &'a Path,
    pub environment: &'a Environment,
    /// The login where the command was typed. `cwd` and `environment` are those of the daemon's machine.
    pub own: &'a Login,
    /// Gives the text for `-`.
    pub stdin: &'a dyn Fn() -> Result<String>,
}

impl Surroundings<'_> {
    pub fn path(&self, path: &Path) -> PathBuf {
        self.cwd.join(expand_home(path, self.environment.home()))
    }

    pub fn own_path(&self, path: &Path) -> PathBuf {
        self.own.cwd.join(expand_home(path, self.own.home()))
    }

    pub fn folder(&self, path: Option<PathBuf>) -> PathBuf {
        path.map_or_else(|| self.cwd.to_owned(), |path| self.path(&path))
    }

    pub fn text(&self, text: String) -> Result<String> {
        if text == "-" { (self.stdin)() } else { Ok(text) }
    }
}
