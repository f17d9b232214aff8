//! Runs one command beside the agent to its end, with a limit on its time and on its output.

use std::{fs::File, io};

use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    sync::{mpsc, oneshot},
};

use super::{
    program::{Job, Jobs},
    protocol::{FromHost, Output, SideCommand},
};
use crate::{
    model::{limits, text},
    sandbox::Streams,
};

/// Starts the command now. Dropping the returned future ends it.
pub fn run(
    command: SideCommand,
    jobs: &Jobs,
    progress: mpsc::Sender<FromHost>,
) -> impl Future<Output = Output> + use<> {
    let (id, timeout) = (command.id, command.timeout);
    let start = || {
        let (stdin, lifeline) = io::pipe()?;
        let (from_stdout, stdout) = io::pipe()?;
        let streams =
            Streams([stdin.into(), stdout.into(), File::options().write(true).open("/dev/null")?.into()]);
        let (ended, status) = oneshot::channel();
        jobs.send(Job::Run(command, streams, ended));
        anyhow::Ok((lifeline, pipe::Receiver::from_owned_fd(from_stdout.into())?, status))
    };
    let started = start();
    async move {
        let mut output = text::Ends::new(limits::OUTPUT / 4);
        let ended = async {
            // Its reaper ends it when the lifeline closes.
            let (_lifeline, mut stdout, status) = started?;
            let mut piece = vec![0; 8 * limits::KIB];
            while let length @ 1.. = stdout.read(&mut piece).await? {
                output.push(&piece[..length]);
                let text = String::from_utf8_lossy(&piece[..length]).into_owned();
                // Output that comes faster than it is shown is left to the result.
                progress.try_send(FromHost::Progress { command: id, text }).ok();
            }
            status.await?
        };
        let (code, output) = match tokio::time::timeout(timeout, ended).await {
            Ok(Ok(status)) => (Some(status.into()), output.text()),
            Ok(Err(error)) => (None, format!("It could not be started: {error:#}")),
            Err(_) => {
                let span = text::duration(timeout.try_into().unwrap_or_default());
                (None, format!("{}\nIt was ended after {span}.", output.text()))
            }
        };
        Output::Ran { command: id, code, output }
    }
}
