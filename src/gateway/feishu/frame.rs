//! The frames of the long connection.

use std::{collections::BTreeMap, time::Duration};

use prost::Message as _;
use tokio_tungstenite::tungstenite::Message;

use crate::gateway::wire::LARGEST;

const CONTROL: i32 = 0;
/// About what the maps spend on a part, besides its bytes.
const OVERHEAD: usize = 512;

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

/// The parts of events that are not whole yet. They weigh at most [`LARGEST`] and one more part.
#[derive(Default)]
pub struct Fragments {
    /// By an event's id and the number of its parts, and then by their places.
    events: BTreeMap<(String, usize), BTreeMap<usize, Vec<u8>>>,
    weight: usize,
}

impl Fragments {
    /// Takes the frame's payload, and gives the whole once it is there.
    pub fn join(&mut self, frame: &mut Frame) -> Option<Vec<u8>> {
        let (payload, id) = (frame.payload.take().unwrap_or_default(), frame.header("message_id"));
        let number = |key| frame.header(key).parse::<usize>().ok();
        let Some(sum) = number("sum").filter(|sum| *sum > 1) else { return Some(payload) };
        // What is dropped here is not acknowledged, and so comes again.
        let seq = number("seq").filter(|seq| *seq < sum)?;
        if self.weight > LARGEST {
            *self = Self::default();
        }
        let (key, weigh) = ((id.to_owned(), sum), |part: &Vec<u8>| part.len() + id.len() + OVERHEAD);
        let parts = self.events.entry(key.clone()).or_default();
        self.weight += weigh(&payload);
        self.weight -= parts.insert(seq, payload).as_ref().map_or(0, weigh);
        if parts.len() < sum {
            return None;
        }
        let parts = Vec::from_iter(self.events.remove(&key)?.into_values());
        self.weight -= parts.iter().map(weigh).sum::<usize>();
        Some(parts.concat())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index};

    use super::*;
    use crate::model::mangle;

    const NUMBERS: [&str; 10] =
        ["0", "1", "2", "3", "-1", "", "two", "4294967296", "18446744073709551615", "99999999999999999999"];
    const LARGEST_PART: usize = LARGEST / 4;

    fn part(id: &str, sum: &str, seq: &str, payload: Vec<u8>) -> Frame {
        let headers = [("message_id", id), ("sum", sum), ("seq", seq)];
        let headers = headers.map(|(key, value)| Header { key: key.into(), value: value.into() }).into();
        Frame { method: 1, headers, payload: Some(payload), ..Frame::default() }
    }

    /// Noise, a frame with odd headers, or a short one with a byte changed and its end perhaps lost.
    fn odd_bytes() -> impl Strategy<Value = Vec<u8>> {
        let frame = |size: std::ops::Range<usize>| {
            let number = || prop::sample::select(NUMBERS.to_vec());
            (0..9_u8, number(), number(), size).prop_map(|(id, sum, seq, size)| {
                part(&id.to_string(), sum, seq, vec![id; size]).encode_to_vec()
            })
        };
        let damaged =
            (frame(0..20), any::<(Index, u8, Option<Index>)>()).prop_map(|(mut bytes, (at, byte, end))| {
                *at.get_mut(&mut bytes) = byte;
                bytes.truncate(end.map_or(usize::MAX, |end| end.index(bytes.len())));
                bytes
            });
        prop_oneof![1 => vec(any::<u8>(), 0..60), 1 => damaged, 2 => frame(0..20), 4 => frame(0..LARGEST_PART)]
    }

    #[test]
    fn a_part_that_does_not_belong_completes_no_event() {
        let mut fragments = Fragments::default();
        let mut join = |sum, seq, text: &str| fragments.join(&mut part("m", sum, seq, text.into()));
        for (sum, seq, text) in
            [("2", "1", "b"), ("2", "1", "b"), ("2", "2", "x"), ("2", "-1", "x"), ("3", "0", "x")]
        {
            assert_eq!(join(sum, seq, text), None, "{seq} of {sum}");
        }
        assert_eq!(join("2", "0", "a"), Some(b"ab".to_vec()));
    }

    #[test]
    fn events_that_are_whole_leave_their_room_to_later_ones() {
        let mut fragments = Fragments::default();
        for _ in 0..4 {
            let joined =
                ["0", "1", "2"].map(|seq| fragments.join(&mut part("m", "3", seq, vec![0; LARGEST_PART])));
            assert_eq!(
                joined.map(|whole| whole.map(|whole| whole.len())),
                [None, None, Some(3 * LARGEST_PART)]
            );
        }
    }

    proptest! {
        #![proptest_config(mangle::runs(40))]

        #[test]
        fn odd_values_panic_nothing_and_hold_bounded_memory(messages in vec(odd_bytes(), 1..200)) {
            let mut fragments = Fragments::default();
            for mut frame in messages.into_iter().filter_map(|bytes| Frame::read(Message::binary(bytes))) {
                if fragments.join(&mut frame).is_some() {
                    prop_assert!(Frame::read(frame.acknowledgement(Duration::ZERO)).is_some());
                }
                let each = fragments.events.iter().flat_map(|((id, _), parts)| parts.values().map(|part| part.len() + id.len() + OVERHEAD));
                let held: usize = each.sum();
                prop_assert_eq!(held, fragments.weight);
                prop_assert!(held <= LARGEST + LARGEST_PART + 2 * OVERHEAD);
            }
        }
    }
}
