//! Prints a patch page by page, and asks before an undo or a clean-up.

use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Result, bail};

use super::{
    exit_code,
    print::{self, Printer},
    stdin,
};
use crate::{
    client::Client,
    command::report,
    model::text,
    protocol::{ChangeOp, ChangeRequest, Extent, Hunks, Reply, Request},
};

pub async fn run(mut request: Request, client: &mut Client, out: Printer) -> Result<ExitCode> {
    if let Request::Changes(ChangeRequest { op: ChangeOp::Diff { hunks, .. }, .. }) = &mut request {
        match hunks {
            _ if out.json => *hunks = Hunks::None,
            Hunks::All => return patch(request, client).await.map(|()| ExitCode::SUCCESS),
            _ => {}
        }
    }
    let mut reply = client.call_for_all(&request).await?;
    if let Some(confirmed) = request.confirmed(&reply) {
        out.reply(&reply)?;
        if out.json || !std::io::stdin().is_terminal() {
            print::note("nothing was changed; add --yes to go ahead");
            // `clean` has listed the sizes, which counts as a success.
            return Ok(exit_code(matches!(reply, Reply::Leftovers(_))));
        }
        if !stdin::confirm("Go ahead?")? {
            return Ok(ExitCode::FAILURE);
        }
        reply = client.call(confirmed).await?;
    }
    out.reply(&reply)?;
    Ok(exit_code(match &reply {
        Reply::UndoPlan(undo_plan) => undo_plan.is_whole(),
        _ => true,
    }))
}

async fn patch(first: Request, client: &mut Client) -> Result<()> {
    let extent = match &first {
        Request::Changes(ChangeRequest { op: ChangeOp::Diff { extent, .. }, .. }) => Some(*extent),
        _ => None,
    };
    let mut next = Some(0);
    while let Some(after) = next {
        let Reply::Diff(diff) = client.call(first.continued(after)).await? else {
            bail!("the daemon sent no diff")
        };
        if let Some(turn) = diff.of.filter(|turn| turn.is_undone && after == 0) {
            print::note(&format!("{turn} has been undone"));
        }
        if after == 0 {
            print::notes(&diff.caveat);
        }
        match &diff.to_land {
            _ if diff.count == 0 && extent == Some(Extent::Unviewed) => {
                print::note("you have viewed all that has changed")
            }
            _ if diff.count == 0 && extent == Some(Extent::Fix) => {
                print::note("no fix from the merge queue waits for review")
            }
            None if diff.count == 0 => print::note("there are no changes in the checkpoints that it has"),
            Some(to_land) if after == 0 => {
                if diff.count == 0 {
                    print::note("nothing would land");
                }
                print::notes(report::changes::obstacles(to_land));
            }
            _ => {}
        }
        for file in &diff.files.items {
            let patch = report::changes::patch(file);
            let mut stdout = std::io::stdout();
            // A file or a pipe gets every byte, or the patch would not apply.
            let shown = if stdout.is_terminal() { text::visible(&patch) } else { patch.as_str().into() };
            stdout.write_all(shown.as_bytes())?;
            let note = file
                .note
                .as_deref()
                .filter(|_| !file.fits_a_patch() || file.is_uncertain || patch.is_empty());
            if file.runs_outside || note.is_some() {
                print::note(&format!(
                    "{}: {}",
                    text::one_line(&file.path, 200),
                    report::changes::remarks(note, file.runs_outside)
                ));
            }
        }
        next = diff.files.next;
    }
    Ok(())
}
