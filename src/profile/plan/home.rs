//! Hides the user's home and the temporary folders, and gives the session folders of its own in their place.
//!
//! The top of the home is read-only, so that a write which was meant for the real one fails. Tools keep
//! their state in folders whose names start with a dot, and those are the session's.

use std::path::{Path, PathBuf};

use super::{Planner, SandboxRequest, real};
use crate::{
    config::list_folder,
    model::{Mount, MountKind, Visibility},
    sandbox::{self, LINKED_INSIDE},
};

const TEMPORARY: [(&str, &str); 2] = [("/tmp", "tmp"), ("/var/tmp", "var-tmp")];
const OWN: &str = "the session's own";

pub fn hide(planner: &mut Planner) {
    let SandboxRequest { config, paths, entry, profile, place, session, .. } = planner.request;
    let (defaults, home) = (&config.containment, planner.home.clone());
    for path in planner.paths(&defaults.hidden).iter().filter_map(|path| path.canonicalize().ok()) {
        planner.mount(&path, MountKind::Sealed, "hidden");
        planner.found.closed.push(path);
    }
    for (path, name) in
        TEMPORARY.iter().filter_map(|(path, name)| Some((Path::new(path).canonicalize().ok()?, name)))
    {
        let own = session.map(|session| paths.session_folder(session).join(name));
        planner.mount(&path, own.clone().map_or(MountKind::Private, MountKind::Writable), OWN);
        planner.found.spec.private.extend(own);
        planner.found.closed.push(path);
    }
    // Nothing says where such an agent keeps its login, so all its sessions have the same folders.
    let is_unknown = profile.spec.home.is_none() && !profile.spec.scripted;
    let [mounted, linked] = match is_unknown {
        true => [(); 2].map(|()| entry.folder.join(planner.request.home_name())),
        false => ["mounted", "linked"].map(|name| planner.found.spec.state.join(name)),
    };
    planner.mount(&home, MountKind::Home(linked.clone()), "your home is hidden");
    planner.mount(
        LINKED_INSIDE.as_ref(),
        MountKind::Writable(linked.clone()),
        "where the links in the home lead",
    );
    planner.found.spec.private.extend([mounted.clone(), linked]);
    planner.found.mounted = mounted;
    if is_unknown {
        let program = Path::new(&profile.spec.command[0]).file_stem().unwrap_or_default().to_string_lossy();
        planner
            .found
            .links
            .extend([&*program, &profile.spec.name].map(|name| PathBuf::from(format!(".{name}"))));
    }

    let writable = planner.paths(&defaults.writable);
    if let Some(cache) = writable.first().filter(|cache| !is_unknown && !cache.starts_with(&place.workspace))
    {
        let project = session.map_or(&*place.workspace, |session| session.project());
        let shared =
            entry.folder.join("caches").join(sandbox::key(&project.join(planner.request.home_name())));
        planner.mount(cache, MountKind::Writable(shared.clone()), "shared within the project");
        planner.found.spec.private.push(shared);
    }
    planner.found.scratch.extend(writable.first().cloned().into_iter().chain([real("/tmp".as_ref())]));
    writable.iter().for_each(|folder| make_writable(planner, folder));

    let layouts = config.registry.iter().flat_map(|agent| &agent.home);
    let folders = layouts.flat_map(|layout| {
        let data = layout
            .data
            .iter()
            .flat_map(|data| data.logins.iter().map(|login| home.join(&data.folder).join(login)));
        data.filter_map(|login| Some(login.parent()?.to_owned())).chain([home.join(&layout.folder)])
    });
    planner.found.agents =
        folders.map(|folder| planner.follow_move(folder)).chain(profile.agent_folder()).collect();
    let agents = planner.found.agents.clone().into_iter();
    let mixed = defaults.mixed.iter().filter_map(|path| planner.path(path));
    let closed: Vec<_> =
        agents.chain(mixed).flat_map(|path| [planner.follow_move(path.clone()), path]).collect();
    planner.found.closed.extend(closed.into_iter().chain([home]));
}

