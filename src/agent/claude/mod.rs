//! Drives Claude Code over bidirectional stream-json: its launch, its turns and its settings.

mod context;
mod control;
mod conversation;
mod gate;
mod launch;
mod login;
mod meter;
mod outcome;
mod saved;
#[cfg(test)]
mod schema;
mod tools;
mod wire;
mod workflows;

use std::collections::HashMap;

pub(super) use gate::is_bookkeeping;
pub(super) use launch::interface;
pub(super) use saved::Saved;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub(super) use tools::subject;

use self::{
    context::Context,
    conversation::Conversation,
    gate::Gate,
    login::Login,
    meter::Meter,
    outcome::RequestError,
    wire::{
        Assistant, Content, ControlResponse, Initialized, Line, LocalCommand, Server, System, TurnResult,
    },
    workflows::Workflows,
};
use super::{
    AskId, Driver, Invocation, Message, Order, Output, Report, Setup, Understood, base64, mcp_login::McpLogin,
};
use crate::model::{
    Answer, Catalog, EventBody, Image, Offer, Outcome, Problem, Prompt, Reason, Stream, Tuning, Usage,
};

const INITIALIZE: &str = "initialize";
/// Each is a command of Claude Code's, a key of its settings, and the id of our request for that.
const EFFORT: &str = "effort";
const MODEL: &str = "model";
/// The callback that lists its wake-ups and loops as a turn ends.
const TIMERS: &str = "timers";

#[derive(Serialize, Deserialize)]
pub struct Claude {
    setup: Setup,
    gate: Gate,
    context: Context,
    meter: Meter,
    login: Login,
    workflows: Workflows,
    conversation: Conversation,
    catalog: Catalog,
    model: Option<String>,
    context_used: Option<u64>,
    /// The tokens of each of the model's replies since the last result. One reply comes in several lines.
    unbilled: HashMap<String, u64>,
    controls_sent: u32,
    turn: Option<Turn>,
    /// Once Claude Code reports its state, a turn lasts until it is idle, since sub-agents work on
    /// after a `result`.
    reports_state: bool,
    /// Messages written that it has not yet confirmed; none until it has confirmed a first one.
    /// An `idle` that crosses one on the wire does not end the turn.
    unconfirmed: Option<u32>,
}

#[derive(Default, Serialize, Deserialize)]
struct Turn {
    /// An `idle` before this belongs to the start of the process.
    has_begun: bool,
    /// The uuid of its prompt, until that is reported.
    prompt: Option<String>,
    outcome: Option<Outcome>,
    request_error: Option<RequestError>,
    /// What Claude Code says of a slash command that only its own interface has.
    is_unavailable: bool,
    /// Steering that is not in the conversation yet, by its uuid.
    untaken_steers: Vec<(String, Prompt)>,
}

