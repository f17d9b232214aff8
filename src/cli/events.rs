//! `events`: prints the log, and can follow it.

use std::ops::ControlFlow;

use anyhow::Result;

use super::{Venue, print::Printer};
use crate::{
    client,
    command::report,
    model::{Event, Seq, SessionRef, text},
};

pub async fn run(
    session: Option<SessionRef>,
    follow: bool,
    mut since: Seq,
    venue: &Venue,
    out: Printer,
) -> Result<()> {
    let mut client = venue.open().await?;
    let mut print = |event: &Event| {
        let line = || {
            let head = format!("{:>6} {} {}", event.seq.0, text::clock(event.at), event.session);
            format!("{head}  {}", report::event(event).replace('\n', &format!("\n{:1$}", "", head.len() + 2)))
        };
        out.either(event, line).map(ControlFlow::<()>::Continue)
    };
    if follow {
        client::follow(&mut client, session.as_ref(), since, print).await
    } else {
        client::catch_up(&mut client, session.as_ref(), &mut since, &mut print).await.map(drop)
    }
}
