//! Checks what sessions need of this machine: the sandbox, the kernel's limits and git.

use std::path::Path;

use anyhow::Result;

use super::check::{Check, Status};
use crate::{
    config::Paths,
    model::{Environment, NetworkMode, text},
    sandbox::{self, KernelLimit},
    workspace::{
        checkpoint,
        git::{self, Git},
    },
};

pub fn sandbox(paths: &Paths, shell: &Environment, network: NetworkMode) -> Check {
    match sandbox::find_bwrap(shell, &paths.data) {
        Ok(bwrap) => {
            let gap = if sandbox::has_fuse() {
                ""
            } else {
                ". You cannot open /dev/fuse, so git's settings are open to an agent for a moment whenever you change them"
            };
            Check::new(
                "sandbox",
                Status::Ok,
                format!("{} starts one, and its network is `{network}`{gap}", bwrap.display()),
            )
        }
        Err(error) => {
            Check::new("sandbox", Status::Warn, format!("{error:#}. Until then, sessions have none."))
        }
    }
}

pub fn kernel_limits() -> impl Iterator<Item = Check> {
    let warning = |KernelLimit { what, setting, used, most }| {
        let detail = format!(
            "{used} of {most} {what} are in use, so further sessions or panes may fail to start. Raise that with `sudo sysctl {setting}={}`.",
            4 * most.max(used).max(1)
        );
        Check::new("limits", Status::Warn, detail)
    };
    sandbox::kernel_limits().into_iter().filter(KernelLimit::is_near).map(warning)
}

pub fn git(paths: &Paths, shell: &Environment, repair: bool) -> Vec<Check> {
    let Some(git) = sandbox::find_program("git", shell, &paths.data) else {
        let detail = "git is not installed. Until it is, nothing can be undone.";
        return vec![Check::new("checkpoints", Status::Warn, detail)];
    };
    let mut checks = vec![Check::of("checkpoints", checkpoints(&git, paths, repair))];
    let too_old = git::check_version(&Git::of_user(&git, "/".as_ref(), shell)).err();
    checks.extend(too_old.map(|error| Check::new("landing", Status::Warn, error.to_string())));
    checks
}

fn checkpoints(git: &Path, paths: &Paths, repair: bool) -> Result<String> {
    let torn = checkpoint::torn(git, &paths.checkpoints(), repair)?;
    let names = text::some_of(&torn);
    if torn.is_empty() {
        return Ok(format!("{} keeps them", git.display()));
    }
    anyhow::ensure!(
        repair,
        "those of {names} are damaged, so some turns may no longer be undone. The next turn there heals them, and so does `pilothouse doctor --repair`"
    );
    Ok(format!(
        "what was damaged in those of {names} is dropped, and the next turn there reads its files again"
    ))
}
