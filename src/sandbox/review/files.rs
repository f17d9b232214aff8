//! Lists, reads and writes the files under review. The agent may change them at any moment, so nothing here
//! follows a link out of their folder.

use std::{
    collections::{BTreeMap, VecDeque},
    ffi::OsStr,
    io::{self, Read, Write},
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, fs::PermissionsExt},
    },
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions};
use nix::libc;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::limits;

/// How long a file that is being written may take to be whole.
const LONGEST_WRITE: Duration = Duration::from_millis(100);

/// What changes whenever a file does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp(u64, u64, i64, i64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// The file's mode, including its type.
    pub mode: u32,
    /// For a link, its target.
    pub bytes: Vec<u8>,
}

impl Content {
    pub fn is_link(&self) -> bool {
        self.mode & libc::S_IFMT == libc::S_IFLNK
    }

    pub fn hash(&self) -> String {
        hex::encode(Sha256::new_with_prefix([u8::from(self.is_link())]).chain_update(&self.bytes).finalize())
    }
}

/// A callback that gets each folder before it is read, and the one name in it that matters, if not all do.
pub type Watch<'a> = &'a mut dyn FnMut(&Path, Option<&OsStr>);

pub struct Files {
    root: Dir,
    folder: PathBuf,
}

fn stamp(facts: &Metadata) -> Stamp {
    Stamp(facts.ino(), facts.len(), facts.ctime(), facts.ctime_nsec())
}

impl Files {
    pub fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            root: Dir::open_ambient_dir(folder, cap_std::ambient_authority())?,
            folder: folder.to_owned(),
        })
    }

    /// All but folders at or below `roots`. A link on the way to a root stands for it.
    pub fn list(&self, roots: &[PathBuf], skipped: &[PathBuf], watch: Watch) -> BTreeMap<PathBuf, Stamp> {
        let (mut found, mut unread) = (BTreeMap::new(), VecDeque::new());
        for root in roots {
            let mut path = PathBuf::new();
            for name in root {
                watch(&self.folder.join(&path), Some(name));
                path.push(name);
                match self.root.symlink_metadata(&path) {
                    Ok(facts) if path == *root || facts.is_symlink() => {
                        unread.push_back((path.clone(), facts))
                    }
                    Ok(facts) if facts.is_dir() => continue,
                    _ => {}
                }
                break;
            }
        }
        while let Some((path, facts)) = unread.pop_front() {
            if skipped.contains(&path) {
                continue;
            }
            if !facts.is_dir() {
                found.insert(path, stamp(&facts));
                continue;
            }
            // A folder that cannot be listed can still be read from.
            self.grant(&path, 0o500);
            watch(&self.folder.join(&path), None);
            let entries = self.root.read_dir(&path).into_iter().flatten().flatten();
            unread.extend(
                entries.filter_map(|entry| Some((path.join(entry.file_name()), entry.metadata().ok()?))),
            );
        }
        found
    }

    /// Gives the owner back these rights, which the agent may have taken.
    fn grant(&self, path: &Path, rights: u32) {
        let path = Path::new(".").join(path);
        if let Ok(facts) = self.root.symlink_metadata(&path)
            && !facts.is_symlink()
            && facts.mode() & rights != rights
        {
            let wider = Permissions::from_std(PermissionsExt::from_mode(facts.mode() | rights));
            self.root.set_permissions(&path, wider).ok();
        }
    }

    /// None for what is neither a link nor a plain file within the limit.
    pub fn read(&self, path: &Path) -> io::Result<(Stamp, Option<Content>)> {
        let facts = self.root.symlink_metadata(path)?;
        if facts.is_symlink() {
            let bytes = self.root.read_link_contents(path)?.into_os_string().into_encoded_bytes();
            return Ok((stamp(&facts), Some(Content { mode: facts.mode(), bytes })));
        }
        if !facts.is_file() || facts.len() > limits::SETTINGS as u64 {
            return Ok((stamp(&facts), None));
        }
        self.grant(path, 0o400);
        let file = self.root.open_with(path, OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK))?;
        let began = Instant::now();
        while is_being_written(&file) && began.elapsed() < LONGEST_WRITE {
            std::thread::sleep(Duration::from_millis(1));
        }
        let facts = file.metadata()?;
        let mut bytes = Vec::new();
        file.take(limits::SETTINGS as u64).read_to_end(&mut bytes)?;
        Ok((stamp(&facts), Some(Content { mode: facts.mode(), bytes })))
    }

    fn open_up(&self, path: &Path) {
        path.ancestors().skip(1).for_each(|folder| self.grant(folder, 0o700));
    }

    /// Puts a new file in the place of `path`, all at once, or with no content removes it.
    pub fn put(&self, path: &Path, content: Option<&Content>) -> io::Result<()> {
        self.open_up(path);
        let Some(content) = content else {
            return self.root.remove_file(path).or_else(|error| match error.kind() {
                io::ErrorKind::NotFound => Ok(()),
                _ => Err(error),
            });
        };
        self.root.create_dir_all(path.parent().unwrap_or(path))?;
        let new = path.with_file_name(format!(".{}.held", uuid::Uuid::new_v4().simple()));
        if content.is_link() {
            self.root.symlink_contents(OsStr::from_bytes(&content.bytes), &new)?;
        } else {
            let mut file = self.root.open_with(&new, OpenOptions::new().write(true).create_new(true))?;
            file.write_all(&content.bytes)?;
            file.set_permissions(Permissions::from_std(PermissionsExt::from_mode(content.mode & 0o777)))?;
        }
        self.root.rename(&new, &self.root, path)
    }

    /// Renames a file out of the way, and gives its new name.
    pub fn rename_aside(&self, path: &Path) -> io::Result<PathBuf> {
        self.open_up(path);
        let aside = path.with_added_extension("held");
        self.root.rename(path, &self.root, &aside).map(|()| aside)
    }

    /// Where a link leads, if that is within the folder.
    pub fn target(&self, path: &Path) -> Option<PathBuf> {
        let target = self.folder.join(path).canonicalize().ok()?;
        Some(target.strip_prefix(&self.folder).ok()?.to_owned()).filter(|target| target != path)
    }
}

#[expect(unsafe_code, reason = "no crate wraps leases")]
fn is_being_written(file: &impl AsRawFd) -> bool {
    // SAFETY: the descriptor is open, and both requests take a number. The signal for a broken lease is
    // changed to one that is ignored.
    unsafe {
        const SET_SIGNAL: libc::c_int = 10;
        libc::fcntl(file.as_raw_fd(), SET_SIGNAL, libc::SIGURG);
        let is_refused = libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0;
        let is_busy = is_refused && nix::errno::Errno::last() == nix::errno::Errno::EAGAIN;
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK);
        is_busy
    }
}
