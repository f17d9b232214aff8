//! Does two things for a sandbox with the user's logins, which stay outside: reads with `gh`, and pushes that were allowed.
//!
//! Any process of the sandbox can call it, so it believes nothing of a call, and runs nothing that an agent can have written.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::{io::AsyncReadExt, task::spawn_blocking};

use crate::{
    config::{own_file, replace_file},
    daemon::{settings::Settings, user_git::project_git},
    model::{CallId, Destination, Effect, Environment, MountKind, Pattern, Push, Rule, Session, limits},
    policy::{Brokered, gh, remote_destination, secrets},
    protocol::{BROKER_SCHEME, BrokerCall, BrokerReply, PushOptions, RefUpdate},
    sandbox::{self, Start},
    workspace::git::{self, Git},
};

const PROGRAMS_INSIDE: &str = "/run/pilothouse/bin";
const FOLDER_INSIDE: &str = "/run/pilothouse/push";
/// The file in that folder with git's settings that divert a push.
const DIVERSIONS: &str = "config";
const TIMEOUT: Duration = Duration::from_secs(1800);

/// The pushes that are allowed, each while its call runs.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AllowedPushes(pub Vec<(Option<CallId>, Push)>);

impl AllowedPushes {
    /// `shown` is an address without its login.
    fn to(&self, shown: &str) -> impl Iterator<Item = &Push> {
        self.0.iter().map(|(_, push)| push).filter(move |push| secrets::scrub(&push.address) == shown)
    }
}

#[derive(Clone)]
pub struct Broker {
    pub brokered: Brokered,
    pub session: Session,
    pub shell: Arc<Environment>,
    pub settings: Settings,
}

impl Broker {
    fn folder(&self) -> PathBuf {
        self.settings.paths.session_folder(&self.session).join("push")
    }

    /// Puts its programs first on the sandbox's PATH, and has git there read the diversions.
    pub fn mount(&self, start: &mut Start) -> Result<()> {
        let Some(inside) = &mut start.containment else { return Ok(()) };
        let pushes = !self.brokered.remotes.is_empty();
        let names = [
            self.brokered.has_gh.then(|| "gh".into()),
            pushes.then(|| format!("git-remote-{BROKER_SCHEME}")),
        ];
        for name in names.iter().flatten() {
            inside.plan.add(
                &Path::new(PROGRAMS_INSIDE).join(name),
                MountKind::ReadOnly(own_file()?),
                "the broker",
            );
        }
        for name in ["PATH", "PILOTHOUSE_PATH"] {
            start
                .variables
                .0
                .entry(name.into())
                .and_modify(|path| path.insert_str(0, &format!("{PROGRAMS_INSIDE}:")));
        }
        if pushes {
            self.divert(&AllowedPushes::default())?;
            inside.plan.add(FOLDER_INSIDE.as_ref(), MountKind::ReadOnly(self.folder()), "the broker");
            let settings = start.variables.0.entry("GIT_CONFIG_PARAMETERS".into()).or_default();
            *settings = format!("{settings} 'include.path={FOLDER_INSIDE}/{DIVERSIONS}'").trim().to_owned();
        }
        Ok(())
    }

    /// Has git inside push to these through the broker, and to all others by itself. It blocks.
    pub fn divert(&self, allowed: &AllowedPushes) -> Result<()> {
        let section = |(_, Push { address, is_push_url, .. }): &(_, Push)| {
            // git prints the new address, so that has no login.
            let key = if *is_push_url { "insteadOf" } else { "pushInsteadOf" };
            let shown = secrets::scrub(address);
            format!("[url \"{BROKER_SCHEME}::{shown}\"]\n\t{key} = \"{address}\"\n")
        };
        replace_file(
            &self.folder().join(DIVERSIONS),
            allowed.0.iter().map(section).collect::<String>().as_bytes(),
        )
    }

    pub async fn answer(self, line: &str, allowed: AllowedPushes) -> Result<String> {
        let done = async {
            match serde_json::from_str(line)? {
                BrokerCall::Gh(args) => self.gh(args).await,
                BrokerCall::ListRefs { address } => {
                    run(self.transfer(&address, &allowed, &["ls-remote", "--refs"])?).await
                }
                BrokerCall::Push { address, updates, options } => {
                    self.push(&address, &allowed, updates, options).await
                }
            }
        };
        let refusal = |error| BrokerReply {
            code: 1,
            stdout: String::new(),
            stderr: format!("pilothouse: {error:#}\n"),
        };
        Ok(serde_json::to_string(&done.await.unwrap_or_else(refusal))?)
    }

