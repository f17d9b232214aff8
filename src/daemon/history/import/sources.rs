//! Finds the files in which the agents of all profiles have saved conversations.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::{
    config::{Config, Paths, ProfileEntry},
    daemon::settings::opening,
    model::{Environment, SandboxLevel},
    profile::Profile,
    workspace,
};

pub struct Source {
    pub entry: Arc<ProfileEntry>,
    pub path: PathBuf,
    pub thread: String,
    pub size: u64,
    /// The conversation whose sub-agent this is, where its path tells.
    pub parent: Option<String>,
    pub title: Option<String>,
    pub is_archived: bool,
}

#[derive(Deserialize)]
struct Title {
    id: String,
    thread_name: String,
}

/// The title of each conversation. A later line replaces an earlier one.
fn titles(file: &Path) -> HashMap<String, String> {
    let lines =
        File::open(file).into_iter().flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    lines
        .filter_map(|line| serde_json::from_slice(&line).ok())
        .map(|Title { id, thread_name }| (id, thread_name))
        .collect()
}

/// Both agents end a file's name with the conversation's id. Claude Code keeps its sub-agents' files in a folder of that name.
fn threads(file: &Path) -> Option<(String, Option<String>)> {
    let id = |name: &str| {
        let id: uuid::Uuid =
            name.get(name.len().checked_sub(uuid::fmt::Hyphenated::LENGTH)?..)?.parse().ok()?;
        Some(id.to_string())
    };
    let stem = file.file_name()?.to_str()?.strip_suffix(".jsonl")?;
    match file.ancestors().find(|folder| folder.ends_with("subagents")) {
        Some(folder) => {
            let parent =
                id(folder.parent()?.file_name()?.to_str()?).filter(|_| stem.starts_with("agent-"))?;
            Some((format!("{parent}/{stem}"), Some(parent)))
        }
        None => Some((id(stem)?, None)),
    }
}

/// Oldest first, so that a conversation comes before its forks and its sub-agents.
pub fn find(
    only: Option<String>,
    config: &Config,
    paths: &Paths,
    shell: &Arc<Environment>,
) -> Result<Vec<Source>> {
    let entries = opening::profiles(only.as_deref(), config, paths)?;
    let mut found = Vec::new();
    for entry in entries.into_iter().map(Arc::new) {
        let profile = Profile { spec: entry.spec(SandboxLevel::Config), shell: shell.clone() };
        let Some(folder) = profile.transcripts() else {
            ensure!(
                only.is_none(),
                "the conversations of {} cannot be imported; those of Claude Code and Codex can",
                entry.agent.title
            );
            continue;
        };
        let titles = profile.titles().map(|file| titles(&file)).unwrap_or_default();
        for (folder, is_archived) in [(Some(folder), false), (profile.archived_transcripts(), true)] {
            for file in folder.iter().flat_map(|folder| workspace::walk(folder)) {
                let Some(((thread, parent), facts)) =
                    threads(file.path()).zip(file.metadata().ok().filter(|facts| facts.is_file()))
                else {
                    continue;
                };
                let source = Source {
                    entry: entry.clone(),
                    path: file.into_path(),
                    title: titles.get(&thread).cloned(),
                    size: facts.len(),
                    thread,
                    parent,
                    is_archived,
                };
                found.push((facts.created().or(facts.modified()).ok(), source));
            }
        }
    }
    found.sort_by_key(|(age, source)| (source.parent.is_some(), *age));
    Ok(found.into_iter().map(|(_, source)| source).collect())
}
