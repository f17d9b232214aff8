//! `events`: prints the log, and can follow it.

use std::ops::ControlFlow;

use anyhow::Result;

use super::{Endpoint, print::Printer};
use crate::{
    client,
    command::report,
    model::{Event, Seq, SessionRef, text},
};

pub async fn run(
    session: Option<SessionRef>,
    follow: bool,
    mut since: Seq,
    endpoint: &Endpoint,
    out: Printer,
) -> Result<()> {
    let mut client = endpoint.open().await?;
    let mut print = |event: &Event| {
        let line = || {
            let head = format!("{:>6} {} {}", event.seq.0, text::clock(event.at), event.session);
            format!("{head}  {}", report::event(event).replace('\n', &format!("\n{:1$}", "", head.len() + 2)))
        };
        out.print(event, line).map(ControlFlow::<()>::Continue)
    };
    if follow {
        client::follow(&mut client, session.as_ref(), since, print).await
    } else {
        client::catch_up(&mut client, session.as_ref(), &mut since, &mut print).await.map(drop)
    }
}
