//! How a workspace is laid out in a git tree. git knows two modes and no empty folder, so the top of
//! the tree has a folder for each kind and mode, such as `file600` and `folder755`. Ignored
//! files lie apart, as in `file600-2`, where the first 2 parts of their paths are what git ignores.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// Stands in a folder for the folder itself, and before any name that git could take for its own.
const ESCAPE: u8 = b'_';
/// Begins the names of the top folders that hold large files.
pub const LARGE: &str = "large";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File(u32),
    /// Its blob has the name of its copy.
    Large(u32),
    Folder(u32),
    Link,
    /// Only its size and time are kept.
    Uncovered,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub blob: String,
    /// How many parts of its path name what git ignores; 0 if it is not ignored.
    pub ignored: u8,
}

/// A file is the same whether it is ignored or not.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.blob == other.blob
    }
}

/// What was at a path, and what came to be there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    /// The edits that others made between this change's steps, each as the entry before and after.
    pub between: Vec<[Option<Entry>; 2]>,
    pub is_uncertain: bool,
}

impl Change {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.before.iter().chain(&self.after)
    }

    pub fn ignored(&self) -> u8 {
        self.entries().map(|entry| entry.ignored).max().unwrap_or(0)
    }

    /// The parts of this change between other people's edits, each as the entry before and after.
    pub fn stretches(&self) -> impl Iterator<Item = (&Option<Entry>, &Option<Entry>)> {
        let starts = std::iter::once(&self.before).chain(self.between.iter().map(|[_, found]| found));
        starts.zip(self.between.iter().map(|[left, _]| left).chain([&self.after]))
    }

    pub fn reversed(self) -> Self {
        let between = self.between.into_iter().rev().map(|[left, found]| [found, left]).collect();
        Self { before: self.after, after: self.before, between, ..self }
    }
}

/// A folder comes before what is in it.
pub type Changes = BTreeMap<PathBuf, Change>;

impl Entry {
    pub fn is_folder(&self) -> bool {
        matches!(self.kind, Kind::Folder(_))
    }
}

/// A file's path in the tree, quoted for `git fast-import`.
pub fn quoted(path: &Path, kind: Kind, ignored: u8) -> Vec<u8> {
    let top = match kind {
        Kind::File(mode) => format!("\"file{mode:o}"),
        Kind::Large(mode) => format!("\"{LARGE}{mode:o}"),
        Kind::Folder(mode) => format!("\"folder{mode:o}"),
        Kind::Link => "\"link".to_owned(),
        Kind::Uncovered => "\"uncovered".to_owned(),
    };
    let mut name = top.into_bytes();
    if ignored > 0 {
        name.extend(format!("-{ignored}").bytes());
    }
    for part in path.iter().map(OsStr::as_bytes) {
        name.push(b'/');
        name.extend(matches!(part[0], b'.' | ESCAPE).then_some(ESCAPE));
        for &byte in part {
            match byte {
                b'"' | b'\\' | ..b' ' => name.extend(format!("\\{byte:03o}").bytes()),
                _ => name.push(byte),
            }
        }
    }
    name.extend(matches!(kind, Kind::Folder(_)).then_some([b'/', ESCAPE]).into_iter().flatten());
    name.push(b'"');
    name
}

fn decode(name: &[u8]) -> Result<(PathBuf, Kind, u8)> {
    let mut parts = name.split(|&byte| byte == b'/');
    let top = str::from_utf8(parts.next().unwrap_or_default())?;
    let (top, ignored) = top.split_once('-').unwrap_or((top, "0"));
    let (word, mode) = top.split_at(top.find(|c: char| c.is_ascii_digit()).unwrap_or(top.len()));
    let kind = match word {
        "file" => Kind::File(u32::from_str_radix(mode, 8)?),
        LARGE => Kind::Large(u32::from_str_radix(mode, 8)?),
        "folder" => Kind::Folder(u32::from_str_radix(mode, 8)?),
        "link" => Kind::Link,
        _ => Kind::Uncovered,
    };
    let parts =
        parts.map(|part| part.strip_prefix(&[ESCAPE]).unwrap_or(part)).filter(|part| !part.is_empty());
    Ok((parts.map(OsStr::from_bytes).collect(), kind, ignored.parse()?))
}

/// Reads `git ls-tree -r -z`.
pub fn list(output: &[u8]) -> Result<HashMap<PathBuf, Entry>> {
    let entry = |line: &[u8]| {
        let (head, name) =
            line.split_at(line.iter().position(|&byte| byte == b'\t').context("git printed no path")?);
        let (path, kind, ignored) = decode(&name[1..])?;
        Ok((
            path,
            Entry {
                kind,
                ignored,
                blob: str::from_utf8(head)?.rsplit(' ').next().unwrap_or_default().to_owned(),
            },
        ))
    };
    crate::workspace::git::names(output).map(entry).collect()
}

/// Reads `git diff-tree --stdin -r -z` for several pairs in a row, and keeps each path's first and last state.
pub fn compose(output: &[u8]) -> Result<Changes> {
    let (mut all, mut step) = (Changes::new(), Changes::new());
    let mut fold = |step: &mut Changes| {
        for (path, change) in std::mem::take(step) {
            all.entry(path)
                .and_modify(|known| {
                    if known.after != change.before {
                        known.between.push([known.after.take(), change.before.clone()]);
                    }
                    known.after.clone_from(&change.after);
                })
                .or_insert(change);
        }
    };
    let mut fields = output.split(|&byte| byte == 0);
    while let Some((head, name)) = fields.next().zip(fields.next()) {
        // A pair's own line comes before its first change.
        let head = match str::from_utf8(head)?.rsplit_once('\n') {
            Some((_, head)) => {
                fold(&mut step);
                head
            }
            None => str::from_utf8(head)?,
        };
        let (path, kind, ignored) = decode(name)?;
        let entry = |index| {
            anyhow::Ok(
                Some(head.split(' ').nth(index).context("git printed no id")?)
                    .filter(|id| id.bytes().any(|digit| digit != b'0'))
                    .map(|id| Entry { kind, ignored, blob: id.to_owned() }),
            )
        };
        let change = step.entry(path).or_default();
        (change.before, change.after) =
            (entry(2)?.or(change.before.take()), entry(3)?.or(change.after.take()));
    }
    fold(&mut step);
    all.retain(|_, change| change.before != change.after);
    Ok(all)
}
