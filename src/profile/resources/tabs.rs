//! Shows each part of a profile, and reads and saves the texts that can be edited.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};

use super::{AgentFiles, Record, catalog::Catalog, check_inside, read_text};
use crate::{
    config::{Config, Paths, assets, library::Library, replace_file},
    model::{Environment, limits},
    policy::secrets,
    profile::{
        bundle::{checksum, files_in},
        native::{Document, Format, plain, with_endings_of},
        surfaces,
    },
    protocol::{Editable, Part, ResourceKind, ResourceRow, Tab},
};

/// The tab of an isolated profile's own project files.
pub const PROJECT_TAB: &str = "project";

/// Where a part is kept.
struct Location {
    path: PathBuf,
    /// The keys of the file that make up the part. Without any, the whole file does.
    keys: Vec<String>,
}

impl Location {
    fn text(&self) -> Result<String> {
        let whole = read_text(&self.path)?;
        if self.keys.is_empty() {
            return Ok(plain(&whole));
        }
        let document = Document::parse(&self.path, whole)?;
        document.format().print(&document.part(&self.keys))
    }

    /// The text with its secrets masked, and the checksum of the real text.
    fn masked(&self) -> Result<(String, u32)> {
        let text = self.text()?;
        ensure!(
            text.len() <= limits::TEXT,
            "{} has over {} KiB; open it in an editor",
            self.path.display(),
            limits::TEXT / limits::KIB
        );
        Ok((secrets::mask(&text), checksum([text.as_bytes()])))
    }

    /// The whole file, with `text` as the part.
    fn with(&self, text: &str) -> Result<String> {
        let whole = read_text(&self.path)?;
        if self.keys.is_empty() {
            Format::of(&self.path).map(|format| format.parse(&self.path, text)).transpose()?;
            return Ok(with_endings_of(&whole, text));
        }
        let mut document = Document::parse(&self.path, whole.clone())?;
        let part = document.format().parse("your text".as_ref(), text)?;
        if let Some(stray) =
            part.as_object().and_then(|part| part.keys().find(|key| !self.keys.contains(key)))
        {
            bail!("`{stray}` does not belong to this part, which has {}", self.keys.join(", "));
        }
        self.keys
            .iter()
            .try_for_each(|key| document.set(std::slice::from_ref(key), part.get(key).cloned()))?;
        Ok(document.changed_text()?.unwrap_or(whole))
    }
}

pub struct Tabs<'a> {
    pub config: &'a Config,
    pub paths: &'a Paths,
    pub shell: &'a Arc<Environment>,
    /// The workspace whose files the project tab shows.
    pub workspace: &'a Path,
}

