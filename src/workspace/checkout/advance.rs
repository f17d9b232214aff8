//! Moves the project's branch, index and files to a new commit, all or not at all.
//!
//! A process of its own does it, so that it outlives the daemon. Every new file is written beside the project's
//! first, and the old ones are only moved aside. Moving the branch comes last, and decides: whatever is cut
//! short before that is taken back.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File},
    io,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use cap_std::fs::Dir;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde::{Deserialize, Serialize};

use super::{
    Isolated, LandingRecord,
    filters::Filters,
    index::{self, Difference},
    target::CheckedOut,
};
use crate::{
    config::remove_tree,
    model::{Environment, text},
    workspace::git::{self, Git},
};

/// The folder at the top of the project in which files are staged during a landing.
pub const STAGING: &str = ".pilothouse-landing";
/// For the reflog.
const REASON: &str = "pilothouse: land";
/// The first argument with which this binary is that process.
const STAGE: &str = "advance-project";
/// Two files in the staging folder. The first lists the moves, and the second exists once git is at work.
const MOVES: &str = "moves";
const GIT_AT_WORK: &str = "git-at-work";
/// A lock file that git made within this many seconds of starting its work is ours.
const OWN_LOCK_SECONDS: i64 = 10;

/// A landing that has begun.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Pending {
    pub branch: String,
    pub from: String,
    /// Its `result` is where the branch goes.
    pub landmark: LandingRecord,
    #[serde(default)]
    pub checked_out: CheckedOut,
    /// It takes the last landing back.
    #[serde(default)]
    pub is_undo: bool,
}

#[derive(Serialize, Deserialize)]
struct Move {
    path: OsString,
    /// The new file's inode, size and time, by which it is recognised later.
    new: Option<(u64, u64, i64, i64)>,
}

fn identity(path: &Path) -> Option<(u64, u64, i64, i64)> {
    path.symlink_metadata().ok().map(|facts| (facts.ino(), facts.size(), facts.mtime(), facts.mtime_nsec()))
}

/// `lock` keeps other landings out of the project, and is held until the process has ended.
pub(super) fn run(checkout: &mut Isolated, git: &Git, pending: Pending, lock: &File) -> Result<()> {
    let advance = Advance::new(checkout, git, &pending);
    if let Some(advance) = &advance {
        advance.check(&advance.changes()?).context("nothing was changed")?;
    }
    checkout.pending = Some(pending.clone());
    checkout.save().context("nothing was changed")?;
    if advance.is_none() {
        let moved =
            git.text(&["update-ref", "-m", REASON, &pending.branch, &pending.landmark.result, &pending.from]);
        conclude(checkout, git)?;
        return moved.map(drop).context("nothing was changed");
    }
    let mut command = git.beside("/proc/self/exe".as_ref());
    command
        .arg0("pilothouse")
        .arg(STAGE)
        .args([checkout.folder(), git.program()])
        .stdin(lock.try_clone()?)
        .process_group(0);
    let output = command.spawn().and_then(|child| {
        let group = Pid::from_raw(child.id().cast_signed());
        let output = child.wait_with_output()?;
        // A git that has outlived it must not write during the recovery.
        if output.status.code().is_none() {
            killpg(group, Signal::SIGKILL).ok();
        }
        Ok(output)
    });
    *checkout = Isolated::read(checkout.folder()).context("the checkout's record is gone")?;
    let has_moved = recover(checkout, git)?;
    let output = output.context("nothing was changed")?;
    match text::one_line(&String::from_utf8_lossy(&output.stderr), 600) {
        _ if output.status.success() || has_moved => Ok(()),
        said if said.is_empty() => {
            bail!("nothing was changed, since the landing was cut short ({})", output.status)
        }
        said => bail!(said),
    }
}

