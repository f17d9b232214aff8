//! What is known about each agent: its built-in file, the user's file, and `[agents.NAME]`, in that order.

use std::{
    collections::BTreeMap,
    num::NonZeroU32,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result};
use semver::Version;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{
    Paths,
    agent_home::AgentHome,
    assets::Folder,
    driving::{AcpHabits, Additions, DriverSpec, Gate, OutputPattern},
    memory::AgentMemory,
    network::AgentNetwork,
    resources::{Endpoint, Section},
    toml_file::TomlFile,
};

/// Stands for the context in the command of a generic tool.
pub const CONTEXT_MARK: &str = "{context}";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DriverKind {
    Claude,
    Codex,
    Acp,
    Generic,
}

impl DriverKind {
    /// The agent that this driver was written for. Another agent on the driver starts as a copy of it.
    fn own_agent(self) -> Option<&'static str> {
        match self {
            Self::Claude => Some("claude"),
            Self::Codex => Some("codex"),
            Self::Acp | Self::Generic => None,
        }
    }

    /// Whether the agent can fork its conversation at an earlier prompt.
    pub fn can_rewind(self) -> bool {
        matches!(self, Self::Claude | Self::Codex)
    }

    /// Whether the agent's own interface can take a conversation over.
    pub fn can_be_attended(self) -> bool {
        matches!(self, Self::Claude | Self::Codex)
    }
}

/// A value in one of the agent's own JSON or TOML files.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyInFile {
    /// The first that can be expanded is used.
    pub files: Vec<String>,
    /// `{}` stands for the folder or the provider in question.
    pub key: Vec<String>,
    /// Without it, any value counts.
    pub equals: Option<serde_json::Value>,
}

/// Where an agent keeps rules of its own. A folder stands for the `.rules` files in it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleFiles {
    pub format: RuleFormat,
    /// The first that can be expanded is used.
    pub user: Vec<String>,
    pub project: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleFormat {
    Permissions,
    PrefixRules,
}

/// One source's part of an [`AgentSpec`]. `docs/agents.md` explains the keys.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Layer {
    title: Option<String>,
    driver: Option<DriverKind>,
    command: Option<Vec<String>>,
    args: Option<Vec<String>>,
    scripted: Option<bool>,
    tested_version: Option<Version>,
    install_hint: Option<String>,
    login_hint: Option<String>,
    login_check: Option<Vec<String>>,
    own_provider: Option<KeyInFile>,
    provider_variable: Option<KeyInFile>,
    own_trust: Option<KeyInFile>,
    own_rules: Option<RuleFiles>,
    home: Option<AgentHome>,
    resources: Option<Vec<Section>>,
    endpoints: Option<Vec<Endpoint>>,
    cc_switch_app: Option<String>,
    unasked_tools: Option<Vec<String>>,
    harmless_tools: Option<Vec<String>>,
    efforts: Option<Vec<String>>,
    exceptions: Option<Vec<String>>,
    caveats: Option<Vec<String>>,
    listener: Option<String>,
    gate: Option<Gate>,
    acp: Option<AcpHabits>,
    memory: Option<AgentMemory>,
    network: Option<AgentNetwork>,
    model_args: Option<Vec<String>>,
    output_pattern: Option<OutputPattern>,
    timeout_seconds: Option<NonZeroU32>,
    pass_env: Vec<String>,
    set_env: BTreeMap<String, String>,
    user_settings: Vec<String>,
    project_settings: Vec<String>,
    untrusted_instructions: Vec<Vec<String>>,
}

