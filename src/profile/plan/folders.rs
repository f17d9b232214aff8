//! Opens the workspace and the other folders that the user shares, and keeps what runs outside later from
//! being changed through them.

use std::{
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use super::{Planner, SandboxRequest, git, isolation, real};
use crate::{
    config::{Paths, agent_home::AgentHome, list_folder},
    model::{MountKind, SharedPath, Visibility},
    sandbox::{self, Reviewed},
};

const RUNS_OUTSIDE: &str = "runs outside later";
/// System folders that a mount would break.
const SYSTEM: [&str; 4] = ["/proc", "/sys", "/dev", "/run/pilothouse"];

pub fn workspace(planner: &mut Planner) -> Result<()> {
    let place = planner.request.place;
    if !planner.can_write() {
        planner.mount(&place.workspace, MountKind::ReadOnly(place.workspace.clone()), "the workspace");
        git::show_repository(planner, &place.workspace);
        isolation::isolate(planner);
        return Ok(());
    }
    open(planner, &place.workspace, &Vec::from_iter(place.folders()), "the workspace");
    let masked = isolation::isolate(planner);
    let placeholders = isolation::placeholders_of_others(planner);
    git::workspace(planner, &placeholders, masked)
}

/// Makes `folder` writable, with the agents' settings in each of `levels` under review.
fn open(planner: &mut Planner, folder: &Path, levels: &[&Path], why: &str) {
    let SandboxRequest { config, paths, .. } = planner.request;
    planner.mount(folder, MountKind::Writable(folder.to_owned()), why);
    let at_each_level = |names: Vec<&String>| -> Vec<PathBuf> {
        let levels = levels.iter().filter_map(|level| level.strip_prefix(folder).ok());
        levels.flat_map(|level| names.iter().map(|name| level.join(name.trim_end_matches('/')))).collect()
    };
    let of_agents = |list: fn(&AgentHome) -> &Vec<String>| {
        config.registry.iter().flat_map(|agent| &agent.home).flat_map(list).collect::<Vec<_>>()
    };
    let mut reviewed = Reviewed {
        folder: folder.to_owned(),
        roots: at_each_level(
            [of_agents(|home| &home.guarded), Vec::from_iter(&config.containment.guarded)].concat(),
        ),
        skipped: at_each_level(of_agents(|home| &home.checkouts)),
        regenerated: at_each_level(of_agents(|home| &home.regenerated)),
        repository: None,
        record: paths.reviews().join(sandbox::key(folder)),
    };
    // Installed packages are too many to look through, and git leaves them alone.
    for packages in reviewed.regenerated.iter().filter(|path| folder.join(path).is_dir()) {
        planner.guard(&folder.join(packages), None, RUNS_OUTSIDE);
        reviewed.skipped.push(packages.clone());
    }
    planner.found.spec.reviewed.push(reviewed);
    planner.found.spec.nested.writable.push(folder.to_owned());
}

/// The same path with its links resolved, or why no sandbox can show it.
pub fn check_shared(shared: &SharedPath, home: Option<&Path>, paths: &Paths) -> Result<SharedPath> {
    let named = shared.path.display();
    let path =
        shared.path.canonicalize().map_err(|error| anyhow::anyhow!("{named} cannot be shown: {error}"))?;
    ensure!(path.to_str().is_some(), "the path {named} is not UTF-8");
    ensure!(
        !home.is_some_and(|home| real(home).starts_with(&path)),
        "{named} holds your whole home; name a folder in it, or use the level config or off"
    );
    ensure!(
        !path.starts_with(real(&paths.data)) && path != real(&paths.config),
        "{named} is Pilothouse's own, which a sandbox hides"
    );
    let is_system = |system: &&str| path.starts_with(system) || Path::new(system).starts_with(&path);
    ensure!(!SYSTEM.iter().any(is_system), "{named} is a part of the system that a sandbox has its own of");
    Ok(SharedPath { path, ..*shared })
}

/// Mounts the paths that the profile and the session share with the sandbox.
pub fn shared(planner: &mut Planner) -> Result<()> {
    let SandboxRequest { entry, paths, place, session, .. } = planner.request;
    let mut all = Vec::new();
    for (list, write) in [(&entry.settings.read, false), (&entry.settings.write, true)] {
        for written in list {
            match planner.path(written).filter(|path| path.exists()) {
                Some(path) => all.push((SharedPath { path, write }, "the profile's own mount")),
                None => planner.warn(format!(
                    "The profile {} mounts {written}, which is no existing whole path.",
                    entry.name
                )),
            }
        }
    }
    for shared in session.iter().flat_map(|session| &session.mounts) {
        match shared.path.exists() {
            true => all.push((
                SharedPath { write: shared.write && planner.can_write(), ..shared.clone() },
                "shown to the session",
            )),
            false => planner.warn(format!("The session was shown {}, which is gone.", shared.path.display())),
        }
    }
    all.sort_by_key(|(shared, _)| shared.write);
    for (named, why) in all {
        // An agent may have put a link in the place of a path within a folder that it can write.
        let is_in_open = planner.found.spec.reviewed.iter().any(|open| named.path.starts_with(&open.folder));
        let SharedPath { path, write } = match check_shared(&named, Some(&planner.home), paths) {
            Ok(shared) if is_in_open && (shared.write || shared.path != named.path) => continue,
            shared => shared?,
        };
        match write {
            true if path.is_dir() && !place.workspace.starts_with(&path) => {
                open(planner, &path, &[&path], why);
                git::open_repository(planner, &path);
            }
            true if path.is_dir() => open(planner, &path, &[&path], why),
            true => planner.mount(&path, MountKind::Writable(path.clone()), why),
            false if path == place.workspace => {}
            false => planner.mount(&path, MountKind::ReadOnly(path.clone()), why),
        }
        planner.reveal(&named.path, why);
        planner.found.spec.shared_files.extend(path.is_file().then(|| path.clone()));
        planner.found.shared.push(path);
    }
    git::other_repositories(planner);
    Ok(())
}

pub fn grants(planner: &mut Planner) -> Result<()> {
    let SandboxRequest { config, entry, profile, .. } = planner.request;
    for name in &entry.grants {
        let (grant, why) = (config.grant(name)?, format!("the grant {name}"));
        for path in planner.paths(&grant.paths) {
            planner.reveal(&path, &why);
            // Each daemon makes the socket for the ssh-agent anew.
            let is_socket = |real: &PathBuf| real.metadata().is_ok_and(|facts| facts.file_type().is_socket());
            planner.found.spec.shared_files.extend(path.canonicalize().ok().filter(is_socket));
        }
        for pattern in &grant.devices {
            let entries = Path::new(pattern).parent().into_iter().flat_map(list_folder);
            let is_meant =
                |path: &PathBuf| fast_glob::glob_match(pattern, path.as_os_str().as_encoded_bytes());
            for path in entries.filter(is_meant) {
                planner.mount(&path, MountKind::Device, &why);
            }
        }
        for name in grant.variables.iter().filter(|name| profile.shell.get(name).is_some()) {
            planner.set(name, profile.shell.get(name));
        }
    }
    Ok(())
}

pub fn hide_pilothouse(planner: &mut Planner) {
    let SandboxRequest { config, paths, place, .. } = planner.request;
    for folder in [real(&paths.config), real(&paths.data)] {
        if planner.visibility(&folder) != Visibility::Hidden && folder.is_dir() {
            planner.mount(&folder, MountKind::Sealed, "Pilothouse's own");
        }
    }
    // These may be links into a repository of dot files, and so may those of every agent. Programs that
    // run read them again at once, so a review would come too late.
    let own = list_folder(&paths.config)
        .filter(|path| path.is_symlink() || path.ends_with("profiles") || path.ends_with("registry"))
        .chain([paths.config_file(), paths.rules_file(), paths.library_file(), paths.hosts_file()])
        .chain(list_folder(&paths.config.join("profiles")));
    for path in own.filter(|path| !place.workspace.starts_with(real(path))) {
        planner.guard_existing(&path, "Pilothouse's own");
    }
    for layout in config.registry.iter().flat_map(|agent| &agent.home) {
        let (home, folder) = (planner.home.clone(), planner.home.join(&layout.folder));
        let settings = layout.settings.iter().chain(&layout.emptied).map(|name| folder.join(name));
        for path in settings.chain(layout.state.as_ref().map(|name| home.join(name))) {
            planner.guard_existing(&path, RUNS_OUTSIDE);
        }
    }
}
