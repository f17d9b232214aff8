//! Raises the cards that a session's sandbox asks for, and shows it more paths.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::{Handled, Supervisor};
use crate::{
    agent::Order,
    config::{remove_tree, shorten_home},
    daemon::{
        approvals::{Asked, Asker},
        contained::SandboxNews,
        runs::Renewal,
    },
    model::{
        Action, Actor, AlertKind, Approval, ApprovalId, ApprovalMode, Class, Environment, EventBody,
        FileDiff, Need, SessionId, SharedPath, Subject, limits, text,
    },
    profile,
    protocol::{Reply, TemporaryFile, TemporaryFiles, Topic, Update},
    sandbox::Held,
};

const REVIEW: &str =
    "git or an agent would run this outside the sandbox, so it is set aside until you allow it";
const WHOSE: &str = "It changed while the agent was at work. If that was you, allow it.";
const MOST_TEMPORARY_FILES: usize = 500;

impl Supervisor {
    pub(super) fn on_sandbox(&mut self, id: SessionId, news: SandboxNews) {
        match news {
            SandboxNews::Held(held, diffs) => self.ask_for_review(id, held, diffs),
            SandboxNews::Wanted(path) => self.offer_mount(id, path),
            SandboxNews::Untold(text) => self.tell_later(id, text),
            SandboxNews::Outdated => self.runs.renew(id, Renewal::Required),
        }
    }

    fn tell_later(&mut self, id: SessionId, text: String) {
        self.sessions.change(id, &mut self.journal, |session| {
            session.untold.extend((!session.untold.contains(&text)).then_some(text));
        });
    }

    /// The agent does not wait for such a card.
    pub(super) fn raise_aside(
        &mut self,
        id: SessionId,
        asker: Asker,
        subject: Subject,
        edit: impl FnOnce(&mut Approval),
    ) {
        let (origin, session) = (self.runs.origin(id), &self.sessions[id]);
        let mut approval = Approval {
            id: ApprovalId::default(),
            session: id,
            task: origin.task,
            call: None,
            at: Timestamp::now(),
            kind: subject.kind(),
            summary: subject.summary(&session.workspace),
            class: Some(Class::Risky),
            reason: String::new(),
            concerns: Vec::new(),
            always: Vec::new(),
            cwd: session.cwd.clone(),
            sandboxed: true,
            needs: Vec::new(),
            caution: None,
            said: None,
            subject,
        };
        edit(&mut approval);
        let news = format!("{} {}", approval.kind.wish(), text::one_line(&approval.summary, 120));
        self.approvals.raise(Asked { approval, origin, asker, assessed: None }, &mut self.journal);
        self.alert(id, AlertKind::Waiting, news);
    }

    /// One card has all that the session has set aside, as far as it fits.
    pub(super) fn ask_for_review(&mut self, id: SessionId, mut held: Vec<Held>, mut files: Vec<FileDiff>) {
        let mut room = limits::RECORD / 2;
        let fitting = files.iter().take_while(|file| {
            room.checked_sub(file.diff.len() + limits::KIB).map(|left| room = left).is_some()
        });
        let count = fitting.count().max(1);
        held.truncate(count);
        files.truncate(count);
        let card = Asker::Review(held.clone());
        if self.approvals.is_waiting(id, &card) {
            return;
        }
        self.approvals.withdraw(
            &self.sessions[id],
            |asker| matches!(asker, Asker::Review(_)),
            &mut self.journal,
        );
        let Some(first) = held.first() else { return };
        let is_clipped = files[0].diff.len() > limits::RECORD / 2;
        text::clip(&mut files[0].diff, limits::RECORD / 2);
        let caution = match is_clipped {
            true => format!("{WHOSE} It is too long to show whole; read {}.", first.copy().display()),
            false => WHOSE.to_owned(),
        };
        let workspace = &self.sessions[id].workspace;
        let names = Vec::from_iter(files.iter().map(|file| file.heading(workspace))).join(", ");
        self.tell_later(
            id,
            format!(
                "A change to {} was put back, and waits for the user's review. Do not write it again.",
                text::one_line(&names, 300)
            ),
        );
        self.raise_aside(id, card, Subject::Action(Action::Edit { files }), |approval| {
            let concern =
                crate::model::Concern { class: Class::Risky, reason: REVIEW.to_owned(), span: None };
            approval.explain(vec![concern], Vec::new());
            approval.caution = Some(caution);
        });
    }

