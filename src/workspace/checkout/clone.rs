//! Makes a faithful copy of a repository, with no network: its objects, its sparse patterns, its filters with their
//! keys, and the submodules that are checked out.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{
    filters::{self, Filters},
    index::{self, Entry},
    lfs,
};
use crate::workspace::{
    self,
    git::{self, Git},
};

/// Settings that say what the files are, and run nothing. They hold outside the sandbox too.
const PLAIN: [&str; 6] = [
    "user.{name,email}",
    "remote.*.{url,pushurl,fetch,promisor,partialclonefilter}",
    "core.{sparsecheckout,sparsecheckoutcone,autocrlf,eol,safecrlf,symlinks,excludesfile}",
    "{index.sparse,submodule.active}",
    "submodule.*.{url,active}",
    "lfs.{url,pushurl,fetchinclude,fetchexclude}",
];
/// Sections that describe the original alone, or can hold its logins.
const NOT_COPIED: [&str; 12] = [
    "core",
    "extensions",
    "remote",
    "branch",
    "include",
    "includeif",
    "credential",
    "http",
    "url",
    "maintenance",
    "lfs",
    "submodule",
];
/// What git and its usual companions keep in a git folder. Anything else may be a filter's key.
const KNOWN: [&str; 22] = [
    "objects",
    "refs",
    "reftable",
    "logs",
    "hooks",
    "info",
    "branches",
    "worktrees",
    "modules",
    "lfs",
    "annex",
    "svn",
    "rr-cache",
    "index",
    "config",
    "config.worktree",
    "description",
    "packed-refs",
    "shallow",
    "commondir",
    "gitdir",
    "sequencer",
];
/// The largest size of such a key, or of a folder of them.
const KEY_BYTES: u64 = 1 << 20;
/// Lets a partial clone fetch from a project that is one itself.
const UPLOAD_PACK: &str =
    "git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true upload-pack";

struct Setting {
    is_local: bool,
    key: String,
    value: String,
}

/// One repository, and the folder that becomes its copy.
pub struct Cloning<'a> {
    /// Runs in the original.
    pub project: &'a Git,
    pub original: &'a Path,
    pub folder: &'a Path,
    /// A sandbox gets no login that stands in an address.
    pub hides_logins: bool,
}

fn copy_tree(from: &Path, to: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
    for entry in workspace::walk(from).filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())) {
        let inside = entry.path().strip_prefix(from)?;
        let target: PathBuf = to.join(inside).components().collect();
        if is_wanted(inside) && !target.exists() {
            fs::create_dir_all(target.parent().unwrap_or(to))?;
            match fs::copy(entry.path(), target) {
                // git has packed it meanwhile. If the copy lacks it, checking out says so.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                copied => drop(copied.with_context(|| format!("copying {}", entry.path().display()))?),
            }
        }
    }
    Ok(())
}

