//! Runs the user's `gh`, which has their login.

use std::{path::PathBuf, process::Stdio};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use crate::{
    forge::answer::{Answer, Quota, TIMEOUT, body_buffer},
    model::{limits, text},
    workspace::git::Git,
};

pub struct Gh {
    /// `gh` runs in the same folder as this git, and with the same variables.
    git: Git,
    program: PathBuf,
    quota: Quota,
}

struct Printed {
    is_success: bool,
    stdout: String,
    stderr: String,
}

async fn read_ends(stream: Option<impl AsyncRead + Unpin>) -> Result<String> {
    let (mut stream, mut kept, mut piece) =
        (stream.context("gh has no pipe")?, body_buffer(), vec![0; 64 * limits::KIB]);
    while let length @ 1.. = stream.read(&mut piece).await? {
        kept.push(&piece[..length]);
    }
    Ok(kept.text())
}

impl Gh {
    pub fn new(git: Git, program: PathBuf) -> Self {
        Self { git, program, quota: Quota::default() }
    }

    async fn output(&self, args: &[&str]) -> Result<Printed> {
        let mut command = Command::from(self.git.beside(&self.program));
        for name in ["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG"] {
            command.env_remove(name);
        }
        command.env("GH_NO_UPDATE_NOTIFIER", "1").stdin(Stdio::null()).kill_on_drop(true);
        let mut child = command.args(args).spawn().context("starting gh")?;
        let printed = async {
            let (stdout, stderr) =
                tokio::try_join!(read_ends(child.stdout.take()), read_ends(child.stderr.take()))?;
            Ok(Printed {
                is_success: child.wait().await?.success(),
                stdout,
                stderr: text::one_line(&stderr, 400),
            })
        };
        tokio::time::timeout(TIMEOUT, printed).await.ok().context("gh has not answered in time")?
    }

    /// For a command that finds the repository by itself.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        let Printed { is_success, stdout, stderr } = self.output(args).await?;
        ensure!(is_success, "gh failed: {stderr}");
        Ok(stdout.trim().to_owned())
    }

    pub async fn api(&mut self, host: &str, path: &str, flags: &[&str]) -> Result<Answer> {
        self.quota.check()?;
        let Printed { is_success, stdout, stderr } =
            self.output(&[&["api", "--include", "--hostname", host, path], flags].concat()).await?;
        // gh prints the status line, and then the rest with other line endings.
        let (first, rest) = stdout.split_once('\n').unwrap_or_default();
        let status = first.strip_prefix("HTTP/").and_then(|line| line.split(' ').nth(1)?.trim().parse().ok());
        let (Some(status), Some((head, body))) = (status, rest.split_once("\r\n\r\n")) else {
            bail!("gh failed: {stderr}")
        };
        // It also fails for a GraphQL answer with errors, which the caller reads.
        ensure!(is_success || status >= 300 || path == "graphql", "gh failed: {stderr}");
        let headers = head.lines().filter_map(|line| line.split_once(':'));
        let headers = headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        self.quota.note(Answer { status, headers, body: body.to_owned() })
    }

    /// For a text with colours, which a newer gh prints only with a flag that an older one refuses.
    pub async fn download(&mut self, host: &str, path: &str) -> Result<Answer> {
        const FLAG: &str = "--allow-escape-sequences";
        let knows_it = self.run(&["api", "--help"]).await?.contains(FLAG);
        self.api(host, path, knows_it.then_some(FLAG).as_slice()).await
    }
}
