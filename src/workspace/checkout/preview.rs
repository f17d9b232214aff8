//! What landing a checkout would bring. Nothing is written to the project.

use std::{
    borrow::Cow,
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    ChangedLines, Isolated, Message,
    index::{self, Difference, Entry},
    merge,
    snapshot::{Recorder, Snapshot},
    target,
    work::ClonedRepo,
};
use crate::{
    model::{ChangedFile, FileStatus, Fingerprint, Fix, Landing, Viewed, limits},
    workspace::git::{self, Git},
};

pub struct Preview {
    git: Git,
    /// The tip of the target.
    head: String,
    /// The target as the work is merged into it, and a commit of all that the checkout holds.
    recorded: (String, String),
    since: String,
    work: String,
    changes: Vec<Difference>,
    pub onto: Option<String>,
    /// The agent's own commits, newest first, each with its short id and its subject.
    pub commits: Vec<String>,
    pub conflicts: Vec<String>,
    pub withheld: Vec<PathBuf>,
    /// It began on commits that the project's branch lacks.
    pub began_elsewhere: bool,
    /// It holds just what it held when it last landed, perhaps only as a branch.
    pub is_as_landed: bool,
    /// It differs from where it began, whether or not the project has all that by now.
    pub has_work: bool,
    _objects: Option<tempfile::TempDir>,
}

impl Preview {
    /// Without `onto`, it lands on the branch that the project is on.
    pub fn of(checkout: &Isolated, mut recorder: Recorder, how: Landing, onto: Option<&str>) -> Result<Self> {
        let objects = tempfile::tempdir_in(checkout.folder())?;
        recorder.git = recorder.git.writing_to(objects.path())?;
        recorder.git.ensure_identity();
        let Snapshot { head: tip, commit: work, earlier, withheld, .. } = recorder.checkout(checkout)?;
        let git = recorder.git;
        let (onto, head) = target::choose(&git, &checkout.isolation.project, how, onto)?;
        let ours = merge::settled(&git, checkout, &head)?;
        let most = format!("--max-count={}", limits::CHANGE_EVENTS);
        let commits = git.text(&[
            "log",
            "--no-show-signature",
            "--no-merges",
            "--format=%h %s",
            &most,
            &tip,
            "--not",
            &ours,
        ])?;
        let is_as_landed = earlier.is_some_and(|earlier| {
            earlier.work == work && ClonedRepo::of(checkout, &git, &[]).is_held(&earlier.result, None)
        });
        let has_work = work != checkout.base;
        let recorded = (ours.clone(), work.clone());
        let (since, work, conflicts) = match merge::trees(&git, &ours, &work)? {
            Ok(merged) => (head.clone(), merged, Vec::new()),
            Err(files) => (git.text(&["merge-base", &ours, &work])?, work, files),
        };
        let mut changes = index::differences(&git, &since, &work)?;
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(Self {
            began_elsewhere: !git.descends(&head, &checkout.base),
            onto,
            recorded,
            commits: commits.lines().map(str::to_owned).collect(),
            git,
            head,
            has_work,
            since,
            work,
            changes,
            conflicts,
            withheld,
            is_as_landed,
            _objects: Some(objects),
        })
    }

    /// A preview of what an agent has changed in the merge queue.
    pub fn of_fix(git: Git, Fix { before, after, .. }: &Fix) -> Result<Self> {
        let mut changes = index::differences(&git, before, after).context("git has pruned it since")?;
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(Self {
            git,
            head: String::new(),
            recorded: Default::default(),
            since: before.clone(),
            work: after.clone(),
            changes,
            onto: None,
            commits: Vec::new(),
            conflicts: Vec::new(),
            withheld: Vec::new(),
            began_elsewhere: false,
            is_as_landed: true,
            has_work: true,
            _objects: None,
        })
    }

    /// The commit message that a squash would get.
    pub fn message(&self, message: &Message) -> Result<String> {
        message.for_work(&self.git, &self.recorded.0, &self.recorded.1)
    }

