//! What an agent runs to reach its agent socket: a relay for MCP, or one hook.

use std::{
    ffi::OsString,
    io::{self, BufRead, BufReader, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};

use super::print;
use crate::{config::SocketName, protocol::Purpose};

/// By this exit code, a hook blocks the call that it is about.
const BLOCK: u8 = 2;

/// None unless `args` ask for this. The grammar is not built for it, since that would double the relay's memory.
pub fn run_stage(args: &[OsString]) -> Option<ExitCode> {
    let [stage, purpose, socket] = args else { return None };
    let purpose = purpose.to_str()?.parse().ok().filter(|_| stage == "agent-socket")?;
    Some(run(purpose, socket.as_ref()))
}

fn run(purpose: Purpose, socket: &Path) -> ExitCode {
    let connected = (|| {
        let mut stream =
            UnixStream::connect(SocketName::of(socket)?.path).context("Pilothouse cannot be reached")?;
        stream.write_all(&[purpose as u8])?;
        if purpose == Purpose::Tools { relay(stream) } else { hook(stream) }
    })();
    connected
        .inspect_err(|error| print::note(&format!("{error:#}")))
        .map_or(BLOCK.into(), |()| ExitCode::SUCCESS)
}

fn relay(stream: UnixStream) -> Result<()> {
    let mut sending = stream.try_clone()?;
    std::thread::spawn(move || {
        io::stdin()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sending.write_all(format!("{line}\n").as_bytes()))
            .ok();
        sending.shutdown(Shutdown::Write)
    });
    Ok(BufReader::new(stream).lines().try_for_each(|line| writeln!(io::stdout(), "{}", line?))?)
}

fn hook(mut stream: UnixStream) -> Result<()> {
    let (mut event, mut answer) = (String::new(), String::new());
    io::stdin().read_to_string(&mut event)?;
    stream.write_all(format!("{}\n", event.replace('\n', " ")).as_bytes())?;
    ensure!(BufReader::new(stream).read_line(&mut answer)? > 0, "Pilothouse gave no answer");
    Ok(io::stdout().write_all(answer.as_bytes())?)
}
