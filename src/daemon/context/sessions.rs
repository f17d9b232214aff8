//! The sessions: their records, their names, and the shell environment that each runs with.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::BuildHasher,
    sync::Arc,
};

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;

use crate::{
    daemon::{journal::Journal, settings::opening::ResolvedSession},
    model::{
        Attachment, Comments, Environment, Image, ImageId, Isolation, Session, SessionId, SessionRef,
        SessionState, SharedPath, Usage, Work, check_name, name_from_prompt,
    },
    profile::Profile,
    protocol::{Topic, Update},
    store::Write,
    workspace::checkout,
};

/// How many different warnings a session remembers having given.
const WARNINGS: usize = 64;

struct Entry {
    /// Shared, so that a cockpit that opens waits for no copy of each.
    session: Arc<Session>,
    /// Holds secrets, so it lives in memory only. None after a restart, unless its agent has outlived that.
    shell: Option<Arc<Environment>>,
    warnings: HashSet<u64>,
}

pub struct Sessions {
    entries: BTreeMap<SessionId, Entry>,
    names: HashMap<String, SessionId>,
    /// Those that are new or have changed since tasks were last scheduled.
    pub(super) changed: BTreeSet<SessionId>,
    last_id: SessionId,
    last_image: ImageId,
}

impl Sessions {
    pub fn new(saved: Vec<Session>, last_id: SessionId, last_image: ImageId) -> Self {
        let (entries, names, changed) = Default::default();
        let mut sessions = Self { entries, names, changed, last_id, last_image };
        // The machine of a process that has outlived the last daemon tells of its background work again, and its host of its ports.
        saved.into_iter().for_each(|session| {
            sessions.insert(Arc::new(Session { background: Vec::new(), ports: Vec::new(), ..session }))
        });
        sessions
    }

    fn insert(&mut self, session: Arc<Session>) {
        self.names.insert(session.name.clone(), session.id);
        self.changed.insert(session.id);
        self.entries.insert(session.id, Entry { session, shell: None, warnings: HashSet::new() });
    }

    pub fn iter(&self) -> impl Iterator<Item = &Session> {
        self.shared().map(Arc::as_ref)
    }

    pub fn shared(&self) -> impl Iterator<Item = &Arc<Session>> {
        self.entries.values().map(|entry| &entry.session)
    }

    pub fn get(&self, id: SessionId) -> Result<&Arc<Session>> {
        Ok(&self.entries.get(&id).with_context(|| SessionRef::from(id).unknown())?.session)
    }

    pub fn ids_where(&self, is_meant: impl Fn(&Session) -> bool) -> Vec<SessionId> {
        self.iter().filter(|session| is_meant(session)).map(|session| session.id).collect()
    }

    pub fn store_images(
        &mut self,
        session: SessionId,
        images: Vec<(String, Image)>,
        journal: &mut Journal,
    ) -> Vec<Attachment> {
        let store = |(name, image)| {
            let id = self.last_image.advance();
            journal.write(Write::Image { id, session, image });
            Attachment { id, name }
        };
        images.into_iter().map(store).collect()
    }

    pub fn find(&self, wanted: &SessionRef) -> Result<SessionId> {
        let by_id = wanted.0.parse().ok().filter(|id| self.entries.contains_key(id));
        let found = by_id.or_else(|| self.names.get(&wanted.0).copied());
        found.with_context(|| wanted.unknown())
    }

    pub fn create(
        &mut self,
        opening: &ResolvedSession,
        prompt: &str,
        journal: &mut Journal,
    ) -> Result<SessionId> {
        let ResolvedSession { request, entry, place, sandbox, approvals, checkouts, .. } = opening;
        let name = match request.name.clone() {
            Some(name) => self.check_free(&name).map(|()| name)?,
            None => self.free_name(&name_from_prompt(&journal.masker().masked(prompt.to_owned()))),
        };
        let (id, now) = (self.last_id.advance(), Timestamp::now());
        let (checkout, isolation) =
            checkouts.as_ref().map(|root| checkout::plan(root, &place.workspace, id, &name)).unzip();
        let isolation = isolation.map(|planned| Isolation {
            branch: request.branch.clone().unwrap_or(planned.branch),
            from: opening.from.clone(),
            ..planned
        });
        let workspace = checkout.unwrap_or_else(|| place.workspace.clone());
        let session = Arc::new(Session {
            id,
            name,
            agent: entry.agent.name.clone(),
            profile: entry.name.clone(),
            scripted: entry.agent.scripted,
            cwd: place.moved_to(&workspace).cwd,
            workspace,
            isolation,
            main_worktree: opening.main_worktree.clone(),
            untold: request
                .add_dirs
                .iter()
                .map(|path| format!("You can also work in {}.", path.display()))
                .collect(),
            handover: None,
            team: None,
            issue: request.issue,
            pull_request: None,
            chat: None,
            left_by: None,
            has_had_chat: false,
            state: SessionState::Idle,
            reason: None,
            detail: None,
            thread: None,
            rewound: None,
            thread_cost_usd: 0.0,
            model: request.model.clone().or_else(|| entry.settings.model.clone()),
            active_model: None,
            effort: request.effort.clone(),
            background: Vec::new(),
            plan_mode: request.plan_mode,
            approvals: *approvals,
            rules: Vec::new(),
            sandbox: *sandbox,
            network: opening.network,
            sources: None,
            ports: Vec::new(),
            mounts: request
                .add_dirs
                .iter()
                .map(|path| SharedPath { path: path.clone(), write: true })
                .collect(),
            fully_gated: entry.agent.is_gated(),
            usage: Usage::default(),
            work: Work { is_measured: true, ..Work::default() },
            comments: Comments::default(),
            archived: false,
            created_at: now,
            active_at: now,
        });
        tracing::info!(session = %session.id, agent = session.agent, "session created");
        save(&session, journal);
        self.insert(session);
        Ok(self.last_id)
    }

