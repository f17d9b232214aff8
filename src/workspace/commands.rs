//! The commands that a project's files imply for its set-up, dev server and check, and the files that a check runs.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use serde::Deserialize;

use super::read_start;
use crate::model::limits;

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

/// Installs what the project has locked and not installed.
pub fn implied_setup(project: &Path) -> Option<String> {
    installers(project, |language, folder| !language.is_installed(folder))
}

/// Installs anew where `clone` has the project's packages, but another lock file.
pub fn implied_update(project: &Path, clone: &Path) -> Option<String> {
    installers(clone, |language, folder| {
        let original = project.join(folder.strip_prefix(clone).unwrap_or(folder));
        let read = |folder: &Path, name| read_start(&folder.join(name), limits::SETTINGS).ok();
        let mut names = LOCK_FILES.iter().filter(|(_, of, _)| *of == language).map(|(name, ..)| name);
        language.is_installed(folder) && names.any(|name| read(folder, name) != read(&original, name))
    })
}

/// For the lock files at `top`, or else one folder below.
fn installers(top: &Path, is_needed: impl Fn(Language, &Path) -> bool) -> Option<String> {
    let mut commands = Vec::new();
    for &language in <Language as strum::VariantArray>::VARIANTS {
        if let Some(command) = language.installer(top) {
            commands.extend(is_needed(language, top).then(|| command.to_owned()));
            continue;
        }
        let in_folder = |folder: PathBuf| {
            let name = folder.file_name()?.to_str().filter(|name| !name.starts_with(['.', '-']))?;
            let command = language.installer(&folder).filter(|_| is_needed(language, &folder))?;
            (!folder.join(".git").exists())
                .then_some(format!("(cd {} && {command})", shlex::try_quote(name).ok()?))
        };
        commands.extend(folders_in(top).into_iter().filter_map(in_folder));
    }
    (!commands.is_empty()).then(|| commands.join(" && "))
}

/// The files at the top of a project.
struct Top<'a>(&'a Path);

impl Top<'_> {
    fn has(&self, name: &str) -> bool {
        self.0.join(name).is_file()
    }

    fn read(&self, name: &str) -> Option<String> {
        String::from_utf8(read_start(&self.0.join(name), limits::MIB).ok()?).ok()
    }

    /// The command for the first of `names` that just or make knows.
    fn target(&self, names: &[&str]) -> Option<String> {
        [("justfile", "just"), ("Justfile", "just"), ("Makefile", "make")].into_iter().find_map(
            |(file, runner)| {
                let text = self.read(file)?;
                let name = names
                    .iter()
                    .find(|name| text.lines().any(|line| line.starts_with(&format!("{name}:"))))?;
                Some(format!("{runner} {name}"))
            },
        )
    }

    /// The command for the first of `names` that is a script in `package.json`.
    fn script(&self, names: &[&str]) -> Option<String> {
        #[derive(Deserialize)]
        struct Package {
            scripts: BTreeMap<String, serde_json::Value>,
        }
        let Package { scripts } =
            serde_json::from_str(self.read("package.json")?.trim_start_matches('\u{feff}')).ok()?;
        // `npm init` writes a test that only fails.
        let is_real = |name: &&&str| {
            scripts.get(**name).is_some_and(|one| !one.to_string().contains("no test specified"))
        };
        let runner = Language::JavaScript.installer(self.0).and_then(|command| command.split(' ').next());
        Some(format!("{} run {}", runner.unwrap_or("npm"), names.iter().find(is_real)?))
    }

    fn python(&self) -> &'static str {
        if self.has(".venv/pyvenv.cfg") { ".venv/bin/python" } else { "python3" }
    }
}

/// The usual way to run what is in `top` while working on it.
pub fn implied_dev(top: &Path) -> Option<String> {
    let top = Top(top);
    Some(match () {
        _ if top.has("bin/dev") => "bin/dev".to_owned(),
        _ if let Some(own) = top.target(&["dev"]).or_else(|| top.script(&["dev", "start", "serve"])) => own,
        _ if top.has("manage.py") => format!("{} manage.py runserver", top.python()),
        _ if top.has("Cargo.toml") && top.has("src/main.rs") => "cargo run".to_owned(),
        _ => return None,
    })
}

/// The usual way to test what is in `top`.
pub fn implied_check(top: &Path) -> Option<String> {
    let top = Top(top);
    let names_pytest = |file| top.read(file).is_some_and(|text| text.contains("pytest"));
    let has_pytest = top.has("pytest.ini")
        || top.has("conftest.py")
        || ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt"].into_iter().any(names_pytest);
    Some(match () {
        _ if let Some(own) = top.target(&["check", "test"]).or_else(|| top.script(&["test"])) => own,
        _ if top.has("Cargo.toml") => "cargo test".to_owned(),
        _ if top.has("go.mod") => "go test ./...".to_owned(),
        _ if has_pytest => format!("{} -m pytest", top.python()),
        _ if top.has("manage.py") => format!("{} manage.py test", top.python()),
        _ if top.has("mix.exs") => "mix test".to_owned(),
        _ if top.has("gradlew") => "./gradlew test".to_owned(),
        _ if top.has("pom.xml") => "mvn test".to_owned(),
        _ => return None,
    })
}

