//! Takes an agent's conversation back with an undo. The agent forks it at its next start, so the old one stays whole.

use std::{fs::File, io::BufReader};

use anyhow::{Context as _, Result, bail, ensure};

use super::files::SessionFiles;
use crate::{
    agent::transcript,
    config::DriverKind,
    model::{ThreadHead, TurnCheckpoints},
    profile::{Profile, find_thread},
};

/// Where the conversation stood before the first of these turns.
pub fn head_before(turns: &[TurnCheckpoints], files: &SessionFiles, profile: &Profile) -> Result<ThreadHead> {
    let [first, ..] = turns else { bail!("no turn was chosen") };
    let label = first.brief();
    let title = &profile.spec.title;
    ensure!(profile.spec.driver.can_rewind(), "{title} cannot take its conversation back");
    ensure!(
        !first.is_forgotten(&files.turn_checkpoints),
        "the conversation has already gone back to before {label}"
    );
    let prompt = first.prompt.as_ref().filter(|prompt| prompt.profile == files.session.profile).with_context(|| {
        format!("the conversation cannot go back to before {label}, which was no plain prompt to {title} in this profile")
    })?;
    let stands = |later: &&TurnCheckpoints| later.has_changes() && later.undone.is_none();
    let mut later = files.turn_checkpoints.iter().rev().take_while(|turn| turn.turn > first.turn);
    if let Some(later) = later.find(|later| stands(later) && turns.iter().all(|turn| turn.turn != later.turn))
    {
        bail!("the agent would forget the changes of {} too; undo that first", later.brief());
    }
    let before = match profile.spec.driver {
        DriverKind::Claude => {
            let file = profile.transcripts().and_then(|all| find_thread(&all, &prompt.thread).pop());
            let file = File::open(file.with_context(|| format!("{title} no longer has that conversation"))?)?;
            transcript::claude_entry_before(BufReader::new(file), &prompt.id)
                .with_context(|| format!("the conversation cannot go back to before {label}"))?
        }
        _ => Some(prompt.id.clone()),
    };
    Ok(ThreadHead { thread: before.is_some().then(|| prompt.thread.clone()), fork_at: before })
}

/// Where the conversation stood before this turn was undone, unless it has gone on since.
pub fn head_to_restore(turn: &TurnCheckpoints, files: &SessionFiles) -> Option<ThreadHead> {
    let undone = turn.undone.as_ref().filter(|undone| undone.at > files.session.active_at)?;
    let is_same_profile =
        turn.prompt.as_ref()?.profile == files.session.profile && files.session.handover.is_none();
    undone.conversation.clone().filter(|_| is_same_profile)
}
