//! The loopback ports that Pilothouse itself listens on, and that no sandbox may reach: one session would
//! otherwise take another's server for its own.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
};

use tokio::net::{TcpListener, TcpStream};

/// So many numbers after a port that is taken are tried, before the kernel chooses one.
const NEIGHBOURS: u16 = 100;

/// Marks a port as ours until it is dropped. An abstract socket has the scope of the port, and goes with its process.
pub struct OwnPort(#[expect(dead_code, reason = "its name is the mark")] UnixDatagram);

impl OwnPort {
    fn name(port: u16) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("pilothouse/port/{port}"))
    }

    pub fn mark(port: u16) -> io::Result<Self> {
        UnixDatagram::bind_addr(&Self::name(port)?).map(Self)
    }

    pub fn is_marked(port: u16) -> bool {
        Self::name(port).and_then(|name| UnixDatagram::unbound()?.connect_addr(&name)).is_ok()
    }
}

/// Listens on both loopback addresses, since `localhost` can mean either.
pub struct LoopbackListener {
    pub port: u16,
    v4: TcpListener,
    v6: Option<TcpListener>,
    _mark: OwnPort,
}

impl LoopbackListener {
    /// Listens on `wanted` if that is free, and otherwise on a port near it.
    pub fn near(wanted: u16) -> io::Result<Self> {
        let near = (wanted..=wanted.saturating_add(NEIGHBOURS)).find_map(|port| Self::at(port).ok());
        let any = || Self::at(std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port());
        near.map_or_else(any, Ok)
    }

    pub fn at(port: u16) -> io::Result<Self> {
        let bind = |address: IpAddr| {
            let listener = std::net::TcpListener::bind((address, port))?;
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        };
        let v4 = bind(Ipv4Addr::LOCALHOST.into())?;
        let v6 = match bind(Ipv6Addr::LOCALHOST.into()) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
            // The machine may have no IPv6.
            bound => bound.ok(),
        };
        Ok(Self { port, v4, v6, _mark: OwnPort::mark(port)? })
    }

    /// Safe to cancel.
    pub async fn accept(&self) -> TcpStream {
        tokio::select! {
            (stream, _) = accept(&self.v4) => stream,
            Some((stream, _)) = async { Some(accept(self.v6.as_ref()?).await) } => stream,
        }
    }
}

/// Safe to cancel.
pub async fn accept(listener: &TcpListener) -> (TcpStream, std::net::SocketAddr) {
    let (stream, source) = keep_accepting(|| listener.accept()).await;
    stream.set_nodelay(true).ok();
    (stream, source)
}

/// Waits out a lack of descriptors. Safe to cancel.
pub async fn keep_accepting<T, F: Future<Output = std::io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        match accept().await {
            Ok(accepted) => return accepted,
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
        }
    }
}
