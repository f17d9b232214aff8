//! What can be applied to a profile: the entries of the user's library, then those of cc-switch.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::read_text;
use crate::{
    config::{
        AgentSpec, expand_home,
        library::{Library, Server, Transport},
        resources::Section,
    },
    model::{Sentence, text},
    policy::secrets,
    profile::{ProfileService, expand_argument, native::Format},
    protocol::ResourceKind,
    store::{CcSwitch, CcSwitchEntry},
};

pub struct Resource {
    pub name: String,
    pub source: &'static str,
    pub detail: String,
    /// Or why it cannot be used.
    pub body: Result<Body>,
}

/// Parts of the agent's own files, by their names.
type Pieces = Vec<(String, Value)>;

pub enum Body {
    /// For the templates of the agent's file.
    Fields(Value),
    Native(Pieces),
    Text(String),
    Folder(PathBuf),
}

#[derive(Default)]
pub struct Catalog {
    pub resources: Vec<Resource>,
    /// A source that cannot be read leaves the other usable.
    pub problems: Vec<String>,
}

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

impl Catalog {
    fn add(&mut self, name: &str, source: &'static str, detail: &str, body: Result<Body>) {
        let detail = body
            .as_ref()
            .map_or_else(|error| format!("cannot be used: {error:#}"), |_| secrets::mask(detail));
        self.resources.push(Resource {
            name: name.to_owned(),
            source,
            detail: text::one_line(&detail, 200),
            body,
        });
    }

    pub fn take(self, kind: ResourceKind, name: &str) -> Result<Body> {
        let known: Vec<_> = self.resources.iter().map(|resource| resource.name.clone()).collect();
        match (self.resources.into_iter().find(|resource| resource.name == name), self.problems.first()) {
            (Some(resource), _) => resource.body.with_context(|| format!("the {kind} {name} cannot be used")),
            (None, Some(problem)) => bail!("{problem}"),
            (None, None) if known.is_empty() => {
                bail!(Sentence::hint(
                    format!("the library has no {kind} for this agent"),
                    "profile library",
                    "edits it"
                ))
            }
            (None, None) => bail!("the library has no {kind} {name:?}; choose one of {}", known.join(", ")),
        }
    }

    fn add_server(&mut self, name: &str, source: &'static str, mut server: Server, home: Option<&Path>) {
        server.transport.get_or_insert(if server.url.is_some() { Transport::Http } else { Transport::Stdio });
        let words: Vec<_> = server
            .url
            .iter()
            .chain(&server.command)
            .chain(server.args.iter().flatten())
            .map(String::as_str)
            .collect();
        self.add(name, source, &words.join(" "), server_fields(server.clone(), home));
    }
}

/// Agents start a server without a shell, so its paths are written whole.
fn server_fields(mut server: Server, home: Option<&Path>) -> Result<Body> {
    server.args.iter_mut().flatten().for_each(|word| *word = expand_argument(word, home));
    let mut fields = serde_json::to_value(server)?;
    for key in ["command", "cwd"] {
        if let Some(Value::String(path)) = fields.get_mut(key) {
            *path = expand_home(Path::new(path), home).display().to_string();
        }
    }
    Ok(Body::Fields(fields))
}

fn fields(entry: &impl Serialize) -> Result<Body> {
    Ok(Body::Fields(serde_json::to_value(entry)?))
}

impl ProfileService {
    pub(super) fn catalog(&self, agent: &AgentSpec, section: &Section, kind: ResourceKind) -> Catalog {
        let mut catalog = Catalog::default();
        let library = Library::load(&self.paths).unwrap_or_else(|error| {
            catalog.problems.push(format!("{error:#}"));
            Library::default()
        });
        let path = |written: &Path| self.paths.config.join(expand_home(written, self.shell.home()));
        let is_for =
            |agents: &Option<Vec<String>>| agents.as_ref().is_none_or(|agents| agents.contains(&agent.name));
        const OWN: &str = "library";
        match kind {
            ResourceKind::Provider => {
                for (name, one) in library.provider.iter().filter(|(_, one)| is_for(&one.agents)) {
                    catalog.add(name, OWN, &one.base_url, fields(one));
                }
            }
            ResourceKind::Mcp => {
                for (name, one) in library.mcp.iter().filter(|(_, one)| is_for(&one.get_ref().agents)) {
                    catalog.add_server(name, OWN, one.get_ref().clone(), self.shell.home());
                }
            }
            ResourceKind::Skill => {
                for (name, one) in library.skill.iter().filter(|(_, one)| is_for(&one.agents)) {
                    catalog.add(name, OWN, &one.path.to_string_lossy(), skill([path(&one.path)]));
                }
            }
            ResourceKind::Prompt => {
                for (name, one) in library.prompt.iter().filter(|(_, one)| is_for(&one.agents)) {
                    catalog.add(name, OWN, &one.text, Ok(Body::Text(one.text.clone())));
                }
            }
            ResourceKind::Hook => {
                for (name, one) in library.hook.iter().filter(|(_, one)| is_for(&one.agents)) {
                    catalog.add(name, OWN, &format!("{}: {}", one.event, one.command), fields(one));
                }
            }
        }
        let usual = Some(path("~/.cc-switch/cc-switch.db".as_ref())).filter(|usual| usual.exists());
        if let Some(database) = library.cc_switch.as_deref().map(path).or(usual)
            && let Err(error) = self.add_cc_switch(&database, agent, section, kind, &mut catalog)
        {
            catalog.problems.push(format!("{} cannot be read: {error:#}", database.display()));
        }
        catalog
    }

    fn add_cc_switch(
        &self,
        path: &Path,
        agent: &AgentSpec,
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
                    let body =
                        pieces.map(|pieces| Body::Native(with_files(pieces, agent, self.shell.home())));
                    catalog.add(name, SOURCE, address, body);
                }
                ResourceKind::Mcp => match server(&entry.content) {
                    Ok(server) => catalog.add_server(name, SOURCE, server, self.shell.home()),
                    Err(error) => catalog.add(name, SOURCE, "", Err(error)),
                },
                ResourceKind::Skill => {
                    let folders = [
                        path.with_file_name("skills"),
                        expand_home("~/.agents/skills".as_ref(), self.shell.home()),
                    ];
                    let body = super::check_inside(&entry.content)
                        .and_then(|()| skill(folders.map(|folder| folder.join(&entry.content))));
                    catalog.add(name, SOURCE, &entry.name, body);
                }
                _ => catalog.add(name, SOURCE, &entry.content, Ok(Body::Text(entry.content.clone()))),
            }
        }
        Ok(())
    }
}

fn skill<const N: usize>(places: [PathBuf; N]) -> Result<Body> {
    let found = places.iter().find(|folder| folder.join("SKILL.md").is_file());
    found.cloned().map(Body::Folder).with_context(|| format!("{} has no SKILL.md", places[0].display()))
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
