//! Drives Codex over `app-server`: its turns, and what it reports while they run.

mod failure;
mod gate;
mod handshake;
mod items;
mod launch;
mod rollout;
#[cfg(test)]
mod schema;
mod wire;

pub(super) use launch::interface;
pub(super) use rollout::Rollout;

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::{
    gate::Gate,
    handshake::Step,
    items::{Items, Source},
    wire::{Item, Notification, TokenUsage},
};
use super::{
    AskId, Driver, Invocation, Message, NotUnderstood, Order, Output, Report, Setup, Understood, base64,
    mcp_login::McpLogin,
    refusal,
    rpc::{Incoming, Peer},
};
use crate::model::{
    Answer, Catalog, EventBody, Offer, Outcome, Problem, Prompt, PromptContext, Reason, Stream, Usage,
};

/// Codex's own interface has these; over app-server, the driver carries them out.
const COMPACT: &str = "compact";
const CLEAR: &str = "clear";
const REVIEW: &str = "review";
const REVIEW_PROMPT: &str = include_str!("../../../templates/review.md");
/// As text, the model would only guess at these.
const ONLY_IN_ITS_INTERFACE: &str = "agent approvals apps copy debug-config diff exit experimental fast feedback fork goal hooks init keymap \
    login logout mcp memories mention new permissions personality plan plugins ps quit rename resume side skills status \
    statusline stop theme title undo usage vim";

#[derive(Serialize, Deserialize)]
enum Purpose {
    Handshake(Step),
    StartTurn,
    Steer(Prompt),
    LogIn,
    /// Nothing depends on the response.
    Aside,
}

#[derive(Serialize, Deserialize)]
struct Thread {
    id: String,
    model: String,
}

/// What waits for the thread to open.
#[derive(Serialize, Deserialize)]
enum Waiting {
    Prompt(Message),
    Clear,
}

#[derive(Serialize, Deserialize)]
pub struct Codex {
    setup: Setup,
    peer: Peer<Purpose>,
    gate: Gate,
    items: Items,
    catalog: Catalog,
    /// Settings laid over the user's for our threads.
    overrides: Value,
    default_model: Option<String>,
    default_effort: Option<String>,
    /// The provider has said exactly when its limit resets.
    knows_reset: bool,
    thread: Option<Thread>,
    /// The threads that `/clear` has left. A command of theirs can still finish.
    former_threads: Vec<String>,
    waiting: Option<Waiting>,
    login: Option<McpLogin>,
    briefing: PromptContext,
    /// Steering that came before the turn had an id.
    early_steers: Option<Vec<Message>>,
    /// Steering that was sent, with its text as sent, and that is not in the conversation yet.
    untaken_steers: Vec<(String, Prompt)>,
    /// The running turn of each thread, those of sub-agents included.
    turns: BTreeMap<String, String>,
    /// How the main turn ended, while sub-agents still work.
    outcome: Option<Outcome>,
    /// Codex repeats a usage report at times; the total tells a repeat from a new one.
    token_totals: HashMap<String, u64>,
}

impl Codex {
    pub fn new(setup: Setup) -> Self {
        let commands = vec![
            Offer::new(COMPACT, "Summarise the conversation to free up context"),
            Offer::new(CLEAR, "Begin a new conversation"),
            Offer::new(REVIEW, "Review the uncommitted changes, or what you describe"),
        ];
        Self {
            setup,
            peer: Peer::default(),
            gate: Gate::default(),
            items: Items::default(),
            catalog: Catalog { commands, models: Vec::new() },
            overrides: Value::Null,
            default_model: None,
            default_effort: None,
            knows_reset: false,
            thread: None,
            former_threads: Vec::new(),
            waiting: None,
            login: None,
            briefing: PromptContext::default(),
            untaken_steers: Vec::new(),
            early_steers: None,
            turns: BTreeMap::new(),
            outcome: None,
            token_totals: HashMap::new(),
        }
    }

