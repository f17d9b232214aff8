//! Reads the log of events from a sequence number on, with nothing lost and nothing repeated.

use std::{ops::ControlFlow, time::Duration};

use anyhow::{Result, bail};

use super::Client;
use crate::{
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

/// Goes on with new events until `each` breaks off. It outlives a daemon that is killed, and a link that breaks.
pub async fn follow<T>(
    client: &mut Client,
    session: Option<&SessionRef>,
    mut since: Seq,
    mut each: impl FnMut(&Event) -> Result<ControlFlow<T>>,
) -> Result<T> {
    client.timeout = Duration::MAX;
    loop {
        match watch(client, session, &mut since, &mut each).await {
            Ok(ControlFlow::Break(found)) => return Ok(found),
            Ok(ControlFlow::Continue(())) => {}
            Err(error) => client.wait_for_reconnect(error).await?,
        }
    }
}

/// Gives `Continue` when the watch must start over: the client fell behind, or had to connect again.
async fn watch<T>(
    client: &mut Client,
    session: Option<&SessionRef>,
    since: &mut Seq,
    each: &mut impl FnMut(&Event) -> Result<ControlFlow<T>>,
) -> Result<ControlFlow<T>> {
    // Catches up once before watching, so that pushes do not pile up behind a long history.
    if let ControlFlow::Break(found) = catch_up(client, session, since, each).await? {
        return Ok(ControlFlow::Break(found));
    }
    client.call(Request::WatchEvents(session.cloned())).await?;
    let reconnects = client.reconnects;
    let mut flow = catch_up(client, session, since, each).await?;
    while flow.is_continue() && client.reconnects == reconnects {
        match client.receive().await? {
            Frame::Push(Update::Event(event)) if event.seq > *since => {
                *since = event.seq;
                flow = each(&event)?;
            }
            Frame::Push(Update::SessionRemoved(session)) => bail!("session {session} was removed"),
            Frame::Stalled(Some(reason)) => (client.report)(&reason),
            Frame::Lagged(_) => break,
            _ => {}
        }
    }
    Ok(flow)
}
