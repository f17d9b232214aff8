//! A set of plain files in memory, on its way between folders and archives.

use std::{
    collections::BTreeMap,
    fs::{File, Permissions},
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, Crc, read::GzDecoder, write::GzEncoder};
use tar::EntryType;

use crate::{model::limits, workspace};

#[derive(Default)]
pub struct Bundle {
    pub files: BTreeMap<PathBuf, Content>,
    size: usize,
}

pub struct Content {
    pub bytes: Vec<u8>,
    is_program: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Follow,
    /// For a folder in which an agent may have left a link.
    Skip,
}

/// A checksum that is stored, and so must stay the same from one release to the next.
pub fn checksum<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> u32 {
    let mut sum = Crc::new();
    pieces.into_iter().for_each(|piece| sum.update(piece));
    sum.sum()
}

/// The first 500 files in a folder, by their paths within it.
pub fn files_in(folder: &Path) -> Vec<String> {
    let walk = ignore::WalkBuilder::new(folder).standard_filters(false).sort_by_file_path(Path::cmp).build();
    let files = walk.flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    files
        .filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.to_str()?.to_owned()))
        .take(500)
        .collect()
}

impl Content {
    fn mode(&self) -> u32 {
        if self.is_program { 0o700 } else { 0o600 }
    }
}

impl Bundle {
    pub fn put(&mut self, name: impl Into<PathBuf>, bytes: Vec<u8>) -> Result<()> {
        self.insert(name.into(), Content { bytes, is_program: false })
    }

    fn insert(&mut self, name: PathBuf, content: Content) -> Result<()> {
        self.spend(content.bytes.len())?;
        self.files.insert(name, content);
        Ok(())
    }

    /// Each entry counts for a KiB more, which bounds their number too.
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.size = self.size.saturating_add(bytes).saturating_add(limits::KIB);
        ensure!(
            self.size <= limits::BUNDLE,
            "that is over the limit of {} MiB of files",
            limits::BUNDLE / limits::MIB
        );
        Ok(())
    }

    /// Takes in a file or a folder, if it exists, under `name`.
    pub fn gather(&mut self, source: &Path, name: &Path, links: Links) -> Result<()> {
        let walk = ignore::WalkBuilder::new(source)
            .standard_filters(false)
            .follow_links(links == Links::Follow)
            .build();
        for entry in walk.flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())) {
            let bytes = workspace::read_start(entry.path(), limits::BUNDLE)
                .with_context(|| format!("reading {}", entry.path().display()))?;
            let is_program = entry.metadata()?.permissions().mode() & 0o100 != 0;
            self.insert(
                name.join(entry.path().strip_prefix(source)?).components().collect(),
                Content { bytes, is_program },
            )?;
        }
        Ok(())
    }

    pub fn checksum(&self) -> u32 {
        checksum(
            self.files
                .iter()
                .flat_map(|(name, content)| [name.as_os_str().as_encoded_bytes(), &content.bytes]),
        )
    }

    /// Makes `folder`, which must not exist, all at once.
    pub fn unpack(&self, folder: &Path) -> Result<()> {
        let unpack = || {
            let parent = folder.parent().context("it has no parent")?;
            std::fs::create_dir_all(parent)?;
            let new = tempfile::tempdir_in(parent)?;
            for (name, content) in &self.files {
                let path = new.path().join(name);
                path.parent().map(std::fs::create_dir_all).transpose()?;
                std::fs::write(&path, &content.bytes)?;
                std::fs::set_permissions(&path, Permissions::from_mode(content.mode()))?;
            }
            anyhow::Ok(std::fs::rename(new.path(), folder)?)
        };
        unpack().with_context(|| format!("making {}", folder.display()))
    }

    /// Writes a tar.gz archive, and never over an existing file.
    pub fn write_archive(&self, path: &Path) -> Result<()> {
        let new = tempfile::NamedTempFile::new_in(path.parent().context("it has no folder")?)?;
        let mut archive = tar::Builder::new(GzEncoder::new(new, Compression::fast()));
        for (name, content) in &self.files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.bytes.len() as u64);
            header.set_mode(content.mode());
            header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
            archive.append_data(&mut header, name, content.bytes.as_slice())?;
        }
        archive.into_inner()?.finish()?.persist_noclobber(path).map_err(|failure| failure.error)?;
        Ok(())
    }

    /// Refuses all but plain files whose names stay inside.
    pub fn read_archive(path: &Path) -> Result<Self> {
        ensure!(path.metadata()?.is_file(), "it is not a file");
        let unpacked = GzDecoder::new(File::open(path)?).take(2 * limits::BUNDLE as u64);
        let (mut archive, mut bundle) = (tar::Archive::new(unpacked), Self::default());
        for entry in archive.entries()? {
            let mut entry = entry.context("it is no tar.gz archive, or is cut short")?;
            let name: PathBuf =
                entry.path()?.components().filter(|part| *part != Component::CurDir).collect();
            ensure!(
                name.components().all(|part| matches!(part, Component::Normal(_))),
                "{} would lie outside the profile",
                name.display()
            );
            bundle.spend(entry.size().try_into()?)?;
            if entry.header().entry_type() != EntryType::Directory {
                ensure!(
                    entry.header().entry_type() == EntryType::Regular,
                    "{} is a link or a device, not a plain file",
                    name.display()
                );
                let mut content =
                    Content { bytes: Vec::new(), is_program: entry.header().mode()? & 0o100 != 0 };
                entry.read_to_end(&mut content.bytes)?;
                ensure!(content.bytes.len() as u64 == entry.size(), "it is cut short");
                bundle.files.insert(name, content);
            }
        }
        Ok(bundle)
    }
}
