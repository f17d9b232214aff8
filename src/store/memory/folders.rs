//! The knowledge folders, and which of their files are indexed.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rusqlite::params;

use super::{MemoryDb, path_in};
use crate::model::{EntryId, Fingerprint};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FolderId(i64);

#[derive(Clone, Copy)]
pub struct DocumentId(pub(super) i64);

#[derive(Clone)]
pub struct StoredFolder {
    pub id: FolderId,
    pub path: PathBuf,
    pub project: Option<PathBuf>,
}

impl MemoryDb {
    pub fn folders(&self) -> Result<Vec<StoredFolder>> {
        let sql = "SELECT folders.id, folders.path, projects.path FROM folders LEFT JOIN projects ON scope = projects.id ORDER BY 1";
        self.all(sql, [], |row| {
            let project = row.get::<_, Option<String>>(2)?.map(PathBuf::from);
            Ok(StoredFolder { id: FolderId(row.get(0)?), path: path_in(row, 1)?, project })
        })
    }

    pub fn add_folder(&self, project: Option<&Path>, path: &Path) -> Result<()> {
        let values = params![self.make_scope(project)?.0, path.to_string_lossy()];
        self.run("INSERT OR IGNORE INTO folders (scope, path) VALUES (?, ?)", values).map(drop)
    }

    pub fn move_folder(&self, folder: FolderId, path: &Path) -> Result<()> {
        self.run(
            "UPDATE OR IGNORE folders SET path = ? WHERE id = ?",
            params![path.to_string_lossy(), folder.0],
        )
        .map(drop)
    }

    pub fn remove_folder(&self, folder: FolderId) -> Result<()> {
        self.next_generation();
        self.run("DELETE FROM folders WHERE id = ?", [folder.0]).map(drop)
    }

    /// How many files and passages a folder has.
    pub fn folder_size(&self, folder: FolderId) -> Result<(usize, usize)> {
        Ok((
            self.count("SELECT count(*) FROM documents WHERE folder = ?", [folder.0])?,
            self.count(
                "SELECT count(*) FROM documents JOIN entries ON document = documents.id WHERE folder = ?",
                [folder.0],
            )?,
        ))
    }

    pub fn stamps(&self, folder: FolderId) -> Result<HashMap<PathBuf, Fingerprint>> {
        let sql = "SELECT path, stamp FROM documents WHERE folder = ?";
        Ok(self
            .all(sql, [folder.0], |row| Ok((path_in(row, 0)?, Fingerprint(row.get(1)?))))?
            .into_iter()
            .collect())
    }

    pub fn remove_document(&self, folder: FolderId, path: &Path) -> Result<()> {
        if self.run(
            "DELETE FROM documents WHERE folder = ? AND path = ?",
            params![folder.0, path.to_string_lossy()],
        )? > 0
        {
            self.next_generation();
        }
        Ok(())
    }

    pub fn add_document(
        &self,
        folder: FolderId,
        path: &Path,
        name: &str,
        stamp: Fingerprint,
    ) -> Result<DocumentId> {
        self.run(
            "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?)",
            params![folder.0, path.to_string_lossy(), name, stamp.0],
        )?;
        Ok(DocumentId(self.own.last_insert_rowid()))
    }

    /// The first passage of each document of this name.
    pub fn openings(&self, name: &str) -> Result<Vec<EntryId>> {
        let sql = "SELECT min(entries.id) FROM documents JOIN entries ON document = documents.id WHERE name = ? GROUP BY document";
        self.all(sql, [name], |row| row.get(0).map(EntryId))
    }
}
