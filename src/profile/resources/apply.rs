//! Applies a resource to an agent's files, and takes it back. All is worked out in memory first, so
//! that a mistake in any file leaves every file as it was.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{
    AgentFiles,
    catalog::{Body, Catalog},
    read_text,
    record::{Applied, Change, Record, Spot},
    template,
};
use crate::{
    config::{
        Paths, replace_file,
        resources::{Placement, Section},
    },
    model::Sentence,
    profile::{
        bundle::{Bundle, Links},
        native::{Document, with_endings_of},
    },
    protocol::ResourceKind,
};

/// The agent's files, as they are about to be.
pub struct Draft<'a> {
    agent_files: &'a AgentFiles,
    record: Record,
    documents: BTreeMap<String, Document>,
    texts: BTreeMap<String, String>,
    /// The folders to write, or with None to remove.
    folders: BTreeMap<String, Option<Bundle>>,
    /// What was changed by hand since it was applied, and so stays.
    kept: Vec<String>,
}

pub fn apply(agent_files: &AgentFiles, paths: &Paths, kind: ResourceKind, resource: &str) -> Result<String> {
    let mut draft = Draft::new(agent_files)?;
    draft.apply(paths, kind, resource)?;
    let rest = draft.commit()?;
    let mistakes: String =
        agent_files.profile.mistakes().iter().map(|mistake| format!(". But: {mistake}")).collect();
    Ok(format!("Applied the {kind} {resource} to {}{rest}{mistakes}", agent_files.entry.name))
}

pub fn unapply(agent_files: &AgentFiles, kind: ResourceKind, resource: &str) -> Result<String> {
    let profile = &agent_files.entry.name;
    let mut draft = Draft::new(agent_files)?;
    let is_it = |applied: &Applied| applied.kind == kind && applied.name == resource;
    ensure!(
        draft.record.0.iter().any(is_it),
        Sentence::hint(
            format!("the {kind} {resource} is not applied to {profile}"),
            format!("profile show {profile} {kind}"),
            "lists what is"
        )
    );
    draft.take_back(is_it)?;
    Ok(format!("Took the {kind} {resource} out of {profile}{}", draft.commit()?))
}

impl<'a> Draft<'a> {
    pub fn new(agent_files: &'a AgentFiles) -> Result<Self> {
        Ok(Self {
            agent_files,
            record: Record::load(&agent_files.entry)?,
            documents: BTreeMap::new(),
            texts: BTreeMap::new(),
            folders: BTreeMap::new(),
            kept: Vec::new(),
        })
    }

    pub fn apply(&mut self, paths: &Paths, kind: ResourceKind, name: &str) -> Result<()> {
        let section = self.agent_files.section(&kind.to_string())?;
        let body = Catalog::load(paths, self.agent_files, section, kind).take(kind, name)?;
        // An agent has one provider at a time.
        self.take_back(|applied| {
            applied.kind == kind && (applied.name == name || kind == ResourceKind::Provider)
        })?;
        self.kept.clear();
        let changes = self.put(section, name, body)?;
        self.record.0.push(Applied { kind, name: name.to_owned(), changes });
        Ok(())
    }

    pub fn document(&mut self, file: &str) -> Result<&mut Document> {
        Ok(match self.documents.entry(file.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(self.agent_files.document(file)?),
        })
    }

    fn text(&mut self, file: &str) -> Result<&mut String> {
        Ok(match self.texts.entry(file.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(read_text(&self.agent_files.path(file)?)?),
        })
    }

