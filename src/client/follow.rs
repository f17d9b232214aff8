//! Reads the log of events from a sequence number on, with nothing lost and nothing repeated.

use std::ops::ControlFlow;

use anyhow::{Result, bail};

use super::{Client, Disconnected};
use crate::{
    config::Paths,
    model::{Event, Seq, SessionRef},
    protocol::{Frame, Listing, Reply, Request, Update},
};

/// Gives `each` the stored events after `since`, which it moves on.
pub async fn catch_up<T>(
    client: &mut Client,
    session: Option<&SessionRef>,
    since: &mut Seq,
    each: &mut impl FnMut(&Event) -> Result<ControlFlow<T>>,
) -> Result<ControlFlow<T>> {
    loop {
        let request = Request::List { listing: Listing::Events(session.cloned()), after: since.0 };
        let Reply::Events(page) = client.call(request).await? else { bail!("the daemon sent no events") };
        for event in &page.items {
            *since = event.seq;
            if let ControlFlow::Break(found) = each(event)? {
                return Ok(ControlFlow::Break(found));
            }
        }
        if page.next.is_none() {
            return Ok(ControlFlow::Continue(()));
        }
    }
}

/// Goes on with new events until `each` breaks off. It outlives a daemon that is killed.
pub async fn follow<T>(
    mut client: Client,
    paths: &Paths,
    session: Option<&SessionRef>,
    mut since: Seq,
    mut each: impl FnMut(&Event) -> Result<ControlFlow<T>>,
) -> Result<T> {
    loop {
        match watch(&mut client, session, &mut since, &mut each).await {
            Ok(ControlFlow::Break(found)) => return Ok(found),
            Ok(ControlFlow::Continue(())) => {}
            Err(error) if matches!(error.downcast_ref(), Some(Disconnected::Lost)) => {
                let store = client.hello.store;
                client = Client::open(paths).await?;
                anyhow::ensure!(client.hello.store == store, "the daemon came back with another database");
            }
            Err(error) => return Err(error),
        }
    }
}

/// Continues when the client has fallen behind.
async fn watch<T>(
    client: &mut Client,
    session: Option<&SessionRef>,
    since: &mut Seq,
    each: &mut impl FnMut(&Event) -> Result<ControlFlow<T>>,
) -> Result<ControlFlow<T>> {
    // Once before watching, so that pushes do not pile up behind a long history.
    if let ControlFlow::Break(found) = catch_up(client, session, since, each).await? {
        return Ok(ControlFlow::Break(found));
    }
    client.call(Request::WatchEvents(session.cloned())).await?;
    let mut flow = catch_up(client, session, since, each).await?;
    while flow.is_continue() {
        match client.receive().await? {
            Frame::Push(Update::Event(event)) if event.seq > *since => {
                *since = event.seq;
                flow = each(&event)?;
            }
            Frame::Push(Update::SessionRemoved(session)) => bail!("session {session} was removed"),
            Frame::Lagged(_) => break,
            _ => {}
        }
    }
    Ok(flow)
}
