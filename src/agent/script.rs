//! The built-in scripted agent: this binary, speaking ACP on its stdio. It has no model. It plays
//! the lines of its prompt for real, and asks before each command and edit like any other agent.

use std::{
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    path::Path,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::unix::pipe,
    sync::mpsc,
};

use super::{
    rpc::{self, Incoming, Peer},
    serving::{self, send, stdin_lines},
};
use crate::{
    config::expand_home,
    model::{OWN_SERVER, limits, text},
};

const USAGE: &str = "I am scripted: I play the lines of each prompt, and remember nothing. This one has none of:\n\n\
    - `SAY: text`\n- `RUN: command`\n- `WRITE: path :: text`\n- `SLEEP: seconds`\n- `PLAY: file`\n- `TOOL: name {json}`";

#[derive(Debug, PartialEq)]
enum Step {
    Say(String),
    Run(String),
    Write { path: String, text: String },
    Sleep(Duration),
    Tool { name: String, arguments: Value },
}

/// Lines that start with no known word are passed over.
fn parse(prompt: &str, may_include: bool) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for (number, line) in (1..).zip(prompt.trim_start_matches('\u{feff}').lines()) {
        let Some((word, rest)) = line.trim().split_once(':') else { continue };
        let rest = rest.trim_start();
        steps.push(match word {
            "SAY" => Step::Say(rest.replace("\\n", "\n")),
            "RUN" => Step::Run(rest.to_owned()),
            "WRITE" => {
                let (path, text) = rest
                    .split_once("::")
                    .with_context(|| format!("line {number}: write it as WRITE: path :: text"))?;
                Step::Write {
                    path: path.trim().to_owned(),
                    text: text.strip_prefix(' ').unwrap_or(text).replace("\\n", "\n"),
                }
            }
            "TOOL" => {
                let (name, arguments) = rest.split_once(' ').unwrap_or((rest, "{}"));
                let arguments = serde_json::from_str(arguments)
                    .with_context(|| format!("line {number}: write it as TOOL: name {{json}}"))?;
                Step::Tool { name: name.to_owned(), arguments }
            }
            "PLAY" if may_include => {
                let path = expand_home(Path::new(rest), std::env::home_dir().as_deref());
                let lines = std::fs::read_to_string(&path)
                    .with_context(|| format!("line {number}: cannot read {}", path.display()))?;
                steps.extend(parse(&lines, false)?);
                continue;
            }
            "SLEEP" => {
                let span = rest.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                Step::Sleep(
                    span.with_context(|| format!("line {number}: SLEEP takes seconds, not {rest:?}"))?,
                )
            }
            _ => continue,
        });
    }
    // A teammate's result needs no answer.
    let is_lost = steps.is_empty() && !prompt.starts_with("[Pilothouse]");
    Ok(if is_lost { vec![Step::Say(USAGE.to_owned())] } else { steps })
}

/// Serves one client until it closes stdin.
pub async fn serve() -> Result<()> {
    let mut lines = stdin_lines();
    let (mut client, mut server) = (Peer::<()>::default(), Value::Null);
    while let Some(line) = lines.recv().await {
        let Ok(Incoming::Request { id, method, params }) = client.receive(&line) else { continue };
        server = params["mcpServers"].get(0).cloned().unwrap_or(server);
        let reply = match method.as_str() {
            "initialize" => {
                id.reply(json!({"protocolVersion": 1, "agentCapabilities": {"loadSession": true}}))
            }
            "session/new" => id.reply(json!({"sessionId": uuid::Uuid::new_v4().to_string()})),
            "session/load" => id.reply(json!({})),
            "session/prompt" => match parse(serving::context_and_prompt(&params).1, true) {
                Ok(steps) => id.reply(
                    json!({"stopReason": turn(steps, &params["sessionId"], &server, &mut lines).await?}),
                ),
                Err(error) => id.refuse(rpc::INVALID_PARAMS, &format!("{error:#}")),
            },
            _ => id.unsupported(),
        };
        send(&reply)?;
    }
    Ok(())
}

/// Plays the steps while listening for answers and for a cancellation. Gives the stop reason.
async fn turn(
    steps: Vec<Step>,
    session: &Value,
    server: &Value,
    lines: &mut mpsc::Receiver<String>,
) -> Result<&'static str> {
    let (answered, answers) = mpsc::channel(1);
    let mut player = Player { session, server, answers };
    let listen = async {
        while let Some(line) = lines.recv().await {
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            if message["method"] == "session/cancel" || answered.send(message).await.is_err() {
                break;
            }
        }
    };
    tokio::select! {
        played = player.play(steps) => played.map(|()| "end_turn"),
        () = listen => Ok("cancelled"),
    }
}

struct Player<'a> {
    session: &'a Value,
    /// The first MCP server that it was given.
    server: &'a Value,
    answers: mpsc::Receiver<Value>,
}

