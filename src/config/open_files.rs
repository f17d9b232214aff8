//! The limit of open files: raised for the daemon, whose sessions and panes need many, and put back for its
//! children, since programs that use `select` break above 1,024.

use std::{os::unix::process::CommandExt, process::Command, sync::OnceLock};

use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, rlim_t, setrlimit};

static USERS: OnceLock<rlim_t> = OnceLock::new();

pub fn raise() {
    if let Ok((soft, hard)) = getrlimit(RLIMIT_NOFILE)
        && setrlimit(RLIMIT_NOFILE, hard, hard).is_ok()
    {
        remember(soft);
    }
}

/// The soft limit that the user had, if it has been raised.
pub fn users() -> Option<rlim_t> {
    USERS.get().copied()
}

/// Records the user's limit in a process whose parent has raised it.
pub fn remember(soft: rlim_t) {
    USERS.get_or_init(|| soft);
}

/// Restores the user's limit. This allocates nothing, so it can run between a fork and an exec.
pub fn lower() -> nix::Result<()> {
    users().map_or(Ok(()), |soft| setrlimit(RLIMIT_NOFILE, soft, getrlimit(RLIMIT_NOFILE)?.1))
}

pub fn put_back(command: &mut Command) {
    if users().is_none() {
        return;
    }
    #[expect(unsafe_code, reason = "a child's limit can only be set in the child")]
    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe {
        command.pre_exec(|| Ok(lower()?));
    }
}