impl Tabs<'_> {
    pub fn show(&self, profile: &str, name: &str) -> Result<Tab> {
        let agent_files = AgentFiles::of(self.config, self.paths, self.shell, profile)?;
        if name == PROJECT_TAB {
            let folder = self.project_folder(&agent_files)?;
            return Ok(Tab {
                name: name.to_owned(),
                files: files_in(&folder),
                path: Some(folder),
                ..Tab::default()
            });
        }
        let section = agent_files.section(name)?;
        let mut tab = Tab { name: section.name.clone(), ..Tab::default() };
        if let Some(folder) = &section.folder {
            let folder = agent_files.path(folder)?;
            (tab.files, tab.path) = (files_in(&folder), Some(folder));
        } else {
            let location = self.locate_in(&agent_files, name, None)?;
            match location.masked() {
                Ok((text, _)) => tab.text = text,
                Err(error) => tab.problems.push(format!("{error:#}")),
            }
            tab.path = Some(location.path);
        }
        if let Ok(kind) = section.name.parse::<ResourceKind>() {
            let catalog = Catalog::load(self.paths, &agent_files, section, kind);
            let record = Record::load(&agent_files.entry)?;
            let mut applied: Vec<_> =
                record.0.into_iter().filter(|one| one.kind == kind).map(|one| one.name).collect();
            for resource in catalog.resources {
                let applied = applied.extract_if(.., |name| *name == resource.name).count() > 0;
                tab.resources.push(ResourceRow {
                    name: resource.name,
                    applied,
                    source: resource.source.into(),
                    detail: resource.detail,
                });
            }
            let orphan = |name| ResourceRow {
                name,
                applied: true,
                source: String::new(),
                detail: "not found in the library".into(),
            };
            tab.resources.extend(applied.into_iter().map(orphan));
            tab.problems.extend(catalog.problems);
        }
        Ok(tab)
    }

    pub fn read(&self, part: Part) -> Result<Editable> {
        let location = self.locate(&part)?;
        let (mut text, version) = location.masked()?;
        if text.is_empty() && part == Part::Library {
            text = assets::template(self.paths, "library.toml")? + "\n";
        }
        Ok(Editable { part, path: location.path, text, version })
    }

    pub fn save(&self, part: &Part, version: Option<u32>, text: &str) -> Result<String> {
        let location = self.locate(part)?;
        let (before, shown) = (location.text()?, location.path.display());
        ensure!(
            version.is_none_or(|read| read == checksum([before.as_bytes()])),
            "{shown} was changed meanwhile, so nothing was saved"
        );
        let text = secrets::unmask(text, &before)?;
        match part {
            Part::Library => drop(Library::check(self.paths, &text)?),
            Part::Profile { profile, tab: None, .. } => {
                drop(self.config.check_profile(self.paths, profile, &text)?)
            }
            Part::Profile { .. } => {}
        }
        replace_file(&location.path, location.with(&text)?.as_bytes())?;
        Ok(format!("Saved {shown}"))
    }

    fn locate(&self, part: &Part) -> Result<Location> {
        let whole = |path| Ok(Location { path, keys: Vec::new() });
        match part {
            Part::Library => whole(self.paths.library_file()),
            Part::Profile { profile, tab: None, .. } => {
                self.config.check_profile_exists(self.paths, profile)?;
                whole(self.paths.profile_file(profile))
            }
            Part::Profile { profile, tab: Some(tab), file } => self.locate_in(
                &AgentFiles::of(self.config, self.paths, self.shell, profile)?,
                tab,
                file.as_deref(),
            ),
        }
    }

    fn locate_in(&self, agent_files: &AgentFiles, tab: &str, file: Option<&str>) -> Result<Location> {
        file.map(check_inside).transpose()?;
        if tab == PROJECT_TAB {
            let layout = agent_files.entry.agent.home.as_ref();
            let file =
                file.or(layout.and_then(|layout| layout.instructions.as_deref())).context("name a file")?;
            let surfaces = surfaces(self.config);
            let is_surface = |surface: &&String| {
                format!("/{file}/").contains(&format!("/{}/", surface.trim_end_matches('/')))
            };
            let known = || layout.map(|layout| layout.surfaces.join(", ")).unwrap_or_default();
            ensure!(
                surfaces.iter().any(is_surface),
                "the agent would never see {file}; it reads {}",
                known()
            );
            return Ok(Location { path: self.project_folder(agent_files)?.join(file), keys: Vec::new() });
        }
        let section = agent_files.section(tab)?;
        let name = match (file, &section.folder) {
            (Some(file), Some(folder)) => format!("{folder}/{file}"),
            (Some(_), None) => bail!("{tab} is kept in one file, so name none"),
            (None, _) => section.file.clone().with_context(|| format!("name one of the files of {tab}"))?,
        };
        Ok(Location { path: agent_files.path(&name)?, keys: section.keys.clone() })
    }

    fn project_folder(&self, AgentFiles { entry, .. }: &AgentFiles) -> Result<PathBuf> {
        ensure!(
            entry.settings.isolate_project,
            "{0} does not isolate the project; to do so: pilothouse profile edit {0} --set isolate_project=true",
            entry.name
        );
        Ok(entry.project_folder(self.workspace))
    }
}
