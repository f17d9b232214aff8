//! git's index, seen from outside: its submodules, and the skip-worktree flag, with which git
//! overlooks a tracked file that is masked.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::model::text;

/// How an entry of the index gives the mode of a submodule.
const SUBMODULE_MODE: [u8; 4] = 0o160000_u32.to_be_bytes();
const LARGEST_SEARCHED: usize = 64 << 20;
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

    /// The submodules in any index, which is read without the settings of its own repository.
    pub fn submodules(&self, index: &Path) -> Vec<PathBuf> {
        // Most indexes have none, and a search takes far less time than starting git. A split index is in two files.
        let bytes = super::files::read_bytes(index, LARGEST_SEARCHED).unwrap_or_default();
        let is_split = index
            .parent()
            .into_iter()
            .flat_map(Path::read_dir)
            .flatten()
            .flatten()
            .any(|entry| entry.file_name().as_bytes().starts_with(b"sharedindex."));
        if !is_split
            && bytes.len() < LARGEST_SEARCHED
            && memchr::memmem::find(&bytes, &SUBMODULE_MODE).is_none()
        {
            return Vec::new();
        }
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
        let mut git = super::command(&self.git);
        git.env("GIT_DIR", &self.git_folder)
            .env("GIT_INDEX_FILE", index)
            .env("GIT_WORK_TREE", &self.workspace);
        git.current_dir(&self.workspace).args(args).arg("--").args(paths);
        for attempt in 1.. {
            let output = super::run(&mut git, b"")?;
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
