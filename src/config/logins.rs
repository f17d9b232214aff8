//! Notes where the ssh-agent of each login over SSH listens, for sessions that outlive their own login.

use std::{
    io,
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::PathBuf,
};

use uuid::Uuid;

use super::{Paths, list_folder};
use crate::model::Environment;

/// Records the shell's forwarded ssh-agent, and forgets the logins that have ended.
pub fn note(paths: &Paths, shell: &Environment) -> io::Result<()> {
    let Some(socket) = shell.forwarded_agent().filter(|socket| socket.is_absolute()) else { return Ok(()) };
    let link = paths
        .logins()
        .join(Uuid::new_v5(&Uuid::NAMESPACE_URL, socket.as_os_str().as_bytes()).simple().to_string());
    if link.exists() || socket == paths.ssh_agent() {
        return Ok(());
    }
    std::fs::create_dir_all(paths.logins())?;
    list_folder(&paths.logins()).filter(|link| !link.exists()).try_for_each(std::fs::remove_file)?;
    symlink(socket, link)
}

/// The sockets of the recorded ssh-agents, newest first.
pub fn agents(paths: &Paths) -> Vec<PathBuf> {
    let dated =
        |link: PathBuf| Some((link.symlink_metadata().ok()?.modified().ok()?, link.canonicalize().ok()?));
    let mut all: Vec<_> = list_folder(&paths.logins()).filter_map(dated).collect();
    all.sort();
    all.into_iter().rev().map(|(_, socket)| socket).collect()
}
