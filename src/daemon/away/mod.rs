//! Tells the operator what happened while they were away, and notes when they were last here.

mod report;

use anyhow::Result;
use jiff::Timestamp;

use self::report::Draft;
use super::{
    approvals::Approvals,
    context::{Context, Handled},
    schedules::Schedules,
};
use crate::{
    model::{Approval, Task, limits, text},
    protocol::{Away, AwayItem, AwayKind, AwayOp, Reply, RunResult},
    store::Write,
};

pub async fn handle(cx: &mut Context, op: &AwayOp) -> Result<Handled> {
    let AwayOp::Report { since, clears, environment } = op else {
        cx.journal.write(Write::Seen(Timestamp::now()));
        return Ok(Handled::done(String::new()));
    };
    let since = since.or(cx.read(|db| db.last_seen()).await?).filter(|at| *at > Timestamp::UNIX_EPOCH);
    if *clears {
        cx.journal.write(Write::Seen(Timestamp::now()));
    }
    let away = still_open(cx, since);
    let paths = cx.server.paths.clone();
    let shell = environment.clone();
    let (runtime, reader) = (tokio::runtime::Handle::current(), cx.journal.reader());
    Ok(Handled::aside(move || {
        let draft = runtime.block_on(reader.read(move |db| Draft::read(away, db, &paths, &shell)))?;
        let mut away = draft.with_changes();
        for item in &mut away.items {
            reader.masker().mask(&mut item.summary);
            reader.masker().mask(&mut item.detail);
        }
        Ok(Reply::Away(Box::new(away)))
    }))
}

/// What waits, since whenever, and the schedules that could not start.
fn still_open(cx: &Context, since: Option<Timestamp>) -> Away {
    let mut away = Away { since, ..Away::default() };
    let asks = |approval: &Approval| {
        let name = &cx.sessions.get(approval.session).ok()?.name;
        let request = approval.kind.wording();
        let row = report::item(
            AwayKind::Waits,
            approval.at,
            name,
            &format!("{request} {}", approval.summary),
            &format!("It {}.", approval.reason),
        );
        Some(AwayItem {
            session: Some(approval.session),
            task: approval.task,
            approval: Some(approval.id),
            ..row
        })
    };
    let held = |task: &Task| {
        let session = cx.sessions.get(task.session).ok()?;
        let row = report::task_item(
            AwayKind::Waits,
            task.held_at.unwrap_or(task.created_at.max(session.active_at)),
            session,
            task,
        );
        let count = || text::plural(cx.queue.of(session.id).count(), "task");
        match task.reason {
            Some(_) => Some(row),
            None => session.state.holds_queue().then(|| AwayItem {
                detail: format!(
                    "The session is {}, and holds {} until you resume it.",
                    session.state,
                    count()
                ),
                ..row
            }),
        }
    };
    away.items.extend(
        cx.area::<Approvals>().iter().filter_map(asks).chain(cx.queue.heads().into_iter().filter_map(held)),
    );
    away.more = away.items.drain(limits::AWAY_ROWS.min(away.items.len())..).len();
    cx.queue
        .iter()
        .filter(|task| task.progress.turn_at > since)
        .for_each(|task| away.usage.add(task.progress.usage));
    for schedule in cx.area::<Schedules>().iter() {
        for run in schedule.last_run.iter().chain(&schedule.last_skip).filter(|run| Some(run.at) > since) {
            // A skip matters while the run that caused it is still in the way.
            let is_past = run.result == RunResult::Skipped
                && schedule.last_run.as_ref().is_some_and(|last| last.result != RunResult::Started);
            if let Some(cause) = run.detail.as_ref().filter(|_| !is_past) {
                let detail = format!("The schedule {} did not run: {cause}.", schedule.id);
                away.items.push(report::item(
                    AwayKind::Failed,
                    run.at,
                    &schedule.name,
                    &schedule.prompt,
                    &detail,
                ));
            }
        }
    }
    away
}
