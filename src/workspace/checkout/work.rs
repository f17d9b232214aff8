//! Reads what a checkout holds. Its files are looked at by the project's git, through an index of our own,
//! and its commits are only fetched, so nothing in it is written, and no nested repository is entered.

use std::{collections::BTreeSet, io::Write, process::Command};

use anyhow::{Context, Result, ensure};

use super::Isolated;
use crate::workspace::git::{self, Git};

/// What differs from a commit.
struct Loose {
    git: Git,
    files: BTreeSet<Vec<u8>>,
    /// Those that were made in the checkout, of which a commit would keep nothing.
    repositories: Vec<String>,
    _index: tempfile::TempDir,
}

pub(super) struct Work {
    pub head: String,
    /// With what is not committed.
    pub tree: String,
    pub left_out: Vec<String>,
}

impl Isolated {
    fn reach(&self, project: &Git, args: &[&str]) -> Command {
        let mut command = project
            .command(&[&["-c", "fetch.fsckObjects=true", "-c", "protocol.file.allow=always"], args].concat());
        // Otherwise git would also try `.git/.git`, which has the agent's settings.
        command.arg("--upload-pack=git upload-pack --strict").arg(self.path.join(".git"));
        command
    }

    /// HEAD first, then the branches and the stash, each with its commit.
    fn tips(&self, project: &Git) -> Result<Vec<(String, String)>> {
        let listed =
            String::from_utf8_lossy(&git::succeed(&mut self.reach(project, &["ls-remote"]))?).into_owned();
        let is_own = |name: &str| name == "HEAD" || name == "refs/stash" || name.starts_with("refs/heads/");
        let tips: Vec<_> = listed
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .filter(|(_, name)| is_own(name))
            .map(|(id, name)| (name.to_owned(), id.to_owned()))
            .collect();
        ensure!(
            tips.first().is_some_and(|(name, _)| name == "HEAD"),
            "the checkout is on a branch that has no commit"
        );
        Ok(tips)
    }

    fn loose(&self, project: &Git, commit: &str) -> Result<Loose> {
        let index = tempfile::tempdir_in(self.folder())?;
        let git = project.over(&self.source, &self.path, &index.path().join("index"));
        git.text(&["read-tree", commit])?;
        let listed = git::succeed(
            git.command(&["ls-files", "-z", "--modified", "--deleted", "--others", "--exclude-standard"])
                .args(self.exclusions()),
        )?;
        let (repositories, files): (BTreeSet<_>, _) =
            git::names(&listed).map(Vec::from).partition(|name| name.ends_with(b"/"));
        let repositories =
            repositories.iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect();
        Ok(Loose { git, files, repositories, _index: index })
    }

    /// Brings it into the project's objects, under no name yet.
    pub(super) fn fetch(&self, project: &Git) -> Result<Work> {
        let is_halfway = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply"]
            .iter()
            .any(|name| self.path.join(".git").join(name).exists());
        ensure!(
            !is_halfway,
            "the checkout is in the middle of a merge or a rebase; have the agent finish it"
        );
        let head = self.tips(project)?.swap_remove(0).1;
        let options = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--no-auto-gc",
        ];
        git::succeed(self.reach(project, &options).arg("HEAD")).context("fetching the checkout's commits")?;
        let loose = self.loose(project, &head)?;
        let write = |input: &mut dyn Write| {
            Ok(loose.files.iter().try_for_each(|name| input.write_all(&[name, &b"\0"[..]].concat()))?)
        };
        loose.git.fed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], write)?;
        Ok(Work { head, tree: loose.git.text(&["write-tree"])?, left_out: loose.repositories })
    }

    /// What would be lost with it, if anything but ignored files.
    pub fn unlanded(&self, project: &Git) -> Result<Option<String>> {
        if self.path.symlink_metadata().is_err() {
            return Ok(None);
        }
        // A merge that was taken back, or a branch that was deleted, has not landed.
        let is_held = |commit: &str, beside: Option<&String>| {
            let args = ["rev-list", "-1", commit, "--not", "HEAD", "--branches", "--remotes", "--tags"]
                .into_iter()
                .chain(beside.map(String::as_str));
            project.text(&Vec::from_iter(args)).is_ok_and(|unknown| unknown.is_empty())
        };
        let landed = self
            .landed
            .as_ref()
            .filter(|landed| is_held(&landed.result, None) && project.commit(&landed.work).is_some())
            .map(|landed| &landed.work);
        let tips = self.tips(project)?;
        if let Some((name, _)) = tips.iter().find(|(_, commit)| !is_held(commit, landed)) {
            return Ok(Some(match name.strip_prefix("refs/heads/") {
                Some(branch) => format!("its branch {branch} has not landed"),
                None if name == "HEAD" => "it has commits that have not landed".to_owned(),
                None => "it has a stash".to_owned(),
            }));
        }
        for commit in landed.into_iter().chain([&tips[0].1]) {
            let loose = self.loose(project, commit)?;
            if let Some(repository) = loose.repositories.first() {
                return Ok(Some(format!("it holds the repository {repository}")));
            }
            if loose.files.is_empty() {
                return Ok(self
                    .path
                    .join(".git/modules")
                    .exists()
                    .then(|| "its submodules may hold work".to_owned()));
            }
        }
        Ok(Some("it has changes that have not landed".to_owned()))
    }
}
