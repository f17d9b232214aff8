//! Writing entries: what is active at once, what waits for review, and what replaces what.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::terms;
use crate::{
    model::{
        Entry, EntryId, EntryKind, EntryOrigin, EntryState, Fingerprint, Link, Sentence, SessionId, limits,
        text,
    },
    policy::secrets,
    protocol::{EntryFilter, Expiry, ImportedEntry, NewEntry, Page, Revision},
    store::memory::{DocumentId, IndexData, MemoryDb},
};

/// Who writes, and from where.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub origin: EntryOrigin,
    pub project: Option<&'a Path>,
    pub agent: Option<(SessionId, &'a str)>,
    pub now: Timestamp,
}

impl Writer<'_> {
    pub(super) fn entry(&self, text: String) -> Entry {
        Entry {
            project: self.project.map(Path::to_owned),
            session: self.agent.map(|(session, _)| session),
            author: self.agent.map(|(_, name)| name.to_owned()),
            ..Entry::new(text, self.origin, self.now)
        }
    }
}

pub(super) fn terms_of(entry: &Entry) -> Vec<String> {
    let name = if entry.origin == EntryOrigin::Folder { entry.reference.as_deref() } else { speaker(entry) };
    terms::of_entry(&format!("{} {}", name.unwrap_or_default().replace(".md", " "), entry.text))
}

/// The author, for an imported entry only: an agent's name would not help to find what it wrote.
fn speaker(entry: &Entry) -> Option<&str> {
    entry.author.as_deref().filter(|_| entry.origin == EntryOrigin::Import)
}

pub(super) fn is_an_agents(entry: &Entry) -> bool {
    matches!(entry.origin, EntryOrigin::Agent | EntryOrigin::Summary | EntryOrigin::Chat | EntryOrigin::Forge)
}

fn identity(entry: &Entry, repeat: u32) -> Fingerprint {
    let Entry { text, reference, source, edit, .. } = entry;
    Fingerprint::of(serde_json::json!([text, reference, source, edit, repeat]).to_string())
}

pub(super) fn clean(text: &str) -> Result<String> {
    limits::check_entry(text)?;
    Ok(secrets::redact(text::without_bom_and_crlf(text).trim()))
}

#[derive(Clone, Copy)]
pub struct Entries<'a> {
    db: &'a MemoryDb,
}

impl<'a> Entries<'a> {
    pub(super) fn new(db: &'a MemoryDb) -> Self {
        Self { db }
    }

    /// A repair of the database leaves the index to be built anew.
    pub(super) fn index_missing(&self) -> Result<()> {
        self.db.atomically(|| self.db.unindexed()?.iter_mut().try_for_each(|entry| self.put(entry)))
    }

    pub fn get(&self, id: EntryId) -> Result<Entry> {
        self.db.entry(id)?.with_context(|| {
            Sentence::hint(format!("there is no entry {id}"), "memory list --all", "shows them")
        })
    }

    pub fn list(&self, project: Option<&Path>, filter: EntryFilter, after: i64) -> Result<Page<Entry>> {
        self.db.list(project, filter, after, Timestamp::now())
    }

    /// Stores an entry, and indexes its words.
    pub(super) fn put(&self, entry: &mut Entry) -> Result<()> {
        self.put_with(entry, 0, None)
    }

    pub(super) fn put_with(
        &self,
        entry: &mut Entry,
        repeat: u32,
        document: Option<DocumentId>,
    ) -> Result<()> {
        let (terms, speaker) = (terms_of(entry), speaker(entry).map(str::to_owned));
        let identity = identity(entry, repeat);
        self.db.put(entry, &IndexData { identity, terms: &terms, speaker: speaker.as_deref(), document })
    }