#[derive(Clone, Debug)]
pub struct AgentSpec {
    pub name: String,
    pub title: String,
    pub driver: DriverKind,
    /// The program and the arguments that always follow it. `{pilothouse}` is this binary.
    pub command: Vec<String>,
    /// What makes the program speak the driver's protocol.
    pub args: Vec<String>,
    pub scripted: bool,
    pub tested_version: Option<Version>,
    pub install_hint: String,
    pub login_hint: String,
    pub login_check: Option<Vec<String>>,
    pub own_provider: Option<KeyInFile>,
    pub provider_variable: Option<KeyInFile>,
    pub own_trust: Option<KeyInFile>,
    pub own_rules: Option<RuleFiles>,
    pub home: Option<AgentHome>,
    pub resources: Vec<Section>,
    pub endpoints: Vec<Endpoint>,
    /// Its name in the database of cc-switch.
    pub cc_switch_app: Option<String>,
    pub unasked_tools: Vec<String>,
    /// Tools that count as reads, so rules still hold for them.
    pub harmless_tools: Vec<String>,
    /// Its levels of reasoning effort, lowest first.
    pub efforts: Vec<String>,
    /// What the agent does without asking. None if nobody has found out.
    pub exceptions: Option<Vec<String>>,
    /// What else it cannot guarantee.
    caveats: Vec<String>,
    pub listener: Option<String>,
    pub gate: Gate,
    pub acp: AcpHabits,
    pub memory: AgentMemory,
    pub network: AgentNetwork,
    pub model_args: Vec<String>,
    pub output_pattern: Option<OutputPattern>,
    pub timeout_seconds: Option<NonZeroU32>,
    pub pass_env: Vec<String>,
    pub set_env: BTreeMap<String, String>,
    pub user_settings: Vec<String>,
    pub project_settings: Vec<String>,
    pub untrusted_instructions: Vec<Vec<String>>,
}

impl Layer {
    /// Lists of variables and files add up; all else is replaced.
    fn over(self, below: Self) -> Self {
        Self {
            title: self.title.or(below.title),
            driver: self.driver.or(below.driver),
            command: self.command.or(below.command),
            args: self.args.or(below.args),
            scripted: self.scripted.or(below.scripted),
            tested_version: self.tested_version.or(below.tested_version),
            install_hint: self.install_hint.or(below.install_hint),
            login_hint: self.login_hint.or(below.login_hint),
            login_check: self.login_check.or(below.login_check),
            own_provider: self.own_provider.or(below.own_provider),
            provider_variable: self.provider_variable.or(below.provider_variable),
            own_trust: self.own_trust.or(below.own_trust),
            own_rules: self.own_rules.or(below.own_rules),
            home: self.home.or(below.home),
            resources: self.resources.or(below.resources),
            endpoints: self.endpoints.or(below.endpoints),
            cc_switch_app: self.cc_switch_app.or(below.cc_switch_app),
            efforts: self.efforts.or(below.efforts),
            unasked_tools: self.unasked_tools.or(below.unasked_tools),
            harmless_tools: self.harmless_tools.or(below.harmless_tools),
            exceptions: self.exceptions.or(below.exceptions),
            caveats: self.caveats.or(below.caveats),
            listener: self.listener.or(below.listener),
            gate: self.gate.or(below.gate),
            acp: self.acp.or(below.acp),
            memory: self.memory.or(below.memory),
            network: self.network.or(below.network),
            model_args: self.model_args.or(below.model_args),
            output_pattern: self.output_pattern.or(below.output_pattern),
            timeout_seconds: self.timeout_seconds.or(below.timeout_seconds),
            pass_env: [below.pass_env, self.pass_env].concat(),
            set_env: below.set_env.into_iter().chain(self.set_env).collect(),
            user_settings: [below.user_settings, self.user_settings].concat(),
            project_settings: [below.project_settings, self.project_settings].concat(),
            untrusted_instructions: [below.untrusted_instructions, self.untrusted_instructions].concat(),
        }
    }

