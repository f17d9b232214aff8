//! Where a session's programs connect to, and the ports on which they listen.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    str::FromStr,
};

use anyhow::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::{SandboxLevel, Wildcard};

/// The name of each loopback address.
pub const LOCALHOST: &str = "localhost";
/// No public name ends in one of these.
const PRIVATE_ENDINGS: [&str; 6] = [".local", ".lan", ".internal", ".home.arpa", ".localdomain", ".corp"];
const LONGEST_NAME: usize = 253;

/// The strictest first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NetworkMode {
    /// A network of its own, which leads only to the agent's provider
    None,
    /// A network of its own; a connection to a new place waits for you
    #[default]
    Ask,
    /// Your own network, with nothing asked
    Open,
}

impl NetworkMode {
    pub fn check(self, sandbox: SandboxLevel) -> Result<()> {
        ensure!(
            self == Self::Open || sandbox.contains(),
            "the network mode {self} needs a sandbox, and this session has none; use `--network open`"
        );
        Ok(())
    }
}

/// A host and a port. The host is a name in lower case, an address, or [`LOCALHOST`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Destination {
    pub host: String,
    pub port: u16,
}

/// The one spelling of a host. None if it is no host, such as a name with a control character.
pub fn canonical_host(written: &str) -> Option<String> {
    let parsed = match written.parse() {
        Ok(address) => Host::Ipv6(address),
        Err(_) => Host::parse(written.strip_suffix('.').unwrap_or(written)).ok()?,
    };
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    match parsed {
        Host::Ipv4(address) => Some(host_of(address.into())),
        Host::Ipv6(address) => Some(host_of(address.into())),
        Host::Domain(name) if name.ends_with(".localhost") => Some(LOCALHOST.to_owned()),
        Host::Domain(name) => (name.len() <= LONGEST_NAME && name.split('.').all(is_label)).then_some(name),
    }
}

fn host_of(address: IpAddr) -> String {
    match address.to_canonical() {
        address if address.is_loopback() || address.is_unspecified() => LOCALHOST.to_owned(),
        address => address.to_string(),
    }
}

fn write_host(f: &mut fmt::Formatter<'_>, host: &str, port: Option<u16>) -> fmt::Result {
    if host.contains(':') { write!(f, "[{host}]") } else { f.write_str(host) }?;
    port.map_or(Ok(()), |port| write!(f, ":{port}"))
}

impl Destination {
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self { host: canonical_host(host)?, port }).filter(|_| port > 0)
    }

    /// A scheme such as `git+ssh` counts as its last part.
    pub fn of_url(written: &str) -> Option<Self> {
        let url = Url::parse(written).ok()?;
        let usual = match url.scheme().rsplit('+').next()? {
            "http" | "ws" => 80,
            "https" | "wss" => 443,
            "ssh" => 22,
            "git" => 9418,
            "socks5" | "socks5h" => 1080,
            _ => return None,
        };
        Self::new(url.host_str()?, url.port().unwrap_or(usual))
    }

    /// The destinations of all URLs in a text.
    pub fn all_in(text: &str) -> impl Iterator<Item = Self> {
        let words = text.split(|sign: char| sign.is_whitespace() || "\"'`<>,|=(){}".contains(sign));
        // A backslash escapes the colon in Java's properties.
        words.filter(|word| word.contains("://")).filter_map(|word| Self::of_url(&word.replace("\\:", ":")))
    }

    pub fn is_local(&self) -> bool {
        self.host == LOCALHOST
    }

    /// None for a name, whose addresses only a lookup can tell.
    pub fn scope(&self) -> Option<AddressScope> {
        if self.is_local() {
            Some(AddressScope::Loopback)
        } else {
            self.host.parse().ok().map(AddressScope::of)
        }
    }

    /// Whether whoever allows this host knows that it may lead to an address of that scope.
    pub fn admits(&self, found: AddressScope) -> bool {
        let is_private_name =
            !self.host.contains('.') || PRIVATE_ENDINGS.iter().any(|ending| self.host.ends_with(ending));
        self.scope().is_some()
            || found == AddressScope::Public
            || is_private_name && found == AddressScope::Private
    }
}

