//! Lists what a session has left in its sandbox's `/tmp`.

use anyhow::{Result, ensure};

use crate::{
    config::Paths,
    daemon::context::Handled,
    model::{Session, limits},
    protocol::{Reply, TemporaryFile, TemporaryFiles},
    workspace,
};

const MOST_TEMPORARY_FILES: usize = 500;

/// Lists the files, the newest first.
pub(super) fn list(session: &Session, paths: &Paths) -> Result<Handled> {
    ensure!(session.sandbox.contains(), "{} has no sandbox, so its /tmp is your own", session.name);
    let folder = paths.session_tmp(session);
    Ok(Handled::aside(move || {
        let entries = workspace::walk(&folder);
        let describe = |entry: ignore::DirEntry| {
            let facts = entry.metadata().ok().filter(|facts| facts.is_file())?;
            let name = entry.path().strip_prefix(&folder).ok()?.to_str()?.to_owned();
            Some(TemporaryFile {
                name,
                bytes: facts.len(),
                modified: facts.modified().ok()?.try_into().ok()?,
            })
        };
        let mut files: Vec<_> = entries.take(limits::CHECKPOINTED_FILES).filter_map(describe).collect();
        files.sort_by_key(|file| std::cmp::Reverse(file.modified));
        let more = files.drain(files.len().min(MOST_TEMPORARY_FILES)..).count();
        Ok(Reply::TemporaryFiles(TemporaryFiles { folder, files, more }))
    }))
}