/// The files within a project that `command` runs as programs, by themselves or through an interpreter.
pub fn scripts_in(command: &str) -> Vec<PathBuf> {
    const INTERPRETERS: [&str; 9] = ["sh", "bash", "zsh", ".", "python", "python3", "node", "ruby", "perl"];
    const WRAPPERS: [&str; 6] = ["env", "exec", "time", "timeout", "nice", "nohup"];
    let mut folder = PathBuf::new();
    let script = |simple: &str| {
        let words = shlex::split(simple)?;
        let is_prelude = |word: &&String| {
            word.contains('=')
                || WRAPPERS.contains(&word.as_str())
                || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
                    && !word.contains('/')
        };
        let mut words = words.iter().skip_while(is_prelude);
        let program = words.next()?;
        if program == "cd" {
            Path::new(words.next()?).components().for_each(|part| {
                if part == Component::ParentDir {
                    folder.pop();
                } else {
                    folder.push(part)
                }
            });
            return None;
        }
        let path = match INTERPRETERS.contains(&program.rsplit('/').next()?) {
            true => words
                .take_while(|word| !["-c", "-m"].contains(&word.as_str()))
                .find(|word| !word.starts_with('-'))?,
            false => program.contains('/').then_some(program)?,
        };
        let path = folder.join(path);
        let parts = path.components().filter(|part| *part != Component::CurDir);
        parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect::<Option<PathBuf>>()
    };
    let all = command.split(['\n', ';', '&', '|', '(', ')']).filter_map(script);
    all.filter(|path| path.file_name().is_some()).collect()
}

/// Whether a change to `file` alters what `check` or a hook runs. `texts` gives the new file, and versions that are agreed on.
pub fn redefines(file: &str, check: Option<&str>, texts: impl FnOnce() -> (String, [String; 2])) -> bool {
    let runs = |program| check.is_some_and(|check| check.split_whitespace().any(|word| word == program));
    match file.rsplit('/').next().unwrap_or_default().to_lowercase().as_str() {
        "makefile" | "gnumakefile" => runs("make"),
        "justfile" | ".justfile" => runs("just"),
        "package.json" => {
            let commands = |text: &str| {
                let package: serde_json::Value =
                    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
                let entries = |section| {
                    package[section]
                        .as_object()
                        .cloned()
                        .unwrap_or_default()
                        .into_iter()
                        .map(move |(name, command)| ((section, name), command))
                };
                std::collections::BTreeMap::from_iter(
                    ["scripts", "lint-staged"].into_iter().flat_map(entries),
                )
            };
            let (new, agreed) = texts();
            let (new, agreed) = (commands(&new), agreed.map(|text| commands(&text)));
            new.keys()
                .chain(agreed[0].keys())
                .any(|name| agreed.iter().all(|old| old.get(name) != new.get(name)))
        }
        _ => false,
    }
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
    fn a_check_is_offered_only_where_the_files_name_tests() {
        let check = |files: &[(&str, &str)]| implied_check(project(files).path());
        let new = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
        assert_eq!(check(&[("package.json", new), ("pyproject.toml", "")]), None);
        assert_eq!(check(&[("package.json", r#"{"scripts": {"test": "jest"}}"#)]).unwrap(), "npm run test");
        assert_eq!(check(&[("Cargo.toml", ""), ("Makefile", "all:\r\ntest: all\r\n")]).unwrap(), "make test");
        assert_eq!(
            check(&[("conftest.py", ""), (".venv/pyvenv.cfg", "")]).unwrap(),
            ".venv/bin/python -m pytest"
        );
    }

    #[test]
    fn packages_are_installed_anew_only_for_a_lock_file_that_differs() {
        let with = |lock| project(&[("web/package-lock.json", lock), ("web/node_modules/a/index.js", "")]);
        assert_eq!(implied_update(with("1").path(), with("1").path()), None);
        assert_eq!(implied_update(with("1").path(), with("2").path()).unwrap(), "(cd web && npm ci)");
    }

    #[test]
    fn the_scripts_of_a_command_are_its_programs_and_not_their_arguments() {
        let command =
            "CI=1 ./check.sh tests/a.py && bash -e 'ci/all of it' | /bin/cat; python3 -m pytest x.py; ../up";
        assert_eq!(scripts_in(command), ["check.sh", "ci/all of it"].map(PathBuf::from));
        let nested = "cd backend && timeout -k 5 10m ./check.sh; cd ../web; nice node test.js";
        assert_eq!(scripts_in(nested), ["backend/check.sh", "web/test.js"].map(PathBuf::from));
    }

    #[test]
    fn a_new_script_redefines_the_check_and_a_new_dependency_does_not() {
        let package = |test: &str, more: &str| format!(r#"{{"scripts": {{"test": "{test}"}}{more}}}"#);
        let redefined = |new: String| {
            redefines("web/package.json", Some("npm test"), || {
                (new, [package("jest", ""), package("jest -i", "")])
            })
        };
        assert!(redefined(package("true", "")) && redefined("{}".into()));
        assert!(!redefined(package("jest -i", r#", "dependencies": {"a": "1"}"#)));
        assert!(redefines("Makefile", Some("make test"), Default::default));
        assert!(!redefines("Makefile", Some("cargo test"), Default::default));
    }

    #[test]
    fn the_dev_script_runs_with_the_projects_own_package_manager() {
        let package = ("package.json", "\u{feff}{\"scripts\": {\"start\": \"a\", \"dev\": \"b\"}}\r\n");
        assert_eq!(implied_dev(project(&[package]).path()).unwrap(), "npm run dev");
        assert_eq!(implied_dev(project(&[package, ("yarn.lock", "")]).path()).unwrap(), "yarn run dev");
        assert_eq!(implied_dev(project(&[("package.json", "{}"), ("Makefile", "develop:\n")]).path()), None);
    }
}
