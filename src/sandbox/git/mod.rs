//! Lets git work inside a sandbox, and keeps what git would run outside from being written.

mod copy;
pub(super) mod files;
mod filter;
mod index;
pub mod nested;
mod rules;
mod settings;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use anyhow::{Context, Result};
pub use copy::{SettingsCopy, guards_without_filter};
pub use filter::Filter;
pub use index::Checkout;
pub use nested::Nested;
pub use rules::Rules;
pub use settings::{SettingsCheck, values};

use super::processes;

/// git waits for ever on a pipe that an agent has put in the place of a file.
const MOST_SECONDS: u32 = 5;

/// A git command with none of the user's variables, which runs nothing but git itself.
pub fn command(program: &Path) -> Command {
    let mut git = Command::new(program);
    git.env_clear().env("GIT_NO_LAZY_FETCH", "1").env("GIT_NO_REPLACE_OBJECTS", "1").current_dir("/");
    git.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "-c", "protocol.allow=never"]);
    git.arg("--literal-pathspecs");
    processes::limit_time(&mut git, MOST_SECONDS);
    git
}

pub fn run(git: &mut Command, input: &[u8]) -> Result<Output> {
    let _waiting = processes::own_children();
    git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = git.spawn().with_context(|| format!("starting {}", git.get_program().display()))?;
    let stdin = child.stdin.take();
    std::thread::scope(|scope| {
        if let Some(mut stdin) = stdin.filter(|_| !input.is_empty()) {
            scope.spawn(move || stdin.write_all(input));
        }
        Ok(child.wait_with_output()?)
    })
}

/// `folder`, and the git folders of its submodules with theirs.
pub fn with_submodules(folder: &Path) -> Vec<PathBuf> {
    /// The depth of folders under `modules`, which nest.
    const MOST_DEPTH: usize = 8;
    let (mut found, mut unread) = (Vec::new(), vec![(folder.to_owned(), 0)]);
    while let Some((folder, depth)) = unread.pop() {
        let is_git = depth == 0 || folder.join("HEAD").exists();
        let inner = if is_git { folder.join("modules") } else { folder.clone() };
        let entries = inner.read_dir().into_iter().flatten().flatten().filter(|_| depth < MOST_DEPTH);
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        unread.extend(folders.map(|entry| (entry.path(), depth + 1)));
        found.extend(is_git.then_some(folder));
    }
    found
}

pub fn refusal(path: &Path, why: &str) -> String {
    format!(
        "A command could not change {}, a file that the sandbox guards: {why}. To let such a command through, \
         switch to careful mode and run it outside.",
        path.display()
    )
}
