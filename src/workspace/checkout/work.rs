//! Reads what a checkout holds. Its files are looked at by the project's git, through an index of our own,
//! and its commits are only fetched, so nothing in it is written, and none of its settings is read.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io::{ErrorKind, Read},
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use cap_std::fs::{Dir, FileType};
use sha2::{Digest, Sha256};

use super::{
    Isolated, SHARED,
    filters::{self, Filters},
    index::{self, Entry},
    lfs,
};
use crate::workspace::{
    self,
    git::{self, Git},
    refs,
};

/// A checkout's repository or one of its submodules, beside the one that it was copied from.
pub struct ClonedRepo<'a> {
    checkout: &'a Isolated,
    /// Runs in the original.
    pub project: Git,
    /// Within the checkout, and within the project.
    pub inside: PathBuf,
    /// Paths that a sandbox has put there.
    placeholders: &'a [PathBuf],
}

/// What differs from a commit.
pub struct Uncommitted {
    /// Runs over the copy's files.
    pub git: Git,
    pub files: BTreeSet<PathBuf>,
    /// The files that are still there, but no longer tracked.
    untracked: BTreeSet<PathBuf>,
    committed: HashMap<PathBuf, Entry>,
    /// Nested repositories that the commit does not know.
    repositories: Vec<PathBuf>,
    /// Holds the index.
    scratch: tempfile::TempDir,
}

impl<'a> ClonedRepo<'a> {
    pub fn of(checkout: &'a Isolated, project: &Git, placeholders: &'a [PathBuf]) -> Self {
        Self { checkout, project: project.clone(), inside: PathBuf::new(), placeholders }
    }

    fn path(&self) -> PathBuf {
        self.checkout.path.join(&self.inside).components().collect()
    }

    /// None unless both sides have a repository of their own there.
    pub fn submodule(&self, path: &Path) -> Option<Self> {
        let inside = self.inside.join(path);
        let original = self.checkout.isolation.project.join(&inside);
        let own = self.checkout.path.join(&inside).join(".git");
        let is_own =
            git::common_folder(&own).canonicalize().is_ok_and(|common| common == own && own.is_dir());
        (is_own && original.join(".git").exists()).then(|| Self {
            project: self.project.within(&original),
            inside,
            ..*self
        })
    }

    fn remote_command(&self, args: &[&str]) -> Command {
        let settings = ["-c", "fetch.fsckObjects=true", "-c", "protocol.file.allow=always"];
        let mut command = self.project.command(&[&settings, args].concat());
        // Otherwise git would also try `.git/.git`, which has the agent's settings.
        command.arg("--upload-pack=git upload-pack --strict").arg(self.path().join(".git"));
        command
    }