impl Cloning<'_> {
    fn git(&self) -> Git {
        self.project.within(self.folder)
    }

    fn settings(&self) -> Result<Vec<Setting>> {
        let listed = self.project.text(&["config", "-z", "--show-scope", "--list"])?;
        let fields: Vec<_> = listed.split('\0').collect();
        let setting = |pair: &[&str]| {
            let (key, value) = pair[1].split_once('\n').unwrap_or((pair[1], "true"));
            Setting {
                is_local: matches!(pair[0], "local" | "worktree"),
                key: key.to_owned(),
                value: value.to_owned(),
            }
        };
        Ok(fields.chunks_exact(2).map(setting).collect())
    }

    fn set(&self, key: &str, value: &str) -> Result<()> {
        self.git().text(&["config", "--add", "--", key, value]).map(drop)
    }

    /// The address of a remote, as the copy is to have it.
    fn address(&self, url: &str) -> String {
        match url.split_once("://") {
            Some((scheme @ ("http" | "https"), rest)) if self.hides_logins => {
                let login = rest.split('/').next().and_then(|authority| authority.rfind('@'));
                format!("{scheme}://{}", &rest[login.map_or(0, |at| at + 1)..])
            }
            None if url.starts_with("./") || url.starts_with("../") => {
                self.original.join(url).display().to_string()
            }
            _ => url.to_owned(),
        }
    }

    /// Copies the repository without its files, and with only the settings that run nothing of the project's.
    pub fn make_repository(&self) -> Result<()> {
        let source = git::common_path(self.project)?;
        let format =
            format!("--object-format={}", self.project.text(&["rev-parse", "--show-object-format"])?);
        git::succeed(
            self.project.command(&["init", "--quiet", "--template=", &format, "--"]).arg(self.folder),
        )?;
        let own = self.folder.join(".git");
        // Copies, since through a hard link an agent could change the project's objects.
        let borrowed = self.project.text(&["-c", "core.quotePath=false", "count-objects", "--verbose"])?;
        let borrowed =
            borrowed.lines().filter_map(|line| line.strip_prefix("alternate: ")).map(PathBuf::from);
        for objects in [source.join("objects")].into_iter().chain(borrowed) {
            let is_object = |path: &Path| {
                path.parent().is_some_and(|folder| folder.as_os_str().len() == 2)
                    || path.to_string_lossy().starts_with("pack/pack-")
            };
            copy_tree(&objects.canonicalize()?, &own.join("objects"), |path| {
                is_object(path) && path.extension().is_none_or(|ending| ending != "keep")
            })?;
        }
        for name in ["info", "logs"] {
            fs::create_dir_all(own.join(name))?;
        }
        for name in ["shallow", "info/exclude", "info/attributes", "info/sparse-checkout"] {
            let file = self.project.text(&["rev-parse", "--path-format=absolute", "--git-path", name])?;
            if Path::new(&file).is_file() {
                fs::copy(file, own.join(name))?;
            }
        }

        let settings = self.settings()?;
        let promisor = |one: &Setting| match one.key.as_str() {
            "extensions.partialclone" => Some(one.value.clone()),
            key => Some(key.strip_prefix("remote.")?.strip_suffix(".promisor")?.to_owned()),
        };
        let promisors = BTreeSet::from_iter(settings.iter().filter_map(promisor));
        self.set("remote.project.url", &source.to_string_lossy())?;
        self.set("remote.project.fetch", "+refs/heads/*:refs/remotes/project/*")?;
        if !promisors.is_empty() {
            for (key, value) in
                [("promisor", "true"), ("partialclonefilter", "blob:none"), ("uploadpack", UPLOAD_PACK)]
            {
                self.set(&format!("remote.project.{key}"), value)?;
            }
        }
        for Setting { is_local, key, value } in &settings {
            let is_plain = PLAIN.iter().any(|glob| fast_glob::glob_match(glob, key.replace('/', "-")))
                && !key.starts_with("remote.project.");
            // Who the user is can depend on where a repository lies.
            if is_plain && (*is_local || key.starts_with("user."))
                || *is_local && filters::is_self_contained(key, &settings_of(&settings, key))
            {
                self.set(key, &if key.ends_with("url") { self.address(value) } else { value.clone() })?;
            }
        }
        // A submodule holds its own git folder, which git would try to move out of the sandbox's guard.
        self.set("submodule.recurse", "false")?;
        let refs = self.project.text(&[
            "for-each-ref",
            "--format=create %(refname) %(objectname)",
            "refs/heads",
            "refs/tags",
        ])?;
        let refs = refs.lines().map(|line| line.replacen(" refs/heads/", " refs/remotes/project/", 1));
        self.git().given(&["update-ref", "--stdin"], refs)?;
        self.add_remote_branches();
        if let Ok(branch) = self.project.text(&["symbolic-ref", "--quiet", "HEAD"]) {
            let branch = branch.replacen("refs/heads/", "refs/remotes/project/", 1);
            self.git().text(&["symbolic-ref", "refs/remotes/project/HEAD", &branch])?;
        }
        Ok(())
    }

    /// Copies the remote branches. A checkout is of use without them, so a broken one is left out.
    fn add_remote_branches(&self) {
        let format = "--format=%(refname) %(objectname) %(symref)";
        let git = self.git();
        let listed = self.project.text(&["for-each-ref", format, "refs/remotes"]).unwrap_or_default();
        let mut plain = Vec::new();
        for line in listed.lines() {
            match Vec::from_iter(line.split(' '))[..] {
                [name, ..] if Path::new(name).starts_with("refs/remotes/project") => {}
                [name, _, target] if target.starts_with("refs/remotes/") => {
                    drop(git.text(&["symbolic-ref", name, target]))
                }
                [name, id, ..] => plain.push(format!("create {name} {id}")),
                _ => {}
            }
        }
        if git.given(&["update-ref", "--stdin"], &plain).is_err() {
            plain.iter().for_each(|line| drop(git.given(&["update-ref", "--stdin"], [line])));
        }
    }

    /// The project's own filters and drivers, and what they keep in its git folder.
    pub fn add_filters(&self) -> Result<()> {
        let settings = self.settings()?;
        if !settings.iter().any(|one| one.key.starts_with("filter.") && !one.key.starts_with("filter.lfs.")) {
            return Ok(());
        }
        let known = self.git().text(&["config", "--local", "--name-only", "--list"])?;
        // Which filters hold can depend on where a repository lies.
        for Setting { key, value, .. } in
            settings.iter().filter(|one| one.is_local || one.key.starts_with("filter."))
        {
            if !NOT_COPIED.contains(&key.split('.').next().unwrap_or_default())
                && !known.lines().any(|line| line == key)
            {
                self.set(key, value)?;
            }
        }
        self.add_keys()
    }

    fn add_keys(&self) -> Result<()> {
        for entry in git::common_path(self.project)?.read_dir()?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_gits = KNOWN.contains(&name.as_str())
                || name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
                || ["rebase-", "sharedindex.", "gc.", "fsmonitor"]
                    .iter()
                    .any(|start| name.starts_with(start))
                || name.ends_with(".lock");
            if !is_gits && workspace::size(&entry.path()) <= KEY_BYTES {
                copy_tree(&entry.path(), &self.folder.join(".git").join(&name), |_| true)?;
            }
        }
        Ok(())
    }

    /// With no branch, HEAD is detached.
    pub fn check_out(&self, commit: &str, branch: Option<&str>) -> Result<()> {
        let git = self.git().without_any_filter();
        let target = branch.map_or(vec!["--detach"], |branch| vec!["--no-track", "-B", branch]);
        git.text(
            &[&["checkout", "--quiet", "--force", "--no-recurse-submodules"], &target[..], &[commit]]
                .concat(),
        )?;
        let mut entries = index::entries(&git)?;
        entries.retain(|entry| !entry.is_skipped);
        // git goes on, and even succeeds, when it lacks the content of a file.
        if let Some(lacking) =
            entries.iter().find(|entry| self.folder.join(&entry.path).symlink_metadata().is_err())
        {
            anyhow::bail!("git could not write {}; the project may lack its content", lacking.path.display());
        }
        self.smudge(commit, &entries)?;
        entries.iter().filter(|entry| entry.is_submodule()).try_for_each(|entry| {
            self.add_submodule(entry).with_context(|| format!("in the submodule {}", entry.path.display()))
        })
    }

    /// The filters run in the project, where their scripts and keys are the user's own.
    fn smudge(&self, commit: &str, entries: &[Entry]) -> Result<()> {
        let git = self.git().without_any_filter();
        let groups =
            Filters::of(self.project).smudge_files(commit, &git, &Vec::from_iter(entries), self.folder)?;
        for (name, group) in &groups {
            // Entered anew, so that git compares their content and not their size.
            index::put(&git, group.iter().copied())?;
            ensure!(
                Filters::of(&self.git()).smudges(name),
                "the git filter {name} cannot be set up there, since it could run the agent's code outside the sandbox"
            );
        }
        if let Some(group) = groups.get(lfs::FILTER) {
            let store = lfs::folder(self.project)?;
            for pointer in lfs::pointers(self.project, group.iter().map(|entry| &entry.id))?.values() {
                pointer.copy(&store, "".as_ref(), &self.folder.join(".git/lfs"))?;
            }
            self.set("remote.lfsdefault", "project")?;
        }
        Ok(())
    }

    fn add_submodule(&self, Entry { path, id, .. }: &Entry) -> Result<()> {
        let (original, folder) = (self.original.join(path), self.folder.join(path));
        if !original.join(".git").exists() {
            return Ok(());
        }
        let project = self.project.within(&original);
        ensure!(project.commit(id).is_some(), "it lacks the commit {id}; run `git submodule update`");
        let inner = Cloning {
            project: &project,
            original: &original,
            folder: &folder,
            hides_logins: self.hides_logins,
        };
        inner.make_repository()?;
        // git outside reads a submodule's own settings, so it gets only the filters that are safe there.
        inner.add_keys()?;
        inner.check_out(id, None)
    }
}

/// The values of all settings beside `key`, in its subsection.
fn settings_of<'a>(settings: &'a [Setting], key: &str) -> Vec<&'a str> {
    let section = |key: &str| key.rsplit_once('.').map(|(section, _)| section.to_owned());
    settings.iter().filter(|one| section(&one.key) == section(key)).map(|one| one.value.as_str()).collect()
}
