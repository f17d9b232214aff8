//! What can be applied to a profile: the entries of the user's library, then those of cc-switch.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::Value;

use super::{AgentFiles, cc_switch};
use crate::{
    config::{
        Paths, expand_home,
        library::{Library, Server, Transport},
        resources::Section,
    },
    model::{Sentence, text},
    policy::secrets,
    profile::expand_argument,
    protocol::ResourceKind,
};

pub struct Resource {
    pub name: String,
    pub source: &'static str,
    pub detail: String,
    /// What is applied, or why the resource cannot be used.
    pub body: Result<Body>,
}

/// Parts of the agent's own files, by their names.
pub type Pieces = Vec<(String, Value)>;

pub enum Body {
    /// The values that fill the placements in the agent's registry file.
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

impl Catalog {
    pub fn load(paths: &Paths, agent_files: &AgentFiles, section: &Section, kind: ResourceKind) -> Self {
        let agent = &agent_files.entry.agent;
        let home = agent_files.profile.shell.home();
        let mut catalog = Self::default();
        let library = Library::load(paths).unwrap_or_else(|error| {
            catalog.problems.push(format!("{error:#}"));
            Library::default()
        });
        let path = |written: &Path| paths.config.join(expand_home(written, home));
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
                    catalog.add_server(name, OWN, one.get_ref().clone(), home);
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
            && let Err(error) = cc_switch::add(&database, agent, home, section, kind, &mut catalog)
        {
            catalog.problems.push(format!("{} cannot be read: {error:#}", database.display()));
        }
        catalog
    }

    pub fn add(&mut self, name: &str, source: &'static str, detail: &str, body: Result<Body>) {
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

    pub fn add_server(&mut self, name: &str, source: &'static str, mut server: Server, home: Option<&Path>) {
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

/// The first of these folders that holds a skill.
pub fn skill<const N: usize>(places: [PathBuf; N]) -> Result<Body> {
    let found = places.iter().find(|folder| folder.join("SKILL.md").is_file());
    found.cloned().map(Body::Folder).with_context(|| format!("{} has no SKILL.md", places[0].display()))
}