    /// Raises the card for what is set aside now. It reads the disk.
    pub(super) fn renew_review(&mut self, id: SessionId) {
        let held = Held::list(&self.paths.session_held(&self.sessions[id]));
        let diffs = held.iter().map(Held::diff).collect();
        self.ask_for_review(id, held, diffs);
    }

    /// Carries out the answer to a review.
    pub(super) fn conclude_review(&mut self, id: SessionId, held: &[Held], is_allowed: bool) -> Result<()> {
        let names = text::one_line(
            &Vec::from_iter(held.iter().map(|one| one.path().display().to_string())).join(", "),
            300,
        );
        if is_allowed {
            Held::accept(held)?;
        } else {
            held.iter().try_for_each(Held::dismiss)?;
            let kept = self.paths.session_held(&self.sessions[id]);
            let text =
                format!("What was set aside stays in {} until the session is removed.", kept.display());
            self.record_event(id, Actor::Pilothouse, None, EventBody::info(text));
        }
        let verdict = if is_allowed { "accepted, and is in place" } else { "refused" };
        self.tell_later(id, format!("The change to {names} was {verdict}."));
        Ok(())
    }

    fn offer_mount(&mut self, id: SessionId, path: SharedPath) {
        if self.sessions[id].approvals == ApprovalMode::Unattended || self.approvals.has_offered(id, &path) {
            return;
        }
        let how = if path.write { "write to" } else { "read" };
        let reason = format!("an action has failed, since the sandbox does not let it {how} this");
        self.raise_aside(id, Asker::Mount, Subject::Mount(path.clone()), |approval| {
            approval.needs =
                vec![Need { text: format!("needs {}", path.describe()), grant: None, mount: Some(path) }];
            approval.reason = reason;
        });
    }

    fn home_of(&self, id: SessionId) -> Option<PathBuf> {
        let shell = self.sessions.shell(id).unwrap_or_else(|| Environment::current().into());
        shell.home().map(Path::to_owned)
    }

    /// Shows these from now on: to the session, or `for_good` to all sessions of its profile.
    pub(super) fn mount(&mut self, id: SessionId, paths: &[SharedPath], for_good: bool) -> Result<String> {
        let (session, home) = (&self.sessions[id], self.home_of(id));
        let (name, profile) = (session.name.clone(), session.profile.clone());
        ensure!(session.sandbox.contains(), "{name} has no sandbox, so nothing is hidden from it");
        let checked = paths.iter().map(|path| profile::check_shared(path, home.as_deref(), &self.paths));
        let paths = checked.collect::<Result<Vec<_>>>()?;
        ensure!(
            session.sandbox != crate::model::SandboxLevel::ReadOnly || paths.iter().all(|path| !path.write),
            "{name} is read-only, so nothing can be shown to it for writing"
        );
        if for_good {
            for SharedPath { path, write } in &paths {
                let (key, written) =
                    (if *write { "write" } else { "read" }, shorten_home(path, home.as_deref()));
                self.config.add_to_profile(&self.paths, &profile, key, &[written])?;
            }
            let others = self
                .running()
                .into_iter()
                .filter(|other| *other != id && self.sessions[*other].profile == profile);
            others.collect::<Vec<_>>().into_iter().for_each(|other| self.runs.renew(other, Renewal::Wanted));
            self.journal.push(Topic::Board, Update::ProfilesChanged);
        } else {
            self.sessions.change(id, &mut self.journal, |session| {
                paths.iter().for_each(|path| session.share(path.clone()))
            });
        }
        if let Some(run) = self.runs.get(id) {
            run.order(Order::Mount(paths.clone()), &mut self.journal);
        }
        let shown = Vec::from_iter(paths.iter().map(SharedPath::describe)).join(" and ");
        self.tell_later(id, format!("The sandbox now shows {shown}."));
        let sentence =
            format!("{} now sees {shown}", if for_good { format!("The profile {profile}") } else { name });
        self.record_event(id, Actor::Operator, None, EventBody::info(format!("{sentence}.")));
        Ok(sentence)
    }

