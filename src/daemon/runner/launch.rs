//! Works out how a session's agent is started: its program, its variables, and what it may load.

use std::{collections::BTreeSet, os::fd::OwnedFd, sync::Arc};

use anyhow::{Result, ensure};
use tokio::process::Child;

use super::{
    agent_socket::AgentSocket,
    contained::{SandboxLaunch, Socket},
    isolate,
    isolate::SetUp,
    mcp::Tools,
    outside::Outside,
};
use crate::{
    agent,
    agent::{Driver, Output, Setup},
    config::{AgentSpec, Config, DriverKind, Paths, ProfileEntry},
    daemon::{
        checkpoints::Site,
        handover::missing::Saved,
        journal::Reader,
        memory::{ContextInjector, MemoryService, tools::Caller},
        settings::Settings,
    },
    memory::layers::Told,
    model::{Environment, EventBody, Problem, Reason, SandboxLevel, Session, SharedPath},
    policy::{Classifier, Confinement, Layout},
    profile,
    profile::{Prepared, Profile, SandboxPlan, Use, Wanted},
    protocol::{Purpose, Trust},
    sandbox::{Spec, Start},
    store::{Db, StoredEnvironment},
    term,
    term::Terminal,
    workspace::Place,
};

/// What the daemon's loop knows about a launch.
pub struct Launch {
    pub session: Session,
    pub settings: Settings,
    pub config: Arc<Config>,
    pub agent: Arc<AgentSpec>,
    pub shell: Option<Arc<Environment>>,
    pub attendance: Option<Attendance>,
    pub memory: MemoryService,
    pub reader: Reader,
    pub has_budget: bool,
    /// Not so for another program in the session's sandbox, which gets no agent socket.
    pub is_for_agent: bool,
}

/// The terminal on which the agent is to run its own interface.
pub struct Attendance {
    pub side: OwnedFd,
    pub terminal: Arc<Terminal>,
}

/// What the store adds.
pub struct Remembered {
    trust: Option<bool>,
    environment: StoredEnvironment,
    told: Told,
}

pub struct Ready {
    pub driver: Box<dyn Driver>,
    /// The opening of the handshake, and any notices.
    pub output: Output,
    pub facts: Facts,
    pub classifier: Arc<Classifier>,
    pub outside: Outside,
    pub start: Start,
    pub site: anyhow::Result<Site>,
    pub set_up: Option<SetUp>,
    pub agent_socket: Option<(AgentSocket, Tools)>,
    pub injector: ContextInjector,
    pub attendance: Option<Attendance>,
    pub sandbox_launch: Option<SandboxLaunch>,
    pub saved: Option<Saved>,
    /// The agent is known to ask before it acts.
    pub is_gated: bool,
    pub rule_files: RuleFiles,
}

/// Where the operator's rules lie, and the ask and deny rules in an agent's own settings.
#[derive(Clone)]
pub struct RuleFiles {
    pub settings: Settings,
    profile: Profile,
    /// An isolated checkout lacks the files that its project ignores.
    places: Vec<Place>,
}

impl RuleFiles {
    /// Adds the rules that are new, and gives warnings. None is dropped, since the agent may have taken it out.
    pub fn read_into(&self, classifier: &mut Arc<Classifier>) -> Vec<EventBody> {
        self.settings.load_rules_blocking();
        let (rules, lost) = self.profile.prohibitions(&Vec::from_iter(&self.places));
        for rule in rules {
            if !classifier.prohibitions.contains(&rule) {
                Arc::make_mut(classifier).prohibitions.push(rule);
            }
        }
        lost.iter()
            .map(|rule| {
                EventBody::warning(format!("Pilothouse cannot uphold this rule, so it may not hold: {rule}."))
            })
            .collect()
    }
}

/// All that a session's sandbox is planned from.
#[derive(Clone)]
pub struct SandboxInputs {
    config: Arc<Config>,
    paths: Paths,
    entry: ProfileEntry,
    profile: Profile,
    session: Session,
    place: Place,
    trusted: Option<Place>,
    purpose: Use,
}

impl SandboxInputs {
    fn wanted(&self) -> Wanted<'_> {
        let Self { config, paths, entry, profile, session, place, trusted, purpose } = self;
        let (level, trusted) = (session.sandbox, trusted.as_ref());
        Wanted {
            config,
            paths,
            entry,
            profile,
            place,
            level,
            trusted,
            purpose: *purpose,
            session: Some(session),
        }
    }

    fn confinement(&self, planned: SandboxPlan) -> Confinement {
        let layout = Layout {
            plan: planned.spec.plan,
            scratch: planned.scratch,
            closed: planned.closed,
            agents: planned.agents,
            shared: planned.shared,
            is_read_only: self.session.sandbox == SandboxLevel::ReadOnly,
        };
        let has_ssh_remote = profile::has_ssh_remote(&self.place.workspace);
        Confinement::new(layout, &self.config.containment, &self.entry.grants, has_ssh_remote)
    }

    pub fn add(&mut self, paths: Vec<SharedPath>) {
        paths.into_iter().for_each(|path| self.session.share(path));
    }

    /// The sandbox that runs with `before`, as it should be now. It reads the disk.
    pub fn plan(&self, before: &Spec) -> anyhow::Result<(Spec, Confinement)> {
        let planned = SandboxPlan::new(self.wanted())?;
        let mut spec =
            Spec { bwrap: before.bwrap.clone(), control: before.control.clone(), ..planned.spec.clone() };
        // Such as the agent socket and the gate.
        for mount in before.plan.mounts().iter().filter(|mount| mount.path.starts_with("/run/pilothouse")) {
            spec.plan.add(&mount.path, mount.kind.clone(), &mount.why);
        }
        Ok((spec, self.confinement(planned)))
    }
}

