//! Lets git work inside, and keeps what git would run outside from being changed. Its settings
//! are read as text, since git itself would act on them.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Survey, real};
use crate::{
    model::{SandboxLevel, Sight, limits},
    sandbox::{self, Checkout, Guard, literally, nested},
    workspace::{self, checkout::Isolated},
};

const WHY: &str = "git runs it outside";
/// Of folders under `.git/modules`, which nest.
const MOST_DEPTH: usize = 8;

struct Repository {
    /// The checkout's own folder.
    own: PathBuf,
    /// The one that it shares with other worktrees.
    common: PathBuf,
}

pub(super) fn read(path: &Path) -> String {
    workspace::read_start(path, limits::TEXT)
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .unwrap_or_default()
}

/// The values of one key, in whichever section.
fn values<'a>(config: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = config.lines().filter_map(|line| line.split_once('='));
    pairs
        .filter(move |(name, _)| name.trim().eq_ignore_ascii_case(key))
        .map(|(_, value)| value.trim().trim_matches('"'))
}

impl Repository {
    /// A `.git` file is believed only if the folder that it names points back: an agent may have
    /// written it, to be given another repository.
    fn of(workspace: &Path) -> Option<Self> {
        let entry = workspace.join(".git");
        if entry.symlink_metadata().ok()?.is_dir() {
            return Some(Self { own: entry.clone(), common: entry });
        }
        let own = nested::git_folder(workspace)?;
        let leads_to = |written: &str, expected: &Path| real(&own.join(written.trim())) == expected;
        if leads_to(&read(&own.join("gitdir")), &entry)
            && own.parent()?.ends_with("worktrees")
            && !own.starts_with(workspace)
        {
            return Some(Self { common: own.parent()?.parent()?.to_owned(), own });
        }
        values(&read(&own.join("config")), "worktree")
            .any(|path| leads_to(path, workspace))
            .then(|| Self { common: own.clone(), own })
    }
}

/// What the sandboxes of all worktrees of a repository have in common, and so keep one journal for.
pub fn shared_folder(workspace: &Path) -> PathBuf {
    Repository::of(workspace).map_or_else(|| workspace.join(".git"), |repository| repository.common)
}

pub fn has_ssh_remote(workspace: &Path) -> bool {
    let config = Repository::of(workspace)
        .map(|repository| read(&repository.common.join("config")))
        .unwrap_or_default();
    let is_ssh = |url: &str| {
        url.starts_with("ssh://")
            || !url.contains("://") && url.split('/').next().is_some_and(|host| host.contains(':'))
    };
    values(&config, "url").chain(values(&config, "pushurl")).any(is_ssh)
}