    fn source<'a>(&self, thread: &'a str) -> Source<'a> {
        let is_former = self.former_threads.iter().any(|former| former == thread);
        if is_former || self.thread.as_ref().is_none_or(|main| main.id == thread) {
            Source::Main
        } else {
            Source::Subagent(thread)
        }
    }

    fn thread_opened(&mut self, out: &mut Output) {
        match self.waiting.take() {
            Some(Waiting::Prompt(message)) => self.prompt(message, out),
            Some(Waiting::Clear) => {
                out.report(Report::ThreadCleared);
                out.event(EventBody::info("The agent began a new conversation."));
                self.flush_steers(out);
                out.report(Report::TurnEnded(Outcome::Done));
            }
            None => {}
        }
    }

    fn prompt(&mut self, message: Message, out: &mut Output) {
        self.early_steers.get_or_insert_default();
        let input = self.input(&message);
        let Some(thread) = &mut self.thread else {
            self.waiting = Some(Waiting::Prompt(message));
            return;
        };
        self.login = McpLogin::begin(&message.prompt.text, out);
        if let Some(McpLogin { server, .. }) = &self.login {
            let params = json!({"threadId": thread.id, "name": server});
            return self.peer.request("mcpServer/oauth/login", params, Purpose::LogIn, out);
        }
        let command = message.prompt.text.trim().strip_prefix('/');
        let command = command.map(|rest| rest.split_once(char::is_whitespace).unwrap_or((rest, "")));
        let is_unavailable = |name: &str| {
            ONLY_IN_ITS_INTERFACE.split_whitespace().any(|known| known == name)
                && self.catalog.commands.iter().all(|skill| skill.name != name)
        };
        match command {
            Some((name, _)) if is_unavailable(name) => {
                let detail = format!(
                    "/{name} works only in Codex's own interface, which `pilothouse session take-over` opens."
                );
                self.end_turn(Outcome::Failed(Problem::new(Reason::Agent, detail)), out);
            }
            Some((name @ ("effort" | "model"), _)) => {
                let detail = format!("Choose that with `pilothouse session {name}`.");
                self.end_turn(Outcome::Failed(Problem::new(Reason::Agent, detail)), out);
            }
            Some((COMPACT, _)) => self.peer.request(
                "thread/compact/start",
                json!({"threadId": thread.id}),
                Purpose::StartTurn,
                out,
            ),
            Some((CLEAR, "")) => {
                self.former_threads.push(thread.id.clone());
                self.waiting = Some(Waiting::Clear);
                self.open_thread(None, out);
            }
            _ => {
                let tuning = &self.setup.tuning;
                if let Some(model) = tuning
                    .model
                    .as_ref()
                    .or(self.default_model.as_ref())
                    .filter(|model| **model != thread.model)
                {
                    thread.model.clone_from(model);
                    out.report(Report::Model(model.clone()));
                }
                let effort = tuning.effort.as_ref().or(self.default_effort.as_ref());
                // A thread remembers its mode, so the mode is named on every turn.
                let mode = json!({
                    "mode": if tuning.plan_mode { "plan" } else { "default" },
                    "settings": {"model": thread.model, "reasoning_effort": effort, "developer_instructions": null},
                });
                let mut params = json!({"threadId": thread.id, "input": input, "collaborationMode": mode});
                // Codex adds only a value that has changed, and keeps the latest of each through a compaction.
                for block in self.briefing.all() {
                    params["additionalContext"][format!("pilothouse_{}", block.layer)] =
                        json!({"kind": "application", "value": block.text});
                }
                out.give(std::mem::take(&mut self.briefing).fresh);
                self.peer.request("turn/start", params, Purpose::StartTurn, out);
            }
        }
    }

    fn wording(&self, text: &str) -> String {
        // Codex's own review asks about no command and reports no tokens, so ours is an ordinary turn.
        let rest = text.trim().strip_prefix('/').and_then(|rest| rest.strip_prefix(REVIEW));
        if let Some(target) = rest.filter(|rest| rest.chars().next().is_none_or(char::is_whitespace)) {
            let target = Some(target.trim()).filter(|target| !target.is_empty());
            return format!(
                "{REVIEW_PROMPT}\n{}",
                target.unwrap_or("The staged, unstaged and untracked changes.")
            );
        }
        // Skills are offered as `/name`, like every agent's commands, but Codex knows them as `$name`.
        let is_skill = |rest: &&str| {
            self.catalog.commands.iter().any(|skill| rest.split_whitespace().next() == Some(&skill.name))
        };
        text.strip_prefix('/').filter(is_skill).map_or_else(|| text.to_owned(), |rest| format!("${rest}"))
    }

    fn input(&self, message: &Message) -> Value {
        let text = self.wording(&message.prompt.text);
        let images = message.images.iter().map(|image| {
            json!({"type": "image", "url": format!("data:{};base64,{}", image.media_type, base64(image))})
        });
        images.chain([json!({"type": "text", "text": text})]).collect()
    }

    fn steer(&mut self, message: Message, out: &mut Output) {
        if let Some(early) = &mut self.early_steers {
            return early.push(message);
        }
        match self.thread.as_ref().and_then(|main| self.turns.get_key_value(&main.id)) {
            Some((thread, turn)) => {
                let params =
                    json!({"threadId": thread, "expectedTurnId": turn, "input": self.input(&message)});
                self.untaken_steers.push((self.wording(&message.prompt.text), message.prompt.clone()));
                self.peer.request("turn/steer", params, Purpose::Steer(message.prompt), out);
            }
            None => out.report(Report::SteerMissed(message.prompt)),
        }
    }

    fn flush_steers(&mut self, out: &mut Output) {
        self.early_steers.take().into_iter().flatten().for_each(|message| self.steer(message, out));
    }

    fn miss_steers(&mut self, out: &mut Output) {
        let early = self.early_steers.take().into_iter().flatten().map(|message| message.prompt);
        out.reports.extend(
            self.untaken_steers.drain(..).map(|(_, prompt)| prompt).chain(early).map(Report::SteerMissed),
        );
    }

    fn end_turn(&mut self, outcome: Outcome, out: &mut Output) {
        self.miss_steers(out);
        out.report(Report::TurnEnded(outcome));
    }

    fn end_login(&mut self, error: Option<&str>, out: &mut Output) {
        if let Some(login) = self.login.take() {
            let outcome = login.end(error, out);
            self.end_turn(outcome, out);
        }
    }

    fn answer(&mut self, id: &AskId, answer: Answer, out: &mut Output) {
        if McpLogin::is_its_card(id) {
            // Codex itself says when the browser has come back.
            if McpLogin::reply(answer).is_none() {
                self.end_login(Some("it was declined"), out);
            }
            return;
        }
        let Some(pending) = self.gate.take(id) else { return };
        // A denial has no room for words, so they are steered in just ahead of it.
        if let (Answer::Deny { message: Some(_) } | Answer::Result(_), Some(turn)) =
            (&answer, self.turns.get(&pending.thread))
        {
            let input = json!([{"type": "text", "text": refusal(&answer)}]);
            let params = json!({"threadId": pending.thread, "expectedTurnId": turn, "input": input});
            self.peer.request("turn/steer", params, Purpose::Aside, out);
        }
        out.lines.push(pending.reply(answer));
    }

    fn interrupt(&mut self, out: &mut Output) {
        if self.waiting.take().is_some() {
            self.end_turn(Outcome::Interrupted(None), out);
        }
        for (thread, turn) in &self.turns {
            self.peer.request(
                "turn/interrupt",
                json!({"threadId": thread, "turnId": turn}),
                Purpose::Aside,
                out,
            );
        }
    }

    fn notification(&mut self, notification: Notification, out: &mut Output) {
        match notification {
            Notification::TurnStarted { thread_id, turn } => {
                self.turns.insert(thread_id.clone(), turn.id.clone());
                if self.items.parent(self.source(&thread_id), out).is_none() {
                    self.outcome = None;
                    out.report(Report::TurnStarted);
                    // Not sooner: a thread that never had a turn cannot be resumed.
                    out.report(Report::Thread(thread_id));
                    out.report(Report::PromptSaved(turn.id));
                    self.flush_steers(out);
                }
            }
            Notification::TurnCompleted { thread_id, turn } => self.turn_completed(&thread_id, turn, out),
            Notification::ItemStarted { thread_id, item } => {
                self.items.started(&item, self.source(&thread_id), out)
            }
            Notification::ItemCompleted { item: Item::UserMessage { content }, .. } => {
                let is_it = |(sent, _): &(String, Prompt)| {
                    content.iter().any(|part| part.text.as_ref() == Some(sent))
                };
                if let Some(taken) = self.untaken_steers.iter().position(is_it) {
                    self.untaken_steers.remove(taken);
                }
            }
            Notification::ItemCompleted { thread_id, item } => {
                self.items.completed(item, self.source(&thread_id), out)
            }
            Notification::MessageDelta { thread_id, delta } => {
                self.delta(&thread_id, Stream::Message, delta, out)
            }
            Notification::ReasoningDelta { thread_id, delta } => {
                self.delta(&thread_id, Stream::Reasoning, delta, out)
            }
            Notification::OutputDelta { item_id, delta } => out.delta(Stream::Output(item_id), delta),
            Notification::PatchUpdated { item_id, changes } => self.items.patch_updated(&item_id, &changes),
            Notification::PlanUpdated { thread_id, explanation, plan } => {
                let parent = self.items.parent(self.source(&thread_id), out);
                out.nested(
                    parent.as_ref(),
                    EventBody::Plan { text: explanation.unwrap_or_default(), steps: plan },
                );
            }
            Notification::RateLimits { rate_limits } => {
                let reset = rate_limits.reached_until();
                self.knows_reset = reset.is_some();
                out.reports.extend(reset.map(Report::LimitReached));
                out.reports.extend(rate_limits.windows().map(Report::RateLimit));
            }
            Notification::TokenUsage { thread_id, token_usage } => self.usage(thread_id, token_usage, out),
            Notification::Resolved { request_id } => {
                if self.gate.take(&request_id.ask()).is_some() {
                    out.report(Report::Withdrawn(request_id.ask()));
                }
            }
            Notification::Error { error, will_retry: true } => {
                let Problem { reason, detail, .. } = error.problem();
                out.event(EventBody::Retry { reason, text: detail });
            }

            Notification::Warning { message } => {
                if !wire::IRRELEVANT_WARNINGS.iter().any(|words| message.contains(words)) {
                    out.event(EventBody::warning(message));
                }
            }
            Notification::LoggedIn { success, error } => self.end_login(
                Some(error.as_deref().unwrap_or("Codex gives no cause")).filter(|_| !success),
                out,
            ),
            Notification::ServerStatus { name, error: Some(error) } if error.contains("codex mcp login") => {
                out.event(McpLogin::needed(&name))
            }
            Notification::ServerStatus { name, error: Some(error) } => {
                out.event(EventBody::warning(format!("The MCP server {name} did not start: {error}")));
            }
            Notification::Rerouted { to_model } => out.report(Report::Model(to_model)),
            // A final error comes again with the end of its turn.
            Notification::Error { .. } | Notification::ServerStatus { .. } => {}
        }
    }

    fn delta(&self, thread: &str, stream: Stream, text: String, out: &mut Output) {
        if matches!(self.source(thread), Source::Main) {
            out.delta(stream, text);
        }
    }

    fn turn_completed(&mut self, thread: &str, turn: wire::Turn, out: &mut Output) {
        self.turns.remove(thread);
        match self.source(thread) {
            Source::Subagent(thread) => self.items.subagent_finished(thread, &turn.status, out),
            Source::Main => {
                self.outcome = Some(match (turn.status.as_str(), turn.error) {
                    ("completed", _) => Outcome::Done,
                    ("interrupted", _) => Outcome::Interrupted(None),
                    (_, Some(error)) => {
                        let reset =
                            error.resets_at(&jiff::ZonedDateTime::now()).filter(|_| !self.knows_reset);
                        out.reports.extend(reset.map(Report::LimitReached));
                        Outcome::Failed(error.problem())
                    }
                    (status, None) => {
                        Outcome::Failed(Problem::new(Reason::Agent, format!("The turn ended as {status}.")))
                    }
                });
            }
        }
        let all_quiet = self.turns.is_empty() && !self.items.subagents_at_work();
        if let Some(outcome) = self.outcome.take_if(|outcome| all_quiet || *outcome != Outcome::Done) {
            self.end_turn(outcome, out);
        }
    }

    fn usage(
        &mut self,
        thread: String,
        TokenUsage { total, last, model_context_window }: TokenUsage,
        out: &mut Output,
    ) {
        let (is_main, in_turn) =
            (matches!(self.source(&thread), Source::Main), self.turns.contains_key(&thread));
        if self.token_totals.insert(thread, total.total_tokens) != Some(total.total_tokens) && in_turn {
            out.event(EventBody::Usage(Usage {
                input_tokens: last.input_tokens,
                cached_tokens: last.cached_input_tokens,
                output_tokens: last.output_tokens,
                cost_usd: None,
                context_used: is_main.then_some(last.total_tokens),
                context_size: model_context_window.filter(|_| is_main),
            }));
        }
    }
}

