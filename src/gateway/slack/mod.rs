//! Slack, in Socket Mode.

mod events;

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use reqwest::{Client, RequestBuilder, Url};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::{
    Adapter, Fault, Inbox, ReplyContext, Upload,
    wire::{Answer, Socket, TRANSFER},
};
use crate::model::chat::{ChatThread, OutboundMessage, RemoteFile};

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
            if let Some(inbound) = envelope.payload.and_then(|raw| events::inbound(raw.get(), &own_id)) {
                inbox.deliver(inbound, None).await?;
            }
            if let Some(id) = envelope.envelope_id {
                socket.send(Frame::text(json!({"envelope_id": id}).to_string())).await?;
            }
        }
    }

    async fn send(&self, outbound: &OutboundMessage, earlier: &ReplyContext) -> Result<String, Fault> {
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
        let method = if earlier.posted.is_some() { "chat.update" } else { "chat.postMessage" };
        Ok(self.call(method, &self.token, fields).await?.ts)
    }

    async fn send_file(
        &self,
        outbound: &OutboundMessage,
        file: Upload,
        _: &ReplyContext,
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
        if let Some(within) = within {
            fields["thread_ts"] = json!(within);
        }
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
