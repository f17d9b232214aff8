//! Sends the operator's commands, and shows what comes of them.

use super::{Reader, confirm, editor, land};
use crate::{
    cockpit::{
        context::{Context, Done, Notice, View, requests},
        hosts::Pending,
        presence,
    },
    command::report,
    model::{AfterSummary, Task},
    protocol::{
        Arranged, HistoryOp, ImportProgress, ImportStage, LandOp, LandRequest, MemoryReply, Reply, Request,
        SessionOp, Submission, Target, Update,
    },
};

/// A long result is shown under `title`, if there is one.
pub fn run(cx: &mut Context, request: Request, title: Option<String>) -> Pending {
    requests::command(cx, request.clone(), move |cx, done| show(cx, &request, done, title.as_deref()))
}

/// Sends a command for which no overlay waits.
pub fn tell(cx: &mut Context, request: Request) {
    run(cx, request, None);
}

pub fn show(
    cx: &mut Context,
    request: &Request,
    Done { host, is_awaited, reply }: Done,
    title: Option<&str>,
) {
    let is_proposal = matches!(request, Request::Changes(_) | Request::Clean(_));
    match (request, reply) {
        (
            Request::Session(_, SessionOp::SumUp(AfterSummary::HeldRollover, _)),
            Reply::Submitted(submitted),
        ) => {
            cx.say(format!(
                "Asking {} for a summary, which opens here.",
                cx.hosts[host].qualify(&submitted.name)
            ));
            cx.hosts[host].corrections.push(submitted);
        }
        (Request::Land(LandRequest { op: LandOp::Join { options, .. }, .. }), Reply::Landings(joined)) => {
            land::outcome::await_all(cx, host, options, joined)
        }
        // Nothing opens, since whatever is open belongs to the current host.
        (_, reply) if host != cx.hosts.current => {
            if matches!(reply, Reply::Done(_) | Reply::Submitted(_))
                || is_proposal && request.confirmed(&reply).is_none()
            {
                cx.say(format!("{}: {}", cx.hosts[host].name, report::reply(&reply, None, None)));
            }
        }
        (_, reply) if is_proposal => follow_up(cx, request, &reply, title),
        (Request::Profile(asked), Reply::Editable(file)) => {
            editor::open::profile_file(cx, asked.cwd.clone(), file)
        }
        (_, reply) => {
            // The new session is selected only if the operator still waits for it.
            if let (Request::Submit(Submission { target: Target::New(_), .. }), Reply::Submitted(done)) =
                (request, &reply)
                && is_awaited
            {
                cx.selected.arriving = Some(done.session);
            }
            announce(cx, reply, title);
        }
    }
}

pub fn announce(cx: &mut Context, mut reply: Reply, title: Option<&str>) {
    if let Reply::Tasks(page) = &mut reply {
        page.items.sort_by_key(Task::rank);
    }
    let text = report::reply(&reply, cx.home(), None);
    let warned = |warnings: Vec<String>| [vec![text.clone()], warnings].concat().join(". ");
    match reply {
        Reply::Importing(progress) => follow_import(cx, &progress, title),
        Reply::Usage(used) => {
            cx.open(Reader::new(title.unwrap_or("Usage"), report::history::usage(&used, cx.is_narrow)))
        }
        Reply::HandedOver(session, warnings) => {
            cx.selected.arriving = Some(session.id);
            cx.say(format!("{text}. {}", warnings.join(" ")));
        }
        Reply::Memory(reply) => announce_memory(cx, &reply, title),
        Reply::Arranged(done) if !done.message.is_empty() => take_arranged(cx, *done),
        Reply::TeamStarted(started) => {
            cx.show(View::PANES);
            cx.say(warned(started.warnings));
        }
        Reply::Scheduled(schedule, warnings) => {
            cx.show(View::SCHEDULES);
            cx.selected.schedule = Some(schedule.id);
            cx.host_mut().apply(Update::Schedule(schedule));
            cx.say(warned(warnings));
        }
        Reply::Submitted(done) => {
            if cx.view == View::AWAY {
                presence::show_away_report(cx);
            }
            cx.say(warned(done.warnings));
        }
        Reply::Done(_) | Reply::Text(None) => cx.say(text),
        reply => {
            let more =
                reply.next_page().map_or("", |_| "\n\nThere are more; the command line lists them all.");
            cx.open(Reader::new(title.unwrap_or("Result"), text + more));
        }
    }
}

pub fn take_arranged(cx: &mut Context, Arranged { desktop, pane, .. }: Arranged) {
    cx.host_mut().panes.take(desktop);
    if pane.is_some() && cx.view != View::PANES {
        cx.show(View::PANES);
    }
}

fn announce_memory(cx: &mut Context, reply: &MemoryReply, title: Option<&str>) {
    let mut text = report::memory::reply(reply, cx.home(), None);
    match reply {
        MemoryReply::Entry(_, done) if !done.is_empty() => return cx.say(text),
        MemoryReply::Saved(_) | MemoryReply::Conflict(_) => return cx.say(text),
        MemoryReply::Folders(_) if cx.view == View::MEMORY => return cx.notify(Notice::FoldersListed),
        MemoryReply::Recalled(_, Some(problem)) => text = format!("{problem}\n\n{text}"),
        MemoryReply::Entries(page) if page.next.is_some() => {
            text += "\n\nThere are more; the Memory view lists them all."
        }
        _ => {}
    }
    cx.open(Reader::new(title.unwrap_or("Memory"), text));
}

fn follow_import(cx: &mut Context, progress: &ImportProgress, title: Option<&str>) {
    let text = report::history::import(progress);
    if progress.stage != ImportStage::Done {
        tell(cx, Request::Past(HistoryOp::ImportProgress));
    }
    // With a title, the open overlay is the `:` line, which is about to close.
    let is_in_the_way = cx.has_overlay && title.is_none();
    match progress.problems.is_empty() || progress.stage != ImportStage::Done || is_in_the_way {
        true => cx.say(text),
        false => cx.open(Reader::new(title.unwrap_or("Import"), text)),
    }
}

/// Shows what came of an undo or a clean-up, and asks if there is more to decide.
fn follow_up(cx: &mut Context, request: &Request, reply: &Reply, title: Option<&str>) {
    let whole = report::reply(reply, cx.home(), None);
    let (title, text, yes, next) = match (reply, request.confirmed(reply)) {
        (Reply::UndoPlan(plan), Some(confirmed)) => {
            let warnings = plan.warnings.iter().map(|warning| format!("! {warning}"));
            let parts =
                warnings.chain([report::changes::undo_files(plan), report::changes::COVERAGE.to_owned()]);
            (report::changes::undo_summary(plan), Vec::from_iter(parts).join("\n\n"), "go ahead", confirmed)
        }
        (_, Some(confirmed)) => ("Clean up?".to_owned(), whole, "go ahead", confirmed),
        (Reply::UndoPlan(plan), _) if plan.is_whole() => return cx.say(report::changes::undo_summary(plan)),
        _ => return cx.open(Reader::new(title.unwrap_or("Result"), whole)),
    };
    confirm::request(cx, title, text, [yes, "leave it"], next);
}
