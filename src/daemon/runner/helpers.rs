//! What works with an agent while it runs. It is made from [`Launched`], so a later daemon can make the same.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{broker::Broker, launch::Launch, mcp::Tools};
use crate::{
    config::{Config, Paths, ProfileEntry},
    daemon::{
        checkpoints::TrackedWorkspace,
        handover::missing::Saved,
        memory::{ContextInjector, tools::Caller},
        settings::Settings,
        user_git::git_for_classifier,
    },
    memory::layers::InjectedContext,
    model::{Environment, EventBody, NetworkMode, Rule, SandboxLevel, Session, SharedPath},
    policy::{Brokered, Classifier, Confinement, SandboxLayout},
    profile,
    profile::{Profile, SandboxPlan, SandboxRequest, Use},
    sandbox::{self, Login, Spec},
    workspace::Place,
};

/// What an agent's process was started with, whatever the settings have become since.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launched {
    pub shell: Arc<Environment>,
    pub level: SandboxLevel,
    pub trusted: Option<Place>,
    pub is_attended: bool,
    /// The agent is known to ask before it acts.
    pub is_gated: bool,
    pub isolates_project: bool,
    pub has_own_server: bool,
    pub has_memory_tools: bool,
    pub confinement: Option<Confinement>,
    pub sandbox: Option<SandboxFiles>,
    /// Where the agent saves its conversations.
    pub saved: Option<Saved>,
    /// The ask and deny rules that its own settings have had since it started.
    pub prohibitions: Vec<Rule>,
}

impl Launched {
    /// The agent does nothing that is not reported, so between its calls it cannot have changed a file.
    pub fn is_supervised(&self) -> bool {
        self.is_gated && !self.is_attended
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SandboxFiles {
    pub held: PathBuf,
    pub journal: PathBuf,
    pub logins: Vec<Login>,
}

pub struct Helpers {
    pub classifier: Arc<Classifier>,
    pub rule_files: RuleFiles,
    pub injector: ContextInjector,
    pub tools: Tools,
    pub tracked: Result<TrackedWorkspace>,
    /// None if its profile can no longer be read, so that no mount can be added.
    pub sandbox_inputs: Option<SandboxInputs>,
    pub broker: Option<Broker>,
}

impl Helpers {
    /// It reads the disk.
    pub fn new(launch: &Launch, launched: &Launched, told: InjectedContext) -> Result<Self> {
        let Launch { session, settings, config, memory, .. } = launch;
        let paths = &settings.paths;
        let own = launch.profile_entry().map(|entry| SandboxInputs::new(launch, entry, launched));
        let profile = match &own {
            Ok(inputs) => inputs.profile.clone(),
            // A mistake that was made in the profile's file meanwhile does not end an agent.
            Err(_) => {
                Profile { spec: config.registry.get(&session.agent)?.clone(), shell: launched.shell.clone() }
            }
        };
        let place = launch.place();
        let mut classifier =
            Classifier::new(paths, &place.workspace, &place.cwd, profile.shell.home(), launched.level)?;
        classifier.has_own_server = launched.has_own_server;
        if let Some(confinement) = &launched.confinement {
            classifier.confine(confinement.clone());
        }
        classifier.git = git_for_classifier(&profile.shell, &place.workspace);
        classifier.harmless_tools.clone_from(&profile.spec.harmless_tools);
        classifier.prohibitions.clone_from(&launched.prohibitions);
        let places = place.with_original(session.origin());
        Ok(Self {
            classifier: Arc::new(classifier),
            tracked: TrackedWorkspace::open(paths, &place.workspace, &profile.shell),
            injector: ContextInjector {
                service: memory.clone(),
                agent: profile.spec.clone(),
                project: Some(session.project().to_owned()),
                place: Some(place).filter(|_| !launched.isolates_project),
                is_trusted: launched.trusted.is_some(),
                told,
            },
            tools: Tools {
                memory: launched.has_memory_tools.then(|| Caller::of(session, memory)),
                is_in_team: session.team.is_some(),
            },
            rule_files: RuleFiles { settings: settings.clone(), profile, places },
            sandbox_inputs: own.ok(),
            broker: launch.broker(launched),
        })
    }
}

/// Where the operator's rules lie, and the ask and deny rules in an agent's own settings.
#[derive(Clone)]
pub struct RuleFiles {
    settings: Settings,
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
    pub fn new(launch: &Launch, entry: ProfileEntry, launched: &Launched) -> Self {
        Self {
            config: launch.config.clone(),
            paths: launch.settings.paths.clone(),
            profile: Profile { spec: entry.spec(launched.level), shell: launched.shell.clone() },
            entry,
            session: Session { sandbox: launched.level, ..launch.session.clone() },
            place: launch.place(),
            trusted: launched.trusted.clone(),
            purpose: if launched.is_attended { Use::Interactive } else { Use::Supervised },
        }
    }

    pub fn wanted(&self) -> SandboxRequest<'_> {
        let Self { config, paths, entry, profile, session, place, trusted, purpose } = self;
        let (level, trusted) = (session.sandbox, trusted.as_ref());
        SandboxRequest {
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

    pub fn confinement(&self, planned: SandboxPlan) -> Confinement {
        let network = planned.spec.network.as_ref();
        let unasked =
            network.iter().flat_map(|own| own.provider.iter().chain(own.expected.keys()).chain(&own.proxies));
        let layout = SandboxLayout {
            has_own_network: network.is_some(),
            services: unasked.filter(|place| place.is_local()).cloned().collect(),
            credentials: planned.credentials,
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

    /// What the broker does for that sandbox. It reads the disk.
    pub fn brokered(&self, confinement: &Confinement) -> Brokered {
        if self.session.network() == NetworkMode::None {
            return Brokered::default();
        }
        let Self { profile, place, paths, entry, .. } = self;
        let mut remotes = profile::remotes(self.session.origin());
        remotes.retain(|(_, address)| confinement.is_safe_remote(address, &place.workspace, &paths.data));
        let is_installed = sandbox::find_program("gh", &profile.shell, &place.workspace).is_some();
        Brokered { remotes, has_gh: is_installed && !entry.grants.iter().any(|grant| grant == "gh") }
    }

    pub fn add(&mut self, paths: Vec<SharedPath>) {
        paths.into_iter().for_each(|path| self.session.share(path));
    }

    /// The sandbox as it should be now. It reads the disk.
    pub fn plan(&self) -> Result<(Spec, Confinement)> {
        let planned = SandboxPlan::new(self.wanted())?;
        Ok((planned.spec.clone(), self.confinement(planned)))
    }
}
