//! Every version of each memory file, and the text that is not saved yet.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;

use super::MemoryDb;
use crate::{
    model::Fingerprint,
    protocol::{EditorMark, Unsaved, Version},
};

impl MemoryDb {
    /// Does nothing if the newest version is the same.
    pub fn add_version(&self, path: &Path, content: &[u8], cause: &str, at: Timestamp) -> Result<()> {
        let (path, fingerprint) = (path.to_string_lossy(), Fingerprint::of(content).0);
        let sql = "SELECT number, fingerprint FROM versions WHERE path = ? ORDER BY number DESC LIMIT 1";
        let newest: Option<(u32, i64)> = self.one(sql, [&path], |row| row.try_into())?;
        if newest.is_none_or(|(_, known)| known != fingerprint) {
            let number = newest.map_or(1, |(number, _)| number + 1);
            self.run(
                "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?)",
                params![path, number, at.as_second(), cause, fingerprint, content],
            )?;
        }
        Ok(())
    }

    pub fn move_versions(&self, from: &Path, to: &Path) -> Result<()> {
        ["versions", "drafts"].into_iter().try_for_each(|table| {
            let sql = format!("UPDATE OR IGNORE {table} SET path = ?2 WHERE path = ?1");
            self.run(&sql, [from, to].map(Path::to_string_lossy)).map(drop)
        })
    }

    /// Newest first.
    pub fn versions(&self, path: &Path) -> Result<Vec<Version>> {
        let sql =
            "SELECT number, at, cause, length(content) FROM versions WHERE path = ? ORDER BY number DESC";
        self.all(sql, [path.to_string_lossy()], |row| {
            let (number, at, cause, bytes): (_, _, _, u32) = row.try_into()?;
            Ok(Version {
                number,
                at: Timestamp::from_second(at).unwrap_or_default(),
                cause,
                bytes: bytes.into(),
            })
        })
    }

    pub fn version(&self, path: &Path, number: u32) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT content FROM versions WHERE path = ? AND number = ?";
        self.one(sql, params![path.to_string_lossy(), number], |row| row.get(0))
    }

    pub fn draft(&self, path: &Path) -> Result<Option<Unsaved>> {
        self.one("SELECT editor, base, text FROM drafts WHERE path = ?", [path.to_string_lossy()], |row| {
            Ok(Unsaved { editor: EditorMark(row.get(0)?), base: Fingerprint(row.get(1)?), text: row.get(2)? })
        })
    }

    pub fn keep_draft(&self, path: &Path, draft: &Unsaved) -> Result<()> {
        let values = params![path.to_string_lossy(), draft.editor.0, draft.base.0, draft.text];
        self.run("REPLACE INTO drafts VALUES (?, ?, ?, ?)", values).map(drop)
    }

    pub fn drop_draft(&self, path: &Path, editor: EditorMark) -> Result<()> {
        self.run(
            "DELETE FROM drafts WHERE path = ? AND editor = ?",
            params![path.to_string_lossy(), editor.0],
        )
        .map(drop)
    }
}
