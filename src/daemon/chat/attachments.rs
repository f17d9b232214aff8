//! Fetches a message's files. Pictures go with the prompt, and the rest is saved where the agent can read it.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use cap_std::{ambient_authority, fs::Dir};
use tokio::task::spawn_blocking;

use super::{LONGEST_PAUSE, pause_after};
use crate::{
    gateway::{Adapter, Fault},
    model::{Image, chat::RemoteFile, limits},
    workspace,
};

/// The folder for a chat's files. It lies in the workspace, so that the sandbox can read them.
const FILES: &str = ".pilothouse-files";
const DOWNLOAD_TRIES: u32 = 4;

#[derive(Default)]
pub struct Attachments {
    pub images: Vec<(String, Image)>,
    pub saved: Vec<PathBuf>,
}

impl Attachments {
    pub async fn take(files: &[RemoteFile], adapter: Option<&dyn Adapter>, workspace: &Path) -> Result<Self> {
        let mut taken = Self::default();
        for file in files {
            let name = plain_name(&file.name);
            let bytes = fetch(file, adapter)
                .await
                .with_context(|| format!("{name} could not be fetched, so nothing was sent"))?;
            match workspace::image_of(bytes.clone()).ok().filter(|_| taken.images.len() < limits::IMAGES) {
                Some(image) => taken.images.push((name, image)),
                None => {
                    let workspace = workspace.to_owned();
                    let kept = spawn_blocking(move || keep(&workspace, &name, &bytes)).await?;
                    taken.saved.push(kept.context("the file could not be saved")?);
                }
            }
        }
        Ok(taken)
    }
}

async fn fetch(file: &RemoteFile, adapter: Option<&dyn Adapter>) -> Result<Vec<u8>> {
    let adapter = adapter.context("this channel has no files")?;
    let mut faults = 0;
    loop {
        faults += 1;
        match adapter.fetch(file).await {
            Ok(bytes) => return Ok(bytes),
            Err(fault @ (Fault::Passing(_) | Fault::Throttled(_))) if faults < DOWNLOAD_TRIES => {
                tokio::time::sleep(pause_after(&fault, faults).min(LONGEST_PAUSE)).await
            }
            Err(fault) => bail!("{fault}"),
        }
    }
}

/// Reduces a name to one path component that means nothing special to a shell or an agent.
pub fn plain_name(name: &str) -> String {
    let last = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let plain: String = last
        .chars()
        .map(|sign| if sign.is_alphanumeric() || "._-".contains(sign) { sign } else { '_' })
        .collect();
    let end =
        plain[plain.ceil_char_boundary(plain.len().saturating_sub(120))..].trim_start_matches(['.', '-']);
    if end.is_empty() { "file" } else { end }.to_owned()
}

/// Saves a file in the workspace. An agent may have made links there, so none is followed out of it.
fn keep(workspace: &Path, name: &str, bytes: &[u8]) -> std::io::Result<PathBuf> {
    let root = Dir::open_ambient_dir(workspace, ambient_authority())?;
    let own = Path::new(FILES).join(&uuid::Uuid::new_v4().simple().to_string()[..8]);
    root.create_dir_all(FILES)?;
    root.create_dir(&own)?;
    let folder = root.open_dir(&own)?;
    for (name, bytes) in [(".gitignore", &b"*\n"[..]), (name, bytes)] {
        std::io::Write::write_all(
            &mut folder.open_with(name, cap_std::fs::OpenOptions::new().write(true).create_new(true))?,
            bytes,
        )?;
    }
    Ok(workspace.join(own).join(name))
}

#[test]
fn a_file_keeps_only_a_harmless_name() {
    let names =
        ["../../.bashrc", "..", "a b;$(c).txt", "报告.pdf", "-rf", "C:\\x\\y.log", ""].map(plain_name);
    assert_eq!(names, ["bashrc", "file", "a_b___c_.txt", "报告.pdf", "rf", "y.log", "file"]);
}
