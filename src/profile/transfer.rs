//! Packs a profile's settings, to copy or export them, and takes in an archive of them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    bundle::{Bundle, Links},
    lifecycle::ProfileStore,
    native::Format,
    resources::{AgentFiles, Record},
};
use crate::{
    config::DATA_FOLDER,
    model::{Environment, SandboxLevel},
    policy::secrets,
};

const FORMAT: u32 = 1;
const MANIFEST: &str = "pilothouse.json";
const SETTINGS: &str = "profile.toml";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    name: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Secrets {
    None,
    /// Two copies of a login would spend each other's refresh tokens.
    AllButLogin,
    All,
}

/// The profile's file, and the files of its folder.
fn pack(
    store: &ProfileStore,
    shell: &Arc<Environment>,
    name: &str,
    with: Secrets,
) -> Result<(String, Bundle)> {
    let agent_files = AgentFiles::of(store.config, store.paths, shell, name)?;
    let AgentFiles { entry, profile } = &agent_files;
    let text = store.with_settings(
        name,
        store.text(name)?,
        vec![("agent".into(), entry.agent.name.clone().into())],
    )?;
    let mut files = Bundle::default();
    let links = if entry.is_implicit() { Links::Follow } else { Links::Skip };
    files.gather(&entry.project_folder("/".as_ref()), "projects".as_ref(), Links::Skip)?;
    if let Some(layout) = &profile.spec.home {
        let logins = layout.logins.iter().filter(|_| with == Secrets::All);
        for name in layout.settings.iter().chain(&layout.emptied).chain(logins) {
            files.gather(&agent_files.path(name)?, &entry.agent.folder_in_profile().join(name), links)?;
        }
        for data in layout.data.iter().filter(|_| with == Secrets::All) {
            let folder = profile
                .expand(&format!("${}/", data.variable))
                .or_else(|| Some(profile.shell.home()?.join(&data.folder)));
            for (folder, name) in
                folder.iter().flat_map(|folder| data.logins.iter().map(move |name| (folder, name)))
            {
                super::check_unlinked(entry, &folder.join(name))?;
                files.gather(&folder.join(name), &Path::new(DATA_FOLDER).join(name), links)?;
            }
        }
        // The rest of that file is the agent's notes on the account and its projects.
        for section in profile.spec.resources.iter().filter(|section| section.file == layout.state) {
            if let Some(name) = &section.file {
                let document = agent_files.document(name)?;
                let kept =
                    if with == Secrets::All { document.value.clone() } else { document.part(&section.keys) };
                files.put(
                    entry.agent.folder_in_profile().join(name),
                    document.format().print(&kept)?.into(),
                )?;
            }
        }
    }
    if with == Secrets::AllButLogin {
        files.gather(&Record::path(entry), Record::FILE.as_ref(), Links::Skip)?;
    }
    if with != Secrets::None {
        return Ok((text, files));
    }
    files
        .files
        .retain(|name, _| name.file_name().is_none_or(|name| !name.as_encoded_bytes().starts_with(b".env")));
    for (name, content) in &mut files.files {
        // Elsewhere, as in a skill's code, a name like `token` says little.
        let is_settings =
            Format::of(name).is_some() && !name.iter().any(|part| part == "skills" || part == "plugins");
        if let Ok(text) = str::from_utf8(&content.bytes) {
            content.bytes =
                if is_settings { secrets::scrub(text) } else { secrets::scrub_evident(text) }.into();
        }
    }
    Ok((secrets::scrub(&text), files))
}

pub fn copy(store: &ProfileStore, shell: &Arc<Environment>, name: &str, to: &str) -> Result<String> {
    let (text, files) = pack(store, shell, name, Secrets::AllButLogin)?;
    store.install(to, &text, &files)?;
    Ok(format!("Copied {name} to {to}, without its login and history"))
}

pub fn export(
    store: &ProfileStore,
    shell: &Arc<Environment>,
    name: &str,
    to: &Path,
    credentials: bool,
) -> Result<String> {
    ensure!(!to.exists(), "{} exists; remove it, or name another file", to.display());
    let (text, mut files) = pack(store, shell, name, if credentials { Secrets::All } else { Secrets::None })?;
    files.put(SETTINGS, text.into())?;
    files.put(MANIFEST, serde_json::to_vec(&Manifest { format: FORMAT, name: name.to_owned() })?)?;
    files.write_archive(to).with_context(|| format!("writing {}", to.display()))?;
    let with =
        if credentials { "with its login and keys; keep it private" } else { "without its login and keys" };
    Ok(format!("Exported {name} to {}, {with}", to.display()))
}

pub fn import(store: &ProfileStore, from: &Path, name: Option<String>) -> Result<String> {
    let mut files = Bundle::read_archive(from)?;
    let mut take = |name: &str| {
        files
            .files
            .remove(Path::new(name))
            .with_context(|| format!("it has no {name}, so it is no exported profile"))
    };
    let manifest: Manifest = serde_json::from_slice(&take(MANIFEST)?.bytes).context(MANIFEST)?;
    ensure!(manifest.format <= FORMAT, "it was made by a newer Pilothouse; upgrade this one");
    let name = name.unwrap_or(manifest.name);
    let text = String::from_utf8(take(SETTINGS)?.bytes).context(SETTINGS)?;
    let data = store.config.registry.iter().filter_map(|agent| agent.home.as_ref()?.data.as_ref());
    let logins =
        Vec::from_iter(data.flat_map(|data| &data.logins).map(|name| Path::new(DATA_FOLDER).join(name)));
    let is_known =
        |name: &&PathBuf| name.starts_with("agent") || name.starts_with("projects") || logins.contains(name);
    if let Some(stray) = files.files.keys().find(|name| !is_known(name)) {
        bail!("{} is no part of a profile", stray.display());
    }

    // An archive comes from anywhere, and must not open the sandbox by itstore.
    let written = Format::Toml.parse(SETTINGS.as_ref(), &text)?;
    let level = serde_json::from_value::<SandboxLevel>(written["sandbox"].clone())
        .ok()
        .filter(|level| level.contains());
    let widens = |key: &&str| match *key {
        "sandbox" => level.is_none(),
        "network" => written[key] == "open",
        "approvals" => written[key] == "trusting",
        _ => true,
    };
    let keys = ["sandbox", "network", "approvals", "grants", "read", "write", "pass_env", "env"];
    let dropped: Vec<_> = keys.into_iter().filter(|key| written.get(key).is_some()).filter(widens).collect();
    let mut settings: Vec<_> = dropped.iter().map(|key| (key.to_string(), Value::Null)).collect();
    settings.push(("sandbox".into(), level.unwrap_or(SandboxLevel::Workspace).to_string().into()));
    settings.push(("unreviewed".into(), true.into()));
    store.install(&name, &store.with_settings(&name, text, settings)?, &files)?;
    let left = if dropped.is_empty() {
        String::new()
    } else {
        format!(" Left out, since they could widen its sandbox: {}.", dropped.join(", "))
    };
    Ok(format!(
        "Imported {name}. Its hooks and servers run unasked, so look at them first, and then: pilothouse profile edit {name} --set unreviewed=false.{left}"
    ))
}
