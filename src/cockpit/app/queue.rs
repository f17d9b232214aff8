//! What the keys do to tasks and to schedules.

use anyhow::Result;

use super::{App, Focus, View, replies::Purpose};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        layer::{Confirm, Dialog, Intent, Layer},
    },
    command::schedule::timing_of,
    config::keys::Command,
    model::{Priority, SessionId, Task, TaskOptions, TaskState, Timing, Zone},
    protocol::{Missed, Movement, NewSchedule, NewSession, Recipient, Request, Schedule, ScheduleOp, TaskOp},
};

const TIMINGS: &str = "Such as `every 30m`, `at 22:30`, `in 2h`, `@daily`, or the cron line `0 3 * * 1-5`.";

impl App {
    pub(super) fn on_task(&mut self, command: Command) {
        let Some(task) = self.task.and_then(|id| self.host.board.tasks.get(id)) else { return };
        let (id, session, priority) = (task.id, task.session, task.options.priority);
        match command {
            Command::GoToSession => self.go_to_session(session),
            // The list holds only the start of each prompt.
            Command::Edit => drop(self.ask(Request::Task(id, TaskOp::Show), Purpose::Edit)),
            Command::Cancel => self.tell(Request::Task(id, TaskOp::Cancel)),
            Command::Retry => {
                self.tell(Request::Task(id, TaskOp::Retry(self.host.login.environment.clone())))
            }
            Command::Earlier => self.quietly(Request::Task(id, TaskOp::Move(Movement::Up))),
            Command::Later => self.quietly(Request::Task(id, TaskOp::Move(Movement::Down))),
            Command::Priority => {
                let next = match priority {
                    Priority::Normal => Priority::High,
                    Priority::High => Priority::Low,
                    Priority::Low => Priority::Normal,
                };
                self.tell(Request::Task(id, TaskOp::Prioritise(next)));
            }
            Command::After => {
                let parents: String = task.waits_for.iter().map(|parent| format!("{parent} ")).collect();
                let example =
                    format!("Such as `task after {id} t1 t2`; `task after {id}` alone waits for nothing.");
                self.open_line(&format!("task after {id} {parents}"), &example);
            }
            _ => {}
        }
    }

    pub(super) fn edit_task(&mut self, task: &Task) {
        if task.state != TaskState::Queued {
            return self
                .complain(format!("{} is {}, and only a queued task can be edited", task.id, task.state));
        }
        let field = Field::new(Shape::ManyLines, Source::Nothing).holding(&task.prompt.text);
        self.layers.push(Dialog::layer(
            format!("Edit {}", task.id),
            "",
            field,
            Intent::EditTask(task.id, task.session),
        ));
    }

    pub(super) fn go_to_session(&mut self, session: SessionId) {
        if self.host.board.sessions.contains_key(&session) {
            (self.view, self.session, self.focus) = (View::Sessions, Some(session), Focus::Transcript);
        } else {
            self.say(format!("{session} is archived or removed. `:session archive {session} --undo` brings an archived one back."));
        }
    }

    pub fn selected_schedule(&self) -> Option<&Schedule> {
        self.host.board.schedules.get(&self.schedule?)
    }

    pub(super) fn on_schedule(&mut self, command: Command) {
        let field = Field::new(Shape::OneLine, Source::Nothing);
        if command == Command::AddSchedule {
            let intro = format!(
                "{TIMINGS} For a check, a budget or an existing session, see `:schedule add --help`."
            );
            return self.layers.push(Dialog::layer("New schedule: when?", intro, field, Intent::Timing));
        }
        let Some(schedule) = self.selected_schedule() else { return };
        let (id, name) = (schedule.id.to_string(), &schedule.name);
        match command {
            Command::LastRun => match schedule.last_run.as_ref().and_then(|run| run.session) {
                Some(session) => self.go_to_session(session),
                None => self.say(format!("No run of {name} has a session yet.")),
            },
            Command::PauseSchedule if schedule.paused => {
                self.tell(Request::Schedule(ScheduleOp::Resume(id, self.host.login.environment.clone())))
            }
            Command::PauseSchedule => self.tell(Request::Schedule(ScheduleOp::Pause(id))),
            // The list holds only the start of each prompt.
            Command::EditSchedule => drop(self.ask(Request::Schedule(ScheduleOp::Show(id)), Purpose::Edit)),
            Command::Reschedule => self.layers.push(Dialog::layer(
                format!("{name}: when?"),
                TIMINGS,
                field,
                Intent::Reschedule(schedule.id, schedule.zone.clone()),
            )),
            Command::RunSchedule => self.tell(Request::Schedule(ScheduleOp::Run(id))),
            Command::RemoveSchedule => self.layers.push(Confirm::layer(
                format!("Remove the schedule {name}?"),
                "Its prompt is deleted. Its sessions stay, and a run that has begun goes on.",
                ("remove", Request::Schedule(ScheduleOp::Remove(id))),
                "keep",
            )),
            _ => {}
        }
    }

    pub(super) fn edit_schedule(&mut self, schedule: &Schedule) {
        let field = Field::new(Shape::ManyLines, Source::Nothing).holding(&schedule.prompt);
        self.layers.push(Dialog::layer(
            format!("Edit {}", schedule.name),
            "",
            field,
            Intent::EditSchedule(schedule.id),
        ));
    }

    /// The form for a new session says the rest.
    pub(super) fn take_timing(&mut self, text: &str) -> Result<()> {
        let timing = timing_of(text, &Zone::here())?;
        self.layers.pop();
        self.open_form();
        if let Some(Layer::Form(form)) = self.layers.last_mut() {
            form.timing = Some(timing);
        }
        Ok(())
    }

    pub(super) fn new_schedule(&self, timing: Timing, mut request: NewSession, prompt: String) -> Request {
        Request::Schedule(ScheduleOp::Add(Box::new(NewSchedule {
            name: request.name.take(),
            timing,
            zone: Zone::here(),
            missed: Missed::default(),
            to: Recipient::NewSession(request),
            prompt,
            options: TaskOptions::default(),
            report: None,
            environment: self.host.login.environment.clone(),
        })))
    }
}
