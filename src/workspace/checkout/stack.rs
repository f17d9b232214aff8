//! Tells stacked checkouts of each other's landings, so that no work lands twice.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Isolated, LandingRecord, merge};
use crate::workspace::git::Git;

/// The work of another folder, on which a checkout is stacked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parent {
    pub folder: PathBuf,
    /// The commit that it was on.
    pub head: String,
    /// A commit of all that it held.
    pub commit: String,
    pub at: Timestamp,
    /// The results of the landings that have taken that work.
    pub landed_as: Vec<String>,
}

/// `checkout` has just landed. `is_merged` is false if that was only as a branch.
pub fn pass_on(git: &Git, checkout: &Isolated, is_merged: bool) -> Result<()> {
    let Some((LandingRecord { work, result, .. }, all)) =
        checkout.landed.as_ref().zip(checkout.folder().parent())
    else {
        return Ok(());
    };
    let is_taken = |parent: &Parent| match parent.folder == checkout.path {
        // Otherwise the agent has gone on from elsewhere, and left that work behind.
        true => git.descends(work, &parent.head),
        false => checkout.parents.iter().any(|own| {
            own.folder == parent.folder
                && merge::tree(git, &own.commit).ok() == merge::tree(git, &parent.commit).ok()
        }),
    };
    for mut other in Isolated::all(all).into_iter().filter(|other| other.path != checkout.path) {
        let mut is_changed = false;
        for parent in other.parents.iter_mut().filter(|parent| is_taken(parent)) {
            parent.landed_as.push(result.clone());
            is_changed = true;
        }
        let brought = checkout.parents.iter().rfind(|parent| {
            parent.folder == other.path
                && other.landed_at() < Some(parent.at)
                && git.descends(work, &parent.commit)
        });
        if let Some(Parent { head, commit, at, .. }) = brought.filter(|_| is_merged).cloned() {
            other.landed = Some(LandingRecord {
                head,
                work: commit,
                result: result.clone(),
                at,
                moved: None,
                earlier: None,
            });
            is_changed = true;
        }
        if is_changed {
            other.save()?;
        }
    }
    Ok(())
}
