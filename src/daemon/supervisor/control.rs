//! What the operator does to sessions that exist.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Handled, Supervisor};
use crate::{
    agent::Order,
    daemon::{machine::Input, projects::Change, runs::Renewal},
    model::{Actor, BudgetScope, EventBody, Outcome, Session, SessionId, SessionRef, limits},
    protocol::{Recipient, Reply, SessionOp, Topic, Update},
    store::Write,
};

impl Supervisor {
    pub(super) fn on_session(&mut self, session: &SessionRef, op: &SessionOp) -> Result<Handled> {
        let id = self.sessions.find(session)?;
        let name = self.sessions[id].name.clone();
        let has_process = self.runs.get(id).is_some();
        Ok(Handled::done(match op {
            SessionOp::Show => {
                return Ok(Handled::Reply(Reply::Session(Box::new(self.sessions[id].clone()))));
            }
            SessionOp::Remove | SessionOp::ShowHandover | SessionOp::CorrectHandover(..)
                if self.chores.holds(id) =>
            {
                return Ok(Handled::AfterChore(id));
            }
            SessionOp::Stop | SessionOp::Remove if has_process => {
                self.step(id, Input::Halt(Outcome::Interrupted(None)));
                return Ok(Handled::AfterExit(id));
            }
            SessionOp::Stop => {
                self.withdraw_sandbox_cards(id);
                self.sessions.change(id, &mut self.journal, Session::stop_if_idle);
                format!("Stopped {name}{}", self.unreviewed(id).unwrap_or_default())
            }
            SessionOp::Remove => {
                let kept = if self.sessions[id].isolation.is_some() {
                    ". Its checkout stays until `pilothouse clean`"
                } else {
                    ""
                };
                self.leave_team(id);
                self.queue.forget(id, &mut self.journal).iter().for_each(|task| self.end_run(task));
                self.budgets.remove(BudgetScope::Session(id), &mut self.journal);
                let paused: String = self
                    .pause_schedules_of(id)
                    .iter()
                    .map(|name| format!(". The schedule {name} is paused"))
                    .collect();
                self.close_panes_of(id);
                self.withdraw_sandbox_cards(id);
                let unreviewed = self.unreviewed(id).unwrap_or_default();
                self.remove_sandbox_folders(id);
                self.sessions.remove(id, &mut self.journal);
                format!("Removed {name}{kept}{paused}{unreviewed}")
            }
            SessionOp::Rename(new) => {
                self.sessions.rename(id, new.clone(), &mut self.journal)?;
                format!("Renamed {name} to {new}")
            }
            SessionOp::Archive(archived) => {
                if *archived {
                    ensure!(!self.sessions[id].state.is_busy(), "{name} is at work; stop it first");
                    self.queue.check_empty(id).with_context(|| format!("cannot archive {name}"))?;
                    self.archive(id);
                }
                self.sessions.change(id, &mut self.journal, |session| session.archived = *archived);
                match archived {
                    true => {
                        format!("Archived {name}; `pilothouse session archive {id} --undo` brings it back")
                    }
                    false => format!("Brought back {name}"),
                }
            }
            SessionOp::SetModel(model) => {
                ensure!(
                    model.as_ref().is_none_or(|model| !model.trim().is_empty()),
                    "the model's name is empty"
                );
                self.tune(id, |session| (session.model, session.active_model) = (model.clone(), None));
                self.queue.hasten(id, &mut self.journal);
                format!("{name} now uses {}", model.as_deref().unwrap_or("its agent's default model"))
            }
            SessionOp::SetEffort(effort) => {
                let agent = self.config.registry.get(&self.sessions[id].agent)?;
                effort.iter().try_for_each(|effort| agent.check_effort(effort))?;
                self.tune(id, |session| session.effort.clone_from(effort));
                format!("{name} now works with {} effort", effort.as_deref().unwrap_or("its agent's default"))
            }
            SessionOp::SetPlanMode(on) => {
                self.tune(id, |session| session.plan_mode = *on);
                format!("Plan mode is {} in {name}", if *on { "on" } else { "off" })
            }
            SessionOp::SetApprovals(mode) => {
                mode.check(self.sessions[id].sandbox)?;
                self.sessions.change(id, &mut self.journal, |session| session.approvals = *mode);
                self.record_event(
                    id,
                    Actor::Operator,
                    None,
                    EventBody::info(format!("Approvals are now {mode}.")),
                );
                format!("{name} is now in {mode} mode{}", self.reconsider())
            }
            SessionOp::Mount(shared) => self.mount(id, std::slice::from_ref(shared), false)?,
            SessionOp::Unmount(path) => self.unmount(id, path)?,
            SessionOp::ListTemporaryFiles => return self.list_temporary_files(id),
            SessionOp::SumUp(sequel, shell) => return self.sum_up(id, *sequel, shell),
            SessionOp::Compact(shell) => return self.compact(id, shell),
            SessionOp::ShowHandover => {
                let text = self.sessions[id]
                    .handover
                    .clone()
                    .with_context(|| format!("no summary waits for {name}'s next prompt"))?;
                return Ok(Handled::Reply(Reply::Text(Some(text))));
            }
            SessionOp::CorrectHandover(text, shell) => return self.correct_handover(id, text, shell),
            SessionOp::SaveDraft(draft) => {
                ensure!(draft.len() <= limits::PROMPT, "the draft is too long to keep");
                self.journal.write(Write::Draft(id, draft.clone()));
                self.journal.push(Topic::Events, Update::Draft(id, draft.clone()));
                String::new()
            }
        }))
    }

