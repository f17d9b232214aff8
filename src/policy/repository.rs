//! What the classifier asks of the user's git: settings, remotes, and which files it would take in.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

/// Runs git at the top of a checkout, in a way that starts nothing of the agent's. None if git fails.
pub type RunGit = Arc<dyn Fn(&Path, &[&str]) -> Option<Vec<u8>> + Send + Sync>;

/// The most paths in one call of git.
const AT_ONCE: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tracking {
    Unchanged,
    /// It differs from the last commit, and not from the index.
    Staged,
    Modified,
    Untracked,
    Ignored,
}

pub struct Setting {
    /// It is the repository's own, and not the user's or the system's.
    pub is_local: bool,
    pub key: String,
    pub value: String,
}

pub struct Repository<'a> {
    run: &'a RunGit,
    pub top: PathBuf,
}

/// The top of the checkout in which a folder lies.
pub fn top_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

impl<'a> Repository<'a> {
    pub fn around(folder: &Path, run: Option<&'a RunGit>) -> Option<Self> {
        Some(Self { run: run?, top: top_of(folder)?.to_owned() })
    }

    fn text(&self, args: &[&str]) -> Option<String> {
        Some(String::from_utf8_lossy(&(self.run)(&self.top, args)?).trim_end().to_owned())
    }

    pub fn settings(&self) -> Vec<Setting> {
        let listed = self.text(&["config", "-z", "--list", "--show-scope"]).unwrap_or_default();
        let setting = |[scope, pair]: &[&str; 2]| {
            let (key, value) = pair.split_once('\n').unwrap_or((pair, ""));
            Setting { is_local: matches!(*scope, "local" | "worktree"), key: key.into(), value: value.into() }
        };
        Vec::from_iter(listed.split('\0')).as_chunks().0.iter().map(setting).collect()
    }

    /// The git folder that it shares with other worktrees.
    pub fn common_folder(&self) -> Option<String> {
        self.text(&["rev-parse", "--path-format=absolute", "--git-common-dir"])
    }

    /// The remote that a transfer means when it names none.
    pub fn default_remote(&self, is_push: bool) -> String {
        let branch = self.text(&["symbolic-ref", "--short", "HEAD"]).unwrap_or_default();
        let keys = [
            format!("branch.{branch}.pushremote"),
            "remote.pushdefault".into(),
            format!("branch.{branch}.remote"),
        ];
        let settings = self.settings();
        let value = |key: &String| settings.iter().rfind(|setting| setting.key == *key);
        let chosen = keys[if is_push { 0 } else { 2 }..].iter().find_map(value);
        chosen.map_or_else(|| "origin".to_owned(), |setting| setting.value.clone())
    }

    /// Where a remote leads, after git has rewritten its addresses.
    pub fn addresses(&self, remote: &str, is_push: bool) -> Vec<String> {
        let which: &[&str] = if is_push { &["--push", "--all"] } else { &[] };
        let listed = self.text(&[&["remote", "get-url"], which, &["--", remote]].concat());
        listed.unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// How git tracks each of these files, which need not exist. One about which git says nothing is untracked.
    pub fn tracking(&self, files: &[PathBuf]) -> Vec<Tracking> {
        let mut all = Vec::new();
        for files in files.chunks(AT_ONCE) {
            let names = Vec::from_iter(
                files.iter().map(|file| file.strip_prefix(&self.top).unwrap_or(file).to_string_lossy()),
            );
            let mut args = vec!["--literal-pathspecs", "ls-files", "-ztcmo", "--exclude-standard", "--"];
            args.extend(names.iter().map(|name| &**name));
            let listed = self.text(&args);
            let mut args =
                vec!["--literal-pathspecs", "diff", "--cached", "-z", "--name-only", "--no-renames", "--"];
            args.extend(names.iter().map(|name| &**name));
            let staged = self.text(&args).unwrap_or_default();
            for (file, name) in files.iter().zip(&names) {
                let lines = || listed.iter().flat_map(|listed| listed.split('\0'));
                let has = |tag: &str| lines().any(|line| line.strip_prefix(tag) == Some(name));
                all.push(match file.symlink_metadata() {
                    Ok(_) if has("C ") => Tracking::Modified,
                    _ if staged.split('\0').any(|staged| staged == name) => Tracking::Staged,
                    _ if has("H ") || has("S ") => Tracking::Unchanged,
                    Ok(_) if listed.is_some() && !has("? ") => Tracking::Ignored,
                    Err(_) if self.text(&["check-ignore", "-q", "--", name]).is_some() => Tracking::Ignored,
                    _ => Tracking::Untracked,
                });
            }
        }
        all
    }
}
