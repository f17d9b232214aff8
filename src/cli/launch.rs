//! `launch`: an agent's own interface, in its profile's sandbox. It needs no daemon.

use std::{ffi::OsString, os::unix::process::ExitStatusExt, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use super::print;
use crate::{
    config::{Config, Paths, expand_home},
    model::{Environment, SandboxLevel},
    profile::{self, LaunchLog, Prepared, Profile, Use, Wanted},
    protocol::LaunchRecord,
    sandbox,
    workspace::Place,
};

/// A session's agent has no terminal, and gets none of these.
const TERMINAL_VARIABLES: [&str; 9] = [
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "COLORTERM",
    "COLORFGBG",
    "NO_COLOR",
    "EDITOR",
    "VISUAL",
    "PAGER",
];

#[derive(Args)]
pub struct Launch {
    profile: String,
    /// Where the agent works [default: here]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// What contains the agent [default: the profile's]
    #[arg(long, value_name = "LEVEL", value_enum)]
    sandbox: Option<SandboxLevel>,
    /// For the agent
    #[arg(last = true)]
    args: Vec<OsString>,
}

pub async fn run(wish: Launch, paths: &Paths) -> Result<ExitCode> {
    profile::compile_ahead();
    let (config, shell) = (&Config::load(paths)?, Arc::new(Environment::current()));
    let entry = &config.profile(paths, &wish.profile)?;
    let place = &Place::find(&expand_home(&wish.cwd.unwrap_or_else(|| ".".into()), shell.home()))?;
    paths.create()?;
    let (level, notice) =
        profile::choose_level(wish.sandbox, entry, config, paths, &shell, &place.workspace)?;
    let profile = &Profile { spec: entry.spec(level), shell };
    let trusted = profile::trusted_place(entry, place, profile.trust(place, None));
    let mut variables = profile.variables(&profile.referred(trusted.as_ref()));
    let of_terminal = |name: &&str| Some((name.to_string(), profile.shell.get(name)?.to_owned()));
    variables.0.extend(TERMINAL_VARIABLES.iter().filter_map(of_terminal));
    let args = profile.args(&[]).into_iter().map(Into::into).chain(wish.args).collect();

    let mut log = LaunchLog::open(entry)?;
    let wanted = Wanted {
        config,
        paths,
        entry,
        profile,
        place,
        level,
        trusted: trusted.as_ref(),
        purpose: Use::Interactive,
    };
    let Prepared { start, warnings } = profile::prepare(wanted, args, variables)?;
    notice.iter().chain(&warnings).for_each(|warning| print::note(warning));
    if entry.is_implicit() && level.contains() && profile.spec.home.is_some() {
        print::note("changes to your settings last only for this launch; with `--sandbox off` they stay");
    }
    let record = LaunchRecord {
        started_at: Timestamp::now(),
        cwd: place.cwd.clone(),
        sandbox: level,
        ended_at: None,
        exit_code: None,
    };
    log.write(&record)?;
    let status = sandbox::terminal::run(start).await?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
    log.write(&LaunchRecord { ended_at: Some(Timestamp::now()), exit_code: Some(code), ..record })?;
    Ok(code.into())
}
