//! Telegram's Bot API, by long polling.

mod updates;

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use reqwest::{
    Client, RequestBuilder,
    multipart::{Form, Part},
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json, value::RawValue};

use self::updates::{File, Message, Update, User, messages};
use super::{
    Adapter, Fault, Inbox, ReplyContext, Upload,
    wire::{Answer, PAUSE, TRANSFER},
};
use crate::model::chat::{ChatThread, OutboundMessage, RemoteFile};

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
        if let Some(press) = update.press() {
            let answer = json!({"callback_query_id": press.via.message});
            inbox.deliver(press, None).await?;
            self.call::<IgnoredAny>("answerCallbackQuery", answer).await.ok();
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
            let parts: usize = messages.iter().map(Message::album_parts).sum();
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
    async fn send(&self, outbound: &OutboundMessage, earlier: &ReplyContext) -> Result<String, Fault> {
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
        _: &ReplyContext,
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
