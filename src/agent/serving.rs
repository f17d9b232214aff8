//! The agent's side of ACP, for the agents that are this binary.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::rpc;

pub fn stdin_lines() -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
    });
    lines
}

pub fn send(message: &Value) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{message}")?)
}

/// The context of a `session/prompt`, and its prompt, which is the last of its texts.
pub fn context_and_prompt(params: &Value) -> (&str, &str) {
    let mut texts =
        params["prompt"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    let prompt = texts.next_back().unwrap_or_default();
    (texts.next().unwrap_or_default().trim_end(), prompt)
}

pub fn update(session: &Value, update: Value) -> Result<()> {
    send(&rpc::notification("session/update", json!({"sessionId": session, "update": update})))
}
