//! One connection that leaves a sandbox: its decision, its one lookup, and the address that is then dialled.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use futures_util::future::select_ok;
use rustix::net::sockopt;
use tokio::net::{TcpStream, lookup_host};

use super::{Shared, caller::Caller, proxy, stream::Client};
use crate::{
    model::{AddressScope, Connection, Destination, lock},
    protocol::ports::OwnPort,
    session_host::protocol::{ConnectionRequest, Verdict},
};

/// The delay before the next address of a name is tried as well.
const NEXT_ADDRESS: Duration = Duration::from_millis(250);
const KEEP_ALIVE: Duration = Duration::from_secs(60);
const ONLY_PROVIDER: &str = "this sandbox reaches only the agent's provider";
const OWN_PORT: &str = "that port is Pilothouse's own, or leads to another session";

#[derive(Clone)]
pub struct Target {
    pub destination: Destination,
    /// Present if the program has named an address that is not loopback.
    pub address: Option<SocketAddr>,
}

pub enum Failure {
    Refused(Destination, String),
    Unreachable(Destination, anyhow::Error),
    /// The program has closed its connection, or does not speak its protocol.
    Abandoned,
}

impl From<std::io::Error> for Failure {
    fn from(_: std::io::Error) -> Self {
        Self::Abandoned
    }
}

pub struct Outbound {
    shared: Arc<Shared>,
    pub client: Client,
    caller: Option<Caller>,
}

pub async fn serve(shared: Arc<Shared>, stream: TcpStream, target: Target, caller: Option<Caller>) {
    let own = Outbound { shared, client: Client::new(stream), caller };
    if own.shared.spec.proxies.contains(&target.destination) {
        return Box::pin(proxy::serve(own, target)).await;
    }
    match own.reach(&target).await {
        Ok(server) => own.join(server).await,
        Err(failure) => own.fail(failure).await,
    }
}

impl Outbound {
    pub async fn join(self, server: TcpStream) {
        drop(self.caller);
        self.client.join(server).await
    }

    /// Explains a failure on the program's stderr, which the agent reads. Gives the message if it is a refusal.
    pub fn explain(&self, failure: Failure) -> Option<String> {
        let (message, is_refusal) = match failure {
            Failure::Refused(to, reason) => (format!("the connection to {to} was refused: {reason}"), true),
            Failure::Unreachable(to, error) => (format!("{to} cannot be reached: {error:#}"), false),
            Failure::Abandoned => return None,
        };
        let caller = self.caller.as_ref().filter(|caller| caller.can_be_told);
        // A package manager would get one line for each package.
        if let Some(caller) = caller {
            let told = (caller.id(), message.clone());
            if lock(&self.shared.told).replace(told.clone()) != Some(told) {
                caller.tell(&message);
            }
        }
        is_refusal.then_some(message)
    }

    pub async fn fail(self, failure: Failure) {
        match self.explain(failure) {
            Some(message) => self.client.refuse(&message).await,
            None => self.client.reset(),
        }
    }

    /// The name for which an address stands, or else the address.
    pub fn host_at(&self, address: Ipv4Addr) -> String {
        lock(&self.shared.names).name_of(address).map_or_else(|| address.to_string(), str::to_owned)
    }

    /// The session's own server, if the destination is loopback by any of its names.
    pub async fn own_server(&self, to: &Destination) -> Option<TcpStream> {
        let Shared { spec, inside, .. } = &*self.shared;
        if !to.is_local() && !spec.local_names.contains(&to.host) {
            return None;
        }
        inside.connect(inside.listeners.on_loopback(to.port).ok()??).await.ok()
    }

    async fn reach(&self, target: &Target) -> Result<TcpStream, Failure> {
        let (shared, to) = (&*self.shared, &target.destination);
        if shared.spec.local_names.contains(&to.host)
            && let Some(server) = self.own_server(to).await
        {
            return Ok(server);
        }
        tokio::select! {
            biased;
            allowed = self.judge(to, None) => allowed?,
            // The program was early for its own server, and another has that port outside.
            () = shared.forwards.await_listener(to.port), if to.is_local() => {
                return self.own_server(to).await.ok_or(Failure::Abandoned);
            }
        }
        let mut addresses = self.resolve(target).await?;
        // Whoever has put a host into their own settings knows where it leads.
        if !shared.spec.provider.contains(to) && !shared.spec.expected.contains_key(to) {
            let (plain, surprising): (Vec<_>, _) = addresses.iter().partition(|one| to.admits(scope_of(one)));
            addresses = match surprising.first().copied().map(Destination::from) {
                Some(found) if plain.is_empty() => {
                    self.judge(&found, Some(to)).await?;
                    surprising.into_iter().filter(|address| Destination::from(*address) == found).collect()
                }
                _ => plain,
            };
        }
        self.dial(to, addresses).await
    }

