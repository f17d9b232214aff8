//! Shows the programs that the user has installed in hidden places, and their settings without secrets.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Survey, Wanted};
use crate::{
    config::DriverKind,
    model::{MountKind, Sight, limits},
    policy::secrets,
    sandbox, workspace,
};

impl Survey<'_> {
    pub(super) fn tools(&mut self) -> Result<()> {
        let Wanted { config, profile, place, .. } = self.wanted;
        let defaults = &config.containment;
        for path in self.paths(&defaults.shown) {
            self.show(&path, "a toolchain");
        }
        let search = profile.shell.get("PATH").unwrap_or_default();
        // Windows' drives under WSL are slow to list, and their programs would run outside.
        let is_windows = |folder: &PathBuf| {
            folder
                .strip_prefix("/mnt")
                .ok()
                .and_then(|rest| rest.iter().next())
                .is_some_and(|drive| drive.len() == 1)
        };
        let folders: Vec<_> = search
            .split(':')
            .filter_map(|folder| self.path(folder))
            .filter(|folder| !is_windows(folder))
            .collect();
        for folder in folders.iter().filter(|folder| !folder.starts_with(&place.workspace)) {
            let was_hidden = self.found.plan.sight(folder) == Sight::Hidden || folder.starts_with(&self.home);
            if self.show(folder, "on the PATH") && was_hidden {
                self.show(&self.package_of(&folder.join("any")), "on the PATH");
                self.show_linked(folder, "a program's package");
            }
        }
        let program = profile.program().ok();
        let is_own = program.as_deref() == Some(Path::new(sandbox::OWN_BINARY));
        if is_own || profile.spec.driver == DriverKind::Generic {
            self.found.plan.add(
                sandbox::OWN_BINARY_INSIDE.as_ref(),
                MountKind::ReadOnly(sandbox::own_file()?),
                "the agent",
            );
        }
        if let Some(program) = program.filter(|_| !is_own) {
            self.show_program(&program, "the agent");
        }
        for path in
            profile.spec.command[1..].iter().filter_map(|argument| self.path(argument)).collect::<Vec<_>>()
        {
            self.show_program(&path, "the agent");
        }

        for path in self.paths(&defaults.scrubbed) {
            if let Ok(bytes) = workspace::read_start(&path, limits::TEXT) {
                let text = String::from_utf8_lossy(&bytes);
                self.git_includes(&path, &text);
                self.scrub(&path, &text);
            }
        }
        for (path, content) in defaults
            .files
            .iter()
            .filter_map(|(path, content)| Some((self.path(path)?, content)))
            .collect::<Vec<_>>()
        {
            self.generate(&path, format!("{content}\n"), "keeps programs working");
        }
        let variables = &mut self.found.variables;
        variables.extend(
            defaults
                .unset
                .iter()
                .filter(|name| !profile.spec.set_env.contains_key(*name))
                .map(|name| (name.clone(), None)),
        );
        variables.extend(defaults.set.clone().into_iter().map(|(name, value)| (name, Some(value))));
        variables.insert("PILOTHOUSE_PATH".into(), Some(search.to_owned()));
        variables.insert("HOME".into(), Some(self.home.display().to_string()));
        Ok(())
    }

    pub(super) fn scrub(&mut self, path: &Path, text: &str) {
        self.guard_hooks(text);
        match self.found.plan.sight(path) {
            Sight::Hidden => self.generate(path, secrets::scrub(text), "without its secrets"),
            Sight::ReadOnly | Sight::Writable => {}
        }
        self.guard(path, None, "runs outside later");
    }

    /// Shows a file with all that it needs to run.
    pub(super) fn show_program(&mut self, path: &Path, why: &str) -> bool {
        let Ok(target) = path.canonicalize() else { return false };
        if path.starts_with(&self.wanted.place.workspace) {
            return true;
        }
        if !self.is_closed(&target) {
            let package = self.package_of(&target);
            self.show(&package, why);
            // The interpreter of a virtual environment lies outside it.
            if package.join("pyvenv.cfg").exists()
                && let Ok(python) = package.join("bin/python").canonicalize()
                && !python.starts_with(&package)
            {
                self.show(&self.package_of(&python), why);
            }
        }
        // The first link may pass through another, such as a version manager's `current`.
        if let Ok(next) = path.read_link()
            && next.is_absolute()
        {
            self.show(&next, why);
        }
        self.show(path, why)
    }

    /// Shows what the links in `folder` lead to.
    pub(super) fn show_linked(&mut self, folder: &Path, why: &str) {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            if link.path().canonicalize().is_ok_and(|target| self.found.plan.sight(&target) == Sight::Hidden)
            {
                self.show_program(&link.path(), why);
            }
        }
    }

    /// The tree of packages, the virtual environment or the installation that a file belongs to,
    /// or else the file itself.
    pub(super) fn package_of(&self, file: &Path) -> PathBuf {
        let folders = || file.ancestors().skip(1).take_while(|folder| !self.is_closed(folder));
        let modules = folders().filter(|folder| folder.ends_with("node_modules")).last();
        let is_root = |folder: &&Path| {
            ["pyvenv.cfg", "package.json", "pyproject.toml"].iter().any(|mark| folder.join(mark).exists())
                || file.starts_with(folder.join("bin")) && folder.join("lib").is_dir()
        };
        modules.or_else(|| folders().take(2).find(is_root)).unwrap_or(file).to_owned()
    }
}
