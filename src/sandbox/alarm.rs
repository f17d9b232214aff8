//! A timer on the wall clock. Unlike a sleep, it rings on time after a suspend, or when the clock is set.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
};

use jiff::Timestamp;
use nix::sys::{
    time::TimeSpec,
    timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags},
};
use tokio::io::{Interest, unix::AsyncFd};

pub struct Alarm {
    timer: TimerFd,
    ringing: AsyncFd<OwnedFd>,
    set_for: Option<Timestamp>,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let timer =
            TimerFd::new(ClockId::CLOCK_REALTIME, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
        let copy = timer.as_fd().try_clone_to_owned()?;
        #[expect(unsafe_code, reason = "tokio has no safe way to watch a timer's descriptor")]
        // SAFETY: it owns the descriptor, which stays open and the same for as long as it is registered.
        let ringing = unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) }?;
        Ok(Self { timer, ringing, set_for: None })
    }

    pub fn set(&mut self, at: Option<Timestamp>) -> io::Result<()> {
        if std::mem::replace(&mut self.set_for, at) == at {
            return Ok(());
        }
        let Some(at) = at else { return Ok(self.timer.unset()?) };
        // Zero would turn it off.
        let since_epoch = TimeSpec::new(at.as_second().max(1), at.subsec_nanosecond().max(0).into());
        Ok(self.timer.set(Expiration::OneShot(since_epoch), TimerSetTimeFlags::TFD_TIMER_ABSTIME)?)
    }

    /// Safe to cancel.
    pub async fn rung(&mut self) -> io::Result<()> {
        self.ringing.async_io(Interest::READABLE, |_| Ok(self.timer.wait()?)).await?;
        self.set_for = None;
        Ok(())
    }
}
