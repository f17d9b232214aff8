//! Follows an agent in its own interface, through its hooks. Claude Code and Codex have nearly the same ones.
//!
//! A call is decided before it runs, in `PreToolUse`. The agent's own question about it is then answered
//! in `PermissionRequest`, unless another hook has changed the call.

use std::{collections::HashMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    AnyDriver, AskId, Driver, Invocation, Order, Output, Report, Setup, Understood, claude, codex,
    content_text, patch, refusal,
};
use crate::{
    config::DriverKind,
    model::{Action, Answer, CallId, EventBody, Outcome, Subject, ToolResult, ToolStatus},
};

/// Two weeks, within the 24 days that a JavaScript timer can hold. Past it, Claude Code blocks the call.
pub(super) const TIMEOUT_SECONDS: u32 = 14 * 24 * 3600;
pub(super) const EVENTS: [&str; 6] =
    ["SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "Stop"];

/// What a hook has sent. Without an event, the hook's process has ended.
#[derive(Deserialize)]
struct HookMessage {
    id: u64,
    event: Option<Event>,
}

#[derive(Serialize, Deserialize)]
pub struct HookAnswer {
    pub id: u64,
    pub output: Value,
}

#[derive(Deserialize)]
struct Event {
    /// Whatever runs in the sandbox can send an event, and this becomes an argument.
    session_id: uuid::Uuid,
    cwd: Option<PathBuf>,
    #[serde(flatten)]
    kind: EventKind,
}

#[derive(Deserialize)]
#[serde(tag = "hook_event_name")]
enum EventKind {
    SessionStart {
        source: String,
    },
    UserPromptSubmit {
        prompt: String,
    },
    PreToolUse {
        tool_name: String,
        tool_input: Value,
        tool_use_id: CallId,
    },
    PermissionRequest {
        tool_name: String,
        tool_input: Value,
    },
    PostToolUse {
        tool_use_id: CallId,
        tool_response: Value,
    },
    PostToolUseFailure {
        tool_use_id: CallId,
        error: String,
    },
    #[serde(alias = "StopFailure")]
    Stop {
        last_assistant_message: Option<String>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Hooked {
    setup: Setup,
    /// The command of every hook.
    command: String,
    is_in_turn: bool,
    /// The hook that waits for context, and its event.
    unbriefed: Option<(u64, String)>,
    asked: HashMap<u64, (CallId, Subject)>,
    allowed: HashMap<CallId, Subject>,
}

fn answer(id: u64, output: Value, out: &mut Output) {
    out.lines.push(json!(HookAnswer { id, output }));
}

/// The command that an event is about to run, if it is one of that kind.
pub fn command_of(event: Value) -> Option<Action> {
    let Event { kind: EventKind::PreToolUse { tool_name, tool_input, .. }, cwd, .. } =
        Event::deserialize(event).ok()?
    else {
        return None;
    };
    let command = tool_input["command"].as_str().filter(|_| tool_name == "Bash")?;
    Some(Action::Command { command: command.to_owned(), cwd })
}

/// What a hook answers to refuse a call, or to have no opinion.
pub fn veto(reason: Option<String>) -> Value {
    reason.map_or(json!({}), |message| denial(&refusal(&Answer::Deny { message: Some(message) })))
}

/// None if the agent has no interface that can take a conversation over.
pub fn driver(setup: Setup, command: &[String]) -> Option<AnyDriver> {
    let command = shlex::try_join(command.iter().map(String::as_str))
        .ok()
        .filter(|_| setup.spec.driver.can_be_attended())?;
    Some(AnyDriver::Hooked(Box::new(Hooked {
        setup,
        command,
        is_in_turn: false,
        unbriefed: None,
        asked: HashMap::new(),
        allowed: HashMap::new(),
    })))
}

impl Hooked {
    fn subject(&self, tool: &str, input: &Value, cwd: Option<&PathBuf>) -> Subject {
        let cwd = cwd.unwrap_or(&self.setup.cwd);
        match input["command"].as_str().filter(|_| tool == "apply_patch") {
            Some(text) => Subject::Action(Action::Edit { files: patch::files(text, cwd) }),
            None => claude::subject(tool, input, cwd),
        }
    }

    fn begin(&mut self, out: &mut Output) {
        if !std::mem::replace(&mut self.is_in_turn, true) {
            out.report(Report::TurnStarted);
        }
    }

    fn ask_for_context(&mut self, id: u64, event: &str, prompt: String, out: &mut Output) -> Understood {
        if let Some((earlier, _)) = self.unbriefed.replace((id, event.to_owned())) {
            answer(earlier, json!({}), out);
        }
        out.report(Report::RecallQuery(prompt));
        Ok(())
    }

    fn end(&mut self, out: &mut Output) {
        for (id, (call, subject)) in self.asked.drain() {
            out.report(Report::Withdrawn(AskId(id.to_string())));
            answer(id, denial("The turn has ended."), out);
            self.allowed.insert(call, subject);
        }
        self.allowed.drain().for_each(|(call, _)| {
            out.event(EventBody::ToolResult(ToolResult::bare(call, ToolStatus::Cancelled)))
        });
        if std::mem::take(&mut self.is_in_turn) {
            out.report(Report::TurnEnded(Outcome::Done));
        }
    }

    fn result(&mut self, call: CallId, status: ToolStatus, output: String, out: &mut Output) {
        if self.allowed.remove(&call).is_some() {
            out.event(EventBody::ToolResult(ToolResult { call, status, output, exit_code: None }));
        }
    }
}

pub(super) fn added_context(event: &str, text: &str) -> Value {
    if text.is_empty() {
        json!({})
    } else {
        json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}})
    }
}

