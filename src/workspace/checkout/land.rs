//! Brings a checkout's work into its project. The merge is worked out in git's objects alone, and the
//! project's branch and files move only if it is clean.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Isolated, Landmark,
    advance::{self, Pending},
    index,
    inspect::{Doubt, Inspection},
    merge,
    snapshot::{Recorder, Snapshot, blob_in},
    stack,
    work::Copy,
};
use crate::{
    model::{Landing, text},
    workspace::{git, refs},
};

pub struct Lander<'a> {
    pub recorder: Recorder,
    pub gh: Option<&'a Path>,
    pub how: Landing,
    /// Keeps other landings out of the project.
    pub lock: &'a File,
}

pub enum Outcome {
    Landed {
        sentence: String,
        commit: String,
        files: Vec<String>,
        /// Files that may hold secrets, and were not committed.
        withheld: Vec<PathBuf>,
        left_out: Vec<PathBuf>,
        /// Those whose commit has changed.
        submodules: Vec<PathBuf>,
    },
    /// In these two, nothing was changed.
    Conflict {
        onto: String,
        files: Vec<String>,
    },
    Doubts(BTreeMap<PathBuf, Doubt>),
}

/// What a checkout holds, once the project has its objects.
struct Work {
    /// The commit that it is on.
    head: String,
    /// A commit of all that it holds.
    commit: String,
    has_lfs: bool,
    withheld: Vec<PathBuf>,
    left_out: Vec<PathBuf>,
    submodules: Vec<PathBuf>,
}

