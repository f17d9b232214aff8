//! Keeps a login file and its copy in a shadow home in step, so that a token which either side
//! refreshes reaches the other. A bound file would not do: agents replace it by renaming.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Home;
use crate::config::replace_file;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Login {
    pub real: PathBuf,
    pub home: PathBuf,
    /// Within `home`.
    pub copy: PathBuf,
    /// Out of the agent's reach, it holds what both last agreed on, and is their lock.
    pub agreed: PathBuf,
}

impl Login {
    pub fn reconcile(&self) -> Result<()> {
        let mut record = File::options()
            .create(true)
            .truncate(false)
            .read(true)
            .write(true)
            .mode(0o600)
            .open(&self.agreed)?;
        record.lock()?;
        let mut agreed = Vec::new();
        record.read_to_end(&mut agreed)?;
        let home = Home::open(&self.home)?;
        let (real, copy) = (read(&self.real)?, home.read(&self.copy));
        let is_newer =
            || home.modified(&self.copy) > self.real.metadata().and_then(|real| real.modified()).ok();
        let next = match copy.filter(|copy| *copy != agreed && *copy != real) {
            Some(copy) if is_refresh(&real, &copy) && (real == agreed || is_newer()) => {
                replace_file(&self.real, &copy)?;
                copy
            }
            // A login of its own, or a file that is being written just now.
            Some(copy)
                if real == agreed && (real.is_empty() || serde_json::from_slice::<Value>(&copy).is_err()) =>
            {
                return Ok(());
            }
            _ if real.is_empty() => {
                home.remove(&self.copy);
                real
            }
            _ if home.read(&self.copy).as_ref() == Some(&real) => real,
            _ if serde_json::from_slice::<Value>(&real).is_err() => return Ok(()),
            _ => {
                home.write(&self.copy, &real)?;
                real
            }
        };
        if next != agreed {
            record.set_len(0)?;
            record.rewind()?;
            record.write_all(&next)?;
        }
        Ok(())
    }
}

/// Empty if there is none.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    std::fs::read(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(Vec::new()) } else { Err(error) })
}

/// A refresh keeps every part of the login, and replaces no API key. Anything else stays inside.
fn is_refresh(before: &[u8], after: &[u8]) -> bool {
    let parse = |bytes| serde_json::from_slice::<serde_json::Map<String, Value>>(bytes).ok();
    parse(before).zip(parse(after)).is_some_and(|(before, after)| {
        let is_key = |name: &&String| name.to_uppercase().ends_with("KEY");
        let key = |all: &serde_json::Map<String, Value>, name| {
            all.get(name).filter(|value| !value.is_null()).cloned()
        };
        before.iter().all(|(name, value)| {
            value.is_null() || after.get(name).is_some_and(|new| new.is_object() == value.is_object())
        }) && before
            .keys()
            .chain(after.keys())
            .filter(is_key)
            .all(|name| key(&before, name) == key(&after, name))
    })
}
