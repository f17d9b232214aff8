//! Checks the settings, the store, the daemon and each agent, and says how to mend what fails.
//! It starts no daemon and changes nothing unless it is told to repair.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use serde::Serialize;

use super::print::Printer;
use crate::{
    agent,
    client::Client,
    command::report,
    config::{
        Config, DriverKind, Paths,
        channels::{ChannelSettings, Service},
        hosts,
        knowledge::Knowledge,
        rules::RuleFile,
        theme::Theme,
    },
    model::{Effect, Environment, NetworkMode, Rule, SandboxLevel, Scope, chat::Channel, text},
    profile::{self, Profile},
    protocol::{Arrival, ChannelOp, Reply, Request},
    sandbox::{self, KernelLimit, Start},
    store::{self, Database, Repair},
    workspace::{
        Place, checkpoint,
        git::{self, Git},
    },
};

const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warn,
    Fail,
}

#[derive(Serialize)]
struct Check {
    check: String,
    status: Status,
    detail: String,
}

impl Check {
    fn new(check: impl Into<String>, status: Status, detail: impl Into<String>) -> Self {
        Self { check: check.into(), status, detail: detail.into() }
    }

    fn of(check: &str, result: Result<String>) -> Self {
        result.map_or_else(
            |error| Self::new(check, Status::Fail, format!("{error:#}")),
            |detail| Self::new(check, Status::Ok, detail),
        )
    }
}

pub async fn run(paths: &Paths, repair: bool, out: Printer) -> Result<ExitCode> {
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
    for spec in agents {
        checks.extend(agent(&Profile { spec, shell: shell.clone() }).await);
    }
    out.either(&checks, || table(&checks))?;
    Ok(if checks.iter().any(|check| check.status == Status::Fail) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn table(checks: &[Check]) -> String {
    let width = checks.iter().map(|check| check.check.len()).max().unwrap_or(0);
    let row = |Check { check, status, detail }: &Check| {
        let mark = match status {
            Status::Ok => "✓ ok  ",
            Status::Warn => "! warn",
            Status::Fail => "✗ fail",
        };
        format!("{mark}  {check:width$}  {}", detail.replace('\n', "\n          "))
    };
    checks.iter().map(row).collect::<Vec<_>>().join("\n")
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

async fn agent(profile: &Profile) -> Vec<Check> {
    let spec = &profile.spec;
    let name = &spec.name;
    let program = match profile.program() {
        Ok(_) if spec.scripted => {
            return vec![Check::new(
                name,
                Status::Ok,
                "scripted: it plays SAY, RUN, WRITE and SLEEP lines, with no model",
            )];
        }
        Ok(program) => program,
        Err(missing) => return vec![Check::new(name, Status::Warn, missing.to_string())],
    };
    let mut checks = vec![installed(profile, &program).await];
    if let Some(args) = &spec.login_check {
        let (status, detail) = match (probe(profile, &program, args).await, profile.own_provider()) {
            (_, Some((provider, Some(variable)))) if profile.shell.get(&variable).is_none() => (
                Status::Fail,
                format!("set to use the provider {provider}, whose key is missing. Export {variable}."),
            ),
            (Ok(_), _) => (Status::Ok, "logged in".to_owned()),
            (Err(_), Some((provider, _))) => {
                (Status::Ok, format!("set to use the provider {provider}, whose key is not checked"))
            }
            (Err(_), None) => (Status::Fail, format!("not logged in. {}.", spec.login_hint)),
        };
        checks.push(Check::new(format!("{name} login"), status, detail));
    }
    let cautions = spec.cautions();
    if !cautions.is_empty() {
        checks.push(Check::new(format!("{name} limits"), Status::Warn, cautions.join("\n")));
    }
    let (status, detail) = match spec.exceptions.as_deref() {
        _ if spec.driver == DriverKind::Generic => (Status::Warn, "none: it acts without asking".to_owned()),
        None => (
            Status::Warn,
            "it asks only about what it chooses to; its entry lists no `exceptions`".to_owned(),
        ),
        Some([]) => (Status::Ok, "every command, edit and MCP call is judged".to_owned()),
        Some(all) => (
            Status::Ok,
            format!(
                "every command, edit and MCP call is judged, with these exceptions:\n- {}.",
                all.join(".\n- ")
            ),
        ),
    };
    checks.push(Check::new(format!("{name} approvals"), status, detail));
    checks
}

async fn installed(profile: &Profile, program: &Path) -> Check {
    let spec = &profile.spec;
    let found = format!("{} at {}", spec.title, program.display());
    if spec.tested_version.is_none() {
        return Check::new(&spec.name, Status::Ok, found);
    }
    let (status, detail) =
        match probe(profile, program, &["--version".to_owned()]).await.map(|said| agent::find_version(&said))
        {
            Ok(Some(version)) => match spec.for_driver().doubt_about(&version) {
                None => (Status::Ok, format!("{found}, version {version}")),
                Some(doubt) => (Status::Warn, doubt),
            },
            Ok(None) => (Status::Warn, format!("{found} does not give its version. {}.", spec.install_hint)),
            Err(error) => (Status::Fail, format!("{found} does not run: {error:#}. {}.", spec.install_hint)),
        };
    Check::new(&spec.name, status, detail)
}

/// What the agent prints for `args`, with the variables that a session would give it.
async fn probe(profile: &Profile, program: &Path, args: &[String]) -> Result<String> {
    let words =
        std::iter::once(program.as_os_str().to_owned()).chain(profile.args(args).into_iter().map(Into::into));
    let mut child =
        Start::plain(words, Path::new("/"), profile.variables(&profile.referred(None))).spawn()?;
    // Held open, since closing it ends the child.
    let _stdin = child.stdin.take();
    let output =
        tokio::time::timeout(TIMEOUT, child.wait_with_output()).await.context("it did not answer")??;
    anyhow::ensure!(
        output.status.success(),
        "{}",
        text::one_line(&String::from_utf8_lossy(&output.stderr), 200)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