/// The path within `SandboxPlan::mounted` of the session's own folder for `path`.
pub fn own_name(planner: &Planner, path: &Path) -> PathBuf {
    path.strip_prefix(&planner.home).map_or_else(|_| sandbox::key(path).into(), Path::to_owned)
}

/// The name at the top of the home that `path` lies in, if that starts with a dot.
fn dot_folder(planner: &Planner, path: &Path) -> Option<PathBuf> {
    let top = path.strip_prefix(&planner.home).ok()?.iter().next()?;
    top.as_encoded_bytes().starts_with(b".").then(|| top.into())
}

/// Lets the session make and write a folder of its own at `path`.
pub fn make_writable(planner: &mut Planner, path: &Path) {
    let Some(outer) = planner.found.spec.plan.covering(path) else {
        // No mount point can be made in the system.
        if path.is_dir() {
            mount_own(planner, &real(path));
        }
        return;
    };
    match (&outer.kind, dot_folder(planner, path)) {
        _ if path.starts_with(&planner.request.place.workspace) => {}
        (MountKind::Home(_), Some(top)) => planner.found.links.push(top),
        (MountKind::Home(_) | MountKind::Sealed, _) if outer.path != path => mount_own(planner, path),
        _ => {}
    }
}

fn mount_own(planner: &mut Planner, path: &Path) {
    let source = planner.found.mounted.join(own_name(planner, path));
    planner.mount(path, MountKind::Writable(source), OWN);
}

/// Comes last, since it depends on where the other mounts lie.
pub fn finish(planner: &mut Planner) {
    let home = planner.home.clone();
    let users = list_folder(&home);
    let users: Vec<_> = users.filter(|path| path.is_dir() && !planner.is_secret(path)).collect();
    let mut tops: Vec<_> = users.iter().filter_map(|path| dot_folder(planner, path)).collect();
    tops.append(&mut planner.found.links);
    tops.sort();
    tops.dedup();
    // Pilothouse's folders may lie in one, and with PILOTHOUSE_HOME be one.
    tops.retain(|top| home.join(top) != real(&planner.request.paths.config));
    for top in tops {
        let (path, mounts) = (home.join(&top), planner.found.spec.plan.mounts());
        match mounts.iter().find(|mount| mount.path.starts_with(&path)) {
            Some(mount) if mount.path == path => {}
            // A mount point cannot lie behind a link.
            Some(_) => mount_own(planner, &path),
            None => planner.found.links.push(top),
        }
    }
    seal_around_users_folders(planner);
    planner.found.spec.plan.pin_folders(|outer| outer.kind == MountKind::Writable(outer.path.clone()));
}

/// A write beside the workspace is meant for the real folder, even where that lies in one of the session's.
fn seal_around_users_folders(planner: &mut Planner) {
    for Mount { path, .. } in planner.found.spec.plan.mounts().to_vec() {
        let plan = &planner.found.spec.plan;
        let Some(outer) = path.parent().and_then(|parent| plan.covering(parent)) else { continue };
        let is_own = matches!(outer.kind, MountKind::Private | MountKind::Writable(_))
            && plan.visibility(&outer.path) == Visibility::Hidden;
        let between: Vec<_> = path.ancestors().skip(1).take_while(|folder| *folder != outer.path).collect();
        let sealed = match TEMPORARY.iter().any(|(temporary, _)| outer.path == real(temporary.as_ref())) {
            true => between.last(),
            false => between.first().filter(|parent| {
                planner.found.spec.reviewed.iter().any(|reviewed| reviewed.folder == path)
                    && !planner.is_mixed(parent)
            }),
        };
        if let Some(sealed) = sealed.filter(|_| is_own) {
            planner.mount(sealed, MountKind::Sealed, "hidden");
        }
    }
}
