//! Lets git work inside, and keeps what git would run outside from being changed. Its settings
//! are read as text, since git itself would act on them.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Planner, planner::read, real, tools};
use crate::{
    config::list_folder,
    model::{MountKind, Visibility},
    sandbox::{
        Guard,
        git::{Checkout, nested, values, with_submodules},
        ignore_pattern,
    },
    workspace::checkout::Isolated,
};

const WHY: &str = "git runs it outside";
/// How deep includes may nest, as in git.
const MOST_DEPTH: usize = 10;
/// The keys that name a file or a folder which git reads.
const PATH_KEYS: [&str; 7] = [
    "excludesFile",
    "attributesFile",
    "hooksPath",
    "template",
    "templateDir",
    "ignoreRevsFile",
    "allowedSignersFile",
];

struct Repository {
    /// The checkout's own folder.
    own: PathBuf,
    /// The one that it shares with other worktrees.
    common: PathBuf,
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
            .any(|path| leads_to(&path, workspace))
            .then(|| Self { common: own.clone(), own })
    }
}

/// What the sandboxes of all worktrees of a repository have in common, and so keep one journal for.
pub fn shared_folder(workspace: &Path) -> PathBuf {
    Repository::of(workspace).map_or_else(|| workspace.join(".git"), |repository| repository.common)
}

pub fn has_ssh_remote(workspace: &Path) -> bool {
    let is_ssh = |url: String| {
        url.starts_with("ssh://")
            || !url.contains("://") && url.split('/').next().is_some_and(|host| host.contains(':'))
    };
    remotes(workspace).into_iter().any(|(_, url)| is_ssh(url))
}

/// The name of each remote, with each of its addresses.
pub fn remotes(workspace: &Path) -> Vec<(String, String)> {
    let config = read(&shared_folder(workspace).join("config"));
    let sections = config.split("[remote \"").skip(1).filter_map(|section| section.split_once('"'));
    let addresses = |(name, rest): (&str, &str)| {
        let own = rest.split("\n[").next().unwrap_or_default();
        Vec::from_iter(values(own, "url").chain(values(own, "pushurl")).map(|url| (name.to_owned(), url)))
    };
    sections.flat_map(addresses).collect()
}

pub fn has_husky(workspace: &Path) -> bool {
    values(&read(&shared_folder(workspace).join("config")), "hooksPath")
        .any(|path| path.ends_with(".husky/_"))
}

pub fn show_repository(planner: &mut Planner, checkout: &Path) {
    if let Some(Repository { common, .. }) = Repository::of(checkout) {
        planner.mount(&common, MountKind::ReadOnly(common.clone()), "the repository");
        follow_settings(planner, &common.join("config"), Some(checkout), 0);
    }
}

/// `placeholders` are left out of git's sight, or `git clean` and `git stash -u` would fail on
/// them. So is what is `masked`, or it would be committed.
pub fn workspace(planner: &mut Planner, placeholders: &[PathBuf], masked: Vec<PathBuf>) -> Result<()> {
    let workspace = &planner.request.place.workspace;
    planner.found.spec.nested.workspace.clone_from(workspace);
    if let Some(Repository { own, common }) = Repository::of(workspace) {
        let git = planner.found.spec.git.clone();
        ensure!(
            git.is_some() || masked.is_empty(),
            "isolating a repository needs git, which is not installed"
        );
        planner.found.spec.nested.checkout =
            git.map(|git| Checkout { git, git_folder: own, workspace: workspace.clone() });
        match Isolated::at(&planner.request.paths.checkouts, workspace)
            .filter(|checkout| checkout.is_diverted)
        {
            Some(checkout) => {
                planner.mount(&common, MountKind::Writable(common.clone()), "the repository");
                planner.generate(
                    &common.join("commondir"),
                    ".\n",
                    "git outside has other settings and hooks",
                );
                planner.reveal(&checkout.source, "the project's repository");
                let spec = &mut planner.found.spec;
                spec.nested.guarded.push(common.clone());
                spec.nested.diverted = Some(common.clone());
                spec.reviewed[0].repository = Some((common.clone(), checkout.outer_folder()));
            }
            None => open_repository(planner, workspace),
        }
        hide_from_git(planner, &common, &[placeholders, &masked].concat());
    }
    planner.found.spec.masked = masked;
    Ok(())
}

/// Opens the repository of a writable folder, wherever its git folder lies.
pub fn open_repository(planner: &mut Planner, checkout: &Path) {
    let Some(Repository { own, common }) = Repository::of(checkout) else { return };
    let spec = &mut planner.found.spec;
    spec.nested.writable.push(common.clone());
    spec.nested.guarded.push(own.clone());
    for reviewed in spec.reviewed.iter_mut().filter(|reviewed| reviewed.folder == checkout) {
        reviewed.repository = Some((own.clone(), common.clone()));
    }
    guard_folder(planner, &common, checkout);
    follow_settings(planner, &own.join("config.worktree"), Some(checkout), 0);
    if checkout.join(".git").is_file() {
        planner.guard(&checkout.join(".git"), None, WHY);
    }
}

