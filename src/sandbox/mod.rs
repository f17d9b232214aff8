//! The one way to start a child, and all that is particular to Linux.

mod alarm;
mod bwrap;
mod guards;
mod home;
mod index;
pub mod keeper;
mod logins;
pub mod nested;
mod processes;
mod remount;
pub mod terminal;
mod warden;

use std::{
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

pub use alarm::Alarm;
pub use bwrap::{find as find_bwrap, find_program};
pub use guards::{Guard, literally, placeholders, sweep};
pub use home::Home;
pub use index::Checkout;
pub use logins::Login;
use nix::{
    sys::{prctl, signal::Signal},
    unistd,
};
pub use processes::descends_from;
pub use remount::remount;
use tokio::process::{Child, Command};
pub use warden::Duties;

use self::keeper::{Charge, Lifetime};
use crate::model::{Environment, MountPlan};

/// This binary, even after an upgrade has replaced its file.
pub const OWN_BINARY: &str = "/proc/self/exe";
pub const OWN_BINARY_INSIDE: &str = "/run/pilothouse/pilothouse";

/// The hidden subcommands that run [`keeper::keep`] and [`remount`].
const KEEPER: &str = "keeper";
const REMOUNT: &str = "remount";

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
    pub containment: Option<Containment>,
}

#[derive(Clone)]
pub struct Containment {
    pub bwrap: PathBuf,
    pub plan: MountPlan,
    pub duties: Duties,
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

    /// With all three streams piped. Closing its stdin ends it and everything that it started; the
    /// child exits once they are gone.
    pub fn spawn(&self) -> io::Result<Child> {
        self.keeper(Lifetime::Stdin)?
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    }

    fn keeper(&self, lifetime: Lifetime) -> io::Result<Command> {
        let duties = self.containment.as_ref().map(|inside| inside.duties.hand_over()).transpose()?;
        let charge = Charge { lifetime, duties };
        let mut keeper = Command::new(OWN_BINARY);
        keeper.arg0("pilothouse").args([KEEPER, "--", &serde_json::to_string(&charge)?]);
        keeper.current_dir(&self.cwd).env_clear().envs(&self.variables.0);
        if let Some(Containment { bwrap, plan, .. }) = &self.containment {
            keeper.arg(bwrap).args(bwrap::arguments(plan, &self.cwd));
            // The loader's variables can name a library that the agent has written.
            for (name, value) in self.variables.0.iter().filter(|(name, _)| name.starts_with("LD_")) {
                keeper.env_remove(name).args(["--setenv", name, value]);
            }
            keeper.arg("--");
        }
        keeper.args(&self.command);
        Ok(keeper)
    }
}

/// For a child that must share our terminal, and so can have no keeper.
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
