//! The review list, and all else that the operator decides about an entry.

use anyhow::{Context, Result, bail, ensure};

use super::{
    Location, Writer,
    entries::{Entries, clean, editable, is_an_agents},
    files::Files,
};
use crate::{
    config::Paths,
    model::{Entry, EntryId, EntryState, FileDiff, FileEdit, FileStatus, Sentence, limits},
    protocol::{Judgement, Proposal},
    store::memory::MemoryDb,
};

pub struct Review<'a> {
    db: &'a MemoryDb,
    entries: Entries<'a>,
    files: Files<'a>,
}

impl<'a> Review<'a> {
    pub(super) fn new(db: &'a MemoryDb, paths: &'a Paths) -> Self {
        Self { db, entries: Entries::new(db), files: Files::new(db, paths) }
    }

    pub fn count_proposals(&self) -> Result<usize> {
        self.db.count_proposals()
    }

    pub fn proposals(&self) -> Result<Vec<Proposal>> {
        let describe = |entry: Entry| {
            let mut reason = self.entries.reason_to_wait(&entry)?.unwrap_or("you have edited it").to_owned();
            let diff = entry.edit.as_ref().and_then(|edit| {
                let texts = self.edited(edit, &entry.text).inspect_err(|error| reason = format!("{error:#}"));
                texts
                    .ok()
                    .map(|(old, new)| FileDiff::between(edit.path.clone(), FileStatus::Modified, &old, &new))
            });
            Ok(Proposal {
                replaces: self.entries.replaced_entry(&entry)?.map(|old| old.text),
                reason,
                diff,
                entry,
            })
        };
        self.db.proposals()?.into_iter().map(describe).collect()
    }

    pub fn propose_edit(&self, file: &Location, old: &str, new: &str, writer: Writer) -> Result<Entry> {
        ensure!(
            old.len() <= limits::ENTRY,
            "the text to replace has at most {} KiB",
            limits::ENTRY / limits::KIB
        );
        let edit = FileEdit { path: file.path.clone(), old: old.replace("\r\n", "\n").trim().to_owned() };
        let text = if new.trim().is_empty() && !edit.old.is_empty() { String::new() } else { clean(new)? };
        self.edited(&edit, &text)?;
        self.db.atomically(|| self.entries.admit(Entry { edit: Some(edit), ..writer.entry(text) }))
    }

    /// The text of the edited file as it is now, and as the edit would leave it.
    fn edited(&self, edit: &FileEdit, text: &str) -> Result<(String, String)> {
        let document = self.files.open(&Location::own(edit.path.clone(), ""))?;
        let (name, now) = (document.file.name, document.text);
        let new = match now.matches(&edit.old).count() {
            _ if edit.old.is_empty() => format!("{}\n\n{text}\n", now.trim_end()).trim_start().to_owned(),
            1 => now.replacen(&edit.old, text, 1),
            0 => bail!("{name} does not have the text that is to be replaced"),
            _ => bail!("{name} has the text that is to be replaced more than once"),
        };
        Ok((now, new))
    }

    /// Withdraws what an agent has added, and brings back what that replaced, or with `is_redo` the reverse. An
    /// entry that the operator has taken in hand since stays. Gives those that change, or without `is_real` would.
    pub fn take_back(&self, ids: &[EntryId], is_redo: bool, is_real: bool) -> Result<Vec<Entry>> {
        use EntryState::{Active, Proposed, Superseded, Withdrawn};
        let states: &[_] = if is_redo { &[Withdrawn] } else { &[Active, Proposed] };
        let mut ids = ids.to_vec();
        ids.sort_by_key(|id| if is_redo { id.0 } else { -id.0 });
        self.db.atomically(|| {
            let mut taken = Vec::new();
            for id in ids {
                let Some(mut entry) =
                    self.db.entry(id)?.filter(|entry| is_an_agents(entry) && states.contains(&entry.state))
                else {
                    continue;
                };
                taken.push(entry.clone());
                match (is_real, is_redo) {
                    (false, _) => {}
                    (true, true) if self.entries.reason_to_wait(&entry)?.is_none() => {
                        self.entries.activate(&mut entry)?
                    }
                    (true, true) => self.entries.put(&mut Entry { state: Proposed, ..entry })?,
                    (true, false) => {
                        let replaced = entry.supersedes.filter(|_| entry.state == Active);
                        self.entries.put(&mut Entry { state: Withdrawn, ..entry })?;
                        let replaced = replaced.map(|old| self.db.entry(old)).transpose()?.flatten();
                        if let Some(old) = replaced.filter(|old| old.state == Superseded) {
                            self.entries.put(&mut Entry { state: Active, ..old })?;
                        }
                    }
                }
            }
            Ok(taken)
        })
    }

    /// All entries are looked up first, so that a mistyped id changes nothing.
    pub fn judge(&self, ids: &[EntryId], judgement: Judgement) -> Result<()> {
        ids.iter().try_for_each(|id| self.entries.get(*id).and_then(editable).map(drop))?;
        for &id in ids {
            let Some(entry) = self.db.entry(id)? else { continue };
            self.db
                .atomically(|| self.decide(entry, judgement))
                .with_context(|| format!("{id} is left as it was"))?;
        }
        if judgement == Judgement::Purge { self.db.scrub() } else { Ok(()) }
    }

    fn decide(&self, mut entry: Entry, judgement: Judgement) -> Result<()> {
        use EntryState::{Active, Applied, Proposed, Rejected, Superseded, Withdrawn};
        // The successor is linked to the entry before, so that restoring that one still retires the latest.
        if matches!(judgement, Judgement::Purge | Judgement::Withdraw)
            && let Some(mut successor) = self.db.successor(entry.id)?.filter(|_| entry.supersedes.is_some())
        {
            successor.supersedes = entry.supersedes;
            self.entries.put(&mut successor)?;
        }
        entry.state = match (judgement, entry.state, entry.edit.clone()) {
            (Judgement::Purge, ..) => return self.db.purge(entry.id),
            (Judgement::Accept, Active | Applied, _) | (Judgement::Reject, Rejected, _) => return Ok(()),
            (Judgement::Withdraw, Withdrawn | Rejected, _) => return Ok(()),
            (_, Applied, _) => {
                bail!(Sentence::hint(
                    "its file has it already",
                    "memory restore FILE VERSION",
                    "takes that back"
                ))
            }
            (Judgement::Accept, Proposed, Some(edit)) => {
                let (_, new) = self.edited(&edit, &entry.text)?;
                self.files.write_text(
                    &Location::own(edit.path, ""),
                    &new,
                    &format!("proposal {}", entry.id),
                )?;
                Applied
            }
            (Judgement::Reject | Judgement::Withdraw, Proposed, _) => Rejected,
            (Judgement::Withdraw, Active | Superseded, _) => Withdrawn,
            (Judgement::Restore, _, Some(_)) => Proposed,
            (Judgement::Accept, Proposed, None) | (Judgement::Restore, _, None) => {
                // The entry that replaced this one is withdrawn, or both would be recalled.
                if let Some(mut successor) = self
                    .db
                    .successor(entry.id)?
                    .map(|next| self.entries.latest(next.id))
                    .transpose()?
                    .flatten()
                {
                    successor.state = Withdrawn;
                    self.entries.put(&mut successor)?;
                }
                entry.expires.take_if(|end| *end <= jiff::Timestamp::now());
                return self.entries.activate(&mut entry);
            }
            (Judgement::Accept | Judgement::Reject, state, _) => {
                bail!("it is {state}, and waits for no review")
            }
        };
        self.entries.put(&mut entry)
    }
}
