//! Takes over what format 1 kept in a profile's home, which all its sandboxes shared.
//!
//! A session there could lose the mount of its history, and then wrote the rest of its conversation into
//! that home. Those parts are joined again.

use std::{
    collections::HashSet,
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Profile;
use crate::config::{ProfileEntry, remove_tree, replace_file};

/// The files below a folder. No link is followed, since agents have written there.
fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_plain = folder.ancestors().take(3).all(|part| !part.is_symlink());
    let walk = is_plain.then(|| ignore::WalkBuilder::new(folder).standard_filters(false).build());
    let files = walk
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    files.map(ignore::DirEntry::into_path)
}

/// Makes `home` with a copy of each folder, all at once.
pub fn inherit(folders: &[(PathBuf, PathBuf)], home: &Path) -> Result<()> {
    if folders.iter().all(|(from, _)| !from.exists()) {
        return Ok(());
    }
    let unfinished = home.with_added_extension("unfinished");
    remove_tree(&unfinished).ok();
    fs::create_dir_all(&unfinished)?;
    for (from, to) in folders {
        // An empty file was only the place of a mount.
        for file in files(from).filter(|file| file.metadata().is_ok_and(|facts| facts.len() > 0)) {
            let copy = unfinished.join(to).join(file.strip_prefix(from)?);
            fs::create_dir_all(copy.parent().unwrap_or(&copy))?;
            fs::copy(&file, copy).with_context(|| format!("copying {}", file.display()))?;
        }
    }
    Ok(fs::rename(unfinished, home)?)
}

/// Moves the history that is left in the home `name` to the agent's real folder. Gives how many
/// conversations were in two parts.
pub fn rejoin(entry: &ProfileEntry, profile: &Profile, name: &str) -> Result<usize> {
    let Some((layout, real)) = profile.spec.home.as_ref().zip(profile.agent_folder()) else { return Ok(0) };
    let earlier = entry.folder.join(name).join(&layout.folder);
    let Ok(lock) = File::open(&earlier) else { return Ok(0) };
    lock.lock()?;
    let tops: HashSet<_> = layout.history.iter().filter_map(|name| name.split('/').next()).collect();
    let mut joined = 0;
    for file in tops.iter().flat_map(|top| files(&earlier.join(top))).collect::<Vec<_>>() {
        let target = real.join(file.strip_prefix(&earlier)?);
        super::check_unlinked(entry, &target)?;
        let content = match fs::read(&target) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => fs::read(&file)?,
            first if file.extension().is_some_and(|ending| ending == "jsonl") => {
                joined += 1;
                join(&String::from_utf8_lossy(&first?), &String::from_utf8_lossy(&fs::read(&file)?)).into()
            }
            _ => continue,
        };
        replace_file(&target, &content)?;
        fs::remove_file(file)?;
    }
    Ok(joined)
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    uuid: Option<String>,
    parent_uuid: Option<String>,
    timestamp: Option<jiff::Timestamp>,
}

/// Each line names the one before it. A conversation that was resumed without `lost` has gone on from the
/// same line, and now goes on from the end of `lost`.
fn join(kept: &str, lost: &str) -> String {
    let parse = |text: &str| {
        let mut at = None;
        let lines = text.lines().filter(|text| !text.is_empty()).map(|text| {
            let line: Line = serde_json::from_str(text).unwrap_or_default();
            // One without a time stays behind the line before it.
            at = at.max(line.timestamp);
            (at, line, text.to_owned())
        });
        lines.collect::<Vec<_>>()
    };
    let (mut all, mut lost) = (parse(kept), parse(lost));
    let known: HashSet<_> =
        all.iter().map(|(_, line, text)| line.uuid.clone().unwrap_or_else(|| text.clone())).collect();
    lost.retain(|(_, line, text)| !known.contains(line.uuid.as_ref().unwrap_or(text)));
    let first = lost.iter().find_map(|(at, ..)| *at);
    lost.iter_mut().for_each(|(at, ..)| *at = at.or(first));
    let lost_ids: HashSet<_> = lost.iter().filter_map(|(_, line, _)| line.uuid.clone()).collect();
    all.extend(lost);
    all.sort_by_key(|(at, ..)| *at);

    let mut last: Option<String> = None;
    let mut whole = String::new();
    for (_, line, mut text) in all {
        if let Some(id) = line.uuid {
            let is_lost = lost_ids.contains(&id);
            let has_changed_part = last.as_ref().is_some_and(|last| lost_ids.contains(last) != is_lost);
            if let Some((parent, last)) = line.parent_uuid.zip(last.take()).filter(|_| has_changed_part) {
                text = text.replacen(
                    &format!(r#""parentUuid":"{parent}""#),
                    &format!(r#""parentUuid":"{last}""#),
                    1,
                );
            }
            last = Some(id);
        }
        whole.extend([&text, "\n"]);
    }
    whole
}

#[test]
fn a_conversation_that_went_on_without_its_lost_part_has_it_again() {
    let line = |id: u8, parent: u8| {
        format!(
            "{{\"parentUuid\":\"{parent}\",\"uuid\":\"{id}\",\"timestamp\":\"2026-01-01T00:00:0{id}Z\"}}\n"
        )
    };
    let lines = |pairs: &[(u8, u8)]| pairs.iter().map(|&(id, parent)| line(id, parent)).collect::<String>();
    let (kept, lost) = (lines(&[(1, 0), (2, 1), (5, 2), (6, 5)]), lines(&[(3, 2), (4, 3), (7, 6)]));
    let whole = lines(&[(1, 0), (2, 1), (3, 2), (4, 3), (5, 4), (6, 5), (7, 6)]);
    assert_eq!(join(&kept, &lost), whole);
    assert_eq!(join(&whole, &lost), whole, "twice changes nothing");
}
