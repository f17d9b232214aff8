//! The frames of the long connection.

use std::{collections::BTreeMap, time::Duration};

use prost::Message as _;
use tokio_tungstenite::tungstenite::Message;

use crate::gateway::wire::LARGEST;

const CONTROL: i32 = 0;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Frame {
    #[prost(uint64, required, tag = "1")]
    seq_id: u64,
    #[prost(uint64, required, tag = "2")]
    log_id: u64,
    #[prost(int32, required, tag = "3")]
    service: i32,
    #[prost(int32, required, tag = "4")]
    method: i32,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(string, optional, tag = "6")]
    payload_encoding: Option<String>,
    #[prost(string, optional, tag = "7")]
    payload_type: Option<String>,
    #[prost(bytes = "vec", optional, tag = "8")]
    pub payload: Option<Vec<u8>>,
    #[prost(string, optional, tag = "9")]
    log_id_new: Option<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

impl Frame {
    pub fn read(message: Message) -> Option<Self> {
        Self::decode(message.into_data()).ok()
    }

    pub fn ping(service: i32) -> Message {
        let headers = vec![Header { key: "type".into(), value: "ping".into() }];
        Message::binary(Self { service, method: CONTROL, headers, ..Self::default() }.encode_to_vec())
    }

    pub fn acknowledgement(mut self, took: Duration) -> Message {
        self.headers.push(Header { key: "biz_rt".into(), value: took.as_millis().to_string() });
        self.payload = Some(br#"{"code":200}"#.to_vec());
        Message::binary(self.encode_to_vec())
    }

    pub fn is_control(&self) -> bool {
        self.method == CONTROL
    }

    fn header(&self, key: &str) -> &str {
        self.headers.iter().find(|header| header.key == key).map_or("", |header| &header.value)
    }
}

/// The parts of events that are not whole yet.
#[derive(Default)]
pub struct Fragments {
    parts: BTreeMap<String, BTreeMap<usize, Vec<u8>>>,
    bytes: usize,
}

impl Fragments {
    /// Takes the frame's payload, and gives the whole once it is there.
    pub fn join(&mut self, frame: &mut Frame) -> Option<Vec<u8>> {
        let (payload, id) = (frame.payload.take().unwrap_or_default(), frame.header("message_id"));
        let [sum, seq] = ["sum", "seq"].map(|key| frame.header(key).parse().unwrap_or(0_usize));
        if sum <= 1 {
            return Some(payload);
        }
        // What is dropped here is not acknowledged, and so comes again.
        if self.bytes > LARGEST {
            *self = Self::default();
        }
        self.bytes += payload.len() + id.len() + 64;
        let parts = self.parts.entry(id.to_owned()).or_default();
        parts.insert(seq, payload);
        (parts.len() == sum)
            .then(|| self.parts.remove(id))
            .flatten()
            .map(|parts| parts.into_values().flatten().collect())
    }
}