    fn tune(&mut self, id: SessionId, edit: impl FnOnce(&mut Session)) {
        self.sessions.change(id, &mut self.journal, edit);
        if let Some(run) = self.runs.get(id) {
            run.order(Order::Tune(self.sessions[id].tuning()), &mut self.journal);
        }
    }

    /// For a session that is at rest.
    pub(super) fn archive(&mut self, id: SessionId) {
        self.step(id, Input::Retire);
        self.close_panes_of(id);
        self.withdraw_sandbox_cards(id);
        self.sessions.change(id, &mut self.journal, |session| session.archived = true);
    }

    pub(super) fn follow_project(&mut self, change: &Change) -> Handled {
        for id in Vec::from_iter(self.sessions.iter().map(|session| session.id)) {
            let before = self.sessions[id].clone();
            self.sessions.change(id, &mut self.journal, |session| match change {
                Change::Moved(moved) => session.relocate(moved),
                Change::Linked { worktree, project } if session.origin() == worktree => {
                    session.main_worktree = Some(project.clone())
                }
                Change::Linked { .. } => {}
            });
            if self.sessions[id] != before {
                self.runs.renew(id, Renewal::Required);
            }
        }
        if let Change::Moved(moved) = change {
            for id in Vec::from_iter(self.schedules.iter().map(|schedule| schedule.id)) {
                self.schedules.change(id, &mut self.journal, |schedule| {
                    if let Recipient::NewSession(wish) = &mut schedule.to {
                        wish.cwd = moved.of(&wish.cwd);
                    }
                });
            }
            self.journal.write(Write::Relocate(moved.clone()));
            self.refresh_rules();
        }
        Handled::done(String::new())
    }

    pub(super) fn trust(&mut self, workspace: &Path, trusted: bool) -> Handled {
        self.journal.write(Write::Trust { workspace: workspace.to_owned(), trusted });
        for session in
            self.running().into_iter().filter(|session| self.sessions[*session].project() == workspace)
        {
            self.runs.renew(session, if trusted { Renewal::Wanted } else { Renewal::Required });
        }
        Handled::done(match trusted {
            true => format!("{} is trusted, from each session's next task on", workspace.display()),
            false => format!(
                "{} is not trusted, except by an agent whose own settings trust it",
                workspace.display()
            ),
        })
    }
}
