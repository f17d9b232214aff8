//! Works an agent's outputs and its session's orders into steps.
//!
//! A step has the reports for the store, the inputs for the agent, and the state that has led to both. The session
//! host holds the last two back until the first is stored, so a daemon can die at any moment, and the next one
//! goes on from the last step that was stored.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::{Value, json, value::to_raw_value};
use tokio::{task::spawn_blocking, time::sleep_until};

use super::{
    News, Progress, RunnerIo,
    agent_socket::{Call, Calls},
    assess,
    check::Checker,
    command::Commands,
    contained::Contained,
    helpers::{Helpers, Launched, RuleFiles},
    launch::{Launch, Ready},
    mcp::Server,
    outside::Outside,
    problem_of,
    state::{CALLS, LAUNCHED, SANDBOX, SNAPSHOT, STATE, SavedRunner, State, TRACKER},
    tracker::Tracker,
};
use crate::{
    agent::{Message, Order, Output, Report, hooks::HookAnswer},
    daemon::{handover::missing, journal::Reader, memory::ContextInjector},
    model::{Answer, EventBody, Outcome, Session, Subject, limits, text},
    policy::Classifier,
    protocol::{Line, Purpose},
    sandbox::{self, Activity},
    session_host::protocol::{self, Exit, Input, Parts, Program, Step},
};

/// How often to check, during a set-up, whether the session was stopped.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Output that needs no storing, such as text that streams, ends in a step only after this many bytes.
const UNSAVED: usize = limits::SPOOL / 16;
/// Steps with nothing for the agent are committed together, which spares the session host a wake-up for each.
const UNCOMMITTED: usize = 16;
/// Counted for each line besides its text, since its frame takes room in the spool too.
const FRAMING: usize = 64;

/// The step that is being made.
#[derive(Default)]
struct Draft {
    /// What has yet to pass the checker, the sandbox and the tracker.
    output: Output,
    reports: Vec<Report>,
    news: Vec<News>,
    inputs: Vec<Input>,
    is_sign_of_life: bool,
    has_taken_order: bool,
    has_changed_launched: bool,
    /// Both count from the last step whose commit the session host is told of.
    unsaved_bytes: usize,
    uncommitted_steps: usize,
}

pub struct Conversation {
    /// Only these four fields of the launch are kept, since each launch holds a whole configuration.
    session: Session,
    title: String,
    reader: Reader,
    checkouts: PathBuf,
    launched: Launched,
    state: State,
    draft: Draft,
    step: u64,
    classifier: Arc<Classifier>,
    rule_files: RuleFiles,
    injector: ContextInjector,
    calls: Calls,
    tracker: Tracker,
    contained: Option<Contained>,
}

impl Conversation {
    fn new(
        launch: Launch,
        launched: Launched,
        state: State,
        helpers: Helpers,
        session_host: Option<Pid>,
        io: &RunnerIo,
    ) -> Self {
        let Helpers { classifier, rule_files, injector, tools, tracked, sandbox_inputs, broker } = helpers;
        let (session, news) = (&launch.session, io.news.clone());
        let server = Server {
            session: session.id,
            call: 0,
            turn_began: state.turn_began,
            news: news.clone(),
            tools,
            settings: launch.settings.clone(),
        };
        Self {
            calls: Calls::new(server, broker),
            tracker: Tracker::new(tracked, session, &launched, session_host, news),
            contained: Contained::new(&launched, sandbox_inputs, io.link.clone()),
            draft: Draft::default(),
            step: 0,
            title: launch.agent.title.clone(),
            checkouts: launch.settings.paths.checkouts,
            reader: launch.reader,
            session: launch.session,
            launched,
            state,
            classifier,
            rule_files,
            injector,
        }
    }

    pub fn begin(launch: Launch, ready: Ready, helpers: Helpers, io: &RunnerIo) -> Self {
        let Ready { driver, mut output, facts, start, agent_socket, set_up, launched } = ready;
        let mut commands = Commands::default();
        let activity = if launched.is_supervised() { Activity::Reported } else { Activity::Unreported };
        let mut inputs = vec![Input::Load(Box::new(Program { start, agent_socket, activity }))];
        match &set_up {
            Some(set_up) => set_up.begin(&mut commands, &mut output),
            None => inputs.push(Input::Start),
        }
        let is_sign_of_life = set_up.is_some();
        let state = State {
            driver,
            commands,
            checker: Checker::default(),
            outside: Outside::default(),
            pushes: Default::default(),
            set_up,
            is_compared: false,
            missing: None,
            heard: 0,
            order: 0,
            turn_began: Timestamp::now(),
            is_ending: false,
        };
        let own = Self::new(launch, launched, state, helpers, facts.session_host, io);
        let news = vec![News::Started(facts)];
        Self {
            draft: Draft {
                output,
                news,
                inputs,
                is_sign_of_life,
                has_changed_launched: true,
                ..Draft::default()
            },
            ..own
        }
    }

