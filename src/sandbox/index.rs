//! git's index, seen from outside: its submodules, and the skip-worktree flag, with which git
//! overlooks a tracked file that is masked.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::model::text;

/// Another git may hold the index for a moment.
const ATTEMPTS: u32 = 20;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkout {
    pub git: PathBuf,
    pub git_folder: PathBuf,
    pub workspace: PathBuf,
}

impl Checkout {
    /// The tracked files at or below `paths` that have the flag, or that lack it.
    pub fn tracked(&self, paths: &[PathBuf], flagged: bool) -> Result<Vec<PathBuf>> {
        let listed = self.run(&["ls-files", "-t", "-z"], paths)?;
        let tag: &[u8] = if flagged { b"S " } else { b"H " };
        Ok(listed
            .split(|&byte| byte == 0)
            .filter_map(|line| line.strip_prefix(tag))
            .map(|path| OsStr::from_bytes(path).into())
            .collect())
    }

    pub fn submodules(&self) -> Vec<PathBuf> {
        let listed = self.run(&["ls-files", "--stage", "-z"], &[".".into()]).unwrap_or_default();
        let links = listed.split(|&byte| byte == 0).filter(|line| line.starts_with(b"160000 "));
        links
            .filter_map(|line| {
                Some(self.workspace.join(OsStr::from_bytes(line.splitn(2, |&byte| byte == b'\t').nth(1)?)))
            })
            .collect()
    }

    pub fn flag(&self, files: &[PathBuf], on: bool) -> Result<()> {
        self.run(&["update-index", if on { "--skip-worktree" } else { "--no-skip-worktree" }], files)
            .map(drop)
    }

    fn run(&self, args: &[&str], paths: &[PathBuf]) -> Result<Vec<u8>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let mut git = Command::new(&self.git);
        git.env_clear()
            .env("GIT_DIR", &self.git_folder)
            .env("GIT_WORK_TREE", &self.workspace)
            .stdin(Stdio::null());
        // Nothing but git itself is to run.
        git.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "--literal-pathspecs"]);
        git.current_dir(&self.workspace).args(args).arg("--").args(paths);
        for attempt in 1.. {
            let output = git.output().with_context(|| format!("starting {}", self.git.display()))?;
            let said = String::from_utf8_lossy(&output.stderr);
            match output.status.success() {
                true => return Ok(output.stdout),
                false if attempt < ATTEMPTS && said.contains("index.lock") => {
                    std::thread::sleep(BETWEEN_ATTEMPTS)
                }
                false => bail!("git {} failed: {}", args[0], text::one_line(&said, 200)),
            }
        }
        unreachable!("the last attempt returns")
    }
}
