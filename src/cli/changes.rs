//! Prints a patch page by page, and asks before an undo or a clean-up.

use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Result, bail};

use super::print::{self, Printer};
use crate::{
    client::Client,
    command::report,
    model::text,
    protocol::{ChangeOp, ChangeRequest, Extent, Hunks, Reply, Request},
};

fn code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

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
            // A list of sizes is an answer in itself.
            return Ok(code(matches!(reply, Reply::Leftovers(_))));
        }
        if !agrees()? {
            return Ok(ExitCode::FAILURE);
        }
        reply = client.call(confirmed).await?;
    }
    out.reply(&reply)?;
    Ok(code(match &reply {
        Reply::UndoPlan(undo_plan) => undo_plan.is_whole(),
        _ => true,
    }))
}

pub fn agrees() -> Result<bool> {
    write!(std::io::stderr(), "Go ahead? [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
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
        diff.caveat.iter().filter(|_| after == 0).for_each(|caveat| print::note(caveat));
        match &diff.to_land {
            _ if diff.count == 0 && extent == Some(Extent::Unviewed) => {
                print::note("you have viewed all that has changed")
            }
            _ if diff.count == 0 && extent == Some(Extent::Fix) => {
                print::note("no fix from the merge queue waits for review")
            }
            None if diff.count == 0 => print::note("there are no changes in the checkpoints that it has"),
            Some(to_land) if after == 0 => {
                let nothing = (diff.count == 0).then(|| "nothing would land".to_owned());
                nothing
                    .into_iter()
                    .chain(report::changes::obstacles(to_land))
                    .for_each(|note| print::note(&note));
            }
            _ => {}
        }
        for file in &diff.files.items {
            let (patch, mut stdout) = (report::changes::patch(file), std::io::stdout());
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
