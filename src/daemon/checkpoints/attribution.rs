//! Says whose a change is, by the tool calls that were open in its workspace and the paths that they name.
//!
//! Linux does not tell who has written a file, so each session weighs its own calls against everyone else's.

use std::{
    ops::Bound,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    model::{SessionId, TurnCheckpoints, limits, lock, text},
    policy::Footprint,
};

/// A file's timestamp can lag the clock by up to this.
const SLACK: SignedDuration = SignedDuration::from_millis(20);

static LOG: Mutex<Log> = Mutex::new(Log { calls: Vec::new(), cursors: Vec::new(), last_key: 0 });

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    #[serde(skip)]
    key: u64,
    session: SessionId,
    workspace: Arc<Path>,
    footprint: Arc<Footprint>,
    /// The command, in which a script's file may be named.
    text: Arc<str>,
    began: Timestamp,
    ended: Option<Timestamp>,
    /// The workspace was scanned just before the call, so whatever has changed since did so while it ran.
    follows_a_look: bool,
    /// The call runs on beside whatever the agent and the user do next.
    is_in_background: bool,
}

struct Log {
    calls: Vec<Call>,
    /// For each turn, the time since which it has yet to weigh the changes.
    cursors: Vec<(u64, Timestamp)>,
    last_key: u64,
}

fn log() -> MutexGuard<'static, Log> {
    lock(&LOG)
}

/// How well a call explains a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// The call was running then, but was not expected to write there.
    Present,
    /// The call can write anywhere.
    Able,
    /// The call names a folder above the path, a file below it, or a name much like it.
    Near,
    Named,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    Own,
    Uncertain,
    Other,
}

/// A file or a ref that has changed.
pub struct ObservedChange<'a> {
    /// None for a ref.
    pub path: Option<&'a Path>,
    /// How a command would spell it.
    pub name: &'a str,
    /// When it changed, if that is known.
    pub at: Option<Timestamp>,
    /// It can be changed from another workspace, so only a call that mentions it explains it.
    pub is_shared: bool,
}

impl Call {
    pub fn new(session: SessionId, workspace: &Path, footprint: Footprint, command: &str) -> Self {
        let mut command = command.to_owned();
        text::clip(&mut command, 4 * limits::KIB);
        Self {
            key: 0,
            session,
            workspace: workspace.into(),
            footprint: Arc::new(footprint),
            text: command.into(),
            began: Timestamp::now(),
            ended: None,
            follows_a_look: false,
            is_in_background: false,
        }
    }

    pub fn after_a_look(self) -> Self {
        Self { follows_a_look: true, ..self }
    }

    pub fn since(self, began: Timestamp) -> Self {
        Self { began, ..self }
    }

    pub fn open(self) -> OpenCall {
        let mut log = log();
        log.last_key += 1;
        let (key, footprint) = (log.last_key, self.footprint.clone());
        log.calls.push(Self { key, ..self });
        OpenCall { key, footprint }
    }

    fn ran_at(&self, at: Option<Timestamp>) -> bool {
        at.is_none_or(|at| at >= self.began - SLACK && self.ended.is_none_or(|ended| at <= ended + SLACK))
    }

    fn mentions(&self, name: &str) -> bool {
        let is_of_a_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
        !name.is_empty()
            && self.text.match_indices(name).any(|(at, _)| {
                !self.text[..at].ends_with(is_of_a_name)
                    && !self.text[at + name.len()..].starts_with(is_of_a_name)
            })
    }

    fn is_near(&self, path: &Path) -> bool {
        let named = &self.footprint.named;
        let from = |start| named.range::<Path, _>((Bound::Included(start), Bound::Unbounded));
        // As `sed -i.bak` and `gzip` make them, or take them back.
        let is_akin = |path: &Path| {
            named.contains(&path.with_extension(""))
                || path
                    .to_str()
                    .and_then(|path| path.strip_suffix('~'))
                    .is_some_and(|path| named.contains(Path::new(path)))
        };
        path.ancestors().any(|folder| named.contains(folder))
            || from(path).next().is_some_and(|next| next.starts_with(path) || next.with_extension("") == path)
            || is_akin(path)
    }

    fn claim(&self, change: &ObservedChange, is_own: bool) -> Option<Claim> {
        let ran = self.ran_at(change.at) || is_own && self.follows_a_look;
        let is_open = self.footprint.is_open || change.path.is_none() && self.footprint.moves_refs;
        let is_named = change.path.is_some_and(|path| self.footprint.named.contains(path));
        Some(match change.path {
            _ if is_named && !self.is_in_background => Claim::Named,
            Some(path) if is_named || self.is_near(path) => Claim::Near,
            Some(path) if !path.starts_with(&self.workspace) => return None,
            _ if is_open && ran && self.mentions(change.name) => Claim::Near,
            _ if is_open && ran && !self.is_in_background && !change.is_shared => Claim::Able,
            // An agent may tell of a call only once it has run.
            _ if is_open && is_own && !self.is_in_background => Claim::Present,
            Some(_) if ran => Claim::Present,
            _ => return None,
        })
    }
}

/// Dropping it ends the call.
pub struct OpenCall {
    key: u64,
    pub footprint: Arc<Footprint>,
}

impl OpenCall {
    fn change(&self, edit: impl FnOnce(&mut Call)) {
        if let Some(call) = log().calls.iter_mut().rfind(|call| call.key == self.key) {
            edit(call);
        }
    }

    pub fn close(&self) {
        self.change(|call| call.ended = call.ended.or(Some(Timestamp::now())));
    }

