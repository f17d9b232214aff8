//! Finds the files in which the agents of all profiles have saved conversations.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};

use crate::{
    config::{Config, Paths, ProfileEntry},
    daemon::opening,
    model::{Environment, SandboxLevel},
    profile::Profile,
};

pub struct Source {
    pub entry: Arc<ProfileEntry>,
    pub path: PathBuf,
    pub thread: String,
    pub size: u64,
}

/// Oldest first, so that a conversation comes before its forks.
pub fn find(
    only: Option<String>,
    config: &Config,
    paths: &Paths,
    shell: &Arc<Environment>,
) -> Result<Vec<Source>> {
    let entries = opening::profiles(only.as_deref(), config, paths)?;
    let mut found = Vec::new();
    for entry in entries.into_iter().map(Arc::new) {
        let Some(folder) =
            Profile { spec: entry.spec(SandboxLevel::Config), shell: shell.clone() }.transcripts()
        else {
            ensure!(
                only.is_none(),
                "the conversations of {} cannot be imported; those of Claude Code and Codex can",
                entry.agent.title
            );
            continue;
        };
        for file in ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten() {
            // Both agents end the name with the conversation's id. That of a sub-agent's file differs.
            let stem = file.file_name().to_str().and_then(|name| name.strip_suffix(".jsonl"));
            let id = stem.and_then(|stem| {
                stem.get(stem.len().checked_sub(uuid::fmt::Hyphenated::LENGTH)?..)?.parse::<uuid::Uuid>().ok()
            });
            if let Some((id, facts)) = id.zip(file.metadata().ok().filter(|facts| facts.is_file())) {
                let source = Source {
                    entry: entry.clone(),
                    path: file.into_path(),
                    thread: id.to_string(),
                    size: facts.len(),
                };
                found.push((facts.created().or(facts.modified()).ok(), source));
            }
        }
    }
    found.sort_by_key(|(age, _)| *age);
    Ok(found.into_iter().map(|(_, source)| source).collect())
}