/// None unless `args` ask for that process. Otherwise its exit code.
pub fn run_stage(args: &[OsString]) -> Option<u8> {
    let [stage, folder, program] = args else { return None };
    let run = || {
        let mut checkout = Isolated::read(folder.as_ref()).context("the checkout's record is gone")?;
        let git = Git::of_user(program.as_ref(), &checkout.isolation.project, &Environment::current());
        let pending = checkout.pending.clone().context("no landing has begun")?;
        let moved = Advance::new(&checkout, &git, &pending).context("its branch has no files")?.forward();
        match (moved, conclude(&mut checkout, &git)) {
            (Ok(()), _) | (_, Ok(true)) => Ok(()),
            (Err(error), Ok(false)) => Err(error.context("nothing was changed")),
            (Err(error), Err(stuck)) => Err(anyhow!("{error:#}. {stuck:#}")),
        }
    };
    // Nobody reads the message if the daemon has gone.
    let tell =
        |error: anyhow::Error| io::Write::write_all(&mut io::stderr(), format!("{error:#}").as_bytes());
    (stage == STAGE).then(|| run().map_err(tell).map_or(1, |()| 0))
}

/// The same as [`conclude`], once the process has died.
pub(super) fn recover(checkout: &mut Isolated, git: &Git) -> Result<bool> {
    if let Some(advance) = checkout.pending.as_ref().and_then(|pending| Advance::new(checkout, git, pending))
    {
        advance.drop_own_locks();
    }
    conclude(checkout, git)
}

/// Ends a landing that has begun, in the way that its branch says. Gives whether it has landed.
fn conclude(checkout: &mut Isolated, git: &Git) -> Result<bool> {
    let Some(pending) = checkout.pending.clone() else { return Ok(false) };
    let has_moved = match pending.is_undo {
        false => git.descends(&pending.branch, &pending.landmark.result),
        true => !git.descends(&pending.branch, &pending.from),
    };
    if let Some(advance) = Advance::new(checkout, git, &pending) {
        if has_moved {
            advance.tidy();
        } else {
            advance
                .back()
                .context("The landing stopped part of the way, and is taken back when you land again")?;
        }
        remove_tree(&advance.staging).ok();
    }
    if has_moved {
        checkout.landed = if pending.is_undo {
            pending.landmark.earlier.map(|earlier| *earlier)
        } else {
            Some(pending.landmark)
        };
    }
    checkout.pending = None;
    // On a full disk the record stays as it is, and leads to the same end next time.
    checkout.save().ok();
    Ok(has_moved)
}

struct Advance<'a> {
    project: PathBuf,
    staging: PathBuf,
    git: Git,
    branch: &'a str,
    from: &'a str,
    to: &'a str,
}

impl<'a> Advance<'a> {
    /// None if the branch has no files to move.
    fn new(checkout: &Isolated, git: &Git, pending: &'a Pending) -> Option<Self> {
        let Pending { branch, from, landmark, checked_out, .. } = pending;
        let project = match checked_out {
            CheckedOut::InProject => &checkout.isolation.project,
            CheckedOut::InWorktree(folder) => Some(folder).filter(|folder| folder.is_dir())?,
            CheckedOut::Nowhere => return None,
        };
        Some(Self {
            project: project.clone(),
            staging: project.join(STAGING),
            git: git.within(project),
            branch,
            from,
            to: &landmark.result,
        })
    }

