//! Feishu and Lark: their token, their calls, and their long connection.

mod content;
mod events;
mod frame;

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use reqwest::{
    Client, Method, StatusCode, Url,
    multipart::{Form, Part},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::Instant};

use self::frame::{Fragments, Frame};
use super::{
    Adapter, Fault, Inbox, ReplyContext, Upload,
    wire::{Answer, Socket, TRANSFER},
};
use crate::model::chat::{ChatThread, OutboundMessage, RemoteFile};

const RENEW_EARLY: u64 = 600;
const STALE_TOKEN: [i64; 3] = [99_991_661, 99_991_663, 99_991_664];
const THROTTLED: [i64; 2] = [230_020, 99_991_400];
const AUDIT: i64 = 230_028;
const BUSY: [i64; 2] = [1, 1_000_040_343];

pub struct Feishu {
    client: Client,
    url: String,
    app_id: String,
    app_secret: String,
    /// The access token, and when to renew it.
    token: Mutex<Option<(String, Instant)>>,
}

/// The fields of all the calls that are made.
#[derive(Deserialize)]
struct Reply {
    code: i64,
    #[serde(default)]
    msg: String,
    tenant_access_token: Option<String>,
    expire: Option<u64>,
    #[serde(alias = "bot")]
    data: Option<Data>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    open_id: String,
    message_id: String,
    file_key: String,
    #[serde(rename = "URL")]
    url: String,
    #[serde(rename = "ClientConfig")]
    config: Option<ClientConfig>,
}

#[derive(Deserialize)]
struct ClientConfig {
    #[serde(rename = "PingInterval")]
    ping_seconds: u64,
}

impl ClientConfig {
    fn ping(&self) -> Duration {
        Duration::from_secs(self.ping_seconds.clamp(1, 600))
    }
}

impl Feishu {
    pub fn new(client: Client, url: String, app_id: String, app_secret: String) -> Self {
        Self { client, url, app_id, app_secret, token: Mutex::default() }
    }

    /// A call that proves itself with the app's secret.
    async fn call_with_secret(&self, path: &str, credentials: Value) -> Result<Reply, Fault> {
        let answer = Answer::to(self.client.post(format!("{}{path}", self.url)).json(&credentials)).await?;
        let reply: Reply = answer.json()?;
        match reply.code {
            0 => Ok(reply),
            code if THROTTLED.contains(&code) => Err(answer.throttled()),
            code if BUSY.contains(&code) => Err(anyhow!("{} ({code})", reply.msg).into()),
            code => Err(Fault::Login(format!(
                "the app is refused: {} ({code}). Check `app_id` and `app_secret`",
                reply.msg
            ))),
        }
    }

    async fn token(&self) -> Result<String, Fault> {
        let mut known = self.token.lock().await;
        if let Some((token, _)) = known.as_ref().filter(|(_, until)| *until > Instant::now()) {
            return Ok(token.clone());
        }
        let credentials = json!({"app_id": self.app_id, "app_secret": self.app_secret});
        let reply =
            self.call_with_secret("/open-apis/auth/v3/tenant_access_token/internal", credentials).await?;
        let (token, seconds) = reply.tenant_access_token.zip(reply.expire).context("no token was given")?;
        *known = Some((
            token.clone(),
            Instant::now() + Duration::from_secs(seconds.min(86_400).saturating_sub(RENEW_EARLY)),
        ));
        Ok(token)
    }

    async fn check(&self, answer: &Answer) -> Result<Data, Fault> {
        let reply: Reply = answer.json()?;
        match reply.code {
            0 => Ok(reply.data.unwrap_or_default()),
            code if THROTTLED.contains(&code) || answer.status == StatusCode::TOO_MANY_REQUESTS => {
                Err(answer.throttled())
            }
            code if STALE_TOKEN.contains(&code) => {
                *self.token.lock().await = None;
                Err(anyhow!("its token has expired, and is renewed").into())
            }
            // The app lacks a permission, which its owner can add.
            code @ 99_991_000.. => Err(Fault::Login(format!("{} ({code})", reply.msg))),
            code => Err(Fault::Refused(format!("{} ({code})", reply.msg))),
        }
    }

    async fn call(&self, method: Method, path: &str, fields: Option<Value>) -> Result<Data, Fault> {
        let request = self
            .client
            .request(method, format!("{}/open-apis{path}", self.url))
            .bearer_auth(self.token().await?);
        self.check(&Answer::to(fields.iter().fold(request, |request, fields| request.json(fields))).await?)
            .await
    }

