//! The agent's own folder inside. It is the session's, and shows all of the real one but what is private: the
//! settings read-only, a copy of the login, the history, and the rest as copies and overlays.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::{Copy, Planner, SandboxRequest, Use, conversations, home, real, references};
use crate::{
    config::{Config, agent_home::AgentHome},
    model::{MountKind, limits},
    profile::{check_unlinked, parse_settings},
    sandbox::{LockPaths, Login},
};

const SETTINGS: &str = "the agent's settings";
const REST: &str = "the agent's folder";
/// What is hidden in the folder of every agent. A database holds the conversations of all projects.
const PRIVATE: [&str; 5] = [
    ".git",
    "*.{sqlite,sqlite3,db}{,-*}",
    "*.{bak,backup,old,orig}{,.*}",
    "*.{lock,pid,log}{,.*}",
    "*.tmp{,.*}",
];
/// A larger file is mounted read-only.
const LARGEST_COPY: u64 = limits::MIB as u64;

/// The three paths of the agent's folder: outside the sandbox, inside it, and of the session's own copy.
pub struct Folders {
    pub real: PathBuf,
    pub inside: PathBuf,
    /// Relative to `SandboxPlan::mounted`.
    pub own: PathBuf,
}

pub fn show(planner: &mut Planner) -> Result<()> {
    let SandboxRequest { entry, profile, purpose, session, .. } = planner.request;
    let Some(layout) = &profile.spec.home else { return Ok(()) };
    let usual = planner.follow_move(planner.home.join(&layout.folder));
    let moved = profile.moved_folder().map(|folder| real(&folder));
    let outside = moved.clone().unwrap_or_else(|| usual.clone());
    // The user's own folder keeps its path, by which their settings refer to it.
    let inside = if entry.is_implicit() { outside.clone() } else { usual };
    // The top of the home is read-only, and with the variable, the state lies in the folder.
    if moved.is_some() || layout.state.is_some() {
        let named = inside.parent().filter(|_| layout.variable_names_parent).unwrap_or(&inside);
        planner.set(&layout.variable, Some(named.display()));
    }
    planner.found.scratch.push(inside.clone());
    let folders = Folders { real: outside, inside, own: layout.folder.clone().into() };
    let earlier = entry.folder.join(planner.request.home_name());
    // Format 1 kept these conversations in a home that all sessions shared.
    let inherits = layout.transcripts.is_none() && session.is_none_or(|session| session.thread.is_some());
    if purpose == Use::Interactive && !entry.is_implicit() {
        planner.mount(
            &folders.inside,
            MountKind::Writable(folders.real.clone()),
            "the profile's settings and login",
        );
        planner.found.folders.push(folders.real.clone());
    } else {
        planner.mount(&folders.inside, MountKind::Writable(planner.found.mounted.join(&folders.own)), REST);
        planner.found.inherited.extend(inherits.then(|| (earlier.join(&folders.own), folders.own.clone())));
        state(planner, layout, &folders)?;
        settings(planner, layout, &folders)?;
        rest(planner, layout, &folders);
        conversations::show(planner, layout, &folders)?;
        logins(planner, &layout.logins, &folders.real, &folders.own)?;
        planner.found.spec.refresh_lock = layout.refresh_lock.as_ref().map(|name| LockPaths {
            real: folders.real.join(name),
            own: planner.found.mounted.join(&folders.own).join(name),
            second: folders.inside.with_added_extension("lock"),
        });
    }
    if let Some(data) = &layout.data {
        let inside = planner.follow_move(planner.home.join(&data.folder));
        let outside = profile.expand(&format!("${}/", data.variable)).unwrap_or_else(|| inside.clone());
        planner.set(&data.variable, Some(inside.display()));
        let own = home::own_name(planner, &inside);
        for name in data.logins.iter().filter_map(|login| Path::new(login).parent()) {
            planner.mount(
                &inside.join(name),
                MountKind::Writable(planner.found.mounted.join(&own).join(name)),
                REST,
            );
            let inherited = (earlier.join(&data.folder).join(name), own.join(name));
            planner
                .found
                .inherited
                .extend(Some(inherited).filter(|one| inherits && !planner.found.inherited.contains(one)));
        }
        logins(planner, &data.logins, &outside, &own)?;
    }
    references::show(planner, layout);
    Ok(())
}

/// What stands for a settings file that does not exist.
pub fn blank(config: &Config, name: &str) -> String {
    let mut layouts = config.registry.iter().flat_map(|agent| &agent.home);
    let usual = if name.ends_with(".json") { "{}\n" } else { "" };
    layouts.find_map(|layout| layout.blanks.get(name)).map_or(usual, String::as_str).to_owned()
}

/// Where something in the agent's real folder lies.
pub fn source(planner: &Planner, folder: &Path, name: &str) -> Result<PathBuf> {
    let path = folder.join(name.trim_end_matches('/'));
    check_unlinked(planner.request.entry, &path)?;
    Ok(real(&path))
}

