//! Carries lines between two machines, over any pair of byte streams that may be slow or go dead.
//!
//! Each lane keeps its own order. Lines go in compressed pieces, so a long one holds up no other lane.

mod packet;
mod window;

use std::{collections::VecDeque, time::Duration};

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};
use strum::{EnumCount, VariantArray};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::{Instant, sleep_until},
};

use self::{
    packet::{Packet, Scanner},
    window::Window,
};
use super::Stamp;
use crate::model::limits;

/// A packet stays below the 4 KiB that a pipe takes in one piece, so no other writer's bytes get inside it.
const PIECE: usize = 3 * limits::KIB;
/// What the urgent lane may have on its way beyond the window.
const HEADROOM: usize = 8 * limits::KIB;
/// Each side says something this often.
const HEARTBEAT: Duration = Duration::from_secs(2);

const STAMP: u8 = 0;
const ACKNOWLEDGEMENT: u8 = 1;
const FIRST_LANE: u8 = 2;

/// `Urgent` goes before the other lanes, which take turns.
#[derive(Clone, Copy, Debug, PartialEq, EnumCount, VariantArray)]
pub enum Lane {
    Urgent,
    Events,
    Screens,
    Bulk,
    Tunnels,
}

#[derive(Debug, thiserror::Error)]
pub enum Broken {
    #[error("the link was closed")]
    Closed,
    #[error("no answer for {} seconds", .0.as_secs())]
    Silent(Duration),
    #[error("what came over the link is damaged")]
    Damaged,
    #[error("the other side is version {}", .0.version)]
    Mismatch(Stamp),
}

pub struct Wire<R, W> {
    /// The link counts as dead after this long without a byte.
    pub timeout: Duration,
    input: R,
    output: W,
    buffer: Vec<u8>,
    scanner: Scanner,
    inflater: Decompress,
    unfinished: [Vec<u8>; Lane::COUNT],
    lines: VecDeque<Vec<u8>>,
    received: u64,
    owes_acknowledgement: bool,
    heard_at: Instant,