impl Driver for Codex {
    fn start(&mut self, out: &mut Output) -> Invocation {
        let client = json!({"name": "pilothouse", "version": env!("CARGO_PKG_VERSION")});
        self.ask(
            Step::Initialize,
            "initialize",
            json!({"clientInfo": client, "capabilities": {"experimentalApi": true}}),
            out,
        );
        launch::supervised(&self.setup)
    }

    fn order(&mut self, order: Order, out: &mut Output) {
        match order {
            Order::Prompt(message) => self.prompt(message, out),
            Order::Brief(briefing) => self.briefing = briefing,
            Order::Steer(message) => self.steer(message, out),
            Order::Answer(id, answer) => self.answer(&id, answer, out),
            Order::Tune(tuning) => self.setup.tuning = tuning,
            Order::Interrupt => self.interrupt(out),
            Order::Mount(_) | Order::AllowPushes(..) | Order::Deferred(_) | Order::Proceed => {}
        }
    }

    fn parse(&mut self, line: &str, out: &mut Output) -> Understood {
        match self.peer.receive(line)? {
            Incoming::Request { id, method, params } => {
                self.gate.request(id, &method, params, &self.items, out)?
            }
            Incoming::Notification { method, params } => {
                match serde_json::from_value(json!({"method": method, "params": params})) {
                    Ok(notification) => self.notification(notification, out),
                    Err(_) if wire::ROUTINE.iter().any(|start| method.starts_with(start)) => {}
                    Err(_) => return Err(NotUnderstood),
                }
            }
            Incoming::Response(Purpose::Handshake(step), result) => self.handshake(step, result, out)?,
            Incoming::Response(Purpose::StartTurn, Err(refusal)) => {
                self.end_turn(Outcome::Failed(Problem::new(Reason::Agent, refusal.message)), out);
            }
            Incoming::Response(Purpose::Steer(prompt), Err(_)) => {
                if let Some(refused) = self.untaken_steers.iter().position(|(_, sent)| *sent == prompt) {
                    out.report(Report::SteerMissed(self.untaken_steers.remove(refused).1));
                }
            }
            Incoming::Response(Purpose::LogIn, Err(refusal)) => self.end_login(Some(&refusal.message), out),
            Incoming::Response(Purpose::LogIn, Ok(started)) => {
                if let Some((login, page)) = self.login.as_ref().zip(started["authorizationUrl"].as_str()) {
                    login.show_page(page, out);
                }
            }
            Incoming::Response(..) => {}
        }
        Ok(())
    }

    fn hang_up(&mut self, out: &mut Output) {
        self.miss_steers(out);
    }
}
