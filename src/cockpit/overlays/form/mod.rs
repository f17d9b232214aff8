//! The form for a new session, now or on a schedule.

pub mod attach;
mod draw;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use strum::VariantArray;

use super::{Outcome, Progress, confirm, results};
use crate::{
    cockpit::{
        context::{Canvas, Context, Flow, Overlay, calls, requests},
        hosts::{HostId, Pending},
        selection::select_host,
        widgets::{Field, Pressed, Source, around},
    },
    command::model_named,
    config::keys::{Command, Key, Scope},
    model::{ApprovalMode, SandboxLevel, Session, TaskOptions, Timing, Zone, limits},
    protocol::{
        AgentStatus, CompletionKind, Folder, Missed, NewSchedule, NewSession, Recipient, Reply, Request,
        ScheduleOp, Target, Trust,
    },
};

#[derive(Clone, Copy, PartialEq, VariantArray)]
enum Row {
    /// Only where there are several.
    Host,
    Agent,
    Task,
    Folder,
    Model,
    Effort,
    Name,
    Approvals,
    PlanMode,
    Isolate,
}

pub struct Form {
    row: Row,
    opened_on: HostId,
    agents: Vec<AgentStatus>,
    /// Counts presses, which can come before the agents do.
    choice: isize,
    task: Field,
    folder: Field,
    model: Field,
    effort: Field,
    name: Field,
    /// None is the default.
    approvals: Option<ApprovalMode>,
    plan_mode: bool,
    /// None until it is chosen or offered.
    isolate: Option<bool>,
    /// Why isolation was offered.
    offer: Option<String>,
    /// With one, it makes a schedule.
    timing: Option<Timing>,
    images: Vec<PathBuf>,
    /// What the session would meet in its folder, which is asked first.
    inspection: Pending<(), Folder>,
    progress: Progress,
}

pub fn open(cx: &mut Context, timing: Option<Timing>) {
    let (task, images) = cx.recent.form.take().unwrap_or_else(|| (Field::many_lines(""), Vec::new()));
    let [folder, model, effort, name] = [""; 4].map(Field::one_line);
    let mut form = Form {
        row: Row::Agent,
        opened_on: cx.hosts.current,
        agents: Vec::new(),
        choice: 0,
        task,
        folder,
        model,
        effort,
        name,
        approvals: None,
        plan_mode: false,
        isolate: None,
        offer: None,
        timing,
        images,
        inspection: Pending::default(),
        progress: Progress::default(),
    };
    form.start_over(cx);
    cx.open(form);
}

impl Form {
    /// Takes the folder and the agents of the current host.
    fn start_over(&mut self, cx: &mut Context) {
        let start = &cx.host().login.cwd;
        self.folder = Field::completing(CompletionKind::Folder, start).holding(&cx.path(start));
        (self.agents, self.choice, self.offer) = Default::default();
        calls::inspect(cx, None)
            .then(cx, |cx, folder| cx.update(|form: &mut Self, cx| form.set_agents(folder.agents, cx)));
    }

    /// A host names its folder only after a while. A form that was opened before that, in `guess`, follows.
    pub fn follow_folder(&mut self, guess: &Path, cx: &mut Context) {
        if self.cwd(cx) == guess || self.folder.is_empty() {
            self.start_over(cx);
        }
    }

    fn cwd(&self, cx: &Context) -> PathBuf {
        calls::surroundings(cx).path(self.folder.answer().as_ref())
    }

    fn agent(&self) -> Option<&AgentStatus> {
        self.agents.get(self.choice.checked_rem_euclid(self.agents.len().cast_signed())?.unsigned_abs())
    }

    /// Keeps the agent that is chosen, or else starts from the last one that was used.
    fn set_agents(&mut self, agents: Vec<AgentStatus>, cx: &Context) {
        let place =
            |name| agents.iter().position(|agent| Some(&agent.name) == name).unwrap_or(0).cast_signed();
        self.choice = self
            .agent()
            .map_or(self.choice + place(cx.recent.agent.as_ref()), |agent| place(Some(&agent.name)));
        self.agents = agents;
    }

