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

/// For a process whose parent has raised it.
pub fn remember(soft: rlim_t) {
    USERS.get_or_init(|| soft);
}

pub fn put_back(command: &mut Command) {
    let Some((soft, (_, hard))) = users().zip(getrlimit(RLIMIT_NOFILE).ok()) else { return };
    #[expect(unsafe_code, reason = "a child's limit can only be set in the child")]
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe {
        command.pre_exec(move || Ok(setrlimit(RLIMIT_NOFILE, soft, hard)?));
    }
}