impl Claude {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            gate: Gate::default(),
            context: Context::default(),
            meter: Meter::default(),
            login: Login::default(),
            workflows: Workflows::default(),
            conversation: Conversation::default(),
            catalog: Catalog::default(),
            model: None,
            context_used: None,
            unbilled: HashMap::new(),
            controls_sent: 0,
            turn: None,
            reports_state: false,
            unconfirmed: None,
        }
    }

    fn control(&mut self, request: Value, out: &mut Output) {
        self.controls_sent += 1;
        control::request(&self.controls_sent.to_string(), request, out);
    }

    /// Gives the uuid of the message.
    fn send(&mut self, message: &Message, out: &mut Output) -> String {
        let image = |image: &Image| json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": base64(image)}});
        let text = &message.prompt.text;
        let content: Value = match message.images.as_slice() {
            [] => json!(text),
            images => images.iter().map(image).chain([json!({"type": "text", "text": text})]).collect(),
        };
        // Only a message with a uuid is confirmed.
        let uuid = uuid::Uuid::new_v4().to_string();
        let mut line = json!({"type": "user", "uuid": uuid, "message": {"role": "user", "content": content}});
        if message.prompt.heading().is_some() {
            // Or a teammate, or someone in a chat, could have any file read unasked, by naming it after an @.
            line["client_composed"] = true.into();
        }
        out.lines.push(line);
        self.unconfirmed = self.unconfirmed.map(|count| count + 1);
        uuid
    }

    fn tune(&mut self, wanted: Tuning, out: &mut Output) {
        if wanted.model != self.setup.tuning.model {
            self.control(
                json!({"subtype": "set_model", "model": wanted.model.as_deref().unwrap_or("default")}),
                out,
            );
        }
        if wanted.effort != self.setup.tuning.effort {
            self.control(
                json!({"subtype": "apply_flag_settings", "settings": {"effortLevel": wanted.effort}}),
                out,
            );
        }
        if wanted.plan_mode != self.setup.tuning.plan_mode {
            self.control(json!({"subtype": "set_permission_mode", "mode": mode_name(&wanted)}), out);
        }
        self.setup.tuning = wanted;
    }

    fn control_response(&mut self, response: ControlResponse, out: &mut Output) -> Understood {
        if self.meter.read(&response.request_id, &response.response, out) {
            self.unbilled.clear();
            return Ok(());
        } else if self.login.read(&response, out)
            || self.gate.take_status(&response.request_id, &response.response, out)
        {
            return Ok(());
        }
        match (response.request_id.as_str(), response.error) {
            (choice @ (EFFORT | MODEL), None) => {
                let applied = response.response["applied"][choice].as_str().map(str::to_owned);
                self.adopt(choice, applied, out);
            }
            (INITIALIZE, Some(error)) => {
                let detail = format!("Claude Code would not send its tool calls for approval: {error}");
                out.report(Report::Broken(Problem::new(Reason::Ungated, detail)));
            }
            (INITIALIZE, None) => self.initialized(serde_json::from_value(response.response)?, out),
            (_, Some(error)) => {
                out.event(EventBody::warning(format!("Claude Code refused a change: {error}")))
            }
            (_, None) => self.set_model(response.response["model"].as_str().map(str::to_owned), out),
        }
        Ok(())
    }

    /// What its own commands choose would otherwise end with the process.
    fn follow_command(&mut self, LocalCommand { command, args }: LocalCommand, out: &mut Output) {
        match (command.as_str(), args.trim()) {
            (_, "") => {}
            (EFFORT, "auto") | (MODEL, "default") => self.adopt(&command, None, out),
            // Claude Code may have refused the arguments, so it is asked what holds now.
            (EFFORT | MODEL, _) => control::request(&command, json!({"subtype": "get_settings"}), out),
            _ => {}
        }
    }

    fn adopt(&mut self, choice: &str, value: Option<String>, out: &mut Output) {
        let tuning = &mut self.setup.tuning;
        *(if choice == EFFORT { &mut tuning.effort } else { &mut tuning.model }) = value;
        out.report(Report::Tuned(tuning.clone()));
    }

    fn initialized(&mut self, said: Initialized, out: &mut Output) {
        out.check_version(&self.setup.spec, said.claude_code_version.as_deref());
        if !said.hook_on_failure_supported {
            out.event(EventBody::warning(
                "This Claude Code does not promise to block a call whose approval fails or times out. Upgrade it.",
            ));
        }
        if let Some(mode) =
            said.current_permission_mode.filter(|mode| !matches!(mode.as_str(), "default" | "plan"))
        {
            out.event(EventBody::warning(format!(
                "Claude Code runs in permission mode {mode}, though another was asked for. It may act without asking."
            )));
        }
        self.catalog.models =
            said.models.iter().map(|model| Offer::new(&model.value, &model.description)).collect();
        self.set_commands(&said.commands, out);
    }

    fn set_commands(&mut self, commands: &[Offer], out: &mut Output) {
        let public = commands.iter().filter(|command| !command.name.starts_with('_'));
        self.catalog.commands =
            public.map(|command| Offer::new(&command.name, &command.description)).collect();
        out.report(Report::Catalog(self.catalog.clone()));
    }

    fn set_model(&mut self, model: Option<String>, out: &mut Output) {
        if let Some(model) = model.filter(|model| self.model.as_ref() != Some(model)) {
            self.model = Some(model.clone());
            out.report(Report::Model(model));
        }
    }

    fn set_mode(&mut self, mode: Option<String>, out: &mut Output) {
        if let Some(plan_mode) =
            mode.map(|mode| mode == "plan").filter(|&on| on != self.setup.tuning.plan_mode)
        {
            self.setup.tuning.plan_mode = plan_mode;
            out.report(Report::PlanMode(plan_mode));
        }
    }

    fn system(&mut self, system: System, out: &mut Output) {
        match system {
            System::Init { session_id, model, permission_mode, mcp_servers } => {
                let turn = self.turn.get_or_insert_default();
                turn.has_begun = true;
                out.report(Report::TurnStarted);
                out.report(Report::Thread(session_id));
                out.reports.extend(turn.prompt.take().map(Report::PromptSaved));
                self.set_model(model, out);
                self.set_mode(permission_mode, out);
                for Server { name, status } in mcp_servers {
                    match status.as_str() {
                        "failed" => {
                            out.event(EventBody::warning(format!("The MCP server {name} did not start.")))
                        }
                        "needs-auth" => out.event(McpLogin::needed(&name)),
                        _ => {}
                    }
                }
            }
            System::Status { permission_mode } => self.set_mode(permission_mode, out),
            System::SessionStateChanged { state } => {
                self.reports_state = true;
                let has_worked =
                    self.turn.as_ref().is_some_and(|turn| turn.has_begun || turn.outcome.is_some());
                if state == "idle" && has_worked && self.unconfirmed.unwrap_or(0) == 0 {
                    self.end_turn(out);
                }
            }
            System::ApiRetry { attempt, max_retries, retry_delay_ms, error_status } => {
                let fault =
                    error_status.map_or("No answer from the model".into(), |status| format!("HTTP {status}"));
                let text =
                    format!("{fault}; retry {attempt} of {max_retries} in {:.0}s", retry_delay_ms / 1000.0);
                out.event(EventBody::Retry { reason: Reason::of_http_status(error_status), text });
            }
            System::ModelFallback { fallback_model, content } => {
                out.event(EventBody::warning(content));
                self.set_model(Some(fallback_model), out);
            }
            System::SessionWritesLost => out.event(EventBody::warning(
                "The disk is full, so Claude Code could not save its conversation.",
            )),
            System::Informational { content } => out.event(EventBody::info(content)),
            System::CompactBoundary => {
                self.context_used = None;
                out.event(EventBody::info("The conversation was compacted."));
            }
            System::HookResponse { hook_name, outcome, stderr } if outcome.as_deref() == Some("error") => {
                out.event(EventBody::warning(format!(
                    "The hook {hook_name} failed: {}",
                    stderr.unwrap_or_default()
                )));
            }
            System::TaskNotification { tool_use_id: Some(call), status, summary } => {
                self.workflows.ended(&call, &mut self.conversation, out);
                self.conversation.background_ended(call, &status, summary.unwrap_or_default(), out);
            }
            System::CommandsChanged { commands } => self.set_commands(&commands, out),
            System::TaskProgress { tool_use_id: Some(call), workflow_progress } => {
                self.workflows.progress(&call, workflow_progress)
            }
            System::HookResponse { .. }
            | System::TaskNotification { .. }
            | System::TaskProgress { .. }
            | System::Ignored => {}
        }
    }

    fn result(&mut self, result: TurnResult, out: &mut Output) {
        let usage = self.meter.uncounted(self.usage(&result));
        self.unbilled.clear();
        if usage.input_tokens > 0 || usage.output_tokens > 0 {
            out.event(EventBody::Usage(usage));
        }
        let failed_to_start = result.startup_failure_reason.is_some();
        let turn = self.turn.get_or_insert_default();
        let is_error = result.is_error || std::mem::take(&mut turn.is_unavailable);
        turn.outcome = Some(outcome::of(TurnResult { is_error, ..result }, turn.request_error.take()));
        if !self.reports_state || failed_to_start {
            self.end_turn(out);
        }
    }

    fn usage(&self, result: &TurnResult) -> Usage {
        let mut usage = Usage { context_used: self.context_used, ..Usage::default() };
        let by_model = result.model_usage_since_last_result.as_ref();
        for tokens in
            by_model.map_or_else(|| Vec::from_iter(&result.usage), |models| models.values().collect())
        {
            usage.add(tokens.usage_with_cost());
        }
        usage.context_size =
            by_model.zip(self.model.as_ref()).and_then(|(models, own)| models.get(own)?.context_window);
        usage
    }

    fn end_turn(&mut self, out: &mut Output) {
        // A turn that ends well has taken in all that was confirmed.
        if self
            .turn
            .as_ref()
            .is_some_and(|turn| turn.outcome.as_ref().is_some_and(|outcome| *outcome != Outcome::Done))
        {
            self.hang_up(out);
        }
        if let Some(turn) = self.turn.take() {
            out.report(Report::TurnEnded(turn.outcome.unwrap_or(Outcome::Done)));
        }
    }
}

