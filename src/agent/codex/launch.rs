//! The arguments of Codex, supervised or in its own interface.

use sha2::{Digest, Sha256};
use toml::{Table, Value};

use crate::{
    agent::{Invocation, Setup, hooks},
    model::OWN_SERVER,
};

fn set(call: &mut Invocation, key: &str, value: impl std::fmt::Display) {
    call.args.extend(["-c".to_owned(), format!("{key}={value}")]);
}

/// The arguments that a supervised start and the interface share. They leave the user's config.toml as it is.
fn invocation(setup: &Setup) -> Invocation {
    let mut call = Invocation::default();
    if setup.trusted {
        set(
            &mut call,
            "projects",
            format!(
                "{{{}={{trust_level=\"trusted\"}}}}",
                Value::from(setup.workspace.to_string_lossy().as_ref())
            ),
        );
    }
    if let Some((command, args)) = setup.own_server.split_first() {
        set(
            &mut call,
            &format!("mcp_servers.{OWN_SERVER}"),
            format!("{{command={},args={}}}", Value::from(command.as_str()), Value::from(args.to_vec())),
        );
    }
    call
}

pub fn supervised(setup: &Setup) -> Invocation {
    let mut call = invocation(setup);
    if let Some(hook) = &setup.veto_hook {
        add_hooks(&mut call, &["PreToolUse"], hook);
    }
    call
}

pub fn interface(setup: &Setup, hook: &str) -> Invocation {
    let mut call = invocation(setup);
    call.args.splice(..0, setup.thread.iter().flat_map(|thread| ["resume".to_owned(), thread.clone()]));
    call.args.extend(
        ["--no-daemon", "--sandbox=danger-full-access", "--disable=unified_exec_tty"].map(String::from),
    );
    call.args.extend(setup.tuning.model.iter().map(|model| format!("--model={model}")));
    if let Some(effort) = &setup.tuning.effort {
        set(&mut call, "model_reasoning_effort", Value::from(effort.as_str()));
    }
    add_hooks(&mut call, &hooks::EVENTS, hook);
    call
}

fn add_hooks(call: &mut Invocation, events: &[&str], hook: &str) {
    let (mut trusted, timeout) = (Table::new(), hooks::TIMEOUT_SECONDS);
    for event in events {
        set(
            call,
            &format!("hooks.{event}"),
            format!("[{{hooks=[{{type=\"command\",command={},timeout={timeout}}}]}}]", Value::from(hook)),
        );
        // Codex passes over a hook in silence unless it is given this hash of it.
        let name: String = event
            .char_indices()
            .flat_map(|(at, c)| {
                (at > 0 && c.is_uppercase()).then_some('_').into_iter().chain([c.to_ascii_lowercase()])
            })
            .collect();
        let command = serde_json::Value::from(hook);
        let canonical = format!(
            r#"{{"event_name":"{name}","hooks":[{{"async":false,"command":{command},"timeout":{timeout},"type":"command"}}]}}"#
        );
        let hash: String = Sha256::digest(canonical).iter().map(|byte| format!("{byte:02x}")).collect();
        trusted.insert(
            format!("/<session-flags>/config.toml:{name}:0:0"),
            Table::from_iter([("trusted_hash".to_owned(), format!("sha256:{hash}").into())]).into(),
        );
    }
    set(call, "hooks.state", Value::from(trusted));
}