    fn open(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.project, cap_std::ambient_authority())
    }

    /// Nothing lies below a link.
    fn at(&self, path: &Path) -> Option<fs::Metadata> {
        let is_below_link = path.ancestors().skip(1).any(|folder| self.project.join(folder).is_symlink());
        self.project.join(path).symlink_metadata().ok().filter(|_| !is_below_link)
    }

    fn changes(&self) -> Result<Vec<Difference>> {
        index::differences(&self.git, self.from, self.to)
    }

    /// Refuses if anything of the user's would be overwritten.
    fn check(&self, changes: &[Difference]) -> Result<()> {
        let index = git::folder_of(&self.project).context("the project is no repository")?.join("index");
        let lock = index.with_added_extension("lock");
        ensure!(
            !lock.exists(),
            "another git is at work in the project. If none is, delete {}",
            lock.display()
        );
        // On a copy of the index, so that a kill leaves no lock. git goes by its time.
        let scratch = tempfile::tempdir()?;
        let copy = scratch.path().join("index");
        let written = index.metadata()?.modified()?;
        fs::copy(&index, &copy)
            .and_then(|_| File::open(&copy)?.set_modified(written))
            .context("copying the index")?;
        let git = self.git.clone().with("GIT_INDEX_FILE", &copy);
        git.text(&["update-index", "-q", "--refresh"]).ok();
        let mut own = BTreeSet::new();
        for list in [&["diff-files"][..], &["diff-index", "--cached", self.from]] {
            let listed = git::succeed(git.command(list).args(["-z", "--name-only", "--ignore-submodules"]))?;
            own.extend(git::names(&listed).map(index::path));
        }
        let going = BTreeSet::from_iter(
            changes.iter().filter(|change| change.old.is_some()).map(|change| change.path.as_path()),
        );
        let at = |path: &Path| self.at(path);
        let is_in_the_way = |Difference { path, old, new }: &&Difference| {
            let is_blocked =
                |folder: &Path| at(folder).is_some_and(|facts| !facts.is_dir()) && !going.contains(folder);
            let stays = |entry: ignore::DirEntry| {
                !entry.file_type().is_some_and(|kind| kind.is_dir())
                    && !entry.path().strip_prefix(&self.project).is_ok_and(|inner| going.contains(inner))
            };
            let is_taken = match (at(path), new) {
                (Some(facts), Some(new)) if facts.is_dir() => {
                    !new.is_submodule() && crate::workspace::walk(&self.project.join(path)).any(stays)
                }
                (Some(_), Some(_)) => old.is_none(),
                _ => false,
            };
            own.contains(path) || is_taken || new.is_some() && path.ancestors().skip(1).any(is_blocked)
        };
        let blocked = Vec::from_iter(
            changes.iter().filter(is_in_the_way).map(|change| change.path.display().to_string()),
        );
        ensure!(blocked.is_empty(), "the project's own files are in the way: {}", text::some_of(&blocked));
        // It also knows the edits that `--assume-unchanged` hides.
        git.text(&["read-tree", "--dry-run", "--no-recurse-submodules", "-m", "-u", self.from, self.to])?;
        Ok(())
    }

    fn forward(&self) -> Result<()> {
        let git = &self.git;
        let changes = self.changes()?;
        let staged = self.staging.join("new");
        remove_tree(&self.staging).ok();
        for folder in [&staged, &self.staging.join("old")] {
            fs::create_dir_all(folder).context("preparing the files")?;
        }
        fs::write(self.staging.join(".gitignore"), "*").context("preparing the files")?;
        let skipped = BTreeSet::from_iter(
            index::entries(git)?.into_iter().filter(|entry| entry.is_skipped).map(|entry| entry.path),
        );
        let is_meant = |Difference { path, old, new }: &&Difference| {
            let found = self.at(path);
            // A submodule's files are the user's to update.
            let is_submodule = new.as_ref().or(old.as_ref()).is_some_and(index::Entry::is_submodule);
            found.map_or(!skipped.contains(path), |facts| !(facts.is_dir() && is_submodule))
        };
        let meant = Vec::from_iter(changes.iter().filter(is_meant));
        let written = meant.iter().filter_map(|change| change.new.as_ref());
        Filters::of(git)
            .write_files(self.to, &Vec::from_iter(written), &staged)
            .context("preparing the files")?;
        let mut moves = Vec::new();
        for Difference { path, new, .. } in &meant {
            let new = new.as_ref().map(|_| {
                identity(&staged.join(path)).with_context(|| format!("git did not write {}", path.display()))
            });
            moves.push(Move { path: path.into(), new: new.transpose()? });
        }
        fs::write(self.staging.join(MOVES), postcard::to_stdvec(&moves)?).context("preparing the files")?;
        nix::unistd::syncfs(File::open(&self.project)?)?;

        // Filters can be slow, and the user may have worked meanwhile.
        ensure!(
            git.text(&["symbolic-ref", "--quiet", "HEAD"]).is_ok_and(|now| now == self.branch)
                && git.commit("HEAD").as_deref() == Some(self.from),
            "the project's branch has moved meanwhile; land it again"
        );
        self.check(&changes)?;
        let project = self.open()?;
        for (number, change) in meant.iter().enumerate().rev() {
            let found = self.at(&change.path);
            if found
                .is_some_and(|facts| if facts.is_dir() { change.new.is_some() } else { change.old.is_some() })
            {
                project
                    .rename(&change.path, &project, format!("{STAGING}/old/{number}"))
                    .with_context(|| format!("moving {}", change.path.display()))?;
            }
        }
        for Difference { path, .. } in meant.iter().filter(|change| change.new.is_some()) {
            let placed = project.create_dir_all(path.parent().unwrap_or(path));
            placed
                .and_then(|()| project.rename(Path::new(STAGING).join("new").join(path), &project, path))
                .with_context(|| format!("writing {}", path.display()))?;
        }
        fs::write(self.staging.join(GIT_AT_WORK), "")?;
        git.text(&["read-tree", "--no-recurse-submodules", "-m", "-i", self.from, self.to])?;
        nix::unistd::syncfs(File::open(&self.project)?)?;
        fs::write(self.staging.join(GIT_AT_WORK), "")?;
        git.text(&["update-ref", "-m", REASON, "HEAD", self.to, self.from])?;
        git.text(&["update-ref", "ORIG_HEAD", self.from]).ok();
        Ok(())
    }

    fn moves(&self) -> Vec<Move> {
        fs::read(self.staging.join(MOVES))
            .ok()
            .and_then(|bytes| postcard::from_bytes(&bytes).ok())
            .unwrap_or_default()
    }

    /// Takes the moves back. A file that the user has written since stays.
    fn back(&self) -> Result<()> {
        let project = self.open()?;
        let moves = self.moves();
        for Move { path, new } in moves.iter().filter(|one| one.new.is_some()) {
            if identity(&self.project.join(path)) == *new {
                project.remove_file(path).or_else(|_| project.remove_dir(path))?;
            }
            // A file's folders are made before it is placed.
            remove_empty_folders(&project, path.as_ref());
        }
        for (number, Move { path, .. }) in moves.iter().enumerate() {
            let old = format!("{STAGING}/old/{number}");
            if project.symlink_metadata(&old).is_ok() && project.symlink_metadata(path).is_err() {
                project.create_dir_all(Path::new(path).parent().unwrap_or(path.as_ref()))?;
                project.rename(old, &project, path)?;
            }
        }
        // This frees disk space for rewriting the index.
        remove_tree(&self.staging.join("new")).ok();
        if self.staging.join(GIT_AT_WORK).exists() {
            if self.git.text(&["diff-index", "--cached", "--quiet", self.from]).is_err() {
                let unstaged =
                    self.git.text(&["read-tree", "--no-recurse-submodules", "-m", "-i", self.to, self.from]);
                // Once the user has moved on, the index is theirs.
                if self.git.commit("HEAD").as_deref() == Some(self.from) {
                    unstaged?;
                }
            }
            self.refresh();
        }
        Ok(())
    }

    fn tidy(&self) {
        if let Ok(project) = self.open() {
            self.moves()
                .iter()
                .filter(|one| one.new.is_none())
                .for_each(|one| remove_empty_folders(&project, one.path.as_ref()));
        }
        self.refresh();
    }

    /// No filter runs, since its script may just have come from the agent.
    fn refresh(&self) {
        let git = self.git.clone().without_filters();
        fs::write(self.staging.join(GIT_AT_WORK), "").ok();
        git.text(&["update-index", "-q", "--refresh"]).ok();
        if git.text(&["config", "--type=bool", "core.sparseCheckout"]).is_ok_and(|value| value == "true") {
            // It takes out new files that the patterns leave out. `sparse-checkout reapply` would delete ignored ones too.
            git.text(&["read-tree", "--no-recurse-submodules", "-m", "-u", "HEAD", "HEAD"]).ok();
        }
    }

    /// Removes the lock files that our own git left when it was killed.
    fn drop_own_locks(&self) {
        let (Some((.., began, _)), Some(own)) =
            (identity(&self.staging.join(GIT_AT_WORK)), git::folder_of(&self.project))
        else {
            return;
        };
        let common = git::common_folder(&own);
        let files = [
            own.join("index"),
            own.join("HEAD"),
            own.join("ORIG_HEAD"),
            common.join(self.branch),
            common.join("reftable/tables.list"),
        ];
        for lock in files.map(|file| file.with_added_extension("lock")) {
            if identity(&lock).is_some_and(|(.., made, _)| (began..began + OWN_LOCK_SECONDS).contains(&made))
            {
                fs::remove_file(lock).ok();
            }
        }
    }
}

fn remove_empty_folders(project: &Dir, path: &Path) {
    for folder in path.ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
        if project.remove_dir(folder).is_err() {
            break;
        }
    }
}
