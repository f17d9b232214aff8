//! Works out how a session's agent is started: its program, its variables, and what it may load.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};

use super::{
    agent_socket,
    broker::Broker,
    helpers::{Launched, SandboxFiles, SandboxInputs},
    isolate,
    isolate::SetUp,
    news::LaunchFacts,
};
use crate::{
    agent,
    agent::{AnyDriver, AskId, Output, Setup},
    config::{AgentSpec, Config, DriverKind, ProfileEntry},
    daemon::{handover::missing::Saved, journal::Reader, memory::MemoryService, settings::Settings},
    memory::layers::InjectedContext,
    model::{
        Action, Effect, Environment, EventBody, HostPattern, Pattern, Preferences, Problem, Reason, Rule,
        Session,
    },
    policy::Brokered,
    profile,
    profile::{Prepared, Profile},
    protocol::{Purpose, Trust},
    sandbox::Start,
    session_host::HostName,
    store::{Db, StoredEnvironment},
    term,
    workspace::Place,
};

/// What the daemon's loop knows about a launch.
#[derive(Clone)]
pub struct Launch {
    pub session: Session,
    pub settings: Settings,
    pub config: Arc<Config>,
    pub agent: Arc<AgentSpec>,
    pub shell: Option<Arc<Environment>>,
    /// The agent is to run its own interface, on a terminal.
    pub is_attended: bool,
    pub memory: MemoryService,
    pub reader: Reader,
    pub has_budget: bool,
    /// The session hosts at work in the folders from which its checkout starts.
    pub parent_hosts: Vec<nix::unistd::Pid>,
    /// The agent's session host. None for another program in the session's sandbox, which gets no agent socket.
    pub host: Option<HostName>,
    /// For an agent that runs already, its requests that wait for a person.
    pub waiting: Vec<(AskId, Action)>,
}

/// What a launch needs from the store.
pub struct StoredInputs {
    trust: Option<bool>,
    preferences: Preferences,
    environment: StoredEnvironment,
    pub(super) told: InjectedContext,
}

pub struct Ready {
    pub(super) driver: AnyDriver,
    /// The opening of the handshake, and any notices.
    pub(super) output: Output,
    pub(super) facts: LaunchFacts,
    pub start: Start,
    pub(super) agent_socket: Option<PathBuf>,
    pub(super) set_up: Option<SetUp>,
    pub(super) launched: Launched,
}

impl Launch {
    pub fn recall(&self, db: &Db) -> anyhow::Result<StoredInputs> {
        let mut told = InjectedContext::default();
        for event in db.held_contexts(self.session.id, usize::MAX)? {
            if let EventBody::Context { blocks } = &event.body {
                told.absorb(blocks);
            }
        }
        Ok(StoredInputs {
            told,
            trust: db.trust(self.session.origin(), self.session.project())?,
            preferences: db.preferences(self.session.project())?,
            environment: db.environment(self.session.id)?,
        })
    }

    pub(super) fn place(&self) -> Place {
        Place { cwd: self.session.cwd.clone(), workspace: self.session.workspace.clone() }
    }

    /// It reads the disk.
    pub(super) fn profile_entry(&self) -> Result<ProfileEntry> {
        let Session { agent, profile, workspace, isolation, .. } = &self.session;
        let mut entry = self.config.profile(&self.settings.paths, profile)?;
        ensure!(entry.agent.name == *agent, "the profile {} is no longer one of {agent}", entry.name);
        entry.checkout_of =
            isolation.as_ref().map(|isolation| (workspace.clone(), isolation.project.clone()));
        Ok(entry)
    }

    pub(super) fn broker(&self, launched: &Launched) -> Option<Broker> {
        let brokered = Some(launched.confinement.as_ref()?.broker.clone()).filter(Brokered::is_used)?;
        let (session, settings) = (self.session.clone(), self.settings.clone());
        Some(Broker { brokered, session, settings, shell: launched.shell.clone() })
    }

