//! Looks through what is about to land for files that need the user's word, and brings along what git does not fetch.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Isolated,
    filters::{self, Filters},
    index::{self, Difference},
    lfs, untracked,
    work::{ClonedRepo, Uncommitted},
};

/// Why a file does not land unless it is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Doubt {
    #[strum(to_string = "may hold secrets")]
    Secret,
    #[strum(to_string = "has not passed through its git filter")]
    Unfiltered,
    #[strum(to_string = "would be deleted, but the checkout never had it")]
    NeverHad,
}

pub struct Inspection<'a> {
    checkout: &'a Isolated,
    copy: ClonedRepo<'a>,
    work: String,
    changes: Vec<Difference>,
    /// Each version of a file that is new to the project, with its id.
    versions: BTreeSet<(PathBuf, String)>,
    /// The same for each submodule whose commit the project lacks.
    submodules: Vec<Self>,
}

impl<'a> Inspection<'a> {
    /// Of what `work` has changed since `base`, and with `history`, in each of its commits.
    pub fn new(
        checkout: &'a Isolated,
        copy: ClonedRepo<'a>,
        base: &str,
        work: &str,
        history: bool,
    ) -> Result<Self> {
        let mut changes = index::differences(&copy.project, base, work)?;
        let last = changes.len();
        let mut versions = BTreeSet::new();
        if history {
            let new = [work, "--not", "HEAD", "--branches", "--remotes"];
            changes.extend(index::history(&copy.project, &new)?);
            // What a merge has added by itself.
            let listed = copy.project.text(
                &[&["rev-list", "--objects", "--filter=object:type=blob", "--missing=allow-any"], &new[..]]
                    .concat(),
            )?;
            versions.extend(
                listed
                    .lines()
                    .filter_map(|line| line.split_once(' '))
                    .map(|(id, path)| (path.into(), id.to_owned())),
            );
        }
        let files = changes.iter().filter_map(|change| change.new.as_ref()).filter(|entry| entry.is_file());
        versions.extend(files.map(|entry| (entry.path.clone(), entry.id.clone())));
        changes.truncate(last);
        let mut submodules = Vec::new();
        for Difference { path, old, new } in &changes {
            let Some((new, inner)) = new.as_ref().filter(|new| new.is_submodule()).zip(copy.submodule(path))
            else {
                continue;
            };
            if !inner.is_held(&new.id, None) {
                inner
                    .fetch_commit(&new.id)
                    .with_context(|| format!("in the submodule {}", inner.inside.display()))?;
                let base = old.as_ref().filter(|old| old.is_submodule()).map_or("HEAD", |old| &old.id);
                submodules.push(Self::new(checkout, inner, base, &new.id, true)?);
            }
        }
        Ok(Self { checkout, copy, work: work.to_owned(), changes, versions, submodules })
    }

    /// By their paths in the checkout. `is_settled` knows the versions that have landed before.
    pub fn doubts(
        &self,
        uncommitted: &Uncommitted,
        is_secret: &dyn Fn(&Path) -> bool,
        is_settled: &dyn Fn(&Path, &str) -> bool,
    ) -> Result<BTreeMap<PathBuf, Doubt>> {
        self.check_copies()?;
        let (project, mut doubts) = (&self.copy.project, BTreeMap::new());
        let names =
            self.copy.filters_of(uncommitted, &Vec::from_iter(self.versions.iter().map(|(path, _)| path)))?;
        let of_lfs =
            self.versions.iter().filter(|(path, _)| names.get(path).is_some_and(|name| name == lfs::FILTER));
        let (filters, pointers) = (Filters::of(project), lfs::pointers(project, of_lfs.map(|(_, id)| id))?);
        // What a file held that has moved out of its filter's reach.
        let gone = Vec::from_iter(
            self.changes
                .iter()
                .filter(|change| change.new.is_none())
                .filter_map(|change| change.old.as_ref()),
        );
        let (had, mut exposed) =
            (filters::named(project, gone.iter().map(|entry| &entry.path))?, BTreeSet::new());
        for (entry, name) in gone.iter().filter_map(|entry| Some((entry, had.get(&entry.path)?))) {
            if name != lfs::FILTER
                && let Ok(plain) = filters.smudge(name, &entry.path, &entry.id)
            {
                let id = project.run_with_input(&["hash-object", "--no-filters", "--stdin"], |input| {
                    Ok(input.write_all(&plain)?)
                })?;
                exposed.extend(
                    Some(String::from_utf8(id)?.trim_end().to_owned())
                        .filter(|id| *id != entry.id && !plain.is_empty()),
                );
            }
        }
        for (path, id) in &self.versions {
            let has_passed = match names.get(path).map(String::as_str) {
                None => !exposed.contains(id),
                Some(lfs::FILTER) => {
                    pointers.contains_key(id) || project.text(&["cat-file", "-s", id])? == "0"
                }
                Some(name) => filters.has_passed(
                    name,
                    path,
                    id,
                    self.copy.read(path).as_ref().map(|(plain, _)| &plain[..]),
                )?,
            };
            // A secret with a filter of its own is stored as the user wants secrets stored.
            let doubt = match names.get(path).filter(|name| *name != lfs::FILTER) {
                _ if !has_passed => Doubt::Unfiltered,
                None if is_secret(path) => Doubt::Secret,
                _ => continue,
            };
            if !is_settled(path, id) {
                doubts.insert(self.copy.inside.join(path), doubt);
            }
        }
        for inner in &self.submodules {
            doubts.extend(inner.doubts(&inner.copy.uncommitted(&inner.work)?, is_secret, &|_, _| false)?);
        }
        Ok(doubts)
    }

