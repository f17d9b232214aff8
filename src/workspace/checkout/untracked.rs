//! Gives a new checkout what git does not: the files that the project names, and what is installed in it.

use std::{
    collections::HashSet,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cap_std::{ambient_authority, fs::Dir};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    hooks, index,
    packages::{self, Copier, Kind, Rewriter},
};
use crate::{
    config::remove_tree,
    model::text,
    workspace::git::{self, Git},
};

/// Patterns of ignored files, as other tools read them too.
const INCLUDE: &str = ".worktreeinclude";

pub fn patterns(lines: &[String]) -> Result<Gitignore> {
    let mut patterns = GitignoreBuilder::new("");
    lines.iter().try_for_each(|line| patterns.add_line(None, line).map(drop))?;
    Ok(patterns.build()?)
}

pub struct Untracked<'a> {
    /// Runs in the project.
    pub git: &'a Git,
    pub project: &'a Path,
    pub unfinished: &'a Path,
}

impl Untracked<'_> {
    fn list(&self, patterns: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Vec<PathBuf>> {
        let listed =
            git::succeed(self.git.command(&["ls-files", "-z", "--others", "--ignored"]).args(patterns))?;
        Ok(git::names(&listed).map(index::path).collect())
    }

    /// A folder stands for all that is in it.
    pub fn ignored(&self) -> Result<Vec<PathBuf>> {
        let listed = self.list(["--exclude-standard", "--directory"])?;
        Ok(listed.iter().map(|path| path.components().collect()).collect())
    }

    /// Copies the ignored files that the project names. Gives a sentence if any is left out.
    pub fn copy_named(
        &self,
        exclusions: Vec<String>,
        ignored: &[PathBuf],
        rewriter: &Rewriter,
    ) -> Result<Option<String>> {
        let mut named = if exclusions.is_empty() { Vec::new() } else { self.list(exclusions)? };
        let mut left_out = Vec::new();
        if self.project.join(INCLUDE).is_file() {
            let ignored = HashSet::<_>::from_iter(ignored.iter().map(PathBuf::as_path));
            let mut included = self.list([format!("--exclude-from={INCLUDE}")])?;
            included.retain(|path| path.ancestors().any(|above| ignored.contains(above)));
            // One that the checkout does not ignore would land. git fails if it ignores none.
            let check = ["check-ignore", "-z", "--stdin"];
            let listed =
                index::with_paths(&self.git.within(self.unfinished), &check, &included).unwrap_or_default();
            let safe = HashSet::<_>::from_iter(git::names(&listed).map(index::path));
            left_out.extend(
                included.iter().filter(|path| !safe.contains(*path)).map(|path| path.display().to_string()),
            );
            named.extend(safe);
        }
        let open = |path| Dir::open_ambient_dir(path, ambient_authority());
        let (from, to) = (open(self.project)?, open(self.unfinished)?);
        // A name that ends in a slash is that of another repository.
        for path in named.iter().filter(|path| !path.as_os_str().as_bytes().ends_with(b"/")) {
            to.create_dir_all(path.parent().unwrap_or(path))?;
            to.remove_file(path).ok();
            let copied = match from.read_link_contents(path) {
                Ok(target) => to.symlink_contents(rewriter.path(&target).unwrap_or(target), path),
                Err(_) => from.copy(path, &to, path).map(drop),
            };
            copied.with_context(|| path.display().to_string())?;
        }
        Ok((!left_out.is_empty()).then(|| {
            format!(
                "Not copied, since the commit that it starts from does not ignore them: {}",
                text::some_of(&left_out)
            )
        }))
    }

    /// Copies the hooks that a tool has installed, and `with_packages`, the packages and caches too. Gives a sentence
    /// for each folder that could not be copied. A session can still install its own.
    pub fn copy_installed(
        &self,
        ignored: &[PathBuf],
        rewriter: &Rewriter,
        with_packages: bool,
    ) -> Result<Vec<String>> {
        let (mut failures, top) = (Vec::new(), self.unfinished.canonicalize()?);
        let copier = Copier::new(self.project, rewriter, &top)?;
        let hooks = hooks::named_folder(self.git, self.project);
        // The checkout may start from a commit that tracks the folder, or does not ignore it.
        let would_be_ignored = |path: &Path| {
            let mut check = self.git.within(self.unfinished).command(&["check-ignore", "--quiet", "--"]);
            let own = self.project.join(path);
            git::succeed(check.arg(if own.is_dir() { path.join("") } else { path.to_owned() })).is_ok()
                || own.join(".gitignore").is_file() && !top.join(path).exists()
        };
        for path in ignored {
            let (from, to) = (self.project.join(path), top.join(path));
            // Those that the project names have come as they are, with the project's path in them.
            let kind = match packages::kind_of(&from).filter(|_| with_packages || to.exists()) {
                _ if hooks.as_ref() == Some(path) => Kind::Packages,
                Some(kind) => kind,
                None => continue,
            };
            let is_beside_its_code =
                to.parent().is_some_and(|above| above.canonicalize().is_ok_and(|real| real == above));
            if !is_beside_its_code || !would_be_ignored(path) {
                continue;
            } else if from.is_symlink() {
                // An agent could have made it, to have something hidden copied.
                failures.extend(
                    (kind == Kind::Packages).then(|| {
                        format!("{} is a link in the project, so it was not copied.", path.display())
                    }),
                );
            } else if let Err(error) = copier.copy(path, kind) {
                remove_tree(&to).ok();
                failures.push(format!("{} could not be copied from the project: {error:#}.", path.display()));
            }
        }
        Ok(failures)
    }
}
