//! Finds the sessions that change the same lines.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    daemon::{context::Context, teams::Teams},
    model::{Overlap, Session, SessionId},
    workspace::checkout::ChangedLines,
};

/// The most overlaps that one session lists.
const LISTED: usize = 3;

#[derive(Default)]
pub struct Overlaps {
    lines: BTreeMap<SessionId, ChangedLines>,
    /// The sessions that had work to land when overlaps were last looked for.
    compared: BTreeSet<SessionId>,
    changed: BTreeSet<SessionId>,
}

impl Overlaps {
    pub fn lines(&self) -> &BTreeMap<SessionId, ChangedLines> {
        &self.lines
    }

    pub fn set(&mut self, id: SessionId, lines: Option<ChangedLines>) {
        self.lines.remove(&id);
        self.lines.extend(lines.map(|lines| (id, lines)));
        self.changed.insert(id);
    }

    /// The file in which two sessions change the same lines. None for entries of one race, which are meant to.
    fn between(&self, cx: &Context, one: &Session, other: &Session) -> Option<&str> {
        let file = self.lines.get(&one.id)?.overlap(self.lines.get(&other.id)?)?;
        let are_rivals =
            || one.team == other.team && cx.area::<Teams>().of(one.id).is_some_and(|team| team.is_race);
        (one.origin() == other.origin() && !are_rivals()).then_some(file)
    }

    /// Brings up to date each session that a change since the last call can concern.
    pub fn update(&mut self, cx: &mut Context) {
        let has_work =
            |id: &SessionId| cx.sessions.get(*id).is_ok_and(|one| one.work.has_changes && !one.archived);
        let open = BTreeSet::from_iter(self.lines.keys().copied().filter(has_work));
        self.changed.extend(open.symmetric_difference(&self.compared));
        self.compared = open;
        let changed = std::mem::take(&mut self.changed);
        if changed.is_empty() {
            return;
        }
        let sessions = |ids: &BTreeSet<SessionId>| {
            Vec::from_iter(ids.iter().filter_map(|id| cx.sessions.get(*id).ok().cloned()))
        };
        let (open, moved) = (sessions(&self.compared), sessions(&changed));
        let is_concerned = |one: &Session| {
            let listed = &one.work.overlaps;
            changed.contains(&one.id)
                || listed.iter().any(|overlap| changed.contains(&overlap.session))
                || listed.len() < LISTED && moved.iter().any(|other| self.between(cx, one, other).is_some())
        };
        let find = |one: &Session| {
            let overlap = |other: &Session| {
                Some(Overlap { session: other.id, file: self.between(cx, one, other)?.to_owned() })
            };
            let found =
                open.iter().filter(|_| self.compared.contains(&one.id)).filter_map(|other| overlap(other));
            (one.id, Vec::from_iter(found.take(LISTED)))
        };
        for (id, overlaps) in Vec::from_iter(cx.sessions.iter().filter(|one| is_concerned(one)).map(find)) {
            cx.change_session(id, |session| session.work.overlaps = overlaps);
        }
    }
}
