//! Marks our bytes, so that they can be told from whatever a shell's start-up files print around them.

use crate::model::limits;

/// Starts each packet. It is not valid UTF-8, so no text holds it.
const MARK: &[u8] = b"\xf5PH\xff";
/// The mark, the kind, and the length.
const HEADER: usize = MARK.len() + 3;
/// A terminal on the way echoes our packets, with this in the place of their kind.
const ECHOED: u8 = b'^';
/// This much of the bytes outside packets is kept for an error message.
const NOISE: usize = limits::KIB;

#[derive(Debug, PartialEq)]
pub struct Packet {
    pub kind: u8,
    pub payload: Vec<u8>,
}

pub fn encode(kind: u8, payload: &[u8]) -> Vec<u8> {
    let length = u16::try_from(payload.len()).expect("a packet holds one piece");
    [MARK, &[kind], &length.to_be_bytes(), payload].concat()
}

#[derive(Default)]
pub struct Scanner {
    unread: Vec<u8>,
    pub noise: Vec<u8>,
}

impl Scanner {
    pub fn extend(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
    }

    pub fn next(&mut self) -> Option<Packet> {
        // A mark may be only half here.
        let could_be_ours = |at: &usize| {
            let rest = &self.unread[*at..];
            rest.iter().zip(MARK).all(|(byte, ours)| byte == ours) && rest.get(MARK.len()) != Some(&ECHOED)
        };
        let start =
            memchr::memchr_iter(MARK[0], &self.unread).find(could_be_ours).unwrap_or(self.unread.len());
        self.noise.extend(self.unread.drain(..start));
        self.noise.drain(..self.noise.len().saturating_sub(NOISE));

        let &[kind, high, low] = self.unread.get(MARK.len()..HEADER)? else { return None };
        let end = HEADER + usize::from(u16::from_be_bytes([high, low]));
        let payload = self.unread.get(HEADER..end)?.to_vec();
        self.unread.drain(..end);
        Some(Packet { kind, payload })
    }
}

#[test]
fn packets_are_found_among_noise_wherever_the_stream_is_split() {
    let bytes = [b"Welcome\xf5P", &encode(1, MARK)[..], b"\x1b[1mmail\n", &encode(2, b"")].concat();
    for size in 1..=bytes.len() {
        let (mut scanner, mut found) = (Scanner::default(), Vec::new());
        for chunk in bytes.chunks(size) {
            scanner.extend(chunk);
            found.extend(std::iter::from_fn(|| scanner.next()));
        }
        assert_eq!(
            found,
            [Packet { kind: 1, payload: MARK.into() }, Packet { kind: 2, payload: Vec::new() }]
        );
        assert_eq!(scanner.noise, b"Welcome\xf5P\x1b[1mmail\n");
    }
}
