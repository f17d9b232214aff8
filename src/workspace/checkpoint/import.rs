//! Makes a checkpoint from the last one and the files that have changed since, in one run of `git fast-import`.

use std::{
    ffi::OsString,
    io::{self, Read},
    os::unix::ffi::OsStringExt,
    path::Path,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::{
    Latest, Store,
    listing::{Facts, Listing, differing, uncover},
    tree::{self, Kind},
};
use crate::model::{Checkpoint, limits};

/// After this many files, the listing is saved at once, so that a crash does not cost them again.
const WORTH_SAVING: usize = 1000;
const FAST_IMPORT: [&str; 10] = [
    "-c",
    "core.compression=1",
    "-c",
    "core.protectNTFS=false",
    "-c",
    "core.fsync=none",
    "fast-import",
    "--quiet",
    "--done",
    "--depth=0",
];

/// Shared with whoever waits for a checkpoint.
#[derive(Default)]
pub struct Progress {
    pub done: AtomicUsize,
    pub total: AtomicUsize,
    pub is_cancelled: AtomicBool,
}

impl Store {
    pub(super) fn import(
        &self,
        latest: &mut Latest,
        mut listing: Listing,
        progress: &Progress,
    ) -> Result<Checkpoint> {
        let gone = differing(&latest.listing, &listing, |old, new| old.kind == new.kind);
        let mut new = differing(&listing, &latest.listing, |new, old| {
            !old.is_fresh && old.kind == new.kind && old.is_same_file(new)
        });
        if let Some(checkpoint) = latest.checkpoint.clone().filter(|_| gone.is_empty() && new.is_empty()) {
            return Ok(checkpoint);
        }
        let size: u64 =
            new.iter().filter(|(_, facts)| facts.kind != Kind::Uncovered).map(|(_, facts)| facts.size).sum();
        ensure!(
            size <= limits::CHECKPOINT as u64,
            "it has over {} GiB of files that are not ignored",
            limits::CHECKPOINT / limits::MIB / limits::KIB
        );
        new.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        progress.total.store(new.len(), Relaxed);

        // An agent can put a link in the place of a folder at any moment.
        let workspace = Dir::open_ambient_dir(&self.workspace, cap_std::ambient_authority())?;
        let mut unreadable = Vec::new();
        let said = self.git.fed(&FAST_IMPORT, |input| {
            let now = jiff::Timestamp::now().as_second();
            writeln!(
                input,
                "commit refs/checkpoints/{}\ncommitter Pilothouse <> {now} +0000\ndata 0",
                uuid::Uuid::new_v4()
            )?;
            latest.checkpoint.iter().try_for_each(|last| writeln!(input, "M 040000 {} \"\"", last.0))?;
            for (path, facts) in &gone {
                input.write_all(&[b"D ", &tree::quoted(path, facts.kind)[..], b"\n"].concat())?;
            }
            for (path, facts) in &new {
                ensure!(!progress.is_cancelled.load(Relaxed), "it was stopped");
                let (kind, content) = content(&workspace, path, facts)
                    .map(|content| (facts.kind, content))
                    .unwrap_or_else(|_| {
                        unreadable.push((path.clone(), facts.kind));
                        (Kind::Uncovered, stand_in(facts))
                    });
                input.write_all(
                    &[
                        b"M 100644 inline ",
                        &tree::quoted(path, kind)[..],
                        format!("\ndata {}\n", content.len()).as_bytes(),
                    ]
                    .concat(),
                )?;
                input.write_all(&content)?;
                progress.done.fetch_add(1, Relaxed);
            }
            for (path, kind) in &unreadable {
                input.write_all(&[b"D ", &tree::quoted(path, *kind)[..], b"\n"].concat())?;
            }
            Ok(input.write_all(b"ls \"\"\n\ndone\n")?)
        })?;
        unreadable.iter().for_each(|(path, _)| uncover(&mut listing, path));
        let said = String::from_utf8_lossy(&said);
        let checkpoint =
            Checkpoint(match said.strip_prefix("040000 tree ").and_then(|rest| rest.split_once('\t')) {
                Some((id, _)) => id.to_owned(),
                None => self.git.text(&["mktree"])?,
            });
        *latest = Latest { checkpoint: Some(checkpoint.clone()), listing: listing.into(), is_unsaved: true };
        if new.len() >= WORTH_SAVING {
            self.save(latest)?;
        }
        Ok(checkpoint)
    }
}

fn content(workspace: &Dir, path: &Path, facts: &Facts) -> io::Result<Vec<u8>> {
    match facts.kind {
        Kind::Folder(_) => Ok(Vec::new()),
        Kind::Uncovered => Ok(stand_in(facts)),
        Kind::Link => Ok(OsString::from(workspace.read_link_contents(path)?).into_vec()),
        Kind::File(_) => {
            let file = workspace
                .open_with(path, OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK))?;
            let mut bytes = Vec::with_capacity(facts.size as usize + 1);
            file.take(limits::CHECKPOINTED_FILE as u64 + 1).read_to_end(&mut bytes)?;
            if bytes.len() > limits::CHECKPOINTED_FILE {
                Err(io::ErrorKind::FileTooLarge.into())
            } else {
                Ok(bytes)
            }
        }
    }
}

fn stand_in(facts: &Facts) -> Vec<u8> {
    format!("{} bytes, modified at {:?}", facts.size, facts.modified).into()
}
