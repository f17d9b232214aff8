//! Reads the updates that matter: a message or an album of them, and a press of a button.

use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::model::chat::{Channel, ChatThread, Inbound, InboundKind, RemoteFile, Via};

#[derive(Deserialize)]
pub struct Update {
    pub update_id: i64,
    message: Option<Box<RawValue>>,
    callback_query: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
pub struct Message {
    pub message_id: i64,
    #[serde(default)]
    date: i64,
    from: Option<User>,
    chat: Chat,
    /// With one, `from` is a stand-in that all such senders share.
    sender_chat: Option<IgnoredAny>,
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    reply_to_message: Option<Box<Message>>,
    #[serde(default, alias = "caption")]
    text: String,
    #[serde(default)]
    photo: Vec<File>,
    document: Option<File>,
    voice: Option<File>,
    audio: Option<File>,
    video: Option<File>,
    media_group_id: Option<String>,
    /// The other messages of its album.
    #[serde(skip)]
    album: Vec<Message>,
}

#[derive(Deserialize)]
pub struct User {
    id: i64,
    #[serde(default)]
    is_bot: bool,
    #[serde(default)]
    first_name: String,
    #[serde(default)]
    username: String,
}

#[derive(Deserialize)]
struct Chat {
    id: i64,
}

#[derive(Deserialize)]
pub struct File {
    file_id: String,
    file_name: Option<String>,
    pub file_path: Option<String>,
}

#[derive(Deserialize)]
struct Press {
    id: String,
    from: User,
    message: Message,
    data: String,
}

impl Update {
    /// The press of a button, if the update is one. Its `via.message` is the id by which it is answered.
    pub fn press(self) -> Option<Inbound> {
        let Press { id, from, message, data } = serde_json::from_str(self.callback_query?.get()).ok()?;
        let via = Via { thread: message.thread(), sender: from.id.to_string(), message: id };
        Some(Inbound { name: from.first_name, ..Inbound::new(via, InboundKind::Press, data) })
    }
}

impl Message {
    /// How many parts of its album have come, or 0 if it belongs to none.
    pub fn album_parts(&self) -> usize {
        if self.media_group_id.is_some() { 1 + self.album.len() } else { 0 }
    }

    fn thread(&self) -> ChatThread {
        let topic = self.message_thread_id.filter(|_| self.is_topic_message).map(|id| id.to_string());
        ChatThread::new(Channel::Telegram, &self.chat.id.to_string(), topic.as_deref())
    }

    fn files(&mut self) -> Vec<RemoteFile> {
        let files = [
            (self.photo.pop(), "photo.jpg"),
            (self.document.take(), "file"),
            (self.voice.take(), "voice.ogg"),
            (self.audio.take(), "audio"),
            (self.video.take(), "video.mp4"),
        ];
        let remote = |(file, name): (Option<File>, &str)| {
            file.map(|file| RemoteFile {
                name: file.file_name.unwrap_or_else(|| name.to_owned()),
                place: file.file_id,
                key: None,
            })
        };
        files.into_iter().filter_map(remote).collect()
    }

