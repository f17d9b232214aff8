//! The form for a new session, now or on a schedule.

use std::path::{Path, PathBuf};

use crossterm::event::{KeyCode, KeyEvent};
use strum::VariantArray;

use super::Progress;
use crate::{
    cockpit::{
        field::{Field, Pressed, Shape, Source},
        link::HostId,
    },
    command::model_named,
    config::{
        keys::{Command, Key},
        shorten_home,
    },
    model::{ApprovalMode, Login, Session, Timing},
    protocol::{AgentStatus, CompletionKind, NewSession},
};

#[derive(Clone, Copy, PartialEq, VariantArray)]
pub enum Row {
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
    pub row: Row,
    pub hosts: Vec<(HostId, String)>,
    host: usize,
    pub opened_on: HostId,
    pub agents: Vec<AgentStatus>,
    /// Counts presses, which can come before the agents do.
    choice: isize,
    pub task: Field,
    pub folder: Field,
    pub model: Field,
    pub effort: Field,
    pub name: Field,
    /// None is the default.
    pub approvals: Option<ApprovalMode>,
    pub plan_mode: bool,
    /// None until it is chosen or offered.
    pub isolate: Option<bool>,
    /// Why it was offered.
    pub offer: Option<String>,
    /// With one, it makes a schedule.
    pub timing: Option<Timing>,
    pub images: Vec<PathBuf>,
    pub progress: Progress,
    cwd: PathBuf,
}

fn folder_field(login: &Login) -> Field {
    let source = Source::Whole(CompletionKind::Folder, login.cwd.clone());
    Field::new(Shape::OneLine, source).holding(&shorten_home(&login.cwd, login.home()))
}

impl Form {
    pub fn new(hosts: Vec<(HostId, String)>, opened_on: HostId, login: &Login) -> Self {
        Self {
            row: Row::Agent,
            host: hosts.iter().position(|(id, _)| *id == opened_on).unwrap_or(0),
            hosts,
            opened_on,
            agents: Vec::new(),
            choice: 0,
            task: Field::new(Shape::ManyLines, Source::Nothing),
            folder: folder_field(login),
            model: Field::new(Shape::OneLine, Source::Nothing).holding(""),
            effort: Field::new(Shape::OneLine, Source::Nothing).holding(""),
            name: Field::new(Shape::OneLine, Source::Nothing),
            approvals: None,
            plan_mode: false,
            isolate: None,
            offer: None,
            timing: None,
            images: Vec::new(),
            progress: Progress::Editing,
            cwd: login.cwd.clone(),
        }
    }

    pub fn host(&self) -> HostId {
        self.hosts[self.host].0
    }

    /// Starts over with the folder and the agents of another host.
    pub fn move_to(&mut self, login: &Login) {
        (self.folder, self.cwd) = (folder_field(login), login.cwd.clone());
        (self.agents, self.choice, self.offer) = Default::default();
    }

    pub fn agent(&self) -> Option<&AgentStatus> {
        self.agents.get(self.choice.checked_rem_euclid(self.agents.len().cast_signed())?.unsigned_abs())
    }

    /// Keeps the agent that is chosen, or else starts from `preferred`.
    pub fn set_agents(&mut self, agents: Vec<AgentStatus>, preferred: Option<&str>) {
        let place = |name: Option<&str>| {
            agents.iter().position(|agent| Some(agent.name.as_str()) == name).unwrap_or(0).cast_signed()
        };
        self.choice = self.agent().map_or(self.choice + place(preferred), |agent| place(Some(&agent.name)));
        self.agents = agents;
    }

    /// Points completion at the agent and the folder that are now chosen.
    pub fn aim(&mut self, cwd: PathBuf) {
        if let Some(agent) = self.agent().map(|agent| agent.agent.clone()) {
            self.model.source = Source::Whole(CompletionKind::Model(agent.clone()), cwd.clone());
            self.effort.source = Source::Whole(CompletionKind::Effort(agent.clone()), cwd.clone());
            self.task.source = Source::Prompt { agent, cwd: cwd.clone() };
        }
        self.cwd = cwd;
    }