/// Copies the agent's state file without the entries of other projects, whose servers have keys of their own.
fn state(planner: &mut Planner, layout: &AgentHome, folders: &Folders) -> Result<()> {
    let SandboxRequest { entry, profile, place, session, .. } = planner.request;
    let Some((name, file)) = layout.state.as_ref().and_then(|name| Some((name, profile.own_file(name)?)))
    else {
        return Ok(());
    };
    check_unlinked(entry, &file)?;
    let mut state = parse_settings(&file).unwrap_or_else(|| Value::Object(Default::default()));
    let repository = super::shared_folder(&place.workspace);
    let own = [
        &*place.workspace,
        repository.parent().unwrap_or(&repository),
        session.map_or(&*place.cwd, |one| one.origin()),
    ];
    let is_related =
        |project: &Path| own.iter().any(|own| own.starts_with(project) || project.starts_with(own));
    if let Some(projects) = state.get_mut("projects").and_then(Value::as_object_mut) {
        projects.retain(|project, _| is_related(project.as_ref()));
    }
    planner.found.copies.push((folders.own.join(name), Copy::Of(serde_json::to_vec(&state)?)));
    Ok(())
}

fn settings(planner: &mut Planner, layout: &AgentHome, folders: &Folders) -> Result<()> {
    let SandboxRequest { config, purpose, .. } = planner.request;
    for name in layout.settings.iter().chain(&layout.emptied) {
        let (path, source) =
            (folders.inside.join(name.trim_end_matches('/')), source(planner, &folders.real, name)?);
        let is_shown = source.exists() && !(purpose == Use::Supervised && layout.emptied.contains(name));
        planner.guard_existing(&source, SETTINGS);
        if purpose == Use::Interactive && !name.ends_with('/') {
            // An agent's interface does not go on until it has saved an answer, such as trust.
            let content = std::fs::read(source).unwrap_or_else(|_| blank(config, name).into());
            planner.found.copies.push((folders.own.join(name), Copy::Of(content)));
        } else if layout.layered.contains(name) {
            if is_shown {
                planner.mount(&path, MountKind::Layered(source), SETTINGS);
            }
        } else if is_shown {
            planner.mount(&path, MountKind::ReadOnly(source), SETTINGS);
        } else if name.ends_with('/') {
            planner.mount(&path, MountKind::Sealed, SETTINGS);
        } else {
            planner.generate(&path, blank(config, name), SETTINGS);
        }
    }
    Ok(())
}

/// Shows all that the registry does not name, so that a new feature of the agent works.
fn rest(planner: &mut Planner, layout: &AgentHome, folders: &Folders) {
    let named = [&layout.settings, &layout.emptied, &layout.logins, &layout.history]
        .into_iter()
        .flatten()
        .chain(&layout.state);
    let named: Vec<_> = named.filter_map(|name| name.split('/').next()).collect();
    let is_private = |name: &str| {
        layout.private.iter().map(String::as_str).chain(PRIVATE).any(|glob| fast_glob::glob_match(glob, name))
    };
    for entry in folders.real.read_dir().into_iter().flatten().flatten() {
        let Ok(name) = entry.file_name().into_string() else { continue };
        let Some(path) = source(planner, &folders.real, &name)
            .ok()
            .filter(|_| !named.contains(&&*name) && !is_private(&name))
        else {
            continue;
        };
        let is_linked = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        let Some(facts) = path.metadata().ok().filter(|_| !(is_linked && planner.is_mixed(&path))) else {
            continue;
        };
        let inside = folders.inside.join(&name);
        if planner.request.place.workspace.starts_with(&path) {
            continue;
        } else if facts.is_dir() {
            planner.mount(&inside, MountKind::Layered(path), REST);
        } else if facts.is_file() && facts.len() > LARGEST_COPY {
            planner.mount(&inside, MountKind::ReadOnly(path), REST);
        } else if facts.is_file() {
            planner.found.copies.push((folders.own.join(name), Copy::IfNewer(path)));
        }
    }
}

/// Keeps these files of `outside` in step with their copies in the session's folder `own`.
fn logins(planner: &mut Planner, names: &[String], outside: &Path, own: &Path) -> Result<()> {
    for name in names {
        let flat = name.replace('/', "-");
        let login = Login {
            real: source(planner, outside, name)?,
            home: planner.found.mounted.clone(),
            copy: own.join(name),
            agreed: planner.found.spec.state.join(format!("agreed-{flat}")),
            previous: planner
                .request
                .entry
                .folder
                .join(format!("{}-{flat}.previous", planner.request.home_name())),
            may_begin: planner.request.purpose == Use::Interactive,
        };
        planner.found.spec.logins.push(login);
    }
    Ok(())
}
