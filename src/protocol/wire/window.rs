//! How many bytes may be on their way. ssh and TCP would take megabytes, and whatever is urgent would wait
//! behind them; so the window grows only while acknowledgements come as quickly as on an empty link.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::model::limits::{KIB, MIB};

/// The target for how long bytes wait in the link's buffers.
const QUEUED: Duration = Duration::from_millis(100);
const FIRST: usize = 6 * KIB;
const LEAST: usize = 4 * KIB;
const MOST: usize = MIB;

pub struct Window {
    pub size: usize,
    sent: u64,
    acknowledged: u64,
    /// Where each packet on its way ends, and when it left.
    flight: VecDeque<(u64, Instant)>,
    quickest: Duration,
}

impl Default for Window {
    fn default() -> Self {
        Self { size: FIRST, sent: 0, acknowledged: 0, flight: VecDeque::new(), quickest: Duration::MAX }
    }
}

impl Window {
    pub fn used(&self) -> usize {
        (self.sent - self.acknowledged) as usize
    }

    pub fn send(&mut self, bytes: usize, now: Instant) {
        self.sent += bytes as u64;
        self.flight.push_back((self.sent, now));
    }

    /// `count` is all that the other side has had so far.
    pub fn acknowledge(&mut self, count: u64, now: Instant) {
        let arrived = self.flight.partition_point(|(end, _)| *end <= count);
        let Some((end, left)) = self.flight.drain(..arrived).next_back() else { return };
        self.quickest = self.quickest.min(now - left);
        // Within one round trip, the window moves to the size at which this packet would have waited `QUEUED`.
        let gain = ((self.quickest + QUEUED).div_duration_f64(now - left) - 1.0).clamp(-0.5, 1.0);
        // A window that is not used says nothing about a larger one.
        if gain < 0.0 || 2 * self.used() >= self.size {
            let change = gain * (end - self.acknowledged) as f64;
            self.size = self.size.saturating_add_signed(change as isize).clamp(LEAST, MOST);
        }
        self.acknowledged = end;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends without pause for a minute of made-up time. Gives the share of the link that was used, and the
    /// longest that a packet waited for it.
    fn flood(bytes_a_second: u32, round_trip: Duration) -> (f64, Duration) {
        const PACKET: u32 = 2000;
        let (start, mut window, mut acknowledgements) = (Instant::now(), Window::default(), VecDeque::new());
        let (mut now, mut free_at, mut longest) = (start, start, Duration::ZERO);
        while now - start < Duration::from_secs(60) {
            while window.used() < window.size {
                window.send(PACKET as usize, now);
                longest = longest.max(free_at - now);
                free_at = free_at.max(now) + Duration::from_secs(PACKET.into()) / bytes_a_second;
                acknowledgements.push_back((window.sent, free_at + round_trip));
            }
            let (count, at) = acknowledgements.pop_front().unwrap();
            now = at;
            window.acknowledge(count, now);
        }
        (window.acknowledged as f64 / 60.0 / f64::from(bytes_a_second), longest)
    }

    #[test]
    fn a_link_is_filled_but_its_buffers_are_not() {
        for (rate, milliseconds) in
            [(32_000, 150), (32_000, 300), (16_000, 20), (1_000_000, 150), (50_000, 600)]
        {
            let (used, waited) = flood(rate, Duration::from_millis(milliseconds));
            assert!(used > 0.9 && waited < 5 * QUEUED, "{rate} B/s, {milliseconds} ms: {used}, {waited:?}");
        }
    }
}
