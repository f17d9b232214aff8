//! The commands that set a project up and run it: those that it names in its own file, and those that its files imply.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde::{Deserialize, de::IgnoredAny};

use super::read_start;
use crate::{config::TomlFile, model::limits};

pub const PROJECT_FILE: &str = ".pilothouse.toml";

/// Its commands run only in a trusted project.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ProjectFile {
    pub checkout: CheckoutSettings,
    pub dev: DevSettings,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct CheckoutSettings {
    /// Patterns, as in `.gitignore`.
    pub copy: Vec<String>,
    pub setup: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct DevSettings {
    pub command: Option<String>,
}

impl ProjectFile {
    pub fn of(project: &Path) -> Result<Self> {
        let path = project.join(PROJECT_FILE);
        ensure!(!path.exists() || path.is_file(), "{} is not a file", path.display());
        TomlFile::read(&path)?.unwrap_or_default().parse()
    }
}

#[derive(Clone, Copy, PartialEq, strum::VariantArray)]
enum Language {
    JavaScript,
    Python,
    Php,
    Elixir,
}

/// Each lock file, with the command that installs just what it names. The first that is found counts.
const LOCK_FILES: [(&str, Language, &str); 12] = [
    ("pnpm-lock.yaml", Language::JavaScript, "pnpm install --frozen-lockfile"),
    ("yarn.lock", Language::JavaScript, "yarn install --frozen-lockfile"),
    ("bun.lock", Language::JavaScript, "bun install --frozen-lockfile"),
    ("bun.lockb", Language::JavaScript, "bun install --frozen-lockfile"),
    ("package-lock.json", Language::JavaScript, "npm ci"),
    ("npm-shrinkwrap.json", Language::JavaScript, "npm ci"),
    ("uv.lock", Language::Python, "uv sync --frozen"),
    ("poetry.lock", Language::Python, "poetry install"),
    ("pdm.lock", Language::Python, "pdm sync"),
    ("Pipfile.lock", Language::Python, "pipenv sync"),
    ("composer.lock", Language::Php, "composer install"),
    ("mix.lock", Language::Elixir, "mix deps.get"),
];

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut folders = Vec::from_iter(folders.map(|entry| entry.path()));
    folders.sort();
    folders
}

impl Language {
    fn installer(self, folder: &Path) -> Option<&'static str> {
        let found = LOCK_FILES.iter().find(|(name, of, _)| *of == self && folder.join(name).is_file());
        found.map(|(.., command)| *command)
    }

    fn is_installed(self, folder: &Path) -> bool {
        // A link is not copied.
        let has = |name| folder.join(name).symlink_metadata().is_ok_and(|facts| !facts.is_symlink());
        match self {
            Self::JavaScript => has("node_modules") || has(".pnp.cjs"),
            Self::Python => folders_in(folder).iter().any(|inner| inner.join("pyvenv.cfg").is_file()),
            Self::Php => has("vendor"),
            Self::Elixir => has("deps"),
        }
    }
}

/// Installs what the project has locked and not installed, at its top or else one folder below.
pub fn implied_setup(project: &Path) -> Option<String> {
    let mut commands = Vec::new();
    for language in <Language as strum::VariantArray>::VARIANTS {
        if let Some(command) = language.installer(project) {
            commands.extend((!language.is_installed(project)).then(|| command.to_owned()));
            continue;
        }
        let in_folder = |folder: PathBuf| {
            let name = folder.file_name()?.to_str().filter(|name| !name.starts_with(['.', '-']))?;
            let command = language.installer(&folder).filter(|_| !language.is_installed(&folder))?;
            (!folder.join(".git").exists())
                .then_some(format!("(cd {} && {command})", shlex::try_quote(name).ok()?))
        };
        commands.extend(folders_in(project).into_iter().filter_map(in_folder));
    }
    (!commands.is_empty()).then(|| commands.join(" && "))
}

/// The usual way to run what is in `top` while working on it.
pub fn implied_dev(top: &Path) -> Option<String> {
    #[derive(Deserialize)]
    struct Package {
        scripts: BTreeMap<String, IgnoredAny>,
    }
    let read = |name| String::from_utf8(read_start(&top.join(name), limits::MIB).ok()?).ok();
    let has_target = |file| read(file).is_some_and(|text| text.lines().any(|line| line.starts_with("dev:")));
    let script = || {
        let Package { scripts } =
            serde_json::from_str(read("package.json")?.trim_start_matches('\u{feff}')).ok()?;
        let name = ["dev", "start", "serve"].into_iter().find(|name| scripts.contains_key(*name))?;
        let runner = Language::JavaScript.installer(top).and_then(|command| command.split(' ').next());
        Some(format!("{} run {name}", runner.unwrap_or("npm")))
    };
    let has = |name| top.join(name).is_file();
    let python = if has(".venv/pyvenv.cfg") { ".venv/bin/python" } else { "python3" };
    Some(match () {
        _ if has("bin/dev") => "bin/dev".to_owned(),
        _ if has_target("justfile") || has_target("Justfile") => "just dev".to_owned(),
        _ if has_target("Makefile") => "make dev".to_owned(),
        _ if let Some(script) = script() => script,
        _ if has("manage.py") => format!("{python} manage.py runserver"),
        _ if has("Cargo.toml") && has("src/main.rs") => "cargo run".to_owned(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn project(files: &[(&str, &str)]) -> tempfile::TempDir {
        let top = tempfile::tempdir().unwrap();
        for (name, content) in files {
            crate::config::replace_file(&top.path().join(name), content.as_bytes()).unwrap();
        }
        top
    }

    #[test]
    fn only_what_is_locked_and_not_installed_is_set_up() {
        let setup = |names: &[&str]| {
            implied_setup(project(&Vec::from_iter(names.iter().map(|name| (*name, "")))).path())
        };
        assert_eq!(setup(&["package.json"]), None);
        assert_eq!(setup(&["package-lock.json", "node_modules/a/index.js"]), None);
        assert_eq!(setup(&["package-lock.json", "uv.lock", "env/pyvenv.cfg"]).unwrap(), "npm ci");
        assert_eq!(
            setup(&["pnpm-lock.yaml", "example/package-lock.json"]).unwrap(),
            "pnpm install --frozen-lockfile"
        );
        assert_eq!(
            setup(&["my web/package-lock.json", "uv.lock"]).unwrap(),
            "(cd 'my web' && npm ci) && uv sync --frozen"
        );
    }

    #[test]
    fn the_dev_script_runs_with_the_projects_own_package_manager() {
        let package = ("package.json", "\u{feff}{\"scripts\": {\"start\": \"a\", \"dev\": \"b\"}}\r\n");
        assert_eq!(implied_dev(project(&[package]).path()).unwrap(), "npm run dev");
        assert_eq!(implied_dev(project(&[package, ("yarn.lock", "")]).path()).unwrap(), "yarn run dev");
        assert_eq!(implied_dev(project(&[("package.json", "{}"), ("Makefile", "develop:\n")]).path()), None);
    }
}
