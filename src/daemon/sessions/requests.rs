//! The operator's requests about one session.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result, bail, ensure};

use super::{mounts, temporary_files};
use crate::{
    agent::Order,
    config::{Paths, SANDBOXES, remove_tree},
    daemon::{
        context::{Context, Handled, Job, Notification, Renewal, Route, ServerContext, Wait},
        runner::machine::Input,
        settings,
    },
    model::{Actor, EventBody, NetworkMode, Outcome, Sentence, Session, SessionId, SessionRef, limits, text},
    protocol::{Reply, SessionOp, Topic, Update},
    sandbox::Held,
    store::Write,
};

pub async fn admit(session: SessionRef, op: SessionOp, server: &ServerContext) -> Route {
    if matches!(op, SessionOp::SetApprovals(_)) {
        server.settings.load_rules().await;
    }
    Route::on_loop(async move |cx| handle(cx, &session, &op))
}

pub async fn admit_trust(cwd: PathBuf, trusted: bool) -> Result<Route> {
    // A folder that is gone can still lose its trust.
    let project =
        settings::find_project(&cwd).await.or_else(|error| if trusted { Err(error) } else { Ok(cwd) })?;
    Ok(Route::once(move |cx| {
        super::trust(cx, &project, trusted);
        Ok(Handled::done(match trusted {
            true => format!("{} is trusted, from each session's next task on", project.display()),
            false => format!(
                "{} is not trusted, except by an agent whose own settings trust it",
                project.display()
            ),
        }))
    }))
}

pub fn handle(cx: &mut Context, session: &SessionRef, op: &SessionOp) -> Result<Handled> {
    let id = cx.sessions.find(session)?;
    let session = cx.sessions.get(id)?.clone();
    let name = &session.name;
    Ok(Handled::done(match op {
        SessionOp::Show => return Ok(Handled::Reply(Reply::Session(Box::new(Session::clone(&session))))),
        SessionOp::MarkRead => {
            cx.change_session(id, |session| session.work.unread = false);
            format!("{name} is marked as read")
        }
        SessionOp::MarkReviewed if session.work.fix.is_some() => {
            cx.change_session(id, |Session { work, .. }| (work.fix, work.unread) = (None, false));
            format!("What {name} changed in the merge queue is marked as reviewed")
        }
        SessionOp::MarkReviewed => {
            ensure!(session.isolation.is_none(), "{name} is isolated, so its work is settled by landing it");
            ensure!(!cx.is_at_work(&session), "{name} is at work; wait for its turn to end");
            cx.change_session(id, |Session { work, .. }| {
                work.clear_changes();
                (work.reviewed_at, work.unread) = (Some(jiff::Timestamp::now()), false);
            });
            format!("The changes of {name} are marked as reviewed")
        }
        SessionOp::Comment(comment) => return super::comment(cx, id, comment.clone()),
        SessionOp::ListComments => return Ok(Handled::Reply(Reply::Comments(session.comments.clone()))),
        SessionOp::Remove | SessionOp::ShowHandover | SessionOp::CorrectHandover(..) if cx.is_held(id) => {
            return Ok(Handled::Wait(Wait::Job(id)));
        }
        SessionOp::Stop | SessionOp::Remove if cx.runs.has(id) => {
            cx.step(id, Input::Halt(Outcome::Interrupted(None)));
            return Ok(Handled::Wait(Wait::Exit(id)));
        }
        SessionOp::Stop => {
            cx.notify(Notification::SessionStopped(id));
            cx.change_session(id, Session::stop_if_idle);
            return Ok(reply_with_unreviewed(cx, &session, format!("Stopped {name}").into(), async {}));
        }
        SessionOp::Remove => return Ok(remove(cx, session)),
        SessionOp::Rename(new) => {
            cx.sessions.rename(id, new.clone(), &mut cx.journal)?;
            format!("Renamed {name} to {new}")
        }
        SessionOp::Archive(true) => return super::archive_if_at_rest(cx, id),
        SessionOp::Archive(false) => {
            cx.change_session(id, |session| session.archived = false);
            format!("Brought back {name}")
        }
        SessionOp::SetModel(model) => {
            ensure!(model.as_ref().is_none_or(|model| !model.trim().is_empty()), "the model's name is empty");
            tune(cx, id, |session| (session.model, session.active_model) = (model.clone(), None))?;
            cx.queue.end_waits(id, &mut cx.journal);
            format!("{name} now uses {}", model.as_deref().unwrap_or("its agent's default model"))
        }
        SessionOp::SetEffort(effort) => {
            let agent = cx.settings.config.registry.get(&session.agent)?;
            effort.iter().try_for_each(|effort| agent.check_effort(effort))?;
            tune(cx, id, |session| session.effort.clone_from(effort))?;
            format!("{name} now works with {} effort", effort.as_deref().unwrap_or("its agent's default"))
        }
        SessionOp::SetPlanMode(on) => {
            tune(cx, id, |session| session.plan_mode = *on)?;
            format!("Plan mode is {} in {name}", if *on { "on" } else { "off" })
        }
        SessionOp::SetApprovals(mode) => {
            mode.check(session.sandbox)?;
            cx.change_session(id, |session| session.approvals = *mode);
            cx.record(id, Actor::Operator, EventBody::info(format!("Approvals are now {mode}.")));
            cx.notify(Notification::PolicyChanged);
            format!("{name} is now in {mode} mode")
        }
        SessionOp::SetNetwork(mode) => return set_network(cx, &session, *mode),
        SessionOp::Mount(shared) => {
            return mounts::mount(cx, id, vec![shared.clone()], false, |shown, _| Ok(shown));
        }
        SessionOp::Unmount(path) => return Ok(mounts::unmount(id, path.clone())),
        SessionOp::ListTemporaryFiles => return temporary_files::list(&session, &cx.server.paths),
        SessionOp::SumUp(..) | SessionOp::Compact(_) => bail!("that goes to the rollover"),
        SessionOp::ShowHandover => {
            let text = session
                .handover
                .clone()
                .with_context(|| format!("no summary waits for {name}'s next prompt"))?;
            return Ok(Handled::Reply(Reply::Text(Some(text))));
        }
        SessionOp::CorrectHandover(text, shell) => {
            let old = session.handover.as_deref().filter(|_| !cx.is_at_work(&session));
            let old = old.with_context(|| format!("no summary waits for {name}'s next prompt"))?;
            limits::check_prompt_size(text.len())?;
            ensure!(!text.trim().is_empty(), "the summary is empty");
            if old.trim() != text.trim() {
                super::hand_over(cx, id, text.trim().to_owned(), Actor::Operator)?;
            }
            super::release(cx, id, Arc::new(shell.clone()))?;
            format!("{name} goes on from this summary")
        }
        SessionOp::SaveDraft(draft) => {
            ensure!(draft.len() <= limits::PROMPT, "the draft is too long to keep");
            cx.journal.write(Write::Draft(id, draft.clone()));
            cx.journal.push(Topic::Events, Update::Draft(id, draft.clone()));
            String::new()
        }
    }))
}

