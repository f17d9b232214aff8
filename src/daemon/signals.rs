//! The signals that ask the daemon to end.

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::store::Stall;

/// Agents and panes end only with a stop. A daemon that fails leaves them, as one that is killed does.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Stop,
    /// Someone else starts the next daemon.
    MakeWay,
    /// This process becomes the next daemon.
    Replace,
}

pub struct Signals([Signal; 4]);

impl Signals {
    pub fn listen() -> Result<Self> {
        let kinds = [
            SignalKind::terminate,
            SignalKind::interrupt,
            SignalKind::user_defined1,
            SignalKind::user_defined2,
        ];
        let [terminate, interrupt, first, second] = kinds.map(|kind| signal(kind()));
        Ok(Self([terminate?, interrupt?, first?, second?]))
    }

    pub async fn next(&mut self) -> Ending {
        let [terminate, interrupt, first, second] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => Ending::Stop,
            _ = interrupt.recv() => Ending::Stop,
            _ = first.recv() => Ending::MakeWay,
            _ = second.recv() => Ending::Replace,
        }
    }

    /// An orderly stop has to commit, so it would wait for room without end.
    pub async fn stop_while_stalled(mut self, mut stall: Stall) {
        while self.next().await != Ending::Stop {}
        if stall.wait_for(Option::is_some).await.is_err() {
            std::future::pending().await
        }
    }
}