    fn put(&mut self, section: &Section, name: &str, body: Body) -> Result<Vec<Change>> {
        let lacks = |key| format!("the agent's file gives no `{key}` for {}", section.name);
        let file = || section.file.as_deref().with_context(|| lacks("file"));
        let mut changes = Vec::new();
        for (pattern, parents) in section.clear.iter().filter_map(|key| key.split_last()) {
            let known =
                self.document(file()?)?.get(parents).and_then(Value::as_object).cloned().unwrap_or_default();
            for key in known.keys().filter(|key| fast_glob::glob_match(pattern, key)) {
                changes.push(self.set(file()?, [parents, std::slice::from_ref(key)].concat(), None)?);
            }
        }
        for Placement { file: own, key, value, .. } in &section.always {
            changes.push(self.set(
                own.as_deref().map_or_else(file, Ok)?,
                key.clone(),
                Some(value.clone()),
            )?);
        }
        match body {
            Body::Fields(mut fields) => {
                fields["name"] = name.into();
                for (key, value) in section.set.iter().filter_map(|placement| filled(placement, &fields)) {
                    changes.push(self.set(file()?, key, Some(value))?);
                }
                for (key, value) in section.add.iter().filter_map(|placement| filled(placement, &fields)) {
                    changes.extend(self.add(file()?, key, value)?);
                }
            }
            Body::Native(pieces) => {
                for (file, piece) in pieces {
                    for (key, value) in leaves(piece, Vec::new()) {
                        changes.push(self.set(&file, key, Some(value))?);
                    }
                }
            }
            Body::Text(prompt) => {
                let whole = self.text(file()?)?;
                let gap = if whole.is_empty() {
                    ""
                } else if whole.ends_with('\n') {
                    "\n"
                } else {
                    "\n\n"
                };
                let text = with_endings_of(whole, &format!("{gap}{}\n", prompt.trim()));
                whole.push_str(&text);
                changes.push(Change::Text { file: file()?.to_owned(), text });
            }
            Body::Folder(source) => {
                ensure!(!name.contains('/'), "{name:?} is no name for a folder");
                let name = format!("{}/{name}", section.folder.as_deref().with_context(|| lacks("folder"))?);
                let path = self.agent_files.path(&name)?;
                ensure!(
                    self.folders.contains_key(&name) || path.symlink_metadata().is_err(),
                    "{} is there already, and is not as Pilothouse made it; move it away first",
                    path.display()
                );
                let mut files = Bundle::default();
                files.gather(&source, Path::new(""), Links::Follow)?;
                changes.push(Change::Folder { name: name.clone(), checksum: files.checksum() });
                self.folders.insert(name, Some(files));
            }
        }
        Ok(changes)
    }

    fn spot(&mut self, file: &str, key: Vec<String>) -> Result<Spot> {
        let document = self.document(file)?;
        let existed = (1..=key.len()).take_while(|&length| document.get(&key[..length]).is_some()).count();
        Ok(Spot { file: file.to_owned(), key, existed })
    }

    fn set(&mut self, file: &str, key: Vec<String>, after: Option<Value>) -> Result<Change> {
        let (at, document) = (self.spot(file, key)?, self.document(file)?);
        let before = document.get(&at.key).cloned();
        document.set(&at.key, after.clone())?;
        Ok(Change::Key { at, before, after })
    }

    fn add(&mut self, file: &str, key: Vec<String>, value: Value) -> Result<Option<Change>> {
        let (at, document) = (self.spot(file, key)?, self.document(file)?);
        let known = document
            .get(&at.key)
            .filter(|known| !known.is_null())
            .map_or(Some(Vec::new()), |known| known.as_array().cloned());
        let mut items = known.with_context(|| format!("{file}: `{}` must be a list", at.key.join(".")))?;
        if items.contains(&value) {
            return Ok(None);
        }
        items.push(value.clone());
        document.set(&at.key, Some(items.into()))?;
        Ok(Some(Change::Item { at, value }))
    }

    fn take_back(&mut self, is_it: impl Fn(&Applied) -> bool) -> Result<()> {
        let taken: Vec<_> = self.record.0.extract_if(.., |applied| is_it(applied)).collect();
        taken.into_iter().flat_map(|applied| applied.changes).rev().try_for_each(|change| self.undo(change))
    }

