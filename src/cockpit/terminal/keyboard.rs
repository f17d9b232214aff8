//! Reads the user's terminal. It reads only while it is awaited, so an external command gets its own keys.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
};

use anyhow::{Result, ensure};
use crossterm::event::Event;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::{
    io::unix::AsyncFd,
    signal::unix::{Signal, SignalKind, signal},
    time::{Instant, sleep_until},
};

use super::decoder::Decoder;
use crate::{model::limits, sandbox::descriptors};

pub struct Keyboard {
    /// It stays blocking, since stdout and the user's shell share its flags.
    stdin: AsyncFd<OwnedFd>,
    resizes: Signal,
    decoder: Decoder,
    read_at: Instant,
}

impl Keyboard {
    pub fn open() -> Result<Self> {
        Ok(Self {
            stdin: descriptors::watched(io::stdin().as_fd().try_clone_to_owned()?)?,
            resizes: signal(SignalKind::window_change())?,
            decoder: Decoder::default(),
            read_at: Instant::now(),
        })
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        loop {
            let due = self.decoder.timeout().map(|timeout| self.read_at + timeout);
            let events = tokio::select! {
                biased;
                ready = self.stdin.readable() => {
                    let mut ready = ready?;
                    if !has_input(ready.get_inner()) {
                        ready.clear_ready();
                        continue;
                    }
                    let mut bytes = [0; 4 * limits::KIB];
                    let length = nix::unistd::read(ready.get_inner(), &mut bytes)?;
                    ensure!(length > 0, "the terminal has closed");
                    self.read_at = Instant::now();
                    self.decoder.feed(&bytes[..length])
                }
                _ = self.resizes.recv() => {
                    let (columns, rows) = crossterm::terminal::size()?;
                    vec![Event::Resize(columns, rows)]
                }
                () = sleep_until(due.unwrap_or(self.read_at)), if due.is_some() => self.decoder.time_out(),
            };
            if !events.is_empty() {
                return Ok(events);
            }
        }
    }
}

fn has_input(stdin: &OwnedFd) -> bool {
    let mut source = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    loop {
        match poll(&mut source, PollTimeout::ZERO) {
            Err(nix::Error::EINTR) => {}
            ready => return ready != Ok(0),
        }
    }
}
