//! Walks the types of the Agent SDK that goes with the pinned Claude Code, and the tools in its `init`.
//! Raising `tested_version` shows here what is new.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{
    outcome::{self, RequestError},
    tools::{Known, TodoChange},
    wire::{Line, System},
};
use crate::{
    agent::schema::{Ignored, agent, assert_covered, installed, reads},
    config::tests::load,
    model::Reason,
};

const MESSAGES: &[Ignored] = &[
    ("it only shows that something still goes on", "keep_alive tool_progress"),
    ("it is for Claude Code's own interfaces", "auth_status prompt_suggestion active_goal tool_use_summary"),
];

const SYSTEM_MESSAGES: &[Ignored] = &[
    (
        "a call, its result or a checkpoint says the same",
        "task_started task_updated background_tasks_changed permission_denied elicitation_complete model_refusal_no_fallback",
    ),
    (
        "it only shows that something still goes on",
        "thinking_tokens hook_started hook_progress control_request_progress",
    ),
    ("it is for Claude Code's own interfaces", "memory_recall plugin_install"),
    ("it is for hosts in the cloud", "files_persisted mirror_error worker_shutting_down"),
];

const ERRORS: &[Ignored] = &[("its HTTP status decides whether it passes", "invalid_request unknown")];

const ENDINGS: &[Ignored] = &[
    ("the turn has not failed", "completed background_requested conversation_ended"),
    (
        "it fails the turn as `agent` with Claude Code's own words, and would fail again",
        "rapid_refill_breaker image_error model_error malformed_tool_use_exhausted stop_hook_prevented hook_stopped turn_setup_failed",
    ),
    (
        "it needs an option that the driver never gives",
        "tool_deferred tool_deferred_unavailable max_turns structured_output_retry_exhausted five_hour_line_reached",
    ),
];

const TOOLS: &[Ignored] = &[(
    "it is shown with its arguments, and the policy judges it by its name",
    "CronCreate CronDelete EnterWorktree ExitWorktree ReportFindings ScheduleWakeup SendMessage Skill TaskStop Workflow",
)];

/// TypeScript's declarations, without their comments.
struct Types(String);

impl Types {
    fn of_sdk() -> Self {
        let file = installed().join("../../sdk/package/sdk.d.ts");
        let is_code = |line: &&str| !line.trim_start().starts_with(['/', '*']);
        Self(std::fs::read_to_string(file).unwrap().lines().filter(is_code).collect::<Vec<_>>().join("\n"))
    }

    fn definition(&self, name: &str) -> &str {
        let (_, rest) = self.0.split_once(&format!("declare type {name} = ")).unwrap();
        &rest[..rest.find(if rest.starts_with('{') { "\n}" } else { ";" }).unwrap()]
    }

    /// The strings of a union of strings, or the objects of a union of objects.
    fn members<'a>(&'a self, name: &str) -> Vec<&'a str> {
        let member = |member: &'a str| match member.strip_prefix('\'') {
            Some(quoted) => vec![quoted.trim_end_matches('\'')],
            None => self.members(member.trim_start_matches("coreTypes.")),
        };
        match self.definition(name) {
            object if object.starts_with('{') => vec![object],
            union => union.split(" | ").flat_map(member).collect(),
        }
    }

    fn strings(&self, name: &str) -> Vec<String> {
        self.members(name).into_iter().map(str::to_owned).collect()
    }
}

fn field(object: &str, name: &str) -> Option<String> {
    Some(object.split_once(&format!("\n    {name}: '"))?.1.split_once('\'')?.0.to_owned())
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn every_message_and_error_of_claude_codes_is_handled_or_ignored_for_a_reason() {
    let types = Types::of_sdk();
    let messages = types.members("StdoutMessage");
    assert_covered(
        messages.iter().map(|message| field(message, "type").unwrap()).collect(),
        |name| reads(json!({"type": name}), |line| matches!(line, Line::Ignored)),
        MESSAGES,
    );
    let system = messages.iter().filter(|message| field(message, "type").unwrap() == "system");
    assert_covered(
        system.map(|message| field(message, "subtype").unwrap()).collect(),
        |name| reads(json!({"subtype": name}), |line| matches!(line, System::Ignored)),
        SYSTEM_MESSAGES,
    );
    assert_covered(
        types.strings("SDKAssistantMessageError"),
        |name| reads(json!(name), |error| matches!(error, RequestError::Other)),
        ERRORS,
    );
    let has_own_outcome = |name: &str| {
        let result = serde_json::from_value(json!({"is_error": true, "terminal_reason": name})).unwrap();
        outcome::of(result, None).problem().is_none_or(|problem| problem.reason != Reason::Agent)
    };
    assert_covered(types.strings("TerminalReason"), has_own_outcome, ENDINGS);
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn every_tool_of_claude_codes_is_handled_or_ignored_for_a_reason() {
    let home = tempfile::tempdir().unwrap();
    let args = ["-p", "--output-format=stream-json", "--verbose", "--permission-prompt-tool=stdio", "hello"];
    // It has no login, so it ends soon after its `init`.
    let printed = agent("claude", &home).args(args).stdin(Stdio::null()).output().unwrap().stdout;
    let mut lines = serde_json::Deserializer::from_slice(&printed).into_iter::<Value>().map(Result::unwrap);
    let init = lines.find(|line| line["subtype"] == "init").unwrap();
    let config = load("").unwrap();
    let is_handled = |name: &str| {
        let call = json!({"name": name, "input": {}});
        config.registry.get("claude").unwrap().unasked_tools.iter().any(|unasked| unasked == name)
            || reads(call.clone(), |_: &Known| false)
            || reads(call, |_: &TodoChange| false)
    };
    assert_covered(serde_json::from_value(init["tools"].clone()).unwrap(), is_handled, TOOLS);
}
