//! Runs git outside any sandbox, so only ever with settings that no agent could have written.

use std::{
    ffi::OsStr,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use anyhow::{Context, Result, ensure};

use super::read_start;
use crate::model::{Environment, limits, text};

#[derive(Clone)]
pub struct Git {
    program: PathBuf,
    folder: PathBuf,
    variables: Environment,
    muted: Muted,
}

/// The filters that must not run.
#[derive(Clone, Default)]
struct Muted {
    filters: Vec<String>,
    /// A file that has one is then an error.
    are_needed: bool,
}

impl Git {
    /// For a store of our own: nobody's settings apply.
    pub fn bare(program: &Path, store: &Path) -> Self {
        let variables = [
            ("GIT_DIR", &*store.to_string_lossy()),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("LC_ALL", "C"),
        ];
        let variables =
            Environment(variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
        Self { program: program.to_owned(), folder: store.to_owned(), variables, muted: Default::default() }
    }

    /// For the user's own repository, with their settings and logins.
    pub fn of_user(program: &Path, project: &Path, shell: &Environment) -> Self {
        let mut variables = shell.clone();
        variables
            .0
            .retain(|name, _| !matches!(name.as_str(), "GIT_DIR" | "GIT_WORK_TREE" | "GIT_INDEX_FILE"));
        // A relative entry would find a program in the folder that git works in.
        variables.0.entry("PATH".into()).and_modify(|path| {
            *path = Vec::from_iter(path.split(':').filter(|folder| folder.starts_with('/'))).join(":")
        });
        variables.0.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
        Self { program: program.to_owned(), folder: project.to_owned(), variables, muted: Default::default() }
    }

    /// The same git, in another repository.
    pub fn within(&self, folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..self.clone() }
    }

    /// The same git and repository, over other files and with another index.
    pub fn over(&self, repository: &Path, files: &Path, index: &Path) -> Self {
        let mut git = self.within(files);
        let places = [("GIT_DIR", repository), ("GIT_WORK_TREE", files), ("GIT_INDEX_FILE", index)];
        git.variables
            .0
            .extend(places.map(|(name, path)| (name.to_owned(), path.to_string_lossy().into_owned())));
        git
    }

    /// A filter's command may name a script of the project, of which an agent has its own copy. Git LFS names none.
    pub fn without_filters(mut self) -> Self {
        let keys = self
            .text(&["config", "-z", "--name-only", "--get-regexp", r"^filter\..*\.(clean|process)$"])
            .unwrap_or_default();
        let filters = keys.split('\0').filter_map(|key| Some(key.rsplit_once('.')?.0.to_owned()));
        self.muted.filters = filters.filter(|filter| filter != "filter.lfs").collect();
        self
    }

    /// A file is refused rather than stored without its filter, which may be what encrypts it.
    pub fn needing_filters(&self) -> Self {
        Self { muted: Muted { are_needed: true, ..self.muted.clone() }, ..self.clone() }
    }

    /// Commits as Pilothouse where the user has told git no name.
    pub fn ensure_identity(&mut self) {
        for role in ["AUTHOR", "COMMITTER"] {
            if self.text(&["var", &format!("GIT_{role}_IDENT")]).is_err() {
                let parts = [("NAME", "Pilothouse"), ("EMAIL", "pilothouse@localhost")];
                self.variables
                    .0
                    .extend(parts.map(|(part, value)| (format!("GIT_{role}_{part}"), value.to_owned())));
            }
        }
    }

    /// Another program, in the same folder and with the same variables.
    pub fn beside(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables.0).current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// No hook runs, since one may just have come from an agent.
    pub fn command(&self, args: &[&str]) -> Command {
        let (mut git, Muted { filters, are_needed }) = (self.beside(&self.program), &self.muted);
        for filter in filters {
            git.args(
                ["clean=", "process=", &format!("required={are_needed}")]
                    .map(|setting| ["-c".to_owned(), format!("{filter}.{setting}")])
                    .concat(),
            );
        }
        git.args([
            "-c",
            "core.hooksPath=/dev/null",
            "-c",
            "core.fsmonitor=false",
            "-c",
            "core.splitIndex=false",
        ])
        .args(args);
        git
    }

    /// The id of the commit that `name` leads to, if there is one.
    pub fn commit(&self, name: &str) -> Option<String> {
        self.text(&["rev-parse", "--quiet", "--verify", &format!("{name}^{{commit}}")]).ok()
    }

    /// A commit descends from itself, too.
    pub fn descends(&self, commit: &str, from: &str) -> bool {
        self.text(&["merge-base", "--is-ancestor", from, commit]).is_ok()
    }

    /// What it prints, without the last line break.
    pub fn text(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&succeed(&mut self.command(args))?).trim_end().to_owned())
    }

    /// `write` gives its input, while its output is read.
    pub fn fed(&self, args: &[&str], write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Vec<u8>> {
        let mut command = self.command(args);
        let mut child = command
            .stdin(Stdio::piped())
            .spawn()
            .with_context(|| format!("starting {}", self.program.display()))?;
        let mut input = BufWriter::with_capacity(1 << 16, child.stdin.take().context("it has no stdin")?);
        let (written, output) = std::thread::scope(|scope| {
            let output = scope.spawn(|| child.wait_with_output());
            let written = write(&mut input).and_then(|()| Ok(input.flush()?));
            drop(input);
            (written, output.join())
        });
        let checked = check(&command, output.ok().context("reading from git")??);
        match written {
            // git's own words say why it stopped reading.
            Err(error) if !error.is::<std::io::Error>() || checked.is_ok() => Err(error),
            _ => checked,
        }
    }
}

/// Those of a list that was printed with `-z`.
pub fn names(listed: &[u8]) -> impl Iterator<Item = &[u8]> {
    listed.split(|&byte| byte == 0).filter(|name| !name.is_empty())
}

pub fn succeed(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().with_context(|| format!("starting {}", command.get_program().display()))?;
    check(command, output)
}

fn check(command: &Command, output: Output) -> Result<Vec<u8>> {
    let name = Path::new(command.get_program()).file_name().unwrap_or(OsStr::new("it"));
    ensure!(
        output.status.success(),
        "{} failed: {}",
        name.display(),
        text::one_line(
            &Vec::from_iter(String::from_utf8_lossy(&output.stderr).split_whitespace()).join(" "),
            400
        )
    );
    Ok(output.stdout)
}

/// The one that a checkout is on, if any.
pub fn branch(checkout: &Path) -> Option<String> {
    let head = String::from_utf8(read_start(&folder_of(checkout)?.join("HEAD"), limits::PATH).ok()?).ok()?;
    Some(text::one_line(head.strip_prefix("ref: refs/heads/")?, 200))
}

/// Where the settings of a checkout lie, with links resolved.
pub fn folder_of(checkout: &Path) -> Option<PathBuf> {
    let entry = checkout.join(".git").canonicalize().ok()?;
    if entry.is_dir() {
        return Some(entry);
    }
    let named = String::from_utf8(read_start(&entry, limits::PATH).ok()?).ok()?;
    checkout.join(named.strip_prefix("gitdir: ")?.trim_end_matches(['\r', '\n'])).canonicalize().ok()
}
