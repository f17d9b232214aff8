//! Asks each agent for its version and its login.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};

use super::check::{Check, Status};
use crate::{agent, config::DriverKind, model::text, profile::Profile, sandbox::Start};

const TIMEOUT: Duration = Duration::from_secs(20);

pub async fn check(profile: &Profile) -> Vec<Check> {
    let spec = &profile.spec;
    let name = &spec.name;
    let program = match profile.program() {
        Ok(_) if spec.scripted => {
            return vec![
                Check::new(
                    name,
                    Status::Ok,
                    "scripted: it plays SAY, RUN, WRITE and SLEEP lines, with no model",
                )
                .verbose_only(),
            ];
        }
        Ok(program) => program,
        Err(missing) => return vec![Check::new(name, Status::Warn, missing.to_string()).verbose_only()],
    };
    let mut checks = vec![installed(profile, &program).await];
    checks.extend(login(profile, &program).await);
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
    let approvals = Check::new(format!("{name} approvals"), status, detail);
    checks.push(if status == Status::Ok { approvals.verbose_only() } else { approvals });
    checks
}

/// None if the agent has no command that checks its login.
pub async fn login(profile: &Profile, program: &Path) -> Option<Check> {
    let spec = &profile.spec;
    let (status, detail) =
        match (probe(profile, program, spec.login_check.as_ref()?).await, profile.own_provider()) {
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
    Some(Check::new(format!("{} login", spec.name), status, detail))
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
