//! What a dialog's text does once it is confirmed.

use anyhow::{Result, anyhow, bail, ensure};
use clap::ValueEnum;

use super::{App, Effect, approvals, replies::Purpose};
use crate::{
    cockpit::layer::{Intent, Layer},
    command::{model_named, schedule::timing_of},
    config::keys::Command,
    model::{Answer, Arrangement, TaskState, limits},
    protocol::{
        HandoverRequest, HistoryOp, PaneOp, Request, ScheduleEdit, ScheduleOp, SessionOp, Target, TaskOp,
    },
};

impl App {
    pub(super) fn submit_dialog(&mut self, intent: Intent, text: String) -> Result<()> {
        let word = text.trim().to_owned();
        let has_offers = self.field().is_some_and(|field| !field.offers.is_empty());
        ensure!(
            !word.is_empty()
                || intent.is_file()
                || matches!(
                    intent,
                    Intent::Line
                        | Intent::Filter
                        | Intent::Recall
                        | Intent::Always(..)
                        | Intent::Comment { .. }
                        | Intent::RenameWindow(_)
                ),
            "Type something first{}.",
            if has_offers { ", or pick with the arrows" } else { "" }
        );
        let request = match intent {
            Intent::Rename(session) => Request::Session(session.into(), SessionOp::Rename(word)),
            Intent::Effort(session) => {
                Request::Session(session.into(), SessionOp::SetEffort(model_named(word)))
            }
            Intent::Model(session) => {
                Request::Session(session.into(), SessionOp::SetModel(model_named(word)))
            }
            Intent::EditTask(task, session)
                if self.host.board.tasks.get(task).is_none_or(|task| task.state != TaskState::Queued) =>
            {
                if let Some(Layer::Dialog(dialog)) = self.layers.last_mut() {
                    dialog.intent = Intent::Send(session);
                }
                bail!("{task} has left the queue meanwhile. Confirm again to send this as a new message.");
            }
            Intent::SendComments(session) => {
                self.await_in_layer(
                    self.submission(Target::Send(session.into()), Some(text), Vec::new()),
                    Purpose::Comments(session),
                );
                return Ok(());
            }
            Intent::Successor(request) => {
                self.fetch_handover(Box::new(HandoverRequest { profile: Some(word), ..*request }));
                return Ok(());
            }
            Intent::Handover { request, .. } => {
                Request::Past(HistoryOp::HandOver(Box::new(HandoverRequest {
                    handover: Some(text),
                    ..*request
                })))
            }
            Intent::Add(addition) => self.adding(addition, word),
            Intent::OpenPane => self.chosen_pane(&word)?,
            Intent::RenameWindow(pane) => Request::Pane(PaneOp::Arrange(pane, Arrangement::Rename(word))),
            Intent::TeamGoal(template) => {
                limits::check_prompt(&text)?;
                self.await_in_layer(
                    self.inspection(self.host.login.cwd.clone()),
                    Purpose::Players { template, goal: text },
                );
                return Ok(());
            }
            Intent::TeamAgent { template, goal } => self.new_team(template, goal, word),
            Intent::Land(session) => self.landing(session, &word)?,
            Intent::Send(session) => self.submission(Target::Send(session.into()), Some(text), Vec::new()),
            Intent::EditTask(task, _) => {
                limits::check_prompt(&text).map(|()| Request::Task(task, TaskOp::Edit(text)))?
            }
            Intent::EditSchedule(schedule) => {
                limits::check_prompt(&text)?;
                let edit = ScheduleEdit { prompt: Some(text), ..ScheduleEdit::default() };
                Request::Schedule(ScheduleOp::Edit(schedule.to_string(), edit))
            }
            Intent::Reschedule(schedule, zone) => {
                let edit = ScheduleEdit { timing: Some(timing_of(&word, &zone)?), ..ScheduleEdit::default() };
                Request::Schedule(ScheduleOp::Edit(schedule.to_string(), edit))
            }
            Intent::Mode(session) => {
                let mode = ValueEnum::from_str(&word, true)
                    .map_err(|_| anyhow!("There is no mode {word:?}; pick with the arrows."))?;
                Request::Session(session.into(), SessionOp::SetApprovals(mode))
            }
            Intent::Always(approval, reach) => approvals::always(approval, reach, &text)?,
            Intent::Deny(approval) => Request::Answer(approval, Answer::Deny { message: Some(word) }),
            Intent::Profile(intent) => match self.submit_profile(intent, text)? {
                Some(request) => request,
                None => return Ok(()),
            },
            Intent::Host => {
                let host = self.host_named(&word)?;
                self.layers.pop();
                self.choose_host(host);
                return Ok(());
            }
            Intent::OpenTemporaryFile(session) => return self.open_temporary_file(session, &word),
            Intent::Unarchive(all) => return self.choose_archived(all, &word),
            Intent::Timing => return self.take_timing(&word),
            Intent::Line if !word.is_empty() => return self.run_line(&word),
            local => {
                self.layers.pop();
                self.finish_locally(local, word);
                return Ok(());
            }
        };
        self.await_in_layer(request, Purpose::Layer);
        Ok(())
    }

    fn finish_locally(&mut self, intent: Intent, word: String) {
        match intent {
            Intent::Theme => self.effects.push(Effect::LoadTheme(word)),
            Intent::Copy => self.copy(word),
            Intent::TeamTemplate => self.ask_for_goal(word),
            Intent::Find => {
                self.host.panes.search = word;
                self.in_history(Command::FindAgain);
            }
            Intent::Comment { session, path, place, code } => {
                self.host.comments.entry(session).or_default().set(path, place, code, word);
                self.is_warned = false;
            }
            Intent::Reply { approval, questions, mut replies } => {
                replies.push(word);
                self.open_question(approval, questions, replies);
            }
            Intent::Attach => self.attach(&word),
            _ => {}
        }
    }
}
