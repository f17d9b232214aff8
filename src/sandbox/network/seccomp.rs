//! Lets a router see each `connect` and `listen` of a sandbox before it runs, so that no program needs to know of a proxy.
//!
//! A program that gets past this reaches nothing, so the races of reading another process's memory do no harm.

use std::{
    io::{self, IoSliceMut, Read},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        linux::net::SocketAddrExt,
        unix::net,
    },
};

use nix::{
    errno::Errno,
    libc::{self, seccomp_notif, seccomp_notif_resp, sock_filter},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::uio::{RemoteIoVec, process_vm_readv},
    unistd::Pid,
};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use tokio::{
    io::{AsyncWriteExt, Interest, unix::AsyncFd},
    net::UnixStream,
};

use crate::sandbox::descriptors;

/// This machine's architecture, as the kernel's audit interface numbers it.
const ARCHITECTURE: Option<u32> = cfg_select! {
    target_arch = "x86_64" => { Some(0xc000_003e) }
    target_arch = "aarch64" => { Some(0xc000_00b7) }
    target_arch = "riscv64" => { Some(0xc000_00f3) }
    _ => { None }
};

/// The abstract socket on which the router at `address` takes filters. It exists only inside the namespace.
pub fn socket_name(address: Ipv4Addr) -> String {
    format!("pilothouse/router/{address}")
}

/// Puts this process and all that it starts under the filter, where the machine allows that.
pub fn enable(router: Ipv4Addr) -> io::Result<()> {
    let mut stream =
        net::UnixStream::connect_addr(&net::SocketAddr::from_abstract_name(socket_name(router))?)?;
    let mut can_look = [0];
    stream.read_exact(&mut can_look)?;
    if let Some(filter) = ARCHITECTURE.filter(|_| can_look == [1]).and_then(install) {
        descriptors::send(&stream, &[0], filter.as_fd())?;
    }
    // The router closes it once it is ready for the program.
    stream.shutdown(std::net::Shutdown::Write)?;
    stream.read(&mut [0]).map(drop)
}

