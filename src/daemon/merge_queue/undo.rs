//! Takes back landings that are not pushed. Their work is then to be reviewed again.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};

use super::inputs::Inputs;
use crate::{
    daemon::{
        checkpoints::attribution::Call,
        context::{Context, Handled, Job, Notification},
    },
    model::{Actor, Environment, EventBody, Session, SessionId},
    policy::Footprint,
    workspace::checkout::{self, Isolated, Lander},
};

/// A session whose landing is taken back, with the checkouts whose work had landed with it.
type Undone = (SessionId, Vec<PathBuf>);

pub fn start(cx: &mut Context, ids: Vec<SessionId>, shell: Arc<Environment>) -> Result<Handled> {
    let all = ids.iter().map(|id| Inputs::new(cx, *id, Some(shell.clone()))).collect::<Result<Vec<_>>>()?;
    let project = all[0].project();
    for Inputs { session, .. } in &all {
        ensure!(session.origin() == project, "landings are taken back in one project at a time");
        ensure!(
            session.work.entry.is_none(),
            "{} is in the merge queue; --cancel takes it out",
            session.name
        );
    }
    let is_other = |one: &&Session| one.origin() == project && !ids.contains(&one.id);
    let others = Vec::from_iter(
        cx.sessions.iter().filter(is_other).map(|one| (one.name.clone(), one.workspace.clone())),
    );
    let work = move || {
        let mut undone = Vec::new();
        (take_back(&all, others, &mut undone), undone)
    };
    let then = |(result, undone): (Result<()>, Vec<Undone>), cx: &mut Context| {
        let names = undone.into_iter().map(|one| record(cx, one)).collect::<Result<Vec<_>>>()?;
        result.map(|()| Handled::done(format!("Took back the landing of {}", names.join(" and "))))
    };
    Ok(Handled::Job(Job::new(ids, work, then)))
}

/// `others` are the project's other sessions, each with its name and its workspace.
fn take_back(all: &[Inputs], others: Vec<(String, PathBuf)>, undone: &mut Vec<Undone>) -> Result<()> {
    let first = &all[0];
    let git = all[0].git()?;
    let lock = first.lock(&git)?;
    let mut named =
        all.iter().map(|one| Ok((one.session.name.clone(), one.checkout()?))).collect::<Result<Vec<_>>>()?;
    let present = |(name, path): (String, PathBuf)| {
        Some((name, Isolated::present(&first.server.paths.checkouts, &path)?))
    };
    checkout::order_for_undo(&git, &mut named, &Vec::from_iter(others.into_iter().filter_map(present)))?;
    let _call = Call::new(
        first.session.id,
        &first.project(),
        Footprint { is_open: true, ..Footprint::default() },
        "",
    )
    .open();
    for (_, mut checkout) in named {
        Lander { git: &git, checkout: &mut checkout, lock: &lock }.undo()?;
        undone.push((checkout.session, checkout.parent_folders().cloned().collect()));
    }
    Ok(())
}

/// Records that a session's landing was taken back, and returns the session's name.
fn record(cx: &mut Context, (id, parents): Undone) -> Result<String> {
    cx.record(id, Actor::Operator, EventBody::info("Its landing was taken back."));
    cx.change_session(id, |Session { work, .. }| {
        (work.landed, work.last_landing, work.fix, work.has_changes) = (None, None, None, true);
    });
    for changed in cx.sessions.ids_where(|one| one.id == id || parents.contains(&one.workspace)) {
        cx.notify(Notification::WorkChanged(changed));
    }
    cx.notify(Notification::Landed(id));
    Ok(cx.sessions.get(id)?.name.clone())
}
