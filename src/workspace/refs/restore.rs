//! Carries changes of refs over to the repository as it is now, which is how they are undone and redone.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::{HEAD, History, OPERATION, Refs, STASH, head, stack_of, stashes, tips};
use crate::{
    model::{NamedUndo, RefChange, UndoAction, text},
    workspace::{
        self,
        git::{self, Git},
    },
};

const REASON: &str = "pilothouse: undo or redo";

/// Each ref's first and last value. Where someone else has moved it in between, each stretch is a change of its
/// own, the newest first.
pub fn compose<'a>(changes: impl IntoIterator<Item = &'a RefChange>) -> Vec<RefChange> {
    let mut all = BTreeMap::<&str, Vec<RefChange>>::new();
    for change in changes {
        let stretches = all.entry(&change.name).or_default();
        match stretches.first_mut() {
            Some(last) if last.after == change.before => last.after.clone_from(&change.after),
            // The stashes that others have made or dropped count as if they had been so from the start.
            Some(last) if change.name == STASH => {
                let first = stashes(&last.before);
                let left = stashes(&last.after);
                let found = stashes(&change.before);
                let made = found.iter().filter(|line| !left.contains(line));
                let kept = first.iter().filter(|line| found.contains(line) || !left.contains(line));
                (last.before, last.after) = (stack_of(made.chain(kept).copied()), change.after.clone());
            }
            _ => stretches.insert(0, change.clone()),
        }
    }
    all.into_values().flatten().filter(|change| change.before != change.after).collect()
}

/// What is to happen to the refs of one repository.
pub struct RestorePlan<'a> {
    git: Git,
    history: &'a History,
    folder: PathBuf,
    now: Refs,
    /// The planned changes, each from the value that its ref has now.
    steps: Vec<RefChange>,
    pub listed: Vec<NamedUndo>,
}

fn short(id: &str) -> &str {
    id.get(..7).unwrap_or(id)
}

fn plain_name(name: &str) -> String {
    let kinds = [("refs/heads/", "branch"), ("refs/tags/", "tag")];
    let plain =
        kinds.into_iter().find_map(|(start, kind)| Some(format!("{kind} {}", name.strip_prefix(start)?)));
    plain.unwrap_or_else(|| name.to_owned())
}

