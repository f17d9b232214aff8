//! Makes an agent of any command-line tool: this binary speaks ACP on its behalf, inside its sandbox,
//! and runs it once for each prompt.

use std::{collections::VecDeque, num::NonZeroU32, path::PathBuf, process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWriteExt},
    process::Command,
};

use super::{
    rpc::{self, Incoming, Peer},
    serving::{context_and_prompt, send, stdin_lines, update},
};
use crate::{
    config::{AgentSpec, CONTEXT_MARK, driving::OutputPattern},
    model::{limits, text},
    protocol::{Line, LineReader},
};

/// The hidden subcommand that runs [`serve`].
const SUBCOMMAND: &str = "generic-agent";
const PROMPT: &str = "{prompt}";
/// How long output is still read once the tool has exited. What it left running can keep the pipes open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
struct Tool {
    title: String,
    args: Vec<String>,
    model_args: Vec<String>,
    output_pattern: Option<OutputPattern>,
    timeout_seconds: Option<NonZeroU32>,
}

/// The arguments with which this binary serves for a tool. The tool's program follows them.
pub fn arguments(spec: &AgentSpec) -> Result<[String; 3]> {
    let tool = Tool {
        title: spec.title.clone(),
        args: [&spec.command[1..], &spec.args].concat(),
        model_args: spec.model_args.clone(),
        output_pattern: spec.output_pattern.clone(),
        timeout_seconds: spec.timeout_seconds,
    };
    Ok([SUBCOMMAND.to_owned(), "--".to_owned(), serde_json::to_string(&tool)?])
}

/// Serves one client until it closes stdin.
pub async fn serve(tool: &str, program: PathBuf) -> Result<()> {
    let tool: Tool = serde_json::from_str(tool)?;
    let (mut lines, mut client, mut model) = (stdin_lines(), Peer::<()>::default(), None);
    // Lines that came while the tool ran.
    let mut held = VecDeque::new();
    while let Some(line) = if held.is_empty() { lines.recv().await } else { held.pop_front() } {
        let Ok(Incoming::Request { id, method, params }) = client.receive(&line) else { continue };
        send(&match method.as_str() {
            "initialize" => id.reply(json!({"protocolVersion": 1})),
            "session/new" => id.reply(json!({"sessionId": "only"})),
            "session/set_model" if tool.model_args.is_empty() => {
                id.refuse(rpc::INVALID_PARAMS, "its entry has no `model_args`.")
            }
            "session/set_model" => {
                model = params["modelId"].as_str().map(str::to_owned);
                id.reply(json!({}))
            }
            "session/prompt" => {
                let (context, prompt) = context_and_prompt(&params);
                let cancelled = async {
                    while let Some(line) =
                        lines.recv().await.filter(|line| !line.contains("\"session/cancel\""))
                    {
                        held.push_back(line);
                    }
                };
                tokio::select! {
                    ran = tool.run(&program, context, prompt, model.as_deref(), &params["sessionId"]) => match ran {
                        Ok(()) => id.reply(json!({"stopReason": "end_turn"})),
                        Err(error) => id.refuse(rpc::INTERNAL_ERROR, &format!("{error:#}")),
                    },
                    () = cancelled => id.reply(json!({"stopReason": "cancelled"})),
                }
            }
            _ => id.unsupported(),
        })?;
    }
    Ok(())
}

impl Tool {
    fn words(&self, context: &str, prompt: &str, model: Option<&str>, cwd: &str) -> Vec<String> {
        let fill = |word: &String| {
            // A prompt that begins with a dash must not pass for a flag.
            let gap = if word.starts_with(PROMPT) && prompt.starts_with('-') { " " } else { "" };
            // Marks in the prompt stay as they are.
            let around = word.split(PROMPT).map(|part| {
                part.replace("{model}", model.unwrap_or_default())
                    .replace("{cwd}", cwd)
                    .replace(CONTEXT_MARK, context)
            });
            format!("{gap}{}", around.collect::<Vec<_>>().join(prompt))
        };
        self.args.iter().chain(self.model_args.iter().filter(|_| model.is_some())).map(fill).collect()
    }

    async fn run(
        &self,
        program: &PathBuf,
        context: &str,
        prompt: &str,
        model: Option<&str>,
        session: &Value,
    ) -> Result<()> {
        let (title, is_argument) = (&self.title, self.args.iter().any(|word| word.contains(PROMPT)));
        ensure!(
            !is_argument || prompt.len() < limits::COMMAND,
            "An argument holds at most {} KiB. Without {PROMPT} in its command, {title} gets a prompt of any size on stdin.",
            limits::COMMAND / limits::KIB
        );
        let mut child = Command::new(program)
            .args(self.words(context, prompt, model, &std::env::current_dir()?.to_string_lossy()))
            .stdin(if is_argument { Stdio::null() } else { Stdio::piped() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("{title} could not be started"))?;
        if let Some(mut stdin) = child.stdin.take() {
            let prompt = format!("{}\n", prompt.trim_end_matches('\n'));
            tokio::spawn(async move { stdin.write_all(prompt.as_bytes()).await });
        }
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("it has no streams")?;
        let (mut output, mut errors) = (text::Ends::new(limits::PROMPT / 2), text::Ends::new(limits::KIB));
        let say = |kind: &str, text: &str| {
            update(session, json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}}))
        };
        let kind = if self.output_pattern.is_some() { "agent_thought_chunk" } else { "agent_message_chunk" };
        let reading = async {
            let said = each_line(stdout, |line| {
                output.push(line.as_bytes());
                say(kind, line)
            });
            let complained = each_line(stderr, |line| {
                errors.push(line.as_bytes());
                Ok(())
            });
            tokio::try_join!(said, complained)
        };
        let ended = async {
            let mut reading = std::pin::pin!(reading);
            tokio::select! {
                read = &mut reading => drop(read?),
                _ = child.wait() => drop(tokio::time::timeout(DRAIN_TIMEOUT, reading).await),
            }
            anyhow::Ok(child.wait().await?)
        };
        let limit =
            self.timeout_seconds.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.get().into()));
        let status = tokio::time::timeout(limit, ended)
            .await
            .map_err(|_| anyhow!("{title} was ended at its time limit of {} s.", limit.as_secs()))??;
        ensure!(status.success(), "{}", format!("{title} failed ({status}).\n{}", errors.text()).trim_end());
        match &self.output_pattern {
            Some(pattern) => say(
                "agent_message_chunk",
                &pattern
                    .extract(&output.text())
                    .with_context(|| format!("Nothing that {title} printed matches its `output_pattern`."))?,
            ),
            None if output.text().trim().is_empty() => say("agent_message_chunk", &errors.text()),
            None => Ok(()),
        }
    }
}

/// Passes on each line as a terminal would have left it, with its line break.
async fn each_line(stream: impl AsyncRead + Unpin, mut take: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let mut lines = LineReader::new(stream, limits::TEXT);
    while let Some(Line::Whole(line) | Line::Clipped(line)) = lines.next().await? {
        take(&(text::settled_output(&line) + "\n"))?;
    }
    Ok(())
}