    pub async fn resume(
        mut launch: Launch,
        saved: SavedRunner,
        helpers: Helpers,
        session_host: Option<Pid>,
        io: &RunnerIo,
    ) -> Result<Self> {
        let waiting = std::mem::take(&mut launch.waiting);
        let mut own = Self {
            step: saved.step,
            ..Self::new(launch, saved.launched, saved.state, helpers, session_host, io)
        };
        own.tracker.resume(saved.tracker, saved.snapshot, &own.reader).await?;
        if let Some((inside, state)) = own.contained.as_mut().zip(saved.sandbox) {
            inside.resume(state).await;
        }
        let mut asks = Vec::new();
        for (ask, action) in waiting {
            let mut assessed = assess::assess(&action, &own.classifier).await;
            own.tracker.weigh_losses(&mut assessed).await;
            asks.push((ask, assessed));
        }
        own.tell(News::Resumed(asks), io).await?;
        saved
            .calls
            .into_iter()
            .for_each(|(number, call)| own.calls.begin(number, call, &own.state, &own.classifier));
        Ok(own)
    }

    async fn tell(&self, news: News, io: &RunnerIo) -> Result<()> {
        io.news.send((self.session.id, news)).await.ok().context("the daemon is stopping")
    }

    pub async fn run(mut self, io: &mut RunnerIo) -> Result<()> {
        let exit = loop {
            self.follow(io).await?;
            self.finish_step(io).await?;
            let State { set_up, is_ending, is_compared, checker, .. } = &self.state;
            let (is_setting_up, is_ending) = (set_up.is_some(), *is_ending);
            if !is_setting_up && !is_compared {
                self.compare().await;
                continue;
            }
            let rests_at = self.contained.as_ref().and_then(Contained::deadline).filter(|_| !is_ending);
            let next_poll = (is_setting_up && !is_ending).then(|| std::time::Instant::now() + POLL_INTERVAL);
            let due = [checker.deadline(), rests_at, next_poll].into_iter().flatten().min();
            tokio::select! {
                biased;
                order = io.orders.recv(), if !is_ending && !is_setting_up => match order {
                    Some((number, order)) if number > self.state.order => {
                        (self.state.order, self.draft.has_taken_order) = (number, true);
                        self.take_order(order, io).await;
                    }
                    Some(_) => {}
                    None => self.end(),
                },
                Some(reply) = self.calls.next() => self.draft.inputs.extend(reply),
                Some((command, text)) = io.inbox.progress.recv() => {
                    self.draft.is_sign_of_life |= self.state.checker.show(command, text, &mut self.draft.output);
                }
                output = io.inbox.outputs.recv(), if self.calls.has_room() => match output {
                    Some((_, protocol::Output::Exited(exit))) => break Some(exit),
                    Some((number, output)) => self.take_output(number, output).await?,
                    None => break None,
                },
                Some(message) = io.inbox.sandbox.recv() => if let Some(inside) = &mut self.contained {
                    inside.take(message).await;
                },
                () = sleep_until(due.unwrap_or_else(std::time::Instant::now).into()), if due.is_some() => {
                    if is_setting_up && io.orders.is_closed() {
                        self.end();
                    }
                    if let Some(inside) = &mut self.contained {
                        inside.rest_if_due().await;
                    }
                }
            }
        };
        self.conclude(exit, io).await
    }

    async fn compare(&mut self) {
        let Self { session, reader, .. } = &*self;
        let missing =
            missing::find(session, self.launched.saved.clone(), reader).await.unwrap_or_else(|error| {
                tracing::warn!("cannot compare the conversation with the log: {error:#}");
                None
            });
        if let Some(missing) = &missing {
            self.draft.output.event(EventBody::warning(&missing.notice));
        }
        (self.state.is_compared, self.state.missing) = (true, missing.map(|missing| missing.record));
    }

