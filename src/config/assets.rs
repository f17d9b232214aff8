//! The data folders that are built into the binary, and the user's files of the same names.

use std::{collections::BTreeSet, ffi::OsStr, path::Path};

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};

use super::{Paths, list_folder, toml_file::TomlFile};

static REGISTRY: Dir = include_dir!("$CARGO_MANIFEST_DIR/registry");
static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");
static THEMES: Dir = include_dir!("$CARGO_MANIFEST_DIR/themes");

#[derive(Clone, Copy)]
pub(super) enum Folder {
    Registry,
    Agents,
    Commands,
    Presets,
    Teams,
    Themes,
}

impl Folder {
    fn built_in(self) -> &'static Dir<'static> {
        match self {
            Self::Registry => &REGISTRY,
            Self::Agents => REGISTRY.get_dir("agents").expect("the registry has agents"),
            Self::Commands => REGISTRY.get_dir("commands").expect("the registry has commands"),
            Self::Presets => TEMPLATES.get_dir("profiles").expect("the templates have presets"),
            Self::Teams => TEMPLATES.get_dir("teams").expect("the templates have teams"),
            Self::Themes => &THEMES,
        }
    }

    fn name(self) -> &'static Path {
        Path::new(match self {
            Self::Registry => "registry",
            Self::Agents => "registry/agents",
            Self::Commands => "registry/commands",
            Self::Presets => "templates/profiles",
            Self::Teams => "templates/teams",
            Self::Themes => "themes",
        })
    }

    /// Whether the user has a folder of that name.
    pub fn is_customised(self, paths: &Paths) -> bool {
        paths.config.join(self.name()).exists()
    }

    /// The names of the TOML files, built-in and the user's, without their ending.
    pub fn names(self, paths: &Paths) -> BTreeSet<String> {
        let built_in = self.built_in().files().map(|file| file.path().to_owned());
        let own = list_folder(&paths.config.join(self.name()));
        built_in
            .chain(own)
            .filter(|path| path.extension() == Some(OsStr::new("toml")))
            .filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned()))
            .collect()
    }

    /// The built-in file of that name, then the user's, as far as they exist.
    pub fn layers(self, paths: &Paths, name: &str) -> Result<Vec<TomlFile>> {
        let file = format!("{name}.toml");
        let path = self.name().join(&file);
        let built_in = self.built_in().get_file(self.built_in().path().join(file));
        let built_in =
            built_in.and_then(|file| file.contents_utf8()).map(|text| TomlFile::built_in(&path, text));
        Ok(built_in.into_iter().chain(TomlFile::read(&paths.config.join(path))?).collect())
    }
}

/// The user's template of that name, or else the built-in one.
pub fn template(paths: &Paths, name: &str) -> Result<String> {
    let own = paths.config.join("templates").join(name);
    let text = if own.exists() {
        std::fs::read_to_string(&own).with_context(|| format!("reading {}", own.display()))?
    } else {
        let built_in = TEMPLATES.get_file(name).and_then(|file| file.contents_utf8());
        built_in.with_context(|| format!("there is no template {name}"))?.to_owned()
    };
    Ok(text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n"))
}

/// The files that make an agent ask, by their paths within its folder.
pub fn gate(agent: &str) -> Vec<(&'static Path, &'static [u8])> {
    files_below(&REGISTRY, &Path::new("gates").join(agent))
}

/// The files of its own with which a new profile of an agent starts.
pub fn profile_template(agent: &str) -> Vec<(&'static Path, &'static [u8])> {
    files_below(&TEMPLATES, &Path::new("agents").join(agent))
}

/// The home of the demo.
pub fn demo() -> Vec<(&'static Path, &'static [u8])> {
    files_below(&TEMPLATES, Path::new("demo"))
}

fn files_below(data: &'static Dir, root: &Path) -> Vec<(&'static Path, &'static [u8])> {
    let (mut folders, mut files) = (Vec::from_iter(data.get_dir(root)), Vec::new());
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        files.extend(
            folder.files().filter_map(|file| Some((file.path().strip_prefix(root).ok()?, file.contents()))),
        );
    }
    files
}
