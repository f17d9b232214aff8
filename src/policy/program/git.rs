//! The secrets that a git command takes in or prints, though its words do not name them.

use std::path::{Path, PathBuf};

use super::{
    Call,
    arguments::{Argument, Parsed},
};
use crate::{
    config::{
        knowledge::{Role, Sweep},
        without_dots,
    },
    model::Class,
    policy::{
        Finding,
        repository::{Repository, Setting, Tracking, top_of},
        secrets::has_credential,
        shell::Walk,
        value::{NAME, Value},
    },
};

/// The path that a pathspec leaves out, if it is of that kind.
pub(super) fn excluded(pathspec: &str) -> Option<&str> {
    [":!", ":^", ":(exclude)"].iter().find_map(|sign| pathspec.strip_prefix(sign))
}

/// Whether a pathspec takes in a file. None if it leaves that file out.
fn selects(pathspec: &Value, file: &Path, cwd: &Path, top: &Path) -> Option<bool> {
    let spelled = pathspec.spelled();
    let left_out = excluded(&spelled);
    let path = match left_out.unwrap_or(&spelled).strip_prefix(":/") {
        Some(from_top) => top.join(from_top),
        None => without_dots(&cwd.join(left_out.unwrap_or(&spelled))),
    };
    // git's star takes slashes too, and the shell's takes no hidden file.
    let glob = path.to_string_lossy().replace('*', "{*,*/**/*}");
    let is_hidden = file.strip_prefix(cwd).is_ok_and(|below| below.to_string_lossy().starts_with('.'));
    let matches = file.starts_with(&path)
        || fast_glob::glob_match(&glob, file.as_os_str().as_encoded_bytes())
            && !(is_hidden && pathspec.is_glob() && !spelled.starts_with('.'));
    if left_out.is_some() { (!matches).then_some(false) } else { Some(matches || pathspec.contains(NAME)) }
}

impl Walk<'_> {
    /// Notes the secret files that it reaches without naming them.
    pub(super) fn sweep(&mut self, sweep: Sweep, class: Class, call: &Call, operands: &[Argument]) {
        let classifier = self.classifier;
        // What is no file in `git diff` is a commit.
        let paths_begin =
            call.positions().find(|position| &*call.line[*position] == "--").unwrap_or(usize::MAX);
        let is_path = |(_, position, word): &&Argument| {
            class > Class::Read
                || *position > paths_begin
                || word.starts_with(':')
                || word.spelled().contains('*')
                || self.absolute_paths(word).iter().any(|place| place.exists())
        };
        let (paths, commits): (Vec<_>, Vec<_>) =
            operands.iter().filter(|(role, ..)| *role == Role::Read).partition(is_path);
        if commits.len() > 1 {
            return;
        }
        let pathspecs = Vec::from_iter(paths.iter().map(|(.., word)| word));
        let is_narrowed = pathspecs.iter().any(|word| !word.starts_with(':') || word.starts_with(":/"));
        for cwd in self.state.cwds.clone().iter().filter(|cwd| cwd.starts_with(&classifier.context.workspace))
        {
            let top = top_of(cwd).filter(|top| top.starts_with(&classifier.context.workspace)).unwrap_or(cwd);
            let Some(mut files) = classifier.secrets_below(top) else {
                return self.note(call.finding(
                    Class::Risky,
                    "takes in too many files to check for secrets",
                    &[],
                ));
            };
            let made = self.state.made_paths().iter().filter(|path| !path.exists() && path.starts_with(top));
            files.extend(made.filter(|path| classifier.is_secret(&classifier.short(path))).cloned());
            let is_taken = |file: &PathBuf| {
                let selected: Option<Vec<_>> =
                    pathspecs.iter().map(|word| selects(word, file, cwd, top)).collect();
                selected.is_some_and(|selected| !is_narrowed || selected.contains(&true))
                    && !file.is_symlink()
                    && !file.iter().any(|part| part == ".git")
                    && file.parent().and_then(top_of).is_none_or(|own| top.starts_with(own))
            };
            files.retain(is_taken);
            let tracking = match Repository::around(top, classifier.git.as_ref()) {
                Some(repository) => repository.tracking(&files),
                None => vec![Tracking::Untracked; files.len()],
            };
            for (file, tracking) in files.into_iter().zip(tracking) {
                let is_swept = match tracking {
                    Tracking::Unchanged => false,
                    Tracking::Staged => sweep == Sweep::Staged || !commits.is_empty(),
                    Tracking::Modified => sweep > Sweep::Staged,
                    Tracking::Untracked => sweep >= Sweep::Untracked,
                    Tracking::Ignored => sweep == Sweep::Ignored,
                };
                if is_swept {
                    let finding = match class {
                        Class::Read => classifier.exposed_secret("would print from", file),
                        // A rule that lets it be read does not let it be committed.
                        _ => Finding { target: None, ..classifier.exposed_secret("would take in", file) },
                    };
                    self.note(finding.at(call.whole_span()));
                }
            }
        }
    }

    pub(super) fn repositories(&self) -> Vec<Repository<'_>> {
        self.state
            .cwds
            .iter()
            .filter_map(|cwd| Repository::around(cwd, self.classifier.git.as_ref()))
            .collect()
    }

    /// Notes a login among the settings that it prints.
    pub(super) fn check_settings(&mut self, call: &Call, parsed: &Parsed, operands: &[Argument]) {
        let is_config = call.is_subcommand("config");
        let mut words = operands.iter().map(|(.., word)| word.to_lowercase());
        let wanted = words.find(|word| !matches!(word.as_str(), "get" | "list"));
        let is_printed = |setting: &&Setting| match &wanted {
            _ if is_config && parsed.has(&["--global", "--system"]) && setting.is_local => false,
            Some(key) if is_config && !parsed.has(&["--get-regexp", "--regexp", "--get-urlmatch"]) => {
                setting.key.to_lowercase() == *key || !Value::from(key).is_known()
            }
            Some(pattern) if is_config => {
                let regex =
                    regex::bytes::RegexBuilder::new(pattern).unicode(false).case_insensitive(true).build();
                regex.ok().is_none_or(|regex| regex.is_match(setting.key.as_bytes()))
            }
            _ => is_config || setting.key.ends_with("url") || setting.key.starts_with("url."),
        };
        // A sandbox shows the user's own settings without their logins.
        let is_secret = |setting: &&Setting| {
            (setting.is_local || !self.classifier.context.sandboxed)
                && has_credential(&format!("{}={}", setting.key, setting.value))
        };
        let settings = Vec::from_iter(self.repositories().iter().flat_map(Repository::settings));
        if settings.iter().filter(is_printed).any(|setting| is_secret(&setting)) {
            let mut finding = call.finding(Class::Risky, "would print a login that git's settings hold", &[]);
            if let Some(cause) = &mut finding.cause {
                cause.words.extend(call.positions());
            }
            self.note(finding.at(call.whole_span()).guarded());
        }
    }
}
