//! Runs one command to its end, with a limit on its time and on its output.

use std::{ffi::OsString, time::Duration};

use tokio::io::AsyncReadExt;

use crate::{
    model::{limits, text},
    sandbox::Start,
};

const TIMEOUT: Duration = Duration::from_secs(600);

/// With no input, and both its outputs as one.
pub fn words(command: &str) -> Vec<OsString> {
    vec!["bash".into(), "-c".into(), format!("exec </dev/null 2>&1\n{command}").into()]
}

/// Its exit code and its output. Dropping it ends the command.
pub async fn run(start: &Start) -> (Option<i32>, String) {
    follow(start, TIMEOUT, |_| ()).await
}

/// The same, and `show` gets the output as it comes.
pub async fn follow(start: &Start, timeout: Duration, mut show: impl FnMut(&[u8])) -> (Option<i32>, String) {
    let mut output = text::Ends::new(limits::OUTPUT / 4);
    let ended = async {
        let mut child = start.spawn()?;
        // Held open, since closing it ends the child.
        let (_stdin, mut stdout, mut piece) = (child.stdin.take(), child.stdout.take(), [0; 8192]);
        while let Some(stdout) = &mut stdout
            && let length @ 1.. = stdout.read(&mut piece).await?
        {
            output.push(&piece[..length]);
            show(&piece[..length]);
        }
        anyhow::Ok(child.wait().await?.code())
    };
    match tokio::time::timeout(timeout, ended).await {
        Ok(Ok(code)) => (code, output.text()),
        Ok(Err(error)) => (None, format!("It could not be started: {error:#}")),
        Err(_) => {
            let span = text::duration(timeout.try_into().unwrap_or_default());
            (None, format!("{}\nIt was ended after {span}.", output.text()))
        }
    }
}
