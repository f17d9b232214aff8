//! Checks the settings, the store, the daemon and each agent, and says how to mend what fails.
//! It starts no daemon and changes nothing unless it is told to repair.

mod agents;
mod check;
mod welcome;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result};

use self::check::{Check, Status, table};
pub use self::welcome::welcome;
use super::print::Printer;
use crate::{
    client::Client,
    command::report,
    config::{
        Config, Paths,
        channels::{ChannelSettings, Service},
        hosts,
        knowledge::Knowledge,
        rules::RuleFile,
        theme::Theme,
    },
    model::{Effect, Environment, NetworkMode, Rule, SandboxLevel, Scope, chat::Channel, text},
    profile::{self, Profile},
    protocol::{Arrival, ChannelOp, Reply, Request},
    sandbox::{self, KernelLimit},
    store::{self, Database, Repair},
    workspace::{
        Place, checkpoint,
        git::{self, Git},
    },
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
        Ok(config) => channels(paths, config).await,
        Err(_) => Vec::new(),
    };
    let network = config.as_ref().map_or(NetworkMode::default(), |config| config.network);
    let repaired = if repair { Some(Check::of("repair", repair_databases(paths).await)) } else { None };
    let mut checks = vec![
        Check::of("config", config.map(|_| format!("{}{absent}", file.display()))),
        rules.unwrap_or_else(|error| Check::of("rules", Err(error))),
        database(paths).unwrap_or_else(|error| Check::of("database", Err(error))),
        Check::of("daemon", daemon(paths).await),
    ];
    checks.splice(..0, repaired);
    checks.extend(hosts::saved(paths).err().map(|mistake| Check::of("hosts", Err(mistake))));
    let shell = Arc::new(Environment::current());
    checks.push(match sandbox::find_bwrap(&shell, &paths.data) {
        Ok(bwrap) => {
            let gap = match sandbox::has_fuse() {
                true => "",
                false => ". You cannot open /dev/fuse, so git's settings are open to an agent for a moment whenever you change them",
            };
            Check::new("sandbox", Status::Ok, format!("{} starts one, and its network is `{network}`{gap}", bwrap.display()))
        }
        Err(error) => {
            Check::new("sandbox", Status::Warn, format!("{error:#}. Until then, sessions have none."))
        }
    });
    for KernelLimit { what, setting, used, most } in
        sandbox::kernel_limits().into_iter().filter(KernelLimit::is_near)
    {
        let detail = format!(
            "{used} of {most} {what} are in use, so further sessions or panes may fail to start. Raise that with `sudo sysctl {setting}={}`.",
            4 * most.max(used).max(1)
        );
        checks.push(Check::new("limits", Status::Warn, detail));
    }
    match sandbox::find_program("git", &shell, &paths.data) {
        Some(git) => {
            checks.push(Check::of("checkpoints", checkpoints(&git, paths, repair)));
            let too_old = git::check_version(&Git::of_user(&git, "/".as_ref(), &shell)).err();
            checks.extend(too_old.map(|error| Check::new("landing", Status::Warn, error.to_string())));
        }
        None => checks.push(Check::new(
            "checkpoints",
            Status::Warn,
            "git is not installed. Until it is, nothing can be undone.",
        )),
    }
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
    checks.iter_mut().for_each(|check| check.is_background &= !has_none);
    out.either(&checks, || table(&checks, shows_all))?;
    Ok(if checks.iter().any(|check| check.status == Status::Fail) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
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

fn databases(paths: &Paths) -> [(PathBuf, Database); 2] {
    [(paths.database(), Database::Log), (paths.memory_database(), Database::Memory)]
}

fn database(paths: &Paths) -> Result<Check> {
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

/// A daemon that runs does it itself, since it holds the databases open.
async fn repair_databases(paths: &Paths) -> Result<String> {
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

fn checkpoints(git: &Path, paths: &Paths, repair: bool) -> Result<String> {
    let torn = checkpoint::torn(git, &paths.checkpoints(), repair)?;
    let names = text::some_of(&torn);
    if torn.is_empty() {
        return Ok(format!("{} keeps them", git.display()));
    }
    anyhow::ensure!(
        repair,
        "those of {names} are damaged, so some turns may no longer be undone. The next turn there heals them, and so does `pilothouse doctor --repair`"
    );
    Ok(format!(
        "what was damaged in those of {names} is dropped, and the next turn there reads its files again"
    ))
}

async fn daemon(paths: &Paths) -> Result<String> {
    let Some(client) = Client::find(paths).await? else {
        return Ok("not running; it starts on first use".to_owned());
    };
    client.check_version()?;
    let Arrival { hello, pid, .. } = client.arrival;
    Ok(format!("version {}, pid {pid}; its log is {}", hello.version, paths.log().display()))
}

async fn channels(paths: &Paths, config: &Config) -> Vec<Check> {
    let running = match Client::find(paths).await.ok().flatten().filter(|_| !config.channels.is_empty()) {
        Some(mut client) if client.check_version().is_ok() => {
            client.call(Request::Channel(ChannelOp::Look)).await.ok()
        }
        _ => None,
    };
    let running = if let Some(Reply::Channels(all)) = running { all } else { Vec::new() };
    let check = |(channel, settings): (&Channel, &ChannelSettings)| {
        let mistake = settings.roots.iter().try_for_each(|root| Place::find(root).map(drop));
        let mistake = mistake
            .and_then(|()| settings.agent.iter().try_for_each(|name| config.profile(paths, name).map(drop)));
        let mistake = mistake.and_then(|()| {
            sandbox::find_bwrap(&Environment::current(), &paths.data).context("its sessions need a sandbox")
        });
        let (status, detail) =
            match (mistake, running.iter().find(|one| one.channel == *channel), &settings.service) {
                (Err(mistake), ..) => (Status::Fail, format!("{mistake:#}")),
                (_, None, _) => (Status::Warn, "not running; `pilothouse channel list` starts it".to_owned()),
                (_, Some(one), _) if one.state.is_bad() => (Status::Fail, report::channels::health(one)),
                (_, Some(one), _) if one.senders.is_empty() => {
                    (Status::Warn, format!("nobody is heard; see `pilothouse channel allow {channel}`"))
                }
                (.., Service::Http { token, .. })
                    if token.len() < 16 || token.starts_with("replace-this") =>
                {
                    (
                        Status::Warn,
                        "its token could be guessed, by an agent too; make it long and random".to_owned(),
                    )
                }
                (_, Some(one), _) => (Status::Ok, report::channels::health(one)),
            };
        Check::new(format!("channel {channel}"), status, detail)
    };
    config.channels.iter().map(check).collect()
}
