//! Turns the entries in the database of cc-switch into resources.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{
    catalog::{Body, Catalog, Pieces, skill},
    read_text,
};
use crate::{
    config::{AgentSpec, expand_home, library::Server, resources::Section},
    profile::native::Format,
    protocol::ResourceKind,
    store::{CcSwitch, CcSwitchEntry},
};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ProviderMeta {
    common_config_enabled: bool,
    api_format: Option<String>,
    provider_type: Option<String>,
    /// Its address is that of one call, to which an agent would add a path.
    is_full_url: Option<bool>,
}

impl ProviderMeta {
    /// The proxy translates another protocol, and holds the logins of subscriptions.
    fn needs_proxy(&self, native_format: Option<&String>) -> bool {
        self.api_format.as_ref().is_some_and(|format| Some(format) != native_format)
            || self
                .provider_type
                .as_ref()
                .is_some_and(|kind| kind.ends_with("_oauth") || kind == "github_copilot")
            || self.is_full_url == Some(true)
    }
}

/// Adds the entries of one kind from the database at `path`.
pub fn add(
    path: &Path,
    agent: &AgentSpec,
    home: Option<&Path>,
    section: &Section,
    kind: ResourceKind,
    catalog: &mut Catalog,
) -> Result<()> {
    const SOURCE: &str = "cc-switch";
    let (database, app) = (CcSwitch::open(path)?, agent.cc_switch_app.as_deref().unwrap_or(&agent.name));
    let (table, content) = match kind {
        ResourceKind::Provider => ("providers", "settings_config"),
        ResourceKind::Mcp => ("mcp_servers", "server_config"),
        ResourceKind::Prompt => ("prompts", "content"),
        ResourceKind::Skill => ("skills", "directory"),
        ResourceKind::Hook => return Ok(()),
    };
    let common = database
        .entries("settings", "value", app)?
        .into_iter()
        .find(|entry| entry.id == format!("common_config_{app}"));
    for entry in database.entries(table, content, app)? {
        // The names of servers and skills go into settings and paths.
        let name = match kind {
            ResourceKind::Mcp => &entry.id,
            ResourceKind::Skill => entry.content.rsplit('/').next().unwrap_or_default(),
            _ => &entry.name,
        };
        let is_taken = catalog.resources.iter().any(|known| known.name == name);
        let name = &if is_taken {
            format!("{name}-{}", if entry.id == name { SOURCE } else { &entry.id })
        } else {
            name.to_owned()
        };
        match kind {
            ResourceKind::Provider => {
                let address = entry
                    .content
                    .split('"')
                    .find(|word| word.starts_with("http"))
                    .unwrap_or_default()
                    .trim_end_matches('\\');
                let pieces = provider(&entry, common.as_ref(), section);
                let body = pieces.map(|pieces| Body::Native(with_files(pieces, agent, home)));
                catalog.add(name, SOURCE, address, body);
            }
            ResourceKind::Mcp => match server(&entry.content) {
                Ok(server) => catalog.add_server(name, SOURCE, server, home),
                Err(error) => catalog.add(name, SOURCE, "", Err(error)),
            },
            ResourceKind::Skill => {
                let folders = [path.with_file_name("skills"), expand_home("~/.agents/skills".as_ref(), home)];
                let body = super::check_inside(&entry.content)
                    .and_then(|()| skill(folders.map(|folder| folder.join(&entry.content))));
                catalog.add(name, SOURCE, &entry.name, body);
            }
            _ => catalog.add(name, SOURCE, &entry.content, Ok(Body::Text(entry.content.clone()))),
        }
    }
    Ok(())
}

fn server(json: &str) -> Result<Server> {
    let mut fields: serde_json::Map<String, Value> = serde_json::from_str(json)?;
    fields
        .retain(|key, _| ["type", "command", "args", "env", "cwd", "url", "headers"].contains(&key.as_str()));
    Ok(serde_json::from_value(fields.into())?)
}

fn provider(entry: &CcSwitchEntry, common: Option<&CcSwitchEntry>, section: &Section) -> Result<Pieces> {
    let shape =
        section.cc_switch.as_ref().context("the agent's file does not say how cc-switch keeps one")?;
    let meta: ProviderMeta =
        entry.meta.as_deref().and_then(|meta| serde_json::from_str(meta).ok()).unwrap_or_default();
    ensure!(
        !meta.needs_proxy(shape.format.as_ref()) && !entry.content.contains("PROXY_MANAGED"),
        "it works only through cc-switch's proxy"
    );
    let settings: Value = serde_json::from_str(&entry.content)?;
    let parse = |file: &str, text: &str| {
        Format::of(file.as_ref()).context("no known format")?.parse(file.as_ref(), text)
    };
    let common =
        common.filter(|_| meta.common_config_enabled).map(|common| Value::from(common.content.as_str()));
    let sources = shape
        .parts
        .first()
        .zip(common.as_ref())
        .into_iter()
        .chain(shape.parts.iter().filter_map(|part| Some((part, settings.pointer(&part.from)?))));
    let mut pieces = Vec::new();
    for (part, source) in sources {
        let piece = source.as_str().map_or_else(|| Ok(source.clone()), |text| parse(&part.file, text))?;
        let mut fields = piece.as_object().cloned().unwrap_or_default();
        fields.retain(|key, value| {
            !value.is_null() && part.keys.iter().any(|wanted| fast_glob::glob_match(wanted, key))
        });
        if !fields.is_empty() {
            fields.extend(part.with.clone());
            pieces.push((part.file.clone(), fields.into()));
        }
    }
    Ok(pieces)
}

/// A provider names files in the user's own folder of the agent, which another profile lacks. cc-switch writes its
/// catalog of models there for one provider at a time, so that is copied, and only if it has this provider's model.
fn with_files(mut pieces: Pieces, agent: &AgentSpec, home: Option<&Path>) -> Pieces {
    let Some((layout, home)) = agent.home.as_ref().zip(home) else { return pieces };
    let mut copies = Vec::new();
    for fields in pieces.iter_mut().filter_map(|(_, piece)| piece.as_object_mut()) {
        for key in &layout.path_keys {
            let Some(Value::String(named)) = fields.remove(key) else { continue };
            let path = home.join(&layout.folder).join(expand_home(named.as_ref(), Some(home)));
            let Some((name, text)) = path.file_name().zip(read_text(&path).ok().filter(|_| path.is_file()))
            else {
                continue;
            };
            match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
                Ok(Value::Object(_))
                    if fields.get("model").is_some_and(|model| !text.contains(&model.to_string())) => {}
                Ok(content @ Value::Object(_)) => {
                    let name = format!("provider-{}", name.display());
                    fields.insert(key.clone(), name.clone().into());
                    copies.push((name, content));
                }
                _ => drop(fields.insert(key.clone(), path.display().to_string().into())),
            }
        }
    }
    [pieces, copies].concat()
}
