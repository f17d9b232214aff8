//! Logs in by a code that the user scans with their phone.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Method, RequestBuilder};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{POLL, request};
use crate::{
    config::{channels::WechatLogin, web::Proxies},
    gateway::{
        Fault,
        wire::{self, Answer},
    },
};

const CODES: usize = 3;
/// A gateway on the way ends a long poll with an error of its own, so only this many in a row end the login.
const TRIES: u32 = 6;
/// The service may also answer a poll at once.
const BETWEEN_POLLS: Duration = Duration::from_secs(1);

/// The user who logs in.
pub trait Person {
    fn show_code(&mut self, content: &str) -> Result<()>;

    fn ask_for_digits(&mut self) -> Result<String>;
}

#[derive(Deserialize)]
struct Code {
    qrcode: String,
    qrcode_img_content: String,
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Status {
    ScanedButRedirect {
        redirect_host: String,
    },
    NeedVerifycode,
    #[serde(alias = "verify_code_blocked")]
    Expired,
    BindedRedirect,
    Confirmed {
        bot_token: String,
        ilink_bot_id: String,
        baseurl: Option<String>,
        ilink_user_id: String,
    },
    #[serde(other)]
    Wait,
}

async fn ask<T: DeserializeOwned>(request: impl Fn() -> RequestBuilder) -> Result<T, Fault> {
    for _ in 1..TRIES {
        match Answer::to(request()).await.and_then(|answer| answer.json()) {
            Err(_) => tokio::time::sleep(BETWEEN_POLLS).await,
            answer => return answer,
        }
    }
    Answer::to(request()).await?.json()
}

/// Gives the login and who has scanned, or nothing if `known` is still good.
pub async fn run(
    url: &str,
    known: Option<&WechatLogin>,
    proxies: &Proxies,
    person: &mut impl Person,
) -> Result<Option<(WechatLogin, String)>> {
    let client = wire::client(proxies)?;
    for _ in 0..CODES {
        let tokens = Vec::from_iter(known.map(|login| &login.token));
        let asking = || {
            request(&client, Method::POST, url, "get_bot_qrcode?bot_type=3")
                .json(&json!({"local_token_list": tokens}))
        };
        let code: Code = ask(asking).await.context("asking WeChat for a code")?;
        person.show_code(&code.qrcode_img_content)?;
        let (mut base, mut digits) = (url.to_owned(), None);
        loop {
            let query = [("qrcode", Some(code.qrcode.clone())), ("verify_code", digits.take())];
            let poll =
                || request(&client, Method::GET, &base, "get_qrcode_status").query(&query).timeout(POLL * 2);
            let Ok(status) = tokio::time::timeout(POLL, ask(poll)).await else { continue };
            match status? {
                Status::Wait => tokio::time::sleep(BETWEEN_POLLS).await,
                Status::ScanedButRedirect { redirect_host } => {
                    base = format!("{}//{redirect_host}", url.split("//").next().unwrap_or("https:"));
                    tokio::time::sleep(BETWEEN_POLLS).await
                }
                Status::NeedVerifycode => digits = Some(person.ask_for_digits()?),
                Status::Expired => break,
                Status::BindedRedirect => return Ok(None),
                Status::Confirmed { bot_token, ilink_bot_id, baseurl, ilink_user_id } => {
                    return Ok(Some((
                        WechatLogin {
                            account: ilink_bot_id,
                            token: bot_token,
                            url: baseurl.filter(|url| !url.is_empty()).unwrap_or(base),
                        },
                        ilink_user_id,
                    )));
                }
            }
        }
    }
    bail!("{CODES} codes have expired without a login")
}
