//! Says what to do about a database that is damaged, or has no room.

use std::path::Path;

use anyhow::{Error, anyhow};
use rusqlite::ErrorCode;

/// Any other error stays as it is.
pub fn explain(error: Error, path: &Path) -> Error {
    let code = error.chain().find_map(|cause| cause.downcast_ref::<rusqlite::Error>()?.sqlite_error_code());
    let file = path.display();
    match code {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => damaged(path),
        Some(ErrorCode::DiskFull) => {
            anyhow!(
                "the disk is full that holds {file}. Make room, and try again; what was acknowledged is safe"
            )
        }
        // A full disk also shows in this way, where the journal's index cannot grow.
        Some(ErrorCode::SystemIoFailure) => {
            anyhow!("{file} cannot be read or written. See whether its disk is full, and try again")
        }
        _ => error,
    }
}

pub fn damaged(path: &Path) -> Error {
    anyhow!(
        "{} is damaged. Run `pilothouse daemon stop`, and move it away with its -wal file. Then put a backup \
         in its place, or begin without what it held",
        path.display()
    )
}