impl<'a> RestorePlan<'a> {
    /// Plans to take each ref from its `before` to its `after`. Commits made since `spared` stay on their branches.
    pub fn plan(
        user: &Git,
        workspace: &Path,
        history: &'a History,
        changes: &[RefChange],
        spared: Option<Timestamp>,
    ) -> Result<Self> {
        let folder = git::folder_of(workspace).context("the workspace is no longer a repository")?;
        let written =
            ["refs", "logs", "packed-refs", "reftable", "index", HEAD].map(|name| folder.join(name));
        let is_odd = |entry: &ignore::DirEntry| {
            entry.path_is_symlink() || !entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_dir())
        };
        if let Some(odd) = written.iter().flat_map(|place| workspace::walk(place)).find(is_odd) {
            anyhow::bail!(
                "{} is a link or a pipe, through which git could write elsewhere",
                odd.path().display()
            );
        }
        ensure!(
            !changes.iter().any(|change| change.name == OPERATION && change.after.is_some()),
            "the turn began in the middle of a merge or a rebase"
        );
        let git = user.confined_to(workspace).without_filters();
        let now = Refs::read(&git, &folder)?;
        let mut plan = Self { git, history, folder, now, steps: Vec::new(), listed: Vec::new() };
        let mut earlier = plan.now.values.clone();
        for change in changes {
            earlier.remove(&change.name);
            earlier.extend(change.after.clone().map(|value| (change.name.clone(), value)));
        }
        let earlier = Refs { values: earlier, ..Refs::default() };
        let git = plan.git.clone();
        let is_spared = |id: &str| spared.is_some_and(|since| has_new_commits(&git, id, &earlier, since));
        // HEAD sorts first, and a branch needs to know where that will be.
        for change in changes {
            match change.name.as_str() {
                HEAD => plan.plan_head(change, &is_spared),
                STASH => plan.plan_stash(change),
                OPERATION if plan.value(OPERATION) == change.before => {
                    let name = format!("unfinished {}", change.before.clone().unwrap_or_default());
                    plan.list(name, UndoAction::Delete, String::new());
                    plan.steps.push(change.clone());
                }
                OPERATION => {}
                _ => plan.plan_ref(change, &is_spared),
            }
        }
        plan.listed.dedup_by(|row, earlier| row.action == UndoAction::Keep && row == earlier);
        Ok(plan)
    }

    /// The value of a ref after the steps that are planned so far.
    fn value(&self, name: &str) -> Option<String> {
        let planned = self.steps.iter().rfind(|step| step.name == name);
        planned.map_or_else(|| self.now.values.get(name).cloned(), |step| step.after.clone())
    }

    fn list(&mut self, name: String, action: UndoAction, detail: String) {
        self.listed.push(NamedUndo {
            name: text::one_line(&name, 200),
            action,
            detail: text::one_line(&detail, 200),
        });
    }

    fn is_lost(&self, id: &str) -> bool {
        !id.is_empty() && !self.history.is_present(id) && {
            // Objects that no ref leads to change nothing, so this is safe before the user has agreed.
            self.history.put_back();
            self.history.is_empty() || !self.history.is_present(id)
        }
    }

    pub fn moves_head(&self) -> bool {
        self.steps.iter().any(|step| step.name == HEAD)
    }

    fn plan_head(&mut self, change: &RefChange, is_spared: &dyn Fn(&str) -> bool) {
        let now = self.value(HEAD);
        let (from, left) = head(&change.before);
        let (to, branch) = head(&change.after);
        let place = if branch.is_empty() { short(to) } else { branch.trim_start_matches("refs/heads/") };
        let (action, detail) = match branch.is_empty() {
            false if branch == left || branch == head(&now).1 => return,
            true if now == change.after => return,
            _ if now != change.before => {
                (UndoAction::Conflict, format!("it has moved since, so it stays; it was at {place}"))
            }
            true if left.is_empty() && self.git.descends(from, to) && is_spared(from) => {
                (UndoAction::Keep, String::new())
            }
            true if self.is_lost(to) => (UndoAction::Uncovered, format!("git no longer has {place}")),
            _ => (UndoAction::Restore, format!("to {place}")),
        };
        self.steps.extend(action.is_done().then(|| change.clone()));
        self.list(HEAD.to_owned(), action, detail);
    }

    fn plan_ref(&mut self, change: &RefChange, is_spared: &dyn Fn(&str) -> bool) {
        let now = self.value(&change.name);
        let is_in_use = self.now.elsewhere.contains(&change.name);
        let (action, detail) = match (&change.before, &change.after) {
            (_, wanted) if now == *wanted => return,
            (Some(from), None) if is_spared(from) => (UndoAction::Keep, String::new()),
            (Some(from), Some(to))
                if change.name.starts_with("refs/heads/")
                    && self.git.descends(from, to)
                    && is_spared(from) =>
            {
                (UndoAction::Keep, String::new())
            }
            (from, to) if now != *from || is_in_use => {
                let was = to.as_ref().map(|to| format!("; it was at {}", short(to))).unwrap_or_default();
                (UndoAction::Conflict, format!("it has moved since or is in use, so it stays{was}"))
            }
            (_, None) if head(&self.value(HEAD)).1 == change.name && !self.is_only_branch(&change.name) => {
                (UndoAction::Conflict, "it is checked out, so it stays".to_owned())
            }
            (from, None) => {
                (UndoAction::Delete, format!("at {}", short(from.as_deref().unwrap_or_default())))
            }
            (_, Some(to)) if self.is_lost(to) => {
                (UndoAction::Uncovered, format!("git no longer has {}", short(to)))
            }
            (Some(from), Some(to)) => (UndoAction::Restore, format!("from {} to {}", short(from), short(to))),
            (None, Some(to)) => (UndoAction::Restore, format!("at {}", short(to))),
        };
        self.steps.extend(action.is_done().then(|| change.clone()));
        self.list(plain_name(&change.name), action, detail);
    }

    /// A repository's first branch is checked out before it exists.
    fn is_only_branch(&self, branch: &str) -> bool {
        self.now.values.keys().all(|name| !name.starts_with("refs/heads/") || name == branch)
    }

    fn plan_stash(&mut self, change: &RefChange) {
        let value = self.value(STASH);
        let now = stashes(&value);
        let from = stashes(&change.before);
        let to = stashes(&change.after);
        let (newer, older): (Vec<&str>, Vec<_>) =
            now.iter().partition(|line| !from.contains(line) && !to.contains(line));
        let mut wanted = newer;
        for line in to.iter().filter(|line| older.contains(line) || !from.contains(line)) {
            let (id, message) = line.split_once(' ').unwrap_or((line, ""));
            if older.contains(line) {
                wanted.push(line);
            } else if self.is_lost(id) {
                self.list("stash".to_owned(), UndoAction::Uncovered, format!("git no longer has {message}"));
            } else {
                self.list("stash".to_owned(), UndoAction::Restore, message.to_owned());
                wanted.push(line);
            }
        }
        for line in older.iter().filter(|line| !to.contains(line)) {
            self.list(
                "stash".to_owned(),
                UndoAction::Delete,
                line.split_once(' ').unwrap_or_default().1.to_owned(),
            );
        }
        if wanted != now {
            let after = stack_of(wanted);
            self.steps.push(RefChange { name: STASH.to_owned(), before: value.clone(), after });
        }
    }

    /// Drops no stash, since one may have the only copy of a file that could not be restored.
    pub fn spare_stashes(&mut self) {
        let Some(step) = self.steps.iter_mut().find(|step| step.name == STASH) else { return };
        let wanted = stashes(&step.after);
        let spared = stashes(&step.before).into_iter().filter(|line| !wanted.contains(line));
        step.after = Some(Vec::from_iter(spared.chain(wanted.iter().copied())).join("\n"));
        for row in
            self.listed.iter_mut().filter(|row| row.name == "stash" && row.action == UndoAction::Delete)
        {
            row.action = UndoAction::Keep;
        }
    }

    /// Changes the refs, and gives the changes made. Run again, it completes what was cut short.
    pub fn apply(&self) -> Result<Vec<RefChange>> {
        let git = &self.git;
        let mut left = Refs { values: self.now.values.clone(), ..Refs::default() };
        self.steps.iter().for_each(|step| drop(left.values.remove(&step.name)));
        self.history.keep_lost(&self.steps, &left).context("keeping the commits that this cuts off")?;
        let (old_commit, mut has_quit) = (git.commit(HEAD), false);
        let mut steps = Vec::from_iter(&self.steps);
        // A branch that goes can be in the way of one that comes, as `fix/a` is of `fix`.
        steps.sort_by_key(|step| (step.name != OPERATION, step.name != HEAD, step.after.is_some()));
        for RefChange { name, before, after } in steps {
            let old = before.as_deref().unwrap_or_default();
            match (name.as_str(), after) {
                (OPERATION, _) => has_quit = git.text(&[old, "--quit"]).is_ok(),
                (STASH, _) => self.stack(&stashes(after))?,
                (HEAD, _) => drop(match head(after) {
                    (id, "") => git.text(&["update-ref", "--no-deref", "-m", REASON, HEAD, id])?,
                    (_, branch) => git.text(&["symbolic-ref", "-m", REASON, HEAD, branch])?,
                }),
                (_, Some(id)) => drop(git.text(&["update-ref", "-m", REASON, name, id, old])?),
                (_, None) => drop(git.text(&["update-ref", "-d", name, old])?),
            }
        }
        // The index follows HEAD, and keeps what was staged where it can.
        match (old_commit, git.commit(HEAD)) {
            (old, new) if old == new && !has_quit => {}
            (Some(old), Some(new))
                if !has_quit && git.text(&["read-tree", "-m", "-i", &old, &new]).is_ok() => {}
            _ => drop(git.text(&["reset", "--quiet"])?),
        }
        ensure!(
            super::half_done(&self.folder).is_none() || !has_quit,
            "git is still in the middle of a command"
        );
        Ok(self.steps.iter().filter(|step| step.name != OPERATION).cloned().collect())
    }

    /// The new stack is put on top of the old one, so that no stash is ever missing.
    fn stack(&self, wanted: &[&str]) -> Result<()> {
        if wanted.is_empty() {
            return self.git.text(&["update-ref", "-d", STASH]).map(drop);
        }
        for (id, message) in wanted.iter().rev().map(|line| line.split_once(' ').unwrap_or((line, "stash"))) {
            self.git.text(&["update-ref", "--create-reflog", "-m", message, STASH, id])?;
        }
        let count: usize = self.git.text(&["rev-list", "--walk-reflogs", "--count", STASH, "--"])?.parse()?;
        for place in (wanted.len()..count).rev() {
            self.git.text(&["reflog", "delete", "--rewrite", &format!("{STASH}@{{{place}}}")])?;
        }
        Ok(())
    }
}

/// Whether `id` leads to commits that `earlier` does not, other than older ones that came from a remote.
fn has_new_commits(git: &Git, id: &str, earlier: &Refs, since: Timestamp) -> bool {
    let known =
        earlier.values.iter().filter(|(name, _)| *name != STASH).flat_map(|(name, value)| tips(name, value));
    let lines = Vec::from_iter(known.map(|tip| format!("^{tip}")).chain([id.to_owned()]));
    let finds = |filter: &[&str]| {
        let list = [&["rev-list", "-1", "--ignore-missing", "--stdin"], filter].concat();
        !git.given(&list, &lines).is_ok_and(|found| found.is_empty())
    };
    finds(&["--not", "--remotes"]) || finds(&[&format!("--max-age={}", since.as_second())])
}
