//! Lists what Pilothouse keeps on the disk, and removes what is no longer needed.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};

use crate::{
    config::{Paths, knowledge::Knowledge, remove_tree},
    daemon::{checkpoints::TrackedWorkspace, user_git::project_git},
    model::{Sentence, Session, SessionId, TurnCheckpoints, TurnId, limits, text},
    profile,
    protocol::{CleanAction, Cleaning, Leftover, LeftoverKind, Leftovers},
    workspace::{self, checkout::Isolated, checkpoint},
};

/// A turn keeps its checkpoints while it is among its session's latest turns with changes, or is recent.
const KEPT_TURNS: usize = 20;
const KEPT_DAYS: i64 = 14;

pub struct Sweep {
    pub paths: Paths,
    pub request: Cleaning,
    pub sessions: Vec<Session>,
    /// The sessions that have a process or queued tasks.
    pub in_use: HashSet<SessionId>,
    pub turn_checkpoints: Vec<TurnCheckpoints>,
}

/// The turns whose checkpoints are to go.
fn stale(turn_checkpoints: &[TurnCheckpoints], since: Timestamp) -> HashSet<TurnId> {
    let mut newer = HashMap::<SessionId, usize>::new();
    let is_stale = |turn: &&TurnCheckpoints| {
        let count = newer.entry(turn.session).or_default();
        *count += usize::from(turn.has_changes());
        let last = turn.amendments.last().map_or(turn.seen_at, |amendment| amendment.at);
        last < since && (*count > KEPT_TURNS || !turn.has_changes())
    };
    turn_checkpoints.iter().rev().filter(is_stale).map(|turn| turn.turn).collect()
}

impl Sweep {
    /// Returns the leftovers, and the turns whose checkpoints are to be forgotten.
    pub fn run(&self) -> Result<(Leftovers, Vec<TurnId>)> {
        let checkouts = Isolated::all(&self.paths.checkouts);
        for name in &self.request.discard {
            ensure!(
                checkouts.iter().any(|checkout| self.is_called(checkout, name)),
                Sentence::hint(format!("there is no checkout of {name:?}"), "clean", "lists them")
            );
        }
        let mut items: Vec<_> = checkouts.iter().map(|checkout| self.checkout(checkout)).collect();
        let since = Timestamp::now() - SignedDuration::from_hours(24 * KEPT_DAYS);
        let mut stale = stale(&self.turn_checkpoints, since);
        let gone: Vec<_> =
            items.iter().filter(|item| item.action == CleanAction::Remove).map(|item| &item.path).collect();
        stale.extend(
            self.turn_checkpoints.iter().filter(|turn| gone.contains(&&turn.workspace)).map(|turn| turn.turn),
        );
        items.extend(checkpoint::workspaces(&self.paths.checkpoints()).iter().map(|workspace| {
            let branch = checkouts
                .iter()
                .find(|checkout| checkout.path == *workspace)
                .map(|checkout| checkout.isolation.branch.clone());
            self.store(workspace, branch.unwrap_or_else(|| workspace.display().to_string()), &stale, since)
        }));
        items.extend(profile::removed_profiles(&self.paths).into_iter().map(|(name, path)| {
            let item = Leftover {
                kind: LeftoverKind::Profile,
                name,
                path: path.clone(),
                bytes: 0,
                freed: 0,
                action: CleanAction::Remove,
                reason: "you have removed it; its login and history go for good".to_owned(),
                ignored: Vec::new(),
            };
            self.carry_out(item, &path, || Ok(remove_tree(&path)?))
        }));
        Ok((
            Leftovers { items, done: self.request.is_real },
            stale.into_iter().filter(|_| self.request.is_real).collect(),
        ))
    }

    fn users<'a>(&'a self, workspace: &'a Path) -> impl Iterator<Item = &'a Session> {
        self.sessions.iter().filter(move |session| session.workspace.starts_with(workspace))
    }

    fn is_called(&self, checkout: &Isolated, name: &str) -> bool {
        name == checkout.isolation.branch
            || name == checkout.session.to_string()
            || self.users(&checkout.path).any(|session| session.name == name)
    }

    fn checkout(&self, checkout: &Isolated) -> Leftover {
        let unlanded =
            || checkout.unlanded(&project_git(&self.request.environment, &checkout.isolation.project)?);
        let (action, reason) =
            match self.users(&checkout.path).find(|session| self.in_use.contains(&session.id)) {
                Some(session) => (CleanAction::Keep, format!("{} is using it", session.name)),
                None if checkout.is_landing() => (CleanAction::Keep, "it is landing".to_owned()),
                None if self.request.discard.iter().any(|name| self.is_called(checkout, name)) => {
                    (CleanAction::Remove, "you discard it".to_owned())
                }
                None => match unlanded() {
                    Ok(None) => (CleanAction::Remove, "the project has all of its work".to_owned()),
                    Ok(Some(reason)) => (CleanAction::Keep, reason),
                    Err(error) => (CleanAction::Keep, format!("it cannot be checked: {error:#}")),
                },
            };
        let name = checkout.isolation.branch.clone();
        let path = checkout.path.clone();
        let ignored = if action == CleanAction::Remove {
            self.results(checkout).unwrap_or_default()
        } else {
            Vec::new()
        };
        self.carry_out(
            Leftover {
                kind: LeftoverKind::Checkout,
                name,
                path,
                bytes: 0,
                freed: 0,
                action,
                reason,
                ignored,
            },
            checkout.folder(),
            || checkout.remove(),
        )
    }

