//! A session host's main thread, which starts, reaps and ends its processes, and monitors its sandbox.

use std::{
    collections::HashMap,
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::fd::AsFd,
    sync::mpsc,
};

use anyhow::{Context, Result, ensure};
use nix::{
    poll::{PollFd, PollFlags},
    unistd::Pid,
};
use tokio::sync::{
    mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    oneshot,
};

use super::{
    Kind,
    protocol::{self, Exit, SideCommand},
};
use crate::sandbox::{
    Activity, Reaper, Start, Streams,
    control::{Message, Request},
};

pub enum Job {
    Load(Box<protocol::Program>),
    Start {
        streams: Streams,
        is_terminal: bool,
    },
    /// Runs a side command. The reply is its exit status.
    Run(SideCommand, Streams, oneshot::Sender<Result<u8>>),
    /// A request to the monitor, with the id under which a daemon waits for the answer.
    Sandbox(Request, Option<RequestId>),
    Resume,
    End,
}

/// Names a request of one connection, since each daemon counts from the start.
#[derive(Clone, Copy)]
pub struct RequestId {
    pub connection: u64,
    pub id: u64,
}

pub enum News {
    Sandbox(Message),
    Answered(RequestId, Result<()>),
    /// With what went wrong on our side, and what the sandbox has kept back for a person to read.
    Ended {
        status: u8,
        complaints: Vec<String>,
    },
    /// The host was told to terminate.
    Signalled,
}

/// The other thread's end. Dropping it ends the program, and then the host.
pub struct ProgramHandle {
    pub jobs: Jobs,
    pub news: UnboundedReceiver<News>,
}

pub struct Jobs {
    queue: mpsc::Sender<Job>,
    waker: PipeWriter,
}

impl Jobs {
    pub fn send(&self, job: Job) {
        self.queue.send(job).ok();
        (&self.waker).write_all(b"w").ok();
    }
}

pub struct Program {
    reaper: Reaper,
    kind: Kind,
    loaded: Option<Box<protocol::Program>>,
    has_ended: bool,
    side_commands: HashMap<Pid, oneshot::Sender<Result<u8>>>,
    jobs: mpsc::Receiver<Job>,
    woken: PipeReader,
    news: UnboundedSender<News>,
}

pub fn new(reaper: Reaper, kind: Kind) -> io::Result<(Program, ProgramHandle)> {
    let (queue, jobs) = mpsc::channel();
    let (woken, waker) = io::pipe()?;
    let (told, news) = unbounded_channel();
    let side_commands = HashMap::new();
    let program =
        Program { reaper, kind, loaded: None, has_ended: false, side_commands, jobs, woken, news: told };
    Ok((program, ProgramHandle { jobs: Jobs { queue, waker }, news }))
}

