//! Where a memory file lies, and reading and writing it there without being led elsewhere.

use std::{
    io::{ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use crate::{
    config::{Paths, replace_file},
    model::{Fingerprint, limits, text},
};

const USER: &str = "USER.md";
const SOUL: &str = "SOUL.md";
const NOTES: &str = "NOTES.md";

#[derive(Clone, Debug)]
pub struct Location {
    pub name: String,
    pub about: String,
    pub path: PathBuf,
    /// If an agent can write there, the folder that no link may leave.
    pub base: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("it leads out of {}", .0.display())]
pub struct Escape(pub PathBuf);

impl Location {
    /// A file of Pilothouse's own, which the user may replace by a link to anywhere.
    pub(super) fn own(path: PathBuf, about: &str) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { name, about: about.to_owned(), path, base: None }
    }

    pub(super) fn within(base: &Path, path: PathBuf) -> Self {
        let name = path.strip_prefix(base).unwrap_or(&path).display().to_string();
        Self { name, about: String::new(), path, base: Some(base.to_owned()) }
    }

    /// The files that every agent gets, in that order.
    pub fn standing(paths: &Paths, project: Option<&Path>) -> Vec<Self> {
        let own = [(SOUL, "how agents should work"), (USER, "who you are")];
        let own = own.map(|(name, about)| Self::own(paths.memory().join(name), about));
        own.into_iter().chain(project.map(|project| Self::notes(paths, project))).collect()
    }

    pub(super) fn notes(paths: &Paths, project: &Path) -> Self {
        let name = project.file_name().unwrap_or_default().to_string_lossy();
        let mark = Fingerprint::of(project.as_os_str().as_encoded_bytes()).0 as u32;
        let folder = format!("{}-{mark:08x}", &name[..name.floor_char_boundary(100)]);
        Self::own(paths.memory().join("projects").join(folder).join(NOTES), "your notes on this project")
    }

    /// None if the file does not exist.
    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        let read = || {
            let real = match self.path.canonicalize() {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    return Ok(None);
                }
                real => real?,
            };
            let (folder, below) = self.anchor(&real)?;
            // Without `O_NONBLOCK`, opening a named pipe would block for ever.
            let file =
                folder.open_with(below, OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK))?;
            ensure!(file.metadata()?.is_file(), "it is not a file");
            let mut bytes = Vec::new();
            file.take(limits::MEMORY_FILE as u64 + 1).read_to_end(&mut bytes)?;
            limits::check_memory_file(bytes.len()).map(|()| Some(bytes))
        };
        read().with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// Replaces the file atomically. A link stays a link, and the mode stays.
    pub(super) fn write(&self, content: &[u8]) -> Result<()> {
        let Some(base) = &self.base else { return replace_file(&self.path, content) };
        let write = || {
            std::fs::create_dir_all(base)?;
            let missing_file = || anyhow::Ok(base.canonicalize()?.join(self.path.strip_prefix(base)?));
            let (folder, below) = self.anchor(&self.path.canonicalize().or_else(|_| missing_file())?)?;
            if let Some(parent) = below.parent() {
                folder.create_dir_all(parent)?;
            }
            let scratch = below.with_file_name(format!(".{}.tmp", uuid::Uuid::new_v4().simple()));
            let replace = || {
                let mut new = folder.open_with(&scratch, OpenOptions::new().write(true).create_new(true))?;
                if let Ok(old) = folder.metadata(&below) {
                    new.set_permissions(old.permissions())?;
                }
                new.write_all(content)?;
                new.sync_all()?;
                folder.rename(&scratch, &folder, &below)
            };
            anyhow::Ok(replace().inspect_err(|_| drop(folder.remove_file(&scratch)))?)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// An open folder and the path of `real` in it, so that a link made meanwhile cannot lead out of the base.
    fn anchor(&self, real: &Path) -> Result<(Dir, PathBuf)> {
        let base = match &self.base {
            Some(base) => base.canonicalize()?,
            None => real.parent().unwrap_or(real).to_owned(),
        };
        let below = real.strip_prefix(&base).map_err(|_| Escape(base.clone()))?;
        Ok((Dir::open_ambient_dir(&base, cap_std::ambient_authority())?, below.to_owned()))
    }
}

/// Decodes a file, without its byte-order mark and with `\n` for every line ending.
pub(super) fn plain(bytes: &[u8]) -> Result<String> {
    let text = str::from_utf8(bytes).context("it is not UTF-8 text")?;
    Ok(text::without_bom_and_crlf(text))
}
