//! Copies of files that are too large for git to take in quickly. Each is named by the hash of its content.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Read, Seek},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use sha2::{Digest, Sha256};

use crate::model::limits;

/// A copy from the middle of a turn counts as this much older, so that it goes before those that undo needs.
const HANDICAP: Duration = Duration::from_secs(365 * 24 * 3600);

pub struct Copies(pub PathBuf);

fn name_of(file: &mut File) -> io::Result<String> {
    let (mut hash, mut piece, mut size) = (Sha256::new(), vec![0; limits::MIB], 0);
    file.rewind()?;
    while let read @ 1.. = file.read(&mut piece)? {
        hash.update(&piece[..read]);
        size += read;
    }
    file.rewind()?;
    Ok(format!("{}-{size}", hex::encode(hash.finalize())))
}

impl Copies {
    /// Copies a file and returns the copy's name. The two share their blocks if the file system can do that.
    pub fn add(&self, file: File, size: u64) -> io::Result<String> {
        fs::create_dir_all(&self.0)?;
        let disk = nix::sys::statvfs::statvfs(&self.0)?;
        // A copy must not be what fills the disk.
        if disk.blocks_available() * disk.fragment_size() < 4 * size {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let mut copy = tempfile::NamedTempFile::new_in(&self.0)?;
        io::copy(&mut file.take(size), copy.as_file_mut())?;
        let name = name_of(copy.as_file_mut())?;
        if !self.has(&name) {
            copy.as_file().set_modified(SystemTime::now() - HANDICAP)?;
            copy.as_file().sync_all()?;
            copy.persist(self.0.join(&name))?;
        }
        Ok(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.join(name).metadata().is_ok_and(|copy| name.ends_with(&format!("-{}", copy.len())))
    }

    /// Notes that a turn begins with this content.
    pub fn renew(&self, name: &str) {
        File::open(self.0.join(name)).and_then(|copy| copy.set_modified(SystemTime::now())).ok();
    }

    pub fn restore(&self, name: &str, into: &mut File) -> io::Result<()> {
        let mut copy = File::open(self.0.join(name))?;
        if name_of(&mut copy)? != name {
            fs::remove_file(self.0.join(name))?;
            return Err(io::Error::other("the copy of a large file is damaged"));
        }
        io::copy(&mut copy, into).map(drop)
    }

    /// Deletes the oldest copies that are not `kept`, until all fit into `bytes`.
    pub fn trim(&self, kept: &HashSet<&str>, bytes: usize) {
        let entry = |entry: fs::DirEntry| {
            let facts = entry.metadata().ok()?;
            Some((facts.modified().ok()?, facts.len(), entry.file_name().into_string().ok()?))
        };
        let mut all: Vec<_> = self.0.read_dir().into_iter().flatten().flatten().filter_map(entry).collect();
        all.sort();
        let mut total: u64 = all.iter().map(|(_, size, _)| size).sum();
        for (_, size, name) in all {
            if total > bytes as u64
                && !kept.contains(name.as_str())
                && fs::remove_file(self.0.join(name)).is_ok()
            {
                total -= size;
            }
        }
    }
}
