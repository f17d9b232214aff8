//! A session host's end of its connection to a daemon. Sending never waits.

use std::{collections::VecDeque, io, net::Shutdown, os::fd::AsFd, sync::Arc};

use tokio::{
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    time::Instant,
};

use crate::protocol::{Line, LineReader};

pub struct Connection {
    pub number: u64,
    input: LineReader<OwnedReadHalf>,
    output: OwnedWriteHalf,
    /// A copy that can outlast the runtime, since a daemon takes the connection's end for the host's exit.
    kept: std::os::unix::net::UnixStream,
    unsent: VecDeque<Arc<[u8]>>,
    written: usize,
    pub attached_at: Option<Instant>,
}

pub enum Activity {
    Frame(Option<String>),
    Writable,
}

impl Connection {
    pub fn new(stream: UnixStream, number: u64) -> io::Result<Self> {
        let kept = stream.as_fd().try_clone_to_owned()?.into();
        let (input, output) = stream.into_split();
        let input = LineReader::new(input, usize::MAX);
        Ok(Self { number, input, output, kept, unsent: VecDeque::new(), written: 0, attached_at: None })
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Activity {
        tokio::select! {
            biased;
            line = self.input.next() => Activity::Frame(match line {
                // A daemon can die in the middle of a frame.
                Ok(Some(Line::Whole(line))) if !self.input.has_ended => Some(line),
                _ => None,
            }),
            _ = self.output.writable(), if !self.unsent.is_empty() => Activity::Writable,
        }
    }

    pub fn send(&mut self, frame: Arc<[u8]>) {
        self.unsent.push_back(frame);
        self.flush();
    }

    /// Writes what the socket takes now. If the daemon has gone, reading finds that out.
    pub fn flush(&mut self) {
        while let Some(frame) = self.unsent.front() {
            match self.output.try_write(&frame[self.written..]) {
                Ok(count) if self.written + count < frame.len() => self.written += count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                _ => (_, self.written) = (self.unsent.pop_front(), 0),
            }
        }
    }

    pub fn has_sent_all(&self) -> bool {
        self.unsent.is_empty()
    }

    /// What the daemon has sent so far can still be read.
    pub fn stop_reading(&self) {
        self.kept.shutdown(Shutdown::Read).ok();
    }

    pub fn keep_open_until_exit(self) {
        self.output.forget();
        std::mem::forget(self.kept);
    }
}
