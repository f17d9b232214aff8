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
    lfs,
    work::Copy,
};
use crate::{
    model::{Landing, text},
    workspace::{
        git::{self, Git},
        refs,
    },
};

pub struct Lander<'a> {
    /// Runs git in the project.
    pub git: Git,
    pub gh: Option<&'a Path>,
    pub how: Landing,
    /// For what is not committed, and for a squash or a pull request.
    pub message: &'a str,
    pub is_secret: &'a dyn Fn(&Path) -> bool,
    /// The files and folders that the user has said may land.
    pub allowed: &'a [String],
    /// Paths that a sandbox has put into the checkout.
    pub placeholders: &'a [PathBuf],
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
    /// The same from the last landing.
    earlier: Option<Landmark>,
    has_lfs: bool,
    withheld: Vec<PathBuf>,
    left_out: Vec<PathBuf>,
    submodules: Vec<PathBuf>,
}

impl Lander<'_> {
    /// `hold` keeps the checkout still, and is dropped once that has been read.
    pub fn land(mut self, checkout: &mut Isolated, hold: impl Sized) -> Result<Outcome> {
        git::check_version(&self.git)?;
        self.git.ensure_identity();
        let head = self.git.commit("HEAD").context("the project has no commit")?;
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
        if self.git.descends(&head, &work.commit) {
            return nothing("the project has all that it can take from the checkout".to_owned());
        }
        let (branch, onto) = (checkout.isolation.branch.clone(), git::branch_of(&self.git));
        let landmark = |result: &str| Landmark {
            at: jiff::Timestamp::now(),
            head: work.head.clone(),
            work: work.commit.clone(),
            result: result.to_owned(),
        };
        let (result, since, sentence) = match self.how {
            Landing::Merge | Landing::Squash => {
                let onto = self.check_target(checkout, onto, &head)?;
                let squashed = work
                    .earlier
                    .iter()
                    .filter(|earlier| self.git.descends(&head, &earlier.result))
                    .map(|earlier| &earlier.work);
                let tree = match self.merge(&head, &work.commit, squashed.chain([&checkout.base]))? {
                    Ok(tree) => tree,
                    Err(files) => return Ok(Outcome::Conflict { onto, files }),
                };
                let result = match self.how {
                    _ if tree == self.tree(&head)? => {
                        return nothing(format!("{onto} has all of its changes"));
                    }
                    Landing::Squash => self.commit(&tree, &[&head], self.message)?,
                    _ if self.continues(&work.commit, &head)? => work.commit.clone(),
                    _ => self.commit(&tree, &[&head, &work.commit], &format!("Merge branch '{branch}'"))?,
                };
                let pending = Pending {
                    branch: format!("refs/heads/{onto}"),
                    from: head.clone(),
                    landmark: landmark(&result),
                };
                advance::run(checkout, &self.git, pending, self.lock)?;
                let verb = if self.how == Landing::Merge { "Merged" } else { "Squashed" };
                (result, head, format!("{verb} {branch} into {onto}"))
            }
            Landing::Branch | Landing::Pr => {
                let sentence = self.make_branch(&branch, &work, onto.as_deref())?;
                checkout.landed = Some(landmark(&work.commit));
                checkout.save()?;
                (
                    work.commit.clone(),
                    self.git.text(&["merge-base", &head, &work.commit]).unwrap_or(head),
                    sentence,
                )
            }
        };
        let changed = index::differences(&self.git, &since, &result)?;
        let files = changed.iter().map(|change| change.path.to_string_lossy().into_owned()).collect();
        let (withheld, left_out, submodules) = (withheld.clone(), left_out.clone(), submodules.clone());
        Ok(Outcome::Landed { sentence, commit: result, files, withheld, left_out, submodules })
    }

    fn is_allowed(&self, path: &Path) -> bool {
        self.allowed
            .iter()
            .any(|allowed| Path::new(&*path.to_string_lossy()).starts_with(allowed.trim_start_matches("./")))
    }

    /// Brings the checkout's work into the project's objects, under no name yet.
    fn take(&self, checkout: &Isolated, target: &str) -> Result<Result<Work, BTreeMap<PathBuf, Doubt>>> {
        let copy = Copy::of(checkout, &self.git, self.placeholders);
        let tips = copy.fetch_head()?;
        let head = tips[0].clone();
        let earlier = checkout.landed.clone().filter(|earlier| self.git.commit(&earlier.work).is_some());
        let blob_in = |commit: &str, path: &Path| {
            self.git.text(&["rev-parse", "--verify", "--quiet", &format!("{commit}:{}", path.display())]).ok()
        };
        let mut loose = copy.loose(&head)?;
        let mut withheld = Vec::from_iter(
            loose.files.iter().filter(|path| (self.is_secret)(path) && !self.is_allowed(path)).cloned(),
        );
        let filters = copy.filters_of(&loose, &Vec::from_iter(&withheld))?;
        // To leave out one that has landed before would be to delete it.
        withheld.retain(|path| {
            filters.get(path).is_none_or(|name| name == lfs::FILTER)
                && copy.read(path).is_some()
                && earlier
                    .as_ref()
                    .is_none_or(|earlier| blob_in(&earlier.work, path) == blob_in(&earlier.head, path))
        });
        loose.files.retain(|path| !withheld.contains(path));
        let continued = earlier.as_ref().filter(|earlier| {
            self.git.descends(&head, &earlier.head)
                || !tips.contains(&earlier.head) && self.rewrites(&head, &earlier.head)
        });
        let commit = self.commit_all(&head, &copy.tree(&loose)?, continued)?;

        // What the checkout began with is not its work, even where the target lacks it.
        let fork = |tip: &str| match self.git.text(&["merge-base", target, tip]) {
            Ok(shared)
                if !self.git.descends(&checkout.base, &shared) || !self.git.descends(tip, &checkout.base) =>
            {
                shared
            }
            _ => checkout.base.clone(),
        };
        let base = fork(&commit);
        let inspection = Inspection::new(
            checkout,
            Copy::of(checkout, &self.git, self.placeholders),
            &base,
            &commit,
            self.how != Landing::Squash,
        )?;
        let has_landed = |path: &Path, id: &str| {
            earlier
                .iter()
                .map(|earlier| earlier.work.as_str())
                .chain([target])
                .any(|commit| blob_in(commit, path).as_deref() == Some(id))
        };
        let mut doubts = inspection.doubts(&loose, self.is_secret, &has_landed)?;
        doubts.extend(
            inspection.never_had(&fork(&head), &commit)?.into_iter().map(|path| (path, Doubt::NeverHad)),
        );
        doubts.retain(|path, _| !self.is_allowed(path));
        if !doubts.is_empty() {
            return Ok(Err(doubts));
        }
        let (has_lfs, submodules) = (inspection.fetch_lfs()?, inspection.keep_submodules()?);
        Ok(Ok(Work {
            head,
            commit,
            earlier,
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
            self.how == Landing::Squash || self.git.descends(head, &checkout.base),
            "the checkout began on commits that {onto} lacks, and a merge would bring them along. Switch back to their branch, or take only its own changes with `--as squash`"
        );
        Ok(onto)
    }

    /// Whether `head` is on the first-parent line of `work`. Otherwise a fast-forward would push the
    /// target's own commits off that line.
    fn continues(&self, work: &str, head: &str) -> Result<bool> {
        let line = self.git.text(&["rev-list", "--first-parent", "--parents", work, "--not", head])?;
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
        self.git.text(&name).with_context(|| match self.git.commit(&format!("refs/heads/{branch}")) {
            Some(tip) if !self.git.descends(work, &tip) => {
                format!("the project's branch {branch} has commits that the checkout lacks")
            }
            _ => format!("the branch {branch} could not be moved"),
        })?;
        Ok(match gh {
            Some(gh) => {
                // Its hook would do that, and no hook runs.
                if *has_lfs {
                    let upload = self.git.text(&["lfs", "push", "origin", branch]);
                    upload.with_context(|| {
                        format!("the branch {branch} is made, but its LFS files are not uploaded")
                    })?;
                }
                self.git
                    .text(&["push", "--quiet", "origin", &format!("refs/heads/{branch}")])
                    .with_context(|| format!("the branch {branch} is made, but not pushed"))?;
                self.propose(gh, branch, onto)
                    .with_context(|| format!("the branch {branch} is pushed, but has no pull request"))?
            }
            None => format!("The project has the work as the branch {branch}"),
        })
    }

    /// Whether `new` has a commit of `old` amended or rebased, which keeps its author and its date.
    fn rewrites(&self, new: &str, old: &str) -> bool {
        let authors = |tip: &str, other: &str| {
            self.git
                .text(&["log", "--no-show-signature", "--format=%at %ae", tip, "--not", other])
                .unwrap_or_default()
        };
        let rewritten = authors(old, new);
        authors(new, old).lines().any(|author| rewritten.lines().any(|known| known == author))
    }

    /// The checkout never learns of this commit, so the next one must be joined to it here. `earlier` is the
    /// last landing, unless the checkout has gone on from somewhere else.
    fn commit_all(&self, head: &str, tree: &str, earlier: Option<&Landmark>) -> Result<String> {
        let parents = match earlier.map(|earlier| earlier.work.as_str()) {
            Some(earlier) if self.git.descends(earlier, head) => vec![earlier],
            Some(earlier) if !self.git.descends(head, earlier) => vec![head, earlier],
            _ => vec![head],
        };
        match parents[..] {
            [only] if self.tree(only)? == tree => Ok(only.to_owned()),
            _ => self.commit(tree, &parents, self.message),
        }
    }

    /// The merged tree, or the files that conflict. What `settled` commits did is left out, as if `head` had them.
    fn merge<'a>(
        &self,
        head: &'a str,
        work: &str,
        settled: impl Iterator<Item = &'a String>,
    ) -> Result<Result<String, Vec<String>>> {
        let lacking = settled.map(String::as_str).filter(|commit| !self.git.descends(head, commit));
        let ours = self.commit_with(
            &["--no-gpg-sign"],
            &self.tree(head)?,
            &Vec::from_iter([head].into_iter().chain(lacking)),
            "scratch",
        )?;
        let output = self
            .git
            .command(&["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &ours, work])
            .output()?;
        let mut lines = git::names(&output.stdout).map(|line| String::from_utf8_lossy(line).into_owned());
        match (output.status.code(), lines.next()) {
            (Some(0), Some(tree)) => Ok(Ok(tree)),
            (Some(1), Some(_)) => Ok(Err(lines.collect())),
            _ => bail!(
                "git could not merge it: {}",
                text::one_line(&String::from_utf8_lossy(&output.stderr), 200)
            ),
        }
    }

    fn propose(&self, gh: &Path, branch: &str, base: Option<&str>) -> Result<String> {
        let run = |args: &[&str]| {
            anyhow::Ok(text::one_line(
                &String::from_utf8_lossy(&git::succeed(self.git.beside(gh).args(args))?),
                200,
            ))
        };
        let open = run(&["pr", "list", "--head", branch, "--json", "url", "--jq", ".[].url"])?;
        if !open.is_empty() {
            return Ok(format!("Pushed {branch} to {open}"));
        }
        let (title, body) = self.message.split_once('\n').unwrap_or((self.message, ""));
        let (title, body, base) = (
            format!("--title={title}"),
            format!("--body={}", body.trim()),
            base.map(|base| format!("--base={base}")),
        );
        let args = ["pr", "create", "--head", branch, &title, &body].into_iter().chain(base.as_deref());
        Ok(format!("Opened {}", run(&Vec::from_iter(args))?))
    }

    fn tree(&self, commit: &str) -> Result<String> {
        self.git.text(&["rev-parse", &format!("{commit}^{{tree}}")])
    }

    fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let is_signed =
            self.git.text(&["config", "--type=bool", "commit.gpgsign"]).is_ok_and(|value| value == "true");
        self.commit_with(if is_signed { &["--gpg-sign"] } else { &[] }, tree, parents, message)
    }

    fn commit_with(&self, flags: &[&str], tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let args = ["commit-tree", tree]
            .into_iter()
            .chain(flags.iter().copied())
            .chain(parents.iter().flat_map(|parent| ["-p", parent]));
        let id = self.git.fed(&Vec::from_iter(args), |input| Ok(writeln!(input, "{}", message.trim())?))?;
        Ok(String::from_utf8(id)?.trim_end().to_owned())
    }
}