impl Driver for Claude {
    fn start(&mut self, out: &mut Output) -> Invocation {
        let mut request = json!({"subtype": INITIALIZE, "hooks": Gate::hooks(), "forwardSubagentText": true});
        Context::add_hooks(&mut request["hooks"]);
        Workflows::add_hooks(&mut request["hooks"]);
        request["hooks"]["Stop"] = json!([{"hookCallbackIds": [TIMERS]}]);
        let is_metered = self.setup.has_budget;
        if is_metered {
            Meter::add_hook(&mut request["hooks"]);
        }
        control::request(INITIALIZE, request, out);
        if is_metered {
            Meter::start(out);
        }

        let mut call = launch::invocation(&self.setup, mode_name(&self.setup.tuning));
        if let Some(entry) = &self.setup.fork_at {
            call.args.extend(["--fork-session".to_owned(), format!("--resume-session-at={entry}")]);
        }
        call
    }

    fn order(&mut self, order: Order, out: &mut Output) {
        match order {
            Order::Steer(message) if self.turn.is_none() => out.report(Report::SteerMissed(message.prompt)),
            Order::Steer(message) => {
                let uuid = self.send(&message, out);
                self.turn.get_or_insert_default().untaken_steers.push((uuid, message.prompt));
            }
            Order::Prompt(message) if self.login.begin(&message.prompt.text, out) => {}
            Order::Prompt(message) => {
                let uuid = self.send(&message, out);
                self.turn.get_or_insert_default().prompt = Some(uuid);
            }
            Order::Brief(briefing) => self.context.brief(briefing),
            Order::Answer(id, answer) if McpLogin::is_its_card(&id) => self.login.answer(answer, out),
            Order::Answer(id, answer) => {
                if let Some(call) = self.gate.call_of(&id).filter(|_| answer != Answer::Allow) {
                    self.workflows.refused(call, &mut self.conversation, out);
                }
                self.gate.answer(&id, answer, out)
            }
            Order::Tune(tuning) => self.tune(tuning, out),
            Order::Interrupt => self.control(json!({"subtype": "interrupt", "cancel_queued": true}), out),
            Order::Proceed => self.meter.release(out),
            Order::Mount(_) | Order::AllowPushes(..) | Order::Deferred(_) => {}
        }
    }

