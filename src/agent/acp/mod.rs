//! Drives any agent that speaks the Agent Client Protocol, version 1.

mod action;
mod calls;
mod choices;
mod handshake;
mod messages;
mod spending;
mod wire;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::{
    calls::Calls,
    choices::{Choices, PLAN_MODE},
    handshake::Step,
    messages::Messages,
    spending::Spending,
    wire::{Capabilities, FromGate, PermissionOption, PermissionRequest, PromptResult, Update},
};
use super::{
    AskId, Driver, Invocation, Message, Order, Output, Report, Setup, Understood, base64, content_text,
    refusal,
    rpc::{self, Incoming, Peer, Refusal, RequestId},
};
use crate::model::{
    Answer, Block, CallId, Catalog, EventBody, Image, Offer, Outcome, Problem, Reason, Subject, Tuning,
    Usage, limits, text,
};

const AUTH_REQUIRED: i64 = -32000;
const NOT_FOUND: i64 = -32002;

#[derive(Serialize, Deserialize)]
enum Purpose {
    Handshake(Step),
    Prompt,
    Model,
    Mode,
}

#[derive(Serialize, Deserialize)]
pub struct Acp {
    setup: Setup,
    peer: Peer<Purpose>,
    capabilities: Capabilities,
    catalog: Catalog,
    /// Set once the session is open. Until then, updates are a replay of its history.
    session: Option<String>,
    choices: Choices,
    spending: Spending,
    is_gated: bool,
    failed_status: Option<u16>,
    /// The messages of denials, which go to the agent once it pauses, since it takes none with a denial.
    reasons: Vec<String>,
    /// How many prompts with `reasons` have prolonged this turn.
    follow_ups: u32,
    waiting: Option<Message>,
    /// What goes with the next prompt.
    context: Vec<Block>,
    context_used: u64,
    speech: Messages,
    calls: Calls,
    permissions: BTreeMap<AskId, Permission>,
}

#[derive(Serialize, Deserialize)]
struct Permission {
    request: RequestId,
    call: CallId,
    summary: String,
    options: Vec<PermissionOption>,
}

impl Acp {
    pub fn new(setup: Setup) -> Self {
        Self {
            spending: Spending::new(setup.thread.as_ref().map_or(0.0, |_| setup.thread_cost_usd)),
            is_gated: !setup.spec.gate_announces,
            setup,
            peer: Peer::default(),
            capabilities: Capabilities::default(),
            catalog: Catalog::default(),
            session: None,
            choices: Choices::default(),
            failed_status: None,
            reasons: Vec::new(),
            follow_ups: 0,
            waiting: None,
            context: Vec::new(),
            context_used: 0,
            speech: Messages::default(),
            calls: Calls::default(),
            permissions: BTreeMap::new(),
        }
    }

    fn tune(&mut self, wanted: Tuning, out: &mut Output) {
        let before = std::mem::replace(&mut self.setup.tuning, wanted.clone());
        let Some(session) = &self.session else { return };
        if wanted.model != before.model {
            let (method, params) = self.choices.set_model(session, wanted.model.as_ref());
            self.peer.request(method, params, Purpose::Model, out);
        }
        if wanted.plan_mode && self.choices.lacks_plan_mode {
            self.refuse_plan_mode(".", out);
        } else if wanted.plan_mode != before.plan_mode {
            let (method, params) = self.choices.set_plan_mode(session, wanted.plan_mode);
            self.peer.request(method, params, Purpose::Mode, out);
        }
    }

    fn report_model(&self, out: &mut Output) {
        if let Some(model) = self.setup.tuning.model.as_ref().or(self.choices.default_model.as_ref()) {
            out.report(Report::Model(model.clone()));
        }
    }

    fn refuse_plan_mode(&mut self, why: &str, out: &mut Output) {
        out.event(EventBody::warning(format!("{} has no plan mode{why}", self.setup.spec.title)));
        self.setup.tuning.plan_mode = false;
        out.report(Report::PlanMode(false));
    }

    fn prompt(&mut self, message: Message, out: &mut Output) {
        // An agent could take the prompt before it has changed its model or its mode.
        let is_tuning = self.peer.awaits(|purpose| matches!(purpose, Purpose::Model | Purpose::Mode));
        let Some(session) = self.session.as_ref().filter(|_| !is_tuning) else {
            self.waiting = Some(message);
            return;
        };
        let (text, blocks, mut prompt) =
            (&*message.prompt.text, std::mem::take(&mut self.context), Vec::new());
        // A slash command must stand alone.
        if !text.starts_with('/') && !blocks.is_empty() {
            prompt.push(json!({"type": "text", "text": out.give(blocks) + "\n\n"}));
        } else if ["/clear", "/reset"].contains(&text.trim())
            || self.setup.spec.compact.as_deref() == Some(text.trim())
        {
            out.report(Report::Forgot);
        }
        prompt.push(json!({"type": "text", "text": text}));
        if self.capabilities.prompt_capabilities.image {
            let image =
                |image: &Image| json!({"type": "image", "mimeType": image.media_type, "data": base64(image)});
            prompt.extend(message.images.iter().map(image));
        } else if !message.images.is_empty() {
            out.event(EventBody::warning(format!(
                "{} takes no images, so it got only the text.",
                self.setup.spec.title
            )));
        }
        self.peer.request(
            "session/prompt",
            json!({"sessionId": session, "prompt": prompt}),
            Purpose::Prompt,
            out,
        );
        out.report(Report::TurnStarted);
    }

