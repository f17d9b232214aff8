//! One adapter for each chat service. They move messages, and know nothing of agents, sessions or rights.
//!
//! Each makes a handful of calls, so it speaks to its service directly: the services' own crates bring
//! every other call with them, and acknowledge an event before it could be stored.

mod feishu;
mod slack;
mod telegram;
#[cfg(test)]
mod tests;
pub mod wechat;
mod wire;

use std::{convert::Infallible, sync::Arc, time::Duration};

use async_trait::async_trait;

pub use self::wire::TRANSFER;
use crate::{
    config::channels::{ChannelSettings, Service},
    model::chat::{ChatThread, Inbound, OutboundMessage, RemoteFile},
};

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the service asks for a pause of {} seconds", .0.as_secs())]
    Throttled(Duration),
    /// Only the operator can mend it.
    #[error("{0}")]
    Login(String),
    /// This one call will never succeed.
    #[error("{0}")]
    Refused(String),
    /// A refusal whose meaning is not documented. It may pass, or come for ever.
    #[error("{0}")]
    Unclear(String),
    #[error("the service takes no more messages for this chat until its user writes again")]
    Held,
    #[error("{0:#}")]
    Passing(#[from] anyhow::Error),
}

/// Where an adapter leaves what it has received.
#[async_trait]
pub trait Inbox: Sync {
    /// Once this has returned, the message is safe and may be acknowledged. `context` is handed back with each message to its thread.
    async fn deliver(&self, inbound: Inbound, context: Option<String>) -> anyhow::Result<()>;

    fn connected(&self);

    /// The position in the service's stream of updates, which is kept across restarts.
    async fn cursor(&self, account: &str) -> anyhow::Result<Option<String>>;

    async fn keep_cursor(&self, account: &str, cursor: String) -> anyhow::Result<()>;
}

/// What a service has given out earlier, and wants back with a message.
#[derive(Default)]
pub struct ReplyContext {
    /// The service's id of the card that the message changes.
    pub posted: Option<String>,
    pub context: Option<String>,
}

pub struct Upload {
    pub name: String,
    pub bytes: Vec<u8>,
}

#[async_trait]
pub trait Adapter: Send + Sync {
    /// Receives messages for as long as one connection lasts.
    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, Fault>;

    /// Gives the service's id of the message.
    async fn send(&self, outbound: &OutboundMessage, earlier: &ReplyContext) -> Result<String, Fault>;

    /// Sends `file` in the place of the text of `outbound`.
    async fn send_file(
        &self,
        outbound: &OutboundMessage,
        file: Upload,
        earlier: &ReplyContext,
    ) -> Result<String, Fault>;

    async fn fetch(&self, file: &RemoteFile) -> Result<Vec<u8>, Fault>;

    /// The pause between two messages to one chat.
    fn pace(&self, thread: &ChatThread) -> Duration;

    /// Shows that the bot is typing, for about five seconds.
    async fn show_typing(&self, _thread: &ChatThread, _context: Option<&str>) -> Result<(), Fault> {
        Ok(())
    }
}

/// None for the HTTP channel, which is no service.
pub fn adapter(
    ChannelSettings { service, proxies, .. }: &ChannelSettings,
) -> anyhow::Result<Option<Arc<dyn Adapter>>> {
    let client = wire::client(proxies)?;
    Ok(Some(match service.clone() {
        Service::Feishu { url, app_id, app_secret } => {
            Arc::new(feishu::Feishu::new(client, url, app_id, app_secret))
        }
        Service::Wechat { login, .. } => Arc::new(wechat::Wechat::new(client, login)),
        Service::Telegram { url, token } => Arc::new(telegram::Telegram { client, url, token }),
        Service::Slack { url, token, app_token } => Arc::new(slack::Slack { client, url, token, app_token }),
        Service::Http { .. } => return Ok(None),
    }))
}
