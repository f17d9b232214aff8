//! Makes, finds and joins the network namespace of a session, and opens sockets in it from outside.
//!
//! bwrap makes it, since AppArmor may forbid that to others. Its owner has all rights over it from outside, and the
//! sandboxes inside have none.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    net::Ipv4Addr,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use nix::{
    libc,
    sched::{CloneFlags, setns},
    sys::wait::waitpid,
    unistd::{ForkResult, Uid, fork},
};
use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};

use crate::{
    model::text,
    sandbox::{attach, descriptors, processes},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SocketKind {
    Tcp4,
    Tcp6,
    Udp4,
    Unix,
    Diagnostic,
}

impl SocketKind {
    pub fn open(self) -> rustix::io::Result<OwnedFd> {
        let (family, kind, protocol) = match self {
            Self::Tcp4 => (AddressFamily::INET, SocketType::STREAM, None),
            Self::Tcp6 => (AddressFamily::INET6, SocketType::STREAM, None),
            Self::Udp4 => (AddressFamily::INET, SocketType::DGRAM, None),
            Self::Unix => (AddressFamily::UNIX, SocketType::STREAM, None),
            Self::Diagnostic => (AddressFamily::NETLINK, SocketType::DGRAM, Some(netlink::SOCK_DIAG)),
        };
        socket_with(family, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, protocol)
    }
}

pub struct Namespace {
    network: File,
    /// The user namespace that owns it, unless that is ours.
    users: Option<File>,
    /// A locked file that says where others can find it.
    membership: Option<(PathBuf, File)>,
}

impl Namespace {
    /// Joins the namespace of the folder's other members, or else makes a new one. It blocks.
    pub fn open(folder: &Path, bwrap: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let turn = File::open(folder)?;
        turn.lock()?;
        let mut namespace = match Self::of_members(folder) {
            Some(network) => Self::new(network)?,
            None => Self::new(make(bwrap)?)?,
        };
        let path = folder.join(uuid::Uuid::new_v4().simple().to_string());
        fs::write(&path, format!("/proc/{}/fd/{}", std::process::id(), namespace.network.as_raw_fd()))?;
        let member = File::open(&path)?;
        member.lock()?;
        namespace.membership = Some((path, member));
        turn.unlock()?;
        Ok(namespace)
    }

    /// Finds the namespace for a sandbox, whose router has opened it.
    pub fn find(folder: &Path) -> Result<Self> {
        let turn = File::open(folder)?;
        turn.lock()?;
        let found = Self::of_members(folder);
        turn.unlock()?;
        Self::new(found.context("the session's network has gone")?)
    }

    fn of_members(folder: &Path) -> Option<File> {
        folder.read_dir().ok()?.flatten().find_map(|entry| {
            let member = File::open(entry.path()).ok()?;
            let network = fs::read_to_string(entry.path()).and_then(File::open);
            // The lock comes second, so the process id cannot have been reused when it was opened.
            if member.try_lock().is_ok() {
                fs::remove_file(entry.path()).ok();
                return None;
            }
            network.ok()
        })
    }

    fn new(network: File) -> Result<Self> {
        let users = attach::foreign_owner(&network)?;
        Ok(Self { network, users, membership: None })
    }

    /// Moves this process into the namespace, which works only while it has one thread.
    fn enter(&self) -> nix::Result<()> {
        if let Some(users) = &self.users {
            setns(users, CloneFlags::CLONE_NEWUSER)?;
        }
        setns(&self.network, CloneFlags::CLONE_NEWNET)
    }

    pub fn join_in_child(self, command: &mut Command) {
        #[expect(unsafe_code, reason = "only the child can join a user namespace")]
        // SAFETY: the closure makes two system calls and allocates nothing.
        unsafe {
            command.pre_exec(move || Ok(self.enter()?));
        }
    }

    /// A socket stays in the namespace in which it was opened, so a child opens them there and hands them out.
    #[expect(unsafe_code, reason = "starting a program for this would take ten times as long")]
    pub fn sockets(&self, kinds: &[SocketKind]) -> Result<Vec<OwnedFd>> {
        let (ours, theirs) = UnixStream::pair()?;
        let _waiting = processes::own_children();
        // SAFETY: the child only makes system calls, allocates nothing, and runs no destructor of the parent's.
        let ForkResult::Parent { child } = (unsafe { fork() })? else {
            if self.enter().is_ok() {
                let hand_out = |kind: &SocketKind| descriptors::send(&theirs, &[0], kind.open()?.as_fd());
                kinds.iter().try_for_each(hand_out).ok();
            }
            // SAFETY: it takes no pointer.
            unsafe { libc::_exit(0) }
        };
        drop(theirs);
        let receive =
            |_| descriptors::receive(&ours, &mut [0])?.context("no socket can be opened in the sandbox");
        let sockets = kinds.iter().map(receive).collect();
        waitpid(child, None)?;
        sockets
    }

    /// Makes a block of addresses local in the namespace of `socket`.
    #[expect(unsafe_code, reason = "only an ioctl gives an interface an address")]
    pub fn add_addresses(socket: impl AsFd, address: Ipv4Addr, mask: Ipv4Addr) -> io::Result<()> {
        /// The kernel's `ifreq`, with a `sockaddr_in`.
        type Request = [u8; size_of::<libc::ifreq>()];
        nix::ioctl_write_ptr_bad!(set_address, libc::SIOCSIFADDR, Request);
        nix::ioctl_write_ptr_bad!(set_mask, libc::SIOCSIFNETMASK, Request);
        let request = |value: Ipv4Addr| {
            let (mut request, label) = ([0; size_of::<Request>()], format!("lo:{:08x}", address.to_bits()));
            request[..label.len()].copy_from_slice(label.as_bytes());
            request[libc::IFNAMSIZ..][..2].copy_from_slice(&AddressFamily::INET.as_raw().to_ne_bytes());
            request[libc::IFNAMSIZ + 4..][..4].copy_from_slice(&value.octets());
            request
        };
        let socket = socket.as_fd().as_raw_fd();
        // SAFETY: the descriptor is open, and each pointer is to a live value of the size that the kernel reads.
        unsafe { set_address(socket, &request(address)).and_then(|_| set_mask(socket, &request(mask))) }?;
        Ok(())
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.membership {
            fs::remove_file(path).ok();
        }
    }
}

/// Root needs a user namespace only where it may not configure networks, as in some containers.
fn make(bwrap: &Path) -> Result<File> {
    const WAYS: [&[&str]; 2] = [&["--unshare-net"], &["--unshare-net", "--unshare-user"]];
    let mut complaint = String::new();
    for flags in &WAYS[usize::from(!Uid::effective().is_root())..] {
        let _waiting = processes::own_children();
        let mut command = Command::new(bwrap);
        command.args(["--dev-bind", "/", "/"]).args(*flags).args(["--", "/bin/sh", "-c", "echo $$; read _"]);
        command.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child =
            command.process_group(0).spawn().with_context(|| format!("starting {}", bwrap.display()))?;
        if let Some(said) = &child.stdout {
            processes::await_bwrap(&child, said);
        }
        let process = child.stdout.take().and_then(|said| BufReader::new(said).lines().next()).transpose()?;
        let network = process.map(|process| File::open(format!("/proc/{process}/ns/net")));
        let ended = child.wait_with_output()?;
        match network {
            Some(network) => return Ok(network?),
            None => complaint = text::one_line(&String::from_utf8_lossy(&ended.stderr), 200),
        }
    }
    bail!("bwrap cannot give the sandbox a network of its own ({complaint}). `--network open` shares yours")
}