    /// Adds an entry, with `is_global` for all projects. If an equal one exists, gives that instead.
    pub fn add(&self, new: NewEntry, is_global: bool, writer: Writer) -> Result<Entry> {
        let NewEntry { text, kind, expires, supersedes, links } = new;
        ensure!(expires.is_none_or(|end| end > writer.now), "it would have expired already");
        let mut entry =
            Entry { kind: kind.unwrap_or_default(), expires, supersedes, ..writer.entry(clean(&text)?) };
        entry.project.take_if(|_| is_global);
        self.link(&mut entry, links, writer.project)?;
        if let Some(old) = supersedes {
            let old = self.visible(old, writer.project).and_then(editable)?;
            (entry.kind, entry.project) = (kind.unwrap_or(old.kind), old.project.filter(|_| !is_global));
        }
        self.db.atomically(|| self.admit(entry))
    }

    pub(super) fn admit(&self, mut entry: Entry) -> Result<Entry> {
        let is_agents = is_an_agents(&entry);
        if let Some(mut known) = self.db.alike(entry.project.as_deref(), identity(&entry, 0), None)? {
            let is_same = (known.kind, &known.text) == (entry.kind, &entry.text)
                && !known.has_expired(entry.at)
                && (known.supersedes == entry.supersedes || entry.supersedes.is_none());
            match known.state {
                EntryState::Active if is_same => {
                    let may_change =
                        !is_agents || is_an_agents(&known) && self.reason_to_wait(&known)?.is_none();
                    if entry.expires.is_some() && may_change {
                        known.expires = entry.expires;
                        self.put(&mut known)?;
                    }
                    return Ok(known);
                }
                EntryState::Proposed if is_same && is_agents => return Ok(known),
                EntryState::Rejected | EntryState::Withdrawn if is_agents => {
                    bail!("the user has {} this before, as {}", known.state, known.id)
                }
                _ => {}
            }
        }
        if is_agents && self.reason_to_wait(&entry)?.is_some() {
            ensure!(
                self.db.count_proposals()? < limits::PROPOSALS,
                "{} proposals wait for review already",
                limits::PROPOSALS
            );
            entry.state = EntryState::Proposed;
            self.put(&mut entry)?;
        } else {
            self.activate(&mut entry)?;
        }
        Ok(entry)
    }

