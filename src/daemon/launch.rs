//! Works out how a session's agent is started: its program, its variables, and what it may load.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use tokio::process::Child;

use crate::{
    agent::{self, Driver, Output, Setup},
    config::{AgentSpec, Paths},
    model::{Environment, EventBody, Problem, Reason, Session},
    policy::Classifier,
    profile::{self, Profile},
    protocol::Trust,
    sandbox,
    store::{Db, StoredEnvironment},
    workspace::Place,
};

/// What the daemon's loop knows about a launch.
pub struct Launch {
    pub session: Session,
    pub paths: Paths,
    pub spec: Arc<AgentSpec>,
    pub shell: Option<Arc<Environment>>,
}

/// What the store adds.
pub struct Remembered {
    trust: Option<bool>,
    environment: StoredEnvironment,
}

pub struct Ready {
    pub driver: Box<dyn Driver>,
    /// The opening of the handshake, and any notices.
    pub output: Output,
    pub referred: BTreeSet<String>,
    pub classifier: Arc<Classifier>,
    program: PathBuf,
    args: Vec<String>,
    place: Place,
    variables: Environment,
}

impl Launch {
    pub fn recall(&self, db: &Db) -> anyhow::Result<Remembered> {
        Ok(Remembered {
            trust: db.trust(&self.session.workspace)?,
            environment: db.environment(self.session.id)?,
        })
    }

    /// Reads files, so it runs off the daemon's thread.
    pub fn prepare(self, remembered: Remembered) -> Result<Ready, Problem> {
        let Self { session, paths, spec, shell } = self;
        let place = Place { cwd: session.cwd.clone(), workspace: session.workspace.clone() };
        if !place.cwd.is_dir() {
            return Err(Problem::new(
                Reason::Workspace,
                format!("The folder {} is gone.", place.cwd.display()),
            ));
        }
        let mut output = Output::default();
        let shell = shell.unwrap_or_else(|| {
            let (shell, missing) = profile::restore(&spec, remembered.environment, Environment::current());
            if !missing.is_empty() {
                output.event(EventBody::warning(format!(
                    "The agent runs without {}: what may be secret is not stored, and the daemon has restarted. \
                     Send or resume from a shell that has it.",
                    missing.join(", ")
                )));
            }
            Arc::new(shell)
        });
        let profile = Profile { spec: spec.clone(), shell };
        let program = profile.program().map_err(|error| Problem::new(Reason::Missing, error.to_string()))?;

        let classifier =
            Classifier::new(&paths, &place.workspace, &place.cwd, profile.shell.home(), session.sandbox);
        let classifier =
            classifier.map(Arc::new).map_err(|error| Problem::new(Reason::Settings, format!("{error:#}")))?;

        let trust = profile.trust(&place, remembered.trust);
        let trusted = trust == Trust::Trusted;
        if matches!(trust, Trust::Declined | Trust::Unasked) {
            output.event(EventBody::warning(profile::untrusted_notice(&place.workspace)));
        }
        let mut driver = agent::driver(Setup {
            cwd: place.cwd.clone(),
            workspace: place.workspace.clone(),
            trusted,
            instructions: place.instructions(if trusted { &[] } else { &spec.untrusted_instructions }),
            tuning: session.tuning(),
            thread: session.thread,
            spec: spec.clone(),
        });
        let invocation = driver.start(&mut output);
        let referred = profile.referred(trusted.then_some(&place));
        let mut variables = profile.variables(&referred);
        variables.0.extend(invocation.env.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        let args = profile.args(&[spec.args.clone(), invocation.args].concat());
        Ok(Ready { driver, output, referred, classifier, program, args, place, variables })
    }
}

impl Ready {
    pub fn spawn(&self) -> Result<Child, Problem> {
        sandbox::spawn(&self.program, &self.args, &self.place.cwd, &self.variables).map_err(|error| {
            Problem::new(
                Reason::Missing,
                format!("{} could not be started: {error}.", self.program.display()),
            )
        })
    }
}