    fn complete(self, name: &str) -> Result<AgentSpec> {
        const NEEDS: &str = "an agent needs `driver` and a `command` that is not empty";
        Ok(AgentSpec {
            name: name.to_owned(),
            title: self.title.unwrap_or_else(|| name.to_owned()),
            driver: self.driver.context(NEEDS)?,
            command: self.command.filter(|command| !command.is_empty()).context(NEEDS)?,
            args: self.args.unwrap_or_default(),
            scripted: self.scripted.unwrap_or_default(),
            tested_version: self.tested_version,
            install_hint: self.install_hint.unwrap_or_else(|| "Install it".to_owned()),
            login_hint: self.login_hint.unwrap_or_else(|| "Log in with the agent's own command".to_owned()),
            login_check: self.login_check,
            own_provider: self.own_provider,
            provider_variable: self.provider_variable,
            own_trust: self.own_trust,
            own_rules: self.own_rules,
            home: self.home,
            resources: self.resources.unwrap_or_default(),
            endpoints: self.endpoints.unwrap_or_default(),
            cc_switch_app: self.cc_switch_app,
            efforts: self.efforts.unwrap_or_default(),
            unasked_tools: self.unasked_tools.unwrap_or_default(),
            harmless_tools: self.harmless_tools.unwrap_or_default(),
            exceptions: self.exceptions,
            caveats: self.caveats.unwrap_or_default(),
            gate: self.gate.unwrap_or_default(),
            acp: self.acp.unwrap_or_default(),
            memory: self.memory.unwrap_or_default(),
            network: self.network.unwrap_or_default(),
            model_args: self.model_args.unwrap_or_default(),
            listener: self.listener,
            output_pattern: self.output_pattern,
            timeout_seconds: self.timeout_seconds,
            pass_env: self.pass_env,
            set_env: self.set_env,
            user_settings: self.user_settings,
            project_settings: self.project_settings,
            untrusted_instructions: self.untrusted_instructions,
        })
    }
}

impl AgentSpec {
    pub fn check_effort(&self, effort: &str) -> anyhow::Result<()> {
        anyhow::ensure!(!self.efforts.is_empty(), "{} has no levels of effort", self.title);
        anyhow::ensure!(
            self.efforts.iter().any(|level| level == effort),
            "{} has no effort {effort:?}; its levels are {}",
            self.title,
            self.efforts.join(", ")
        );
        Ok(())
    }

    /// Whether a repository's settings can be kept off.
    pub fn minds_trust(&self) -> bool {
        self.own_trust.is_some() || self.gate.untrusted != Additions::default()
    }

    /// Whether it has a way to take context beside its prompt.
    pub fn takes_context(&self) -> bool {
        self.driver != DriverKind::Generic
            || self.command.iter().chain(&self.args).any(|word| word.contains(CONTEXT_MARK))
    }

    /// Whether it is known to ask before it acts.
    pub fn is_gated(&self) -> bool {
        self.driver != DriverKind::Generic && self.exceptions.is_some()
    }

    /// Sentences on the listener that it opens, and on what it cannot guarantee.
    pub fn cautions(&self) -> Vec<String> {
        const GENERIC: [&str; 2] = [
            "It has no approvals: it acts without asking, and only its sandbox and the checkpoints cover it",
            "Each task is a new run of its command, which is told nothing of earlier tasks",
        ];
        let generic = GENERIC.map(str::to_owned).into_iter().filter(|_| self.driver == DriverKind::Generic);
        generic
            .chain(self.listener.clone())
            .chain(self.caveats.clone())
            .map(|sentence| sentence + ".")
            .collect()
    }

    /// Whether the allow-list lets a variable through. The last pattern that matches decides.
    pub fn passes(&self, variable: &str) -> bool {
        self.last_match(variable) == Some(true)
    }

    /// Whether the allow-list names a variable in order to keep it out.
    pub fn bars(&self, variable: &str) -> bool {
        self.last_match(variable) == Some(false)
    }

    fn last_match(&self, variable: &str) -> Option<bool> {
        self.pass_env.iter().rev().find_map(|pattern| {
            let name = pattern.trim_start_matches('!');
            let matches =
                name.strip_suffix('*').map_or(name == variable, |start| variable.starts_with(start));
            matches.then_some(name.len() == pattern.len())
        })
    }

    pub fn for_driver(&self) -> DriverSpec {
        DriverSpec {
            title: self.title.clone(),
            driver: self.driver,
            tested_version: self.tested_version.clone(),
            install_hint: self.install_hint.clone(),
            unasked_tools: self.unasked_tools.clone(),
            gate_announces: self.gate.announces,
            acp: self.acp.clone(),
            compact: self.memory.compact.clone(),
        }
    }
}

#[derive(Clone)]
pub struct Registry(BTreeMap<String, Arc<AgentSpec>>);

