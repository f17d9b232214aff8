//! Reads the files that say what is ignored and what is tracked, and again only when they change.

use std::{
    collections::HashMap,
    fs::Metadata,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use jiff::Timestamp;

use super::listing::Facts;
use crate::{
    model::{limits, lock},
    workspace::{
        git::{self, Git, common_folder},
        read_start,
    },
};

/// The paths in a repository's index, in its order.
#[derive(Default)]
pub struct Tracked(Vec<Box<[u8]>>);

impl Tracked {
    /// Whether `path` is a tracked file, or a folder with tracked files.
    pub fn holds(&self, path: &Path) -> bool {
        let (file, folder) = (path.as_os_str().as_bytes(), [path.as_os_str().as_bytes(), b"/"].concat());
        let next = |start: &[u8]| self.0.get(self.0.partition_point(|known| **known < *start));
        next(file).is_some_and(|known| **known == *file)
            || next(&folder).is_some_and(|known| known.starts_with(&folder))
    }
}

/// What was worked out from a file, for as long as that stays the same.
type Memo<T> = Mutex<HashMap<PathBuf, (Facts, Arc<T>)>>;

fn remember<T>(
    memo: &Memo<T>,
    key: PathBuf,
    file: &Path,
    work: impl FnOnce() -> Option<T>,
) -> Option<Arc<T>> {
    let facts = Facts::of(&file.metadata().ok().filter(Metadata::is_file)?, Timestamp::now(), 0)?;
    if let Some((_, known)) =
        lock(memo).get(&key).filter(|(then, _)| !then.is_fresh && then.is_same_file(&facts))
    {
        return Some(known.clone());
    }
    let result = Arc::new(work()?);
    lock(memo).insert(key, (facts, result.clone()));
    Some(result)
}

pub struct Sources {
    /// Runs in our own store.
    git: Git,
    store: PathBuf,
    matchers: Memo<Gitignore>,
    indexes: Memo<Tracked>,
}

impl Sources {
    pub fn new(git: Git, store: PathBuf) -> Self {
        Self { git, store, matchers: Memo::default(), indexes: Memo::default() }
    }

    /// The matcher of an ignore file. It takes paths that have the workspace as their root.
    pub fn matcher(&self, folder: &Path, file: &Path) -> Option<Arc<Gitignore>> {
        remember(&self.matchers, file.join(folder), file, || {
            let mut builder = GitignoreBuilder::new(Path::new("/").join(folder));
            for line in String::from_utf8_lossy(&read_start(file, limits::TEXT).ok()?)
                .trim_start_matches('\u{feff}')
                .lines()
            {
                builder.add_line(None, line).ok();
            }
            builder.build().ok()
        })
        .filter(|matcher| !matcher.is_empty())
    }

    /// The index is read from our own store, so that its repository's settings play no part.
    pub fn tracked(&self, repository: &Path) -> Arc<Tracked> {
        let own = git::folder_of(repository).unwrap_or_default();
        let index = own.join("index");
        let read = || {
            let mut list = self.git.command(&["ls-files", "-z"]);
            // An index can be read only from a repository with the same kind of ids.
            let config = read_start(&common_folder(&own).join("config"), limits::TEXT).unwrap_or_default();
            if String::from_utf8_lossy(&config).contains("objectformat = sha256") {
                let other = self.store.join("sha256");
                git::succeed(
                    self.git
                        .command(&["init", "--quiet", "--bare", "--template=", "--object-format=sha256"])
                        .env("GIT_DIR", &other),
                )
                .ok()?;
                list.env("GIT_DIR", other);
            }
            let listed = git::succeed(list.env("GIT_INDEX_FILE", &index)).unwrap_or_default();
            Some(Tracked(git::names(&listed).map(Into::into).collect()))
        };
        remember(&self.indexes, index.clone(), &index, read).unwrap_or_default()
    }
}
