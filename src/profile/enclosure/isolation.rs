//! Shows an isolated profile its own project files, read-only, in the place of the project's.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{Survey, Wanted, agent::blank, real};
use crate::{
    model::{MountKind, Sight},
    sandbox::Guard,
};

const WHY: &str = "in the place of the project's";
/// Each mask is mounted here too, from where it is put back if the file under it is replaced outside.
const SPARES: &str = "/run/pilothouse/masks";

impl Survey<'_> {
    /// Gives the paths that are masked.
    pub(super) fn isolate(&mut self) -> Vec<PathBuf> {
        let Wanted { config, entry, profile, place, .. } = self.wanted;
        if !entry.settings.isolate_project {
            return Vec::new();
        }
        // Agents read one another's files. The profile's own agent comes last, and has the say where two are linked.
        let layouts = config.registry.iter().chain([&profile.spec]).filter_map(|agent| agent.home.as_ref());
        let mut masks = BTreeMap::new();
        for (layout, folder) in layouts.flat_map(|layout| place.folders().map(move |folder| (layout, folder)))
        {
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
                    if self.found.plan.sight(&path) != Sight::Hidden && path.exists() || own(name).is_some() {
                        self.found
                            .warnings
                            .push(format!("{} is a link that cannot be isolated.", self.short(&named)));
                    }
                } else if let Some(own) = own(name) {
                    masks.insert(path, (name, Some(own)));
                } else if path.is_file() || path.read_dir().is_ok_and(|mut entries| entries.next().is_some())
                {
                    masks.entry(path).or_insert((name, layout.overrides.get(name).and_then(own)));
                }
            }
        }
        for (number, (path, (name, own))) in masks.iter().enumerate() {
            let kind = match own {
                Some(own) => MountKind::ReadOnly(own.clone()),
                None if path.is_dir() => MountKind::Sealed,
                None => MountKind::ReadOnly(self.generated(blank(name).into())),
            };
            let spare = Path::new(SPARES).join(number.to_string());
            [path, &spare].iter().for_each(|at| self.found.plan.add(at, kind.clone(), WHY));
            let is_folder = own.as_ref().unwrap_or(path).is_dir();
            let guards = &mut self.found.duties.guards;
            guards.retain(|guard| !guard.path.starts_with(path));
            guards.push(Guard {
                path: path.clone(),
                content: (!is_folder).then(|| blank(name).to_owned()),
                mask: Some(spare),
            });
        }
        masks.into_keys().collect()
    }
}
