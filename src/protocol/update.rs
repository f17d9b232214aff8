//! What the daemon pushes to the clients that watch.

use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{ChannelCounts, Schedule};
use crate::model::{
    Alert, Approval, ApprovalId, Budget, BudgetScope, Decision, Delta, Desktop, Event, ScheduleId,
    ScreenChange, Session, SessionId, Task, Team, TeamId,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    Session(Arc<Session>),
    SessionRemoved(SessionId),
    /// Its prompt is abridged.
    Task(Box<Task>),
    Approval(Box<Approval>),
    ApprovalGone(ApprovalId),
    Decision(Arc<Decision>),
    CaughtUp,
    /// The folder of a host that stands for the current one.
    Folder(PathBuf),
    /// A new watcher of the board gets this update too.
    ChannelsChanged(ChannelCounts),
    RulesChanged,
    ProfilesChanged,
    /// With the number of proposals that now wait for review. A new watcher of the board gets this update too.
    MemoryChanged {
        proposals: usize,
    },
    /// The latest tool call of a session's running task, on one line. None before the first.
    Activity(SessionId, Option<String>),
    /// The session's diff has changed.
    FilesChanged(SessionId),
    Desktop(Box<Desktop>),
    Screen(ScreenChange),
    Team(Box<Team>),
    TeamRemoved(TeamId),
    /// Its prompt is abridged.
    Schedule(Box<Schedule>),
    ScheduleRemoved(ScheduleId),
    Budget(Box<Budget>),
    BudgetRemoved(BudgetScope),
    Alert(Alert),
    Event(Arc<Event>),
    Delta(SessionId, Delta),
    Draft(SessionId, String),
    /// Its events are about to be imported anew.
    TranscriptCleared(SessionId),
}

impl Update {
    /// The sessions that a cockpit must know to make sense of it.
    pub fn rests_on(&self) -> Vec<SessionId> {
        match self {
            Self::Task(task) => vec![task.session],
            Self::Approval(approval) => vec![approval.session],
            Self::Team(team) => team.members.iter().map(|member| member.session).collect(),
            Self::Desktop(desktop) => {
                desktop.panes.values().filter_map(|pane| pane.content.session()).collect()
            }
            _ => Vec::new(),
        }
    }
}