    fn git(&self) -> Result<Git> {
        project_git(&self.shell, &self.session.workspace)
    }

    /// git's command for a remote that is allowed.
    fn transfer(&self, shown: &str, allowed: &AllowedPushes, args: &[&str]) -> Result<Command> {
        let Push { address, .. } =
            allowed.to(shown).next().with_context(|| format!("no push to {shown} is allowed now"))?;
        // An agent can give a remote any name that it can guess, even one that looks like an address.
        let remote = uuid::Uuid::new_v4().simple().to_string();
        let git =
            self.git()?.with("GIT_DIR", self.session.workspace.join(".git")).with("GIT_NO_LAZY_FETCH", "1");
        let git = git.with("PILOTHOUSE_REMOTE", address);
        let named = format!("--config-env=remote.{remote}.url=PILOTHOUSE_REMOTE");
        Ok(git.command(
            &[&[named.as_str(), "-c", "advice.pushUpdateRejected=false"], args, &["--", &remote]].concat(),
        ))
    }

    /// The full names of a checkout's branch and of its upstream.
    async fn current_branch(&self, checkout: &Path) -> Result<Vec<String>> {
        let git = self.git()?.confined_to(&self.session.workspace);
        let checkout = checkout.to_owned();
        let look = move || {
            let branch = git::branch(&checkout)?;
            let upstream = git.text(&["config", &format!("branch.{branch}.merge")]).ok();
            Some(upstream.into_iter().chain([format!("refs/heads/{branch}")]).collect())
        };
        Ok(spawn_blocking(look).await?.unwrap_or_default())
    }

    async fn push(
        &self,
        shown: &str,
        allowed: &AllowedPushes,
        updates: Vec<RefUpdate>,
        options: PushOptions,
    ) -> Result<BrokerReply> {
        let leases = options.leases.iter().map(|lease| format!("--force-with-lease={lease}"));
        let more =
            Vec::from_iter(leases.chain(options.for_server.iter().map(|one| format!("--push-option={one}"))));
        let mut args = vec![
            "push",
            "--porcelain",
            "--no-verify",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
        ];
        args.extend(options.is_dry_run.then_some("--dry-run"));
        args.extend(options.is_atomic.then_some("--atomic"));
        args.extend(more.iter().map(String::as_str));
        let (mut command, mut pushes) = (self.transfer(shown, allowed, &args)?, Vec::new());
        for push in allowed.to(shown) {
            pushes.push((push, self.current_branch(&push.checkout).await?));
        }
        ensure!(!updates.is_empty(), "the push names no ref");
        for RefUpdate { object, name, is_forced } in updates {
            let covers = |(push, current): &&(&Push, Vec<String>)| {
                push.refs.iter().any(|refs| refs.cover(&name, current))
            };
            let covering = Vec::from_iter(pushes.iter().filter(covers));
            ensure!(!covering.is_empty(), "the push that was allowed does not name {name}");
            let overwrites = is_forced || object.is_none() || !options.leases.is_empty();
            ensure!(
                !overwrites || covering.iter().any(|(push, _)| push.overwrites),
                "the push that was allowed neither forces nor deletes"
            );
            let object = object.unwrap_or_default();
            ensure!(
                object.chars().all(|c| c.is_ascii_hexdigit())
                    && name.starts_with("refs/")
                    && !name.contains([':', '*']),
                "{name} is no plain ref"
            );
            command.arg(format!("{}{object}:{name}", if is_forced { "+" } else { "" }));
        }
        let mut reply = run(command).await?;
        // git in the sandbox prints this line itself.
        reply.stderr = reply
            .stderr
            .split_inclusive('\n')
            .filter(|line| !line.starts_with("error: failed to push"))
            .collect();
        Ok(reply)
    }

