//! A sandbox's own network: its namespace, which has only loopback, and the means by which a router outside serves it.
//!
//! The namespace is the boundary. All else only helps a program to find the router, which judges what it then dials.

mod listeners;
mod namespace;
pub mod seccomp;

use std::{collections::HashMap, net::Ipv4Addr, path::PathBuf};

use serde::{Deserialize, Serialize};

pub use self::{
    listeners::{Closings, Listeners},
    namespace::{Namespace, SocketKind},
};
use crate::model::{Destination, Expected, HostPattern, saving};

/// The first byte of each address that stands for a name. Nothing public uses this block, and yet it is no
/// private one, which programs that guard against forged requests would refuse.
pub const STAND_INS: u8 = 28;

/// All that a router needs to serve one sandbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NetworkSpec {
    /// Sandboxes with the same folder share a namespace.
    pub folder: PathBuf,
    /// The router's own address inside. The addresses after it stand for names.
    pub address: Ipv4Addr,
    /// The generated files that send lookups there.
    pub resolver_files: Vec<PathBuf>,
    /// A daemon decides what is not listed here. Otherwise that is refused.
    pub has_daemon: bool,
    /// The agent's model and login, which need no decision.
    pub provider: Vec<Destination>,
    #[serde(with = "saving::pairs")]
    pub expected: HashMap<Destination, Expected>,
    /// What the agent contacts by itself, and can do without.
    pub optional: Vec<HostPattern>,
    /// The user's own proxies. The host that is asked of one is judged, and not the proxy.
    pub proxies: Vec<Destination>,
    /// The names that the user's `hosts` file gives to loopback.
    pub local_names: Vec<String>,
    /// What allow rules name. It is only needed where connections cannot be intercepted.
    pub ruled: Vec<HostPattern>,
    /// The agent's own process listens for itself alone.
    pub has_private_listener: bool,
    /// Nothing that listens there is forwarded to the user.
    #[serde(default)]
    pub hides_ports: bool,
}

/// A random address for a router, since the routers of one session share a namespace.
pub fn router_address() -> Ipv4Addr {
    let [high, middle, low, ..] = uuid::Uuid::new_v4().into_bytes();
    // The last block leaves room for the names.
    Ipv4Addr::new(STAND_INS, high.clamp(1, 254), middle, low)
}
