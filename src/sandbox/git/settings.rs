//! git's settings: finding a value in them, and telling whether a change to them is harmless.

use std::{
    path::{Component, Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result, bail, ensure};
use regex::bytes::{RegexSet, RegexSetBuilder};

use crate::model::text;

/// The values of one key, in whichever section. The file is read as text, since git would act on it.
pub fn values<'a>(config: &'a str, key: &'a str) -> impl Iterator<Item = String> + 'a {
    config.lines().filter_map(move |line| {
        let line = line.trim_start_matches(['\u{feff}', ' ', '\t']);
        let pair = if line.starts_with('[') { line.rsplit_once(']')?.1 } else { line };
        let (name, written) = pair.split_once('=')?;
        name.trim().eq_ignore_ascii_case(key).then(|| unquote(written.trim_start()))
    })
}

fn unquote(written: &str) -> String {
    let mut value = String::new();
    let mut is_quoted = false;
    let mut signs = written.chars();
    while let Some(sign) = signs.next() {
        match sign {
            '"' => is_quoted = !is_quoted,
            '\\' => value.extend(signs.next()),
            '#' | ';' if !is_quoted => break,
            sign => value.push(sign),
        }
    }
    value.trim_end().to_owned()
}

pub struct SettingsCheck {
    git: Option<PathBuf>,
    /// Regular expressions for the harmless settings, as `key=value`.
    patterns: Vec<String>,
    compiled: OnceLock<Result<RegexSet, regex::Error>>,
    /// Where a submodule's files may lie.
    pub writable: Vec<PathBuf>,
}

impl SettingsCheck {
    pub fn new(git: Option<PathBuf>, patterns: Vec<String>, writable: Vec<PathBuf>) -> Self {
        Self { git, patterns, compiled: OnceLock::new(), writable }
    }

    /// Passes if all that could run something is as before, and in the same order.
    pub fn check(&self, file: &Path, before: &[u8], after: &[u8]) -> Result<()> {
        if before == after {
            return Ok(());
        }
        let compile = || {
            let whole = self.patterns.iter().map(|pattern| format!("^(?:{pattern})$"));
            RegexSetBuilder::new(whole).unicode(false).dot_matches_new_line(true).build()
        };
        let harmless = self.compiled.get_or_init(compile).as_ref().map_err(Clone::clone)?;
        let others = |content| {
            let mut all = self.list(content)?;
            all.retain(|setting| !harmless.is_match(setting) && !self.places_submodule(file, setting));
            anyhow::Ok(all)
        };
        let before = others(before)?;
        let after = others(after)?;
        let changed = after.iter().find(|one| !before.contains(one));
        match changed.or_else(|| before.iter().find(|one| !after.contains(one))).or(after.first()) {
            Some(setting) if before != after => {
                let key =
                    String::from_utf8_lossy(setting.split(|&byte| byte == b'=').next().unwrap_or_default());
                bail!("{} is not known to be harmless", text::one_line(&key, 100))
            }
            _ => Ok(()),
        }
    }

    /// The settings as git itself reads them, so that no odd spelling means one thing here and another there.
    fn list(&self, content: &[u8]) -> Result<Vec<Vec<u8>>> {
        if content.is_empty() {
            return Ok(Vec::new());
        }
        let mut git = super::command(self.git.as_ref().context("git is not installed")?);
        let output = super::run(git.args(["config", "--no-includes", "-z", "--list", "--file=-"]), content)?;
        ensure!(output.status.success(), "git cannot read the new content");
        let settings = output.stdout.split(|&byte| byte == 0).filter(|setting| !setting.is_empty());
        let spell = |setting: &[u8]| {
            let mut parts = setting.splitn(2, |&byte| byte == b'\n');
            // A `=` in a section's name must not pass for the end of the key.
            let key =
                parts.next().unwrap_or_default().iter().map(|&byte| if byte == b'=' { b'_' } else { byte });
            key.chain([b'=']).chain(parts.next().unwrap_or(b"true").iter().copied()).collect()
        };
        Ok(settings.map(spell).collect())
    }

    /// Whether the setting puts a submodule's files into a writable folder. Anywhere else, a checkout outside
    /// would write the agent's files over the user's.
    fn places_submodule(&self, file: &Path, setting: &[u8]) -> bool {
        let written = setting.strip_prefix(b"core.worktree=").and_then(|path| str::from_utf8(path).ok());
        let Some((folder, written)) = file.parent().zip(written) else { return false };
        let is_plain = |part: Component| !part.as_os_str().as_encoded_bytes().starts_with(b".");
        let holds = |root: &PathBuf, place: &Path| {
            place.strip_prefix(root).is_ok_and(|below| below.components().next().is_some_and(is_plain))
        };
        folder.iter().any(|part| part == "modules")
            && folder
                .join(written)
                .canonicalize()
                .is_ok_and(|place| self.writable.iter().any(|root| holds(root, &place)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_reads_the_same_however_it_is_spelled() {
        let config = "\u{feff}[include] path = one ; why\r\n[includeIf \"gitdir:~/a=b/\"]\n\tPath=\"two # too\" # why\n#path = no\n";
        assert_eq!(Vec::from_iter(values(config, "path")), ["one", "two # too"]);
    }

    #[test]
    fn only_settings_that_run_nothing_may_change() {
        let harmless = crate::config::tests::load("").unwrap().containment.harmless.git.clone();
        let settings_check = SettingsCheck::new(which::which("git").ok(), harmless, Vec::new());
        let mine = "[core]\nhooksPath = a\n[alias]\nst = !git status\n";
        let passes = |after: String| {
            settings_check.check(".git/config".as_ref(), mine.as_bytes(), after.as_bytes()).is_ok()
        };
        for more in [
            "[branch \"fix/a=b\"]\nremote = origin\nmerge = refs/heads/main",
            "[remote \"up\"]\nurl = git@example.com:a/b.git\nfetch = +refs/heads/*:refs/remotes/up/*",
            "[user]\nname = Zoë\n[pull]\nrebase",
            "[submodule \"lib\"]\nurl = https://example.com/lib\nactive = true\nupdate = rebase",
        ] {
            assert!(passes(format!("{mine}{more}\n")), "{more}");
        }
        for more in [
            "[core]\nfsmonitor = x",
            "[CORE] FsMonitor = x",
            "[user]\nname = a\\\n\n[core]\npager = x",
            "[core]\nhooksPath = b",
            "[core]\nworktree = /home",
            "[include]\npath = x",
            "[remote \"up\"]\nurl = ext::sh -c x",
            "[remote \"up\"]\nurl = ssh://-oProxyCommand=x/a",
            "[remote \"a.fetch=\"]\nuploadpack = x",
            "[branch \"a\"]\nremote = deep/repository",
            "[submodule \"lib\"]\nupdate = !x",
            "[unclosed",
        ] {
            assert!(!passes(format!("{mine}{more}\n")), "{more}");
        }
        assert!(!passes("[alias]\nst = !git status\n".into()), "a setting of mine is gone");
    }
}
