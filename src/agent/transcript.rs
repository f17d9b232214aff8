//! Reads the files in which Claude Code and Codex keep their conversations, a line at a time.

use std::{io::BufRead, path::PathBuf};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::Deserialize;

use super::{Output, Understood, claude, codex, surrogates};
use crate::config::DriverKind;

/// What the lines so far say of the conversation.
#[derive(Default)]
pub struct Known {
    pub cwd: Option<PathBuf>,
    pub title: Option<String>,
    pub model: Option<String>,
    /// The time of the latest line that has one.
    pub at: Option<Timestamp>,
    /// The conversation is that of a sub-agent.
    pub is_nested: bool,
    /// The conversation that started the sub-agent, where it is known.
    pub parent: Option<String>,
}

/// Says whether a reply of the model, by its id, was counted in no other conversation. A fork copies replies.
pub type IsOwn<'a> = &'a mut dyn FnMut(&str) -> bool;

pub(super) trait Format: Send {
    fn parse(&mut self, line: &str, known: &mut Known, is_own: IsOwn, out: &mut Output) -> Understood;
}

#[derive(Debug, PartialEq)]
pub enum Skipped {
    /// It is not whole JSON, as when its writer was cut off.
    Torn,
    Unknown,
}

pub struct Transcript {
    pub known: Known,
    format: Box<dyn Format>,
}

impl Transcript {
    pub fn new(driver: DriverKind) -> Option<Self> {
        let format: Box<dyn Format> = match driver {
            DriverKind::Claude => Box::<claude::Saved>::default(),
            DriverKind::Codex => Box::<codex::Rollout>::default(),
            DriverKind::Acp | DriverKind::Generic => return None,
        };
        Some(Self { known: Known::default(), format })
    }

    pub fn read(&mut self, line: &str, is_own: IsOwn, out: &mut Output) -> Result<(), Skipped> {
        let line = surrogates::replace_lone(line.trim_start_matches('\u{feff}').trim());
        if line.is_empty() || self.format.parse(&line, &mut self.known, is_own, out).is_ok() {
            return Ok(());
        }
        Err(if serde_json::from_str::<serde::de::IgnoredAny>(&line).is_ok() {
            Skipped::Unknown
        } else {
            Skipped::Torn
        })
    }
}

/// The uuid of the entry that comes before a prompt in a file of Claude Code's. None if the prompt is its first.
pub fn claude_entry_before(file: impl BufRead, prompt: &str) -> anyhow::Result<Option<String>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Entry {
        uuid: String,
        parent_uuid: Option<String>,
        subtype: Option<String>,
    }
    let mut before = None;
    for line in file.split(b'\n') {
        let Ok(entry) = serde_json::from_slice::<Entry>(&line?) else { continue };
        let is_compaction = entry.subtype.as_deref() == Some("compact_boundary");
        ensure!(before.is_none() || !is_compaction, "Claude Code has compacted it since");
        if entry.uuid == prompt {
            before = Some(entry.parent_uuid);
        }
    }
    before.context("Claude Code has not saved that prompt")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        agent::Report,
        model::mangle::{self, Twist},
    };

    const CLAUDE: &[&str] = &[
        r#"{"type":"user","cwd":"/srv","timestamp":"2026-01-02T03:04:05Z","message":{"content":"<command-name>/model</command-name>\n<command-args>opus</command-args>"}}"#,
        r#"{"type":"assistant","message":{"id":"m","model":"opus","usage":{"input_tokens":1,"output_tokens":2,"cache_read_input_tokens":3,"cache_creation_input_tokens":4},"content":[{"type":"text","text":"Hi"},{"type":"tool_use","id":"c","name":"Edit","input":{"file_path":"/srv/a","old_string":"a\nb","new_string":"c"}}]}}"#,
        r#"{"type":"user","toolUseResult":{"filePath":"/srv/a","structuredPatch":[{"oldStart":1,"oldLines":2,"newStart":1,"newLines":1,"lines":["-a","+c"]}]},"message":{"content":[{"type":"tool_result","tool_use_id":"c","is_error":false,"content":"Exit code 3\nout"}]}}"#,
    ];
    const CODEX: &[&str] = &[
        r#"{"type":"session_meta","timestamp":"2026-01-02T03:04:05Z","payload":{"cwd":"/srv"}}"#,
        r#"{"type":"event_msg","payload":{"type":"user_message","message":"List files"}}"#,
        r#"{"type":"response_item","payload":{"type":"function_call","call_id":"c","name":"shell","arguments":"{\"command\":[\"bash\",\"-lc\",\"ls\"]}"}}"#,
        r#"{"type":"response_item","payload":{"type":"function_call_output","call_id":"c","output":"{\"output\":\"a\",\"metadata\":{\"exit_code\":0}}"}}"#,
        r#"{"type":"response_item","payload":{"type":"custom_tool_call","call_id":"p","name":"apply_patch","input":"*** Begin Patch\n*** Update File: a\n@@\n-a\n+b\n*** End Patch"}}"#,
        r#"{"type":"event_msg","payload":{"type":"token_count","info":{"model_context_window":9,"total_token_usage":{"input_tokens":5,"cached_input_tokens":2,"output_tokens":1,"total_tokens":6},"last_token_usage":{"input_tokens":5,"cached_input_tokens":2,"output_tokens":1,"total_tokens":6}}}}"#,
    ];

    proptest! {
        #![proptest_config(mangle::runs(300))]

        #[test]
        fn odd_values_panic_no_import(twists: [[Twist; 2]; 6]) {
            for (driver, lines) in [(DriverKind::Claude, CLAUDE), (DriverKind::Codex, CODEX)] {
                let (mut transcript, mut out) = (Transcript::new(driver).unwrap(), Output::default());
                for (line, twists) in lines.iter().zip(&twists) {
                    transcript.read(&mangle::twisted(line, twists), &mut |_| true, &mut out).ok();
                    prop_assert_eq!(transcript.read(line, &mut |_| true, &mut out), Ok(()), "{}", line);
                }
                for report in &out.reports {
                    if let Report::Event { body, .. } = report {
                        mangle::assert_can_be_stored(body);
                    }
                }
            }
        }
    }
}