    fn end(&mut self) {
        let State { checker, commands, is_ending, .. } = &mut self.state;
        *is_ending = true;
        checker.passes_on(&Order::Interrupt, commands, &mut self.draft.output);
        self.draft.inputs.push(Input::End);
    }

    async fn take_order(&mut self, mut order: Order, io: &RunnerIo) {
        if let Order::AllowPushes(call, pushes) = order {
            self.state.pushes.0.extend(pushes.into_iter().map(|push| (call.clone(), push)));
            return self.calls.divert(&self.state.pushes).await;
        }
        let State { driver, commands, checker, outside, missing, .. } = &mut self.state;
        let output = &mut self.draft.output;
        if let Order::Mount(paths) = order {
            if let Some(inside) = &mut self.contained
                && let Some(mut confinement) = inside.mount(paths).await
            {
                let broker = self.launched.confinement.take().map(|old| old.broker).unwrap_or_default();
                confinement.broker = broker;
                Arc::make_mut(&mut self.classifier).confine(confinement.clone());
                (self.launched.confinement, self.draft.has_changed_launched) = (Some(confinement), true);
            }
            return;
        }
        if let Order::Prompt(Message { prompt, .. }) = &mut order
            && let Some(record) = missing.take_if(|_| !prompt.text.starts_with('/'))
        {
            prompt.text = format!("{record}\n# Your task now\n\n{}", prompt.text).into();
        }
        let briefing = async {
            let Order::Prompt(message) = &order else { return None };
            Some(self.injector.brief(&message.recall_query).await)
        };
        let (marks, briefed) = tokio::join!(self.tracker.prepare(&order, &io.orders), briefing);
        if let Some(briefed) = briefed {
            ContextInjector::deliver(briefed, &mut **driver, output);
        }
        self.draft.reports.extend(marks);
        if let Some(inside) = &mut self.contained {
            inside.prepare(&order).await;
        }
        match order {
            // The session was stopped during the checkpoint.
            Order::Prompt(_) if io.orders.is_closed() => {}
            order if !checker.passes_on(&order, commands, output) => {}
            Order::Answer(ask, Answer::Outside | Answer::Grant) => {
                outside.run(ask, &self.session.cwd, &self.launched.shell, commands)
            }
            order => {
                outside.note(&order, commands);
                driver.order(order, output);
            }
        }
    }

    async fn take_output(&mut self, number: u64, output: protocol::Output) -> Result<()> {
        self.state.heard = number;
        match output {
            protocol::Output::Lines(lines) => lines.into_iter().for_each(|line| self.hear(line)),
            // An agent in its own interface has no pipes, and its hooks stand in for them.
            protocol::Output::Call { connection, purpose: Purpose::Hook, line }
                if self.launched.is_attended =>
            {
                match serde_json::from_str::<Value>(&line) {
                    Ok(event) => {
                        self.hear(Line::Whole(json!({"id": connection, "event": event}).to_string()))
                    }
                    Err(_) => self.draft.inputs.push(Input::Reply { connection, line: None }),
                }
            }
            protocol::Output::HungUp(connection) if self.launched.is_attended => {
                self.hear(Line::Whole(json!({"id": connection, "event": null}).to_string()))
            }
            protocol::Output::Call { connection, purpose, line } => {
                self.draft.unsaved_bytes += line.len() + FRAMING;
                self.calls.begin(number, Call { connection, purpose, line }, &self.state, &self.classifier);
            }
            protocol::Output::Ran { command, code, output } => {
                self.take_result(command, code, output).await?
            }
            protocol::Output::HungUp(_) | protocol::Output::Sandbox(_) | protocol::Output::Exited(_) => {
                self.draft.unsaved_bytes += FRAMING
            }
        }
        Ok(())
    }

    async fn take_result(&mut self, command: u64, code: Option<i32>, printed: String) -> Result<()> {
        let State { driver, checker, outside, set_up, is_ending, .. } = &mut self.state;
        let Draft { output, inputs, is_sign_of_life, unsaved_bytes, .. } = &mut self.draft;
        *unsaved_bytes += printed.len() + FRAMING;
        if *is_ending {
            // What the end has cut short has no result. A set-up is then run again next time.
        } else if let Some(set_up) = set_up.take() {
            set_up.end(self.checkouts.clone(), code, &printed, output).await?;
            inputs.push(Input::Start);
        } else if checker.is_running(command) {
            checker.end(code, printed, output);
            *is_sign_of_life = true;
        } else if let Some((ask, told)) = outside.end(command, code, printed) {
            driver.order(Order::Answer(ask, Answer::Result(told)), output);
        }
        Ok(())
    }

