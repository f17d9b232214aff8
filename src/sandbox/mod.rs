//! The one way to start a child, and all that is particular to Linux.

mod alarm;
mod attach;
mod bwrap;
pub mod control;
pub mod descriptors;
pub mod git;
mod guards;
mod history;
mod home;
mod kernel_limits;
mod logins;
mod monitor;
mod mounts;
pub mod network;
mod processes;
mod reaper;
mod refresh_lock;
mod review;
mod running;
mod spec;
pub mod terminal;
mod watches;

use std::{
    ffi::OsString,
    fs::File,
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Stdio,
};

pub use alarm::Alarm;
pub use bwrap::{find as find_bwrap, find_program, offline};
pub use guards::{Guard, literally, placeholders, sweep};
pub use history::{History, Indexer};
pub use home::Home;
pub use kernel_limits::{KernelLimit, kernel_limits};
pub use logins::Login;
pub use monitor::Activity;
pub use mounts::key;
use nix::{
    sys::{prctl, signal::Signal},
    unistd,
};
pub use processes::{Suspended, ancestors, await_threads, descendants, descends_from, end_session};
pub use reaper::{Reaper, Streams, watched as blocked_signals};
pub use review::{Held, Reviewed};
pub use running::has_fuse;
use serde::{Deserialize, Serialize};
pub use spec::{LockPaths, Program, Spec};
use tokio::process::{Child, Command};

use self::reaper::{Charge, Lifetime};
use crate::{config::open_files, model::Environment};

/// This binary, even after an upgrade has replaced its file.
pub const OWN_BINARY: &str = "/proc/self/exe";
pub const OWN_BINARY_INSIDE: &str = "/run/pilothouse/pilothouse";
/// Holds the folders that the links in a sandbox's home lead to.
pub const LINKED_INSIDE: &str = "/run/pilothouse/home";

/// The first arguments with which this binary is one of the processes that start a child.
const REAPER: &str = "reaper";
const ATTACH: &str = "attach-mounts";
const ENTER: &str = "enter-sandbox";

/// Runs one of those processes and gives its exit code, or None if `args` ask for none.
pub fn run_stage(args: &[OsString]) -> Option<anyhow::Result<u8>> {
    let number = |word: &OsString| word.to_str()?.parse().ok();
    Some(match args {
        [stage, charge, command @ ..] if stage == REAPER && !command.is_empty() => {
            reaper::run(charge.to_str()?, command.to_vec())
        }
        [stage, process] if stage == ATTACH => attach::run_helper(number(process)?).map(|()| 0),
        [stage, ready, go, router, cwd, program, args @ ..] if stage == ENTER => {
            let router = router.to_str()?.parse().ok();
            bwrap::enter([number(ready)?, number(go)?], router, cwd.as_ref(), program, args)
                .map(|never| match never {})
        }
        _ => return None,
    })
}

/// Replaces a file atomically, but without waiting for the disk.
fn write_quickly(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    io::Write::write_all(&mut new, content)?;
    Ok(new.persist(path).map(drop)?)
}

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

    fn under_reaper(&self, lifetime: Lifetime) -> io::Result<std::process::Command> {
        let spec = self.containment.as_ref().map(Spec::hand_over).transpose()?;
        let (variables, loader) = self.split_variables();
        let charge = Charge { lifetime, spec, loader, open_files: open_files::users() };
        let mut reaper = std::process::Command::new(OWN_BINARY);
        reaper.arg0("pilothouse").args([REAPER, &serde_json::to_string(&charge)?]).args(&self.command);
        reaper.current_dir(&self.cwd).env_clear().envs(variables.0);
        Ok(reaper)
    }

    /// Sets the loader's variables apart if there is a sandbox, since nothing outside it may get them.
    fn split_variables(&self) -> (Environment, Vec<(String, String)>) {
        let mut variables = self.variables.clone();
        let is_for_loader =
            |name: &String, _: &mut String| self.containment.is_some() && name.starts_with("LD_");
        let loader = variables.0.extract_if(.., is_for_loader).collect();
        (variables, loader)
    }
}

/// Ends a child when we die. It is for one that must share our terminal, and so can have no reaper.
pub fn end_with_us(command: &mut Command) {
    #[expect(unsafe_code, reason = "a parent-death signal can only be set in the child")]
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe {
        command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGTERM)?));
    }
}

/// Leaves the terminal's session, and lets go of what the caller left open: whoever waits for
/// one of those pipes to close would wait for as long as the daemon lives.
pub fn detach() -> io::Result<()> {
    unistd::setsid()?;
    std::env::set_current_dir("/")?;
    let open: Vec<PathBuf> =
        std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.path()).collect();
    for descriptor in open.iter().filter_map(|path| path.file_name()?.to_str()?.parse::<i32>().ok()) {
        if descriptor > 2 {
            // The one that listed the folder is closed already.
            unistd::close(descriptor).ok();
        }
    }
    Ok(())
}

/// Points stderr at nothing, which closes the pipe that it was.
pub fn close_stderr() -> io::Result<()> {
    Ok(unistd::dup2_stderr(File::options().write(true).open("/dev/null")?)?)
}

/// Hands memory that was freed back to the system. glibc would keep all that lies below anything still in use.
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "only glibc can trim its heap")]
    // SAFETY: it takes no pointer, and locks the heap itself.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
