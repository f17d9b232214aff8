//! What goes back to a client: a reply, and the updates that it may have subscribed to.

mod receipts;
mod screens;
mod snapshot;

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{broadcast, mpsc::OwnedPermit};

use self::receipts::Receipt;
pub use self::{
    receipts::Receipts,
    screens::{Screens, Terminals, Viewer},
    snapshot::Snapshot,
};
use crate::{
    model::SessionId,
    protocol::{Reply, Update},
};

pub type Feed = broadcast::Receiver<Arc<Update>>;

#[derive(Clone)]
pub enum Closing {
    /// The daemon exits, for this reason.
    Exit(String),
    Restart,
}

/// What a reply begins, besides answering.
pub enum Subscription {
    Board {
        snapshot: Snapshot,
        feed: Feed,
    },
    /// The events of these sessions, or with None, of all.
    Events {
        sessions: Option<Vec<SessionId>>,
        feed: Feed,
    },
    Screens(Screens),
    Decisions(bool),
}

pub struct Response {
    pub id: u64,
    pub result: Result<Reply>,
    pub subscription: Option<Subscription>,
}

/// Holds a place in the connection's outbox, so that responding never waits.
pub struct Responder {
    pub id: u64,
    pub key: Option<String>,
    pub receipt: Option<Receipt>,
    pub place: OwnedPermit<Response>,
}

impl Responder {
    pub fn send(self, result: Result<Reply>) {
        self.respond(result, None);
    }

    pub fn subscribe(self, result: Result<Reply>, subscription: Subscription) {
        self.respond(result, Some(subscription));
    }

    fn respond(self, result: Result<Reply>, subscription: Option<Subscription>) {
        if let Some(receipt) = self.receipt {
            receipt.settle(&result);
        }
        self.place.send(Response { id: self.id, result, subscription });
    }
}