    fn hear(&mut self, line: Line) {
        let Draft { output, is_sign_of_life, unsaved_bytes, .. } = &mut self.draft;
        *is_sign_of_life = true;
        let line = match line {
            Line::Whole(line) => line,
            Line::Clipped(raw) => return output.event(EventBody::Unknown { raw }),
        };
        *unsaved_bytes += line.len() + FRAMING;
        let heard = output.reports.len();
        self.state.driver.hear(&line, output);
        // Only the fields that are meant to be long are clipped, but any can be.
        for report in output.reports[heard..].iter_mut().filter(|_| line.len() > limits::TEXT) {
            match report {
                Report::Event { body, .. } => body.bound(),
                Report::Model(name) | Report::Thread(name) => text::clip(name, limits::KIB),
                _ => {}
            }
        }
    }

    /// Passes what the driver has made through all that adds to it, or acts on it.
    async fn follow(&mut self, io: &mut RunnerIo) -> Result<()> {
        let State { driver, commands, checker, outside, pushes, turn_began, is_ending, .. } = &mut self.state;
        let Draft { output, reports, news, inputs, has_changed_launched, .. } = &mut self.draft;
        self.injector.follow(&mut **driver, output).await;
        for line in output.lines.drain(..) {
            inputs.push(match self.launched.is_attended {
                true => {
                    let HookAnswer { id, output } = HookAnswer::deserialize(line)?;
                    Input::Reply { connection: id, line: Some(output.to_string()) }
                }
                false => Input::Write(line.to_string()),
            });
        }
        checker.follow(commands, output);
        inputs.append(&mut commands.inputs);
        let (mut asks, mut unheld_rules) = (HashMap::new(), Vec::new());
        let (allowed_pushes, mut may_show_secrets) = (pushes.0.len(), false);
        for report in &mut output.reports {
            outside.observe(report);
            match report {
                Report::Event { body: EventBody::ToolResult(result), .. } => {
                    pushes.0.retain(|(call, _)| call.as_ref().is_some_and(|call| *call != result.call));
                    may_show_secrets = true;
                }
                Report::TurnStarted => may_show_secrets = true,
                Report::TurnEnded(_) => pushes.0.clear(),
                _ => {}
            }
            if *report == Report::TurnEnded(Outcome::Done) {
                *turn_began = Timestamp::now();
            }
            if let Report::LoggedIn { since } = *report {
                let logins =
                    Vec::from_iter(self.launched.sandbox.iter().flat_map(|files| files.logins.clone()));
                spawn_blocking(move || logins.into_iter().try_for_each(|login| login.accept_if_saved(since)))
                    .await??;
            }
            if let Report::Ask { id, call, subject: Subject::Action(action) } = report {
                let (files, mut current) = (self.rule_files.clone(), self.classifier.clone());
                (unheld_rules, self.classifier) =
                    spawn_blocking(move || (files.read_into(&mut current), current)).await?;
                let assessed = assess::assess(action, &self.classifier).await;
                if let Some(inside) = &mut self.contained {
                    inside.note_ask(id, call, &assessed.assessment, &self.classifier);
                }
                asks.insert(id.clone(), assessed);
            }
        }
        if pushes.0.len() != allowed_pushes {
            self.calls.divert(pushes).await;
        }
        if may_show_secrets {
            let (masker, classifier) = (self.reader.masker().clone(), self.classifier.clone());
            spawn_blocking(move || masker.learn(classifier.secret_values())).await?;
        }
        if self.launched.prohibitions.len() != self.classifier.prohibitions.len() {
            (self.launched.prohibitions, *has_changed_launched) =
                (self.classifier.prohibitions.clone(), true);
        }
        unheld_rules.into_iter().for_each(|warning| output.event(warning));
        // The sandbox goes before the tracker, so that no checkpoint has what is set aside.
        if let Some(inside) = &mut self.contained {
            if !*is_ending {
                inside.follow(&mut output.reports, &self.classifier, &mut io.inbox.sandbox).await;
            }
            inside.catch_up(&mut io.inbox.sandbox).await;
            news.extend(inside.news.drain(..).map(News::Sandbox));
        }
        reports.extend(self.tracker.follow(std::mem::take(&mut output.reports), &mut asks, &io.orders).await);
        news.extend(asks.into_iter().map(|(id, assessed)| News::Assessed(id, assessed)));
        Ok(())
    }

