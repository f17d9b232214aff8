//! Adds mounts to a session's sandbox, and takes them away.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{
    agent::Order,
    config::shorten_home,
    daemon::context::{Context, Handled, Job, Renewal},
    model::{Actor, EventBody, SandboxLevel, Sentence, SessionId, SharedPath},
    profile,
    protocol::{Topic, Update},
};

/// Mounts these paths from now on: for the session, or `for_good` for all sessions of its profile. `then`
/// gets a sentence about that.
pub fn mount(
    cx: &Context,
    id: SessionId,
    paths: Vec<SharedPath>,
    for_good: bool,
    then: impl FnOnce(String, &mut Context) -> Result<String> + Send + 'static,
) -> Result<Handled> {
    let (session, settings) = (cx.sessions.get(id)?.clone(), cx.server.settings.clone());
    ensure!(session.sandbox.contains(), "{} has no sandbox, so nothing is hidden from it", session.name);
    let shell = cx.sessions.shell_or_own(id);
    let check = move || {
        let checked = paths.iter().map(|path| profile::check_shared(path, shell.home(), &settings.paths));
        let paths = checked.collect::<Result<Vec<_>>>()?;
        ensure!(
            session.sandbox != SandboxLevel::ReadOnly || paths.iter().all(|path| !path.write),
            "{} is read-only, so nothing can be shown to it for writing",
            session.name
        );
        for SharedPath { path, write } in paths.iter().filter(|_| for_good) {
            let key = if *write { "write" } else { "read" };
            settings.add_to_profile(&session.profile, key, &[shorten_home(path, shell.home())])?;
        }
        Ok(paths)
    };
    Ok(Handled::Job(Job::new(vec![id], check, move |paths, cx| {
        let sentence = show(cx, id, paths?, for_good)?;
        then(sentence, cx).map(Handled::done)
    })))
}

fn show(cx: &mut Context, id: SessionId, paths: Vec<SharedPath>, for_good: bool) -> Result<String> {
    let session = cx.sessions.get(id)?.clone();
    if for_good {
        for other in cx.sessions.ids_where(|other| other.id != id && other.profile == session.profile) {
            cx.runs.renew(other, Renewal::Wanted);
        }
        cx.journal.push(Topic::Board, Update::ProfilesChanged);
    } else {
        cx.change_session(id, |session| paths.iter().for_each(|path| session.share(path.clone())));
    }
    let shown = Vec::from_iter(paths.iter().map(SharedPath::describe)).join(" and ");
    cx.runs.order(id, Order::Mount(paths), &mut cx.journal);
    super::tell_later(cx, id, format!("The sandbox now shows {shown}."));
    let who = if for_good { format!("The profile {}", session.profile) } else { session.name.clone() };
    let sentence = format!("{who} now sees {shown}");
    cx.record(id, Actor::Operator, EventBody::info(format!("{sentence}.")));
    Ok(sentence)
}

pub(super) fn unmount(id: SessionId, path: PathBuf) -> Handled {
    Handled::Job(Job::new(
        vec![id],
        || path.canonicalize().unwrap_or(path),
        move |path, cx| {
            let session = cx.sessions.get(id)?.clone();
            let name = &session.name;
            ensure!(
                session.mounts.iter().any(|shared| shared.path == path),
                Sentence::hint(
                    format!("{name} has no mount of its own at {}", path.display()),
                    "session show",
                    "lists them"
                )
            );
            cx.change_session(id, |session| session.mounts.retain(|shared| shared.path != path));
            cx.runs.renew(id, Renewal::Required);
            Ok(Handled::done(format!("{} is hidden from {name} from its next task on", path.display())))
        },
    ))
}
