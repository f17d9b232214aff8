//! `backup` and `restore`: both databases, the memory files and the settings, in one archive.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::json;

use super::print::Printer;
use crate::{
    config::Paths,
    daemon,
    model::text,
    store::{self, Database},
};

/// The archive's first entry, which tells it from any other.
const MARK: &str = "pilothouse-backup";
const DATABASES: [(&str, Database); 2] = [("pilothouse.db", Database::Log), ("memory.db", Database::Memory)];
const SETTINGS: [&str; 8] = [
    "config.toml",
    "rules.toml",
    "hosts.toml",
    "library.toml",
    "profiles",
    "registry",
    "templates",
    "themes",
];

fn open(file: &Path) -> Result<tar::Archive<GzDecoder<File>>> {
    ensure!(file.metadata()?.is_file(), "it is not a file");
    Ok(tar::Archive::new(GzDecoder::new(File::open(file)?)))
}

fn is_backup(file: &Path) -> Result<bool> {
    let mut archive = open(file)?;
    let first = archive.entries()?.next().and_then(Result::ok);
    Ok(first.is_some_and(|entry| entry.path().is_ok_and(|path| path == Path::new(MARK))))
}

/// Links are followed, so that a file which lies among the user's dot files is in the archive too.
fn files_below(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = ignore::WalkBuilder::new(path).standard_filters(false).follow_links(true).build().flatten();
    entries.map(ignore::DirEntry::into_path).filter(|path| path.is_file())
}

pub fn write(file: &Path, paths: &Paths, out: Printer) -> Result<()> {
    let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
    let write = || {
        ensure!(
            paths.database().exists(),
            "there is nothing to back up, since {} does not exist",
            paths.database().display()
        );
        let is_free = !file.exists() || file.metadata()?.len() == 0 && file.is_file() || is_backup(&file)?;
        ensure!(is_free, "it exists and is no backup, so it is left as it is");
        let folder = file.parent().context("it has no folder")?;
        let scratch = tempfile::tempdir_in(folder)?;
        let new = tempfile::NamedTempFile::new_in(folder)?;
        let mut archive = tar::Builder::new(GzEncoder::new(new.as_file(), Compression::fast()));
        let mark = scratch.path().join(MARK);
        fs::write(&mark, crate::protocol::VERSION)?;
        archive.append_path_with_name(mark, MARK)?;
        for (name, database) in DATABASES.into_iter().filter(|(name, _)| paths.data.join(name).exists()) {
            store::copy(&paths.data.join(name), &scratch.path().join(name), database)?;
            archive.append_path_with_name(scratch.path().join(name), Path::new("data").join(name))?;
        }
        let settings = SETTINGS.map(|name| (paths.config.join(name), &paths.config, "config"));
        for (top, base, part) in settings.into_iter().chain([(paths.memory(), &paths.data, "data")]) {
            for found in files_below(&top) {
                archive.append_path_with_name(&found, Path::new(part).join(found.strip_prefix(base)?))?;
            }
        }
        archive.into_inner()?.finish()?.sync_all()?;
        Ok(new.persist(&file)?.metadata()?.len())
    };
    let bytes = write().with_context(|| format!("cannot write the backup {}", file.display()))?;
    out.print(&json!({"path": file, "bytes": bytes}), || {
        format!("Wrote {} ({})", file.display(), text::bytes(bytes))
    })
}

pub fn restore(file: &Path, paths: &Paths, out: Printer) -> Result<()> {
    paths.create()?;
    let _lock = daemon::lock(paths).ok().context("the daemon runs; run `pilothouse daemon stop` first")?;
    let scratch = tempfile::tempdir_in(&paths.data)?;
    let (data, config) = (scratch.path().join("data"), scratch.path().join("config"));
    let unpack = || {
        ensure!(is_backup(file)?, "it is no backup of Pilothouse's");
        let mut archive = open(file)?;
        for entry in archive.entries()? {
            let mut entry = entry?;
            ensure!(
                entry.header().entry_type().is_file() || entry.header().entry_type().is_gnu_sparse(),
                "it holds something other than files"
            );
            entry.unpack_in(scratch.path())?;
        }
        // gzip's checksum is at the end of the file, so the rest must be read too.
        std::io::copy(&mut archive.into_inner(), &mut std::io::sink())?;
        ensure!(data.join(DATABASES[0].0).exists(), "it has no database");
        DATABASES.into_iter().try_for_each(|(name, database)| store::examine(&data.join(name), database))
    };
    unpack().with_context(|| format!("nothing was changed, since {} cannot be restored", file.display()))?;

    let stamp = format!("before-restore-{}-", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S"));
    let aside = tempfile::Builder::new().prefix(&stamp).tempdir_in(&paths.data)?.keep();
    let journals = DATABASES
        .into_iter()
        .flat_map(|(name, _)| ["", "-wal", "-shm"].map(|ending| format!("{name}{ending}")));
    for name in journals.chain(["memory", "search.db"].map(String::from)) {
        if paths.data.join(&name).symlink_metadata().is_ok() {
            fs::rename(paths.data.join(&name), aside.join(&name))?;
        }
    }
    for name in
        DATABASES.map(|(name, _)| name).into_iter().chain(["memory"]).filter(|name| data.join(name).exists())
    {
        fs::rename(data.join(name), paths.data.join(name))?;
    }
    let mut differing = Vec::new();
    for found in files_below(&config) {
        let name = found.strip_prefix(&config)?;
        let content = fs::read(&found)?;
        let target = paths.config.join(name);
        match fs::read(&target) {
            Ok(own) => differing.extend((own != content).then(|| name.display().to_string())),
            Err(_) => crate::config::replace_file(&target, &content)?,
        }
    }
    nix::unistd::syncfs(File::open(&paths.data)?)?;
    let aside = fs::remove_dir(&aside).is_err().then_some(aside);
    out.print(&json!({"replaced": aside, "settings_kept": differing}), || {
        let replaced = aside.iter().map(|aside| format!("What it has replaced is in {}", aside.display()));
        let kept = (!differing.is_empty()).then(|| {
            format!("These settings differ from the backup's, and stay: {}", text::some_of(&differing))
        });
        Vec::from_iter([format!("Restored {}", file.display())].into_iter().chain(replaced).chain(kept))
            .join("\n")
    })
}
