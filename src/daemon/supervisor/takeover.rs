//! Moves a session into its agent's own interface, and back. A session has one process at a time, so its
//! conversation never has two writers.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use super::{Handled, Supervisor};
use crate::{
    daemon::{launch::Attendance, machine::Input},
    model::{Actor, Arrangement, Content, Environment, EventBody, Outcome, Problem, SessionId},
};

impl Supervisor {
    pub(super) fn is_attended(&self, id: SessionId) -> bool {
        self.runs.get(id).is_some_and(|run| run.is_attended)
    }

    /// Ends its process, and any open turn with `outcome`, so that another process can have the conversation.
    pub(super) fn vacate(&mut self, id: SessionId, outcome: Outcome) {
        self.step(id, Input::Retire);
        self.step(id, Input::Halt(outcome));
    }

    pub(super) fn take_over(&mut self, id: SessionId, shell: &Environment) -> Result<Handled> {
        let (session, desktop) = (self.sessions[id].clone(), &self.panes.desktop);
        let mut launch = self.launch_of(id).map_err(|problem| anyhow!(problem.detail))?;
        ensure!(
            launch.entry.agent.driver.can_be_attended(),
            "{} has no interface of its own that can take a conversation over",
            launch.entry.agent.title
        );
        ensure!(
            session.head().fork_at.is_none(),
            "the conversation of {} goes back only with its next prompt; send one first",
            session.name
        );
        let own = desktop.panes.iter().filter(|(_, pane)| pane.content.is_talk_of(id));
        let own = own
            .max_by_key(|(pane, shown)| {
                (shown.content.is_terminal(), desktop.focused().is_some_and(|(focused, _)| focused == **pane))
            })
            .map(|(pane, _)| *pane);
        desktop.check_room(own.is_none().into())?;
        let is_new = !self.is_attended(id) || self.is_ending(id);
        if self.chores.holds(id) {
            return Ok(Handled::AfterChore(id));
        } else if is_new && self.runs.get(id).is_some() {
            self.vacate(id, Outcome::Interrupted(None));
            return Ok(Handled::AfterExit(id));
        }
        let (terminal, content) = (
            is_new.then(|| self.panes.new_terminal(self.config.scrollback)).transpose()?,
            Content::Takeover { session: id },
        );
        let pane = self.panes.change(&mut self.journal, |desktop| {
            let pane = own.unwrap_or_else(|| desktop.open(content.clone(), session.cwd, None));
            desktop.panes.entry(pane).and_modify(|pane| (pane.content, pane.running) = (content, true));
            desktop.arrange(pane, &Arrangement::Focus).map(|()| pane)
        })?;
        if let Some((terminal, side)) = terminal {
            (launch.shell, launch.attendance) =
                (Some(Arc::new(shell.clone())), Some(Attendance { side, terminal: terminal.clone() }));
            self.panes.terminals.insert(pane, terminal);
            self.settle_debt(id);
            self.record_event(
                id,
                Actor::Operator,
                None,
                EventBody::info("You took over, in the agent's own interface."),
            );
            self.runs.launch(launch, self.config.patience, &mut self.journal);
        }
        Ok(self.arranged(Some(pane), format!("{} is in its own interface, in the pane {pane}", session.name)))
    }

    pub(super) fn hand_back(&mut self, id: SessionId) -> Result<Handled> {
        if self.is_attended(id) {
            self.vacate(id, Outcome::Cancelled);
            return Ok(Handled::AfterExit(id));
        }
        Ok(self.arranged(None, format!("{} is supervised", self.sessions[id].name)))
    }

    /// Its interface has gone. Without a detail, that was in the ordinary way.
    pub(super) fn handed_back(&mut self, id: SessionId, problem: &Problem) {
        let body = match problem.detail.is_empty() || self.is_ending(id) {
            true => EventBody::info("You handed back."),
            false => EventBody::warning(&problem.detail),
        };
        self.record_event(id, Actor::Operator, None, body);
        self.panes.change(&mut self.journal, |desktop| {
            for pane in
                desktop.panes.values_mut().filter(|pane| pane.content == Content::Takeover { session: id })
            {
                (pane.content, pane.running) = (Content::Session { session: id }, false);
            }
        });
    }
}
