//! Which folders and sessions a channel with some roots may reach.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use tokio::task::spawn_blocking;

use crate::{
    daemon::context::ServerContext,
    model::{Answer, SessionId},
    profile,
    workspace::Place,
};

/// Refuses a folder outside the roots, with links resolved. A sandbox lets an agent write all of a
/// repository, so that must lie within a root too.
pub fn confine(folder: &Path, roots: &[PathBuf]) -> Result<Place> {
    let is_allowed =
        |path: &Path| roots.iter().any(|root| root.canonicalize().is_ok_and(|root| path.starts_with(root)));
    // One answer for both, so that nobody can probe what exists elsewhere.
    let place = Place::find(folder).ok().filter(|place| is_allowed(&place.cwd));
    let place = place
        .with_context(|| format!("{} is no folder within the channel's allowed_roots", folder.display()))?;
    ensure!(
        is_allowed(&place.workspace) && is_allowed(&profile::shared_folder(&place.workspace)),
        "{} is part of a repository that reaches beyond the channel's allowed_roots",
        folder.display()
    );
    Ok(place)
}

/// Refuses a session that the channel may not write to. Its teammates count too, since its agent can pass
/// anything on.
pub async fn check(id: SessionId, roots: &[PathBuf], server: &ServerContext) -> Result<()> {
    let members = server.reader.read(move |db| {
        let session = db.session(id)?.with_context(|| format!("{id} has been removed"))?;
        Ok(match session.team {
            None => vec![session],
            team => db.all_sessions()?.into_iter().filter(|member| member.team == team).collect(),
        })
    });
    let (members, roots) = (members.await?, roots.to_vec());
    spawn_blocking(move || {
        members.iter().try_for_each(|member| {
            ensure!(
                member.sandbox.contains(),
                "{}{} has no sandbox, and a chat reaches only sessions that have one",
                if member.id == id { "" } else { "its teammate " },
                member.name
            );
            confine(member.origin(), &roots).map(drop)
        })
    })
    .await?
}

/// A denial without words tells the agent nothing, so it alone also passes beyond the roots.
pub async fn check_answer(
    answer: &Answer,
    id: SessionId,
    roots: &[PathBuf],
    server: &ServerContext,
) -> Result<()> {
    match answer {
        Answer::Deny { message: None } => Ok(()),
        _ => check(id, roots, server).await,
    }
}
