//! Requests about profiles. A change takes the profile's sessions and rules with it.

use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::task::spawn_blocking;

use super::{
    context::{Context, Handled, Job, Notification, Renewal, Route, ServerContext, Wait},
    journal::Reader,
    runner::machine::Input,
    sessions,
    settings::opening,
};
use crate::{
    model::{Rule, Scope, text},
    profile::ProfileService,
    protocol::{
        Application, Part, ProfileChange, ProfileLook, ProfileOp, ProfileProbe, ProfileRequest, Reply, Topic,
        Update,
    },
};

pub async fn admit(
    ProfileRequest { op, cwd, environment }: ProfileRequest,
    server: &ServerContext,
) -> Result<Route> {
    let paths = server.paths.clone();
    let service = spawn_blocking(move || ProfileService::new(paths, environment, &cwd)).await??;
    Ok(match op {
        ProfileOp::Look(look) => Route::aside(answer(service, look, server.reader.clone())),
        // An export changes no profile, and can take long.
        ProfileOp::Change(export @ ProfileChange::Export { .. }) => {
            Route::aside(
                async move { spawn_blocking(move || service.change(export).map(Reply::done)).await? },
            )
        }
        ProfileOp::Change(change) => {
            server.settings.load_rules().await;
            let service = Arc::new(service);
            Route::on_loop(async move |cx| begin_change(cx, service.clone(), change.clone()))
        }
    })
}

async fn answer(service: ProfileService, look: ProfileLook, reader: Reader) -> Result<Reply> {
    Ok(match look {
        ProfileLook::List => Reply::Profiles(spawn_blocking(move || service.list()).await?),
        ProfileLook::Show(profile) => {
            let trust = opening::trust(service.place(), &reader).await?;
            Reply::Profile(Box::new(spawn_blocking(move || service.show(&profile, trust)).await??))
        }
        ProfileLook::Tab { profile, tab } => {
            Reply::Tab(spawn_blocking(move || service.tabs().show(&profile, &tab)).await??)
        }
        ProfileLook::Read(part) => Reply::Editable(spawn_blocking(move || service.tabs().read(part)).await??),
        ProfileLook::Ask { profile, provider, question } => {
            let provider = spawn_blocking(move || service.provider(&profile, provider.as_deref())).await??;
            match question {
                ProfileProbe::Models => Reply::Models(provider.models().await?),
                ProfileProbe::Test => Reply::done(provider.test().await?),
            }
        }
    })
}

/// The sessions of a profile that moves are held meanwhile, so that none starts in one that is half moved.
fn begin_change(cx: &mut Context, service: Arc<ProfileService>, change: ProfileChange) -> Result<Handled> {
    let (from, to, is_leaving) = match &change {
        ProfileChange::Rename { profile, to } => (Some(profile), Some(to), true),
        ProfileChange::Remove(profile) => (Some(profile), None, true),
        ProfileChange::Copy { profile, to, .. } => (Some(profile), Some(to), false),
        _ => (None, None, false),
    };
    let (mut add, mut remove, mut holds) = (Vec::new(), Vec::new(), Vec::new());
    if let Some(from) = from {
        for rule in cx.settings.rules.all()?.iter().filter(|rule| rule.scope == Scope::Profile(from.clone()))
        {
            add.extend(to.map(|to| Rule { scope: Scope::Profile(to.clone()), ..rule.clone() }));
            remove.extend(is_leaving.then(|| rule.clone()));
        }
        for session in cx.sessions.iter().filter(|session| is_leaving && session.profile == *from) {
            ensure!(!cx.is_at_work(session), "{} is at work in {from}; stop it first", session.name);
            holds.push(session.id);
        }
    }
    if let Some(&id) = holds.iter().find(|id| cx.runs.has(**id)) {
        cx.step(id, Input::Retire);
        return Ok(Handled::Wait(Wait::Exit(id)));
    }
    let (settings, own) = (cx.server.settings.clone(), change.clone());
    let work = move || {
        if let ProfileChange::Restore(profile) = &own {
            add = service.store().removed_rules(profile)?;
        }
        let sentence = settings.change_profiles(|| service.change(own.clone()))?;
        if let ProfileChange::Remove(profile) = &own {
            service.store().keep_removed_rules(profile, &remove)?;
        }
        settings.save_rules(&add, &remove).map(|()| sentence)
    };
    Ok(Handled::Job(Job::new(holds, work, move |sentence, cx| Ok(finish_change(cx, change, sentence?)))))
}

fn finish_change(cx: &mut Context, change: ProfileChange, mut sentence: String) -> Handled {
    match change {
        ProfileChange::Rename { profile, to } => {
            for id in cx.sessions.ids_where(|session| session.profile == profile) {
                cx.change_session(id, |session| session.profile.clone_from(&to));
            }
            cx.notify(Notification::ProfileRenamed { from: profile, to });
        }
        ProfileChange::Remove(profile) => {
            if let left @ 1.. = cx.sessions.ids_where(|session| session.profile == profile).len() {
                sentence += &format!(". Its {} can be read, but not resumed", text::plural(left, "session"));
            }
        }
        // The change may take a right away.
        ProfileChange::Set { profile, .. }
        | ProfileChange::Save { part: Part::Profile { profile, .. }, .. }
        | ProfileChange::Apply(Application { profile, .. })
        | ProfileChange::Unapply(Application { profile, .. }) => {
            sessions::renew_profile(cx, &profile, Renewal::Required)
        }
        ProfileChange::Create { .. }
        | ProfileChange::Copy { .. }
        | ProfileChange::Restore(_)
        | ProfileChange::Save { .. }
        | ProfileChange::Export { .. }
        | ProfileChange::Import { .. } => {}
    }
    cx.journal.push(Topic::Board, Update::ProfilesChanged);
    Handled::done(sentence)
}