    async fn gh(&self, args: Vec<String>) -> Result<BrokerReply> {
        let named = gh::read(&args)
            .context("gh has no login in this sandbox, and only its reads work without the grant `gh`")?;
        let own = self.clone();
        let (stand_in, git, program) = spawn_blocking(move || own.stand_in()).await??;
        let gh = |args: &[&str]| {
            let mut gh = git.within(stand_in.path()).beside(&program);
            gh.args(args).envs([("GH_PROMPT_DISABLED", "1"), ("GH_NO_UPDATE_NOTIFIER", "1")]);
            gh.env_remove("GH_DEBUG").env_remove("DEBUG").env_remove("GH_FORCE_TTY");
            gh
        };
        let default_host = self.shell.get("GH_HOST").unwrap_or(gh::DEFAULT_HOST);
        let remotes =
            || self.brokered.remotes.iter().filter_map(|(_, url)| Some((remote_destination(url)?.host, url)));
        let hosts = Vec::from_iter(remotes().map(|(host, _)| host).chain([default_host.to_owned()]));
        self.check_rules(&hosts)?;
        for gh::Repo { host, name } in named {
            let host = host.as_deref().unwrap_or(default_host);
            ensure!(
                hosts.iter().any(|known| known == host),
                "{host} is not the host of this project's remotes"
            );
            let is_it = |url: &str| {
                let path = url.trim_end_matches('/').trim_end_matches(".git").to_lowercase();
                path.strip_suffix(&name.to_lowercase()).is_some_and(|before| before.ends_with(['/', ':']))
            };
            if !remotes().any(|(_, url)| is_it(url)) {
                let found =
                    run(gh(&["api", &format!("repos/{name}"), "--hostname", host, "--jq", ".private"]))
                        .await?;
                ensure!(
                    found.code == 0 && found.stdout.trim() != "true",
                    "{name} is neither this project's repository nor a public one, so reading it needs the grant `gh`"
                );
            }
        }
        run(gh(&Vec::from_iter(args.iter().map(String::as_str)))).await
    }

    fn check_rules(&self, hosts: &[String]) -> Result<()> {
        let names = hosts.iter().flat_map(|host| [host.clone(), format!("api.{host}")]);
        let places = Vec::from_iter(names.filter_map(|host| Destination::new(&host, 443)));
        let forbids = |rule: &&Rule| {
            rule.effect != Effect::Allow
                && matches!(&rule.pattern, Pattern::Net(host) if places.iter().any(|place| host.catches(place)))
        };
        let latest = self.settings.latest();
        let rules = latest.rules.of(&self.session).map_err(|mistake| anyhow::anyhow!("{mistake}"))?;
        rules
            .into_iter()
            .find(forbids)
            .map_or(Ok(()), |rule| anyhow::bail!("the rule `{}` keeps gh from its host", rule.pattern))
    }

    /// An empty repository with the project's remotes and the session's branch, in which gh finds what is meant.
    fn stand_in(&self) -> Result<(tempfile::TempDir, Git, PathBuf)> {
        let Session { workspace, .. } = &self.session;
        let program = sandbox::find_program("gh", &self.shell, workspace).context("gh is not installed")?;
        let (folder, git) = (tempfile::tempdir_in(&self.settings.paths.data)?, self.git()?);
        let empty = git.within(folder.path());
        let branch = git::branch(workspace).unwrap_or_else(|| "HEAD".into());
        empty.text(&["init", "--quiet", "--template="])?;
        empty.text(&["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")]).ok();
        let project = git.within(self.session.origin());
        for (name, address) in &self.brokered.remotes {
            empty.text(&["config", "--add", &format!("remote.{name}.url"), &secrets::scrub(address)])?;
            let chosen = format!("remote.{name}.gh-resolved");
            if project.text(&["config", &chosen]).is_ok_and(|value| value == "base") {
                empty.text(&["config", &chosen, "base"])?;
            }
        }
        Ok((folder, git, program))
    }
}

async fn run(mut command: Command) -> Result<BrokerReply> {
    command.stdin(Stdio::null());
    let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("it has no pipes")?;
    let finish = async {
        let (stdout, stderr) = tokio::try_join!(read(stdout), read(stderr))?;
        let code = child.wait().await?.code().and_then(|code| code.try_into().ok()).unwrap_or(1);
        Ok(BrokerReply { code, stdout, stderr: secrets::Masker::default().masked(stderr) })
    };
    tokio::time::timeout(TIMEOUT, finish).await.context("it has taken over half an hour")?
}

async fn read(stream: impl AsyncReadExt + Unpin) -> Result<String> {
    let mut bytes = Vec::new();
    stream.take(limits::BROKERED as u64 + 1).read_to_end(&mut bytes).await?;
    ensure!(
        bytes.len() <= limits::BROKERED,
        "it prints more than {} MiB; ask for less",
        limits::BROKERED / limits::MIB
    );
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