impl From<SocketAddr> for Destination {
    fn from(address: SocketAddr) -> Self {
        Self { host: host_of(address.ip()), port: address.port() }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_host(f, &self.host, Some(self.port))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AddressScope {
    Public,
    Private,
    Loopback,
    /// Clouds hand out a machine's credentials here.
    LinkLocal,
}

impl AddressScope {
    pub fn of(address: IpAddr) -> Self {
        let embedded =
            |high: u16, low: u16| Self::of(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
        match address.to_canonical() {
            address if address.is_loopback() || address.is_unspecified() => Self::Loopback,
            IpAddr::V4(address) => match address.octets() {
                [169, 254, ..] | [100, 100, 100, 200] | [168, 63, 129, 16] => Self::LinkLocal,
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] => Self::Private,
                _ if address.is_private() => Self::Private,
                _ => Self::Public,
            },
            IpAddr::V6(address) => match address.segments() {
                [0xfd00, 0xec2, ..] | [0xfe80..0xfec0, ..] => Self::LinkLocal,
                // NAT64, the old compatible form, and 6to4.
                [0x64, 0xff9b, 0, .., high, low]
                | [0, 0, 0, 0, 0, 0, high, low]
                | [0x2002, high, low, ..] => embedded(high, low),
                [0x2000..0x4000, ..] => Self::Public,
                _ => Self::Private,
            },
        }
    }
}

/// What a `net:` rule names. Without a port, it is about all of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    pub host: Wildcard,
    pub port: Option<u16>,
}

impl HostPattern {
    /// The patterns that an action on `destination` may need, since `http` often redirects to `https`.
    pub fn around(destination: &Destination) -> impl Iterator<Item = Self> {
        let secure = (destination.port == 80 && destination.scope().is_none())
            .then(|| Self { port: Some(443), ..destination.into() });
        [destination.into()].into_iter().chain(secure)
    }

    /// A wildcard never adds risk, so only one that spells out the start of an address reaches a private one.
    pub fn allows(&self, destination: &Destination) -> bool {
        let is_spelled = || {
            self.host.literal().is_some()
                || !destination.is_local() && !self.host.to_string().starts_with('*')
        };
        self.port.is_none_or(|port| port == destination.port)
            && self.host.matches(&destination.host)
            && (destination.scope() <= Some(AddressScope::Public) || is_spelled())
    }

    /// Whether it may be a database or the like: all but a public web server.
    pub fn is_service(&self) -> bool {
        let sample = Destination::new(&self.host.to_string().replace('*', "1"), self.port.unwrap_or(443));
        sample.is_none_or(|sample| match sample.scope() {
            _ if ![80, 443].contains(&sample.port) => true,
            Some(scope) => scope != AddressScope::Public,
            None => sample.admits(AddressScope::Private),
        })
    }

    /// To ask or to deny, `*.example.com` is about `example.com` too.
    pub fn catches(&self, destination: &Destination) -> bool {
        self.port.is_none_or(|port| port == destination.port)
            && [&destination.host, &format!(".{}", destination.host)]
                .iter()
                .any(|host| self.host.matches(host))
    }
}

impl From<&Destination> for HostPattern {
    fn from(destination: &Destination) -> Self {
        Self { host: Wildcard::exactly(&destination.host), port: Some(destination.port) }
    }
}

impl FromStr for HostPattern {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        const SHAPE: &str =
            "a net rule names a host, like `net: *.example.com`, `net: 10.0.*` or `net: localhost:5432`";
        ensure!(!written.contains(['/', ' ', '@']), SHAPE);
        let (host, port) = match written.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port)),
            _ => (written, None),
        };
        let number = |port: &str| {
            port.parse().ok().filter(|port| *port > 0).with_context(|| format!("{port:?} is no port"))
        };
        let port = port.filter(|port| *port != "*").map(number).transpose()?;
        let host = match host.contains('*') {
            true => {
                let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.*".contains(&byte);
                ensure!(host.bytes().all(is_plain), SHAPE);
                Wildcard::split(host.to_lowercase().trim_end_matches('.'), '*')
            }
            false => Wildcard::exactly(&canonical_host(host).context(SHAPE)?),
        };
        Ok(Self { host, port })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_host(f, &self.host.to_string(), self.port)
    }
}

impl TryFrom<String> for HostPattern {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

/// A connection that a program in a sandbox wants to make.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    #[serde(flatten)]
    pub destination: Destination,
    /// The name that was allowed, and has turned out to lead here.
    pub via: Option<String>,
    /// The command line of the process that connects, where that can be known.
    pub program: Option<String>,
    /// What the agent is running, or else the pane from which it comes.
    pub command: Option<String>,
    /// Why it needs no question, unless a rule says otherwise.
    pub expected: Option<Expected>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Expected {
    #[strum(serialize = "a server that the agent's settings name")]
    Server,
    #[strum(serialize = "a package source that your settings name")]
    Source,
    #[strum(serialize = "a package source that the project's lock files name")]
    Locked,
    #[strum(serialize = "the host of an action that was allowed")]
    Action,
}

impl Connection {
    pub fn to(destination: Destination) -> Self {
        Self { destination, via: None, program: None, command: None, expected: None }
    }

