//! What is selected and where keys go, kept valid as the boards change.

use std::path::Path;

use super::{App, Focus, Host, View};
use crate::{
    cockpit::{
        board,
        field::{Field, Shape, Source},
        layer::{Dialog, Intent},
        link::HostId,
    },
    config::keys::Scope,
    model::{Approval, ApprovalId, Content, ScheduleId, Session, SessionId, TaskId},
};

impl App {
    pub fn selected(&self) -> Option<&Session> {
        self.host.board.sessions.get(&self.session?)
    }

    /// That of the selected session, or else of the host's login.
    pub(super) fn cwd(&self) -> &Path {
        self.selected().map_or(&self.host.login.cwd, |session| &session.cwd)
    }

    /// The session that a command is about.
    pub fn target(&self) -> Option<&Session> {
        self.host.board.sessions.get(&match self.view {
            View::Sessions | View::Review | View::Panes => self.session?,
            View::Approvals => self.card()?.session,
            View::Log => self.log.selected()?.session,
            View::Rules | View::Profiles | View::Memory | View::Schedules | View::Channels => return None,
            View::Queue => self.host.board.tasks.get(self.task?)?.session,
            View::Away => self.news_item()?.session?,
        })
    }

    /// The approval whose card is on screen.
    pub fn card(&self) -> Option<&Approval> {
        let chosen = self.approval.and_then(|id| self.host.board.approvals.get(&id));
        match self.view {
            View::Panes if !self.host.panes.focus()?.1.is_talk_of(self.session?) => None,
            View::Sessions | View::Panes => chosen
                .filter(|approval| Some(approval.session) == self.session)
                .or_else(|| self.host.board.approvals_of(self.session?).next()),
            View::Approvals => chosen.or_else(|| self.host.board.approvals.values().next()),
            View::Review
            | View::Log
            | View::Rules
            | View::Queue
            | View::Schedules
            | View::Away
            | View::Profiles
            | View::Memory
            | View::Channels => None,
        }
    }

    pub fn focused_card(&self) -> Option<&Approval> {
        self.card().filter(|_| self.layers.is_empty() && self.scope() == Scope::Card)
    }

    /// Where keys go when no layer is open.
    pub fn scope(&self) -> Scope {
        match (self.view, self.focus) {
            (View::Approvals, _) | (View::Sessions | View::Panes, Focus::Card) => Scope::Card,
            (View::Panes, focus) => match self.host.panes.focus() {
                None => Scope::Anywhere,
                Some((_, Content::Team { .. })) => Scope::Team,
                Some((_, Content::Session { .. })) if focus == Focus::Composer => Scope::Text,
                Some((_, Content::Session { .. })) => Scope::Transcript,
                Some((pane, _)) if self.host.panes.copying == Some(pane) => Scope::History,
                Some(_) => Scope::Terminal,
            },
            (View::Review, _) => Scope::Review,
            (View::Log, _) => Scope::Log,
            (View::Rules, _) => Scope::Rules,
            (View::Profiles, _) => Scope::Profiles,
            (View::Channels, _) => Scope::Channels,
            (View::Memory, _) => Scope::Memory,
            (View::Queue, _) => Scope::Queue,
            (View::Schedules, _) => Scope::Schedules,
            (View::Away, _) => Scope::Away,
            (View::Sessions, Focus::List) => Scope::List,
            (View::Sessions, Focus::Transcript) => Scope::Transcript,
            (View::Sessions, Focus::Composer) => Scope::Text,
        }
    }

    pub(super) fn field(&mut self) -> Option<&mut Field> {
        let composing = self.scope() == Scope::Text;
        match self.layers.last_mut() {
            Some(layer) => layer.field(),
            None => composing.then_some(&mut self.host.composer.field),
        }
    }

    pub(super) fn keep_selections_valid(&mut self) {
        if let Some(session) = self.arriving.take_if(|session| self.host.board.sessions.contains_key(session))
        {
            self.set_filter("");
            (self.view, self.session, self.line_origin) = (View::Sessions, Some(session), None);
            self.focus = if self.surface.is_narrow { Focus::Transcript } else { Focus::List };
        }
        if self.view == View::Panes {
            self.follow_focus();
        }
        if self.selected().is_none() && self.view != View::Panes && self.scope() == Scope::Text {
            // The keys that follow are text, and must not act on another session.
            let field =
                Field::new(Shape::ManyLines, Source::Nothing).holding(&self.host.composer.take().text);
            let intro = "It was removed or archived elsewhere. Confirm to copy what you wrote.";
            self.layers.push(Dialog::layer("The session is gone", intro, field, Intent::Copy));
        }
        self.find_selection();
        if let Some(card) = self.card() {
            (self.approval, self.session) = (Some(card.id), Some(card.session));
        }
        if self.selected().is_none() && self.view != View::Panes {
            if self.view == View::Review {
                self.view = View::Sessions;
            }
            self.session = board::step(self.host.board.session_order(), None, 0);
            self.focus = Focus::List;
        }
        if self.view == View::Queue && self.task.is_none_or(|id| self.host.board.tasks.get(id).is_none()) {
            self.task = self.host.board.tasks.iter().next().map(|task| task.id);
        }
        if self.view == View::Schedules && self.selected_schedule().is_none() {
            self.schedule = self.host.board.schedules.keys().next().copied();
        }
        if self.view == View::Sessions && self.focus == Focus::Card && self.card().is_none() {
            self.focus = Focus::List;
        }
        let focused = self.focused_card().map(|card| card.id);
        self.card_shown.take_if(|(id, _)| Some(*id) != focused);
    }

