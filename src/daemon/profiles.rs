//! Admits requests about profiles. Those that only look are answered here, and changes go to the loop.

use std::sync::Arc;

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::{
    call::{Call, Responder, Work},
    connection::Door,
};
use crate::{
    profile::Desk,
    protocol::{Inquiry, ProfileChange, ProfileLook, ProfileOp, ProfileRequest, Reply},
};

pub async fn admit(
    ProfileRequest { op, cwd, environment }: ProfileRequest,
    responder: Responder,
    door: &Door,
) {
    let paths = door.paths.clone();
    let desk = async { spawn_blocking(move || Desk::new(paths, environment, &cwd)).await? };
    match (desk.await, op) {
        (Err(error), _) => responder.send(Err(error)),
        // It changes no profile, and can take long.
        (Ok(desk), ProfileOp::Change(export @ ProfileChange::Export { .. })) => {
            spawn_blocking(move || responder.send(desk.change(export).map(Reply::Done)));
        }
        (Ok(desk), ProfileOp::Change(change)) => {
            drop(door.calls.send(Call { work: Work::Profile(Arc::new(desk), change), responder }).await)
        }
        (Ok(desk), ProfileOp::Look(look)) => {
            let door = door.clone();
            tokio::spawn(async move { responder.send(answer(desk, look, &door).await) });
        }
    }
}

async fn answer(desk: Desk, look: ProfileLook, door: &Door) -> Result<Reply> {
    Ok(match look {
        ProfileLook::List => Reply::Profiles(spawn_blocking(move || desk.list()).await?),
        ProfileLook::Show(profile) => {
            let trust = super::opening::trust(desk.place(), &door.reader).await?;
            Reply::Profile(Box::new(spawn_blocking(move || desk.show(&profile, trust)).await??))
        }
        ProfileLook::Tab { profile, tab } => {
            Reply::Tab(spawn_blocking(move || desk.tab(&profile, &tab)).await??)
        }
        ProfileLook::Read(part) => Reply::Editable(spawn_blocking(move || desk.read(part)).await??),
        ProfileLook::Ask { profile, provider, question } => {
            let provider = spawn_blocking(move || desk.provider(&profile, provider.as_deref())).await??;
            match question {
                Inquiry::Models => Reply::Models(provider.models().await?),
                Inquiry::Test => Reply::Done(provider.test().await?),
            }
        }
    })
}
