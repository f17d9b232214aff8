//! Checks the settings, the store, the daemon and each agent, and says how to mend what fails.
//! It starts no daemon and changes nothing unless it is told to repair.

mod agents;
mod channels;
mod check;
mod databases;
mod system;
mod welcome;

use std::{process::ExitCode, sync::Arc};

use anyhow::Result;

use self::check::{Check, Status, table};
pub use self::welcome::welcome;
use super::{exit_code, print::Printer};
use crate::{
    client::Client,
    config::{Config, Paths, hosts, knowledge::Knowledge, rules::RuleFile, theme::Theme},
    model::{Effect, Environment, NetworkMode, Rule, SandboxLevel, Scope, text},
    profile::{self, Profile},
    protocol::Arrival,
    workspace::Place,
};

pub async fn run(paths: &Paths, repair: bool, shows_all: bool, out: Printer) -> Result<ExitCode> {
    let config = Config::load(paths).and_then(|config| Theme::load(paths, &config.theme).map(|_| config));
    let agents: Vec<_> = config.iter().flat_map(|config| config.registry.iter().cloned()).collect();
    let file = paths.config_file();
    let absent = if file.exists() {
        ""
    } else {
        " does not exist, so the defaults apply; `pilothouse config` prints a sample"
    };
    let names = config.iter().flat_map(|config| config.profile_names(paths)).collect::<Vec<_>>();
    let profiles: Vec<_> = config
        .iter()
        .flat_map(|config| names.iter().map(|name| (name, config.profile(paths, name))))
        .collect();
    let rules = rules(paths, &names);
    let channels = match &config {
        Ok(config) => channels::check(paths, config).await,
        Err(_) => Vec::new(),
    };
    let network = config.as_ref().map_or(NetworkMode::default(), |config| config.network);
    let repaired = if repair { Some(Check::of("repair", databases::repair(paths).await)) } else { None };
    let mut checks = vec![
        Check::of("config", config.map(|_| format!("{}{absent}", file.display()))),
        rules.unwrap_or_else(|error| Check::of("rules", Err(error))),
        databases::check(paths).unwrap_or_else(|error| Check::of("database", Err(error))),
        Check::of("daemon", daemon(paths).await),
    ];
    checks.splice(..0, repaired);
    checks.extend(hosts::saved(paths).err().map(|mistake| Check::of("hosts", Err(mistake))));
    let shell = Arc::new(Environment::current());
    checks.push(system::sandbox(paths, &shell, network));
    checks.extend(system::kernel_limits());
    checks.extend(system::git(paths, &shell, repair));
    checks.extend(channels);
    for (name, entry) in profiles {
        let check = |status, detail| Check::new(format!("profile {name}"), status, detail);
        match entry.map(|entry| Profile { spec: entry.spec(SandboxLevel::Workspace), shell: shell.clone() }) {
            Ok(profile) => {
                checks.extend(
                    profile
                        .answering_hook(None)
                        .map(|file| check(Status::Warn, profile::ungated_notice(&file))),
                );
                checks.extend(profile.mistakes().into_iter().map(|mistake| check(Status::Fail, mistake)));
            }
            Err(error) => checks.push(check(Status::Fail, format!("{error:#}"))),
        }
    }
    let profiles = Vec::from_iter(agents.into_iter().map(|spec| Profile { spec, shell: shell.clone() }));
    for profile in &profiles {
        checks.extend(agents::check(profile).await);
    }
    let has_none = profiles.iter().all(|profile| profile.spec.scripted || profile.program().is_err());
    // With no agent at all, how to install one is what needs mending.
    checks.iter_mut().for_each(|check| check.is_verbose_only &= !has_none);
    out.print(&checks, || table(&checks, shows_all))?;
    Ok(exit_code(checks.iter().all(|check| check.status != Status::Fail)))
}

fn rules(paths: &Paths, profiles: &[String]) -> Result<Check> {
    Knowledge::load(paths)?;
    let rules = RuleFile::load(paths)?.rules;
    let is_idle = |rule: &&Rule| match &rule.scope {
        Scope::Project(folder) => {
            !Place::find(folder).is_ok_and(|place| place.workspace == *folder || rule.effect != Effect::Allow)
        }
        Scope::Profile(name) => !profiles.contains(name),
        Scope::Session(_) | Scope::Global => false,
    };
    Ok(match rules.iter().find(is_idle) {
        Some(rule) => Check::new(
            "rules",
            Status::Warn,
            format!("{rule} has no effect: there is no such profile, or that folder is no workspace"),
        ),
        None => Check::new(
            "rules",
            Status::Ok,
            format!("{} in {}", text::plural(rules.len(), "rule"), paths.rules_file().display()),
        ),
    })
}

async fn daemon(paths: &Paths) -> Result<String> {
    let Some(client) = Client::find(paths).await? else {
        return Ok("not running; it starts on first use".to_owned());
    };
    client.check_version()?;
    let Arrival { hello, pid, .. } = client.arrival;
    Ok(format!("version {}, pid {pid}; its log is {}", hello.version, paths.log().display()))
}