    pub fn inbound(mut self, own: &User) -> Option<Inbound> {
        let from = self.from.take().filter(|from| !from.is_bot && self.sender_chat.is_none())?;
        let via = Via {
            thread: self.thread(),
            sender: from.id.to_string(),
            // Each bot counts a direct chat's messages for itself.
            message: format!("{}/{}/{}", own.id, self.chat.id, self.message_id),
        };
        let mut files = self.files();
        for mut other in std::mem::take(&mut self.album) {
            files.extend(other.files());
            self.text = [self.text, other.text].join("\n").trim().to_owned();
        }
        let mention = mention_in(&self.text, &own.username);
        let command = self.text.split_whitespace().next().filter(|word| word.starts_with('/'));
        if command
            .is_some_and(|command| command.contains('@') && mention_in(command, &own.username).is_none())
        {
            return None;
        }
        // Each message in a topic replies to the topic's start, which has no text.
        let quoted = self.reply_to_message.filter(|quoted| !quoted.text.is_empty());
        let is_addressed = self.chat.id > 0
            || mention.is_some()
            || quoted.as_ref().and_then(|quoted| quoted.from.as_ref()).is_some_and(|from| from.id == own.id);
        // Without topics, all that a group says would be one thread.
        if !is_addressed && !self.is_topic_message && command.is_none() {
            return None;
        }
        let text = match mention {
            Some(Range { start: 0, end }) => {
                self.text[end..].trim_start_matches([',', ':', '，', '：', ' ']).to_owned()
            }
            Some(Range { start, end }) => [&self.text[..start], &self.text[end..]].concat(),
            None => self.text,
        };
        Some(Inbound {
            name: from.first_name,
            quote: quoted.map(|quoted| quoted.text),
            files,
            sent_at: Timestamp::from_second(self.date).ok()?,
            ..Inbound::new(
                via,
                if is_addressed { InboundKind::Addressed } else { InboundKind::Overheard },
                text,
            )
        })
    }
}

/// Where `text` names the bot, in any letter case.
fn mention_in(text: &str, username: &str) -> Option<Range<usize>> {
    let is_of_name = |sign: char| sign.is_ascii_alphanumeric() || sign == '_';
    text.match_indices('@').find_map(|(at, _)| {
        let (before, name) = (&text[..at], text[at + 1..].split(|sign| !is_of_name(sign)).next()?);
        let follows_command =
            before.trim_start().strip_prefix('/').is_some_and(|word| word.chars().all(is_of_name));
        (name.eq_ignore_ascii_case(username) && (follows_command || !before.ends_with(is_of_name)))
            .then_some(at..at + 1 + name.len())
    })
}

/// What cannot be read is passed over, or it would come again for ever.
pub fn messages(updates: &[Update]) -> Vec<Message> {
    let mut all = Vec::<Message>::new();
    for message in updates
        .iter()
        .filter_map(|update| serde_json::from_str::<Message>(update.message.as_ref()?.get()).ok())
    {
        let is_its_album = |first: &&mut Message| {
            first.media_group_id.is_some()
                && (&first.media_group_id, first.chat.id) == (&message.media_group_id, message.chat.id)
        };
        match all.iter_mut().find(is_its_album) {
            Some(first) => first.album.push(message),
            None => all.push(message),
        }
    }
    all
}

#[test]
fn odd_values_panic_nothing() {
    let own = User { id: 1, is_bot: true, first_name: String::new(), username: "bot".into() };
    let message = r#"{"message_id":1,"date":5,"from":{"id":7,"first_name":"A"},"chat":{"id":-9},"message_thread_id":3,"is_topic_message":true,"caption":"/new@bot hi","photo":[{"file_id":"f"}],"reply_to_message":{"message_id":2,"chat":{"id":-9},"text":"a"}}"#;
    crate::gateway::tests::fuzz(&[message], |json| serde_json::from_str::<Message>(json).ok()?.inbound(&own));
}

#[test]
fn a_mention_counts_in_any_case_and_before_anything_but_more_of_a_name() {
    let own = User { id: 1, is_bot: true, first_name: String::new(), username: "pilot_bot".into() };
    let heard = |text: &str| {
        let message =
            serde_json::json!({"message_id": 1, "from": {"id": 7}, "chat": {"id": -9}, "text": text});
        Some(Message::deserialize(message).unwrap().inbound(&own)?.text)
    };
    for (typed, task) in [
        ("@Pilot_Bot fix it", "fix it"),
        ("@pilot_bot，修一下", "修一下"),
        ("请@PILOT_BOT修一下", "请修一下"),
        ("is it done, @pilot_bot?", "is it done, ?"),
        ("/stop@Pilot_bot", "/stop"),
    ] {
        assert_eq!(heard(typed).as_deref(), Some(task), "{typed}");
    }
    for typed in ["@pilot_bot2 hi", "mail me@pilot_bot.example", "/stop@other_bot @pilot_bot"] {
        assert_eq!(heard(typed), None, "{typed}");
    }
}
