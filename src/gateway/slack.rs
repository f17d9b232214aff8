//! Slack, in Socket Mode.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::{Client, RequestBuilder, Url};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::{
    Adapter, Earlier, Fault, Inbox, Upload,
    wire::{Answer, Socket, TRANSFER},
};
use crate::model::chat::{Channel, ChatThread, Inbound, InboundKind, OutboundMessage, RemoteFile, Via};

const PING: Duration = Duration::from_secs(30);
const BAD_LOGIN: [&str; 9] = [
    "invalid_auth",
    "not_authed",
    "account_inactive",
    "user_removed_from_team",
    "team_disabled",
    "token_expired",
    "token_revoked",
    "missing_scope",
    "not_allowed_token_type",
];
const PASSING: [&str; 4] = ["internal_error", "fatal_error", "service_unavailable", "request_timeout"];

pub struct Slack {
    pub client: Client,
    pub url: String,
    pub token: String,
    pub app_token: String,
}

/// The fields of all the methods that are called.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    ok: bool,
    error: String,
    url: String,
    user_id: String,
    ts: String,
    upload_url: String,
    file_id: String,
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "type")]
    kind: String,
    envelope_id: Option<String>,
    reason: Option<String>,
    payload: Option<Box<RawValue>>,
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

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// The text of its elements is taken as it is.
fn rich_text(outbound: &OutboundMessage) -> Value {
    let spans = outbound.spans();
    let blocks = spans.chunk_by(|(_, one), (_, next)| one.is_code_block == next.is_code_block).map(|spans| {
        let elements = spans.iter().map(|(text, style)| {
            let style = json!({"bold": style.is_bold, "italic": style.is_italic, "strike": style.is_struck, "code": style.is_code});
            json!({"type": "text", "text": text, "style": style})
        });
        let kind = if spans[0].1.is_code_block { "rich_text_preformatted" } else { "rich_text_section" };
        json!({"type": kind, "elements": Vec::from_iter(elements)})
    });
    json!({"type": "rich_text", "elements": Vec::from_iter(blocks)})
}

impl Slack {
    async fn call(&self, method: &str, token: &str, fields: Value) -> Result<Reply, Fault> {
        self.post(method, token, |request| request.json(&fields)).await
    }

    async fn post(
        &self,
        method: &str,
        token: &str,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Reply, Fault> {
        let answer =
            Answer::to(fill(self.client.post(format!("{}/{method}", self.url)).bearer_auth(token))).await?;
        let reply: Reply = answer.json()?;
        let key = if token == self.token { "token" } else { "app_token" };
        match reply.error.as_str() {
            _ if reply.ok => Ok(reply),
            "ratelimited" | "rate_limited" => Err(answer.throttled()),
            error if BAD_LOGIN.contains(&error) => {
                Err(Fault::Login(format!("Slack refuses `{key}` ({error}). Put a new one into config.toml")))
            }
            error if error.is_empty() || PASSING.contains(&error) => {
                Err(anyhow!("Slack answered {} {error}", answer.status).into())
            }
            error => Err(Fault::Refused(error.to_owned())),
        }
    }

    async fn dial(&self) -> Result<Socket, Fault> {
        Socket::dial(&self.client, &self.call("apps.connections.open", &self.app_token, json!({})).await?.url)
            .await
    }
}

#[async_trait]
impl Adapter for Slack {
    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, Fault> {
        let own_id = self.call("auth.test", &self.token, json!({})).await?.user_id;
        let mut socket = self.dial().await?;
        loop {
            let frame = socket.next(PING, &Frame::Ping(Default::default())).await?;
            let Ok(envelope) = serde_json::from_slice::<Envelope>(&frame.into_data()) else { continue };
            match (envelope.kind.as_str(), envelope.reason.as_deref()) {
                ("hello", _) => inbox.connected(),
                ("disconnect", Some("link_disabled")) => {
                    return Err(Fault::Login("Socket Mode is turned off in the app's settings".to_owned()));
                }
                ("disconnect", Some("warning" | "refresh_requested")) => socket = self.dial().await?,
                // It would come again at once, so the next try waits.
                ("disconnect", reason) => {
                    return Err(anyhow!(
                        "Slack has closed the link: {}",
                        reason.unwrap_or("no reason given")
                    )
                    .into());
                }
                _ => {}
            }
            let payload = envelope.payload.and_then(|raw| serde_json::from_str::<Payload>(raw.get()).ok());
            if let Some(inbound) = payload.and_then(|payload| payload.inbound(&own_id)) {
                inbox.deliver(inbound, None).await?;
            }
            if let Some(id) = envelope.envelope_id {
                socket.send(Frame::text(json!({"envelope_id": id}).to_string())).await?;
            }
        }
    }

