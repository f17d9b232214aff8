//! HTTP and WebSocket, as all adapters use them.

use std::time::Duration;

use anyhow::{Context, anyhow};
use futures_util::{SinkExt, StreamExt};
use reqwest::{
    Client, RequestBuilder, StatusCode, Upgraded,
    header::{
        CONNECTION, CONTENT_TYPE, RETRY_AFTER, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY,
        SEC_WEBSOCKET_VERSION, UPGRADE,
    },
};
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        handshake::{client::generate_key, derive_accept_key},
        protocol::{Role, WebSocketConfig},
    },
};

use super::Fault;
use crate::{config::web::Proxies, model::limits};

const TIMEOUT: Duration = Duration::from_secs(20);
/// The timeout for uploading or downloading a file.
pub const TRANSFER: Duration = Duration::from_secs(120);
/// The pause when a service asks for one, and does not say how long.
pub const PAUSE: Duration = Duration::from_secs(5);
/// The most bytes of an answer that is no file, and of a frame.
pub const LARGEST: usize = 4 * limits::MIB;

pub fn client(proxies: &Proxies) -> anyhow::Result<Client> {
    Ok(proxies.client()?.timeout(TIMEOUT).build()?)
}

impl From<reqwest::Error> for Fault {
    /// Drops the address, since Telegram's token is a part of it.
    fn from(error: reqwest::Error) -> Self {
        Self::Passing(error.without_url().into())
    }
}

pub struct Answer {
    pub status: StatusCode,
    retry_after: Option<Duration>,
    /// The body is HTML.
    pub is_page: bool,
    pub body: Vec<u8>,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Result<Self, Fault> {
        Self::within(request, LARGEST).await
    }

    pub async fn download(request: RequestBuilder) -> Result<Self, Fault> {
        // Room for the padding of a file that is encrypted.
        Self::within(request.timeout(TRANSFER), limits::CHAT_FILE + 16).await
    }

    async fn within(request: RequestBuilder, largest: usize) -> Result<Self, Fault> {
        let (mut response, mut body) = (request.send().await?, Vec::new());
        while let Some(piece) = response.chunk().await? {
            body.extend_from_slice(&piece);
            if body.len() > largest {
                return Err(Fault::Refused(format!("it is over the limit of {} MiB", largest / limits::MIB)));
            }
        }
        let header = |name| response.headers().get(name)?.to_str().ok()?.parse().ok();
        let retry_after =
            header(RETRY_AFTER.as_str()).or_else(|| header("x-ogw-ratelimit-reset")).map(Duration::from_secs);
        let is_page = response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        Ok(Self { status: response.status(), retry_after, is_page, body })
    }

    pub fn throttled(&self) -> Fault {
        Fault::Throttled(self.retry_after.unwrap_or(PAUSE))
    }

    /// The fault that the status alone shows. A proxy can answer anything, so all but 429 count as passing.
    fn fault(&self) -> Fault {
        match self.status {
            StatusCode::TOO_MANY_REQUESTS => self.throttled(),
            status => anyhow!("the service answered {status}, and nothing that could be read").into(),
        }
    }

    /// A service also words its refusals in JSON, whatever the status.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        serde_json::from_slice(&self.body)
            .ok()
            .filter(|_| !self.status.is_server_error())
            .ok_or_else(|| self.fault())
    }

    pub fn file(self) -> Result<Vec<u8>, Fault> {
        if self.status.is_success() { Ok(self.body) } else { Err(self.fault()) }
    }
}

pub struct Socket {
    stream: WebSocketStream<Upgraded>,
    heard_at: Instant,
    pinged_at: Instant,
}

impl Socket {
    /// The client makes the handshake, so that the socket goes through its proxy.
    pub async fn dial(client: &Client, url: &str) -> Result<Self, Fault> {
        let (url, key) = (url.strip_prefix("ws").context("its socket has no ws address")?, generate_key());
        let response = client
            .get(format!("http{url}"))
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, 13)
            .header(SEC_WEBSOCKET_KEY, &key)
            .send()
            .await?;
        let header = |name: &str| {
            response.headers().get(name).and_then(|words| words.to_str().ok()).unwrap_or_default()
        };
        if header(SEC_WEBSOCKET_ACCEPT.as_str()) != derive_accept_key(key.as_bytes()) {
            return Err(anyhow!(
                "its socket was refused with {} {}",
                response.status(),
                header("handshake-msg")
            )
            .into());
        }
        let config =
            WebSocketConfig::default().max_message_size(Some(LARGEST)).read_buffer_size(16 * limits::KIB);
        let stream =
            WebSocketStream::from_raw_socket(response.upgrade().await?, Role::Client, Some(config)).await;
        Ok(Self { stream, heard_at: Instant::now(), pinged_at: Instant::now() })
    }

    pub async fn send(&mut self, message: Message) -> anyhow::Result<()> {
        tokio::time::timeout(TIMEOUT, self.stream.send(message))
            .await
            .context("its socket takes nothing")?
            .context("its socket broke")
    }

    /// The next frame of text or bytes. Meanwhile it sends `ping` so often, and gives up when two have gone unanswered.
    pub async fn next(&mut self, every: Duration, ping: &Message) -> anyhow::Result<Message> {
        loop {
            if self.pinged_at.elapsed() >= every {
                anyhow::ensure!(self.heard_at.elapsed() < every * 2 + TIMEOUT, "its socket has gone silent");
                self.pinged_at = Instant::now();
                self.send(ping.clone()).await?;
            }
            let Ok(frame) = tokio::time::timeout_at(self.pinged_at + every, self.stream.next()).await else {
                continue;
            };
            let frame = frame.context("its socket was closed")?.context("its socket broke")?;
            self.heard_at = Instant::now();
            if frame.is_text() || frame.is_binary() {
                return Ok(frame);
            }
        }
    }
}
