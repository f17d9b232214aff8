//! Brings a checkout's work into its project. The merge is worked out in git's objects alone, and the
//! project's branch and files move only if it is clean.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Isolated, Landmark, work::Work};
use crate::{
    model::{Landing, text},
    workspace::git::{self, Git},
};

pub struct Lander<'a> {
    /// Runs git in the project.
    pub git: Git,
    pub gh: Option<&'a Path>,
    pub how: Landing,
    /// For what is not committed, and for a squash or a pull request.
    pub message: &'a str,
}

pub enum Outcome {
    Landed {
        sentence: String,
        commit: String,
        files: Vec<String>,
        left_out: Vec<String>,
    },
    /// Nothing was changed.
    Conflict {
        onto: String,
        files: Vec<String>,
    },
}

impl Lander<'_> {
    pub fn land(mut self, checkout: &mut Isolated) -> Result<Outcome> {
        self.git.ensure_identity();
        let (branch, found) = (checkout.isolation.branch.clone(), checkout.fetch(&self.git)?);
        let earlier = checkout.landed.clone().filter(|earlier| self.git.commit(&earlier.work).is_some());
        let work = self.commit_all(&found, earlier.as_ref())?;
        let head = self.git.commit("HEAD").context("the project has no commit")?;
        let onto = self.git.text(&["symbolic-ref", "--quiet", "--short", "HEAD"]).ok();
        ensure!(
            !self.git.descends(&head, &work),
            "there is nothing to land: the project has all that it can take from the checkout"
        );
        let (result, since, sentence) = match self.how {
            Landing::Merge | Landing::Squash => {
                let onto = onto
                    .context("the project is on no branch; check one out, or land it with `--as branch`")?;
                ensure!(
                    self.git.commit("MERGE_HEAD").is_none(),
                    "the project is in the middle of a merge; finish that first"
                );
                ensure!(
                    self.how == Landing::Squash || self.git.descends(&head, &checkout.base),
                    "the checkout began on commits that {onto} lacks, and a merge would bring them along. Switch back to their branch, or take only its own changes with `--as squash`"
                );
                let squashed = earlier
                    .iter()
                    .filter(|earlier| self.git.descends(&head, &earlier.result))
                    .map(|earlier| &earlier.work);
                let tree = match self.merge(&head, &work, squashed.chain([&checkout.base]))? {
                    Ok(tree) => tree,
                    Err(files) => return Ok(Outcome::Conflict { onto, files }),
                };
                let result = match self.how {
                    _ if tree == self.tree(&head)? => {
                        bail!("there is nothing to land: {onto} has all of its changes")
                    }
                    Landing::Squash => self.commit(&tree, &[&head], self.message)?,
                    _ if self.git.descends(&work, &head) => work.clone(),
                    _ => self.commit(&tree, &[&head, &work], &format!("Merge branch '{branch}'"))?,
                };
                let forward = [
                    "merge",
                    "--quiet",
                    "--ff-only",
                    "--no-autostash",
                    "--no-overwrite-ignore",
                    "--no-squash",
                    &result,
                ];
                self.git
                    .text(&forward)
                    .context("nothing was changed, since the project's own files are in the way")?;
                (
                    result,
                    head,
                    format!(
                        "{} {branch} into {onto}",
                        if self.how == Landing::Merge { "Merged" } else { "Squashed" }
                    ),
                )
            }
            Landing::Branch | Landing::Pr => {
                let sentence = self.make_branch(&branch, &work, onto.as_deref())?;
                (work.clone(), self.git.text(&["merge-base", &head, &work]).unwrap_or(head), sentence)
            }
        };
        checkout.landed =
            Some(Landmark { at: jiff::Timestamp::now(), head: found.head, work, result: result.clone() });
        checkout.save()?;
        let changed = self.git.text(&["diff-tree", "-r", "-z", "--name-only", &since, &result])?;
        let files = changed.split_terminator('\0').map(str::to_owned).collect();
        Ok(Outcome::Landed { sentence, commit: result, files, left_out: found.left_out })
    }

    /// For a pull request, it is also pushed and proposed. Gives a sentence about what was done.
    fn make_branch(&self, branch: &str, work: &str, onto: Option<&str>) -> Result<String> {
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
        self.git.text(&name).with_context(|| {
            format!("the project's branch {branch} is checked out, or has commits of its own")
        })?;
        Ok(match gh {
            Some(gh) => {
                self.git
                    .text(&["push", "--quiet", "origin", &format!("refs/heads/{branch}")])
                    .with_context(|| format!("the branch {branch} is made, but not pushed"))?;
                self.propose(gh, branch, onto)
                    .with_context(|| format!("the branch {branch} is pushed, but has no pull request"))?
            }
            None => format!("The project has the work as the branch {branch}"),
        })
    }

    /// The checkout never learns of this commit, so the next one must be joined to it here, unless
    /// the checkout has gone on from somewhere else.
    fn commit_all(&self, Work { head, tree, .. }: &Work, earlier: Option<&Landmark>) -> Result<String> {
        let parents = match earlier
            .filter(|earlier| self.git.descends(head, &earlier.head))
            .map(|earlier| &earlier.work)
        {
            Some(earlier) if self.git.descends(earlier, head) => vec![earlier],
            Some(earlier) if !self.git.descends(head, earlier) => vec![head, earlier],
            _ => vec![head],
        };
        match parents[..] {
            [only] if self.tree(only)? == *tree => Ok(only.clone()),
            _ => self.commit(tree, &Vec::from_iter(parents.into_iter().map(String::as_str)), self.message),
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
                "git could not merge it, which takes git 2.38 or later: {}",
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
