//! Shows an isolated profile its own project files, read-only, in the place of the project's.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use ignore::gitignore::Gitignore;

use super::{Planner, SandboxRequest, agent::blank, planner::read, real};
use crate::{
    model::{MountKind, Visibility},
    profile::{bundle::files_in, surfaces},
    sandbox::{Guard, ignore_pattern},
};

const WHY: &str = "in the place of the project's";

/// Gives the paths that are masked.
pub fn isolate(planner: &mut Planner) -> Vec<PathBuf> {
    let SandboxRequest { config, entry, profile, place, .. } = planner.request;
    if !entry.settings.isolate_project {
        return Vec::new();
    }
    // Agents read one another's files. The profile's own agent comes last, and has the say where two are linked.
    let layouts = config.registry.iter().chain([&profile.spec]).filter_map(|agent| agent.home.as_ref());
    let mut masks = BTreeMap::new();
    for (layout, folder) in layouts.flat_map(|layout| place.folders().map(move |folder| (layout, folder))) {
        let own = |name: &String| {
            Some(entry.project_folder(folder).join(name.trim_end_matches('/'))).filter(|own| own.exists())
        };
        for name in &layout.surfaces {
            let named = folder.join(name.trim_end_matches('/'));
            let path = real(&named);
            if path.is_symlink()
                || !path.starts_with(&place.workspace)
                || path.starts_with(place.workspace.join(".git"))
                || place.cwd.starts_with(&path)
            {
                if planner.visibility(&path) != Visibility::Hidden && path.exists() || own(name).is_some() {
                    planner.warn(format!("{} is a link that cannot be isolated.", planner.short(&named)));
                }
            } else if let Some(own) = own(name) {
                masks.insert(path, (name, Some(own)));
            } else if path.is_file() || path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
                masks.entry(path).or_insert((name, layout.overrides.get(name).and_then(own)));
            }
        }
    }
    let ignores = stricter_ignores(&place.workspace, masks.keys());
    let mut masked = Vec::new();
    let mut guard = |planner: &mut Planner, path: PathBuf, content: Option<String>| {
        let guards = &mut planner.found.spec.guards;
        guards.retain(|guard| !guard.path.starts_with(&path));
        guards.push(Guard { path: path.clone(), content });
        masked.push(path);
    };
    for (path, (name, own)) in masks {
        let is_folder = own.as_ref().unwrap_or(&path).is_dir();
        planner.found.spec.plan.retain(|inner| !inner.path.starts_with(&path));
        match own {
            Some(own) => planner.mount(&path, MountKind::ReadOnly(own), WHY),
            None if is_folder => planner.mount(&path, MountKind::Sealed, WHY),
            None => planner.generate(&path, blank(config, name), WHY),
        }
        guard(planner, path, (!is_folder).then(|| blank(config, name)));
    }
    for (file, text) in ignores {
        planner.generate(&file, text, WHY);
        guard(planner, file, Some(String::new()));
    }
    masked
}

/// The files that an isolated profile has and the project lacks. Their placeholders can appear
/// at any time, and this sandbox must not commit them either.
pub fn placeholders_of_others(planner: &Planner) -> Vec<PathBuf> {
    let SandboxRequest { config, paths, place, .. } = planner.request;
    let surfaces = surfaces(config);
    let others = config.profile_names(paths).into_iter().filter_map(|name| config.profile(paths, &name).ok());
    let mut found = Vec::new();
    for own in others
        .filter(|other| other.settings.isolate_project)
        .map(|other| other.project_folder(&place.workspace))
    {
        for file in
            files_in(&own).iter().filter(|file| surfaces.iter().any(|name| Path::new(file).ends_with(name)))
        {
            let path = place.workspace.join(file);
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            found.extend((!path.exists() || read(&path) == blank(config, &name)).then(|| path.clone()));
        }
    }
    found
}

/// A `!` in a `.gitignore` outranks git's private list. Gives each such file, with the masks added to it.
fn stricter_ignores<'a>(
    workspace: &Path,
    masks: impl Iterator<Item = &'a PathBuf>,
) -> BTreeMap<PathBuf, String> {
    let mut files = BTreeMap::new();
    for mask in masks {
        for folder in mask.ancestors().skip(1).take_while(|folder| folder.starts_with(workspace)) {
            let file = folder.join(".gitignore");
            let is_plain = file.symlink_metadata().is_ok_and(|facts| facts.is_file());
            if is_plain
                && [false, true]
                    .iter()
                    .any(|is_folder| Gitignore::new(&file).0.matched(mask, *is_folder).is_whitelist())
            {
                let line = format!("\n/{}\n", ignore_pattern(mask.strip_prefix(folder).unwrap_or(mask)));
                files.entry(file).or_insert_with_key(|file| read(file)).push_str(&line);
            }
        }
    }
    files
}