    unsent: [VecDeque<u8>; Lane::COUNT],
    last_served: usize,
    deflater: Compress,
    window: Window,
    packets: VecDeque<Vec<u8>>,
    spoke_at: Instant,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Wire<R, W> {
    pub fn new(input: R, output: W, timeout: Duration) -> Self {
        let stamp = serde_json::to_vec(&Stamp::own()).expect("a stamp is plain data");
        Self {
            timeout,
            input,
            output,
            buffer: vec![0; 16 * limits::KIB],
            scanner: Scanner::default(),
            inflater: Decompress::new(false),
            unfinished: Default::default(),
            lines: VecDeque::new(),
            received: 0,
            owes_acknowledgement: false,
            heard_at: Instant::now(),
            unsent: Default::default(),
            last_served: 0,
            deflater: Compress::new(Compression::default(), false),
            window: Window::default(),
            packets: [packet::encode(STAMP, &stamp)].into(),
            spoke_at: Instant::now(),
        }
    }

    /// Queues a line, which ends in a line break. [`Self::turn`] sends it.
    pub fn queue(&mut self, lane: Lane, line: &[u8]) {
        self.unsent[lane as usize].extend(line);
    }

    /// Whether a line for this lane would leave at once.
    pub fn has_room(&self, lane: Lane) -> bool {
        !self.has_unsent(lane) && self.window.used() < self.window.size
    }

    pub fn has_unsent(&self, lane: Lane) -> bool {
        !self.unsent[lane as usize].is_empty()
    }

    pub fn unsent(&self) -> usize {
        self.unsent.iter().map(VecDeque::len).sum()
    }

    /// About what the link carries in one round trip.
    pub fn capacity(&self) -> usize {
        self.window.size
    }

    /// The end of what was received outside our packets, such as a shell's greeting.
    pub fn noise(&self) -> String {
        String::from_utf8_lossy(&self.scanner.noise).into_owned()
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Vec<u8>, Broken> {
        loop {
            if let Some(line) = self.turn().await? {
                return Ok(line);
            }
        }
    }

    /// Reads or writes once, and gives a line if one has come. Safe to cancel.
    pub async fn turn(&mut self) -> Result<Option<Vec<u8>>, Broken> {
        if std::mem::take(&mut self.owes_acknowledgement) {
            self.packets.push_back(packet::encode(ACKNOWLEDGEMENT, &self.received.to_be_bytes()));
        }
        self.pack();
        if let Some(line) = self.lines.pop_front() {
            return Ok(Some(line));
        }
        tokio::select! {
            biased;
            written = self.output.write(self.packets.front().map_or(&[], Vec::as_slice)), if !self.packets.is_empty() => {
                self.spoke_at = Instant::now();
                match written {
                    Ok(count) if count < self.packets[0].len() => drop(self.packets[0].drain(..count)),
                    // If the other side has gone, its last words are still to be read.
                    _ => drop(self.packets.pop_front()),
                }
            }
            read = self.input.read(&mut self.buffer) => {
                let count = read.ok().filter(|count| *count > 0).ok_or(Broken::Closed)?;
                self.heard_at = Instant::now();
                self.scanner.extend(&self.buffer[..count]);
                while let Some(packet) = self.scanner.next() {
                    self.unpack(packet)?;
                }
            }
            () = sleep_until(self.heard_at + self.timeout) => return Err(Broken::Silent(self.timeout)),
            () = sleep_until(self.spoke_at + HEARTBEAT), if self.packets.is_empty() => self.owes_acknowledgement = true,
        }
        Ok(None)
    }

    fn next_lane(&mut self) -> Option<usize> {
        let (used, size) = (self.window.used(), self.window.size);
        if !self.unsent[Lane::Urgent as usize].is_empty() {
            return (used < size + HEADROOM).then_some(Lane::Urgent as usize);
        }
        let mut turns = (1..=Lane::COUNT).map(|step| (self.last_served + step) % Lane::COUNT);
        self.last_served = turns.find(|lane| used < size && !self.unsent[*lane].is_empty())?;
        Some(self.last_served)
    }

    fn pack(&mut self) {
        while let Some(lane) = self.next_lane() {
            let unsent = &mut self.unsent[lane];
            let piece = Vec::from_iter(unsent.drain(..unsent.len().min(PIECE)));
            let mut packed = Vec::with_capacity(2 * PIECE);
            if unsent.is_empty() {
                unsent.shrink_to(PIECE);
            }
            self.deflater
                .compress_vec(&piece, &mut packed, FlushCompress::Sync)
                .expect("any bytes can be compressed");
            self.window.send(packed.len(), Instant::now());
            self.packets.push_back(packet::encode(FIRST_LANE + lane as u8, &packed));
        }
    }

    fn unpack(&mut self, Packet { kind, payload }: Packet) -> Result<(), Broken> {
        match kind {
            STAMP => match serde_json::from_slice(&payload).map_err(|_| Broken::Damaged)? {
                stamp if stamp == Stamp::own() => {}
                other => return Err(Broken::Mismatch(other)),
            },
            ACKNOWLEDGEMENT => {
                let count = u64::from_be_bytes(payload.try_into().map_err(|_| Broken::Damaged)?);
                self.window.acknowledge(count, Instant::now());
            }
            _ => {
                let line = self.unfinished.get_mut(usize::from(kind - FIRST_LANE)).ok_or(Broken::Damaged)?;
                let mut piece = Vec::with_capacity(2 * PIECE);
                let inflated = self.inflater.decompress_vec(&payload, &mut piece, FlushDecompress::Sync);
                for part in piece.split_inclusive(|byte| *byte == b'\n') {
                    line.extend_from_slice(part);
                    self.lines.extend(part.ends_with(b"\n").then(|| std::mem::take(line)));
                }
                if inflated.is_err() || piece.len() > PIECE || line.len() > limits::FRAME {
                    return Err(Broken::Damaged);
                }
                (self.received, self.owes_acknowledgement) = (self.received + payload.len() as u64, true);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{DuplexStream, duplex};

    use super::*;

    type End = Wire<DuplexStream, DuplexStream>;

    fn pair() -> (End, End) {
        let ((near_in, far_out), (far_in, near_out)) = (duplex(100), duplex(100));
        let timeout = Duration::from_secs(6);
        (Wire::new(near_in, near_out, timeout), Wire::new(far_in, far_out, timeout))
    }

    async fn hear(near: &mut End, far: &mut End) -> Vec<u8> {
        tokio::select! {
            line = near.next() => line.unwrap(),
            ended = far.next() => unreachable!("{ended:?}"),
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::model::mangle::runs(200))]

        #[test]
        fn random_packets_give_no_line_that_is_not_whole(packets in proptest::collection::vec((0..8_u8, proptest::collection::vec(0..=255_u8, 0..12)), 1..20)) {
            let mut wire = Wire::new(tokio::io::empty(), tokio::io::sink(), HEARTBEAT);
            wire.queue(Lane::Bulk, b"a line\n");
            wire.pack();
            packets.into_iter().for_each(|(kind, payload)| drop(wire.unpack(Packet { kind, payload })));
            proptest::prop_assert!(wire.lines.iter().all(|line| line.ends_with(b"\n")));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_urgent_line_passes_a_long_one_and_both_arrive_whole() {
        let (mut near, mut far) = pair();
        let long = format!("{}\n", String::from_iter((0..5000).map(|_| uuid::Uuid::new_v4().to_string())));
        far.queue(Lane::Bulk, long.as_bytes());
        far.turn().await.unwrap();
        far.queue(Lane::Urgent, b"first\nsecond\n");
        for expected in [&b"first\n"[..], b"second\n", long.as_bytes()] {
            assert!(hear(&mut near, &mut far).await == expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_link_lives_until_the_other_side_falls_silent() {
        let (mut near, mut far) = pair();
        assert!(tokio::time::timeout(Duration::from_secs(600), hear(&mut near, &mut far)).await.is_err());
        assert!(matches!(near.next().await, Err(Broken::Silent(_))));
        drop(far);
        assert!(matches!(near.next().await, Err(Broken::Closed)));
    }
}