    pub fn offer_isolation(&mut self, rival: &Session) {
        let does = if rival.state.is_busy() { "is at work" } else { "has tasks queued" };
        (self.row, self.isolate) = (Row::Isolate, Some(true));
        self.offer = Some(format!(
            "{} {does} in this folder. In a checkout of its own, this session cannot get in its way. Switch that off to share the folder.",
            rival.name
        ));
    }

    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    pub fn field(&mut self) -> Option<&mut Field> {
        match self.row {
            Row::Task => Some(&mut self.task),
            Row::Folder => Some(&mut self.folder),
            Row::Model => Some(&mut self.model),
            Row::Effort => Some(&mut self.effort),
            Row::Name => Some(&mut self.name),
            Row::Host | Row::Agent | Row::Approvals | Row::PlanMode | Row::Isolate => None,
        }
    }

    fn step(&mut self, by: isize) {
        if let Some(field) = self.field() {
            field.dismiss();
        }
        self.row = Row::VARIANTS
            [(self.row as isize + by).rem_euclid(Row::VARIANTS.len().cast_signed()).unsigned_abs()];
        if self.row == Row::Host && self.hosts.len() == 1 {
            self.step(by);
        }
    }

    /// Gives the commands that reach beyond the form.
    pub fn press(&mut self, key: KeyEvent, command: Option<Command>) -> Option<Command> {
        let row = self.row;
        let is_text = Key::from(key).is_text();
        let has_menu = self.field().is_some_and(|field| !field.offers.is_empty());
        let pressed = match (self.field(), key.code) {
            (_, KeyCode::BackTab) => Pressed::Edge(-1),
            (Some(field), _) if has_menu && command == Some(Command::Leave) => {
                field.dismiss();
                Pressed::Handled
            }
            (Some(field), _) => field.press(key, command),
            (None, KeyCode::Up) => Pressed::Edge(-1),
            (None, KeyCode::Down) => Pressed::Edge(1),
            (None, KeyCode::Left | KeyCode::Right | KeyCode::Char(' ')) => {
                let by = if key.code == KeyCode::Left { -1 } else { 1 };
                match row {
                    Row::Host => {
                        self.host =
                            (self.host + self.hosts.len()).saturating_add_signed(by) % self.hosts.len()
                    }
                    Row::Agent => self.choice += by,
                    Row::Approvals => {
                        let place = self.approvals.map_or(0, |mode| mode as isize + 1) + by;
                        let place =
                            place.rem_euclid(ApprovalMode::VARIANTS.len().cast_signed() + 1).unsigned_abs();
                        self.approvals = place.checked_sub(1).map(|place| ApprovalMode::VARIANTS[place]);
                    }
                    Row::Isolate => self.isolate = Some(self.isolate != Some(true)),
                    _ => self.plan_mode = !self.plan_mode,
                }
                Pressed::Handled
            }
            // Typing goes to the task at once.
            (None, _) if is_text => {
                self.row = Row::Task;
                self.task.press(key, command)
            }
            (None, _) => command.map_or(Pressed::Handled, Pressed::Command),
        };
        match pressed {
            Pressed::Handled | Pressed::Page(_) => {}
            Pressed::Edge(by) => self.step(by),
            Pressed::Command(Command::Complete) => self.step(1),
            Pressed::Command(Command::Clear) => self.images.retain(|_| row != Row::Task),
            Pressed::Command(Command::Send) if row == Row::Host => self.row = Row::Agent,
            Pressed::Command(Command::Send) if row == Row::Agent || self.task.text().trim().is_empty() => {
                self.row = Row::Task
            }
            Pressed::Command(command) => return Some(command),
        }
        None
    }

    pub fn to_request(&self, trust: Option<bool>) -> NewSession {
        let given = |field: &Field| Some(field.text().trim().to_owned()).filter(|text| !text.is_empty());
        NewSession {
            profile: self.agent().map(|agent| agent.name.clone()),
            cwd: self.cwd.clone(),
            name: given(&self.name),
            model: given(&self.model).and_then(model_named),
            effort: given(&self.effort).and_then(model_named),
            plan_mode: self.plan_mode,
            approvals: self.approvals,
            isolate: self.isolate == Some(true),
            trust,
            ..NewSession::default()
        }
    }
}