impl Lander<'_> {
    /// `hold` keeps the checkout still, and is dropped once that has been read.
    pub fn land(mut self, checkout: &mut Isolated, hold: impl Sized) -> Result<Outcome> {
        git::check_version(&self.recorder.git)?;
        self.recorder.git.ensure_identity();
        let head = self.recorder.git.commit("HEAD").context("the project has no commit")?;
        let work = match self.take(checkout, &head)? {
            Ok(work) => work,
            Err(doubts) => return Ok(Outcome::Doubts(doubts)),
        };
        drop(hold);
        let Work { withheld, left_out, submodules, .. } = &work;
        let nothing = |reason: String| match (&withheld[..], &left_out[..]) {
            ([], []) => bail!("there is nothing to land: {reason}"),
            ([], [repository, ..]) => bail!(
                "there is nothing to land: {} has work that is not committed, or is no submodule",
                repository.display()
            ),
            _ => Ok(Outcome::Doubts(withheld.iter().map(|path| (path.clone(), Doubt::Secret)).collect())),
        };
        if self.recorder.git.descends(&head, &work.commit) {
            return nothing("the project has all that it can take from the checkout".to_owned());
        }
        let (branch, onto) = (checkout.isolation.branch.clone(), git::branch_of(&self.recorder.git));
        let landmark = |result: &str| Landmark {
            at: jiff::Timestamp::now(),
            head: work.head.clone(),
            work: work.commit.clone(),
            result: result.to_owned(),
        };
        let (result, since, sentence) = match self.how {
            Landing::Merge | Landing::Squash => {
                let onto = self.check_target(checkout, onto, &head)?;
                let ours = merge::settled(&self.recorder.git, checkout, &head)?;
                let tree = match merge::trees(&self.recorder.git, &ours, &work.commit)? {
                    Ok(tree) => tree,
                    Err(files) => return Ok(Outcome::Conflict { onto, files }),
                };
                let result = match self.how {
                    _ if tree == merge::tree(&self.recorder.git, &head)? => {
                        return nothing(format!("{onto} has all of its changes"));
                    }
                    Landing::Squash => self.recorder.commit(&tree, &[&head], &self.recorder.message)?,
                    _ if self.continues(&work.commit, &head)? => work.commit.clone(),
                    _ => self.recorder.commit(
                        &tree,
                        &[&head, &work.commit],
                        &format!("Merge branch '{branch}'"),
                    )?,
                };
                let pending = Pending {
                    branch: format!("refs/heads/{onto}"),
                    from: head.clone(),
                    landmark: landmark(&result),
                };
                advance::run(checkout, &self.recorder.git, pending, self.lock)?;
                let verb = if self.how == Landing::Merge { "Merged" } else { "Squashed" };
                (result, head, format!("{verb} {branch} into {onto}"))
            }
            Landing::Branch | Landing::Pr => {
                let sentence = self.make_branch(&branch, &work, onto.as_deref())?;
                checkout.landed = Some(landmark(&work.commit));
                checkout.save()?;
                (
                    work.commit.clone(),
                    self.recorder.git.text(&["merge-base", &head, &work.commit]).unwrap_or(head),
                    sentence,
                )
            }
        };
        let (git, is_merged) = (&self.recorder.git, matches!(self.how, Landing::Merge | Landing::Squash));
        // The landing stands even so.
        if let Err(error) = stack::pass_on(git, checkout, is_merged) {
            tracing::warn!("stacked checkouts were not told of a landing: {error:#}");
        }
        let changed = index::differences(&self.recorder.git, &since, &result)?;
        let files = changed.iter().map(|change| change.path.to_string_lossy().into_owned()).collect();
        let (withheld, left_out, submodules) = (withheld.clone(), left_out.clone(), submodules.clone());
        Ok(Outcome::Landed { sentence, commit: result, files, withheld, left_out, submodules })
    }

    /// Brings the checkout's work into the project's objects, under no name yet.
    fn take(&self, checkout: &Isolated, target: &str) -> Result<Result<Work, BTreeMap<PathBuf, Doubt>>> {
        let copy = Copy::of(checkout, &self.recorder.git, &self.recorder.placeholders);
        let Snapshot { head, commit, earlier, loose, withheld } = self.recorder.checkout(checkout)?;

        // What the checkout began with is not its work, even where the target lacks it.
        let fork = |tip: &str| match self.recorder.git.text(&["merge-base", target, tip]) {
            Ok(shared)
                if !self.recorder.git.descends(&checkout.base, &shared)
                    || !self.recorder.git.descends(tip, &checkout.base) =>
            {
                shared
            }
            _ => checkout.base.clone(),
        };
        let base = fork(&commit);
        let inspection = Inspection::new(
            checkout,
            Copy::of(checkout, &self.recorder.git, &self.recorder.placeholders),
            &base,
            &commit,
            self.how != Landing::Squash,
        )?;
        let has_landed = |path: &Path, id: &str| {
            earlier
                .iter()
                .map(|earlier| earlier.work.as_str())
                .chain([target])
                .any(|commit| blob_in(&self.recorder.git, commit, path).as_deref() == Some(id))
        };
        let mut doubts = inspection.doubts(&loose, &|path| self.recorder.is_secret(path), &has_landed)?;
        doubts.extend(
            inspection.never_had(&fork(&head), &commit)?.into_iter().map(|path| (path, Doubt::NeverHad)),
        );
        doubts.retain(|path, _| !self.recorder.is_allowed(path));
        if !doubts.is_empty() {
            return Ok(Err(doubts));
        }
        let (has_lfs, submodules) = (inspection.fetch_lfs()?, inspection.keep_submodules()?);
        Ok(Ok(Work {
            head,
            commit,
            has_lfs,
            withheld,
            left_out: copy.unlanded_repositories(&loose),
            submodules,
        }))
    }

    /// Gives the branch to merge into.
    fn check_target(&self, checkout: &Isolated, onto: Option<String>, head: &str) -> Result<String> {
        let project = &checkout.isolation.project;
        if let Some(command) = git::folder_of(project).and_then(|folder| refs::half_done(&folder)) {
            bail!("the project is in the middle of a {command}; finish that first");
        }
        let onto = onto.context(match project.join(".jj").is_dir() {
            true => "Jujutsu keeps the project on no branch. Land it with `--as branch`, which jj shows as a bookmark",
            false => "the project is on no branch; check one out, or land it with `--as branch`",
        })?;
        ensure!(
            self.how == Landing::Squash || self.recorder.git.descends(head, &checkout.base),
            "the checkout began on commits that {onto} lacks, and a merge would bring them along. Switch back to their branch, or take only its own changes with `--as squash`"
        );
        Ok(onto)
    }

    /// Whether `head` is on the first-parent line of `work`. Otherwise a fast-forward would push the
    /// target's own commits off that line.
    fn continues(&self, work: &str, head: &str) -> Result<bool> {
        let line =
            self.recorder.git.text(&["rev-list", "--first-parent", "--parents", work, "--not", head])?;
        Ok(line.lines().last().and_then(|oldest| oldest.split(' ').nth(1)) == Some(head))
    }

    /// For a pull request, it is also pushed and proposed. Gives a sentence about what was done.
    fn make_branch(
        &self,
        branch: &str,
        Work { commit: work, has_lfs, .. }: &Work,
        onto: Option<&str>,
    ) -> Result<String> {
        let gh = self.gh.filter(|_| self.how == Landing::Pr);
        ensure!(
            self.how == Landing::Branch || gh.is_some(),
            "a pull request needs GitHub's `gh`, which is not installed"
        );
        // A fetch moves a branch only forward, and never the one that is checked out.
        let name = [
            "fetch",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            ".",
            &format!("{work}:refs/heads/{branch}"),
        ];
        self.recorder.git.text(&name).with_context(|| {
            match self.recorder.git.commit(&format!("refs/heads/{branch}")) {
                Some(tip) if !self.recorder.git.descends(work, &tip) => {
                    format!("the project's branch {branch} has commits that the checkout lacks")
                }
                _ => format!("the branch {branch} could not be moved"),
            }
        })?;
        Ok(match gh {
            Some(gh) => {
                // Its hook would do that, and no hook runs.
                if *has_lfs {
                    let upload = self.recorder.git.text(&["lfs", "push", "origin", branch]);
                    upload.with_context(|| {
                        format!("the branch {branch} is made, but its LFS files are not uploaded")
                    })?;
                }
                self.recorder
                    .git
                    .text(&["push", "--quiet", "origin", &format!("refs/heads/{branch}")])
                    .with_context(|| format!("the branch {branch} is made, but not pushed"))?;
                self.propose(gh, branch, onto)
                    .with_context(|| format!("the branch {branch} is pushed, but has no pull request"))?
            }
            None => format!("The project has the work as the branch {branch}"),
        })
    }

    fn propose(&self, gh: &Path, branch: &str, base: Option<&str>) -> Result<String> {
        let run = |args: &[&str]| {
            anyhow::Ok(text::one_line(
                &String::from_utf8_lossy(&git::succeed(self.recorder.git.beside(gh).args(args))?),
                200,
            ))
        };
        let open = run(&["pr", "list", "--head", branch, "--json", "url", "--jq", ".[].url"])?;
        if !open.is_empty() {
            return Ok(format!("Pushed {branch} to {open}"));
        }
        let (title, body) = self.recorder.message.split_once('\n').unwrap_or((&self.recorder.message, ""));
        let (title, body, base) = (
            format!("--title={title}"),
            format!("--body={}", body.trim()),
            base.map(|base| format!("--base={base}")),
        );
        let args = ["pr", "create", "--head", branch, &title, &body].into_iter().chain(base.as_deref());
        Ok(format!("Opened {}", run(&Vec::from_iter(args))?))
    }
}