    /// A line each for the command and the process from which it comes.
    pub fn origins(&self) -> impl Iterator<Item = String> {
        let program = self.program.iter().filter(|program| Some(*program) != self.command.as_ref());
        self.command
            .iter()
            .map(|command| format!("for {command}"))
            .chain(program.map(|program| format!("by {program}")))
    }

    pub fn summary(&self) -> String {
        match self.command.as_ref().or(self.program.as_ref()) {
            Some(command) => format!("{} for {command}", self.destination),
            None => self.destination.to_string(),
        }
    }
}

/// A port on which a session listens, and the port of the machine's loopback that leads to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Port {
    pub inside: u16,
    pub host: u16,
}

impl Port {
    pub fn link(self) -> String {
        format!("http://{LOCALHOST}:{}", self.host)
    }

    /// The link, with the port inside the sandbox if that differs.
    pub fn describe(self) -> String {
        if self.inside == self.host {
            self.link()
        } else {
            format!("{} ({} inside)", self.link(), self.inside)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn at(written: &str) -> Destination {
        Destination::of_url(&format!("https://{written}")).unwrap()
    }

    #[test]
    fn each_host_has_one_spelling() {
        for local in [
            "LOCALHOST",
            "localhost.",
            "app.localhost",
            "127.0.0.2",
            "0x7f.1",
            "0",
            "::1",
            "[::ffff:127.0.0.1]",
        ] {
            assert_eq!(canonical_host(local).unwrap(), LOCALHOST, "{local}");
        }
        assert_eq!(canonical_host("Bücher.Example.").unwrap(), "xn--bcher-kva.example");
        assert_eq!(canonical_host("::ffff:10.0.0.1").unwrap(), "10.0.0.1");
        for odd in
            ["", "a\0.example.com", "a..com", "a b.com", "*.com", "a/b", "\u{1b}[2J", &"a.".repeat(200)]
        {
            assert_eq!(canonical_host(odd), None, "{odd:?}");
        }
    }

    #[test]
    fn an_address_has_its_scope_also_inside_another() {
        use AddressScope::*;
        let all = [
            (Public, "192.0.2.1 172.32.0.1 100.128.0.1 2001:db8::1 64:ff9b::192.0.2.1"),
            (
                Private,
                "10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 0.1.2.3 224.0.0.1 fd12::1 2002:a00:1:: fec0::1",
            ),
            (Loopback, "127.9.9.9 0.0.0.0 ::1 :: ::ffff:127.0.0.1 64:ff9b::7f00:1"),
            (LinkLocal, "169.254.169.254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe fe80::1 fd00:ec2::254"),
        ];
        for (scope, addresses) in all {
            for address in addresses.split(' ') {
                assert_eq!(AddressScope::of(address.parse().unwrap()), scope, "{address}");
            }
        }
        assert_eq!(
            [Public, Private, Loopback, LinkLocal].map(|one| at("example.com").admits(one)),
            [true, false, false, false]
        );
        assert_eq!(
            [Public, Private, Loopback, LinkLocal].map(|one| at("db.internal").admits(one)),
            [true, true, false, false]
        );
    }

    #[test]
    fn a_wildcard_allows_no_private_address_and_denies_them_all() {
        let pattern = |written: &str| written.parse::<HostPattern>().unwrap();
        assert!(pattern("*.example.com").allows(&at("a.b.example.com:8")));
        assert!(
            !pattern("*.example.com").allows(&at("example.com"))
                && pattern("*.example.com").catches(&at("example.com"))
        );
        assert!(!pattern("*.example.com").catches(&at("badexample.com")));
        assert!(pattern("*:443").allows(&at("192.0.2.1")) && !pattern("*:443").allows(&at("example.com:80")));
        for private in ["localhost", "10.0.0.1", "169.254.169.254", "[fd00::1]"] {
            assert!(!pattern("*").allows(&at(private)) && pattern("*").catches(&at(private)), "{private}");
        }
        assert!(
            pattern("10.0.*").allows(&at("10.0.0.1")) && pattern("127.0.0.1:5").allows(&at("localhost:5"))
        );
    }

    #[test]
    fn addresses_are_found_as_settings_write_them() {
        let text = "index = \"sparse+https://u:p@a.example/x\"\n<url>http://b.example:81</url> url=https\\://c.example,git+ssh://git@d.example/r file:///e";
        let found = Vec::from_iter(Destination::all_in(text).map(|one| one.to_string()));
        assert_eq!(found, ["a.example:443", "b.example:81", "c.example:443", "d.example:22"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 512, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_rule_for_a_destination_reads_back_and_allows_it(host in "[a-fA-F0-9:._%xü-]{1,12}", port in 1u16..) {
            if let Some(destination) = Destination::new(&host, port) {
                let pattern: HostPattern = HostPattern::from(&destination).to_string().parse().unwrap();
                prop_assert!(pattern.allows(&destination));
            }
        }
    }
}