impl Player<'_> {
    async fn play(&mut self, steps: Vec<Step>) -> Result<()> {
        for step in steps {
            let id = uuid::Uuid::new_v4().to_string();
            match step {
                Step::Say(text) => {
                    // ACP ends a message only by beginning the next, so an empty one follows.
                    for (message, text) in [(format!("{id}-said"), text), (id, String::new())] {
                        let content = json!({"type": "text", "text": text});
                        self.update(json!({"sessionUpdate": "agent_message_chunk", "messageId": message, "content": content}))?;
                    }
                }
                Step::Sleep(span) => tokio::time::sleep(span).await,
                Step::Tool { name, arguments } => {
                    self.update(json!({"sessionUpdate": "tool_call", "toolCallId": id, "kind": "other", "title": format!("{OWN_SERVER}_{name}"), "rawInput": arguments}))?;
                    match call_tool(self.server, &name, arguments).await {
                        Ok(text) => self.progress(&id, "completed", &text, None)?,
                        Err(error) => self.progress(&id, "failed", &format!("{error:#}"), None)?,
                    }
                }
                Step::Run(command) => {
                    let call = json!({"toolCallId": id, "kind": "execute", "title": command, "rawInput": {"command": command}});
                    if self.permitted(&id, call).await? {
                        self.run(&id, &command)
                            .await
                            .or_else(|error| self.progress(&id, "failed", &error.to_string(), None))?;
                    }
                }
                Step::Write { path, text } => {
                    let path = std::env::current_dir()?.join(path);
                    let old =
                        std::fs::read(&path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
                    let diff = json!({"type": "diff", "path": path, "oldText": old, "newText": text});
                    if self
                        .permitted(
                            &id,
                            json!({"toolCallId": id, "kind": "edit", "title": path, "content": [diff]}),
                        )
                        .await?
                    {
                        match write_file(&path, &text) {
                            Ok(()) => self.progress(&id, "completed", "", None)?,
                            Err(error) => self.progress(&id, "failed", &error.to_string(), None)?,
                        }
                    }
                }
            }
        }
        Ok(())
    }

    async fn permitted(&mut self, id: &str, call: Value) -> Result<bool> {
        let options = json!([
            {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
            {"optionId": "deny", "name": "Deny", "kind": "reject_once"},
        ]);
        let params = json!({"sessionId": self.session, "toolCall": call, "options": options});
        send(&json!({"jsonrpc": "2.0", "id": id, "method": "session/request_permission", "params": params}))?;
        while let Some(answer) = self.answers.recv().await {
            if answer["id"] == id && answer["result"]["outcome"]["optionId"] == "allow" {
                return Ok(true);
            } else if answer["id"] == id {
                self.progress(
                    id,
                    "failed",
                    answer["result"]["_meta"]["message"].as_str().unwrap_or_default(),
                    None,
                )?;
                break;
            }
        }
        Ok(false)
    }

    async fn run(&self, id: &str, command: &str) -> Result<()> {
        let (reader, writer) = std::io::pipe()?;
        let mut child = tokio::process::Command::new("/bin/sh")
            .args(["-c", command])
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .kill_on_drop(true)
            .spawn()?;
        let mut reader = pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;
        let mut output = text::Ends::new(limits::OUTPUT / 2 - limits::KIB);
        let mut chunk = vec![0; 64 * limits::KIB];
        let status = loop {
            tokio::select! {
                biased;
                Ok(read @ 1..) = reader.read(&mut chunk) => {
                    output.push(&chunk[..read]);
                    if !output.is_clipped() {
                        self.progress(id, "in_progress", &output.text(), None)?;
                    }
                }
                status = child.wait() => break status?,
            }
        };
        // The end of the pipe is not awaited, since a process left in the background keeps it open.
        if let Ok(read) = nix::unistd::read(&reader, &mut chunk) {
            output.push(&chunk[..read]);
        }
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        self.progress(id, if status.success() { "completed" } else { "failed" }, &output.text(), code)
    }

    fn progress(&self, id: &str, status: &str, output: &str, exit_code: Option<i32>) -> Result<()> {
        self.update(json!({
            "sessionUpdate": "tool_call_update", "toolCallId": id, "status": status, "rawOutput": {"exitCode": exit_code},
            "content": [{"type": "content", "content": {"type": "text", "text": output}}],
        }))
    }

    fn update(&self, update: Value) -> Result<()> {
        serving::update(self.session, update)
    }
}

async fn call_tool(server: &Value, name: &str, arguments: Value) -> Result<String> {
    let program = server["command"].as_str().context("I was given no tools")?;
    let args: Vec<String> = serde_json::from_value(server["args"].clone())?;
    let mut child = tokio::process::Command::new(program)
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("it has no streams")?;
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "script", "version": "1"}});
    let request =
        |id, method, params| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    let call = request(2, "tools/call", json!({"name": name, "arguments": arguments}));
    input
        .write_all(
            format!(
                "{}\n{}\n{call}\n",
                request(1, "initialize", hello),
                rpc::notification("notifications/initialized", json!({}))
            )
            .as_bytes(),
        )
        .await?;
    let mut lines = BufReader::new(output).lines();
    lines.next_line().await?;
    let answer: Value =
        serde_json::from_str(&lines.next_line().await?.context("the server gave no answer")?)?;
    let result = answer.get("result").with_context(|| answer["error"]["message"].to_string())?;
    anyhow::ensure!(result["isError"] != true, super::content_text(&result["content"]));
    Ok(super::content_text(&result["content"]))
}

fn write_file(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(path, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_reads_the_same_with_crlf_indents_and_prose() {
        let steps = parse(
            "\u{feff}SAY: a: b\r\nSome prose: here\r\n  WRITE: x y.txt :: 1\\n2\r\nSLEEP:0.5\r\n",
            true,
        )
        .unwrap();
        let write = Step::Write { path: "x y.txt".into(), text: "1\n2".into() };
        assert_eq!(steps, [Step::Say("a: b".into()), write, Step::Sleep(Duration::from_millis(500))]);
    }

    #[test]
    fn a_bad_line_is_named() {
        assert_eq!(
            parse("SAY: a\nSLEEP: -1", true).unwrap_err().to_string(),
            "line 2: SLEEP takes seconds, not \"-1\""
        );
    }
}
