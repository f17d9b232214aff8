//! Makes a checkpoint from an earlier one and the files that have changed since, in one run of `git fast-import`.

use std::{
    collections::HashMap,
    ffi::OsString,
    io::{self, Read},
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::{
    large::Copies,
    listing::{self, Facts, Listing, differing},
    objects::Objects,
    tree::{self, Kind},
};
use crate::{
    model::{Checkpoint, limits},
    workspace::open_nonblocking,
};

/// Shared with whoever waits for a checkpoint.
#[derive(Default)]
pub struct Progress {
    pub done: AtomicUsize,
    pub total: AtomicUsize,
    pub is_cancelled: AtomicBool,
}

/// A checkpoint with what it was made from.
#[derive(Default, Serialize, Deserialize)]
pub struct Imported {
    pub checkpoint: Option<Checkpoint>,
    pub listing: Listing,
    /// The copy of each large file.
    pub copies: HashMap<OsString, String>,
}

impl Imported {
    /// Updates the checkpoint to `listing`, or changes nothing on failure. Returns it, and how many files were read.
    pub fn update(
        &mut self,
        mut listing: Listing,
        workspace: &Path,
        objects: &Objects,
        copies: &Copies,
        progress: &Progress,
    ) -> Result<(Checkpoint, usize)> {
        listing::fit_limits(&mut listing, &self.listing);
        for (path, _) in self.copies.iter().filter(|(_, name)| !copies.has(name)) {
            listing::find_mut(&mut self.listing, path.as_ref())
                .into_iter()
                .for_each(|facts| facts.is_fresh = true);
        }
        let gone = differing(&self.listing, &listing, Facts::is_alike);
        let mut new = differing(&listing, &self.listing, |new, old| {
            !old.is_fresh && old.is_alike(new) && old.is_same_file(new)
        });
        if let Some(checkpoint) = self.checkpoint.clone().filter(|_| gone.is_empty() && new.is_empty()) {
            return Ok((checkpoint, 0));
        }
        let counts = |facts: &&Facts| facts.ignored == 0 && matches!(facts.kind, Kind::File(_));
        ensure!(
            new.iter().map(|(_, facts)| facts).filter(counts).map(|facts| facts.size).sum::<u64>()
                <= limits::CHECKPOINT as u64,
            "it has over {} GiB of files that are not ignored",
            limits::CHECKPOINT / limits::MIB / limits::KIB
        );
        new.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        progress.total.store(new.len(), Relaxed);

        // An agent can put a link in the place of a folder at any moment.
        let workspace = Dir::open_ambient_dir(workspace, cap_std::ambient_authority())?;
        let (mut unreadable, mut copied) = (Vec::<&PathBuf>::new(), Vec::new());
        let checkpoint = objects.write_tree(self.checkpoint.as_ref(), |input| {
            let delete = |path, facts: &Facts| {
                [b"D ", &tree::quoted(path, facts.kind, facts.ignored)[..], b"\n"].concat()
            };
            for (path, facts) in &gone {
                input.write_all(&delete(path, facts))?;
            }
            for (path, facts) in &new {
                ensure!(!progress.is_cancelled.load(Relaxed), "it was stopped");
                let (kind, content) = match content(&workspace, path, facts, copies) {
                    Ok(content) => (facts.kind, content),
                    Err(_) => {
                        unreadable.push(path);
                        input.write_all(&delete(path, facts))?;
                        (Kind::Uncovered, stand_in(facts))
                    }
                };
                if matches!(kind, Kind::Large(_)) {
                    copied.push((path.into(), String::from_utf8(content.clone())?));
                }
                input.write_all(b"M 100644 inline ")?;
                input.write_all(&tree::quoted(path, kind, facts.ignored))?;
                writeln!(input, "\ndata {}", content.len())?;
                input.write_all(&content)?;
                progress.done.fetch_add(1, Relaxed);
            }
            Ok(())
        })?;
        unreadable.iter().for_each(|path| listing::uncover(&mut listing, path));
        self.copies.extend(copied);
        self.copies.retain(|path, _| listing::find(&listing, path.as_ref()).is_some_and(Facts::is_large));
        (self.checkpoint, self.listing) = (Some(checkpoint.clone()), listing);
        Ok((checkpoint, new.len()))
    }
}

fn content(workspace: &Dir, path: &Path, facts: &Facts, copies: &Copies) -> io::Result<Vec<u8>> {
    let open = || open_nonblocking(workspace, path);
    match facts.kind {
        Kind::Folder(_) => Ok(Vec::new()),
        Kind::Uncovered => Ok(stand_in(facts)),
        Kind::Link => Ok(OsString::from(workspace.read_link_contents(path)?).into_vec()),
        Kind::Large(_) => Ok(copies.add(open()?.into_std(), facts.size)?.into()),
        Kind::File(_) => {
            let mut bytes = Vec::with_capacity(facts.size as usize + 1);
            open()?.take(limits::LARGE_FILE as u64 + 1).read_to_end(&mut bytes)?;
            if bytes.len() > limits::LARGE_FILE { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
        }
    }
}

fn stand_in(facts: &Facts) -> Vec<u8> {
    format!("{} bytes, modified at {:?}", facts.size, facts.modified).into()
}
