//! Reads the events that matter: a message, its withdrawal, and a press of a button.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::model::chat::{Channel, ChatThread, Inbound, InboundKind, RemoteFile, Via};

#[derive(Deserialize)]
struct Envelope {
    header: Header,
    event: Box<RawValue>,
}

#[derive(Deserialize)]
struct Header {
    event_id: String,
    event_type: String,
}

#[derive(Deserialize)]
struct Received {
    sender: Sender,
    message: Message,
}

#[derive(Deserialize)]
struct Sender {
    sender_id: Person,
    sender_type: String,
}

#[derive(Deserialize)]
struct Person {
    open_id: String,
}

#[derive(Deserialize)]
struct Message {
    message_id: String,
    chat_id: String,
    chat_type: String,
    message_type: String,
    create_time: Option<String>,
    content: String,
    root_id: Option<String>,
    mentions: Option<Vec<Mention>>,
}

#[derive(Deserialize)]
struct Mention {
    key: String,
    id: Person,
    name: String,
}

/// The content of any type of message, or one element of a post.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Content {
    title: Option<String>,
    text: String,
    href: Option<String>,
    user_id: Option<String>,
    image_key: Option<String>,
    file_key: Option<String>,
    file_name: Option<String>,
    content: Vec<Vec<Content>>,
}

#[derive(Deserialize)]
struct Recalled {
    message_id: String,
}

#[derive(Deserialize)]
struct Press {
    operator: Person,
    action: Action,
    context: Place,
}

#[derive(Deserialize)]
struct Action {
    value: Button,
}

#[derive(Deserialize)]
struct Button {
    command: String,
    within: Option<String>,
}

#[derive(Deserialize)]
struct Place {
    open_chat_id: String,
}

pub fn inbound(payload: &[u8], own_id: &str) -> Option<Inbound> {
    let Envelope { header, event } = serde_json::from_slice(payload).ok()?;
    match header.event_type.as_str() {
        "im.message.receive_v1" => serde_json::from_str::<Received>(event.get()).ok()?.inbound(own_id),
        "im.message.recalled_v1" => {
            let Recalled { message_id } = serde_json::from_str(event.get()).ok()?;
            let via = Via {
                thread: ChatThread::new(Channel::Feishu, "-", None),
                sender: String::new(),
                message: format!("{message_id}/withdrawn"),
            };
            Some(Inbound::new(via, InboundKind::Withdrawal, message_id))
        }
        "card.action.trigger" => {
            let Press { operator, action: Action { value }, context } =
                serde_json::from_str(event.get()).ok()?;
            let thread = ChatThread::new(Channel::Feishu, &context.open_chat_id, value.within.as_deref());
            Some(Inbound::new(
                Via { thread, sender: operator.open_id, message: header.event_id },
                InboundKind::Press,
                value.command,
            ))
        }
        _ => None,
    }
}

impl Content {
    fn gather(self, message: &Message, text: &mut String, files: &mut Vec<RemoteFile>) {
        text.extend(self.title.filter(|title| !title.is_empty()).map(|title| title + "\n"));
        text.push_str(self.user_id.as_ref().unwrap_or(&self.text));
        text.extend(self.href.filter(|href| *href != self.text).map(|href| format!(" ({href})")));
        let unnamed = if message.message_type == "audio" { "voice.opus" } else { "file" };
        // A video has a cover too.
        let file =
            self.file_key.map(|key| (key, "file", self.file_name.unwrap_or_else(|| unnamed.to_owned())));
        files.extend(file.or(self.image_key.map(|key| (key, "image", "image".to_owned()))).map(
            |(key, kind, name)| RemoteFile {
                name,
                place: format!("{}/resources/{key}?type={kind}", message.message_id),
                key: None,
            },
        ));
        for row in self.content {
            row.into_iter().for_each(|element| element.gather(message, text, files));
            text.push('\n');
        }
    }
}

impl Received {
    fn inbound(self, own_id: &str) -> Option<Inbound> {
        let Self { sender, message } = Some(self).filter(|received| received.sender.sender_type == "user")?;
        let (mut text, mut files) = (String::new(), Vec::new());
        let content = serde_json::from_str::<Content>(&message.content)
            .ok()
            .filter(|_| message.message_type != "sticker");
        content.unwrap_or_default().gather(&message, &mut text, &mut files);
        let mentions = message.mentions.unwrap_or_default();
        // Backwards, since @_user_1 is the start of @_user_10.
        for Mention { key, id, name } in mentions.iter().rev() {
            text = text.replace(key, &if id.open_id == own_id { String::new() } else { format!("@{name}") });
        }
        let is_direct = message.chat_type == "p2p";
        let is_addressed = is_direct || mentions.iter().any(|mention| mention.id.open_id == own_id);
        // A direct chat is one conversation. Elsewhere, each message begins a thread.
        let root = message.root_id.filter(|id| !id.is_empty()).unwrap_or_else(|| message.message_id.clone());
        let thread = ChatThread::new(Channel::Feishu, &message.chat_id, (!is_direct).then_some(&root));
        let via = Via { thread, sender: sender.sender_id.open_id, message: message.message_id };
        let inbound = Inbound::new(
            via,
            if is_addressed { InboundKind::Addressed } else { InboundKind::Overheard },
            text,
        );
        let sent_at =
            message.create_time.and_then(|time| Timestamp::from_millisecond(time.parse().ok()?).ok());
        Some(Inbound { files, sent_at: sent_at.unwrap_or(inbound.sent_at), ..inbound })
    }
}

#[test]
fn odd_values_panic_nothing() {
    let message = r#"{"header":{"event_id":"e","event_type":"im.message.receive_v1"},"event":{"sender":{"sender_id":{"open_id":"7"},"sender_type":"user"},"message":{"message_id":"m","chat_id":"c","chat_type":"group","message_type":"post","create_time":"1000","root_id":"r","mentions":[{"key":"@_user_1","id":{"open_id":"8"},"name":"A"}],"content":"{\"content\":[[{\"text\":\"@_user_1 hi\"},{\"image_key\":\"k\"}]]}"}}}"#;
    let press = r#"{"header":{"event_id":"e","event_type":"card.action.trigger"},"event":{"operator":{"open_id":"7"},"action":{"value":{"command":"/deny a1","within":"r"}},"context":{"open_chat_id":"c"}}}"#;
    crate::gateway::tests::fuzz(&[message, press], |json| inbound(json.as_bytes(), "bot"));
}
