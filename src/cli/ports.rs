//! `ports`: the links to what sessions serve. With a host, it can keep them open on this machine.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use serde::Serialize;

use super::{
    Venue,
    print::{self, Printer},
};
use crate::{
    client::Forwards,
    model::{Port, Session, SessionId},
    protocol::{Frame, Request, Update},
};

#[derive(Serialize)]
struct Row<'a> {
    session: SessionId,
    name: &'a str,
    #[serde(flatten)]
    port: Port,
    url: String,
}

fn print(sessions: &BTreeMap<SessionId, Arc<Session>>, out: Printer) -> Result<()> {
    let rows = Vec::from_iter(sessions.values().flat_map(|session| {
        session.ports.iter().map(|&port| Row {
            session: session.id,
            name: &session.name,
            port,
            url: port.link(),
        })
    }));
    out.either(&rows, || match rows.is_empty() {
        true => "No session listens on a port.".to_owned(),
        false => {
            Vec::from_iter(rows.iter().map(|row| format!("{}  {}", row.name, row.port.describe()))).join("\n")
        }
    })
}

/// To `follow`, it prints the list anew whenever it changes.
pub async fn run(follow: bool, venue: &Venue, out: Printer) -> Result<()> {
    let (mut client, mut forwards) = (venue.open().await?, Forwards::default());
    let mut sessions = BTreeMap::<SessionId, Arc<Session>>::new();
    let (mut is_whole, mut has_changed) = (false, true);
    client.call(Request::WatchBoard).await?;
    loop {
        if is_whole && std::mem::take(&mut has_changed) {
            print(&sessions, out)?;
            if !follow {
                if venue.remote().is_some() && sessions.values().any(|session| !session.ports.is_empty()) {
                    print::note("those are the host's own ports; with --follow, they open on this machine");
                }
                return Ok(());
            }
        }
        let mut frame = client.receive().await?;
        if follow {
            forwards.follow(&mut frame, &client);
        }
        match frame {
            Frame::Push(Update::Session(session)) => {
                has_changed |= sessions.get(&session.id).map_or(&[][..], |old| &old.ports) != session.ports;
                sessions.insert(session.id, session);
            }
            Frame::Push(Update::SessionRemoved(id)) => {
                has_changed |= sessions.remove(&id).is_some_and(|old| !old.ports.is_empty())
            }
            Frame::Push(Update::CaughtUp) => is_whole = true,
            Frame::Lagged(_) => drop(client.call(Request::WatchBoard).await?),
            _ => {}
        }
    }
}
