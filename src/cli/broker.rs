//! What a sandbox runs to reach the broker: this binary, under the names `gh` and `git-remote-pilothouse`.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    daemon::AGENT_SOCKET_INSIDE,
    protocol::{self, BROKER_SCHEME, BrokerCall, BrokerReply, Purpose, PushOptions, RefUpdate},
    workspace::git::succeed,
};

/// None unless the binary was started under one of those names.
pub fn run_stage() -> Option<Result<u8>> {
    let started_as = std::env::args_os().next()?;
    let args = || Vec::from_iter(std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()));
    match Path::new(&started_as).file_name()?.to_str()? {
        "gh" => Some(gh(args())),
        name if name.strip_prefix("git-remote-") == Some(BROKER_SCHEME) => Some(remote_helper(args().pop()?)),
        _ => None,
    }
}

/// Prints the reply's stderr, and leaves the rest to the caller.
fn call(call: &BrokerCall) -> Result<BrokerReply> {
    let mut stream = UnixStream::connect(AGENT_SOCKET_INSIDE).context("Pilothouse cannot be reached")?;
    stream.write_all(&[vec![Purpose::Broker as u8], protocol::encode(call)?].concat())?;
    let mut line = String::new();
    ensure!(BufReader::new(stream).read_line(&mut line)? > 0, "Pilothouse gave no answer");
    let reply: BrokerReply = serde_json::from_str(&line)?;
    io::stderr().write_all(reply.stderr.as_bytes())?;
    Ok(reply)
}

fn gh(args: Vec<String>) -> Result<u8> {
    let reply = call(&BrokerCall::Gh(args))?;
    io::stdout().write_all(reply.stdout.as_bytes())?;
    Ok(reply.code)
}

/// Speaks the protocol of gitremote-helpers(7), so git itself runs the hooks and updates its own refs, inside.
fn remote_helper(address: String) -> Result<u8> {
    let mut options = PushOptions::default();
    let mut updates = Vec::new();
    let mut out = io::stdout().lock();
    for line in io::stdin().lines() {
        let line = line?;
        let answer = match line.split_once(' ').unwrap_or((&line, "")) {
            ("capabilities", _) => "push\noption\n\n".to_owned(),
            ("option", option) => if set(&mut options, option) { "ok\n" } else { "unsupported\n" }.to_owned(),
            ("list", _) => match call(&BrokerCall::ListRefs { address: address.clone() })? {
                BrokerReply { code: 0, stdout, .. } => stdout.replace('\t', " ") + "\n",
                failed => return Ok(failed.code),
            },
            ("push", refspec) => {
                updates.push(update(refspec)?);
                continue;
            }
            ("", _) if updates.is_empty() => break,
            ("", _) => {
                let names = Vec::from_iter(updates.iter().map(|update| update.name.clone()));
                let (address, options) = (address.clone(), options.clone());
                let reply =
                    call(&BrokerCall::Push { address, updates: std::mem::take(&mut updates), options })?;
                names.iter().map(|name| status(name, &reply.stdout)).collect::<String>() + "\n"
            }
            (other, _) => bail!("git has asked for {other}, and the broker only pushes"),
        };
        out.write_all(answer.as_bytes())?;
        out.flush()?;
    }
    Ok(0)
}

/// Says whether the option is known.
fn set(options: &mut PushOptions, option: &str) -> bool {
    match option.split_once(' ').unwrap_or((option, "")) {
        ("dry-run", value) => options.is_dry_run = value == "true",
        ("atomic", value) => options.is_atomic = value == "true",
        ("cas", lease) => options.leases.push(unquoted(lease)),
        ("push-option", value) => options.for_server.push(unquoted(value)),
        ("verbosity" | "progress" | "force-if-includes", _) => {}
        _ => return false,
    }
    true
}

/// git quotes a value as C does if it has a special character.
fn unquoted(value: &str) -> String {
    let Some(quoted) = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return value.to_owned();
    };
    let mut plain = Vec::new();
    let mut bytes = quoted.bytes();
    while let Some(byte) = bytes.next() {
        plain.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            Some(first @ b'0'..=b'3') => {
                bytes.by_ref().take(2).fold(first - b'0', |sum, digit| sum << 3 | digit & 7)
            }
            Some(b't') => b'\t',
            escaped => escaped.unwrap_or(byte),
        });
    }
    String::from_utf8_lossy(&plain).into_owned()
}

fn update(refspec: &str) -> Result<RefUpdate> {
    let (source, name) =
        refspec.trim_start_matches('+').rsplit_once(':').context("git has sent no refspec")?;
    let resolve = || succeed(Command::new("git").args(["rev-parse", "--verify", "--end-of-options", source]));
    let object = (!source.is_empty()).then(resolve).transpose()?;
    let object = object.map(|id| String::from_utf8_lossy(id.trim_ascii()).into_owned());
    Ok(RefUpdate { object, name: name.to_owned(), is_forced: refspec.starts_with('+') })
}

/// The remote helper's status line for the ref `name`, from the output of `git push --porcelain`.
fn status(name: &str, printed: &str) -> String {
    let rows = printed.lines().map(|line| Vec::from_iter(line.splitn(3, '\t')));
    let own = { rows }.find(|row| row.get(1).and_then(|refs| refs.rsplit(':').next()) == Some(name));
    match own.as_deref() {
        Some(["!", _, summary]) => {
            let why = summary.split_once('(').map_or(*summary, |(_, why)| why.trim_end_matches(')'));
            format!("error {name} {}\n", why.replace("non-fast-forward", "non-fast forward"))
        }
        Some(_) => format!("ok {name}\n"),
        None => format!("error {name} the push has failed\n"),
    }
}
