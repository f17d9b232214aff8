//! Runs a child on a terminal of its own, and relays it to ours. Given our terminal itself, it
//! could type into the shell that comes after it.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    os::fd::{AsFd, AsRawFd},
    process::{ExitStatus, Stdio},
};

use anyhow::Result;
use crossterm::terminal;
use nix::{
    errno::Errno,
    fcntl::{FcntlArg, FdFlag, fcntl},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    pty::{Winsize, openpty},
    sys::termios::tcgetattr,
};
use tokio::{
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
};

use super::{Start, Streams, reaper::Lifetime};

fn size() -> io::Result<Winsize> {
    let size = terminal::window_size()?;
    Ok(Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: size.width, ws_ypixel: size.height })
}

#[expect(unsafe_code, reason = "only an ioctl sets a terminal's size")]
fn resize(master: &File) -> Result<()> {
    nix::ioctl_write_ptr_bad!(set_size, nix::libc::TIOCSWINSZ, Winsize);
    let size = size()?;
    // SAFETY: the descriptor is open, and the pointer is to a live `Winsize`.
    unsafe { set_size(master.as_raw_fd(), &size) }?;
    Ok(())
}

/// Copies piece by piece, with nothing held back.
fn relay(
    mut from: impl Read + Send + 'static,
    mut to: impl Write + Send + 'static,
) -> std::thread::JoinHandle<()> {
    std::thread::spawn(move || {
        let mut piece = [0; 8192];
        while let Ok(length @ 1..) = from.read(&mut piece)
            && to.write_all(&piece[..length]).and_then(|()| to.flush()).is_ok()
        {}
    })
}

/// What is typed until this pipe closes. Whatever comes later is for the next reader.
struct Typed(io::PipeReader);

impl Read for Typed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stdin = io::stdin();
        let mut sources =
            [self.0.as_fd(), stdin.as_fd()].map(|source| PollFd::new(source, PollFlags::POLLIN));
        while poll(&mut sources, PollTimeout::NONE) == Err(Errno::EINTR) {}
        if sources[0].any() == Some(true) { Ok(0) } else { Ok(nix::unistd::read(&stdin, buffer)?) }
    }
}

pub async fn run(start: Start) -> Result<ExitStatus> {
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return run_piped(start).await;
    }
    let ends = openpty(Some(&size()?), Some(&tcgetattr(io::stdin())?))?;
    for end in [&ends.master, &ends.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    let mut child = {
        let mut command = start.leading_a_terminal().under_reaper(Lifetime::Parent)?;
        Streams::of_terminal(ends.slave)?.give(&mut command)?;
        Command::from(command).spawn()?
    };
    let master = File::from(ends.master);
    let mut resized = signal(SignalKind::window_change())?;
    let (mut terminate, mut hangup) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    terminal::enable_raw_mode()?;
    let (ended, running) = io::pipe()?;
    let input = relay(Typed(ended), master.try_clone()?);
    let output = relay(master.try_clone()?, io::stdout());
    let status = loop {
        tokio::select! {
            status = child.wait() => break status,
            _ = resized.recv() => drop(resize(&master)),
            _ = terminate.recv() => end(&child),
            _ = hangup.recv() => end(&child),
        }
    };
    drop(running);
    output.join().ok();
    input.join().ok();
    terminal::disable_raw_mode().ok();
    Ok(status?)
}

fn end(child: &Child) {
    if let Some(id) = child.id() {
        nix::sys::signal::kill(
            nix::unistd::Pid::from_raw(id.cast_signed()),
            nix::sys::signal::Signal::SIGTERM,
        )
        .ok();
    }
}

/// For scripts. The child gets pipes, even for a stream of ours that is a terminal.
async fn run_piped(start: Start) -> Result<ExitStatus> {
    let (out, to_out) = io::pipe()?;
    let (errors, to_errors) = io::pipe()?;
    let input = if io::stdin().is_terminal() { Stdio::null() } else { Stdio::inherit() };
    let mut child = Command::from(start.under_reaper(Lifetime::Parent)?)
        .stdin(input)
        .stdout(to_out)
        .stderr(to_errors)
        .spawn()?;
    let relays = [relay(out, io::stdout()), relay(errors, io::stderr())];
    let status = child.wait().await?;
    relays.into_iter().for_each(|relay| drop(relay.join()));
    Ok(status)
}