    /// Why an agent cannot make this active by itself.
    pub(super) fn reason_to_wait(&self, entry: &Entry) -> Result<Option<&'static str>> {
        let steers = |entry: &Entry| matches!(entry.kind, EntryKind::Preference | EntryKind::Constraint);
        let old = self.replaced_entry(entry)?;
        Ok(Some(match entry.kind {
            _ if entry.edit.is_some() => "it changes a file",
            _ if entry.origin == EntryOrigin::Chat => "it comes from a chat",
            _ if entry.origin == EntryOrigin::Forge => "its session has read an issue or a pull request",
            EntryKind::Preference => "a preference speaks for you",
            EntryKind::Constraint => "a constraint binds every agent",
            _ if entry.project.is_none() => "it would hold in every project",
            _ if old.is_some_and(|old| !is_an_agents(&old) || steers(&old)) => {
                "it replaces an entry that you wrote or accepted"
            }
            _ => return Ok(None),
        }))
    }

    /// The active entry that this one contradicts: the one that it supersedes, or whatever has superseded that since.
    pub(super) fn replaced_entry(&self, entry: &Entry) -> Result<Option<Entry>> {
        match entry.supersedes {
            Some(old) => Ok(self.latest(old)?.filter(|old| old.id != entry.id)),
            None => Ok(None),
        }
    }

    /// The entry `id` if it is active, or else the active entry that has replaced it.
    pub(super) fn latest(&self, id: EntryId) -> Result<Option<Entry>> {
        let mut entry = self.db.entry(id)?;
        let mut seen = std::collections::HashSet::new();
        while let Some(old) =
            entry.as_ref().filter(|entry| entry.state == EntryState::Superseded && seen.insert(entry.id))
        {
            entry = self.db.successor(old.id)?;
        }
        Ok(entry.filter(Entry::is_known))
    }

    pub(super) fn activate(&self, entry: &mut Entry) -> Result<()> {
        if let Some(mut old) = self.replaced_entry(entry)? {
            (old.state, entry.supersedes) = (EntryState::Superseded, Some(old.id));
            self.put(&mut old)?;
        }
        entry.state = EntryState::Active;
        self.put(entry)
    }

    /// The entry `id`, unless it belongs to another project.
    fn visible(&self, id: EntryId, project: Option<&Path>) -> Result<Entry> {
        let entry =
            self.db.entry(id)?.filter(|entry| entry.project.is_none() || entry.project.as_deref() == project);
        entry.with_context(|| format!("there is no entry {id} in this project, nor a global one"))
    }

    fn link(&self, entry: &mut Entry, links: Vec<Link>, project: Option<&Path>) -> Result<()> {
        for link in links {
            entry.links.retain(|known| known.to != link.to);
            if link.weight > 0.0 {
                ensure!(
                    link.to != entry.id && link.weight <= 1.0,
                    "a link leads to another entry, and weighs at most 1"
                );
                self.visible(link.to, project).and_then(editable)?;
                entry.links.push(link);
            }
            ensure!(entry.links.len() <= limits::LINKS, "an entry has at most {} links", limits::LINKS);
        }
        Ok(())
    }

    pub fn revise(&self, id: EntryId, revision: Revision, project: Option<&Path>) -> Result<Entry> {
        let mut entry = self.get(id).and_then(editable)?;
        if let Some(text) = revision.text {
            let text =
                if entry.edit.is_some() && text.trim().is_empty() { String::new() } else { clean(&text)? };
            // A corrected entry becomes the operator's, so that no agent replaces it without review.
            if std::mem::replace(&mut entry.text, text) != entry.text && is_an_agents(&entry) {
                (entry.origin, entry.author) = (EntryOrigin::Operator, None);
            }
        }
        entry.kind = revision.kind.unwrap_or(entry.kind);
        entry.expires = match revision.expires {
            Some(Expiry::At(end)) => Some(end),
            Some(Expiry::Never) => None,
            None => entry.expires,
        };
        let own = entry.project.clone();
        self.link(&mut entry, revision.links, own.as_deref().or(project))?;
        self.db.atomically(|| self.put(&mut entry))?;
        Ok(entry)
    }

    /// Supersedes a session's open work that is not among `kept`, since its latest summary no longer names it.
    pub(super) fn retire_open_work(&self, session: SessionId, kept: &[Entry]) -> Result<()> {
        self.db.atomically(|| {
            let mut done =
                self.db.open_work(session)?.into_iter().filter(|old| kept.iter().all(|new| new.id != old.id));
            done.try_for_each(|old| self.put(&mut Entry { state: EntryState::Superseded, ..old }))
        })
    }

    /// Gives how many of the lines were new.
    pub fn import(&self, lines: Vec<ImportedEntry>, writer: Writer) -> Result<usize> {
        self.db.atomically(|| {
            let mut added = 0;
            for line in lines {
                line.check()?;
                let ImportedEntry { text, reference, at, author, source, kind, expires, repeat } = line;
                let (kind, base) = (kind.unwrap_or_default(), writer.entry(clean(&text)?));
                let [reference, source] =
                    [reference, source].map(|label| label.as_deref().map(secrets::redact));
                let mut entry =
                    Entry { kind, expires, reference, author, source, at: at.unwrap_or(writer.now), ..base };
                if self.db.alike(writer.project, identity(&entry, repeat), at)?.is_none() {
                    self.put_with(&mut entry, repeat, None)?;
                    added += 1;
                }
            }
            Ok(added)
        })
    }
}

pub(super) fn editable(entry: Entry) -> Result<Entry> {
    let file = entry.source.as_deref().unwrap_or_default();
    ensure!(
        entry.origin != EntryOrigin::Folder,
        "{} is a passage of {file}, and changes only with that file",
        entry.id
    );
    Ok(entry)
}
