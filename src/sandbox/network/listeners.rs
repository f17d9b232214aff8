//! The TCP listeners of a network namespace, from the kernel's socket diagnostics. `/proc/net/tcp` would walk the
//! connections of the whole machine.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    os::fd::OwnedFd,
};

use nix::libc::{AF_INET, AF_INET6, IPPROTO_TCP, NLM_F_DUMP, NLM_F_REQUEST};
use rustix::net::{RecvFlags, SendFlags, bind, netlink::SocketAddrNetlink, recv, send};
use tokio::io::unix::AsyncFd;

/// The sizes of `nlmsghdr` and `inet_diag_req_v2`, and the kernel's other numbers.
const HEADER: usize = 16;
const REQUEST: usize = 56;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;
const TCP_DESTROY_GROUPS: u32 = 0b101;

/// A diagnostic socket, which lists the listeners of the namespace in which it was opened.
pub struct Listeners(pub OwnedFd);

impl Listeners {
    pub fn all(&self) -> io::Result<Vec<SocketAddr>> {
        let (mut found, mut buffer) = (Vec::new(), [0; 8192]);
        for family in [AF_INET, AF_INET6] {
            send(&self.0, &request(family as u8), SendFlags::empty())?;
            // The kernel has each part ready when it is read, so nothing is waited for.
            'parts: loop {
                let (length, _) = recv(&self.0, &mut buffer, RecvFlags::empty())?;
                let mut rest = &buffer[..length];
                while let [a, b, c, d, kind_low, kind_high, ..] = *rest {
                    if u16::from_ne_bytes([kind_low, kind_high]) != SOCK_DIAG_BY_FAMILY {
                        break 'parts;
                    }
                    found.extend(rest.get(HEADER..).and_then(address));
                    let length = (u32::from_ne_bytes([a, b, c, d]) as usize).max(HEADER).next_multiple_of(4);
                    rest = rest.get(length..).unwrap_or_default();
                }
            }
        }
        Ok(found)
    }

    /// The loopback address at which a listener on this port is reached, if there is one.
    pub fn on_loopback(&self, port: u16) -> io::Result<Option<SocketAddr>> {
        let reachable = |listener: SocketAddr| match listener.ip().to_canonical() {
            _ if listener.port() != port => None,
            IpAddr::V4(any) if any.is_unspecified() => Some((std::net::Ipv4Addr::LOCALHOST, port).into()),
            IpAddr::V6(any) if any.is_unspecified() => Some((std::net::Ipv6Addr::LOCALHOST, port).into()),
            address => address.is_loopback().then(|| (address, port).into()),
        };
        Ok(self.all()?.into_iter().find_map(reachable))
    }
}

fn request(family: u8) -> [u8; HEADER + REQUEST] {
    let mut request = [0; HEADER + REQUEST];
    request[..4].copy_from_slice(&((HEADER + REQUEST) as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((NLM_F_REQUEST | NLM_F_DUMP) as u16).to_ne_bytes());
    request[HEADER..][..2].copy_from_slice(&[family, IPPROTO_TCP as u8]);
    request[HEADER + 4..][..4].copy_from_slice(&(1_u32 << TCP_LISTEN).to_ne_bytes());
    request
}

/// The local address in an `inet_diag_msg`.
fn address(message: &[u8]) -> Option<SocketAddr> {
    let source = message.get(8..)?;
    let address = match i32::from(message[0]) {
        AF_INET => IpAddr::from(*source.first_chunk::<4>()?),
        _ => IpAddr::from(*source.first_chunk::<16>()?),
    };
    Some((address, u16::from_be_bytes([message[4], message[5]])).into())
}

/// Tells when any TCP socket of a namespace has gone.
pub struct Closings(AsyncFd<OwnedFd>);

impl Closings {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        bind(&socket, &SocketAddrNetlink::new(0, TCP_DESTROY_GROUPS))?;
        Ok(Self(crate::sandbox::descriptors::watched(socket)?))
    }

    /// Safe to cancel.
    pub async fn next(&self) -> io::Result<()> {
        let mut ready = self.0.readable().await?;
        // Any other error says that messages were dropped, which changes nothing.
        while recv(self.0.get_ref(), &mut [0; 1], RecvFlags::empty()) != Err(rustix::io::Errno::AGAIN) {}
        ready.clear_ready();
        Ok(())
    }
}
