//! Opening and saving memory files, with every version kept.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use similar::{ChangeTag, TextDiff};

use super::{Location, location::plain, log, rules};
use crate::{
    config::{Paths, assets},
    model::{FileDiff, FileStatus, Fingerprint, Sentence, limits},
    protocol::{Document, FileOp, MemoryFile, MemoryReply, Unsaved},
    store::memory::MemoryDb,
    workspace::Place,
};

/// Pilothouse's own files and the project's instructions, then `agents`, then the logs from the newest back.
pub fn locations(paths: &Paths, project: Option<&Place>, agents: Vec<Location>) -> Vec<Location> {
    let standing = Location::standing(paths, project.map(Place::project).as_deref());
    [standing, project.map(rules::editable).unwrap_or_default(), agents, log::locations(paths)].concat()
}

/// Finds a file by its name, with or without `.md` and in any case, by its path, or by the end of its name.
pub fn find(locations: Vec<Location>, wanted: &str, cwd: Option<&Path>) -> Result<Location> {
    let (path, lower) = (cwd.unwrap_or(Path::new("/")).join(wanted), wanted.to_lowercase());
    let bare = |name: &str| name.to_lowercase().trim_end_matches(".md").to_owned();
    let tests: [&dyn Fn(&Location) -> bool; 4] = [
        &|one| one.name == wanted,
        &|one| bare(&one.name) == bare(wanted),
        &|one| one.path == path,
        &|one| Path::new(&bare(&one.name)).ends_with(bare(&lower)) && !lower.is_empty(),
    ];
    let found = tests.iter().find_map(|test| locations.iter().find(|one| test(one)));
    found.cloned().with_context(|| {
        Sentence::hint(format!("there is no memory file {wanted:?}"), "memory files", "lists them")
    })
}

#[derive(Clone, Copy)]
pub struct Files<'a> {
    db: &'a MemoryDb,
    paths: &'a Paths,
}

impl<'a> Files<'a> {
    pub(super) fn new(db: &'a MemoryDb, paths: &'a Paths) -> Self {
        Self { db, paths }
    }

    pub fn describe(&self, location: &Location) -> Result<MemoryFile> {
        let Location { name, about, path, .. } = location.clone();
        let (bytes, has_draft) =
            (path.metadata().ok().map(|facts| facts.len()), self.db.draft(&path)?.is_some());
        Ok(MemoryFile { name, about, path, bytes, has_draft })
    }

    /// Reads a file, and keeps a change by another editor as a version.
    pub(super) fn read(&self, location: &Location) -> Result<Option<Vec<u8>>> {
        let content = location.read()?;
        if let Some(content) = &content {
            let changed = location
                .path
                .metadata()
                .and_then(|facts| facts.modified())
                .ok()
                .and_then(|at| at.try_into().ok());
            self.db.add_version(
                &location.path,
                content,
                "found on disk",
                changed.unwrap_or_else(Timestamp::now),
            )?;
        }
        Ok(content)
    }

    fn template(&self, location: &Location) -> Result<String> {
        let is_own = location.path.starts_with(self.paths.memory()) && !location.name.contains('/');
        if is_own {
            Ok(assets::template(self.paths, &format!("memory/{}", location.name))? + "\n")
        } else {
            Ok(String::new())
        }
    }

    /// Writes `SOUL.md` and `USER.md` from their templates, so that any editor finds them.
    pub(super) fn create_missing(&self) -> Result<()> {
        let is_missing = |one: &Location| one.path.symlink_metadata().is_err();
        let mut missing = Location::standing(self.paths, None).into_iter().filter(is_missing);
        missing.try_for_each(|one| self.write(&one, self.template(&one)?.as_bytes(), "from its template"))
    }

    pub(super) fn open(&self, location: &Location) -> Result<Document> {
        let content = self.read(location)?;
        let text = content.as_deref().map_or_else(|| self.template(location), plain);
        Ok(Document {
            text: text.with_context(|| format!("cannot open {}", location.path.display()))?,
            fingerprint: Fingerprint::of(content.unwrap_or_default()),
            file: self.describe(location)?,
            draft: self.db.draft(&location.path)?,
        })
    }

