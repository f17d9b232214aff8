//! The dialog before a landing: what would land where, and with which options.

mod draw;
pub mod outcome;

use anyhow::{Result, bail};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use strum::VariantArray;

use super::{Outcome, Progress, results};
use crate::{
    cockpit::{
        context::{Call, Canvas, Context, Flow, Overlay, Query, call, calls, requests},
        hosts::SessionKey,
        widgets::{Field, Pressed, step_wrapping},
    },
    config::keys::{Command, Scope},
    model::{CheckAnswer, CheckResult, LandOptions, Landing, MergeMethod, Preference, Session, SessionId},
    protocol::{LandOp, LandingPlan, Reply, Request},
};

#[derive(Clone, Copy, PartialEq, VariantArray)]
enum Row {
    How,
    Target,
    Message,
    /// This row can be changed only while a check is on offer.
    Check,
    Resolve,
    Push,
    PushFixes,
    MergeWhenGreen,
    /// Only for work whose own check fails.
    Force,
}

const METHODS: [Option<MergeMethod>; 4] =
    [None, Some(MergeMethod::Merge), Some(MergeMethod::Squash), Some(MergeMethod::Rebase)];

type LandAll = Box<dyn Fn(&mut Context, &LandOptions)>;

pub struct LandDialog {
    sessions: Vec<SessionKey>,
    /// Present for marked sessions, of which each keeps its own message.
    land_all: Option<LandAll>,
    row: Row,
    options: LandOptions,
    /// What has been typed of the name of a `Landing`.
    typed: String,
    target: Field,
    message: Field,
    /// The generated commit message that the field was last given.
    generated_message: String,
    takes_offered_check: bool,
    /// The preview, by the kind of landing and the target.
    plan: Query<(Landing, Option<String>), LandingPlan>,
    progress: Progress,
}

pub fn open_for_one(cx: &mut Context, session: &Session) {
    let mut dialog = LandDialog::new(vec![(cx.hosts.current, session.id)], None);
    dialog.options.is_winner = cx.board().race_of(session).is_some();
    if let Some(own) = session.open_pull_request() {
        (dialog.options.how, dialog.options.push_fixes) = (Landing::Pr, own.push_fixes);
        dialog.options.merge_when_green = own.merge_when_green;
    }
    cx.open(dialog);
}

pub fn open_for_many(
    cx: &mut Context,
    sessions: Vec<SessionKey>,
    land_all: impl Fn(&mut Context, &LandOptions) + 'static,
) {
    cx.open(LandDialog::new(sessions, Some(Box::new(land_all))));
}

impl LandDialog {
    fn new(sessions: Vec<SessionKey>, land_all: Option<LandAll>) -> Self {
        Self {
            sessions,
            land_all,
            row: Row::How,
            options: LandOptions { resolve: true, push_fixes: true, ..LandOptions::default() },
            typed: String::new(),
            target: Field::one_line(""),
            message: Field::many_lines(""),
            generated_message: String::new(),
            takes_offered_check: false,
            plan: Query::default(),
            progress: Progress::default(),
        }
    }

    fn all<'a>(&'a self, cx: &'a Context) -> impl Iterator<Item = &'a Session> {
        self.sessions.iter().filter_map(|key| Some(cx.hosts.session(*key)?.1))
    }

    /// The session whose plan is shown. With several, there is one only if all isolated ones are in one project of
    /// this host.
    fn planned(&self, cx: &Context) -> Option<SessionId> {
        let mut isolated = self.all(cx).filter(|one| one.isolation.is_some());
        let first = isolated.next()?;
        let is_here = self.sessions.iter().all(|(host, _)| *host == cx.hosts.current);
        (is_here && isolated.all(|other| other.origin() == first.origin())).then_some(first.id)
    }

    fn offered_check(&self) -> Option<&String> {
        self.plan.value()?.offered_check.as_ref().filter(|_| self.options.how.moves_target())
    }

    fn has_row(&self, row: Row, cx: &Context) -> bool {
        let how = self.options.how;
        match row {
            Row::How => true,
            Row::Target | Row::Check | Row::Resolve => how != Landing::Branch,
            Row::Message => self.land_all.is_none(),
            Row::Push => how.moves_target(),
            Row::PushFixes | Row::MergeWhenGreen => how == Landing::Pr,
            Row::Force => {
                how != Landing::Branch && self.all(cx).any(|one| one.work.check == Some(CheckResult::Failed))
            }
        }
    }

    fn step(&mut self, by: isize, cx: &Context) {
        self.row = Row::VARIANTS[step_wrapping(self.row as usize, by, Row::VARIANTS.len())];
        if !self.has_row(self.row, cx) || self.row == Row::Check && self.offered_check().is_none() {
            self.step(by, cx);
        }
    }

    /// Changes the value of a row that has no text.
    fn change_value(&mut self, by: isize) {
        let options = &mut self.options;
        match self.row {
            Row::How => {
                options.how =
                    Landing::VARIANTS[step_wrapping(options.how as usize, by, Landing::VARIANTS.len())]
            }
            Row::MergeWhenGreen => {
                let place =
                    METHODS.iter().position(|method| *method == options.merge_when_green).unwrap_or(0);
                options.merge_when_green = METHODS[step_wrapping(place, by, METHODS.len())];
            }
            Row::Check => self.takes_offered_check ^= true,
            Row::Resolve => options.resolve ^= true,
            Row::Push => options.push ^= true,
            Row::PushFixes => options.push_fixes ^= true,
            Row::Force => options.force ^= true,
            Row::Target | Row::Message => {}
        }
    }

