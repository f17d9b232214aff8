//! An agent's stdin, stdout and stderr, as its session host holds them.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    sync::{mpsc, oneshot, watch},
    task::JoinHandle,
};

use super::protocol::Output;
use crate::{model::limits, protocol::LineReader, sandbox::Streams};

const STDERR_TAIL: usize = 1500;
/// What cannot be ended, such as a command under sudo, can hold the pipes open for ever.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Pipes {
    /// Writing has a task of its own, since an agent may write while it does not read.
    writer: JoinHandle<()>,
    readers: [JoinHandle<()>; 2],
    has_ended: watch::Sender<bool>,
}

impl Pipes {
    /// `closed` is dropped when the agent has closed its stdout. Also gives the agent's ends.
    pub fn open(
        lines: mpsc::UnboundedReceiver<String>,
        outputs: mpsc::Sender<Output>,
        tail: watch::Sender<Vec<u8>>,
        closed: oneshot::Sender<()>,
    ) -> io::Result<(Self, Streams)> {
        let (stdin, to_stdin) = io::pipe()?;
        let (from_stdout, stdout) = io::pipe()?;
        let (from_stderr, stderr) = io::pipe()?;
        let has_ended = watch::Sender::new(false);
        let from_stdout = pipe::Receiver::from_owned_fd(from_stdout.into())?;
        let from_stderr = pipe::Receiver::from_owned_fd(from_stderr.into())?;
        let writer = tokio::spawn(write(pipe::Sender::from_owned_fd(to_stdin.into())?, lines));
        let readers = [
            tokio::spawn(read(from_stdout, outputs, has_ended.subscribe(), closed)),
            tokio::spawn(keep_tail(from_stderr, tail, has_ended.subscribe())),
        ];
        Ok((Self { writer, readers, has_ended }, Streams([stdin.into(), stdout.into(), stderr.into()])))
    }

    pub fn close_stdin(&self) {
        self.writer.abort();
    }

    /// Returns once all that the agent wrote is passed on. The agent must have ended.
    pub async fn drain(self) {
        self.close_stdin();
        self.has_ended.send_replace(true);
        for reader in self.readers {
            reader.await.ok();
        }
    }
}

async fn write(mut stdin: pipe::Sender, mut lines: mpsc::UnboundedReceiver<String>) {
    while let Some(line) = lines.recv().await
        && stdin.write_all((line + "\n").as_bytes()).await.is_ok()
    {}
}

async fn give_up(has_ended: &mut watch::Receiver<bool>) {
    has_ended.wait_for(|has_ended| *has_ended).await.ok();
    tokio::time::sleep(DRAIN_TIMEOUT).await;
}

async fn read(
    stdout: pipe::Receiver,
    outputs: mpsc::Sender<Output>,
    mut has_ended: watch::Receiver<bool>,
    _closed: oneshot::Sender<()>,
) {
    let mut reader = LineReader::new(stdout, limits::AGENT_LINE);
    loop {
        let first = tokio::select! {
            biased;
            line = reader.next() => line.ok().flatten(),
            () = give_up(&mut has_ended) => None,
        };
        let mut lines = Vec::from_iter(first);
        while reader.has_line() {
            lines.extend(reader.next().await.ok().flatten());
        }
        if lines.is_empty() || outputs.send(Output::Lines(lines)).await.is_err() {
            return;
        }
    }
}

async fn keep_tail(
    mut stderr: pipe::Receiver,
    tail: watch::Sender<Vec<u8>>,
    mut has_ended: watch::Receiver<bool>,
) {
    let keep = async {
        let mut chunk = [0; 4 * limits::KIB];
        while let Ok(read @ 1..) = stderr.read(&mut chunk).await {
            tail.send_modify(|tail| {
                tail.extend_from_slice(&chunk[..read]);
                tail.drain(..tail.len().saturating_sub(STDERR_TAIL));
            });
        }
    };
    tokio::select! {
        () = keep => {}
        () = give_up(&mut has_ended) => {}
    }
}
