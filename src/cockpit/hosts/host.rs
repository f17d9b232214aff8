//! All that the cockpit keeps of one machine, whether or not that is the current one.

use std::cell::RefCell;

use jiff::Timestamp;

use super::{Board, Composer, HostId, Panes, Recovery};
use crate::{
    config::hosts::LOCAL,
    model::{Approval, LandOptions, Landed, Login, Session, SessionId},
    protocol::{Away, ChannelCounts, Submitted, Update},
};

pub enum Outage {
    /// The first connection is being made.
    Connecting,
    Lost {
        reason: String,
        recovery: Recovery,
        since: Timestamp,
    },
}

/// How much has come of a board that is watched anew.
enum Loading {
    Whole,
    /// The old board is shown until the new one's first screenful is here.
    Staged(Board),
    /// Both boards take in the rest, and then the new one replaces the old.
    Begun(Board),
    /// The first board, which is shown as it fills.
    Filling,
}

pub struct Host {
    pub id: HostId,
    pub name: String,
    pub outage: Option<Outage>,
    pub login: Login,
    /// The profiles that have an interface of their own.
    pub interfaces: Vec<String>,
    pub store: Option<String>,

    pub board: Board,
    loading: Loading,
    /// Why its daemon answers nothing for now.
    pub stall: Option<String>,
    pub is_loaded: bool,
    /// How many proposals for memory wait for review.
    pub proposals: usize,
    pub channel_counts: ChannelCounts,
    pub panes: Panes,
    /// What happened during the operator's last absence.
    pub away: Option<Away>,

    /// In a `RefCell`, since drawing scrolls the field.
    pub composer: RefCell<Composer>,
    /// The summaries that this cockpit asked for, in order to have them corrected.
    pub corrections: Vec<Submitted>,
    /// The landings that this cockpit asked for, and that have not ended.
    pub landings: Vec<(Landed, LandOptions)>,
    /// The session that was selected when another host became the current one.
    pub last_session: Option<SessionId>,
    pub is_board_asked: bool,
}

impl Host {
    pub fn new(id: HostId, name: String) -> Self {
        Self {
            id,
            outage: Some(Outage::Connecting),
            login: Login::default(),
            interfaces: Vec::new(),
            store: None,
            board: Board::of(&name),
            name,
            loading: Loading::Whole,
            stall: None,
            is_loaded: false,
            proposals: 0,
            channel_counts: ChannelCounts::default(),
            panes: Panes::default(),
            away: None,
            composer: Composer::new().into(),
            corrections: Vec::new(),
            landings: Vec::new(),
            last_session: None,
            is_board_asked: false,
        }
    }

    pub fn is_remote(&self) -> bool {
        self.name != LOCAL
    }

    pub fn is_offline(&self) -> bool {
        self.outage.is_some()
    }

    pub fn is_catching_up(&self) -> bool {
        !matches!(self.loading, Loading::Whole)
    }

    pub fn awaits_board(&self) -> bool {
        matches!(self.loading, Loading::Staged(_))
    }

    /// Whether the host's board may be out of date.
    pub fn is_stale(&self) -> bool {
        self.is_offline() || self.is_remote() && self.awaits_board()
    }

    /// A session's name or an id, as the command line takes it.
    pub fn qualify(&self, name: &str) -> String {
        if self.is_remote() { format!("{}:{name}", self.name) } else { name.to_owned() }
    }

    pub fn not_connected(&self, reason: &str) -> String {
        match !self.is_remote() || reason.split([' ', ',']).any(|word| word == self.name) {
            true => format!("Not connected: {reason}."),
            false => format!("Not connected to {}: {reason}.", self.name),
        }
    }

    pub fn stage(&mut self) {
        self.loading = Loading::Staged(Board::of(&self.name));
    }

    /// Gives back an update that is news for the components.
    pub fn apply(&mut self, update: Update) -> Option<Update> {
        match update {
            Update::MemoryChanged { proposals } => self.proposals = proposals,
            Update::ChannelsChanged(counts) => self.channel_counts = counts,
            _ => {}
        }
        match (update, &mut self.loading) {
            (Update::CaughtUp, _) => self.take_staged(),
            (Update::Folder(cwd), _) => self.login.cwd = cwd,
            (Update::Desktop(desktop), _) => self.panes.take(*desktop),
            (update, Loading::Whole | Loading::Filling) => return self.board.apply(update),
            (update, Loading::Staged(staged)) => return staged.apply(update),
            (update, Loading::Begun(staged)) => {
                staged.apply(update.clone());
                return self.board.apply(update);
            }
        }
        None
    }

    /// The staged approvals that the board does not have.
    pub fn new_approvals(&self) -> impl Iterator<Item = (&Session, &Approval)> {
        let staged = if let Loading::Staged(staged) = &self.loading { Some(staged) } else { None };
        staged.into_iter().flat_map(|staged| {
            let unknown = staged.approvals.values().filter(|one| !self.board.approvals.contains_key(&one.id));
            unknown.filter_map(|one| Some((staged.sessions.get(&one.session)?, one)))
        })
    }

    /// Sessions that have not come yet stay as they were, so that the selection and its draft do too.
    pub fn begin_with_staged(&mut self) {
        if !self.is_loaded {
            self.take_staged();
            self.loading = Loading::Filling;
        } else if let Loading::Staged(staged) = std::mem::replace(&mut self.loading, Loading::Filling) {
            self.board.overlay(&staged);
            self.loading = Loading::Begun(staged);
        }
    }

    pub fn take_staged(&mut self) {
        if let Loading::Staged(mut staged) | Loading::Begun(mut staged) =
            std::mem::replace(&mut self.loading, Loading::Whole)
        {
            staged.set_filter(self.board.filter());
            (self.board, self.is_loaded) = (staged, true);
        }
    }
}
