//! An agent's own interface, ready to start in its profile's sandbox.

use std::{ffi::OsString, path::Path, sync::Arc};

use anyhow::{Result, ensure};

use super::{Prepared, Profile, SandboxRequest, Use, choose_level, prepare, trusted_place};
use crate::{
    config::{Config, DriverKind, Paths, ProfileEntry},
    model::{Environment, SandboxLevel},
    sandbox::Start,
    workspace::Place,
};

/// A supervised agent has no terminal, and gets none of these.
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

pub struct Interface {
    pub start: Start,
    pub level: SandboxLevel,
    pub warnings: Vec<String>,
}

impl Profile {
    pub fn terminal_variables(&self) -> impl Iterator<Item = (String, String)> {
        TERMINAL_VARIABLES
            .iter()
            .filter_map(|name| Some((name.to_string(), self.shell.get(name)?.to_owned())))
    }
}

pub fn interface(
    config: &Config,
    paths: &Paths,
    entry: &ProfileEntry,
    shell: Arc<Environment>,
    cwd: &Path,
    level: Option<SandboxLevel>,
    args: Vec<OsString>,
) -> Result<Interface> {
    ensure!(
        entry.agent.driver != DriverKind::Generic,
        "{} is a plain command, and has no interface of its own",
        entry.agent.title
    );
    let place = &Place::find(cwd)?;
    let (level, notice) = choose_level(level, entry, config, paths, &shell, &place.workspace)?;
    let profile = &Profile { spec: entry.spec(level), shell };
    let trusted = trusted_place(entry, place, profile.trust(place, None));
    let mut variables = profile.variables(&profile.referred(trusted.as_ref()));
    variables.0.extend(profile.terminal_variables());
    let args = profile.args(&[]).into_iter().map(Into::into).chain(args).collect();
    let request = SandboxRequest {
        config,
        paths,
        entry,
        profile,
        place,
        level,
        trusted: trusted.as_ref(),
        purpose: Use::Interactive,
        session: None,
    };
    let Prepared { start, warnings, .. } = prepare(request, args, variables)?;
    let passing = (entry.is_implicit() && level.contains() && profile.spec.home.is_some()).then(|| {
        "changes to your settings last only for this launch; with `--sandbox off` they stay".to_owned()
    });
    Ok(Interface { start, level, warnings: notice.into_iter().chain(warnings).chain(passing).collect() })
}
