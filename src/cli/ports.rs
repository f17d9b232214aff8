//! `ports`: the links to what sessions serve. With a host, it can keep them open on this machine.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::{
    Endpoint,
    print::{self, Printer},
};
use crate::{
    client::{Client, Forwards},
    model::{Port, SessionId},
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

/// The name and the ports of each session that has any.
type Listening = BTreeMap<SessionId, (String, Vec<Port>)>;

fn print(listening: &Listening, out: Printer) -> Result<()> {
    let rows = Vec::from_iter(listening.iter().flat_map(|(&session, (name, ports))| {
        ports.iter().map(move |&port| Row { session, name, port, url: port.link() })
    }));
    out.print(&rows, || match rows.is_empty() {
        true => "No session listens on a port.".to_owned(),
        false => {
            Vec::from_iter(rows.iter().map(|row| format!("{}  {}", row.name, row.port.describe()))).join("\n")
        }
    })
}

/// With `follow`, prints the list anew whenever it changes, and survives a restart and a broken link.
pub async fn run(follow: bool, endpoint: &Endpoint, out: Printer) -> Result<()> {
    let mut client = endpoint.open().await?;
    let mut shown = None;
    loop {
        match watch(&mut client, follow, &mut shown, out).await {
            Ok(()) if !follow && shown.is_some() => break,
            Ok(()) => {}
            Err(error) if follow => client.wait_for_reconnect(error).await?,
            Err(error) => return Err(error),
        }
    }
    if endpoint.remote().is_some() && shown.is_some_and(|shown| !shown.is_empty()) {
        print::note("those are the host's own ports; with --follow, they open on this machine");
    }
    Ok(())
}

/// Returns when the client has fallen behind, or without `follow`, once the list is printed.
async fn watch(client: &mut Client, follow: bool, shown: &mut Option<Listening>, out: Printer) -> Result<()> {
    client.call(Request::WatchBoard).await?;
    let mut listening = Listening::new();
    let mut forwards = Forwards::default();
    let mut is_whole = false;
    loop {
        let mut frame = client.receive().await?;
        if follow {
            forwards.follow(&mut frame, client);
        }
        match frame {
            Frame::Push(Update::Session(session)) if session.ports.is_empty() => {
                drop(listening.remove(&session.id))
            }
            Frame::Push(Update::Session(session)) => {
                drop(listening.insert(session.id, (session.name.clone(), session.ports.clone())))
            }
            Frame::Push(Update::SessionRemoved(id)) => drop(listening.remove(&id)),
            Frame::Push(Update::CaughtUp) => is_whole = true,
            Frame::Lagged(_) => return Ok(()),
            _ => {}
        }
        if is_whole && shown.as_ref() != Some(&listening) {
            print(shown.insert(listening.clone()), out)?;
            if !follow {
                return Ok(());
            }
        }
    }
}
