//! Works out the runs that a candidate must pass, and the shell script of each.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{failure::CommandKind, scratch::Scratch, steps::Prepared};
use crate::{
    model::{Landing, limits, text},
    workspace::{
        checkout::{Candidate, blob_in, hooks, target},
        commands,
        git::Git,
    },
};

/// A script ends with this code plus the place of the step that has failed.
const FIRST_CODE: i32 = 100;

#[derive(Clone)]
pub enum Run {
    CommitHooks,
    /// It has a clone of its own, since a commit hook may rewrite files.
    PushHook,
    /// `kept` are the check's scripts that run as the target has them.
    Check {
        commit: String,
        kept: Vec<PathBuf>,
    },
}

/// Commands that must all succeed, each with its name for a person.
#[derive(Default)]
pub struct Script(Vec<(CommandKind, String, String)>);

fn quote(word: impl AsRef<Path>) -> String {
    shlex::try_quote(&word.as_ref().to_string_lossy()).unwrap_or_default().into_owned()
}

impl Script {
    fn add(&mut self, kind: CommandKind, what: impl Into<String>, command: impl AsRef<str>) {
        self.0.push((kind, what.into(), format!("/bin/sh -c {}", quote(command.as_ref()))));
    }

    pub fn text(&self) -> String {
        let steps =
            (FIRST_CODE..).zip(&self.0).map(|(code, (_, _, command))| format!("{command} || exit {code}\n"));
        "exec </dev/null 2>&1\n".to_owned() + &String::from_iter(steps)
    }

    /// The step that has failed. Without an exit code, that is the last. None if the script has not run.
    pub fn failed(&self, code: Option<i32>) -> Option<(CommandKind, &str)> {
        let step = code.map_or(self.0.last(), |code| self.0.get(usize::try_from(code - FIRST_CODE).ok()?));
        step.map(|(kind, what, _)| (*kind, what.as_str()))
    }
}

/// The runs that a candidate must pass, in order. It blocks.
pub fn all(prepared: &Prepared, git: &Git) -> Vec<Run> {
    let Prepared { gate, entry, candidate: Candidate { base, commits, .. }, .. } = prepared;
    let mut runs = Vec::new();
    runs.extend(gate.hooks.iter().any(|hook| *hook != hooks::PRE_PUSH).then_some(Run::CommitHooks));
    runs.extend(gate.hooks.contains(&hooks::PRE_PUSH).then_some(Run::PushHook));
    // The newest commit comes first, since it is the likeliest to fail.
    for commit in commits.iter().rev().filter(|_| gate.check.is_some()) {
        let is_allowed = |path: &Path| {
            entry.options.allow.iter().any(|own| path.starts_with(own.trim_start_matches("./")))
        };
        let is_changed =
            |path: &Path| blob_in(git, base, path).is_some_and(|old| Some(old) != blob_in(git, commit, path));
        let kept =
            Vec::from_iter(gate.scripts().into_iter().filter(|path| !is_allowed(path) && is_changed(path)));
        // Work cannot get past the check by changing it, nor leave the target red under the new one.
        runs.extend((!kept.is_empty()).then(|| Run::Check { commit: commit.clone(), kept }));
        runs.push(Run::Check { commit: commit.clone(), kept: Vec::new() });
    }
    runs
}

impl Run {
    /// Makes the run's clone and its script. It blocks.
    pub fn prepare(&self, prepared: &Prepared, git: &Git) -> Result<(Scratch, Script)> {
        let Prepared { inputs, gate, candidate, .. } = prepared;
        let project = inputs.project();
        let mut script = Script::default();
        let commit = if let Self::Check { commit, .. } = self { commit } else { &candidate.result };
        let scratch = Scratch::new(inputs, git, gate, commit, !matches!(self, Self::Check { .. }))?;
        let update = commands::implied_update(&project, scratch.path());
        for command in gate.setup.iter().chain(&update) {
            script.add(CommandKind::Check, format!("the set-up `{}`", text::one_line(command, 60)), command);
        }
        match self {
            Self::CommitHooks => add_commit_hooks(prepared, git, &scratch, &mut script)?,
            Self::PushHook => add_push_hook(prepared, git, &scratch, &mut script)?,
            Self::Check { kept, .. } => {
                // A script that is neither tracked nor an installed package exists only in the user's own folder.
                let is_only_mine = |path: &&PathBuf| {
                    let is_tracked = |commit| blob_in(git, commit, path).is_some();
                    !is_tracked(&candidate.base)
                        && (is_tracked(commit) || !scratch.path().join(path).exists())
                        && project.join(path).is_file()
                };
                for path in gate.scripts().iter().filter(is_only_mine) {
                    hooks::restore(&project, scratch.path(), path)?;
                }
                let restoring = kept.iter().map(|path| {
                    format!("git --literal-pathspecs checkout -q {} -- {} && ", candidate.base, quote(path))
                });
                let check = gate.check.as_deref().unwrap_or_default();
                let place = match candidate
                    .commits
                    .last()
                    .is_some_and(|last| last != commit && *commit != candidate.base)
                {
                    true => format!(
                        " at the commit \"{}\"",
                        text::one_line(
                            &git.text(&["log", "-1", "--no-show-signature", "--format=%s", commit])?,
                            60
                        )
                    ),
                    false => String::new(),
                };
                let command = format!("{}exec /bin/sh -c {}", String::from_iter(restoring), quote(check));
                script.add(
                    CommandKind::Check,
                    format!("the check `{}`{place}", text::one_line(check, 60)),
                    command,
                );
            }
        }
        Ok((scratch, script))
    }
}