    /// The files that it deletes although the checkout lacks their content. `start` is the last commit that
    /// the checkout itself shares with the target.
    pub fn never_had(&self, start: &str, work: &str) -> Result<Vec<PathBuf>> {
        let deleted = BTreeSet::from_iter(
            self.changes.iter().filter(|change| change.new.is_none()).map(|change| &change.path),
        );
        if deleted.is_empty() {
            return Ok(Vec::new());
        }
        let old =
            index::differences(&self.copy.project, start, work)?.into_iter().filter_map(|change| change.old);
        let old = Vec::from_iter(old.filter(|entry| deleted.contains(&entry.path) && !entry.is_submodule()));
        let lacking = self.copy.lacking(old.iter().map(|entry| &entry.id))?;
        Ok(old.into_iter().filter(|entry| lacking.contains(&entry.id)).map(|entry| entry.path).collect())
    }

    /// They are often secrets, which a pull request would publish.
    fn check_copies(&self) -> Result<()> {
        let patterns = untracked::patterns(&self.checkout.copied)?;
        let is_copy = |path: &Path| {
            patterns.matched_path_or_any_parents(path, false).is_ignore()
                && self.copy.project.text(&["cat-file", "-e", &format!("HEAD:{}", path.display())]).is_err()
        };
        if let Some((path, _)) = self.versions.iter().find(|(path, _)| is_copy(path)) {
            bail!(
                "a commit in the checkout adds {}, which was only copied in; have the agent take it out of the history",
                path.display()
            );
        }
        Ok(())
    }

    /// Gives the project every version of each LFS file.
    pub fn fetch_lfs(&self) -> Result<()> {
        let project = &self.copy.project;
        let (pointers, store) =
            (lfs::pointers(project, self.versions.iter().map(|(_, id)| id))?, lfs::folder(project)?);
        // One that the checkout lacks too has come from elsewhere, like a file that was only renamed.
        for (id, pointer) in pointers.iter().filter(|(_, pointer)| !pointer.is_in(&store)) {
            let is_copied = pointer
                .copy(&self.checkout.path, &self.copy.inside.join(".git/lfs"), &store)
                .context("copying a file of Git LFS")?;
            let is_old =
                || self.changes.iter().any(|change| change.old.as_ref().is_some_and(|old| old.id == *id));
            let is_fetched = || {
                project
                    .text(&["log", "-1", "--remotes", "--format=%h", &format!("--find-object={id}")])
                    .is_ok_and(|found| !found.is_empty())
            };
            let path = self
                .versions
                .iter()
                .find(|(_, other)| other == id)
                .map(|(path, _)| path.display().to_string());
            ensure!(
                is_copied || is_old() || is_fetched(),
                "the checkout has lost the content of a version of {}, which is in Git LFS",
                path.unwrap_or_default()
            );
        }
        Ok(())
    }

    /// Gives the project's submodules their new commits as a branch, and says which they are.
    pub fn keep_submodules(&self) -> Result<Vec<PathBuf>> {
        let (branch, mut moved) = (format!("refs/heads/{}", self.checkout.isolation.branch), Vec::new());
        for inner in &self.submodules {
            inner.fetch_lfs()?;
            moved.push(inner.copy.inside.clone());
            moved.extend(inner.keep_submodules()?);
            inner.copy.project.text(&["update-ref", "--create-reflog", &branch, &inner.work])?;
        }
        Ok(moved)
    }
}
