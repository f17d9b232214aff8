//! WeChat's iLink, by long polling. It has direct chats only, and no buttons.

mod items;
pub mod login;

use std::{collections::HashMap, convert::Infallible, time::Duration};

use anyhow::anyhow;
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use reqwest::{Client, Method, RequestBuilder, StatusCode, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{sync::Mutex, time::Instant};

use super::{
    Adapter, Fault, Inbox, ReplyContext, Upload,
    wire::{Answer, TRANSFER},
};
use crate::{
    config::channels::WechatLogin,
    model::chat::{ChatThread, OutboundMessage, RemoteFile},
    protocol::VERSION,
};

/// The version of the plugin whose protocol this follows, as text and as one number.
const PROTOCOL: (&str, u32) = ("2.4.9", 132_105);
const POLL: Duration = Duration::from_secs(35);
const TICKET: Duration = Duration::from_secs(12 * 3600);
const STALE_TOKEN: i64 = -14;
const TOO_MANY: i64 = -2;

pub struct Wechat {
    client: Client,
    login: Option<WechatLogin>,
    /// Each user's ticket for showing that the bot types, and when it was given.
    tickets: Mutex<HashMap<String, (String, Instant)>>,
    recent: Mutex<items::Recent>,
}

/// The fields of all the calls that are made.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    ret: i64,
    errcode: i64,
    errmsg: Option<String>,
    msgs: Option<Vec<Box<RawValue>>>,
    get_updates_buf: Option<String>,
    longpolling_timeout_ms: Option<u64>,
    typing_ticket: Option<String>,
    message_id: Option<Box<RawValue>>,
    upload_full_url: Option<String>,
    upload_param: Option<String>,
}

fn request(client: &Client, method: Method, base: &str, path: &str) -> RequestBuilder {
    let mut request =
        client.request(method.clone(), format!("{}/ilink/bot/{path}", base.trim_end_matches('/')));
    if method == Method::POST {
        let nonce = uuid::Uuid::new_v4().as_fields().0.to_string();
        request = request
            .header("AuthorizationType", "ilink_bot_token")
            .header("X-WECHAT-UIN", BASE64_STANDARD.encode(nonce));
    }
    request.header("iLink-App-Id", "bot").header("iLink-App-ClientVersion", PROTOCOL.1)
}

fn log_in(why: &str) -> Fault {
    Fault::Login(format!("{why}. Run `pilothouse channel login wechat`"))
}

impl Reply {
    fn checked(self, status: StatusCode) -> Result<Self, Fault> {
        let (ret, code) = (self.ret, self.errcode);
        let words = || {
            format!("WeChat answered {status}, {ret}/{code} {}", self.errmsg.as_deref().unwrap_or_default())
        };
        match (ret, code) {
            (0, 0) if status.is_success() => Ok(self),
            (0, 0) => Err(anyhow!(words()).into()),
            (STALE_TOKEN, _) | (_, STALE_TOKEN) => Err(log_in("the login has expired")),
            (TOO_MANY, _) => Err(Fault::Held),
            _ => Err(Fault::Unclear(words())),
        }
    }
}

impl Wechat {
    pub fn new(client: Client, login: Option<WechatLogin>) -> Self {
        Self { client, login, tickets: Mutex::default(), recent: Mutex::default() }
    }

    async fn call(&self, path: &str, mut fields: Value, timeout: Duration) -> Result<Reply, Fault> {
        let login = self.login.as_ref().ok_or_else(|| log_in("nobody has logged in"))?;
        fields["base_info"] =
            json!({"channel_version": PROTOCOL.0, "bot_agent": format!("Pilothouse/{VERSION}")});
        let answer = Answer::to(
            request(&self.client, Method::POST, &login.url, path)
                .bearer_auth(&login.token)
                .json(&fields)
                .timeout(timeout),
        )
        .await?;
        let reply: Reply = match answer.status {
            StatusCode::TOO_MANY_REQUESTS => return Err(answer.throttled()),
            StatusCode::UNAUTHORIZED => return Err(log_in("the login has expired")),
            _ => answer.json()?,
        };
        reply.checked(answer.status)
    }

    async fn send_item(
        &self,
        outbound: &OutboundMessage,
        item: Value,
        earlier: &ReplyContext,
    ) -> Result<String, Fault> {
        let message = json!({
            "from_user_id": "", "to_user_id": outbound.thread.id, "client_id": outbound.id, "message_type": 2, "message_state": 2,
            "item_list": [item], "context_token": earlier.context.as_ref().ok_or(Fault::Held)?,
        });
        if let Some(id) = self.call("sendmessage", json!({"msg": message}), POLL).await?.message_id {
            self.recent.lock().await.note(&outbound.thread.id, &id, &outbound.text);
        }
        Ok(outbound.id.to_string())
    }
}