    pub fn set_background(&self, is_in_background: bool) {
        self.change(|call| call.is_in_background = is_in_background);
    }
}

impl Serialize for OpenCall {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        log().calls.iter().rfind(|call| call.key == self.key).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for OpenCall {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Call::deserialize(deserializer).map(Call::open)
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.close();
        let mut log = log();
        let needed = log.cursors.iter().map(|(_, since)| *since).min();
        log.calls.retain(|call| call.ended.is_none_or(|ended| needed.is_some_and(|needed| ended >= needed)));
    }
}

/// Keeps the calls that one turn has yet to weigh.
pub struct Cursor {
    key: u64,
    /// Stand-ins for the calls that ended under an earlier daemon.
    forgotten: Vec<Call>,
}

impl Cursor {
    pub fn since(time: Timestamp) -> Self {
        let mut log = log();
        log.last_key += 1;
        let key = log.last_key;
        log.cursors.push((key, time));
        Self { key, forgotten: Vec::new() }
    }

    /// Counts another session's turn as one call that could write anywhere.
    pub fn allow_for(&mut self, turn: &TurnCheckpoints) {
        let call =
            Call::new(turn.session, &turn.workspace, Footprint { is_open: true, ..Footprint::default() }, "");
        self.forgotten.push(Call { ended: Some(turn.seen_at), ..call.since(turn.began_at) });
    }

    /// The calls in and around `workspace` that had not ended by `since`, when the turn last looked.
    pub fn calls(&self, session: SessionId, workspace: &Path, since: Timestamp) -> RecentCalls {
        let mut log = log();
        log.cursors.iter_mut().filter(|(key, _)| *key == self.key).for_each(|(_, needed)| *needed = since);
        let is_beside =
            |call: &Call| call.workspace.starts_with(workspace) || workspace.starts_with(&call.workspace);
        let calls = log
            .calls
            .iter()
            .chain(&self.forgotten)
            .filter(|call| call.ended.is_none_or(|ended| ended >= since) && is_beside(call));
        let (own, others) = calls.cloned().partition(|call| call.session == session);
        RecentCalls { own, others }
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        log().cursors.retain(|(key, _)| *key != self.key);
    }
}

pub struct RecentCalls {
    own: Vec<Call>,
    others: Vec<Call>,
}

impl RecentCalls {
    pub fn has_own(&self) -> bool {
        !self.own.is_empty()
    }

    pub fn author(&self, change: &ObservedChange) -> Author {
        let Some(own) = self.own.iter().filter_map(|call| call.claim(change, true)).max() else {
            return Author::Other;
        };
        let others =
            self.others.iter().filter_map(|call| Some((call.claim(change, false)?, call.ran_at(change.at))));
        match others.max() {
            // Another session's call names the file, but was not running when the file was last written.
            Some((other, false)) if other > own && own > Claim::Present => Author::Uncertain,
            Some((other, _)) if other > own => Author::Other,
            Some((other, _)) if other == own => Author::Uncertain,
            _ if own == Claim::Present => Author::Uncertain,
            _ => Author::Own,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(named: &[&str], command: Option<&str>, seconds: std::ops::Range<i64>) -> Call {
        let named = named.iter().map(|name| Path::new("/w").join(name)).collect();
        let footprint = Footprint { named, is_open: command.is_some(), moves_refs: false };
        let call = Call::new(SessionId(1), "/w".as_ref(), footprint, command.unwrap_or_default());
        Call {
            ended: Timestamp::from_second(seconds.end).ok(),
            ..call.since(Timestamp::from_second(seconds.start).unwrap())
        }
    }

    fn author(own: &[Call], others: &[Call], name: &str, second: i64) -> Author {
        let change = ObservedChange {
            path: Some(&Path::new("/w").join(name)),
            name,
            at: Timestamp::from_second(second).ok(),
            is_shared: false,
        };
        RecentCalls { own: own.into(), others: others.into() }.author(&change)
    }

    #[test]
    fn a_change_goes_to_the_call_that_explains_it_best() {
        use Author::*;
        let edit = [call(&["src/a.rs"], None, 0..5)];
        let make = [call(&[], Some("make"), 0..9)];
        let sleep = [call(&[], None, 0..9)];
        assert_eq!(author(&[], &[], "a", 3), Other);
        assert_eq!(
            ["src/a.rs", "src", "src/a.rs.bak", "b"].map(|name| author(&edit, &[], name, 3)),
            [Own, Own, Own, Uncertain]
        );
        assert_eq!(["src/a.rs", "b"].map(|name| author(&edit, &make, name, 3)), [Own, Other]);
        assert_eq!(["src/a.rs", "b"].map(|name| author(&make, &edit, name, 3)), [Other, Own]);
        assert_eq!(author(&make, &edit, "src/a.rs", 8), Uncertain);
        assert_eq!([author(&edit, &edit, "src/a.rs", 3), author(&make, &make, "b", 3)], [Uncertain; 2]);
        assert_eq!([3, 12].map(|second| author(&sleep, &[], "b", second)), [Uncertain, Other]);
        assert_eq!(author(&make, &[call(&[], Some("make"), 0..2)], "b", 7), Own);
        let script = [call(&[], Some("python gen.py out.txt"), 0..9)];
        assert_eq!(["out.txt", "t.txt"].map(|name| author(&script, &make, name, 3)), [Own, Uncertain]);
        assert_eq!(author(&[Call { is_in_background: true, ..make[0].clone() }], &[], "b", 3), Uncertain);
    }
}