impl Program {
    pub fn run(mut self) {
        loop {
            match self.step() {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) if !self.has_ended => self.end(Some(error)),
                Err(_) => break,
            }
        }
        self.end(None);
        if let Some(socket) = self.loaded.and_then(|program| program.agent_socket) {
            std::fs::remove_file(socket).ok();
        }
    }

    /// Says whether the other thread is still there.
    fn step(&mut self) -> Result<bool> {
        let woken = self.reaper.wait(Some(PollFd::new(self.woken.as_fd(), PollFlags::POLLIN)))?;
        if woken.is_signalled {
            self.news.send(News::Signalled).ok();
        }
        if woken.is_signalled || self.reaper.status.is_some() {
            self.end(None);
        }
        self.pass_on();
        if woken.is_ready && self.woken.read(&mut [0; 256])? == 0 {
            return Ok(false);
        }
        while let Ok(job) = self.jobs.try_recv() {
            if let Err(error) = self.carry_out(job) {
                self.end(Some(error));
            }
            self.pass_on();
        }
        Ok(true)
    }

    fn pass_on(&mut self) {
        for (process, status) in self.reaper.collected.drain(..) {
            self.side_commands.remove(&process).map(|waiting| waiting.send(Ok(status)));
        }
        self.reaper.messages().into_iter().for_each(|message| drop(self.news.send(News::Sandbox(message))));
    }

    /// An error ends the program.
    fn carry_out(&mut self, job: Job) -> Result<()> {
        match job {
            Job::Load(program) => self.loaded = Some(program),
            Job::Start { .. } if self.has_ended => {}
            Job::Start { streams, is_terminal } => self.start(&streams, is_terminal)?,
            Job::Run(command, streams, ended) => match self.spawn(command, &streams) {
                Ok(process) => drop(self.side_commands.insert(process, ended)),
                Err(error) => drop(ended.send(Err(error))),
            },
            Job::Sandbox(request, request_id) => {
                let (result, fatal) = match self.ask_sandbox(request) {
                    Ok(result) => (result, Ok(())),
                    Err(error) => (Ok(()), Err(error)),
                };
                self.pass_on();
                request_id.map(|request_id| self.news.send(News::Answered(request_id, result)));
                fatal?;
            }
            Job::Resume if self.kind == Kind::Agent => self.reaper.resume(),
            Job::Resume => {}
            Job::End => self.end(None),
        }
        Ok(())
    }

    fn start(&mut self, streams: &Streams, is_terminal: bool) -> Result<()> {
        let program = self.loaded.as_ref().context("no program is loaded")?;
        let activity = program.activity;
        match self.kind {
            Kind::User => self.reaper.start_users_own(&program.start, streams),
            Kind::Agent if is_terminal => {
                self.reaper.start(&program.start.leading_a_terminal(), streams, activity)
            }
            Kind::Agent => self.reaper.start(&program.start, streams, activity),
        }
    }

    fn spawn(
        &self,
        SideCommand { command, cwd, outside, .. }: SideCommand,
        streams: &Streams,
    ) -> Result<Pid> {
        ensure!(!self.has_ended, "the agent has ended");
        let agent = &self.loaded.as_ref().context("no program is loaded")?.start;
        // With no input, and both its outputs as one.
        let words = ["bash".to_owned(), "-c".to_owned(), format!("exec </dev/null 2>&1\n{command}")];
        let cwd = cwd.as_ref().unwrap_or(&agent.cwd);
        let start = match outside {
            Some(variables) => Start::plain(words, cwd, variables),
            None => Start {
                containment: agent.containment.clone(),
                ..Start::plain(words, cwd, agent.variables.clone())
            },
        };
        let mut reaped = start.reaped()?;
        streams.give(&mut reaped)?;
        Ok(Pid::from_raw(reaped.spawn()?.id().try_into()?))
    }

    /// Side commands get the mounts that are added, too.
    fn ask_sandbox(&mut self, request: Request) -> Result<Result<()>> {
        let running = self.loaded.as_mut().and_then(|program| program.start.containment.as_mut());
        match (request, running) {
            (Request::Extend(mut spec), Some(running)) => {
                spec.keep_additions(running);
                Ok(self.reaper.answer(Request::Extend(spec.clone()))?.map(|()| *running = *spec))
            }
            (request, _) => self.reaper.answer(request),
        }
    }

    fn end(&mut self, cause: Option<anyhow::Error>) {
        if std::mem::replace(&mut self.has_ended, true) {
            return;
        }
        let ended = self.reaper.end();
        let status = match cause {
            Some(_) if self.kind == Kind::User => Exit::NOT_STARTED,
            Some(_) => 1,
            None => self.reaper.status.unwrap_or(1),
        };
        let mut complaints =
            Vec::from_iter(cause.iter().chain(ended.as_ref().err()).map(|error| format!("{error:#}")));
        let is_followed = self.loaded.as_ref().is_some_and(|program| program.activity != Activity::Unknown);
        for message in ended.unwrap_or_default() {
            match message {
                message if is_followed => drop(self.news.send(News::Sandbox(message))),
                Message::Notice(notice) => complaints.push(notice),
                Message::Held => {}
            }
        }
        self.pass_on();
        self.news.send(News::Ended { status, complaints }).ok();
    }
}
