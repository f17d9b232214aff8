//! The arguments of Claude Code, supervised or in its own interface.

use serde_json::{Map, json};

use crate::{
    agent::{Invocation, Setup, hooks},
    model::OWN_SERVER,
};

/// The arguments that a supervised start and the interface share.
pub fn invocation(setup: &Setup, mode: &str) -> Invocation {
    let Setup { cwd, workspace, trusted, thread, tuning, own_server, .. } = setup;
    let mut call = Invocation { args: vec![format!("--permission-mode={mode}")], env: Vec::new() };
    call.args.extend(thread.iter().map(|thread| format!("--resume={thread}")));
    call.args.extend(tuning.model.iter().map(|model| format!("--model={model}")));
    call.args.extend(tuning.effort.iter().map(|effort| format!("--effort={effort}")));
    if let Some((command, args)) = own_server.split_first() {
        call.args.push(format!(
            "--mcp-config={}",
            json!({"mcpServers": {OWN_SERVER: {"command": command, "args": args, "alwaysLoad": true}}})
        ));
    }
    if !trusted {
        // This drops the repository's CLAUDE.md with its settings. Added folders bring back only the former.
        call.args.push("--setting-sources=user".to_owned());
        call.args.extend(setup.denied.iter().map(|rule| format!("--disallowedTools={rule}")));
        let folders = cwd.ancestors().take_while(|folder| folder.starts_with(workspace));
        call.args.extend(folders.map(|folder| format!("--add-dir={}", folder.display())));
        call.env.push(("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1"));
    }
    call
}

pub fn interface(setup: &Setup, hook: &str) -> Invocation {
    let entry = |event: &&str| {
        let on_failure = (*event == "PreToolUse").then_some(("onFailure".to_owned(), json!("block")));
        let own = [
            ("type", json!("command")),
            ("command", json!(hook)),
            ("timeout", json!(hooks::TIMEOUT_SECONDS)),
        ]
        .map(|(key, value)| (key.to_owned(), value));
        (event.to_string(), json!([{"hooks": [Map::from_iter(own.into_iter().chain(on_failure))]}]))
    };
    let events = hooks::EVENTS.iter().chain(&["PostToolUseFailure", "StopFailure"]);
    // A repository's settings could otherwise turn these off.
    let settings = json!({"disableAllHooks": false, "hooks": Map::from_iter(events.map(entry))});
    let mut call = invocation(setup, if setup.tuning.plan_mode { "plan" } else { "manual" });
    call.args.push(format!("--settings={settings}"));
    call
}