impl Survey<'_> {
    /// `placeholders` are left out of git's sight, or `git clean` and `git stash -u` would fail on
    /// them. So is what is `masked`, or it would be committed.
    pub(super) fn git(&mut self, placeholders: &[PathBuf], masked: Vec<PathBuf>) -> Result<()> {
        let workspace = &self.wanted.place.workspace;
        let (repository, git) =
            (Repository::of(workspace), sandbox::find_program("git", &self.wanted.profile.shell, workspace));
        ensure!(
            repository.is_none() || git.is_some() || masked.is_empty(),
            "isolating a repository needs git, which is not installed"
        );
        if self.wanted.level != SandboxLevel::ReadOnly {
            let nested = &mut self.found.duties.nested;
            nested.workspace.clone_from(workspace);
            nested
                .writable
                .extend(repository.iter().map(|known| known.common.clone()).chain([workspace.clone()]));
            nested.checkout = repository.as_ref().zip(git).map(|(known, git)| Checkout {
                git,
                git_folder: known.own.clone(),
                workspace: workspace.clone(),
            });
            repository.iter().for_each(|known| self.own_repository(known, &[placeholders, &masked].concat()));
            self.found.duties.masked = masked;
            self.other_repositories();
        } else if let Some(Repository { common, .. }) = repository {
            self.open(&common, "the repository");
        }
        Ok(())
    }

    /// Those that are there already; the keeper looks after any that come.
    fn other_repositories(&mut self) {
        for checkout in self.found.duties.nested.checkouts() {
            if checkout.join(".git").is_file() {
                self.guard(&checkout.join(".git"), None, WHY);
            }
            let is_new = |folder: &PathBuf| {
                folder.join("config").exists() && !self.found.duties.nested.guarded.contains(folder)
            };
            for folder in nested::git_folders(&checkout).filter(is_new).collect::<Vec<_>>() {
                self.guard_git_folder(&folder, 0);
            }
        }
    }

    fn own_repository(&mut self, Repository { own, common }: &Repository, overlooked: &[PathBuf]) {
        let workspace = &self.wanted.place.workspace;
        self.open(common, "the repository");
        match Isolated::at(&self.wanted.paths.checkouts, workspace).filter(|checkout| checkout.is_diverted) {
            Some(checkout) => {
                self.generate(&common.join("commondir"), ".\n", "git outside has other settings and hooks");
                self.reveal(&checkout.source, "the project's repository");
                self.found.duties.nested.guarded.push(common.clone());
                self.found.duties.nested.diverted = Some(common.clone());
            }
            None => self.guard_settings(own, common),
        }
        self.hide_from_git(common, overlooked);
    }

    fn guard_settings(&mut self, own: &Path, common: &Path) {
        self.guard_git_folder(common, 0);
        if own != common {
            self.open(own, "this worktree");
            ["commondir", "gitdir"].iter().for_each(|name| self.guard(&own.join(name), Some(""), WHY));
        }
        let config = read(&common.join("config"));
        if values(&config, "worktreeConfig").next().is_some() {
            [own, common]
                .iter()
                .for_each(|folder| self.guard(&folder.join("config.worktree"), Some(""), WHY));
        }
        self.guard_hooks(&config);
        for included in values(&config, "path") {
            let included = real(&self.path(included).unwrap_or_else(|| common.join(included)));
            self.guard_hooks(&read(&included));
            self.guard(&included, Some(""), WHY);
        }
    }

    fn hide_from_git(&mut self, common: &Path, overlooked: &[PathBuf]) {
        let (workspace, exclude) = (&self.wanted.place.workspace, real(&common.join("info/exclude")));
        if self.found.plan.sight(&exclude) != Sight::Writable || exclude.is_symlink() {
            return;
        }
        if !exclude.is_file() {
            let missing = [(common.join("info"), None), (exclude.clone(), Some(String::new()))];
            self.found.duties.guards.extend(missing.map(|(path, content)| Guard {
                path,
                content,
                mask: None,
            }));
        }
        self.found.duties.exclude = Some(exclude.clone());
        let inside = overlooked.iter().filter_map(|path| path.strip_prefix(workspace).ok());
        let lines: String = inside.map(|path| format!("\n/{}", literally(path))).collect();
        self.generate(&exclude, read(&exclude) + &lines + "\n", "leaves the placeholders out");
    }

    pub(super) fn guard_hooks(&mut self, config: &str) {
        for hooks in values(config, "hooksPath") {
            // husky's hooks in `_` only pass on to the folder above.
            let hooks = hooks.trim_end_matches('/').trim_end_matches("/_");
            self.guard(
                &self.path(hooks).unwrap_or_else(|| self.wanted.place.workspace.join(hooks)),
                None,
                WHY,
            );
        }
    }

    fn guard_git_folder(&mut self, folder: &Path, depth: usize) {
        if folder.join("HEAD").exists() || depth == 0 {
            self.found.duties.nested.guarded.push(real(folder));
            self.guard(&folder.join("config"), Some(""), WHY);
            // With this file, git takes its settings from the folder that it names.
            self.guard(&folder.join("commondir"), Some(".\n"), WHY);
            ["hooks", "worktrees"].iter().for_each(|name| self.guard(&folder.join(name), None, WHY));
        }
        let inner = if depth == 0 || folder.join("HEAD").exists() {
            folder.join("modules")
        } else {
            folder.to_owned()
        };
        for entry in inner.read_dir().into_iter().flatten().flatten().filter(|_| depth < MOST_DEPTH) {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.guard_git_folder(&entry.path(), depth + 1);
            }
        }
        // A submodule's checkout names its git folder in a file.
        for checkout in
            values(&read(&folder.join("config")), "worktree").map(|path| folder.join(path).join(".git"))
        {
            if checkout.is_file() {
                self.guard(&checkout, None, WHY);
            }
        }
    }

    /// Shows what the user's own git settings, at `file`, refer to.
    pub(super) fn git_includes(&mut self, file: &Path, config: &str) {
        let place = |survey: &Self, written: &str| {
            survey.path(written).unwrap_or_else(|| file.with_file_name(written))
        };
        for included in values(config, "path").map(|path| place(self, path)).collect::<Vec<_>>() {
            if included.is_file() && !self.is_closed(&included) {
                self.scrub(&included, &read(&included));
            }
        }
        for key in ["excludesFile", "attributesFile", "hooksPath", "template"] {
            for path in values(config, key) {
                self.show(&place(self, path), "git's settings refer to it");
            }
        }
    }
}