    fn answer(&mut self, id: &AskId, answer: &Answer, out: &mut Output) {
        let Some(Permission { request, summary, options, .. }) = self.permissions.remove(id) else { return };
        // Never an "always" option: the agent would stop asking.
        let kind = if *answer == Answer::Allow { "allow_once" } else { "reject_once" };
        let mut result = match options.iter().find(|option| option.kind == kind) {
            Some(option) => json!({"outcome": {"outcome": "selected", "optionId": option.option_id}}),
            None => json!({"outcome": {"outcome": "cancelled"}}),
        };
        if let Answer::Deny { message: Some(message) } | Answer::Result(message) = answer {
            match self.setup.spec.acp.reads_reasons {
                true => result["_meta"] = json!({"message": message}),
                false => self.reasons.push(format!("[Pilothouse] About `{summary}`: {}", refusal(answer))),
            }
        }
        out.lines.push(request.reply(result));
    }

    fn interrupt(&mut self, out: &mut Output) {
        if self.waiting.take().is_some() {
            out.report(Report::TurnEnded(Outcome::Interrupted(None)));
        }
        out.lines.extend(
            self.session
                .iter()
                .map(|session| rpc::notification("session/cancel", json!({"sessionId": session}))),
        );
        self.reasons.clear();
        // Agents would report the commands that this cuts off as completed.
        self.calls.cancel_all();
        for (id, Permission { request, .. }) in std::mem::take(&mut self.permissions) {
            withdraw(id, &request, out);
        }
    }

    /// An agent can end a call while its question is still open.
    fn withdraw_stale_permissions(&mut self, out: &mut Output) {
        for (id, stale) in self.permissions.extract_if(.., |_, open| !self.calls.is_open(&open.call)) {
            withdraw(id, &stale.request, out);
        }
    }

    fn update(&mut self, update: Update, out: &mut Output) {
        match update {
            Update::AvailableCommandsUpdate { available_commands } => {
                let offer = |command: Offer| Offer::new(command.name, &command.description);
                self.catalog.commands = available_commands.into_iter().map(offer).collect();
                out.report(Report::Catalog(self.catalog.clone()));
            }
            _ if self.session.is_none() => {}
            // That is how Gemini CLI confirms a change of mode.
            Update::AgentMessageChunk { content, .. }
                if content["text"].as_str().is_some_and(|text| text.starts_with("[MODE_UPDATE] ")) => {}
            Update::AgentMessageChunk { content, message_id } => {
                self.speech.say(message_id, content_text(&content), out)
            }
            Update::AgentThoughtChunk { content } => self.speech.think(content_text(&content), out),
            Update::ToolCall(call) => {
                self.speech.finish(out);
                self.calls.update(call, &self.setup, out);
                self.withdraw_stale_permissions(out);
            }
            Update::Plan { entries } => {
                self.speech.finish(out);
                out.event(EventBody::Plan { text: String::new(), steps: entries });
            }
            Update::CurrentModeUpdate { current_mode_id } => {
                self.setup.tuning.plan_mode = current_mode_id == PLAN_MODE;
                out.report(Report::PlanMode(self.setup.tuning.plan_mode));
            }
            Update::UsageUpdate { used, size, cost } => {
                // ACP has no word for a compaction, but nothing else halves a conversation.
                if used > 0 && used < std::mem::replace(&mut self.context_used, used) / 2 {
                    out.report(Report::Forgot);
                }
                out.event(EventBody::Usage(Usage {
                    cost_usd: cost.and_then(|cost| self.spending.of_cost(cost)),
                    context_used: Some(used),
                    context_size: Some(size),
                    ..Usage::default()
                }));
            }
            Update::Ignored => {}
        }
    }