/// None where a process above has such a filter already, as under WSL's mirrored networking.
#[expect(unsafe_code, reason = "no crate installs a filter that notifies without a C library")]
fn install(architecture: u32) -> Option<OwnedFd> {
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    let skip =
        |value: u32, if_equal, otherwise| step(libc::BPF_JMP | libc::BPF_JEQ, value, if_equal, otherwise);
    let mut steps = [
        load(std::mem::offset_of!(libc::seccomp_data, arch)),
        skip(architecture, 0, 3),
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
        skip(libc::SYS_connect as u32, 2, 0),
        skip(libc::SYS_listen as u32, 1, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // The first keeps a signal from cutting a call short, and needs Linux 5.19.
    [flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, flags].into_iter().find_map(|flags| {
        // SAFETY: `program` and its steps are live, and the result is a new descriptor that nothing else owns.
        unsafe {
            let result = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
            (result >= 0).then(|| OwnedFd::from_raw_fd(result as i32))
        }
    })
}

/// A process in a sandbox, which stays the same even if its id is reused.
pub struct Process {
    pub id: Pid,
    handle: OwnedFd,
}

impl Process {
    fn open(id: Pid) -> io::Result<Self> {
        let raw = rustix::process::Pid::from_raw(id.as_raw()).ok_or(Errno::ESRCH)?;
        Ok(Self { id, handle: pidfd_open(raw, PidfdFlags::empty())? })
    }

    fn of_thread(thread: Pid) -> io::Result<Self> {
        let status = std::fs::read(format!("/proc/{thread}/status"))?;
        let status = String::from_utf8_lossy(&status);
        let process = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        Self::open(Pid::from_raw(process.ok_or(Errno::ESRCH)?))
    }

    /// The same open file as the process has under this number.
    pub fn file(&self, number: i32) -> io::Result<OwnedFd> {
        Ok(pidfd_getfd(&self.handle, number, PidfdGetfdFlags::empty())?)
    }
}

/// The router's end of one sandbox's filter.
pub struct Filter(AsyncFd<OwnedFd>);

/// A system call that waits for [`Filter::resume`].
pub struct Call(seccomp_notif);

pub enum Wanted {
    Connect(SocketAddr),
    Listen { backlog: i32 },
}

impl Filter {
    /// The other side of [`enable`]. None if the sandbox goes without a filter.
    pub async fn receive(stream: &mut UnixStream, sender: Pid) -> io::Result<Option<Self>> {
        let can_look = Process::open(sender).and_then(|process| process.file(2)).is_ok();
        stream.write_u8(can_look.into()).await?;
        let receive = || Ok(descriptors::receive(&*stream, &mut [0])?);
        let filter = stream.async_io(Interest::READABLE, receive).await?;
        filter.map(|filter| crate::sandbox::descriptors::watched(filter).map(Self)).transpose()
    }

    /// The next paused call. It fails once no process of the sandbox is left.
    #[expect(unsafe_code, reason = "only an ioctl takes a notification")]
    pub async fn next(&self) -> io::Result<Call> {
        nix::ioctl_readwrite!(take, b'!', 0, seccomp_notif);
        loop {
            let mut ready = self.0.readable().await?;
            // The ioctl would block, whatever the descriptor's flags.
            let mut source = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
            poll(&mut source, PollTimeout::ZERO)?;
            match source[0].revents().unwrap_or(PollFlags::POLLNVAL) {
                events if events.contains(PollFlags::POLLIN) => {}
                events if events.contains(PollFlags::POLLHUP) => return Err(io::ErrorKind::BrokenPipe.into()),
                // The filter was busy.
                PollFlags::POLLERR => continue,
                _ => {
                    ready.clear_ready();
                    continue;
                }
            }
            // SAFETY: all zeros are a valid notification, which the kernel then fills in.
            let mut call = unsafe { std::mem::zeroed() };
            // SAFETY: the descriptor is open, and `call` is live.
            match unsafe { take(self.0.as_raw_fd(), &mut call) } {
                Ok(_) => return Ok(Call(call)),
                // A signal has taken the call back.
                Err(Errno::ENOENT | Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Lets the call run as the program has made it.
    #[expect(unsafe_code, reason = "only an ioctl answers a notification")]
    pub fn resume(&self, call: Call) {
        nix::ioctl_readwrite!(answer, b'!', 1, seccomp_notif_resp);
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let mut response = seccomp_notif_resp { id: call.0.id, val: 0, error: 0, flags };
        // SAFETY: the descriptor is open, and `response` is live. It fails only if the caller has gone.
        unsafe { answer(self.0.as_raw_fd(), &mut response) }.ok();
    }
}

impl Call {
    fn thread(&self) -> Pid {
        Pid::from_raw(self.0.pid.cast_signed())
    }

    /// None for an address that is not the Internet's.
    pub fn wanted(&self) -> Option<Wanted> {
        let [_, second, length, ..] = self.0.data.args;
        if libc::c_long::from(self.0.data.nr) == libc::SYS_listen {
            return Some(Wanted::Listen { backlog: second as i32 });
        }
        let mut bytes = [0; size_of::<libc::sockaddr_in6>()];
        let there = RemoteIoVec { base: second as usize, len: bytes.len().min(length as u32 as usize) };
        process_vm_readv(self.thread(), &mut [IoSliceMut::new(&mut bytes)], &[there]).ok()?;
        let address = match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
            libc::AF_INET => IpAddr::from(*bytes[4..].first_chunk::<4>()?),
            libc::AF_INET6 => IpAddr::from(*bytes[8..].first_chunk::<16>()?).to_canonical(),
            _ => return None,
        };
        Some(Wanted::Connect((address, u16::from_be_bytes([bytes[2], bytes[3]])).into()))
    }

    /// The caller, and the socket that it has named. None if that is not for TCP.
    pub fn tcp_socket(&self) -> Option<(Process, OwnedFd)> {
        let process = Process::of_thread(self.thread()).ok()?;
        let socket = process.file(self.0.data.args[0] as i32).ok()?;
        let protocol = rustix::net::sockopt::socket_protocol(&socket).ok()??;
        [rustix::net::ipproto::TCP, rustix::net::ipproto::MPTCP]
            .contains(&protocol)
            .then_some((process, socket))
    }
}