pub(super) fn decision(decision: &str, reason: &str) -> Value {
    json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}})
}

pub(super) fn denial(reason: &str) -> Value {
    decision("deny", reason)
}

impl Driver for Hooked {
    fn start(&mut self, _: &mut Output) -> Invocation {
        match self.setup.spec.driver {
            DriverKind::Claude => claude::interface(&self.setup, &self.command),
            _ => codex::interface(&self.setup, &self.command),
        }
    }

    fn order(&mut self, order: Order, out: &mut Output) {
        match order {
            Order::Answer(ask, given)
                if let Some((id, (call, subject))) =
                    ask.0.parse().ok().and_then(|id| self.asked.remove_entry(&id)) =>
            {
                self.allowed.insert(call.clone(), subject);
                if given == Answer::Allow {
                    return answer(id, json!({}), out);
                }
                answer(id, denial(&refusal(&given)), out);
                self.result(call, ToolStatus::Failed, refusal(&given), out);
            }
            Order::Brief(briefing) => {
                if let Some((id, event)) = self.unbriefed.take() {
                    answer(id, added_context(&event, &out.give(briefing.fresh)), out);
                }
            }
            Order::Interrupt => self.end(out),
            Order::Steer(message) | Order::Prompt(message) => out.report(Report::SteerMissed(message.prompt)),
            Order::Answer(..)
            | Order::Proceed
            | Order::Tune(_)
            | Order::Mount(_)
            | Order::AllowPushes(..)
            | Order::Deferred(_) => {}
        }
    }

    fn parse(&mut self, line: &str, out: &mut Output) -> Understood {
        let HookMessage { id, event } = serde_json::from_str(line).inspect_err(|_| {
            let id = serde_json::from_str::<Value>(line).ok().and_then(|heard| heard["id"].as_u64());
            if let Some(id) = id {
                answer(id, denial("Pilothouse did not understand this."), out);
            }
        })?;
        let Some(Event { session_id, cwd, kind }) = event else {
            // Escape ends the hook with the turn, and no hook tells of that.
            if self.asked.contains_key(&id) {
                self.end(out);
            }
            return Ok(());
        };
        let mut output = json!({});
        match kind {
            EventKind::SessionStart { source } if source == "clear" => out.report(Report::ThreadCleared),
            EventKind::SessionStart { source } if source == "compact" => {
                out.report(Report::Forgot);
                return self.ask_for_context(id, "SessionStart", String::new(), out);
            }
            EventKind::SessionStart { .. } if self.setup.thread != Some(session_id.to_string()) => {
                out.report(Report::Forgot)
            }
            EventKind::SessionStart { .. } => {}
            EventKind::UserPromptSubmit { prompt } => {
                let steer = self.is_in_turn;
                self.begin(out);
                out.report(Report::Thread(session_id.to_string()));
                out.event(EventBody::Prompt {
                    text: prompt.clone(),
                    images: Vec::new(),
                    steer,
                    from: None,
                    via: None,
                });
                return self.ask_for_context(id, "UserPromptSubmit", prompt, out);
            }
            EventKind::PreToolUse { tool_name, tool_input, tool_use_id: call } => {
                let subject = self.subject(&tool_name, &tool_input, cwd.as_ref());
                // A question or a plan is for the person at the interface.
                if let (Subject::Action(action), false) =
                    (&subject, claude::is_bookkeeping(&tool_name, &tool_input, &self.setup))
                {
                    self.begin(out);
                    out.event(EventBody::ToolCall { call: call.clone(), action: action.clone() });
                    out.report(Report::Ask {
                        id: AskId(id.to_string()),
                        call: Some(call.clone()),
                        subject: subject.clone(),
                    });
                    self.asked.insert(id, (call, subject));
                    return Ok(());
                }
            }
            EventKind::PermissionRequest { tool_name, tool_input } => {
                let subject = self.subject(&tool_name, &tool_input, cwd.as_ref());
                if self.allowed.values().any(|allowed| *allowed == subject) {
                    output = json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}});
                }
            }
            EventKind::PostToolUse { tool_use_id, tool_response: said } => {
                let streams = said["stdout"]
                    .as_str()
                    .map(|stdout| [stdout, said["stderr"].as_str().unwrap_or_default()].concat());
                let text = streams.unwrap_or_else(|| {
                    if said.is_object() { content_text(&said["content"]) } else { content_text(&said) }
                });
                self.result(tool_use_id, ToolStatus::Ok, text, out);
            }
            EventKind::PostToolUseFailure { tool_use_id, error } => {
                self.result(tool_use_id, ToolStatus::Failed, error, out)
            }
            EventKind::Stop { last_assistant_message } => {
                if let Some(text) = last_assistant_message.filter(|text| !text.is_empty()) {
                    out.event(EventBody::Message { text });
                }
                self.end(out);
            }
        }
        answer(id, output, out);
        Ok(())
    }

    fn hang_up(&mut self, out: &mut Output) {
        self.end(out);
    }
}
