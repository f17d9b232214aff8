//! The flags of `land`.

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};

use super::{Surroundings, prose};
use crate::{
    model::{LandOptions, Landing, MergeMethod, SessionRef},
    protocol::{LandOp, LandRequest, Request},
};

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("terms").multiple(true).conflicts_with_all(["cancel", "undo"])))]
pub struct LandCommand {
    #[arg(required = true, value_name = "SESSION")]
    session: Vec<SessionRef>,
    #[arg(long = "as", value_name = "HOW", value_enum, default_value_t, group = "terms")]
    how: Landing,
    /// The target, which need not be checked out [default: the branch that the project is on]
    #[arg(long, value_name = "BRANCH", group = "terms")]
    onto: Option<String>,
    /// For the commits that landing makes, and for a pull request [default: drawn from the work]
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true, value_parser = prose, group = "terms")]
    message: Option<String>,
    /// Hand a conflict, or a failed check or hook, to the agent, and try again when it has finished
    #[arg(long, group = "terms")]
    resolve: bool,
    /// Land it although the check of its task fails; the project's check must still pass
    #[arg(long, group = "terms")]
    force: bool,
    /// Leave out your commit and push hooks; the project's check must still pass
    #[arg(long, group = "terms")]
    no_verify: bool,
    /// Push the target afterwards
    #[arg(long, group = "terms")]
    push: bool,
    /// With --as pr: push the agent's fixes for failures, comments and conflicts to that branch, unasked
    #[arg(long, group = "terms")]
    push_fixes: bool,
    /// With --as pr: merge it once its checks have passed
    #[arg(long, value_name = "HOW", value_enum, num_args = 0..=1, require_equals = true, default_missing_value = "merge", group = "terms")]
    merge_when_green: Option<MergeMethod>,
    /// Land this file or folder although it may hold secrets, has missed its git filter, or is the check's script; can be repeated
    #[arg(long, value_name = "PATH", value_parser = clap::builder::NonEmptyStringValueParser::new(), group = "terms")]
    allow: Vec<String>,
    /// It has won its race: once it has landed, stop and archive the other entries
    #[arg(long, group = "terms")]
    winner: bool,
    /// Only show the target, the commits, the files, the check and any warning
    #[arg(long, group = "terms")]
    dry_run: bool,
    /// Take it out of the queue, and withdraw --push-fixes and --merge-when-green
    #[arg(long, conflicts_with = "undo")]
    cancel: bool,
    /// Take back a landing that is not pushed
    #[arg(long)]
    undo: bool,
}

impl LandCommand {
    pub fn request(self, here: &Surroundings) -> Result<Request> {
        let Self {
            session: sessions,
            how,
            onto,
            resolve,
            force,
            push,
            push_fixes,
            merge_when_green,
            allow,
            ..
        } = self;
        ensure!(
            sessions.len() == 1 || !self.dry_run && !self.winner,
            "--dry-run and --winner are for one session"
        );
        let message = self.message.map(|text| here.text(text)).transpose()?;
        let options = LandOptions {
            how,
            onto,
            message,
            resolve,
            force,
            push,
            allow,
            no_verify: self.no_verify,
            is_winner: self.winner,
            replaces_permissions: false,
            push_fixes,
            merge_when_green,
        };
        let op = match () {
            _ if self.cancel => LandOp::Cancel,
            _ if self.undo => LandOp::Undo,
            _ if self.dry_run => LandOp::Preview(options.into()),
            _ => LandOp::join(options),
        };
        Ok(Request::Land(LandRequest { sessions, op, environment: here.environment.clone() }))
    }
}
