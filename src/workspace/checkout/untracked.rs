//! Gives a new checkout what git does not: the files that the project names, and its installed packages.
//!
//! All are copies, since through a link a session could spoil the project's own. The kernel shares
//! their blocks where the file system has reflinks.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    io::{Read, Write},
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cap_std::{ambient_authority, fs::Dir};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use regex::bytes::{Captures, Regex};

use super::index;
use crate::{
    config::remove_tree,
    model::{limits, text},
    workspace::git::{self, Git},
};

/// Patterns of ignored files, as other tools read them too.
const INCLUDE: &str = ".worktreeinclude";
/// Of a script or a path file in which a folder's name is replaced.
const SCRIPT_BYTES: u64 = 4 * limits::MIB as u64;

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
    /// Where the checkout will lie.
    pub checkout: &'a Path,
}

impl Untracked<'_> {
    fn list(&self, patterns: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Vec<PathBuf>> {
        let listed =
            git::succeed(self.git.command(&["ls-files", "-z", "--others", "--ignored"]).args(patterns))?;
        Ok(git::names(&listed).map(index::path).collect())
    }

    /// A folder stands for all that is in it.
    fn ignored(&self) -> Result<Vec<PathBuf>> {
        self.list(["--exclude-standard", "--directory"])
    }

    /// Gives a sentence if any file is left out.
    pub fn copy_named(&self, exclusions: Vec<String>) -> Result<Option<String>> {
        let mut named = if exclusions.is_empty() { Vec::new() } else { self.list(exclusions)? };
        let mut left_out = Vec::new();
        if self.project.join(INCLUDE).is_file() {
            let ignored = HashSet::<_>::from_iter(self.ignored()?);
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
                Ok(target) => to.symlink_contents(target, path),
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

    /// Gives a sentence for each folder that could not be copied. A session can still install its own.
    pub fn copy_packages(&self) -> Result<Vec<String>> {
        let (mut failures, top) = (Vec::new(), self.unfinished.canonicalize()?);
        let names_project =
            format!(r#"(?m)(^|://|[^\w./-]){}([/"':\r]|$)"#, regex::escape(&self.project.to_string_lossy()));
        let names_project = Regex::new(&names_project)?;
        // The checkout may start from a commit that tracks the folder, or does not ignore it.
        let would_be_ignored = |folder: &Path| {
            let mut check = self.git.within(self.unfinished).command(&["check-ignore", "--quiet", "--"]);
            git::succeed(check.arg(folder.join(""))).is_ok()
                || self.project.join(folder).join(".gitignore").is_file() && !top.join(folder).exists()
        };
        for folder in self.ignored()? {
            let folder: PathBuf = folder.components().collect();
            let (from, to) = (self.project.join(&folder), top.join(&folder));
            let is_environment = from.join("pyvenv.cfg").is_file();
            let is_beside_its_code =
                to.parent().is_some_and(|above| above.canonicalize().is_ok_and(|real| real == above));
            if !(is_environment || folder.ends_with("node_modules"))
                || from.is_symlink()
                || !is_beside_its_code
                || !would_be_ignored(&folder)
                || !from.is_dir()
            {
                continue;
            }
            // What the project names may have brought a part of it.
            remove_tree(&to).ok();
            let copy = || {
                self.copy_folder(
                    &Dir::open_ambient_dir(self.project, ambient_authority())?.open_dir(&folder)?,
                    &to,
                    &names_project,
                )
            };
            if let Err(error) = copy() {
                remove_tree(&to).ok();
                failures
                    .push(format!("{} could not be copied from the project: {error:#}.", folder.display()));
            }
        }
        Ok(failures)
    }

    /// What names the project by its whole path comes to name the checkout, or its tests would run the project's code.
    fn copy_folder(&self, from: &Dir, to: &Path, names_project: &Regex) -> Result<()> {
        fs::create_dir(to)?;
        for entry in from.entries()? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let target = to.join(&name);
            if kind.is_symlink() {
                let link = from.read_link_contents(&name)?;
                symlink(
                    link.strip_prefix(self.project).map_or(link.clone(), |inside| self.checkout.join(inside)),
                    target,
                )?;
            } else if kind.is_dir() && name != "__pycache__" {
                self.copy_folder(&entry.open_dir()?, &target, names_project)?;
            } else if kind.is_file() {
                let mut source = entry.open().with_context(|| name.display().to_string())?.into_std();
                let facts = source.metadata()?;
                let mut copy = fs::File::create_new(&target)?;
                if facts.len() <= SCRIPT_BYTES && may_name_folders(&target) {
                    let mut content = Vec::new();
                    source.read_to_end(&mut content)?;
                    let moved = |found: &Captures| {
                        [&found[1], self.checkout.as_os_str().as_bytes(), &found[2]].concat()
                    };
                    match content.contains(&0) {
                        true => copy.write_all(&content)?,
                        false => copy.write_all(&names_project.replace_all(&content, moved))?,
                    }
                } else {
                    std::io::copy(&mut source, &mut copy)?;
                }
                copy.set_permissions(facts.permissions())?;
            }
        }
        Ok(())
    }
}

/// Installers write whole paths into launchers, and into the files of an editable install.
fn may_name_folders(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    file.parent().is_some_and(|folder| folder.ends_with("bin") || folder.ends_with(".bin"))
        || [".pth", ".egg-link", "direct_url.json", "pyvenv.cfg", ".modules.yaml"]
            .iter()
            .any(|end| name.ends_with(end))
        || name.starts_with("__editable__")
        || name.starts_with("_editable_")
}