/// Puts the user's own hook files into the clone, and gives the script that stages them.
fn restore_hook_files(prepared: &Prepared, git: &Git, scratch: &Scratch) -> Result<String> {
    let project = prepared.inputs.project();
    let mut staging = String::new();
    for path in hooks::own_files(git, &project, &prepared.candidate.files)? {
        hooks::restore(&project, scratch.path(), &path)?;
        staging += &format!("git --literal-pathspecs add -A -- {} 2>/dev/null\n", quote(path));
    }
    Ok(staging)
}

/// The hooks see all of the work as staged on its base, as they would before one commit of it.
fn add_commit_hooks(prepared: &Prepared, git: &Git, scratch: &Scratch, script: &mut Script) -> Result<()> {
    let Prepared { entry, work, gate, candidate: Candidate { base, result, .. }, .. } = prepared;
    let staging = restore_hook_files(prepared, git, scratch)?;
    let staging = format!("git reset -q --soft {base} || exit\n{staging}true");
    script.add(CommandKind::Hook, "staging it for your hooks", staging);
    let has_merge_commit = entry.options.how == Landing::Merge && *result != work.commit;
    let name = |hook: &str| format!("your {hook} hook");
    if gate.hooks.contains(&hooks::PRE_MERGE_COMMIT) && has_merge_commit {
        script.add(CommandKind::Hook, name(hooks::PRE_MERGE_COMMIT), "git hook run pre-merge-commit");
    }
    if gate.hooks.contains(&hooks::PRE_COMMIT) {
        script.add(CommandKind::Hook, name(hooks::PRE_COMMIT), "git hook run pre-commit");
    }
    if gate.hooks.contains(&hooks::COMMIT_MSG) {
        let most = format!("--max-count={}", limits::CHECKED_COMMITS);
        let new = git.text(&["rev-list", "--no-merges", &most, result, "--not", base, "--remotes"])?;
        let given = Some(result.as_str()).filter(|_| has_merge_commit && entry.options.message.is_some());
        let each = format!(
            "for commit in {}; do git log -1 --no-show-signature --format=%B $commit > .git/COMMIT_EDITMSG && git hook run commit-msg -- .git/COMMIT_EDITMSG || {{ git log -1 --format='The message that fails: %s' $commit; exit 1; }}; done",
            Vec::from_iter(new.lines().chain(given)).join(" ")
        );
        script.add(CommandKind::Message, name(hooks::COMMIT_MSG), each);
    }
    Ok(())
}

/// Runs the hook as the push would, whose own git runs none. `git hook run` passes on no input before git 2.40.
fn add_push_hook(prepared: &Prepared, git: &Git, scratch: &Scratch, script: &mut Script) -> Result<()> {
    let Prepared { inputs, entry, work, candidate: Candidate { result, .. }, .. } = prepared;
    let (remote, branch) = match work.onto.clone().filter(|_| entry.options.how.moves_target()) {
        Some(onto) => (target::remote_of(git, &onto), onto),
        None => ("origin".to_owned(), inputs.checkout()?.isolation.branch),
    };
    let known = git.commit(&format!("refs/remotes/{remote}/{branch}"));
    // Many hooks ignore their input, and go by HEAD and its upstream.
    let clone = git.within(scratch.path());
    let name = format!("refs/heads/{branch}");
    clone.text(&["update-ref", &name, result])?;
    clone.text(&["symbolic-ref", "HEAD", &name])?;
    if known.is_some() {
        clone.text(&["config", "--", &format!("branch.{branch}.remote"), &remote])?;
        clone.text(&["config", "--", &format!("branch.{branch}.merge"), &name])?;
    }
    // The clone's address has no login in it.
    let address = clone.text(&["remote", "get-url", "--push", "--", &remote]);
    let line = format!("{name} {result} {name} {}", known.unwrap_or_else(|| "0".repeat(result.len())));
    // The push uploads LFS files itself, outside the sandbox.
    let command = format!(
        "{}echo {} | GIT_LFS_SKIP_PUSH=1 \"$(git rev-parse --path-format=absolute --git-path hooks)/pre-push\" {} {}",
        restore_hook_files(prepared, git, scratch)?,
        quote(line),
        quote(&remote),
        quote(address.as_ref().unwrap_or(&remote)),
    );
    script.add(CommandKind::Hook, "your pre-push hook", command);
    Ok(())
}
