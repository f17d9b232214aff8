//! Tells from the output of a failed action which path the sandbox should show or provide.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{Classifier, Confinement, disk, needs::MOST_NEEDS};
use crate::{
    config::expand_home,
    model::{Action, MountKind, SharedPath, ToolResult, ToolStatus, Visibility},
};

/// What programs say of a path that is not there, and of one that takes no writes.
const NOT_FOUND: [&str; 7] =
    ["no such file", "enoent", "not found", "not exist", "cannot find", "can't open", "nonexistent"];
const NOT_WRITABLE: [&str; 4] = ["read-only file system", "erofs", "permission denied", "eacces"];
/// The most lines with such errors that are looked at in one output.
const MOST_COMPLAINTS: usize = 20;

/// What would let an action work that has failed on a path.
#[derive(Debug, PartialEq)]
pub enum Remedy {
    Show(SharedPath),
    /// A folder of this name in the sandbox's home.
    Provide(OsString),
}

impl Classifier {
    /// What would let an action through that has failed on a path. An agent can print what it likes, so no
    /// secret is ever offered.
    pub fn remedies(&self, action: &Action, result: &ToolResult) -> Vec<Remedy> {
        let Some(Confinement { layout, .. }) = &self.confinement else { return Vec::new() };
        let has_failed = result.status == ToolStatus::Failed;
        let (paths, command) = match action {
            Action::Read { path, .. } if has_failed => (vec![(path.clone(), false)], ""),
            Action::Edit { files } if has_failed => {
                (files.iter().map(|file| (file.path.clone(), true)).collect(), "")
            }
            Action::Command { command, .. } => (complaints(&result.output), command.as_str()),
            _ => return Vec::new(),
        };
        let mut remedies = Vec::new();
        for (written, write) in paths {
            let path = self.context.cwd.join(expand_home(&written, self.context.home.as_deref()));
            let Some(path) = disk::resolve(&path, &self.context.workspace) else { continue };
            let is_kept_from_it = match layout.plan.visibility(&path) {
                Visibility::Hidden => write || !self.is_there(&path),
                Visibility::ReadOnly => write,
                Visibility::Writable => false,
            };
            let is_private = |part: &Path| {
                self.is_secret(&self.short(part)) || layout.agents.iter().any(|one| part.starts_with(one))
            };
            if !is_kept_from_it || is_private(&path) {
                continue;
            }
            let provided = write.then(|| self.new_tool_folder(&path, command)).flatten().map(Remedy::Provide);
            // The dot files of a home decide what runs later.
            let is_safe = |mount: &SharedPath| {
                !(is_private(&mount.path) || write && self.short(&mount.path).starts_with("~/."))
            };
            let shown = || self.mount_for(&path, write).filter(is_safe).map(Remedy::Show);
            remedies.extend(provided.or_else(shown).filter(|remedy| !remedies.contains(remedy)));
        }
        remedies.truncate(MOST_NEEDS);
        remedies
    }

    /// The folder at the top of the home that a program has tried to make for itself.
    fn new_tool_folder(&self, path: &Path, command: &str) -> Option<OsString> {
        let home = self
            .confinement
            .as_ref()?
            .layout
            .plan
            .covering(path)
            .filter(|one| matches!(one.kind, MountKind::Home(_)))?;
        let name = path.strip_prefix(&home.path).ok()?.iter().next()?.to_str()?;
        let top = home.path.join(name);
        let is_file = top == path
            && (name.rfind('.') != Some(0)
                || ["rc", "history", "hst", "hsts"].iter().any(|end| name.ends_with(end)));
        (name.starts_with('.')
            && !is_file
            && !command.contains(name)
            && !top.exists()
            && !self.is_there(&top))
        .then(|| name.into())
    }
}

/// The paths that an output complains of, each with whether it was to be written.
fn complaints(output: &str) -> Vec<(PathBuf, bool)> {
    let complaint = |line: &str| {
        let lower = line.to_ascii_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
        let is_making = says(&["cannot create", "cannot move", "cannot touch", "mkdir"]);
        (says(&NOT_WRITABLE) || says(&NOT_FOUND)).then(|| says(&NOT_WRITABLE) || is_making)
    };
    let mut found = Vec::new();
    for (line, write) in
        output.lines().filter_map(|line| Some((line, complaint(line)?))).take(MOST_COMPLAINTS)
    {
        // A path with a space is quoted, or stands between colons.
        let parts = line.split(['\'', '"', '`', '‘', '’', ':']).map(str::trim);
        let words = parts.flat_map(|part| [part].into_iter().chain(part.split([' ', ',', '(', ')'])));
        let paths = words.filter(|word| ["/", "~/", "../"].iter().any(|start| word.starts_with(start)));
        // The first word names the program that complains.
        let paths = paths.filter(|word| !line.starts_with(&format!("{word}:")) || !write);
        found.extend(paths.map(|path| (PathBuf::from(path), write)));
    }
    found
}
