//! Classifies a connection, and finds the hosts that an action names, so that allowing it need not ask twice.

use std::collections::HashMap;

use super::{
    Assessment, Finding,
    finding::{Cause, Network, Target},
};
use crate::model::{AddressScope, Class, Connection, Destination, HostPattern};

const GIT_TRANSFERS: [&str; 5] = ["push", "fetch", "pull", "ls-remote", "clone"];
/// Programs that take an address without its scheme.
const WEB_CLIENTS: [&str; 5] = ["curl", "wget", "http", "https", "xh"];
/// Programs that take `user@host` or `host:path`.
const SSH_CLIENTS: [&str; 5] = ["ssh", "scp", "sftp", "rsync", "git"];
/// Programs that take a host and a port as two words.
const TCP_CLIENTS: [&str; 4] = ["nc", "ncat", "netcat", "telnet"];
const SSH: u16 = 22;
/// The most hosts that a card can name.
const MOST_HOSTS: usize = 8;

pub fn assess_connection(Connection { destination, via, expected, .. }: &Connection) -> Assessment {
    let place = match destination.scope() {
        Some(AddressScope::Loopback) => "a service on your own machine",
        Some(AddressScope::Private) => "an address in a private network",
        Some(AddressScope::LinkLocal) => "a link-local address, where a cloud hands out credentials",
        Some(AddressScope::Public) | None => "a new host, which can carry data out or code in",
    };
    let finding = match (expected, via) {
        (Some(expected), _) => Finding::new(Class::Read, format!("connects to {expected}")),
        (None, Some(name)) => Finding::risky(format!("{name} is allowed, but it leads to {place}")),
        (None, None) => Finding::risky(format!("connects to {place}")),
    };
    Assessment::of(finding.touching(Target::Net(destination.clone())))
}

impl Assessment {
    /// The hosts that the action names, each with the class of the finding that names it.
    pub fn hosts(&self) -> Vec<(Class, HostPattern)> {
        let (mut found, mut files) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        let causes = self.findings.iter().filter_map(|finding| Some((finding, finding.cause.as_ref()?)));
        for (_, cause) in causes.clone().filter(|(finding, _)| finding.target.is_some()) {
            files.entry(cause.line.as_ptr()).or_default().extend(&cause.words);
        }
        for (finding, cause) in causes.filter(|(finding, _)| finding.target.is_none()) {
            let destinations = match &finding.network {
                Network::Remote(remotes) if !remotes.is_empty() => remotes.clone(),
                // What an unknown program's words mean is a guess, and each host that it contacts gets its own card.
                Network::Contained => Vec::new(),
                _ => named(
                    cause,
                    finding.concern.class,
                    files.get(&cause.line.as_ptr()).map_or(&[], Vec::as_slice),
                ),
            };
            for host in destinations.iter().flat_map(HostPattern::around) {
                let host = (finding.concern.class, host);
                if found.len() == MOST_HOSTS {
                    return found;
                }
                found.extend((!found.contains(&host)).then_some(host));
            }
        }
        found
    }
}

/// The destinations among a command's words. `files` are the positions of the words that name files.
fn named(cause: &Cause, class: Class, files: &[usize]) -> Vec<Destination> {
    let Some((&first, subcommands)) = cause.command.split_first() else { return Vec::new() };
    let program = cause.line[first].rsplit('/').next().unwrap_or_default();
    // The file in `curl -o out.html` looks like a host.
    let is_host = |at: &usize| !(WEB_CLIENTS.contains(&program) && files.contains(at));
    let positions = (subcommands.last().unwrap_or(&first) + 1..cause.line.len()).filter(is_host);
    let words = Vec::from_iter(positions.map(|at| &*cause.line[at]).filter(|word| !word.starts_with('-')));
    let is_transfer =
        program == "git" && subcommands.first().is_some_and(|at| GIT_TRANSFERS.contains(&&*cause.line[*at]));
    if class < Class::Risky && !is_transfer && !WEB_CLIENTS.contains(&program)
        || program == "git" && !is_transfer
    {
        return Vec::new();
    }
    let addresses = Vec::from_iter(words.iter().filter_map(|word| Destination::of_url(word)));
    let over_ssh = || {
        words.iter().filter(|word| word.contains('@') || program != "git").filter_map(|word| ssh_host(word))
    };
    match program {
        _ if !addresses.is_empty() => addresses,
        _ if SSH_CLIENTS.contains(&program) => over_ssh().take(1).collect(),
        _ if WEB_CLIENTS.contains(&program) => {
            let bare = words.iter().filter(|word| {
                word.contains(|sign: char| sign.is_alphabetic() || sign == ':') && !word.contains(['@', ' '])
            });
            let hosts = bare.filter_map(|word| Destination::of_url(&format!("http://{word}")));
            hosts.filter(|one| one.is_local() || one.host.contains('.')).collect()
        }
        _ if TCP_CLIENTS.contains(&program) => {
            let pair = words.last_chunk().and_then(|[host, port]| Destination::new(host, port.parse().ok()?));
            pair.into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// None for a remote that is a folder.
pub fn remote_destination(address: &str) -> Option<Destination> {
    Destination::of_url(address).or_else(|| ssh_host(address))
}

/// The host in `user@host`, `host:path` or `user@host:path`.
fn ssh_host(word: &str) -> Option<Destination> {
    let place = word.split_once(':').map(|(place, _)| place).or(word.contains('@').then_some(word))?;
    Destination::new(place.rsplit('@').next()?, SSH).filter(|_| !place.contains('/') && !word.contains("://"))
}