    fn undo(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Key { at, before, after } => match self.document(&at.file)?.get(&at.key).cloned() {
                now if now == after => self.restore(&at, before)?,
                now => self.kept.extend(
                    (now.is_some() && now != before).then(|| format!("{} in {}", at.key.join("."), at.file)),
                ),
            },
            Change::Item { at, value } => {
                let mut items = self
                    .document(&at.file)?
                    .get(&at.key)
                    .and_then(Value::as_array)
                    .cloned()
                    .unwrap_or_default();
                match items.iter().rposition(|item| *item == value).map(|index| items.remove(index)) {
                    Some(_) => self.restore(
                        &at,
                        (!items.is_empty() || at.existed == at.key.len()).then(|| items.into()),
                    )?,
                    None => self
                        .kept
                        .extend((!items.is_empty()).then(|| format!("{} in {}", at.key.join("."), at.file))),
                }
            }
            Change::Text { file, text } => {
                let whole = self.text(&file)?;
                // An editor may have changed the line endings, and the blank lines around it.
                let resaved = with_endings_of(whole, &text);
                match [text.as_str(), resaved.as_str(), text.trim(), resaved.trim()]
                    .into_iter()
                    .find_map(|text| Some((whole.rfind(text)?, text.len())))
                {
                    Some((start, length)) => whole.replace_range(start..start + length, ""),
                    None => self.kept.push(format!("its text in {file}")),
                }
            }
            Change::Folder { name, checksum } => {
                let mut files = Bundle::default();
                files.gather(&self.agent_files.path(&name)?, Path::new(""), Links::Skip)?;
                match files.checksum() == checksum {
                    true => drop(self.folders.insert(name, None)),
                    false => self.kept.extend((!files.files.is_empty()).then_some(name)),
                }
            }
        }
        Ok(())
    }

    /// Puts a key back to `value`, and removes the parents that were made for it if they are empty now.
    fn restore(&mut self, at: &Spot, value: Option<Value>) -> Result<()> {
        let document = self.document(&at.file)?;
        document.set(&at.key, value)?;
        for parent in (at.existed + 1..at.key.len()).rev().map(|length| &at.key[..length]) {
            if document.get(parent).and_then(Value::as_object).is_some_and(|fields| fields.is_empty()) {
                document.set(parent, None)?;
            }
        }
        Ok(())
    }

    /// Writes the files. Gives the end of a sentence that names the changes by hand which stay.
    fn commit(mut self) -> Result<String> {
        for (file, document) in &self.documents {
            self.texts.extend(document.changed_text()?.map(|text| (file.clone(), text)));
        }
        for (file, text) in &self.texts {
            replace_file(&self.agent_files.path(file)?, text.as_bytes())?;
        }
        for (name, files) in &self.folders {
            let path = self.agent_files.path(name)?;
            if path.exists() {
                std::fs::remove_dir_all(&path).with_context(|| format!("removing {}", path.display()))?;
            }
            files.iter().try_for_each(|files| files.unpack(&path))?;
        }
        self.record.save(&self.agent_files.entry)?;
        self.kept.sort();
        self.kept.dedup();
        Ok(if self.kept.is_empty() {
            String::new()
        } else {
            format!(". What you have changed since stays: {}", self.kept.join(", "))
        })
    }
}

fn filled(Placement { key, value, when, .. }: &Placement, fields: &Value) -> Option<(Vec<String>, Value)> {
    let key =
        key.iter().map(|part| Some(template::value(&part.as_str().into(), fields)?.as_str()?.to_owned()));
    key.collect::<Option<_>>()
        .zip(template::value(value, fields))
        .filter(|_| when.as_ref().is_none_or(|field| !fields[field].is_null()))
}

/// Each value that is no object, with its key, so that what lies beside it in the file stays.
fn leaves(value: Value, key: Vec<String>) -> Vec<(Vec<String>, Value)> {
    match value {
        Value::Object(fields) => {
            fields.into_iter().flat_map(|(name, inner)| leaves(inner, [&key[..], &[name]].concat())).collect()
        }
        Value::Null => Vec::new(),
        leaf => vec![(key, leaf)],
    }
}