    fn step(&mut self, by: isize, cx: &Context) {
        if let Some(field) = self.field() {
            field.dismiss();
        }
        self.row = Row::VARIANTS[around(self.row as usize, by, Row::VARIANTS.len())];
        if self.row == Row::Host && !cx.hosts.are_several() {
            self.step(by, cx);
        }
    }

    /// Changes the value of a row that has no text.
    fn turn(&mut self, by: isize, cx: &mut Context) {
        match self.row {
            Row::Host => {
                let place = cx.hosts.all.iter().position(|host| host.id == cx.hosts.current).unwrap_or(0);
                select_host(cx, cx.hosts.all[around(place, by, cx.hosts.all.len())].id);
                self.start_over(cx);
            }
            Row::Agent => self.choice += by,
            Row::Approvals => {
                let place = around(
                    self.approvals.map_or(0, |mode| mode as usize + 1),
                    by,
                    ApprovalMode::VARIANTS.len() + 1,
                );
                self.approvals = place.checked_sub(1).map(|place| ApprovalMode::VARIANTS[place]);
            }
            Row::Isolate => self.isolate = Some(self.isolate != Some(true)),
            _ => self.plan_mode = !self.plan_mode,
        }
    }

    /// Goes on now that the folder is known.
    fn check(&mut self, folder: Folder, cx: &mut Context) -> Result<Outcome> {
        self.set_agents(folder.agents, cx);
        let Some(agent) = self.agent().cloned() else { return Ok(Outcome::Stay) };
        let may_write = |session: &&Session| {
            let has_work = session.state.is_busy() || cx.board().tasks.count_queued_of(session.id) > 0;
            has_work && session.workspace == folder.workspace && session.sandbox != SandboxLevel::ReadOnly
        };
        let rival =
            cx.board().sessions.values().filter(may_write).min_by_key(|session| !session.state.is_busy());
        if let Some(rival) =
            rival.filter(|_| folder.is_repository && self.isolate.is_none() && self.timing.is_none())
        {
            let does = if rival.state.is_busy() { "is at work" } else { "has tasks queued" };
            (self.row, self.isolate) = (Row::Isolate, Some(true));
            self.offer = Some(format!(
                "{} {does} in this folder. In a checkout of its own, this session cannot get in its way. Switch that off to share the folder.",
                rival.name
            ));
            return Ok(Outcome::Stay);
        }
        cx.recent.agent = Some(agent.name);
        if let Some(how_to_get) = agent.missing {
            bail!(how_to_get);
        }
        ensure!(self.timing.is_none() || self.images.is_empty(), "A schedule takes no images.");
        limits::check_prompt(&self.task.text())?;
        if agent.trust != Trust::Unasked {
            return Ok(self.submit(None, cx));
        }
        let text = format!(
            "{}\n\nA repository can bring hooks, MCP servers and allow rules, which run without asking. They load \
             only in a folder that you trust. Its instructions load either way.\n\nYou are asked once; `:trust add` and `:trust remove` change it.",
            cx.path(&folder.workspace)
        );
        confirm::ask(cx, "Trust this folder?", text, ["trust it", "start without them"], |cx, trust| {
            cx.update(move |form: &mut Self, cx| form.progress.begin(Ok(form.submit(Some(trust), cx))))
        });
        Ok(Outcome::Stay)
    }

    fn submit(&self, trust: Option<bool>, cx: &mut Context) -> Outcome {
        let given = |field: &Field| Some(field.answer()).filter(|text| !text.is_empty());
        let mut session = NewSession {
            profile: self.agent().map(|agent| agent.name.clone()),
            cwd: self.cwd(cx),
            name: given(&self.name),
            model: given(&self.model).and_then(model_named),
            effort: given(&self.effort).and_then(model_named),
            plan_mode: self.plan_mode,
            approvals: self.approvals,
            isolate: self.isolate == Some(true),
            trust,
            ..NewSession::default()
        };
        let request = match self.timing.clone() {
            None => calls::submit(cx, Target::New(session.into()), Some(&self.task.text()), &self.images),
            Some(timing) => Request::Schedule(ScheduleOp::Add(Box::new(NewSchedule {
                name: session.name.take(),
                timing,
                zone: Zone::here(),
                missed: Missed::default(),
                to: Recipient::NewSession(session.into()),
                prompt: self.task.text(),
                options: TaskOptions::default(),
                report: None,
                environment: cx.environment(),
            }))),
        };
        Outcome::Wait(requests::command(cx, request.clone(), move |cx, done| match &done.reply {
            Reply::Submitted(submitted) if done.is_awaited => cx.selected.arriving = Some(submitted.session),
            _ => results::show(cx, &request, done, None),
        }))
    }
}

