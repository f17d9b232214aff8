//! Team templates: the roles, and who plays each.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::Deserialize;
use toml::Spanned;

use super::{Config, Paths, TomlFile, assets::Folder};
use crate::model::{ApprovalMode, Preset, SandboxLevel, limits};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default)]
    description: String,
    #[serde(default)]
    layout: Preset,
    max_hops: Option<u32>,
    max_turns: Option<u32>,
    roles: Spanned<Vec<WrittenRole>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRole {
    name: Spanned<String>,
    #[serde(alias = "profile")]
    agent: Option<Spanned<Choices>>,
    count: Option<Spanned<usize>>,
    #[serde(default)]
    instructions: String,
    sandbox: Option<SandboxLevel>,
    approvals: Option<ApprovalMode>,
    model: Option<String>,
    #[serde(default)]
    checkout: Checkout,
    #[serde(default)]
    starts: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name or a list of names, in quotes")]
enum Choices {
    One(String),
    Many(Vec<String>),
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Checkout {
    #[default]
    Shared,
    Isolated,
}

pub struct Template {
    pub name: String,
    pub description: String,
    pub layout: Preset,
    pub max_hops: u32,
    pub max_turns: u32,
    /// One role for each member.
    pub roles: Vec<Role>,
}

#[derive(Clone)]
pub struct Role {
    pub name: String,
    /// The name without the number that a `count` adds.
    pub kind: String,
    /// Profiles, of which the first that is installed plays it. With none, the default one does.
    pub players: Vec<String>,
    pub instructions: String,
    pub sandbox: Option<SandboxLevel>,
    pub approvals: Option<ApprovalMode>,
    pub model: Option<String>,
    pub is_isolated: bool,
    /// The member gets the goal as its first task.
    pub starts: bool,
}

pub fn names(paths: &Paths) -> BTreeSet<String> {
    Folder::Teams.names(paths)
}

impl Template {
    /// `name` is that of a template, or the path of a file. The user's template replaces a built-in one.
    pub fn load(paths: &Paths, config: &Config, name: &str) -> Result<Self> {
        let path = std::path::Path::new(name);
        let file =
            if path.is_absolute() { TomlFile::read(path)? } else { Folder::Teams.layers(paths, name)?.pop() };
        let file = file.with_context(|| {
            format!(
                "there is no team template {name:?}; there are: {}",
                Vec::from_iter(names(paths)).join(", ")
            )
        })?;
        let (written, mut roles): (Written, Vec<Role>) = (file.parse()?, Vec::new());
        let all = written.roles.span();
        for role in written.roles.into_inner() {
            let (kind, at_name) = (role.name.get_ref().clone(), role.name.span());
            if !(1..=20).contains(&kind.chars().count())
                || !kind.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'))
            {
                return Err(file.error_at(at_name, "a role's name has 1 to 20 letters, digits, - and _"));
            }
            let players = match role.agent.as_ref().map(Spanned::get_ref) {
                Some(Choices::One(name)) => vec![name.clone()],
                Some(Choices::Many(names)) => names.clone(),
                None => Vec::new(),
            };
            for player in &players {
                config.profile(paths, player).map_err(|error| {
                    file.error_at(role.agent.as_ref().map_or(0..0, Spanned::span), format!("{error:#}"))
                })?;
            }
            let count = role.count.as_ref().map_or(1, |count| *count.get_ref());
            if count == 0 || roles.len().saturating_add(count) > limits::MEMBERS {
                return Err(file.error_at(
                    role.count.map_or(at_name, |count| count.span()),
                    format!("a role has at least one member, and a team at most {}", limits::MEMBERS),
                ));
            }
            let WrittenRole { instructions, sandbox, approvals, model, checkout, starts, .. } = role;
            let one = Role {
                name: kind.clone(),
                kind,
                players,
                instructions,
                sandbox,
                approvals,
                model,
                is_isolated: checkout == Checkout::Isolated,
                starts,
            };
            for number in 1..=count {
                let name = if count == 1 { one.name.clone() } else { format!("{}-{number}", one.name) };
                if roles.iter().any(|other| other.name == name) {
                    return Err(file.error_at(at_name, format!("there are two roles called {name}")));
                }
                roles.push(Role { name, ..one.clone() });
            }
        }
        if !roles.iter().any(|role| role.starts) {
            roles.first_mut().ok_or_else(|| file.error_at(all, "a team needs a role"))?.starts = true;
        }
        let stem = path.file_stem().filter(|_| path.is_absolute());
        let name = stem.map_or(name.into(), |stem| stem.to_string_lossy()).into_owned();
        let Written { description, layout, max_hops, max_turns, .. } = written;
        Ok(Self {
            name,
            description,
            layout,
            max_hops: max_hops.unwrap_or(12),
            max_turns: max_turns.unwrap_or(40),
            roles,
        })
    }
}
