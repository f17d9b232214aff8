//! The form for a new session, now or on a schedule.

pub mod attach;
mod draw;
mod issue;
mod questions;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use strum::VariantArray;

use self::{issue::Issue, questions::Questions};
use super::{Outcome, Progress, results};
use crate::{
    cockpit::{
        context::{Canvas, Context, Flow, Overlay, RequestKind, calls, requests, show_refusal},
        hosts::{HostId, Pending},
        selection::select_host,
        widgets::{Field, Pressed, Source, step_wrapping},
    },
    command::unless_default,
    config::keys::{Command, Key, Scope},
    model::{ApprovalMode, FormChoices, SandboxLevel, Session, TaskOptions, Timing, Zone, limits},
    protocol::{
        AgentStatus, CompletionKind, Folder, Missed, NewSchedule, NewSession, Recipient, Reply, Request,
        ScheduleOp, Target,
    },
};

#[derive(Clone, Copy, PartialEq, VariantArray)]
enum Row {
    /// Only with several hosts.
    Host,
    Agent,
    Task,
    Folder,
    Model,
    Effort,
    Name,
    /// Not for a schedule.
    Issue,
    Approvals,
    PlanMode,
    Isolate,
    /// `From` and `Branch` are only for an isolated session.
    From,
    Branch,
}

pub struct Form {
    row: Row,
    opened_on: HostId,
    agents: Vec<AgentStatus>,
    /// The chosen agent, as a count of presses, since those can come before the agents are listed.
    choice: isize,
    is_agent_chosen: bool,
    task: Field,
    folder: Field,
    issue: Option<Issue>,
    model: Field,
    effort: Field,
    name: Field,
    from: Field,
    branch: Field,
    /// None is the default.
    approvals: Option<ApprovalMode>,
    plan_mode: bool,
    /// None until it is chosen.
    isolate: Option<bool>,
    /// Says which other session is at work in the project, if one is.
    occupant: Option<String>,
    /// The folder that was last asked about, and what the form has taken from its project's last session.
    inspected: PathBuf,
    remembered: FormChoices,
    questions: Questions,
    /// With a timing, the form makes a schedule.
    timing: Option<Timing>,
    images: Vec<PathBuf>,
    /// The last look at the folder, which comes before the form is sent.
    inspection: Pending<(), Folder>,
    /// The request for the forge's issues. The form stays open when it ends.
    listing: Pending,
    progress: Progress,
}

pub fn open(cx: &mut Context, timing: Option<Timing>) {
    let (task, images) = cx.recent.form.take().unwrap_or_else(|| (Field::many_lines(""), Vec::new()));
    let [folder, model, effort, name, from, branch] = [""; 6].map(Field::one_line);
    let mut form = Form {
        row: Row::Agent,
        opened_on: cx.hosts.current,
        agents: Vec::new(),
        choice: 0,
        is_agent_chosen: false,
        task,
        folder,
        issue: None,
        model,
        effort,
        name,
        from,
        branch,
        approvals: None,
        plan_mode: false,
        isolate: None,
        occupant: None,
        inspected: PathBuf::new(),
        remembered: FormChoices::default(),
        questions: Questions::default(),
        timing,
        images,
        inspection: Pending::default(),
        listing: Pending::default(),
        progress: Progress::default(),
    };
    form.start_over(cx);
    cx.open(form);
}

impl Form {
    /// Takes the folder and the agents of the current host.
    fn start_over(&mut self, cx: &mut Context) {
        let start = cx.path(cx.start_folder());
        self.folder = Field::completing(CompletionKind::Folder, &cx.host().login.cwd).holding(&start);
        (self.agents, self.choice, self.is_agent_chosen, self.occupant) = Default::default();
        self.inspect(cx);
    }

    /// A folder that does not exist is refused once the form is sent.
    fn inspect(&mut self, cx: &mut Context) {
        let cwd = self.cwd(cx);
        // An issue's number means something only in its project.
        self.issue.take_if(|_| self.inspected != cwd);
        self.inspected.clone_from(&cwd);
        let is_first = self.agents.is_empty();
        calls::inspect(cx, Some(&cwd)).send_to(cx, cx.hosts.current, RequestKind::Read, move |cx, result| {
            match result {
                Ok(folder) => cx.update(move |form: &mut Self, cx| {
                    if form.inspected == cwd {
                        form.take_defaults(folder, cx);
                    }
                }),
                Err(refusal) if is_first => show_refusal(cx, cx.hosts.current, refusal),
                Err(_) => {}
            }
        });
    }