/// A sandbox keeps the network that it was built with, so one that shares the user's ends before the session says otherwise.
fn set_network(cx: &mut Context, session: &Session, mode: NetworkMode) -> Result<Handled> {
    let Session { id, ref name, .. } = *session;
    mode.check(session.sandbox)?;
    let was_open = session.network() == NetworkMode::Open;
    let opens = mode == NetworkMode::Open;
    if was_open && !opens && cx.runs.has(id) {
        ensure!(
            !cx.is_at_work(session) && session.background.is_empty() && !cx.runs.is_attended(id),
            "{name} is at work on your network, and would keep that; stop it first"
        );
        cx.step(id, Input::Retire);
        return Ok(Handled::Wait(Wait::Exit(id)));
    }
    cx.change_session(id, |session| session.network = mode);
    cx.record(id, Actor::Operator, EventBody::info(format!("The network is now {mode}.")));
    cx.notify(Notification::PolicyChanged);
    let remark = match (was_open, opens) {
        (false, true) => {
            cx.runs.renew(id, Renewal::Wanted);
            ". Nothing asks from now on, and its next process shares your network"
        }
        _ => "",
    };
    Ok(Handled::done(format!("The network of {name} is {mode}{remark}")))
}

fn tune(cx: &mut Context, id: SessionId, edit: impl FnOnce(&mut Session)) -> Result<()> {
    cx.change_session(id, edit);
    cx.runs.order(id, Order::Tune(cx.sessions.get(id)?.tuning()), &mut cx.journal);
    Ok(())
}

/// A sentence on what is set aside without an answer, which may be the user's own edit. It reads the disk.
fn unreviewed(folder: &Path) -> String {
    let place = |held: &Held| format!("{} in {}", held.path().display(), held.copy().display());
    match &Vec::from_iter(Held::list(folder).iter().map(place))[..] {
        [] => String::new(),
        places => format!(". Set aside and not yet reviewed: {}", text::some_of(places)),
    }
}

/// The reply waits for `first`, and for the session's host, so that no process is left when it comes.
fn reply_with_unreviewed(
    cx: &Context,
    session: &Session,
    sentence: Sentence,
    first: impl Future<Output = ()> + Send + 'static,
) -> Handled {
    let folder = cx.server.paths.session_held(session);
    let reply = move |unreviewed: String, _: &mut Context| Ok(Handled::done(sentence.text(unreviewed)));
    let departure = cx.runs.departure(session.id);
    let runtime = tokio::runtime::Handle::current();
    let look = move || {
        runtime.block_on(first);
        runtime.block_on(departure);
        unreviewed(&folder)
    };
    Handled::Job(Job::new(Vec::new(), look, reply))
}

fn remove(cx: &mut Context, session: Arc<Session>) -> Handled {
    cx.remove_session(session.id);
    cx.deliver();
    let mut said = Sentence::from(format!("Removed {}", session.name));
    if session.isolation.is_some() {
        said = said.text(". Its checkout stays until ").command("clean");
    }
    let (committed, searcher) = (cx.journal.next_commit(), cx.server.searcher.clone());
    let erased = async move {
        committed.await.ok();
        searcher.erase_removed().await
    };
    let removed = reply_with_unreviewed(cx, &session, said.text(&cx.remarks), erased);
    let (paths, runtime) = (cx.server.paths.clone(), tokio::runtime::Handle::current());
    cx.journal.then(move |_| drop(runtime.spawn_blocking(move || remove_folders(&session, &paths))));
    removed
}

/// Removes the session's homes, under whichever profiles it has had, and its `/tmp`. What nobody has reviewed stays.
fn remove_folders(session: &Session, paths: &Paths) {
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let (own, held) = (paths.session_folder(session), paths.session_held(session));
    let own = match Held::list(&held).is_empty() {
        true => vec![own],
        false => entries(&own).filter(|folder| *folder != held).collect(),
    };
    let homes =
        entries(&paths.profile_folder("")).map(|profile| profile.join(SANDBOXES).join(session.folder_name()));
    for folder in homes.chain(own) {
        remove_tree(&folder).ok();
    }
}
