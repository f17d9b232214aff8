//! The entries of an index or of a difference between two trees, as git prints them.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::workspace::git::{self, Git};

#[derive(Clone, Debug)]
pub struct Entry {
    pub path: PathBuf,
    pub mode: String,
    pub id: String,
    /// A sparse checkout leaves it out.
    pub is_skipped: bool,
}

impl Entry {
    pub fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

pub struct Difference {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

pub fn path(name: &[u8]) -> PathBuf {
    Path::new(OsStr::from_bytes(name)).to_owned()
}

pub fn entries(git: &Git) -> Result<Vec<Entry>> {
    let listed = git::succeed(&mut git.command(&["ls-files", "-z", "--stage", "-t"]))?;
    let entry = |line: &[u8]| {
        let (head, name) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
        let [tag, mode, id, _] = Vec::from_iter(str::from_utf8(head).ok()?.split(' '))[..] else {
            return None;
        };
        Some(Entry {
            path: path(&name[1..]),
            mode: mode.to_owned(),
            id: id.to_owned(),
            is_skipped: tag == "S",
        })
    };
    git::names(&listed).map(|line| entry(line).context("git listed its index in an unknown way")).collect()
}

pub fn put<'a>(git: &Git, entries: impl IntoIterator<Item = &'a Entry>) -> Result<()> {
    git.run_with_input(&["update-index", "--add", "--replace", "-z", "--index-info"], |input| {
        for Entry { path, mode, id, .. } in entries {
            input.write_all(
                &[format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat(),
            )?;
        }
        Ok(())
    })
    .map(drop)
}

/// Gives a command these paths, as `-z --stdin` takes them.
pub fn with_paths(git: &Git, args: &[&str], paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Vec<u8>> {
    git.run_with_input(args, |input| {
        Ok(paths
            .into_iter()
            .try_for_each(|path| input.write_all(&[path.as_ref().as_os_str().as_bytes(), b"\0"].concat()))?)
    })
}

pub fn differences(git: &Git, from: &str, to: &str) -> Result<Vec<Difference>> {
    parse(git::succeed(&mut git.command(&[
        "diff-tree",
        "-r",
        "-z",
        "--no-renames",
        "--ignore-submodules=none",
        from,
        to,
    ]))?)
}

/// The changes that each of these commits has made, other than merges.
pub fn history(git: &Git, revisions: &[&str]) -> Result<Vec<Difference>> {
    let commits = git.text(&[&["rev-list", "--no-merges"], revisions].concat())?;
    let compare = ["diff-tree", "--stdin", "--root", "--no-commit-id", "-r", "-z", "--no-renames"];
    parse(git.run_with_input(&compare, |input| {
        Ok(commits.lines().try_for_each(|commit| writeln!(input, "{commit}"))?)
    })?)
}

fn parse(listed: Vec<u8>) -> Result<Vec<Difference>> {
    let difference = |pair: &[&[u8]]| {
        let fields = Vec::from_iter(str::from_utf8(pair[0]).ok()?.trim_start_matches(':').split(' '));
        let [old_mode, new_mode, old_id, new_id, _] = fields[..] else { return None };
        let entry = |mode: &str, id: &str| {
            (mode != "000000").then(|| Entry {
                path: path(pair[1]),
                mode: mode.to_owned(),
                id: id.to_owned(),
                is_skipped: false,
            })
        };
        Some(Difference { path: path(pair[1]), old: entry(old_mode, old_id), new: entry(new_mode, new_id) })
    };
    let fields = Vec::from_iter(git::names(&listed));
    fields
        .chunks_exact(2)
        .map(|pair| difference(pair).context("git listed changes in an unknown way"))
        .collect()
}
