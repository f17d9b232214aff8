//! Telegram's Bot API, by long polling.

use std::{convert::Infallible, ops::Range, time::Duration};

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::{
    Client, RequestBuilder,
    multipart::{Form, Part},
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json, value::RawValue};

use super::{
    Adapter, Earlier, Fault, Inbox, Upload,
    wire::{Answer, PAUSE, TRANSFER},
};
use crate::model::chat::{Channel, ChatThread, Inbound, InboundKind, OutboundMessage, RemoteFile, Via};

const POLL_SECONDS: u64 = 50;
/// Each picture of an album is an update of its own. It is whole once none has come for this long.
const ALBUM_PAUSE: Duration = Duration::from_secs(1);

pub struct Telegram {
    pub client: Client,
    pub url: String,
    pub token: String,
}

#[derive(Deserialize)]
struct Reply {
    ok: bool,
    result: Option<Box<RawValue>>,
    error_code: Option<u16>,
    #[serde(default)]
    description: String,
    parameters: Option<Hints>,
}

#[derive(Deserialize)]
struct Hints {
    retry_after: Option<u64>,
}

#[derive(Deserialize)]
struct Update {
    update_id: i64,
    message: Option<Box<RawValue>>,
    callback_query: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Message {
    message_id: i64,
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
struct User {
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
struct File {
    file_id: String,
    file_name: Option<String>,
    file_path: Option<String>,
}

#[derive(Deserialize)]
struct Press {
    id: String,
    from: User,
    message: Message,
    data: String,
}

impl Message {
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

    fn inbound(mut self, own: &User) -> Option<Inbound> {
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
fn messages(updates: &[Update]) -> Vec<Message> {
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

/// Telegram counts in UTF-16 units.
fn entities(outbound: &OutboundMessage) -> Vec<Value> {
    let (mut all, mut offset) = (Vec::new(), 0);
    for (text, style) in outbound.spans() {
        let length = text.encode_utf16().count();
        let kinds = [
            (style.is_bold, "bold"),
            (style.is_italic, "italic"),
            (style.is_struck, "strikethrough"),
            (style.is_code, "code"),
            (style.is_code_block, "pre"),
        ];
        all.extend(
            kinds
                .iter()
                .filter(|(is_on, _)| *is_on)
                .map(|(_, kind)| json!({"type": kind, "offset": offset, "length": length})),
        );
        offset += length;
    }
    all
}

fn address(thread: &ChatThread) -> Value {
    let (chat, topic) = thread.parts();
    let mut fields = json!({"chat_id": chat});
    if let Some(topic) = topic.and_then(|topic| topic.parse::<i64>().ok()) {
        fields["message_thread_id"] = topic.into();
    }
    fields
}

impl Telegram {
    async fn call<T: DeserializeOwned>(&self, method: &str, fields: Value) -> Result<T, Fault> {
        let timeout = Duration::from_secs(fields["timeout"].as_u64().unwrap_or(0) + 20);
        self.post(method, |request| request.json(&fields).timeout(timeout)).await
    }

    async fn post<T: DeserializeOwned>(
        &self,
        method: &str,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<T, Fault> {
        let request = fill(self.client.post(format!("{}/bot{}/{method}", self.url, self.token)));
        let reply: Reply = Answer::to(request).await?.json()?;
        match (reply.result.filter(|_| reply.ok), reply.error_code) {
            (Some(result), _) => Ok(serde_json::from_str(result.get())
                .with_context(|| format!("reading the answer to {method}"))?),
            (_, Some(429)) => Err(Fault::Throttled(
                reply.parameters.and_then(|hints| hints.retry_after).map_or(PAUSE, Duration::from_secs),
            )),
            (_, Some(401 | 404)) => {
                Err(Fault::Login("Telegram refuses the token. Put a new one into config.toml".to_owned()))
            }
            (_, Some(400 | 403)) => Err(Fault::Refused(reply.description)),
            (_, Some(409)) => Err(anyhow!(
                "another program, or a webhook, takes this bot's messages: {}",
                reply.description
            )
            .into()),
            _ => Err(anyhow!("{}", reply.description).into()),
        }
    }

    async fn take_press(&self, update: Update, inbox: &dyn Inbox) -> anyhow::Result<()> {
        if let Some(press) =
            update.callback_query.and_then(|raw| serde_json::from_str::<Press>(raw.get()).ok())
        {
            let via = Via {
                thread: press.message.thread(),
                sender: press.from.id.to_string(),
                message: press.id.clone(),
            };
            inbox
                .deliver(
                    Inbound {
                        name: press.from.first_name,
                        ..Inbound::new(via, InboundKind::Press, press.data)
                    },
                    None,
                )
                .await?;
            self.call::<IgnoredAny>("answerCallbackQuery", json!({"callback_query_id": press.id})).await.ok();
        }
        Ok(())
    }
}

#[async_trait]
impl Adapter for Telegram {
    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, Fault> {
        let own: User = self.call("getMe", json!({})).await?;
        // The first poll returns at once, and shows that nobody else polls.
        let (mut offset, mut timeout, mut parts_seen) = (0, 0, 0);
        loop {
            let wanted = json!({"offset": offset, "timeout": timeout, "allowed_updates": ["message", "callback_query"]});
            let updates: Vec<Update> = self.call("getUpdates", wanted).await?;
            inbox.connected();
            let messages = messages(&updates);
            let parts: usize = messages
                .iter()
                .filter(|one| one.media_group_id.is_some())
                .map(|one| 1 + one.album.len())
                .sum();
            // The same offset confirms nothing, so these come again with the rest of their album.
            if parts > std::mem::replace(&mut parts_seen, parts) {
                tokio::time::sleep(ALBUM_PAUSE).await;
                continue;
            }
            parts_seen = 0;
            // After an idle week the next id can be lower, so no offset outlasts the poll that it confirms.
            (offset, timeout) =
                (updates.last().map_or(0, |last| last.update_id.saturating_add(1)), POLL_SECONDS);
            for inbound in messages.into_iter().filter_map(|message| message.inbound(&own)) {
                inbox.deliver(inbound, None).await?;
            }
            for update in updates {
                self.take_press(update, inbox).await?;
            }
        }
    }

    /// Without a parse mode, no text is markup.
    async fn send(&self, outbound: &OutboundMessage, earlier: &Earlier) -> Result<String, Fault> {
        let mut fields = address(&outbound.thread);
        let row = Vec::from_iter(
            outbound
                .buttons()
                .into_iter()
                .map(|(label, command)| json!({"text": label, "callback_data": command})),
        );
        (fields["text"], fields["link_preview_options"]) =
            (json!(outbound.text), json!({"is_disabled": true}));
        fields["disable_notification"] = json!(outbound.is_progress());
        fields["entities"] = json!(entities(outbound));
        if !row.is_empty() {
            fields["reply_markup"] = json!({"inline_keyboard": [row]});
        }
        let Some(posted) = &earlier.posted else {
            return Ok(self.call::<Message>("sendMessage", fields).await?.message_id.to_string());
        };
        fields["message_id"] = json!(posted.parse::<i64>().unwrap_or_default());
        match self.call::<IgnoredAny>("editMessageText", fields).await {
            Err(Fault::Refused(words)) if words.contains("not modified") => Ok(posted.clone()),
            edited => edited.map(|_| posted.clone()),
        }
    }

    async fn send_file(
        &self,
        outbound: &OutboundMessage,
        file: Upload,
        _: &Earlier,
    ) -> Result<String, Fault> {
        let (chat, topic) = outbound.thread.parts();
        let form = topic
            .into_iter()
            .fold(Form::new(), |form, topic| form.text("message_thread_id", topic.to_owned()));
        let form = form
            .text("chat_id", chat.to_owned())
            .part("document", Part::bytes(file.bytes).file_name(file.name));
        let sent: Message =
            self.post("sendDocument", |request| request.multipart(form).timeout(TRANSFER)).await?;
        Ok(sent.message_id.to_string())
    }

    async fn fetch(&self, file: &RemoteFile) -> Result<Vec<u8>, Fault> {
        let path = self
            .call::<File>("getFile", json!({"file_id": file.place}))
            .await?
            .file_path
            .context("Telegram has no such file")?;
        Answer::download(self.client.get(format!("{}/file/bot{}/{path}", self.url, self.token))).await?.file()
    }

    fn pace(&self, thread: &ChatThread) -> Duration {
        Duration::from_secs(if thread.id.starts_with('-') { 3 } else { 1 })
    }

    async fn show_typing(&self, thread: &ChatThread, _: Option<&str>) -> Result<(), Fault> {
        let mut fields = address(thread);
        fields["action"] = "typing".into();
        self.call::<IgnoredAny>("sendChatAction", fields).await.map(drop)
    }
}

#[test]
fn odd_values_panic_nothing() {
    let own = User { id: 1, is_bot: true, first_name: String::new(), username: "bot".into() };
    let message = r#"{"message_id":1,"date":5,"from":{"id":7,"first_name":"A"},"chat":{"id":-9},"message_thread_id":3,"is_topic_message":true,"caption":"/new@bot hi","photo":[{"file_id":"f"}],"reply_to_message":{"message_id":2,"chat":{"id":-9},"text":"a"}}"#;
    super::tests::fuzz(&[message], |json| serde_json::from_str::<Message>(json).ok()?.inbound(&own));
}

#[test]
fn a_mention_counts_in_any_case_and_before_anything_but_more_of_a_name() {
    let own = User { id: 1, is_bot: true, first_name: String::new(), username: "pilot_bot".into() };
    let heard = |text: &str| {
        let message = json!({"message_id": 1, "from": {"id": 7}, "chat": {"id": -9}, "text": text});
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
