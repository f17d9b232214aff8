//! The `profile` commands.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};

use super::Surroundings;
use crate::{
    model::SandboxLevel,
    protocol::{
        Application, Part, ProfileChange, ProfileLook, ProfileOp, ProfileProbe, ProfileRequest, ResourceKind,
    },
};

const PART_HELP: &str = "One of the parts that `profile show PROFILE` lists, such as provider or permissions";

#[derive(Debug, Subcommand)]
pub enum ProfileCommand {
    /// Make a profile, with a home, a history and a login of its own
    Create {
        name: String,
        /// `pilothouse doctor` lists the agents
        #[arg(long)]
        agent: String,
        /// blank, reviewer, python-dev, spec-writer, decision-maker, or one of yours
        #[arg(long)]
        preset: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
    /// List the profiles
    List,
    /// Show a profile and its sandbox's mounts, or one part of its agent's settings
    Show {
        profile: String,
        #[arg(help = PART_HELP)]
        part: Option<String>,
        /// The project in question [default: here]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
    },
    /// Edit a profile's file, or one part of its agent's settings, in $EDITOR or by flags
    Edit {
        profile: String,
        #[arg(help = PART_HELP, conflicts_with = "Settings")]
        part: Option<String>,
        /// One of the part's files, where it has several
        file: Option<String>,
        /// The project in question [default: here]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        /// The new text, in place of an editor. `-` reads it from stdin
        #[arg(long, conflicts_with = "Settings", allow_hyphen_values = true)]
        text: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Give a profile another name; its sessions and rules follow
    Rename { profile: String, name: String },
    /// Make a profile with the same settings and rules, but no login or history
    Copy { profile: String, name: String },
    /// Remove a profile with its login, its history and its rules; `clean` deletes those for good
    Remove {
        profile: String,
        /// Do not ask at a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// Bring back a profile that was removed since the last `clean`
    Restore { profile: String },
    /// Write a profile's settings to an archive
    Export {
        profile: String,
        /// [default: PROFILE.tar.gz]
        file: Option<PathBuf>,
        /// With its login and keys
        #[arg(long)]
        credentials: bool,
    },
    /// Make a profile from an archive; what would widen its sandbox is left out
    Import {
        file: PathBuf,
        /// [default: the one that it had]
        #[arg(long)]
        name: Option<String>,
    },
    /// Edit the library of providers, servers, skills, prompts and hooks
    Library {
        /// The new text, in place of an editor. `-` reads it from stdin
        #[arg(long, allow_hyphen_values = true)]
        text: Option<String>,
    },
    /// Put a resource of the library into the agent's own files
    Apply(Resource),
    /// Take it out again, and bring back what it replaced
    Unapply(Resource),
    /// Show a profile's hooks, and those of the library
    Hooks { profile: String },
    /// List the models of a profile's provider
    Models(ProviderArgs),
    /// Check that a profile's provider answers and takes the key; no tokens are spent
    Test(ProviderArgs),
}

#[derive(Debug, Args)]
pub struct Settings {
    /// What contains its agent
    #[arg(long, value_name = "LEVEL", value_enum)]
    sandbox: Option<SandboxLevel>,
    /// Any key of its file, such as model=opus or 'read=["~/data"]'; no value removes it. Can be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Resource {
    profile: String,
    kind: ResourceKind,
    /// `pilothouse profile show PROFILE KIND` lists them
    resource: String,
}

#[derive(Debug, Args)]
pub struct ProviderArgs {
    profile: String,
    /// One of the library, without applying it
    provider: Option<String>,
}

impl Settings {
    fn pairs(self) -> Vec<String> {
        self.sandbox.map(|level| format!("sandbox={level}")).into_iter().chain(self.set).collect()
    }
}

impl ProfileCommand {
    pub(super) fn request(self, here: &Surroundings) -> Result<ProfileRequest> {
        let cwd = match &self {
            Self::Show { cwd, .. } | Self::Edit { cwd, .. } => here.folder(cwd.clone()),
            _ => here.cwd.to_owned(),
        };
        let (look, change) = (ProfileOp::Look, ProfileOp::Change);
        let edit = |part, text: Option<String>| {
            let Some(text) = text.map(|text| here.text(text)).transpose()? else {
                return Ok(look(ProfileLook::Read(part)));
            };
            ensure!(!text.contains('\0'), "that is not text");
            Ok(change(ProfileChange::Save { part, version: None, text }))
        };
        let application = |Resource { profile, kind, resource }| Application { profile, kind, resource };
        let ask = |ProviderArgs { profile, provider }, question| {
            look(ProfileLook::Ask { profile, provider, question })
        };
        let op = match self {
            Self::Create { name, agent, preset, settings } => {
                change(ProfileChange::Create { profile: name, agent, preset, set: settings.pairs() })
            }
            Self::List => look(ProfileLook::List),
            Self::Show { profile, part: None, .. } => look(ProfileLook::Show(profile)),
            Self::Show { profile, part: Some(tab), .. } => look(ProfileLook::Tab { profile, tab }),
            Self::Hooks { profile } => {
                look(ProfileLook::Tab { profile, tab: ResourceKind::Hook.to_string() })
            }
            Self::Edit { profile, part, file, text, settings, .. } => match settings.pairs() {
                set if set.is_empty() => edit(Part::Profile { profile, tab: part, file }, text)?,
                set => change(ProfileChange::Set { profile, set }),
            },
            Self::Library { text } => edit(Part::Library, text)?,
            Self::Rename { profile, name } => change(ProfileChange::Rename { profile, to: name }),
            Self::Copy { profile, name } => change(ProfileChange::Copy { profile, to: name }),
            Self::Remove { profile, .. } => change(ProfileChange::Remove(profile)),
            Self::Restore { profile } => change(ProfileChange::Restore(profile)),
            Self::Export { profile, file, credentials } => {
                let to = here.path(&file.unwrap_or_else(|| format!("{profile}.tar.gz").into()));
                change(ProfileChange::Export { profile, to, credentials })
            }
            Self::Import { file, name } => change(ProfileChange::Import { from: here.path(&file), name }),
            Self::Apply(resource) => change(ProfileChange::Apply(application(resource))),
            Self::Unapply(resource) => change(ProfileChange::Unapply(application(resource))),
            Self::Models(asked) => ask(asked, ProfileProbe::Models),
            Self::Test(asked) => ask(asked, ProfileProbe::Test),
        };
        Ok(ProfileRequest { op, cwd, environment: here.environment.clone() })
    }
}
