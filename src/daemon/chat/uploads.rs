//! The files that an agent sends back. They leave the machine, so each lies in its workspace and is no secret.

use std::{io::Read, path::Path};

use anyhow::{Context as _, Result, ensure};
use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions, OpenOptionsExt},
};

use crate::{
    config::{
        Paths,
        knowledge::{Knowledge, ListName},
    },
    gateway::Upload,
    model::{chat::ATTACH, limits},
    policy::secrets::Masker,
};

/// Gives an answer without its `Attach:` lines, and the paths that those name.
pub fn split(answer: &str) -> (String, Vec<&str>) {
    let (mut kept, mut paths) = (Vec::new(), Vec::new());
    for line in answer.lines() {
        let path =
            line.trim_matches(['`', ' ']).strip_prefix(ATTACH).map(|path| path.trim_matches(['`', ' ', '"']));
        match path.filter(|path| !path.is_empty() && paths.len() < limits::CHAT_FILES) {
            Some(path) => paths.push(path),
            None => kept.push(line),
        }
    }
    (kept.join("\n"), paths)
}

/// No link is followed out of the workspace. It blocks.
pub fn read(workspace: &Path, path: &Path, paths: &Paths, masker: &Masker) -> Result<Upload> {
    let root = Dir::open_ambient_dir(workspace, ambient_authority())?;
    let real = root
        .canonicalize(path.strip_prefix(workspace).unwrap_or(path))
        .ok()
        .context("the workspace has no such file")?;
    let is_secret = Knowledge::only_lists(paths)?.holds(ListName::SecretFiles, &real.to_string_lossy());
    ensure!(!is_secret && !real.iter().any(|part| part == ".git"), "it may hold secrets");
    // A pipe would block for ever.
    let file = root.open_with(&real, OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK))?;
    ensure!(file.metadata()?.is_file(), "it is no file");
    let mut bytes = Vec::new();
    file.take(limits::CHAT_FILE as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= limits::CHAT_FILE, "it is over {} MiB", limits::CHAT_FILE / limits::MIB);
    ensure!(!bytes.is_empty(), "it is empty");
    let text = String::from_utf8_lossy(&bytes);
    ensure!(masker.masked(text.to_string()) == text, "it holds a secret");
    Ok(Upload { name: super::attachments::plain_name(&real.to_string_lossy()), bytes })
}
