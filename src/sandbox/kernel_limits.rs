//! The kernel's limits that many sessions or panes can reach, and how much of each is in use.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use nix::unistd::Uid;

pub struct KernelLimit {
    pub what: &'static str,
    /// The name under which `sysctl` raises it.
    pub setting: &'static str,
    pub used: usize,
    pub most: usize,
}

impl KernelLimit {
    pub fn is_near(&self) -> bool {
        5 * self.used >= 4 * self.most
    }
}

fn sysctl(name: &str) -> Option<usize> {
    fs::read_to_string(Path::new("/proc/sys").join(name.replace('.', "/"))).ok()?.trim().parse().ok()
}

/// The number of watches of each inotify instance that this user's processes have open.
fn inotify_instances() -> Vec<usize> {
    let is_own = |process: &fs::DirEntry| {
        process.metadata().is_ok_and(|facts| facts.uid() == Uid::effective().as_raw())
    };
    let mut instances = Vec::new();
    for process in fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| !entry.path().is_symlink())
        .filter(is_own)
    {
        for descriptor in process.path().join("fd").read_dir().into_iter().flatten().flatten() {
            if fs::read_link(descriptor.path()).is_ok_and(|target| target == Path::new("anon_inode:inotify"))
            {
                let details = fs::read_to_string(process.path().join("fdinfo").join(descriptor.file_name()));
                instances.push(details.unwrap_or_default().matches("\ninotify ").count());
            }
        }
    }
    instances
}

pub fn kernel_limits() -> Vec<KernelLimit> {
    let instances = inotify_instances();
    // A user namespace can have a lower limit of its own.
    let limits: [(_, &[_], _); 3] = [
        (
            "inotify instances",
            &["fs.inotify.max_user_instances", "user.max_inotify_instances"],
            instances.len(),
        ),
        (
            "inotify watches",
            &["fs.inotify.max_user_watches", "user.max_inotify_watches"],
            instances.iter().sum(),
        ),
        ("terminals", &["kernel.pty.max"], sysctl("kernel.pty.nr").unwrap_or_default()),
    ];
    let read = |(what, settings, used): (_, &[&'static str], _)| {
        let (most, setting) = settings.iter().filter_map(|name| Some((sysctl(name)?, *name))).min()?;
        Some(KernelLimit { what, setting, used, most })
    };
    limits.into_iter().filter_map(read).collect()
}
