//! Changes a profile, together with its sessions and its rules.

use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::task::spawn_blocking;

use super::{Handled, Supervisor};
use crate::{
    daemon::{machine::Input, runs::Renewal},
    model::{Rule, Scope, SessionId, text},
    profile::Desk,
    protocol::{Application, Part, ProfileChange, Topic, Update},
};

impl Supervisor {
    /// The loop waits for the disk here, so that no session can start in a profile that is half moved.
    pub(super) async fn change_profile(
        &mut self,
        desk: &Arc<Desk>,
        change: &ProfileChange,
    ) -> Result<Handled> {
        let mut rules = Vec::new();
        if let ProfileChange::Rename { profile, .. }
        | ProfileChange::Remove(profile)
        | ProfileChange::Copy { profile, .. } = change
        {
            self.refresh_rules();
            rules = self.rules.all(&self.sessions)?;
            rules.retain(|rule| rule.scope == Scope::Profile(profile.clone()));
        }
        if let ProfileChange::Rename { profile, .. } | ProfileChange::Remove(profile) = change
            && let Some(id) = self.sessions_of(profile).into_iter().find(|id| self.runs.get(*id).is_some())
        {
            let busy =
                self.sessions.iter().find(|session| session.profile == *profile && session.state.is_busy());
            ensure!(
                busy.is_none(),
                "{} is at work in {profile}; stop it first",
                busy.map_or("", |session| &session.name)
            );
            self.step(id, Input::Retire);
            return Ok(Handled::AfterExit(id));
        }
        let (desk, own) = (desk.clone(), change.clone());
        let mut sentence = spawn_blocking(move || desk.change(own)).await??;

        let moved = |to: &String| {
            Vec::from_iter(
                rules.iter().map(|rule| Rule { scope: Scope::Profile(to.clone()), ..rule.clone() }),
            )
        };
        match change {
            ProfileChange::Rename { profile, to } => {
                for id in self.sessions_of(profile) {
                    self.sessions.change(id, &mut self.journal, |session| session.profile.clone_from(to));
                }
                self.rename_profile_of_schedules(profile, to);
                self.rules.change(&moved(to), &rules, &mut self.sessions, &mut self.journal)?;
            }
            ProfileChange::Copy { to, .. } => {
                self.rules.change(&moved(to), &[], &mut self.sessions, &mut self.journal)?
            }
            ProfileChange::Remove(profile) => {
                self.rules.change(&[], &rules, &mut self.sessions, &mut self.journal)?;
                if let left @ 1.. = self.sessions_of(profile).len() {
                    sentence +=
                        &format!(". Its {} can be read, but not resumed", text::plural(left, "session"));
                }
            }
            ProfileChange::Set { profile, .. }
            | ProfileChange::Save { part: Part::Profile { profile, .. }, .. }
            | ProfileChange::Apply(Application { profile, .. })
            | ProfileChange::Unapply(Application { profile, .. }) => self.renew_profile(profile),
            ProfileChange::Create { .. }
            | ProfileChange::Save { .. }
            | ProfileChange::Export { .. }
            | ProfileChange::Import { .. } => {}
        }
        self.journal.push(Topic::Board, Update::ProfilesChanged);
        Ok(Handled::done(sentence))
    }

    /// Each of its agents is started afresh for its next task, since the change may take a right away.
    pub(super) fn renew_profile(&mut self, name: &str) {
        for session in self.sessions_of(name) {
            self.runs.renew(session, Renewal::Required);
        }
    }

    fn sessions_of(&self, profile: &str) -> Vec<SessionId> {
        self.sessions.iter().filter(|session| session.profile == profile).map(|session| session.id).collect()
    }
}