/// What the agent's own settings turned out to hold.
#[derive(Debug)]
pub struct Facts {
    /// The variables that they refer to.
    pub referred: BTreeSet<String>,
    pub fully_gated: bool,
    pub session_host: Option<nix::unistd::Pid>,
}

impl Launch {
    pub fn recall(&self, db: &Db) -> anyhow::Result<Remembered> {
        let mut told = Told::default();
        for event in db.held_contexts(self.session.id, usize::MAX)? {
            if let EventBody::Context { blocks } = &event.body {
                told.absorb(blocks);
            }
        }
        Ok(Remembered {
            told,
            trust: db.trust(self.session.origin(), self.session.project())?,
            environment: db.environment(self.session.id)?,
        })
    }

    /// Reads files, so it runs off the daemon's thread.
    pub fn prepare(self, remembered: Remembered) -> Result<Ready, Problem> {
        let Self { session, settings, config, shell, attendance, memory, has_budget, is_for_agent, .. } =
            self;
        let paths = settings.paths.clone();
        let entry = config.profile(&paths, &session.profile).and_then(|entry| {
            ensure!(
                entry.agent.name == session.agent,
                "the profile {} is no longer one of {}",
                entry.name,
                session.agent
            );
            Ok(entry)
        });
        let mut entry = entry.map_err(|error| Problem::new(Reason::Settings, format!("{error:#}.")))?;
        let (level, spec) = (session.sandbox, entry.spec(session.sandbox));
        let place = Place { cwd: session.cwd.clone(), workspace: session.workspace.clone() };
        let mut output = Output::default();
        let shell = shell.unwrap_or_else(|| {
            let (shell, missing) = profile::restore(&spec, remembered.environment, Environment::current());
            lacking(&missing, "Send or resume").into_iter().for_each(|warning| output.event(warning));
            Arc::new(shell)
        });
        let profile = Profile { spec: spec.clone(), shell };
        profile.program().map_err(|error| Problem::new(Reason::Missing, error.to_string()))?;
        if let Some((folder, thread)) = profile.archived_transcripts().zip(session.thread.as_ref())
            && !profile::find_thread(&folder, thread).is_empty()
        {
            let detail = format!(
                "Codex has archived this conversation. Bring it back with `codex unarchive {thread}`."
            );
            return Err(Problem::new(Reason::Agent, detail));
        }
        let failed = |reason| move |error: anyhow::Error| Problem::new(reason, format!("{error:#}."));
        let trust = profile.trust(&place.moved_to(session.origin()), remembered.trust);
        let mut set_up = None;
        if let Some(isolation) = &session.isolation {
            let is_trusted = trust == Trust::Trusted || remembered.trust == Some(true);
            set_up = isolate::ensure(&session, isolation, &paths, &profile.shell, is_trusted, &mut output)
                .map_err(failed(Reason::Workspace))?;
            entry.checkout_of = Some((place.workspace.clone(), isolation.project.clone()));
        }
        if !place.cwd.is_dir() {
            return Err(Problem::new(
                Reason::Workspace,
                format!("The folder {} is gone.", place.cwd.display()),
            ));
        }
        profile::choose_level(Some(level), &entry, &config, &paths, &profile.shell, &place.workspace)
            .map_err(failed(Reason::Sandbox))?;
        let mut classifier =
            Classifier::new(&paths, &place.workspace, &place.cwd, profile.shell.home(), level)
                .map_err(failed(Reason::Settings))?;

        let trusted = profile::trusted_place(&entry, &place, trust);
        if trusted.is_none() && trust != Trust::NoEffect {
            profile::check_untrusted(&spec, &place).map_err(failed(Reason::Ungated))?;
            output.event(EventBody::warning(profile::untrusted_notice(session.project())));
        }
        profile.mistakes().into_iter().for_each(|mistake| output.event(EventBody::warning(mistake)));
        let answering = profile.answering_hook(trusted.as_ref());
        answering.iter().for_each(|file| output.event(EventBody::warning(profile::ungated_notice(file))));
        let (is_attended, internal) = (attendance.is_some(), failed(Reason::Daemon));
        let project = session.project().to_owned();
        let caller = Caller::of(&session, &memory);
        let tools =
            Tools { memory: config.memory.enabled.then_some(caller), is_in_team: session.team.is_some() };
        let has_tools = is_for_agent
            && (tools.memory.is_some() || tools.is_in_team)
            && spec.driver != DriverKind::Generic;
        // A sandbox hides the user's own.
        let needs_veto = is_for_agent
            && spec.driver == DriverKind::Codex
            && profile.has_allow_rules(trusted.as_ref(), !level.contains());
        let agent_socket = (is_attended || has_tools || needs_veto)
            .then(|| AgentSocket::open(&paths, level.contains()))
            .transpose()
            .map_err(internal)?;
        let command = |purpose, is_wanted| {
            agent_socket
                .iter()
                .filter(|_| is_wanted)
                .try_fold(Vec::new(), |_, agent_socket| agent_socket.command(purpose))
                .map_err(internal)
        };
        classifier.has_own_server = has_tools;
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
            has_budget,
            denied: profile.denied_by_project(&[&place, &place.moved_to(session.origin())]),
            spec: spec.clone(),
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

        let inputs = SandboxInputs {
            config: config.clone(),
            paths: paths.clone(),
            entry: entry.clone(),
            profile: profile.clone(),
            session: session.clone(),
            place: place.clone(),
            trusted: trusted.clone(),
            purpose: if is_attended { Use::Interactive } else { Use::Supervised },
        };
        let Prepared { mut start, warnings, plan } =
            profile::prepare(inputs.wanted(), args, variables).map_err(failed(Reason::Sandbox))?;
        warnings.into_iter().for_each(|warning| output.event(EventBody::warning(warning)));
        agent_socket.iter().for_each(|agent_socket| agent_socket.mount(&mut start));
        if is_attended {
            on_terminal(&mut start);
        } else {
            profile::install_gate(&spec, trusted.is_some(), &paths, &mut start).map_err(internal)?;
        }
        // If a hook of Codex fails, its call runs.
        let fully_gated =
            spec.is_gated() && answering.is_none() && !(is_attended && spec.driver == DriverKind::Codex);
        classifier.confinement = plan.map(|planned| inputs.confinement(planned));
        let saved = profile.transcripts().map(|real| {
            let own = start
                .containment
                .iter()
                .flat_map(|inside| &inside.history)
                .map(|history| history.own.clone());
            let own = own.filter_map(|folder| Some(folder.join(real.file_name()?)));
            Saved {
                folders: [real.clone()].into_iter().chain(own).collect(),
                has_call_ids: spec.driver == DriverKind::Claude,
            }
        });
        let mut sandbox_launch = None;
        match &mut start.containment {
            Some(inside) if is_for_agent => {
                let (socket, held) = (Socket::open(&paths, inside).map_err(internal)?, inside.held.clone());
                sandbox_launch = Some(SandboxLaunch {
                    socket,
                    inputs,
                    held,
                    is_supervised: spec.is_gated() && !is_attended,
                });
            }
            Some(inside) => inside.is_guest = true,
            None => {}
        }
        let is_gated = spec.is_gated();
        let injector = ContextInjector {
            service: memory,
            agent: spec,
            project: Some(project),
            place: Some(place.clone()).filter(|_| !entry.settings.isolate_project),
            is_trusted: trusted.is_some(),
            told: remembered.told,
        };
        let site = Site::open(&paths, &place.workspace, &profile.shell);
        let mut places = vec![place.clone(), place.moved_to(session.origin())];
        places.dedup_by(|a, b| a.workspace == b.workspace);
        let rule_files = RuleFiles { settings, profile: profile.clone(), places };
        let (facts, outside) =
            (Facts { referred, fully_gated, session_host: None }, Outside::new(profile.shell, place.cwd));
        Ok(Ready {
            driver,
            output,
            facts,
            classifier: Arc::new(classifier),
            outside,
            start,
            site,
            set_up,
            agent_socket: agent_socket.map(|agent_socket| (agent_socket, tools)),
            injector,
            attendance,
            sandbox_launch,
            saved,
            is_gated,
            rule_files,
        })
    }
}

pub fn on_terminal(start: &mut Start) {
    start.variables.0.retain(|name, _| {
        !matches!(name.as_str(), "TMUX" | "TMUX_PANE" | "STY" | "LINES" | "COLUMNS" | "TERM_PROGRAM_VERSION")
    });
    start.variables.0.extend(term::VARIABLES.map(|(name, value)| (name.to_owned(), value.to_owned())));
}

pub fn spawn(start: &Start, terminal: Option<OwnedFd>) -> Result<Child, Problem> {
    terminal.map_or_else(|| start.spawn(), |terminal| start.spawn_on(terminal)).map_err(|error| {
        Problem::new(
            Reason::Missing,
            format!("{} could not be started: {error}.", start.command[0].display()),
        )
    })
}

/// For the variables that a restart has lost.
pub fn lacking(missing: &[String], remedy: &str) -> Option<EventBody> {
    (!missing.is_empty()).then(|| {
        EventBody::warning(format!(
            "The agent runs without {}: what may be secret is not stored, and the daemon has restarted. {remedy} from a shell that has it.",
            missing.join(", ")
        ))
    })
}
