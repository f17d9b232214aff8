//! Finds the conversations of a profile that some process is writing just now.

use std::{os::unix::fs::PermissionsExt, path::Path};

use nix::unistd::Pid;
use serde::Deserialize;
use uuid::{Uuid, fmt::Hyphenated};

use super::Profile;
use crate::{config::list_folder, model::limits, workspace};

pub struct Writer {
    pub thread: String,
    pub process: Pid,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Announcement {
    session_id: Uuid,
    /// Tells its process from a later one with the same id.
    proc_start: String,
}

/// The writers that announce themselves in the agent's folder, as Claude Code does. This reads only a few small files.
pub fn announced_writers(profile: &Profile) -> Vec<Writer> {
    let folder = profile.spec.home.as_ref().and_then(|home| profile.own_file(home.processes.as_ref()?));
    let writer = |file: &Path| {
        let process = Pid::from_raw(file.file_stem()?.to_str()?.parse().ok()?);
        let said: Announcement =
            serde_json::from_slice(&workspace::read_start(file, limits::OUTPUT).ok()?).ok()?;
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
        // Behind the name stand the state, and nineteen fields later the time of its start.
        let fields = Vec::from_iter(stat.rsplit_once(") ")?.1.split(' '));
        (fields[0] != "Z" && *fields.get(19)? == said.proc_start)
            .then(|| Writer { thread: said.session_id.to_string(), process })
    };
    folder.iter().flat_map(|folder| list_folder(folder)).filter_map(|file| writer(&file)).collect()
}

/// The announced writers, and the processes that have a transcript open for writing, as Codex has.
pub fn writers(profile: &Profile) -> Vec<Writer> {
    let mut found = announced_writers(profile);
    let Some(folder) = profile.transcripts().and_then(|folder| folder.canonicalize().ok()) else {
        return found;
    };
    let thread = |descriptor: &Path| {
        let file = descriptor.read_link().ok().filter(|file| file.starts_with(&folder))?;
        let stem = file.file_name()?.to_str()?.strip_suffix(".jsonl")?;
        let id: Uuid = stem.get(stem.len().checked_sub(Hyphenated::LENGTH)?..)?.parse().ok()?;
        // The link's mode says how the file was opened.
        (descriptor.symlink_metadata().ok()?.permissions().mode() & 0o200 != 0).then(|| id.to_string())
    };
    for entry in Path::new("/proc").read_dir().into_iter().flatten().flatten() {
        let Some(process) = entry.file_name().to_str().and_then(|name| name.parse().ok()).map(Pid::from_raw)
        else {
            continue;
        };
        for thread in list_folder(&entry.path().join("fd")).filter_map(|descriptor| thread(&descriptor)) {
            if found.iter().all(|known| known.thread != thread) {
                found.push(Writer { thread, process });
            }
        }
    }
    found
}
