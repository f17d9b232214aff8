//! Finds the project's git hooks, and gives them to a checkout.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Component, Path, PathBuf},
};

use anyhow::Result;
use cap_std::{ambient_authority, fs::Dir};

use super::packages::Rewriter;
use crate::workspace::{
    self,
    git::{self, Git},
};

pub const PRE_COMMIT: &str = "pre-commit";
pub const PRE_MERGE_COMMIT: &str = "pre-merge-commit";
pub const COMMIT_MSG: &str = "commit-msg";
pub const PRE_PUSH: &str = "pre-push";
const ALL: [&str; 4] = [PRE_COMMIT, PRE_MERGE_COMMIT, COMMIT_MSG, PRE_PUSH];
/// These say what the usual hook runners do.
const SETTINGS: &str = "**/{.pre-commit-config.yaml,{.,}lefthook{,-local}.*,.lintstagedrc*,lint-staged.config.*,.commitlintrc*,\
    commitlint.config.*,.overcommit.yml}";

/// Where the user's own git looks for hooks.
pub fn folder(git: &Git, project: &Path) -> Result<PathBuf> {
    // The last value is ours, which switches hooks off.
    let all = git.text(&["config", "--type=path", "--get-all", "core.hooksPath"])?;
    match all.lines().nth_back(1) {
        Some(named) => Ok(project.join(named).components().collect()),
        None => Ok(git::common_path(git)?.join("hooks")),
    }
}

/// The project's hooks that can refuse a commit or a push.
pub fn active(git: &Git, project: &Path) -> Result<Vec<&'static str>> {
    let folder = folder(git, project)?;
    let is_program = |name: &&str| {
        folder
            .join(name)
            .metadata()
            .is_ok_and(|facts| facts.is_file() && facts.permissions().mode() & 0o111 != 0)
    };
    Ok(ALL.into_iter().filter(is_program).collect())
}

/// The paths within the project's files that say what its hooks do. Work can change these. `changed` are those that it has.
pub fn own_files(git: &Git, project: &Path, changed: &[String]) -> Result<Vec<PathBuf>> {
    let folder = folder(git, project)?;
    // husky's hooks in `_` only pass on to the folder above.
    let whole = folder.parent().filter(|_| folder.ends_with("_")).unwrap_or(&folder).to_owned();
    let hooks = ALL.map(|name| folder.join(name));
    let real = hooks.iter().chain([&whole]).filter_map(|path| path.canonicalize().ok());
    let inside =
        real.chain([whole.clone()]).filter_map(|path| Some(path.strip_prefix(project).ok()?.to_owned()));
    let tops = project.read_dir()?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let settings = tops.chain(changed.iter().cloned()).filter(|name| fast_glob::glob_match(SETTINGS, name));
    let mut all = Vec::from_iter(inside.chain(settings.map(PathBuf::from)));
    all.retain(|path| path.file_name().is_some() && !path.starts_with(".git"));
    all.sort();
    all.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(all)
}

/// Makes `path` in a clone what it is in the project. No link in the clone is followed out of it.
pub fn restore(project: &Path, clone: &Path, path: &Path) -> Result<()> {
    let to = Dir::open_ambient_dir(clone, ambient_authority())?;
    to.remove_file(path).or_else(|_| to.remove_dir_all(path)).ok();
    for entry in workspace::walk(&project.join(path)).filter(|entry| entry.path().is_file()) {
        let inside = entry.path().strip_prefix(project)?;
        to.create_dir_all(inside.parent().unwrap_or(inside))?;
        let mut copy = to.create(inside)?.into_std();
        std::io::copy(&mut fs::File::open(entry.path())?, &mut copy)?;
        copy.set_permissions(entry.path().metadata()?.permissions())?;
    }
    Ok(())
}

/// `core.hooksPath`, from the project's top if it lies inside.
pub(super) fn named_folder(git: &Git, project: &Path) -> Option<PathBuf> {
    let named = project.join(git.text(&["config", "--local", "--type=path", "core.hooksPath"]).ok()?);
    let real = named.canonicalize().unwrap_or(named);
    let folder = real.strip_prefix(project).unwrap_or(&real);
    Some(if folder.as_os_str().is_empty() { Component::CurDir.as_os_str().into() } else { folder.to_owned() })
}

/// `git` runs in the project.
pub(super) fn add(git: &Git, project: &Path, checkout: &Path, rewriter: &Rewriter) -> Result<()> {
    let from = git::common_path(git)?.join("hooks");
    for entry in workspace::walk(&from) {
        let inside = Path::new(".git/hooks").join(entry.path().strip_prefix(&from)?);
        let (Ok(real), copy) = (entry.path().canonicalize(), checkout.join(&inside)) else { continue };
        if !real.is_file() || inside.extension().is_some_and(|ending| ending == "sample") {
            continue;
        }
        fs::create_dir_all(copy.parent().unwrap_or(checkout))?;
        match real.strip_prefix(project) {
            // A script of the project's may look for others beside it.
            Ok(script) if !script.starts_with(".git") && checkout.join(script).is_file() => {
                let up = PathBuf::from_iter(inside.components().skip(1).map(|_| Component::ParentDir));
                symlink(up.join(script), copy)?;
            }
            _ => {
                fs::write(&copy, rewriter.text(&fs::read(&real)?))?;
                fs::set_permissions(copy, real.metadata()?.permissions())?;
            }
        }
    }
    if let Some(folder) = named_folder(git, project) {
        git::succeed(git.within(checkout).command(&["config", "--", "core.hooksPath"]).arg(folder))?;
    }
    Ok(())
}
