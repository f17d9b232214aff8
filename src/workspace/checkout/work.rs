//! Reads what a checkout holds. Its files are looked at by the project's git, through an index of our own,
//! and its commits are only fetched, so nothing in it is written, and no nested repository is entered.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    io::Write,
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, anyhow, ensure};
use ignore::gitignore::GitignoreBuilder;

use super::{Isolated, SHARED};
use crate::workspace::{
    self,
    git::{self, Git},
};

/// What differs from a commit.
struct Loose {
    git: Git,
    files: BTreeSet<Vec<u8>>,
    /// Submodules and other repositories with anything in them, of which a commit keeps no file.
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

    /// git would wait for ever on a pipe, and would follow a link into a repository that the sandbox hides.
    fn check_plain(&self) -> Result<()> {
        let own = self.path.join(".git");
        ensure!(
            !own.join("objects/info/alternates").exists(),
            "the checkout borrows another repository's objects"
        );
        for entry in workspace::walk(&self.path) {
            let is_read = || {
                entry.path() == own
                    || SHARED.iter().chain(&["HEAD"]).any(|name| entry.path().starts_with(own.join(name)))
            };
            let name = entry.path().strip_prefix(&self.path)?.display();
            ensure!(
                !entry.file_type().is_some_and(|kind| kind.is_fifo()),
                "{name} in the checkout is a pipe; remove it"
            );
            ensure!(
                !(entry.path_is_symlink() && is_read()),
                "{name} in the checkout is a link, which git would follow"
            );
        }
        Ok(())
    }

    /// HEAD first, then the branches, the tags and the stash, each with its commit.
    fn tips(&self, project: &Git) -> Result<Vec<(String, String)>> {
        self.check_plain()?;
        let listed =
            String::from_utf8_lossy(&git::succeed(&mut self.reach(project, &["ls-remote"]))?).into_owned();
        let is_own = |name: &str| {
            name == "HEAD"
                || name == "refs/stash"
                || ["refs/heads/", "refs/tags/"].iter().any(|kind| name.starts_with(kind))
        };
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
        let git = project.over(&self.source, &self.path, &index.path().join("index")).without_filters();
        git.text(&["read-tree", commit])?;
        let listed = git::succeed(
            git.command(&["ls-files", "-z", "--modified", "--deleted", "--others", "--exclude-standard"])
                .args(self.exclusions()),
        )?;
        let (mut repositories, mut files): (BTreeSet<_>, BTreeSet<_>) =
            git::names(&listed).map(Vec::from).partition(|name| name.ends_with(b"/"));
        let at = |name: &[u8]| self.path.join(OsStr::from_bytes(name));
        // Where a link has taken a folder's place, adding the link removes what was in the folder.
        files.retain(|name| {
            !at(name).ancestors().skip(1).take_while(|folder| *folder != self.path).any(Path::is_symlink)
        });
        let staged = git::succeed(&mut git.command(&["ls-files", "-z", "--stage"]))?;
        let submodules = git::names(&staged)
            .filter(|line| line.starts_with(b"160000 "))
            .filter_map(|line| line.splitn(2, |&byte| byte == b'\t').nth(1));
        repositories.extend(
            submodules
                .filter(|name| at(name).read_dir().is_ok_and(|mut inner| inner.next().is_some()))
                .map(|name| [name, b"/"].concat()),
        );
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
        self.check_copies(project, &head)?;
        let loose = self.loose(project, &head)?;
        let write = |input: &mut dyn Write| {
            Ok(loose.files.iter().try_for_each(|name| input.write_all(&[name, &b"\0"[..]].concat()))?)
        };
        let added = loose
            .git
            .needing_filters()
            .fed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], write);
        added.context("what is not committed could not be taken; have the agent commit it")?;
        Ok(Work { head, tree: loose.git.text(&["write-tree"])?, left_out: loose.repositories })
    }

    /// They are often secrets, which a pull request would publish.
    fn check_copies(&self, project: &Git, head: &str) -> Result<()> {
        let mut patterns = GitignoreBuilder::new("");
        self.copied.iter().try_for_each(|pattern| patterns.add_line(None, pattern).map(drop))?;
        let patterns = patterns.build()?;
        let args = [
            "log",
            "-z",
            "--format=",
            "--name-only",
            "--no-renames",
            "--diff-filter=A",
            head,
            "--not",
            "HEAD",
            "--branches",
            "--remotes",
        ];
        let added = project.text(&args)?;
        let copy = added
            .split('\0')
            .find(|name| !name.is_empty() && patterns.matched_path_or_any_parents(name, false).is_ignore());
        copy.map_or(Ok(()), |name| Err(anyhow!("a commit in the checkout adds {name}, which was only copied in; have the agent take it out of the history")))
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
                None if name == "refs/stash" => "it has a stash".to_owned(),
                None => format!("{name} has not landed"),
            }));
        }
        for commit in landed.into_iter().chain([&tips[0].1]) {
            let loose = self.loose(project, commit)?;
            if let Some(repository) = loose.repositories.first() {
                return Ok(Some(format!("it holds the repository {repository}")));
            }
            if loose.files.is_empty() {
                return Ok(None);
            }
        }
        Ok(Some("it has changes that have not landed".to_owned()))
    }
}
