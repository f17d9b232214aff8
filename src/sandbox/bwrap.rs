//! bubblewrap: whether it works here, and starting it. Only flags of version 0.6.1 are used.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, PipeWriter, Read, Write},
    net::Ipv4Addr,
    os::{
        fd::{AsRawFd, RawFd},
        unix::process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use anyhow::{Context, Result, bail};
use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde::Deserialize;

use super::{
    ENTER, OWN_BINARY_INSIDE, Spec, Start, Streams,
    network::{Namespace, seccomp},
};
use crate::model::{Environment, lock, text};

/// The flags of every sandbox. Its network namespace is joined before bwrap starts. Root would keep its
/// capabilities unless they were dropped.
const BASE: [&str; 12] = [
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
    "--cap-drop",
    "ALL",
    "--unshare-pid",
    "--unshare-ipc",
    "--die-with-parent",
];

/// A program that is safe to run outside. One in `workspace` is passed over, since an agent could have put it there.
pub fn find_program(name: &str, shell: &Environment, workspace: &Path) -> Option<PathBuf> {
    let is_safe = |path: &PathBuf| {
        path.is_absolute()
            && !path.starts_with(workspace)
            && path.canonicalize().is_ok_and(|real| !real.starts_with(workspace))
    };
    which::which_in_global(name, shell.get("PATH")).ok()?.find(is_safe)
}

/// Finds a bwrap that is proven to start a sandbox here.
pub fn find(shell: &Environment, workspace: &Path) -> Result<PathBuf> {
    static WORKING: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let bwrap = find_program("bwrap", shell, workspace)
        .context("bwrap is not installed. Install the package bubblewrap")?;
    let mut working = lock(&WORKING);
    if !working.contains(&bwrap) {
        probe(&bwrap)?;
        working.push(bwrap.clone());
    }
    Ok(bwrap)
}

/// `--version` succeeds even where no sandbox can start.
fn probe(bwrap: &Path) -> Result<()> {
    let output = Command::new(bwrap)
        .args(BASE)
        .args(["--", "/bin/sh", "-c", ":"])
        .env_clear()
        .stdin(Stdio::null())
        .output();
    let output = output.with_context(|| format!("{} cannot be started", bwrap.display()))?;
    if output.status.success() {
        return Ok(());
    }
    let is_set = |name: &str, value: &str| {
        std::fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|now| now.trim() == value)
    };
    let remedy = if is_set("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor forbids user namespaces: give bwrap a profile with `userns`, or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    } else if is_set("kernel/unprivileged_userns_clone", "0") {
        "Run `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if is_set("user/max_user_namespaces", "0") {
        "Run `sudo sysctl user.max_user_namespaces=10000`"
    } else {
        "It needs user namespaces, which a container has only if its security options allow them"
    };
    bail!(
        "bwrap cannot start a sandbox here ({}). {remedy}",
        text::one_line(&String::from_utf8_lossy(&output.stderr), 200)
    )
}

/// The start of a command line that runs a program with no network, and with nothing writable but `folder`.
pub fn offline(bwrap: &Path, folder: &Path) -> Vec<PathBuf> {
    let words = BASE.into_iter().chain(["--unshare-net", "--bind"]).map(Path::new);
    [bwrap].into_iter().chain(words).chain([folder, folder, "--".as_ref()]).map(Path::to_owned).collect()
}

/// A sandbox that bwrap has built, and whose command waits until more has been mounted.
pub(super) struct Paused {
    bwrap: Child,
    /// None if bwrap has failed, which it has said on stderr.
    pub init: Option<Pid>,
    go: PipeWriter,
}

impl Paused {
    pub fn start(
        Spec { bwrap, network, .. }: &Spec,
        mounts: Vec<OsString>,
        program: &Start,
        streams: &Streams,
    ) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Info {
            child_pid: i32,
        }
        let (info, to_info) = io::pipe()?;
        let (mut ready, to_ready) = io::pipe()?;
        let (from_go, go) = io::pipe()?;
        fcntl(&to_info, FcntlArg::F_SETFD(FdFlag::empty()))?;
        fcntl(&to_ready, FcntlArg::F_SETFD(FdFlag::empty()))?;
        fcntl(&from_go, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let (variables, loader) = program.split_variables();
        let mut start = super::reaper::child(bwrap.as_ref(), program, streams)?;
        start.env_clear().envs(variables.0);
        start.args(BASE).args(mounts).args(["--chdir", "/", "--info-fd", &to_info.as_raw_fd().to_string()]);
        start.args(loader.iter().flat_map(|(name, value)| ["--setenv", name, value]));
        start.args(["--", OWN_BINARY_INSIDE, ENTER]);
        start.args([to_ready.as_raw_fd(), from_go.as_raw_fd()].map(|descriptor| descriptor.to_string()));
        start.arg(network.as_ref().map(|network| network.address.to_string()).unwrap_or_default());
        if let Some(network) = network {
            Namespace::find(&network.folder)?.join_in_child(&mut start);
        }
        start.arg(program.cwd.canonicalize()?).args(&program.command);
        let bwrap = start.spawn().with_context(|| format!("starting {}", bwrap.display()))?;
        drop((to_info, to_ready, from_go, start));
        super::processes::await_bwrap(&bwrap, &ready);
        let is_ready = ready.read_exact(&mut [0]).is_ok();
        let info = is_ready
            .then(|| Info::deserialize(&mut serde_json::Deserializer::from_reader(io::BufReader::new(info))));
        Ok(Self { bwrap, init: info.transpose()?.map(|info| Pid::from_raw(info.child_pid)), go })
    }

    pub fn release(mut self) -> Result<Pid> {
        self.go.write_all(&[0]).ok();
        Ok(Pid::from_raw(self.bwrap.id().try_into()?))
    }

    pub fn cancel(mut self) -> Result<()> {
        killpg(Pid::from_raw(self.bwrap.id().try_into()?), Signal::SIGKILL)?;
        Ok(self.bwrap.wait().map(drop)?)
    }
}

/// The first thing to run inside: says so on `ready`, waits for `go`, and becomes the command.
pub fn enter(
    [ready, go]: [RawFd; 2],
    router: Option<Ipv4Addr>,
    cwd: &Path,
    program: &OsString,
    args: &[OsString],
) -> Result<std::convert::Infallible> {
    let name = |descriptor| format!("/proc/self/fd/{descriptor}");
    let mut released = File::open(name(go))?;
    File::options().write(true).open(name(ready))?.write_all(&[0])?;
    released.read_exact(&mut [0]).context("the sandbox was not finished")?;
    [ready, go].into_iter().try_for_each(nix::unistd::close)?;
    router.map(seccomp::enable).transpose().context("joining the session's network")?;
    let error = Command::new(program).args(args).current_dir(cwd).env("PWD", cwd).exec();
    Err(error).with_context(|| format!("starting {} in {}", program.display(), cwd.display()))
}