    /// Each row that the operator has left alone takes what they last chose in this project.
    fn take_defaults(&mut self, folder: Folder, cx: &Context) {
        self.occupant = occupant(cx, &folder).filter(|_| self.timing.is_none());
        let mut last = folder.choices.filter(|_| self.timing.is_none()).unwrap_or_default();
        self.set_agents(folder.agents, cx);
        if let Some(place) =
            self.agents.iter().position(|agent| agent.name == last.profile && !self.is_agent_chosen)
        {
            self.choice = place.cast_signed();
        }
        if self.agent().is_none_or(|agent| agent.name != last.profile) {
            (last.model, last.effort) = Default::default();
        }
        self.replace_remembered(last);
    }

    fn replace_remembered(&mut self, new: FormChoices) {
        let old = std::mem::replace(&mut self.remembered, new.clone());
        for (field, old, new) in
            [(&mut self.model, old.model, new.model), (&mut self.effort, old.effort, new.effort)]
        {
            if field.answer() == old {
                field.set_text(&new);
            }
        }
        if self.approvals == old.approvals {
            self.approvals = new.approvals;
        }
        if self.plan_mode == old.plan_mode {
            self.plan_mode = new.plan_mode;
        }
    }

    fn is_isolated(&self) -> bool {
        self.isolate.unwrap_or(self.remembered.isolate || self.occupant.is_some() || self.issue.is_some())
    }

    fn has_row(&self, row: Row, cx: &Context) -> bool {
        match row {
            Row::Host => cx.hosts.are_several(),
            Row::Issue => self.timing.is_none(),
            Row::From | Row::Branch => self.is_isolated(),
            _ => true,
        }
    }