    async fn send_text(&self, outbound: &OutboundMessage, earlier: &ReplyContext) -> Result<String, Fault> {
        if let Some(posted) = &earlier.posted {
            let fields = json!({"content": content::card(outbound)});
            return self
                .call(Method::PATCH, &format!("/im/v1/messages/{posted}"), Some(fields))
                .await
                .map(|_| posted.clone());
        }
        match outbound.styles.is_empty() {
            true => self.create(outbound, "interactive", content::card(outbound)).await,
            false => self.create(outbound, "post", content::post(outbound)).await,
        }
    }

    async fn create(&self, outbound: &OutboundMessage, kind: &str, content: String) -> Result<String, Fault> {
        let mut fields = json!({"msg_type": kind, "content": content, "uuid": outbound.id});
        let (path, key, value) = match outbound.thread.parts() {
            (_, Some(root)) => (format!("/im/v1/messages/{root}/reply"), "reply_in_thread", json!(true)),
            (chat, None) => ("/im/v1/messages?receive_id_type=chat_id".to_owned(), "receive_id", json!(chat)),
        };
        fields[key] = value;
        Ok(self.call(Method::POST, &path, Some(fields)).await?.message_id)
    }
}

#[async_trait]
impl Adapter for Feishu {
    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, Fault> {
        let own_id = self.call(Method::GET, "/bot/v3/info", None).await?.open_id;
        let credentials = json!({"AppID": self.app_id, "AppSecret": self.app_secret});
        let endpoint =
            self.call_with_secret("/callback/ws/endpoint", credentials).await?.data.unwrap_or_default();
        let url = Url::parse(&endpoint.url).context("reading the address of its socket")?;
        let service =
            url.query_pairs().find(|(name, _)| name == "service_id").and_then(|(_, id)| id.parse().ok());
        let ping = Frame::ping(service.unwrap_or_default());
        let mut every = endpoint.config.unwrap_or(ClientConfig { ping_seconds: 120 }).ping();
        let mut socket = Socket::dial(&self.client, url.as_str()).await?;
        let mut fragments = Fragments::default();
        socket.send(ping.clone()).await?;
        inbox.connected();
        loop {
            let Some(mut frame) = Frame::read(socket.next(every, &ping).await?) else { continue };
            let began = Instant::now();
            if frame.is_control() {
                every = serde_json::from_slice(frame.payload())
                    .map_or(every, |config: ClientConfig| config.ping());
            } else if let Some(payload) = fragments.join(&mut frame) {
                if let Some(inbound) = events::inbound(&payload, &own_id) {
                    inbox.deliver(inbound, None).await?;
                }
                socket.send(frame.acknowledgement(began.elapsed())).await?;
            }
        }
    }

    async fn send(&self, outbound: &OutboundMessage, earlier: &ReplyContext) -> Result<String, Fault> {
        match self.send_text(outbound, earlier).await {
            Err(Fault::Refused(cause)) if cause.ends_with(&format!("({AUDIT})")) => {
                tokio::time::sleep(self.pace(&outbound.thread)).await;
                let (id, text) =
                    (uuid::Uuid::new_v5(&outbound.id, b"masked"), content::for_audit(&outbound.text));
                self.send_text(&OutboundMessage { id, text, styles: Vec::new(), ..outbound.clone() }, earlier)
                    .await
            }
            result => result,
        }
    }

    async fn send_file(
        &self,
        outbound: &OutboundMessage,
        file: Upload,
        _: &ReplyContext,
    ) -> Result<String, Fault> {
        let form = Form::new().text("file_type", "stream").text("file_name", file.name.clone());
        let request =
            self.client.post(format!("{}/open-apis/im/v1/files", self.url)).bearer_auth(self.token().await?);
        let request = request.multipart(form.part("file", Part::bytes(file.bytes).file_name(file.name)));
        let key = match self.check(&Answer::to(request.timeout(TRANSFER)).await?).await {
            // The app lacks this one permission, and all other messages can still be sent.
            Err(Fault::Login(cause)) => return Err(Fault::Refused(cause)),
            uploaded => uploaded?.file_key,
        };
        self.create(outbound, "file", json!({"file_key": key}).to_string()).await
    }

    async fn fetch(&self, file: &RemoteFile) -> Result<Vec<u8>, Fault> {
        let request = self.client.get(format!("{}/open-apis/im/v1/messages/{}", self.url, file.place));
        let answer = Answer::download(request.bearer_auth(self.token().await?)).await?;
        if !answer.status.is_success() {
            self.check(&answer).await?;
        }
        answer.file()
    }

    fn pace(&self, _: &ChatThread) -> Duration {
        Duration::from_millis(500)
    }
}
