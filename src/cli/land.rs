//! Puts sessions into the merge queue, and waits for what comes of each.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail};

use super::{
    exit_code,
    print::{self, Printer},
};
use crate::{
    client::Client,
    command::json,
    model::{Landed, LandingState, SessionId, limits, text},
    protocol::{LandOp, LandRequest, Reply, Request, SessionOp},
};

/// After this long, a note says that the command waits for the merge queue.
const NOTE_DELAY: Duration = Duration::from_secs(5);

/// Repeats the request after a lost connection. That is safe for these requests, and the queue outlives a daemon.
async fn call_across_restarts(client: &mut Client, request: Request) -> Result<Reply> {
    loop {
        match client.call(request.clone()).await {
            Err(failure) => client.wait_for_reconnect(failure).await?,
            reply => return reply,
        }
    }
}

async fn landings(client: &mut Client, request: LandRequest) -> Result<Vec<Landed>> {
    let Reply::Landings(all) = call_across_restarts(client, Request::Land(request)).await? else {
        bail!("the daemon sent no landing")
    };
    Ok(all)
}

async fn result_of(client: &mut Client, request: &LandRequest, session: SessionId) -> Result<Landed> {
    let waiting = landings(
        client,
        LandRequest { sessions: vec![session.into()], op: LandOp::Await, ..request.clone() },
    );
    waiting.await?.pop().context("the daemon sent no landing")
}

pub async fn run(request: LandRequest, client: &mut Client, out: Printer) -> Result<ExitCode> {
    let is_alone = request.sessions.len() == 1;
    let mut all = landings(client, request.clone()).await?;
    let note = tokio::spawn(async {
        tokio::time::sleep(NOTE_DELAY).await;
        print::note("waiting for the merge queue, which goes on if you press ctrl-c");
    });
    for landed in &mut all {
        if landed.state == LandingState::Queued {
            *landed = match result_of(client, &request, landed.session).await {
                // Its session may have been removed, and the others still count.
                Err(error) if !is_alone => {
                    Landed::new(landed.session, landed.entry, LandingState::Refused, format!("{error:#}"))
                }
                result => result?,
            };
        }
        let label = match is_alone {
            true if landed.state == LandingState::Refused => bail!(landed.message.clone()),
            true => String::new(),
            false => {
                let show = Request::Session(landed.session.into(), SessionOp::Show);
                match call_across_restarts(client, show).await {
                    Ok(Reply::Session(session)) => format!("{}: ", session.name),
                    _ => format!("{}: ", landed.session),
                }
            }
        };
        if is_alone || !out.json {
            out.print(&json::landed(landed, out.host), || {
                label.clone() + &landed.message.for_host(out.host)
            })?;
        }
        for note in notes(landed, &request.op, out.json) {
            print::note(&out.with_host(&format!("{label}{note}")));
        }
    }
    note.abort();
    if out.json && !is_alone {
        out.print(&Vec::from_iter(all.iter().map(|one| json::landed(one, out.host))), String::new)?;
    }
    Ok(exit_code(all.iter().all(Landed::is_success)))
}

fn notes(landed: &Landed, asked: &LandOp, is_json: bool) -> Vec<String> {
    let output = landed.output.as_deref().filter(|output| !is_json && output.contains('\n'));
    let mut notes = Vec::from_iter(
        output.map(|output| format!("its output ends with:\n{}", text::end_of(output, 2 * limits::KIB))),
    );
    notes.extend(landed.warnings.iter().cloned());
    let can_be_mended = matches!(landed.state, LandingState::Conflict | LandingState::CheckFailed);
    if can_be_mended && matches!(asked, LandOp::Join { options, .. } if !options.resolve) {
        notes.push("add --resolve to hand that to the agent".to_owned());
    }
    if !landed.withheld.is_empty() {
        notes.push("to land such a file all the same, add --allow and its path".to_owned());
    }
    notes
}
