//! Reads the events that matter: a message, and a press of a button.

use jiff::Timestamp;
use serde::Deserialize;

use crate::model::chat::{Channel, ChatThread, Inbound, InboundKind, RemoteFile, Via};

pub fn inbound(payload: &str, own_id: &str) -> Option<Inbound> {
    serde_json::from_str::<Payload>(payload).ok()?.inbound(own_id)
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Payload {
    EventCallback { event: Event },
    BlockActions { user: Named, channel: Named, message: Pressed, actions: Vec<Action> },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    #[serde(alias = "app_mention")]
    Message(Message),
}

#[derive(Deserialize)]
struct Message {
    user: String,
    channel: String,
    channel_type: Option<String>,
    #[serde(default)]
    text: String,
    ts: String,
    thread_ts: Option<String>,
    subtype: Option<String>,
    bot_id: Option<String>,
    #[serde(default)]
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    name: Option<String>,
    url_private: Option<String>,
    transcription: Option<Transcription>,
}

#[derive(Deserialize)]
struct Transcription {
    preview: Option<Preview>,
}

#[derive(Deserialize)]
struct Preview {
    content: String,
    #[serde(default)]
    has_more: bool,
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

#[derive(Deserialize)]
struct Pressed {
    thread_ts: Option<String>,
}

#[derive(Deserialize)]
struct Action {
    value: String,
    action_ts: String,
}

impl Payload {
    fn inbound(self, own_id: &str) -> Option<Inbound> {
        match self {
            Self::EventCallback { event: Event::Message(message) } => message.inbound(own_id),
            Self::BlockActions { user, channel, message, actions } => {
                let Action { value, action_ts } = actions.into_iter().next()?;
                // The id of a direct chat begins with a D.
                let within = message.thread_ts.filter(|_| !channel.id.starts_with('D'));
                let thread = ChatThread::new(Channel::Slack, &channel.id, within.as_deref());
                Some(Inbound::new(
                    Via { thread, message: format!("{}/{action_ts}", user.id), sender: user.id },
                    InboundKind::Press,
                    value,
                ))
            }
        }
    }
}

impl Message {
    fn inbound(self, own_id: &str) -> Option<Inbound> {
        let is_speech = self
            .subtype
            .as_deref()
            .is_none_or(|subtype| matches!(subtype, "file_share" | "thread_broadcast"));
        if !is_speech || self.bot_id.is_some() || self.user == own_id {
            return None;
        }
        let (is_direct, mention) = (self.channel_type.as_deref() == Some("im"), format!("<@{own_id}>"));
        // A direct chat is one conversation. Elsewhere, each message begins a thread.
        let within = (!is_direct).then(|| self.thread_ts.as_deref().unwrap_or(&self.ts));
        let thread = ChatThread::new(Channel::Slack, &self.channel, within);
        let kind = if is_direct || self.text.contains(&mention) {
            InboundKind::Addressed
        } else {
            InboundKind::Overheard
        };
        let (mut text, mut files) = (unescape(&self.text.replace(&mention, "")), Vec::new());
        for file in self.files {
            match file.transcription.and_then(|all| all.preview).filter(|preview| !preview.has_more) {
                Some(preview) => text = format!("{text}\n{}", preview.content),
                None => files.push(RemoteFile {
                    name: file.name.unwrap_or_default(),
                    place: file.url_private.unwrap_or_default(),
                    key: None,
                }),
            }
        }
        let sent_at = Timestamp::from_second(self.ts.split('.').next()?.parse().ok()?).ok()?;
        // A mention comes twice, under two types and with two ids.
        let via = Via { thread, sender: self.user, message: format!("{}/{}", self.channel, self.ts) };
        Some(Inbound { files, sent_at, ..Inbound::new(via, kind, text) })
    }
}

/// Slack wraps each link as `<address|what was typed>`.
fn unescape(text: &str) -> String {
    let mut parts = text.split('<');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (link, rest) = part.split_once('>').unwrap_or((part, ""));
        plain.extend([
            link.split_once('|')
                .filter(|(address, label)| address.contains(label) || address.starts_with('#'))
                .map_or(link, |(_, label)| label),
            rest,
        ]);
    }
    plain.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

#[test]
fn links_and_entities_read_as_they_were_typed() {
    let sent = "see <http://main.rs|main.rs>, <https://a.example/?x=1&amp;y=2> or <https://b.example|this> if a &lt; b &amp;amp;";
    assert_eq!(
        unescape(sent),
        "see main.rs, https://a.example/?x=1&y=2 or https://b.example|this if a < b &amp;"
    );
}

#[test]
fn odd_values_panic_nothing() {
    let message = r#"{"type":"event_callback","event":{"type":"message","user":"U7","channel":"C1","channel_type":"channel","text":"<@UBOT> see <http://a.b|a.b> &amp;","ts":"1.2","thread_ts":"1.1","files":[{"name":"a","url_private":"u","transcription":{"preview":{"content":"hi","has_more":false}}}]}}"#;
    let press = r#"{"type":"block_actions","user":{"id":"U7"},"channel":{"id":"C1"},"message":{"thread_ts":"1.1"},"actions":[{"value":"/approve a1","action_ts":"2.1"}]}"#;
    crate::gateway::tests::fuzz(&[message, press], |json| inbound(json, "UBOT"));
}
