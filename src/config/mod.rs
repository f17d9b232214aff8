//! Paths, settings, the registry of agents, keys and themes.

pub mod agent_home;
pub mod assets;
pub mod channels;
mod disk;
pub mod driving;
pub mod hosts;
pub mod keys;
pub mod knowledge;
pub mod landing;
pub mod library;
pub mod logins;
pub mod memory;
pub mod network;
pub mod open_files;
mod paths;
mod profiles;
mod registry;
pub mod reserve;
pub mod resources;
pub mod rules;
pub mod sandbox;
pub mod tasks;
pub mod teams;
pub mod theme;
mod toml_file;
pub mod web;

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroUsize},
    time::Duration,
};

use anyhow::{Context, Result};
pub use disk::{list_folder, remove_tree, replace_file};
pub use paths::{Paths, SocketName, expand_home, own_file, shorten_home, without_dots};
pub use profiles::{DATA_FOLDER, Preset, ProfileEntry, SANDBOXES, check_name as check_profile_name};
pub use registry::{AgentSpec, CONTEXT_MARK, DriverKind, KeyInFile, Registry, RuleFormat};
use serde::{Deserialize, Serialize};
use toml::Spanned;
pub use toml_file::TomlFile;

use self::{
    channels::ChannelSettings,
    keys::Keymap,
    landing::{ForgeSettings, LandSettings},
    memory::MemorySettings,
    sandbox::SandboxDefaults,
    tasks::TaskSettings,
};
use crate::model::{ApprovalMode, NetworkMode, SandboxLevel, chat::Channel, limits};

/// `config.toml` as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Settings {
    default_agent: Option<Spanned<String>>,
    approvals: Option<ApprovalMode>,
    sandbox: Option<SandboxLevel>,
    network: NetworkMode,
    max_parallel: NonZeroUsize,
    idle_seconds: u32,
    silence_seconds: NonZeroU32,
    without_daemon_seconds: NonZeroU32,
    theme: Option<Spanned<String>>,
    colours: Option<Colours>,
    unicode: Option<bool>,
    mouse: bool,
    scrollback: Option<Spanned<usize>>,
    attention: Attention,
    tasks: TaskSettings,
    land: LandSettings,
    forges: BTreeMap<String, ForgeSettings>,
    memory: MemorySettings,
    keys: BTreeMap<keys::Command, Spanned<keys::Keys>>,
    channels: BTreeMap<Spanned<Channel>, channels::Table>,
    agents: BTreeMap<Spanned<String>, registry::Layer>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            default_agent: None,
            approvals: None,
            sandbox: None,
            network: NetworkMode::default(),
            max_parallel: const { NonZeroUsize::new(8).expect("not zero") },
            idle_seconds: 600,
            silence_seconds: const { NonZeroU32::new(60).expect("not zero") },
            without_daemon_seconds: const { NonZeroU32::new(600).expect("not zero") },
            theme: None,
            colours: None,
            unicode: None,
            mouse: true,
            scrollback: None,
            attention: Attention::default(),
            tasks: TaskSettings::default(),
            land: LandSettings::default(),
            forges: BTreeMap::new(),
            memory: MemorySettings::default(),
            keys: BTreeMap::new(),
            channels: BTreeMap::new(),
            agents: BTreeMap::new(),
        }
    }
}

/// How the operator is told that a session needs them or has finished.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Attention {
    pub bell: bool,
    pub notification: Notification,
    pub title: bool,
    /// The cockpit opens on what happened meanwhile, if anything did.
    pub away: bool,
    pub command: Option<String>,
}

impl Default for Attention {
    fn default() -> Self {
        Self { bell: true, notification: Notification::Auto, title: true, away: true, command: None }
    }
}

/// The escape sequence by which a terminal is asked to notify.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notification {
    Auto,
    Osc9,
    Osc777,
    Off,
}

/// How many colours a terminal has.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Colours {
    None,
    Sixteen,
    Indexed,
    True,
}

impl TryFrom<toml::Value> for Colours {
    type Error = &'static str;

    fn try_from(written: toml::Value) -> Result<Self, Self::Error> {
        Ok(match written.to_string().trim_matches('"') {
            "none" | "0" => Self::None,
            "16" => Self::Sixteen,
            "256" => Self::Indexed,
            "24bit" => Self::True,
            _ => return Err("it is one of \"none\", 16, 256 and \"24bit\""),
        })
    }
}

