//! Checks the two databases, and repairs them.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::check::{Check, Status};
use crate::{
    client::Client,
    command::report,
    config::Paths,
    protocol::Request,
    store::{self, Database, Repair},
};

fn databases(paths: &Paths) -> [(PathBuf, Database); 2] {
    [(paths.database(), Database::Log), (paths.memory_database(), Database::Memory)]
}

pub fn check(paths: &Paths) -> Result<Check> {
    databases(paths).iter().try_for_each(|(path, database)| store::examine(path, *database))?;
    let path = paths.database();
    let state =
        format!("{} {}", path.display(), if path.exists() { "is sound" } else { "is created on first use" });
    let originals = databases(paths).into_iter().flat_map(|(path, _)| store::originals(&path));
    Ok(match Vec::from_iter(originals.map(|file| file.display().to_string())) {
        none if none.is_empty() => Check::new("database", Status::Ok, state),
        kept => {
            let detail = format!(
                "{state} after a repair, so something may be missing. Delete these once you no longer need them: {}",
                kept.join(", ")
            );
            Check::new("database", Status::Warn, detail)
        }
    })
}

/// A running daemon does the repair itself, since it holds the databases open.
pub async fn repair(paths: &Paths) -> Result<String> {
    let done = match Client::find(paths).await? {
        Some(mut client) => {
            client.check_version()?;
            report::reply(&client.call(Request::Repair).await?, None, None)
        }
        None if !paths.data.exists() => String::new(),
        None => {
            paths.create()?;
            let _lock = crate::daemon::lock(paths)?;
            let is_damaged = |(path, database): &(PathBuf, _)| {
                store::examine(path, *database).is_err_and(|error| store::is_damage(&error))
            };
            let salvage = |(path, database): (PathBuf, _)| {
                store::salvage(&path, database, Repair::Asked)
                    .with_context(|| format!("{} is left as it was", path.display()))
            };
            databases(paths)
                .into_iter()
                .filter(is_damaged)
                .map(salvage)
                .collect::<Result<Vec<_>>>()?
                .join("\n")
        }
    };
    Ok(if done.is_empty() { "no database needs one".to_owned() } else { done })
}
