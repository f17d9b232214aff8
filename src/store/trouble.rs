//! Says what to do about a database that is damaged, or has no room.

use std::path::{Path, PathBuf};

use anyhow::{Error, anyhow};
use rusqlite::{ErrorCode, ffi};

use crate::model::Sentence;

fn sqlite_error(error: &Error) -> Option<&ffi::Error> {
    error.chain().find_map(|cause| cause.downcast_ref::<rusqlite::Error>()?.sqlite_error())
}

pub(super) fn is_full(error: &Error) -> bool {
    // SQLite gives the second code when the index of its write-ahead log cannot grow.
    sqlite_error(error).is_some_and(|error| {
        matches!(error.extended_code.get(), ffi::SQLITE_FULL | ffi::SQLITE_IOERR_SHMSIZE)
    })
}

/// Turns an error about a full disk, damage or I/O into advice. Any other error stays as it is.
pub fn explain(error: Error, path: &Path) -> Error {
    let file = path.display();
    match sqlite_error(&error).map(|error| error.code) {
        _ if is_full(&error) => anyhow!("the disk is full that holds {file}. Make room, and try again"),
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => damaged(path),
        Some(ErrorCode::SystemIoFailure) => {
            anyhow!("{file} cannot be read or written: {}. See whether its disk is full", error.root_cause())
        }
        _ => error,
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{} is damaged", .0.display())]
struct Damaged(PathBuf);

pub fn damaged(path: &Path) -> Error {
    let salvages = " salvages what can be read, and keeps the original. Or put a backup in its place with ";
    let advice = Sentence::default().command("doctor --repair").text(salvages).command("restore FILE");
    Error::new(advice).context(Damaged(path.to_owned()))
}

pub fn is_damage(error: &Error) -> bool {
    let code = sqlite_error(error).map(|error| error.code);
    error.is::<Damaged>() || matches!(code, Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

pub(super) fn is_conflict(error: &Error) -> bool {
    sqlite_error(error).is_some_and(|error| error.code == ErrorCode::ConstraintViolation)
}
