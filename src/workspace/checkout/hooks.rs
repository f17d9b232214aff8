//! Gives a checkout the project's git hooks.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Component, Path, PathBuf},
};

use anyhow::Result;

use super::packages::Rewriter;
use crate::workspace::{
    self,
    git::{self, Git},
};

/// `core.hooksPath`, from the project's top if it lies inside.
pub fn named_folder(git: &Git, project: &Path) -> Option<PathBuf> {
    let named = project.join(git.text(&["config", "--local", "--type=path", "core.hooksPath"]).ok()?);
    let real = named.canonicalize().unwrap_or(named);
    let folder = real.strip_prefix(project).unwrap_or(&real);
    Some(if folder.as_os_str().is_empty() { Component::CurDir.as_os_str().into() } else { folder.to_owned() })
}

/// `git` runs in the project.
pub fn add(git: &Git, project: &Path, checkout: &Path, rewriter: &Rewriter) -> Result<()> {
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