    fn hang_up(&mut self, out: &mut Output) {
        let untaken = self.turn.iter_mut().flat_map(|turn| turn.untaken_steers.drain(..));
        out.reports.extend(untaken.map(|(_, prompt)| Report::SteerMissed(prompt)));
    }

    fn parse(&mut self, line: &str, out: &mut Output) -> Understood {
        match serde_json::from_str(line)? {
            // The `result` that follows says the same.
            Line::Assistant(said) if said.error.is_some() && said.parent_tool_use_id.is_none() => {
                if let Some(turn) = &mut self.turn {
                    turn.request_error = said.error;
                }
            }
            Line::Assistant(Assistant { local_command_outcome: Some(outcome), .. })
                if outcome.kind == "unavailable_headless" =>
            {
                self.turn.get_or_insert_default().is_unavailable = true
            }
            Line::Assistant(said) => {
                if let Some(command) = said.local_command_run {
                    self.follow_command(command, out);
                }
                let (parent, content): (_, Content) =
                    (said.parent_tool_use_id.as_ref(), said.message.content);
                if let Some((id, tokens)) = said.message.id.zip(said.message.usage.as_ref()) {
                    self.unbilled.insert(id, tokens.all_input().saturating_add(tokens.output_tokens));
                    out.report(Report::Unbilled(
                        self.unbilled.values().copied().fold(0, u64::saturating_add),
                    ));
                }
                let used = said.message.usage.map(|tokens| tokens.all_input());
                self.context_used = used.filter(|&used| used > 0 && parent.is_none()).or(self.context_used);
                self.conversation.assistant(content, parent, &self.setup.cwd, out)?;
            }
            Line::User(user) => {
                self.conversation.user(user, out).iter().for_each(|call| self.gate.call_ended(call))
            }
            Line::StreamEvent { event, parent_tool_use_id: None } => {
                if let Some(text) = event.delta.thinking {
                    out.delta(Stream::Reasoning, text);
                }
                if let Some(text) = event.delta.text {
                    out.delta(Stream::Message, text);
                }
            }
            Line::System(system) => self.system(system, out),
            Line::Result(result) => self.result(result, out),
            Line::ControlRequest { request_id, request } => {
                let id = AskId(request_id);
                if let Some(call) =
                    self.workflows.read_hook(&request["input"], &self.setup.cwd, &mut self.conversation, out)
                {
                    self.gate.call_ended(&call);
                }
                if request["callback_id"] == workflows::CALLBACK {
                    control::respond(&id, json!({}), out);
                } else if request["callback_id"] == TIMERS {
                    control::respond(&id, json!({}), out);
                    self.conversation.keep_timers(
                        &Vec::deserialize(&request["input"]["session_crons"]).unwrap_or_default(),
                        out,
                    );
                } else if !self.meter.hold(&id, &request, out) && !self.context.answer(&id, &request, out) {
                    self.gate.request(id, &request, &self.setup, out)?;
                }
            }
            Line::ControlResponse { response } => self.control_response(response, out)?,
            Line::ControlCancelRequest { request_id } => self.gate.withdraw(AskId(request_id), out),
            Line::CommandLifecycle { state, command_uuid }
                if matches!(state.as_str(), "started" | "completed") =>
            {
                if let Some(turn) = &mut self.turn {
                    turn.untaken_steers.retain(|(uuid, _)| Some(uuid) != command_uuid.as_ref());
                }
            }
            Line::CommandLifecycle { state, .. } if state == "queued" => {
                self.unconfirmed = Some(self.unconfirmed.unwrap_or(0).saturating_sub(1));
            }
            Line::RateLimitEvent { rate_limit_info } => {
                out.reports.extend(rate_limit_info.reached_until().map(Report::LimitReached));
                out.reports.extend(rate_limit_info.windows().map(Report::RateLimit));
            }
            Line::ConversationReset => {
                self.meter.reset();
                out.report(Report::Forgot);
                out.event(EventBody::info("The agent began a new conversation."));
            }
            Line::StreamEvent { .. } | Line::CommandLifecycle { .. } | Line::Ignored => {}
        }
        Ok(())
    }
}

fn mode_name(tuning: &Tuning) -> &'static str {
    if tuning.plan_mode { "plan" } else { "default" }
}
