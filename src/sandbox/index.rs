//! git's index, seen from outside: its submodules, and the skip-worktree flag, with which git
//! overlooks a tracked file that is masked.

use std::{
    ffi::OsStr,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::model::text;

/// git waits for ever on a pipe that an agent has put in the place of a file.
const MOST_SECONDS: u32 = 5;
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
        let listed = self.run(&self.index(), &["ls-files", "-t", "-z"], paths)?;
        let tag: &[u8] = if flagged { b"S " } else { b"H " };
        Ok(listed
            .split(|&byte| byte == 0)
            .filter_map(|line| line.strip_prefix(tag))
            .map(|path| OsStr::from_bytes(path).into())
            .collect())
    }

    /// Those of any index, which is read without the settings of its own repository.
    pub fn submodules(&self, index: &Path) -> Vec<PathBuf> {
        let listed = self.run(index, &["ls-files", "--stage", "-z"], &[".".into()]).unwrap_or_default();
        let links = listed.split(|&byte| byte == 0).filter(|line| line.starts_with(b"160000 "));
        links
            .filter_map(|line| Some(OsStr::from_bytes(line.splitn(2, |&byte| byte == b'\t').nth(1)?).into()))
            .collect()
    }

    pub fn index(&self) -> PathBuf {
        self.git_folder.join("index")
    }

    pub fn flag(&self, files: &[PathBuf], on: bool) -> Result<()> {
        self.run(
            &self.index(),
            &["update-index", if on { "--skip-worktree" } else { "--no-skip-worktree" }],
            files,
        )
        .map(drop)
    }

    fn run(&self, index: &Path, args: &[&str], paths: &[PathBuf]) -> Result<Vec<u8>> {
        if paths.is_empty() || !index.is_file() {
            return Ok(Vec::new());
        }
        let mut git = Command::new(&self.git);
        git.env_clear()
            .env("GIT_DIR", &self.git_folder)
            .env("GIT_INDEX_FILE", index)
            .env("GIT_WORK_TREE", &self.workspace)
            .stdin(Stdio::null());
        // Nothing but git itself is to run.
        git.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "--literal-pathspecs"]);
        git.current_dir(&self.workspace).args(args).arg("--").args(paths);
        #[expect(unsafe_code, reason = "an alarm can only be set in the child")]
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe {
            git.pre_exec(|| {
                nix::unistd::alarm::set(MOST_SECONDS);
                Ok(())
            });
        }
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
