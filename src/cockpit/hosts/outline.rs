//! The rows of the board: the sessions of all hosts by project and team, with finished work folded away.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    path::{Path, PathBuf},
};

use super::{Host, HostId};
use crate::model::{AttentionOrder, Session, SessionId, Stage, TeamId};

/// A board with no more sessions than this folds nothing.
const FEW: usize = 10;

pub type SessionKey = (HostId, SessionId);

#[derive(Clone, Copy)]
pub enum Row {
    /// A project's heading, by its index in `Outline::groups`.
    Project(usize),
    Team(HostId, TeamId),
    Session(SessionKey),
    Folded {
        landed: usize,
        done: usize,
    },
}

/// The sessions of one project.
pub struct Group {
    pub host: HostId,
    pub project: PathBuf,
    /// The group's rows, of which the first is its heading.
    pub rows: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
struct Placement {
    order: AttentionOrder,
    may_fold: bool,
}

#[derive(Default)]
pub struct Outline {
    pub rows: Vec<Row>,
    pub groups: Vec<Group>,
    pub marked: BTreeSet<SessionKey>,
    pub shows_finished: bool,
    /// Some rows were kept still, and are due to be sorted again.
    pub is_behind: bool,
    placements: HashMap<SessionKey, Placement>,
    /// The selection, `shows_finished` and the number of hosts for which the rows were made.
    made_for: (Option<SessionKey>, bool, usize),
}

type Placed<'a> = (Placement, &'a Session);

impl Outline {
    pub fn sessions(&self) -> impl Iterator<Item = SessionKey> + Clone {
        self.rows.iter().filter_map(|row| if let Row::Session(key) = row { Some(*key) } else { None })
    }

    /// If it `keeps_still`, each session stays where it was, and the selected one is never folded away.
    pub fn update(&mut self, hosts: &mut [Host], selected: Option<SessionKey>, keeps_still: bool) {
        let wanted = (selected, self.shows_finished, hosts.len());
        let is_current = hosts.iter().all(|host| host.board.is_outlined) && self.made_for == wanted;
        if is_current && (keeps_still || !self.is_behind) {
            return;
        }
        hosts.iter_mut().for_each(|host| host.board.is_outlined = true);
        (self.made_for, self.is_behind) = (wanted, false);
        self.marked.retain(|(own, id)| {
            hosts.iter().any(|host| host.id == *own && host.board.sessions.contains_key(id))
        });

        let before = std::mem::take(&mut self.placements);
        let mut projects = BTreeMap::<(&Path, HostId), Vec<Placed>>::new();
        for (host, session) in
            hosts.iter().flat_map(|host| host.board.listed_sessions().map(|one| (host.id, one)))
        {
            let key = (host, session.id);
            let is_kept = selected == Some(key) || self.marked.contains(&key);
            let may_fold = Stage::of(session).is_finished()
                && !session.work.unread
                && session.ports.is_empty()
                && session.work.fix.is_none()
                && !is_kept;
            let fresh = Placement { order: session.attention_order(), may_fold };
            let placement = match before.get(&key).filter(|_| keeps_still) {
                Some(old) => Placement { may_fold: old.may_fold && !is_kept, ..*old },
                None => fresh,
            };
            self.is_behind |= placement != fresh;
            self.placements.insert(key, placement);
            projects.entry((session.project(), host)).or_default().push((placement, session));
        }

        let folds = !self.shows_finished
            && self.placements.len() > FEW
            && hosts.iter().all(|host| host.board.filter().is_empty());
        let mut projects = Vec::from_iter(projects);
        projects
            .iter_mut()
            .for_each(|(_, sessions)| sessions.sort_unstable_by_key(|(placement, _)| placement.order));
        // Projects that are equally pressing stay in the order of their paths, however their sessions take turns.
        projects.sort_by_key(|(_, sessions)| {
            let AttentionOrder { rank, recency } = sessions[0].0.order;
            (rank, (rank == AttentionOrder::AT_REST).then_some(recency))
        });
        (self.rows, self.groups) = Default::default();
        for ((project, host), sessions) in projects {
            let start = self.rows.len();
            self.rows.push(Row::Project(self.groups.len()));
            self.rows.extend(rows_of(host, &sessions, folds));
            self.groups.push(Group { host, project: project.to_owned(), rows: start..self.rows.len() });
        }
    }
}

/// A team stands where its most pressing member does, and is folded only as a whole. Every project keeps a row, from
/// which its next session can be started.
fn rows_of(host: HostId, sessions: &[Placed], folds: bool) -> Vec<Row> {
    let mut units = Vec::<Vec<&Placed>>::new();
    let mut places = HashMap::new();
    for placed in sessions {
        let place = placed.1.team.map_or(units.len(), |team| *places.entry(team).or_insert(units.len()));
        units.resize_with(units.len().max(place + 1), Vec::new);
        units[place].push(placed);
    }
    let (mut folded, mut shown): (Vec<_>, Vec<_>) =
        units.into_iter().partition(|unit| folds && unit.iter().all(|(placement, _)| placement.may_fold));
    if shown.is_empty() {
        shown.push(folded.remove(0));
    }
    let mut rows = Vec::new();
    for mut unit in shown {
        unit.sort_by_key(|(_, session)| session.id);
        rows.extend(unit[0].1.team.map(|team| Row::Team(host, team)));
        rows.extend(unit.iter().map(|(_, session)| Row::Session((host, session.id))));
    }
    let (landed, done): (Vec<&&Placed>, Vec<_>) =
        folded.iter().flatten().partition(|(_, one)| Stage::of(one) == Stage::Landed);
    rows.extend((!folded.is_empty()).then_some(Row::Folded { landed: landed.len(), done: done.len() }));
    rows
}