    pub(super) fn unmount(&mut self, id: SessionId, path: &Path) -> Result<String> {
        let (session, path) = (&self.sessions[id], path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        let name = session.name.clone();
        ensure!(
            session.mounts.iter().any(|shared| shared.path == path),
            "{name} has no mount of its own at {}; `pilothouse session show` lists them",
            path.display()
        );
        self.sessions
            .change(id, &mut self.journal, |session| session.mounts.retain(|shared| shared.path != path));
        self.runs.renew(id, Renewal::Required);
        Ok(format!("{} is hidden from {name} from its next task on", path.display()))
    }

    /// The newest first.
    pub(super) fn list_temporary_files(&self, id: SessionId) -> Result<Handled> {
        let session = &self.sessions[id];
        ensure!(session.sandbox.contains(), "{} has no sandbox, so its /tmp is your own", session.name);
        let folder = self.paths.session_tmp(session);
        Ok(Handled::Aside(Box::new(move || {
            let entries = ignore::WalkBuilder::new(&folder).standard_filters(false).build().flatten();
            let describe = |entry: ignore::DirEntry| {
                let facts = entry.metadata().ok().filter(|facts| facts.is_file())?;
                let name = entry.path().strip_prefix(&folder).ok()?.to_str()?.to_owned();
                Some(TemporaryFile {
                    name,
                    bytes: facts.len(),
                    modified: facts.modified().ok()?.try_into().ok()?,
                })
            };
            let mut files: Vec<_> = entries.take(limits::CHECKPOINTED_FILES).filter_map(describe).collect();
            files.sort_by_key(|file| std::cmp::Reverse(file.modified));
            let more = files.drain(files.len().min(MOST_TEMPORARY_FILES)..).count();
            Ok(Reply::TemporaryFiles(TemporaryFiles { folder, files, more }))
        })))
    }

    /// The cards that no agent waits for. What is set aside is asked about again when the session goes on.
    pub(super) fn withdraw_sandbox_cards(&mut self, id: SessionId) {
        self.approvals.withdraw(
            &self.sessions[id],
            |asker| !matches!(asker, Asker::Agent(_)),
            &mut self.journal,
        );
        self.approvals.forget_offers(id);
    }

    /// A sentence on what is set aside without an answer, which may be the user's own edit. It reads the disk.
    pub(super) fn unreviewed(&self, id: SessionId) -> Option<String> {
        let places = Held::list(&self.paths.session_held(&self.sessions[id]))
            .iter()
            .map(|held| format!("{} in {}", held.path().display(), held.copy().display()))
            .collect::<Vec<_>>();
        (!places.is_empty()).then(|| format!(". Set aside and not yet reviewed: {}", text::some_of(&places)))
    }

    /// Its homes, under whichever profiles it has had, and its `/tmp`. What nobody has reviewed stays.
    pub(super) fn remove_sandbox_folders(&mut self, id: SessionId) {
        let session = &self.sessions[id];
        let (own, name) = (self.paths.session_folder(session), session.folder_name());
        let (profiles, held) = (self.paths.profile_folder(""), self.paths.session_held(session));
        let runtime = tokio::runtime::Handle::current();
        self.journal.then(move |_| {
            runtime.spawn_blocking(move || {
                let profiles = profiles.read_dir().into_iter().flatten().flatten();
                let mut own = vec![own];
                if !Held::list(&held).is_empty() {
                    own =
                        own[0].read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
                    own.retain(|folder| *folder != held);
                }
                for folder in profiles
                    .map(|profile| profile.path().join(crate::config::SANDBOXES).join(&name))
                    .chain(own)
                {
                    remove_tree(&folder).ok();
                }
            });
        });
    }
}
