//! Reads a message's items, and decrypts its files.

use std::collections::VecDeque;

use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyInit, block_padding::Pkcs7};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use reqwest::Url;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::model::{
    chat::{Channel, ChatThread, Inbound, InboundKind, RemoteFile, Via},
    limits,
};

pub const FILES: &str = "https://novac2c.cdn.weixin.qq.com/c2c";
const REMEMBERED: usize = 200;
const UNKNOWN_QUOTE: &str = "[an earlier message, whose text is not known]";
const FROM_A_USER: u8 = 1;

#[derive(Deserialize)]
struct Message {
    /// A number of 64 bits, or a string.
    message_id: Box<RawValue>,
    from_user_id: String,
    message_type: u8,
    create_time_ms: Option<i64>,
    context_token: Option<String>,
    #[serde(default)]
    item_list: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    text_item: Option<Part>,
    image_item: Option<Part>,
    voice_item: Option<Part>,
    file_item: Option<Part>,
    video_item: Option<Part>,
    ref_msg: Option<Quotation>,
}

#[derive(Deserialize)]
struct Quotation {
    message_item: Option<Box<Item>>,
    /// A summary.
    title: Option<String>,
    /// Newer phones send only this id of the message.
    svr_id: Option<Box<RawValue>>,
}

/// The latest texts in both directions, each with its user and its id, for a quotation that has only the id.
#[derive(Default)]
pub struct Recent(VecDeque<(String, String, String)>);

impl Recent {
    pub fn note(&mut self, user: &str, id: &RawValue, text: &str) {
        self.0.push_front((user.to_owned(), plain_id(id), text.chars().take(limits::CHAT_MESSAGE).collect()));
        self.0.truncate(REMEMBERED);
    }

    fn text_of(&self, user: &str, Quotation { message_item, title, svr_id }: Quotation) -> Option<String> {
        let id = svr_id.as_deref().map(plain_id);
        let known =
            self.0.iter().find(|(own_user, own_id, _)| own_user == user && Some(own_id) == id.as_ref());
        let texts =
            [message_item.and_then(|item| item.text_item?.text), known.map(|(.., text)| text.clone()), title];
        texts.into_iter().flatten().find(|text| !text.is_empty()).or(id.map(|_| UNKNOWN_QUOTE.to_owned()))
    }
}

fn plain_id(id: &RawValue) -> String {
    id.get().trim_matches('"').to_owned()
}

#[derive(Deserialize)]
struct Part {
    text: Option<String>,
    file_name: Option<String>,
    aeskey: Option<String>,
    media: Option<Media>,
}

#[derive(Deserialize)]
struct Media {
    full_url: Option<String>,
    encrypt_query_param: Option<String>,
    aes_key: Option<String>,
}

impl Part {
    fn file(self, unnamed: &str) -> Option<RemoteFile> {
        let Media { full_url, encrypt_query_param, aes_key } = self.media?;
        let built = || {
            Url::parse_with_params(
                &format!("{FILES}/download"),
                [("encrypted_query_param", encrypt_query_param?)],
            )
            .ok()
            .map(String::from)
        };
        // Base64 of the key's 16 bytes, or of their 32 hex digits.
        let in_hex = |bytes: Vec<u8>| {
            if bytes.len() == 16 { Some(hex::encode(bytes)) } else { String::from_utf8(bytes).ok() }
        };
        Some(RemoteFile {
            name: self.file_name.unwrap_or_else(|| unnamed.to_owned()),
            place: full_url.filter(|url| !url.is_empty()).or_else(built)?,
            key: self
                .aeskey
                .filter(|key| !key.is_empty())
                .or_else(|| in_hex(BASE64_STANDARD.decode(aes_key?).ok()?)),
        })
    }
}

/// Reads a message, and also gives the token that a reply needs.
pub fn inbound(raw: &RawValue, recent: &mut Recent) -> Option<(Inbound, Option<String>)> {
    let message = serde_json::from_str::<Message>(raw.get())
        .ok()
        .filter(|message| message.message_type == FROM_A_USER)?;
    let (mut lines, mut files, mut quote) = (Vec::new(), Vec::new(), None);
    for item in message.item_list {
        quote = quote.or(item.ref_msg.and_then(|quoted| recent.text_of(&message.from_user_id, quoted)));
        let parts = [
            (item.text_item, ""),
            (item.voice_item, "voice.silk"),
            (item.image_item, "image"),
            (item.file_item, "file"),
            (item.video_item, "video.mp4"),
        ];
        for (mut part, unnamed) in parts.into_iter().filter_map(|(part, unnamed)| Some((part?, unnamed))) {
            match part.text.take().filter(|text| !text.is_empty()) {
                Some(text) => lines.push(text),
                None => files.extend(part.file(unnamed)),
            }
        }
    }
    recent.note(&message.from_user_id, &message.message_id, &lines.join("\n"));
    let thread = ChatThread::new(Channel::Wechat, &message.from_user_id, None);
    let via = Via { thread, sender: message.from_user_id, message: plain_id(&message.message_id) };
    let inbound = Inbound::new(via, InboundKind::Addressed, lines.join("\n"));
    let sent_at = message
        .create_time_ms
        .and_then(|time| Timestamp::from_millisecond(time).ok())
        .unwrap_or(inbound.sent_at);
    Some((Inbound { files, quote, sent_at, ..inbound }, message.context_token))
}

pub fn encrypt(bytes: &[u8], key: [u8; 16]) -> Vec<u8> {
    ecb::Encryptor::<aes::Aes128>::new(&key.into()).encrypt_padded_vec::<Pkcs7>(bytes)
}

/// `key` is in hex. A file without one is not encrypted.
pub fn decrypt(mut bytes: Vec<u8>, key: Option<&str>) -> Option<Vec<u8>> {
    if let Some(key) = key {
        let cipher = ecb::Decryptor::<aes::Aes128>::new_from_slice(&hex::decode(key).ok()?).ok()?;
        let length = cipher.decrypt_padded::<Pkcs7>(&mut bytes).ok()?.len();
        bytes.truncate(length);
    }
    Some(bytes)
}

#[test]
fn odd_values_panic_nothing() {
    let message = r#"{"message_id":1,"from_user_id":"7","message_type":1,"create_time_ms":1000,"context_token":"t","item_list":[{"text_item":{"text":"hi"},"ref_msg":{"message_item":{"text_item":{"text":"a"}}}},{"file_item":{"file_name":"a","media":{"encrypt_query_param":"q","aes_key":"AAAAAAAAAAAAAAAAAAAAAA=="}}}]}"#;
    crate::gateway::tests::fuzz(&[message], |json| {
        let read = inbound(serde_json::from_str(json).ok()?, &mut Recent::default())?.0;
        read.files.iter().for_each(|file| drop(decrypt(vec![0; 16], file.key.as_deref())));
        Some(read)
    });
}
