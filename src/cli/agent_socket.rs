//! What an agent runs to reach its agent socket: an MCP server, or one hook.

use std::{
    ffi::OsString,
    io::{self, BufRead, BufReader, IoSlice, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result, ensure};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use super::print;
use crate::{config::SocketName, protocol::Purpose};

/// By this exit code, a hook blocks the call that it is about.
const BLOCK: u8 = 2;

/// None unless `args` are `agent-socket PURPOSE SOCKET`. It avoids clap, whose start-up would delay every hook.
pub fn run_stage(args: &[OsString]) -> Option<ExitCode> {
    let [stage, purpose, socket] = args else { return None };
    let purpose = purpose.to_str()?.parse().ok().filter(|_| stage == "agent-socket")?;
    Some(run(purpose, socket.as_ref()))
}

fn run(purpose: Purpose, socket: &Path) -> ExitCode {
    let connected = (|| {
        let stream =
            UnixStream::connect(SocketName::of(socket)?.path).context("Pilothouse cannot be reached")?;
        if purpose == Purpose::Tools { hand_over(stream) } else { hook(stream) }
    })();
    connected
        .inspect_err(|error| print::note(&format!("{error:#}")))
        .map_or(BLOCK.into(), |()| ExitCode::SUCCESS)
}

/// The session host gets our stdin and stdout, and serves the agent on them. This process must only last until
/// the host hangs up, which `cat` does in a fifth of the memory.
fn hand_over(mut stream: UnixStream) -> Result<()> {
    let (stdin, stdout) = (io::stdin(), io::stdout());
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let streams = [stdin.as_fd(), stdout.as_fd()];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(&streams));
    sendmsg(&stream, &[IoSlice::new(&[Purpose::Tools as u8])], &mut rights, SendFlags::empty())?;
    stream.read_exact(&mut [0]).context("Pilothouse has refused the connection")?;
    // An absolute path, since PATH can lead into the workspace. If the exec fails, this process waits instead.
    drop(Command::new("/bin/cat").stdin(OwnedFd::from(stream.try_clone()?)).stdout(Stdio::null()).exec());
    Ok(io::copy(&mut stream, &mut io::sink()).map(drop)?)
}

fn hook(mut stream: UnixStream) -> Result<()> {
    let (mut event, mut answer) = (String::new(), String::new());
    stream.write_all(&[Purpose::Hook as u8])?;
    io::stdin().read_to_string(&mut event)?;
    stream.write_all(format!("{}\n", event.replace('\n', " ")).as_bytes())?;
    ensure!(BufReader::new(stream).read_line(&mut answer)? > 0, "Pilothouse gave no answer");
    Ok(io::stdout().write_all(answer.as_bytes())?)
}
