//! Leads the connections that leave a sandbox to the router, and learns where each was meant to go.
//!
//! With a filter, the router connects the program's own socket to itself. Without one, it listens inside on each
//! address and port that a program is likely to want, and all else is refused.

use std::{
    collections::{BTreeSet, HashMap},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    os::fd::OwnedFd,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use nix::unistd::Pid;
use rustix::{
    fs::{OFlags, fcntl_getfl, fcntl_setfl},
    io::Errno,
    net::{self, AddressFamily, sockopt},
};
use tokio::{
    net::{TcpListener, UdpSocket, UnixListener},
    task::JoinSet,
};

use super::{
    Shared,
    caller::{Caller, is_of_agent},
    inside::ROUTER_PORT,
    outbound::{self, Target},
};
use crate::{
    model::{Destination, HostPattern, LOCALHOST, lock},
    protocol::ports::{self, OwnPort},
    sandbox,
    sandbox::network::{
        STAND_INS,
        seccomp::{Call, Filter, Wanted},
    },
    session_host::protocol::NetworkNews,
};

/// Without a filter, each name is reached on these ports, beside those that settings and rules name.
const USUAL_PORTS: [u16; 3] = [22, 80, 443];
/// Without a filter, so many names keep their listeners.
const LISTENED_NAMES: usize = 64;
/// The most sandboxes at once: the program's, and those of its side commands.
const FILTERS: usize = 64;
const UNFILTERED: &str = "This machine does not let Pilothouse see a sandbox's connections, as under WSL's mirrored \
    networking. So only the ports 22, 80 and 443 of a name can ask. Any other connection is refused, unless a `net:` \
    rule named its host and port when the agent started.";

#[derive(Clone)]
pub struct Interceptor {
    shared: Arc<Shared>,
    /// The sandbox runs no agent.
    is_guest: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The connections that were redirected to the router, by the address from which each is about to come.
    redirected: HashMap<SocketAddr, (Target, Caller)>,
    /// None as long as all sandboxes have had a filter.
    listened: Option<Vec<(Ipv4Addr, JoinSet<()>)>>,
}

impl Interceptor {
    pub fn new(shared: Arc<Shared>, is_guest: bool) -> Self {
        Self { shared, is_guest, state: Arc::default() }
    }

    pub async fn answer_lookups(self, socket: UdpSocket) {
        let mut query = [0; 512];
        loop {
            let Ok((length, asker)) = socket.recv_from(&mut query).await else { continue };
            let Some((reply, address)) = lock(&self.shared.names).answer(&query[..length]) else { continue };
            if let Some(address) = address.filter(|address| !address.is_loopback()) {
                self.listen_without_filter(address);
            }
            socket.send_to(&reply, asker).await.ok();
        }
    }

    pub async fn take_filters(self, listener: UnixListener) {
        let mut filters = JoinSet::new();
        loop {
            let mut stream = tokio::select! {
                Ok((stream, _)) = listener.accept(), if filters.len() < FILTERS => stream,
                Some(_) = filters.join_next() => continue,
                else => return,
            };
            let own = self.clone();
            filters.spawn(async move {
                let program = Pid::from_raw(stream.peer_cred()?.pid().unwrap_or_default());
                let filter = Filter::receive(&mut stream, program).await?;
                // Two processes of bwrap lie in between, and for a side command also a reaper.
                let is_main = sandbox::ancestors(program).and_then(|mut all| all.nth(2)) == Some(Pid::this());
                let is_agent = !own.is_guest && (is_main || !own.shared.spec.has_daemon);
                let Some(filter) = filter else {
                    own.go_without_filter();
                    return anyhow::Ok(());
                };
                drop(stream);
                loop {
                    let call = filter.next().await?;
                    // Where this fails, the call meets a network that leads nowhere.
                    own.prepare(&call, is_agent.then_some(program)).ok();
                    filter.resume(call);
                }
            });
        }
    }

    fn prepare(&self, call: &Call, agent: Option<Pid>) -> Result<()> {
        let Some(wanted) = call.wanted() else { return Ok(()) };
        match wanted {
            Wanted::Listen { backlog } => {
                let Some((process, socket)) = call.tcp_socket() else { return Ok(()) };
                // A socket that was not bound has no port before this.
                net::listen(&socket, backlog)?;
                if !(self.shared.spec.has_private_listener && is_of_agent(process.id, agent)) {
                    self.shared.forwards.add(local_address(&socket)?.port());
                }
            }
            Wanted::Connect(address) => {
                let Some(target) = self.target(address)? else { return Ok(()) };
                let Some((process, socket)) = call.tcp_socket() else { return Ok(()) };
                // A program may call again to learn whether it is connected.
                if !matches!(net::getpeername(&socket), Ok(Some(_))) {
                    let source = self.connect_to_router(&socket)?;
                    lock(&self.state).redirected.insert(source, (target, Caller::new(process, agent)));
                }
            }
        }
        Ok(())
    }

    /// None if the connection stays inside. That goes for a loopback port on which the session listens, and for one
    /// on which the user's machine has nothing to offer.
    fn target(&self, address: SocketAddr) -> Result<Option<Target>> {
        let Shared { names, inside, outside, forwards, spec, .. } = &*self.shared;
        let (port, destination) = (address.port(), Destination::from(address));
        Ok(match address.ip() {
            _ if port == 0 => None,
            // A server was told to listen on one of the machine's names.
            _ if !destination.is_local()
                && forwards.has(port)
                && inside.listeners.all()?.contains(&address) =>
            {
                None
            }
            IpAddr::V4(stand_in) if stand_in.octets()[0] == STAND_INS => {
                let name = lock(names).name_of(stand_in).map(str::to_owned);
                name.map(|host| Target { destination: Destination { host, port }, address: None })
            }
            _ if !destination.is_local() => Some(Target { destination, address: Some(address) }),
            _ if forwards.has(port) || OwnPort::is_marked(port) => None,
            _ if inside.listeners.on_loopback(port)?.is_some() => None,
            _ if spec.provider.contains(&destination) || outside.on_loopback(port)?.is_some() => {
                Some(Target { destination, address: None })
            }
            _ => None,
        })
    }

    /// The program's own call then finds its socket connected, and ignores its address. Gives the socket's address.
    fn connect_to_router(&self, socket: &OwnedFd) -> Result<SocketAddr> {
        let mut router = SocketAddr::from((self.shared.spec.address, ROUTER_PORT));
        if sockopt::socket_domain(socket)? == AddressFamily::INET6 {
            sockopt::set_ipv6_v6only(socket, false).ok();
            router.set_ip(self.shared.spec.address.to_ipv6_mapped().into());
        }
        let flags = fcntl_getfl(socket)?;
        fcntl_setfl(socket, flags | OFlags::NONBLOCK)?;
        let connected = net::connect(socket, &router);
        fcntl_setfl(socket, flags)?;
        match connected {
            Ok(()) | Err(Errno::INPROGRESS) => local_address(socket),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn take_connections(self, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let (stream, source) = tokio::select! {
                accepted = ports::accept(&listener) => accepted,
                Some(_) = connections.join_next() => continue,
            };
            let redirected = lock(&self.state).redirected.remove(&source);
            if let Some((target, caller)) = redirected {
                connections.spawn(outbound::serve(self.shared.clone(), stream, target, Some(caller)));
            }
        }
    }

    /// The hosts and ports that settings and rules name.
    fn named(&self) -> impl Iterator<Item = HostPattern> {
        let spec = &self.shared.spec;
        let known = spec.provider.iter().chain(spec.expected.keys()).chain(&spec.proxies);
        known.map(HostPattern::from).chain(spec.ruled.clone())
    }

    fn go_without_filter(&self) {
        if lock(&self.state).listened.is_some() {
            return;
        }
        let mut addresses =
            BTreeSet::from_iter(self.named().filter_map(|one| one.host.literal()?.parse().ok()));
        addresses.insert(Ipv4Addr::LOCALHOST);
        let listened = addresses.into_iter().map(|address| (address, self.listen_on(address))).collect();
        lock(&self.state).listened = Some(listened);
        if !self.is_guest {
            let is_local = |one: &HostPattern| one.host.literal() == Some(LOCALHOST);
            self.shared.forwards.look_for_all_but(self.named().filter(is_local).filter_map(|one| one.port));
        }
        self.shared.news.send(NetworkNews::Notice(UNFILTERED.to_owned())).ok();
    }

    fn listen_without_filter(&self, stand_in: Ipv4Addr) {
        let mut state = lock(&self.state);
        let Some(listened) = &mut state.listened else { return };
        if listened.iter().all(|(address, _)| *address != stand_in) {
            let oldest = listened.iter().position(|(address, _)| address.octets()[0] == STAND_INS);
            oldest.filter(|_| listened.len() >= LISTENED_NAMES).map(|place| listened.remove(place));
            listened.push((stand_in, self.listen_on(stand_in)));
        }
    }

    fn listen_on(&self, address: Ipv4Addr) -> JoinSet<()> {
        let name = lock(&self.shared.names).name_of(address).map(str::to_owned);
        let is_literal = name.is_none() && !address.is_loopback();
        let host = name.unwrap_or_else(|| Destination::from(SocketAddr::from((address, 0))).host);
        let named = self.named().filter(|one| one.host.matches(&host)).filter_map(|one| one.port);
        let ports =
            BTreeSet::from_iter(named.chain(USUAL_PORTS.into_iter().filter(|_| !address.is_loopback())));
        let listen = |port| {
            let shared = self.shared.clone();
            let listener = self.shared.inside.listen(address, port).ok()?;
            let destination = Destination { host: host.clone(), port };
            let target = Target { destination, address: is_literal.then(|| (address, port).into()) };
            Some(async move {
                loop {
                    let (stream, _) = ports::accept(&listener).await;
                    tokio::spawn(outbound::serve(shared.clone(), stream, target.clone(), None));
                }
            })
        };
        ports.into_iter().filter_map(listen).collect()
    }
}

fn local_address(socket: &OwnedFd) -> Result<SocketAddr> {
    let address = SocketAddr::try_from(net::getsockname(socket)?)?;
    Ok((address.ip().to_canonical(), address.port()).into())
}
