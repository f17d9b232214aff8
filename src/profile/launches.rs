//! The record of the times that a profile's agent was run with its own interface.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{
    config::ProfileEntry,
    protocol::{self, LaunchRecord},
};

const SHOWN: usize = 10;

/// Holds a shared lock that marks its profile as in use. A launch is written when it starts, and again when it ends.
pub struct LaunchLog(File);

fn path(folder: &Path) -> PathBuf {
    folder.join("launches.jsonl")
}

impl LaunchLog {
    pub fn open(entry: &ProfileEntry) -> Result<Self> {
        let open = || {
            std::fs::create_dir_all(&entry.folder)?;
            let file = File::options().create(true).append(true).open(path(&entry.folder))?;
            file.lock_shared().map(|()| Self(file))
        };
        open().with_context(|| format!("opening {}", path(&entry.folder).display()))
    }

    pub fn write(&mut self, record: &LaunchRecord) -> Result<()> {
        Ok(self.0.write_all(&protocol::encode(record)?)?)
    }
}

pub(super) fn is_launched(folder: &Path) -> bool {
    File::open(path(folder)).is_ok_and(|file| file.try_lock().is_err())
}

pub(super) fn latest(entry: &ProfileEntry) -> Vec<LaunchRecord> {
    let text = std::fs::read_to_string(path(&entry.folder)).unwrap_or_default();
    let records = text.lines().filter_map(|line| serde_json::from_str::<LaunchRecord>(line).ok());
    let all: BTreeMap<_, _> = records.map(|record| (record.started_at, record)).collect();
    let older = all.len().saturating_sub(SHOWN);
    all.into_values().skip(older).collect()
}
