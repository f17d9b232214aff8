//! bubblewrap: whether it works here, and its arguments for a plan. Only flags of version 0.6.1 are used.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result, bail};

use crate::model::{Environment, MountKind, MountPlan, text};

/// The network stays shared. Root would keep its capabilities unless they were dropped.
const BASE: [&str; 12] = [
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
    "--cap-drop",
    "ALL",
    "--unshare-pid",
    "--unshare-ipc",
    "--die-with-parent",
];

/// A program that is safe to run outside. One in `workspace` is passed over, since an agent could have put it there.
pub fn find_program(name: &str, shell: &Environment, workspace: &Path) -> Option<PathBuf> {
    let is_safe = |path: &PathBuf| {
        path.is_absolute()
            && !path.starts_with(workspace)
            && path.canonicalize().is_ok_and(|real| !real.starts_with(workspace))
    };
    which::which_in_global(name, shell.get("PATH")).ok()?.find(is_safe)
}

/// A bwrap that has started a sandbox.
pub fn find(shell: &Environment, workspace: &Path) -> Result<PathBuf> {
    static WORKING: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let bwrap = find_program("bwrap", shell, workspace)
        .context("bwrap is not installed. Install the package bubblewrap")?;
    let mut working = WORKING.lock().unwrap_or_else(PoisonError::into_inner);
    if !working.contains(&bwrap) {
        probe(&bwrap)?;
        working.push(bwrap.clone());
    }
    Ok(bwrap)
}

/// `--version` succeeds even where no sandbox can start.
fn probe(bwrap: &Path) -> Result<()> {
    let output = Command::new(bwrap)
        .args(BASE)
        .args(["--", "/bin/sh", "-c", ":"])
        .env_clear()
        .stdin(Stdio::null())
        .output();
    let output = output.with_context(|| format!("{} cannot be started", bwrap.display()))?;
    if output.status.success() {
        return Ok(());
    }
    let is_set = |name: &str, value: &str| {
        std::fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|now| now.trim() == value)
    };
    let remedy = if is_set("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor forbids user namespaces: give bwrap a profile with `userns`, or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    } else if is_set("kernel/unprivileged_userns_clone", "0") {
        "Run `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if is_set("user/max_user_namespaces", "0") {
        "Run `sudo sysctl user.max_user_namespaces=10000`"
    } else {
        "It needs user namespaces, which a container has only if its security options allow them"
    };
    bail!(
        "bwrap cannot start a sandbox here ({}). {remedy}",
        text::one_line(&String::from_utf8_lossy(&output.stderr), 200)
    )
}

pub fn arguments(plan: &MountPlan, cwd: &Path) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = BASE.map(Into::into).into();
    for mount in plan.mounts() {
        let path = mount.path.as_os_str();
        let words: &[&std::ffi::OsStr] = match &mount.kind {
            MountKind::Private => &["--tmpfs".as_ref(), path],
            MountKind::Sealed => &["--tmpfs".as_ref(), path, "--remount-ro".as_ref(), path],
            MountKind::ReadOnly(source) => &["--ro-bind".as_ref(), source.as_os_str(), path],
            MountKind::Writable(source) => &["--bind".as_ref(), source.as_os_str(), path],
        };
        arguments.extend(words.iter().map(Into::into));
    }
    arguments.extend(["--chdir".into(), cwd.into()]);
    arguments
}
