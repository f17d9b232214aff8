//! The cockpit on scratch repositories and a scratch home, with scripted agents. All of it runs in children that
//! know only the scratch home, so nothing can reach the user's.

use std::{
    path::Path,
    process::{ExitCode, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::process::Command;

use super::print;
use crate::{
    client::Client,
    cockpit,
    config::{Paths, assets, replace_file},
    model::Environment,
    protocol::{Listing, Reply, Request},
    sandbox::{self, OWN_BINARY, Start},
};

/// The variables, by their start, that say what the terminal can do and where programs are.
const KEPT_VARIABLES: [&str; 13] = [
    "PATH", "TERM", "COLOR", "NO_COLOR", "LANG", "LC_", "TZ", "TMUX", "SSH_TTY", "SHELL", "USER", "EDITOR",
    "VISUAL",
];
const FIRST_CARD_TIMEOUT: Duration = Duration::from_secs(20);
const IDENTITY: &str = "[user]\nname = Demo\nemail = demo@example.com\n[init]\ndefaultBranch = main\n";

pub async fn run() -> Result<ExitCode> {
    cockpit::check_terminal()?;
    let mut ended = std::pin::pin!(cockpit::fatal_signal()?);
    let scratch =
        tempfile::Builder::new().prefix("pilothouse-demo-").tempdir().context("making a scratch folder")?;
    let home = scratch.path().canonicalize()?;
    let paths = Paths::under(&home.join("pilothouse"));
    let shop = home.join("shop");
    let variables = variables(&home);
    let command = |program: &str, args: &[&str]| {
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(&variables.0).current_dir(&shop).kill_on_drop(true);
        command
    };
    for (name, content) in assets::demo().into_iter().chain([(Path::new(".gitconfig"), IDENTITY.as_bytes())])
    {
        replace_file(&home.join(name), content)?;
    }
    for project in [&shop, &home.join("website")] {
        for args in [&["init"][..], &["add", "."], &["commit", "-m", "Open the shop"]] {
            let mut git = command("git", args);
            git.current_dir(project);
            succeed(git).await.context("the demo needs git")?;
        }
    }
    // The reaper ends the daemon and all its agents when this process goes, however that happens.
    let mut daemon = Start::plain([OWN_BINARY, "daemon", "run"], &home, variables.clone()).spawn()?;
    let lifeline = daemon.stdin.take();
    let setup = async {
        while Client::find(&paths).await?.is_none() {
            ensure!(daemon.try_wait()?.is_none(), "the demo's daemon did not start");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        succeed(command(OWN_BINARY, &["exec", &std::fs::read_to_string(home.join("script"))?])).await?;
        // The cockpit selects the first row, so it opens once the session that asks has moved there.
        let mut client = Client::find(&paths).await?.context("the demo's daemon has gone")?;
        let cards = Request::List { listing: Listing::Approvals, after: 0 };
        let began = Instant::now();
        while began.elapsed() < FIRST_CARD_TIMEOUT
            && matches!(client.call(cards.clone()).await?, Reply::Approvals(page) if page.items.is_empty())
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    };
    let run_cockpit = async {
        tokio::select! {
            ready = setup => ready.context("setting up the demo")?,
            number = &mut ended => return Ok(128 + number),
        }
        let mut cockpit = command(OWN_BINARY, &[]);
        sandbox::end_with_us(&mut cockpit);
        let mut cockpit = cockpit.spawn()?;
        let status = tokio::select! {
            status = cockpit.wait() => status?,
            _ = &mut ended => {
                cockpit.id().map(|pid| kill(Pid::from_raw(pid.cast_signed()), Signal::SIGTERM)).transpose()?;
                cockpit.wait().await?
            }
        };
        anyhow::Ok(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1))
    };
    let code = run_cockpit.await;
    // The cockpit may have started a second daemon, which has no reaper.
    super::daemon::stop(&paths).await.ok();
    drop(lifeline);
    daemon.wait().await?;
    scratch.close().with_context(|| format!("removing {}", home.display()))?;
    code.inspect(|_| print::note("the demo is over, and its files are gone")).map(ExitCode::from)
}

fn variables(home: &Path) -> Environment {
    let mut variables = Environment::current();
    variables.0.retain(|name, _| KEPT_VARIABLES.iter().any(|start| name.starts_with(start)));
    let places = [
        ("HOME", home.to_owned()),
        ("TMPDIR", home.to_owned()),
        ("PILOTHOUSE_HOME", home.join("pilothouse")),
    ];
    variables.0.extend(places.map(|(name, path)| (name.to_owned(), path.display().to_string())));
    variables
}

async fn succeed(mut command: Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