    pub fn handle(&self, location: &Location, op: FileOp) -> Result<MemoryReply> {
        let path = &location.path;
        let version = |number| {
            self.db.version(path, number)?.with_context(|| {
                let name = &location.name;
                Sentence::hint(
                    format!("{name} has no version {number}"),
                    format!("memory history {name}"),
                    "lists them",
                )
            })
        };
        Ok(match op {
            FileOp::Open => MemoryReply::Opened(self.open(location)?),
            FileOp::Save(unsaved) => self.save(location, &unsaved)?,
            FileOp::KeepDraft(draft) => {
                limits::check_memory_file(draft.text.len())?;
                if let Some(other) = self.db.draft(path)?.filter(|old| old.editor != draft.editor) {
                    self.db.add_version(
                        path,
                        other.text.as_bytes(),
                        "another editor's unsaved text",
                        Timestamp::now(),
                    )?;
                }
                self.db.keep_draft(path, &draft)?;
                MemoryReply::Files(vec![self.describe(location)?])
            }
            FileOp::DropDraft(editor) => {
                self.db.drop_draft(path, editor)?;
                MemoryReply::Files(vec![self.describe(location)?])
            }
            FileOp::History => {
                MemoryReply::Versions(self.read(location).and_then(|_| self.db.versions(path))?)
            }
            FileOp::Version(number) => {
                let (text, before) =
                    (plain(&version(number)?)?, self.db.version(path, number - 1)?.unwrap_or_default());
                let diff = FileDiff::between(
                    path.clone(),
                    FileStatus::Modified,
                    &plain(&before).unwrap_or_default(),
                    &text,
                );
                let version = self.db.versions(path)?.into_iter().find(|one| one.number == number);
                MemoryReply::Version { version: version.context("the version is gone")?, text, diff }
            }
            FileOp::Restore(number) => {
                self.read(location)?;
                self.write(location, &version(number)?, &format!("version {number} restored"))?;
                MemoryReply::Saved(self.open(location)?)
            }
        })
    }

    fn save(&self, location: &Location, unsaved: &Unsaved) -> Result<MemoryReply> {
        limits::check_memory_file(unsaved.text.len())?;
        let (now, text) = (self.open(location)?, plain(unsaved.text.as_bytes())?);
        // A request that is repeated finds its own text there.
        if now.fingerprint != unsaved.base && now.text != text {
            return Ok(MemoryReply::Conflict(now));
        }
        self.write_text(location, &text, "saved here")?;
        self.db.drop_draft(&location.path, unsaved.editor)?;
        self.open(location).map(MemoryReply::Saved)
    }

    pub(super) fn write_text(&self, location: &Location, text: &str, cause: &str) -> Result<()> {
        let old = String::from_utf8(self.read(location)?.unwrap_or_default())?;
        self.write(location, keep_line_endings(&old, text).as_bytes(), cause)
    }

    fn write(&self, location: &Location, content: &[u8], cause: &str) -> Result<()> {
        limits::check_memory_file(content.len())?;
        // Renaming over a read-only file would work, but its owner wants it unchanged.
        let is_locked = location.path.metadata().is_ok_and(|facts| facts.permissions().readonly());
        ensure!(!is_locked, "{} is read-only", location.path.display());
        location.write(content)?;
        self.db.add_version(&location.path, content, cause, Timestamp::now())
    }
}

/// `text` with the byte-order mark and the line endings of `old`. A new line gets the ending that most have.
fn keep_line_endings(old: &str, text: &str) -> String {
    let body = old.trim_start_matches('\u{feff}');
    let mut written = old[..old.len() - body.len()].to_owned();
    let windows = body.matches("\r\n").count();
    if windows == 0 {
        return written + text;
    }
    let lines = Vec::from_iter(body.split_inclusive('\n'));
    let usual = if 2 * windows >= body.matches('\n').count() { "\r\n" } else { "\n" };
    let before = body.replace("\r\n", "\n");
    let [before, after] = [before.as_str(), text].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    for change in TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_slices(&before, &after)
        .iter_all_changes()
    {
        match (change.tag(), change.old_index()) {
            (ChangeTag::Equal, Some(index)) => written += lines[index],
            (ChangeTag::Insert, _) => written += &change.value().replace('\n', usual),
            _ => {}
        }
    }
    written
}

#[test]
fn no_editor_loses_anothers_draft() {
    let scratch = tempfile::tempdir().unwrap();
    let paths = Paths::under(scratch.path());
    std::fs::create_dir_all(paths.memory()).unwrap();
    let (memory, file) = (super::Memory::open(&paths).unwrap(), Location::standing(&paths, None).remove(0));
    let draft = |mark, text: &str| Unsaved {
        editor: crate::protocol::EditorMark(mark),
        base: Fingerprint::of(""),
        text: text.into(),
    };
    for op in [
        FileOp::KeepDraft(draft(1, "first")),
        FileOp::KeepDraft(draft(2, "second")),
        FileOp::DropDraft(draft(1, "").editor),
    ] {
        memory.files().handle(&file, op).unwrap();
    }
    assert_eq!(memory.db.version(&file.path, 2).unwrap().unwrap(), b"first");
    assert_eq!(memory.files().open(&file).unwrap().draft, Some(draft(2, "second")));
}

#[test]
fn each_line_keeps_its_ending_and_the_file_its_mark() {
    assert_eq!(
        keep_line_endings("\u{feff}a\r\nb\nc\r\nd", "a\nb\nnew\nc\nd"),
        "\u{feff}a\r\nb\nnew\r\nc\r\nd"
    );
    assert_eq!(keep_line_endings("a\n", "a\nb"), "a\nb");
}
