//! The one way to start a child, and all that is particular to Linux.

pub mod keeper;
mod processes;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

use nix::unistd;
pub use processes::descends_from;
use tokio::process::{Child, Command};

use crate::model::Environment;

/// This binary, even after an upgrade has replaced its file.
pub const OWN_BINARY: &str = "/proc/self/exe";

/// The hidden subcommand that runs [`keeper::keep`].
const KEEPER: &str = "keeper";

/// Starts `program` under a keeper, with exactly this environment and all three streams piped.
/// Closing its stdin ends it and everything that it started; the child exits once they are gone.
pub fn spawn(program: &Path, args: &[String], cwd: &Path, environment: &Environment) -> io::Result<Child> {
    Command::new(OWN_BINARY)
        .arg0("pilothouse")
        .args([KEEPER, "--"])
        .arg(program)
        .args(args)
        .current_dir(cwd)
        .env_clear()
        .envs(&environment.0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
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
