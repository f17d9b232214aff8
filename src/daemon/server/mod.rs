//! The socket: who may ask, which area gets each request, and what clients watch.

mod completion;
mod connection;
mod routes;
mod ssh_agent;
mod watch;
mod writer;

use std::{sync::Arc, time::Duration};

use tokio::net::UnixListener;

pub use self::ssh_agent::SshAgent;
use super::{
    chat::Channels,
    context::ServerContext,
    history::History,
    memory::MemoryService,
    projects::Projects,
    replies::{Receipts, Terminals},
};
use crate::{protocol::Hello, store::Stall};

/// All that requests reach without the loop.
pub struct Services {
    pub hello: Hello,
    pub server: ServerContext,
    pub history: History,
    pub memory: MemoryService,
    pub channels: Channels,
    pub terminals: Terminals,
    pub receipts: Receipts,
    pub ssh_agent: SshAgent,
    pub projects: Projects,
    pub stall: Stall,
    /// What the latest repair of the database has done.
    pub repairs: tokio::sync::watch::Receiver<Option<String>>,
}

pub async fn accept(services: Arc<Services>, listener: UnixListener) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(connection::serve(services.clone(), stream))),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a client");
                // Out of descriptors, most likely; at once it would only fail again.
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}