    async fn finish_step(&mut self, io: &RunnerIo) -> Result<()> {
        let draft = &mut self.draft;
        let mut news = std::mem::take(&mut draft.news);
        let reports = std::mem::take(&mut draft.reports);
        let must_be_stored =
            !news.is_empty() || reports.iter().any(|report| !matches!(report, Report::Delta(_)));
        let ends_turn = reports.iter().any(|report| matches!(report, Report::TurnEnded(_)));
        if std::mem::take(&mut draft.is_sign_of_life) {
            news.push(News::Heard(reports));
        } else if !reports.is_empty() {
            news.push(News::Noted(reports));
        }
        if !must_be_stored
            && draft.inputs.is_empty()
            && !draft.has_taken_order
            && draft.unsaved_bytes < UNSAVED
        {
            return match news.pop() {
                Some(passing) => self.tell(passing, io).await,
                None => Ok(()),
            };
        }
        let parts = self.parts();
        let Draft { inputs, unsaved_bytes, uncommitted_steps, .. } = std::mem::take(&mut self.draft);
        let is_awaited =
            !inputs.is_empty() || ends_turn || unsaved_bytes >= UNSAVED || uncommitted_steps >= UNCOMMITTED;
        if !is_awaited {
            (self.draft.unsaved_bytes, self.draft.uncommitted_steps) = (unsaved_bytes, uncommitted_steps + 1);
        }
        self.step += 1;
        io.link.prepare(Step { number: self.step, heard: self.state.heard, inputs, parts }).await;
        self.tell(News::Step(Progress { must_be_stored, is_awaited, ..self.progress() }, news), io).await
    }

    fn progress(&self) -> Progress {
        let oldest_call = self.calls.open.keys().next().map_or(self.state.heard + 1, |number| *number);
        Progress {
            step: self.step,
            must_be_stored: true,
            is_awaited: true,
            order: self.state.order,
            oldest_call,
        }
    }

    fn parts(&mut self) -> Parts {
        let mut parts = vec![
            (STATE, to_raw_value(&self.state)),
            (CALLS, to_raw_value(&self.calls.open)),
            (TRACKER, to_raw_value(&self.tracker.save())),
            (SANDBOX, to_raw_value(&self.contained.as_ref().map(|inside| &inside.state))),
        ];
        parts.extend(self.draft.has_changed_launched.then(|| (LAUNCHED, to_raw_value(&self.launched))));
        parts.extend(self.tracker.new_snapshot().map(|snapshot| (SNAPSHOT, to_raw_value(&snapshot))));
        // The agent goes on, but a later daemon will find this part unreadable, and end it.
        let or_unreadable = |name, part: serde_json::Result<_>| {
            part.inspect_err(|error| tracing::error!(%error, part = name, "cannot save"))
                .or_else(|_| to_raw_value(&false))
        };
        parts
            .into_iter()
            .filter_map(|(name, part)| Some((name.to_owned(), or_unreadable(name, part).ok()?)))
            .collect()
    }

    /// Without an exit, the session host itself was killed.
    async fn conclude(mut self, exit: Option<Exit>, io: &mut RunnerIo) -> Result<()> {
        if let Some(files) = self.launched.sandbox.clone().filter(|_| exit.is_none()) {
            spawn_blocking(move || sandbox::sweep(&files.journal)).await?;
        }
        let killed = || Exit { last_words: io.link.stderr(), ..Exit::bare(Exit::KILLED) };
        let exit = exit.unwrap_or_else(killed);
        tracing::info!(status = exit.status, "agent exited");
        let State { driver, commands, checker, .. } = &mut self.state;
        let mut output = Output::default();
        checker.cancel(commands, &mut output);
        driver.hang_up(&mut output);
        let mut reports = self.tracker.follow(output.reports, &mut HashMap::new(), &io.orders).await;
        let mut news = Vec::new();
        if let Some(inside) = &mut self.contained {
            reports.extend(inside.end(&mut io.inbox.sandbox).await);
            news.extend(inside.news.drain(..).map(News::Sandbox));
        }
        reports.extend(self.tracker.end().await);
        let problem = problem_of(&self.title, &exit, self.launched.is_attended);
        news.extend([News::Noted(reports), News::Exited(problem)]);
        let last = News::Step(self.progress(), news);
        self.tracker.close().await;
        io.news.send((self.session.id, last)).await.ok();
        Ok(())
    }
}
