//! The inputs of the jobs that land one session's work.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result, ensure};
use tokio::runtime::Handle;

use crate::{
    config::{Config, Paths},
    daemon::{
        context::{Context, ServerContext},
        user_git::{project_git, recorder},
    },
    model::{Environment, Fingerprint, LandOptions, Session, SessionId},
    profile,
    workspace::{
        checkout::{Isolated, Message, Recorder},
        git::Git,
    },
};

#[derive(Clone)]
pub struct Inputs {
    pub server: ServerContext,
    pub config: Arc<Config>,
    pub session: Arc<Session>,
    pub runtime: Handle,
    /// None after a restart.
    shell: Option<Arc<Environment>>,
}

/// The file whose lock allows one landing at a time in a project.
fn lock_file(paths: &Paths, project: &Path) -> Result<File> {
    let name = format!("landing-{:016x}.lock", Fingerprint::of(project.as_os_str().as_encoded_bytes()).0);
    Ok(File::options().create(true).append(true).read(true).open(paths.runtime().join(name))?)
}

/// Completes or takes back each landing that an earlier daemon has left.
pub fn end_cut_landings(paths: &Paths) {
    for found in Isolated::all(&paths.checkouts).into_iter().filter(Isolated::is_landing) {
        let Ok(lock) = lock_file(paths, &found.isolation.project) else { continue };
        let is_dead = lock.try_lock().is_ok();
        let checkouts = paths.checkouts.clone();
        let recover = move || {
            let recovered = lock.lock().map_err(Into::into).and_then(|()| {
                let mut checkout = Isolated::at(&checkouts, &found.path).context("its record is gone")?;
                checkout.recover(&project_git(&Environment::current(), &found.isolation.project)?)
            });
            if let Err(error) = recovered {
                tracing::warn!(session = %found.session, "cannot end a landing: {error:#}");
            }
        };
        // A process that lives on ends its landing by itself, unless it dies too.
        if is_dead { recover() } else { drop(std::thread::spawn(recover)) }
    }
}

/// All methods but the first block.
impl Inputs {
    /// `shell` is that of whoever has asked for the landing.
    pub fn new(cx: &Context, id: SessionId, shell: Option<Arc<Environment>>) -> Result<Self> {
        Ok(Self {
            server: cx.server.clone(),
            config: cx.settings.config.clone(),
            session: cx.sessions.get(id)?.clone(),
            runtime: Handle::current(),
            shell: shell.or_else(|| cx.sessions.shell(id)),
        })
    }

    pub fn project(&self) -> PathBuf {
        self.session.origin().to_owned()
    }

    pub fn shell(&self) -> Result<Arc<Environment>> {
        if let Some(shell) = &self.shell {
            return Ok(shell.clone());
        }
        let id = self.session.id;
        let agent = self.config.registry.get(&self.session.agent)?;
        let stored = self.runtime.block_on(self.server.reader.read(move |db| db.environment(id)))?;
        Ok(Arc::new(profile::restore(agent, stored, Environment::current()).0))
    }

    pub fn git(&self) -> Result<Git> {
        let mut git = project_git(&*self.shell()?, self.session.origin())?;
        git.ensure_identity();
        Ok(git)
    }

    /// Waits for the project's lock, and ends any landing there that was cut short.
    pub fn lock(&self, git: &Git) -> Result<File> {
        let paths = &self.server.paths;
        let project = self.session.origin();
        let lock = lock_file(paths, project)?;
        lock.lock()?;
        let mut own =
            Isolated::all(&paths.checkouts).into_iter().filter(|one| one.isolation.project == project);
        own.try_for_each(|mut one| one.recover(git)).map(|()| lock)
    }

    pub fn checkout(&self) -> Result<Isolated> {
        ensure!(
            self.session.isolation.is_some(),
            "{} works in the project itself, and has no checkout",
            self.session.name
        );
        let found = Isolated::present(&self.server.paths.checkouts, &self.session.workspace);
        let checkout = found.with_context(|| {
            format!("{} has no checkout now: it has not begun, or was cleaned up", self.session.name)
        })?;
        ensure!(!checkout.is_landing(), "an earlier landing could not be ended");
        Ok(checkout)
    }

    pub fn recorder(&self, git: Git, options: &LandOptions) -> Result<Recorder> {
        let drawn = || Message::Drawn(self.session.work.last_words.clone());
        Ok(Recorder {
            message: options.message.clone().map_or_else(drawn, Message::Given),
            allowed: options.allow.clone(),
            is_landing: true,
            ..recorder(&self.server.paths, git, [&self.session.workspace])?
        })
    }
}
