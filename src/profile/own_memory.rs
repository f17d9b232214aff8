//! The instruction and memory files that agents keep in their own folders.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::Profile;
use crate::{
    config::{Config, Paths, ProfileEntry, list_folder},
    model::{Environment, SandboxLevel},
    workspace::Place,
};

/// The most files that are listed from one folder of an agent's memory.
const FILES: usize = 200;

pub struct OwnFile {
    pub name: String,
    pub about: String,
    pub path: PathBuf,
    /// If an agent can write there, the folder that no link may leave.
    pub base: Option<PathBuf>,
}

/// The name under which an agent keeps its files for a project's folder.
pub(super) fn slug(folder: &Path) -> String {
    folder.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// The files of each profile whose agent is installed, or has a folder.
pub fn own_memory(
    config: &Config,
    paths: &Paths,
    shell: &Arc<Environment>,
    place: Option<&Place>,
) -> Vec<OwnFile> {
    let entries =
        config.profile_names(paths).into_iter().filter_map(|name| config.profile(paths, &name).ok());
    entries.filter_map(|entry| of_profile(&entry, shell, place)).flatten().collect()
}

fn of_profile(entry: &ProfileEntry, shell: &Arc<Environment>, place: Option<&Place>) -> Option<Vec<OwnFile>> {
    let profile = Profile { spec: entry.spec(SandboxLevel::Workspace), shell: shell.clone() };
    let (layout, title) = (entry.agent.home.as_ref()?, &entry.agent.title);
    let folder = profile.agent_folder().filter(|folder| folder.exists() || profile.program().is_ok())?;
    let file = |name: &str, about: String, path, base: Option<&Path>| OwnFile {
        name: format!("{}/{name}", entry.name),
        about,
        path,
        base: base.map(Path::to_owned),
    };
    let (whose, base) =
        if entry.is_implicit() { ("your", None) } else { ("the profile's", Some(&*entry.folder)) };
    let mut files = Vec::from_iter(
        layout
            .instructions
            .iter()
            .map(|name| file(name, format!("{whose} rules for {title}"), folder.join(name), base)),
    );

    if let Some(place) = place.filter(|_| entry.settings.isolate_project) {
        let names = entry.agent.memory.reads.iter().filter_map(|names| names.first());
        for path in names.flat_map(|name| place.folders().map(move |folder| folder.join(name))) {
            let (name, own) = (path.strip_prefix(&place.workspace).ok()?, entry.project_folder(&path));
            let about = "the profile's own rules for this project".to_owned();
            files.extend(
                own.exists()
                    .then(|| file(&format!("project/{}", name.display()), about, own, Some(&entry.folder))),
            );
        }
    }
    // In a sandbox, what is not history stays in the profile's own home.
    for (root, mark) in [(folder.clone(), ""), (entry.home().join(&layout.folder), "sandboxed-")] {
        for pattern in
            entry.agent.memory.folders.iter().filter(|pattern| place.is_some() || !pattern.contains("{slug}"))
        {
            let kept = root.join(
                pattern.replace("{slug}", &place.map(|place| slug(&place.workspace)).unwrap_or_default()),
            );
            let found = list_folder(&kept);
            let mut found: Vec<_> = found
                .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
                .take(FILES)
                .collect();
            found.sort();
            // A link in the place of the folder itself must lead nowhere else either.
            let anchor = if mark.is_empty() { kept.parent()?.to_owned() } else { entry.home() };
            for path in found {
                let name = format!("{mark}memory/{}", path.file_name()?.to_string_lossy());
                files.push(file(&name, format!("{title}'s own memory"), path, Some(&anchor)));
            }
        }
    }
    Some(files)
}
