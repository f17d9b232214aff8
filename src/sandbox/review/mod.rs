//! Reviews changes to the files of a working tree that git or an agent would run outside.
//!
//! They can be written, since git must be able to. Content that the user already had, or that can run
//! nothing, stays. The rest is set aside at once, and the file is put back as it was.
//!
//! Nothing says who has written a file, so a change counts as an agent's if any agent in that folder is
//! acting. Each holds a shared lock meanwhile, and the first to take it notes what the user has.

mod commits;
mod content;
mod files;
mod held;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
pub use files::Watch;
pub use held::Held;
use serde::{Deserialize, Serialize};

use self::{
    commits::{Repository, Tips},
    files::{Content, Files, Stamp},
};
use super::{Spec, record};

/// The most versions that are kept of one file, beside those in git.
const MOST_VERSIONS: usize = 16;
/// How often one file is set aside before the sandbox is ended. Each write leaves a moment in which the
/// file could be read.
const MOST_ATTEMPTS: usize = 10;

/// One folder that an agent can write. Its paths are relative to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reviewed {
    pub folder: PathBuf,
    pub roots: Vec<PathBuf>,
    pub skipped: Vec<PathBuf>,
    /// An agent makes these anew whenever it starts, so what it writes there is dropped without a card.
    pub regenerated: Vec<PathBuf>,
    /// The checkout's git folder, and the one that it shares.
    pub repository: Option<(PathBuf, PathBuf)>,
    /// A folder for what all sandboxes know of this one.
    pub record: PathBuf,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Version {
    hash: String,
    mode: u32,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    /// The roots whose files were noted since the agents began to act.
    roots: BTreeSet<PathBuf>,
    /// What was last looked at, by the key of its path.
    stamps: BTreeMap<String, Stamp>,
    /// What a file is put back to. Deleting or emptying it is often the first half of a write, and leaves this.
    current: BTreeMap<String, Version>,
    versions: BTreeMap<String, Vec<Version>>,
    tips: Tips,
}

impl Record {
    fn change<T>(folder: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        fs::create_dir_all(folder.join("contents"))?;
        record::change(folder, "record.json", change)
    }

    fn remember(&mut self, folder: &Path, path: &Path, content: &Content) -> io::Result<()> {
        let key = super::key(path);
        let version = Version { hash: content.hash(), mode: content.mode };
        let versions = self.versions.entry(key.clone()).or_default();
        if versions.iter().all(|known| known.hash != version.hash) {
            record::write_quickly(&stored(folder, path, &version), &content.bytes)?;
        }
        versions.retain(|known| known.hash != version.hash);
        versions.push(version.clone());
        for dropped in versions.drain(..versions.len().saturating_sub(MOST_VERSIONS)) {
            fs::remove_file(stored(folder, path, &dropped)).ok();
        }
        self.current.insert(key, version);
        Ok(())
    }
}

fn stored(folder: &Path, path: &Path, version: &Version) -> PathBuf {
    folder.join("contents").join(super::key(&path.join(&version.hash)))
}

/// What came of a look at the files.
#[derive(Default)]
pub struct Findings {
    pub has_held: bool,
    pub notices: Vec<String>,
}

pub struct Review {
    of: Reviewed,
    /// The roots of `of`, and where the user's links in them lead.
    roots: Vec<PathBuf>,
    /// Locked while this sandbox's agent acts.
    acting: Option<File>,
    attempts: HashMap<PathBuf, usize>,
}

impl Review {
    pub fn new(of: Reviewed) -> Self {
        Self { roots: of.roots.clone(), of, acting: None, attempts: HashMap::new() }
    }

    fn repository<'a>(&'a self, spec: &'a Spec) -> Option<Repository<'a>> {
        let (git, (folder, common)) = spec.git.as_ref().zip(self.of.repository.as_ref())?;
        Some(Repository { git, folder, common })
    }

