//! The one way to start a child, and all that is particular to Linux.

mod alarm;
mod attach;
mod bwrap;
pub mod control;
pub mod descriptors;
mod frozen;
pub mod git;
mod guards;
mod history;
mod home;
mod kernel_limits;
mod logins;
mod monitor;
mod mounts;
pub mod network;
mod own_process;
mod pin;
mod processes;
mod reaper;
mod record;
mod refresh_lock;
mod review;
mod running;
mod spec;
mod start;
mod support;
pub mod terminal;
mod watches;

use std::ffi::OsString;

pub use alarm::Alarm;
pub use bwrap::{find as find_bwrap, find_program, offline};
pub use guards::{Guard, ignore_pattern, placeholders, sweep};
pub use history::{History, Indexer};
pub use home::Home;
pub use kernel_limits::{KernelLimit, kernel_limits};
pub use logins::Login;
pub use monitor::Activity;
pub use mounts::key;
pub use own_process::{close_stderr, detach, end_with_us, release_memory};
pub use processes::{Suspended, ancestors, await_threads, descendants, descends_from, end_session};
pub use reaper::{Reaper, Streams, blocked_signals};
pub use review::{Held, Reviewed};
pub use spec::{LockPaths, Program, Spec};
pub use start::Start;
pub use support::has_fuse;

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
        [stage, reaper_args, command @ ..] if stage == REAPER && !command.is_empty() => {
            reaper::run(reaper_args.to_str()?, command.to_vec())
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
