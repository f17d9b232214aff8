//! git's clean and smudge filters, which can be what encrypts a file. They only ever run in the project, since
//! in a checkout their commands could name the agent's copy of a script.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    index::{self, Entry},
    lfs,
};
use crate::workspace::git::{self, Git};

const WRITE: [&str; 4] = ["checkout-index", "--force", "-z", "--stdin"];

pub struct Filters<'a> {
    project: &'a Git,
    /// Such as `filter.NAME.clean`.
    keys: BTreeSet<String>,
}

/// Whether `key` belongs to a filter whose commands, `values`, are of a program that runs nothing of a project's.
pub fn is_self_contained(key: &str, values: &[&str]) -> bool {
    let is_known = |value: &&str| {
        let words = shlex::split(value).unwrap_or_default();
        let program =
            words.first().map(Path::new).filter(|path| path.is_absolute() || path.iter().count() == 1);
        matches!(*value, "true" | "false")
            || program.is_some_and(|path| path.ends_with("git-lfs") || path.ends_with("git-crypt"))
                && !value.contains([';', '|', '&', '$', '`', '\n'])
    };
    key.starts_with("filter.") && values.iter().all(is_known)
}

/// The filter that the attributes give each of these paths, if any.
pub fn named(git: &Git, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<HashMap<PathBuf, String>> {
    let listed = index::with_paths(git, &["check-attr", "-z", "--stdin", "filter"], paths)?;
    let fields = Vec::from_iter(listed.split(|&byte| byte == 0));
    let named =
        fields.chunks_exact(3).filter(|row| !matches!(row[2], b"unspecified" | b"unset" | b"set" | b""));
    Ok(named.map(|row| (index::path(row[0]), String::from_utf8_lossy(row[2]).into_owned())).collect())
}

impl<'a> Filters<'a> {
    pub fn of(project: &'a Git) -> Self {
        let listed = project
            .text(&["config", "-z", "--get-regexp", r"^filter\..*\.(clean|smudge|process)$"])
            .unwrap_or_default();
        let set = listed
            .split('\0')
            .filter_map(|setting| setting.split_once('\n'))
            .filter(|(_, value)| !value.is_empty());
        Self { project, keys: set.map(|(key, _)| key.to_owned()).collect() }
    }

    fn has(&self, name: &str, part: &str) -> bool {
        [part, "process"].iter().any(|part| self.keys.contains(&format!("filter.{name}.{part}")))
    }

    pub fn cleans(&self, name: &str) -> bool {
        self.has(name, "clean")
    }

    pub fn smudges(&self, name: &str) -> bool {
        self.has(name, "smudge")
    }

    /// git's options that make each filter required, since any other passes the content on unchanged when it fails.
    fn requiring(&self, part: &str) -> Vec<String> {
        let names = self.keys.iter().filter_map(|key| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0));
        names
            .filter(|name| self.has(name, part))
            .flat_map(|name| ["-c".to_owned(), format!("filter.{name}.required=true")])
            .collect()
    }

    /// Writes these files of a commit below `folder`, as git would check them out.
    pub fn write_files(&self, commit: &str, entries: &[&Entry], folder: &Path) -> Result<()> {
        let (scratch, source) = (tempfile::tempdir()?, git::common_path(self.project)?);
        let index = scratch.path().join("index");
        // Away from the project's files, git takes the commit's own attributes.
        let plain = self.project.over(&source, folder, &index).without_any_filter().whole();
        plain.text(&["read-tree", "--no-recurse-submodules", commit])?;
        index::with_paths(&plain, &WRITE, entries.iter().map(|entry| &entry.path))?;
        self.smudge_files(commit, &plain, entries, folder).map(drop)
    }

    /// Puts these files through their filters, once `plain` has written them below `folder` as they are stored.
    /// Gives those that have one.
    pub fn smudge_files<'e>(
        &self,
        commit: &str,
        plain: &Git,
        entries: &[&'e Entry],
        folder: &Path,
    ) -> Result<BTreeMap<String, Vec<&'e Entry>>> {
        let names = named(plain, entries.iter().filter(|entry| entry.is_file()).map(|entry| &entry.path))?;
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (name, entry) in entries.iter().filter_map(|entry| Some((names.get(&entry.path)?, *entry))) {
            if self.smudges(name) {
                groups.entry(name.clone()).or_default().push(entry);
            }
        }
        for (name, group) in &groups {
            if name == lfs::FILTER {
                // Its own filter would download what the user has left out, or skip what they have.
                let pointers = lfs::pointers(self.project, group.iter().map(|entry| &entry.id))?;
                let store = lfs::folder(self.project)?;
                for (entry, pointer) in
                    group.iter().filter_map(|entry| Some((entry, pointers.get(&entry.id)?)))
                {
                    pointer
                        .write_out(&store, &folder.join(&entry.path))
                        .with_context(|| format!("writing {}", entry.path.display()))?;
                }
                continue;
            }
            let scratch = tempfile::tempdir()?;
            let git = self
                .project
                .clone()
                .with("GIT_INDEX_FILE", scratch.path().join("index"))
                .with("GIT_ATTR_SOURCE", commit)
                .whole();
            git.text(&["read-tree", "--no-recurse-submodules", commit])?;
            let paths = Vec::from_iter(
                group.iter().flat_map(|entry| [entry.path.as_os_str().as_encoded_bytes(), b"\0"].concat()),
            );
            let prefix = format!("--prefix={}/", folder.display());
            self.run(&git, name, "smudge", &[&WRITE[..], &[&prefix]].concat(), &paths)
                .with_context(|| format!("the git filter {name} failed"))?;
        }
        Ok(groups)
    }

    /// Runs git with the filter `name` for every path that the project's attributes give no other.
    fn run(&self, git: &Git, name: &str, part: &str, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut attributes = tempfile::NamedTempFile::new()?;
        writeln!(attributes, "* filter={name}")?;
        let required = self.requiring(part);
        let fallback = format!("core.attributesFile={}", attributes.path().display());
        let args = Vec::from_iter(
            required.iter().map(String::as_str).chain(["-c", &fallback]).chain(args.iter().copied()),
        );
        git.run_with_input(&args, |stdin| Ok(stdin.write_all(input)?))
    }

    /// Stores a file's content as git would, and gives its id.
    pub fn clean(&self, name: &str, path: &Path, content: &[u8]) -> Result<String> {
        let id = self.run(
            self.project,
            name,
            "clean",
            &["hash-object", "-w", "--stdin", &format!("--path={}", path.display())],
            content,
        )?;
        Ok(String::from_utf8(id)?.trim_end().to_owned())
    }

    pub fn smudge(&self, name: &str, path: &Path, id: &str) -> Result<Vec<u8>> {
        self.run(
            self.project,
            name,
            "smudge",
            &["cat-file", "--filters", &format!("--path={}", path.display()), id],
            b"",
        )
    }

    /// Whether a blob is what the filter `name` makes. `plain` is what the file holds in the checkout.
    pub fn has_passed(&self, name: &str, path: &Path, id: &str, plain: Option<&[u8]>) -> Result<bool> {
        let stored = git::succeed(&mut self.project.command(&["cat-file", "blob", id]))?;
        if stored.is_empty() || self.smudges(name) && !self.cleans(name) {
            return Ok(true);
        }
        if !self.cleans(name) {
            return Ok(false);
        }
        if self.clean(name, path, &stored).is_ok_and(|again| again == id) {
            return Ok(true);
        }
        let Some(smudged) =
            self.smudge(name, path, id).ok().filter(|smudged| *smudged != stored && plain != Some(&stored))
        else {
            return Ok(false);
        };
        // A filter that adds a random salt never gives the same blob twice.
        let again = self.clean(name, path, &smudged)?;
        Ok(again == id || again != self.clean(name, path, &smudged)?)
    }
}
