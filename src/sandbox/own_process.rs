//! What a process of ours does to itself: it leaves its terminal, ties a child to its life, and trims its heap.

use std::{fs::File, io, path::PathBuf};

use nix::{
    sys::{prctl, signal::Signal},
    unistd,
};
use tokio::process::Command;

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