    fn load(&self, path: &Path, version: &Version) -> io::Result<Content> {
        Ok(Content { mode: version.mode, bytes: fs::read(stored(&self.of.record, path, version))? })
    }

    /// The agent is about to act.
    pub fn begin(&mut self, spec: &Spec, watch: Watch) -> Result<()> {
        let folder = self.of.record.clone();
        let begin = |record: &mut Record| {
            let acting = File::options().create(true).append(true).open(folder.join("acting"))?;
            if acting.try_lock().is_ok() {
                record.roots.clear();
                if let Some(git) = self.repository(spec) {
                    record.tips.note_users(git.tips());
                }
            }
            acting.lock_shared()?;
            self.acting = Some(acting);
            self.note_users_files(record, watch)
        };
        Record::change(&folder, begin)
            .with_context(|| format!("noting the settings in {}", self.of.folder.display()))
    }

    fn note_users_files(&mut self, record: &mut Record, watch: Watch) -> Result<()> {
        let files = Files::open(&self.of.folder)?;
        let (stamps, current) = match record.roots.is_empty() {
            true => (std::mem::take(&mut record.stamps), std::mem::take(&mut record.current)),
            false => Default::default(),
        };
        self.roots.clone_from(&self.of.roots);
        let mut next = 0;
        while let Some(root) = self.roots.get(next).cloned() {
            next += 1;
            for (path, stamp) in files.list(std::slice::from_ref(&root), &self.of.skipped, watch) {
                let key = super::key(&path);
                if record.roots.iter().all(|noted| !path.starts_with(noted) && !noted.starts_with(&path)) {
                    match current.get(&key).filter(|_| stamps.get(&key) == Some(&stamp)) {
                        Some(version) => drop(record.current.insert(key.clone(), version.clone())),
                        None => {
                            let content = files.read(&path).ok().and_then(|(_, content)| content);
                            content
                                .map(|content| record.remember(&self.of.record, &path, &content))
                                .transpose()?;
                        }
                    }
                    record.stamps.insert(key.clone(), stamp);
                }
                let is_link = record
                    .current
                    .get(&key)
                    .is_some_and(|version| Content { mode: version.mode, bytes: Vec::new() }.is_link());
                let below = root.strip_prefix(&path).unwrap_or(Path::new(""));
                let target = is_link.then(|| files.target(&path)).flatten().map(|target| target.join(below));
                let is_new = |target: &PathBuf| {
                    target.iter().next().is_some_and(|top| top != ".git") && !self.roots.contains(target)
                };
                self.roots.extend(target.map(|target| target.components().collect()).filter(is_new));
            }
            record.roots.insert(root);
        }
        Ok(())
    }

    /// An error means that the sandbox must end.
    pub fn check(&mut self, spec: &Spec, watch: Watch, findings: &mut Findings) -> Result<()> {
        if self.acting.is_none() || !self.of.folder.exists() {
            return Ok(());
        }
        let files = Files::open(&self.of.folder)?;
        let found = files.list(&self.roots, &self.of.skipped, watch);
        if found.is_empty() {
            return Ok(());
        }
        Record::change(&self.of.record.clone(), |record| {
            let mut failure = None;
            for (path, stamp) in found {
                if record.stamps.get(&super::key(&path)) != Some(&stamp) {
                    let judged = self.judge(&path, &files, record, spec, findings);
                    failure =
                        failure.or(judged.with_context(|| format!("reviewing {}", path.display())).err());
                }
            }
            failure.map_or(Ok(()), Err)
        })
    }