    /// Reads files, so it runs off the daemon's thread.
    pub fn prepare(&self, remembered: &StoredInputs) -> Result<Ready, Problem> {
        let Self { session, settings: Settings { paths, .. }, config, is_attended, has_budget, .. } = self;
        let (is_attended, is_for_agent) = (*is_attended, self.host.is_some());
        let failed = |reason| move |error: anyhow::Error| Problem::new(reason, format!("{error:#}."));
        let entry = self.profile_entry().map_err(failed(Reason::Settings))?;
        let level = session.sandbox;
        let spec = entry.spec(session.sandbox);
        let place = self.place();
        let mut output = Output::default();
        let shell = self.shell_or_stored(&spec, remembered, &mut output);
        let profile = Profile { spec: spec.clone(), shell };
        profile.program().map_err(|error| Problem::new(Reason::Missing, error.to_string()))?;
        self.check_conversation(&profile)?;
        let trust = profile.trust(&place.moved_to(session.origin()), remembered.trust);
        let mut set_up = None;
        if let Some(isolation) = &session.isolation {
            let is_trusted = trust == Trust::Trusted || remembered.trust == Some(true);
            set_up = isolate::ensure(
                self,
                isolation,
                &profile.shell,
                is_trusted,
                &remembered.preferences,
                &mut output,
            )
            .map_err(failed(Reason::Workspace))?;
        }
        if !place.cwd.is_dir() {
            return Err(Problem::new(
                Reason::Workspace,
                format!("The folder {} is gone.", place.cwd.display()),
            ));
        }
        profile::choose_level(Some(level), &entry, config, paths, &profile.shell, &place.workspace)
            .map_err(failed(Reason::Sandbox))?;

        let trusted = profile::trusted_place(&entry, &place, trust);
        if trusted.is_none() && trust != Trust::NoEffect {
            profile::check_untrusted(&spec, &place).map_err(failed(Reason::Ungated))?;
            output.event(EventBody::warning(profile::untrusted_notice(session.project())));
        }
        profile.mistakes().into_iter().for_each(|mistake| output.event(EventBody::warning(mistake)));
        let answering = profile.answering_hook(trusted.as_ref());
        if let Some(file) = &answering {
            output.event(EventBody::warning(profile::ungated_notice(file)));
        }
        let internal = failed(Reason::Daemon);
        let has_tools = is_for_agent
            && (config.memory.enabled || session.team.is_some())
            && spec.driver != DriverKind::Generic;
        // A sandbox hides the user's own allow rules, so those count only without one.
        let needs_veto = is_for_agent
            && spec.driver == DriverKind::Codex
            && profile.has_allow_rules(trusted.as_ref(), !level.contains());
        let agent_socket = self
            .host
            .as_ref()
            .filter(|_| is_attended || has_tools || needs_veto || level.contains())
            .map(|host| host.agent_socket(paths));
        let command = |purpose, is_wanted| {
            agent_socket
                .iter()
                .filter(|_| is_wanted)
                .try_fold(Vec::new(), |_, path| agent_socket::command(path, level.contains(), purpose))
                .map_err(internal)
        };
        let setup = Setup {
            own_server: command(Purpose::Tools, has_tools)?,
            veto_hook: shlex::try_join(command(Purpose::Hook, needs_veto)?.iter().map(String::as_str))
                .ok()
                .filter(|_| needs_veto),
            cwd: place.cwd.clone(),
            workspace: place.workspace.clone(),
            trusted: trusted.is_some(),
            vouched_hooks: profile::applied_hooks(&entry),
            tuning: session.tuning(),
            thread: session.thread.clone(),
            fork_at: session.head().fork_at,
            thread_cost_usd: session.thread_cost_usd,
            has_budget: *has_budget,
            denied: profile.denied_by_project(&[&place, &place.moved_to(session.origin())]),
            spec: spec.for_driver(),
        };
        let mut driver = match is_attended {
            true => agent::hooks::driver(setup, &command(Purpose::Hook, true)?)
                .ok_or_else(|| Problem::new(Reason::Agent, "It has no interface of its own."))?,
            false => agent::driver(setup),
        };
        let invocation = driver.start(&mut output);
        let referred = profile.referred(trusted.as_ref());
        let mut variables = profile.variables(&referred);
        variables.0.extend(invocation.env.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        variables.0.extend(profile.terminal_variables().filter(|_| is_attended));
        let args = profile
            .args(&[if is_attended { Vec::new() } else { spec.args.clone() }, invocation.args].concat())
            .into_iter()
            .map(Into::into)
            .collect();

        let mut launched = Launched {
            shell: profile.shell.clone(),
            level,
            trusted: trusted.clone(),
            is_attended,
            is_gated: spec.is_gated(),
            isolates_project: entry.settings.isolate_project,
            has_own_server: has_tools,
            has_memory_tools: config.memory.enabled,
            confinement: None,
            sandbox: None,
            saved: None,
            prohibitions: Vec::new(),
        };
        let inputs = SandboxInputs::new(self, entry, &launched);
        let Prepared { mut start, warnings, plan } =
            profile::prepare(inputs.wanted(), args, variables).map_err(failed(Reason::Sandbox))?;
        warnings.into_iter().for_each(|warning| output.event(EventBody::warning(warning)));
        if let Some(path) = &agent_socket {
            agent_socket::mount(path, &mut start);
        }
        if is_attended {
            on_terminal(&mut start);
        } else {
            profile::install_gate(&spec, trusted.is_some(), paths, &mut start).map_err(internal)?;
        }
        // If a hook of Codex fails, its call runs.
        let fully_gated =
            spec.is_gated() && answering.is_none() && !(is_attended && spec.driver == DriverKind::Codex);
        launched.confinement = plan.map(|planned| inputs.confinement(planned));
        if let Some(confinement) = launched.confinement.as_mut().filter(|_| is_for_agent) {
            confinement.broker = inputs.brokered(confinement);
        }
        if let Some(broker) = self.broker(&launched) {
            broker.mount(&mut start).map_err(internal)?;
        }
        launched.saved = saved_transcripts(&profile, &start);
        if let Some(inside) = &mut start.containment {
            inside.is_guest = !is_for_agent;
            if let Some(network) = &mut inside.network {
                network.ruled = self.ruled_hosts();
            }
            let held = inside.held.clone();
            let journal = inside.journal.clone();
            let logins = inside.logins.clone();
            launched.sandbox = Some(SandboxFiles { held, journal, logins });
        }
        let facts = LaunchFacts { referred, fully_gated, session_host: None };
        Ok(Ready { driver, output, facts, start, agent_socket, set_up, launched })
    }

    /// The client's variables. After a restart only the stored ones are left, and `output` warns of the rest.
    fn shell_or_stored(
        &self,
        spec: &AgentSpec,
        remembered: &StoredInputs,
        output: &mut Output,
    ) -> Arc<Environment> {
        self.shell.clone().unwrap_or_else(|| {
            let (shell, missing) =
                profile::restore(spec, remembered.environment.clone(), Environment::current());
            if let Some(warning) = lacking(&missing, "Send or resume") {
                output.event(warning);
            }
            Arc::new(shell)
        })
    }

    /// Refuses a conversation that is archived, or that another process is writing.
    fn check_conversation(&self, profile: &Profile) -> Result<(), Problem> {
        let session = &self.session;
        if let Some((folder, thread)) = profile.archived_transcripts().zip(session.thread.as_ref())
            && !profile::find_thread(&folder, thread).is_empty()
        {
            let detail = format!(
                "Codex has archived this conversation. Bring it back with `codex unarchive {thread}`."
            );
            return Err(Problem::new(Reason::Agent, detail));
        }
        // Codex has a lock of its own against a second writer.
        let mut writers = profile::running::announced_writers(profile).into_iter();
        if let Some(writer) =
            writers.find(|writer| self.host.is_some() && session.thread.as_ref() == Some(&writer.thread))
        {
            let detail = format!(
                "Process {} has this conversation open outside Pilothouse. Leave it there first.",
                writer.process
            );
            return Err(Problem::new(Reason::Agent, detail));
        }
        Ok(())
    }

    /// The hosts that the session's rules name and do not deny.
    fn ruled_hosts(&self) -> Vec<HostPattern> {
        let latest = self.settings.latest();
        let allowed = |rule: &Rule| match &rule.pattern {
            Pattern::Net(host) if rule.effect != Effect::Deny => Some(host.clone()),
            _ => None,
        };
        latest.rules.of(&self.session).unwrap_or_default().into_iter().filter_map(allowed).collect()
    }
}

/// Where the agent saves its conversations: its real folder, and the sandbox's own copies of that.
fn saved_transcripts(profile: &Profile, start: &Start) -> Option<Saved> {
    let real = profile.transcripts()?;
    let histories = start.containment.iter().flat_map(|inside| &inside.history);
    let own = histories.filter_map(|history| Some(history.own.join(real.file_name()?)));
    Some(Saved {
        folders: [real.clone()].into_iter().chain(own).collect(),
        has_call_ids: profile.spec.driver == DriverKind::Claude,
    })
}

pub fn on_terminal(start: &mut Start) {
    start.variables.0.retain(|name, _| {
        !matches!(name.as_str(), "TMUX" | "TMUX_PANE" | "STY" | "LINES" | "COLUMNS" | "TERM_PROGRAM_VERSION")
    });
    start.variables.0.extend(term::VARIABLES.map(|(name, value)| (name.to_owned(), value.to_owned())));
}

/// A warning about the variables that a restart has lost, if there are any.
pub fn lacking(missing: &[String], remedy: &str) -> Option<EventBody> {
    (!missing.is_empty()).then(|| {
        EventBody::warning(format!(
            "The agent runs without {}: what may be secret is not stored, and the daemon has restarted. {remedy} from a shell that has it.",
            missing.join(", ")
        ))
    })
}