#[async_trait]
impl Adapter for Wechat {
    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, Fault> {
        match self.call("msg/notifystart", json!({}), POLL).await {
            Ok(_) => inbox.connected(),
            Err(fault @ Fault::Login(_)) => return Err(fault),
            Err(_) => {}
        }
        let account = self.login.as_ref().map_or("", |login| &login.account);
        let (mut cursor, mut timeout) = (inbox.cursor(account).await?.unwrap_or_default(), POLL);
        loop {
            // The service may just let a poll run out.
            let poll = self.call("getupdates", json!({"get_updates_buf": cursor}), timeout * 2);
            let Ok(reply) = tokio::time::timeout(timeout + Duration::from_secs(1), poll).await else {
                continue;
            };
            let reply = reply?;
            inbox.connected();
            for raw in reply.msgs.iter().flatten() {
                let Some((inbound, context)) = items::inbound(raw, &mut *self.recent.lock().await) else {
                    continue;
                };
                inbox.deliver(inbound, context).await?;
            }
            if let Some(next) = reply.get_updates_buf.filter(|next| !next.is_empty() && *next != cursor) {
                inbox.keep_cursor(account, next.clone()).await?;
                cursor = next;
            }
            timeout = reply
                .longpolling_timeout_ms
                .map_or(timeout, |ms| Duration::from_millis(ms.clamp(5000, 300_000)));
        }
    }

    async fn send(&self, outbound: &OutboundMessage, earlier: &ReplyContext) -> Result<String, Fault> {
        self.send_item(outbound, json!({"type": 1, "text_item": {"text": outbound.text}}), earlier).await
    }

    async fn send_file(
        &self,
        outbound: &OutboundMessage,
        Upload { name, bytes }: Upload,
        earlier: &ReplyContext,
    ) -> Result<String, Fault> {
        let (key, file_key) = (uuid::Uuid::new_v4().into_bytes(), outbound.id.simple().to_string());
        let encrypted = items::encrypt(&bytes, key);
        let facts = json!({
            "filekey": file_key, "aeskey": hex::encode(key), "media_type": 3, "to_user_id": outbound.thread.id, "no_need_thumb": true,
            "rawsize": bytes.len(), "rawfilemd5": hex::encode(Md5::digest(&bytes)), "filesize": encrypted.len(),
        });
        let place = self.call("getuploadurl", facts, POLL).await?;
        let request = match place.upload_full_url.filter(|url| !url.is_empty()) {
            Some(url) => self.client.post(url),
            None => {
                let query = [
                    ("encrypted_query_param", place.upload_param.unwrap_or_default()),
                    ("filekey", file_key),
                ];
                self.client.post(format!("{}/upload", items::FILES)).query(&query)
            }
        };
        let response = request
            .header(CONTENT_TYPE, "application/octet-stream")
            .body(encrypted)
            .timeout(TRANSFER)
            .send()
            .await?;
        let ticket = response.headers().get("x-encrypted-param").and_then(|ticket| ticket.to_str().ok());
        let ticket = ticket.ok_or_else(|| {
            Fault::Unclear(format!("WeChat answered the upload with {}", response.status()))
        })?;
        let media = json!({"encrypt_query_param": ticket, "aes_key": BASE64_STANDARD.encode(hex::encode(key)), "encrypt_type": 1});
        let item = json!({"type": 4, "file_item": {"media": media, "file_name": name, "len": bytes.len().to_string()}});
        self.send_item(outbound, item, earlier).await
    }

    async fn fetch(&self, file: &RemoteFile) -> Result<Vec<u8>, Fault> {
        let bytes = Answer::download(self.client.get(&file.place)).await?.file()?;
        items::decrypt(bytes, file.key.as_deref())
            .ok_or_else(|| Fault::Refused("it cannot be decrypted".to_owned()))
    }

    fn pace(&self, _: &ChatThread) -> Duration {
        Duration::from_secs(2)
    }

    async fn show_typing(&self, thread: &ChatThread, context: Option<&str>) -> Result<(), Fault> {
        let (user, mut tickets) = (&thread.id, self.tickets.lock().await);
        if tickets.get(user).is_none_or(|(_, given)| given.elapsed() > TICKET) {
            let reply = self
                .call("getconfig", json!({"ilink_user_id": user, "context_token": context}), POLL)
                .await?;
            tickets.insert(user.clone(), (reply.typing_ticket.unwrap_or_default(), Instant::now()));
        }
        self.call(
            "sendtyping",
            json!({"ilink_user_id": user, "typing_ticket": tickets[user].0, "status": 1}),
            POLL,
        )
        .await
        .map(drop)
    }
}

#[test]
fn an_unknown_code_is_unclear_and_a_bad_status_alone_passes() {
    let checked = |ret, status| Reply { ret, ..Reply::default() }.checked(status);
    assert!(matches!(checked(-7, StatusCode::OK), Err(Fault::Unclear(_))));
    assert!(matches!(checked(0, StatusCode::FORBIDDEN), Err(Fault::Passing(_))));
}