    /// All files, without their hunks.
    pub fn files(&self) -> Result<Vec<ChangedFile>> {
        let listed = self.compare(&["-z", "--numstat"], None)?;
        let counts = HashMap::<_, _>::from_iter(git::names(&listed).filter_map(|line| {
            let mut fields = line.splitn(3, |byte| *byte == b'\t');
            let mut number = || str::from_utf8(fields.next()?).ok()?.parse::<usize>().ok();
            let counts = number().zip(number())?;
            Some((index::path(fields.next()?), counts))
        }));
        let describe = |Difference { path, old, new }: &Difference| {
            let is_submodule = old.iter().chain(new).any(Entry::is_submodule);
            let counts = counts.get(path).filter(|_| !is_submodule);
            let name = path.to_string_lossy().into_owned();
            let modes = [old, new].map(|entry| entry.as_ref().map(|entry| entry.mode.clone()));
            let note = match modes.each_ref().map(Option::as_deref) {
                _ if self.conflicts.contains(&name) => Some("conflicts with the project".to_owned()),
                _ if is_submodule => Some("a submodule".to_owned()),
                [_, Some(ChangedFile::LINK_MODE)] | [Some(ChangedFile::LINK_MODE), None] => {
                    Some("a link".to_owned())
                }
                [Some(ChangedFile::LINK_MODE), _] => Some("no longer a link".to_owned()),
                [Some(old), Some(new)] if old != new => Some(format!("mode {} → {}", &old[3..], &new[3..])),
                _ => counts.is_none().then(|| "binary".to_owned()),
            };
            let (added, removed) = counts.copied().unwrap_or_default();
            ChangedFile {
                path: name,
                status: match (old, new) {
                    (None, _) => FileStatus::Added,
                    (_, None) => FileStatus::Deleted,
                    _ => FileStatus::Modified,
                },
                added,
                removed,
                note,
                runs_outside: false,
                modes,
                is_opaque: counts.is_none(),
                is_uncertain: false,
                version: Fingerprint::of(
                    new.as_ref().map(|new| new.mode.clone() + &new.id).unwrap_or_default(),
                ),
                viewed: Viewed::No,
                diff: String::new(),
            }
        };
        Ok(self.changes.iter().map(describe).collect())
    }

    /// Fills in the hunks of `file`, which has the index `place` in [`Self::files`].
    pub fn add_hunks(&self, place: usize, file: &mut ChangedFile) -> Result<()> {
        if file.is_opaque {
            return Ok(());
        }
        let Difference { path, old, new } = &self.changes[place];
        let patch = self.compare(&["-p"], Some(path))?;
        let text = String::from_utf8_lossy(&patch);
        if let Cow::Owned(_) = text {
            file.is_opaque = true;
            file.note.get_or_insert_with(|| "not UTF-8".to_owned());
        }
        // What follows is of a folder that has taken its name. A change of kind is two patches of its own.
        let own = text.split_inclusive('\n').scan(0, |patches, line| {
            *patches += usize::from(line.starts_with("diff --git "));
            (*patches == 1 || old.is_some() && new.is_some()).then_some(line)
        });
        file.diff = own.skip_while(|line| !line.starts_with("@@")).collect();
        Ok(())
    }

    /// The old and the new content of the file at the index `place`. None where it is absent, or no plain file.
    pub fn contents(&self, place: usize) -> Result<[Option<Vec<u8>>; 2]> {
        let Difference { old, new, .. } = &self.changes[place];
        let [old, new] = [old, new].map(|side| {
            let file = side.as_ref().filter(|entry| entry.is_file());
            file.map(|file| git::succeed(&mut self.git.command(&["cat-file", "blob", &file.id]))).transpose()
        });
        Ok([old?, new?])
    }

    /// Work that conflicts has no lines of the project's latest commit.
    pub fn changed_lines(&self, checkout: &Isolated) -> Result<ChangedLines> {
        let changes = if self.conflicts.is_empty() { &self.changes[..] } else { &[] };
        let patch = match changes.iter().any(|change| change.old.is_some() && change.new.is_some()) {
            true => self.compare(&["-p", "-U0", "--full-index", "--diff-filter=M"], None)?,
            false => Vec::new(),
        };
        let stack = [checkout.path.clone()].into_iter().chain(checkout.parent_folders().cloned()).collect();
        Ok(ChangedLines::new(self.head.clone(), stack, changes, &String::from_utf8_lossy(&patch)))
    }

    fn compare(&self, flags: &[&str], path: Option<&Path>) -> Result<Vec<u8>> {
        let start =
            ["--literal-pathspecs", "-c", "diff.suppressBlankEmpty=false", "diff-tree", "-r", "--no-renames"];
        git::succeed(self.git.command(&start).args(flags).args([&self.since, &self.work, "--"]).args(path))
    }
}