/// Guards the nested repositories that exist now. The monitor guards any that are made later.
pub fn other_repositories(planner: &mut Planner) {
    for checkout in planner.found.spec.nested.checkouts() {
        for folder in nested::git_folders(&checkout).filter(|folder| folder.join("config").exists()) {
            // A submodule's checkout names its git folder in a file.
            let file = real(&checkout.join(".git"));
            if file.is_file() && planner.visibility(&file) == Visibility::Writable {
                planner.guard(&file, None, WHY);
                planner.generate(&file, read(&file), "a copy, since git outside follows it");
            }
            if !planner.found.spec.nested.guarded.contains(&folder)
                && planner.visibility(&folder) == Visibility::Writable
            {
                guard_folder(planner, &folder, &checkout);
            }
        }
    }
}

fn guard_folder(planner: &mut Planner, folder: &Path, checkout: &Path) {
    // A git folder within another is guarded with that one.
    if planner.found.spec.plan.around(folder).all(|outer| outer.kind != MountKind::Git) {
        planner.mount(folder, MountKind::Git, "a repository; what git would run cannot be changed");
    }
    let hooks = folder.join("hooks");
    if !hooks.is_symlink() {
        planner.guard_existing(&hooks, WHY);
    }
    // People link their hooks, or the folder of them, to scripts in the working tree.
    let entries = list_folder(&hooks);
    for link in entries.chain([hooks.clone()]).filter(|path| path.is_symlink()) {
        let target = link.read_link().map(|target| real(&link.with_file_name(target))).unwrap_or_default();
        planner.review(&target);
        tools::show_program(planner, &target, "a hook of the repository");
    }
    follow_settings(planner, &folder.join("config"), Some(checkout), 0);
    planner.found.spec.nested.guarded.extend(with_submodules(folder));
}

fn hide_from_git(planner: &mut Planner, common: &Path, overlooked: &[PathBuf]) {
    let (workspace, exclude) = (&planner.request.place.workspace, real(&common.join("info/exclude")));
    if overlooked.is_empty() || planner.visibility(&exclude) != Visibility::Writable || exclude.is_symlink() {
        return;
    }
    if !exclude.is_file() {
        let missing = [(common.join("info"), None), (exclude.clone(), Some(String::new()))];
        planner.found.spec.guards.extend(missing.map(|(path, content)| Guard { path, content }));
    }
    planner.found.spec.exclude = Some(exclude.clone());
    let inside = overlooked.iter().filter_map(|path| path.strip_prefix(workspace).ok());
    let lines: String = inside.map(|path| format!("\n/{}", ignore_pattern(path))).collect();
    planner.generate(&exclude, read(&exclude) + &lines + "\n", "leaves the placeholders out");
}

/// Shows a file of the user's own git settings, and all that it refers to.
pub fn show_settings(planner: &mut Planner, file: &Path) {
    if file.is_file() {
        let text = read(file);
        super::network::note_tool_settings(planner, &text, false);
        tools::scrub(planner, file, &text);
        follow_settings(planner, file, None, 0);
    }
}

/// Every include is followed, whatever its condition, since a switch of branches can meet that. `checkout` is
/// that of a repository's own settings.
fn follow_settings(planner: &mut Planner, file: &Path, checkout: Option<&Path>, depth: usize) {
    let config = read(file);
    // A repository that an agent has made, or a file that a clone has brought, must not get a path by naming it.
    let is_users = !real(file).starts_with(&planner.request.place.workspace)
        || real(file) == shared_folder(&planner.request.place.workspace).join("config");
    for written in values(&config, "hooksPath") {
        // husky's hooks in `_` only pass on to the folder above.
        let hooks = written.trim_end_matches('/').trim_end_matches("/_");
        let open = planner.found.spec.reviewed.iter().map(|reviewed| reviewed.folder.clone());
        for base in checkout.map_or_else(|| open.collect(), |checkout| vec![checkout.to_owned()]) {
            planner.review(&planner.path(hooks).unwrap_or_else(|| base.join(hooks)));
        }
    }
    for key in PATH_KEYS.iter().filter(|_| is_users) {
        for path in values(&config, key).filter_map(|path| planner.path(&path)).collect::<Vec<_>>() {
            planner.show(&path, "git's settings refer to it");
        }
    }
    for written in values(&config, "path").filter(|_| depth < MOST_DEPTH) {
        let included = planner.path_from(file, &written);
        let is_in_git = planner.found.spec.plan.around(&included).any(|outer| outer.kind == MountKind::Git);
        let text = read(&included);
        match planner.visibility(&included) {
            Visibility::Writable if included.exists() || is_in_git => planner.guard(&included, Some(""), WHY),
            Visibility::Writable => planner.review(&included),
            _ if is_users && text.contains('[') && !planner.is_mixed(&included) => {
                tools::scrub(planner, &included, &text)
            }
            _ => {}
        }
        follow_settings(planner, &included, checkout, depth + 1);
    }
}