    pub async fn judge(&self, to: &Destination, via: Option<&Destination>) -> Result<(), Failure> {
        let Shared { spec, verdicts, .. } = &*self.shared;
        let refused = |reason: &str| Err(Failure::Refused(via.unwrap_or(to).clone(), reason.to_owned()));
        if to.is_local() && OwnPort::is_marked(to.port) {
            return refused(OWN_PORT);
        } else if spec.provider.contains(to) {
            return Ok(());
        } else if !spec.has_daemon {
            return refused(ONLY_PROVIDER);
        }
        let is_agents = self.caller.as_ref().is_none_or(|caller| caller.is_agent);
        let request = ConnectionRequest {
            connection: Connection {
                via: via.map(|name| name.host.clone()),
                program: self.caller.as_ref().map(|caller| caller.command_line.clone()),
                expected: spec.expected.get(to).copied(),
                ..Connection::to(to.clone())
            },
            can_be_told: self.caller.as_ref().is_some_and(|caller| caller.can_be_told),
            is_optional: is_agents && spec.optional.iter().any(|optional| optional.allows(to)),
        };
        tokio::select! {
            biased;
            verdict = verdicts.ask(request) => match verdict {
                Verdict::Allow => Ok(()),
                Verdict::Refuse(reason) => refused(&reason),
            },
            () = self.client.given_up() => Err(Failure::Abandoned),
        }
    }

    pub async fn resolve(
        &self,
        Target { destination: to, address }: &Target,
    ) -> Result<Vec<SocketAddr>, Failure> {
        let found = async {
            Ok(match address {
                Some(address) => vec![*address],
                None if to.is_local() => {
                    let usual =
                        [(Ipv4Addr::LOCALHOST, to.port).into(), (Ipv6Addr::LOCALHOST, to.port).into()];
                    self.shared
                        .outside
                        .on_loopback(to.port)?
                        .map_or(usual.to_vec(), |listener| vec![listener])
                }
                None => {
                    lookup_host((&*to.host, to.port)).await.ok().context("its name is not known")?.collect()
                }
            })
        };
        found.await.map_err(|error| Failure::Unreachable(to.clone(), error))
    }

    pub async fn dial(&self, to: &Destination, addresses: Vec<SocketAddr>) -> Result<TcpStream, Failure> {
        if addresses.iter().any(|address| OwnPort::is_marked(address.port()) && is_this_machine(address)) {
            return Err(Failure::Refused(to.clone(), OWN_PORT.to_owned()));
        } else if addresses.is_empty() {
            return Err(Failure::Unreachable(to.clone(), anyhow!("its name has no address")));
        }
        let attempt = |(place, address): (u32, SocketAddr)| {
            Box::pin(async move {
                if place > 0 {
                    tokio::time::sleep(NEXT_ADDRESS * place).await;
                }
                let stream = TcpStream::connect(address).await?;
                // The program's own probes reach only the router.
                sockopt::set_socket_keepalive(&stream, true)?;
                sockopt::set_tcp_keepidle(&stream, KEEP_ALIVE)?;
                sockopt::set_tcp_keepintvl(&stream, KEEP_ALIVE / 4)?;
                stream.set_nodelay(true).map(|()| stream)
            })
        };
        let dialled = select_ok((0..).zip(addresses).map(attempt)).await;
        dialled.map(|(stream, _)| stream).map_err(|error| Failure::Unreachable(to.clone(), error.into()))
    }
}

/// Only an address of this machine can be bound.
fn is_this_machine(address: &SocketAddr) -> bool {
    std::net::UdpSocket::bind((address.ip(), 0)).is_ok()
}

/// A public address of this very machine leads to its services as well.
fn scope_of(address: &SocketAddr) -> AddressScope {
    match AddressScope::of(address.ip()) {
        AddressScope::Public if is_this_machine(address) => AddressScope::Private,
        scope => scope,
    }
}