    /// git would wait for ever on a pipe, and would follow a link into a repository that the sandbox hides.
    fn check_plain(&self) -> Result<()> {
        let own = self.path().join(".git");
        ensure!(
            !own.join("objects/info/alternates").exists(),
            "the checkout borrows another repository's objects"
        );
        for entry in workspace::walk(&self.path()) {
            let is_read = || {
                entry.path() == own
                    || SHARED
                        .iter()
                        .chain(&["HEAD", "index"])
                        .any(|name| entry.path().starts_with(own.join(name)))
            };
            let name = entry.path().strip_prefix(&self.checkout.path)?.display();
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
    fn tips(&self) -> Result<Vec<(String, String)>> {
        self.check_plain()?;
        let listed =
            String::from_utf8_lossy(&git::succeed(&mut self.remote_command(&["ls-remote"]))?).into_owned();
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

    /// Brings a commit into the project's objects, under no name.
    fn fetch(&self, commit: &str) -> Result<()> {
        let options = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--no-auto-gc",
        ];
        git::succeed(self.remote_command(&options).arg(commit))
            .context("fetching the checkout's commits")
            .map(drop)
    }

    /// Gives the commit that it is on, and then those of its branches and tags.
    pub fn fetch_head(&self) -> Result<Vec<String>> {
        if let Some(command) = refs::half_done(&self.path().join(".git")) {
            anyhow::bail!("the checkout is in the middle of a {command}; have the agent finish it");
        }
        let tips = self.tips()?.into_iter().map(|(_, commit)| commit).collect();
        self.fetch("HEAD").map(|()| tips)
    }

    /// A plain file's content, and whether it is a program.
    pub fn read(&self, path: &Path) -> Option<(Vec<u8>, bool)> {
        let facts = self.path().join(path).symlink_metadata().ok().filter(std::fs::Metadata::is_file)?;
        let folder = Dir::open_ambient_dir(&self.checkout.path, cap_std::ambient_authority()).ok()?;
        let mut content = Vec::new();
        workspace::open_nonblocking(&folder, self.inside.join(path)).ok()?.read_to_end(&mut content).ok()?;
        Some((content, facts.permissions().mode() & 0o100 != 0))
    }

    fn mark(&self, entry: &Entry) -> Option<String> {
        let (content, is_program) = self.read(&entry.path)?;
        Some(format!("{} {} {is_program}", entry.id, hex::encode(Sha256::digest(content))))
    }

    pub fn uncommitted(&self, commit: &str) -> Result<Uncommitted> {
        self.compare(commit, None)
    }

    /// Reads only the files whose size or times have changed since the last such look.
    pub fn uncommitted_by_cache(&self, commit: &str) -> Result<Uncommitted> {
        self.compare(commit, Some(&self.checkout.folder().join("index")))
    }

    fn compare(&self, commit: &str, cache: Option<&Path>) -> Result<Uncommitted> {
        let index = tempfile::tempdir_in(self.checkout.folder())?;
        let top = self.path();
        let source = git::common_path(&self.project)?;
        let over = |index: &Path| self.project.over(&source, &top, index).without_filters().whole();
        let (scratch, link) = (index.path().join("index"), index.path().join("link"));
        let git = over(&scratch);
        // git replaces an index and never writes into it. A link keeps its time, by which git distrusts recent entries.
        let is_cached = cache.is_some_and(|cache| std::fs::hard_link(cache, &scratch).is_ok());
        if !is_cached || git.text(&["read-tree", "--reset", "--no-recurse-submodules", commit]).is_err() {
            git.text(&["read-tree", "--no-recurse-submodules", commit])?;
        }
        if let Some(cache) = cache {
            git.text(&["update-index", "-q", "--ignore-submodules", "--refresh"])?;
            std::fs::hard_link(&scratch, &link).and_then(|()| std::fs::rename(&link, cache)).ok();
        }
        let committed: HashMap<_, _> =
            HashMap::from_iter(index::entries(&git)?.into_iter().map(|entry| (entry.path.clone(), entry)));
        let list = ["ls-files", "-z", "--modified", "--deleted", "--others", "--exclude-standard"];
        let listed = git::succeed(git.command(&list).args(self.checkout.exclusions()))?;
        let (repositories, files): (Vec<_>, Vec<_>) =
            git::names(&listed).partition(|name| name.ends_with(b"/"));
        let mut files = BTreeSet::from_iter(files.into_iter().map(index::path));
        let is_absent = |path: &Path| top.join(path).symlink_metadata().is_err();
        let own = index::entries(&over(&top.join(".git/index"))).context("reading the checkout's index")?;
        let skipped =
            BTreeSet::from_iter(own.iter().filter(|entry| entry.is_skipped).map(|entry| &entry.path));
        // Only the checkout's own index tells of `git add --force` and `git rm --cached` of an ignored file.
        let is_forced = |entry: &&Entry| {
            let is_file = top.join(&entry.path).symlink_metadata().is_ok_and(|facts| !facts.is_dir());
            is_file && !committed.contains_key(&entry.path)
        };
        files.extend(own.iter().filter(is_forced).map(|entry| entry.path.clone()));
        let ignored = git::succeed(&mut git.command(&[
            "ls-files",
            "-z",
            "--cached",
            "--ignored",
            "--exclude-standard",
        ]))?;
        let mut untracked =
            BTreeSet::from_iter(git::names(&ignored).map(index::path).filter(|_| !own.is_empty()));
        for entry in &own {
            untracked.remove(&entry.path);
        }
        files.extend(untracked.iter().cloned());
        files.retain(|path| {
            let whole = top.join(path);
            let first = self.checkout.baseline.get(&*self.inside.join(path).to_string_lossy());
            // Where a link has taken a folder's place, adding the link removes what was in the folder.
            !(whole.ancestors().skip(1).take_while(|folder| *folder != top).any(Path::is_symlink)
                || skipped.contains(path) && is_absent(path)
                || self.placeholders.iter().any(|placeholder| whole.starts_with(placeholder))
                || first.is_some()
                    && committed.get(path).and_then(|entry| self.mark(entry)).as_ref() == first)
        });
        Ok(Uncommitted {
            git,
            files,
            untracked,
            committed,
            repositories: repositories.into_iter().map(index::path).collect(),
            scratch: index,
        })
    }

    /// The files of a new checkout that git already takes for changed, through a filter or their line endings.
    pub fn baseline(&self, commit: &str) -> Result<BTreeMap<String, String>> {
        let (uncommitted, mut baseline) = (self.uncommitted(commit)?, BTreeMap::new());
        for entry in uncommitted.files.iter().filter_map(|path| uncommitted.committed.get(path)) {
            baseline.extend(
                self.mark(entry)
                    .map(|mark| (self.inside.join(&entry.path).to_string_lossy().into_owned(), mark)),
            );
        }
        for entry in uncommitted.submodules() {
            baseline.extend(
                self.submodule(&entry.path)
                    .map(|inner| inner.baseline(&entry.id))
                    .transpose()?
                    .unwrap_or_default(),
            );
        }
        Ok(baseline)
    }

    /// The filter of each of these paths. One that the project gives it holds even where the agent has taken
    /// that away, except for LFS, which hides nothing.
    pub fn filters_of(
        &self,
        uncommitted: &Uncommitted,
        paths: &[&PathBuf],
    ) -> Result<HashMap<PathBuf, String>> {
        let mut names = filters::named(&uncommitted.git, paths)?;
        let known = Filters::of(&self.project);
        names.retain(|_, name| name == lfs::FILTER || known.cleans(name));
        names.extend(
            filters::named(&self.project, paths)?.into_iter().filter(|(_, name)| name != lfs::FILTER),
        );
        Ok(names)
    }

    /// The tree of the commit with its loose files.
    pub fn tree(&self, uncommitted: &Uncommitted) -> Result<String> {
        let filters = Filters::of(&self.project);
        let names = self.filters_of(uncommitted, &Vec::from_iter(&uncommitted.files))?;
        let (mut plain, mut filtered) = (Vec::new(), Vec::new());
        index::with_paths(
            &uncommitted.git,
            &["update-index", "--force-remove", "-z", "--stdin"],
            &uncommitted.untracked,
        )?;
        for path in uncommitted.files.difference(&uncommitted.untracked) {
            let name = names.get(path).filter(|name| *name != lfs::FILTER && filters.cleans(name));
            let Some((name, (content, is_program))) = name.and_then(|name| Some((name, self.read(path)?)))
            else {
                plain.push(path);
                continue;
            };
            let old = uncommitted
                .committed
                .get(path)
                .filter(|old| filters.smudge(name, path, &old.id).is_ok_and(|old| old == content));
            let cleaned = || {
                filters
                    .clean(name, path, &content)
                    .with_context(|| format!("the filter {name} failed on {}", path.display()))
            };
            let id = old.map_or_else(cleaned, |old| Ok(old.id.clone()))?;
            let mode = if is_program { "100755" } else { "100644" };
            filtered.push(Entry { path: path.clone(), mode: mode.to_owned(), id, is_skipped: false });
        }
        uncommitted.add(&self.path(), plain).context("what is not committed could not be taken")?;
        index::put(&uncommitted.git, &filtered)?;
        uncommitted.git.text(&["write-tree", "--missing-ok"])
    }

    /// Brings one commit of a submodule into the project's copy of that.
    pub fn fetch_commit(&self, commit: &str) -> Result<()> {
        self.check_plain()?;
        self.fetch(commit)
    }

    /// The repositories in it that hold anything which the project lacks. A commit keeps none of their files.
    pub fn unlanded_repositories(&self, uncommitted: &Uncommitted) -> Vec<PathBuf> {
        let has_work = |entry: &&Entry| match self.submodule(&entry.path) {
            Some(inner) => !matches!(inner.unlanded(None), Ok(None)),
            None => self.path().join(&entry.path).read_dir().is_ok_and(|mut inner| inner.next().is_some()),
        };
        let submodules = uncommitted.submodules().filter(has_work).map(|entry| entry.path.join(""));
        BTreeSet::from_iter(uncommitted.repositories.iter().cloned().chain(submodules)).into_iter().collect()
    }

    /// Whether the project's refs, or `beside`, lead to `commit`. A merge that was taken back, or a deleted
    /// branch, holds nothing.
    pub fn is_held(&self, commit: &str, beside: Option<&str>) -> bool {
        let args = ["rev-list", "-1", commit, "--not", "HEAD", "--branches", "--remotes", "--tags"];
        let offline = self.project.clone().offline();
        offline.text(&Vec::from_iter(args.into_iter().chain(beside))).is_ok_and(|unknown| unknown.is_empty())
    }

    /// What would be lost with it, if anything but ignored files. `landed` is a commit of its work that has landed.
    pub fn unlanded(&self, landed: Option<&str>) -> Result<Option<String>> {
        let tips = self.tips()?;
        let is_gitlink = |commit: &str| {
            !self.inside.as_os_str().is_empty() && self.project.clone().offline().commit(commit).is_some()
        };
        if let Some((name, _)) =
            tips.iter().find(|(_, commit)| !self.is_held(commit, landed) && !is_gitlink(commit))
        {
            return Ok(Some(match name.strip_prefix("refs/heads/") {
                Some(branch) => format!("its branch {branch} has not landed"),
                None if name == "HEAD" => "it has commits that have not landed".to_owned(),
                None if name == "refs/stash" => "it has a stash".to_owned(),
                None => format!("{name} has not landed"),
            }));
        }
        for commit in landed.into_iter().chain([tips[0].1.as_str()]) {
            let uncommitted = self.uncommitted(commit)?;
            if let Some(repository) = self.unlanded_repositories(&uncommitted).first() {
                return Ok(Some(format!("it holds the repository {}", repository.display())));
            }
            let filters = Filters::of(&self.project);
            let names = self.filters_of(&uncommitted, &Vec::from_iter(&uncommitted.files))?;
            let is_same = |path: &PathBuf| {
                (!uncommitted.untracked.contains(path)).then_some(())?;
                let (name, old) = names.get(path).zip(uncommitted.committed.get(path))?;
                let (content, _) = self.read(path)?;
                Some(
                    filters.smudge(name, path, &old.id).ok()? == content
                        || filters.clean(name, path, &content).ok()? == old.id,
                )
            };
            if uncommitted.files.iter().all(|path| is_same(path) == Some(true)) {
                return Ok(None);
            }
        }
        Ok(Some("it has changes that have not landed".to_owned()))
    }

    /// The files and folders in it that git ignores.
    pub fn ignored(&self) -> Result<Vec<PathBuf>> {
        let index = self.path().join(".git/index");
        self.check_plain()?;
        let git = self.project.over(&git::common_path(&self.project)?, &self.path(), &index).whole();
        let list = [
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
            "--no-empty-directory",
        ];
        Ok(git::names(&git::succeed(git.command(&list).args(self.checkout.exclusions()))?)
            .map(index::path)
            .collect())
    }

    /// Those of these blobs that the checkout has never had.
    pub fn lacking<'b>(&self, ids: impl IntoIterator<Item = &'b String>) -> Result<BTreeSet<String>> {
        let git =
            self.project.clone().with("GIT_OBJECT_DIRECTORY", self.path().join(".git/objects")).offline();
        let listed = git.given(&["cat-file", "--batch-check"], ids)?;
        Ok(listed.lines().filter_map(|line| line.strip_suffix(" missing")).map(str::to_owned).collect())
    }
}

impl Uncommitted {
    /// Enters these paths of `top` into the index as they are now. git gets copies to read, since an agent at work
    /// could put a link to a hidden file in the way of a path that git has just looked at.
    fn add(&self, top: &Path, paths: Vec<&PathBuf>) -> Result<()> {
        let scratch = self.scratch.path().join("files");
        std::fs::create_dir(&scratch)?;
        let open = |folder| Dir::open_ambient_dir(folder, cap_std::ambient_authority());
        let (from, to) = (open(top)?, open(&scratch)?);
        let (mut gone, mut copied, mut submodules) = (Vec::new(), Vec::new(), Vec::new());
        for path in paths {
            match copy_entry(&from, &to, path).with_context(|| path.display().to_string())? {
                Some(kind) if !kind.is_dir() => copied.push(path),
                Some(_) if self.committed.get(path).is_some_and(Entry::is_submodule) => submodules.push(path),
                _ => gone.push(path),
            }
        }
        let (add, remove) = (["--add", "--replace"], ["--force-remove", "-q"]);
        let over_copies = self.git.within(&scratch).with("GIT_WORK_TREE", &scratch);
        for (git, [one, other], paths) in
            [(&self.git, remove, &gone), (&over_copies, add, &copied), (&self.git, add, &submodules)]
        {
            if !paths.is_empty() {
                index::with_paths(git, &["update-index", one, other, "-z", "--stdin"], paths)?;
            }
        }
        if !submodules.is_empty() {
            let is_file = |entry: &Entry| !entry.is_submodule() && submodules.contains(&&entry.path);
            ensure!(!index::entries(&self.git)?.iter().any(is_file), "a submodule has changed meanwhile");
        }
        Ok(())
    }

    fn submodules(&self) -> impl Iterator<Item = &Entry> {
        self.committed.values().filter(|entry| entry.is_submodule())
    }
}

/// Copies a file or a link, and gives the kind of what is at `path`, if anything is.
fn copy_entry(from: &Dir, to: &Dir, path: &Path) -> Result<Option<FileType>> {
    let copy = || {
        let kind = from.symlink_metadata(path)?.file_type();
        if kind.is_dir() {
            return Ok(kind);
        }
        to.create_dir_all(path.parent().unwrap_or(path))?;
        if kind.is_symlink() {
            to.symlink_contents(from.read_link_contents(path)?, path)?;
        } else {
            let mut source = workspace::open_nonblocking(from, path)?.into_std();
            let mut copy = to.create(path)?.into_std();
            std::io::copy(&mut source, &mut copy)?;
            copy.set_permissions(source.metadata()?.permissions())?;
        }
        std::io::Result::Ok(kind)
    };
    match copy() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        copied => Ok(Some(copied?)),
    }
}
