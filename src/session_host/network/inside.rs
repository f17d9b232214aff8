//! The router's sockets in the sandbox's namespace.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddr},
    os::fd::OwnedFd,
    path::Path,
    sync::Mutex,
};

use anyhow::{Context, Result};
use rustix::net::{SocketAddrUnix, bind, listen};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket, UnixListener};

use crate::{
    model::lock,
    sandbox::network::{Listeners, Namespace, NetworkSpec, STAND_INS, SocketKind, seccomp},
};

/// No program in a sandbox can listen below 1024, so the router is in no program's way.
pub const ROUTER_PORT: u16 = 1;
const DNS_PORT: u16 = 53;
const BACKLOG: i32 = 4096;
/// Sockets are opened in batches, since each batch takes a process.
const BATCH: usize = 16;

pub struct Inside {
    namespace: Namespace,
    spare: Mutex<HashMap<SocketKind, Vec<OwnedFd>>>,
    pub listeners: Listeners,
}

/// The sockets on which the sandbox reaches the router.
pub struct OwnSockets {
    pub lookups: UdpSocket,
    pub filters: UnixListener,
    pub connections: TcpListener,
}

impl Inside {
    pub fn open(spec: &NetworkSpec, bwrap: &Path) -> Result<(Self, OwnSockets)> {
        let namespace = Namespace::open(&spec.folder, bwrap)?;
        let kinds = [SocketKind::Udp4, SocketKind::Unix, SocketKind::Tcp4, SocketKind::Diagnostic];
        let sockets = <[_; 4]>::try_from(namespace.sockets(&kinds)?);
        let [lookups, filters, connections, diagnostic] = sockets.ok().context("a socket is missing")?;
        Namespace::add_addresses(&lookups, Ipv4Addr::new(STAND_INS, 0, 0, 1), Ipv4Addr::new(255, 0, 0, 0))?;
        bind(&lookups, &SocketAddr::from((spec.address, DNS_PORT)))?;
        bind(&filters, &SocketAddrUnix::new_abstract_name(seccomp::socket_name(spec.address).as_bytes())?)?;
        bind(&connections, &SocketAddr::from((spec.address, ROUTER_PORT)))?;
        [&filters, &connections].into_iter().try_for_each(|socket| listen(socket, BACKLOG))?;
        let own = OwnSockets {
            lookups: UdpSocket::from_std(lookups.into())?,
            filters: UnixListener::from_std(filters.into())?,
            connections: TcpListener::from_std(connections.into())?,
        };
        Ok((Self { namespace, spare: Mutex::default(), listeners: Listeners(diagnostic) }, own))
    }

    pub fn socket(&self, kind: SocketKind) -> Result<OwnedFd> {
        let mut spare = lock(&self.spare);
        let spare = spare.entry(kind).or_default();
        if spare.is_empty() {
            let count = if kind == SocketKind::Diagnostic { 1 } else { BATCH };
            *spare = self.namespace.sockets(&[kind; BATCH][..count])?;
        }
        spare.pop().context("a socket is missing")
    }

    fn tcp_socket(&self, address: SocketAddr) -> Result<TcpSocket> {
        let kind = if address.is_ipv4() { SocketKind::Tcp4 } else { SocketKind::Tcp6 };
        Ok(TcpSocket::from_std_stream(self.socket(kind)?.into()))
    }

    pub async fn connect(&self, address: SocketAddr) -> Result<TcpStream> {
        let stream = self.tcp_socket(address)?.connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// Another router of the session may listen there too.
    pub fn listen(&self, address: Ipv4Addr, port: u16) -> Result<TcpListener> {
        let socket = self.tcp_socket((address, port).into())?;
        if !address.is_loopback() && address.octets()[0] != STAND_INS {
            Namespace::add_addresses(&socket, address, Ipv4Addr::BROADCAST)?;
        }
        socket.set_reuseport(true)?;
        socket.bind((address, port).into())?;
        Ok(socket.listen(BACKLOG.cast_unsigned())?)
    }
}
