//! What the user's own commits hold. A commit is theirs if a ref came to point at it while no agent acted.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::sandbox::{git, processes};

const MOST_TIPS: usize = 5000;
const MOST_VERSIONS: usize = 50;
/// The time limit of a search through all history, during which the file stays in place.
const MOST_SECONDS: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tips {
    /// The tips that the user has made, the newest last.
    users: Vec<String>,
    /// The tips that the agents have left behind.
    agents: BTreeSet<String>,
}

pub struct Repository<'a> {
    pub git: &'a Path,
    pub folder: &'a Path,
    pub common: &'a Path,
}

impl Tips {
    /// No agent has acted since [`Self::note_agents`].
    pub fn note_users(&mut self, now: BTreeSet<String>) {
        self.agents.retain(|tip| now.contains(tip));
        self.users.retain(|tip| !now.contains(tip));
        self.users.extend(now.into_iter().filter(|tip| !self.agents.contains(tip)));
        self.users.drain(..self.users.len().saturating_sub(MOST_TIPS));
    }

    pub fn note_agents(&mut self, now: BTreeSet<String>) {
        self.agents = &now - &self.users.iter().cloned().collect();
    }
}

impl Repository<'_> {
    fn command(&self) -> std::process::Command {
        let mut git = git::command(self.git);
        git.env("GIT_DIR", self.folder).env("GIT_COMMON_DIR", self.common);
        git
    }

    fn ask(&self, args: &[&str], input: &[u8]) -> Result<String> {
        Ok(String::from_utf8_lossy(&git::run(self.command().args(args), input)?.stdout).into_owned())
    }

    pub fn tips(&self) -> BTreeSet<String> {
        let refs = self.ask(&["rev-parse", "--all", "HEAD"], b"").unwrap_or_default();
        // Only the newest stash has a ref.
        let stashes =
            git::files::read_start(&self.common.join("logs/refs/stash"), 1 << 20).unwrap_or_default();
        let ids = refs.lines().chain(stashes.lines().filter_map(|line| line.split(' ').nth(1)));
        ids.filter(|id| id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .map(str::to_owned)
            .collect()
    }

    /// What `path` holds at the user's tips, and in the untracked files of their stashes.
    pub fn versions(&self, tips: &Tips, path: &Path) -> Result<Vec<Vec<u8>>> {
        let Some(path) = path.to_str().filter(|path| !path.contains('\n')) else { return Ok(Vec::new()) };
        let names: String =
            tips.users.iter().rev().map(|tip| format!("{tip}:{path}\n{tip}^3:{path}\n")).collect();
        let found = self.ask(&["cat-file", "--batch-check=%(objecttype) %(objectname)"], names.as_bytes())?;
        let mut seen = BTreeSet::new();
        let blobs = found.lines().filter_map(|line| line.strip_prefix("blob ")).filter(|id| seen.insert(*id));
        let wanted: String = blobs.take(MOST_VERSIONS).map(|id| format!("{id}\n")).collect();
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let output =
            git::run(self.command().args(["cat-file", "--batch=%(objectsize)"]), wanted.as_bytes())?.stdout;
        let mut rest = output.as_slice();
        let next = || {
            let (size, after) = rest.split_at(memchr::memchr(b'\n', rest)?);
            let (content, after) = after[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
            rest = after.get(1..)?;
            Some(content.to_vec())
        };
        Ok(std::iter::from_fn(next).collect())
    }

    /// Whether any commit that leads to the user's tips has `content` at `path`.
    pub fn has_had(&self, tips: &Tips, path: &Path, content: &[u8]) -> Result<bool> {
        let id = self.ask(&["hash-object", "--no-filters", "--stdin"], content)?;
        let id = id.trim();
        if id.is_empty() || !git::run(self.command().args(["cat-file", "-e", id]), b"")?.status.success() {
            return Ok(false);
        }
        let mut search = self.command();
        search.args(["rev-list", "--objects", "--full-history", "--ignore-missing", "--missing=allow-any"]);
        processes::limit_time(search.args(["--stdin", "--"]).arg(path), MOST_SECONDS);
        let listed = git::run(&mut search, (tips.users.join("\n") + "\n").as_bytes())?.stdout;
        let is_it =
            |line: &str| line.split_once(' ').is_some_and(|(one, at)| one == id && Path::new(at) == path);
        Ok(String::from_utf8_lossy(&listed).lines().any(is_it))
    }
}