    /// The ignored files of a checkout that cannot be built again, and that the project does not have.
    fn results(&self, checkout: &Isolated) -> Result<Vec<String>> {
        let project = &checkout.isolation.project;
        let lists = Knowledge::only_lists(&self.paths)?;
        let is_copy = |path: &Path| {
            let [own, theirs] =
                [&checkout.path, project].map(|top| workspace::read_start(&top.join(path), limits::MIB).ok());
            own.as_ref().is_some_and(|content| content.len() < limits::MIB) && own == theirs
        };
        let mut ignored = checkout.ignored(&project_git(&self.request.environment, project)?)?;
        ignored.retain(|path| !checkpoint::is_rebuildable(&lists, &checkout.path, path) && !is_copy(path));
        Ok(ignored.iter().take(limits::DIFF_FILES).map(|path| path.display().to_string()).collect())
    }

    fn store(&self, workspace: &Path, name: String, stale: &HashSet<TurnId>, since: Timestamp) -> Leftover {
        let (old, kept): (Vec<_>, Vec<_>) = self
            .turn_checkpoints
            .iter()
            .filter(|turn| turn.workspace == workspace)
            .partition(|turn| stale.contains(&turn.turn));
        let is_in_use = self.users(workspace).any(|session| self.in_use.contains(&session.id));
        let (action, reason) = match (old.len(), kept.len()) {
            (_, 0) if !is_in_use => (CleanAction::Remove, "no turn needs them".to_owned()),
            (0, kept) => (CleanAction::Keep, format!("of {}", text::plural(kept, "turn"))),
            (old, kept) => {
                (CleanAction::Prune, format!("of {}, and of {old} that are old", text::plural(kept, "turn")))
            }
        };
        let path = checkpoint::folder(&self.paths.checkpoints(), workspace);
        let item = Leftover {
            kind: LeftoverKind::Checkpoints,
            name,
            path: path.clone(),
            bytes: 0,
            freed: 0,
            action,
            reason,
            ignored: Vec::new(),
        };
        self.carry_out(item, &path, || {
            let store = TrackedWorkspace::open(&self.paths, workspace, &self.request.environment)?.store;
            match action {
                CleanAction::Remove => store.remove(),
                // Even if every turn stays, removed sessions may have left checkpoints behind.
                CleanAction::Keep | CleanAction::Prune => {
                    let since = kept.iter().map(|turn| turn.began_at).fold(since, Timestamp::min);
                    store.prune(kept.iter().flat_map(|turn| turn.checkpoints()).cloned().collect(), since)
                }
            }
        })
    }

    fn carry_out(&self, mut item: Leftover, folder: &Path, work: impl FnOnce() -> Result<()>) -> Leftover {
        item.bytes = workspace::size(folder);
        if self.request.is_real
            && (item.action != CleanAction::Keep || item.kind == LeftoverKind::Checkpoints)
        {
            if let Err(error) = work() {
                (item.action, item.reason) =
                    (CleanAction::Keep, format!("it could not be cleaned: {error:#}"));
            }
            item.freed = item.bytes.saturating_sub(workspace::size(folder));
        }
        item
    }
}

#[test]
fn a_turn_goes_once_it_is_old_and_twenty_newer_ones_have_changed_something() {
    let turn = |turn: i64, session: i64, has_changes: bool| {
        let remembered = Vec::from_iter(has_changes.then_some(crate::model::EntryId(1)));
        let seen_at = Timestamp::from_second(turn).unwrap();
        TurnCheckpoints {
            remembered,
            seen_at,
            ..TurnCheckpoints::new(TurnId(turn), SessionId(session), None, "/w".into())
        }
    };
    let turn_checkpoints: Vec<_> =
        [turn(1, 2, true)].into_iter().chain((2..=25).map(|number| turn(number, 1, number != 10))).collect();
    let gone = |since| {
        let mut turns = Vec::from_iter(
            stale(&turn_checkpoints, Timestamp::from_second(since).unwrap()).iter().map(|turn| turn.0),
        );
        turns.sort();
        turns
    };
    assert_eq!(gone(100), [2, 3, 4, 10]);
    assert_eq!(gone(3), [2]);
}
