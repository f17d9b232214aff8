//! Where Pilothouse keeps its files.

use std::{
    fs::{DirBuilder, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, PermissionsExt},
    },
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;

use crate::model::{Environment, Session};

#[derive(Clone, Debug)]
pub struct Paths {
    pub config: PathBuf,
    pub data: PathBuf,
    /// Holds the isolated checkouts. It lies apart from the data, which no sandbox may see.
    pub checkouts: PathBuf,
}

/// A name for a socket that fits the kernel's 108 bytes, however deep the home lies.
pub struct SocketName {
    pub path: PathBuf,
    _folder: Option<File>,
}

impl SocketName {
    pub fn of(path: &Path) -> io::Result<Self> {
        let Some((folder, name)) =
            path.parent().zip(path.file_name()).filter(|_| path.as_os_str().len() >= 100)
        else {
            return Ok(Self { path: path.to_owned(), _folder: None });
        };
        let folder = File::open(folder)?;
        Ok(Self {
            path: Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name),
            _folder: Some(folder),
        })
    }
}

impl Paths {
    pub fn from_environment() -> Result<Self> {
        if let Some(home) = std::env::var_os("PILOTHOUSE_HOME").filter(|home| !home.is_empty()) {
            let home = expand_home(Path::new(&home), std::env::home_dir().as_deref());
            return Ok(Self::under(&std::path::absolute(home).context("resolving PILOTHOUSE_HOME")?));
        }
        let xdg =
            etcetera::base_strategy::Xdg::new().context("finding the home folder; set PILOTHOUSE_HOME")?;
        Ok(Self {
            config: xdg.config_dir().join("pilothouse"),
            data: xdg.data_dir().join("pilothouse"),
            checkouts: xdg.data_dir().join("pilothouse-checkouts"),
        })
    }

    pub fn under(home: &Path) -> Self {
        Self { config: home.to_owned(), data: home.join("data"), checkouts: home.join("checkouts") }
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn rules_file(&self) -> PathBuf {
        self.config.join("rules.toml")
    }

    pub fn hosts_file(&self) -> PathBuf {
        self.config.join("hosts.toml")
    }

    pub fn library_file(&self) -> PathBuf {
        self.config.join("library.toml")
    }

    pub fn profile_file(&self, name: &str) -> PathBuf {
        self.config.join("profiles").join(format!("{name}.toml"))
    }

    pub fn profile_folder(&self, name: &str) -> PathBuf {
        self.data.join("profiles").join(name)
    }

    pub fn removed_profiles(&self) -> PathBuf {
        self.data.join("removed-profiles")
    }

    /// Holds a journal for each workspace, of what its sandboxes have put there.
    pub fn placeholders(&self) -> PathBuf {
        self.runtime().join("placeholders")
    }

    /// Holds what the sandboxes of each workspace know of its files under review.
    pub fn reviews(&self) -> PathBuf {
        self.data.join("reviews")
    }

    /// Holds the clones in which the merge queue runs checks and hooks.
    pub fn candidates(&self) -> PathBuf {
        self.checkouts.join("candidates")
    }

    pub fn session_folders(&self) -> PathBuf {
        self.data.join("sessions")
    }

    /// Holds a session's `/tmp`, and what it has set aside for review.
    pub fn session_folder(&self, session: &Session) -> PathBuf {
        self.session_folders().join(session.folder_name())
    }

    pub fn session_tmp(&self, session: &Session) -> PathBuf {
        self.session_folder(session).join("tmp")
    }

    pub fn session_held(&self, session: &Session) -> PathBuf {
        self.session_folder(session).join("held")
    }

    /// Holds a git store for each workspace.
    pub fn checkpoints(&self) -> PathBuf {
        self.data.join("checkpoints")
    }

    pub fn database(&self) -> PathBuf {
        self.data.join("pilothouse.db")
    }

    /// Holds the Markdown files.
    pub fn memory(&self) -> PathBuf {
        self.data.join("memory")
    }

    pub fn memory_database(&self) -> PathBuf {
        self.data.join("memory.db")
    }

    pub fn log(&self) -> PathBuf {
        self.data.join("daemon.log")
    }

    /// Holds the socket and the locks. It lies beside the data, not in `XDG_RUNTIME_DIR`, which
    /// differs between logins and vanishes at logout while the daemon lives on.
    pub fn runtime(&self) -> PathBuf {
        self.data.join("run")
    }

    /// Holds a socket for each agent process that has tools of ours or hooks.
    pub fn agent_sockets(&self) -> PathBuf {
        self.runtime().join("sockets")
    }

    /// Holds a socket for each session host.
    pub fn session_hosts(&self) -> PathBuf {
        self.runtime().join("hosts")
    }

    /// Whoever starts or stops a daemon holds it.
    pub fn start_lock(&self) -> PathBuf {
        self.runtime().join("start.lock")
    }

    /// It is there from a daemon's start in the foreground to its stop. Whoever runs that may be about to start the next.
    pub fn foreground_mark(&self) -> PathBuf {
        self.runtime().join("foreground")
    }

    pub fn daemon_lock(&self) -> PathBuf {
        self.runtime().join("daemon.lock")
    }

    /// Holds a link to the ssh-agent of each login over SSH.
    pub fn logins(&self) -> PathBuf {
        self.runtime().join("logins")
    }

    /// The daemon's socket that leads to the newest of those.
    pub fn ssh_agent(&self) -> PathBuf {
        self.runtime().join("ssh-agent.sock")
    }

    pub fn socket(&self) -> io::Result<SocketName> {
        SocketName::of(&self.runtime().join("daemon.sock"))
    }

    /// Our variables, with which a program finds this home from any folder.
    pub fn variables(&self) -> Environment {
        let mut variables = Environment::current();
        // It may be relative, or start with a tilde.
        if let Some(home) = variables.0.get_mut("PILOTHOUSE_HOME").filter(|home| !home.is_empty()) {
            *home = self.config.display().to_string();
        }
        variables
    }

    pub fn create(&self) -> Result<()> {
        let runtime = self.runtime();
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&runtime);
        let private =
            created.and_then(|()| std::fs::set_permissions(&self.data, Permissions::from_mode(0o700)));
        private.with_context(|| format!("creating {}", runtime.display()))
    }
}

/// This binary as a file: after an upgrade, the new one.
pub fn own_file() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(path.clone(), PathBuf::from))
}

pub fn expand_home(path: &Path, home: Option<&Path>) -> PathBuf {
    match (path.strip_prefix("~"), home) {
        (Ok(below), Some(home)) => home.join(below),
        _ => path.to_owned(),
    }
}

pub fn shorten_home(path: &Path, home: Option<&Path>) -> String {
    match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(below) if below.as_os_str().is_empty() => "~".to_owned(),
        Some(below) => format!("~/{}", below.display()),
        None => path.display().to_string(),
    }
}

/// Resolves each `..` without looking at the disk.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}
