//! The steps that every part of a plan takes: finding a path, and showing, guarding or opening it.

use std::{
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;

use super::{SandboxPlan, SandboxRequest, journal, network::Named, real};
use crate::{
    config::{
        knowledge::{Knowledge, ListName},
        shorten_home, without_dots,
    },
    model::{MountKind, SandboxLevel, Visibility, limits},
    sandbox::{self, Guard, Spec},
    workspace,
};

const CERTIFICATE_ENDINGS: [&str; 3] = ["pem", "crt", "cer"];

pub struct Planner<'a> {
    pub request: SandboxRequest<'a>,
    knowledge: Arc<Knowledge>,
    /// The user's home, with links resolved.
    pub home: PathBuf,
    /// Each usual folder that a variable has moved, and where to. The deepest come first.
    moved: Vec<(PathBuf, PathBuf)>,
    pub named: Named,
    pub found: SandboxPlan,
}

impl<'a> Planner<'a> {
    pub fn new(request: SandboxRequest<'a>) -> Result<Self> {
        let SandboxRequest { config, paths, profile, place, session, .. } = request;
        let state = request.state();
        let spec = Spec {
            journal: journal(paths, &place.workspace),
            git: sandbox::find_program("git", &profile.shell, &place.workspace),
            held: session.map_or_else(|| state.join("held"), |session| paths.session_held(session)),
            harmless: config.containment.harmless.clone(),
            state,
            ..Spec::default()
        };
        let mut planner = Self {
            request,
            knowledge: Knowledge::only_lists(paths)?,
            home: real(profile.shell.home().unwrap_or(Path::new("/"))),
            moved: Vec::new(),
            named: Named::default(),
            found: SandboxPlan { spec, ..SandboxPlan::default() },
        };
        for (variable, usual) in &config.containment.moved {
            let moved = planner.path(&format!("${variable}")).filter(|folder| folder.is_dir());
            // A tool could not make a missing one, where all is read-only.
            let value = moved.as_ref().and(profile.shell.get(variable)).map(str::to_owned);
            if value.is_none() && profile.shell.get(variable).is_some() {
                planner.found.variables.insert(variable.clone(), None);
            }
            planner.moved.extend(planner.path(usual).zip(moved));
        }
        planner.moved.sort_by(|one, other| other.0.cmp(&one.0));
        Ok(planner)
    }

    /// Expands a list of paths from the registry, and follows the variables that move them.
    pub fn paths(&self, written: &[String]) -> Vec<PathBuf> {
        written.iter().filter_map(|path| Some(self.follow_move(self.path(path)?))).collect()
    }

    pub fn follow_move(&self, path: PathBuf) -> PathBuf {
        let moved = self.moved.iter().find_map(|(usual, to)| Some(to.join(path.strip_prefix(usual).ok()?)));
        moved.map_or(path, |moved| moved.components().collect())
    }

