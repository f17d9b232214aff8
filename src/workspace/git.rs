//! Runs git outside any sandbox, so only ever with settings that no agent could have written.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fmt::Display,
    io::{BufWriter, Write},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::mpsc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};

use super::read_start;
use crate::{
    config::open_files,
    model::{Environment, limits, text},
};

#[derive(Clone)]
pub struct Git {
    program: PathBuf,
    folder: PathBuf,
    variables: Environment,
    /// git's settings, each as `-c` takes it.
    settings: Vec<String>,
}

/// A push or a fetch holds up its project's merge queue, so it is ended after this long.
const NETWORK_MINUTES: u64 = 10;
/// Landing needs `git merge-tree --write-tree`.
const OLDEST_FOR_LANDING: (u32, u32) = (2, 38);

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
        Self {
            program: program.to_owned(),
            folder: store.to_owned(),
            variables,
            settings: Default::default(),
        }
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
        Self {
            program: program.to_owned(),
            folder: project.to_owned(),
            variables,
            settings: Default::default(),
        }
    }

    /// For the repository at the top of `workspace` alone, from which nothing is fetched.
    pub fn confined_to(&self, workspace: &Path) -> Self {
        self.within(workspace).with("GIT_DIR", workspace.join(".git")).offline()
    }

    /// A partial clone would otherwise fetch what it lacks.
    pub fn offline(self) -> Self {
        self.with("GIT_ALLOW_PROTOCOL", "none").with("GIT_NO_LAZY_FETCH", "1")
    }

    pub fn with(mut self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.0.insert(variable.to_owned(), value.as_ref().to_string_lossy().into_owned());
        self
    }

    /// What it writes goes into `scratch`, and the repository gets none of it.
    pub fn writing_to(&self, scratch: &Path) -> Result<Self> {
        let objects = common_path(self)?.join("objects");
        std::fs::create_dir(scratch.join("info"))?;
        std::fs::write(scratch.join("info/alternates"), objects.as_os_str().as_bytes())?;
        let mut git = self.clone().with("GIT_OBJECT_DIRECTORY", scratch);
        git.settings.push(format!("lfs.storage={}", scratch.join("lfs").display()));
        Ok(git)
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
    pub fn without_filters(self) -> Self {
        self.muting(|filter| filter != "filter.lfs")
    }

    pub fn without_any_filter(self) -> Self {
        self.muting(|_| true)
    }

    fn muting(mut self, is_muted: impl Fn(&str) -> bool) -> Self {
        let keys =
            self.text(&["config", "-z", "--name-only", "--get-regexp", r"^filter\."]).unwrap_or_default();
        let filters = BTreeSet::from_iter(keys.split('\0').filter_map(|key| Some(key.rsplit_once('.')?.0)));
        for filter in filters.into_iter().filter(|filter| is_muted(filter)) {
            self.settings.extend(
                ["clean=", "smudge=", "process=", "required=false"]
                    .map(|setting| format!("{filter}.{setting}")),
            );
        }
        self
    }

    /// As if the repository were not sparse.
    pub fn whole(mut self) -> Self {
        self.settings.extend(["core.sparseCheckout=false", "index.sparse=false"].map(str::to_owned));
        self
    }

    pub fn variables(&self) -> &Environment {
        &self.variables
    }

    pub fn program(&self) -> &Path {
        &self.program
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
        // Only the user's git starts programs of theirs.
        if self.variables.0.contains_key("PATH") {
            open_files::put_back(&mut command);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// No hook runs, since one may just have come from an agent.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut git = self.beside(&self.program);
        git.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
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

    /// Runs git, and gives what it prints, without the last line break.
    pub fn text(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&succeed(&mut self.command(args))?).trim_end().to_owned())
    }

    /// For a command that talks to a remote, which may never answer.
    pub fn over_network(&self, args: &[&str]) -> Result<()> {
        let mut command = self.command(args);
        let child = command
            .process_group(0)
            .spawn()
            .with_context(|| format!("starting {}", self.program.display()))?;
        let group = Pid::from_raw(child.id().cast_signed());
        let (tell, told) = mpsc::channel();
        std::thread::spawn(move || tell.send(child.wait_with_output()));
        let Ok(output) = told.recv_timeout(Duration::from_mins(NETWORK_MINUTES)) else {
            killpg(group, Signal::SIGTERM).ok();
            bail!("git {} has not ended within {NETWORK_MINUTES} minutes", args[0]);
        };
        check(&command, output?).map(drop)
    }

    /// Runs git with these lines as its input, and gives what it prints.
    pub fn given(&self, args: &[&str], lines: impl IntoIterator<Item: Display>) -> Result<String> {
        let said = self.run_with_input(args, |input| {
            Ok(lines.into_iter().try_for_each(|line| writeln!(input, "{line}"))?)
        })?;
        Ok(String::from_utf8_lossy(&said).trim_end().to_owned())
    }

    /// Runs git with the input that `write` gives, and reads its output meanwhile.
    pub fn run_with_input(
        &self,
        args: &[&str],
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<Vec<u8>> {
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

/// The entries of a list that git has printed with `-z`.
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

/// The git folder that all of a repository's worktrees share.
pub fn common_path(git: &Git) -> Result<PathBuf> {
    git.text(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).map(PathBuf::from)
}

pub fn branch_of(git: &Git) -> Option<String> {
    Some(git.text(&["symbolic-ref", "--quiet", "HEAD"]).ok()?.strip_prefix("refs/heads/")?.to_owned())
}

/// Refuses a git that is too old to land work.
pub fn check_version(git: &Git) -> Result<()> {
    let (said, (major, minor)) = (git.text(&["--version"])?, OLDEST_FOR_LANDING);
    let mut numbers =
        said.trim_start_matches("git version ").split('.').map_while(|part| part.parse::<u32>().ok());
    ensure!(
        numbers.next().zip(numbers.next()).is_none_or(|version| version >= OLDEST_FOR_LANDING),
        "{} is {}, and landing needs {major}.{minor} or later",
        git.program.display(),
        text::one_line(&said, 60)
    );
    Ok(())
}

/// The branch that a checkout is on, if any, without running git.
pub fn branch(checkout: &Path) -> Option<String> {
    let head = String::from_utf8(read_start(&folder_of(checkout)?.join("HEAD"), limits::PATH).ok()?).ok()?;
    Some(text::one_line(head.strip_prefix("ref: refs/heads/")?, 200))
}

/// The git folder that `own` shares with other worktrees.
pub fn common_folder(own: &Path) -> PathBuf {
    own.join(OsStr::from_bytes(
        read_start(&own.join("commondir"), limits::PATH).unwrap_or_default().trim_ascii(),
    ))
}

/// A checkout's own git folder, with links resolved.
pub fn folder_of(checkout: &Path) -> Option<PathBuf> {
    let entry = checkout.join(".git").canonicalize().ok()?;
    if entry.is_dir() {
        return Some(entry);
    }
    let named = String::from_utf8(read_start(&entry, limits::PATH).ok()?).ok()?;
    checkout.join(named.strip_prefix("gitdir: ")?.trim_end_matches(['\r', '\n'])).canonicalize().ok()
}
