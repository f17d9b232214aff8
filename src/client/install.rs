//! Puts a binary on a host, through the same ssh or command that carries its link.

use std::{fs::File, path::Path, process::Stdio};

use anyhow::{Context, Result, bail};
use tokio::process::Command;

use super::{carrier::SSH_OPTIONS, trouble::Trouble};
use crate::{
    config::{expand_home, hosts::Host},
    model::text,
    protocol::Broken,
};

const USUAL_PLACE: &str = "~/.local/bin/pilothouse";
const MARK: &str = "pilothouse-installed:";
const DOES_NOT_RUN: i32 = 86;

/// Gives its path there. The old binary is replaced only by one that has arrived whole, and runs.
pub async fn install(host: &Host, binary: &Path) -> Result<String> {
    let file = File::open(binary).with_context(|| format!("reading {}", binary.display()))?;
    // A host's `program` has no character that a shell would act on, except for the tilde.
    let place = host.way.program.as_deref().filter(|program| program.contains('/')).unwrap_or(USUAL_PLACE);
    let script = format!(
        "set -e; to={place}; new=\"$to.$$\"; trap \"rm -f \\\"\\$new\\\"\" EXIT; mkdir -p \"${{to%/*}}\"; cat > \"$new\"; \
         [ $(wc -c < \"$new\") -eq {} ]; chmod 755 \"$new\"; \"$new\" --version || exit {DOES_NOT_RUN}; mv -f \"$new\" \"$to\"; echo; echo {MARK}\"$to\"",
        file.metadata()?.len()
    );
    let words = match &host.way.command {
        Some(command) => [command.clone(), vec!["/bin/sh".to_owned(), "-c".to_owned(), script]].concat(),
        None => {
            let options =
                SSH_OPTIONS.into_iter().chain(["ControlMaster=no"]).flat_map(|option| ["-o", option]);
            let there = format!("/bin/sh -c '{script}'");
            ["ssh"]
                .into_iter()
                .chain(options)
                .chain(["--", host.destination(), &there])
                .map(str::to_owned)
                .collect()
        }
    };
    let mut command = Command::new(expand_home(words[0].as_ref(), std::env::home_dir().as_deref()));
    let command =
        command.args(&words[1..]).env("SSH_ASKPASS_REQUIRE", "never").stdin(file).stdout(Stdio::piped());
    let output =
        command.kill_on_drop(true).output().await.with_context(|| format!("running {}", words[0]))?;
    if let Some(path) =
        String::from_utf8_lossy(&output.stdout).lines().find_map(|line| line.strip_prefix(MARK))
    {
        return Ok(text::one_line(path, 300));
    }
    let (name, said, code) = (&host.name, String::from_utf8_lossy(&output.stderr), output.status.code());
    let cause = text::one_line(
        said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("the file did not arrive whole"),
        300,
    );
    match (Trouble { host, broken: &Broken::Closed, had_answered: false, code, said: &said }).advice() {
        Some(advice) => bail!(advice),
        None if code == Some(DOES_NOT_RUN) => bail!(
            "this binary does not run on {name}, and nothing was changed there: {cause}. Give one for that machine with --from, such as that of the tarball"
        ),
        None => bail!("nothing was installed on {name}: {cause}"),
    }
}