    /// Expands a path as settings write it. None if it is relative, or starts with a variable that is not set.
    pub fn path(&self, written: &str) -> Option<PathBuf> {
        let shell = &self.request.profile.shell;
        let (first, rest) = written.split_once('/').unwrap_or((written, ""));
        let path = match first.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) {
            _ if first == "~" => self.home.join(rest),
            Some(name) => Path::new(shell.get(name)?).join(rest),
            None => written.into(),
        };
        let in_home = shell.home().and_then(|home| path.strip_prefix(home).ok());
        let path: PathBuf =
            in_home.map_or(path.clone(), |below| self.home.join(below)).components().collect();
        path.is_absolute().then_some(path)
    }

    /// A path that `file` names.
    pub fn path_from(&self, file: &Path, written: &str) -> PathBuf {
        self.path(written).unwrap_or_else(|| without_dots(&file.with_file_name(written)))
    }

    pub fn short(&self, path: &Path) -> String {
        shorten_home(path, Some(&self.home))
    }

    pub fn mount(&mut self, path: &Path, kind: MountKind, why: &str) {
        self.found.spec.plan.add(path, kind, why);
    }

    pub fn visibility(&self, path: &Path) -> Visibility {
        self.found.spec.plan.visibility(path)
    }

    pub fn set(&mut self, variable: &str, value: Option<impl ToString>) {
        self.found.variables.insert(variable.to_owned(), value.map(|value| value.to_string()));
    }

    pub fn warn(&mut self, warning: String) {
        if !self.found.warnings.contains(&warning) {
            self.found.warnings.push(warning);
        }
    }

    /// Warns that the sandbox lacks a path. `what` says who names it.
    pub fn warn_of_missing(&mut self, what: &str) {
        self.warn(format!(
            "{what}, which the sandbox does not have. If it exists, add it to `read` with `pilothouse profile edit {}`.",
            self.request.entry.name
        ));
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        self.knowledge.holds(ListName::SecretFiles, &self.short(path))
    }

    /// Whether `path` is, or holds, a folder that is never shown whole.
    pub fn is_mixed(&self, path: &Path) -> bool {
        let paths = self.request.paths;
        self.found.closed.iter().any(|closed| closed.starts_with(path))
            || path.starts_with(real(&paths.data))
            || path == real(&paths.config)
    }

    pub fn is_closed(&self, path: &Path) -> bool {
        self.is_mixed(path) || self.is_secret(path)
    }

    /// Shows something that is hidden, read-only, unless it may hold secrets. Says whether it can
    /// be seen. A path in the workspace is left alone: the agent decides where that leads.
    pub fn show(&mut self, path: &Path, why: &str) -> bool {
        let Ok(target) = path.canonicalize() else { return false };
        if path.starts_with(&self.request.place.workspace) {
            return true;
        }
        let is_certificate =
            path.extension().is_some_and(|ending| CERTIFICATE_ENDINGS.iter().any(|one| ending == *one));
        if self.visibility(&target) == Visibility::Hidden && self.is_closed(&target) {
            return is_certificate && self.show_certificates(path);
        }
        self.reveal(path, why);
        true
    }

    /// Shows the certificates in a file, and no key that is among them.
    pub fn show_certificates(&mut self, path: &Path) -> bool {
        const END: &str = "-----END CERTIFICATE-----";
        if path.starts_with(&self.request.place.workspace) {
            return true;
        }
        let text = read(path);
        let blocks = text.split_inclusive(END).filter(|part| part.ends_with(END));
        let blocks: Vec<_> =
            blocks.filter_map(|part| Some(&part[part.rfind("-----BEGIN CERTIFICATE-----")?..])).collect();
        if blocks.is_empty() {
            return false;
        }
        if !text.contains("PRIVATE KEY") {
            self.reveal(path, "certificates");
        } else if self.visibility(path) == Visibility::Hidden {
            self.generate(path, blocks.join("\n") + "\n", "certificates, without their key");
        }
        true
    }

    /// Shows `path` read-only, even if it may hold secrets.
    pub fn reveal(&mut self, path: &Path, why: &str) {
        self.reveal_as(path, MountKind::ReadOnly, why);
    }

    /// Mounts a file both at its real path and at `path`, since a link on the way is hidden too.
    pub fn reveal_as(&mut self, path: &Path, kind: fn(PathBuf) -> MountKind, why: &str) {
        let Ok(target) = path.canonicalize() else { return };
        let is_plain = |path: &&Path| !path.components().any(|part| part == Component::ParentDir);
        let mut kind = Some(kind);
        for path in [&target, path].into_iter().filter(is_plain) {
            if self.visibility(path) == Visibility::Hidden {
                // What it covers shows through it, and may be a link there, on which nothing can be mounted.
                let Spec { plan, guards, .. } = &mut self.found.spec;
                plan.retain(|inner| {
                    !(inner.path.starts_with(path)
                        && inner.kind == MountKind::ReadOnly(real(&inner.path))
                        && guards.iter().all(|guard| guard.path != inner.path))
                });
                plan.add(path, kind.take().unwrap_or(MountKind::ReadOnly)(target.clone()), why);
            }
        }
    }

    /// Shows `content` as a read-only file at `path`.
    pub fn generate(&mut self, path: &Path, content: impl Into<String>, why: &str) {
        self.found.spec.generated.insert(path.to_owned(), content.into());
        self.mount(path, MountKind::Generated, why);
    }

    /// Keeps a path that could be written read-only, and from being made if it is missing. Of a
    /// link, only the target can be guarded.
    pub fn guard(&mut self, path: &Path, content: Option<&str>, why: &str) {
        let path = real(path);
        if self.visibility(&path) == Visibility::Writable
            && !path.is_symlink()
            && path.parent().is_some_and(Path::is_dir)
        {
            self.mount(&path, MountKind::ReadOnly(path.clone()), why);
            self.found.spec.guards.push(Guard { path, content: content.map(str::to_owned) });
        }
    }

    pub fn guard_existing(&mut self, path: &Path, why: &str) {
        if path.exists() {
            self.guard(path, None, why);
        }
    }

    /// Puts a path of a working tree under review, or guards one in a git folder.
    pub fn review(&mut self, path: &Path) {
        let path = without_dots(path);
        let in_git = self.found.spec.plan.around(&real(&path)).any(|outer| outer.kind == MountKind::Git);
        if in_git {
            return self.guard(&path, None, "git runs it outside");
        }
        for reviewed in &mut self.found.spec.reviewed {
            let below = [path.clone(), real(&path)]
                .map(|path| Some(path.strip_prefix(&reviewed.folder).ok()?.to_owned()));
            let root = below.into_iter().flatten().next().filter(|root| !root.as_os_str().is_empty());
            reviewed.roots.extend(root.filter(|root| !reviewed.roots.contains(root)));
        }
    }

    pub fn can_write(&self) -> bool {
        self.request.level != SandboxLevel::ReadOnly
    }
}

/// The text of a file, which is empty if it is no plain file.
pub fn read(path: &Path) -> String {
    let bytes = workspace::read_start(path, limits::SETTINGS).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}
