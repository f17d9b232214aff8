//! Puts a binary on a host, through the same ssh or command that carries its link.

use std::{fs::File, path::Path, process::Stdio};

use anyhow::{Context, Result, bail};

use super::{failure::LinkFailure, ssh};
use crate::{config::hosts::Host, model::text, protocol::Broken};

const DEFAULT_PATH: &str = "~/.local/bin/pilothouse";
const MARK: &str = "pilothouse-installed:";
const DOES_NOT_RUN: i32 = 86;

/// Gives the binary's path on the host. An old binary is replaced only by one that has arrived whole and runs.
pub async fn install(host: &Host, binary: &Path) -> Result<String> {
    let file = File::open(binary).with_context(|| format!("reading {}", binary.display()))?;
    // A host's `program` has no character that a shell would act on, except for the tilde.
    let place = host.way.program.as_deref().filter(|program| program.contains('/')).unwrap_or(DEFAULT_PATH);
    let script = format!(
        "set -e; to={place}; new=\"$to.$$\"; trap \"rm -f \\\"\\$new\\\"\" EXIT; mkdir -p \"${{to%/*}}\"; cat > \"$new\"; \
         [ $(wc -c < \"$new\") -eq {} ]; chmod 755 \"$new\"; \"$new\" --version || exit {DOES_NOT_RUN}; mv -f \"$new\" \"$to\"; echo; echo {MARK}\"$to\"",
        file.metadata()?.len()
    );
    let words = match &host.way.command {
        Some(command) => [command.clone(), vec!["/bin/sh".to_owned(), "-c".to_owned(), script]].concat(),
        None => ssh::words(host, Some("ControlMaster=no"), &format!("/bin/sh -c '{script}'")),
    };
    let mut command = ssh::command(&words);
    command.stdin(file).stdout(Stdio::piped());
    let output =
        command.kill_on_drop(true).output().await.with_context(|| format!("running {}", words[0]))?;
    if let Some(path) =
        String::from_utf8_lossy(&output.stdout).lines().find_map(|line| line.strip_prefix(MARK))
    {
        return Ok(text::one_line(path, 300));
    }
    let name = &host.name;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let code = output.status.code();
    let cause = text::one_line(
        stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("the file did not arrive whole"),
        300,
    );
    match (LinkFailure { host, broken: &Broken::Closed, had_answered: false, code, output: &stderr }).advice()
    {
        Some(advice) => bail!(advice),
        None if code == Some(DOES_NOT_RUN) => bail!(
            "this binary does not run on {name}, and nothing was changed there: {cause}. Give one for that machine with --from, such as that of the tarball"
        ),
        None => bail!("nothing was installed on {name}: {cause}"),
    }
}