    fn turn_ended(&mut self, result: Result<Value, Refusal>, out: &mut Output) {
        self.speech.finish(out);
        self.calls.close_all(&self.setup, out);
        self.withdraw_stale_permissions(out);
        let result = result.map(|result| PromptResult::deserialize(result).unwrap_or_default());
        let tokens = result.as_ref().ok().and_then(|result| result.usage);
        if let Some(usage) =
            tokens.and_then(|tokens| self.spending.of_prompt(tokens, self.setup.spec.acp.prompt_usage))
        {
            out.event(EventBody::Usage(usage));
        }
        let (reasons, status) = (std::mem::take(&mut self.reasons).join("\n\n"), self.failed_status.take());
        out.report(Report::TurnEnded(match result.as_ref().map(|result| result.stop_reason.as_str()) {
            Ok("end_turn") if !reasons.is_empty() && self.follow_ups < limits::FOLLOW_UPS => {
                self.follow_ups += 1;
                return self.prompt(reasons.as_str().into(), out);
            }
            Ok("end_turn") if !reasons.is_empty() => Outcome::Failed(Problem::new(
                Reason::Agent,
                format!(
                    "The agent was told {} times why it was denied, and was denied again.",
                    limits::FOLLOW_UPS
                ),
            )),
            Ok("end_turn") => Outcome::Done,
            Ok("cancelled") => Outcome::Interrupted(None),
            Ok("refusal") => Outcome::Failed(Problem::new(Reason::Refusal, "The model refused to go on.")),
            Ok("max_tokens") => {
                Outcome::Failed(Problem::new(Reason::OutputLimit, "The reply has reached the model's limit."))
            }
            Ok(other) => {
                Outcome::Failed(Problem::new(Reason::Agent, format!("The agent stopped early: {other:?}.")))
            }
            Err(refusal) => Outcome::Failed(problem(refusal, status)),
        }));
    }
}

impl Driver for Acp {
    fn start(&mut self, out: &mut Output) -> Invocation {
        self.initialize(out);
        Invocation::default()
    }

    fn order(&mut self, order: Order, out: &mut Output) {
        match order {
            Order::Brief(briefing) => self.context = briefing.fresh,
            Order::Prompt(message) => {
                self.follow_ups = 0;
                self.prompt(message, out);
            }
            Order::Steer(message) => out.report(Report::SteerMissed(message.prompt)),
            Order::Answer(id, answer) => self.answer(&id, &answer, out),
            Order::Tune(tuning) => self.tune(tuning, out),
            Order::Interrupt => self.interrupt(out),
            Order::Mount(_) | Order::AllowPushes(..) | Order::Deferred(_) | Order::Proceed => {}
        }
    }

    fn parse(&mut self, line: &str, out: &mut Output) -> Understood {
        match self.peer.receive(line)? {
            Incoming::Notification { method, params } if method == "session/update" => {
                self.update(Update::deserialize(&params["update"])?, out);
            }
            Incoming::Notification { .. } => match serde_json::from_str(line)? {
                FromGate::Loaded {} => self.is_gated = true,
                FromGate::Tokens(tokens) => out.event(EventBody::Usage(tokens.into())),
                FromGate::Retry { text } => out.event(EventBody::Retry { reason: Reason::Api, text }),
                FromGate::Status { status } => self.failed_status = Some(status),
            },
            Incoming::Request { id, method, params } if method == "session/request_permission" => {
                let request = PermissionRequest::deserialize(params)
                    .inspect_err(|_| out.lines.push(id.unsupported()))?;
                self.speech.finish(out);
                let (call, action) = self.calls.asked(request.tool_call, &self.setup, out);
                let (ask, summary) = (id.ask(), text::one_line(&action.summary(&self.setup.workspace), 200));
                out.report(Report::Ask {
                    id: ask.clone(),
                    call: Some(call.clone()),
                    subject: Subject::Action(action),
                });
                self.permissions
                    .insert(ask, Permission { request: id, call, summary, options: request.options });
            }
            Incoming::Request { id, .. } => out.lines.push(id.unsupported()),
            Incoming::Response(Purpose::Prompt, result) => self.turn_ended(result, out),
            Incoming::Response(Purpose::Handshake(step), result) => self.handshake(step, result, out)?,
            Incoming::Response(Purpose::Model, Ok(_)) => {
                self.choices.accepted_model.clone_from(&self.setup.tuning.model);
                self.report_model(out);
            }
            Incoming::Response(Purpose::Model, Err(refusal)) => {
                out.event(EventBody::warning(format!(
                    "{} kept its model: {}",
                    self.setup.spec.title, refusal.message
                )));
                self.setup.tuning.model.clone_from(&self.choices.accepted_model);
                self.report_model(out);
            }
            Incoming::Response(Purpose::Mode, Ok(_)) => {}
            Incoming::Response(Purpose::Mode, Err(refusal)) => {
                self.refuse_plan_mode(&format!(": {}", refusal.message), out)
            }
        }
        if let Some(message) = self.waiting.take() {
            self.prompt(message, out);
        }
        Ok(())
    }

    fn hang_up(&mut self, out: &mut Output) {
        self.speech.finish(out);
    }
}

fn withdraw(id: AskId, request: &RequestId, out: &mut Output) {
    out.lines.push(request.reply(json!({"outcome": {"outcome": "cancelled"}})));
    out.report(Report::Withdrawn(id));
}

fn problem(refusal: &Refusal, status: Option<u16>) -> Problem {
    let code = status.map_or(refusal.code, i64::from);
    let detail = refusal.data["details"].as_str().unwrap_or(&refusal.message);
    match code {
        AUTH_REQUIRED => Problem::new(Reason::Auth, detail),
        NOT_FOUND => Problem::new(Reason::ThreadLost, detail),
        400..600 => Problem::of_http_status(code.try_into().ok(), detail),
        _ => Problem::new(Reason::Agent, detail),
    }
}
