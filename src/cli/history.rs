//! The commands about history that take more than one request: an import, an export, an edited hand-over.

use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    edit::Draft,
    exit_code,
    print::{self, Printer},
};
use crate::{
    client::Client,
    command::report,
    model::{Environment, Sentence, SessionRef},
    protocol::{ExportFormat, HistoryOp, ImportStage, Reply, Request, SessionOp},
};

/// Has the user correct the summary that a session's next prompt will carry.
pub async fn correct(session: &SessionRef, shell: &Environment, client: &mut Client) -> Result<Reply> {
    let Reply::Text(Some(text)) =
        client.call(Request::Session(session.clone(), SessionOp::ShowHandover)).await?
    else {
        bail!("the daemon sent no summary")
    };
    let draft = Draft::edit("summary.md".as_ref(), &text).context(Sentence::hint(
        "the summary stands as it is",
        "session summary",
        "can correct it",
    ))?;
    let correction = SessionOp::CorrectHandover(draft.text.clone(), shell.clone());
    client.call(Request::Session(session.clone(), correction)).await.with_context(|| draft.keep())
}

pub async fn run(mut op: HistoryOp, edits: bool, client: &mut Client, out: Printer) -> Result<ExitCode> {
    match &mut op {
        HistoryOp::Export { format, .. } if out.json => *format = ExportFormat::Jsonl,
        HistoryOp::Adopt { .. } if std::io::stderr().is_terminal() => {
            print::note("it is adopted once its process has ended")
        }
        HistoryOp::HandOver(request) if edits => {
            let Reply::Text(Some(text)) =
                client.call(Request::Past(HistoryOp::Handover(request.session.clone()))).await?
            else {
                bail!("the daemon sent no hand-over")
            };
            let draft = Draft::edit("hand-over.md".as_ref(), &text)?;
            ensure!(!draft.text.trim().is_empty(), "the hand-over is empty, so nothing was done");
            request.handover = Some(draft.text.clone());
            let reply = client.call(Request::Past(op)).await.with_context(|| draft.keep())?;
            return out.reply(&reply).map(|()| ExitCode::SUCCESS);
        }
        _ => {}
    }
    let mut request = Request::Past(op);
    let mut bar = Some(std::io::stderr()).filter(IsTerminal::is_terminal);
    loop {
        let reply = client.call(request.clone()).await?;
        match &reply {
            Reply::Exported(page) => {
                std::io::stdout().write_all(page.items.concat().as_bytes())?;
                let Some(next) = page.next else { return Ok(ExitCode::SUCCESS) };
                request = request.continued(next);
            }
            Reply::Importing(progress) => {
                let is_done = progress.stage == ImportStage::Done;
                if let Some(bar) = &mut bar {
                    // Without wrapping, so that a narrow terminal keeps to one line.
                    write!(
                        bar,
                        "\r\x1b[?7l{}\x1b[K\x1b[?7h",
                        if is_done { String::new() } else { report::history::import(progress) }
                    )?;
                }
                if is_done {
                    return out.reply(&reply).map(|()| exit_code(progress.problems.is_empty()));
                }
                request = Request::Past(HistoryOp::ImportProgress);
            }
            _ => return out.reply(&reply).map(|()| ExitCode::SUCCESS),
        }
    }
}
