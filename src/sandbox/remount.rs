//! Puts a read-only mount back into a sandbox that runs.
//!
//! The kernel drops a mount when its path is replaced outside, as every `git config` does to
//! `.git/config`. This runs as a process of its own, since it joins the sandbox's namespaces for good.

use std::{
    fs::File,
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, setns},
    sys::statvfs::{FsFlags, statvfs},
};

#[expect(unsafe_code, reason = "only an ioctl gives the owner of a namespace")]
fn owner(namespace: &File) -> Result<File> {
    nix::ioctl_none!(get_user_namespace, 0xb7, 1);
    // SAFETY: the request takes no argument, and gives a new descriptor that nothing else owns.
    Ok(unsafe { File::from_raw_fd(get_user_namespace(namespace.as_raw_fd())?) })
}

/// `process` is one inside the sandbox. `paths` are pairs of what is to be shown, and where.
pub fn remount(process: i32, paths: &[PathBuf]) -> Result<()> {
    let mounts = File::open(format!("/proc/{process}/ns/mnt"))?;
    let users = owner(&mounts)?;
    if users.metadata()?.ino() != Path::new("/proc/self/ns/user").metadata()?.ino() {
        setns(users, CloneFlags::CLONE_NEWUSER).context("joining the sandbox's users")?;
    }
    setns(mounts, CloneFlags::CLONE_NEWNS).context("joining the sandbox's mounts")?;
    for [source, path] in paths.as_chunks().0 {
        ensure!(!path.is_symlink(), "{} has become a link", path.display());
        mount(Some(source), path, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>)?;
        // The flags that it has are locked, and must be given again.
        let kept = statvfs(path)?.flags() & (FsFlags::ST_NOSUID | FsFlags::ST_NODEV | FsFlags::ST_NOEXEC);
        let flags = MsFlags::from_bits_truncate(kept.bits())
            | MsFlags::MS_BIND
            | MsFlags::MS_REMOUNT
            | MsFlags::MS_RDONLY;
        mount(None::<&str>, path, None::<&str>, flags, None::<&str>)
            .with_context(|| path.display().to_string())?;
    }
    Ok(())
}