    /// Gives a session to another profile, with which a new conversation begins.
    pub fn reassign(&mut self, id: SessionId, opening: &ResolvedSession, journal: &mut Journal) {
        let ResolvedSession { request, entry, sandbox, approvals, .. } = opening;
        self.change(id, journal, |session| {
            (session.agent, session.profile) = (entry.agent.name.clone(), entry.name.clone());
            (session.scripted, session.fully_gated) = (entry.agent.scripted, entry.agent.is_gated());
            (session.model, session.active_model) =
                (request.model.clone().or_else(|| entry.settings.model.clone()), None);
            session.effort.clone_from(&request.effort);
            (session.sandbox, session.approvals, session.archived) = (*sandbox, *approvals, false);
            session.network = opening.network;
            (session.thread, session.usage.context_used, session.usage.context_size) = (None, None, None);
            // The hand-over includes the untold notes.
            session.untold.clear();
            session.set_problem(None);
            if session.state == SessionState::Failed {
                session.state = SessionState::Stopped;
            }
        });
    }

    fn check_free(&self, name: &str) -> Result<()> {
        check_name(name)?;
        ensure!(
            !self.names.contains_key(name),
            "the name {name} belongs to session {}; choose another",
            self.names[name]
        );
        Ok(())
    }

    pub fn free_name(&self, stem: &str) -> String {
        let mut candidates =
            std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}-{number}")));
        candidates.find(|name| !self.names.contains_key(name)).expect("the candidates never run out")
    }

    /// Saves and announces the session if `edit` changes it.
    pub fn change(&mut self, id: SessionId, journal: &mut Journal, edit: impl FnOnce(&mut Session)) {
        let Some(Entry { session, .. }) = self.entries.get_mut(&id) else { return };
        let before = session.clone();
        edit(Arc::make_mut(session));
        if *session != before {
            self.changed.insert(id);
            save(session, journal);
        }
    }

    /// Writes all sessions again, since a repair may have lost their rows.
    pub fn save_all(&self, journal: &mut Journal) {
        self.shared().for_each(|session| journal.write(Write::Session(session.clone())));
    }

    pub fn rename(&mut self, id: SessionId, name: String, journal: &mut Journal) -> Result<()> {
        if self.get(id)?.name != name {
            self.check_free(&name)?;
            self.names.retain(|_, named| *named != id);
            self.names.insert(name.clone(), id);
            self.change(id, journal, |session| session.name = name);
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, id: SessionId, journal: &mut Journal) {
        self.entries.remove(&id);
        self.names.retain(|_, named| *named != id);
        journal.write(Write::RemoveSession(id));
        journal.push(Topic::Board, Update::SessionRemoved(id));
        journal.push(Topic::Events, Update::SessionRemoved(id));
    }

    pub fn shell(&self, id: SessionId) -> Option<Arc<Environment>> {
        self.entries.get(&id)?.shell.clone()
    }

    /// Takes the shell from a session host, unless a newer one has come.
    pub fn recover_shell(&mut self, id: SessionId, shell: Arc<Environment>) {
        let known =
            self.entries.values().filter_map(|entry| entry.shell.as_ref()).find(|known| **known == shell);
        let shell = known.cloned().unwrap_or(shell);
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.shell.get_or_insert(shell);
        }
    }

    /// The session's environment, or the daemon's own if a restart has lost that.
    pub fn shell_or_own(&self, id: SessionId) -> Environment {
        self.shell(id).map_or_else(Environment::current, Arc::unwrap_or_clone)
    }

    /// Gives the session the profile's environment. Returns the profile with the earlier one, if that was known.
    pub fn set_shell(&mut self, id: SessionId, profile: &Profile, journal: &mut Journal) -> Option<Profile> {
        // Most sessions come from the same few shells, and share them.
        let known = self
            .entries
            .values()
            .rev()
            .take(8)
            .filter_map(|entry| entry.shell.as_ref())
            .find(|shell| **shell == profile.shell);
        let shell = known.unwrap_or(&profile.shell).clone();
        let before = self
            .entries
            .get_mut(&id)?
            .shell
            .replace(shell)
            .map(|shell| Profile { spec: profile.spec.clone(), shell });
        if before.as_ref().is_none_or(|before| before.allowed() != profile.allowed()) {
            journal.write(Write::Environment(id, profile.storable()));
        }
        before
    }

    /// Each start of an agent brings the same warnings, and once is enough.
    pub fn is_new_warning(&mut self, id: SessionId, text: &str) -> bool {
        let Some(Entry { warnings: given, .. }) = self.entries.get_mut(&id) else { return false };
        if given.len() >= WARNINGS {
            given.clear();
        }
        given.insert(given.hasher().hash_one(text))
    }
}

fn save(session: &Arc<Session>, journal: &mut Journal) {
    journal.write(Write::Session(session.clone()));
    journal.push(Topic::Board, Update::Session(session.clone()));
}
