//! The commands that can be typed in a chat.

use anyhow::{Context as _, Result, bail, ensure};

use crate::model::{ApprovalId, chat::Channel, limits};

const COMMANDS: [(&str, &str, &str); 12] = [
    ("new", " [TASK]", "begin a new session; the last one goes on"),
    ("agent", " [NAME]", "show or choose the agent of the next session"),
    ("cwd", " [FOLDER]", "show or choose its folder"),
    ("status", "", "say how the session stands"),
    ("stop", "", "stop it, and cancel what is queued"),
    ("resume", "", "carry on after a stop or a failure"),
    ("reset", "", "stop it, and forget it with the agent and the folder"),
    ("approve", " [ID]", "allow what it asks"),
    ("deny", " [ID] [WHY]", "refuse that"),
    ("answer", " [ID] TEXT", "answer its questions, a line for each"),
    ("help", "", "list these"),
    ("start", "", ""),
];

#[derive(Debug, PartialEq)]
pub enum ChatCommand {
    Prompt(String),
    New(Option<String>),
    Agent(Option<String>),
    Cwd(Option<String>),
    Status,
    Stop,
    Resume,
    Reset,
    Approve(Option<ApprovalId>),
    Deny(Option<ApprovalId>, Option<String>),
    Answer(Option<ApprovalId>, String),
    Help,
}

impl ChatCommand {
    pub fn parse(text: &str, channel: Channel) -> Result<Self> {
        ensure!(text.chars().count() <= limits::CHAT_MESSAGE, "{}", too_long());
        let text = text.trim().trim_start_matches('\u{feff}');
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        // A Chinese keyboard types the wide slash.
        let name = word.strip_prefix(['/', '／', channel.sigil()]).map(str::to_lowercase);
        let Some(name) = name.filter(|name| {
            !name.is_empty() && name.chars().all(|sign| sign.is_ascii_alphabetic() || "-_".contains(sign))
        }) else {
            return Ok(Self::Prompt(text.to_owned()));
        };
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let (first, more) = rest.trim().split_once(char::is_whitespace).unwrap_or((rest.trim(), ""));
        let id = first.to_lowercase().parse().ok();
        let words = given(if id.is_some() { more } else { rest });
        Ok(match name.as_str() {
            "new" => Self::New(given(rest)),
            "agent" => Self::Agent(given(rest)),
            "cwd" => Self::Cwd(given(rest)),
            "status" => Self::Status,
            "stop" => Self::Stop,
            "resume" => Self::Resume,
            "reset" => Self::Reset,
            "approve" if words.is_some() => bail!("approving takes only the request's id, such as a12"),
            "approve" => Self::Approve(id),
            "deny" => Self::Deny(id, words),
            // An answer such as A4 only looks like an id.
            "answer" => match words {
                Some(words) => Self::Answer(id, words),
                None => Self::Answer(None, given(rest).context("the answer is missing")?),
            },
            "help" | "start" => Self::Help,
            _ => bail!(
                "there is no such command; {}help lists them. Begin a task with another word",
                channel.sigil()
            ),
        })
    }

    pub fn answers_a_request(&self) -> bool {
        matches!(self, Self::Approve(_) | Self::Deny(..) | Self::Answer(..))
    }
}

pub fn help(channel: Channel) -> String {
    let line =
        |(name, takes, does): &(&str, &str, &str)| format!("\n{}{name}{takes}: {does}", channel.sigil());
    let lines: String = COMMANDS.iter().filter(|(.., does)| !does.is_empty()).map(line).collect();
    format!("Write a task, and an agent works on it in a sandbox. Images and files go with it.{lines}")
}

pub fn is_name(word: &str) -> bool {
    COMMANDS.iter().any(|(name, ..)| word.eq_ignore_ascii_case(name))
}

fn too_long() -> String {
    format!("a message has at most {} characters; send a longer text as a file", limits::CHAT_MESSAGE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_read_as_phones_type_them_and_paths_stay_prose() {
        let command =
            |text: &str| ChatCommand::parse(text, Channel::Slack).map_err(|error| error.to_string());
        for same in ["/approve a12", " !Approve  A12\n", "／approve\u{a0}a12"] {
            assert_eq!(command(same), Ok(ChatCommand::Approve(Some(ApprovalId(12)))), "{same:?}");
        }
        assert_eq!(command("/deny not on main"), Ok(ChatCommand::Deny(None, Some("not on main".into()))));
        assert_eq!(command("/answer A4"), Ok(ChatCommand::Answer(None, "A4".into())));
        assert_eq!(command("/etc/hosts is wrong"), Ok(ChatCommand::Prompt("/etc/hosts is wrong".into())));
        for refused in ["/approve 12", "/approve a1 a2", "/permissions", "/add-dir /", &"界".repeat(10_001)]
        {
            assert!(command(refused).is_err(), "{refused:?}");
        }
        assert!(command(&"界".repeat(10_000)).is_ok());
    }
}