    async fn send(&self, outbound: &OutboundMessage, earlier: &Earlier) -> Result<String, Fault> {
        let ((channel, within), text) = (outbound.thread.parts(), escape(&outbound.text));
        let plain = |text: &str| json!({"type": "plain_text", "text": text, "emoji": false});
        let button = |(label, command)| json!({"type": "button", "text": plain(label), "action_id": label, "value": command});
        let buttons = Vec::from_iter(outbound.buttons().into_iter().map(button));
        // Without `expand`, Slack may fold a command away while its button stays in sight.
        let section = || json!({"type": "section", "text": plain(&text), "expand": true});
        let mut blocks = vec![if outbound.styles.is_empty() { section() } else { rich_text(outbound) }];
        blocks.extend((!buttons.is_empty()).then(|| json!({"type": "actions", "elements": buttons})));
        let mut fields = json!({"channel": channel, "text": text, "blocks": blocks, "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false});
        match (&earlier.posted, within) {
            (Some(posted), _) => fields["ts"] = json!(posted),
            (None, Some(within)) => fields["thread_ts"] = json!(within),
            (None, None) => {}
        }
        Ok(self
            .call(
                if earlier.posted.is_some() { "chat.update" } else { "chat.postMessage" },
                &self.token,
                fields,
            )
            .await?
            .ts)
    }

    async fn send_file(
        &self,
        outbound: &OutboundMessage,
        file: Upload,
        _: &Earlier,
    ) -> Result<String, Fault> {
        let (channel, within) = outbound.thread.parts();
        // This method takes no JSON.
        let facts = [("filename", file.name.clone()), ("length", file.bytes.len().to_string())];
        let place =
            match self.post("files.getUploadURLExternal", &self.token, |request| request.query(&facts)).await
            {
                // All other messages can still be sent.
                Err(Fault::Login(cause)) if cause.contains("missing_scope") => {
                    return Err(Fault::Refused("the app needs the scope files:write".to_owned()));
                }
                place => place?,
            };
        Answer::to(self.client.post(&place.upload_url).body(file.bytes).timeout(TRANSFER)).await?.file()?;
        let mut fields = json!({"files": [{"id": place.file_id, "title": file.name}], "channel_id": channel});
        within.into_iter().for_each(|within| fields["thread_ts"] = json!(within));
        self.call("files.completeUploadExternal", &self.token, fields).await.map(|_| place.file_id)
    }

    /// A file can lie anywhere, and the token goes only to Slack.
    async fn fetch(&self, file: &RemoteFile) -> Result<Vec<u8>, Fault> {
        let own = Url::parse(&self.url).context("reading `url`")?;
        let is_slacks = |url: &Url| {
            url.origin() == own.origin()
                || url.scheme() == "https"
                    && url.domain().is_some_and(|domain| domain.ends_with(".slack.com"))
        };
        let url = Url::parse(&file.place)
            .ok()
            .filter(is_slacks)
            .ok_or_else(|| Fault::Refused("it is not kept by Slack".to_owned()))?;
        let answer = Answer::download(self.client.get(url).bearer_auth(&self.token)).await?;
        if answer.status.is_success() && answer.is_page && !file.name.to_lowercase().contains(".htm") {
            return Err(Fault::Refused(
                "Slack gave its sign-in page; the app needs the scope files:read".to_owned(),
            ));
        }
        answer.file()
    }

    fn pace(&self, _: &ChatThread) -> Duration {
        Duration::from_millis(1200)
    }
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
    super::tests::fuzz(&[message, press], |json| serde_json::from_str::<Payload>(json).ok()?.inbound("UBOT"));
}