impl Overlay for Form {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        let (command, row) = (cx.bound(Scope::Text, key), self.row);
        if self.inspection.is_waiting() && command != Some(Command::Leave) || !self.progress.admits(command) {
            return Flow::Stay;
        }
        self.inspection = Pending::default();
        let pressed = match (self.field(), key.code) {
            (_, KeyCode::BackTab) => Pressed::Edge(-1),
            (Some(field), _) if !field.offers.is_empty() && command == Some(Command::Leave) => {
                field.dismiss();
                Pressed::Handled
            }
            (Some(field), _) => field.press(key, command),
            (None, KeyCode::Up) => Pressed::Edge(-1),
            (None, KeyCode::Down) => Pressed::Edge(1),
            (None, KeyCode::Left | KeyCode::Right | KeyCode::Char(' ')) => {
                self.turn(if key.code == KeyCode::Left { -1 } else { 1 }, cx);
                Pressed::Handled
            }
            // Typing goes to the task at once.
            (None, _) if Key::from(key).is_text() => {
                self.row = Row::Task;
                self.task.press(key, command)
            }
            (None, _) => command.map_or(Pressed::Handled, Pressed::Command),
        };
        match pressed {
            Pressed::Edge(by) => self.step(by, cx),
            Pressed::Command(Command::Complete) => self.step(1, cx),
            Pressed::Command(Command::Clear) => self.images.retain(|_| row != Row::Task),
            Pressed::Command(Command::Send) if row == Row::Host => self.row = Row::Agent,
            Pressed::Command(Command::Send) if row == Row::Agent || self.task.text().trim().is_empty() => {
                self.row = Row::Task
            }
            Pressed::Command(Command::Send) => {
                self.inspection = calls::inspect(cx, Some(&self.cwd(cx))).fetch(cx, ())
            }
            Pressed::Command(Command::Attach) => attach::ask(cx, self.cwd(cx), |cx, path| {
                cx.update(|form: &mut Self, _| form.images.push(path))
            }),
            Pressed::Command(Command::Leave) => {
                select_host(cx, self.opened_on);
                let task = std::mem::replace(&mut self.task, Field::many_lines(""));
                cx.recent.form = (!task.is_empty()).then(|| (task, std::mem::take(&mut self.images)));
                return Flow::Close;
            }
            _ => {}
        }
        Flow::Stay
    }

    fn field(&mut self) -> Option<&mut Field> {
        match self.row {
            Row::Task => Some(&mut self.task),
            Row::Folder => Some(&mut self.folder),
            Row::Model => Some(&mut self.model),
            Row::Effort => Some(&mut self.effort),
            Row::Name => Some(&mut self.name),
            Row::Host | Row::Agent | Row::Approvals | Row::PlanMode | Row::Isolate => None,
        }
    }

    fn paste(&mut self, _: &str) -> bool {
        if self.row == Row::Agent {
            self.row = Row::Task;
        }
        false
    }

    fn fetch(&mut self, cx: &mut Context) -> Flow {
        // Completion follows the agent and the folder that are chosen.
        if let Some(agent) = self.agent().map(|agent| agent.agent.clone()) {
            let cwd = self.cwd(cx);
            self.model.source = Source::Whole(CompletionKind::Model(agent.clone()), cwd.clone());
            self.effort.source = Source::Whole(CompletionKind::Effort(agent.clone()), cwd.clone());
            self.task.source = Source::Prompt { agent, cwd };
        }
        if let Some(((), result)) = self.inspection.take() {
            let outcome = result.map_err(anyhow::Error::msg).and_then(|folder| self.check(folder, cx));
            self.progress.begin(outcome);
        }
        self.progress.take_reply()
    }

    fn outlives_ids(&self) -> bool {
        true
    }

    fn draw(&mut self, canvas: &mut Canvas, bounds: Rect) {
        draw::form(self, canvas, bounds);
    }
}