    /// A list whose selection has gone selects its first row, on whichever host.
    fn find_selection(&mut self) {
        if !self.layers.is_empty() || self.others.is_empty() || self.arriving.is_some() {
            return;
        }
        self.turn_back();
        let board = &self.host.board;
        match self.view {
            View::Sessions if self.selected().is_none() && !self.is_host_chosen => {
                self.step_in(View::Sessions, 0);
                self.focus = Focus::List;
            }
            View::Queue if self.task.is_none_or(|id| board.tasks.get(id).is_none()) => {
                self.step_in(View::Queue, 0)
            }
            View::Schedules if self.selected_schedule().is_none() => self.step_in(View::Schedules, 0),
            View::Away => self.select_news(self.presence.place),
            View::Approvals if self.approval.is_none_or(|id| !board.approvals.contains_key(&id)) => {
                let first = self.fleet().approvals().into_iter().min_by_key(|(host, _)| host.is_offline());
                first
                    .map(|(host, first)| (host.id, first.id))
                    .into_iter()
                    .for_each(|one| self.select_approval(one));
            }
            _ => {}
        }
    }

    pub(super) fn forget_selections(&mut self) {
        (self.session, self.approval, self.task, self.arriving, self.jump, self.card_shown) =
            Default::default();
        (self.schedule, self.transcript, self.watched, self.last_search, self.is_host_chosen) =
            Default::default();
        (self.channels, self.changes, self.log, self.rules, self.profiles, self.memory) = Default::default();
        self.surface.forget_card();
        (self.profiles.cwd, self.memory.cwd) = (self.host.login.cwd.clone(), self.host.login.cwd.clone());
    }

    pub(super) fn select_session(&mut self, (host, session): (HostId, SessionId)) {
        self.turn_to(host);
        self.session = Some(session);
    }

    pub(super) fn select_approval(&mut self, (host, approval): (HostId, ApprovalId)) {
        self.turn_to(host);
        self.approval = Some(approval);
    }

    pub(super) fn select_task(&mut self, (host, task): (HostId, TaskId)) {
        self.turn_to(host);
        self.task = Some(task);
    }

    pub(super) fn select_schedule(&mut self, (host, schedule): (HostId, ScheduleId)) {
        self.turn_to(host);
        self.schedule = Some(schedule);
    }

    /// Moves through a list of all hosts.
    pub(super) fn step_in(&mut self, view: View, by: isize) {
        fn step<T, I: Copy + PartialEq>(
            all: Vec<(&Host, &T)>,
            id: fn(&T) -> I,
            from: Option<(HostId, I)>,
            by: isize,
        ) -> Option<(HostId, I)> {
            board::step(&Vec::from_iter(all.into_iter().map(|(host, item)| (host.id, id(item)))), from, by)
        }
        let (fleet, front) = (self.fleet(), Some(self.host.id));
        match view {
            View::Queue => {
                let all = Vec::from_iter(fleet.tasks().map(|(host, task)| (host.id, task)));
                board::step(&all, front.zip(self.task), by)
                    .into_iter()
                    .for_each(|task| self.select_task(task))
            }
            View::Schedules => step(fleet.schedules(), |one| one.id, front.zip(self.schedule), by)
                .into_iter()
                .for_each(|schedule| self.select_schedule(schedule)),
            View::Approvals => {
                step(fleet.approvals(), |one| one.id, front.zip(self.card().map(|card| card.id)), by)
                    .into_iter()
                    .for_each(|approval| self.select_approval(approval))
            }
            _ => step(fleet.sessions(), |session| session.id, front.zip(self.session), by)
                .into_iter()
                .for_each(|session| self.select_session(session)),
        }
    }

    pub(super) fn set_filter(&mut self, filter: &str) {
        self.is_host_chosen = false;
        self.others.iter_mut().chain([&mut self.host]).for_each(|host| host.board.set_filter(filter));
    }
}
