//! Opens the ports of a host's sessions on this machine's loopback, through the link to that host.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use tokio::task::JoinSet;

use super::{Channel, Client};
use crate::{
    model::{Port, SessionId},
    protocol::{Frame, Update, ports::LoopbackListener},
};

/// The forwarded ports of one link. Dropping it closes them.
#[derive(Default)]
pub struct Forwards(HashMap<(SessionId, Port), (u16, JoinSet<()>)>);

impl Forwards {
    /// Opens and closes forwards as sessions change, and rewrites the frame's ports to their local numbers.
    pub fn follow(&mut self, frame: &mut Frame, client: &Client) {
        let Channel::Bridge(transport) = &client.channel else { return };
        match frame {
            Frame::Push(Update::SessionRemoved(id)) => self.0.retain(|(session, _), _| session != id),
            Frame::Push(Update::Session(session)) => {
                let id = session.id;
                self.0.retain(|(other, port), _| *other != id || session.ports.contains(port));
                if session.ports.is_empty() {
                    return;
                }
                Arc::make_mut(session).ports.retain_mut(|port| {
                    let (here, _) = match self.0.entry((id, *port)) {
                        Entry::Occupied(open) => open.into_mut(),
                        Entry::Vacant(new) => {
                            let Ok(listener) = LoopbackListener::near(port.inside) else { return false };
                            let there = port.host;
                            let entrance = transport.tunnels.entrance();
                            new.insert((
                                listener.port,
                                JoinSet::from_iter([async move {
                                    while entrance.admit(listener.accept().await, there).await {}
                                }]),
                            ))
                        }
                    };
                    port.host = *here;
                    true
                });
            }
            _ => {}
        }
    }
}