impl Registry {
    /// The daemon loads it for each task, so the registry that nobody has added to is parsed only once.
    pub(super) fn load(
        paths: &Paths,
        config: &TomlFile,
        configured: BTreeMap<Spanned<String>, Layer>,
    ) -> Result<Self> {
        static BUILT_IN: OnceLock<Registry> = OnceLock::new();
        if !configured.is_empty() || Folder::Registry.is_customised(paths) {
            return Self::parse(paths, config, configured);
        }
        if let Some(built_in) = BUILT_IN.get() {
            return Ok(built_in.clone());
        }
        let parsed = Self::parse(paths, config, configured)?;
        // The user's first file may have appeared meanwhile.
        if !Folder::Registry.is_customised(paths) {
            BUILT_IN.set(parsed.clone()).ok();
        }
        Ok(parsed)
    }

    fn parse(
        paths: &Paths,
        config: &TomlFile,
        mut configured: BTreeMap<Spanned<String>, Layer>,
    ) -> Result<Self> {
        let stack = |below: Layer, files: &[TomlFile]| {
            files.iter().try_fold(below, |below, file| anyhow::Ok(file.parse::<Layer>()?.over(below)))
        };
        let common = stack(Layer::default(), &Folder::Registry.layers(paths, "common")?)?;
        let mut names = Folder::Agents.names(paths);
        names.extend(configured.keys().map(|name| name.get_ref().clone()));

        let mut agents = BTreeMap::new();
        for name in names {
            let (key, own) = configured.remove_entry(name.as_str()).unzip();
            let layer =
                own.unwrap_or_default().over(stack(Layer::default(), &Folder::Agents.layers(paths, &name)?)?);
            let base = match layer.driver.and_then(DriverKind::own_agent).filter(|own| *own != name) {
                Some(own) => {
                    Layer { title: None, ..stack(common.clone(), &Folder::Agents.layers(paths, own)?)? }
                }
                None => common.clone(),
            };
            let spec = layer.over(base).complete(&name).map_err(|error| match key {
                Some(key) => config.error_at(key.span(), error),
                None => error.context(format!("registry/agents/{name}.toml")),
            })?;
            agents.insert(name, Arc::new(spec));
        }
        Ok(Self(agents))
    }

    pub fn get(&self, name: &str) -> Result<&Arc<AgentSpec>> {
        self.0.get(name).with_context(|| {
            let known: Vec<_> = self.0.keys().map(String::as_str).collect();
            format!("there is no agent {name:?}; choose one of {}", known.join(", "))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<AgentSpec>> {
        self.0.values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::load;

    #[test]
    fn the_users_entry_extends_the_built_in_one() {
        let config =
            load("[agents.claude]\ncommand = [\"/opt/claude\"]\npass_env = [\"MY_*\", \"!LANG\"]").unwrap();
        let claude = config.registry.get("claude").unwrap();
        assert_eq!((claude.command[0].as_str(), claude.driver), ("/opt/claude", DriverKind::Claude));
        assert!(claude.passes("MY_TOKEN") && claude.passes("ANTHROPIC_API_KEY") && claude.passes("PATH"));
        assert!(
            !claude.passes("LANG")
                && !claude.passes("OPENAI_API_KEY")
                && !claude.passes("CLAUDE_CODE_SIMPLE")
        );
    }

    #[test]
    fn a_second_agent_on_a_built_in_driver_starts_as_a_copy() {
        let config =
            load("[agents.work]\ndriver = \"claude\"\nset_env.CLAUDE_CONFIG_DIR = \"/work\"").unwrap();
        let [work, claude] = ["work", "claude"].map(|name| config.registry.get(name).unwrap());
        assert_eq!((&work.command, &work.args, work.title.as_str()), (&claude.command, &claude.args, "work"));
        assert!(work.own_trust.is_some() && work.set_env.len() == 2);
    }

    #[test]
    fn only_the_tested_line_of_versions_goes_without_a_warning() {
        let config = load("[agents.claude]\ntested_version = \"2.1.5\"").unwrap();
        let doubt = |version| {
            config.registry.get("claude").unwrap().for_driver().doubt_about(&Version::parse(version).unwrap())
        };
        assert_eq!((doubt("2.1.5"), doubt("2.1.9")), (None, None));
        assert!(doubt("2.1.4").unwrap().contains("older"));
        assert!(doubt("2.2.0").unwrap().contains("newer"));
    }
}