    /// A host reports its folder only after a while. A form that still has the earlier `guess` moves to that
    /// folder.
    pub fn follow_folder(&mut self, guess: &Path, cx: &mut Context) {
        if self.cwd(cx) == guess && cx.start_folder() != guess || self.folder.is_empty() {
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
        self.row = Row::VARIANTS[step_wrapping(self.row as usize, by, Row::VARIANTS.len())];
        if !self.has_row(self.row, cx) {
            self.step(by, cx);
        }
    }

    /// Changes the value of a row that has no text.
    fn change_value(&mut self, by: isize, cx: &mut Context) {
        match self.row {
            Row::Host => {
                let place = cx.hosts.all.iter().position(|host| host.id == cx.hosts.current).unwrap_or(0);
                select_host(cx, cx.hosts.all[step_wrapping(place, by, cx.hosts.all.len())].id);
                self.start_over(cx);
            }
            Row::Agent => {
                (self.choice, self.is_agent_chosen) = (self.choice + by, true);
                // A model and its levels of effort belong to one agent.
                self.replace_remembered(FormChoices {
                    model: String::new(),
                    effort: String::new(),
                    ..self.remembered.clone()
                });
            }
            Row::Approvals => {
                let place = step_wrapping(
                    self.approvals.map_or(0, |mode| mode as usize + 1),
                    by,
                    ApprovalMode::VARIANTS.len() + 1,
                );
                self.approvals = place.checked_sub(1).map(|place| ApprovalMode::VARIANTS[place]);
            }
            Row::Issue if self.issue.take().is_some() => {}
            Row::Issue => {
                let take = |cx: &mut Context, issue| cx.update(|form: &mut Self, _| form.issue = Some(issue));
                self.listing = issue::pick(cx, self.cwd(cx), take);
            }
            Row::Isolate => self.isolate = Some(!self.is_isolated()),
            _ => self.plan_mode = !self.plan_mode,
        }
    }

    /// Checks the form against its folder, and then asks the questions or sends it.
    fn check(&mut self, folder: Folder, cx: &mut Context) -> Result<Outcome> {
        self.occupant = occupant(cx, &folder).filter(|_| self.timing.is_none());
        self.remembered.isolate &= folder.is_repository;
        self.set_agents(folder.agents, cx);
        let Some(agent) = self.agent().cloned() else { return Ok(Outcome::Stay) };
        cx.recent.agent = Some(agent.name);
        if let Some(how_to_get) = agent.missing {
            bail!(how_to_get);
        }
        ensure!(self.timing.is_none() || self.images.is_empty(), "A schedule takes no images.");
        if self.issue.is_none() {
            limits::check_prompt(&self.task.text())?;
        }
        let setup = folder.offered_setup.filter(|_| self.is_isolated() && self.timing.is_none());
        self.questions = Questions::new(folder.workspace, agent.trust, setup);
        Ok(self.ask_or_submit(cx))
    }

    fn ask_or_submit(&mut self, cx: &mut Context) -> Outcome {
        let then = |cx: &mut Context, questions| {
            cx.update(move |form: &mut Self, cx| {
                form.questions = questions;
                let outcome = form.ask_or_submit(cx);
                form.progress.begin(Ok(outcome))
            })
        };
        if self.questions.ask_next(cx, then) { Outcome::Stay } else { self.submit(cx) }
    }

    /// What the next form in this project begins with. The trusting mode is never remembered.
    fn choices(&self) -> FormChoices {
        FormChoices {
            profile: self.agent().map(|agent| agent.name.clone()).unwrap_or_default(),
            model: self.model.answer(),
            effort: self.effort.answer(),
            approvals: self.approvals.filter(|mode| *mode != ApprovalMode::Trusting),
            plan_mode: self.plan_mode,
            isolate: self.isolate.unwrap_or(self.remembered.isolate),
        }
    }

    fn submit(&self, cx: &mut Context) -> Outcome {
        let given = |field: &Field| Some(field.answer()).filter(|text| !text.is_empty());
        let mut session = NewSession {
            profile: self.agent().map(|agent| agent.name.clone()),
            cwd: self.cwd(cx),
            name: given(&self.name),
            model: given(&self.model).and_then(unless_default),
            effort: given(&self.effort).and_then(unless_default),
            plan_mode: self.plan_mode,
            approvals: self.approvals,
            isolate: self.is_isolated(),
            from: given(&self.from).filter(|_| self.is_isolated()),
            branch: given(&self.branch).filter(|_| self.is_isolated()),
            issue: self.issue.as_ref().map(|issue| issue.number),
            trust: self.questions.trust,
            setup: self.questions.setup.clone(),
            remember: self.timing.is_none().then(|| self.choices()),
            ..NewSession::default()
        };
        let request = match self.timing.clone() {
            None => {
                let text = Some(self.task.text()).filter(|text| !text.trim().is_empty());
                calls::submit(cx, Target::New(session.into()), text.as_deref(), &self.images)
            }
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

/// A sentence on another session that is at work in the project, or will be.
fn occupant(cx: &Context, folder: &Folder) -> Option<String> {
    let may_write = |session: &&Session| {
        let has_work = session.state.is_busy() || cx.board().tasks.count_queued_of(session.id) > 0;
        has_work && session.origin() == folder.workspace && session.sandbox != SandboxLevel::ReadOnly
    };
    let others = cx.board().sessions.values().filter(|_| folder.is_repository).filter(may_write);
    let occupant = others.min_by_key(|session| (!session.state.is_busy(), session.id))?;
    Some(format!(
        "{} {} here",
        occupant.name,
        if occupant.state.is_busy() { "is at work" } else { "has tasks queued" }
    ))
}

impl Overlay for Form {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        let command = cx.bound(Scope::Text, key);
        let row = self.row;
        if self.inspection.is_waiting() && command != Some(Command::Leave) || !self.progress.admits(command) {
            return Flow::Stay;
        }
        (self.inspection, self.listing) = Default::default();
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
                self.change_value(if key.code == KeyCode::Left { -1 } else { 1 }, cx);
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
            Pressed::Command(Command::Send)
                if row == Row::Agent || self.task.text().trim().is_empty() && self.issue.is_none() =>
            {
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
            Row::From => Some(&mut self.from),
            Row::Branch => Some(&mut self.branch),
            Row::Host | Row::Agent | Row::Approvals | Row::PlanMode | Row::Isolate | Row::Issue => None,
        }
    }

    fn paste(&mut self, _: &str) -> bool {
        if self.row == Row::Agent {
            self.row = Row::Task;
        }
        false
    }

    fn fetch(&mut self, cx: &mut Context) -> Flow {
        if self.row != Row::Folder && self.cwd(cx) != self.inspected && !self.inspection.is_waiting() {
            self.inspect(cx);
        }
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
        if let Some(((), Err(refusal))) = self.listing.take() {
            self.progress.begin(Err(anyhow::Error::msg(refusal)));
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