    fn judge(
        &mut self,
        path: &Path,
        files: &Files,
        record: &mut Record,
        spec: &Spec,
        findings: &mut Findings,
    ) -> Result<()> {
        let (key, (stamp, content)) = match files.read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => (super::key(path), read?),
        };
        let is_aside = path.extension().is_some_and(|ending| ending == "held");
        if is_aside || content.as_ref().is_some_and(|content| self.passes(path, content, record, spec)) {
            record.stamps.insert(key, stamp);
            if let Some(content) = content.filter(|content| !is_aside && !content.bytes.is_empty()) {
                record.remember(&self.of.record, path, &content)?;
            }
            return Ok(());
        }
        let before = self.current(path, record)?;
        let is_regenerated = self.of.regenerated.iter().any(|root| path.starts_with(root));
        match &content {
            _ if is_regenerated => {}
            Some(content) => {
                Held::save(&spec.held, &self.of, path, content, before.as_ref())?;
                findings.has_held = true;
            }
            None => findings.notices.push(format!(
                "{} is set aside, since it is too large to review, or no plain file.",
                self.of.folder.join(files.rename_aside(path)?).display()
            )),
        }
        files.put(path, before.as_ref())?;
        let attempts = self.attempts.entry(path.to_owned()).or_default();
        *attempts += 1;
        ensure!(*attempts <= MOST_ATTEMPTS, "it was set aside {MOST_ATTEMPTS} times, and is written again");
        Ok(())
    }

    /// What a file is put back to. None if the user had no such file.
    fn current(&self, path: &Path, record: &Record) -> io::Result<Option<Content>> {
        record.current.get(&super::key(path)).map(|version| self.load(path, version)).transpose()
    }

    fn passes(&self, path: &Path, content: &Content, record: &Record, spec: &Spec) -> bool {
        let hash = content.hash();
        let seen = record.versions.get(&super::key(path)).map_or(&[][..], Vec::as_slice);
        let runnable = |bytes: &[u8]| content::runnable(path, bytes, &spec.harmless);
        let parts = if content.is_link() { None } else { runnable(&content.bytes) };
        if seen.iter().any(|version| version.hash == hash) || parts.as_ref().is_some_and(BTreeSet::is_empty) {
            return true;
        }
        // A link could pass for a file whose text happens to be a path.
        let seen =
            seen.iter().filter_map(|version| self.load(path, version).ok()).filter(|one| !one.is_link());
        let mut known: Vec<_> = seen.map(|one| one.bytes).filter(|_| !content.is_link()).collect();
        let repository = self.repository(spec);
        known.extend(repository.iter().flat_map(|git| git.versions(&record.tips, path).unwrap_or_default()));
        // git may write a file with other line endings than it has stored.
        let lines = content.bytes.split_inclusive(|&byte| byte == b'\n');
        let stored: Vec<u8> = lines
            .flat_map(|line| line.strip_suffix(b"\r\n").map_or([line, b""], |text| [text, b"\n"]))
            .flatten()
            .copied()
            .collect();
        let known_parts: BTreeSet<_> = known.iter().filter_map(|bytes| runnable(bytes)).flatten().collect();
        known.iter().any(|bytes| *bytes == content.bytes || *bytes == stored)
            || parts.is_some_and(|parts| parts.is_subset(&known_parts))
            || repository.is_some_and(|git| git.has_had(&record.tips, path, &stored).unwrap_or(false))
    }

    /// Puts back the files for which the sandbox was ended. Their writer may have died between emptying
    /// and filling one.
    pub fn restore_contested(&self) -> Result<()> {
        self.attempts.iter().filter(|(_, attempts)| **attempts > MOST_ATTEMPTS).try_for_each(|(path, _)| {
            Record::change(&self.of.record, |record| {
                Ok(Files::open(&self.of.folder)?.put(path, self.current(path, record)?.as_ref())?)
            })
        })
    }

    /// The agent no longer acts, and its changes have been checked.
    pub fn end(&mut self, spec: &Spec) -> Result<()> {
        let Some(acting) = self.acting.take() else { return Ok(()) };
        Record::change(&self.of.record, |record| {
            if let Some(git) = self.repository(spec) {
                record.tips.note_agents(git.tips());
            }
            drop(acting);
            Ok(())
        })
    }
}