/// The settings, checked, and joined with the built-in data.
pub struct Config {
    pub default_agent: Option<String>,
    pub approvals: Option<ApprovalMode>,
    pub sandbox: Option<SandboxLevel>,
    pub network: NetworkMode,
    pub containment: SandboxDefaults,
    pub attention: Attention,
    pub tasks: TaskSettings,
    pub land: LandSettings,
    pub forges: BTreeMap<String, ForgeSettings>,
    pub memory: MemorySettings,
    pub max_parallel: usize,
    pub timeouts: Timeouts,
    /// An agent that no daemon has supervised for this long is ended.
    pub without_daemon: Duration,
    pub theme: String,
    /// With None, the terminal's variables decide.
    pub colours: Option<Colours>,
    pub unicode: Option<bool>,
    pub mouse: bool,
    /// Lines that each terminal keeps.
    pub scrollback: usize,
    pub keymap: Keymap,
    pub registry: Registry,
    /// The channels that are enabled.
    pub channels: BTreeMap<Channel, ChannelSettings>,
    /// What an agent is told when a cut turn is resumed without a prompt.
    pub resume_prompt: String,
    pub summary_prompt: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timeouts {
    /// An agent with nothing to do is ended after this long.
    pub idle: Duration,
    /// A working agent that prints nothing for this long is pointed out.
    pub silence: Duration,
}

impl Config {
    pub fn load(paths: &Paths) -> Result<Self> {
        let file = TomlFile::read(&paths.config_file())?.unwrap_or_default();
        let settings: Settings = file.parse()?;
        let registry = Registry::load(paths, &file, settings.agents)?;
        if let Some(agent) = &settings.default_agent {
            registry.get(agent.get_ref()).map_err(|error| file.error_at(agent.span(), error))?;
        }
        if let Some(lines) =
            settings.scrollback.as_ref().filter(|lines| *lines.get_ref() > limits::SCROLLBACK)
        {
            return Err(file.error_at(lines.span(), format!("it can be at most {}", limits::SCROLLBACK)));
        }
        if let Some(theme) = &settings.theme {
            theme::check_exists(paths, theme.get_ref())
                .map_err(|error| file.error_at(theme.span(), error))?;
        }
        Ok(Self {
            default_agent: settings.default_agent.map(Spanned::into_inner),
            approvals: settings.approvals,
            sandbox: settings.sandbox,
            network: settings.network,
            containment: SandboxDefaults::load(paths)?,
            attention: settings.attention,
            tasks: settings.tasks,
            land: settings.land,
            forges: settings.forges,
            memory: settings.memory,
            max_parallel: settings.max_parallel.get(),
            timeouts: Timeouts {
                idle: Duration::from_secs(settings.idle_seconds.into()),
                silence: Duration::from_secs(settings.silence_seconds.get().into()),
            },
            without_daemon: Duration::from_secs(settings.without_daemon_seconds.get().into()),
            theme: settings.theme.map_or_else(|| theme::DEFAULT.to_owned(), Spanned::into_inner),
            colours: settings.colours,
            unicode: settings.unicode,
            mouse: settings.mouse,
            scrollback: settings.scrollback.map_or(2000, Spanned::into_inner),
            keymap: Keymap::new(&file, &settings.keys)?,
            registry,
            channels: channels::load(paths, &file, settings.channels)?,
            summary_prompt: assets::template(paths, "summary.md")
                .context("reading the prompt for a summary")?,
            resume_prompt: assets::template(paths, "resume.md").context("reading the prompt for resuming")?,
        })
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn load(text: &str) -> Result<Config> {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("config.toml"), text).unwrap();
        Config::load(&Paths::under(home.path()))
    }

    fn complaint(text: &str) -> String {
        let error = format!("{:#}", load(text).err().expect("the file has a mistake"));
        error[error.find("config.toml").expect("the file is named")..].to_owned()
    }

    #[test]
    fn each_mistake_names_file_line_and_key() {
        for (text, start) in [
            ("mouse = true\nmax_parallel = \"many\"", "config.toml:2: max_parallel: invalid type"),
            (
                "max_parallel = 0",
                "config.toml:1: max_parallel: invalid value: integer `0`, expected a whole number above 0",
            ),
            ("\n\nmax_paralel = 3", "config.toml:3: max_paralel: unknown field"),
            ("mouse = true\ntheme = dark", "config.toml:2: theme: "),
            ("theme = \"neon\"", "config.toml:1: theme: there is no theme \"neon\""),
            ("\ndefault_agent = \"hal\"", "config.toml:2: default_agent: there is no agent \"hal\""),
            ("[keys]\nstop = \"hyper-x\"", "config.toml:2: keys.stop: "),
            (
                "[memory]\nthreshold = 25",
                "config.toml:2: memory.threshold: it must be at least 0, and below 1",
            ),
            ("[tasks]\nretries = 21", "config.toml:2: tasks.retries: it can be at most 20"),
            (
                "[forges.\"a.example\"]\nurl = \"a.example\"",
                "config.toml:2: forges.a.example.url: it is an address",
            ),
            ("[keys]\nhalt = \"x\"", "config.toml:2: keys.halt: "),
            ("[keys]\nstop = \"z\"\nresume = \"z\"", "config.toml:3: keys.resume: z is also bound to stop"),
            ("[keys]\nsend = \"a\"", "config.toml:2: keys.send: a could no longer be typed"),
            ("[keys]\nleave = []", "config.toml:2: keys.leave: `leave` must keep a key"),
            ("[agents.mine]\ndriver = \"acp\"", "config.toml:1: agents.mine: an agent needs"),
            ("[agents.claude]\ncommand = 3", "config.toml:2: agents.claude.command: invalid type"),
        ] {
            let said = complaint(text);
            assert!(said.starts_with(start), "{text:?} gave {said:?}");
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let config = load("\u{feff}max_parallel = 3\r\ntheme = \"dark\"\r\n").unwrap();
        assert_eq!((config.max_parallel, config.theme.as_str()), (3, "dark"));
    }

    #[test]
    fn the_sample_holds_the_defaults() {
        let home = tempfile::tempdir().unwrap();
        let sample = assets::template(&Paths::under(home.path()), "config.toml").unwrap();
        let uncommented: Vec<_> = sample.lines().filter(|line| !line.starts_with("# ")).collect();
        let (sample, default) = (load(&uncommented.join("\n").replace('#', "")).unwrap(), load("").unwrap());
        let facts =
            |c: &Config| (c.max_parallel, c.timeouts.idle, c.timeouts.silence, c.theme.clone(), c.mouse);
        assert_eq!(facts(&sample), facts(&default));
        assert_eq!(Attention { command: None, ..sample.attention }, default.attention);
        assert_eq!(TaskSettings { time_limit_seconds: None, ..sample.tasks }, default.tasks);
        assert_eq!(sample.land, default.land);
        assert_eq!(MemorySettings { embeddings: None, ..sample.memory }, default.memory);
    }
}
