//! What makes an agent ask about everything while it is supervised, with none of the user's settings changed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::parse_settings;

use crate::{
    config::{AgentSpec, Paths, assets, driving::Unstoppable, replace_file},
    model::MountKind,
    sandbox::Start,
    workspace::Place,
};

const INSIDE: &str = "/run/pilothouse/gate";

/// Refuses a folder that is not trusted, if the agent would run something from it all the same.
pub fn check_untrusted(spec: &AgentSpec, place: &Place) -> Result<()> {
    let Unstoppable { folders, keys } = &spec.gate.needs_trust;
    for folder in place.folders() {
        let filled = folders
            .iter()
            .map(|name| folder.join(name))
            .filter(|path| path.read_dir().is_ok_and(|mut entries| entries.next().is_some()));
        // What cannot be read here may still be read by the agent.
        let names_any = |path: &PathBuf| {
            path.exists()
                && keys.iter().any(|key| parse_settings(path).is_none_or(|settings| !settings[key].is_null()))
        };
        let settings = spec.project_settings.iter().map(|name| folder.join(name)).filter(names_any);
        if let Some(path) = filled.chain(settings).next() {
            bail!(
                "{} would run the plugins of {}, though the folder is not trusted. If you trust them: pilothouse trust add",
                spec.title,
                path.display()
            );
        }
    }
    Ok(())
}

/// Adds the gate's files, arguments and variables to a start.
pub fn install_gate(spec: &AgentSpec, is_trusted: bool, paths: &Paths, start: &mut Start) -> Result<()> {
    let (mut folder, files) = (paths.data.join("gates").join(&spec.name), assets::gate(&spec.name));
    for (name, content) in &files {
        let path = folder.join(name);
        if std::fs::read(&path).ok().as_deref() != Some(content) {
            replace_file(&path, content).context("writing the files that make the agent ask")?;
        }
    }
    if let Some(inside) = start.containment.as_mut().filter(|_| !files.is_empty()) {
        inside.plan.add(Path::new(INSIDE), MountKind::ReadOnly(folder), "makes the agent ask");
        folder = PathBuf::from(INSIDE);
    }
    let (gate, secret) = (&spec.gate, uuid::Uuid::new_v4().simple().to_string());
    let fill = |text: &String| text.replace("{secret}", &secret).replace("{gate}", &folder.to_string_lossy());
    let more = if is_trusted { &gate.trusted } else { &gate.untrusted };
    start.command.extend(gate.args.iter().chain(&more.args).map(|argument| fill(argument).into()));
    start
        .variables
        .0
        .extend(gate.env.iter().chain(&more.env).map(|(name, value)| (name.clone(), fill(value))));
    Ok(())
}
