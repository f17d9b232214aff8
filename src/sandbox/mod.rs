//! The one way to start a child, and all that is particular to Linux.

mod alarm;
mod attach;
mod bwrap;
pub mod control;
pub mod git;
mod guards;
mod history;
mod home;
mod logins;
mod monitor;
mod mounts;
mod processes;
mod refresh_lock;
mod review;
mod running;
mod session_host;
mod spec;
pub mod terminal;
mod watches;

use std::{
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

pub use alarm::Alarm;
pub use bwrap::{find as find_bwrap, find_program, offline};
pub use guards::{Guard, literally, placeholders, sweep};
pub use history::{History, Indexer};
pub use home::Home;
pub use logins::Login;
pub use mounts::key;
use nix::{
    sys::{prctl, signal::Signal},
    unistd,
};
pub use processes::{Suspended, descendants, descends_from};
pub use review::{Held, Reviewed};
pub use running::has_fuse;
pub use spec::{LockPaths, Program, Spec};
use tokio::process::{Child, Command};

use self::session_host::{Charge, Lifetime};
use crate::{config::open_files, model::Environment};

/// This binary, even after an upgrade has replaced its file.
pub const OWN_BINARY: &str = "/proc/self/exe";
pub const OWN_BINARY_INSIDE: &str = "/run/pilothouse/pilothouse";
/// Holds the folders that the links in a sandbox's home lead to.
pub const LINKED_INSIDE: &str = "/run/pilothouse/home";

/// The first arguments with which this binary is one of the processes that start a child.
const SESSION_HOST: &str = "session-host";
const ATTACH: &str = "attach-mounts";
const ENTER: &str = "enter-sandbox";

/// None unless `args` ask for one of those. Otherwise its exit code.
pub fn run_stage(args: &[OsString]) -> Option<anyhow::Result<u8>> {
    let number = |word: &OsString| word.to_str()?.parse().ok();
    Some(match args {
        [stage, charge, program, args @ ..] if stage == SESSION_HOST => {
            session_host::keep(charge.to_str()?, program.clone(), args.to_vec())
        }
        [stage, process] if stage == ATTACH => attach::run_helper(number(process)?).map(|()| 0),
        [stage, ready, go, cwd, program, args @ ..] if stage == ENTER => {
            bwrap::enter(number(ready)?, number(go)?, cwd.as_ref(), program, args).map(|never| match never {})
        }
        _ => return None,
    })
}

/// All at once, but without waiting for the disk.
fn write_quickly(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    io::Write::write_all(&mut new, content)?;
    Ok(new.persist(path).map(drop)?)
}

/// This binary as a file that can be mounted: after an upgrade, the new one.
pub fn own_file() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(path.clone(), PathBuf::from))
}

/// A child, with exactly these variables.
#[derive(Clone)]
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

    /// Another command, in a sandbox like this one's.
    pub fn beside(&self, command: Vec<OsString>) -> Self {
        let containment = self.containment.clone().map(|spec| Spec { control: None, ..spec });
        Self { command, containment, ..self.clone() }
    }

    /// With all three streams piped. Closing its stdin ends it and everything that it started; the
    /// child exits once they are gone.
    pub fn spawn(&self) -> io::Result<Child> {
        self.session_host(Lifetime::Stdin)?
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    }

    fn session_host(&self, lifetime: Lifetime) -> io::Result<Command> {
        let spec = self.containment.as_ref().map(Spec::hand_over).transpose()?;
        let is_for_loader = |(name, _): &(String, String)| spec.is_some() && name.starts_with("LD_");
        let (loader, variables): (Vec<_>, _) = self.variables.0.clone().into_iter().partition(is_for_loader);
        let mut session_host = Command::new(OWN_BINARY);
        session_host.arg0("pilothouse").args([
            SESSION_HOST,
            &serde_json::to_string(&Charge { lifetime, spec, loader, open_files: open_files::users() })?,
        ]);
        session_host.current_dir(&self.cwd).env_clear().envs(variables);
        session_host.args(&self.command);
        Ok(session_host)
    }
}

/// For a child that must share our terminal, and so can have no session host.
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