    /// Chooses the `Landing` whose name starts with what was typed.
    fn select_by_typing(&mut self, letter: char) {
        let named = |start: String| {
            Some((*Landing::VARIANTS.iter().find(|how| how.to_string().starts_with(&start))?, start))
        };
        if let Some(found) = named(format!("{}{letter}", self.typed)).or_else(|| named(letter.into())) {
            (self.options.how, self.typed) = found;
        }
    }

    /// The options, without the values of hidden rows.
    fn chosen(&self) -> LandOptions {
        let how = self.options.how;
        let message = self.message.answer();
        LandOptions {
            onto: Some(self.target.answer()).filter(|name| !name.is_empty() && how != Landing::Branch),
            message: Some(message).filter(|text| !text.trim().is_empty() && *text != self.generated_message),
            push: self.options.push && how.moves_target(),
            push_fixes: self.options.push_fixes && how == Landing::Pr,
            merge_when_green: self.options.merge_when_green.filter(|_| how == Landing::Pr),
            ..self.options.clone()
        }
    }

    fn submit(&self, cx: &mut Context) -> Result<Outcome> {
        let mut options = self.chosen();
        let id = self.sessions[0].1;
        options.replaces_permissions =
            options.how == Landing::Pr && self.all(cx).any(|one| one.open_pull_request().is_some());
        options.check()?;
        if self.plan.value().is_some_and(|plan| plan.refusal.is_some()) {
            bail!("Mend that first. Its commands work on the : line too.");
        }
        if self.land_all.is_none() && self.has_row(Row::Force, cx) && !options.force {
            bail!("Its own check fails. Switch Force on to land it all the same.");
        }
        let project = self.planned(cx).and_then(|id| Some(cx.board().sessions.get(&id)?.origin().to_owned()));
        if let Some((check, cwd)) = self.offered_check().filter(|_| self.takes_offered_check).zip(project) {
            let preference = Some(Preference::Check(Some(CheckAnswer::Command(check.clone()))));
            requests::quietly(cx, Request::Project { cwd, preference, environment: cx.environment() });
        }
        Ok(match &self.land_all {
            Some(land_all) => {
                land_all(cx, &options);
                Outcome::Close
            }
            None => Outcome::Wait(results::run(cx, calls::land(cx, id, LandOp::join(options)), None)),
        })
    }
}

impl Overlay for LandDialog {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        let command = cx.bound(Scope::Text, key);
        if !self.progress.admits(command) {
            return Flow::Stay;
        }
        let row = self.row;
        let pressed = match (self.field(), key.code) {
            (_, KeyCode::BackTab) => Pressed::Edge(-1),
            (Some(field), _) => field.press(key, command),
            (None, KeyCode::Up) => Pressed::Edge(-1),
            (None, KeyCode::Down) => Pressed::Edge(1),
            (None, KeyCode::Left | KeyCode::Right | KeyCode::Char(' ')) => {
                self.change_value(if key.code == KeyCode::Left { -1 } else { 1 });
                Pressed::Handled
            }
            (None, KeyCode::Char(letter)) if row == Row::How && command.is_none() => {
                self.select_by_typing(letter);
                Pressed::Handled
            }
            (None, _) => command.map_or(Pressed::Handled, Pressed::Command),
        };
        match pressed {
            Pressed::Edge(by) => self.step(by, cx),
            Pressed::Command(Command::Complete) => self.step(1, cx),
            Pressed::Command(Command::Send) => {
                let outcome = self.submit(cx);
                return self.progress.begin(outcome);
            }
            Pressed::Command(Command::Leave) => return Flow::Close,
            _ => {}
        }
        Flow::Stay
    }

    fn field(&mut self) -> Option<&mut Field> {
        match self.row {
            Row::Target => Some(&mut self.target),
            Row::Message => Some(&mut self.message),
            _ => None,
        }
    }

    fn fetch(&mut self, cx: &mut Context) -> Flow {
        let LandOptions { how, onto, .. } = self.chosen();
        // The three kinds that move the target share one plan. None is fetched while the target is being typed.
        let key = (if how.moves_target() { Landing::Merge } else { how }, onto);
        let key = self.plan.asked().filter(|_| self.row == Row::Target).cloned().unwrap_or(key);
        if let Some(id) = self.planned(cx)
            && self.plan.fetch(cx, key, |cx, (how, onto)| preview(cx, id, *how, onto.clone()))
            && let Some(plan) = self
                .plan
                .value()
                .filter(|_| self.land_all.is_none() && self.message.answer() == self.generated_message)
        {
            self.message.set_text(&plan.message);
            self.generated_message = self.message.answer();
        }
        self.progress.take_reply()
    }

    fn draw(&mut self, canvas: &mut Canvas, bounds: Rect) {
        draw::dialog(self, canvas, bounds);
    }
}

fn preview(cx: &Context, id: SessionId, how: Landing, onto: Option<String>) -> Call<LandingPlan> {
    let op = LandOp::Preview(LandOptions { how, onto, ..LandOptions::default() }.into());
    call!(calls::land(cx, id, op), Reply::LandingPlan(plan) => *plan)
}
